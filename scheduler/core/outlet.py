"""The writes that the core makes, beyond those that it offers to plugins."""

from typing import Protocol

from scheduler.core.queue import Status
from scheduler.framework import Writer
from scheduler.model.pod import Pod


class Outlet(Writer, Protocol):
    def report(self, pod: Pod, status: Status) -> None:
        """Queues a write to a pending pod's status, in place of any that has not been sent."""

    async def write_status(self, pod: Pod, status: Status) -> bool:
        """The same write, made at once. False if the pod is no longer pending, or the write was withdrawn."""

    def withdraw(self, uid: str) -> None:
        """Drops a pod's status write, if it has not been sent."""
