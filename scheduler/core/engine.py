"""Puts the core together, and runs the loop that feeds decisions to the binder."""

import asyncio
from collections.abc import Callable
from random import Random
from typing import Any, TypeVar

import structlog
from prometheus_client import CollectorRegistry

from scheduler.cache.cluster import Cluster
from scheduler.cache.pod_set import PodSet
from scheduler.cache.store import Store
from scheduler.cache.view import NodeView
from scheduler.config.load import Config
from scheduler.core.binding import Binder
from scheduler.core.cycle import Cycle, FollowUp, Parts
from scheduler.core.gang_holds import Holds
from scheduler.core.gang_news import GangNews
from scheduler.core.gang_roster import Roster
from scheduler.core.gangs import Gangs
from scheduler.core.metrics import Metrics
from scheduler.core.outcomes import Outcomes
from scheduler.core.outlet import Outlet
from scheduler.core.profile import Profile
from scheduler.core.queue import Queue
from scheduler.core.state import Placement, State
from scheduler.core.waiting import is_set_within
from scheduler.framework import ApiError, Handle
from scheduler.model.kinds import NODE, Kind
from scheduler.model.pod import Pod

T = TypeVar("T")

# How far decisions run ahead of their writes. An urgent pod waits for no more than these.
LOOK_AHEAD = 48
# The longest that decisions keep the event loop from watches and the Lease, bar a single slow one.
TURN_SECONDS = 0.01
# Unused counts are freed, and every parked pod is tried in case a plugin named too few changes.
SWEEP_SECONDS = 300

log = structlog.get_logger()


class Engine:
    """Feed it through `state`, set `may_schedule` once that is complete, and `run` it. It is the plugins' Handle."""

    def __init__(
        self, config: Config, outlet: Outlet, *, clock: Callable[[], float], random: Random, registry: CollectorRegistry
    ) -> None:
        self.writer = outlet
        self.registry = registry
        self.scheduler_names = frozenset(plan.scheduler_name for plan in config.profiles)
        self.may_schedule = asyncio.Event()
        self.up_to_date = asyncio.Event()  # clear while news of pending pods is on its way to the queue
        self.up_to_date.set()
        self._clock = clock
        self._cluster = Cluster()
        self._shared: dict[Callable[[Handle], Any], Any] = {}
        self._work = asyncio.Event()
        self._follow_ups = 0
        self._look_ahead = _look_ahead(config.settings.client_connection.qps)

        self.profiles = profiles = {plan.scheduler_name: Profile(plan, self) for plan in config.profiles}
        watched = (kind for profile in profiles.values() for each in profile.plugins.values() for kind in each.watches)
        self.kinds: list[Kind[Any]] = list(dict.fromkeys([NODE, *watched]))
        queue = Queue(
            sort_key=next(iter(profiles.values())).queue_sort.sort_key,
            clock=clock,
            initial_backoff_seconds=config.settings.pod_initial_backoff_seconds,
            max_backoff_seconds=config.settings.pod_max_backoff_seconds,
            on_work=self._work.set,
        )
        roster = Roster(self._cluster, queue, clock)
        self.state = state = State(self._cluster, queue, roster, outlet, self.scheduler_names)
        metrics = Metrics(registry, state)
        for name in profiles:
            metrics.expect(name)
        outcomes = Outcomes(state, outlet, metrics, clock)
        self._holds = Holds(state, profiles, clock)
        parts = Parts(profiles, state, self._holds, outcomes, metrics, clock, random)
        self._cycle, self._gangs = Cycle(parts), Gangs(parts)
        self._binder = Binder(
            state=state,
            outlet=outlet,
            outcomes=outcomes,
            clock=clock,
            may_bind=self.may_schedule,
            on_progress=self._work.set,
        )

    @property
    def unanswered(self) -> int:
        """The decisions whose writes are ready to send or under way."""
        return len(self._binder.ahead) + self._follow_ups

    @property
    def saturated(self) -> bool:
        """Whether pods are waiting for the API server, which should then spend its time on them."""
        return self.may_schedule.is_set() and (self.state.queue.backlog > 0 or not self._has_room)

    @property
    def _has_room(self) -> bool:
        """Decisions are made in runs: taken one by one between writes, each costs nearly twice the CPU."""
        return self.unanswered <= self._look_ahead // 2

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._sweep())
            if plugin := self._gangs.plugin:
                tasks.create_task(GangNews(plugin, self.state, self.may_schedule).run())
            while True:
                # kopf takes in one event for each round of the loop, so busy turns would keep new pods out.
                await is_set_within(self.up_to_date, TURN_SECONDS)
                await self.may_schedule.wait()
                self._work.clear()
                self._take_turn(tasks)
                await self._until_more_work()

    def _take_turn(self, tasks: asyncio.TaskGroup) -> None:
        if not (self._has_room or self.state.has_urgent_pod) or self.unanswered >= self._look_ahead:
            return
        self.state.has_urgent_pod = False
        ends = self._clock() + TURN_SECONDS
        for _ in range(self._look_ahead):
            if self.unanswered >= self._look_ahead or self._clock() > ends:
                return
            if not self._gangs.deciding:
                self._holds.offer_room()
                if not (entry := self.state.queue.pop()):
                    return
                if not self._gangs.take(entry):
                    self._carry_out(self._cycle.attempt(entry), tasks)
                    continue
            for decision in self._gangs.proceed():
                self._carry_out(decision, tasks)
            if self._gangs.deciding:
                return

    def _carry_out(self, decision: Placement | FollowUp | None, tasks: asyncio.TaskGroup) -> None:
        match decision:
            case Placement():
                self._binder.start(decision, tasks)
            case FollowUp():
                self._follow_ups += 1
                tasks.create_task(self._follow_up(decision))

    async def _until_more_work(self) -> None:
        if self._gangs.deciding:  # an answer takes several rounds of the loop, and each slice would hold up one
            await asyncio.sleep(TURN_SECONDS)
            return
        seconds = self.state.queue.next_due() - self._clock() if self._has_room else SWEEP_SECONDS
        if seconds <= 0 or self._work.is_set():
            await asyncio.sleep(0)
            return
        await is_set_within(self._work, min(seconds, SWEEP_SECONDS))

    async def _follow_up(self, follow_up: FollowUp) -> None:
        entry, node_name, action = follow_up

        async def nominated() -> bool:
            # A more important pod may take the nomination away, even before this task starts.
            return await self.writer.write_status(entry.pod, entry.status) and entry.status.nominated_node == node_name

        try:
            await action(nominated())
        except (Exception, SystemExit) as error:
            log.error("PostFilter's action failed", pod=entry.pod.key, error=str(error) or repr(error))
            log.debug("Plugin failed", pod=entry.pod.key, exc_info=not isinstance(error, ApiError))
            if self.state.queue.waits(entry):
                self.state.queue.retry(entry)
        finally:
            self._follow_ups -= 1
            self._work.set()

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(SWEEP_SECONDS)
            self._cluster.sweep()
            self.state.queue.wake_all()

    # The plugins' Handle

    @property
    def nodes(self) -> NodeView:
        return NodeView(self._cluster)

    def now(self) -> float:
        return self._clock()

    def store(self, kind: Kind[T]) -> Store[T]:
        return self._cluster.store(kind)

    def shared(self, make: Callable[[Handle], T]) -> T:
        if make not in self._shared:
            self._shared[make] = make(self)
        result: T = self._shared[make]
        return result

    def resident(self, uid: str) -> Pod | None:
        return self._cluster.resident(uid)

    def nominee(self, uid: str) -> Pod | None:
        return self._cluster.nominee(uid)

    def nominees_ahead_of(self, pod: Pod) -> PodSet | None:
        return self._holds.nominees_ahead_of(pod)

    def recall(self, pod: Pod) -> bool:
        return self.state.recall(pod.uid)


def _look_ahead(qps: float) -> int:
    """Under a rate limit, no more than a fifth of a second's writes."""
    return LOOK_AHEAD if qps <= 0 else max(1, min(LOOK_AHEAD, int(qps / 5)))
