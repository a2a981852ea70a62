"""How many pods match a query on each node, kept up to date for the queries in use."""

from collections.abc import Collection, Hashable, Iterable
from typing import NamedTuple

from scheduler.cache.columns import Sums
from scheduler.cache.pod_table import PodTable
from scheduler.cache.query_index import QueryIndex
from scheduler.model.pod import Pod
from scheduler.model.selectors import PodQuery


class Match(NamedTuple):
    query: PodQuery
    with_terminating: bool

    def includes(self, pod: Pod) -> bool:
        return (self.with_terminating or not pod.terminating) and self.query.matches(pod.namespace, pod.labels)


class MatchCounts:
    def __init__(self, table: PodTable) -> None:
        self._table = table
        self._slots_with: dict[Hashable, set[int]] = {}  # by (label key, value), by namespace, and all (None)
        self._sums: dict[Match, Sums] = {}
        self._index: QueryIndex[Match] = QueryIndex()
        self._read: set[Match] = set()

    def __len__(self) -> int:
        return len(self._sums)

    def __getitem__(self, match: Match) -> Sums:
        self._read.add(match)
        sums = self._sums.get(match)
        if sums is None:
            sums = self._sums[match] = Sums()
            self._index.add(match, match.query)
            for slot in self._candidates(match.query):
                if match.includes(self._table.pods[slot]):
                    sums.add(int(self._table.rows[slot]), 1)
        return sums

    def post(self, slot: int, row: int, sign: int) -> None:
        """Counts a pod on a row (+1) or takes it off (-1)."""
        pod = self._table.pods[slot]
        for feature in (None, pod.namespace, *pod.labels.items()):
            if sign > 0:
                self._slots_with.setdefault(feature, set()).add(slot)
            else:
                self._slots_with[feature].remove(slot)
                if not self._slots_with[feature]:
                    del self._slots_with[feature]
        for match in self._index.matching(pod.namespace, pod.labels):
            if match.with_terminating or not pod.terminating:
                self._sums[match].add(row, sign)

    def sweep(self) -> None:
        """Drops the counts that nobody has read since the last sweep."""
        for match in self._sums.keys() - self._read:
            del self._sums[match]
            self._index.discard(match)
        self._read.clear()

    def _candidates(self, query: PodQuery) -> Iterable[int]:
        """The shortest list of counted pods that is sure to hold every match."""
        choices = [self._sets([None] if query.namespaces is None else query.namespaces)]
        choices += [self._sets((key, value) for value in values) for key, op, values in query.selector if op == "In"]
        return (slot for slots in min(choices, key=lambda sets: sum(map(len, sets))) for slot in slots)

    def _sets(self, features: Iterable[Hashable]) -> list[Collection[int]]:
        return [self._slots_with.get(feature, ()) for feature in features]
