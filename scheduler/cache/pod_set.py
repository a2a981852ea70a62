"""Some of the cache's pods, as arrays."""

from collections.abc import Hashable, Iterable, Iterator
from functools import cached_property

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Ints, Mask, read_only
from scheduler.cache.pod_table import PodFunction
from scheduler.cache.tallies import Tally
from scheduler.model.pod import Pod


class PodSet:
    """Pods on existing nodes. Like a view, it is good until the cache next changes."""

    def __init__(self, cluster: Cluster, slots: Ints) -> None:
        self._cluster = cluster
        self.slots = slots

    def __len__(self) -> int:
        return len(self.slots)

    def __iter__(self) -> Iterator[Pod]:
        return map(self._cluster.pods.pods.__getitem__, self.slots.tolist())

    def __getitem__(self, which: Mask | Ints) -> "PodSet":
        return PodSet(self._cluster, self.slots[which])

    @property
    def rows(self) -> Ints:
        """Each pod's node, as an index into the whole cluster's view."""
        return self._cluster.pods.rows[self.slots]

    @property
    def priorities(self) -> Ints:
        return self._cluster.pods.priorities[self.slots]

    @property
    def start_seconds(self) -> Ints:
        """Since the epoch. A pod that has not started is later than any that has."""
        return self._cluster.pods.start_seconds[self.slots]

    def has_uid(self, uids: Iterable[str]) -> Mask:
        """Which of these pods are residents with one of the UIDs."""
        residents, named = self._cluster.residents, np.zeros(len(self._cluster.pods.rows), np.bool_)
        named[[residents[uid] for uid in uids if uid in residents]] = True
        return named[self.slots]

    def less(self, some: "PodSet") -> "PodSet":
        """Without some of these pods. A chain of such sets is summed at the cost of what each step takes away."""
        return _Rest(self, some)

    def evaluate(self, function: PodFunction) -> Ints:
        return self._cluster.pods.evaluate(function, self.slots)

    def weights(self, tally: Tally) -> Ints:
        return tally.weights(self._cluster, self.slots)

    def per_node(self, tally: Tally) -> Ints:
        """What these pods add to the tally on each node of the cluster."""
        sums = np.zeros(len(self._cluster.nodes), np.int64)
        np.add.at(sums, self.rows, self.weights(tally))
        return sums


class _Rest(PodSet):
    def __init__(self, whole: PodSet, gone: PodSet) -> None:
        self._cluster, self._whole, self._gone = whole._cluster, whole, gone
        self._size = len(whole) - len(gone)
        self._sums: dict[Hashable, Ints] = {}

    def __len__(self) -> int:
        return self._size

    @cached_property
    def slots(self) -> Ints:  # type: ignore[override]
        stays = np.ones(len(self._cluster.pods.rows), np.bool_)
        pods: PodSet = self
        while isinstance(pods, _Rest):
            stays[pods._gone.slots] = False
            pods = pods._whole
        return pods.slots[stays[pods.slots]]

    def per_node(self, tally: Tally) -> Ints:
        key, steps = tally.key, []
        pods: PodSet = self
        while isinstance(pods, _Rest) and key not in pods._sums:
            steps.append(pods)
            pods = pods._whole
        sums = pods._sums[key] if isinstance(pods, _Rest) else pods.per_node(tally)
        for step in reversed(steps):
            sums = step._sums[key] = read_only(sums - step._gone.per_node(tally))
        return sums
