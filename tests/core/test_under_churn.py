"""What holds after any sequence of changes and faults. No run lasts until the periodic sweep."""

from collections import Counter

import pytest

from e2e.builders import node, pod
from scheduler.cache.view import nominees_ahead_of
from scheduler.core.engine import SWEEP_SECONDS
from scheduler.core.filtering import Verdict
from scheduler.model.pod import parse_pod
from tests.churn import WATCHES, Churn
from tests.generators import KEYS, Dice
from tests.sample_plugins import NO_PREEMPTION, with_args, with_plugins

HARD_DEFAULTS = {
    "defaultingType": "List",
    "defaultConstraints": [{"topologyKey": KEYS[0], "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}],
}


def assert_no_pending_pod_fits(cluster, profile):
    cache = cluster.engine.state.cluster
    for name in cluster.pending():
        pod = parse_pod(cluster.get(name))
        if pod.scheduler_name == "berth" and not pod.finished:
            verdict = Verdict(profile, pod, cluster.engine.nodes, nominees_ahead_of(cache, pod))
            assert not len(verdict.feasible), f"{name} fits, but says: {pod.condition}"
            assert pod.condition.reason == "Unschedulable"


@pytest.mark.parametrize("seed", range(50))
def test_once_the_queue_settles_no_parked_pod_would_fit(cluster, seed):
    points = NO_PREEMPTION if seed < 40 else {}
    cluster.start(with_args("PodTopologySpread", HARD_DEFAULTS if seed % 2 else {}, **points))
    dice, profile = Dice(seed), cluster.profile()
    churn = Churn(cluster, dice, scheduler="berth")
    for step in range(80):
        if step % 10 == 9:
            for _ in range(5):
                churn.disturb_watches()
                churn.step()
                cluster.advance(0.01)
            cluster.release(*dice.sample(WATCHES, len(WATCHES)))
        churn.step()
        cluster.settle()
        assert_no_pending_pod_fits(cluster, profile)
    assert cluster.loop.time() < SWEEP_SECONDS


@pytest.mark.parametrize("seed", range(60))
def test_no_fault_or_order_of_events_overcommits_a_node_or_leaks_its_room(cluster, seed):
    dice, channels, slots = Dice(seed), ["pending", "bound", "bind", "read", "status"], 2
    cluster.start(with_plugins(**NO_PREEMPTION))
    cluster.add(*(node(name, cpu=str(slots)) for name in "ab"))

    def add_or_delete():
        name = f"p{dice.randrange(9)}"
        cluster.delete(name) if cluster.get(name) else cluster.add(pod(name, cpu="1"))

    def fail():
        status, lands_after = dice.choice([(403, None), (409, None), (500, None), (500, 0), (0, 0), (0, 3), (0, 20)])
        cluster.fail_next("bind", status, lands_after=lands_after)
        if dice.random() < 0.3:
            cluster.fail_next("read", 503)

    def stall():
        channel = dice.choice(channels)
        cluster.release(channel) if channel in (*cluster.outlet.gates, *cluster.objects.held) else cluster.hold(channel)

    def relist():
        cluster.relist(dice.choice(channels[:2]))

    for _ in range(100):
        dice.choices([add_or_delete, fail, stall, relist], [5, 2, 3, 1])[0]()
        cluster.advance(dice.choice([0, 0, 0.1, 3]))
        assert max(Counter(cluster.placements().values()).values(), default=0) <= slots
    cluster.release()
    cluster.outlet.faults.clear()
    cluster.advance(30)

    state = cluster.engine.state
    assert cluster.loop.time() < SWEEP_SECONDS
    assert Counter(cluster.placements().values()) <= Counter(a=slots, b=slots)
    assert len(cluster.placements()) == min(len(cluster.all()), 2 * slots)
    assert {each.name: each.node_name for each in cluster.engine.nodes.residents()} == cluster.placements()
    assert {entry.pod.name for entry in state.queue.entries.values()} == cluster.pending()
    assert not state.assumed
    assert not cluster.engine.unanswered
