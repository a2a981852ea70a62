"""Watches that drop, fall silent, expire or end in an error."""

import asyncio
import json
import time

import pytest
from aiohttp import web

from e2e.builders import node, pod
from e2e.chaos import proxy as p
from e2e.chaos.burst import open_node, plain_pod
from e2e.chaos.probes import metric, not_ready, wait_not_ready, wait_ready
from e2e.waiting import wait_until

slow = pytest.mark.slow
bound_watch, pending_watch = p.both(p.watches, p.bound_pods), p.both(p.watches, p.pending_pods)


def delete_some(cluster):
    """Three bound pods and three pending ones."""
    plain = {name: where for name, where in cluster.placements(pending=True).items() if name.startswith("plain")}
    bound, pending = [name for name in plain if plain[name]], [name for name in plain if not plain[name]]
    for name in (*bound[:3], *pending[-3:]):
        cluster.api.delete("Pod", name, gracePeriodSeconds=0)


@pytest.mark.parametrize(
    "on_return",
    [
        pytest.param(None, id="dropped", marks=slow),
        pytest.param(p.expire, id="expired"),
        pytest.param(p.answer(410), id="refused as expired", marks=slow),
        pytest.param(p.answer(504), id="refused as too new", marks=slow),
        pytest.param(p.error_event(500), id="error event"),
    ],
)
def test_deletions_while_the_watches_are_down(cluster, proxy, start, burst, on_return):
    berth = start()
    with burst.halfway():
        outage = proxy.inject(p.watches, p.drop)
        proxy.cut(p.watches)
        wait_not_ready(berth, "unscheduled pods: can't reach")
        assert berth.http_get("/livez")[0] == 200
        assert metric(berth, "berth_watch_stale_seconds", resource="unscheduled pods") > 0
        delete_some(cluster)
    faults = [proxy.inject(picks, on_return, times=1) for picks in (bound_watch, pending_watch) if on_return]
    outage.lift()
    burst.check(berth)
    assert all(fault.hits for fault in faults)


def test_pod_that_a_status_write_finds_gone_leaves_the_queue(cluster, proxy, start):
    cluster.add(node("a"), pod("ghost", cpu="9"), wait=False)
    berth = start()
    cluster.wait_pending("ghost")
    proxy.silence(pending_watch)
    cluster.api.delete("Pod", "ghost", gracePeriodSeconds=0)
    cluster.add(node("b"), wait=False)
    wait_until(lambda: metric(berth, "scheduler_pending_pods") == 0, what="the ghost to go", timeout=6)


def test_namesake_on_another_node_is_found_by_a_relist(cluster, proxy, start):
    cluster.add(node("a"), node("b"), pod("web", cpu="4", node="a"), pod("ghost", cpu="9"), wait=False)
    berth = start()
    cluster.wait_pending("ghost")
    with proxy.inject(p.watches, p.drop):
        proxy.cut(p.watches)
        for name in ("web", "ghost"):
            cluster.api.delete("Pod", name, gracePeriodSeconds=0)
        cluster.add(pod("web", cpu="4", node="b"), pod("one", cpu="4"), pod("two", cpu="4"))
        for picks in (bound_watch, pending_watch):
            proxy.inject(picks, p.expire, times=1)
    assert cluster.wait_decided(3, timeout=15) == {"web": "b", "one": "a"}
    assert metric(berth, "scheduler_pending_pods") == 1


def test_nothing_is_bound_until_a_resumed_watch_has_replayed(cluster, proxy, start):
    async def say_nothing(exchange, _):
        exchange.silent = True

    cluster.add(node("a"), wait=False)
    berth = start()
    with proxy.inject(bound_watch, p.drop) as outage:
        proxy.cut(bound_watch)
        wait_not_ready(berth, "pods: can't reach")
        cluster.add(pod("theirs", cpu="4", node="a"), pod("ours", cpu="4"))
        outage.wait_hit(outage.hits + 2)
        mute = proxy.inject(bound_watch, say_nothing)
    mute.wait_hit()
    accepted_at = time.monotonic()
    wait_until(lambda: not not_ready(berth) or time.monotonic() > accepted_at + 1, what="a second")
    assert not_ready(berth)
    mute.lift()
    proxy.cut(bound_watch)
    cluster.wait_pending("ours", "Insufficient cpu", timeout=10)


@pytest.mark.parametrize("picks", [p.watches, pytest.param(pending_watch, marks=slow)], ids=["all", "unscheduled"])
def test_own_binds_give_a_silent_watch_away(cluster, proxy, start, burst, picks):
    berth = start()
    with burst.halfway():
        proxy.silence(picks)
        delete_some(cluster)
        cluster.add(open_node("late"), plain_pod("theirs", node="late"), wait=False)
    # The watches' own time limit is 20 s.
    wait_until(lambda: "Watch is down" in berth.log(), what="the silence to be noticed", timeout=8)
    burst.check(berth)


@slow
def test_silent_watches_of_an_idle_scheduler_time_out(cluster, proxy, start):
    start()
    proxy.silence(p.watches)
    cluster.add(node("a"), pod("web"), wait=False)
    assert cluster.wait_bound("web", timeout=30) == "a"


@slow
def test_expired_continue_token_starts_the_list_again(cluster, proxy, start):
    gated = [pod(f"gated-{i}", schedulingGates=[{"name": "example.com/wait"}]) for i in range(501)]
    cluster.api.create_all(gated)
    cluster.add(node("a"), pod("web"), wait=False)
    expired = proxy.inject(lambda exchange: "continue" in exchange.query, p.answer(410), times=2)
    berth = start()
    assert cluster.wait_bound("web") == "a"
    assert (expired.hits, metric(berth, "scheduler_pending_pods", queue="gated")) == (2, 501)


@slow
@pytest.mark.parametrize(
    "gateway",
    [p.answer(404, text="404 page not found"), p.answer(200, text="<html>\n"), p.answer(200, text='{"ok": 1}\n')],
    ids=["404", "html", "json"],
)
def test_a_gateway_that_answers_in_the_servers_place(proxy, start, burst, gateway):
    berth = start()
    with burst.halfway():
        outage = proxy.inject(lambda exchange: exchange.request.method == "GET", gateway)
        proxy.inject(p.binds, p.answer(404, text="404 page not found"), times=5)
        proxy.cut(p.watches)
    with outage:
        outage.wait_hit(60)
        wait_not_ready(berth, "nodes: ")
    wait_ready(berth)
    burst.check(berth)


def test_a_gateways_404_does_not_empty_a_kind(proxy, start):
    def budgets(exchange):
        return exchange.request.path.endswith("/poddisruptionbudgets")

    berth = start()
    with proxy.inject(budgets, p.answer(404, text="404 page not found")) as outage:
        proxy.cut(budgets)
        outage.wait_hit(4)
        assert "poddisruptionbudgets: 404" in not_ready(berth)
    wait_ready(berth)


@slow
def test_throttled_watch_waits_for_retry_after(proxy, start):
    berth = start()
    throttle = proxy.inject(bound_watch, p.answer(429, headers={"Retry-After": "1"}), times=2)
    cut_at = time.monotonic()
    proxy.cut(bound_watch)
    throttle.wait_hit(2)
    wait_ready(berth)
    first, second, *_ = proxy.seen(bound_watch, since=cut_at)
    assert second.at - first.at > 0.99


@slow
@pytest.mark.parametrize("step", [0, 1], ids=["stuck", "lagging"])
def test_pods_are_listed_again_if_no_watch_shows_a_bind(cluster, proxy, start, step):
    async def send_only_bookmarks(exchange, _):
        await (response := web.StreamResponse()).prepare(exchange.request)
        for tick in range(10 * int(exchange.query["timeoutSeconds"])):
            # Leading zeros make a version differ from the last without passing any change.
            metadata = {"resourceVersion": "0" * step * tick + exchange.query["resourceVersion"]}
            await response.write(json.dumps({"type": "BOOKMARK", "object": {"metadata": metadata}}).encode() + b"\n")
            await asyncio.sleep(0.1)
        return response

    cluster.add(node("a"), node("b", cpu="1"), wait=False)
    proxy.inject(bound_watch, send_only_bookmarks)
    berth = start()
    cluster.add(pod("theirs", cpu="1", node="b"), pod("ours", cpu="4"))
    wait_until(lambda: metric(berth, "scheduler_cache_size", type="pods") == 2, what="a new list", timeout=30)
    assert metric(berth, "scheduler_cache_size", type="assumed_pods") == 0
    cluster.add(pod("late", cpu="1"))
    cluster.wait_pending("late", "Insufficient cpu", timeout=15)


def test_pods_with_the_longest_names_come_and_go(cluster, start):
    """Their UIDs lie beyond the head of an event."""
    berth = start()
    cluster.add(node("a"), wait=False)
    long = pod("x" * 253, cpu="9")
    long["metadata"]["generateName"] = "y" * 253
    cluster.add(long)
    cluster.wait_pending("x" * 253)
    cluster.api.delete("Pod", "x" * 253, gracePeriodSeconds=0)
    wait_until(lambda: metric(berth, "scheduler_pending_pods") == 0, what="the pod to leave the queue", timeout=6)
