"""The disruption controller's part: keeps each budget's status in step with its pods."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable

from scheduler.framework import ObjectKey, Pod, PodQuery, QueryIndex, selector_of
from scheduler.offline.kinds import BUDGET, Budget, merged
from scheduler.offline.snapshot import Member, Snapshot
from scheduler.offline.world import World


class Budgets:
    """A budget's own status, if it has one, says how much room there is at the start. Otherwise its spec does."""

    def __init__(self, snapshot: Snapshot) -> None:
        budgets = {key: item.parse(BUDGET) for key, item in snapshot.inventory[BUDGET].items()}
        self._index: QueryIndex[ObjectKey] = QueryIndex()
        for key, budget in budgets.items():
            self._index.add(key, PodQuery(frozenset([key[0]]), selector_of(budget.spec.selector)))
        self._any = bool(budgets)
        self._healthy: Counter[ObjectKey] = Counter()
        self._outdated = dict.fromkeys(budgets)
        self._desired: dict[ObjectKey, int] = {}
        before = self._covered(snapshot.before)
        expected = self._covered(snapshot.pods.values())
        for key, budget in budgets.items():
            if (allowed := budget.status.disruptions_allowed) is None:
                self._desired[key] = _desired(budget, sum(not pod.terminating for pod in expected[key]))
            else:
                room = allowed or min(budget.status.current_healthy - budget.status.desired_healthy, 0)
                self._desired[key] = sum(map(_is_healthy, before[key] or expected[key])) - room
        # A drain goes one pod at a time, so only a budget that has no room even when all is well can stop it.
        self.rigid = {key for key in budgets if 0 < len(expected[key]) <= self._desired[key]}

    def over(self, pod: Pod) -> list[ObjectKey]:
        return sorted(self._index.matching(pod.namespace, pod.labels)) if self._any else []

    def allowed(self, key: ObjectKey) -> int:
        return max(self._healthy[key] - self._desired[key], 0)

    def count(self, old: Member | None, new: Member | None) -> None:
        for member, step in ((old, -1), (new, +1)) if self._any else ():
            if member and _is_healthy(member.pod):
                for key in self.over(member.pod):
                    self._healthy[key] += step
                    self._outdated[key] = None

    def publish(self, world: World) -> None:
        for key in self._outdated if world.watches(BUDGET) else ():
            status = {
                "observedGeneration": world[BUDGET][key]["metadata"].get("generation", 0),
                "disruptionsAllowed": self.allowed(key),
                "currentHealthy": self._healthy[key],
                "desiredHealthy": self._desired[key],
            }
            world.put(BUDGET, key, merged(world[BUDGET][key], {"status": status}))
        self._outdated.clear()

    def _covered(self, members: Iterable[Member]) -> dict[ObjectKey, list[Pod]]:
        covered = defaultdict(list)
        for member in members if self._any else ():
            for key in self.over(member.pod):
                covered[key].append(member.pod)
        return covered


def _is_healthy(pod: Pod) -> bool:
    return pod.ready and not pod.terminating


def _desired(budget: Budget, expected: int) -> int:
    def pods(share: int | str) -> int:
        return share if isinstance(share, int) else math.ceil(expected * int(share[:-1]) / 100)

    if budget.spec.max_unavailable is not None:
        return max(expected - pods(budget.spec.max_unavailable), 0)
    return pods(budget.spec.min_available or 0)
