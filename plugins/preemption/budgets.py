"""PodDisruptionBudgets: whom each covers, and how many more evictions it allows."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from plugins.preemption.search import Limit
from scheduler.framework import (
    Handle,
    Ints,
    Json,
    Kind,
    LabelSelector,
    ObjectKey,
    Pod,
    PodFunction,
    PodQuery,
    PodSet,
    QueryIndex,
    Selector,
    Value,
    selector_of,
)

# Covers are never dropped one by one. Once this many have been seen, they are all worked out afresh.
_MAX_COVERS = 50_000


class Budget(NamedTuple):
    selector: Selector
    allowed: int
    healthy: int
    disrupted: frozenset[str]  # the names of pods that the status has been charged for


class _Status(Value):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    current_healthy: int = 0
    disrupted_pods: dict[str, Any] | None = None


def _parse_budget(raw: Json) -> Budget:
    selector = (raw.get("spec") or {}).get("selector")
    status = _Status.model_validate(raw.get("status") or {})
    # The Eviction API too allows nothing until the controller has seen the latest spec.
    outdated = status.observed_generation < (raw["metadata"].get("generation") or 0)
    return Budget(
        selector=selector_of(None if selector is None else LabelSelector.model_validate(selector)),
        allowed=0 if outdated else status.disruptions_allowed,
        healthy=status.current_healthy,
        disrupted=frozenset(status.disrupted_pods or ()),
    )


BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", _parse_budget)


class _Cover(NamedTuple):
    """The budgets over a pod. Pods that have the same share a code."""

    namespace: str
    budgets: tuple[str, ...]


class _Tables(NamedTuple):
    groups: Ints  # by cover
    allowed: Ints  # these are by group
    healthy: Ints
    names: list[str]


class Budgets:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._store = handle.store(BUDGET)
        self._index: QueryIndex[ObjectKey] = QueryIndex()
        self._codes: dict[_Cover, int] = {}
        self._cover = PodFunction(self._code_of)
        self._healthy = PodFunction(lambda pod: pod.ready and not pod.terminating)
        self._tables: _Tables | None = None
        self._store.subscribe(self._changed)
        for key, budget in self._store.objects.items():
            self._changed(key, None, budget)

    def over(self, pod: Pod) -> tuple[str, ...]:
        """The names of the budgets that evicting the pod would charge."""
        keys = self._index.matching(pod.namespace, pod.labels)
        return tuple(sorted(key[1] for key in keys if pod.name not in self._store.objects[key].disrupted))

    def limit(self, pods: PodSet, condemned: Iterable[str], *, refuse_overlaps: bool = False) -> Limit:
        """What the budgets allow for these pods. `condemned` has the UIDs of pods that Berth is about to delete.

        A status lags behind evictions. So each pod that it counts as healthy, but that is terminating or condemned,
        is taken off its allowance. That needs no memory, and so holds across a restart.
        """
        if not self._store.objects:
            return Limit(np.zeros((len(pods), 0), np.int64), np.zeros(1, np.int64), [""])
        if len(self._codes) > _MAX_COVERS:
            self._cover.forget(self._codes.values())
            self._codes.clear()
        residents = self._handle.nodes.residents()
        covers = residents.evaluate(self._cover)
        tables = self._tables = self._tables or self._build_tables()
        still_healthy = residents.evaluate(self._healthy) * ~residents.has_uid(condemned)
        healthy = np.zeros(len(tables.names), np.int64)
        np.add.at(healthy, tables.groups, np.bincount(covers[still_healthy != 0], minlength=len(self._codes))[:, None])
        allowed = np.maximum(tables.allowed - np.maximum(tables.healthy - healthy, 0), 0)
        groups, names = tables.groups, tables.names
        if refuse_overlaps and groups.shape[1] > 1:
            groups, allowed, names = _with_overlaps_refused(groups, allowed, names)
        return Limit(groups[pods.evaluate(self._cover)], allowed, names)

    def _code_of(self, pod: Pod) -> int:
        cover = _Cover(pod.namespace, self.over(pod))
        if cover not in self._codes:
            self._codes[cover] = len(self._codes)
            self._tables = None
        return self._codes[cover]

    def _build_tables(self) -> _Tables:
        budgets = self._store.objects
        group_of = {key: group for group, key in enumerate(budgets, 1)}
        width = max((len(cover.budgets) for cover in self._codes), default=0)
        groups = [
            [group_of.get((namespace, name), 0) for name in names] + [0] * (width - len(names))
            for namespace, names in self._codes
        ]
        return _Tables(
            groups=np.array(groups, np.int64).reshape(len(groups), width),
            allowed=np.array([0, *(budget.allowed for budget in budgets.values())], np.int64),
            healthy=np.array([0, *(budget.healthy for budget in budgets.values())], np.int64),
            names=["", *("/".join(key) for key in budgets)],
        )

    def _changed(self, key: ObjectKey, old: Budget | None, new: Budget | None) -> None:
        self._tables = None
        namespace, name = key
        if old and new and old.selector == new.selector:
            if old.disrupted == new.disrupted:
                return
            if old.disrupted < new.disrupted:
                self._cover.forget(code for cover, code in self._codes.items() if name in cover.budgets)
                return
        if new:
            self._index.add(key, PodQuery(frozenset([namespace]), new.selector))
        else:
            self._index.discard(key)
        self._cover.forget(code for cover, code in self._codes.items() if cover.namespace == namespace)


def _with_overlaps_refused(groups: Ints, allowed: Ints, names: list[str]) -> tuple[Ints, Ints, list[str]]:
    """Puts the pods under several budgets into groups of their own, which allow nothing."""
    overlaps = (np.count_nonzero(groups, axis=1) > 1).nonzero()[0]
    added = [" overlapping ".join(names[group] for group in each if group) for each in groups[overlaps].tolist()]
    groups = groups.copy()
    groups[overlaps] = 0
    groups[overlaps, 0] = np.arange(len(added)) + len(names)
    return groups, np.pad(allowed, (0, len(added))), names + added
