"""`berth run`: the engine, fed by watches, while this process leads and its caches are fresh."""

import asyncio
import gc
import signal
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from functools import partial
from random import Random
from typing import Any

import structlog
from prometheus_client import CollectorRegistry, Gauge

from scheduler.config.load import Config
from scheduler.core.engine import Engine
from scheduler.framework import POD, ApiError, Pod
from scheduler.kube.client import Client
from scheduler.kube.endpoints import serving
from scheduler.kube.events import EventWriter
from scheduler.kube.freshness import Freshness
from scheduler.kube.informer import Informer, by_name, by_uid
from scheduler.kube.lease import Lease
from scheduler.kube.operator import NOT_FINISHED, Operator
from scheduler.kube.statuses import StatusWriter
from scheduler.kube.writer import ApiWriter

NEWEST_TESTED_MINOR = 34
BOUND = f"spec.nodeName!=,{NOT_FINISHED}"
# Together these fit into a pod's default grace period of 30 s.
DRAIN_WRITES_SECONDS = 10
DRAIN_EVENTS_SECONDS = 15
CATCH_UP_SECONDS = 1

log = structlog.get_logger()


class Service:
    def __init__(self, config: Config, client: Client, registry: CollectorRegistry, random: Random) -> None:
        self._client = client
        self._registry = registry
        self._stopping = asyncio.Event()
        self._hurried = False
        self._changed = asyncio.Event()
        self._caught_up_term = 0

        self._statuses = StatusWriter(client, has_time=self._has_time)
        self._events = EventWriter(client, registry, has_time=self._has_time)
        epoch = time.time() - time.monotonic()
        self._engine = engine = Engine(
            config,
            ApiWriter(client, self._statuses, self._events),
            clock=lambda: epoch + time.monotonic(),
            random=random,
            registry=registry,
        )
        election = config.settings.leader_election
        self._lease = Lease(client, election, self._reconsider) if election.leader_elect else None
        self._freshness = freshness = Freshness(self._reconsider)
        self._operator = Operator(client, freshness, engine, self._take_signals)
        self._bound = Informer(client, freshness, POD, key=by_uid, apply=self._apply_bound, fields=BOUND)
        self._informers = [
            Informer(client, freshness, kind, key=by_name, apply=partial(engine.state.set_object, kind))
            for kind in engine.kinds
        ]
        registry.register(freshness)
        leading = Gauge("leader_election_master_status", "1 on the leader, else 0.", ["name"], registry=registry)
        leading.labels(election.resource_name).set_function(lambda: self._leads)

    async def run(self, host: str, port: int) -> None:
        """Returns after SIGTERM or SIGINT. Raises if it can't start, or if any of its tasks fails."""
        async with serving(host, port, self._registry, self._not_ready):
            await self._check_server()
            self._take_signals()
            try:
                if self._lease:
                    # Taken before anything is listed, the Lease leaves nothing to catch up with.
                    await self._lease.try_to_hold()
                    self._caught_up_term = self._lease.term
                await self._run_tasks()
            finally:
                if self._lease:
                    await self._lease.release()

    async def _run_tasks(self) -> None:
        work: list[Coroutine[Any, Any, None]] = [
            self._operator.run(),
            *(informer.run() for informer in (self._bound, *self._informers)),
            *(each.run() for each in (self._statuses.news, self._statuses.rewordings, self._events.backlog)),
            self._client.credentials.keep_fresh(),
            self._engine.run(),
            self._freeze_once_synced(),
        ]
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
            leading = group.create_task(self._lead())
            await self._stopping.wait()
            log.info("Stopping")
            await self._until(lambda: not (self._client.unanswered_writes or self._statuses.news), DRAIN_WRITES_SECONDS)
            leading.cancel()
            await asyncio.wait([leading])
            if self._lease:
                await self._lease.release()
            await self._until(lambda: not self._events.backlog, DRAIN_EVENTS_SECONDS)
            for task in tasks:
                task.cancel()

    async def _check_server(self) -> None:
        version = (await self._client.get("/version"))["gitVersion"]
        log.info("Starting", profiles=sorted(self._engine.scheduler_names), kubernetes=version)
        if int(version.split(".")[1]) > NEWEST_TESTED_MINOR:
            log.warning("The API server is newer than any that Berth is tested with", kubernetes=version)

    async def _freeze_once_synced(self) -> None:
        # Without this, each full collection walks the whole cache while the loop stands still.
        await self._freshness.synced.wait()
        gc.freeze()

    async def _lead(self) -> None:
        if self._lease is None:
            return
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._lease.run())
            while True:
                await self._changed.wait()
                self._changed.clear()
                term = self._lease.term
                if self._lease.held and term != self._caught_up_term and not self._freshness.stale:
                    if await self._catch_up():
                        self._caught_up_term = term
                        self._engine.state.take_over()
                    self._reconsider()

    async def _catch_up(self) -> bool:
        """Whether the cache has every pod that an earlier leader bound."""
        missing: list[str] = []
        try:
            for name in self._engine.scheduler_names:
                async for page in self._client.pages(POD, f"{BOUND},spec.schedulerName={name}", metadata_only=True):
                    missing += (uid for item in page["items"] if (uid := item["metadata"]["uid"]) not in self._bound)
        except ApiError as error:
            log.warning("Can't catch up with the last leader", error=str(error))
            await asyncio.sleep(CATCH_UP_SECONDS)
            return False
        return await self._until(lambda: all(uid in self._bound for uid in missing), CATCH_UP_SECONDS)

    async def _until(self, holds: Callable[[], bool], seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not holds() and not self._hurried:
                    await asyncio.sleep(0.01)
        return holds()

    @property
    def _leads(self) -> bool:
        return self._lease is None or self._lease.held

    def _reconsider(self) -> None:
        caught_up = self._lease is None or self._lease.term == self._caught_up_term
        if self._leads and caught_up and not self._not_ready():
            self._engine.may_schedule.set()
        else:
            self._engine.may_schedule.clear()
        self._changed.set()

    def _not_ready(self) -> list[str]:
        stale = [f"{source}: {why}" for source, why in self._freshness.stale.items()]
        return ["stopping"] if self._stopping.is_set() else stale

    def _has_time(self) -> bool:
        return self._stopping.is_set() or (
            time.monotonic() < self._client.write_deadline and not self._engine.saturated
        )

    def _apply_bound(self, uid: str, pod: Pod | None) -> None:
        if pod is None:
            self._engine.state.remove_bound(uid)
        else:
            self._engine.state.set_bound(pod)
            self._operator.note_bound(uid)

    def _take_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop)

    def _stop(self) -> None:
        self._hurried = self._stopping.is_set()
        self._stopping.set()
        self._reconsider()
