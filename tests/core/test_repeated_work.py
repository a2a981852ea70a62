"""What is kept from one attempt for the next equals what would be worked out afresh."""

from contextlib import closing
from random import Random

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
from tests.harness import Cluster
from tests.objects import name_of
from tests.preemption.pods import configured
from tests.preemption.test_properties import preemptor, scene
from tests.sample_plugins import plugin


def judgement(profile, pod, cache):
    verdict = Verdict(profile, pod, NodeView(cache), nominees_ahead_of(cache, pod))
    names = [each.name for each in verdict.feasible]
    scores = score_nodes(profile, pod, verdict.feasible) if names else {}
    by_name = {key: dict(zip(names, np.broadcast_to(each, len(names)), strict=True)) for key, each in scores.items()}
    return verdict.message(), {each.name for each in verdict.candidates()}, set(names), by_name


@pytest.mark.parametrize("seed", range(8))
def test_a_judgement_equals_that_of_a_new_profile_on_a_new_cache(cluster, seed, monkeypatch):
    if seed % 2:  # so few that they are dropped in the middle of a judgement
        monkeypatch.setattr("scheduler.cache.derived.MAX_KEPT", 4 * seed)
    dice, seasoned, cache = Dice(seed), cluster.profile(), cluster.engine.state.cluster
    churn = Churn(cluster, dice, scheduler="other")
    pods = [parse_pod(dice.pod("new") | {"metadata": {"name": "new", "uid": "new"}}) for _ in range(4)]
    for step in range(40):
        churn.step()
        cluster.settle()
        if step % 8 == 7:
            cache.sweep()
        for new in dice.sample(pods, 3):
            expected = judgement(cluster.profile(), new, from_scratch(cluster))
            assert [judgement(seasoned, new, cache) for _ in range(2)] == [expected] * 2


def course_of_replicas(seed, *, shares_verdicts):
    """Two sets of replicas try to preempt, while the pods in their way come to an end one by one."""
    random, course = Random(seed), []
    nodes, residents, budgets = scene(random)
    replicas = [preemptor(Random(f"{seed} {name[0]}"), name) for name in ("a1", "a2", "a3", "b1", "b2", "b3")]
    with closing(Cluster()) as cluster:
        cluster.start(configured(budgetPolicy=random.choice(["BestEffort", "Strict"])))
        if not shares_verdicts:
            cluster.engine.profiles["berth"].refusals = None
        cluster.add(*nodes, *residents, *budgets, *replicas)
        for leaving in random.sample(residents, 2):
            cluster.advance(11)
            cluster.finish_deletions()
            if cluster.get(name_of(leaving)):
                cluster.delete(leaving)
            cluster.advance(11)
            waiting = {name: (cluster.condition(name), cluster.nomination(name)) for name in cluster.pending()}
            course.append((waiting, cluster.placements(), cluster.terminating()))
    return course


def test_replicas_preempt_and_wait_as_if_each_were_judged_by_itself():
    for seed in range(25):
        assert course_of_replicas(seed, shares_verdicts=True) == course_of_replicas(seed, shares_verdicts=False), seed


def test_a_refusal_ends_with_a_change_to_an_object_that_is_neither_node_nor_pod(cluster):
    term = pod_term({"app": "db"}, ZONE) | {"namespaceSelector": {"matchLabels": {"team": "x"}}}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "default"}}
    cluster.add(namespace | {"metadata": {"name": "default", "labels": {"team": "x"}}}, node("a", labels={ZONE: "z"}))
    cluster.add(pod("db", node="a", labels={"app": "db"}), pod("new", affinity=pod_anti_affinity(term)))
    cluster.settle()
    assert cluster.pending() == {"new"}
    cluster.update(namespace)
    cluster.settle()
    assert not cluster.pending()


def test_a_nominee_whose_priority_changes_hides_no_victim(cluster):
    """The stand-in for a gang's gap keeps its UID when the gap passes to a member of another priority."""
    cluster.add(node("a", cpu="1"), pod("victim", cpu="1", node="a", priority=1))
    cluster.settle()
    cache, held = cluster.engine.state.cluster, parse_pod(pod("held") | {"metadata": {"name": "held", "uid": "held"}})
    for priority in (9, 1):
        cache.set_nominee(held._replace(priority=priority), "a")
    cache.remove_nominee("held")
    cluster.add(pod("new", cpu="1", priority=5))
    cluster.settle()
    assert cluster.terminating() == {"victim"}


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
