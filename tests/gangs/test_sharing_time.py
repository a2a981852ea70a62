"""Gangs that don't fit must leave the scheduler's time to other pods."""

import pytest

from e2e.builders import node, pod
from e2e.gangs.builders import LABEL, gang, member, pod_group
from tests.gangs.looking import held
from tests.sample_plugins import plugin


@pytest.fixture(autouse=True)
def slow_members(cluster):
    """Judging a member takes a tenth of a second."""

    def pre_filter(pod, nodes):
        if LABEL in pod.labels:
            cluster.spend(0.1)

    cluster.start(plugins=[plugin("Slow", pre_filter=pre_filter)])


def churn(cluster, seconds):
    """A pod ends every second, which wakes every gang."""
    for _ in range(seconds):
        cluster.add(pod("brief", node="a"))
        cluster.advance(0.5)
        cluster.delete("brief")
        cluster.advance(0.5)


def many_hopeless_gangs(cluster):
    cluster.add(node("a"))
    for index in range(10):
        cluster.add(*gang(f"g{index}", 20, cpu="30"))
    cluster.advance(60)


def test_many_hopeless_gangs_do_not_starve_a_later_pod(cluster):
    many_hopeless_gangs(cluster)
    for index in range(3):
        churn(cluster, 25)
        cluster.add(pod(f"late-{index}", cpu="1"))
    churn(cluster, 10)
    assert {"late-0", "late-1", "late-2"} <= cluster.placements().keys()


def test_gang_that_gets_room_does_not_wait_for_its_turn(cluster):
    many_hopeless_gangs(cluster)
    churn(cluster, 30)
    cluster.add(*gang("urgent", 2, cpu="8", priority=1, preemptionPolicy="Never"))
    churn(cluster, 6)
    cluster.add(node("b", cpu="16"))
    cluster.advance(5)
    assert cluster.placements() == {"urgent-0": "b", "urgent-1": "b"}


def test_offer_that_runs_out_of_time_in_vain_is_not_repeated_before_every_pod(cluster):
    cluster.add(node("a"), pod_group("g", 8), *(member(f"m{cpu}", "g", cpu=str(cpu)) for cpu in range(30, 38)))
    cluster.advance(60)
    churn(cluster, 1)
    cluster.advance(60)
    cluster.add(*(pod(f"p{index}") for index in range(20)))
    cluster.advance(1)
    assert len(cluster.placements()) == 20


def test_offer_that_takes_several_slices_lets_no_later_pod_by(cluster):
    cluster.add(*gang("g", 9))
    cluster.advance(20)
    cluster.add(node("a", cpu="8"), pod("later", cpu="1"))
    cluster.advance(20)
    assert held(cluster, "g") == ["a"] * 8 and not cluster.placements()
