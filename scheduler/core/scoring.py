"""PreScore and Score: the best of the nodes that fit."""

from random import Random

import numpy as np

from scheduler.cache.view import NodeView
from scheduler.core.profile import PluginError, Profile
from scheduler.framework import MAX_SCORE, SKIP, Plugin, ScorePlugin, Scores
from scheduler.model.node import Node
from scheduler.model.pod import Pod


def score_nodes(profile: Profile, pod: Pod, nodes: NodeView) -> dict[str, Scores]:
    """Each plugin's weighted scores. A plugin that skips the pod has none."""
    skipped: set[Plugin] = set()
    for preparer in profile.pre_score:
        try:
            if preparer.pre_score(pod, nodes) is SKIP:
                skipped.add(preparer)
        except Exception as error:
            raise PluginError("PreScore", preparer, error) from error
    weighted: dict[str, Scores] = {}
    for plugin, weight in profile.score:
        if plugin not in skipped:
            try:
                scores = _checked_scores(plugin, pod, nodes)
            except Exception as error:
                raise PluginError("Score", plugin, error) from error
            weighted[plugin.name] = scores if weight == 1 else scores * weight
    return weighted


def _checked_scores(plugin: ScorePlugin, pod: Pod, nodes: NodeView) -> Scores:
    scores = plugin.score(pod, nodes)
    if isinstance(scores, int):
        valid = 0 <= scores <= MAX_SCORE
    else:
        scores = np.asarray(plugin.normalize(scores), np.int64)
        # Read as unsigned, a negative score is a huge one.
        valid = scores.shape == (len(nodes),) and scores.view(np.uint64).max() <= MAX_SCORE
    if not valid:
        raise ValueError(f"each node needs one score from 0 to {MAX_SCORE}")
    return scores


def best_node(nodes: NodeView, scores: dict[str, Scores], random: Random) -> Node:
    """A tie is broken by one random draw and the nodes' names, so the order in which they arrived plays no part."""
    total = np.zeros(len(nodes), np.int64)
    for each in scores.values():
        if not isinstance(each, int):
            total += each
    best = (total == total.max()).nonzero()[0]
    if len(best) == 1:
        return nodes[int(best[0])]
    scrambled = nodes.name_hashes[best] * (random.getrandbits(63) | 1)
    return nodes[int(best[scrambled.argmin()])]
