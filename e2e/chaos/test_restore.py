"""etcd is restored from a backup under a running Berth. Time goes back, so this has a control plane to itself."""

import shutil

import pytest

from e2e.builders import node, pod
from e2e.chaos import proxy as p
from e2e.chaos.probes import metric
from e2e.cluster import Cluster
from e2e.control_plane import ControlPlane
from e2e.schedulers import Berth
from e2e.waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("plane")]


def restart(plane, copy_from, copy_to):
    plane.apiserver.kill()
    plane.etcd.stop()
    shutil.rmtree(copy_to, ignore_errors=True)
    shutil.copytree(copy_from, copy_to)
    plane.etcd.launch()
    plane.restart_apiserver()


@pytest.mark.parametrize("expired", [False, True], ids=["versions go back", "watches expire"])
def test_pod_that_was_bound_since_the_backup_is_bound_again(tmp_path, expired):
    with ControlPlane() as plane, p.FaultProxy(plane) as proxy:
        cluster, data, backup = Cluster(plane.api, None, namespace="default"), plane.folder / "etcd", tmp_path / "etcd"
        cluster.add(node("a"), pod("web"), wait=False)
        restart(plane, data, backup)
        for count in range(300):  # more changes than a restart makes
            cluster.api.patch("Node", "a", {"metadata": {"labels": {"count": str(count)}}})
        berth = Berth(plane, kubeconfig=proxy.kubeconfig).start()
        cluster.wait_bound("web")
        cluster.add(pod("too-big", cpu="9"))
        cluster.wait_pending("too-big")

        with proxy.inject(p.bound_pods, p.hold):
            with proxy.inject(p.anything, p.drop):
                proxy.cut(p.anything)
                restart(plane, backup, data)
                assert cluster.placements(pending=True) == {"web": None}
                if expired:
                    proxy.inject(p.both(p.watches, p.pending_pods), p.expire, times=1)
            if expired:  # the pod is listed as unscheduled while the cache still has it bound
                wait_until(lambda: not metric(berth, "scheduler_pending_pods"), what="a relist", timeout=30)
        assert cluster.wait_bound("web", timeout=30) == "a"
        cluster.add(pod("later"))
        assert cluster.wait_bound("later") == "a"
