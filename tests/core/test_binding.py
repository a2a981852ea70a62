"""Room is taken at the decision, and given back only when no bind can still land."""

from e2e.builders import node, pod


def test_a_pod_is_bound_once_and_announced(cluster):
    cluster.add(node("a"), pod("web"))
    cluster.settle()
    assert cluster.requests() == [("bind", "web", "a")]
    assert cluster.events("web") == [("Normal", "Scheduled", "Binding", "Successfully assigned default/web to a")]


def test_refused_bind_frees_its_room(cluster):
    cluster.add(node("a", cpu="1"), pod("first", cpu="1"), pod("second", cpu="1"))
    cluster.refuse_next_bind()
    cluster.settle()
    assert cluster.placements() == {"second": "a"}
    assert cluster.condition("first").reason == "SchedulerError"


def test_a_bind_whose_reply_is_lost_keeps_its_room(cluster):
    cluster.add(node("a", cpu="1"), pod("first", cpu="1"), pod("second", cpu="1"))
    cluster.hold("bound")
    cluster.lose_next_reply()
    cluster.advance(100)
    assert cluster.placements() == {"first": "a"}
    assert len(cluster.requests("bind")) == len(cluster.events("first", "Scheduled")) == 1


def test_a_terminating_pod_keeps_its_room_until_it_is_gone(cluster):
    cluster.add(node("a", cpu="1"), pod("old", cpu="1", node="a"), pod("new", cpu="1"))
    cluster.terminate("old")
    cluster.settle()
    assert cluster.pending() == {"new"}
    cluster.finish_deletions()
    cluster.settle()
    assert cluster.placements() == {"new": "a"}
