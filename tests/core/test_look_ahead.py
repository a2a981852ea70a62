"""Decisions stay close to their binds, and one that had to wait is judged again before it is carried out."""

import asyncio

import pytest

from e2e.builders import configuration, node, pod, pod_affinity, pod_anti_affinity, pod_term, taint
from scheduler.core.engine import LOOK_AHEAD, TURN_SECONDS
from tests.sample_plugins import plugin


def backlog(size):
    return [node("big", pods="1000"), *(pod(f"p{index}") for index in range(size))]


def test_decisions_stop_a_short_way_ahead_and_an_urgent_pod_overtakes_the_rest(cluster):
    cluster.add(*backlog(3 * LOOK_AHEAD))
    cluster.hold("bind")
    cluster.settle()
    assert len(cluster.engine.state.assumed) == LOOK_AHEAD
    assert cluster.engine.saturated
    cluster.add(pod("urgent", priority=10))
    cluster.release()
    cluster.settle()
    assert cluster.requests("bind")[LOOK_AHEAD].name == "urgent"
    assert not cluster.pending()
    assert not cluster.engine.saturated


@pytest.mark.parametrize(("priority", "decided"), [(0, False), (10, True)])
def test_only_an_urgent_pod_is_decided_before_the_next_run(cluster, priority, decided):
    cluster.add(*backlog(LOOK_AHEAD - 1))
    cluster.hold("bind")
    cluster.settle()
    cluster.add(pod("late", priority=priority))
    cluster.settle()
    assert len(cluster.engine.state.assumed) == LOOK_AHEAD - 1 + decided


def test_news_on_its_way_holds_decisions_up_but_only_for_a_turn(cluster):
    cluster.add(node("a"))
    cluster.settle()
    cluster.engine.up_to_date.clear()
    cluster.add(pod("web"))
    cluster.advance(TURN_SECONDS / 2)
    assert cluster.pending() == {"web"}
    cluster.advance(TURN_SECONDS)
    assert cluster.placements() == {"web": "a"}


@pytest.mark.parametrize(("qps", "ahead"), [(1, 1), (50, 10), (5000, LOOK_AHEAD), (-1, LOOK_AHEAD)])
def test_a_rate_limit_shortens_the_look_ahead(cluster, qps, ahead):
    cluster.start(configuration(clientConnection={"qps": qps}))
    cluster.add(*backlog(LOOK_AHEAD + 1))
    cluster.hold("bind")
    cluster.settle()
    assert len(cluster.requests("bind")) == ahead


@pytest.mark.parametrize("point", ["permit", "pre_bind", "post_bind"])
def test_waiting_pods_hold_up_no_other(cluster, point):
    async def wait(pod, _):
        if pod.name != "last":
            await asyncio.sleep(100)

    cluster.start(plugins=[plugin("Slow", **{point: wait})])
    cluster.add(*backlog(LOOK_AHEAD + 1), pod("last"))
    cluster.settle()
    assert "last" in cluster.placements()


def test_pods_whose_binds_keep_failing_hold_up_no_other(cluster):
    cluster.start(configuration(clientConnection={"qps": 1}))
    cluster.add(*backlog(1))
    cluster.fail_next("bind", 500)
    cluster.fail_next("bind", 500)
    cluster.settle()
    cluster.add(pod("next"))
    cluster.settle()
    assert cluster.placements() == {"next": "big"}


def test_a_backlog_of_hopeless_pods_leaves_turns_to_other_tasks(cluster):
    tried, seen = [], []

    def note(pod, _):
        tried.append(pod)
        cluster.loop.call_soon(lambda: seen.append(len(tried)))

    cluster.start(plugins=[plugin("Note", pre_filter=note)])
    cluster.add(node("a"), *(pod(f"p{index}", cpu="100") for index in range(2 * LOOK_AHEAD)))
    cluster.settle()
    assert seen[0] <= LOOK_AHEAD


def test_nothing_is_decided_without_leave(cluster):
    cluster.engine.may_schedule.clear()
    cluster.add(node("a"), pod("web"), pod("huge", cpu="100"))
    cluster.advance(60)
    assert cluster.requests() == cluster.outlet.events == []
    cluster.engine.may_schedule.set()
    cluster.settle()
    assert cluster.placements() == {"web": "a"}


@pytest.fixture
def waiting(cluster):
    """Pods wait ten seconds in Permit."""
    cluster.start(plugins=[plugin("Wait", permit=lambda *_: asyncio.sleep(10))])
    cluster.add(node("a", cpu="1"))
    return cluster


def test_a_decision_is_not_carried_out_once_leave_is_withdrawn(waiting):
    waiting.add(pod("web"))
    waiting.settle()
    waiting.engine.may_schedule.clear()
    waiting.advance(60)
    assert waiting.requests() == []


SPOILERS = {
    "another pod takes the room": lambda cluster: cluster.add(pod("other", cpu="1", node="a")),
    "a pod that repels it arrives": lambda cluster: cluster.add(
        pod("other", node="a", affinity=pod_anti_affinity(pod_term({"app": "web"})))
    ),
    "the node is tainted": lambda cluster: cluster.update(node("a", cpu="1", taints=[taint("broken")])),
    "the node shrinks": lambda cluster: cluster.update(node("a", cpu="500m")),
    "the node leaves": lambda cluster: cluster.delete(node("a")),
    "the pod grows": lambda cluster: cluster.update(pod("web", cpu="2", labels={"app": "web"})),
}


@pytest.mark.parametrize("spoil", SPOILERS.values(), ids=SPOILERS)
def test_a_decision_spoiled_while_it_waits_is_made_again(waiting, spoil):
    waiting.add(pod("web", cpu="1", labels={"app": "web"}))
    waiting.settle()
    spoil(waiting)
    waiting.add(node("b"))
    waiting.advance(21)
    assert waiting.requests("bind") == [("bind", "web", "b")]


def test_an_unrelated_change_leaves_a_waiting_decision_alone(waiting):
    waiting.add(pod("web", cpu="1"))
    waiting.settle()
    waiting.add(node("b"))
    waiting.update(pod("web", cpu="1", labels={"new": "label"}))
    waiting.advance(10)
    assert waiting.requests() == [("bind", "web", "a")]


@pytest.mark.parametrize("peer_node", ["a", None], ids=["bound", "assumed"])
def test_a_waiting_pod_is_not_bound_beside_a_peer_that_has_gone(waiting, peer_node):
    waiting.add(pod("db", labels={"app": "db"}, node=peer_node))
    waiting.add(pod("web", affinity=pod_affinity(pod_term({"app": "db"}))))
    waiting.settle()
    waiting.delete("db")
    waiting.advance(30)
    assert waiting.why_pending("web") == "0/1 nodes are available: 1 node(s) didn't match pod affinity rules."


def test_a_waiting_pod_that_is_deleted_frees_its_room_at_once(waiting):
    waiting.add(pod("first", cpu="1"), pod("second", cpu="1"))
    waiting.settle()
    waiting.delete("first")
    waiting.advance(10.1)
    assert waiting.requests("bind") == [("bind", "second", "a")]


def test_a_pod_that_starts_running_has_no_decision_judged_again(cluster):
    judged = []

    async def wait(*_):
        await asyncio.sleep(10)

    cluster.start(plugins=[plugin("Slow", permit=wait, filter=lambda pod, _: judged.append(pod.name) or ())])
    cluster.add(node("a"), pod("old", node="a"), pod("new"))
    cluster.advance(1)
    cluster.patch("old", {"status": {"startTime": "2026-01-01T00:00:00Z"}})
    cluster.advance(10)
    assert (judged, cluster.placements()) == (["new"], {"old": "a", "new": "a"})
