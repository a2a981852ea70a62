"""What a pod takes from its node, and when it gives it back."""

import pytest

from e2e.audit import audit
from e2e.builders import container, deployment, node, pod
from e2e.simulator import condition
from e2e.waiting import wait_until

pytestmark = pytest.mark.usefixtures("scheduler")


def test_deployment_becomes_available(cluster):
    cluster.add(node("a"), node("b"), deployment("web", replicas=4, cpu="2"))
    wait_until(
        lambda: cluster.api.get("Deployment", "web"),
        lambda web: condition(web, "Available").get("status") == "True" and web["status"].get("readyReplicas") == 4,
        what="the Deployment to be Available",
    )
    assert sorted(cluster.placements().values()) == ["a", "a", "b", "b"]


def test_burst_fills_the_nodes_exactly(cluster):
    cluster.add(*(node(f"node-{index}") for index in range(5)))
    cluster.api.create_all(pod(f"pod-{index}", cpu="500m") for index in range(50))
    cluster.wait_placed(40)
    assert len(cluster.wait_decided(50)) == 40
    assert audit(cluster.api) == []


def test_sidecar_adds_to_the_containers_but_an_init_container_does_not(cluster):
    cluster.add(node("a", cpu="4"))
    cluster.add(pod("with-sidecar", cpu="4", initContainers=[container("side", cpu="250m", sidecar=True)]))
    cluster.wait_pending("with-sidecar", "1 Insufficient cpu")

    cluster.add(pod("with-init", cpu="4", initContainers=[container("init", cpu="250m")]))
    assert cluster.wait_bound("with-init") == "a"


@pytest.mark.kubernetes("1.34")
def test_pod_level_requests_take_room(cluster):
    cluster.add(node("a", cpu="4"), pod("first", pod_requests={"cpu": "3"}))
    cluster.wait_bound("first")
    cluster.add(pod("second", pod_requests={"cpu": "3"}))
    cluster.wait_pending("second", "1 Insufficient cpu")


@pytest.mark.differs("kube-scheduler overflows on the request, and binds the pod")
def test_request_beyond_64_bits_does_not_fit(cluster):
    cluster.add(node("a"), pod("vast", memory="50E"))
    cluster.wait_pending("vast", "1 Insufficient memory")


def test_sidecars_cannot_share_a_host_port(cluster):
    proxy = container("proxy", host_ports=[8080], sidecar=True)
    cluster.add(node("a"), pod("first", initContainers=[proxy]))
    cluster.wait_bound("first")
    cluster.add(pod("second", initContainers=[proxy]))
    cluster.wait_pending("second", "1 node(s) didn't have free ports for the requested pod ports")

    cluster.api.delete("Pod", "first")
    assert cluster.wait_bound("second") == "a"


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_finished_pod_frees_its_room(cluster, phase):
    cluster.add(node("a", cpu="4"), pod("job", cpu="3", restartPolicy="Never"))
    cluster.wait_bound("job")
    cluster.add(pod("next", cpu="3"))
    cluster.wait_pending("next", "1 Insufficient cpu")

    cluster.finish("job", phase)
    assert cluster.wait_bound("next") == "a"


def test_terminating_pod_keeps_its_room_until_it_is_gone(cluster):
    cluster.add(node("a", cpu="4"), pod("old", cpu="3"))
    cluster.wait_running("old")
    cluster.hold("old")
    cluster.api.delete("Pod", "old")
    cluster.add(pod("new", cpu="3"))
    cluster.wait_pending("new", "1 Insufficient cpu")

    cluster.release("old")
    assert cluster.wait_bound("new") == "a"


@pytest.mark.kubernetes("1.33")
def test_shrinking_in_place_frees_room_once_the_kubelet_has_done_it(cluster):
    cluster.add(node("a", cpu="4"), pod("shrinking", cpu="3"))
    cluster.wait_running("shrinking")
    cluster.hold("shrinking")
    smaller = {"spec": {"containers": [container(cpu="1")]}}
    cluster.api.patch("Pod", "shrinking", smaller, subresource="resize", style="strategic-merge")
    cluster.add(pod("waiting", cpu="3"))
    cluster.wait_pending("waiting", "1 Insufficient cpu")

    cluster.release("shrinking")
    assert cluster.wait_bound("waiting") == "a"
