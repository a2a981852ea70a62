"""A node, reduced to what scheduling reads: a heartbeat parses to an equal value."""

from collections.abc import Mapping
from functools import lru_cache
from sys import intern
from typing import NamedTuple

from pydantic import ValidationError
from typing_extensions import TypedDict  # pydantic refuses that of Python 3.11

from scheduler.model.resources import MAX_AMOUNT, Quantity, amounts
from scheduler.model.schema import Json, Value, describe
from scheduler.model.selectors import Labels
from scheduler.model.taints import Taint

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"


class Node(NamedTuple):
    name: str
    labels: Labels
    annotations: Mapping[str, str]
    cordoned: bool
    taints: tuple[Taint, ...]
    allocatable: Mapping[str, int]
    image_bytes: Mapping[str, int]


class _Metadata(Value):
    name: str
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}


class _Taint(Value):
    key: str
    value: str = ""
    effect: str


class _Spec(Value):
    unschedulable: bool = False
    taints: tuple[_Taint, ...] = ()


class _Image(TypedDict, total=False):
    """A node lists fifty, and a model for each would be most of the cost of reading it."""

    names: list[str] | None
    sizeBytes: int


class _Status(Value):
    allocatable: dict[str, Quantity] = {}
    images: tuple[_Image, ...] = ()


class _Node(Value):
    metadata: _Metadata
    spec: _Spec = _Spec()
    status: _Status = _Status()


@lru_cache(maxsize=64)
def _shared(annotations: tuple[tuple[str, str], ...]) -> Mapping[str, str]:
    """One copy for equal nodes. A plugin that reads them on every node is bound by cache misses."""
    return dict(annotations)


def parse_node(raw: Json) -> Node:
    """Raises ValueError, naming the field, for a malformed node."""
    try:
        node = _Node.model_validate(raw)
    except ValidationError as error:
        raise ValueError(describe(error)[0]) from None
    return Node(
        name=intern(node.metadata.name),
        labels=node.metadata.labels,
        annotations=_shared(tuple(node.metadata.annotations.items())),
        cordoned=node.spec.unschedulable,
        taints=tuple(Taint(taint.key, taint.value, taint.effect) for taint in node.spec.taints),
        allocatable=amounts(node.status.allocatable, MAX_AMOUNT - 1),
        image_bytes={
            intern(name): size if size < MAX_AMOUNT else MAX_AMOUNT
            for image in node.status.images
            if (size := image.get("sizeBytes", 0)) > 0
            for name in image.get("names") or ()
        },
    )
