"""Another scheduler puts a victim's replacement into the room that was freed."""

from itertools import count

import pytest

from plugins.preemption.plugin import MAX_ROOMS_LOST, STOPPED
from tests.preemption.pods import HIGH, LOW, MID, nodes, outcome, pending, running

SERIALS = count()


def replica(node="a", cpu=4):
    return running(f"replica-{next(SERIALS)}", node, LOW, cpu, scheduler="default-scheduler")


def replace_victims_for(cluster, seconds):
    """Returns the seconds at which victims were found, and replaced."""
    times = []
    for second in range(seconds):
        cluster.advance(1)
        for name in cluster.terminating():
            if name.startswith("replica"):
                cluster.delete(name)
                cluster.add(replica())
                times.append(second)
    return times


@pytest.fixture
def cluster(cluster):
    cluster.add(*nodes("a"), replica())
    return cluster


def test_evictions_back_off_and_stop_for_good(cluster):
    cluster.add(pending("preemptor", HIGH, 4))
    first, second, third = replace_victims_for(cluster, 700)
    assert 1 < second - first < third - second
    assert outcome(cluster) == ("", set())
    assert cluster.condition("preemptor").message.endswith(STOPPED)
    assert len(cluster.events("preemptor", "PreemptionRoomLost")) == MAX_ROOMS_LOST
    assert cluster.metric("berth_preemption_rooms_lost_total") == MAX_ROOMS_LOST

    cluster.start()
    assert replace_victims_for(cluster, 30) == []
    cluster.add(*nodes("b"))
    cluster.settle()
    assert cluster.placements()["preemptor"] == "b"


def test_last_round_takes_one_of_our_own(cluster):
    cluster.add(*nodes("b"), running("ours", "b", MID, 4), pending("preemptor", HIGH, 4))
    assert len(replace_victims_for(cluster, 20)) == MAX_ROOMS_LOST
    assert outcome(cluster) == ("b", {"ours"})


def test_no_more_is_evicted_until_the_first_victims_have_gone(cluster):
    first, second, intruder = (replica("b", 2) for _ in range(3))
    cluster.delete(*cluster.all())
    cluster.delete("a", kind="Node")
    cluster.add(*nodes("b"), first, second, pending("preemptor", HIGH, 4))
    cluster.settle()
    cluster.delete(first)
    cluster.add(intruder)
    cluster.advance(20)
    assert outcome(cluster) == ("b", {second["metadata"]["name"]})


def test_room_taken_by_a_higher_pod_of_ours_is_no_loss(cluster):
    cluster.add(*nodes("b"), running("ours", "b", LOW + 1, 4), pending("preemptor", MID, 4))
    cluster.settle()
    cluster.add(pending("higher", HIGH, 4))
    cluster.settle()
    cluster.finish_deletions()
    cluster.settle()
    assert cluster.placements() == {"higher": "a", "preemptor": "b"}
    assert cluster.metric("berth_preemption_rooms_lost_total") == 0
