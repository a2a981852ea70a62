"""A node's attachment slots: what takes one, and what is assumed in doubt."""

import pytest

from e2e.builders import claimed, configuration, node, pod, profile
from e2e.volumes import builders as v
from e2e.volumes.builders import DRIVER, EBS_DRIVER, csi_node, ebs
from tests.objects import timestamp

OVER_LIMIT = "0/1 nodes are available: 1 node(s) exceed max volume count."
LIMITS_ALONE = configuration(
    profile(plugins={"multiPoint": {"disabled": [{"name": f"Volume{n}"} for n in ("Restrictions", "Binding", "Zone")]}})
)
NFS = {"nfs": {"server": "files.example", "path": "/"}}
HOST_PATH = [{"name": "host", "hostPath": {"path": "/tmp"}}]


def bound(name, **arguments):
    return v.bound_pair(v.volume(name, **arguments))


STORAGE = [
    *bound("ebs", source={"awsElasticBlockStore": {"volumeID": "aws://east/vol-9"}}),
    *bound("same-by-csi", source={"csi": {"driver": EBS_DRIVER, "volumeHandle": "vol-9"}}),
    *bound("nfs", source=NFS),
    *bound("other-driver"),
    *(bound(name)[1] for name in ("no-volume", "no-volume-2")),
    *(v.claim(name) for name in ("unbound", "unbound-2")),
    v.storage_class("in-tree", "kubernetes.io/aws-ebs"),
    v.storage_class("other"),
    v.storage_class("local", v.NO_PROVISIONER),
    v.local_volume("disk", "local", "a"),
    v.storage_class("static", v.NO_PROVISIONER),
    v.volume("spare", "static", source={"csi": {"driver": EBS_DRIVER, "volumeHandle": "vol-8"}}),
    *(v.claim(f"of-{name}", name) for name in ("in-tree", "other", "local", "static", "deleted-class")),
]
ONE, TWO = [ebs("vol-1")], [ebs("vol-2"), ebs("vol-3")]

# Name: (the new pod's volumes, those of each running pod, the EBS slots that they take together)
CASES = {
    "inline disks": (ONE, [TWO], 3),
    "a disk that is there already": (ONE + TWO, [TWO], 3),
    "a shared disk": (ONE, [TWO, TWO], 3),
    "other kinds of volume": (ONE + HOST_PATH, [HOST_PATH, claimed("nfs", "other-driver")], 1),
    "an in-tree volume behind a claim": (claimed("ebs"), [ONE], 2),
    "one disk inline, in-tree and by CSI": (ONE, [[ebs("vol-9")], claimed("ebs"), claimed("same-by-csi")], 2),
    "a missing claim": (claimed("ebs"), [ONE, claimed("gone")], 3),
    "two missing claims": (claimed("ebs"), [ONE, claimed("gone", "gone-2")], 4),
    "one missing claim twice": (ONE, [claimed("gone"), claimed("gone")], 2),
    "the volumes after a missing claim": (claimed("ebs"), [claimed("gone") + TWO], 4),
    "the new pod's missing claim": (claimed("gone") + ONE, [TWO], 4),
    "a missing volume": (claimed("ebs"), [ONE, claimed("no-volume")], 3),
    "one missing volume twice": (claimed("no-volume") + TWO, [ONE, claimed("no-volume")], 4),
    "two missing volumes": (claimed("no-volume-2"), [ONE, claimed("no-volume")], 3),
    "an unbound claim": (claimed("ebs"), [ONE, claimed("unbound")], 3),
    "one unbound claim twice": (claimed("unbound") + TWO, [ONE, claimed("unbound")], 4),
    "two unbound claims": (claimed("unbound-2"), [ONE, claimed("unbound")], 3),
    "a class of this driver": (ONE, [claimed("of-in-tree")], 2),
    "a class of another driver": (ONE, [claimed("of-other")], 1),
    "a class of local volumes": (ONE, [claimed("of-local")], 1),
    "a class of this driver's static volumes": (ONE, [claimed("of-static")], 2),
    "a class that is gone": (ONE, [claimed("of-deleted-class")], 2),
    "an ephemeral volume whose claim is yet to come": (ONE, [[v.ephemeral("in-tree")]], 2),
}


@pytest.mark.parametrize(("new", "running", "slots"), CASES.values(), ids=CASES)
def test_pod_needs_exactly_its_slots(cluster, new, running, slots):
    cluster.start(LIMITS_ALONE)
    cluster.add(*STORAGE, node("a"), csi_node("a", {EBS_DRIVER: slots - 1}), pod("new", volumes=new))
    cluster.add(*(pod(f"running-{index}", node="a", volumes=each) for index, each in enumerate(running)))
    cluster.settle()
    assert cluster.condition("new").message.startswith(OVER_LIMIT)

    cluster.update(csi_node("a", {EBS_DRIVER: slots}))
    cluster.settle()
    assert cluster.pending() == set()


@pytest.mark.parametrize("name", ["gone", "no-volume", "unbound", "ebs", "nfs"])
def test_pod_that_needs_no_further_slot_fits_a_full_node(cluster, name):
    cluster.start(LIMITS_ALONE)
    cluster.add(*STORAGE, node("a"), csi_node("a", {EBS_DRIVER: 1}), pod("old", node="a", volumes=claimed(name) + TWO))
    cluster.add(pod("new", volumes=claimed(name)), pod("plain", volumes=HOST_PATH))
    cluster.settle()
    assert cluster.pending() == set()


def test_claim_in_doubt_counts_against_each_limited_driver_until_it_is_known(cluster):
    cluster.add(node("a"), csi_node("a", {DRIVER: 1, EBS_DRIVER: 1}), pod("old", node="a", volumes=claimed("late")))
    cluster.add(*bound("data"), pod("csi", volumes=claimed("data")), pod("inline", volumes=ONE))
    cluster.settle()
    assert cluster.pending() == {"csi", "inline"}

    cluster.add(*bound("late"))
    cluster.settle()
    assert cluster.pending() == {"csi"}


def test_missing_claim_and_its_attachment_take_one_slot(cluster):
    cluster.add(node("a"), csi_node("a", {DRIVER: 2}), bound("gone")[0], v.attachment("gone", "a"))
    cluster.add(pod("old", node="a", volumes=claimed("gone")), *bound("data"), pod("new", volumes=claimed("data")))
    cluster.settle()
    assert cluster.pending() == set()


def test_attachment_of_an_inline_disk_is_that_disk(cluster):
    driver, disk = "pd.csi.storage.gke.io", {"name": "disk", "gcePersistentDisk": {"pdName": "one"}}
    attachment = v.attachment("inline", "a", driver)
    handle = "projects/UNSPECIFIED/zones/UNSPECIFIED/disks/one"
    attachment["spec"]["source"] = {"inlineVolumeSpec": {"csi": {"driver": driver, "volumeHandle": handle}}}
    other = {"name": "disk", "gcePersistentDisk": {"pdName": "two"}}
    cluster.add(node("a"), csi_node("a", {driver: 1}), attachment)
    cluster.add(pod("other", volumes=[other]), pod("same", volumes=[disk]))
    cluster.settle()
    assert cluster.placements() == {"same": "a"}


def test_only_a_driver_that_reports_a_limit_somewhere_is_waited_for(cluster):
    cluster.add(node("new"), csi_node("other", {DRIVER: 5, EBS_DRIVER: None}), *bound("data"))
    cluster.add(pod("csi", volumes=claimed("data")), pod("inline", volumes=ONE))
    cluster.settle()
    assert cluster.placements() == {"inline": "new"}
    assert f"1 node(s) didn't have CSI driver {DRIVER} registered" in cluster.condition("csi").message

    cluster.add(csi_node("new", {DRIVER: None}))
    cluster.settle()
    assert cluster.pending() == set()


def test_nominee_holds_its_slot(cluster):
    nominee = pod("nominee", scheduler="other", volumes=ONE, priority=5) | {"status": {"nominatedNodeName": "a"}}
    cluster.add(node("a"), csi_node("a", {EBS_DRIVER: 1}), nominee, pod("low", volumes=[ebs("vol-2")]))
    cluster.settle()
    assert cluster.condition("low").message.startswith(OVER_LIMIT)


def test_limit_that_is_lowered_before_the_bind_is_kept(cluster):
    cluster.add(node("a"), csi_node("a", {DRIVER: 1}), v.storage_class("made"), v.claim("data", "made"))
    cluster.add(pod("db", volumes=claimed("data")))
    cluster.settle()
    volume, claim = v.bound_pair(v.volume("data", "made"))
    cluster.add(volume)
    cluster.update(csi_node("a", {DRIVER: 0}), claim)
    cluster.settle()
    assert cluster.condition("db").message.startswith(OVER_LIMIT)


def test_preemptor_keeps_its_nomination_while_volumes_detach_unless_they_are_stuck(cluster):
    detaching = v.with_metadata(v.attachment("old", "a"), deletionTimestamp=timestamp(cluster.objects.now()))
    preemptor = pod("db", volumes=claimed("data"), priority=9) | {"status": {"nominatedNodeName": "a"}}
    cluster.add(node("a"), csi_node("a", {DRIVER: 1}), v.volume("old"), detaching, *bound("data"), preemptor)
    cluster.advance(300)
    assert cluster.condition("db").message == f"{OVER_LIMIT} waiting for volumes to detach from node a."
    assert cluster.nomination("db") == "a"

    cluster.advance(130)
    assert "detach" not in cluster.condition("db").message


def test_preemptor_evicts_once_although_its_victims_volume_is_slow_to_detach(cluster):
    for name in "ab":
        cluster.add(node(name, cpu="2"), csi_node(name, {DRIVER: 1}), *bound(name), v.attachment(name, name))
        cluster.add(pod(f"disk-{name}", node=name, volumes=claimed(name)), pod(f"cpu-{name}", node=name, cpu="2"))
    cluster.add(*bound("data"), pod("db", cpu="1", volumes=claimed("data"), priority=9))
    cluster.settle()
    host = cluster.nomination("db")
    assert cluster.terminating() == {f"disk-{host}", f"cpu-{host}"}

    for victim in (f"disk-{host}", f"cpu-{host}"):
        cluster.delete(victim)
        cluster.advance(15)
    assert (len(cluster.requests("delete")), cluster.nomination("db")) == (2, host)
    cluster.delete(v.attachment(host, host))
    cluster.settle()
    assert cluster.placements()["db"] == host


@pytest.mark.parametrize("victim_is_gone", [False, True], ids=["of a Deployment", "of a StatefulSet"])
def test_victims_replacement_does_not_take_its_slot_back(cluster, victim_is_gone):
    cluster.add(node("a"), csi_node("a", {DRIVER: 1}), *bound("low"), v.attachment("low", "a"), *bound("data"))
    cluster.add(pod("low", node="a", volumes=claimed("low")), pod("db", volumes=claimed("data"), priority=9))
    cluster.settle()
    assert cluster.terminating() == {"low"}

    if victim_is_gone:
        cluster.finish_deletions()
    cluster.add(pod("replacement", volumes=claimed("low")))
    cluster.settle()
    assert cluster.why_pending("replacement") == OVER_LIMIT

    cluster.finish_deletions()
    cluster.delete(v.attachment("low", "a"))
    cluster.settle()
    assert cluster.placements() == {"db": "a"}


def test_preemptor_looks_elsewhere_if_its_victims_volume_never_starts_to_detach(cluster):
    for name in "ab":
        cluster.add(node(name), csi_node(name, {DRIVER: 1}), *bound(name), v.attachment(name, name))
        cluster.add(pod(f"low-{name}", node=name, volumes=claimed(name)))
    cluster.add(*bound("data"), pod("db", volumes=claimed("data"), priority=9))
    cluster.settle()
    first = cluster.nomination("db")
    cluster.finish_deletions()
    cluster.advance(350)
    assert (cluster.nomination("db"), cluster.terminating()) == (first, set())

    cluster.advance(80)
    assert {first, cluster.nomination("db")} == {"a", "b"}


def test_preemptor_waits_for_its_victims_volume_although_another_pod_is_leaving(cluster):
    cluster.add(node("a"), csi_node("a", {DRIVER: 2}), v.volume("old"), v.attachment("old", "a"), *bound("leaving"))
    cluster.add(pod("leaving", node="a", volumes=claimed("leaving")), *bound("data"))
    cluster.terminate("leaving")
    cluster.add(pod("db", volumes=claimed("data"), priority=9) | {"status": {"nominatedNodeName": "a"}})
    cluster.settle()
    assert (cluster.pending(), cluster.nomination("db")) == ({"db"}, "a")


def test_nobody_is_evicted_for_a_slot_that_a_detaching_volume_will_free(cluster):
    cluster.add(node("a"), csi_node("a", {DRIVER: 2}), v.volume("old"), v.attachment("old", "a"))
    cluster.add(*bound("low"), pod("low", node="a", volumes=claimed("low")))
    cluster.add(*bound("data"), pod("db", volumes=claimed("data"), priority=9))
    cluster.settle()
    assert (cluster.pending(), cluster.terminating()) == ({"db"}, set())
