"""A gang that preempts for attachment slots."""

import pytest

from e2e.builders import claimed, node, pod
from e2e.volumes import builders as v
from scheduler.core import gangs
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


@pytest.mark.parametrize(("names", "limit"), [("abcd", 1), ("ab", 1), ("a", 2), ("ab", 3)])
@pytest.mark.parametrize("together", [True, False])
def test_gang_evicts_no_more_while_its_victims_volumes_detach(cluster, names, limit, together):
    for name in names:
        add_full_node(cluster, name, limit=limit)
    add_gang_of_two(cluster)
    victims, nominations = sorted(cluster.terminating()), {name: cluster.nomination(name) for name in "xy"}
    for victim in victims:
        cluster.delete(victim)
        cluster.advance(0 if together else 15)
    for victim in victims:
        cluster.advance(15)
        assert {name: cluster.nomination(name) for name in cluster.pending()} == nominations
        assert "waiting for volumes to detach" in cluster.condition("x").message
        cluster.delete(v.attachment(victim, victim[0]))
    cluster.settle()
    assert nominations.items() <= cluster.placements().items()
    assert len(cluster.requests("delete")) == 2


@pytest.mark.parametrize(("names", "limit"), [("ab", 1), ("a", 2)])
def test_paused_trial_ends_although_its_members_wait_for_volumes_to_detach(cluster, monkeypatch, names, limit):
    for name in names:
        add_full_node(cluster, name, limit=limit)
    add_gang_of_two(cluster)
    monkeypatch.setattr(gangs, "SLICE_SECONDS", -1)
    cluster.finish_deletions()
    for index in range(500):
        cluster.patch("a", {"metadata": {"labels": {"beat": str(index)}}}, kind="Node")
        cluster.advance(0.01)
    assert "waiting for volumes to detach" in cluster.condition("x").message
    assert len(cluster.requests("delete")) == 2
