"""The one scenario for a node with a kubelet. It runs under `make e2e-kind`."""

import pytest

from e2e.builders import container, pod, toleration
from e2e.cluster import REAL_NODE
from e2e.install.chart import Release
from e2e.simulator import is_simulated

pytestmark = pytest.mark.skipif("not config.getoption('--kubeconfig', None)", reason="needs a real node")


def test_kubelet_runs_a_pod_that_berth_placed(cluster, control_plane, scheduler):
    # Berth's own image is the one that the nodes are sure to have.
    image = Release(control_plane).pods()[0]["spec"]["containers"][0]["image"]
    version = container(cpu="100m", image=image) | {"args": ["--version"], "imagePullPolicy": "Never"}
    cluster.add(pod("hello", containers=[version], restartPolicy="Never", tolerations=[toleration(REAL_NODE)]))

    assert not is_simulated(cluster.api.get("Node", cluster.wait_bound("hello")))
    assert cluster.wait_event("hello", "Scheduled")["reportingController"] == "berth"
    cluster.wait_pod("hello", lambda it: it["status"]["phase"] in ("Running", "Succeeded"), what="to run", timeout=120)
