"""Plays the API server and the kubelets for the engine: every write succeeds, and is kept for the results."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Coroutine
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any

from scheduler.core.queue import Status
from scheduler.framework import POD, ApiError, Event, Json, Kind, ObjectKey, Pod
from scheduler.model.pod import parse_pod
from scheduler.offline.budgets import Budgets
from scheduler.offline.kinds import CLAIM, VOLUME, merged
from scheduler.offline.snapshot import Member, Snapshot, timestamp
from scheduler.offline.storage import StorageControllers
from scheduler.offline.world import World

GRACE_SECONDS = 30
_NOT_FOUND = 404

# A PostFilter's action runs in the task that writes its pod's nomination, so that task's deletions are that pod's.
_preemptor: ContextVar[Pod | None] = ContextVar("preemptor", default=None)


@dataclass(frozen=True)
class Eviction:
    victim: Member
    preemptor: Pod | None
    budgets: dict[ObjectKey, int]  # each with the disruptions that it allowed just before


@dataclass
class Record:
    placed: dict[str, Member] = field(default_factory=dict)  # by UID
    evictions: list[Eviction] = field(default_factory=list)
    warnings: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))  # by UID
    failed_attempts: int = 0


class StandIn:
    """The engine's Outlet. It has to exist before the engine, so `connect` completes it."""

    def __init__(self, snapshot: Snapshot, clock: Callable[[], float]) -> None:
        self.record = Record()
        self.leaving: dict[str, asyncio.TimerHandle] = {}
        self._snapshot = snapshot
        self._clock = clock
        self._replaces_victims = True
        self._starting: list[str] = []

    def connect(self, world: World, storage: StorageControllers, budgets: Budgets) -> None:
        self._world, self._storage, self._budgets = world, storage, budgets

    def start_afresh(self) -> None:
        """For questions about one pod: forgets the record, and from now on lets victims go without replacements."""
        self.start_pods()
        self.record, self._replaces_victims = Record(), False
        while self.leaving:
            self.leaving.popitem()[1].cancel()

    def start_pods(self) -> None:
        """Makes bound pods ready. Doing so with the bind would have the engine judge its other decisions again."""
        for member in filter(None, map(self._world.pods.get, self._starting)):
            if member.pod.node_name:
                self._world.set_pod(member.with_pod(member.pod._replace(ready=True)))
        self._starting.clear()

    def submit(self, member: Member) -> None:
        if not member.served:
            self._storage.provide_for(member)
        self._world.set_pod(member)

    async def bind(self, pod: Pod, node_name: str) -> None:
        member = self._member(pod)
        bound = member.pod._replace(node_name=node_name, scheduler_name=pod.scheduler_name)
        self.record.placed[pod.uid] = member = member.with_pod(bound)
        self._world.set_pod(member)
        self._starting.append(pod.uid)

    async def read_pod(self, pod: Pod) -> Pod | None:
        member = self._world.pods.get(pod.uid)
        return member.pod if member else None

    async def patch(self, kind: Kind[Any], key: ObjectKey, patch: Json, *, subresource: str = "") -> Json:
        if kind.kind == POD.kind:
            return self._patch_pod(key, patch)
        if key not in self._world[kind]:
            raise ApiError(_NOT_FOUND, f"{kind.plural} {key[1]!r} not found")
        self._world.put(kind, key, merged(self._world[kind][key], patch))
        answer = self._world[kind][key]
        if kind.kind == CLAIM.kind:
            self._storage.on_claim(key)
        elif kind.kind == VOLUME.kind:
            self._storage.on_volume(key)
        return answer

    async def delete(self, pod: Pod) -> None:
        member = self._member(pod)
        if member.pod.terminating:
            return
        budgets = {key: self._budgets.allowed(key) for key in self._budgets.over(member.pod)}
        self.record.evictions.append(Eviction(member, _preemptor.get(), budgets))
        deadline = timestamp(self._clock() + GRACE_SECONDS)
        self._world.set_pod(member.with_pod(member.pod._replace(deletion_deadline=deadline)))
        self.leaving[pod.uid] = asyncio.get_running_loop().call_later(1, self._finish_eviction, member)

    async def evict(self, pod: Pod) -> None:
        await self.delete(pod)

    def announce(self, pod: Pod, event: Event, *, by: str) -> None:
        if event.reason == "FailedScheduling":
            self.record.failed_attempts += 1
        elif event.type == "Warning":
            self.record.warnings[pod.uid].append(event.note)

    def report(self, pod: Pod, status: Status) -> None:
        """Nothing to do: the results are read from the queue."""

    def write_status(self, pod: Pod, status: Status) -> Coroutine[Any, Any, bool]:
        _preemptor.set(pod)
        return self._is_pending(pod)

    def withdraw(self, uid: str) -> None:
        """Nothing to do: no write is ever queued."""

    async def _is_pending(self, pod: Pod) -> bool:
        return pod.uid in self._world.pods and not self._world.pods[pod.uid].pod.node_name

    def _member(self, pod: Pod) -> Member:
        if pod.uid not in self._world.pods:
            raise ApiError(_NOT_FOUND, f"pod {pod.key} not found")
        return self._world.pods[pod.uid]

    def _patch_pod(self, key: ObjectKey, patch: Json) -> Json:
        member = self._world.pods.get(patch.get("metadata", {}).get("uid", ""))
        member = member or next((each for each in self._world.pods.values() if each.key == key), None)
        if member is None:
            raise ApiError(_NOT_FOUND, f"pod {key[1]!r} not found")
        raw = merged(member.raw, patch)
        # The raw pod doesn't show what the simulation has done to it, so only what the patch changes is taken over.
        old, new = parse_pod(member.raw), parse_pod(raw)
        changes: dict[str, Any] = {
            name: after for name, before, after in zip(Pod._fields, old, new, strict=True) if before != after
        }
        self._world.set_pod(replace(member, raw=raw, pod=member.pod._replace(**changes)))
        return raw

    def _finish_eviction(self, victim: Member) -> None:
        del self.leaving[victim.pod.uid]
        self._world.remove_pod(victim.pod.uid)
        self.record.placed.pop(victim.pod.uid, None)
        if self._replaces_victims:
            self.submit(self._snapshot.replacement(victim))
