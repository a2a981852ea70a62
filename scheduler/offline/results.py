"""What `simulate` and `explain` answer. With its fields in camel case, this is the format of `-o json`.

Amounts are integers: millicores for CPU, bytes or units for the rest.
"""

import json
from dataclasses import dataclass
from typing import Any

from pydantic import ConfigDict, TypeAdapter
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticSerializationError


class _Result:
    __slots__ = ()
    __pydantic_config__ = ConfigDict(alias_generator=to_camel)


def as_json(result: _Result, *, indent: int | None = 2) -> bytes:
    adapter = TypeAdapter(type(result))
    try:
        return adapter.dump_json(result, by_alias=True, indent=indent)
    except PydanticSerializationError:  # a path or an argument that is not UTF-8, which only an escape can spell
        return json.dumps(adapter.dump_python(result, by_alias=True), indent=indent).encode()


@dataclass(slots=True)
class Placed(_Result):
    pod: str  # namespace/name
    workload: str
    node: str
    moved_from: str


@dataclass(slots=True)
class Pending(_Result):
    pod: str
    workload: str
    reason: str
    message: str
    moved_from: str


@dataclass(slots=True)
class BudgetUse(_Result):
    name: str
    allowed: int  # disruptions, just before the eviction


@dataclass(slots=True)
class Victim(_Result):
    pod: str
    workload: str
    node: str
    priority: int
    preempted_by: str
    budgets: list[BudgetUse]
    warnings: list[str]


@dataclass(slots=True)
class NodeLoad(_Result):
    name: str
    state: str  # added, drained, cordoned or empty
    labels: dict[str, str]
    allocatable: dict[str, int]
    requested: dict[str, int]


@dataclass(slots=True)
class Utilisation(_Result):
    """Over the nodes that are not drained. `before` is over the input's nodes, with the pods that were bound in it."""

    resource: str
    allocatable: int
    requested: int
    allocatable_before: int
    requested_before: int


@dataclass(slots=True)
class Fill(_Result):
    workload: str
    copies: int
    stopped_by: str


@dataclass(slots=True)
class Run(_Result):
    config: str
    fits: bool
    already_bound: int
    nodes_in_use: int  # those with a pod that is not tied to them
    placed: list[Placed]
    pending: list[Pending]
    preempted: list[Victim]
    overfilled: list[str]  # the nodes that can't hold the manifests which name them
    fill: Fill | None
    utilisation: list[Utilisation]
    nodes: list[NodeLoad]


@dataclass(slots=True)
class Outcome(_Result):
    fits: bool
    seed: int
    notes: list[str]
    runs: list[Run]


@dataclass(slots=True)
class Reason(_Result):
    plugin: str
    reason: str
    detail: str


@dataclass(slots=True)
class NodeGroup(_Result):
    reasons: list[str]
    nodes: list[str]


@dataclass(slots=True)
class Miss(_Result):
    node: str
    reasons: list[Reason]


@dataclass(slots=True)
class Suggestion(_Result):
    """`body` is a merge patch for the actions `patch` and `recreate`, the object for `create`, none for `delete`."""

    change: str
    action: str
    kind: str
    name: str
    body: dict[str, Any] | None
    lands_on: str = ""


@dataclass(slots=True)
class ScoredNode(_Result):
    node: str
    total: int
    scores: dict[str, int]  # weighted


@dataclass(slots=True)
class Explanation(_Result):
    pod: str
    profile: str
    requests: dict[str, int]
    priority: int
    bound_to: str
    reported: str  # the message on the pod itself
    verdict: str  # Fits, Preempts or Pending
    node: str  # where it would go
    message: str
    node_count: int
    feasible_count: int
    best_nodes: list[ScoredNode]
    groups: list[NodeGroup]
    nearest_misses: list[Miss]
    suggestions: list[Suggestion]
    victims: list[Victim]
    notes: list[str]
