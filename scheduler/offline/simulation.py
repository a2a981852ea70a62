"""One engine on one snapshot, run on virtual time until it has nothing left to do."""

import asyncio
import math
from collections.abc import Callable, Iterable
from random import Random
from typing import Any, Self

from prometheus_client import CollectorRegistry

from scheduler.config.load import Config
from scheduler.core.engine import Engine
from scheduler.core.profile import Profile
from scheduler.framework import NAMESPACE, POD, Kind, Pod
from scheduler.model.kinds import NODE
from scheduler.model.pod import Condition
from scheduler.offline import kinds
from scheduler.offline.budgets import Budgets
from scheduler.offline.snapshot import Member, Snapshot
from scheduler.offline.stand_in import StandIn
from scheduler.offline.storage import StorageControllers
from scheduler.offline.virtual_time import VirtualTimeLoop
from scheduler.offline.world import World

GATED = "SchedulingGated"
# How often the controllers get a turn. Virtual time passes only while the engine waits.
STEP_SECONDS = 0.5
# While nothing changes, timers get this long, which outlasts Permit's and PreBind's, or this many tries of each pod.
PATIENCE_SECONDS = 1000
PATIENCE_TRIES = 4


def kinds_read(configs: Iterable[Config]) -> list[Kind[Any]]:
    """The kinds that bear on a simulation: whatever the plugins watch, and whatever shapes a new pod."""
    plugins = (plugin for config in configs for plan in config.profiles for plugin, _ in plan.plugins.values())
    watched = (kind for plugin in plugins for kind in plugin.watches if not kind.subset)
    every: tuple[Kind[Any], ...] = (NODE, POD, NAMESPACE, kinds.BUDGET, *kinds.ADMISSION, *kinds.WORKLOADS, *watched)
    return list({kinds.type_of(kind.api_version, kind.kind): kind for kind in every}.values())


class Simulation:
    """A context manager. `schedules` picks the pending pods to place; the others only hold their nominations."""

    def __init__(
        self, config: Config, snapshot: Snapshot, *, seed: int, schedules: Callable[[Pod], bool] = lambda _: True
    ) -> None:
        self.snapshot = snapshot
        self._loop = loop = VirtualTimeLoop()

        def clock() -> float:
            return snapshot.now + loop.time()

        self.cluster = StandIn(snapshot, clock)
        self.engine = Engine(config, self.cluster, clock=clock, random=Random(seed), registry=CollectorRegistry())
        self.world = World(self.engine.state, self.engine.kinds, list(self.engine.profiles))
        self.world.schedules = schedules
        self._running = loop.create_task(self.engine.run())
        self._faults: list[BaseException] = []
        loop.set_exception_handler(lambda _, fault: self._faults.append(fault.get("exception") or RuntimeError(fault)))

    def __enter__(self) -> Self:
        try:
            self._load()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        while tasks := asyncio.all_tasks(self._loop):
            for task in tasks:
                task.cancel()
            self._loop.run_until_complete(asyncio.wait(tasks))
        self._loop.close()

    def _load(self) -> None:
        snapshot, world = self.snapshot, self.world
        for kind in self.engine.kinds:
            for key, item in snapshot.inventory[kind].items():
                world.load(kind, item, snapshot.nodes[key[1]] if kind is NODE else None)
        for name, raw in snapshot.namespaces():
            world.put(NAMESPACE, ("", name), raw)
        self.budgets, self.storage = Budgets(snapshot), StorageControllers(snapshot, world)
        world.on_pod = self.budgets.count
        self.cluster.connect(world, self.storage, self.budgets)
        self.storage.admit_manifests()
        for member in snapshot.pods.values():
            self.cluster.submit(member)
        self.budgets.publish(world)

    def settle(self) -> None:
        """Schedules, first beside what is under way in the input, and then once that is over."""
        self.storage.finish_provisioning()
        self.run()
        for member in self.snapshot.pods.values():
            if member.pod.terminating:
                self.world.remove_pod(member.pod.uid)
        self.run()

    def run(self, until: Callable[[], bool] = lambda: False) -> None:
        self.engine.may_schedule.set()
        self._loop.run_until_complete(self._come_to_rest(until))
        if self._running.done():
            self._running.result()
        for fault in self._faults:
            raise fault

    async def _come_to_rest(self, until: Callable[[], bool]) -> None:
        state, record = self.engine.state, self.cluster.record
        changes, changed_at, attempts_then = -1, 0.0, 0
        while not self._running.done():
            await asyncio.sleep(STEP_SECONDS)
            if state.queue.entries:  # or no one would notice
                self.cluster.start_pods()
            self.budgets.publish(self.world)
            if until():
                return
            if changes != self.world.changes:
                changes, changed_at, attempts_then = self.world.changes, self._loop.time(), record.failed_attempts
            busy = state.assumed or self.engine.unanswered or self.cluster.leaving
            if not busy and state.queue.next_due() == math.inf:
                return
            tried_enough = record.failed_attempts - attempts_then > PATIENCE_TRIES * len(state.queue.entries)
            if (tried_enough and not busy) or self._loop.time() - changed_at > PATIENCE_SECONDS:
                return

    def pending(self) -> list[Member]:
        return [self.world.pods[uid] for uid in self.engine.state.queue.entries]

    def profile_of(self, pod: Pod) -> Profile:
        return self.engine.profiles[self.world.as_scheduled(pod).scheduler_name]

    def condition_of(self, pod: Pod) -> Condition:
        """Why a pod is still pending."""
        entry = self.engine.state.queue.entries[pod.uid]
        if entry.lot and entry.lot.gated:
            gate = self.profile_of(entry.pod).gate(entry.pod)
            return Condition(GATED, gate[1] if gate else "")
        if pod.uid in self.engine.state.assumed or entry.status.condition is None:
            return Condition("Waiting", "a plugin holds it back after a node was chosen")
        return entry.status.condition
