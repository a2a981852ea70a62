"""Writes the status of the PodGroups whose members are Berth's to schedule."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

from plugins.coscheduling.groups import FAILED, POD_GROUP, SUCCEEDED, Groups, PodGroup
from scheduler.framework import ApiError, Handle, Json, ObjectKey, Pod

_NOT_FOUND = 404


class Statuses:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._groups = handle.shared(Groups)
        self._written: dict[ObjectKey, tuple[str, Json]] = {}  # each with the group's UID

    async def write(self, key: ObjectKey, members: Sequence[Pod]) -> None:
        group = self._groups.all.get(key)
        if group is None or group.problem:
            self._written.pop(key, None)
            return
        uid, old = self._written.get(key, (None, {}))
        succeeded, failed = (self._groups.ended(key, phase) for phase in (SUCCEEDED, FAILED))
        if uid != group.uid:
            old = group.status
            schedulers = {pod.scheduler_name for pods in (members, succeeded.values(), failed.values()) for pod in pods}
            if schedulers.isdisjoint(self._handle.scheduler_names):
                return
        members = [pod for pod in members if pod.uid not in succeeded and pod.uid not in failed]
        status = _status(group, members, len(succeeded), len(failed))
        now = datetime.fromtimestamp(self._handle.now(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        status["scheduleStartTime"] = old.get("scheduleStartTime") or now
        owners = sorted({f"{pod.namespace}/{pod.controller.name}" for pod in members if pod.controller})
        status["occupiedBy"] = old.get("occupiedBy") or ",".join(owners) or None
        if any((value or None) != (old.get(name) or None) for name, value in status.items()):
            patch = {"metadata": {"uid": group.uid}, "status": status}
            try:
                await self._handle.writer.patch(POD_GROUP, key, patch, subresource="status")
            except ApiError as error:
                if error.status != _NOT_FOUND:
                    raise
        self._written[key] = group.uid, status


def _status(group: PodGroup, members: Sequence[Pod], succeeded: int, failed: int) -> dict[str, Any]:
    bound = sum(bool(pod.node_name) for pod in members)
    running = sum(pod.running for pod in members)
    held_up = [(pod.name, pod.condition) for pod in members if not pod.node_name and pod.condition]
    if succeeded >= max(group.min_member, 1) and not members:
        phase = "Finished"
    elif running + succeeded >= max(group.min_member, 1):
        phase = "Running"
    elif bound + succeeded >= max(group.min_member, 1):
        phase = "Scheduling"
    elif failed and bound == len(members):
        phase = "Failed"
    else:
        phase = "Unknown" if bound and held_up else "Pending"
    # A member's own error says more than what they all wait for.
    worst = min(held_up, key=lambda each: (each[1].reason != "SchedulerError", each[0]), default=None)
    message = worst and f"pod {worst[0]}: {worst[1].message}"
    return {"phase": phase, "running": running, "succeeded": succeeded, "failed": failed, "message": message}
