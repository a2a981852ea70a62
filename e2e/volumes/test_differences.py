"""Rows of the table of differences in docs/volumes.md that no other scenario shows."""

import pytest

from e2e.builders import ZONE, claimed, node, pod, priority_class
from e2e.volumes import builders as v
from e2e.volumes.builders import DRIVER, EBS_DRIVER, attachment, csi_node, ebs
from e2e.volumes.test_limits import OVER_LIMIT

pytestmark = pytest.mark.usefixtures("scheduler")


@pytest.mark.differs("kube-scheduler knows no driver for the claim")
def test_unbound_claim_counts_against_the_driver_of_its_class_volumes(cluster, storage):
    static = storage.add_class("static", v.NO_PROVISIONER)
    storage.add_available(v.volume(storage.name("free"), static))
    cluster.add(csi_node("a", {DRIVER: 0}), v.claim("data", static), node("a"), pod("db", volumes=claimed("data")))
    cluster.wait_pending("db", OVER_LIMIT)


@pytest.mark.differs("kube-scheduler counts only the attachments of CSI volumes")
@pytest.mark.parametrize("kind", ["in-tree", "inline", "missing"])
def test_leftover_attachment_counts_without_a_csi_volume(cluster, storage, kind):
    leftover = attachment(storage.name("old"), "a", EBS_DRIVER)
    if kind == "in-tree":
        storage.add_available(v.volume(storage.name("old"), source={"awsElasticBlockStore": {"volumeID": "vol-2"}}))
    if kind == "inline":
        spec = {"accessModes": ["ReadWriteOnce"], "csi": {"driver": EBS_DRIVER, "volumeHandle": "vol-2"}}
        leftover["spec"]["source"] = {"inlineVolumeSpec": spec}
    cluster.add(csi_node("a", {EBS_DRIVER: 1}), leftover, node("a"), pod("db", volumes=[ebs("vol-1")]))
    cluster.wait_pending("db", OVER_LIMIT)


@pytest.mark.differs("kube-scheduler counts the attachment even without the victim")
def test_pod_is_evicted_for_the_slot_of_its_attached_volume(cluster, storage):
    storage.add_bound("low", "high")
    urgent = storage.name("urgent")
    cluster.add(priority_class(urgent, 100), csi_node("a", {DRIVER: 1}), attachment(storage.name("low"), "a"))
    cluster.add(node("a"), pod("low", node="a", volumes=claimed("low")))
    cluster.wait_running("low")
    cluster.add(pod("high", volumes=claimed("high"), priorityClassName=urgent))
    cluster.wait_gone("low")


@pytest.mark.differs("kube-scheduler wants the CSINode to list Portworx as migrated")
def test_portworx_volume_counts_on_any_node(cluster):
    disk = {"name": "disk", "portworxVolume": {"volumeID": "one"}}
    cluster.add(csi_node("a", {"pxd.portworx.com": 0}), node("a"), pod("db", volumes=[disk]))
    cluster.wait_pending("db", OVER_LIMIT)


@pytest.mark.differs("kube-scheduler compares the spellings")
def test_two_spellings_of_an_ebs_volume_conflict(cluster):
    cluster.add(node("a"), pod("one", volumes=[ebs("vol-1")]))
    cluster.wait_bound("one")
    cluster.add(pod("two", volumes=[ebs("aws://east/vol-1")]))
    cluster.wait_pending("two", "had no available disk")


@pytest.mark.differs("kube-scheduler reads no zone labels for an ephemeral volume")
def test_ephemeral_volume_keeps_its_pod_in_its_zone(cluster, storage):
    static = storage.add_class("static", v.NO_PROVISIONER, waits=False)
    storage.add_available(v.volume(storage.name("free"), static, labels={ZONE: "east"}))
    cluster.add(node("a", labels={ZONE: "west"}), pod("db", volumes=[v.ephemeral(static)]))
    cluster.wait_pending("db", "had no available volume zone")


@pytest.mark.differs("kube-scheduler checks the capacity again")
def test_claim_with_a_selected_node_waits_for_the_provisioner(cluster, storage):
    driver = storage.name("driver")
    claim = v.with_metadata(v.claim("data", storage.add_class("made", driver)), annotations={v.SELECTED_NODE: "a"})
    cluster.add(v.csi_driver(driver), claim, node("a", cpu="1"), pod("db", cpu="1", volumes=claimed("data")))
    cluster.add(pod("later", cpu="1"))
    cluster.wait_pending("later", "Insufficient cpu")


@pytest.mark.differs("kube-scheduler looks for victims")
def test_preemption_is_no_help_against_a_leftover_attachment(cluster, storage):
    cluster.add(csi_node("a", {DRIVER: 1}), v.volume(storage.name("old")), attachment(storage.name("old"), "a"))
    storage.add_bound("data")
    cluster.add(node("a"), pod("db", volumes=claimed("data")))
    assert "1 Preemption is not helpful" in cluster.wait_pending("db", OVER_LIMIT)


@pytest.mark.differs("kube-scheduler takes the claim to be free once any one of its holders is gone")
def test_one_of_two_holders_of_an_exclusive_claim_is_not_evicted(cluster, storage):
    urgent = storage.name("urgent")
    storage.add_bound("data", accessModes=["ReadWriteOncePod"])
    cluster.add(priority_class(urgent, 100), node("a"), node("b"))
    for name in "ab":
        cluster.add(pod(f"on-{name}", node=name, volumes=claimed("data")))
        cluster.wait_running(f"on-{name}")
    cluster.add(pod("high", volumes=claimed("data"), priorityClassName=urgent))
    message = cluster.wait_pending("high", "ReadWriteOncePod")
    assert "ReadWriteOncePod" in message.partition("preemption: ")[2]
    assert cluster.placements() == {"on-a": "a", "on-b": "b"}
