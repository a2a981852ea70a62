"""`berth run`: the engine, fed by watches, while this process leads and its caches are fresh."""

import asyncio
import gc
import re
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
from scheduler.kube.echoes import expect_echoes
from scheduler.kube.endpoints import serving
from scheduler.kube.events import EventWriter
from scheduler.kube.freshness import Freshness
from scheduler.kube.informer import Informer, by_name, by_uid
from scheduler.kube.lease import Lease
from scheduler.kube.neighbours import Collisions
from scheduler.kube.operator import NOT_FINISHED, Operator
from scheduler.kube.statuses import StatusWriter
from scheduler.kube.writer import ApiWriter

NEWEST_TESTED_MINOR = 34
BOUND = f"spec.nodeName!=,{NOT_FINISHED}"
# Together these fit into a pod's default grace period of 30 s.
DRAIN_WRITES_SECONDS = 10
DRAIN_EVENTS_SECONDS = 15

log = structlog.get_logger()


class Service:
    def __init__(self, config: Config, client: Client, registry: CollectorRegistry, random: Random) -> None:
        self._client = client
        self._registry = registry
        self._stopping = asyncio.Event()
        self._hurried = False
        self._listing = False
        self._taking_over = False

        self._statuses = StatusWriter(client, has_time=self._has_time, on_gone=self._note_gone)
        self._events = EventWriter(client, registry, has_time=self._has_time)
        self._writer = ApiWriter(client, self._statuses, self._events)
        epoch = time.time() - time.monotonic()
        self._engine = engine = Engine(
            config, self._writer, clock=lambda: epoch + time.monotonic(), random=random, registry=registry
        )
        self._collisions = Collisions(engine)
        election = config.settings.leader_election
        self._lease = Lease(client, election, self._change_term) if election.leader_elect else None
        self._patience_seconds = 2 * election.lease_duration
        self._freshness = freshness = Freshness(self._reconsider)
        self._operator = operator = Operator(client, freshness, engine, self._take_signals)
        self._bound = Informer(
            client, freshness, POD, key=by_uid, apply=self._apply_bound, fields=BOUND, on_relist=operator.list_again
        )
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
                self._listing = True
                await self._run_tasks()
            finally:
                # After a later failure, binds may be under way, so the Lease is left to expire.
                if self._lease and not self._freshness.synced.is_set():
                    await self._lease.release()

    async def _run_tasks(self) -> None:
        work: list[Coroutine[Any, Any, None]] = [
            self._operator.run(),
            *(informer.run() for informer in (self._bound, *self._informers)),
            *(each.run() for each in (self._statuses.news, self._statuses.rewordings)),
            *(each.run() for each in (self._events.backlog, self._events.repeats)),
            self._client.credentials.keep_fresh(),
            self._engine.run(),
            expect_echoes(self._writer, self._engine.state, self._bound, self._catch_up),
            self._freeze_once_synced(),
        ]
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
            leading = group.create_task(self._lease.run(self._is_fit_to_lead) if self._lease else asyncio.sleep(0))
            await self._stopping.wait()
            log.info("Stopping")
            await self._until(lambda: not (self._client.unanswered_writes or self._statuses.news), DRAIN_WRITES_SECONDS)
            leading.cancel()
            await asyncio.wait([leading])
            # A successor would not know of a write that has yet to land, so with one the Lease is left to expire.
            if self._lease and not self._client.unanswered_writes:
                await self._lease.release()
            await self._until(lambda: not self._events.backlog, DRAIN_EVENTS_SECONDS)
            for task in tasks:
                task.cancel()

    async def _check_server(self) -> None:
        about = await self._client.get("/version")
        version = str(about.get("gitVersion")) if isinstance(about, dict) else ""
        if not (numbers := re.match(r"v\d+\.(\d+)", version)):
            raise ApiError(0, "the server's answer to /version is not a Kubernetes API server's")
        log.info("Starting", profiles=sorted(self._engine.scheduler_names), kubernetes=version)
        if int(numbers[1]) > NEWEST_TESTED_MINOR:
            log.warning("The API server is newer than any that Berth is tested with", kubernetes=version)

    async def _freeze_once_synced(self) -> None:
        # Without this, each full collection walks the whole cache while the loop stands still.
        await self._freshness.synced.wait()
        gc.freeze()

    async def _until(self, holds: Callable[[], bool], seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not holds() and not self._hurried:
                    await asyncio.sleep(0.01)

    @property
    def _leads(self) -> bool:
        return self._lease is None or self._lease.held

    def _is_fit_to_lead(self) -> bool:
        """A replica that can't decide leaves the Lease to one that can."""
        if not self._freshness.synced.is_set():
            return self._leads
        return self._freshness.stale_seconds < self._patience_seconds

    def _change_term(self) -> None:
        """A decision doesn't outlive its term: another leader may have promised the same room meanwhile."""
        self._engine.may_schedule.clear()
        for uid in list(self._engine.state.assumed):
            self._engine.state.recall(uid)
        if self._leads and self._listing:
            self._taking_over = True
            self._catch_up("catching up with the last leader")

    def _catch_up(self, why: str) -> None:
        for informer in (self._bound, *self._informers):
            informer.catch_up(why)
        self._operator.reconnect()

    def _reconsider(self) -> None:
        if not self._leads or self._freshness.stale or self._stopping.is_set():
            self._engine.may_schedule.clear()
            return
        if self._taking_over:
            self._taking_over = False
            self._engine.state.take_over()
        self._engine.may_schedule.set()

    def _not_ready(self) -> list[str]:
        reasons = [f"{source}: {why}" for source, why in self._freshness.stale.items()]
        if self._lease and self._lease.failure and not self._lease.held:
            reasons.append(f"lease: {self._lease.failure}")
        return ["stopping"] if self._stopping.is_set() else reasons

    def _has_time(self) -> bool:
        return self._stopping.is_set() or (self._client.may_write and not self._engine.saturated)

    def _note_gone(self, uid: str) -> None:
        """A pod that a write finds gone leaves the queue, whatever its watch has missed."""
        self._operator.pods.remove(uid)

    def _apply_bound(self, uid: str, pod: Pod | None) -> None:
        if pod is None:
            self._engine.state.remove_bound(uid)
            return
        if pod.scheduler_name not in self._engine.scheduler_names:
            self._collisions.check(pod)
        self._engine.state.set_bound(pod)
        self._operator.pods.note_bound(uid)

    def _take_signals(self) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self._stop)

    def _stop(self) -> None:
        self._hurried = self._stopping.is_set()
        self._stopping.set()
        self._client.stopping = True
        self._reconsider()
