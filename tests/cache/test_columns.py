from random import Random

import numpy as np
import pytest

from e2e.builders import node, pod
from scheduler.cache.columns import Sums
from scheduler.cache.query_index import QueryIndex
from scheduler.framework import Holding, PodQuery, Requested, Selector
from scheduler.model.resources import MAX_AMOUNT
from scheduler.model.selectors import Requirement


@pytest.mark.parametrize("rows_in_use", [3, 400], ids=["sparse", "dense"])
def test_sums_are_right_as_the_rows_grow(rows_in_use):
    random, sums, expected = Random(0), Sums(), np.zeros(400, np.int64)
    for size in range(100, 400):
        row, amount = random.randrange(min(size, rows_in_use)), random.randrange(-3, 4)
        sums.add(row, amount)
        expected[row] += amount
        rows = np.array(random.sample(range(size), random.choice([1, 20])))
        assert sums.at(rows, size).tolist() == expected[rows].tolist()
        assert sums.array(size).tolist() == expected[:size].tolist()


def test_a_sum_saturates_and_comes_back_exactly():
    sums = Sums()
    sums.add(0, 7)
    for sign, least, most in [(1, 2**62, 2**63), (-1, 7, 7)]:
        for _ in range(2000):
            sums.add(0, sign * MAX_AMOUNT)
        assert least <= sums.array(1)[0] <= most


def test_a_tally_of_several_charges_is_right_on_many_nodes(cluster):
    cluster.add(
        *(
            each
            for index in range(70)
            for each in (node(f"n{index}"), pod(f"p{index}", cpu=f"{index}m", node=f"n{index}"))
        )
    )
    cluster.settle()
    assert cluster.engine.nodes.count(Holding({"cpu": 2, "pods": -1})).tolist() == [2 * n - 1 for n in range(70)]


def test_a_plugin_cannot_write_to_the_cache_through_a_view(cluster):
    cluster.add(node("a"), pod("web", cpu="1", node="a"))
    cluster.settle()
    nodes = cluster.engine.nodes
    for column in (nodes.allocatable("cpu"), nodes.count(Requested("cpu")), nodes.cordoned, nodes.label_codes("x")):
        with pytest.raises(ValueError, match="read-only"):
            column[0] = 0


def test_the_query_index_finds_what_trying_every_query_would():
    random, index, queries = Random(0), QueryIndex(), {}
    namespaces = list("abcdefghijkl")

    def requirement():
        operator = random.choice(["In", "In", "NotIn", "Exists", "DoesNotExist"])
        return Requirement(random.choice("xyz"), operator, frozenset(random.sample("123", random.randrange(3))))

    for _ in range(1500):
        item, scope = random.randrange(30), frozenset(random.sample(namespaces, random.choice([0, 1, 3, 10])))
        if random.random() < 0.8:
            selector = Selector(requirement() for _ in range(random.randrange(3)))
            queries[item] = PodQuery(random.choice([None, scope]), selector)
            index.add(item, queries[item])
        else:
            queries.pop(item, None)
            index.discard(item)
        pod = random.choice(namespaces), {key: random.choice("123") for key in random.sample("xyz", 2)}
        assert sorted(index.matching(*pod)) == sorted(item for item, each in queries.items() if each.matches(*pod))
