"""Claims get their volumes from the real volume controller, and pods follow them."""

import os
import signal
from contextlib import contextmanager

import pytest

from e2e.builders import (
    HOSTNAME,
    ZONE,
    claimed,
    configuration,
    expression,
    node,
    node_affinity,
    node_term,
    pod,
    profile,
)
from e2e.volumes import builders as v
from e2e.volumes.provisioner import Provisioner
from e2e.waiting import wait_until

NO_VOLUME = "didn't find available persistent volumes to bind"
# A hand-back or a conflict costs a backoff, and kube-scheduler looks at its claims once a second.
BINDING_SECONDS = 20


@contextmanager
def frozen(process):
    os.kill(process.pid, signal.SIGSTOP)
    try:
        yield
    finally:
        os.kill(process.pid, signal.SIGCONT)


def test_stateful_set_comes_up_on_local_volumes_and_returns_to_them(cluster, storage, scheduler):
    local = storage.add_class("local", v.NO_PROVISIONER)
    storage.add_available(*(v.local_volume(storage.name(host), local, host) for host in "abcd"))
    cluster.add(*map(node, ["a", "b", "c", "diskless"]))
    cluster.add(v.stateful_set("db", local, replicas=4))
    placements = cluster.wait_placed(3, timeout=BINDING_SECONDS)
    assert sorted(placements.values()) == ["a", "b", "c"]
    assert placements == {name: storage.host_of(f"data-{name}") for name in placements}

    (last,) = {f"db-{index}" for index in range(4)} - placements.keys()
    cluster.wait_pending(last, f"4 node(s) {NO_VOLUME}")
    cluster.add(node("d"))
    assert cluster.wait_bound(last, timeout=BINDING_SECONDS) == "d"

    cluster.api.delete("Pod", gracePeriodSeconds=0)
    assert cluster.wait_placed(4) == placements | {last: "d"}


def test_stateful_set_comes_up_through_a_provisioner(cluster, storage, scheduler):
    made = storage.add_class("made", topology={ZONE: ["east"]})
    cluster.add(node("a", labels={ZONE: "east"}), node("b", labels={ZONE: "east"}), node("c", labels={ZONE: "west"}))
    with Provisioner(cluster, made):
        cluster.add(v.stateful_set("db", made, replicas=3, policy="OrderedReady"))
        placements = cluster.wait_placed(3, timeout=BINDING_SECONDS)
    assert set(placements.values()) == {"a", "b"}
    assert placements == {name: storage.host_of(f"data-{name}") for name in placements}


def test_smallest_volume_that_suits_is_chosen(cluster, storage, scheduler):
    local = storage.add_class("local", v.NO_PROVISIONER)
    sizes = ["1Gi", "20Gi", "5Gi", "10Gi"]
    storage.add_available(*(v.local_volume(storage.name(size.lower()), local, "a", size) for size in sizes))
    cluster.add(v.claim("data", local, "2Gi"), node("a"), pod("db", volumes=claimed("data")))
    cluster.wait_bound("db", timeout=BINDING_SECONDS)
    assert storage.volume_of("data")["spec"]["capacity"] == {"storage": "5Gi"}


def test_claim_that_is_handed_back_is_tried_on_another_node(cluster, storage, scheduler):
    made = storage.add_class("made")
    prefers_a = node_affinity(preferred=[(100, node_term(expression(HOSTNAME, "In", "a")))])
    cluster.add(v.claim("data", made), node("a"), node("b"), pod("db", volumes=claimed("data"), affinity=prefers_a))
    wait_until(lambda: storage.selected_node("data") == "a", what="the claim to be given to a")
    cluster.api.patch("Node", "a", {"spec": {"unschedulable": True}})
    with Provisioner(cluster, made, full=["a"]) as provisioner:
        assert cluster.wait_bound("db", timeout=BINDING_SECONDS) == "b"
    assert provisioner.handed_back == [("data", "a")]


def test_pods_that_share_a_claim_agree_on_a_node_and_hold_up_nobody(cluster, storage, scheduler):
    made = storage.add_class("made")
    cluster.add(v.claim("data", made), *map(node, "abc"))
    cluster.add(*(pod(f"db-{index}", cpu="1", volumes=claimed("data")) for index in range(3)), pod("web"))
    cluster.wait_bound("web")
    assert cluster.placements().keys() == {"web"}

    with Provisioner(cluster, made):
        placements = cluster.wait_placed(4, timeout=BINDING_SECONDS)
    assert {placements[f"db-{index}"] for index in range(3)} == {storage.host_of("data")}


def test_new_volume_goes_where_the_driver_reports_room(cluster, storage, scheduler):
    driver = f"{cluster.namespace}.example.com"
    made = storage.add_class("made", driver)
    cluster.add(v.csi_driver(driver), v.capacity("a", made, "1Gi", {HOSTNAME: "a"}), v.claim("data", made, "2Gi"))
    cluster.add(node("a"), node("b"), pod("db", volumes=claimed("data")))
    cluster.wait_pending("db", "2 node(s) did not have enough free storage")

    cluster.add(v.capacity("b", made, "2Gi", {HOSTNAME: "b"}))
    assert wait_until(lambda: storage.selected_node("data"), what="a node to be selected") == "b"


def test_pod_waits_for_its_claim_and_then_for_the_claims_volume(cluster, storage, scheduler):
    cluster.add(node("a", labels={ZONE: "east"}), node("b", labels={ZONE: "west"}), pod("db", volumes=claimed("data")))
    cluster.wait_pending("db", 'persistentvolumeclaim "data" not found')
    cluster.add(v.claim("data", storage.name("none"), volumeName=storage.name("data")))
    cluster.wait_pending("db", "pod has unbound immediate PersistentVolumeClaims")

    reference = {"namespace": cluster.namespace, "name": "data", "uid": storage.claim("data")["metadata"]["uid"]}
    cluster.add(v.volume(storage.name("data"), storage.name("none"), labels={ZONE: "west"}, claimRef=reference))
    assert cluster.wait_bound("db", timeout=BINDING_SECONDS) == "b"


@pytest.mark.differs("kube-scheduler ignores matchFields in a volume's node affinity")
def test_volume_can_name_its_node_by_field(cluster, storage, scheduler):
    storage.add_bound("data", terms=[{"matchFields": [expression("metadata.name", "In", "b")]}])
    cluster.add(node("a"), pod("db", volumes=claimed("data")))
    cluster.wait_pending("db", "didn't match PersistentVolume's node affinity")


def test_read_write_once_pod_claim_goes_to_one_pod_at_a_time(cluster, storage, scheduler):
    storage.add_bound("data", accessModes=["ReadWriteOncePod"])
    cluster.add(node("a"), node("b"), pod("first", volumes=claimed("data")))
    cluster.wait_bound("first")
    cluster.add(pod("second", volumes=claimed("data")))
    cluster.wait_pending("second", "2 node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod")

    cluster.api.delete("Pod", "first")
    cluster.wait_bound("second")


@pytest.mark.differs("kube-scheduler leaves the selected node on the claim")
def test_timeout_takes_the_request_back(cluster, storage, run_scheduler):
    made = storage.add_class("made")
    cluster.add(node("a"), node("b", unschedulable=True), v.claim("data", made), pod("db", volumes=claimed("data")))
    run_scheduler(configuration(profile(pluginConfig=[{"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 1}}])))
    wait_until(lambda: storage.selected_node("data") == "a", what="the claim to be given to a")
    cluster.api.patch("Node", "a", {"spec": {"unschedulable": True}})
    cluster.api.patch("Node", "b", {"spec": {"unschedulable": False}})
    wait_until(lambda: storage.selected_node("data") == "b", what="the claim to be given to b")


def test_kill_in_the_middle_of_pre_bind_loses_and_double_books_nothing(cluster, storage, control_plane, run_scheduler):
    local, made = storage.add_class("local", v.NO_PROVISIONER), storage.add_class("made")
    cluster.add(*map(node, "abc"))
    storage.add_available(*(v.local_volume(storage.name(host), local, host) for host in "abc"))
    classes = {f"local-{index}": local for index in range(3)} | {f"made-{index}": made for index in range(3)}
    cluster.add(*(v.claim(name, class_name) for name, class_name in [*classes.items(), ("rival", local)]))

    def requests():
        volumes = {host: cluster.api.get("PersistentVolume", storage.name(host))["spec"] for host in "abc"}
        asked = {spec["claimRef"]["name"]: host for host, spec in volumes.items() if "claimRef" in spec}
        return asked | {name: host for name in classes if (host := storage.selected_node(name))}

    without_lease = configuration(leaderElection={"leaderElect": False})
    first = run_scheduler(without_lease)
    with frozen(control_plane.controller_manager):
        cluster.add(*(pod(name, volumes=claimed(name)) for name in classes))
        asked = wait_until(requests, lambda asked: len(asked) == len(classes), what="every request to be written")
        first.kill()
        assert cluster.placements() == {}
        cluster.add(pod("rival", volumes=claimed("rival")))
        run_scheduler(without_lease)
        cluster.wait_pending("rival", NO_VOLUME)
    with Provisioner(cluster, made):
        assert cluster.wait_placed(len(classes), timeout=BINDING_SECONDS) == asked
    assert {name: storage.host_of(name) for name in classes} == asked
