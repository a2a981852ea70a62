"""From the nomination to the bind, with requests that stall or fail."""

import asyncio

import pytest

from e2e import builders as b
from plugins.preemption.eligibility import STUCK_SECONDS
from plugins.preemption.evicting import REFUSAL_SECONDS
from scheduler.framework import PermitPlugin
from tests.preemption.pods import HIGH, LOW, MID, nodes, outcome, pending, running

GRACE_SECONDS = 30


@pytest.fixture
def cluster(cluster):
    """Two cheap victims on node a, and a dearer one on b."""
    cluster.add(
        *nodes("ab"), running("one", "a", LOW, 2), running("two", "a", LOW - 1, 2), running("dear", "b", MID, 4)
    )
    cluster.settle()
    return cluster


def writes(cluster, *verbs):
    return [(request.verb, request.name) for request in cluster.requests(*verbs)]


def test_nomination_comes_first_and_the_bind_at_once(cluster):
    cluster.hold("status")
    cluster.add(pending("preemptor", HIGH, 2))
    cluster.settle()
    assert writes(cluster, "patch", "delete") == []
    cluster.release()
    cluster.settle()
    assert writes(cluster, "patch", "delete") == [("patch", "two"), ("delete", "two")]
    cluster.finish_deletions()
    cluster.advance(0.001)
    assert cluster.placements()["preemptor"] == "a"
    assert cluster.metric("scheduler_preemption_victims_sum") == 1


@pytest.mark.parametrize("stalled", ["status", "patch"])
def test_nobody_is_deleted_for_a_pod_that_found_room_meanwhile(cluster, stalled):
    cluster.hold(stalled)
    cluster.add(pending("preemptor", HIGH, 4))
    cluster.settle()
    cluster.add(b.node("new"))
    cluster.settle()
    cluster.release()
    cluster.settle()
    assert (cluster.placements()["preemptor"], cluster.terminating()) == ("new", set())


@pytest.mark.parametrize("stalled", ["status", "patch"])
def test_nobody_is_deleted_for_a_pod_that_was_deleted_meanwhile(cluster, stalled):
    cluster.hold(stalled)
    cluster.add(pending("preemptor", HIGH, 4))
    cluster.settle()
    cluster.delete("preemptor")
    cluster.settle()
    cluster.release()
    cluster.settle()
    assert cluster.terminating() == set()


@pytest.mark.parametrize("stalled", ["status", "patch"])
def test_nobody_is_deleted_for_a_pod_whose_nomination_was_taken_meanwhile(cluster, stalled):
    cluster.hold(stalled)
    cluster.add(pending("preemptor", MID, 4))
    cluster.settle()
    cluster.add(pending("higher", HIGH, 2))
    cluster.settle()
    cluster.release()
    assert outcome(cluster) == ("", {"two"})
    assert cluster.nomination("higher") == "a"


@pytest.mark.parametrize("verb", ["patch", "delete"])
@pytest.mark.parametrize("lands_after", [None, 0])
def test_next_attempt_goes_on_after_a_failure(cluster, verb, lands_after):
    cluster.fail_next(verb, 500, lands_after=lands_after)
    cluster.add(pending("preemptor", HIGH, 4))
    cluster.advance(2)
    assert outcome(cluster) == ("a", {"one", "two"})
    assert writes(cluster, "delete").count(("delete", "two")) == len(cluster.events("two", "Preempted")) == 1


def test_next_attempt_goes_on_after_a_restart_midway(cluster):
    cluster.fail_next("delete", 500)
    cluster.add(pending("preemptor", HIGH, 4))
    assert outcome(cluster) == ("a", {"two"})
    cluster.start()
    assert outcome(cluster) == ("a", {"one", "two"})
    assert writes(cluster, "delete") == [("delete", "one")]


def test_victim_that_may_not_be_deleted_is_passed_over(cluster):
    cluster.fail_next("delete", 403)
    cluster.add(pending("preemptor", HIGH, 2))
    cluster.advance(2)
    assert outcome(cluster) == ("a", {"one"})


def test_pod_says_which_victim_may_not_be_deleted_and_tries_again_later(cluster):
    cluster.fail_next("delete", 403)
    cluster.add(pending("preemptor", LOW, 2))
    cluster.advance(2)
    assert outcome(cluster) == ("", set())
    assert "preemption: can't evict default/two: delete failed" in cluster.condition("preemptor").message
    cluster.advance(REFUSAL_SECONDS)
    assert outcome(cluster) == ("a", {"two"})


def test_victims_namesake_is_left_alone(cluster):
    cluster.hold("bound")
    cluster.delete("two")
    cluster.add(running("two", "b", LOW, 0), pending("preemptor", HIGH, 2))
    assert outcome(cluster) == ("a", set())
    cluster.release()
    cluster.settle()
    assert cluster.placements()["preemptor"] == "a"


@pytest.mark.parametrize("stalled", [(), ("delete",)])
def test_shared_victim_is_deleted_and_announced_once(cluster, stalled):
    cluster.hold(*stalled)
    cluster.add(pending("first", HIGH, 1), pending("second", HIGH, 1))
    cluster.settle()
    cluster.release()
    assert outcome(cluster, "first") == outcome(cluster, "second") == ("a", {"two"})
    assert len(writes(cluster, "delete")) == len(cluster.events("two", "Preempted")) == 1


def test_shared_victim_still_goes_if_the_first_preemptor_is_deleted(cluster):
    cluster.hold("status")
    cluster.add(pending("first", HIGH, 1), pending("second", HIGH, 1))
    cluster.settle()
    cluster.delete("first")
    cluster.release()
    assert outcome(cluster, "second") == ("a", {"two"})


def test_victim_whose_bind_was_not_sent_goes_back_to_the_queue(cluster):
    class Slow(PermitPlugin):
        async def permit(self, pod, node_name):
            await asyncio.sleep(5 if pod.name == "assumed" else 0)

    cluster.start(plugins=[Slow])
    cluster.add(b.node("c"), pending("assumed", 1, 4))
    cluster.settle()
    cluster.add(pending("preemptor", HIGH, 4))
    cluster.settle()
    assert cluster.placements()["preemptor"] == "c"
    cluster.advance(10)
    assert (cluster.pending(), writes(cluster, "patch", "delete")) == ({"assumed"}, [])


def test_preemptor_looks_elsewhere_once_its_node_is_unusable(cluster):
    cluster.add(pending("preemptor", HIGH, 4))
    cluster.settle()
    cluster.update(b.node("a", unschedulable=True))
    cluster.advance(2)
    assert outcome(cluster) == ("b", {"one", "two", "dear"})
    assert cluster.metric("berth_preemption_wasted_evictions_total") == 2


def test_preemptor_looks_elsewhere_once_a_victim_is_stuck(cluster):
    cluster.add(pending("preemptor", HIGH, 4))
    cluster.advance(GRACE_SECONDS + STUCK_SECONDS - 2)
    assert outcome(cluster) == ("a", {"one", "two"})
    cluster.advance(3)
    assert outcome(cluster) == ("b", {"one", "two", "dear"})
