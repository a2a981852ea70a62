"""PodGroups, and the members of theirs that have ended."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from pydantic import Field, ValidationError

from scheduler.framework import Handle, Json, Kind, ObjectKey, Quantity, Subset, Value, amounts, describe

LABEL = "scheduling.x-k8s.io/pod-group"
SUCCEEDED, FAILED = "Succeeded", "Failed"


class _Spec(Value):
    min_member: int = Field(default=1, ge=0, lt=2**31)
    min_resources: dict[str, Quantity] = {}
    schedule_timeout_seconds: int | None = Field(default=None, ge=-(2**31), lt=2**31)


@dataclass(frozen=True)
class PodGroup:
    uid: str
    min_member: int = 1
    min_resources: Mapping[str, int] = field(default_factory=dict)
    timeout_seconds: int | None = None
    problem: str = ""  # what can't be read, for its members to say
    # As it was when anything else last changed, so that writing a status wakes no pod.
    status: Json = field(default_factory=dict, compare=False)


def _parse_group(raw: Json) -> PodGroup:
    uid = raw["metadata"].get("uid", "")
    try:
        spec = _Spec.model_validate(raw.get("spec") or {})
    except ValidationError as error:
        return PodGroup(uid, problem=describe(error, "spec")[0])
    resources = amounts(spec.min_resources)
    return PodGroup(uid, spec.min_member, resources, spec.schedule_timeout_seconds, status=raw.get("status") or {})


class Ended(NamedTuple):
    uid: str
    group: str
    phase: str
    scheduler_name: str


def _parse_ended(raw: Json) -> Ended | None:
    metadata, phase = raw["metadata"], (raw.get("status") or {}).get("phase")
    group = (metadata.get("labels") or {}).get(LABEL)
    if not group or phase not in (SUCCEEDED, FAILED):
        return None
    return Ended(metadata["uid"], group, phase, raw["spec"].get("schedulerName", ""))


POD_GROUP = Kind("scheduling.x-k8s.io/v1alpha1", "PodGroup", "podgroups", _parse_group, optional=True)
_NOT_ACTIVE = ",".join(f"status.phase!={phase}" for phase in ("Pending", "Running", "Unknown"))
ENDED = Kind("v1", "Pod", "pods", _parse_ended, Subset("ended gang members", fields=_NOT_ACTIVE, labels=LABEL))


class Groups:
    def __init__(self, handle: Handle) -> None:
        self._store = handle.store(POD_GROUP)
        self._ended: dict[tuple[ObjectKey, str], dict[str, Ended]] = defaultdict(dict)
        self._subscribers: list[Callable[[ObjectKey], None]] = []
        self._store.subscribe(lambda key, _old, _new: self._tell(key))
        handle.store(ENDED).subscribe(self._on_ended)

    @property
    def all(self) -> Mapping[ObjectKey, PodGroup]:
        return self._store.objects

    def ended(self, key: ObjectKey, phase: str) -> Mapping[str, Ended]:
        """By UID."""
        return self._ended.get((key, phase), {})

    def subscribe(self, on_change: Callable[[ObjectKey], None]) -> None:
        self._subscribers.append(on_change)

    def _on_ended(self, pod: ObjectKey, old: Ended | None, new: Ended | None) -> None:
        if old:
            place = (pod[0], old.group), old.phase
            del self._ended[place][old.uid]
            if not self._ended[place]:
                del self._ended[place]
        if new:
            self._ended[(pod[0], new.group), new.phase][new.uid] = new
        for each in filter(None, (old, new)):
            self._tell((pod[0], each.group))

    def _tell(self, key: ObjectKey) -> None:
        for subscriber in self._subscribers:
            subscriber(key)
