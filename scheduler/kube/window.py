"""Limits the binds that are out at once to what keeps the API server busy. Any more would only queue there.

Here the most important pod goes first, and there it would wait for all the others. The size follows the quickest of
the recent answers, which is the distance to the server without any queue, unless most are far slower, as behind a
webhook that passes some pods at once.
"""

import asyncio
import heapq
import itertools
import math
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

# The size is this many, and as many more as are needed to reach the rate.
LEAST = 6
BINDS_PER_SECOND = 1000
RECENT = 128
RESIZE_EVERY = 8
MAX_SPREAD = 4
# A bind that takes longer is stuck, perhaps in a webhook, and gives up its turn.
SLOW_SECONDS = 0.25
# A bind that has waited this long goes first. Its node was judged before the wait, and it can't be recalled any more.
PATIENCE_SECONDS = 0.25


class Window:
    def __init__(self) -> None:
        self._out: set[asyncio.Future[None]] = set()
        self._waiting: list[tuple[float, int, asyncio.Future[None]]] = []
        self._arrivals, self._answers = itertools.count(), itertools.count()
        self._seconds: deque[float] = deque(maxlen=RECENT)
        self._size: float = LEAST

    @asynccontextmanager
    async def turn(self, priority: int) -> AsyncIterator[None]:
        loop = asyncio.get_running_loop()
        ticket: asyncio.Future[None] = loop.create_future()
        arrival = next(self._arrivals)
        heapq.heappush(self._waiting, (-priority, arrival, ticket))
        overdue = loop.call_later(PATIENCE_SECONDS, heapq.heappush, self._waiting, (-math.inf, arrival, ticket))
        ticket.add_done_callback(lambda _: overdue.cancel())
        self._admit()
        try:
            await ticket
            started_at, slow = loop.time(), loop.call_later(SLOW_SECONDS, self._leave, ticket)
            try:
                yield
            finally:
                slow.cancel()
            self._resize(loop.time() - started_at)
        finally:
            self._leave(ticket)

    def _resize(self, seconds: float) -> None:
        self._seconds.append(seconds)
        if next(self._answers) % RESIZE_EVERY == 0:
            ordered = sorted(self._seconds)
            self._size = LEAST + BINDS_PER_SECOND * max(ordered[0], ordered[len(ordered) // 2] / MAX_SPREAD)

    def _leave(self, ticket: asyncio.Future[None]) -> None:
        self._out.discard(ticket)
        self._admit()

    def _admit(self) -> None:
        while self._waiting and len(self._out) < self._size:
            if not (ticket := heapq.heappop(self._waiting)[2]).done():
                self._out.add(ticket)
                ticket.set_result(None)
