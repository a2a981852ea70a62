"""The cache, the queue and the assumed pods, kept in step.

Pending and bound pods arrive on separate watches, in no order. Room is taken when a decision is made (assume), handed
over when the pod is seen bound, and given back (forget) only when no bind of ours can still land.
"""

import asyncio
from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from scheduler.cache.changes import Change
from scheduler.cache.cluster import Cluster
from scheduler.cache.pod_set import PodSet
from scheduler.cache.store import ObjectKey
from scheduler.cache.view import NodeView
from scheduler.core.filtering import Verdict
from scheduler.core.gang_roster import Roster
from scheduler.core.outlet import Outlet
from scheduler.core.profile import Profile
from scheduler.core.queue import Entry, Queue, Status
from scheduler.model.kinds import NODE, Kind
from scheduler.model.pod import Pod

_MAY_ADD_ROOM = Change.NODE_ADDED | Change.NODE_LABELS | Change.NODE_TAINTS | Change.NODE_ALLOCATABLE


@dataclass(slots=True, eq=False)
class Placement:
    """A decision on its way to being a fact."""

    entry: Entry
    profile: Profile
    pod: Pod
    node_name: str
    started_at: float
    disturbances: int  # the state's count at the time of the decision
    sent: bool = False
    seen_bound: bool = False
    task: asyncio.Task[None] | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)


class State:
    def __init__(
        self, cluster: Cluster, queue: Queue, roster: Roster, outlet: Outlet, scheduler_names: Collection[str]
    ) -> None:
        self.cluster = cluster
        self.queue = queue
        self.roster = roster
        self.assumed: dict[str, Placement] = {}
        # Counts the changes, other than new decisions, that could spoil a decision already made.
        self.disturbances = 0
        self.has_urgent_pod = False  # one has come that outranks the last pod that was assumed
        self._last_priority = 0
        self.on_room: Callable[[str], None] = lambda _: None  # is told of each node that may have gained room
        self.on_node: Callable[[str], None] = lambda _: None  # is told of each node that has changed or gone
        self._outlet = outlet
        self._scheduler_names = scheduler_names

    # What the watches say

    def set_object(self, kind: Kind[Any], key: ObjectKey, value: Any | None) -> None:
        """Sets or (None) removes an object of any kind but Pod."""
        if kind is NODE:
            change = self.cluster.remove_node(key[1]) if value is None else self.cluster.set_node(value)
            self._disturb(change)
            if change:  # it may be of no use to its nominees any more
                self._hurry_nominees(key[1])
                self.on_node(key[1])
            if change & _MAY_ADD_ROOM:
                self.on_room(key[1])
        elif self.cluster.store(kind).put(key, value):
            self.disturbances += 1
            self.queue.wake(kind)

    def set_bound(self, pod: Pod) -> None:
        if placement := self.assumed.get(pod.uid):
            if placement.sent and placement.node_name == pod.node_name:
                placement.seen_bound = True
                self._end(placement)
            else:
                self.forget(placement)
        self._drop_pending(pod.uid)
        self._disturb(self.cluster.set_resident(pod))
        self.roster.note(pod.uid)

    def remove_bound(self, uid: str) -> None:
        self._free_room(uid)

    def set_pending(self, pod: Pod) -> None:
        if pod.uid in self.cluster.residents and pod.uid not in self.queue.entries:
            return  # late news: the pod is known to have stopped pending
        if pod.terminating or pod.finished:
            self.remove_pending(pod.uid)
        elif pod.scheduler_name not in self._scheduler_names:
            self._hold_room(pod, pod.nominated_node)
        elif placement := self.assumed.get(pod.uid):
            # A bind takes the pod as it is then, so a resize or a new label counts from now on.
            placement.pod = self.queue.put(pod).pod
            self._disturb(self.cluster.set_resident(pod._replace(node_name=placement.node_name)))
        else:
            self.has_urgent_pod |= pod.priority > self._last_priority
            if nominated_node := self.queue.put(pod).status.nominated_node:
                self._hold_room(pod, nominated_node)
        self.roster.note(pod.uid)

    def remove_pending(self, uid: str) -> None:
        """The pod was deleted or bound. Once our own bind is out, this doesn't say which, so its room stays taken."""
        placement = self.assumed.get(uid)
        if placement and not placement.sent:
            self.forget(placement)
        self._drop_pending(uid)
        self._wake(self.cluster.remove_nominee(uid))
        self.roster.note(uid)

    def take_over(self) -> None:
        """Carries on from what another leader has written to the pods."""
        for entry in list(self.queue.entries.values()):
            if entry.pod.uid not in self.assumed:
                entry.status = Status(entry.pod.condition, entry.pod.nominated_node)
                self._outlet.withdraw(entry.pod.uid)
                self._hold_room(entry.pod, entry.pod.nominated_node)
                self.queue.activate(entry)

    # What the scheduler decides

    def assume(self, entry: Entry, profile: Profile, node_name: str, started_at: float) -> Placement:
        pod = entry.pod
        self._last_priority = pod.priority
        placement = self.assumed[pod.uid] = Placement(entry, profile, pod, node_name, started_at, self.disturbances)
        self._outlet.withdraw(pod.uid)
        nominee = self.cluster.nominee(pod.uid)
        change = self.cluster.set_resident(pod._replace(node_name=node_name))
        # A nominee that lands on its own node frees nothing, but does start to attract other pods.
        self._wake(Change.POD_ADDED if nominee and nominee.node_name == node_name else change)
        self.roster.note(pod.uid)
        return placement

    def forget(self, placement: Placement) -> None:
        """Gives an assumed pod's room and reservations back. Safe to repeat."""
        if placement.ended.is_set():
            return
        self._end(placement)
        placement.profile.run_unreserve(placement.pod, placement.node_name)
        self._free_room(placement.pod.uid)

    def recall(self, uid: str) -> bool:
        placement = self.assumed.get(uid)
        if placement is None or placement.sent:
            return False
        self.forget(placement)
        self.queue.retry(placement.entry)
        return True

    def set_status(self, entry: Entry, status: Status) -> None:
        """Holds the room of the pod's nomination from now on, and has the status written if it is news."""
        if entry.pod.uid not in self.assumed:
            self._hold_room(entry.pod, status.nominated_node)
        if status.nominated_node != entry.status.nominated_node:  # news, even if the watch never showed the last one
            self._outlet.report(entry.pod._replace(nominated_node=entry.status.nominated_node), status)
        elif status != entry.status or status != (entry.pod.condition, entry.pod.nominated_node):
            self._outlet.report(entry.pod, status)
        entry.status = status
        self.roster.note(entry.pod.uid)

    def still_fits(self, profile: Profile, pod: Pod, node_name: str, nominees: PodSet | None = None) -> bool:
        """Judges a resident's node again, as if the pod were not on it yet."""
        node = NodeView(self.cluster).named([node_name])
        itself = PodSet(self.cluster, np.array([self.cluster.residents[pod.uid]]))
        return bool(len(node) and len(Verdict(profile, pod, node.without(itself), nominees).feasible))

    def displace_nominees(self, pod: Pod, node_name: str, *, spared: Collection[str] = ()) -> None:
        """Lesser pods counted on room that the pod will take. Without a nomination they may preempt again."""
        for rival in self.nominees_on(node_name):
            if rival.pod.priority < pod.priority and rival.pod.uid not in spared:
                self.set_status(rival, rival.status._replace(nominated_node=""))
                self.queue.activate(rival)

    def nominees_on(self, node_name: str) -> list[Entry]:
        """Our own pods that are nominated to a node."""
        pods = self.cluster.pods
        uids = [pods.pods[slot].uid for slot in self.cluster.slots_on(node_name) if not pods.resident[slot]]
        return [self.queue.entries[uid] for uid in uids if uid in self.queue.entries]

    def _hold_room(self, pod: Pod, node_name: str) -> None:
        cluster = self.cluster
        self._wake(cluster.set_nominee(pod, node_name) if node_name else cluster.remove_nominee(pod.uid))

    def _free_room(self, uid: str) -> None:
        pod = self.cluster.resident(uid)
        self._disturb(self.cluster.remove_resident(uid))  # another decision may rest on this pod's presence
        if pod:  # another scheduler may take the room, so a pod that preempted for it doesn't wait out a backoff
            self._hurry_nominees(pod.node_name)
            self.on_room(pod.node_name)
            self.roster.note(uid)

    def _hurry_nominees(self, node_name: str) -> None:
        for entry in self.nominees_on(node_name) if self.cluster.nominees else ():
            if self.queue.waits(entry):
                self.queue.activate(entry)

    def _drop_pending(self, uid: str) -> None:
        self.queue.remove(uid)
        self._outlet.withdraw(uid)

    def _end(self, placement: Placement) -> None:
        del self.assumed[placement.pod.uid]
        placement.ended.set()
        if placement.task and not placement.sent and placement.task is not asyncio.current_task():
            placement.task.cancel()

    def _disturb(self, change: Change) -> None:
        if change:
            # Pods turn ready all through a rollout, and judging every decision again would undo valid ones.
            self.disturbances += change is not Change.POD_STATUS
            self.queue.wake(change)

    def _wake(self, change: Change) -> None:
        if change:
            self.queue.wake(change)
