"""The simulated cluster's objects. Each change reaches the engine at once, as if through a watch with no lag."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from itertools import count
from typing import Any

from scheduler.core.state import State
from scheduler.framework import Json, Kind, ObjectKey, Pod
from scheduler.offline.inventory import Item
from scheduler.offline.kinds import type_of
from scheduler.offline.snapshot import Member

# A name that no profile has.
_ANOTHER_SCHEDULER = ""


class World:
    """`profiles` names the engine's. A pending pod that names none of them is given to the first."""

    def __init__(self, state: State, kinds: Iterable[Kind[Any]], profiles: list[str]) -> None:
        self.pods: dict[str, Member] = {}  # by UID
        self.changes = 0
        # Which pending pods the engine is to schedule. It sees the others as another scheduler's.
        self.schedules: Callable[[Pod], bool] = lambda _: True
        self.on_pod: Callable[[Member | None, Member | None], None] = lambda old, new: None
        self._state = state
        self._profiles = profiles
        self._watched: dict[tuple[str, str], list[Kind[Any]]] = defaultdict(list)
        for kind in kinds:
            self._watched[type_of(kind.api_version, kind.kind)].append(kind)
        self._objects: dict[tuple[str, str], dict[ObjectKey, Json]] = defaultdict(dict)
        self._versions = count(1)
        self._undo: list[Callable[[], None]] | None = None

    def __getitem__(self, kind: Kind[Any]) -> Mapping[ObjectKey, Json]:
        return self._objects[type_of(kind.api_version, kind.kind)]

    def watches(self, kind: Kind[Any]) -> bool:
        return bool(self._watched[type_of(kind.api_version, kind.kind)])

    def load(self, kind: Kind[Any], item: Item, parsed: Any = None) -> None:
        """Takes an object of the input, whose faults are the user's to mend."""
        self._objects[type_of(kind.api_version, kind.kind)][item.key] = item.raw
        self._state.set_object(kind, item.key, item.parse(kind) if parsed is None else parsed)

    def put(self, kind: Kind[Any], key: ObjectKey, raw: Json | None) -> None:
        """Sets or (None) removes an object of any kind but Pod."""
        type_ = type_of(kind.api_version, kind.kind)
        old = self._objects[type_].pop(key, None)
        self._record(partial(self.put, kind, key, old))
        if raw is not None:
            metadata = {**raw["metadata"], "resourceVersion": f"simulated-{next(self._versions)}"}
            raw = self._objects[type_][key] = {**raw, "metadata": metadata}
        for watched in self._watched[type_]:
            self._state.set_object(watched, key, None if raw is None else watched.parse(raw))

    def set_pod(self, member: Member) -> None:
        pod = member.pod
        old, self.pods[pod.uid] = self.pods.get(pod.uid), member
        self._record(partial(self._restore, pod.uid, old))
        if pod.node_name:
            self._state.set_bound(pod)
        else:
            self._state.set_pending(self.as_scheduled(pod))
        self.on_pod(old, member)

    def remove_pod(self, uid: str) -> None:
        if (old := self.pods.pop(uid, None)) is None:
            return
        self._record(partial(self._restore, uid, old))
        if old.pod.node_name:
            self._state.remove_bound(uid)
        else:
            self._state.remove_pending(uid)
        self.on_pod(old, None)

    def as_scheduled(self, pod: Pod) -> Pod:
        if not self.schedules(pod):
            return pod._replace(scheduler_name=_ANOTHER_SCHEDULER)
        return pod if pod.scheduler_name in self._profiles else pod._replace(scheduler_name=self._profiles[0])

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Takes back every change made inside it."""
        undo: list[Callable[[], None]] = []
        self._undo = undo
        try:
            yield
        finally:
            self._undo = None
            for step in reversed(undo):
                step()

    def _record(self, undo: Callable[[], None]) -> None:
        self.changes += 1
        if self._undo is not None:
            self._undo.append(undo)

    def _restore(self, uid: str, old: Member | None) -> None:
        # The engine never sees a bound pod become pending, only one go and another come.
        self.remove_pod(uid)
        if old:
            self.set_pod(old)
