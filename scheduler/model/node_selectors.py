"""Node selectors, as pods, volumes and profiles use them."""

import re
from functools import cached_property
from typing import Annotated

from pydantic import Field

from scheduler.model.schema import Closed, one_of

_LABEL_VALUE = re.compile(r"([A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?)?")
_INTEGER = re.compile(r"[0-9]{1,63}")


def label_integer(value: str | None) -> int | None:
    """A label value as Gt and Lt read it."""
    return int(value) if value and _INTEGER.fullmatch(value) and int(value) < 2**63 else None


class NodeExpression(Closed):
    key: str
    operator: Annotated[str, one_of("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")]
    values: tuple[str, ...] = ()

    def is_well_formed(self) -> bool:
        match self.operator:
            case "In" | "NotIn":
                return bool(self.values) and all(map(_LABEL_VALUE.fullmatch, self.values))
            case "Gt" | "Lt":
                return len(self.values) == 1 and label_integer(self.values[0]) is not None
        return self.operator in ("Exists", "DoesNotExist") and not self.values


class NodeField(Closed):
    key: Annotated[str, one_of("metadata.name")]
    operator: Annotated[str, one_of("In", "NotIn")]
    values: tuple[str, ...] = ()

    def is_well_formed(self) -> bool:
        return len(self.values) == 1


class NodeSelectorTerm(Closed):
    match_expressions: tuple[NodeExpression, ...] = ()
    match_fields: tuple[NodeField, ...] = ()

    @property
    def requirements(self) -> tuple[NodeExpression | NodeField, ...]:
        return self.match_expressions + self.match_fields

    @cached_property
    def is_usable(self) -> bool:
        """An empty or malformed term matches no node, and leaves the other terms working."""
        return bool(self.requirements) and all(each.is_well_formed() for each in self.requirements)


class NodeSelector(Closed):
    """Terms of which one must match."""

    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()

    def named_nodes(self) -> set[str] | None:
        """The only nodes that can match, if every term names its own."""
        names: set[str] = set()
        for term in self.node_selector_terms:
            named = [set(field.values) for field in term.match_fields if field.operator == "In"]
            if not named:
                return None
            names |= set.intersection(*named)
        return names if self.node_selector_terms else None


class PreferredNodes(Closed):
    weight: int = Field(ge=1, le=100)
    preference: NodeSelectorTerm = NodeSelectorTerm()


class NodeAffinityRules(Closed):
    required: NodeSelector | None = Field(default=None, alias="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: tuple[PreferredNodes, ...] = Field(default=(), alias="preferredDuringSchedulingIgnoredDuringExecution")
