"""VolumeBinding, with the test in the parts of the volume controller and the provisioner."""

import pytest

from e2e.builders import HOSTNAME, ZONE, claimed, configuration, expression, node, pod, profile
from e2e.volumes import builders as v
from e2e.volumes.builders import SELECTED_NODE, claim, local_volume

CLAIM, VOLUME = "PersistentVolumeClaim", "PersistentVolume"
NO_VOLUME = "didn't find available persistent volumes to bind"
LOCAL, MADE = v.storage_class("local", v.NO_PROVISIONER), v.storage_class("made")


def requests(cluster):
    """Each claim that has been asked for, with its volume or its selected node."""
    named = {name: raw["spec"].get("claimRef") for name, raw in cluster.all(VOLUME).items()}
    selected = {name: raw["metadata"].get("annotations", {}) for name, raw in cluster.all(CLAIM).items()}
    return {reference["name"]: name for name, reference in named.items() if reference} | {
        name: annotations[SELECTED_NODE] for name, annotations in selected.items() if SELECTED_NODE in annotations
    }


def bind(cluster, name, volume_name):
    cluster.patch(volume_name, {"status": {"phase": "Bound"}}, kind=VOLUME)
    cluster.patch(
        name, {"metadata": {"annotations": v.BIND_COMPLETED}, "spec": {"volumeName": volume_name}}, kind=CLAIM
    )
    cluster.settle()


def provision(cluster, name, host=None):
    reference = {"namespace": "default", "name": name}
    cluster.add(local_volume(f"for-{name}", "made", host or requests(cluster)[name], claimRef=reference))
    bind(cluster, name, f"for-{name}")


def hand_back(cluster, name):
    cluster.patch(name, {"metadata": {"annotations": {SELECTED_NODE: None}}}, kind=CLAIM)
    cluster.settle()


def user(name, *claims, **arguments):
    return pod(name, volumes=claimed(*claims or [name]), **arguments)


def with_timeout(seconds):
    return configuration(profile(pluginConfig=[{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": seconds}}]))


WAITS = {
    "missing": ([], 'persistentvolumeclaim "db" not found'),
    "being deleted": (
        [v.with_metadata(claim("db", "made"), deletionTimestamp="2027-01-01T00:00:00Z")],
        'persistentvolumeclaim "db" is being deleted',
    ),
    "lost": (
        [claim("db", volumeName="old") | {"status": {"phase": "Lost"}}],
        'persistentvolumeclaim "db" bound to non-existent persistentvolume "old"',
    ),
    "immediate": ([v.storage_class("now", waits=False), claim("db", "now")], "pod has unbound immediate"),
    "unknown class": ([claim("db", "gone")], "pod has unbound immediate"),
    "names a volume": ([claim("db", "made", volumeName="one"), v.volume("one")], "pod has unbound immediate"),
}


@pytest.mark.parametrize("pre_filter", [{}, {"disabled": [{"name": "*"}]}], ids=["default", "no PreFilter"])
@pytest.mark.parametrize(("objects", "reason"), WAITS.values(), ids=WAITS)
def test_pod_waits_and_says_what_is_wrong_with_its_claim(cluster, objects, reason, pre_filter):
    cluster.start(configuration(profile(plugins={"preFilter": pre_filter})))
    cluster.add(node("a"), MADE, *objects, user("db"))
    cluster.settle()
    assert cluster.condition("db").reason == "Unschedulable"
    assert reason in cluster.condition("db").message


def test_pod_waits_for_a_bound_claims_missing_volume(cluster):
    volume, bound = v.bound_pair(v.volume("db"))
    cluster.add(node("a"), bound, user("db"))
    cluster.settle()
    assert 'persistentvolume "db" not found' in cluster.condition("db").message
    cluster.add(volume)
    cluster.settle()
    assert cluster.placements() == {"db": "a"}


def test_ephemeral_claim_must_be_the_pods_own(cluster):
    cluster.add(node("a"), MADE, pod("db", volumes=[v.ephemeral("made")]))
    cluster.settle()
    assert "waiting for ephemeral volume controller" in cluster.condition("db").message
    cluster.add(claim("db-scratch", "made"))
    cluster.settle()
    assert "was not created for pod default/db" in cluster.condition("db").message

    owner = {"uid": cluster.get("db")["metadata"]["uid"], "controller": True}
    cluster.patch("db-scratch", {"metadata": {"ownerReferences": [owner]}}, kind=CLAIM)
    cluster.settle()
    assert requests(cluster) == {"db-scratch": "a"}


# Name: (the claim's fields, and what is wrong with a volume that would otherwise be the smallest)
UNSUITABLE = {
    "class": ({}, {"spec": {"storageClassName": "made"}}),
    "beta class": ({}, {"metadata": {"annotations": {"volume.beta.kubernetes.io/storage-class": "made"}}}),
    "size": ({}, {"spec": {"capacity": {"storage": "1G"}}}),
    "access mode": ({}, {"spec": {"accessModes": ["ReadOnlyMany"]}}),
    "volume mode": ({}, {"spec": {"volumeMode": "Block"}}),
    "attributes class": ({}, {"spec": {"volumeAttributesClassName": "gold"}}),
    "selector": ({"selector": {"matchLabels": {"speed": "fast"}}}, {"metadata": {"labels": {"speed": "slow"}}}),
    "absent label": (
        {"selector": {"matchExpressions": [expression("old", "DoesNotExist")]}},
        {"metadata": {"labels": {"old": ""}}},
    ),
    "node": ({}, {"spec": local_volume("", "local", "elsewhere")["spec"]}),
    "released": ({}, {"status": {"phase": "Released"}}),
    "being deleted": ({}, {"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}}),
    "for a namesake": ({}, {"spec": {"claimRef": {"namespace": "default", "name": "db", "uid": "earlier"}}}),
}


@pytest.mark.parametrize(("wish", "flaw"), UNSUITABLE.values(), ids=UNSUITABLE)
def test_smallest_suitable_volume_is_chosen(cluster, wish, flaw):
    sizes = {"large": "9Gi", "right": "2Gi", "flawed": "1Gi"}
    cluster.add(*(local_volume(name, "local", "a", size, labels={"speed": "fast"}) for name, size in sizes.items()))
    cluster.patch("flawed", flaw, kind=VOLUME)
    cluster.add(node("a"), LOCAL, claim("db", "local", **wish), user("db"))
    cluster.settle()
    assert [request.name for request in cluster.requests("patch")] == ["right"]
    assert cluster.placements() == {}

    bind(cluster, "db", "right")
    assert cluster.placements() == {"db": "a"}


def test_each_claim_of_a_pod_needs_a_volume_of_its_own_on_one_node(cluster):
    hosts = {"a-1": ("a", "5Gi"), "b-1": ("b", "5Gi"), "b-2": ("b", "1Gi")}
    cluster.add(node("a"), node("b"), LOCAL, *(local_volume(name, "local", *each) for name, each in hosts.items()))
    cluster.add(claim("large", "local", "5Gi"), claim("small", "local"), user("db", "large", "small", "small"))
    cluster.settle()
    assert requests(cluster) == {"large": "b-1", "small": "b-2"}


def test_pods_in_flight_never_get_the_same_volume_and_a_deleted_pod_gives_its_back(cluster):
    cluster.add(node("a"), LOCAL, local_volume("only", "local", "a"), claim("one", "local"), claim("two", "local"))
    cluster.add(user("one"), user("two"))
    cluster.hold("patch")
    cluster.settle()
    assert NO_VOLUME in cluster.condition("two").message

    cluster.delete("one")
    cluster.settle()
    cluster.release()
    cluster.settle()
    assert requests(cluster) == {"two": "only"}


def test_volume_stays_taken_when_its_claim_is_seen_bound_first(cluster):
    cluster.add(node("a"), LOCAL, local_volume("only", "local", "a"), claim("one", "local"), claim("two", "local"))
    cluster.settle()
    cluster.hold(VOLUME)
    cluster.add(user("one"), user("two"))
    cluster.settle()
    bind(cluster, "one", "only")
    assert cluster.placements() == {"one": "a"}
    assert len(cluster.requests("patch")) == 1


def test_volume_that_another_scheduler_took_meanwhile_is_not_overwritten(cluster):
    cluster.add(node("a"), LOCAL, local_volume("small", "local", "a"), local_volume("large", "local", "a", "2Gi"))
    cluster.add(claim("db", "local"), user("db"))
    cluster.hold("patch")
    cluster.settle()
    cluster.patch("small", {"spec": {"claimRef": {"namespace": "other", "name": "theirs"}}}, kind=VOLUME)
    cluster.release()
    cluster.advance(2)
    assert requests(cluster) == {"theirs": "small", "db": "large"}


def test_harmless_change_to_the_claim_costs_no_attempt(cluster):
    cluster.add(node("a"), MADE, claim("db", "made"), user("db"))
    cluster.hold("patch")
    cluster.settle()
    cluster.patch("db", {"metadata": {"labels": {"team": "ours"}}}, kind=CLAIM)
    cluster.release()
    cluster.settle()
    assert requests(cluster) == {"db": "a"}
    assert cluster.condition("db") is None


def test_lagging_watch_is_not_taken_for_a_hand_back(cluster):
    cluster.add(node("a"), MADE, claim("db", "made"))
    cluster.settle()
    cluster.hold(CLAIM)
    cluster.add(user("db"))
    cluster.advance(60)
    provision(cluster, "db")
    cluster.release()
    cluster.settle()
    assert cluster.placements() == {"db": "a"}
    assert cluster.events("db", "FailedScheduling") == []


@pytest.mark.parametrize("lands", [False, True])
def test_failed_write_is_tried_again(cluster, lands):
    cluster.add(node("a"), LOCAL, local_volume("only", "local", "a"), claim("db", "local"), user("db"))
    cluster.fail_next("patch", 500, lands_after=0.5 if lands else None)
    cluster.advance(5)
    assert requests(cluster) == {"db": "only"}
    bind(cluster, "db", "only")
    assert cluster.placements() == {"db": "a"}


@pytest.mark.parametrize(
    ("class_name", "mode", "nodes"),
    [
        ("made", "ReadWriteOnce", 1),
        ("made", "ReadWriteMany", 1),
        ("local", "ReadWriteOnce", 1),
        ("local", "ReadWriteMany", 3),
    ],
)
def test_pods_that_share_a_claim_agree_on_a_node_unless_its_volume_serves_many(cluster, class_name, mode, nodes):
    cluster.add(*map(node, "abc"), LOCAL, MADE, v.volume("shared", "local", accessModes=[mode]))
    cluster.add(claim("data", class_name, accessModes=[mode]), *(user(name, "data", cpu="1") for name in "xyz"))
    cluster.settle()
    bind(cluster, "data", "shared")
    assert cluster.pending() == set()
    assert len(set(cluster.placements().values())) == nodes


def test_waiting_pods_hold_up_nobody(cluster):
    names = [f"db-{index}" for index in range(100)]
    cluster.add(node("a"), MADE, *(claim(name, "made") for name in names), *map(user, names), pod("web"))
    cluster.settle()
    assert len(requests(cluster)) == 100
    assert cluster.placements() == {"web": "a"}


def test_hand_back_frees_the_room_and_the_pod_tries_again(cluster):
    cluster.add(node("a", cpu="1"), MADE, claim("db", "made"), user("db", cpu="1"), pod("web", cpu="1"))
    cluster.settle()
    hand_back(cluster, "db")
    assert 'provisioning failed for PVC "db"' in cluster.condition("db").message
    assert cluster.placements() == {"web": "a"}

    cluster.add(node("b"))
    cluster.advance(2)
    provision(cluster, "db")
    assert cluster.placements()["db"] == "b"


def test_hand_back_of_one_claim_does_not_split_a_pods_volumes_over_nodes(cluster):
    cluster.add(node("a"), MADE, claim("one", "made"), claim("two", "made"), user("db", "one", "two"))
    cluster.settle()
    cluster.add(node("b", cpu="64", memory="1Ti"))
    hand_back(cluster, "one")
    cluster.advance(30)
    assert requests(cluster) == {"two": "a"}

    provision(cluster, "two")
    cluster.advance(2)
    assert requests(cluster)["one"] == "a"


def test_timeout_takes_back_what_was_asked_but_not_what_others_wrote(cluster):
    cluster.start(with_timeout(30))
    theirs = v.with_metadata(claim("theirs", "made"), annotations={SELECTED_NODE: "a"})
    cluster.add(node("a"), LOCAL, MADE, local_volume("disk", "local", "a"), theirs)
    cluster.add(claim("static", "local"), claim("new", "made"), user("db", "static", "new", "theirs"))
    cluster.advance(29)
    assert requests(cluster) == {"static": "disk", "new": "a", "theirs": "a"}

    cluster.advance(1.5)
    assert "was not bound within 30s" in cluster.condition("db").message
    assert requests(cluster) == {"theirs": "a"}
    cluster.advance(1)
    assert len(requests(cluster)) == 3


def test_pods_that_share_a_claim_time_out_together(cluster):
    cluster.start(with_timeout(30))
    cluster.add(node("a"), MADE, claim("data", "made"), user("one", "data"))
    cluster.advance(15)
    cluster.add(user("two", "data"))
    cluster.advance(15.5)
    assert requests(cluster) == {}


def test_timeout_of_zero_asks_and_comes_back_later(cluster):
    cluster.start(with_timeout(0))
    cluster.add(node("a"), MADE, claim("db", "made"), user("db"))
    cluster.settle()
    provision(cluster, "db")
    cluster.advance(2)
    assert cluster.placements() == {"db": "a"}


def test_wait_ends_when_the_node_is_deleted(cluster):
    cluster.add(node("a"), MADE, claim("db", "made"), user("db"))
    cluster.settle()
    cluster.delete(node("a"))
    cluster.add(node("b"))
    cluster.advance(5)
    assert requests(cluster) == {"db": "b"}


def test_claim_that_is_replaced_meanwhile_is_asked_for_afresh(cluster):
    cluster.add(node("a"), MADE, claim("db", "made"), user("db"))
    cluster.settle()
    cluster.delete("db", kind=CLAIM)
    cluster.add(claim("db", "made"))
    cluster.advance(2)
    assert (requests(cluster), cluster.placements()) == ({"db": "a"}, {})


def test_pod_follows_a_volume_that_was_made_in_the_wrong_place(cluster):
    cluster.add(node("a"), MADE, claim("db", "made"), user("db"))
    cluster.settle()
    cluster.add(node("b"))
    provision(cluster, "db", "b")
    assert cluster.placements() == {"db": "b"}


def test_provisioning_keeps_to_allowed_topologies_and_reported_room(cluster):
    zones = {"a": "east", "b": "east", "c": "west"}
    cluster.add(*(node(name, labels={ZONE: zone}) for name, zone in zones.items()), v.csi_driver())
    cluster.add(v.storage_class("made", topology={ZONE: ["east"]}), claim("db", "made", "5Gi"), user("db"))
    cluster.add(v.capacity("west", "made", "1Ti", {ZONE: "west"}), v.capacity("nowhere", "made", "1Ti", None))
    cluster.add(v.capacity("b", "made", "1Ti", {HOSTNAME: "b"}, maximumVolumeSize="4Gi"))
    cluster.settle()
    assert f"1 node(s) {NO_VOLUME}, 2 node(s) did not have enough free storage" in cluster.condition("db").message

    cluster.update(v.capacity("b", "made", "5Gi", {HOSTNAME: "b"}, maximumVolumeSize="5Gi"))
    cluster.settle()
    assert requests(cluster) == {"db": "b"}


def test_restart_carries_on_although_the_new_volume_has_used_up_the_room(cluster):
    cluster.add(node("a"), MADE, v.csi_driver(), v.capacity("a", "made", "1Gi", {}), claim("db", "made"), user("db"))
    cluster.settle()
    cluster.update(v.capacity("a", "made", "0", {}))
    cluster.start()
    cluster.settle()
    provision(cluster, "db")
    assert cluster.placements() == {"db": "a"}
    assert cluster.events("db", "FailedScheduling") == []


def test_volume_that_names_the_claim_decides_the_node(cluster):
    reserved = local_volume("mine", "made", "b", claimRef={"namespace": "default", "name": "db"})
    cluster.add(node("a"), MADE, reserved, local_volume("free", "made", "a"), claim("db", "made"), user("db"))
    cluster.settle()
    assert NO_VOLUME in cluster.condition("db").message
    assert cluster.requests("patch") == []


def test_nominee_keeps_the_volume_that_it_will_need(cluster):
    nominee = user("high", scheduler="other", priority=5) | {"status": {"nominatedNodeName": "a"}}
    cluster.add(node("a"), LOCAL, local_volume("one", "local", "a"), claim("high", "local"), claim("low", "local"))
    cluster.add(nominee, user("low"))
    cluster.settle()
    assert NO_VOLUME in cluster.condition("low").message

    cluster.add(local_volume("two", "local", "a"))
    cluster.settle()
    assert requests(cluster).keys() == {"low"}


def test_nominee_keeps_its_volume_from_a_pod_that_can_do_with_a_larger_one(cluster):
    nominee = user("high", scheduler="other", priority=5) | {"status": {"nominatedNodeName": "a"}}
    cluster.add(node("a"), node("b"), LOCAL, claim("high", "local"), claim("low", "local"))
    cluster.add(v.volume("anywhere", "local"), local_volume("on-b", "local", "b", "2Gi"), nominee, user("low"))
    cluster.settle()
    assert [request.name for request in cluster.requests("patch")] == ["on-b"]


@pytest.mark.parametrize("names", ["xy", "yx"])
def test_nominees_of_equal_priority_are_both_served_if_they_can_be(cluster, names):
    picky, easy = names
    cluster.add(node("a"), node("b"), LOCAL, claim(picky, "local"), claim(easy, "local"))
    cluster.add(v.volume("anywhere", "local"), local_volume("on-b", "local", "b", "2Gi"))
    cluster.add(user(easy, scheduler="other") | {"status": {"nominatedNodeName": "b"}})
    cluster.add(user(picky, nodeSelector={HOSTNAME: "a"}) | {"status": {"nominatedNodeName": "a"}})
    cluster.settle()
    assert requests(cluster) == {picky: "anywhere"}


def test_nominee_does_not_choose_first_at_another_s_expense(cluster):
    cluster.add(node("a"), node("b"), LOCAL, claim("x", "local"), claim("y", "local"), v.volume("anywhere", "local"))
    cluster.add(user("y", scheduler="other") | {"status": {"nominatedNodeName": "b"}})
    cluster.add(user("x") | {"status": {"nominatedNodeName": "a"}})
    cluster.settle()
    assert NO_VOLUME in cluster.condition("x").message


def test_in_tree_volume_is_found_by_its_drivers_zone_label_on_a_migrated_node(cluster):
    old_zone = v.on("failure-domain.beta.kubernetes.io/zone", "east")
    cluster.add(*v.bound_pair(v.volume("db", source={"awsElasticBlockStore": {"volumeID": "vol-1"}}, terms=old_zone)))
    cluster.add(node("a", labels={"topology.ebs.csi.aws.com/zone": "east"}), user("db"))
    cluster.settle()
    assert "didn't match PersistentVolume's node affinity" in cluster.condition("db").message

    cluster.add(v.csi_node("a", {v.EBS_DRIVER: 5}, migrated=["kubernetes.io/aws-ebs"]))
    cluster.settle()
    assert cluster.placements() == {"db": "a"}
