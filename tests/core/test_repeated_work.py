"""What is kept from one attempt for the next equals what would be worked out afresh."""

import numpy as np
import pytest

from e2e.builders import ZONE, configuration, node, pod, pod_anti_affinity, pod_term, profile, taint
from scheduler.cache.view import NodeView, nominees_ahead_of
from scheduler.core.filtering import Verdict
from scheduler.core.scoring import score_nodes
from scheduler.framework import Rejection
from scheduler.model.pod import parse_pod
from tests.cache.test_against_scratch import from_scratch
from tests.calls import calls_in_scheduler
from tests.churn import Churn
from tests.generators import Dice
from tests.sample_plugins import plugin


def judgement(profile, pod, cache):
    verdict = Verdict(profile, pod, NodeView(cache), nominees_ahead_of(cache, pod))
    names = [each.name for each in verdict.feasible]
    scores = score_nodes(profile, pod, verdict.feasible) if names else {}
    by_name = {key: dict(zip(names, np.broadcast_to(each, len(names)), strict=True)) for key, each in scores.items()}
    return verdict.message(), {each.name for each in verdict.candidates()}, set(names), by_name


@pytest.mark.parametrize("seed", range(8))
def test_a_judgement_equals_that_of_a_new_profile_on_a_new_cache(cluster, seed):
    dice, seasoned, cache = Dice(seed), cluster.profile(), cluster.engine.state.cluster
    churn = Churn(cluster, dice, scheduler="other")
    pods = [parse_pod(dice.pod("new") | {"metadata": {"name": "new", "uid": "new"}}) for _ in range(4)]
    for _ in range(40):
        churn.step()
        cluster.settle()
        for new in dice.sample(pods, 3):
            expected = judgement(cluster.profile(), new, from_scratch(cluster))
            assert [judgement(seasoned, new, cache) for _ in range(2)] == [expected] * 2


@pytest.mark.parametrize("strategy", ["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"])
def test_a_node_has_the_same_resource_scores_alone_as_among_others(cluster, strategy):
    dice, names = Dice(0), ["cpu", "memory", "example.com/gpu", "ephemeral-storage"]
    shape = {"shape": [{"utilization": 20, "score": 0}, {"utilization": 90, "score": 7}]}
    scoring = {"type": strategy, "resources": [{"name": name, "weight": len(name)} for name in names]}
    arguments = {
        "NodeResourcesFit": {"scoringStrategy": scoring | {"requestedToCapacityRatio": shape}},
        "NodeResourcesBalancedAllocation": {"resources": [{"name": name} for name in names]},
    }
    cluster.start(configuration(profile(pluginConfig=[{"name": name, "args": a} for name, a in arguments.items()])))

    def amounts(most):
        return {name: str(dice.choice([0, dice.randrange(most), dice.randrange(most)])) for name in names}

    for index in range(60):
        cluster.add(node(f"n{index}", resources=amounts(99)), pod(f"p{index}", resources=amounts(40), node=f"n{index}"))
    cluster.settle()
    nodes = cluster.engine.nodes
    for name in [*arguments] * 4:
        new = parse_pod(pod("new", resources=amounts(30)) | {"metadata": {"name": "new", "uid": "new"}})
        score = cluster.engine.profiles["berth"].plugins[name].score
        alone = [np.ravel(score(new, nodes.named([each.name])))[0] for each in nodes]
        assert alone == np.broadcast_to(score(new, nodes), len(nodes)).tolist()


def test_replicas_that_fit_nowhere_share_the_work_of_finding_that_out(cluster):
    cluster.add(
        node("a"),
        node("b", taints=[taint("x")]),
        pod("old", cpu="1", node="a"),
        pod("top", cpu="2", node="a", priority=9),
    )

    def work(prefix, cpu):
        cluster.add(*(pod(f"{prefix}{index}", cpu=cpu(index), priority=1) for index in range(40)))
        return calls_in_scheduler(cluster.settle)

    assert work("like", lambda _: "3") < 0.6 * work("unlike", lambda index: f"{3001 + index}m")
    assert len({cluster.condition(name) for name in cluster.pending()}) == 1


def test_a_replica_wakes_on_what_stood_in_the_way_of_the_first_ones_preemption(cluster):
    cluster.add(*(node(name, labels={ZONE: "z"}, pods=pods) for name, pods in ["a1", "b0"]))
    cluster.add(pod("old", node="a"), pod("rival", node="b", labels={"app": "db"}, priority=9))
    cluster.add(*(pod(name, priority=1, affinity=pod_anti_affinity(pod_term({"app": "db"}, ZONE))) for name in "xy"))
    cluster.settle()
    cluster.delete("x")
    cluster.update(pod("rival", priority=9))
    cluster.settle()
    assert cluster.nomination("y") == "a"


def test_a_filter_that_is_not_built_in_is_asked_about_every_pod(cluster):
    by_name = plugin("ByName", filter=lambda pod, _: [Rejection(pod.name == "first", "disliked the name")])
    cluster.start(plugins=[by_name])
    cluster.add(node("a"), pod("first"), pod("second"))
    cluster.settle()
    assert cluster.placements() == {"second": "a"}
