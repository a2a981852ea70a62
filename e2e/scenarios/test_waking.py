"""A waiting pod binds as soon as what held it back changes, not at a periodic sweep."""

import pytest

from e2e.builders import node, pinned_to, pod, taint, toleration
from e2e.cluster import NOT_READY
from e2e.simulator import condition

pytestmark = pytest.mark.usefixtures("scheduler")


def test_pod_gains_the_toleration_for_a_cordon(cluster):
    cluster.add(node("a", unschedulable=True), pod("web"))
    cluster.wait_pending("web", "1 node(s) were unschedulable")

    tolerations = [*cluster.pod("web")["spec"]["tolerations"], toleration("node.kubernetes.io/unschedulable")]
    cluster.api.patch("Pod", "web", {"spec": {"tolerations": tolerations}})
    assert cluster.wait_bound("web") == "a"


def test_node_joins_not_ready_and_then_becomes_ready(cluster):
    cluster.add(node("small", cpu="1"), pod("web", cpu="2"))
    cluster.wait_pending("web", "1 Insufficient cpu")

    booting = node("big", cpu="4", taints=[taint(NOT_READY)])
    booting["status"]["conditions"] = [{"type": "Ready", "status": "False"}]
    cluster.simulator.hold("Node", "big")
    cluster.add(booting, wait=False)
    cluster.add(pod("witness", cpu="2"))
    cluster.wait_pending("witness", "untolerated taint")
    assert cluster.placements() == {}

    cluster.simulator.release("Node", "big")
    assert cluster.wait_bound("web") == "big"


def test_pod_pinned_to_an_absent_node_waits_for_it_and_blocks_nobody(cluster):
    cluster.add(node("a"), pod("agent", affinity=pinned_to("late")))
    cluster.wait_pending("agent")
    cluster.add(pod("web"))
    assert cluster.wait_bound("web") == "a"

    cluster.add(node("late"))
    assert cluster.wait_bound("agent") == "late"


def test_gated_pod_is_untouched_until_ungated(cluster):
    cluster.add(node("a"), pod("gated", schedulingGates=[{"name": "example.com/quota"}]))
    version = cluster.pod("gated")["metadata"]["resourceVersion"]
    # Pods are taken in order, so by the time that this one is bound the other has had its turn.
    cluster.add(pod("witness"))
    cluster.wait_event("witness", "Scheduled")
    assert cluster.pod("gated")["metadata"]["resourceVersion"] == version
    assert condition(cluster.pod("gated"), "PodScheduled")["reason"] == "SchedulingGated"
    assert cluster.events("gated") == []

    cluster.api.patch("Pod", "gated", {"spec": {"schedulingGates": None}})
    assert cluster.wait_bound("gated") == "a"


@pytest.mark.parametrize(
    ("before", "wish", "complaint", "change", "subresource"),
    [
        ({}, {"nodeSelector": {"disk": "ssd"}}, "affinity/selector", {"metadata": {"labels": {"disk": "ssd"}}}, None),
        ({"taints": [taint("repair")]}, {}, "untolerated taint", {"spec": {"taints": None}}, None),
        ({"unschedulable": True}, {}, "were unschedulable", {"spec": {"unschedulable": False}}, None),
        ({"cpu": "1"}, {"cpu": "2"}, "Insufficient cpu", {"status": {"allocatable": {"cpu": "2"}}}, "status"),
    ],
    ids=["labelled", "untainted", "uncordoned", "enlarged"],
)
def test_node_changes_to_suit(cluster, before, wish, complaint, change, subresource):
    cluster.add(node("a", **before), pod("web", **wish))
    cluster.wait_pending("web", complaint)

    cluster.api.patch("Node", "a", change, subresource=subresource)
    assert cluster.wait_bound("web") == "a"
