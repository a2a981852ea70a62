"""Keeps a copy of one kind: list, watch, resume, and list again when the watch has expired.

A relist is an ordinary sequence of changes. Unchanged objects are skipped, and those that vanished are removed.
"""

import asyncio
from collections.abc import Callable, Hashable
from typing import Any, Generic, TypeVar

import structlog

from scheduler.framework import ApiError, Json, Kind, ObjectKey
from scheduler.kube.client import Client
from scheduler.kube.freshness import Freshness

K = TypeVar("K", bound=Hashable)

MAX_PAUSE_SECONDS = 2
# How often to look for a kind that the server doesn't have, such as a custom resource.
ABSENT_SECONDS = 3
# The first two mean that the watch's resourceVersion is too old and too new.
_NEEDS_A_LIST = (410, 504, 404)

log = structlog.get_logger()


def by_name(metadata: Json) -> ObjectKey:
    return metadata.get("namespace", ""), metadata["name"]


def by_uid(metadata: Json) -> str:
    return str(metadata["uid"])


class Informer(Generic[K]):
    """Calls `apply(key, value)` for each change, with None for an object that is gone or can't be read."""

    def __init__(
        self,
        client: Client,
        freshness: Freshness,
        kind: Kind[Any],
        *,
        key: Callable[[Json], K],
        apply: Callable[[K, Any], None],
        fields: str = "",
    ) -> None:
        self._client = client
        self._freshness = freshness
        self._kind = kind
        self._key = key
        self._apply = apply
        self._fields = fields
        self._versions: dict[K, str] = {}
        self._resume_from = ""
        self._forbidden = False
        self._source = kind.subset.name if kind.subset else kind.plural
        freshness.expect(self._source)

    def __contains__(self, key: K) -> bool:
        return key in self._versions

    async def run(self) -> None:
        pause = 0.0
        while True:
            try:
                if not self._resume_from:
                    await self._list()
                await (self._watch() if self._resume_from else self._wait_for_the_kind())
                pause = 0
            except ApiError as error:
                self._freshness.mark_failed(self._source, error)
                if error.status in _NEEDS_A_LIST or self._is_excused(error):
                    self._resume_from = ""
                await asyncio.sleep(pause)
                pause = min(2 * pause + 0.05, MAX_PAUSE_SECONDS)

    async def _list(self) -> None:
        vanished, version = set(self._versions), ""
        try:
            async for page in self._client.pages(self._kind, self._fields):
                version = page["metadata"]["resourceVersion"]
                for raw in page["items"]:
                    vanished.discard(self._set(raw))
        except ApiError as error:
            if error.status != 404 and not self._is_excused(error):
                raise
            if error.status != 404 and not self._forbidden:
                self._forbidden = True
                log.warning("Carrying on without a kind that may not be listed", kind=self._kind.kind)
        for key in vanished:
            self._remove(key)
        self._resume_from = version

    def _is_excused(self, error: ApiError) -> bool:
        """The server checks permissions first, so it answers 403 for a kind that it doesn't even have."""
        return self._kind.optional and error.status == 403

    async def _wait_for_the_kind(self) -> None:
        self._freshness.mark_fresh(self._source)
        await asyncio.sleep(ABSENT_SECONDS)

    async def _watch(self) -> None:
        async with self._client.watch(self._kind, self._fields, self._resume_from) as events:
            self._freshness.mark_fresh(self._source)
            async for event in events:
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
    except Exception as error:
        name = "/".join(filter(None, by_name(raw["metadata"])))
        log.error("Ignoring an object that can't be read", kind=kind.kind, name=name, error=str(error))
        return None
