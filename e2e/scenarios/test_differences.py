"""Where Berth differs from kube-scheduler on purpose. docs/compatibility.md gives the reasons."""

from datetime import UTC, datetime, timedelta

import pytest

from e2e.builders import (
    HOSTNAME,
    IMAGE,
    ZONE,
    configuration,
    container,
    expression,
    node,
    node_affinity,
    node_term,
    pod,
    pod_affinity,
    pod_anti_affinity,
    pod_term,
    profile,
    spread,
)
from e2e.waiting import wait_until

WEB = {"app": "web"}
DB = {"app": "db"}
CACHE = {"app": "cache"}


def add_running(cluster, *pods):
    cluster.add(*pods)
    for each in pods:
        cluster.wait_running(each["metadata"]["name"], namespace=each["metadata"].get("namespace"))


@pytest.mark.differs("kube-scheduler wants one pod that matches every term")
def test_different_pods_may_satisfy_different_affinity_terms(cluster, scheduler):
    cluster.add(node("a"), node("b"))
    add_running(cluster, pod("db-a", labels=DB, node="a"), pod("db-b", labels=DB, node="b"))
    add_running(cluster, pod("cache", labels=CACHE, node="b"))
    cluster.add(pod("web", affinity=pod_affinity(pod_term(DB), pod_term(CACHE))))
    assert cluster.wait_bound("web") == "b"


@pytest.mark.differs("kube-scheduler matches the selector against no labels, so it picks every namespace")
def test_namespace_selector_can_leave_a_namespace_out(cluster, scheduler):
    theirs = cluster.add_namespace(labels={"team": "theirs"})
    cluster.add(node("a"))
    add_running(cluster, pod("db", namespace=theirs, labels=DB, node="a"))
    all_others = {"matchExpressions": [expression("team", "NotIn", "theirs")]}
    cluster.add(pod("web", affinity=pod_anti_affinity(pod_term(DB, namespaceSelector=all_others))))
    assert cluster.wait_bound("web") == "a"


@pytest.mark.differs("kube-scheduler counts no pod for an empty selector")
def test_spread_with_an_empty_selector_counts_every_pod(cluster, scheduler):
    cluster.add(node("a"), node("cordoned", unschedulable=True), pod("first"))
    assert cluster.wait_bound("first") == "a"
    cluster.add(pod("second", topologySpreadConstraints=[spread({}, HOSTNAME)]))
    cluster.wait_pending("second", "1 node(s) didn't match pod topology spread constraints")


@pytest.mark.differs("kube-scheduler's default spread counts nodes without a zone toward the zone named ''")
def test_node_without_a_zone_is_not_in_the_zone_with_the_empty_name(cluster, scheduler):
    service = {"kind": "Service", "metadata": {"name": "web"}, "spec": {"clusterIP": "None", "selector": WEB}}
    cluster.add(service, node("blank", labels={ZONE: ""}), node("east", labels={ZONE: "east"}))
    cluster.add(node("zoneless", unschedulable=True))
    homes = ["east", *["zoneless"] * 6]
    add_running(cluster, *(pod(f"web-{index}", labels=WEB, node=home) for index, home in enumerate(homes)))
    cluster.add(pod("new", labels=WEB))
    assert cluster.wait_bound("new") == "blank"


@pytest.mark.differs("kube-scheduler fails the pod with SchedulerError")
def test_malformed_preferred_node_term_matches_nothing(cluster, scheduler):
    cluster.add(node("a"), node("b", labels={"disk": "ssd"}))
    wishes = [(100, node_term(expression("cores", "Gt", "many"))), (1, node_term(expression("disk", "In", "ssd")))]
    cluster.add(pod("web", affinity=node_affinity(preferred=wishes)))
    assert cluster.wait_bound("web") == "b"


@pytest.mark.differs("kube-scheduler frees a host port when the first of its holders goes")
def test_host_port_stays_taken_when_a_second_claimant_fails(cluster, scheduler):
    serving = [container(host_ports=[80])]
    cluster.add(node("a"))
    add_running(cluster, pod("holder", node="a", containers=serving), pod("claimant", node="a", containers=serving))
    cluster.finish("claimant", "Failed")
    cluster.add(pod("web", containers=serving))
    cluster.wait_pending("web", "1 node(s) didn't have free ports")


@pytest.mark.differs("kube-scheduler takes an image's size from the first node that reported it")
def test_image_counts_with_the_size_that_each_node_reports(cluster, scheduler):
    cluster.add(node("roomy", cpu="64", images={IMAGE: 30_000_000}), node("warm", images={IMAGE: 900_000_000}))
    cluster.add(pod("web", cpu="1"))
    assert cluster.wait_bound("web") == "warm"


@pytest.mark.differs("kube-scheduler updates a node's count of an image's holders only when that node changes")
def test_image_counts_the_same_on_old_and_new_nodes(cluster, scheduler):
    images = {IMAGE: 900_000_000}
    cluster.add(node("roomy", cpu="64", images=images), pod("misfit", nodeSelector={"no": "such"}))
    cluster.wait_pending("misfit")
    cluster.add(node("new", images=images), pod("web", cpu="1"))
    assert cluster.wait_bound("web") == "roomy"


@pytest.mark.differs("kube-scheduler stops looking once 100 nodes fit")
def test_every_node_is_judged(cluster, scheduler):
    cluster.add(*(node(f"node-{index}") for index in range(130)))
    wish = node_affinity(preferred=[(1, node_term(expression(HOSTNAME, "In", "node-0")))])
    cluster.add(*(pod(f"web-{index}", affinity=wish) for index in range(20)))
    assert set(cluster.wait_placed(20).values()) == {"node-0"}


@pytest.mark.differs("kube-scheduler's DynamicResources plugin adds 'no new claims to deallocate'")
def test_message_says_nothing_of_resource_claims(cluster, scheduler):
    cluster.add(node("a"), pod("large", cpu="5"))
    assert "claims" not in cluster.wait_pending("large", "1 Insufficient cpu")


@pytest.mark.kubernetes("1.34")
@pytest.mark.differs("kube-scheduler supports dynamic resource allocation")
def test_pod_with_resource_claims_is_unsupported(cluster, scheduler):
    cluster.add(node("a"), pod("trainer", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}]))
    cluster.wait_pending("trainer", "spec.resourceClaims", reason="Unsupported")


@pytest.mark.differs("kube-scheduler takes pods in the order in which it saw them, and a list is in order of name")
def test_oldest_pod_goes_first_after_a_restart(cluster, run_scheduler):
    cluster.add(node("a"), pod("older", cpu="3"))
    next_second = datetime.fromisoformat(cluster.pod("older")["metadata"]["creationTimestamp"]) + timedelta(seconds=1)
    wait_until(lambda: datetime.now(UTC) >= next_second, what="creationTimestamp to move on")
    cluster.add(pod("newer", cpu="3"))
    run_scheduler()
    assert cluster.wait_decided(2) == {"older": "a"}


@pytest.mark.differs("kube-scheduler names such a profile default-scheduler")
def test_profile_without_a_name_is_berth(cluster, run_scheduler):
    run_scheduler(configuration({}))
    cluster.add(node("a"), pod("web", scheduler="berth"))
    assert cluster.wait_bound("web") == "a"


@pytest.mark.differs("kube-scheduler fails the pod with SchedulerError")
def test_filters_and_scores_work_without_their_earlier_steps(cluster, run_scheduler):
    none = {"disabled": [{"name": "*"}]}
    run_scheduler(configuration(profile(plugins={"preFilter": none, "preScore": none})))
    cluster.add(node("small", cpu="1"), node("enough"), node("roomy", cpu="64"), pod("web", cpu="3"))
    assert cluster.wait_bound("web") == "roomy"


@pytest.mark.differs("kube-scheduler checks neither range in its configuration")
@pytest.mark.parametrize(
    ("plugin", "args", "field"),
    [
        ("NodeAffinity", {"addedAffinity": node_affinity(preferred=[(101, {})])["nodeAffinity"]}, "weight"),
        (
            "PodTopologySpread",
            {"defaultingType": "List", "defaultConstraints": [spread(None, minDomains=0)]},
            "minDomains",
        ),
    ],
)
def test_argument_outside_its_documented_range_is_refused(run_scheduler, plugin, args, field):
    started = run_scheduler(configuration(profile(pluginConfig=[{"name": plugin, "args": args}])), wait=False)
    wait_until(lambda: not started.running or started.ready(), what="the scheduler to start or give up", timeout=60)
    assert not started.running
    assert f".{field}: " in started.log()
