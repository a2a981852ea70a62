"""VolumeZone and VolumeRestrictions."""

import numpy as np
import pytest

from e2e.builders import ZONE, claimed, node, pod
from e2e.volumes import builders as v
from plugins.volumes.volume_restrictions import VolumeRestrictions

BETA_ZONE, REGION = "failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/region"

# Name: (the volume's labels, the node's, whether they agree)
ZONES = {
    "same zone": ({ZONE: "east"}, {ZONE: "east"}, True),
    "other zone": ({ZONE: "east"}, {ZONE: "west"}, False),
    "one of several": ({ZONE: "east__west"}, {ZONE: "west"}, True),
    "node without any": ({ZONE: "east"}, {}, True),
    "node with only a region": ({ZONE: "east"}, {REGION: "here"}, False),
    "other region": ({ZONE: "east", REGION: "here"}, {ZONE: "east", REGION: "there"}, False),
    "old label on the volume": ({BETA_ZONE: "east"}, {ZONE: "east"}, True),
    "old label on both": ({BETA_ZONE: "east"}, {BETA_ZONE: "west", ZONE: "east"}, False),
    "unreadable label": ({ZONE: "east____north"}, {ZONE: "west"}, True),
}


@pytest.mark.parametrize(("volume_labels", "node_labels", "agree"), ZONES.values(), ids=ZONES)
def test_pod_stays_in_its_volumes_zone(cluster, volume_labels, node_labels, agree):
    cluster.add(node("a", labels=node_labels), *v.bound_pair(v.volume("data", labels=volume_labels)))
    cluster.add(pod("db", volumes=claimed("data")))
    cluster.settle()
    assert cluster.placements() if agree else "had no available volume zone" in cluster.condition("db").message


def disk(source, read_only=False, **fields):
    return {"name": "disk", source: fields | {"readOnly": read_only}}


def rbd(*monitors, **fields):
    return disk("rbd", monitors=list(monitors), image="one", **fields)


GCE_READER = disk("gcePersistentDisk", True, pdName="one")
# Name: (two pods' disks, whether they conflict)
DISKS = {
    "EBS readers": (*[disk("awsElasticBlockStore", True, volumeID="vol-1")] * 2, True),
    "EBS spelt two ways": (v.ebs("vol-1"), v.ebs("aws://east/vol-1"), True),
    "different EBS disks": (v.ebs("vol-1"), v.ebs("vol-2"), False),
    "GCE readers": (GCE_READER, GCE_READER, False),
    "GCE reader, then writer": (GCE_READER, disk("gcePersistentDisk", pdName="one"), True),
    "GCE writer, then reader": (disk("gcePersistentDisk", pdName="one"), GCE_READER, True),
    "iSCSI writers": (disk("iscsi", iqn="one", lun=0), disk("iscsi", iqn="one", lun=1), True),
    "RBD with a monitor in common": (rbd("x", "y"), rbd("y", "z", pool="rbd"), True),
    "RBD of another cluster": (rbd("x"), rbd("y"), False),
    "RBD of another pool": (rbd("x"), rbd("x", pool="other"), False),
    "Cinder": (*[disk("cinder", volumeID="one")] * 2, False),
}


@pytest.mark.parametrize(("first", "second", "conflict"), DISKS.values(), ids=DISKS)
def test_disk_has_one_writer_on_a_node(cluster, first, second, conflict):
    cluster.add(node("a"), pod("first", volumes=[first]), pod("second", volumes=[second]))
    cluster.settle()
    assert cluster.pending() == ({"second"} if conflict else set())

    cluster.delete("first")
    cluster.settle()
    assert cluster.placements() == {"second": "a"}


def test_only_evicting_its_holder_frees_a_read_write_once_pod_claim(cluster):
    cluster.add(node("a"), node("b"), *v.bound_pair(v.volume("data", accessModes=["ReadWriteOncePod"])))
    cluster.add(pod("holder", node="a", volumes=claimed("data")), pod("other", node="b"))
    cluster.add(pod("db", volumes=claimed("data")))
    cluster.settle()
    assert "2 node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod" in cluster.condition("db").message

    nodes, (entry,) = cluster.engine.nodes, cluster.engine.state.queue.entries.values()
    (rejection,) = VolumeRestrictions(None, cluster.engine).filter(entry.pod, nodes.without(nodes.residents()))
    assert np.all(rejection.eviction_helps)
    assert [each.name for each in nodes.where(rejection.nodes)] == ["b"]


def test_unreadable_volume_keeps_its_pod_pending_and_names_the_field(cluster):
    cluster.add(node("a"), pod("db", volumes=[{"name": "data", "persistentVolumeClaim": {}}]))
    cluster.settle()
    assert cluster.condition("db").message.endswith("spec.volumes[0].persistentVolumeClaim.claimName: is required")
