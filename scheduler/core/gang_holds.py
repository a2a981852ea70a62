"""Keeps a large gang from starving while small pods take each bit of room as it comes.

Gangs that don't fit stand in line, by priority and age. Room that is freed or added goes to the first that has a
member for it, as that member's nomination, before any other pod is tried. Only one gang holds room at a time, so two
never wait for each other, and a gang's time runs from the first room that it holds.
"""

import heapq
import math
from collections.abc import Callable, Hashable, Mapping, Sequence, Set
from typing import NamedTuple

import numpy as np

from scheduler.cache.pod_set import PodSet
from scheduler.cache.view import NodeView, nominees_ahead_of
from scheduler.core.filtering import Verdict
from scheduler.core.gang_roster import Gang
from scheduler.core.gang_shapes import shape_of, tightest
from scheduler.core.profile import PluginError, Profile
from scheduler.core.queue import Entry
from scheduler.core.state import State
from scheduler.framework import Pod

# Each gang that is offered room costs a run of the filters, every time that a pod ends.
MAX_OFFERS = 16
OFFER_SECONDS = 0.25


class Ticket(NamedTuple):
    rank: tuple[int, str]
    members: Sequence[Entry]  # the hardest first
    needed: int
    hold_seconds: float
    cramped_nodes: Set[str]  # room held there would tie the gang to a domain that is too small for it


class Holds:
    def __init__(self, state: State, profiles: Mapping[str, Profile], clock: Callable[[], float]) -> None:
        self._state = state
        self._profiles = profiles
        self._clock = clock
        self._line: dict[Gang, Ticket] = {}
        self._holder: Gang | None = None
        self._opened: set[str] = set()  # the nodes that have gained room
        state.on_room = self._note_room

    def nominees_ahead_of(self, pod: Pod) -> PodSet | None:
        """Held room is open to pods that have waited longer than the gang."""
        cluster = self._state.cluster
        nominees, holder = nominees_ahead_of(cluster, pod), self._holder
        if nominees is None or holder is None:
            return nominees
        own = self._state.roster.gang_of.get(pod.uid)
        rank = self._line[own].rank if own in self._line else (-pod.priority, pod.created)
        if rank >= self._line[holder].rank:
            return nominees
        held = [cluster.nominees[uid] for uid in holder.waiting if uid in cluster.nominees]
        return nominees[~np.isin(nominees.slots, held)] or None

    def join(self, gang: Gang, ticket: Ticket, *, has_room: bool) -> float | None:
        """Puts a gang in line. Returns for how long it may keep the room that it has, if at all."""
        self._line[gang] = ticket
        holder = self._holder
        if has_room and self._seconds_left(gang) > 0 and (holder in (None, gang) or self._is_ahead(gang)):
            self._hand_to(gang)
            return self._seconds_left(gang)
        if holder is gang:
            self._holder = None
        return None

    def leave(self, gang: Gang) -> None:
        """Its nominations are the caller's to keep or to drop."""
        self._line.pop(gang, None)
        if self._holder is gang:
            self._holder = None

    def deadline(self, gang: Gang) -> float:
        return self._clock() + self._seconds_left(gang) if gang is self._holder else math.inf

    def offer_room(self) -> None:
        """To be called before pods are tried."""
        if self._holder and (self._seconds_left(self._holder) <= 0 or not self._holder.waiting):
            self._release()
        if not self._opened:
            return
        for gang in [gang for gang in self._line if not gang.waiting]:
            self.leave(gang)
        opened, self._opened = self._opened, set()
        hopeful = (gang for gang in self._line if self._seconds_left(gang) > 0)
        for gang in heapq.nsmallest(MAX_OFFERS, hopeful, key=lambda gang: self._line[gang].rank):
            if self._holder not in (None, gang) and not self._is_ahead(gang):
                continue
            nodes = NodeView(self._state.cluster).named(opened - self._line[gang].cramped_nodes)
            if self._offer(gang, nodes) or gang is self._holder:
                return

    def _offer(self, gang: Gang, nodes: NodeView) -> bool:
        """Nominates as many members as fit on the nodes, and says whether there were any."""
        ticket, ends = self._line[gang], self._clock() + OFFER_SECONDS
        members = [entry for entry in ticket.members if gang.waiting.get(entry.pod.uid) is entry]
        wanted = ticket.needed - sum(bool(entry.status.nominated_node) for entry in members)
        vain: set[Hashable] = set()
        taken: list[Entry] = []
        for entry in members:
            if len(taken) >= wanted:
                break
            if self._clock() > ends:
                if taken:  # or else the next offer would only repeat this one
                    self._opened.update(node.name for node in nodes)
                break
            if entry.status.nominated_node or (shape := shape_of(entry.pod)) in vain:
                continue
            if node_name := self._node_for(entry.pod, nodes):
                self._hand_to(gang)
                self._state.set_status(entry, entry.status._replace(nominated_node=node_name))
                taken.append(entry)
            else:
                vain.add(shape)
        if taken:  # with the room that was free before, the whole gang may fit now
            self._state.queue.activate(taken[0])
        return bool(taken)

    def _node_for(self, pod: Pod, nodes: NodeView) -> str:
        """Nominees count as present, so that a member can follow those of its gang that hold room."""
        try:
            verdict = Verdict(self._profiles[pod.scheduler_name], pod, nodes.sharing(self.nominees_ahead_of(pod)))
        except PluginError:
            return ""  # the gang's next trial reports it
        return tightest(pod, verdict.feasible).name if verdict.feasible else ""

    def _is_ahead(self, gang: Gang) -> bool:
        return self._holder is None or self._line[gang].rank < self._line[self._holder].rank

    def _seconds_left(self, gang: Gang) -> float:
        used = 0 if gang.held_since is None else self._clock() - gang.held_since
        return self._line[gang].hold_seconds - used

    def _hand_to(self, gang: Gang) -> None:
        if self._holder is not gang:
            self._release()
            self._holder = gang
        if gang.held_since is None:
            gang.held_since = self._clock()

    def _release(self) -> None:
        holder, self._holder = self._holder, None
        for entry in list(holder.waiting.values()) if holder else ():
            if entry.status.nominated_node:
                self._state.set_status(entry, entry.status._replace(nominated_node=""))

    def _note_room(self, node_name: str) -> None:
        if self._line:
            self._opened.add(node_name)
