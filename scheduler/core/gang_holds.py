"""Keeps a large gang from starving while small pods take each bit of room as it comes.

Gangs that don't fit stand in line, by priority and age. Before any other pod is tried, room that is freed or added goes
to the first that can use it: as a member's nomination, as a gap that is still too small for one, or toward its
`min_resources`. Only one gang holds room at a time, so two never wait for each other, and a gang's time runs from the
first room that it holds.
"""

import heapq
import math
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from itertools import chain, islice
from typing import NamedTuple

import numpy as np

from scheduler.cache.pod_set import PodSet
from scheduler.cache.view import NodeView, nominees_ahead_of
from scheduler.core.filtering import Verdict
from scheduler.core.gang_gaps import Prospect, emptied, find_gaps, hosts, replace_gaps
from scheduler.core.gang_roster import Gang, Gap
from scheduler.core.gang_shapes import tightest
from scheduler.core.gang_surplus import hold_surplus, release_surplus
from scheduler.core.profile import PluginError, Profile
from scheduler.core.queue import Entry
from scheduler.core.state import State
from scheduler.framework import Pod

# Each gang that is offered room costs a run of the filters, every time that a pod ends.
MAX_OFFERS = 16
OFFER_SECONDS = 0.1


class Ticket(NamedTuple):
    rank: tuple[int, str]
    members: Sequence[Sequence[Entry]]  # by shape, the hardest first
    needed: int
    hold_seconds: float
    cramped_nodes: Set[str]  # room held there would tie the gang to a domain that is too small for it
    surplus: Mapping[str, int]  # what it waits for beyond the requests of the members that it needs
    members_fit: bool
    prospect: Prospect | None  # without one it holds no gaps


def drop_nominations(state: State, entries: Iterable[Entry]) -> None:
    for entry in [entry for entry in entries if entry.status.nominated_node]:
        state.set_status(entry, entry.status._replace(nominated_node=""))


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
        """Held room is open to pods that have waited longer than the gang, and a gang's surplus to its own members."""
        cluster = self._state.cluster
        if (nominees := nominees_ahead_of(cluster, pod)) is None:
            return None
        own, holder = self._state.roster.gang_of.get(pod.uid), self._holder
        uids = [each.uid for each in own.held_by_stand_ins()] if own else []
        rank = self._line[own].rank if own in self._line else (-pod.priority, pod.created)
        if holder and rank < self._line[holder].rank:
            uids += [*holder.waiting, *(each.uid for each in holder.held_by_stand_ins())]
        if not uids:
            return nominees
        return nominees[~np.isin(nominees.slots, [cluster.nominees.get(uid, -1) for uid in uids])] or None

    def gaps_keep_out(self, pod: Pod) -> bool:
        """For a pod that fits nowhere: whether it would but for the gaps. Then it waits, and evicts nobody."""
        holder, cluster = self._holder, self._state.cluster
        if not (holder and holder.gaps and (ahead := self.nominees_ahead_of(pod))):
            return False
        is_gap = np.isin(ahead.slots, [cluster.nominees[gap.stand_in.uid] for gap in holder.gaps.values()])
        nodes = NodeView(cluster).named(holder.gaps).sharing(ahead[~is_gap] or None)
        return bool(is_gap.any() and hosts(self._profiles[pod.scheduler_name], pod, nodes))

    def join(self, gang: Gang, ticket: Ticket, *, has_room: bool) -> float | None:
        """Puts a gang in line. Returns for how long it may keep the room that it has, if at all."""
        self._line[gang] = ticket
        if gang.gaps:
            replace_gaps(self._state, gang, self._find_gaps(gang, {}))
        if (has_room or gang.stand_ins or gang.gaps) and self._seconds_left(gang) > 0 and self._may_hold(gang):
            self._hand_to(gang)
            hold_surplus(self._state, gang, ticket.surplus, ())
            return self._seconds_left(gang)
        self._let_go(gang)
        return None

    def leave(self, gang: Gang) -> None:
        """Its members' nominations are the caller's to keep or to drop."""
        self._line.pop(gang, None)
        self._let_go(gang)

    def deadline(self, gang: Gang) -> float:
        return self._clock() + self._seconds_left(gang) if gang is self._holder else math.inf

    @property
    def is_offering(self) -> bool:
        """Whether `offer_room` ran out of time. No pod may be tried until it has been called again."""
        return bool(self._opened)

    def offer_room(self) -> None:
        """To be called before pods are tried."""
        if self._holder and self._seconds_left(self._holder) <= 0:
            self._release()
        if not self._opened:
            return
        opened, self._opened = self._opened, set()
        hopeful = (gang for gang in self._line if self._seconds_left(gang) > 0)
        for gang in heapq.nsmallest(MAX_OFFERS, hopeful, key=lambda gang: self._line[gang].rank):
            if not self._may_hold(gang):
                continue
            nodes = NodeView(self._state.cluster).named(opened - self._line[gang].cramped_nodes)
            self._offer(gang, nodes)
            self._offer_gaps(gang, nodes)
            if self._line[gang].surplus and (gang is self._holder or self._line[gang].members_fit):
                self._hold_surplus(gang, opened)
            if gang is self._holder:
                return

    def _offer(self, gang: Gang, nodes: NodeView) -> None:
        """Nominates as many members as fit on the nodes."""
        ticket, ends = self._line[gang], self._clock() + OFFER_SECONDS
        has_gained = False
        for alike in ticket.members:
            for entry in gang.still_waiting(each for each in alike if not each.status.nominated_node):
                if len(gang.nominated) >= ticket.needed:
                    return
                if self._clock() > ends:
                    if has_gained:  # or else the next offer would only repeat this one
                        self._opened.update(node.name for node in nodes)
                        self._state.queue.activate(entry)
                    return
                if not (node_name := self._node_for(entry.pod, nodes)):
                    break
                self._hand_to(gang)
                self._state.set_status(entry, entry.status._replace(nominated_node=node_name))
                if not has_gained:
                    has_gained = True
                    self._hurry(gang)

    def _offer_gaps(self, gang: Gang, nodes: NodeView) -> None:
        ticket, ends = self._line[gang], self._clock() + OFFER_SECONDS
        if not ticket.prospect:
            return
        empty = emptied(self._state, gang, nodes)
        offered: dict[str, list[Pod]] = {node.name: [] for node in nodes}
        for alike in ticket.members:
            for entry in islice(gang.still_waiting(each for each in alike if not each.status.nominated_node), 1):
                pod = entry.pod
                for node in hosts(self._profiles[pod.scheduler_name], pod, empty.sharing(self.nominees_ahead_of(pod))):
                    offered[node.name].append(pod)
            if self._clock() > ends:
                break
        gaps = self._find_gaps(gang, offered)
        if gaps and gang is not self._holder:
            self._hand_to(gang)
            self._hurry(gang)  # its trial sets the alarm for the end of the hold
        replace_gaps(self._state, gang, gaps)

    def _find_gaps(self, gang: Gang, offered: Mapping[str, Sequence[Pod]]) -> dict[str, Gap]:
        ticket = self._line[gang]
        return find_gaps(self._state, gang, offered, ticket.needed, ticket.prospect) if ticket.prospect else {}

    def _hold_surplus(self, gang: Gang, node_names: Set[str]) -> None:
        if hold_surplus(self._state, gang, self._line[gang].surplus, node_names):
            self._hand_to(gang)
            self._hurry(gang)
            for name in node_names & gang.stand_ins.keys():  # a lesser gang may be evicting to use that room
                self._state.roster.note(gang.stand_ins[name].uid)

    def _hurry(self, gang: Gang) -> None:
        """With the room that was free before, the whole gang may fit now. A postponed one has its trial coming."""
        entry = next(gang.still_waiting(chain.from_iterable(self._line[gang].members)), None)
        if entry and not self._state.queue.is_postponed(entry):
            self._state.queue.activate(entry)

    def _node_for(self, pod: Pod, nodes: NodeView) -> str:
        """Nominees count as present, so that a member can follow those of its gang that hold room."""
        try:
            verdict = Verdict(self._profiles[pod.scheduler_name], pod, nodes.sharing(self.nominees_ahead_of(pod)))
        except PluginError:
            return ""  # the gang's next trial reports it
        return tightest(pod, verdict.feasible).name if verdict.feasible else ""

    def _may_hold(self, gang: Gang) -> bool:
        holder = self._holder
        return holder is None or holder is gang or self._line[gang].rank < self._line[holder].rank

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
        if holder := self._holder:
            self._let_go(holder)
            drop_nominations(self._state, holder.waiting.values())

    def _let_go(self, gang: Gang) -> None:
        release_surplus(self._state, gang)
        replace_gaps(self._state, gang, {})
        if self._holder is gang:
            self._holder = None

    def _note_room(self, node_name: str) -> None:
        if self._line:
            self._opened.add(node_name)
