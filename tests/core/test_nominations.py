"""PostFilter's remedies, and the room that a nomination holds."""

import asyncio

import numpy as np
import pytest

from e2e.builders import ZONE, node, pod, pod_affinity, pod_anti_affinity, pod_term, taint
from scheduler.framework import Change, Rejection, Remedy
from tests.sample_plugins import NO_PREEMPTION, only, plugin, with_plugins


def start_with(cluster, *post_filters, others=()):
    plugins = [
        plugin(f"Post{index}", post_filter=each, wakes_on=Change.NONE) for index, each in enumerate(post_filters)
    ]
    points = {"postFilter": only(*(each.__name__ for each in plugins))}
    points["multiPoint"] = {"enabled": [{"name": each.__name__} for each in others]}
    cluster.start(with_plugins(**points), plugins=[*plugins, *others])


def nominating(*names, **fields):
    return lambda pod, _: Remedy(nominated_node="a", **fields) if pod.name in names else Remedy("waiting")


def nominated(name, node_name, *, scheduler="other", **fields):
    return pod(name, scheduler=scheduler, **fields) | {"status": {"nominatedNodeName": node_name}}


@pytest.fixture
def half_full(cluster):
    """A 2-CPU pod doesn't fit, and a 1-CPU pod does."""
    cluster.add(node("a", cpu="2"), pod("old", cpu="1", node="a"))
    return cluster


def test_candidates_are_the_nodes_where_eviction_could_help(half_full):
    seen = []
    start_with(half_full, lambda _, diagnosis: seen.extend(each.name for each in diagnosis.candidates) or Remedy())
    half_full.add(node("small", cpu="1"), node("tainted", taints=[taint("x")]), pod("big", cpu="2"))
    half_full.add(node("short-of-both", cpu="2", memory="1Mi"), pod("other", cpu="1", node="short-of-both"))
    half_full.update(pod("big", cpu="2", memory="1Gi"))
    half_full.settle()
    assert seen == ["a"]


@pytest.mark.parametrize("helps", [True, False])
def test_a_pre_filter_rejection_is_judged_again_in_a_trial(half_full, helps):
    seen = []

    def alone(_, nodes):
        return Rejection(bool(len(nodes)) and bool(nodes.pods_on(0)), "taken", eviction_helps=helps)

    def trial(_, diagnosis):
        nodes = diagnosis.candidates
        seen.append((diagnosis.reasons(nodes), diagnosis.fits(nodes.without(nodes.residents())).tolist()))
        return Remedy()

    start_with(half_full, trial, others=[plugin("Alone", pre_filter=alone)])
    half_full.add(pod("web"))
    half_full.settle()
    assert seen == [({"taken": 1}, [True]) if helps else ({}, [])]


def test_messages_add_up_until_a_plugin_nominates(half_full):
    start_with(half_full, lambda *_: Remedy("no luck"), lambda *_: Remedy("none here"))
    half_full.add(pod("big", cpu="2"))
    half_full.settle()
    assert half_full.why_pending("big") == "0/1 nodes are available: 1 Insufficient cpu. no luck, none here"
    start_with(half_full, nominating("big"), lambda *_: 1 / 0)
    half_full.settle()
    assert (half_full.condition("big").reason, half_full.nomination("big")) == ("Unschedulable", "a")


@pytest.mark.parametrize(("priority", "fits"), [(4, False), (5, False), (6, True)])
def test_a_nomination_holds_room_against_all_but_higher_priority(half_full, priority, fits):
    start_with(half_full, nominating("big"))
    half_full.hold("status")
    half_full.add(pod("big", cpu="2", priority=5))
    half_full.settle()
    half_full.add(pod("small", cpu="1", priority=priority))
    half_full.settle()
    assert ("small" in half_full.placements()) == fits


@pytest.mark.parametrize("scheduler", ["berth", "other"])
def test_a_nomination_found_at_start_holds_room_until_its_pod_is_deleted(half_full, scheduler):
    start_with(half_full, nominating())
    half_full.add(pod("small", cpu="1"), nominated("big", "a", cpu="2", scheduler=scheduler))
    half_full.settle()
    assert "small" in half_full.pending()
    half_full.delete("big")
    half_full.settle()
    assert not half_full.pending()


@pytest.mark.parametrize(
    "post_filters",
    [[lambda *_: Remedy(nominated_node="")], [lambda *_: Remedy()], []],
    ids=["cleared", "ignored", "off"],
)
def test_a_nomination_that_nothing_stands_behind_gives_up_its_room(half_full, post_filters):
    start_with(half_full, *post_filters)
    half_full.add(pod("small", cpu="1"), nominated("big", "a", cpu="2", scheduler="berth"))
    half_full.settle()
    assert half_full.nomination("big") == ""
    assert half_full.pending() == {"big"}


def test_a_nominee_repels_across_its_zone_but_attracts_only_once_it_lands(cluster):
    cluster.start(with_plugins(**NO_PREEMPTION))
    term = pod_term({"app": "db"}, ZONE)
    cluster.add(*(node(name, labels={ZONE: "one"}) for name in "ab"), nominated("db", "a", labels={"app": "db"}))
    cluster.add(pod("friend", affinity=pod_affinity(term)), pod("foe", affinity=pod_anti_affinity(term)))
    cluster.settle()
    assert not cluster.placements()
    cluster.patch("db", {"spec": {"nodeName": "a"}})
    cluster.settle()
    assert cluster.pending() == {"foe"}


def test_a_pre_filter_rejection_of_the_nodes_that_nominees_left_is_counted_as_such(cluster):
    def company(_, nodes):
        return Rejection(np.array([not nodes.pods_on(index) for index in range(len(nodes))]), "were empty")

    start_with(cluster, others=[plugin("Company", pre_filter=company)])
    cluster.add(node("a"), node("b", cpu="1"), nominated("x", "a"), nominated("y", "b", cpu="1"), pod("web", cpu="1"))
    cluster.settle()
    assert cluster.why_pending("web") == "0/2 nodes are available: 1 Insufficient cpu, 1 were empty."


@pytest.mark.parametrize(("cpu", "winner"), [("1", "a"), ("2", "empty")])
def test_the_nominated_node_is_tried_first(half_full, cpu, winner):
    half_full.add(node("empty", cpu="64"), nominated("web", "a", cpu=cpu, scheduler="berth"))
    half_full.settle()
    assert half_full.placements()["web"] == winner
    assert not half_full.engine.state.cluster.nominees


def test_a_new_nomination_ends_those_of_lower_priority_on_its_node(half_full):
    start_with(half_full, nominating("high"))
    half_full.add(
        *(nominated(name, "a", cpu="2", priority=p, scheduler="berth") for name, p in [("low", 1), ("peer", 2)])
    )
    half_full.settle()
    half_full.add(pod("high", cpu="2", priority=2))
    half_full.settle()
    assert [half_full.nomination(name) for name in ("low", "peer", "high")] == ["", "a", "a"]


@pytest.mark.parametrize("node_name", ["a", None])
def test_an_action_runs_once_the_status_is_written(half_full, node_name):
    seen = []

    async def action(written):
        seen.append((await written, half_full.nomination("big")))

    start_with(half_full, lambda *_: Remedy(nominated_node=node_name, action=action))
    half_full.add(pod("big", cpu="2"))
    half_full.settle()
    assert seen == [(True, node_name or "")]


def test_an_action_that_fails_has_the_pod_tried_again_after_its_backoff(half_full):
    async def action(written):
        await written
        await half_full.engine.writer.delete(next(iter(half_full.engine.nodes.residents())))

    start_with(half_full, nominating("big", action=action))
    half_full.add(pod("big", cpu="2"))
    half_full.fail_next("delete", 500)
    half_full.advance(0.9)
    assert not half_full.terminating()
    half_full.advance(0.2)
    assert half_full.terminating() == {"old"}


@pytest.mark.parametrize("seconds", [30, 0])
def test_a_remedy_can_ask_for_a_retry_without_any_change(half_full, seconds):
    remedies = iter([Remedy(retry_seconds=seconds), Remedy()])
    start_with(half_full, lambda *_: next(remedies))
    half_full.add(pod("big", cpu="2"))
    half_full.advance(29)
    assert len(half_full.events("big")) == (1 if seconds else 2)
    half_full.advance(60)
    assert len(half_full.events("big")) == 2


def test_room_freed_during_a_pod_s_own_attempt_wakes_it(cluster):
    def recall(pod, diagnosis):
        for victim in list(diagnosis.candidates.residents()):
            cluster.engine.recall(victim)
        return Remedy(nominated_node="a") if pod.name == "high" else Remedy()

    wait = plugin("Wait", permit=lambda pod, _: asyncio.sleep(100 if pod.name == "low" else 0))
    start_with(cluster, recall, others=[wait])
    cluster.add(node("a", cpu="1"), pod("low", cpu="1"))
    cluster.settle()
    cluster.add(pod("high", cpu="1", priority=1))
    cluster.settle()
    assert cluster.placements() == {"high": "a"}


def test_a_new_leader_honours_the_nominations_written_while_it_stood_by(half_full):
    start_with(half_full, nominating())
    half_full.engine.may_schedule.clear()
    half_full.add(pod("small", cpu="1"), pod("big", cpu="2"))
    half_full.settle()
    half_full.patch("big", {"status": {"nominatedNodeName": "a"}})
    half_full.settle()
    half_full.engine.state.take_over()
    half_full.engine.may_schedule.set()
    half_full.settle()
    assert half_full.pending() == {"small", "big"}


@pytest.mark.parametrize(
    ("remedy", "attempts"), [(Remedy("later"), 2), (Remedy("never", awaits_changes=False), 1), (Remedy(), 1)]
)
def test_a_post_filter_plugin_wakes_only_the_pods_that_it_awaits_a_change_for(half_full, remedy, attempts):
    post = plugin("Post", post_filter=lambda *_: remedy, wakes_on=Change.NODE_LABELS)
    half_full.start(with_plugins(postFilter=only("Post")), plugins=[post])
    half_full.add(pod("big", cpu="2"))
    half_full.settle()
    half_full.update(node("a", cpu="2", labels={"new": "label"}))
    half_full.settle()
    assert len(half_full.events("big")) == attempts


def test_a_nominee_that_is_placed_counts_once(cluster):
    cluster.add(node("a", cpu="2"), nominated("first", "a", cpu="1", scheduler="berth"), pod("second", cpu="1"))
    cluster.hold("bind")
    cluster.settle()
    assert len(cluster.requests("bind")) == 2


def test_withdrawing_a_nomination_is_news_even_before_the_watch_has_shown_it(cluster, monkeypatch):
    cluster.add(node("a", cpu="1"), pod("web", cpu="2"))
    cluster.settle()
    state, reported = cluster.engine.state, []
    monkeypatch.setattr(cluster.outlet, "report", lambda pod, status: reported.append((pod, status)))
    (entry,) = state.queue.entries.values()
    for node_name in ("a", ""):
        state.set_status(entry, entry.status._replace(nominated_node=node_name))
    assert [(pod.nominated_node, status.nominated_node) for pod, status in reported] == [("", "a"), ("a", "")]
