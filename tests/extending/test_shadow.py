import asyncio
from contextlib import closing
from random import Random

import pytest
from prometheus_client import CollectorRegistry

from e2e import builders as b
from scheduler.config.load import parse_config
from scheduler.core.shadow import Shadow
from scheduler.framework import POD, node_filter, plugin_class
from scheduler.kube import shadow_feed
from scheduler.kube.shadow_feed import Feed, Update
from scheduler.model.kinds import NODE
from scheduler.offline.virtual_time import VirtualTimeLoop
from tests.harness import registry

WEB = {"app": "web"}
SPREAD = {"labels": WEB, "topologySpreadConstraints": [b.spread(WEB, b.HOSTNAME)]}


def pod(name, scheduler="other", **arguments):
    raw = b.pod(name, scheduler=scheduler, **arguments)
    raw["metadata"]["uid"] = name
    return POD.parse(raw)


class Story:
    def __init__(self, *nodes, plugins=()):
        profile = b.profile(plugins={"multiPoint": {"enabled": [{"name": each.__name__} for each in plugins]}})
        self.metrics = CollectorRegistry()
        config = parse_config(b.configuration(profile), registry(*plugins))
        self.shadow = Shadow(config, "other", clock=float, random=Random(0), registry=self.metrics)
        for raw in nodes:
            self.shadow.engine.state.set_object(NODE, ("", raw["metadata"]["name"]), NODE.parse(raw))

    def see(self, pod, *, in_order=True, upcoming=()):
        return self.shadow.set_pod(pod.uid, pod, in_order=in_order, upcoming=upcoming)

    def bind(self, pod, node_name, **options):
        self.see(pod)
        return self.see(pod._replace(node_name=node_name), **options)


def test_each_bind_is_judged_against_the_state_just_before():
    story = Story(b.node("a", cpu="2"), b.node("b", cpu="2"))
    assert story.bind(pod("first", cpu="1"), "a")[:2] == ("preferred", "a")
    second = story.bind(pod("second", cpu="1"), "a")
    assert second[:2] == ("allowed", "b")
    assert second.score_gaps["NodeResourcesFit"] > 0
    third = story.bind(pod("third", cpu="1"), "a")
    assert third[:2] == ("rejected", "b")
    assert third.reasons["NodeResourcesFit"].startswith("Insufficient cpu (short by 1")
    assert story.metrics.get_sample_value("berth_shadow_rejections_total", {"plugin": "NodeResourcesFit"}) == 1
    assert story.metrics.get_sample_value("berth_shadow_score_gap_sum") == sum(second.score_gaps.values())
    for uid in ("second", "third"):
        story.shadow.set_pod(uid, None, in_order=True)
    assert story.bind(pod("fourth", cpu="1"), "a").result == "allowed"


def test_only_that_schedulers_binds_are_judged_but_every_pod_counts():
    story = Story(b.node("a", cpu="3"))
    assert story.bind(pod("another-schedulers", "third", cpu="1"), "a") is None
    assert story.see(pod("created-there", cpu="1", node="a")) is None
    assert story.bind(pod("theirs", cpu="1"), "a").result == "preferred"
    assert story.see(pod("theirs", cpu="1", node="a")) is None
    assert story.bind(pod("one-more", cpu="1"), "a")[:2] == ("rejected", "")


def test_a_nominee_holds_room_and_is_expected_on_its_node():
    story = Story(b.node("a", cpu="2"), b.node("b", cpu="64"))
    nominee = pod("nominee", cpu="2", priority=5)._replace(nominated_node="a")
    story.see(nominee)
    assert story.bind(pod("thief", cpu="1"), "a").result == "rejected"
    story.shadow.set_pod("thief", None, in_order=True)
    assert story.bind(nominee, "a").result == "preferred"


def test_binds_that_land_out_of_order_are_not_called_rejected():
    story = Story(b.node("a"), b.node("b"))
    story.bind(pod("first", **SPREAD), "a")
    story.see(overtaken := pod("second", **SPREAD))
    late = overtaken._replace(node_name="b")
    assert story.bind(pod("third", **SPREAD), "a", upcoming=[late]).result == "concurrent"
    assert story.see(late).result == "preferred"
    unborn = pod("created-later", node="b", **SPREAD)
    assert story.bind(pod("fourth", **SPREAD), "a", upcoming=[unborn]).result == "rejected"


def test_what_can_not_be_judged_says_so():
    faulty = plugin_class(node_filter(name="Faulty")(lambda pod, node: pod.labels["absent"]))
    story = Story(b.node("a"), plugins=[faulty])
    assert story.bind(pod("p"), "a").result == "error"
    assert story.bind(pod("q", resourceClaims=[{"name": "gpu"}]), "a").result == "unsupported"
    assert story.bind(pod("r"), "a", in_order=False).result == "missed"
    assert Story().bind(pod("s"), "gone").reasons == {"": "the node doesn't exist"}


@pytest.mark.parametrize("seed", range(5))
def test_the_feed_restores_the_order_of_lagging_watches(seed):
    random, applied = Random(seed), []
    feed = Feed(lambda update: applied.append(update.version))
    with closing(VirtualTimeLoop()) as loop:
        for version in range(300):
            lag = random.uniform(0, 0.9 * shadow_feed.WAIT_SECONDS)
            loop.call_later(version / 50 + lag, feed.put, Update(version, NODE, None, None))
        with pytest.raises(TimeoutError):
            loop.run_until_complete(asyncio.wait_for(feed.run(), 6 + 2 * shadow_feed.WAIT_SECONDS))
    assert applied == list(range(300))


def test_the_feed_is_bounded(monkeypatch):
    monkeypatch.setattr(shadow_feed, "MAX_WAITING", 3)
    applied = []

    async def flood():
        feed = Feed(lambda update: applied.append(update.version))
        for version in (2, 1, 3, 5, 4):
            feed.put(Update(version, NODE, None, None))

    asyncio.run(flood())
    assert applied == [1, 2]
