"""The extension points for pods that are placed together or not at all."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence, Set
from typing import ClassVar, NamedTuple

from scheduler.cache.store import ObjectKey
from scheduler.cache.view import NodeView
from scheduler.framework.plugin import Plugin, PostFilterPlugin
from scheduler.framework.results import Diagnosis, Remedy
from scheduler.model.pod import Pod


class GangTerms(NamedTuple):
    min_members: int
    hold_seconds: float  # the longest that the gang may hold room while it waits for more
    succeeded: Set[str] = frozenset()  # the UIDs of the members that count although they have ended
    min_resources: Mapping[str, int] = {}  # the room that `veto` waits for, which the gang may hold


class GangPlugin(Plugin, ABC):
    """Says which pods form a gang, and on what terms. The core decides where they go.

    Profiles share their gangs, so the first one's instance answers for every profile that has such a plugin.
    """

    # The pods of a namespace that have the same value for this label are a gang. Its key is the namespace and value.
    label: ClassVar[str]

    @abstractmethod
    def terms(self, gang: ObjectKey) -> GangTerms | str:
        """Or else why the gang must wait, whatever room there is."""

    @abstractmethod
    def subscribe(self, on_change: Callable[[ObjectKey], None]) -> None:
        """Calls `on_change` with each gang whose terms or standing may have changed."""

    def veto(self, gang: ObjectKey, members: Sequence[Pod], nodes: NodeView) -> str | None:
        """Why a gang must not start although enough members fit. `nodes` has them in place."""
        return None

    async def publish(self, gang: ObjectKey, members: Sequence[Pod]) -> None:
        """Called off the cycle, soon after a gang's bound or pending members change, and again if it raises."""


class Proposal(NamedTuple):
    """A pod will fit on a node once the victims are gone. Nothing has been done about it yet."""

    node_name: str
    victims: Sequence[Pod]  # the most important first
    evicts: bool  # False if every victim is on its way out already
    adopt: Callable[[Collection[str]], Remedy]  # takes the UIDs of victims that can stay after all


class WaitingPlugin(PostFilterPlugin):
    """A PostFilter that only keeps a pod on its nominated node while room there is being freed. A gang asks it too."""

    @abstractmethod
    def post_filter(self, pod: Pod, diagnosis: Diagnosis) -> Remedy:
        """Names the nominated node, or is empty. It has no action, since a gang may ask and then do otherwise."""


class PreemptionPlugin(PostFilterPlugin):
    """A PostFilter that can serve a gang, whose proposals are adopted only if there is one for every member in need."""

    @abstractmethod
    def propose(self, pod: Pod, diagnosis: Diagnosis) -> Proposal | Remedy:
        """A remedy says why there is no proposal. It names no node and has no action."""

    def post_filter(self, pod: Pod, diagnosis: Diagnosis) -> Remedy:
        answer = self.propose(pod, diagnosis)
        return answer.adopt(()) if isinstance(answer, Proposal) else answer
