"""The nodes' own columns. Rows have no gaps: the last node moves into the row of one that leaves."""

from hashlib import blake2b

import numpy as np

from scheduler.cache.columns import Codes, Ints, Ledger, Mask, with_room_for
from scheduler.model.node import Node
from scheduler.model.taints import Taint


class NodeTable:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.row_of: dict[str, int] = {}
        self.allocatable: Ledger[str] = Ledger()
        self.image_bytes: Ledger[str] = Ledger()
        self.taints: Codes[tuple[Taint, ...]] = Codes(())
        self.cordoned: Mask = np.zeros(0, np.bool_)
        self.name_hashes: Ints = np.zeros(0, np.int64)
        self._labels: dict[str, Codes[str | None]] = {}
        self._labels_read: set[str] = set()

    def __len__(self) -> int:
        return len(self.nodes)

    def label(self, key: str) -> Codes[str | None]:
        """Built when a pod first asks about the key, and kept up to date until a sweep finds it unused."""
        self._labels_read.add(key)
        if key not in self._labels:
            self._labels[key] = Codes(None, (node.labels.get(key) for node in self.nodes))
        return self._labels[key]

    def sweep(self) -> None:
        self._labels = {key: self._labels[key] for key in self._labels_read}
        self._labels_read = set()

    def set(self, node: Node) -> None:
        row = self.row_of.get(node.name)
        if row is None:
            row = len(self.nodes)
            self.nodes.append(node)
        else:
            self._clear(row)
        self._fill(row, node)

    def remove(self, name: str) -> None:
        row, last = self.row_of[name], self.nodes[-1]
        self._clear(row)
        if last.name != name:
            self._clear(len(self.nodes) - 1)
            self._fill(row, last)
        self.nodes.pop()

    def _fill(self, row: int, node: Node) -> None:
        self.nodes[row] = node
        self.row_of[node.name] = row
        self.allocatable.post(row, node.allocatable, +1)
        self.image_bytes.post(row, node.image_bytes, +1)
        self.taints.set(row, node.taints)
        for key, codes in self._labels.items():
            codes.set(row, node.labels.get(key))
        self.cordoned = with_room_for(self.cordoned, row)
        self.cordoned[row] = node.cordoned
        self.name_hashes = with_room_for(self.name_hashes, row)
        self.name_hashes[row] = int.from_bytes(blake2b(node.name.encode(), digest_size=8).digest(), signed=True)

    def _clear(self, row: int) -> None:
        node = self.nodes[row]
        del self.row_of[node.name]
        self.allocatable.post(row, node.allocatable, -1)
        self.image_bytes.post(row, node.image_bytes, -1)
        self.taints.set(row, ())
        for codes in self._labels.values():
            codes.set(row, None)
