"""No node gets more volumes than its drivers can attach."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from e2e.audit import audit
from e2e.builders import claimed, node, pod
from e2e.simulator import condition
from e2e.volumes.builders import DRIVER, EBS_DRIVER, attachment, csi_node, ebs, ephemeral, volume
from e2e.volumes.provisioner import Provisioner
from e2e.waiting import wait_until

pytestmark = pytest.mark.usefixtures("scheduler")

OVER_LIMIT = "1 node(s) exceed max volume count"


def test_leftover_attachment_holds_a_slot_until_it_is_deleted(cluster, storage):
    leftover = attachment(storage.name("old"), "a")
    cluster.add(csi_node("a", {DRIVER: 1}), volume(storage.name("old")), leftover, node("a"))
    storage.add_bound("data")
    cluster.add(pod("db", volumes=claimed("data")))
    cluster.wait_pending("db", OVER_LIMIT)

    cluster.api.delete("VolumeAttachment", leftover["metadata"]["name"])
    assert cluster.wait_bound("db") == "a"


@pytest.mark.differs("kube-scheduler counts the volume twice")
def test_pod_can_take_over_the_leftover_attachment_of_its_own_volume(cluster, storage):
    storage.add_bound("data")
    cluster.add(csi_node("a", {DRIVER: 1}), attachment(storage.name("data"), "a"), node("a"))
    cluster.add(pod("db", volumes=claimed("data")))
    assert cluster.wait_decided(1) == {"db": "a"}


@pytest.mark.differs("kube-scheduler takes a node without the driver to have no limit")
def test_pod_waits_for_the_driver_to_register_on_a_new_node(cluster, storage):
    storage.add_bound("data")
    cluster.add(csi_node("full", {DRIVER: 0}), csi_node("new", {}), node("full"), node("new"))
    cluster.add(pod("db", volumes=claimed("data")), pod("web", nodeSelector={"kubernetes.io/hostname": "new"}))
    cluster.wait_pending("db", f"1 node(s) didn't have CSI driver {DRIVER} registered")
    assert cluster.wait_bound("web") == "new"

    cluster.api.patch("CSINode", "new", {"spec": csi_node("new", {DRIVER: 1})["spec"]})
    assert cluster.wait_bound("db") == "new"


def test_generic_ephemeral_volumes_count(cluster, storage):
    scratch = storage.add_class("scratch")
    cluster.add(csi_node("a", {DRIVER: 1}), node("a"))
    with Provisioner(cluster, scratch):
        cluster.add(pod("one", volumes=[ephemeral(scratch)]), pod("two", volumes=[ephemeral(scratch)]))
        (winner,) = cluster.wait_placed(1)
        cluster.wait_pending("two" if winner == "one" else "one", OVER_LIMIT)


@pytest.mark.parametrize(
    ("driver", "disk"),
    [
        (EBS_DRIVER, ebs),
        pytest.param(
            "csi.vsphere.vmware.com",
            lambda name: {"name": name, "vsphereVolume": {"volumePath": f"[store] {name}.vmdk"}},
            marks=pytest.mark.differs("kube-scheduler doesn't count migrated vSphere volumes"),
        ),
    ],
    ids=["ebs", "vsphere"],
)
def test_inline_disks_count_against_the_driver_that_serves_them(cluster, driver, disk):
    cluster.add(csi_node("a", {driver: 1}), node("a"), pod("one", volumes=[disk("vol-1")]))
    cluster.wait_bound("one")
    cluster.add(pod("two", volumes=[disk("vol-2")]))
    cluster.wait_pending("two", OVER_LIMIT)


@pytest.mark.differs("kube-scheduler skips a running pod's missing claim")
def test_running_pods_missing_claim_still_counts(cluster, storage):
    storage.add_bound("one", "two")
    cluster.add(csi_node("a", {DRIVER: 2}), node("a"), pod("orphan", node="a", volumes=claimed("gone")))
    cluster.wait_running("orphan")
    cluster.add(pod("one", volumes=claimed("one")))
    cluster.wait_bound("one")
    cluster.add(pod("two", volumes=claimed("two")))
    cluster.wait_pending("two", OVER_LIMIT)


@pytest.mark.differs("kube-scheduler fills a node before its driver registers")
def test_burst_with_nodes_joining_takes_no_node_past_its_limit(cluster, storage):
    names, limit = [f"db-{index}" for index in range(200)], 40
    cluster.add(csi_node("node-0", {DRIVER: limit}), node("node-0"))
    storage.add_bound(*names)

    def is_refused_or_overfilled(name):
        pods = cluster.api.list("Pod")
        refused = any("registered" in condition(each, "PodScheduled").get("message", "") for each in pods)
        return refused or sum(each["spec"].get("nodeName") == name for each in pods) > limit

    with ThreadPoolExecutor(1) as pool:
        burst = pool.submit(cluster.api.create_all, [pod(name, volumes=claimed(name)) for name in names])
        cluster.add(node("node-1"))
        wait_until(lambda: is_refused_or_overfilled("node-1"), what="the new node to be considered")
        cluster.add(csi_node("node-1", {DRIVER: limit}))
        for name in ("node-2", "node-3", "node-4"):
            cluster.add(node(name), csi_node(name, {DRIVER: limit}))
        burst.result()
    cluster.wait_placed(200, timeout=30)
    assert audit(cluster.api) == []
