"""Label selectors, and queries that pick pods by namespace and labels."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Annotated, NamedTuple

from scheduler.model.schema import Closed, one_of

Labels = Mapping[str, str]


class Requirement(NamedTuple):
    key: str
    operator: str
    values: frozenset[str]

    def matches(self, labels: Labels) -> bool:
        match self.operator:
            case "In":
                return labels.get(self.key) in self.values
            case "NotIn":
                return labels.get(self.key) not in self.values
            case "Exists":
                return self.key in labels
            case "DoesNotExist":
                return self.key not in labels
        return False


class Selector(frozenset[Requirement]):
    """Requirements that must all hold. Selectors that differ only in spelling or order are equal."""

    __slots__ = ()

    @classmethod
    def of(cls, labels: Labels) -> "Selector":
        return cls(Requirement(key, "In", frozenset([value])) for key, value in labels.items())

    def also(self, requirements: Iterable[Requirement]) -> "Selector":
        return Selector(self.union(requirements))

    def matches(self, labels: Labels) -> bool:
        return all(requirement.matches(labels) for requirement in self)


NOTHING = Selector([Requirement("", "In", frozenset())])


class LabelExpression(Closed):
    key: str
    operator: Annotated[str, one_of("In", "NotIn", "Exists", "DoesNotExist")]
    values: tuple[str, ...] = ()


class LabelSelector(Closed):
    match_labels: dict[str, str] = {}
    match_expressions: tuple[LabelExpression, ...] = ()

    @cached_property
    def selector(self) -> Selector:
        return Selector.of(self.match_labels).also(
            Requirement(each.key, each.operator, frozenset(each.values)) for each in self.match_expressions
        )


def selector_of(selector: LabelSelector | None) -> Selector:
    """An absent selector matches nothing, and an empty one everything."""
    return NOTHING if selector is None else selector.selector


class PodQuery(NamedTuple):
    """The pods that match a selector, in some namespaces or (None) in all."""

    namespaces: frozenset[str] | None
    selector: Selector

    def matches(self, namespace: str, labels: Labels) -> bool:
        return (self.namespaces is None or namespace in self.namespaces) and self.selector.matches(labels)
