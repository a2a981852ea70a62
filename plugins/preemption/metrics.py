"""Preemption's metrics. Those with a `scheduler_` prefix mean what kube-scheduler's of the same name do."""

from prometheus_client import Counter, Histogram

from scheduler.framework import Handle


class Metrics:
    def __init__(self, handle: Handle) -> None:
        def counter(name: str, meaning: str) -> Counter:
            return Counter(name, meaning, registry=handle.registry)

        self.attempts = counter("scheduler_preemption_attempts_total", "Attempts to make room for a pod.")
        self.victims = Histogram(
            "scheduler_preemption_victims",
            "Victims chosen for one pod, not counting those that were leaving already.",
            buckets=[2**step for step in range(7)],
            registry=handle.registry,
        )
        self.budget_violations = counter(
            "berth_preemption_budget_violations_total", "Pods evicted beyond what a disruption budget allowed."
        )
        self.rooms_lost = counter(
            "berth_preemption_rooms_lost_total", "Times that another scheduler's pod took the room that was freed."
        )
        self.wasted_evictions = counter(
            "berth_preemption_wasted_evictions_total", "Evictions on a node that the preemptor then had to give up."
        )
