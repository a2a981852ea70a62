"""What users and autoscalers are told: the PodScheduled condition, and Events."""

import pytest

from e2e.builders import node, pod
from e2e.waiting import wait_until

pytestmark = pytest.mark.usefixtures("scheduler")


def test_refusal_counts_nodes_by_reason(cluster):
    pool = {"pool": "web"}
    cluster.add(
        node("small-1", cpu="1", labels=pool),
        node("small-2", cpu="1", memory="1Gi", labels=pool),
        node("cordoned", unschedulable=True, labels=pool),
        node("elsewhere"),
        pod("web", cpu="2", memory="2Gi", nodeSelector=pool),
    )
    expected = (
        "0/4 nodes are available: 1 Insufficient memory, 1 node(s) didn't match Pod's node affinity/selector, "
        "1 node(s) were unschedulable, 2 Insufficient cpu."
    )
    assert cluster.wait_pending("web", expected, reason="Unschedulable").startswith(expected)


def test_pod_is_unschedulable_in_a_cluster_without_nodes(cluster):
    cluster.add(pod("web"))
    cluster.wait_pending("web", reason="Unschedulable")

    cluster.add(node("a"))
    assert cluster.wait_bound("web") == "a"


def test_bind_is_announced(cluster):
    cluster.add(node("a"), pod("web"))
    event = cluster.wait_event("web", "Scheduled")
    assert event["note"] == f"Successfully assigned {cluster.namespace}/web to a"
    assert (event["type"], event["action"], event["reportingController"]) == ("Normal", "Binding", "berth")
    assert event["regarding"]["uid"] == cluster.pod("web")["metadata"]["uid"]


def test_refusal_is_announced(cluster):
    cluster.add(node("a", cpu="1"), pod("web", cpu="2"))
    event = cluster.wait_event("web", "FailedScheduling", "0/1 nodes are available: 1 Insufficient cpu.")
    assert (event["type"], event["action"], event["reportingController"]) == ("Warning", "Scheduling", "berth")


def test_repeated_refusals_fold_into_a_series(cluster):
    cluster.add(node("a", cpu="4"), *(pod(f"filler-{index}", cpu="1") for index in range(4)))
    cluster.wait_placed(4)
    cluster.add(pod("web", cpu="4"))
    cluster.wait_event("web", "FailedScheduling")

    # Each departure earns the pod another attempt, and the last filler makes sure that it fails in the same way.
    # kube-scheduler's first repeat starts a new Event, because its own status write has changed the pod's version.
    cluster.api.delete("Pod", "filler-0")
    wait_until(
        lambda: cluster.events("web", "FailedScheduling"),
        lambda events: len(events) > 1 or "series" in events[0],
        what="a second refusal",
    )
    cluster.api.delete("Pod", "filler-1")
    events = wait_until(
        lambda: cluster.events("web", "FailedScheduling"),
        lambda events: any(event.get("series", {}).get("count", 0) >= 2 for event in events),
        what="a series",
    )
    assert len(events) <= 2
