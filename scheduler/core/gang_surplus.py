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
from scheduler.model.pod import Pod, parse_pod
from scheduler.model.resources import Requests

_BLANK = parse_pod({"metadata": {"uid": "", "name": ""}, "spec": {}})


def stand_in(uid: str, node_name: str, priority: int, asks: dict[str, int]) -> Pod:
    pod = _BLANK._replace(uid=uid, node_name=node_name, priority=priority)
    return pod._replace(requests=Requests(asks, {}, {}), charges=dict(asks.items()))


def hold_surplus(state: State, gang: Gang, surplus: Mapping[str, int], node_names: Iterable[str]) -> bool:
    """Holds what is free, first where it holds some and then on these nodes. Says whether anything changed."""
    cluster, before = state.cluster, gang.stand_ins
    for pod in before.values():
        cluster.remove_nominee(pod.uid)
    priorities = [entry.pod.priority for entry in gang.waiting.values()]
    least = _BLANK._replace(priority=min(priorities))  # so that every member's nomination counts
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
    gang.stand_ins, highest = {}, max(priorities)
    for name, asks in shares.items():
        gang.stand_ins[name] = pod = stand_in(f"{gang.name}/{name}", name, highest, asks)
        cluster.set_nominee(pod, name)
    if any(gang.stand_ins.get(name) != pod for name, pod in before.items()):
        state.queue.wake(Change.POD_REMOVED)
    return gang.stand_ins != before


def release_surplus(state: State, gang: Gang) -> None:
    while gang.stand_ins:
        state.queue.wake(state.cluster.remove_nominee(gang.stand_ins.popitem()[1].uid))
