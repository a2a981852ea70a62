"""What can't be evaluated keeps that one pod Pending, with the reason, and harms nothing else."""

import asyncio

import numpy as np
import pytest

from e2e.builders import (
    expression,
    node,
    node_affinity,
    node_term,
    pod,
    pod_anti_affinity,
    pod_term,
    spread,
    taint,
)
from scheduler.framework import OnlyNodes, Rejection
from tests.sample_plugins import only, plugin, with_plugins

HARMLESS = {"filter": (), "score": 0, "bind": False}
WAITING_POINTS = {"permit": "Permit", "pre_bind": "PreBind", "bind": "Bind"}
POINTS = {
    "pre_enqueue": "PreEnqueue",
    "pre_filter": "PreFilter",
    "filter": "Filter",
    "post_filter": "PostFilter",
    "pre_score": "PreScore",
    "score": "Score",
    "reserve": "Reserve",
    **WAITING_POINTS,
}


def run_with_fault(cluster, point, fault):
    """Runs two pods past a plugin that meets the one called `bad` with `fault`."""

    def call(pod, *_):
        return fault() if pod.name == "bad" else HARMLESS.get(point)

    async def call_later(*args):
        return call(*args)

    faulty = plugin("Faulty", **{point: call_later if point in (*WAITING_POINTS, "post_bind") else call})
    points = {"multiPoint": only("PrioritySort", "NodeResourcesFit", "Faulty", "DefaultBinder")}
    cluster.start(with_plugins(**points), plugins=[faulty])
    cluster.add(node("a"), node("b"), pod("bad", cpu="100" if point == "post_filter" else "1"), pod("good"))
    cluster.settle()


def raising(error):
    def fault(*_):
        raise error

    return fault


def assert_only_bad_failed(cluster, point):
    assert cluster.pending() == {"bad"}
    assert cluster.condition("bad").reason == "SchedulerError"
    assert cluster.condition("bad").message.startswith(f'running {POINTS[point]} plugin "Faulty": ')
    assert len(cluster.engine.state.cluster.residents) == 1


raises_or_exits = pytest.mark.parametrize("error", [RuntimeError, SystemExit])


@raises_or_exits
@pytest.mark.parametrize("point", POINTS)
def test_a_plugin_that_raises_fails_that_pod_alone(cluster, point, error):
    run_with_fault(cluster, point, raising(error("boom")))
    assert_only_bad_failed(cluster, point)
    assert cluster.condition("bad").message.endswith(": boom")


@pytest.mark.parametrize("point", WAITING_POINTS)
def test_a_plugin_whose_own_future_is_cancelled_fails_that_pod_alone(cluster, point):
    run_with_fault(cluster, point, raising(asyncio.CancelledError()))
    assert_only_bad_failed(cluster, point)


@pytest.mark.parametrize(
    ("point", "answer"),
    [
        ("pre_filter", True),
        ("pre_filter", Rejection(np.ones(3, bool), "too long")),
        ("pre_filter", Rejection(np.ones(2, int), "not a mask")),
        ("pre_filter", Rejection(True, "too long", np.ones(3, bool))),
        ("pre_filter", OnlyNodes(None)),
        ("filter", None),
        ("filter", Rejection(True, "not in a list")),
        ("filter", [Rejection(np.ones(1, bool), "too short")]),
        ("filter", [Rejection(np.array([0, 1]), "indexes")]),
        ("filter", [Rejection(True, ["not", "text"])]),
        ("filter", [Rejection(True, "too long", np.ones(3, bool))]),
        ("post_filter", None),
        ("score", None),
        ("score", 101),
        ("score", np.array([0, -1])),
        ("score", np.array([0, 101])),
        ("score", np.array([1])),
    ],
    ids=str,
)
def test_an_answer_outside_the_contract_fails_that_pod_alone(cluster, point, answer):
    run_with_fault(cluster, point, lambda: answer)
    assert_only_bad_failed(cluster, point)


@raises_or_exits
def test_a_failing_post_bind_changes_nothing(cluster, error):
    run_with_fault(cluster, "post_bind", raising(error()))
    assert not cluster.pending()
    assert len(cluster.engine.state.cluster.residents) == 2


@raises_or_exits
def test_a_failing_unreserve_stops_neither_the_others_nor_the_room_s_return(cluster, error):
    undone = []
    first = plugin("First", reserve=lambda *_: None, unreserve=lambda pod, _: undone.append(pod.name))
    cluster.start(plugins=[first, plugin("Second", reserve=lambda *_: "no", unreserve=raising(error()))])
    cluster.add(node("a"), pod("web"))
    cluster.settle()
    assert undone == ["web"]
    assert not cluster.engine.state.cluster.residents


@raises_or_exits
def test_a_pod_that_the_queue_sort_plugin_cannot_rank_goes_last(cluster, error):
    by_rank = plugin("ByRank", sort_key=lambda pod: (pod.labels.get("rank") or raising(error())(),))
    cluster.start(with_plugins(queueSort=only("ByRank")), plugins=[by_rank])
    cluster.add(node("a"), pod("unranked"), pod("ranked", labels={"rank": "1"}))
    cluster.settle()
    assert [request.name for request in cluster.requests("bind")] == ["ranked", "unranked"]


@pytest.mark.parametrize("wrap", [lambda rank: (rank,), lambda rank: ((0, rank),)], ids=["flat", "nested"])
def test_sort_keys_of_different_types_stop_nothing(cluster, wrap):
    ranks = {"none": None, "text": "1", "two": 2, "half": 0.5}
    by_rank = plugin("ByRank", sort_key=lambda pod: wrap(ranks[pod.name]))
    cluster.start(with_plugins(queueSort=only("ByRank")), plugins=[by_rank])
    cluster.add(node("a"), *map(pod, ranks))
    cluster.settle()
    assert [request.name for request in cluster.requests("bind")] == ["half", "two", "text", "none"]


def test_a_bound_pod_counts_whatever_its_start_time(cluster):
    cluster.add(node("a", cpu="1"), pod("odd", cpu="1", node="a") | {"status": {"startTime": "0000-06-01T00:00:00Z"}})
    cluster.add(pod("web", cpu="1"), pod("free"))
    cluster.settle()
    assert cluster.pending() == {"web"}


WEB = {"app": "web"}
UNKNOWN = {
    "spec.tolerations[0].operator": {"tolerations": [{"key": "sla", "operator": "Gt", "value": "9"}]},
    "spec.tolerations[0].expression": {"tolerations": [{"expression": "true"}]},
    "spec.affinity.rackAffinity": {"affinity": {"rackAffinity": {}}},
    "matchExpressions[0].operator": {"affinity": node_affinity(node_term(expression("v", "SemverGt", "1")))},
    "nodeSelectorTerms[0].matchCELExpressions": {"affinity": node_affinity({"matchCELExpressions": ["true"]})},
    "matchFields[0].key": {"affinity": node_affinity({"matchFields": [expression("spec.providerID", "In", "x")]})},
    "Execution[0].maxPods": {"affinity": pod_anti_affinity(pod_term(WEB, maxPods=2))},
    "labelSelector.matchExpressions[0].operator": {
        "topologySpreadConstraints": [spread({"matchExpressions": [expression("app", "Like", "w")]})]
    },
    "spec.topologySpreadConstraints[0].fallback": {"topologySpreadConstraints": [spread(WEB, fallback=True)]},
    "spec.topologySpreadConstraints[0].whenUnsatisfiable": {
        "topologySpreadConstraints": [spread(WEB) | {"whenUnsatisfiable": "Evict"}]
    },
    "spec.resourceClaims": {"resourceClaims": [{"name": "gpu", "resourceClaimName": "gpu"}]},
}


@pytest.mark.parametrize("field", UNKNOWN)
def test_a_pod_with_a_rule_that_berth_does_not_know_waits_without_calling_for_nodes(cluster, field):
    cluster.add(node("a"), pod("new", **UNKNOWN[field]), pod("plain"))
    cluster.settle()
    assert cluster.pending() == {"new"}
    assert cluster.condition("new").reason == "Unsupported"
    assert f"{field}: " in cluster.condition("new").message


@pytest.mark.parametrize("field", UNKNOWN)
def test_such_a_pod_still_takes_its_room_once_someone_binds_it(cluster, field):
    cluster.add(node("a", cpu="1"), pod("new", cpu="1", node="a", **UNKNOWN[field]), pod("plain", cpu="1"))
    cluster.settle()
    assert cluster.why_pending("plain") == "0/1 nodes are available: 1 Insufficient cpu."


def test_a_bound_pod_with_an_unknown_field_still_repels(cluster):
    repels = pod_anti_affinity(pod_term(WEB, maxPods=2))
    cluster.add(node("a"), pod("new", node="a", affinity=repels), pod("web", labels=WEB))
    cluster.settle()
    assert cluster.pending() == {"web"}


def test_a_taint_with_an_unknown_effect_keeps_pods_out(cluster):
    cluster.add(node("a", taints=[taint("x", effect="NoAdmit")]), pod("web"))
    cluster.settle()
    assert cluster.pending() == {"web"}
