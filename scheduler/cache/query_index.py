"""Finds the selectors that match a pod without trying the unrelated ones."""

from collections.abc import Hashable, Iterator
from typing import Generic, TypeVar

from scheduler.model.selectors import Labels, PodQuery

H = TypeVar("H", bound=Hashable)

# A namespace, a label key and a label value, each of which may be left open.
_Anchor = tuple[str | None, str | None, str | None]

# A query over more namespaces than this is filed once, for all of them.
_MAX_NAMESPACES = 8


class QueryIndex(Generic[H]):
    """Items that each have a pod query.

    An item is filed under one thing that every matching pod must have: the least crowded one, so that a label which
    many selectors share doesn't gather them all.
    """

    def __init__(self) -> None:
        self._anchors: dict[H, list[_Anchor]] = {}
        self._filed: dict[_Anchor, dict[H, PodQuery]] = {}

    def __len__(self) -> int:
        return len(self._anchors)

    def add(self, item: H, query: PodQuery) -> None:
        self.discard(item)
        anchors = self._anchors[item] = min(_anchor_choices(query), key=self._crowding)
        for anchor in anchors:
            self._filed.setdefault(anchor, {})[item] = query

    def discard(self, item: H) -> None:
        for anchor in self._anchors.pop(item, ()):
            del self._filed[anchor][item]
            if not self._filed[anchor]:
                del self._filed[anchor]

    def matching(self, namespace: str, labels: Labels) -> list[H]:
        if not self._filed:
            return []
        anchors: list[_Anchor] = []
        for scope in (namespace, None):
            anchors.append((scope, None, None))
            for key, value in labels.items():
                anchors += (scope, key, None), (scope, key, value)
        return [
            item
            for anchor in anchors
            if anchor in self._filed
            for item, query in self._filed[anchor].items()
            if query.matches(namespace, labels)
        ]

    def _crowding(self, anchors: list[_Anchor]) -> int:
        return sum(len(self._filed.get(anchor, ())) for anchor in anchors)


def _anchor_choices(query: PodQuery) -> Iterator[list[_Anchor]]:
    """Lists of anchors, the narrower first. A matching pod has exactly one anchor of each list."""
    few = query.namespaces is not None and len(query.namespaces) <= _MAX_NAMESPACES
    scopes: list[str | None] = list(query.namespaces or ()) if few else [None]
    for key, operator, values in query.selector:
        if operator == "In":
            yield [(scope, key, value) for scope in scopes for value in values]
    for key, operator, _ in query.selector:
        if operator == "Exists":
            yield [(scope, key, None) for scope in scopes]
    if not any(operator in ("In", "Exists") for _, operator, _ in query.selector):
        yield [(scope, None, None) for scope in scopes]
