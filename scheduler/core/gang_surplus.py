"""Holds the part of a gang's `min_resources` that its members don't ask for, as it has no pod to nominate for that.

On each node a stand-in is nominated instead: a pod that only the cache knows, and that has nothing but requests.
"""

from collections.abc import Iterable, Mapping

import numpy as np

from scheduler.cache.changes import Change
from scheduler.cache.view import NodeView, nominees_ahead_of
from scheduler.core.gang_roster import Gang
from scheduler.core.gang_shapes import free
from scheduler.core.state import State
from scheduler.model.pod import parse_pod
from scheduler.model.resources import Requests

_BLANK = parse_pod({"metadata": {"uid": "", "name": ""}, "spec": {}})


def hold_surplus(state: State, gang: Gang, surplus: Mapping[str, int], node_names: Iterable[str]) -> bool:
    """Holds what is free, first where it holds some and then on these nodes. Says whether anything changed."""
    cluster, before = state.cluster, gang.stand_ins
    for pod in before.values():
        cluster.remove_nominee(pod.uid)
    priorities = [entry.pod.priority for entry in gang.waiting.values()]
    blank = _BLANK._replace(priority=max(priorities))
    least = blank._replace(priority=min(priorities))  # so that every member's nomination counts
    nodes = NodeView(cluster).named([*before, *node_names] if surplus else ())
    nodes = nodes.where(~nodes.cordoned).sharing(nominees_ahead_of(cluster, least))
    order = np.argsort(~nodes.has_name(before), kind="stable")
    shares: dict[str, dict[str, int]] = {}
    for resource, left in surplus.items():
        room = free(nodes, resource)
        for index in order[room[order] > 0].tolist():
            share = shares.setdefault(nodes[index].name, {})[resource] = min(int(room[index]), left)
            if not (left := left - share):
                break
    gang.stand_ins = {}
    for name, asks in shares.items():
        pod = blank._replace(uid=f"{gang.name}/{name}", node_name=name, requests=Requests(asks, {}, {}))
        gang.stand_ins[name] = pod = pod._replace(charges=dict(asks.items()))
        cluster.set_nominee(pod, name)
    if any(gang.stand_ins.get(name) != pod for name, pod in before.items()):
        state.queue.wake(Change.POD_REMOVED)
    return gang.stand_ins != before


def release_surplus(state: State, gang: Gang) -> None:
    while gang.stand_ins:
        state.queue.wake(state.cluster.remove_nominee(gang.stand_ins.popitem()[1].uid))
