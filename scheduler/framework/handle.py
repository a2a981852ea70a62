"""What the scheduler offers a plugin besides its arguments."""

from collections.abc import Callable, Collection
from typing import Protocol, TypeVar

from prometheus_client import CollectorRegistry

from scheduler.cache.pod_set import PodSet
from scheduler.cache.store import Store
from scheduler.cache.view import NodeView
from scheduler.framework.writer import Writer
from scheduler.model.kinds import Kind
from scheduler.model.pod import Pod

T = TypeVar("T")


class Handle(Protocol):
    @property
    def writer(self) -> Writer: ...

    @property
    def registry(self) -> CollectorRegistry:
        """Where a plugin registers its metrics, from a `shared` object."""

    @property
    def scheduler_names(self) -> Collection[str]:
        """The names of this scheduler's profiles."""

    @property
    def nodes(self) -> NodeView:
        """The whole cluster as it is now."""

    def now(self) -> float:
        """Seconds since the epoch, on a clock that never steps."""

    def store(self, kind: Kind[T]) -> Store[T]:
        """The objects of a kind that the plugin names in `watches`."""

    def shared(self, make: Callable[["Handle"], T]) -> T:
        """The one result of `make(handle)`, for state that all plugins and profiles have in common."""

    def resident(self, uid: str) -> Pod | None:
        """The latest version of a bound or assumed pod."""

    def nominee(self, uid: str) -> Pod | None:
        """A pending pod that holds room, with the nominated node as its `node_name`."""

    def nominees_ahead_of(self, pod: Pod) -> PodSet | None:
        """The nominees that the pod's filters see as shared pods."""

    def recall(self, pod: Pod) -> bool:
        """Returns an assumed pod to the queue, unless its bind has been sent. Views made before are void after it."""
