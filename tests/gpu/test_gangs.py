"""GpuPacking scores a gang's members one after another, as it does single pods."""

from collections import Counter

import pytest

from e2e import builders as b
from e2e.gangs.builders import LABEL, pod_group
from tests.gangs.looking import held, placed
from tests.gpu.builders import node, packing, place, pod

OWN = {LABEL: "g"}
TOGETHER = b.pod_affinity(b.pod_term(OWN, b.ZONE))


@pytest.fixture
def cluster(cluster):
    cluster.start(packing())
    return cluster


def job(workers, *, gpus=1, **fields):
    pods = [pod(f"worker-{index}", gpus, labels=OWN, **fields) for index in range(workers)]
    return [pod_group("g", workers + 1), pod("launcher", 0, labels=OWN, **fields), *pods]


def test_workers_fill_whole_nodes_and_the_launcher_keeps_off_them(cluster):
    cluster.add(*(node(name, 4) for name in "abcd"), node("plain", 0), *job(8))
    nodes = placed(cluster, "g")
    assert nodes.pop("launcher") == "plain" and sorted(Counter(nodes.values()).values()) == [4, 4]


def test_self_affine_gang_is_packed_in_the_domain_that_it_falls_back_to(cluster):
    cluster.add(node("snug", 2, labels={b.ZONE: "small"}), node("plain", 0, 128, 512, labels={b.ZONE: "large"}))
    cluster.add(*(node(name, 4, labels={b.ZONE: "large"}) for name in "abc"), *job(8, affinity=TOGETHER))
    nodes = placed(cluster, "g")
    assert nodes.pop("launcher") == "plain" and sorted(Counter(nodes.values()).values()) == [4, 4]


def test_launcher_does_not_hold_room_on_a_gpu_node_when_a_plain_one_arrives_with_it(cluster):
    cluster.add(*job(8))
    cluster.advance(2)
    cluster.add(node("a", 4), node("plain", 0, 128, 512))
    assert held(cluster, "g") == [*"aaaa", "plain"]
    cluster.add(node("b", 4))
    assert placed(cluster, "g")["launcher"] == "plain"


def test_gang_that_does_not_fit_leaves_single_pods_packed(cluster):
    cluster.add(*(node(name, 4) for name in "abc"), *job(7, gpus=2))
    assert not placed(cluster, "g")
    assert len(set(place(cluster, *(pod(f"small-{index}", 1) for index in range(4))))) == 1


def test_preempting_gang_takes_whole_nodes(cluster):
    cluster.add(
        node("plain", 0), *(each for name in "abc" for each in (node(name, 4), pod(f"on-{name}", 4, node=name)))
    )
    cluster.add(*job(8, priority=1))
    cluster.settle()
    assert len(cluster.terminating()) == 2
    cluster.finish_deletions()
    assert placed(cluster, "g")["launcher"] == "plain"
