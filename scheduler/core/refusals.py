"""Verdicts that left a pod no node, for the pods like it that follow before anything changes.

Thousands of replicas that fit nowhere are woken together and tried in a row, so most of those attempts are repeats.
"""

from collections.abc import Hashable
from typing import Generic, TypeVar

from scheduler.cache.pod_set import PodSet
from scheduler.cache.view import NodeView
from scheduler.model.pod import Pod

T = TypeVar("T")

# Each takes a few bytes a node.
MAX_KEPT = 128


class Refusals(Generic[T]):
    """Only for filters that read nothing but the cache and, of the pod, neither its name nor its status."""

    def __init__(self) -> None:
        self._version = -1
        self._kept: dict[Hashable, tuple[Pod, T]] = {}

    def get(self, pod: Pod, nodes: NodeView, nominees: PodSet | None) -> T | None:
        if nodes.version != self._version or not (kept := self._kept.get(_key(pod, nominees))):
            return None
        other, verdict = kept
        return verdict if other._replace(uid=pod.uid, name=pod.name).asks_the_same_as(pod) else None

    def put(self, pod: Pod, nodes: NodeView, nominees: PodSet | None, verdict: T) -> None:
        # The volume plugins also read what Reserve has assumed, and which pod owns a claim.
        if nodes.version is None or pod.volumes.claims or pod.volumes.disks:
            return
        if nodes.version != self._version or len(self._kept) >= MAX_KEPT:
            self._version, self._kept = nodes.version, {}
        self._kept[_key(pod, nominees)] = pod, verdict


def _key(pod: Pod, nominees: PodSet | None) -> Hashable:
    ahead = nominees.slots.tobytes() if nominees else b""
    return ahead, pod.priority, *pod.requests.actual.values(), *pod.labels.values(), *pod.node_selector.values()
