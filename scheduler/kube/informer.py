"""Keeps a copy of one kind: list, watch, resume, and list again when the watch has expired.

A relist is an ordinary sequence of changes. Unchanged objects are skipped, and those that vanished are removed.
A watch that may have missed something counts as fresh only once it has replayed that.
"""

import asyncio
import time
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import structlog

from scheduler.framework import ApiError, Json, Kind, ObjectKey
from scheduler.kube.client import WATCH_SECONDS, Client
from scheduler.kube.freshness import Freshness

K = TypeVar("K", bound=Hashable)

MAX_PAUSE_SECONDS = 2
# How often to look for a kind that the server doesn't have, such as a custom resource.
ABSENT_SECONDS = 3
# A watch that takes longer to open, or follows a list that took longer, has catching up to do.
SLOW_SECONDS = 4
# A server sends far more events than this in the shortest watch, so a replay of no more than these was whole.
REPLAY_SECONDS = 1
REPLAY_EVENTS = 20
# The first two mean that the watch's resourceVersion is too old and too new.
NEEDS_A_LIST = (410, 504, 404)

log = structlog.get_logger()


def by_name(metadata: Json) -> ObjectKey:
    return metadata.get("namespace", ""), metadata["name"]


def by_uid(metadata: Json) -> str:
    return str(metadata["uid"])


class Informer(Generic[K]):
    """Calls `apply(key, value)` for each change, with None for an object that is gone or can't be read.

    `on_relist` is called after each list but the first.
    """

    def __init__(
        self,
        client: Client,
        freshness: Freshness,
        kind: Kind[Any],
        *,
        key: Callable[[Json], K],
        apply: Callable[[K, Any], None],
        fields: str = "",
        on_relist: Callable[[], None] = lambda: None,
    ) -> None:
        self._client = client
        self._freshness = freshness
        self._kind = kind
        self._key = key
        self._apply = apply
        self._fields = fields
        self._on_relist = on_relist
        self._listed = False
        self._versions: dict[K, str] = {}
        self._resume_from = ""
        self._absent = False
        self._behind = False
        self._following: asyncio.Task[None] | None = None
        self._forbidden = False
        self._source = kind.subset.name if kind.subset else kind.plural
        freshness.expect(self._source)

    @property
    def is_fresh(self) -> bool:
        return self._source not in self._freshness.stale

    @property
    def position(self) -> str:
        """Changes with every event."""
        return self._resume_from

    def catch_up(self, why: str, *, relist: bool = False) -> None:
        """Counts as stale until a new watch, or a new list, has shown all that happened up to now."""
        if not self._absent:
            self._fall_behind(why)
            if self._following:
                self._following.cancel()
            if relist:
                self._resume_from = ""

    async def run(self) -> None:
        pause = 0.0
        while True:
            try:
                if not self._resume_from:
                    await self._list()
                await (self._follow() if self._resume_from else self._wait_for_the_kind())
                pause = 0
            except ApiError as error:
                self._freshness.mark_failed(self._source, error)
                self._behind = True
                if error.status in NEEDS_A_LIST or self._is_excused(error):
                    self._resume_from = ""
                await asyncio.sleep(max(pause, error.retry_seconds))
                pause = min(2 * pause + 0.05, MAX_PAUSE_SECONDS)

    async def _list(self) -> None:
        vanished, version, started_at = set(self._versions), "", time.monotonic()
        self._behind = False
        try:
            async for page in self._client.pages(self._kind, self._fields):
                version, self._absent = page["metadata"]["resourceVersion"], False
                for raw in page["items"]:
                    vanished.discard(self._set(raw))
        except ApiError as error:
            if error.status != 404 and not self._is_excused(error):
                raise
            if error.status == 404 and not self._absent and await self._client.serves(self._kind):
                raise
            if error.status != 404 and not self._forbidden:
                self._forbidden = True
                log.warning("Carrying on without a kind that may not be listed", kind=self._kind.kind)
        for key in vanished:
            self._remove(key)
        self._resume_from, self._absent = version, not version
        self._behind |= time.monotonic() - started_at > SLOW_SECONDS
        if self._listed:
            self._on_relist()
        self._listed = True

    def _is_excused(self, error: ApiError) -> bool:
        """The server checks permissions first, so it answers 403 for a kind that it doesn't even have."""
        return self._kind.optional and error.status == 403

    async def _wait_for_the_kind(self) -> None:
        self._freshness.mark_fresh(self._source)
        await asyncio.sleep(ABSENT_SECONDS)

    async def _follow(self) -> None:
        """Runs one watch, in a task that `catch_up` may cancel."""
        self._following = asyncio.create_task(self._replay() if self._behind else self._watch())
        try:
            await self._following
        except asyncio.CancelledError:
            if (task := asyncio.current_task()) and task.cancelling():
                raise

    async def _watch(self) -> None:
        since = self._resume_from
        slow = asyncio.get_running_loop().call_later(SLOW_SECONDS, self._fall_behind, "the watch is slow to open")
        try:
            async with self._client.watch(self._kind, self._fields, since, WATCH_SECONDS) as events:
                slow.cancel()
                if self._behind:
                    return
                self._freshness.mark_fresh(self._source)
                async for event in events:
                    self._take(event)
        finally:
            slow.cancel()
        if self._resume_from == since:
            await asyncio.sleep(0.1)  # a server that is shutting down ends each watch at once

    async def _replay(self) -> None:
        """A quiet watch never reaches the current version. But once the server ends it, all that it sent has come."""
        current = await self._client.current_version(self._kind)
        if int(self._resume_from) > current:
            raise ApiError(410, "the server has gone back to an older version, as after a restore")
        while int(self._resume_from) < current:
            count, started_at = 0, time.monotonic()
            async with self._client.watch(self._kind, self._fields, self._resume_from, REPLAY_SECONDS) as events:
                async for event in events:
                    self._take(event)
                    count += 1
                    if int(self._resume_from) >= current:
                        break
                else:
                    if time.monotonic() - started_at < 0.9 * REPLAY_SECONDS:
                        await asyncio.sleep(0.1)
                    elif count <= REPLAY_EVENTS:
                        break
        self._behind = False

    def _fall_behind(self, why: str) -> None:
        self._behind = True
        self._freshness.mark_stale(self._source, why)

    def _take(self, event: Json) -> None:
        raw = event["object"]
        if event["type"] == "DELETED":
            self._remove(self._key(raw["metadata"]))
        elif event["type"] != "BOOKMARK":
            self._set(raw)
        self._resume_from = raw["metadata"]["resourceVersion"]

    def _set(self, raw: Json) -> K:
        key, version = self._key(raw["metadata"]), raw["metadata"]["resourceVersion"]
        if self._versions.get(key) != version:
            self._versions[key] = version
            self._apply(key, parse_or_log(self._kind, raw))
        return key

    def _remove(self, key: K) -> None:
        if self._versions.pop(key, None):
            self._apply(key, None)


def parse_or_log(kind: Kind[Any], raw: Json) -> Any | None:
    try:
        return kind.parse(raw)
    except (Exception, SystemExit) as error:
        name = "/".join(filter(None, by_name(raw["metadata"])))
        log.error("Ignoring an object that can't be read", kind=kind.kind, name=name, error=str(error))
        return None
