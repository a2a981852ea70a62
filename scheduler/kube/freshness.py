"""Whether each source of the cache is listed and being watched. Berth decides and is ready only while all are."""

import asyncio
import time
from collections.abc import Callable, Iterator

import structlog
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from scheduler.framework import ApiError

log = structlog.get_logger()


class Freshness(Collector):
    def __init__(self, on_change: Callable[[], None]) -> None:
        self.synced = asyncio.Event()  # set the first time that every source is fresh
        self.stale: dict[str, str] = {}  # why, by source
        self._stale_since: dict[str, float | None] = {}
        self._on_change = on_change

    def expect(self, source: str) -> None:
        self.mark_stale(source, "not listed yet")

    @property
    def stale_seconds(self) -> float:
        """How long the source that went stale first has been so."""
        return max((time.monotonic() - since for since in self._stale_since.values() if since), default=0)

    def mark_fresh(self, source: str) -> None:
        if self.stale.pop(source, None) is not None:
            self._stale_since[source] = None
            if not self.stale:
                log.info("Caches are in sync")
                self.synced.set()
            self._on_change()

    def mark_stale(self, source: str, why: str) -> None:
        self.stale[source] = why
        self._stale_since[source] = self._stale_since.get(source) or time.monotonic()
        self._on_change()

    def mark_failed(self, source: str, error: ApiError) -> None:
        """Raises a lack of permission at the start. Later, it is waited out like any other failure."""
        if error.status in (401, 403) and not self.synced.is_set():
            raise error
        if self.stale.get(source) != str(error):
            log.warning("Watch is down", resource=source, error=str(error))
        self.mark_stale(source, str(error))

    def collect(self) -> Iterator[GaugeMetricFamily]:
        seconds = GaugeMetricFamily(
            "berth_watch_stale_seconds", "How long a watch has been down, or 0 while it is up.", labels=["resource"]
        )
        for source, since in self._stale_since.items():
            seconds.add_metric([source], time.monotonic() - since if since else 0)
        yield seconds
