"""What a view can count. A tally gives each pod a weight; the cache has the sum of the weights on each node."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping

import numpy as np

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Ints, Sums
from scheduler.cache.match_counts import Match
from scheduler.model.charges import Padded
from scheduler.model.pod import Pod
from scheduler.model.selectors import PodQuery


class Tally(ABC):
    __slots__ = ()

    @property
    @abstractmethod
    def key(self) -> Hashable:
        """Equal for tallies that weigh alike."""

    @abstractmethod
    def weigh(self, pod: Pod) -> int: ...

    @abstractmethod
    def parts(self, cluster: Cluster) -> list[tuple[Sums, int]]:
        """The cache's sums, each with a factor, that add up to this tally."""

    def column(self, cluster: Cluster, rows: Ints | None = None) -> Ints:
        size, parts = len(cluster.nodes), self.parts(cluster)
        if len(parts) == 1 and parts[0][1] == 1:
            return parts[0][0].array(size) if rows is None else parts[0][0].at(rows, size)
        total = np.zeros(size, np.int64)
        for sums, factor in parts:
            if len(sums.by_row) <= 16:
                for row, amount in sums.by_row.items():
                    total[row] += factor * amount
            else:
                total += factor * sums.array(size)
        return total if rows is None else total[rows]

    def weights(self, cluster: Cluster, slots: Ints) -> Ints:
        table = cluster.pods
        # A resident of a node where nothing counts weighs nothing, which spares most pods the question.
        in_question = ~table.resident[slots]
        for sums, _ in self.parts(cluster):
            in_question |= sums.at(table.rows[slots], len(cluster.nodes)) != 0
        weights = np.zeros(len(slots), np.int64)
        asked = slots[in_question]
        if len(asked) <= 16:
            weights[in_question] = [self.weigh(table.pods[slot]) for slot in asked.tolist()]
        else:  # preemption asks about the same pods at every step
            weights[in_question] = table.evaluate(table.function(self.key, self.weigh), asked)
        return weights


class Requested(Tally):
    """The pods' requests for a resource; with `padded`, as scoring sees CPU and memory. `pods` counts pods."""

    __slots__ = ("_key",)

    def __init__(self, resource: str, *, padded: bool = False) -> None:
        self._key: Hashable = Padded(resource) if padded else resource

    @property
    def key(self) -> Hashable:
        return self._key

    def weigh(self, pod: Pod) -> int:
        return pod.charges.get(self._key, 0)

    def parts(self, cluster: Cluster) -> list[tuple[Sums, int]]:
        return [(cluster.charged[self._key], 1)]

    def column(self, cluster: Cluster, rows: Ints | None = None) -> Ints:
        sums, size = cluster.charged[self._key], len(cluster.nodes.nodes)
        return sums.array(size) if rows is None else sums.at(rows, size)

    def weights(self, cluster: Cluster, slots: Ints) -> Ints:
        return cluster.pods.charges(self._key)[slots]


class Holding(Tally):
    """The pods' charges for some host ports, affinity terms or volumes, each multiplied by its factor."""

    __slots__ = ("_factors",)

    def __init__(self, factors: Mapping[Hashable, int]) -> None:
        self._factors = factors

    @property
    def key(self) -> Hashable:
        return frozenset(self._factors.items())

    def weigh(self, pod: Pod) -> int:
        return sum(amount * self._factors.get(key, 0) for key, amount in pod.charges.items())

    def parts(self, cluster: Cluster) -> list[tuple[Sums, int]]:
        return [(cluster.charged[key], factor) for key, factor in self._factors.items()]


class Matching(Tally):
    """The pods that match a query."""

    __slots__ = ("_match",)

    def __init__(self, query: PodQuery, *, with_terminating: bool = True) -> None:
        self._match = Match(query, with_terminating)

    @property
    def key(self) -> Hashable:
        return self._match

    def weigh(self, pod: Pod) -> int:
        return self._match.includes(pod)

    def parts(self, cluster: Cluster) -> list[tuple[Sums, int]]:
        return [(cluster.matches[self._match], 1)]
