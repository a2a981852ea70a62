"""The objects of one kind other than nodes and pods."""

from collections.abc import Callable, Mapping
from typing import Generic, TypeVar

T = TypeVar("T")

# Namespace and name. The namespace of a cluster-scoped object is empty.
ObjectKey = tuple[str, str]


class Store(Generic[T]):
    def __init__(self) -> None:
        self._objects: dict[ObjectKey, T] = {}
        self._subscribers: list[Callable[[ObjectKey, T | None, T | None], None]] = []

    @property
    def objects(self) -> Mapping[ObjectKey, T]:
        return self._objects

    def get(self, name: str, namespace: str = "") -> T | None:
        return self._objects.get((namespace, name))

    def subscribe(self, on_change: Callable[[ObjectKey, T | None, T | None], None]) -> None:
        """Calls `on_change(key, old, new)` after every change from now on. None stands for no object."""
        self._subscribers.append(on_change)

    def put(self, key: ObjectKey, value: T | None) -> bool:
        """Sets or (None) removes an object, and says whether that changed anything."""
        old = self._objects.get(key)
        if old == value:
            return False
        if value is None:
            del self._objects[key]
        else:
            self._objects[key] = value
        for subscriber in self._subscribers:
            subscriber(key, old, value)
        return True
