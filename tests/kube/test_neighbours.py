"""Which pods of other schedulers get room held, and which count as collisions."""

import pytest

from e2e.builders import node, pinned_to, pod
from scheduler.kube.neighbours import HOLD_SECONDS, Collisions, PinnedPods
from scheduler.model.pod import parse_pod

UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def theirs(status=None, **options):
    raw = pod("theirs", scheduler="another", **options) | {"status": status}
    raw["metadata"]["uid"] = "theirs"
    return parse_pod(raw)


def deliver(cluster, pending):
    pinned = PinnedPods(cluster.engine)
    cluster.loop.call_soon(lambda: cluster.engine.state.set_pending(pinned.holding_room(pending)))
    cluster.settle()


def test_held_room_is_given_up_after_a_while(cluster):
    cluster.add(node("a", cpu="1"))
    deliver(cluster, theirs(cpu="1", affinity=pinned_to("a")))
    cluster.add(pod("ours", cpu="1"))
    cluster.advance(HOLD_SECONDS - 1)
    assert cluster.pending() == {"ours"}
    cluster.advance(1.1)
    assert cluster.placements() == {"ours": "a"}


@pytest.mark.parametrize(
    "options",
    [{"cpu": "2"}, {"affinity": None}, {"status": UNSCHEDULABLE}, {"schedulingGates": [{"name": "wait"}]}],
    ids=["too big", "not pinned", "refused", "gated"],
)
def test_no_room_is_held_for_a_pod_that_is_not_about_to_come(cluster, options):
    cluster.add(node("a", cpu="1"))
    deliver(cluster, theirs(**{"cpu": "1", "affinity": pinned_to("a")} | options))
    cluster.add(pod("ours", cpu="1"))
    cluster.settle()
    assert cluster.placements() == {"ours": "a"}


@pytest.mark.parametrize(("resident", "cpu", "count"), [("berth", "2", 1), ("berth", "1", 0), ("another", "2", 0)])
def test_a_collision_overcommits_a_node_with_a_pod_of_ours(cluster, resident, cpu, count):
    cluster.add(node("a", cpu="2"), pod("resident", cpu="1", node="a", scheduler=resident))
    cluster.settle()
    Collisions(cluster.engine).check(theirs(cpu=cpu, node="a"))
    assert cluster.metric("berth_collisions_total") == count


def test_a_decision_that_can_still_give_way_is_no_collision(cluster):
    cluster.add(node("a", cpu="2"), pod("ours", cpu="1"))
    cluster.fail_next("bind", 429, retry_seconds=5)
    cluster.settle()
    Collisions(cluster.engine).check(theirs(cpu="2", node="a"))
    assert (list(cluster.engine.state.assumed) != [], cluster.metric("berth_collisions_total")) == (True, 0)
