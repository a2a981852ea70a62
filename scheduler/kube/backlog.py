"""Writes that wait their turn, each under a key, and the workers that take them."""

import asyncio
from collections import OrderedDict
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

import structlog

from scheduler.framework import ApiError
from scheduler.kube.client import RateLimit

K = TypeVar("K", bound=Hashable)

RETRY_SECONDS = 1
_POLL_SECONDS = 0.02

log = structlog.get_logger()


def repeat_limit() -> RateLimit:
    """Each node that comes or goes changes the message of every waiting pod, and thousands may wait."""
    return RateLimit(qps=20, burst=200)


class Backlog(Generic[K]):
    """Calls `send(key)` in order of arrival, while `may_send()`, and again later if that might then succeed."""

    def __init__(
        self,
        what: str,
        send: Callable[[K], Awaitable[object]],
        *,
        workers: int,
        may_send: Callable[[], bool],
        limit: RateLimit | None = None,
    ) -> None:
        self._what = what
        self._send = send
        self._workers = workers
        self._may_send = may_send
        self._limit = limit or RateLimit()
        self._keys: OrderedDict[K, None] = OrderedDict()
        self._sending = 0
        self._any = asyncio.Event()
        self._turn = asyncio.Lock()
        self._last_failure = ""

    def __len__(self) -> int:
        return len(self._keys) + self._sending

    def add(self, key: K) -> None:
        self._keys[key] = None
        self._any.set()

    def discard(self, key: K) -> None:
        self._keys.pop(key, None)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            for _ in range(self._workers):
                tasks.create_task(self._work())

    async def _work(self) -> None:
        while True:
            key = await self._take()
            self._sending += 1
            try:
                await self._send(key)
            except ApiError as error:
                if str(error) != self._last_failure:
                    self._last_failure = str(error)
                    log.warning(f"Can't write {self._what}", error=str(error))
                if error.transient:
                    await asyncio.sleep(RETRY_SECONDS)
                    self.add(key)
            finally:
                self._sending -= 1

    async def _take(self) -> K:
        async with self._turn:
            await self._limit.wait()
            while not (self._keys and self._may_send()):
                self._any.clear()
                await (asyncio.sleep(_POLL_SECONDS) if self._keys else self._any.wait())
            return self._keys.popitem(last=False)[0]
