"""Order, gates, backoff, and when a parked pod is tried again."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from e2e.builders import configuration, node, pod, profile
from scheduler.core import outcomes
from scheduler.core.engine import SWEEP_SECONDS
from scheduler.core.queue import EARLY_RETRY_INTERVAL_SECONDS, Queue
from scheduler.framework import NAMESPACE, Change, NodeFunction, Rejection
from scheduler.model.pod import parse_pod
from tests.sample_plugins import NO_PREEMPTION, only, plugin, with_plugins


def bind_order(cluster):
    return [request.name for request in cluster.requests("bind")]


def attempts(cluster, name):
    return len(cluster.events(name))


def test_pods_go_by_priority_then_age_then_arrival(cluster):
    for name, priority, day in [("low", -1, 1), ("z", 0, 3), ("a", 0, 3), ("old", 0, 2), ("high", 1, 4)]:
        cluster.add(pod(name, priority=priority))
        cluster.patch(name, {"metadata": {"creationTimestamp": f"2026-01-0{day}T00:00:00Z"}})
    cluster.add(node("a"))
    cluster.relist()
    cluster.settle()
    assert bind_order(cluster) == ["high", "old", "z", "a", "low"]


def test_a_queue_sort_plugin_decides_the_order_and_sees_updates(cluster):
    by_rank = plugin("ByRank", sort_key=lambda pod: (pod.labels["rank"],))
    cluster.start(with_plugins(queueSort=only("ByRank")), plugins=[by_rank])
    cluster.add(node("a"), *(pod(name, labels={"rank": rank}) for name, rank in ["a3", "b2", "c4"]))
    cluster.update(pod("c", labels={"rank": "1"}))
    cluster.settle()
    assert bind_order(cluster) == ["c", "b", "a"]


def test_profiles_share_one_queue_and_other_schedulers_pods_are_left_alone(cluster):
    cluster.start(configuration(profile("one"), profile("two")))
    cluster.add(node("a"), pod("low", scheduler="one"), pod("high", scheduler="two", priority=1), pod("foreign"))
    cluster.settle()
    assert [request.name for request in cluster.requests()] == ["high", "low"]


@pytest.mark.parametrize(
    "patch",
    [{"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}}, {"status": {"phase": "Failed"}}],
    ids=["terminating", "failed"],
)
def test_a_pod_on_its_way_out_is_not_placed(cluster, patch):
    cluster.add(pod("web"))
    cluster.settle()
    cluster.patch("web", patch)
    cluster.add(node("a"))
    cluster.settle()
    assert bind_order(cluster) == []


def test_a_gated_pod_is_untouched_until_its_last_gate_goes(cluster):
    cluster.add(node("a"), pod("web", schedulingGates=[{"name": "one"}, {"name": "two"}]))
    cluster.advance(2 * SWEEP_SECONDS)
    cluster.update(pod("web", schedulingGates=[{"name": "two"}]))
    cluster.settle()
    assert cluster.requests() == cluster.events("web") == []
    cluster.update(pod("web"))
    cluster.settle()
    assert cluster.placements() == {"web": "a"}


def test_new_nodes_leave_gated_pods_asleep_and_the_sweep_does_not(cluster):
    asked = []
    cluster.start(plugins=[plugin("Shut", pre_enqueue=lambda pod: asked.append(pod) or "shut", wakes_on=Change.NONE)])
    cluster.add(pod("web"))
    cluster.settle()
    cluster.add(node("a"))
    cluster.settle()
    assert len(asked) == 1
    cluster.advance(SWEEP_SECONDS)
    assert len(asked) == 2


def test_a_pre_enqueue_plugin_is_asked_again_when_a_kind_that_it_watches_changes(cluster):
    def gate(pod):
        return None if cluster.engine.store(NAMESPACE).get(pod.namespace) else "closed"

    cluster.start(plugins=[plugin("Open", pre_enqueue=gate, watches=(NAMESPACE,), wakes_on=Change.NONE)])
    cluster.add(node("a"), pod("web"))
    cluster.settle()
    assert cluster.pending() == {"web"}
    cluster.add({"kind": "Namespace", "metadata": {"name": "default", "labels": {"open": "yes"}}})
    cluster.settle()
    assert not cluster.pending()


@pytest.mark.parametrize("point", ["pre_enqueue", "filter", "reserve"])
def test_backoff_after_errors_doubles_up_to_its_limit(cluster, point):
    times = []

    def fail(*_):
        times.append(cluster.loop.time())
        raise RuntimeError

    document = with_plugins(multiPoint={"enabled": [{"name": "Fail"}]})
    cluster.start(
        document | {"podInitialBackoffSeconds": 2, "podMaxBackoffSeconds": 9}, plugins=[plugin("Fail", **{point: fail})]
    )
    cluster.add(node("a"), pod("web"))
    cluster.advance(1)
    cluster.add(node("b"))
    cluster.advance(32)
    assert [round(later - earlier) for earlier, later in pairwise(times)] == [2, 4, 8, 9, 9]


def test_a_parked_pod_is_not_tried_for_changes_that_cannot_help(cluster):
    cluster.start(with_plugins(**NO_PREEMPTION))
    cluster.add(node("a", cpu="1"), pod("old", node="a"), pod("web", cpu="2"))
    cluster.settle()
    cluster.update(node("a", cpu="1", labels={"new": "label"}), pod("old", labels={"new": "label"}))
    cluster.patch("a", {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, kind="Node")
    cluster.add(pod("other", node="a"))
    cluster.relist()
    cluster.advance(SWEEP_SECONDS - 1)
    assert attempts(cluster, "web") == 1


def test_an_unchanged_condition_is_written_once_even_across_a_restart(cluster):
    cluster.add(node("a", cpu="1"), pod("web", cpu="2"))
    cluster.advance(2 * SWEEP_SECONDS + 1)
    assert (attempts(cluster, "web"), len(cluster.requests("status"))) == (3, 1)
    cluster.start()
    cluster.settle()
    assert (attempts(cluster, "web"), len(cluster.requests("status"))) == (1, 0)


def test_a_condition_that_is_still_unsent_is_dropped_when_the_pod_is_placed(cluster):
    cluster.hold("status", "bind")
    cluster.add(pod("web"))
    cluster.settle()
    cluster.add(node("a"))
    cluster.settle()
    cluster.release("status")
    cluster.settle()
    assert cluster.condition("web") is None


def test_the_sweep_rescues_a_pod_whose_plugin_names_too_few_changes(cluster):
    def labelled(_, nodes):
        yield Rejection(~nodes.has_label("ready"), "node(s) were not ready")

    cluster.start(
        with_plugins(filter=only("Deaf"), **NO_PREEMPTION),
        plugins=[plugin("Deaf", filter=labelled, wakes_on=Change.NONE)],
    )
    cluster.add(node("a"), pod("web"))
    cluster.settle()
    cluster.update(node("a", labels={"ready": ""}))
    cluster.advance(SWEEP_SECONDS - 1)
    assert cluster.pending() == {"web"}
    cluster.advance(2)
    assert not cluster.pending()


def test_constant_wake_ups_retry_hopeless_pods_at_a_bounded_rate(cluster):
    cluster.add(node("a"), *(pod(f"p{index}", cpu="100") for index in range(100)))
    cluster.advance(0.001)
    for step in range(50):
        cluster.update(node("a", cpu=str(5 + step)))
        cluster.advance(0.01)
    assert 100 < len(cluster.outlet.events) <= 101 + 0.5 / EARLY_RETRY_INTERVAL_SECONDS


def test_of_pods_woken_together_the_more_urgent_gets_the_room(cluster):
    cluster.start(with_plugins(**NO_PREEMPTION))
    cluster.add(node("a", cpu="1"), pod("old", cpu="1", node="a"))
    cluster.advance(0.1)
    for name, priority in [("low", 0), ("high", 1)]:
        cluster.add(pod(name, cpu="1", priority=priority))
        cluster.settle()
    cluster.delete("old")
    cluster.settle()
    assert cluster.placements() == {"high": "a"}


@pytest.mark.parametrize("pause", [0, 5], ids=["a shorter backoff", "a backoff that is over"])
def test_a_pod_with_less_backoff_left_does_not_overtake_a_more_urgent_one(cluster, pause):
    cluster.start(with_plugins(**NO_PREEMPTION))
    cluster.add(node("a", cpu="1"), pod("old", cpu="1", node="a"))
    cluster.add(pod("low", cpu="1"), pod("high", cpu="1", priority=1))
    for attempt in range(4):
        cluster.settle()
        cluster.patch("high", {"metadata": {"labels": {"attempt": str(attempt)}}})
    cluster.settle()
    cluster.advance(pause)
    cluster.delete("old")
    cluster.settle()
    assert cluster.placements() == {"high": "a"}


def test_hopeless_urgent_pods_that_keep_waking_hold_another_up_for_one_backoff_at_most(cluster):
    cluster.start(with_plugins(**NO_PREEMPTION) | {"podMaxBackoffSeconds": 2})
    cluster.add(node("a", cpu="1"), pod("low", cpu="2"), *(pod(f"p{n}", cpu="900", priority=1) for n in range(30)))
    cluster.settle()
    for step in range(60):
        cluster.update(node("a", cpu=str(2 + step)))
        cluster.advance(0.05)
    assert cluster.placements() == {"low": "a"}


@pytest.mark.parametrize(("priority", "order"), [(0, "ONONOOO"), (1, "OOOOONN")], ids=["equals", "more important"])
def test_retries_take_turns_with_new_pods_of_their_priority(priority, order):
    now = 0
    queue = Queue(
        sort_key=lambda pod: (-pod.priority, pod.created),
        clock=lambda: now,
        initial_backoff_seconds=1,
        max_backoff_seconds=10,
        on_work=lambda: None,
    )

    def put(name, **fields):
        raw = pod(name)
        raw["metadata"]["uid"] = name
        queue.put(parse_pod(raw)._replace(**fields))

    for number in range(5):
        put(f"Old-{number}", created="2030", priority=priority)
        queue.park(queue.pop(), ())
    queue.wake_all()
    now = 5
    for number in range(2):
        put(f"New-{number}", created="2031")
    assert queue.sizes() == {"active": 2, "backoff": 5, "unschedulable": 0, "gated": 0}
    assert "".join(entry.pod.name[0] for entry in iter(queue.pop, None)) == order


def test_a_waiting_pod_is_logged_again_only_for_another_reason(cluster, monkeypatch):
    logged = []
    monkeypatch.setattr(outcomes, "log", SimpleNamespace(info=lambda _, **fields: logged.append(fields["message"])))
    cluster.add(node("a", cpu="1"), pod("web", cpu="2"))
    for added in (node("b", cpu="1"), node("c", cpu="1", unschedulable=True)):
        cluster.advance(20)
        cluster.add(added)
    cluster.advance(20)
    assert (attempts(cluster, "web"), [message[:3] for message in logged]) == (3, ["0/1", "0/3"])


def test_a_plugin_that_reads_owners_hears_when_a_pod_is_orphaned(cluster):
    owned = NodeFunction(lambda _, pods: sum(pod.controller is not None for pod in pods))
    unowned = plugin("Unowned", filter=lambda _, nodes: [Rejection(nodes.evaluate(owned) > 0, "had an owned pod")])
    cluster.start(plugins=[unowned])
    cluster.add(node("a"), pod("old", node="a"), pod("web"))
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "old", "controller": True}
    cluster.patch("old", {"metadata": {"ownerReferences": [owner]}})
    cluster.settle()
    assert cluster.pending() == {"web"}
    cluster.patch("old", {"metadata": {"ownerReferences": None}})
    cluster.settle()
    assert not cluster.pending()


def test_a_nominated_pod_goes_ahead_of_a_backlog_of_its_equals(cluster):
    cluster.add(node("a"), *(pod(f"p{index}") for index in range(5)))
    cluster.add(pod("nominee") | {"status": {"nominatedNodeName": "a"}})
    cluster.settle()
    assert cluster.requests("bind")[0].name == "nominee"
