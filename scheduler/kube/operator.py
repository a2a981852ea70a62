"""The kopf operator, which delivers the unscheduled pods.

kopf can stay up after its watch has died. So Berth observes kopf's requests, and restarts it when it is deaf.
"""

import asyncio
import itertools
import time
from collections.abc import Callable
from typing import Any

import aiohttp
import kopf
from kopf._core.reactor.inventory import ResourceMemories, ResourceMemory  # an argument whose type is not exported

from scheduler.core.engine import Engine
from scheduler.core.waiting import is_set_within
from scheduler.framework import POD, ApiError
from scheduler.kube.answers import failure_of
from scheduler.kube.client import CONNECT_SECONDS, GRACE_SECONDS, PAGE_SIZE, WATCH_SECONDS, Client
from scheduler.kube.freshness import Freshness
from scheduler.kube.informer import NEEDS_A_LIST, parse_or_log
from scheduler.kube.neighbours import PinnedPods
from scheduler.kube.unscheduled import Unscheduled

NOT_FINISHED = "status.phase!=Succeeded,status.phase!=Failed"
UNSCHEDULED = f"spec.nodeName=,{NOT_FINISHED}"
SOURCE = "unscheduled pods"
RETRY_SECONDS = 0.5
# Without a request or a delivery for this long, kopf has stopped working.
DEAF_SECONDS = 5
# Berth's patience with a gap between two watches, and with a watch that owes it events, in looks at them.
MAX_IDLE_LOOKS = 3


class Operator:
    """`take_signals` is called whenever kopf has installed its own signal handlers."""

    def __init__(self, client: Client, freshness: Freshness, engine: Engine, take_signals: Callable[[], None]) -> None:
        self._client = client
        self._freshness = freshness
        self._state = engine.state
        self._pinned = PinnedPods(engine)
        self._take_signals = take_signals
        self.pods = Unscheduled(engine.state.remove_pending, engine.up_to_date)
        self._watch: aiohttp.ClientResponse | None = None
        self._watch_bytes = 0
        self._idle_looks = 0
        self._must_restart = False
        self._requests = 0
        self._last_active = time.monotonic()
        self._progress = asyncio.Event()
        self._fault: Exception | None = None
        freshness.expect(SOURCE)

    async def run(self) -> None:
        while True:
            tasks = await kopf.spawn_tasks(
                registry=self._registry(),
                settings=_settings(),
                memories=_NoMemories(),
                standalone=True,
                clusterwide=True,
                # Left to itself, kopf asks DNS for a name, and fails under a user ID that /etc/passwd lacks.
                identity="berth",  # type: ignore[arg-type]
            )
            self._take_signals()
            self._must_restart = False
            try:
                while not (self._must_restart or self._is_deaf() or any(task.done() for task in tasks)):
                    await self._supervise()
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)
            if not self._must_restart:
                self._freshness.mark_failed(SOURCE, ApiError(0, "the operator stopped, and is being restarted"))
            await asyncio.sleep(RETRY_SECONDS)
            self._last_active = time.monotonic()

    def reconnect(self) -> None:
        """Has kopf resume its watch on another connection."""
        if self._watch:
            self._watch.close()

    def list_again(self) -> None:
        """A restore of etcd leaves kopf waiting for a version that is far off, and makes bound pods pending again."""
        self._must_restart = True
        self._freshness.mark_stale(SOURCE, "listing again")
        self._progress.set()

    def _registry(self) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()
        logins = itertools.count()

        @kopf.on.login(registry=registry)
        async def log_in(**_: Any) -> kopf.AiohttpSession:
            # kopf logs in again as soon as it is refused, and closes the session that it had.
            await asyncio.sleep(RETRY_SECONDS if next(logins) else 0)
            session = self._client.new_session(self._observe)
            return kopf.AiohttpSession(aiohttp_session=session, server=self._client.credentials.server)

        @kopf.on.event("", "v1", "pods", registry=registry)
        async def on_pod(event: kopf.RawEvent, **_: Any) -> None:
            try:
                self._deliver(event["object"])
            except Exception as error:  # kopf would swallow it
                self._fail(error)

        return registry

    def _deliver(self, raw: Any) -> None:
        uid = raw["metadata"]["uid"]
        if uid in self.pods.uids and (pod := parse_or_log(POD, raw)):
            self._state.set_pending(self._pinned.holding_room(pod))
        # kopf leaves each pod in a reference cycle, for the garbage collector to walk.
        raw["spec"] = raw["status"] = raw["metadata"]["managedFields"] = None
        self._last_active = time.monotonic()
        if self.pods.undelivered == {uid}:
            self._progress.set()
        self.pods.note_delivered(uid)

    def _fail(self, error: Exception) -> None:
        self._fault = error
        self._progress.set()

    async def _observe(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        is_watch = "watch" in request.url.query
        if not is_watch:
            self._watch = None
            self._freshness.mark_stale(SOURCE, self._freshness.stale.get(SOURCE, "listing again"))
        self._requests += 1
        try:
            with self._client.errors():
                response = await send(request)
                if response.status in range(300, 400):  # kopf would take the credentials along
                    response.close()
                    raise failure_of(response, b"")
                if is_watch and response.status in NEEDS_A_LIST:  # kopf would ask for the same version for ever
                    self._must_restart = True
                if response.status != 200 and (is_watch or request.url.name == POD.plural or response.status == 401):
                    self._note(failure_of(response, await response.read()))
                elif is_watch:
                    self.pods.read_watch(response)
                    self._watch = response
                    self._progress.set()
                elif request.url.name == POD.plural:
                    await self.pods.read_page(response)
            return response
        except ApiError as error:
            self._note(error)
            raise aiohttp.ClientConnectionError(str(error)) from None
        finally:
            self._requests -= 1
            self._last_active = time.monotonic()

    def _note(self, error: ApiError) -> None:
        self._watch = None
        try:
            self._freshness.mark_failed(SOURCE, error)
        except ApiError as fatal:
            self._fail(fatal)

    def _is_watching(self) -> bool:
        return self._watch is not None and not self._watch.closed

    def _is_up_to_date(self) -> bool:
        return self._is_watching() and not self.pods.undelivered

    def _is_deaf(self) -> bool:
        if self._requests or self._is_up_to_date():
            self._last_active = time.monotonic()
        return time.monotonic() - self._last_active > DEAF_SECONDS

    async def _supervise(self) -> None:
        if not await is_set_within(self._progress, RETRY_SECONDS):
            self._look_at_the_watch()
        self._progress.clear()
        if self._fault:
            raise self._fault
        if self._is_up_to_date() and not self._must_restart:
            self._freshness.mark_fresh(SOURCE)

    def _look_at_the_watch(self) -> None:
        """A watch owes an event for each pod that the other watch has shown bound."""
        received = self._watch.content.total_bytes if self._watch else 0
        is_idle = not self._is_watching() or (bool(self.pods.overtaken) and received == self._watch_bytes)
        self._watch_bytes, self._idle_looks = received, self._idle_looks + 1 if is_idle else 0
        if self._idle_looks >= MAX_IDLE_LOOKS:
            self._idle_looks = 0
            if SOURCE not in self._freshness.stale:
                self._freshness.mark_failed(SOURCE, ApiError(0, "the watch has fallen silent"))
            self.reconnect()


class _NoMemories(ResourceMemories):
    """kopf otherwise keeps a record of each pod until it sees the pod deleted, which it never does."""

    async def recall(self, raw_body: kopf.RawBody, **_: Any) -> ResourceMemory:
        return ResourceMemory()


class _NoDiffBase(kopf.DiffBaseStorage):
    """kopf otherwise makes three deep copies of each pod, for handlers of a kind that Berth doesn't have."""

    def build(self, **_: Any) -> kopf.BodyEssence:
        return {}

    def fetch(self, **_: Any) -> None:
        return None

    def store(self, **_: Any) -> None:
        return None


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.watching.field_selectors["", "v1", "pods"] = UNSCHEDULED
    settings.watching.chunk_size = PAGE_SIZE
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.inactivity_timeout = WATCH_SECONDS + GRACE_SECONDS
    settings.networking.connect_timeout = CONNECT_SECONDS
    settings.networking.request_timeout = 60
    settings.networking.error_backoffs = itertools.repeat(RETRY_SECONDS)
    # kopf strips its finalizer from whatever it watches, so the default name would break other operators.
    settings.persistence.finalizer = "berth.invalid/never-added"
    settings.persistence.diffbase_storage = _NoDiffBase()
    settings.persistence.progress_storage = kopf.MultiProgressStorage([])
    settings.queueing.idle_timeout = 0.01
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.process.ultimate_exiting_timeout = None
    return settings
