"""The pods that wait for a decision.

    add --> active --pop--> in flight --park---> parked --wake--> resting --backoff over--> rested
                                      --retry--> serving a full backoff ----------------> active

A woken pod rests until its backoff is over, unless the scheduler has nothing else to do: then it goes early, at a
bounded rate, so that a few waiting pods bind at once and thousands can't keep a core busy. Pods whose backoffs end in
the same second go in the queue's order. A pod also rests for as long as those of higher priority that were woken before
it or with it, or it would take the room that they were woken for. Rested and active pods of one priority take
turns, or thousands of old pods that keep failing would keep every new one waiting.
"""

import math
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from itertools import accumulate
from numbers import Number
from typing import Any, NamedTuple

import structlog

from scheduler.cache.changes import Change
from scheduler.core.keyed_heap import KeyedHeap
from scheduler.framework import Kind, Plugin
from scheduler.model.pod import Condition, Pod

EARLY_RETRY_INTERVAL_SECONDS = 0.01

log = structlog.get_logger()


class Status(NamedTuple):
    """What Berth writes to a pending pod."""

    condition: Condition | None
    nominated_node: str


@dataclass(slots=True, eq=False)
class Entry:
    pod: Pod
    status: Status  # as last reported; the pod may not show it yet
    added_at: float
    attempts: int = 0
    backoff_ends: float = 0
    lot: "_Lot | None" = None


@dataclass(eq=False)
class _Lot:
    """The pods that the same plugins have parked."""

    plugins: frozenset[Plugin]
    gated: bool
    changes: Change
    entries: dict[str, Entry] = field(default_factory=dict)

    def wakes_on(self, cause: Change | Kind[Any]) -> bool:
        if isinstance(cause, Change):
            return bool(self.changes & cause)
        return any(cause in plugin.watches for plugin in self.plugins)


def _comparable(part: Any) -> tuple[bool, str, Any]:
    """A key may hold a label's text for one pod, and a number or None for a pod without it. None goes last."""
    if type(part) in (int, bool, str):  # asking `Number` costs more than all the rest of a wake-up
        return False, "str" if type(part) is str else "", part
    if isinstance(part, tuple | list):
        return False, "tuple", tuple(map(_comparable, part))
    return part is None, "" if isinstance(part, Number) else type(part).__name__, part


class Queue:
    def __init__(
        self,
        *,
        sort_key: Callable[[Pod], tuple[Any, ...]],
        clock: Callable[[], float],
        initial_backoff_seconds: float,
        max_backoff_seconds: float,
        on_work: Callable[[], None],
    ) -> None:
        self._sort_key = sort_key
        self._clock = clock
        self._initial_backoff = initial_backoff_seconds
        self._max_backoff = max_backoff_seconds
        self._on_work = on_work
        self.entries: dict[str, Entry] = {}
        self._active: KeyedHeap[tuple[Any, ...]] = KeyedHeap()
        self._rested: KeyedHeap[tuple[Any, ...]] = KeyedHeap()
        self._rested_went_last = False
        self._resting: KeyedHeap[tuple[float, tuple[Any, ...]]] = KeyedHeap()
        self._timed: KeyedHeap[float] = KeyedHeap()  # full backoffs, and alarms of parked pods
        self._lots: dict[tuple[frozenset[Plugin], bool], _Lot] = {}
        self._next_early_retry = -math.inf
        self._rest_ends: dict[int, float] = {}  # by priority, the latest among the pods woken since none was resting

    def put(self, pod: Pod) -> Entry:
        """Adds a pod, or takes a newer version of it."""
        entry = self.entries.get(pod.uid)
        if entry is None:
            entry = self.entries[pod.uid] = Entry(pod, Status(pod.condition, pod.nominated_node), self._clock())
            self.activate(entry)
            return entry
        changed, entry.pod = not pod.asks_the_same_as(entry.pod), pod
        if changed and entry.lot:
            self.wake_entry(entry)
        elif changed and (pod.uid in self._active or pod.uid in self._rested):
            self.activate(entry)
        return entry

    def remove(self, uid: str) -> None:
        if entry := self.entries.pop(uid, None):
            self.take(entry)

    def pop(self) -> Entry | None:
        """The next pod to try. It stays in flight until it is parked, retried or removed."""
        now = self._clock()
        while (rested := self._resting.least_rank()) and rested[0] <= now:
            uid = self._resting.pop()
            self._rested.push(uid, self._rank(self.entries[uid].pod))
        while (due := self._timed.least_rank()) is not None and due <= now:
            self.activate(self.entries[self._timed.pop()])
        if self.backlog:
            self._rested_went_last = self._rested_goes_next()
            return self.entries[(self._rested if self._rested_went_last else self._active).pop()]
        if self._resting and now >= self._next_early_retry:
            self._next_early_retry = now + EARLY_RETRY_INTERVAL_SECONDS
            return self.entries[self._resting.pop()]
        return None

    def _rested_goes_next(self) -> bool:
        rested, active = self._rested.least_rank(), self._active.least_rank()
        if rested is None or active is None:
            return active is None
        pod, rival = (self.entries[heap.peek()].pod for heap in (self._rested, self._active))
        gives_way = self._rested_went_last and pod.priority == rival.priority and not pod.nominated_node
        return rested <= active and not gives_way

    def next_due(self) -> float:
        """When `pop` will next have a pod, if nothing changes."""
        if self.backlog:
            return -math.inf
        rested, due = self._resting.least_rank(), self._timed.least_rank()
        return min(min(self._next_early_retry, rested[0]) if rested else math.inf, math.inf if due is None else due)

    @property
    def backlog(self) -> int:
        return len(self._active) + len(self._rested)

    def waits(self, entry: Entry) -> bool:
        """Whether the pod has been tried, and only waits for a change or for its backoff."""
        return entry.lot is not None or entry.pod.uid in self._resting

    def activate(self, entry: Entry) -> None:
        """Lets a pod go as soon as its turn comes, whatever its backoff."""
        if entry.pod.uid not in self._active:
            self.take(entry)
        self._active.push(entry.pod.uid, self._rank(entry.pod))
        self._on_work()

    def park(
        self, entry: Entry, plugins: Collection[Plugin], *, gated: bool = False, alarm_seconds: float | None = None
    ) -> None:
        """Sets a pod aside until a change that one of the plugins wakes on, or the alarm."""
        key = (frozenset(plugins), gated)
        if key not in self._lots:
            changes = Change.NONE if gated else Change.NODE_ADDED
            for plugin in plugins:
                changes |= plugin.wakes_on
            self._lots[key] = _Lot(*key, changes)
        entry.lot = self._lots[key]
        entry.lot.entries[entry.pod.uid] = entry
        entry.backoff_ends = 0 if gated else self._clock() + self.backoff_seconds(entry.attempts)
        if alarm_seconds is not None:
            self._timed.push(entry.pod.uid, self._clock() + alarm_seconds)

    def retry(self, entry: Entry) -> None:
        """Tries a pod again after its full backoff. No change is awaited, so none can have been missed."""
        self.postpone(entry, self._clock() + self.backoff_seconds(entry.attempts))

    def postpone(self, entry: Entry, until: float) -> None:
        self.take(entry)
        entry.backoff_ends = until
        self._timed.push(entry.pod.uid, until)
        self._on_work()

    def is_postponed(self, entry: Entry) -> bool:
        return entry.lot is None and entry.pod.uid in self._timed

    def backoff_seconds(self, attempts: int) -> float:
        return min(self._initial_backoff * 2.0 ** min(attempts - 1, 32), self._max_backoff)

    def wake(self, cause: Change | Kind[Any]) -> None:
        if self._lots and (lots := [lot for lot in self._lots.values() if lot.wakes_on(cause)]):
            self._wake_together(lots)

    def wake_all(self) -> None:
        self._wake_together(self._lots.values())

    def _wake_together(self, lots: Collection[_Lot]) -> None:
        entries = [entry for lot in lots for entry in lot.entries.values()]
        ends = self._rest_ends = self._rest_ends if self._resting else {}
        for entry in entries:
            ends[entry.pod.priority] = max(entry.backoff_ends, ends.get(entry.pod.priority, 0))
        priorities = sorted(ends, reverse=True)
        running = accumulate(map(ends.__getitem__, priorities), max, initial=0.0)
        ends_above = dict(zip(priorities, running, strict=False))
        for entry in entries:
            entry.backoff_ends = max(entry.backoff_ends, ends_above[entry.pod.priority])
            self.wake_entry(entry)

    def sizes(self) -> dict[str, int]:
        """By kube-scheduler's names for its queues."""
        parked = {True: 0, False: 0}
        alarms = 0
        for lot in self._lots.values():
            parked[lot.gated] += len(lot.entries)
            alarms += sum(uid in self._timed for uid in lot.entries) if self._timed else 0
        backoff = len(self._resting) + len(self._timed) - alarms
        return {"active": self.backlog, "backoff": backoff, "unschedulable": parked[False], "gated": parked[True]}

    def longest_wait_seconds(self) -> float:
        now = self._clock()
        ungated = (entry for entry in self.entries.values() if not (entry.lot and entry.lot.gated))
        return now - min((entry.added_at for entry in ungated), default=now)

    def parked(self) -> Iterator[tuple[Entry, frozenset[Plugin]]]:
        return ((entry, lot.plugins) for lot in self._lots.values() for entry in lot.entries.values())

    def _rank(self, pod: Pod) -> tuple[Any, ...]:
        try:
            return 0, *map(_comparable, self._sort_key(pod))
        except (Exception, SystemExit) as error:
            log.error("QueueSort failed, so the pod goes last", pod=pod.key, error=repr(error))
            return (1,)

    def wake_entry(self, entry: Entry) -> None:
        if entry.lot and entry.lot.gated:
            entry.added_at = self._clock()  # time behind a gate is not the scheduler's
        self.take(entry)
        self._resting.push(entry.pod.uid, (math.ceil(entry.backoff_ends), self._rank(entry.pod)))
        self._on_work()

    def take(self, entry: Entry) -> None:
        """Puts a pod in flight, wherever it waits."""
        uid, lot, entry.lot = entry.pod.uid, entry.lot, None
        for heap in (self._active, self._rested, self._resting, self._timed):
            heap.discard(uid)
        if lot:
            del lot.entries[uid]
            if not lot.entries:
                del self._lots[lot.plugins, lot.gated]
