"""The cache's one writer: every update goes through here, and answers with what it changed.

A pod counts on its node's row while that node exists. It outlives the Node object, and counts again if that returns.
"""

from collections.abc import Collection, Hashable
from itertools import count
from typing import Any, TypeVar

import numpy as np

from scheduler.cache.changes import Change, node_change, pod_change
from scheduler.cache.columns import Ints, Ledger, with_room_for
from scheduler.cache.match_counts import MatchCounts
from scheduler.cache.node_table import NodeTable
from scheduler.cache.pod_table import NO_ROW, PodTable
from scheduler.cache.store import Store
from scheduler.model.kinds import Kind
from scheduler.model.node import Node
from scheduler.model.pod import Pod

T = TypeVar("T")


class Cluster:
    def __init__(self) -> None:
        self.nodes = NodeTable()
        self.pods = PodTable()
        self.charged: Ledger[Hashable] = Ledger()
        self.matches = MatchCounts(self.pods)
        self.residents: dict[str, int] = {}  # slots by UID
        self.nominees: dict[str, int] = {}
        self.set_aside: dict[str, dict[str, Pod]] = {}  # by node and UID, the residents that a gang's draft took out
        # A row gets a new revision, never seen on any row, whenever its node or one of its residents changes.
        self.revisions: Ints = np.zeros(0, np.int64)
        self.node_revisions: Ints = np.zeros(0, np.int64)  # the same for the node alone
        self.version = 0  # grows with every change to a node, a pod or a store
        self._next_revision = count(1)
        self._slots_on: dict[str, set[int]] = {}
        self._stores: dict[Kind[Any], Store[Any]] = {}

    def store(self, kind: Kind[T]) -> Store[T]:
        if kind not in self._stores:
            self._stores[kind] = Store()
            self._stores[kind].subscribe(self._count_change)
        return self._stores[kind]

    def resident(self, uid: str) -> Pod | None:
        return self.pods.pods[self.residents[uid]] if uid in self.residents else None

    def nominee(self, uid: str) -> Pod | None:
        return self.pods.pods[self.nominees[uid]] if uid in self.nominees else None

    def slots_on(self, node_name: str) -> Collection[int]:
        """The node's residents and nominees."""
        return self._slots_on.get(node_name, ())

    def set_node(self, node: Node) -> Change:
        row = self.nodes.row_of.get(node.name)
        change = Change.NODE_ADDED if row is None else node_change(self.nodes.nodes[row], node)
        if change:
            self._count_change()
            self.nodes.set(node)
            self._revise_node(node.name)
        if row is None:
            self._post_all(node.name, +1)
        return change

    def remove_node(self, name: str) -> Change:
        if name not in self.nodes.row_of:
            return Change.NONE
        self._count_change()
        moved = self.nodes.nodes[-1].name
        for leaving_its_row in {name, moved}:
            self._post_all(leaving_its_row, -1)
        self.nodes.remove(name)
        if moved != name:
            self._revise_node(moved)
            self._post_all(moved, +1)
        return (Change.NODE_REMOVED | Change.POD_REMOVED) if name in self._slots_on else Change.NODE_REMOVED

    def set_resident(self, pod: Pod) -> Change:
        """Counts a bound or assumed pod on `pod.node_name`. That ends its nomination."""
        if pod.uid in self.nominees:
            return self.remove_nominee(pod.uid) | self._set(self.residents, pod)
        return self._set(self.residents, pod)

    def remove_resident(self, uid: str) -> Change:
        return self._remove(self.residents, uid)

    def set_nominee(self, pod: Pod, node_name: str) -> Change:
        return self._set(self.nominees, pod._replace(node_name=node_name))

    def remove_nominee(self, uid: str) -> Change:
        return self._remove(self.nominees, uid)

    def sweep(self) -> None:
        """Frees what was built on demand and has not been read since the last sweep."""
        self._count_change()
        self.nodes.sweep()
        self.pods.sweep()
        self.matches.sweep()

    def _count_change(self, *_: object) -> None:
        self.version += 1

    def _set(self, slots: dict[str, int], pod: Pod) -> Change:
        self._count_change()
        slot = slots.get(pod.uid)
        change = Change.POD_ADDED if slot is None else pod_change(self.pods.pods[slot], pod)
        if slot is not None and change in Change.POD_STATUS:
            if change and self.pods.rows[slot] != NO_ROW:
                self._revise(int(self.pods.rows[slot]))
            self.pods.refresh(slot, pod)
            return change
        if slot is not None:
            self._remove(slots, pod.uid)
        slot = slots[pod.uid] = self.pods.add(pod, resident=slots is self.residents)
        self._slots_on.setdefault(pod.node_name, set()).add(slot)
        self._post(slot, +1)
        return change

    def _remove(self, slots: dict[str, int], uid: str) -> Change:
        slot = slots.pop(uid, None)
        if slot is None:
            return Change.NONE
        self._count_change()
        self._post(slot, -1)
        node_name = self.pods.pods[slot].node_name
        self._slots_on[node_name].remove(slot)
        if not self._slots_on[node_name]:
            del self._slots_on[node_name]
        self.pods.remove(slot)
        return Change.POD_REMOVED

    def _post_all(self, node_name: str, sign: int) -> None:
        for slot in self.slots_on(node_name):
            self._post(slot, sign)

    def _post(self, slot: int, sign: int) -> None:
        pod = self.pods.pods[slot]
        row = self.nodes.row_of.get(pod.node_name)
        if row is None:
            return
        self.pods.rows[slot] = row if sign > 0 else NO_ROW
        if self.pods.resident[slot]:
            self.charged.post(row, pod.charges, sign)
            self.matches.post(slot, row, sign)
            self._revise(row)

    def _revise_node(self, name: str) -> None:
        row = self.nodes.row_of[name]
        self._revise(row)
        self.node_revisions = with_room_for(self.node_revisions, row)
        self.node_revisions[row] = self.revisions[row]

    def _revise(self, row: int) -> None:
        self.revisions = with_room_for(self.revisions, row)
        self.revisions[row] = next(self._next_revision)
