"""Puts one pod to a profile's plugins, without scheduling it."""

import numpy as np

from scheduler.core.filtering import Verdict
from scheduler.core.scoring import score_nodes
from scheduler.model.pod import parse_pod


def _parsed(cluster, raw):
    cluster.settle()
    return parse_pod(raw | {"metadata": raw["metadata"] | {"uid": "asked"}})


def verdict(cluster, raw):
    return Verdict(cluster.profile(), _parsed(cluster, raw), cluster.engine.nodes)


def fitting(cluster, raw):
    """The names of the nodes that fit, joined."""
    return "".join(sorted(node.name for node in verdict(cluster, raw).feasible))


def scores(cluster, raw, name):
    """A plugin's scores before its weight, in the order in which the nodes were added. None if it skips the pod."""
    pod, nodes = _parsed(cluster, raw), cluster.engine.nodes
    weighted = score_nodes(cluster.profile(), pod, nodes).get(name)
    weight = cluster.config.profiles[0].points["score"][name]
    return None if weighted is None else (np.broadcast_to(weighted, len(nodes)) // weight).tolist()
