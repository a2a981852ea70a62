"""Rules between pods: affinity, anti-affinity and spread."""

import pytest

from e2e.audit import audit
from e2e.builders import (
    HOSTNAME,
    ZONE,
    deployment,
    node,
    pod,
    pod_affinity,
    pod_anti_affinity,
    pod_term,
    spread,
    taint,
)

pytestmark = pytest.mark.usefixtures("scheduler")

WEB = {"app": "web"}
DB = {"app": "db"}


@pytest.mark.differs("kube-scheduler does not retry on a namespace's labels")
def test_peers_namespace_gains_the_label_that_affinity_selects(cluster):
    theirs = cluster.add_namespace()
    team = {"team": cluster.namespace}
    cluster.add(node("a"), node("b"), pod("db", namespace=theirs, labels=DB, node="b"))
    cluster.wait_running("db", namespace=theirs)
    cluster.add(pod("web", affinity=pod_affinity(pod_term(DB, namespaceSelector={"matchLabels": team}))))
    cluster.wait_pending("web", "2 node(s) didn't match pod affinity rules")

    cluster.api.patch("Namespace", theirs, {"metadata": {"labels": team}})
    assert cluster.wait_bound("web") == "b"


@pytest.mark.differs("kube-scheduler does not retry a pod that has no rules of its own")
def test_pod_repelled_by_anothers_anti_affinity_binds_when_that_goes(cluster):
    cluster.add(node("a"), pod("loner", affinity=pod_anti_affinity(pod_term(WEB))))
    cluster.wait_running("loner")
    cluster.add(pod("web", labels=WEB))
    cluster.wait_pending("web", "1 node(s) didn't satisfy existing pods anti-affinity rules")

    cluster.api.delete("Pod", "loner")
    assert cluster.wait_bound("web") == "a"


def test_tainted_empty_node_holds_back_a_spread_unless_taints_are_honoured(cluster):
    cluster.add(node("a"), node("tainted", taints=[taint("repair")]), pod("first", labels=WEB))
    assert cluster.wait_bound("first") == "a"
    cluster.add(pod("default", labels=WEB, topologySpreadConstraints=[spread(WEB, HOSTNAME)]))
    cluster.wait_pending("default", "1 node(s) didn't match pod topology spread constraints")

    honouring = spread(WEB, HOSTNAME, nodeTaintsPolicy="Honor")
    cluster.add(pod("honouring", labels=WEB, topologySpreadConstraints=[honouring]))
    assert cluster.wait_bound("honouring") == "a"


def test_new_revision_spreads_regardless_of_the_old(cluster):
    cluster.add(node("a"), node("b"))
    for name in ("old-1", "old-2"):
        cluster.add(pod(name, labels=WEB | {"revision": "1"}, node="a"))
        cluster.wait_running(name)
    by_revision = spread(WEB, HOSTNAME, matchLabelKeys=["revision"])
    for name in ("new-1", "new-2"):
        cluster.add(pod(name, labels=WEB | {"revision": "2"}, topologySpreadConstraints=[by_revision]))
    assert {cluster.wait_bound("new-1"), cluster.wait_bound("new-2")} == {"a", "b"}


def test_deployment_is_spread_by_default(cluster):
    # By free room alone, every pod would go to the large node.
    cluster.add(
        node("large", cpu="64", memory="256Gi", labels={ZONE: "east"}),
        node("small-1", labels={ZONE: "west"}),
        node("small-2", labels={ZONE: "north"}),
        deployment("web", replicas=6, cpu="250m", memory="1Gi"),
    )
    assert set(cluster.wait_placed(6).values()) == {"large", "small-1", "small-2"}


def test_burst_keeps_every_hard_rule(cluster):
    cluster.add(*(node(f"node-{index}", labels={ZONE: f"zone-{index % 3}"}) for index in range(6)))
    cluster.add(
        deployment("db", replicas=7, affinity=pod_anti_affinity(pod_term(DB, HOSTNAME))),
        deployment("web", replicas=9, topologySpreadConstraints=[spread(WEB, ZONE)]),
        deployment("batch", replicas=5, affinity=pod_affinity(pod_term({"app": "batch"}, ZONE))),
    )
    cluster.wait_placed(20)
    assert len(cluster.wait_decided(7, labels="app=db")) == 6
    assert audit(cluster.api) == []
