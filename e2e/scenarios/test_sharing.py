"""Living beside other schedulers."""

import pytest

from e2e.builders import node, pod

pytestmark = pytest.mark.usefixtures("scheduler")


def test_other_schedulers_pod_is_left_alone(cluster):
    cluster.add(node("a"), pod("theirs", scheduler="another"))
    version = cluster.pod("theirs")["metadata"]["resourceVersion"]
    # Pods are taken in order, so by the time that this one is bound the other has had its turn.
    cluster.add(pod("ours"))
    cluster.wait_event("ours", "Scheduled")
    assert cluster.pod("theirs")["metadata"]["resourceVersion"] == version
    assert cluster.events("theirs") == []


def test_other_schedulers_pod_counts_once_bound(cluster):
    cluster.add(node("a", cpu="4"), pod("theirs", cpu="3", scheduler="another"))
    cluster.api.bind("theirs", "a")
    cluster.wait_running("theirs")
    cluster.add(pod("ours", cpu="3"))
    cluster.wait_pending("ours", "1 Insufficient cpu")

    cluster.api.delete("Pod", "theirs")
    assert cluster.wait_bound("ours") == "a"
