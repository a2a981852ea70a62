"""A heap whose items can be replaced or removed by key."""

import heapq
from itertools import count
from typing import Any, Generic, TypeVar

R = TypeVar("R")


class KeyedHeap(Generic[R]):
    """Keys by rank, equal ranks in order of arrival. Removed keys are left in place until they outnumber the rest."""

    def __init__(self) -> None:
        self._heap: list[tuple[Any, int, str]] = []
        self._live: dict[str, tuple[Any, int, str]] = {}
        self._arrivals = count()

    def __len__(self) -> int:
        return len(self._live)

    def __contains__(self, key: str) -> bool:
        return key in self._live

    def push(self, key: str, rank: R) -> None:
        if key in self._live and self._live[key][0] == rank:
            return
        self.discard(key)
        item = self._live[key] = (rank, next(self._arrivals), key)
        heapq.heappush(self._heap, item)

    def discard(self, key: str) -> None:
        if self._live.pop(key, None) and len(self._heap) > 2 * len(self._live) + 64:
            self._heap = sorted(self._live.values())

    def least_rank(self) -> R | None:
        while self._heap and self._live.get(self._heap[0][2]) is not self._heap[0]:
            heapq.heappop(self._heap)
        return self._heap[0][0] if self._heap else None

    def peek(self) -> str:
        self.least_rank()
        return self._heap[0][2]

    def pop(self) -> str:
        self.least_rank()
        key = heapq.heappop(self._heap)[2]
        del self._live[key]
        return key
