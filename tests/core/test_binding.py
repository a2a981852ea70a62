"""Room is taken at the decision, and given back only when no bind can still land."""

import pytest

from e2e.builders import node, pod
from scheduler.core.binding import MAX_DEFERRALS, OVERDUE_SECONDS, REQUEST_LIFETIME_SECONDS
from scheduler.model.pod import parse_pod

DOUBTFUL = [0, 408, 409, 500, 504]


@pytest.fixture
def rivals(cluster):
    """Two pods, and room for one."""
    cluster.add(node("a", cpu="1"), pod("first", cpu="1"), pod("second", cpu="1"))
    return cluster


def binds(cluster):
    return [(request.name, request.detail) for request in cluster.requests("bind")]


def test_a_pod_is_bound_once_and_announced(cluster):
    cluster.add(node("a"), pod("web"))
    cluster.advance(60)
    assert cluster.requests() == [("bind", "web", "a")]
    assert cluster.events("web") == [("Normal", "Scheduled", "Binding", "Successfully assigned default/web to a")]


def test_room_is_taken_before_the_bind_is_answered(rivals):
    rivals.hold("bind")
    rivals.settle()
    assert binds(rivals) == [("first", "a")]
    assert rivals.why_pending("second") == "0/1 nodes are available: 1 Insufficient cpu."


@pytest.mark.parametrize("status", [400, 403, 422, 429])
def test_refused_bind_frees_its_room(rivals, status):
    rivals.fail_next("bind", status)
    rivals.settle()
    assert rivals.placements() == {"second": "a"}
    assert rivals.condition("first") == (
        "SchedulerError",
        f'running Bind plugin "DefaultBinder": bind failed with status {status}',
    )


def test_a_refused_pod_is_tried_again_after_its_backoff(cluster):
    cluster.add(node("a"), pod("web"))
    cluster.refuse_next_bind()
    cluster.advance(0.99)
    assert cluster.pending() == {"web"}
    cluster.advance(0.02)
    assert cluster.placements() == {"web": "a"}


def test_a_throttled_bind_keeps_its_room_and_waits_as_told(rivals):
    rivals.fail_next("bind", 429, retry_seconds=3)
    rivals.advance(2.9)
    assert (binds(rivals), rivals.condition("first")) == ([("first", "a")], None)
    rivals.advance(0.2)
    assert rivals.placements() == {"first": "a"}


def test_a_throttled_bind_is_judged_again(cluster):
    cluster.add(node("a", cpu="1"), pod("web", cpu="1"))
    cluster.fail_next("bind", 429, retry_seconds=3)
    cluster.advance(1)
    cluster.add(pod("theirs", cpu="1", node="a"), node("b"))
    cluster.advance(3)
    assert cluster.placements() == {"theirs": "a", "web": "b"}


def test_a_pod_deleted_during_its_throttled_bind_frees_its_room(rivals):
    rivals.hold("bind")
    rivals.fail_next("bind", 429, retry_seconds=30)
    rivals.settle()
    rivals.delete("first")
    rivals.release()
    rivals.settle()
    assert rivals.placements() == {"second": "a"}


def test_a_bind_that_is_always_throttled_gives_way(rivals):
    for _ in range(MAX_DEFERRALS + 1):
        rivals.fail_next("bind", 429, retry_seconds=1)
    rivals.advance(MAX_DEFERRALS + 0.5)
    assert rivals.placements() == {"second": "a"}


@pytest.mark.parametrize("status", DOUBTFUL)
def test_a_bind_that_failed_but_landed_keeps_its_room(rivals, status):
    rivals.hold("bound")
    rivals.fail_next("bind", status, lands_after=0)
    rivals.advance(100)
    assert binds(rivals) == [("first", "a")]
    assert [event.reason for event in rivals.events("first")] == ["Scheduled"]


@pytest.mark.parametrize("status", DOUBTFUL)
def test_a_doubtful_bind_is_sent_again_to_the_same_node(rivals, status):
    rivals.fail_next("bind", status)
    rivals.settle()
    assert binds(rivals) == [("first", "a")] * 2
    assert [event.reason for event in rivals.events("first")] == ["Scheduled"]


def test_a_refusal_frees_nothing_while_an_earlier_bind_can_still_land(rivals):
    rivals.fail_next("bind", 0, lands_after=55)
    for _ in range(30):
        rivals.refuse_next_bind()
    rivals.advance(50)
    assert rivals.condition("first").reason == "SchedulerError"
    rivals.advance(50)
    assert set(binds(rivals)) == {("first", "a")}
    assert rivals.placements() == {"first": "a"}
    assert len(rivals.events("first", "Scheduled")) == 1


def test_a_pod_in_doubt_leaves_a_spoiled_node_only_when_its_bind_can_no_longer_land(cluster):
    cluster.add(node("a"), pod("web"))
    cluster.hold("bind")
    cluster.fail_next("bind", 0)
    cluster.settle()
    cluster.update(node("a", unschedulable=True))
    cluster.add(node("b"))
    cluster.settle()
    cluster.release()
    cluster.advance(REQUEST_LIFETIME_SECONDS - 1)
    assert binds(cluster) == [("web", "a")]
    cluster.advance(15)
    assert cluster.placements() == {"web": "b"}


def test_room_stays_taken_while_the_pod_cannot_be_read(rivals):
    rivals.hold("bound")
    rivals.lose_next_reply()
    for _ in range(20):
        rivals.fail_next("read", 503)
    rivals.advance(250)
    assert set(binds(rivals)) == {("first", "a")}
    assert len(rivals.events("first", "Scheduled")) == 1


def test_a_pod_deleted_under_its_bind_frees_its_room_and_is_not_written_to(rivals):
    rivals.hold("bind")
    rivals.settle()
    rivals.delete("first")
    rivals.settle()
    assert binds(rivals) == [("first", "a")]
    rivals.release()
    rivals.settle()
    assert rivals.placements() == {"second": "a"}
    assert rivals.events("first") == []


def test_a_pod_that_a_finalizer_keeps_terminating_frees_its_room(rivals):
    rivals.hold("bind")
    rivals.settle()
    rivals.patch("first", {"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}})
    rivals.release()
    rivals.settle()
    assert rivals.placements() == {"second": "a"}


@pytest.mark.parametrize("lagging", ["pending", "bound"])
def test_a_pod_that_someone_else_binds_elsewhere_frees_its_room(rivals, lagging):
    rivals.hold("bind")
    rivals.settle()
    rivals.hold(lagging)
    rivals.patch("first", {"spec": {"nodeName": "b"}})
    rivals.release("bind")
    rivals.settle()
    assert rivals.placements() == {"first": "b", "second": "a"}
    assert rivals.events("first") == []


def test_leaving_the_pending_watch_frees_no_room(rivals):
    rivals.hold("bound")
    rivals.advance(100)
    assert rivals.placements() == {"first": "a"}
    rivals.release()
    rivals.settle()
    assert rivals.placements() == {"first": "a"}
    assert not rivals.engine.state.assumed


def test_a_late_pending_event_does_not_requeue_a_bound_pod(cluster):
    cluster.hold("pending")
    cluster.add(node("a"), pod("web"))
    cluster.patch("web", {"spec": {"nodeName": "a"}})
    stale = cluster.get("web") | {"spec": pod("web")["spec"]}
    cluster.settle()
    cluster.engine.state.set_pending(parse_pod(stale))
    cluster.settle()
    assert cluster.requests() == []


def test_a_late_pending_event_does_not_requeue_a_pod_that_a_list_showed_gone(cluster):
    cluster.add(node("a"), pod("web"))
    stale = parse_pod(cluster.get("web"))
    cluster.hold("bound")
    cluster.settle()
    cluster.engine.state.set_pending(stale)
    cluster.advance(10)
    assert binds(cluster) == [("web", "a")]


def test_a_late_pending_event_for_a_deleted_pod_leaves_nothing_behind(rivals):
    stale = parse_pod(rivals.get("first"))
    rivals.settle()
    rivals.delete("first", "second")
    rivals.settle()
    rivals.engine.state.set_pending(stale)
    rivals.settle()
    assert not rivals.engine.state.cluster.residents
    assert not rivals.engine.state.queue.entries


@pytest.mark.parametrize("end", ["deleted", "finished"])
def test_a_pod_that_came_and_went_while_the_watch_was_down_frees_its_room(rivals, end):
    rivals.hold("bound")
    rivals.settle()
    rivals.delete("first") if end == "deleted" else rivals.patch("first", {"status": {"phase": "Succeeded"}})
    rivals.relist("bound")
    rivals.release()
    rivals.advance(OVERDUE_SECONDS + 1)
    assert rivals.placements()["second"] == "a"


def test_a_namesake_is_another_pod(cluster):
    cluster.add(node("a", cpu="1"), pod("web", cpu="1"))
    cluster.hold("bind")
    cluster.settle()
    cluster.delete("web")
    cluster.add(pod("web", cpu="2"))
    cluster.release()
    cluster.advance(5)
    assert cluster.condition("web").reason == "Unschedulable"
    assert not cluster.engine.state.cluster.residents


def test_a_relist_frees_the_room_of_a_pod_that_a_namesake_replaced(cluster):
    cluster.add(node("a", cpu="1"), node("b", cpu="1"), pod("db", cpu="1", node="a"))
    cluster.settle()
    cluster.hold("bound")
    cluster.delete("db")
    cluster.add(pod("db", cpu="1", node="b"))
    cluster.relist("bound")
    cluster.release()
    cluster.add(pod("first", cpu="1"), pod("second", cpu="1"))
    cluster.settle()
    assert cluster.placements() == {"db": "b", "first": "a"}


def test_a_terminating_pod_keeps_its_room_until_it_is_gone(cluster):
    cluster.add(node("a", cpu="1"), pod("old", cpu="1", node="a"), pod("new", cpu="1"))
    cluster.terminate("old")
    cluster.settle()
    assert cluster.pending() == {"new"}
    cluster.finish_deletions()
    cluster.settle()
    assert cluster.placements() == {"new": "a"}


def test_pods_outlive_their_node_object(cluster):
    cluster.add(pod("early", cpu="1", node="a"))
    cluster.settle()
    cluster.add(node("a", cpu="1"))
    cluster.settle()
    cluster.delete(node("a"))
    cluster.add(node("a", cpu="1"), pod("new", cpu="1"))
    cluster.settle()
    assert cluster.why_pending("new") == "0/1 nodes are available: 1 Insufficient cpu."
