"""`berth run --shadow`: lists and watches, and no other request. It needs no Lease, since it changes nothing."""

import asyncio
import gc
import signal
import time
from collections.abc import Callable, Hashable
from random import Random
from typing import Any

import structlog
from prometheus_client import CollectorRegistry

from scheduler.config.load import Config
from scheduler.core.shadow import Shadow
from scheduler.framework import POD, Json, Kind, nearest
from scheduler.kube.client import Client
from scheduler.kube.endpoints import serving
from scheduler.kube.freshness import Freshness
from scheduler.kube.informer import Informer, by_name, by_uid
from scheduler.kube.operator import NOT_FINISHED
from scheduler.kube.shadow_feed import Feed, Update

log = structlog.get_logger()


class ShadowService:
    def __init__(
        self, config: Config, client: Client, registry: CollectorRegistry, random: Random, scheduler_name: str
    ) -> None:
        self._client = client
        self._registry = registry
        self._scheduler_name = scheduler_name
        self._names_seen: set[str] = set()
        epoch = time.time() - time.monotonic()
        self._shadow = Shadow(
            config, scheduler_name, clock=lambda: epoch + time.monotonic(), random=random, registry=registry
        )
        self._feed = Feed(self._apply)
        self._freshness = Freshness(lambda: None)
        registry.register(self._freshness)
        # One watch for pending and bound pods shows each bind as a step from one to the other, in order with the rest.
        self._informers = [
            self._informer(POD, by_uid, NOT_FINISHED),
            *(self._informer(kind, by_name) for kind in self._shadow.engine.kinds),
        ]

    async def run(self, host: str, port: int) -> None:
        """Returns after SIGTERM or SIGINT. Raises if it can't start, or if any of its tasks fails."""
        stopping = asyncio.Event()
        async with serving(host, port, self._registry, self._not_ready), asyncio.TaskGroup() as group:
            await self._client.get("/version")  # a server that can't be reached is an error only at the start
            log.info("Starting in shadow mode", scheduler=self._scheduler_name, profile=self._shadow.profile.name)
            for number in (signal.SIGTERM, signal.SIGINT):
                asyncio.get_running_loop().add_signal_handler(number, stopping.set)
            work = [
                *(informer.run() for informer in self._informers),
                self._feed.run(),
                self._shadow.engine.run(),  # it is never let schedule, so it only sweeps the cache
                self._client.credentials.keep_fresh(),
                self._once_synced(),
            ]
            tasks = [group.create_task(each) for each in work]
            await stopping.wait()
            log.info("Stopping")
            for task in tasks:
                task.cancel()

    def _informer(self, kind: Kind[Any], key_of: Callable[[Json], Hashable], fields: str = "") -> Informer[Any]:
        version = 0

        def key(metadata: Json) -> Hashable:
            # Each event is keyed just before it is applied, and a deletion shows its version nowhere else.
            nonlocal version
            version = int(metadata["resourceVersion"])
            return key_of(metadata)

        def take(key: Hashable, value: Any) -> None:
            update = Update(version, kind, key, value)
            if self._freshness.stale:
                self._feed.flush()
                self._apply(update, in_order=False)
            else:
                self._feed.put(update)

        return Informer(self._client, self._freshness, kind, key=key, apply=take, fields=fields)

    def _apply(self, update: Update, *, in_order: bool = True) -> None:
        _, kind, key, value = update
        if kind is POD and isinstance(key, str):
            self._shadow.set_pod(key, value, in_order=in_order, upcoming=self._feed.upcoming_pods())
            if value and not self._freshness.synced.is_set():
                self._names_seen.add(value.scheduler_name)
        else:
            self._shadow.engine.state.set_object(kind, key, value)

    async def _once_synced(self) -> None:
        await self._freshness.synced.wait()
        gc.freeze()
        if self._names_seen and self._scheduler_name not in self._names_seen:
            hint = nearest(self._scheduler_name, self._names_seen).removeprefix("; ")
            log.warning("No pod names this scheduler yet", scheduler=self._scheduler_name, hint=hint)

    def _not_ready(self) -> list[str]:
        return [f"{source}: {why}" for source, why in self._freshness.stale.items()]
