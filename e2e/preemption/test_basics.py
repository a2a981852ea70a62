"""Who is evicted, how, and when nobody is."""

import pytest

from e2e import builders as b
from e2e.api import ApiError
from e2e.builders import node
from e2e.preemption.story import HIGH, LOW, MID, pod
from e2e.simulator import condition

pytestmark = pytest.mark.usefixtures("scheduler")


def test_victim_is_marked_deleted_gracefully_and_told(cluster):
    cluster.add(node("a", cpu="5"))
    cluster.run(pod("victim", LOW, cpu="4", terminationGracePeriodSeconds=45))
    cluster.add(pod("preemptor", HIGH, cpu="3"))

    cluster.wait_victims("victim")
    victim = cluster.pod("victim")
    assert victim["metadata"]["deletionGracePeriodSeconds"] == 45
    marked = condition(victim, "DisruptionTarget")
    assert (marked["status"], marked["reason"]) == ("True", "PreemptionByScheduler")
    assert marked["message"] == "berth: preempting to accommodate a higher priority pod"
    preemptor_uid = cluster.pod("preemptor")["metadata"]["uid"]
    cluster.wait_event("victim", "Preempted", f"Preempted by pod {preemptor_uid} on node a")
    cluster.expect_preemption("preemptor", "a", "victim")


def test_as_few_and_as_unimportant_victims_as_will_do(cluster):
    cluster.add(node("a"), node("b"))
    cluster.run(
        pod("a-low", LOW, cpu="2", node="a"),
        pod("a-mid", MID, cpu="2", node="a"),
        pod("b-mid", MID, cpu="4", node="b"),
    )
    cluster.add(pod("preemptor", HIGH, cpu="2"))
    cluster.expect_preemption("preemptor", "a", "a-low")


def repelling(name, priority, other):
    return pod(name, priority, labels={"is": name}, affinity=b.pod_anti_affinity(b.pod_term({"is": other})))


def test_anti_affinity_is_resolved_in_both_directions(cluster):
    cluster.add(node("a"))
    cluster.run(pod("unwanted", MID, labels={"is": "unwanted"}), repelling("hostile", LOW, "preemptor"))
    cluster.add(repelling("preemptor", HIGH, "unwanted"))
    # They go in this order, since kube-scheduler doesn't wake a pod when one that repels it is deleted.
    cluster.expect_preemption("preemptor", "a", "hostile", "unwanted")


def test_nobody_is_evicted_while_an_equal_repels_the_pod(cluster):
    cluster.add(node("a"))
    cluster.run(pod("unwanted", MID, labels={"is": "unwanted"}), repelling("hostile", HIGH, "preemptor"))
    cluster.add(repelling("preemptor", HIGH, "unwanted"))
    cluster.expect_no_preemption(
        "preemptor", "preemption: 0/1 nodes are available: 1 node(s) didn't satisfy existing pods anti-affinity rules."
    )


def test_nobody_is_evicted_if_that_would_not_be_enough(cluster):
    cluster.add(node("a", cpu="4"))
    cluster.run(pod("low", LOW, cpu="1"), pod("top", HIGH, cpu="3"))
    cluster.add(pod("mid", MID, cpu="2"))
    cluster.expect_no_preemption("mid", "preemption: 0/1 nodes are available: 1 Insufficient cpu.")


def test_message_counts_nodes_without_victims_and_nodes_beyond_help(cluster):
    cluster.add(node("full"), node("small", cpu="1"), node("tainted", taints=[b.taint("keep-out")]))
    cluster.run(pod("equal", MID, cpu="4", node="full"), pod("low", LOW, cpu="1", node="small"))
    cluster.add(pod("preemptor", MID, cpu="2"))
    cluster.expect_no_preemption(
        "preemptor",
        "preemption: 0/3 nodes are available: 1 No preemption victims found for incoming pod, "
        "2 Preemption is not helpful for scheduling.",
    )


def test_pod_that_may_never_preempt_waits(cluster):
    cluster.add(node("a"), b.priority_class("polite", HIGH, preempts=False))
    cluster.run(pod("low", LOW, cpu="4"))
    cluster.add(b.pod("polite", cpu="3", priorityClassName="polite"))
    cluster.expect_no_preemption("polite", "preemption: not eligible due to preemptionPolicy=Never.")


def test_system_classes_rank_above_all_others_and_an_unknown_class_is_refused(cluster):
    cluster.add(node("a"))
    cluster.run(b.pod("cluster-critical", cpu="4", priorityClassName="system-cluster-critical"))
    cluster.add(b.pod("node-critical", cpu="4", priorityClassName="system-node-critical"))
    assert cluster.pod("cluster-critical")["spec"]["priority"] == 2_000_000_000
    assert cluster.pod("node-critical")["spec"]["priority"] == 2_000_001_000
    cluster.expect_preemption("node-critical", "a", "cluster-critical")
    with pytest.raises(ApiError, match="no PriorityClass with name unknown"):
        cluster.add(b.pod("unranked", priorityClassName="unknown"))
