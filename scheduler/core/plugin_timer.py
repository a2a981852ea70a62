"""Time per plugin, from a sample of the calls. Timing them all would add a good part to the cost of a decision."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from time import perf_counter
from typing import TypeVar

from prometheus_client import Histogram

from scheduler.framework import Handle, Plugin

# A plugin, or a plugin and its weight.
T = TypeVar("T", bound=Plugin | tuple[Plugin, int])

# Each extension point is timed no more often than this, so the cost doesn't grow with the rate of pods.
SAMPLE_SECONDS = 0.1


class PluginTimer:
    def __init__(self, handle: Handle) -> None:
        self._next_sample: defaultdict[str, float] = defaultdict(lambda: -math.inf)
        self._seconds = Histogram(
            "scheduler_plugin_execution_duration_seconds",
            "Duration of one call of a plugin, for all nodes at once. Sampled.",
            ["extension_point", "plugin"],
            buckets=[0.00001 * 4**step for step in range(11)],
            registry=handle.registry,
        )

    def timed(self, point: str, plugins: Iterable[T]) -> Iterable[T]:
        """For a loop over the plugins. Now and then it records how long the loop's body takes for each."""
        now = perf_counter()
        if now < self._next_sample[point]:
            return plugins
        self._next_sample[point] = now + SAMPLE_SECONDS
        return self._timing(point, plugins)

    def _timing(self, point: str, plugins: Iterable[T]) -> Iterator[T]:
        for each in plugins:
            started_at = perf_counter()
            try:
                yield each
            finally:
                seconds = perf_counter() - started_at
                plugin: Plugin = each[0] if isinstance(each, tuple) else each
                self._seconds.labels(point, plugin.name).observe(seconds)
