"""What each extension point may answer, in the order of an attempt."""

import asyncio
from collections import Counter

import numpy as np
import pytest

from e2e.builders import node, pod
from scheduler.framework import SKIP, Rejection
from tests.sample_plugins import only, plugin, with_plugins


def noting(calls, label, result=None):
    def note(*_):
        calls.append(label)
        return result

    return note


def later(function):
    async def call(*args):
        return function(*args)

    return call


def prefers(name, score=100):
    return lambda _, nodes: nodes.has_name([name]) * score


@pytest.fixture(autouse=True)
def two_nodes_and_a_pod(cluster):
    cluster.add(node("a"), node("b"), pod("web"))


def test_the_points_run_in_order(cluster):
    calls = []
    results = dict(pre_enqueue=None, pre_filter=None, filter=(), pre_score=None, score=0, reserve=None)  # noqa: C408
    waits = {"permit": None, "pre_bind": None, "bind": False, "post_bind": None}
    members = {point: noting(calls, point, result) for point, result in results.items()}
    members |= {point: later(noting(calls, point, result)) for point, result in waits.items()}
    cluster.start(
        with_plugins(multiPoint=only("PrioritySort", "All", "DefaultBinder")),
        plugins=[plugin("All", unreserve=noting(calls, "unreserve"), **members)],
    )
    cluster.settle()
    assert calls == [*results, *waits]
    assert not cluster.pending()


@pytest.mark.parametrize(("first", "second"), [("pre_filter", "filter"), ("pre_score", "score")])
def test_a_skip_spares_only_that_plugin(cluster, first, second):
    calls, result = [], {"filter": (), "score": 0}[second]
    skipper = plugin("Skipper", **{first: lambda *_: SKIP, second: noting(calls, "skipper", result)})
    cluster.start(plugins=[skipper, plugin("Other", **{second: noting(calls, "other", result)})])
    cluster.settle()
    assert calls == ["other"]


def test_a_pre_filter_rejection_of_every_node_is_the_whole_message(cluster):
    cluster.start(plugins=[plugin("No", pre_filter=lambda *_: Rejection(True, "the licence has expired"))])
    cluster.settle()
    assert cluster.why_pending("web") == "0/2 nodes are available: the licence has expired."


def test_a_pre_filter_may_reject_some_nodes(cluster):
    cluster.update(node("b", unschedulable=True))
    cluster.start(plugins=[plugin("No", pre_filter=lambda _, nodes: Rejection(nodes.has_name("a"), "were a"))])
    cluster.settle()
    assert cluster.why_pending("web") == "0/2 nodes are available: 1 node(s) were unschedulable, 1 were a."


@pytest.mark.parametrize(("every", "reasons"), [(False, "1 first, 1 second"), (True, "1 first, 2 second")])
def test_a_node_is_reported_under_its_first_reason_unless_the_plugin_wants_all(cluster, every, reasons):
    def both(_, nodes):
        return [Rejection(nodes.has_name("a"), "first"), Rejection(True, "second")]

    never = plugin("Never", filter=lambda *_: [Rejection(True, "third")])
    cluster.start(plugins=[plugin("Both", filter=both, reports_every_reason=every), never])
    cluster.settle()
    assert cluster.why_pending("web") == f"0/2 nodes are available: {reasons}."


def test_only_the_nodes_that_fit_are_scored(cluster):
    seen = []
    cluster.add(node("cordoned", unschedulable=True))
    cluster.start(plugins=[plugin("Look", score=lambda _, nodes: seen.extend(each.name for each in nodes) or 0)])
    cluster.settle()
    assert seen == ["a", "b"]


@pytest.mark.parametrize(("weight", "winner"), [(1, "a"), (2, "b")])
def test_scores_are_weighted_and_summed(cluster, weight, winner):
    plugins = [plugin("A", score=prefers("a", 100)), plugin("B", score=prefers("b", 51))]
    cluster.start(with_plugins(score=only(A=1, B=weight)), plugins=plugins)
    cluster.settle()
    assert cluster.placements() == {"web": winner}


def test_scores_are_normalised_before_they_are_checked(cluster):
    cluster.start(plugins=[plugin("Cost", score=prefers("a", 5000), normalize=lambda costs: 100 - costs // 50)])
    cluster.settle()
    assert cluster.placements() == {"web": "b"}


def test_a_refused_reservation_is_undone_in_reverse_for_every_plugin(cluster):
    calls = []
    plugins = [
        plugin(name, reserve=noting(calls, f"+{name}", reason), unreserve=noting(calls, f"-{name}"))
        for name, reason in [("A", None), ("B", "no licence is free"), ("C", None)]
    ]
    cluster.start(plugins=plugins)
    cluster.settle()
    assert calls == ["+A", "+B", "-C", "-B", "-A"]
    assert cluster.condition("web") == ("Unschedulable", "no licence is free")
    assert not cluster.engine.state.cluster.residents


@pytest.mark.parametrize(
    ("members", "condition"),
    [
        ({"permit": later(lambda *_: "not today")}, ("Unschedulable", "not today")),
        (
            {"permit": lambda *_: asyncio.sleep(5), "permit_timeout_seconds": 0.5},
            ("Unschedulable", "rejected due to timeout after waiting 0.5s at plugin Late"),
        ),
        ({"pre_bind": later(lambda *_: "no disk")}, ("SchedulerError", 'running PreBind plugin "Late": no disk')),
        (
            {"bind": later(lambda *_: False)},
            ("SchedulerError", 'running Bind plugin "Late": every Bind plugin skipped the pod'),
        ),
    ],
)
def test_a_late_refusal_gives_back_the_room_and_the_reservation(cluster, members, condition):
    calls = []
    late = plugin("Late", reserve=noting(calls, "+"), unreserve=noting(calls, "-"), **members)
    binder = only("Late" if "bind" in members else "DefaultBinder")
    cluster.start(with_plugins(multiPoint={"enabled": [{"name": "Late"}]}, bind=binder), plugins=[late])
    cluster.advance(0.9)
    assert calls == ["+", "-"]
    assert cluster.condition("web") == condition
    assert not cluster.engine.state.cluster.residents


def test_the_first_bind_plugin_that_takes_the_pod_is_the_last(cluster):
    async def bind(pod, node_name):
        await cluster.engine.writer.bind(pod, node_name)
        return True

    cluster.start(with_plugins(bind=only("Own", "DefaultBinder")), plugins=[plugin("Own", bind=bind)])
    cluster.settle()
    assert len(cluster.requests()) == len(cluster.placements()) == 1


def test_a_pod_can_be_recalled_until_its_bind_is_sent(cluster):
    cluster.start(plugins=[plugin("Wait", permit=lambda *_: asyncio.sleep(5))])
    cluster.hold("bind")
    uid, recalled = cluster.get("web")["metadata"]["uid"], []
    for seconds in (1, 8):
        cluster.loop.call_later(seconds, lambda: recalled.append(cluster.engine.recall(cluster.engine.resident(uid))))
    cluster.advance(6.5)
    assert cluster.requests() == []
    cluster.advance(2)
    assert recalled == [True, False]
    assert len(cluster.requests("bind")) == 1


def tied_placements(cluster, names, seed):
    cluster.delete(*cluster.all().values(), *cluster.all("Node").values())
    cluster.add(*map(node, names), *(pod(f"p{index}") for index in range(40)))
    cluster.start(with_plugins(score=only()), seed=seed)
    cluster.settle()
    return cluster.placements()


def test_ties_depend_on_the_seed_and_not_on_the_order_in_which_nodes_arrived(cluster):
    first = tied_placements(cluster, "abcdef", seed=1)
    assert tied_placements(cluster, "fcbaed", seed=1) == first
    assert tied_placements(cluster, "abcdef", seed=2) != first


def test_ties_are_shared_evenly(cluster):
    wins = Counter(name for seed in range(10) for name in tied_placements(cluster, "abcd", seed).values())
    assert np.allclose([wins[name] for name in "abcd"], 100, atol=30)
