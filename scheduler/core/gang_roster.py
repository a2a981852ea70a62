"""Which pods are in which gang, kept in step with the cache and the queue."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduler.cache.cluster import Cluster
from scheduler.core.queue import Entry, Queue
from scheduler.framework import GangTerms, ObjectKey, Pod


class Gap(NamedTuple):
    """Room on a node that is held until it is enough for a member like this one."""

    member: Pod
    stand_in: Pod
    share: float  # how much it has of the member's scarcest resource


@dataclass(eq=False)
class Gang:
    """It exists for as long as it has a member that waits or is placed."""

    key: ObjectKey
    waiting: dict[str, Entry] = field(default_factory=dict)
    nominated: dict[str, Entry] = field(default_factory=dict)  # those of the waiting that hold room
    placed: dict[str, Pod] = field(default_factory=dict)  # bound or assumed, and not terminating
    stand_ins: dict[str, Pod] = field(default_factory=dict)  # by node, the nominees that hold its surplus
    gaps: dict[str, Gap] = field(default_factory=dict)  # by node
    revision: int = 0  # counts the changes in who waits, who is placed, and the terms
    stalled: bool = False  # its members are parked as one
    changed_at: float = -math.inf
    reported_at: float = -math.inf
    unreported_since: float = -math.inf
    rests_until: float = -math.inf
    turn_at: float = -math.inf
    held_since: float | None = None

    @property
    def name(self) -> str:
        return "/".join(self.key)

    @property
    def rank(self) -> tuple[int, str]:
        """By priority, and then by the age of its oldest member. The least goes first."""
        pods = [*self.placed.values(), *(entry.pod for entry in self.waiting.values())]
        return -max(pod.priority for pod in pods), min(pod.created for pod in pods)

    def held_by_stand_ins(self) -> list[Pod]:
        return [*self.stand_ins.values(), *(gap.stand_in for gap in self.gaps.values())]

    def still_waiting(self, members: Iterable[Entry]) -> Iterator[Entry]:
        """Those that have been neither deleted nor bound, each at the time that it is asked for."""
        return (entry for entry in members if self.waiting.get(entry.pod.uid) is entry)

    def needs(self, terms: GangTerms) -> int:
        """How many more members have to be placed. For a moment, one that has succeeded may still show as running."""
        if len(self.placed) >= terms.min_members or not terms.succeeded:
            return terms.min_members - len(self.placed)
        return terms.min_members - len(self.placed.keys() | terms.succeeded)

    def demand(self, terms: GangTerms) -> tuple[int, Mapping[str, int]]:
        """A search or a plan of evictions is good only while this stays the same."""
        return self.needs(terms), terms.min_resources


class Roster:
    """Without a `label` there are no gangs. `profiles` names those whose pending pods can be members."""

    def __init__(self, cluster: Cluster, queue: Queue, clock: Callable[[], float]) -> None:
        self.label = ""
        self.profiles: frozenset[str] = frozenset()
        self.gangs: dict[ObjectKey, Gang] = {}
        self.gang_of: dict[str, Gang] = {}  # by UID
        self.on_news: Callable[[ObjectKey], None] = lambda _: None
        self.on_pod: Callable[[str, Gang | None], None] = lambda *_: None  # a UID, and the gang that it was in
        self._cluster = cluster
        self._queue = queue
        self._clock = clock

    def note(self, uid: str) -> None:
        """To be called after anything about a pod has changed."""
        old = self.gang_of.get(uid)
        self._file(uid, old)
        self.on_pod(uid, old)

    def _file(self, uid: str, old: Gang | None) -> None:
        resident, entry = self._cluster.resident(uid), self._queue.entries.get(uid)
        pod = resident or (entry.pod if entry else None)
        if old is None and (pod is None or self.label not in pod.labels):
            return
        new = self._gang_for(pod) if pod else None
        was_placed = old is not None and old.placed.pop(uid, None) is not None
        if old:
            old.waiting.pop(uid, None)
            old.nominated.pop(uid, None)
            del self.gang_of[uid]
        if new:
            self.gang_of[uid] = new
            if resident:
                new.placed[uid] = resident
            elif entry:
                new.waiting[uid] = entry
                if entry.status.nominated_node:
                    new.nominated[uid] = entry
        moved = old is not new or was_placed != bool(resident)
        for gang in filter(None, [old] if old is new else [old, new]):
            self.on_news(gang.key)
            if not (gang.waiting or gang.placed):
                del self.gangs[gang.key]
            if moved:
                self.stir(gang, has_newcomer=old is not new and uid in gang.waiting)

    def note_terms(self, key: ObjectKey) -> None:
        self.on_news(key)
        if gang := self.gangs.get(key):
            self.stir(gang)

    def wake(self, gang: Gang) -> None:
        """One member is enough: whichever is popped takes the others along."""
        if gang.stalled and (entry := next((e for e in gang.waiting.values() if e.lot and not e.lot.gated), None)):
            self._queue.wake_entry(entry)

    def _gang_for(self, pod: Pod) -> Gang | None:
        name = pod.labels.get(self.label)
        counts = not pod.terminating if pod.node_name else pod.scheduler_name in self.profiles and not pod.unsupported
        if not (name and counts):
            return None
        key = pod.namespace, name
        if key not in self.gangs:
            self.gangs[key] = Gang(key)
        return self.gangs[key]

    def stir(self, gang: Gang, *, has_newcomer: bool = False) -> None:
        now = self._clock()
        if gang.reported_at >= gang.changed_at:
            gang.unreported_since = now
        gang.changed_at = now
        gang.revision += 1
        if not has_newcomer:
            self.wake(gang)
