"""Some of the cache's pods, as arrays."""

from collections.abc import Iterable, Iterator

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Ints, Mask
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

    def evaluate(self, function: PodFunction) -> Ints:
        return self._cluster.pods.evaluate(function, self.slots)

    def weights(self, tally: Tally) -> Ints:
        return tally.weights(self._cluster, self.slots)

    def per_node(self, tally: Tally) -> Ints:
        """What these pods add to the tally on each node of the cluster."""
        sums = np.zeros(len(self._cluster.nodes), np.int64)
        np.add.at(sums, self.rows, self.weights(tally))
        return sums
