"""Which pods will want one extended resource (its units are "devices"), and what a node's free room is worth to them.

The forecast is read from the cluster as it is, so it needs no history and is as good after a restart as before.
"""

import math
from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from plugins.resource_usage import Floats
from scheduler.framework import CPU, MEMORY, NodeView, Pod, PodFunction, Requested

# Three rows (devices, CPU, memory), with a column for each node or shape. Single precision is twice as fast.
Room = NDArray[np.float32]
Shape = tuple[int, ...]

MAX_SAMPLED_PODS = 2048
MAX_POD_SHAPES = 32
MAX_NODE_SHAPES = 16
# Larger temporaries would each be mapped afresh from the system, which costs more than the arithmetic.
BATCH_NODES = 512
CLASSES_PER_DOUBLING = 4
# A pod that fills a node is expected even if none has been seen: by the time that one comes, it is too late to make
# room. It takes all of the devices, and leaves some CPU and memory to daemons.
WHOLE_NODE_SHARE = 0.05
WHOLE_NODE_FILL = np.array([[1], [0.8], [0.8]], np.float32)
# The forecast is made again after so many uses or seconds, or once the devices offered or taken drift by this much.
MAX_USES, MAX_AGE_SECONDS, MAX_DRIFT = 256, 60, 1 / 8


class Demand:
    def __init__(self, resource: str) -> None:
        self._resource = resource
        self._names = (resource, CPU, MEMORY)
        self._devices_asked = PodFunction(lambda pod: pod.requests.actual.get(resource, 0))
        self._shapes: Room = np.zeros((3, 0), np.float32)
        self._weights: NDArray[np.float32] = np.zeros(0, np.float32)
        self._totals = (0.0, 0.0)
        self._uses_left = 0
        self._expires = -math.inf

    def refresh(self, cluster: NodeView, now: float) -> None:
        offered, taken = cluster.allocatable(self._resource), cluster.count(Requested(self._resource))
        totals = float(offered.sum(dtype=float)), float(taken.sum(dtype=float))
        drifted = any(abs(new - old) > old * MAX_DRIFT for new, old in zip(totals, self._totals, strict=True))
        if drifted or not self._uses_left or now >= self._expires:
            self._learn(cluster.where(offered > 0))
            self._totals, self._uses_left, self._expires = totals, MAX_USES, now + MAX_AGE_SECONDS
        self._uses_left -= 1

    def loss(self, pod: Pod, nodes: NodeView) -> Floats:
        """The usable devices that each node would lose to the pod, counted in nodes of average size."""
        free, alike = _distinct(self._free(nodes))
        asked = np.array(self._shape_of(pod), np.float32)[:, None]
        losses = np.empty(free.shape[1])
        for start in range(0, len(losses), BATCH_NODES):
            before = free[:, start : start + BATCH_NODES]
            lost = _usable(self._shapes, before) - _usable(self._shapes, np.maximum(before - asked, 0))
            losses[start : start + BATCH_NODES] = np.einsum("s,sn->n", self._weights, lost)
        return losses[alike]

    def _learn(self, nodes: NodeView) -> None:
        pods = nodes.residents()
        users = pods.evaluate(self._devices_asked).nonzero()[0]
        if len(users) > MAX_SAMPLED_PODS:
            users = np.random.default_rng(0).choice(users, MAX_SAMPLED_PODS, replace=False)
        sizes = [nodes.allocatable(name).tolist() for name in self._names]
        seen, seen_shares = _typical(map(self._shape_of, pods[users]), MAX_POD_SHAPES)
        whole, whole_shares = _typical(zip(*sizes, strict=True), MAX_NODE_SHAPES)
        # No amount is zero, so that each can divide.
        self._shapes = np.maximum(np.hstack([seen, whole * WHOLE_NODE_FILL]), 1)
        shares = np.concatenate([seen_shares, whole_shares * WHOLE_NODE_SHARE])

        # Room is dearer for a shape that few nodes can still take.
        free = self._free(nodes)
        supply = _usable(self._shapes, free).sum(axis=1) + self._shapes[0]
        scarcity = (free[0].sum() + self._shapes[0]) / supply
        self._weights = (shares * scarcity / np.mean(sizes[0])).astype(np.float32)

    def _shape_of(self, pod: Pod) -> Shape:
        return tuple([pod.requests.actual.get(name, 0) for name in self._names])

    def _free(self, nodes: NodeView) -> Room:
        free = np.array([nodes.allocatable(name) - nodes.count(Requested(name)) for name in self._names], np.float32)
        return np.maximum(free, 0, out=free)


def _typical(shapes: Iterable[Shape], limit: int) -> tuple[Room, Floats]:
    """The shapes that account for the most devices, and their shares. The commonest stands for those close to it."""
    leaders: dict[Shape, Shape] = {}
    devices: Counter[Shape] = Counter()
    for shape, count in sorted(Counter(shapes).items(), key=lambda item: (-item[1], item[0])):
        size_class = shape[0], *(round(math.log2(amount + 1) * CLASSES_PER_DOUBLING) for amount in shape[1:])
        devices[leaders.setdefault(size_class, shape)] += shape[0] * count
    kept = dict(devices.most_common(limit))
    amounts = np.array(list(kept.values()), np.float64)
    return np.array(list(kept), np.float32).reshape(-1, 3).T, amounts / max(amounts.sum(), 1)


def _usable(shapes: Room, free: Room) -> Room:
    """For each shape (row) and node (column), the free devices that are of use to such pods.

    It is the mean of two counts. If one such pod fits, others may take the rest, so all of them count. If only such
    pods come, just those count that they would take before something runs out.
    """
    devices, cpu, memory = shapes[:, :, None]
    copies: Room = free[0] / devices
    np.minimum(copies, free[1] / cpu, out=copies)
    np.minimum(copies, free[2] / memory, out=copies)
    np.floor(copies, out=copies)
    usable: Room = (copies > 0) * (free[0] / 2)
    copies *= devices / 2
    usable += copies
    return usable


def _distinct(free: Room) -> tuple[Room, NDArray[np.intp]]:
    """The distinct columns, and where each column is among them. Most nodes are as empty or as full as many others."""
    # Any order that brings equal columns together will do, and one key sorts faster than three.
    devices, cpu, memory = free.view(np.int32).astype(np.int64)
    order = ((cpu << 32) + memory + devices * 0x9E3779B1).argsort()
    ordered = free.take(order, axis=1)
    first = np.ones(len(order), np.bool_)
    first[1:] = (ordered[:, 1:] != ordered[:, :-1]).any(axis=0)
    places = np.empty_like(order)
    places[order] = first.cumsum() - 1
    return ordered.compress(first, axis=1), places
