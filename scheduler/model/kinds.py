"""Kinds of API object: where they are served and how they are read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

from scheduler.model.node import parse_node
from scheduler.model.pod import parse_pod
from scheduler.model.schema import Json
from scheduler.model.selectors import Labels

T = TypeVar("T")


class Subset(NamedTuple):
    """Selectors, in the API's syntax, that spare a watch the objects for which `parse` answers None."""

    name: str  # for logs and metrics
    fields: str = ""
    labels: str = ""


@dataclass(frozen=True, eq=False)
class Kind(Generic[T]):
    """`parse` keeps only what is read, so that other updates wake no pod. It raises ValueError for a bad object."""

    api_version: str
    kind: str
    plural: str
    parse: Callable[[Json], T]
    subset: Subset | None = None
    optional: bool = False  # without the right to list it, Berth carries on as if the server didn't have it


def _labels(raw: Json) -> Labels:
    return raw["metadata"].get("labels") or {}


POD = Kind("v1", "Pod", "pods", parse_pod)
NODE = Kind("v1", "Node", "nodes", parse_node)
NAMESPACE = Kind("v1", "Namespace", "namespaces", _labels)
