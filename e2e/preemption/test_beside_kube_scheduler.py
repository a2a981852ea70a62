"""Victims of the real default scheduler, which knows nothing of Berth's nominations."""

import pytest

from e2e import builders as b
from e2e.builders import node
from e2e.chaos.probes import metric
from e2e.preemption.story import HIGH, LOW, configured, pod
from e2e.schedulers import KubeScheduler
from e2e.waiting import wait_until

THEIRS = {"scheduler": "default-scheduler"}

pytestmark = pytest.mark.berth_only


def test_evictions_stop_when_replacements_keep_taking_the_room(cluster, run_scheduler):
    run_scheduler(b.configuration(b.profile("default-scheduler")), program=KubeScheduler)
    berth = run_scheduler()
    cluster.add(node("a", cpu="4"))
    cluster.add(b.deployment("web", replicas=2, cpu="2", priorityClassName=f"priority-{LOW}", **THEIRS))

    def replicas():
        return cluster.placements(labels="app=web").keys()

    def hold_two_fresh_replicas(evicted):
        fresh = wait_until(lambda: replicas() - evicted, lambda names: len(names) == 2, what="two new replicas")
        for name in fresh:
            cluster.hold(name)
        return fresh

    victims = hold_two_fresh_replicas(set())
    cluster.add(pod("preemptor", HIGH, cpu="4"))
    for rounds in (1, 2, 3):
        wait_until(cluster.terminating, victims.__eq__, what=f"round {rounds}", timeout=20)
        # One victim goes well before the other, so the default scheduler always has time to fill its room.
        cluster.release(min(victims))
        wait_until(lambda victims=victims: replicas() - victims, what="a replacement to be bound")
        cluster.release(max(victims))
        victims = hold_two_fresh_replicas(victims)

    cluster.wait_pending("preemptor", "stopped, because another scheduler keeps taking the room")
    cluster.wait_event("preemptor", "PreemptionRoomLost", "default-scheduler put pod")
    cluster.expect_no_preemption("preemptor", "stopped")
    assert metric(berth, "berth_preemption_rooms_lost_total") == 3
    assert metric(berth, "berth_preemption_wasted_evictions_total") == 6


def test_victims_can_be_limited_to_berths_own_pods(cluster, run_scheduler):
    run_scheduler(configured(victims="OwnPods"))
    cluster.add(node("a"), node("b"))
    cluster.run(pod("theirs", 1, cpu="4", node="a", **THEIRS), pod("ours", LOW, cpu="4", node="b"))
    cluster.add(pod("first", HIGH, cpu="4"))
    cluster.expect_preemption("first", "b", "ours")
    cluster.add(pod("second", HIGH, cpu="4"))
    cluster.expect_no_preemption("second", "2 No preemption victims found for incoming pod")
