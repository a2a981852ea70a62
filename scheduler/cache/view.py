"""What a plugin reads: some nodes, as if certain pods were added to the cluster or taken from each node.

Every array has one entry for each node of the view. There are two kinds of what-if:

- *Shared* pods are seen from every node, as if they were bound.
- *Trial* removals are seen only from the node that they are taken from, so each node is its own experiment.

For that reason a plugin never sums across nodes. It asks `Domains`, which gives each node its own totals.
A view is good until the cache next changes.
"""

from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from scheduler.cache.cluster import Cluster
from scheduler.cache.columns import Ints, Mask, Sums, read_only, with_room_for
from scheduler.cache.derived import Results
from scheduler.cache.pod_set import PodSet
from scheduler.cache.pod_table import NO_ROW
from scheduler.cache.tallies import Requested, Tally
from scheduler.model.kinds import NAMESPACE
from scheduler.model.node import Node
from scheduler.model.pod import Pod
from scheduler.model.taints import Taint
from scheduler.model.topology import AffinityTerm

A = TypeVar("A", bound=NDArray[Any])
T = TypeVar("T")


class NodeMemory:
    """A value for each node, with the revision of the node and its pods that it was computed for.

    Unless it `follows_pods`, the value depends on the node object alone.
    """

    def __init__(self, dtype: type[np.generic] = np.int64, *, follows_pods: bool = True) -> None:
        self.follows_pods = follows_pods
        self.values: NDArray[Any] = np.zeros(0, dtype)
        self.revisions: Ints = np.zeros(0, np.int64)


class NodeFunction(NodeMemory):
    """An integer computed from a node and its pods, for what is not a plain sum. Remembered until either changes."""

    def __init__(self, compute: Callable[[Node, Collection[Pod]], int]) -> None:
        super().__init__()
        self._compute = compute
        self.outdated: set[str] = set()

    def compute_each(self, nodes: "NodeView") -> Ints:
        return np.array([self._compute(node, nodes.pods_on(index)) for index, node in enumerate(nodes)], np.int64)

    def forget(self, node_names: Iterable[str] | None = None) -> None:
        """To be called when anything else that `compute` reads has changed for some nodes, or (None) for all."""
        if node_names is not None:
            self.outdated.update(node_names)
        if node_names is None or len(self.outdated) > len(self.revisions):
            self.revisions[:] = 0
            self.outdated.clear()


class NodeView:
    def __init__(
        self,
        cluster: Cluster,
        rows: Ints | None = None,
        shared: PodSet | None = None,
        trial: PodSet | None = None,
        results: Results | None = None,
    ) -> None:
        self._cluster = cluster
        self._table = cluster.nodes
        self._rows = rows
        self._shared = shared
        self._trial = trial
        self._results = cluster.nodes.derived.whole if rows is None else results
        self._cluster_size = len(cluster.nodes.nodes)
        self._size = self._cluster_size if rows is None else len(rows)

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[Node]:
        nodes = self._table.nodes
        return iter(nodes if self._rows is None else [nodes[row] for row in self._rows.tolist()])

    def __getitem__(self, index: int) -> Node:
        return self._table.nodes[index if self._rows is None else self._rows[index]]

    @property
    def version(self) -> int | None:
        """For the whole cluster without what-ifs, a number that stays the same only while the cache does."""
        return self._cluster.version if self._rows is None and self._shared is None and self._trial is None else None

    # Other views

    @property
    def cluster(self) -> "NodeView":
        """Every node, with the shared pods and without any trial."""
        return self if self._rows is None and self._trial is None else NodeView(self._cluster, None, self._shared)

    @property
    def as_it_is(self) -> "NodeView":
        """The same nodes, without any what-if."""
        if self._shared is None and self._trial is None:
            return self
        return NodeView(self._cluster, self._rows, results=self._results)

    @property
    def shared(self) -> PodSet | None:
        """The nominees that this view adds, on whichever node of the cluster."""
        return self._shared

    def where(self, mask: Mask) -> "NodeView":
        if np.count_nonzero(mask) == self._size:
            return self
        rows, results = self._table.derived.part(self._results, self._rows, mask)
        return NodeView(self._cluster, rows, self._shared, self._trial, results)

    def named(self, names: Iterable[str]) -> "NodeView":
        """The nodes of this view that have these names, at a cost that doesn't grow with the cluster."""
        rows = np.array(sorted({self._table.row_of[name] for name in names if name in self._table.row_of}), np.int64)
        if self._rows is not None:
            rows = np.intersect1d(rows, self._rows)
        return NodeView(self._cluster, rows, self._shared, self._trial)

    def sharing(self, pods: PodSet | None) -> "NodeView":
        """This view with these nominees as its shared pods."""
        return NodeView(self._cluster, self._rows, pods, self._trial, self._results)

    def without(self, pods: PodSet) -> "NodeView":
        """This view with these residents as its trial removals."""
        return NodeView(self._cluster, self._rows, self._shared, pods, self._results)

    @property
    def rows(self) -> Ints:
        """Each node's index in `cluster`, in ascending order."""
        return np.arange(len(self)) if self._rows is None else self._rows

    def pick(self, per_cluster_node: A) -> A:
        """This view's entries of an array that has one for each node of `cluster`."""
        return per_cluster_node if self._rows is None else per_cluster_node[self._rows]  # type: ignore[return-value]

    # The nodes themselves

    def derived(self, key: tuple[Hashable, ...], compute: Callable[[], T]) -> T:
        """What `compute` makes of this view's node objects, whatever their pods. `key` has all else that it reads.

        The result is handed out again until a node changes, so nobody may write to it.
        """
        results = self._results
        if results is None:
            return compute()
        value: T | None = results.get(key)
        if value is None:
            value = compute()
            if isinstance(value, np.ndarray):
                value.flags.writeable = False
            self._table.derived.keep(results, key, value)
        return value

    @property
    def cordoned(self) -> Mask:
        return self.derived(("cordoned",), lambda: self.pick(read_only(self._table.cordoned[: self._cluster_size])))

    @property
    def name_hashes(self) -> Ints:
        return self.derived(("hashes",), lambda: self.pick(read_only(self._table.name_hashes[: self._cluster_size])))

    @property
    def resources(self) -> Collection[str]:
        """The resources that any node of the cluster offers."""
        return self._table.allocatable.sums.keys()

    def allocatable(self, resource: str) -> Ints:
        return self._column(self._table.allocatable[resource])

    def image_bytes(self, image: str) -> Ints:
        return self._column(self._table.image_bytes(image))

    def image_share(self, image: str) -> float:
        """The share of the cluster's nodes that have the image."""
        return self._table.image_holders.get(image, 0) / self._cluster_size

    def has_name(self, names: Iterable[str]) -> Mask:
        rows = [self._table.row_of[name] for name in names if name in self._table.row_of]
        return self.rows == rows[0] if len(rows) == 1 else np.isin(self.rows, rows)

    def label_codes(self, key: str) -> Ints:
        """A small integer that nodes with the same value share, and 0 without the label."""
        return self.derived(("codes", key), lambda: self.pick(self._table.label(key).array(self._cluster_size)))

    def has_label(self, key: str, values: Iterable[str] | None = None) -> Mask:
        codes = self.label_codes(key)
        if values is None:
            return np.not_equal(codes, 0)
        code_of = self._table.label(key).code_of
        wanted = [code_of[value] for value in values if value in code_of]
        if len(wanted) == 1:
            return np.equal(codes, wanted[0])
        by_code = np.zeros(len(self._table.label(key).values), np.bool_)
        by_code[wanted] = True
        return by_code[codes]

    def map_label(self, key: str, function: Callable[[str | None], int]) -> Ints:
        """The function's result for each node's value of the label, with one call for each distinct value."""
        return self._table.label(key).apply(function, self.label_codes(key))

    @property
    def any_taints(self) -> bool:
        """Whether any node of the cluster is tainted."""
        return len(self._table.taints.code_of) > 1

    def map_taints(self, function: Callable[[tuple[Taint, ...]], int]) -> Ints:
        """The function's result for each node's taints, with one call for each distinct set."""
        return self._table.taints.apply(function, self.pick(self._table.taints.array(self._cluster_size)))

    def _column(self, sums: Sums) -> Ints:
        return sums.array(self._cluster_size) if self._rows is None else sums.at(self._rows, self._cluster_size)

    # The pods on them

    def count(self, tally: Tally) -> Ints:
        counts = tally.column(self._cluster, self._rows)
        if self._shared:
            counts = counts + self.pick(self._shared.per_node(tally))
        return counts if self._trial is None else counts - self.taken(tally)

    def lacks(self, resource: str, amount: int) -> Mask:
        """The nodes that have less than this of a resource left."""
        if self._rows is not None and self._trial is None and self._size * 3 > self._cluster_size:
            short = self.cluster.lacks(resource, amount)  # picking a column costs more than the arithmetic
            return short[self._rows] if np.count_nonzero(short) else np.zeros(self._size, np.bool_)
        return self.allocatable(resource) - self.count(Requested(resource)) < amount

    def taken(self, tally: Tally) -> Ints | int:
        """What each node's own trial removes from the tally."""
        return self.pick(self._trial.per_node(tally)) if self._trial else 0

    def residents(self, *, below_priority: int | None = None) -> PodSet:
        """The bound and assumed pods of these nodes, whatever the what-ifs."""
        pods = self._cluster.pods
        if not self._size or (below_priority is not None and below_priority <= pods.lowest_priority):
            return PodSet(self._cluster, np.zeros(0, np.int64))
        wanted = pods.resident if below_priority is None else pods.resident & (pods.priorities < below_priority)
        slots = wanted.nonzero()[0]
        return PodSet(self._cluster, slots[self._in_view[pods.rows[slots]]])

    def pods_on(self, index: int) -> list[Pod]:
        """One node's pods, as this view has them."""
        pods, (added, removed) = self._cluster.pods, self._what_if_slots
        return [
            pods.pods[slot]
            for slot in self._cluster.slots_on(self[index].name)
            if (slot not in removed if pods.resident[slot] else slot in added)
        ]

    def set_aside_from(self, node_name: str) -> Collection[Pod]:
        """The victims of a gang that is being tried out. They count nowhere, but in fact they still run."""
        return self._cluster.set_aside.get(node_name, {}).values()

    def evaluate(self, function: NodeFunction) -> Ints:
        if function.outdated:
            rows = (self._table.row_of.get(name, len(function.revisions)) for name in function.outdated)
            function.revisions[[row for row in rows if row < len(function.revisions)]] = 0
            function.outdated.clear()
        return self.remembered(function, function.compute_each)

    def remembered(self, memory: NodeMemory, compute: Callable[["NodeView"], Ints | int]) -> Ints:
        """What `compute` gives for this view, where each node's result depends only on that node and its pods."""
        size = self._cluster_size
        revisions = self._cluster.revisions if memory.follows_pods else self._cluster.node_revisions
        if len(memory.values) <= size:
            memory.values, memory.revisions = (with_room_for(a, size) for a in (memory.values, memory.revisions))
        if self._results is None:
            rows = self.rows[memory.revisions[self._rows] != revisions[self._rows]]
        else:
            outdated = memory.revisions[:size] != revisions[:size]
            rows = (outdated if self._rows is None else outdated & self._in_view[:size]).nonzero()[0]
        if len(rows):
            memory.values[rows] = compute(self.as_it_is if len(rows) == self._size else NodeView(self._cluster, rows))
            memory.revisions[rows] = revisions[rows]
        values = memory.values[:size].copy() if self._rows is None else memory.values[self._rows]
        if memory.follows_pods and (self._shared or self._trial):
            changed = np.zeros(size + 1, np.bool_)
            for pods in filter(None, (self._shared, self._trial)):
                changed[pods.rows] = True
            if (affected := self.pick(changed[:size])).any():
                values[affected] = compute(self.where(affected))
        return values

    def terms_matching(self, pod: Pod) -> list[AffinityTerm]:
        """The distinct affinity terms of the cluster's pods that match this pod. `Holding` counts who has them."""
        terms = self._cluster.pods.terms.matching(pod.namespace, pod.labels)
        if not terms:
            return terms
        namespace_labels = self._cluster.store(NAMESPACE).get(pod.namespace) or {}
        return [term for term in terms if term.matches(pod.namespace, namespace_labels, pod.labels)]

    @property
    def _in_view(self) -> Mask:
        """By the cluster's rows. An extra entry answers for NO_ROW."""

        def compute() -> Mask:
            in_view = np.zeros(self._cluster_size + 1, np.bool_)
            in_view[self.rows] = True
            return in_view

        return self.derived(("in view",), compute)

    @cached_property
    def _what_if_slots(self) -> tuple[set[int], set[int]]:
        added, removed = (set(pods.slots.tolist() if pods else ()) for pods in (self._shared, self._trial))
        return added, removed


def nominees_ahead_of(cluster: Cluster, pod: Pod) -> PodSet | None:
    """The other pods whose nominations hold room against this one."""
    if not cluster.nominees:
        return None
    slots = np.fromiter(cluster.nominees.values(), np.int64, len(cluster.nominees))
    table = cluster.pods
    ahead = (table.priorities[slots] >= pod.priority) & (table.rows[slots] != NO_ROW)
    return PodSet(cluster, slots[ahead & (slots != cluster.nominees.get(pod.uid, -1))]) or None
