"""Which pods may become a preemptor's victims."""

from collections.abc import Collection
from datetime import datetime

import numpy as np

from plugins.coscheduling.quorums import Quorums
from plugins.preemption.books import Books
from plugins.preemption.budgets import Budgets
from plugins.preemption.search import Evictable
from scheduler.framework import Handle, Pod, PodFunction, PodSet

# A pod that is still there this long after its grace period can't be counted on to go.
STUCK_SECONDS = 120
# Deleting a static pod's mirror frees nothing: the kubelet keeps the pod running, and writes the mirror again.
_MIRROR = "kubernetes.io/config.mirror"


def stuck_at(pod: Pod) -> int:
    """When a terminating pod will count as stuck, in seconds since the epoch. 0 for any other pod."""
    return int(datetime.fromisoformat(pod.deletion_deadline).timestamp()) + STUCK_SECONDS if pod.terminating else 0


class Eligibility:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._books, self._budgets = handle.shared(Books), handle.shared(Budgets)
        self._quorums = handle.shared(Quorums)
        self._stuck_at = PodFunction(stuck_at)
        self._foreign = PodFunction(lambda pod: pod.scheduler_name not in handle.scheduler_names)
        self._mirror = PodFunction(lambda pod: _MIRROR in pod.annotations)

    def among(self, pods: PodSet, *, spared: Collection[str] = (), own_only: bool = False) -> Evictable:
        """Those of some pods of lower priority that can be evicted or are leaving. `spared` has UIDs to leave alone."""
        if not len(pods):
            return Evictable(pods, np.zeros(0, np.bool_), np.zeros(0, np.bool_))
        stuck = pods.evaluate(self._stuck_at)
        leaving = (stuck != 0) | pods.has_uid(self._books.condemned())
        foreign = pods.evaluate(self._foreign) != 0
        untouchable = (pods.evaluate(self._mirror) != 0) | pods.has_uid(spared) | (foreign & own_only)
        eligible = (leaving | ~untouchable) & ((stuck == 0) | (stuck > self._handle.now()))
        return Evictable(pods, leaving, foreign).where(eligible)

    def limited(self, evictable: Evictable, *, strict: bool) -> Evictable:
        """The same pods with the limits on evicting them. Disruption budgets come first, and then gangs."""
        budgets = self._budgets.limit(evictable.pods, self._books.condemned(), refuse_overlaps=strict)
        quorums = self._quorums.limit(evictable.pods, self._books.condemned())
        return evictable._replace(limits=[budgets, quorums] if quorums else [budgets])
