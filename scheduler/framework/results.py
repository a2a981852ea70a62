"""What plugins answer with."""

from collections.abc import Awaitable, Callable, Collection
from enum import Enum
from typing import NamedTuple, Protocol

import numpy as np

from scheduler.cache.columns import Ints, Mask
from scheduler.cache.view import NodeView

MAX_SCORE = 100

# One score for each node of the view, or a single final score where all nodes are equal.
Scores = Ints | int


class Rejection(NamedTuple):
    """Rules out the nodes in a mask, or (True) all of them.

    `reason` completes "3 ...", as in "3 node(s) were unschedulable". `eviction_helps` says where the removal of other
    pods could change the answer. `detail` is called only by `berth explain`, with the index of a rejected node in the
    view, and gives that node's own figures: "short by 300m cpu".
    """

    nodes: Mask | np.bool_ | bool
    reason: str
    eviction_helps: Mask | bool = False
    detail: Callable[[int], str] | None = None


class Skip(Enum):
    """From PreFilter or PreScore: the plugin's Filter or Score has nothing to say about this pod."""

    SKIP = "skip"


SKIP = Skip.SKIP


class OnlyNodes(NamedTuple):
    """From PreFilter: no other node can fit, so no other is looked at. Names of absent nodes do no harm."""

    names: Collection[str]


class Diagnosis(Protocol):
    """What PostFilter knows of a pod that fits nowhere."""

    @property
    def candidates(self) -> NodeView:
        """The nodes whose rejection eviction could help."""

    @property
    def nominated_node(self) -> str: ...

    @property
    def allies(self) -> Collection[str]:
        """The UIDs of pods that this one is to run with, and so must not displace."""

    def fits(self, nodes: NodeView) -> Mask:
        """Runs the profile's filters on a view, with and without the nominees."""

    def reasons(self, nodes: NodeView) -> dict[str, int]:
        """The same, answered with the number of nodes rejected for each reason."""


class Remedy(NamedTuple):
    """From PostFilter. A remedy that names a node or has an action ends the PostFilter phase.

    `nominated_node` None keeps the pod's nomination and "" clears it. `message` is appended to the pod's condition.
    `retry_seconds` tries the pod again after that long, even if nothing has changed. With `awaits_changes`, the
    plugin's `wakes_on` and `watches` wake the pod too. An empty remedy says that the plugin has no interest in the pod,
    which loses its nomination if no other plugin has any.

    `action` runs off the cycle. It is given the write of the nomination, to await before anything else: that answers
    False if the pod no longer waits for the room. If the action raises, the pod is tried again after its backoff.
    """

    message: str = ""
    nominated_node: str | None = None
    action: Callable[[Awaitable[bool]], Awaitable[None]] | None = None
    retry_seconds: float | None = None
    awaits_changes: bool = True


def scaled_to_max(scores: Ints) -> Ints:
    """Scores of zero or more, scaled so that the highest is `MAX_SCORE`."""
    highest = scores.max()
    return scores * MAX_SCORE // highest if highest else scores


def unavailable(node_count: int, reasons: dict[str, int] | str) -> str:
    """kube-scheduler's summary of a failure, from the number of nodes for each reason or one reason for all."""
    if not isinstance(reasons, str):
        reasons = ", ".join(sorted(f"{count} {reason}" for reason, count in reasons.items() if count))
    return f"0/{node_count} nodes are available: {reasons}."
