"""Inter-pod affinity and topology spread, on nodes a and b in one zone, c in another and d in none."""

import pytest

from e2e.builders import HOSTNAME, ZONE, node, pod, pod_affinity, pod_anti_affinity, pod_term, spread, taint
from tests.plugins.asking import fitting, scores, verdict
from tests.sample_plugins import with_args

WEB, DB = {"app": "web"}, {"app": "db"}


@pytest.fixture(autouse=True)
def zones(cluster):
    cluster.add(*(node(name, labels={ZONE: zone}) for name, zone in ["a1", "b1", "c2"]), node("d"))


def running(cluster, node_names, labels, **fields):
    for name in node_names:
        cluster.add(pod(f"p{len(cluster.all())}", node=name, labels=labels, **fields))


def web(**spec):
    return pod("web", labels=WEB, **spec)


def spreading(*constraints, **spec):
    return web(topologySpreadConstraints=list(constraints), **spec)


@pytest.mark.parametrize(
    ("peers_on", "rule", "key", "fits"),
    [
        ("a", pod_affinity, HOSTNAME, "a"),
        ("a", pod_affinity, ZONE, "ab"),
        ("d", pod_affinity, ZONE, ""),
        ("", pod_affinity, ZONE, ""),
        ("a", pod_anti_affinity, HOSTNAME, "bcd"),
        ("a", pod_anti_affinity, ZONE, "cd"),
        ("d", pod_anti_affinity, ZONE, "abcd"),
    ],
)
def test_a_required_term_acts_on_the_peer_s_domain(cluster, peers_on, rule, key, fits):
    running(cluster, peers_on, DB)
    running(cluster, "c", DB, namespace="other")
    assert fitting(cluster, web(affinity=rule(pod_term(DB, key)))) == fits


@pytest.mark.parametrize(("peers_on", "fits"), [("", "abc"), ("d", "abc"), ("c", "c")])
def test_the_first_of_a_self_affine_group_may_go_to_any_domain(cluster, peers_on, fits):
    running(cluster, peers_on, WEB)
    assert fitting(cluster, web(affinity=pod_affinity(pod_term(WEB, ZONE)))) == fits


def test_a_running_pod_s_anti_affinity_binds_a_newcomer_without_rules(cluster):
    running(cluster, "a", DB, affinity=pod_anti_affinity(pod_term(WEB, ZONE)))
    running(cluster, "c", DB, affinity=pod_anti_affinity(pod_term(WEB, ZONE)), namespace="other")
    assert verdict(cluster, web()).reasons() == {"node(s) didn't satisfy existing pods anti-affinity rules": 2}


def test_assumed_pods_count_at_once(cluster):
    cluster.hold("bind")
    cluster.add(*(pod(f"p{n}", labels=WEB, affinity=pod_anti_affinity(pod_term(WEB))) for n in range(5)))
    cluster.settle()
    assert sorted(request.detail for request in cluster.requests("bind")) == list("abcd")


def test_preferred_terms_count_once_for_each_peer(cluster):
    running(cluster, "aac", DB)
    rules = pod_affinity(preferred=[(10, pod_term(DB, ZONE))]) | pod_anti_affinity(preferred=[(15, pod_term(DB))])
    assert scores(cluster, web(affinity=rules), "InterPodAffinity") == [0, 100, 16, 33]


@pytest.mark.parametrize(
    ("args", "expected"),
    [
        ({}, [10, 0, 100, 0]),
        ({"hardPodAffinityWeight": 20}, [100, 0, 50, 0]),
        ({"hardPodAffinityWeight": 0}, [0, 0, 100, 0]),
        ({"ignorePreferredTermsOfExistingPods": True}, None),
    ],
)
def test_running_pods_draw_a_newcomer(cluster, args, expected):
    cluster.start(with_args("InterPodAffinity", args))
    running(cluster, "a", DB, affinity=pod_affinity(pod_term(WEB)))
    running(cluster, "c", DB, affinity=pod_affinity(preferred=[(10, pod_term(WEB))]))
    assert scores(cluster, web(), "InterPodAffinity") == expected


SPREADS = {
    "a node without the key is out": ("", [spread(WEB)], "abc"),
    "the fuller zone is out": ("a", [spread(WEB)], "c"),
    "unless the skew allows it": ("a", [spread(WEB, max_skew=2)], "abc"),
    "level zones are open": ("ac", [spread(WEB)], "abc"),
    "too few domains make the minimum zero": ("ac", [spread(WEB, minDomains=3)], ""),
    "every constraint holds": ("ac", [spread(WEB), spread(WEB, HOSTNAME)], "b"),
    "a node without every key is no domain": ("abc", [spread(WEB, max_skew=9), spread(WEB, HOSTNAME)], "abc"),
    "a soft constraint rules out nothing": ("aa", [spread(WEB, hard=False)], "abcd"),
}


@pytest.mark.parametrize(("peers_on", "constraints", "fits"), SPREADS.values(), ids=SPREADS)
def test_hard_spread(cluster, peers_on, constraints, fits):
    running(cluster, peers_on, WEB)
    assert fitting(cluster, spreading(*constraints)) == fits


def test_a_pod_outside_its_own_selector_adds_no_skew(cluster):
    running(cluster, "a", DB)
    assert fitting(cluster, spreading(spread(DB))) == "abc"


def test_terminating_pods_and_other_namespaces_do_not_count_for_spread(cluster):
    running(cluster, "a", WEB)
    running(cluster, "a", WEB, namespace="other")
    cluster.terminate("p0")
    assert fitting(cluster, spreading(spread(WEB))) == "abc"


@pytest.mark.parametrize(("policy", "fits"), [({}, ""), ({"nodeTaintsPolicy": "Honor"}, "ab")])
def test_a_tainted_domain_counts_unless_taints_are_honoured(cluster, policy, fits):
    cluster.update(node("c", labels={ZONE: "2"}, taints=[taint("x")]))
    running(cluster, "a", WEB)
    assert fitting(cluster, spreading(spread(WEB, **policy))) == fits


@pytest.mark.parametrize(("policy", "fits"), [({}, "ab"), ({"nodeAffinityPolicy": "Ignore"}, "")])
def test_a_domain_outside_the_node_selector_counts_only_if_that_is_ignored(cluster, policy, fits):
    running(cluster, "a", WEB)
    assert fitting(cluster, spreading(spread(WEB, **policy), nodeSelector={ZONE: "1"})) == fits


def test_soft_spread_prefers_emptier_domains_and_gives_nothing_to_a_node_without_the_key(cluster):
    running(cluster, "aabc", WEB)
    assert scores(cluster, spreading(spread(WEB, hard=False)), "PodTopologySpread") == [25, 25, 100, 0]


@pytest.mark.parametrize(
    ("api_version", "kind", "selector"),
    [
        ("v1", "Service", WEB),
        ("v1", "ReplicationController", WEB),
        ("apps/v1", "ReplicaSet", {"matchLabels": WEB}),
        ("apps/v1", "StatefulSet", {"matchLabels": WEB}),
    ],
)
def test_default_constraints_take_their_selector_from_what_the_pod_belongs_to(cluster, api_version, kind, selector):
    running(cluster, "a", WEB)
    owned = web()
    owned["metadata"]["ownerReferences"] = [{"apiVersion": api_version, "kind": kind, "name": "x", "controller": True}]
    assert scores(cluster, owned, "PodTopologySpread") is None
    cluster.add({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}, "spec": {"selector": selector}})
    assert scores(cluster, owned, "PodTopologySpread") == [22, 33, 55, 100]
    cluster.start(with_args("PodTopologySpread", {"defaultingType": "List", "defaultConstraints": [spread(None)]}))
    assert fitting(cluster, owned) == "c"
    cluster.delete("x", kind=kind)
    assert fitting(cluster, owned) == "abcd"
