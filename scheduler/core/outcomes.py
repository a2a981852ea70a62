"""Tells the cluster, the log and the metrics how an attempt ended."""

import re
from collections.abc import Callable
from functools import lru_cache

import structlog

from scheduler.core.metrics import Metrics
from scheduler.core.outlet import Outlet
from scheduler.core.queue import Entry, Status
from scheduler.core.state import Placement, State
from scheduler.framework import Event
from scheduler.model.pod import Condition

# Autoscalers add nodes for the first reason only, so it is kept for waits that a node could end.
UNSCHEDULABLE = "Unschedulable"
SCHEDULER_ERROR = "SchedulerError"
UNSUPPORTED = "Unsupported"
NO_NODES = "no nodes available to schedule pods"

log = structlog.get_logger()


def _is_news(condition: Condition, last: Condition | None) -> bool:
    """The counts in every waiting pod's message change with each node that comes or goes."""
    return last is None or (condition != last and _gist(condition) != _gist(last))


@lru_cache(maxsize=1024)
def _gist(condition: Condition) -> tuple[str, list[str]]:
    return condition.reason, sorted(re.findall(r"[^\d\s.,]+", condition.message))


class Outcomes:
    def __init__(self, state: State, outlet: Outlet, metrics: Metrics, clock: Callable[[], float]) -> None:
        self._state = state
        self._outlet = outlet
        self._metrics = metrics
        self._clock = clock

    def scheduled(self, placement: Placement) -> None:
        pod, entry, now = placement.pod, placement.entry, self._clock()
        note = f"Successfully assigned {pod.key} to {placement.node_name}"
        self._outlet.announce(pod, Event("Normal", "Scheduled", "Binding", note), by=pod.scheduler_name)
        self._metrics.attempted(pod.scheduler_name, "scheduled", now - placement.started_at)
        self._metrics.scheduled(entry.attempts, now - entry.added_at)
        log.info("Bound pod", pod=pod.key, node=placement.node_name, attempts=entry.attempts)

    def failed(self, entry: Entry, condition: Condition, started_at: float, *, nominated_node: str = "") -> None:
        pod, (reason, message) = entry.pod, condition
        if _is_news(condition, entry.status.condition):
            write_log = log.error if reason == SCHEDULER_ERROR else log.info
            write_log("Pod stays Pending", pod=pod.key, reason=reason, message=message)
        self._state.set_status(entry, Status(condition, nominated_node))
        self._outlet.announce(pod, Event("Warning", "FailedScheduling", "Scheduling", message), by=pod.scheduler_name)
        result = "error" if reason == SCHEDULER_ERROR else "unschedulable"
        self._metrics.attempted(pod.scheduler_name, result, self._clock() - started_at)

    def abandon(self, placement: Placement, condition: Condition) -> None:
        """Undoes a decision that won't be carried out, and has the pod tried again if it is still pending."""
        self._state.forget(placement)
        entry = placement.entry
        if self._state.queue.entries.get(entry.pod.uid) is entry:
            # The rest of its gang is on its way, and would be left without it.
            keeps_room = condition.reason == SCHEDULER_ERROR and entry.pod.uid in self._state.roster.gang_of
            self.failed(
                entry, condition, placement.started_at, nominated_node=placement.node_name if keeps_room else ""
            )
            self._state.queue.retry(entry)
