"""Scores that are kept between like pods equal those that a new profile computes."""

import numpy as np
import pytest

from scheduler.core.scoring import score_nodes
from scheduler.model.pod import parse_pod
from tests.churn import Churn
from tests.generators import NODES, Dice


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
        pod, everywhere = dice.choice(pods), cluster.engine.nodes
        if len(nodes := dice.choice([everywhere, everywhere.named(dice.sample(NODES, 4))])):
            assert scores(seasoned, pod, nodes) == scores(cluster.profile(), pod, nodes)
    assert any(seasoned.score_memories.values())
