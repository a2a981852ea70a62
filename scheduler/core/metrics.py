"""The core's metrics. Those with a `scheduler_` prefix mean what kube-scheduler's of the same name do."""

from collections import Counter as Tally
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from scheduler.core.state import State


def _doubling(start: float, count: int) -> list[float]:
    return [start * 2**step for step in range(count)]


class Metrics(Collector):
    def __init__(self, registry: CollectorRegistry, state: State) -> None:
        self._state = state
        self._attempts = Counter(
            "scheduler_schedule_attempts_total",
            "Attempts to schedule pods, by result: scheduled, unschedulable or error.",
            ["profile", "result"],
            registry=registry,
        )
        self._attempt_seconds = Histogram(
            "scheduler_scheduling_attempt_duration_seconds",
            "Duration of an attempt: the decision and the bind.",
            ["profile", "result"],
            buckets=_doubling(0.001, 15),
            registry=registry,
        )
        self.algorithm_seconds = Histogram(
            "scheduler_scheduling_algorithm_duration_seconds",
            "Duration of a decision.",
            buckets=_doubling(0.000125, 18),
            registry=registry,
        )
        self._pod_seconds = Histogram(
            "scheduler_pod_scheduling_sli_duration_seconds",
            "Time from a pod's entry into the queue to its bind, over all its attempts.",
            ["attempts"],
            buckets=_doubling(0.01, 20),
            registry=registry,
        )
        self._pod_attempts = Histogram(
            "scheduler_pod_scheduling_attempts",
            "Attempts that a pod took to be scheduled.",
            buckets=_doubling(1, 5),
            registry=registry,
        )
        registry.register(self)

    def expect(self, profile: str) -> None:
        """Starts a profile's counters at zero, so that a rate sees the first failure."""
        for result in ("scheduled", "unschedulable", "error"):
            self._attempts.labels(profile, result)

    def attempted(self, profile: str, result: str, seconds: float) -> None:
        self._attempts.labels(profile, result).inc()
        self._attempt_seconds.labels(profile, result).observe(seconds)

    def scheduled(self, attempts: int, seconds: float) -> None:
        self._pod_attempts.observe(attempts)
        self._pod_seconds.labels(str(attempts) if attempts < 15 else "15+").observe(seconds)

    def collect(self) -> Iterator[GaugeMetricFamily]:
        queue, cluster = self._state.queue, self._state.cluster
        pending = GaugeMetricFamily("scheduler_pending_pods", "Pods that wait, by queue.", labels=["queue"])
        for name, size in queue.sizes().items():
            pending.add_metric([name], size)
        yield pending
        yield GaugeMetricFamily(
            "berth_oldest_pending_pod_seconds",
            "The longest that a pod has waited in the queue, gated pods aside.",
            queue.longest_wait_seconds(),
        )

        rejected = GaugeMetricFamily(
            "scheduler_unschedulable_pods", "Parked pods, by each plugin in their way.", labels=["plugin", "profile"]
        )
        pairs = ((plugin.name, entry.pod.scheduler_name) for entry, plugins in queue.parked() for plugin in plugins)
        for labels, pods in Tally(pairs).items():
            rejected.add_metric(labels, pods)
        yield rejected

        cached = GaugeMetricFamily(
            "scheduler_cache_size", "Nodes, pods and assumed pods in the cache.", labels=["type"]
        )
        cached.add_metric(["nodes"], len(cluster.nodes))
        cached.add_metric(["pods"], len(cluster.residents))
        cached.add_metric(["assumed_pods"], len(self._state.assumed))
        yield cached
