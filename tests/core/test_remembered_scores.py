"""Scores that are kept between like pods equal those that a new profile computes."""

import numpy as np
import pytest

from e2e.builders import node, pod
from plugins.node_resources_fit import NodeResourcesFit
from scheduler.core.scoring import score_nodes
from scheduler.model.pod import parse_pod
from tests.churn import Churn
from tests.generators import NODES, Dice
from tests.sample_plugins import only, with_plugins


def scores(profile, pod, nodes):
    return {name: np.broadcast_to(each, len(nodes)).tolist() for name, each in score_nodes(profile, pod, nodes).items()}


@pytest.mark.parametrize("seed", range(5))
def test_remembered_scores_are_never_stale(cluster, seed):
    dice, seasoned = Dice(seed), cluster.profile()
    churn = Churn(cluster, dice, scheduler="other")
    pods = [parse_pod(dice.pod("new") | {"metadata": {"name": "new", "uid": "new"}}) for _ in range(4)]
    for _ in range(100):
        churn.step()
        cluster.settle()
        new, everywhere = dice.choice(pods), cluster.engine.nodes
        if len(nodes := dice.choice([everywhere, everywhere.named(dice.sample(NODES, 4))])):
            assert scores(seasoned, new, nodes) == scores(cluster.profile(), new, nodes)
    assert any(seasoned.score_memories.values())


class Reversed(NodeResourcesFit):
    def normalize(self, scores):
        return scores.max() - scores


class ByLabel(NodeResourcesFit):
    def score(self, pod, nodes):
        return nodes.has_name([pod.labels["wish"]]) * 100


@pytest.mark.parametrize(("subclass", "wishes"), [(Reversed, "aaaa"), (ByLabel, "aabb")])
def test_a_subclass_is_not_overruled_by_the_key_that_it_inherits(cluster, subclass, wishes):
    cluster.start(with_plugins(score=only(subclass.__name__)), plugins=[subclass])
    cluster.add(node("a", cpu="8"), node("b", cpu="8"), node("c", cpu="64"), pod("old", cpu="1", node="a"))
    cluster.add(*(pod(f"p{index}", cpu="1", labels={"wish": wish}) for index, wish in enumerate(wishes)))
    cluster.settle()
    assert "".join(cluster.placements()[f"p{index}"] for index in range(4)) == wishes
