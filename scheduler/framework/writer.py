"""How plugins reach the API server. Only the phases after Reserve may await any of it."""

from typing import Any, NamedTuple, Protocol

from scheduler.cache.store import ObjectKey
from scheduler.model.kinds import Kind
from scheduler.model.pod import Pod
from scheduler.model.schema import Json


class ApiError(Exception):
    """A request that failed. `status` is the HTTP status, or 0 where no answer came.

    With `retry_seconds`, the request was only put off, and should be made again after that long.
    """

    def __init__(self, status: int, message: str, *, retry_seconds: float = 0) -> None:
        super().__init__(message)
        self.status = status
        self.retry_seconds = retry_seconds

    @property
    def refused(self) -> bool:
        """Whether the write is known to have had no effect. After a timeout or a server error it may have."""
        return 400 <= self.status < 500 and self.status not in (408, 409)

    @property
    def transient(self) -> bool:
        """Whether the same request may succeed later."""
        return not self.refused or self.status in (401, 429)


class Event(NamedTuple):
    """A Kubernetes Event about a pod."""

    type: str
    reason: str
    action: str
    note: str


class Writer(Protocol):
    """Every coroutine raises ApiError on failure. Writes to a pod carry its UID, so they never touch a namesake."""

    async def bind(self, pod: Pod, node_name: str) -> None: ...

    async def read_pod(self, pod: Pod) -> Pod | None:
        """The pod as the API server has it now, or None if it is gone."""

    async def patch(self, kind: Kind[Any], key: ObjectKey, patch: Json, *, subresource: str = "") -> Json:
        """Applies a strategic merge patch, and returns the object."""

    async def delete(self, pod: Pod) -> None:
        """Deletes gracefully."""

    async def evict(self, pod: Pod) -> None:
        """Deletes through the Eviction API. A disruption budget's refusal is an ApiError with status 429."""

    def announce(self, pod: Pod, event: Event, *, by: str) -> None:
        """Queues an Event from the profile `by`. It may be called from any phase."""
