"""Taints and the tolerations that answer them."""

from collections.abc import Iterable
from typing import Annotated, NamedTuple

from scheduler.model.schema import Closed, one_of

PREFER_NO_SCHEDULE = "PreferNoSchedule"


class Taint(NamedTuple):
    key: str
    value: str
    effect: str

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


class Toleration(Closed):
    key: str = ""
    operator: Annotated[str, one_of("", "Equal", "Exists")] = "Equal"
    value: str = ""
    effect: Annotated[str, one_of("", "NoSchedule", PREFER_NO_SCHEDULE, "NoExecute")] = ""
    toleration_seconds: int | None = None

    def tolerates(self, taint: Taint) -> bool:
        return (
            self.effect in ("", taint.effect)
            and self.key in ("", taint.key)
            and (self.operator == "Exists" or self.value == taint.value)
        )


def untolerated(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> list[Taint]:
    return [taint for taint in taints if not any(toleration.tolerates(taint) for toleration in tolerations)]


def first_barrier(taints: Iterable[Taint], tolerations: tuple[Toleration, ...]) -> Taint | None:
    """The first taint that keeps a pod out. An effect that Berth doesn't know does, too."""
    return next((taint for taint in untolerated(taints, tolerations) if taint.effect != PREFER_NO_SCHEDULE), None)
