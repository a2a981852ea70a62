"""Work and memory follow what is in use, not what has ever been or what is unrelated."""

import gc
import math

import pytest

from e2e.builders import ZONE, expression, node, pod, pod_affinity, pod_anti_affinity, pod_term, spread, taint
from scheduler.core import plugin_timer
from scheduler.core.engine import SWEEP_SECONDS
from tests.calls import calls_in_scheduler

UNRELATED = {
    "other values": lambda index: ({"app": f"app{index}"}, "default"),
    "a label in common": lambda index: ({"tier": "front", "app": f"app{index}"}, "default"),
    "other keys": lambda index: ({"matchExpressions": [expression(f"key{index}", "Exists")]}, "default"),
    "other namespaces": lambda index: ({"tier": "front"}, f"team{index}"),
}


def with_rules(name, selector, **fields):
    term = pod_term(selector, ZONE)
    affinity = pod_anti_affinity(pod_term(selector)) | pod_affinity(preferred=[(1, term)])
    return pod(name, affinity=affinity, topologySpreadConstraints=[spread(selector)], **fields)


def work_of(cluster, *objects):
    cluster.settle()
    cluster.add(*objects)
    calls = calls_in_scheduler(cluster.settle)
    assert not cluster.pending()
    cluster.delete(*objects)
    return calls + calls_in_scheduler(cluster.settle)


@pytest.fixture(autouse=True)
def nodes(cluster):
    cluster.add(*(node(name, pods="1000", labels={ZONE: name}) for name in "abc"))


def test_work_counts_the_same_whether_or_not_plugins_are_timed(cluster, monkeypatch):
    def work_when_sampled_every(seconds):
        monkeypatch.setattr(plugin_timer, "SAMPLE_SECONDS", seconds)
        return [work_of(cluster, pod("web")) for _ in range(3)][-1]

    assert work_when_sampled_every(0) == work_when_sampled_every(math.inf)


@pytest.mark.parametrize("node_name", ["a", None], ids=["an event", "a decision"])
@pytest.mark.parametrize("unrelated", UNRELATED.values(), ids=UNRELATED)
def test_a_pod_costs_no_more_among_more_unrelated_selectors(cluster, unrelated, node_name):
    def work_after(indexes):
        for index in indexes:
            selector, namespace = unrelated(index)
            cluster.add(with_rules(f"p{index}", selector, namespace=namespace))
        return work_of(cluster, pod("web", labels={"app": "web", "tier": "front"}, node=node_name))

    among_few = work_after(range(5))
    assert work_after(range(5, 100)) < among_few + 50
    assert len(cluster.engine.state.cluster.matches) >= 100


def test_a_decision_costs_no_more_among_more_matching_pods(cluster):
    def work_after(indexes):
        cluster.add(*(with_rules(f"p{index}", {"app": "db"}, labels={"app": "db"}, node="a") for index in indexes))
        return work_of(cluster, with_rules("new", {"app": "db"}, labels={"app": "db"}))

    work_after(range(3))
    among_few = work_after(range(3, 5))
    assert work_after(range(5, 200)) <= among_few


def items_held(root):
    """The total length of the dicts, sets and lists that Berth's own objects reach from `root`."""
    seen, unvisited, total = set(), [root], 0
    while unvisited:
        each = unvisited.pop()
        is_container = isinstance(each, dict | set | list | tuple)
        if id(each) not in seen and (is_container or type(each).__module__.startswith(("scheduler.", "plugins."))):
            seen.add(id(each))
            total += len(each) if is_container else 0
            unvisited += gc.get_referents(each)
    return total


def test_memory_stays_level_as_workloads_and_nodes_come_and_go(cluster):
    def held_after(revisions):
        for revision in revisions:
            name = f"r{revision}"
            labels, resources = {"app": "web", "revision": name}, {f"example.com/{name}": "1"}
            objects = [
                node(
                    name,
                    labels={name: name, ZONE: name},
                    taints=[taint(name, effect="PreferNoSchedule")],
                    resources=resources,
                    images={name: 1},
                ),
                {"kind": "Service", "metadata": {"name": name}, "spec": {"selector": labels}},
                with_rules(name, labels, labels=labels, resources=resources, nodeSelector={name: name}),
                pod(f"{name}-stuck", labels=labels, cpu="100"),
            ]
            cluster.add(*objects)
            cluster.settle()
            assert cluster.pending() == {f"{name}-stuck"}
            cluster.delete(*objects)
        cluster.advance(2 * SWEEP_SECONDS + 1)
        return items_held(cluster.engine)

    after_few = held_after(range(10))
    assert held_after(range(10, 60)) <= after_few
