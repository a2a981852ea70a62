"""The audit is trusted by everything else, so it is shown placements made by hand: each bad one beside a good twin."""

import pytest

from e2e import builders as b
from e2e.audit import audit
from e2e.builders import ZONE, container, pod
from e2e.volumes import builders as v

WEB = {"app": "web"}
ON_SSD = b.node_affinity(b.node_term(b.expression("disk", "In", "ssd")))
NEAR_WEB = b.pod_affinity(b.pod_term(WEB, ZONE))
AWAY_FROM_WEB = b.pod_anti_affinity(b.pod_term(WEB, ZONE))
SPREAD_WEB = [b.spread(WEB, ZONE)]
GPU = {"example.com/gpu": "1"}

# Name: (the arguments of a pod on east-1, those of a second pod, where that is wrong, where it is right, complaint)
CASES = {
    "cpu": ({"cpu": "3"}, {"cpu": "1001m"}, "east-1", "west", "overcommitted on cpu"),
    "memory": ({"memory": "16G"}, {"memory": "2Gi"}, "east-1", "west", "overcommitted on memory"),
    "extended resource": ({}, {"resources": GPU}, "east-1", "west", "overcommitted on example.com/gpu"),
    "pod-level requests": pytest.param(
        {"cpu": "3"},
        {"pod_requests": {"cpu": "2"}},
        "east-1",
        "west",
        "overcommitted on cpu",
        marks=pytest.mark.kubernetes("1.34"),
    ),
    "sidecar": (
        {"cpu": "2"},
        {"cpu": "2", "initContainers": [container("side", cpu="1", sidecar=True)]},
        "east-1",
        "west",
        "overcommitted on cpu",
    ),
    "pod count": ({}, {}, "full", "west", "overcommitted on pods"),
    "host port": (
        {"containers": [container(host_ports=[80])]},
        {"containers": [container(host_ports=[{"hostPort": 80, "hostIP": "127.0.0.1"}])]},
        "east-1",
        "east-2",
        "share host port 80/TCP",
    ),
    "node selector": ({}, {"nodeSelector": {"disk": "ssd"}}, "east-1", "west", "node selector or affinity"),
    "node affinity": ({}, {"affinity": ON_SSD}, "east-1", "west", "node selector or affinity"),
    "pinned": ({}, {"affinity": b.pinned_to("west")}, "east-1", "west", "node selector or affinity"),
    "taint": ({}, {"tolerations": [b.toleration("team", "other")]}, "tainted", "west", "without tolerating team"),
    "affinity": ({"labels": WEB}, {"affinity": NEAR_WEB}, "west", "east-2", "meets its affinity"),
    "self-affinity": (*[{"labels": WEB, "affinity": NEAR_WEB}] * 2, "west", "east-2", "affinity to each other"),
    "anti-affinity": ({"affinity": AWAY_FROM_WEB}, {"labels": WEB}, "east-2", "west", "against its anti-affinity"),
    "spread": (*[{"labels": WEB, "topologySpreadConstraints": SPREAD_WEB}] * 2, "east-2", "west", "skew of 2"),
}


def replace_pod(cluster, replacement):
    cluster.api.delete("Pod", replacement["metadata"]["name"], gracePeriodSeconds=0)
    cluster.add(replacement)


@pytest.mark.parametrize(("first", "second", "wrong", "right", "complaint"), CASES.values(), ids=CASES)
def test_bad_placement_is_reported_and_its_good_twin_is_not(cluster, first, second, wrong, right, complaint):
    cluster.add(
        b.node("east-1", labels={ZONE: "east"}),
        b.node("east-2", labels={ZONE: "east"}),
        b.node("west", labels={ZONE: "west", "disk": "ssd"}, resources=GPU),
        b.node("tainted", taints=[b.taint("team", "data")]),
        b.node("full", pods="0"),
        pod("first", node="east-1", **first),
        pod("second", node=wrong, **second),
    )
    (violation,) = audit(cluster.api)
    assert complaint in violation

    replace_pod(cluster, pod("second", node=right, **second))
    assert audit(cluster.api) == []


def test_attach_limit_counts_distinct_volumes(cluster):
    one, two = f"{cluster.namespace}-1", f"{cluster.namespace}-2"
    cluster.add(b.node("a"), v.csi_node("a", {v.DRIVER: 1}))
    for name in (one, two):
        cluster.add(v.volume(name), b.claim(name, volumeName=name))
    cluster.add(pod("first", node="a", volumes=b.claimed(one)), pod("second", node="a", volumes=b.claimed(two)))
    assert audit(cluster.api) == ["a has 2 volumes of disks.example.com, over its attach limit of 1"]

    replace_pod(cluster, pod("second", node="a", volumes=b.claimed(one)))
    assert audit(cluster.api) == []


def test_pod_is_where_its_volume_is_and_alone_with_an_exclusive_claim(cluster):
    name, exclusive = cluster.namespace, {"accessModes": ["ReadWriteOncePod"]}
    cluster.add(b.node("a"), b.node("b"), v.local_volume(name, "", "a", **exclusive))
    cluster.add(b.claim("data", volumeName=name, **exclusive), pod("first", node="a", volumes=b.claimed("data")))
    assert audit(cluster.api) == []

    cluster.add(pod("second", node="b", volumes=b.claimed("data")))
    out_of_reach, shared = audit(cluster.api)
    assert "second is on b, out of reach" in out_of_reach
    assert "share the ReadWriteOncePod claim" in shared


@pytest.mark.parametrize(
    ("blocked", "fitting"),
    [({"cpu": "2"}, {"cpu": "1"}), ({"affinity": AWAY_FROM_WEB}, {"affinity": NEAR_WEB}), ({"affinity": ON_SSD}, {})],
)
def test_pending_pod_is_reported_only_if_it_fits(cluster, blocked, fitting):
    cluster.add(b.node("a", labels={ZONE: "east"}), pod("web", cpu="3", labels=WEB, node="a"))
    cluster.add(pod("waiting", scheduler="nobody", **blocked))
    assert audit(cluster.api, at_rest=True) == []

    replace_pod(cluster, pod("waiting", scheduler="nobody", **fitting))
    assert audit(cluster.api, at_rest=True) == [f"{cluster.namespace}/waiting is Pending, but fits on a"]


def test_eviction_is_needless_unless_a_more_important_pod_took_the_room(cluster):
    cluster.add(b.node("a"), b.priority_class("high", 100), pod("victim", cpu="3", node="a"))
    before = cluster.api.list("Pod")
    cluster.api.delete("Pod", "victim", gracePeriodSeconds=0)
    cluster.add(pod("newcomer", cpu="3", node="a"))
    (violation,) = audit(cluster.api, before=before)
    assert "victim was evicted from a" in violation

    replace_pod(cluster, pod("newcomer", cpu="3", node="a", priorityClassName="high"))
    assert audit(cluster.api, before=before) == []
