"""Puts the changes from separate watches back into the order in which they happened.

Each waits a moment for earlier ones to arrive, and they leave in the order of their resource versions. Those are
comparable across kinds wherever one etcd holds them all. Elsewhere only the order within that moment can be wrong.
"""

import asyncio
import time
from bisect import insort
from collections import deque
from collections.abc import Callable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

from scheduler.framework import POD, Kind, Pod

WAIT_SECONDS = 1
MAX_WAITING = 20_000
TURN_SECONDS = 0.01


class Update(NamedTuple):
    version: int
    kind: Kind[Any]
    key: Any
    value: Any


class Feed:
    def __init__(self, apply: Callable[[Update], None]) -> None:
        self._apply = apply
        self._waiting: deque[Update] = deque()  # by version
        self._deadlines: deque[tuple[float, int]] = deque()  # by arrival, each with its version
        self._any = asyncio.Event()

    def put(self, update: Update) -> None:
        if self._waiting and update.version < self._waiting[-1].version:
            insort(self._waiting, update, key=attrgetter("version"))
        else:
            self._waiting.append(update)
        self._deadlines.append((asyncio.get_running_loop().time() + WAIT_SECONDS, update.version))
        self._any.set()
        if len(self._waiting) > MAX_WAITING:
            self._deadlines.popleft()
            self._apply(self._waiting.popleft())

    def flush(self) -> None:
        self._deadlines.clear()
        while self._waiting:
            self._apply(self._waiting.popleft())

    def upcoming_pods(self) -> Iterator[Pod]:
        """Good until the feed next changes."""
        return (update.value for update in self._waiting if update.kind is POD and update.value)

    async def run(self) -> None:
        loop = asyncio.get_running_loop()
        while True:
            await self._any.wait()
            turn_ends = time.monotonic() + TURN_SECONDS
            while self._deadlines and self._deadlines[0][0] <= loop.time() and time.monotonic() < turn_ends:
                if self._waiting and self._waiting[0].version <= self._deadlines[0][1]:
                    self._apply(self._waiting.popleft())
                else:
                    self._deadlines.popleft()
            if self._deadlines:
                await asyncio.sleep(max(0, self._deadlines[0][0] - loop.time()))
            elif self._waiting:  # they lost their deadlines to an overflow
                self.flush()
            else:
                self._any.clear()
