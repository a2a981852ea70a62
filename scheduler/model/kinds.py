"""Kinds of API object: where they are served and how they are read."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from scheduler.model.node import parse_node
from scheduler.model.pod import parse_pod
from scheduler.model.schema import Json
from scheduler.model.selectors import Labels

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Kind(Generic[T]):
    """`parse` keeps only what is read, so that other updates wake no pod. It raises ValueError for a bad object."""

    api_version: str
    kind: str
    plural: str
    parse: Callable[[Json], T]


def _labels(raw: Json) -> Labels:
    return raw["metadata"].get("labels") or {}


POD = Kind("v1", "Pod", "pods", parse_pod)
NODE = Kind("v1", "Node", "nodes", parse_node)
NAMESPACE = Kind("v1", "Namespace", "namespaces", _labels)
