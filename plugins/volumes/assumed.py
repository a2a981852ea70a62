"""What has been decided for unbound claims, from Reserve until the watch shows them bound.

These books keep Berth's own pods apart. Against other writers, and after a restart, each write's precondition does.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from plugins.volumes.kinds import CLAIM, Claim
from scheduler.framework import ClaimKey, Handle, ObjectKey, Pod


@dataclass(slots=True, eq=False)
class Plan:
    """An existing volume for a claim, or else a new one to be made for a node."""

    claim: Claim
    node_name: str
    volume_name: str = ""
    holders: set[str] = field(default_factory=set)  # the UIDs of the pods that count on it
    asked_at: float = math.inf
    written: bool = False  # by this process, which may therefore take it back


class AssumedBindings:
    def __init__(self, handle: Handle) -> None:
        self._plans: dict[ObjectKey, Plan] = {}
        self._volumes: set[str] = set()
        self._subscribers: list[Callable[[str], None]] = []
        handle.store(CLAIM).subscribe(self._on_claim)

    def subscribe(self, on_change: Callable[[str], None]) -> None:
        """Calls `on_change` with the name of each volume that is taken or given back."""
        self._subscribers.append(on_change)

    def plan(self, claim: ClaimKey) -> Plan | None:
        return self._plans.get(claim)

    def plans_of(self, pod: Pod) -> Iterator[Plan]:
        return (plan for key in pod.volumes.claims if (plan := self._plans.get(key)) and pod.uid in plan.holders)

    def has_taken(self, volume_name: str) -> bool:
        return volume_name in self._volumes

    def hold(self, pod: Pod, plan: Plan) -> None:
        """Adopts the plan, or joins the one that its claim already has."""
        if self._plans.setdefault(plan.claim.key, plan) is plan:
            self._mark(plan, self._volumes.add)
        self._plans[plan.claim.key].holders.add(pod.uid)

    def release(self, pod: Pod) -> None:
        for plan in self.plans_of(pod):
            plan.holders.remove(pod.uid)
            if not plan.holders:
                self._drop(plan)

    def _on_claim(self, key: ObjectKey, old: Claim | None, new: Claim | None) -> None:
        plan = self._plans.get(key)
        if plan and (new is None or new.bound or new.uid != plan.claim.uid):
            self._drop(plan)

    def _drop(self, plan: Plan) -> None:
        del self._plans[plan.claim.key]
        self._mark(plan, self._volumes.discard)

    def _mark(self, plan: Plan, mark: Callable[[str], None]) -> None:
        if plan.volume_name:
            mark(plan.volume_name)
            for subscriber in self._subscribers:
                subscriber(plan.volume_name)
