"""How many members each running gang can lose to preemption before it falls below its `minMember`."""

from collections.abc import Iterable

import numpy as np

from plugins.coscheduling.groups import LABEL, SUCCEEDED, Groups
from plugins.preemption.search import Limit
from scheduler.framework import Handle, ObjectKey, Pod, PodFunction, PodSet

# Codes are never dropped one by one. Once this many gangs are gone, they are all given out afresh.
_MAX_UNUSED_CODES = 1000


class Quorums:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._groups = handle.shared(Groups)
        self._codes: dict[ObjectKey, int] = {}
        self._codes_in_use = 0
        self._code = PodFunction(self._code_of)

    def limit(self, pods: PodSet, condemned: Iterable[str]) -> Limit | None:
        """`condemned` has the UIDs of pods that Berth is about to delete. None if no pod is in a gang."""
        if not self._groups.all:
            return None
        if len(self._codes) > self._codes_in_use + _MAX_UNUSED_CODES:
            self._code.forget(self._codes.values())
            self._codes.clear()
        residents = self._handle.nodes.residents()
        staying = residents.evaluate(self._code) * ~residents.has_uid(condemned)
        counts = np.bincount(staying, minlength=len(self._codes) + 1)
        self._codes_in_use = int(np.count_nonzero(counts))
        spare = np.full(len(counts), -1)
        for key, code in self._codes.items():
            if group := self._groups.all.get(key):
                spare[code] = counts[code] + len(self._groups.ended(key, SUCCEEDED)) - group.min_member
        # A gang that is below its minimum already has nothing left to lose.
        codes = pods.evaluate(self._code)
        codes[spare[codes] < 0] = 0
        return Limit(codes[:, None], np.maximum(spare, 0), ["", *map("/".join, self._codes)]) if codes.any() else None

    def _code_of(self, pod: Pod) -> int:
        name = pod.labels.get(LABEL)
        if not name or pod.terminating:
            return 0
        return self._codes.setdefault((pod.namespace, name), len(self._codes) + 1)
