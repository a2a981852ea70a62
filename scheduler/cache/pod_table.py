"""Pods in columns, one slot a pod, so that a view can add or take away thousands of them in one step."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from datetime import datetime
from functools import lru_cache
from itertools import count

import numpy as np

from scheduler.cache.columns import Ints, Mask, with_room_for
from scheduler.cache.query_index import QueryIndex
from scheduler.model.pod import Pod
from scheduler.model.selectors import PodQuery
from scheduler.model.topology import AffinityTerm

NO_ROW = -1
NOT_STARTED = 2**62
_MAX_KEPT_FUNCTIONS = 32


class PodFunction:
    """An integer computed from a pod, and remembered until the pod changes."""

    def __init__(self, compute: Callable[[Pod], int]) -> None:
        self.compute = compute
        self.values: Ints = np.zeros(0, np.int64)
        self.revisions: Ints = np.zeros(0, np.int64)

    def forget(self, results: Iterable[int]) -> None:
        """To be called when anything else that `compute` reads has changed, with the results that may be wrong now."""
        self.revisions[np.isin(self.values, list(results))] = 0


class PodTable:
    """Holds residents (bound and assumed pods), which count on their row, and nominees, which only a view adds."""

    def __init__(self) -> None:
        self.pods: dict[int, Pod] = {}
        self.rows: Ints = np.zeros(0, np.int64)
        self.resident: Mask = np.zeros(0, np.bool_)
        self.priorities: Ints = np.zeros(0, np.int64)
        self.start_seconds: Ints = np.zeros(0, np.int64)
        self._revisions: Ints = np.zeros(0, np.int64)
        self._next_revision = count(1)
        self._functions: dict[Hashable, PodFunction] = {}  # the longest unused first
        self.terms: QueryIndex[AffinityTerm] = QueryIndex()
        self._term_holders: Counter[AffinityTerm] = Counter()
        self._charges: dict[Hashable, Ints] = {}
        self._priority_holders: Counter[int] = Counter()
        self._free: list[int] = []

    @property
    def lowest_priority(self) -> int:
        return min(self._priority_holders, default=0)

    def add(self, pod: Pod, *, resident: bool) -> int:
        slot = self._free.pop() if self._free else len(self.pods)
        if slot >= len(self.rows):
            self.rows = with_room_for(self.rows, slot)
            self.resident = with_room_for(self.resident, slot)
            self.priorities = with_room_for(self.priorities, slot)
            self.start_seconds = with_room_for(self.start_seconds, slot)
            self._revisions = with_room_for(self._revisions, slot)
            self._charges.clear()
        self.rows[slot] = NO_ROW
        self.resident[slot] = resident
        self.priorities[slot] = pod.priority
        self._priority_holders[pod.priority] += 1
        self.refresh(slot, pod)
        for key, column in self._charges.items():
            column[slot] = pod.charges.get(key, 0)
        for term in pod.affinity_terms:
            self._term_holders[term] += 1
            if self._term_holders[term] == 1:
                namespaces = term.namespaces if term.namespace_selector is None else None
                self.terms.add(term, PodQuery(namespaces, term.selector))
        return slot

    def refresh(self, slot: int, pod: Pod) -> None:
        """Takes a newer version of the slot's pod that has the same charges."""
        self.pods[slot] = pod
        self._revisions[slot] = next(self._next_revision)
        self.start_seconds[slot] = _epoch_seconds(pod.started) if pod.started else NOT_STARTED

    def remove(self, slot: int) -> None:
        pod = self.pods.pop(slot)
        self._priority_holders[pod.priority] -= 1
        if not self._priority_holders[pod.priority]:
            del self._priority_holders[pod.priority]
        for term in pod.affinity_terms:
            self._term_holders[term] -= 1
            if not self._term_holders[term]:
                del self._term_holders[term]
                self.terms.discard(term)
        self.rows[slot] = NO_ROW
        self.resident[slot] = False
        self._free.append(slot)

    def charges(self, key: Hashable) -> Ints:
        """Each slot's charge. Built on first use and kept until the next sweep, so it suits resources only."""
        if key not in self._charges:
            column = self._charges[key] = np.zeros(len(self.rows), np.int64)
            column[list(self.pods)] = [pod.charges.get(key, 0) for pod in self.pods.values()]
        return self._charges[key]

    def evaluate(self, function: PodFunction, slots: Ints) -> Ints:
        last = len(self.rows) - 1
        function.values, function.revisions = (with_room_for(a, last) for a in (function.values, function.revisions))
        outdated = slots[function.revisions[slots] != self._revisions[slots]]
        if len(outdated):
            function.values[outdated] = [function.compute(self.pods[slot]) for slot in outdated.tolist()]
            function.revisions[outdated] = self._revisions[outdated]
        return function.values[slots]

    def function(self, key: Hashable, compute: Callable[[Pod], int]) -> PodFunction:
        """The function that was last asked for under this key, if that was recently."""
        function = self._functions.pop(key) if key in self._functions else PodFunction(compute)
        self._functions[key] = function
        if len(self._functions) > _MAX_KEPT_FUNCTIONS:
            del self._functions[next(iter(self._functions))]
        return function

    def sweep(self) -> None:
        self._charges.clear()
        self._functions.clear()


@lru_cache(maxsize=1024)
def _epoch_seconds(time: str) -> int:
    try:
        return int(datetime.fromisoformat(time).timestamp())
    except ValueError:  # the API server accepts the year 0, and Python doesn't
        return NOT_STARTED
