"""The extension points. A plugin subclasses one class for each point that it takes part in.

Up to and including Reserve, methods are plain functions of the pod and the view, with no I/O. They may be called many
times for one pod, on different views. An exception fails that pod's attempt, and nothing else.
"""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable
from typing import Any, ClassVar

from scheduler.cache.changes import ANY_CHANGE, Change
from scheduler.cache.columns import Ints
from scheduler.cache.view import NodeView
from scheduler.framework.handle import Handle
from scheduler.framework.results import Diagnosis, OnlyNodes, Rejection, Remedy, Scores, Skip
from scheduler.model.kinds import Kind
from scheduler.model.pod import Pod
from scheduler.model.schema import Closed


class Arguments(Closed):
    """The base of a plugin's `pluginConfig` arguments. Fields are in snake case here and in camel case in the file."""

    api_version: str = ""
    kind: str = ""


class Plugin:
    """One instance serves one profile."""

    Args: ClassVar[type[Arguments]] = Arguments

    # A pod that the plugin rejected is tried again after these changes, and after any change to the kinds it watches.
    # A change to the pod itself always wakes it, and so does a new node unless PreEnqueue held it back.
    wakes_on: ClassVar[Change] = ANY_CHANGE
    watches: ClassVar[tuple[Kind[Any], ...]] = ()

    def __init__(self, args: Any, handle: Handle) -> None:
        self.args = args
        self.handle = handle

    @property
    def name(self) -> str:
        return type(self).__name__


class PreEnqueuePlugin(Plugin, ABC):
    @abstractmethod
    def pre_enqueue(self, pod: Pod) -> str | None:
        """Why the pod must not be tried yet, if so. Nothing is written to a pod that is held back."""


class QueueSortPlugin(Plugin, ABC):
    @abstractmethod
    def sort_key(self, pod: Pod) -> tuple[Any, ...]:
        """The pod with the least key goes first. Equal keys go in order of arrival."""


class PreFilterPlugin(Plugin):
    def pre_filter(self, pod: Pod, nodes: NodeView) -> Skip | Rejection | OnlyNodes | None:
        """A shortcut, which a profile can disable: `filter` must be right without it."""
        return None


class FilterPlugin(PreFilterPlugin, ABC):
    # Whether a node that several of the plugin's rejections cover is reported under each, or only under the first.
    reports_every_reason: ClassVar[bool] = False

    @abstractmethod
    def filter(self, pod: Pod, nodes: NodeView) -> Iterable[Rejection]: ...


class PostFilterPlugin(Plugin, ABC):
    @abstractmethod
    def post_filter(self, pod: Pod, diagnosis: Diagnosis) -> Remedy: ...


class PreScorePlugin(Plugin):
    def pre_score(self, pod: Pod, nodes: NodeView) -> Skip | None:
        """A shortcut, which a profile can disable: `score` must be right without it."""
        return None


class ScorePlugin(PreScorePlugin, ABC):
    # For a profile that enables the plugin and gives no weight.
    default_weight: ClassVar[int] = 1

    @abstractmethod
    def score(self, pod: Pod, nodes: NodeView) -> Scores:
        """Rates the nodes that passed every filter. Higher is better."""

    def score_key(self, pod: Pod) -> Hashable | None:
        """All that `score` reads of the pod, if a node's score depends on nothing else but that node and its pods.

        Such scores are remembered for the next pod with an equal key, unless the plugin has a `normalize`. A subclass
        that overrides `score` doesn't inherit the key.
        """
        return None

    def normalize(self, scores: Ints) -> Ints:
        """Brings an array from `score` into the range 0 to `MAX_SCORE`."""
        return scores


class ReservePlugin(Plugin, ABC):
    @abstractmethod
    def reserve(self, pod: Pod, node_name: str) -> str | None:
        """Takes what the pod needs beyond its room on the node, or says why it can't."""

    @abstractmethod
    def unreserve(self, pod: Pod, node_name: str) -> None:
        """Undoes `reserve` when the pod won't be bound. It is called even if `reserve` was not, or failed."""


class PermitPlugin(Plugin, ABC):
    permit_timeout_seconds: float = 15 * 60

    @abstractmethod
    async def permit(self, pod: Pod, node_name: str) -> str | None:
        """Returns None to let the pod go on, or why not. The pod keeps its room while this waits."""


class PreBindPlugin(Plugin, ABC):
    @abstractmethod
    async def pre_bind(self, pod: Pod, node_name: str) -> str | None:
        """Prepares the node for the pod, or says why that failed. Other pods don't wait for it."""


class BindPlugin(Plugin, ABC):
    @abstractmethod
    async def bind(self, pod: Pod, node_name: str) -> bool:
        """Binds the pod, or returns False to leave it to the next plugin."""


class PostBindPlugin(Plugin, ABC):
    @abstractmethod
    async def post_bind(self, pod: Pod, node_name: str) -> None: ...
