"""Finds the node where a pod fits at the least cost in evictions. Views go in, a plan comes out, and nothing changes.

A trial takes all of a node's evictable pods away, then puts them back in order and keeps each that leaves room. Every
node is searched at once: one run of the filters tries the next pods of all of them.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.framework import Ints, Mask, NodeView, Pod, PodSet


class Limit(NamedTuple):
    """Groups of pods, each of which should lose no more than so many."""

    groups: Ints  # for each evictable pod, a row of its groups, padded with 0
    allowed: Ints  # by group
    names: Sequence[str]  # by group


class Evictable(NamedTuple):
    """The pods that may become victims. The arrays have an entry for each."""

    pods: PodSet
    leaving: Mask  # on their way out already, so they cost nothing
    foreign: Mask  # other schedulers' pods
    limits: Sequence[Limit] = ()  # the one that matters most comes first

    def where(self, which: Mask | Ints) -> "Evictable":
        limits = [limit._replace(groups=limit.groups[which]) for limit in self.limits]
        return Evictable(self.pods[which], self.leaving[which], self.foreign[which], limits)


class Victim(NamedTuple):
    pod: Pod
    leaving: bool
    exceeds: tuple[tuple[str, ...], ...]  # for each limit, the groups that can't afford this victim


class Plan(NamedTuple):
    """The pod fits on the node once the victims are gone, and not if any of them stays."""

    node_name: str
    victims: Sequence[Victim]  # the most important first
    cost: tuple[int, ...]  # the lower the better; it starts with the number of victims over each limit


def cheapest_plan(nodes: NodeView, fits: Callable[[NodeView], Mask], evictable: Evictable) -> Plan | None:
    """`fits` runs the filters. The evictable pods must be on `nodes`."""
    if not len(evictable.pods):
        return None
    search = _Search(nodes, fits, evictable)
    best = search.run(search.everyone, shift=0)
    if best is None:
        return None
    # Where a group can afford some of a node's pods but not all, the result depends on which are taken to be the
    # affordable ones. The first run took the most important, and the second takes the least important. Any others
    # are tried only to get out of exceeding a limit.
    for shift, contested in search.other_shifts():
        if shift != -1:
            if not any(best.cost[: len(evictable.limits)]):
                break
            contested = contested & search.affordable(shift)
        plan = search.run(contested, shift)
        if plan and plan.cost < best.cost:
            best = plan
    return best


class _Memberships:
    """One limit, as runs of the pods that have a node and a group in common, each the most important first."""

    def __init__(self, limit: Limit, rows: Ints, leaving: Mask) -> None:
        self._names, self._pod_count = limit.names, len(rows)
        pods, columns = (limit.groups * ~leaving[:, None]).nonzero()
        groups = limit.groups[pods, columns]
        runs = rows[pods] * len(limit.allowed) + groups
        order = runs.argsort(kind="stable")
        self.pods, self._groups = pods[order], groups[order]
        self._allowed = limit.allowed[self._groups]
        self._ranks, self.run_lengths = _runs(runs[order])
        self.contested: Mask = (self._allowed > 0) & (self._allowed < self.run_lengths)

    def protected(self, shift: int) -> Mask:
        """The pods that are left over if each allowance goes to a run's pods from number `shift` on; -1 is the end."""
        first = self.run_lengths - self._allowed if shift == -1 else shift
        return self._by_pod((self._ranks - first) % self.run_lengths >= self._allowed)

    def exceeded(self, victims: Mask) -> Mask:
        return self._by_pod(self._beyond_allowance(victims))

    def names_exceeded(self, victims: Mask) -> dict[int, tuple[str, ...]]:
        beyond = self._beyond_allowance(victims)
        names: dict[int, tuple[str, ...]] = {}
        for pod, group in zip(self.pods[beyond].tolist(), self._groups[beyond].tolist(), strict=True):
            names[pod] = (*names.get(pod, ()), self._names[group])
        return names

    def _beyond_allowance(self, victims: Mask) -> Mask:
        taken = victims[self.pods]
        before = taken.cumsum() - taken
        return taken & (before - before[np.arange(len(taken)) - self._ranks] >= self._allowed)  # type: ignore[no-any-return]

    def _by_pod(self, memberships: Mask) -> Mask:
        mask = np.zeros(self._pod_count, np.bool_)
        mask[self.pods[memberships]] = True
        return mask


class _Search:
    """Masks and indexes are over the evictable pods, sorted by node and then the most important first."""

    def __init__(self, nodes: NodeView, fits: Callable[[NodeView], Mask], evictable: Evictable) -> None:
        pods = evictable.pods
        # A priority has 32 bits. Each key of a sort costs about as much as a run of the filters.
        standing = (pods.rows * 2 + evictable.leaving) * 2**34 - (pods.priorities * 2 + evictable.foreign)
        order = np.lexsort((pods.start_seconds, standing))
        self._nodes, self._fits = nodes, fits
        self._pods, self._leaving, self._foreign, limits = evictable.where(order)
        self._rows = self._pods.rows
        self._limits = [_Memberships(limit, self._rows, self._leaving) for limit in limits]
        self.everyone = np.ones(len(order), np.bool_)

    def other_shifts(self) -> Iterator[tuple[int, Mask]]:
        """Each other way to spend the allowances, with the pods of the nodes where it is a new one."""
        longest = max((int(each.run_lengths[each.contested].max(initial=0)) for each in self._limits), default=0)
        for shift in [-1, *range(1, longest)] if longest else []:
            rows = [self._rows[each.pods[each.contested & (each.run_lengths > shift)]] for each in self._limits]
            yield shift, self._row_mask(np.concatenate(rows))[self._rows]

    def affordable(self, shift: int) -> Mask:
        return self._protection(shift) == 0  # type: ignore[no-any-return]

    def run(self, among: Mask, shift: int) -> Plan | None:
        gone = self._pods[among]
        gone = gone.less(gone[np.zeros(0, np.int64)])  # which keeps its sums for the steps that follow
        fitting = self._fitting(self._rows[among], gone)[self._rows]
        order = (among & fitting).nonzero()[0]
        if not len(order):
            return None
        if (protection := self._protection(shift)[order]).any():
            order = order[(self._rows[order] * 2 ** len(self._limits) - protection).argsort(kind="stable")]
        victims = self._put_back(order, gone)
        return self._cheapest(victims) if victims.any() else None

    def _put_back(self, order: Ints, gone: PodSet) -> Mask:
        """The pods that can't return, of some that are among those `gone`. `order` has each node's together.

        Most pods can, so a node tries nearly half of what it has left at once, and fewer each time that is too many.
        """
        away = np.zeros(len(self._rows), np.bool_)
        away[order] = True
        turns, counts = _runs(self._rows[order])
        starts = (turns == 0).nonzero()[0]
        rows, left = self._rows[order[starts]], counts[starts]
        strides = _under_half(left)
        while len(rows):
            offsets = np.arange(strides.sum()) - np.repeat(strides.cumsum() - strides, strides)
            returning = order[np.repeat(starts, strides) + offsets]
            fits = self._fitting(rows, gone.less(self._pods[returning]))[rows]
            back = returning[np.repeat(fits, strides)]
            away[back] = False
            gone = gone.less(self._pods[back]) if len(back) else gone
            settled = np.where(fits | (strides == 1), strides, 0)
            starts, left = starts + settled, left - settled
            strides = np.where(fits, np.minimum(2 * strides, _under_half(left)), (strides + 1) // 2)
            if not left.all():
                rows, starts, strides, left = (each[left > 0] for each in (rows, starts, strides, left))
        return away

    def _protection(self, shift: int) -> Ints:
        """Higher for the pods that are put back sooner."""
        protection = np.zeros(len(self._rows), np.int64)
        for limit in self._limits:
            protection = 2 * protection + limit.protected(shift)
        return protection

    def _fitting(self, rows: Ints, gone: PodSet) -> Mask:
        """By the cluster's rows: those among `rows` where the pod fits without the pods that are gone."""
        tried = self._row_mask(rows)
        view = self._nodes.where(self._nodes.pick(tried))
        if len(view):
            tried[view.rows] = self._fits(view.without(gone))
        return tried

    def _row_mask(self, rows: Ints) -> Mask:
        mask = np.zeros(len(self._nodes.cluster), np.bool_)
        mask[rows] = True
        return mask

    def _cheapest(self, victims: Mask) -> Plan:
        indexes = victims.nonzero()[0]
        pods, costly = self._pods[indexes], ~self._leaving[indexes]
        # Each node's first victim is its most important one.
        firsts = (_runs(pods.rows)[0] == 0).nonzero()[0]
        # As in kube-scheduler, priorities are lifted above zero, so that more victims never make a smaller sum.
        priorities = (pods.priorities + 2**31) * costly
        top = priorities[firsts]
        at_top = costly & (priorities == np.repeat(top, np.diff(firsts, append=len(indexes))))
        criteria = [
            *(np.add.reduceat(each.exceeded(victims)[indexes], firsts, dtype=np.int64) for each in self._limits),
            top,
            np.add.reduceat(priorities, firsts),
            np.add.reduceat(costly, firsts, dtype=np.int64),
            np.add.reduceat(costly & self._foreign[indexes], firsts, dtype=np.int64),
            -np.minimum.reduceat(np.where(at_top, pods.start_seconds, np.iinfo(np.int64).max), firsts),
            self._nodes.cluster.name_hashes[pods.rows[firsts]],
        ]
        best = np.arange(len(firsts))
        for values in criteria:
            best = best[values[best] == values[best].min()]
        row = int(pods.rows[firsts[best[0]]])
        cost = tuple(int(values[best[0]]) for values in criteria)
        return Plan(self._nodes.cluster[row].name, self._victims(victims & (self._rows == row)), cost)

    def _victims(self, chosen: Mask) -> list[Victim]:
        exceeded = [limit.names_exceeded(chosen) for limit in self._limits]
        return [
            Victim(pod, bool(self._leaving[index]), tuple(names.get(index, ()) for names in exceeded))
            for index, pod in zip(chosen.nonzero()[0].tolist(), self._pods[chosen], strict=True)
        ]


def _under_half(counts: Ints) -> Ints:
    return np.maximum((counts - 1) // 2, 1)


def _runs(keys: Ints) -> tuple[Ints, Ints]:
    """For each of some sorted keys, how many equal ones come before it, and how many there are."""
    starts = np.diff(keys, prepend=-1).nonzero()[0]
    lengths = np.diff(starts, append=len(keys))
    return np.arange(len(keys)) - np.repeat(starts, lengths), np.repeat(lengths, lengths)
