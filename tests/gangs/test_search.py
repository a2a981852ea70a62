"""Gangs whose members differ or depend on each other, where one greedy pass is not enough."""

import gc

import pytest

from e2e.builders import HOSTNAME, ZONE, claimed, node, pod, pod_affinity, pod_anti_affinity, pod_term, spread
from e2e.gangs.builders import GPU, LABEL, gang, member, members, pod_group
from e2e.volumes import builders as v
from scheduler.core import gangs
from scheduler.core.filtering import Verdict
from tests.gangs.looking import placed, said
from tests.sample_plugins import plugin, with_args
from tests.volumes.test_binding import requests

OWN = {LABEL: "g"}
TOGETHER = pod_affinity(pod_term(OWN, ZONE))


def zone(name, *cpus):
    return [node(f"{name}{index}", cpu=str(cpu), labels={ZONE: name}) for index, cpu in enumerate(cpus)]


def test_hardest_member_goes_first(cluster):
    cluster.add(node("gpu", cpu="8", resources={GPU: "1"}), node("plain", cpu="2"), pod_group("g", 2))
    cluster.add(member("launcher", "g", cpu="2"), member("worker", "g", cpu="8", resources={GPU: "1"}))
    assert placed(cluster, "g") == {"launcher": "plain", "worker": "gpu"}


def test_members_are_packed_where_spreading_would_strand_room(cluster):
    cluster.add(*zone("a", 6, 6), pod_group("g", 5))
    cluster.add(*(member(f"m{index}", "g", cpu=cpu) for index, cpu in enumerate("33222")))
    assert len(placed(cluster, "g")) == 5


def test_large_member_is_left_out_if_the_small_ones_make_the_minimum(cluster):
    cluster.add(node("a"), pod_group("g", 3), member("large", "g", cpu="4"), *members("g", 3))
    assert placed(cluster, "g").keys() == {"g-0", "g-1", "g-2"}


def test_every_domain_is_tried_for_a_self_affine_gang(cluster):
    cluster.add(*zone("a", 5), *zone("b", 2, 2, 2), *zone("c", 4), *gang("g", 6, affinity=TOGETHER))
    assert set(placed(cluster, "g").values()) == {"b0", "b1", "b2"}


def test_domain_with_the_resources_may_still_fail_other_rules(cluster):
    rules = TOGETHER | pod_anti_affinity(pod_term(OWN, HOSTNAME))
    cluster.add(*zone("a", 64, 64), *zone("b", 32, 32), *zone("c", 1, 1, 1), *gang("g", 3, affinity=rules))
    assert set(placed(cluster, "g").values()) == {"c0", "c1", "c2"}


def test_count_is_that_of_the_best_domain(cluster):
    cluster.add(*zone("a", 3), *zone("b", 2, 2), *gang("g", 6, affinity=TOGETHER))
    assert said(cluster, "g").message.startswith("gang fits 4 of 6: Insufficient cpu")


def test_resource_that_the_profile_ignores_prunes_no_domain(cluster):
    cluster.start(with_args("NodeResourcesFit", {"ignoredResources": [GPU]}))
    cluster.add(*zone("a", 3), *zone("b", 1, 1, 1, 1), *gang("g", 4, affinity=TOGETHER, resources={GPU: "1"}))
    assert len(placed(cluster, "g")) == 4


def test_workers_follow_a_launcher_to_the_zone_that_has_room_for_them(cluster):
    beside = pod_affinity(pod_term({"role": "launcher"}, ZONE))
    cluster.add(*zone("a", 3), *zone("b", 1, 2, 2), pod_group("g", 3), *members("g", 2, cpu="2", affinity=beside))
    cluster.add(member("launcher", "g", labels={"role": "launcher"}))
    assert placed(cluster, "g")["launcher"] == "b0"


def test_members_count_in_each_other_s_spread(cluster):
    cluster.add(*zone("a", 8), *zone("b", 1), *gang("g", 4, topologySpreadConstraints=[spread(OWN)]))
    assert said(cluster, "g").message.startswith("gang fits 3 of 4")
    cluster.add(node("b1", labels={ZONE: "b"}))
    assert sorted(name[0] for name in placed(cluster, "g").values()) == ["a", "a", "b", "b"]


def test_two_members_never_count_on_one_volume_and_a_failed_gang_keeps_none(cluster):
    cluster.add(node("a"), v.storage_class("local", v.NO_PROVISIONER), v.local_volume("disk", "local", "a"))
    cluster.add(*(v.claim(name, "local") for name in "xyz"), pod_group("g", 2))
    cluster.add(*(member(name, "g", volumes=claimed(name)) for name in "xy"))
    assert said(cluster, "g").message == "gang fits 1 of 2: node(s) didn't find available persistent volumes to bind"
    cluster.add(pod("z", volumes=claimed("z")))
    cluster.settle()
    assert requests(cluster) == {"z": "disk"}


def test_members_that_share_a_claim_take_the_volume_that_has_room_beside_it(cluster):
    cluster.add(node("large", cpu="16"), node("small", cpu="4"), pod("load", cpu="13", node="large"))
    cluster.add(pod("hog", memory="15Gi", node="small"), v.storage_class("local", v.NO_PROVISIONER))
    cluster.add(*(v.local_volume(f"on-{name}", "local", name) for name in ("large", "small")), v.claim("data", "local"))
    cluster.add(*gang("g", 4, volumes=claimed("data")))
    cluster.settle()
    assert requests(cluster) == {"data": "on-small"}


def test_every_reserve_of_a_failed_gang_is_undone(cluster):
    reserved = set()
    books = plugin(
        "Books",
        reserve=lambda pod, _: reserved.add(pod.name) or ("out of stock" if len(reserved) > 2 else None),
        unreserve=lambda pod, _: reserved.discard(pod.name),
    )
    cluster.start(plugins=[books])
    cluster.add(node("a"), *gang("g", 3))
    assert said(cluster, "g").message == "gang fits 2 of 3: out of stock"
    assert not reserved and not cluster.engine.state.cluster.residents


@pytest.fixture
def midway(cluster, monkeypatch):
    """Pauses trials after each member, and returns once a gang of four has two in its draft, or `drafted`."""
    monkeypatch.setattr(gangs, "SLICE_SECONDS", -1)
    judged = []
    cluster.start(plugins=[plugin("Counter", reserve=lambda pod, _: judged.append(pod.name))])

    def start(*objects, drafted=2):
        cluster.add(*objects, *gang("g", 4))
        while f"g-{drafted - 1}" not in judged:
            cluster.advance(0.001)
        assert not cluster.requests("bind")

    return start


def test_paused_trial_holds_nothing_in_the_cache_and_lets_no_pod_by(cluster, midway):
    midway(node("a"))
    assert not cluster.engine.state.cluster.residents
    cluster.add(pod("later", cpu="1"))
    cluster.advance(1)
    assert len(placed(cluster, "g")) == 4 and cluster.pending() == {"later"}


@pytest.mark.parametrize(
    "change",
    [
        lambda cluster: cluster.delete("g-0"),
        lambda cluster: cluster.delete("g", kind="PodGroup"),
        lambda cluster: cluster.update(pod_group("g", 5)),
        lambda cluster: cluster.delete("a", kind="Node"),
        lambda cluster: cluster.add(pod("intruder", cpu="3", node="a")),
    ],
    ids=["member deleted", "group deleted", "minimum raised", "node deleted", "room taken"],
)
def test_trial_that_is_outdated_while_paused_binds_nobody(cluster, midway, change):
    midway(node("a"))
    change(cluster)
    assert said(cluster, "g") and not cluster.requests("bind")


def test_pod_that_lands_on_another_node_during_a_trial_does_not_split_the_gang(cluster, midway):
    midway(*zone("a", 2, 0), *zone("b", 2), drafted=4)
    cluster.add(pod("repeller", node="a1", affinity=pod_anti_affinity(pod_term(OWN, ZONE))))
    assert said(cluster, "g").message.startswith("gang fits 2 of 4")
    assert not cluster.requests("bind")


def test_room_that_is_freed_during_a_trial_is_not_missed(cluster, monkeypatch):
    monkeypatch.setattr(gangs, "SLICE_SECONDS", -1)
    cluster.add(node("a"), pod("old", cpu="4", node="a"), *gang("g", 4))
    cluster.advance(0.025)
    cluster.delete("old")
    cluster.advance(1)
    assert len(placed(cluster, "g")) == 4


def test_trial_keeps_no_arrays_for_each_member_that_found_no_node(cluster, monkeypatch):
    monkeypatch.setattr(gangs, "SLICE_SECONDS", -1)
    gc.collect()
    cluster.add(node("a"), *gang("g", 40, cpu="30"))
    cluster.advance(0.3)
    assert not cluster.condition("g-0")
    assert sum(type(each) is Verdict for each in gc.get_objects()) < 5
