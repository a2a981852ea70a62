"""PreScore and Score: the best of the nodes that fit."""

from collections.abc import Hashable
from functools import cache
from random import Random

import numpy as np

from scheduler.cache.columns import highest
from scheduler.cache.view import NodeMemory, NodeView
from scheduler.core.profile import PluginError, Profile
from scheduler.framework import MAX_SCORE, SKIP, Plugin, ScorePlugin, Scores
from scheduler.model.node import Node
from scheduler.model.pod import Pod

# Each takes 16 bytes a node.
MAX_MEMORIES = 128


def score_nodes(profile: Profile, pod: Pod, nodes: NodeView) -> dict[str, Scores]:
    """Each plugin's weighted scores. A plugin that skips the pod has none."""
    skipped: set[Plugin] = set()
    for preparer in profile.timed("PreScore", profile.pre_score):
        try:
            if preparer.pre_score(pod, nodes) is SKIP:
                skipped.add(preparer)
        except (Exception, SystemExit) as error:
            raise PluginError("PreScore", preparer, error) from error
    weighted: dict[str, Scores] = {}
    for plugin, weight in profile.timed("Score", profile.score):
        if plugin not in skipped:
            try:
                weighted[plugin.name] = _weighted_scores(profile, plugin, weight, pod, nodes)
            except (Exception, SystemExit) as error:
                raise PluginError("Score", plugin, error) from error
    return weighted


def _weighted_scores(profile: Profile, plugin: ScorePlugin, weight: int, pod: Pod, nodes: NodeView) -> Scores:
    key = plugin.score_key(pod) if _may_be_remembered(type(plugin)) else None

    def compute(nodes: NodeView) -> Scores:
        scores = plugin.score(pod, nodes)
        if isinstance(scores, int):
            valid = 0 <= scores <= MAX_SCORE
        else:
            scores = np.asarray(plugin.normalize(scores), np.int64)
            # Read as unsigned, a negative score is a huge one.
            valid = scores.shape == (len(nodes),) and highest(scores.view(np.uint64)) <= MAX_SCORE
        if not valid:
            raise ValueError(f"each node needs one score from 0 to {MAX_SCORE}")
        return scores if weight == 1 else scores * weight

    memory = None if key is None else _memory(profile, (plugin, key))
    return compute(nodes) if memory is None else nodes.remembered(memory, compute)


@cache
def _may_be_remembered(plugin: type[ScorePlugin]) -> bool:
    """A key says nothing of a `score` that a subclass has replaced, and a normalised score depends on other nodes."""
    nearest = next(vars(base) for base in plugin.__mro__ if vars(base).keys() & {"score", "score_key"})
    return "score_key" in nearest and plugin.normalize is ScorePlugin.normalize


def _memory(profile: Profile, key: Hashable) -> NodeMemory | None:
    """None the first time, so that pods that are all different pay nothing for it."""
    memories = profile.score_memories
    known = memories.pop(key, False)
    memory = memories[key] = None if isinstance(known, bool) else known or NodeMemory()
    if len(memories) > MAX_MEMORIES:
        memories.popitem(last=False)
    return memory


def best_node(nodes: NodeView, scores: dict[str, Scores], random: Random) -> Node:
    """A tie is broken by one random draw and the nodes' names, so the order in which they arrived plays no part."""
    arrays = [each for each in scores.values() if not isinstance(each, int)] or [np.zeros(len(nodes), np.int64)]
    total = sum(arrays[1:], arrays[0])
    best = (total == highest(total)).nonzero()[0]
    if len(best) == 1:
        return nodes[int(best[0])]
    scrambled = nodes.name_hashes[best] * (random.getrandbits(63) | 1)
    return nodes[int(best[scrambled.argmin()])]
