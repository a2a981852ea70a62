"""A gang that preempts for attachment slots."""

import pytest

from e2e.builders import claimed, node, pod
from e2e.volumes import builders as v
from tests.gangs.test_search import member, pod_group
from tests.volumes.test_limits import bound


def add_full_node(cluster, name, *, limit):
    cluster.add(node(name), v.csi_node(name, {v.DRIVER: limit}))
    for each in (f"{name}-{index}" for index in range(limit)):
        cluster.add(*bound(each), v.attachment(each, name), pod(each, node=name, volumes=claimed(each)))


def add_gang_of_two(cluster):
    cluster.add(pod_group("g", 2))
    for name in "xy":
        cluster.add(*bound(name), member(name, "g", priority=9, volumes=claimed(name)))
    cluster.settle()


@pytest.mark.parametrize("limit", [2, 4])
def test_members_on_one_node_evict_one_pod_each(cluster, limit):
    add_full_node(cluster, "a", limit=limit)
    add_gang_of_two(cluster)
    assert len(cluster.terminating()) == 2
