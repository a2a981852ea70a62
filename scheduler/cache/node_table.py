"""The nodes' own columns. Rows have no gaps: the last node moves into the row of one that leaves."""

from collections import Counter
from collections.abc import Mapping
from hashlib import blake2b

import numpy as np

from scheduler.cache.columns import Codes, Ints, Ledger, Mask, Sums, with_room_for
from scheduler.cache.derived import Derived
from scheduler.model.node import Node
from scheduler.model.taints import Taint


class NodeTable:
    def __init__(self) -> None:
        self.nodes: list[Node] = []
        self.row_of: dict[str, int] = {}
        self.allocatable: Ledger[str] = Ledger()
        self.image_holders: Counter[str] = Counter()
        self.taints: Codes[tuple[Taint, ...]] = Codes(())
        self.cordoned: Mask = np.zeros(0, np.bool_)
        self.name_hashes: Ints = np.zeros(0, np.int64)
        self.derived = Derived()
        self._images: dict[str, Sums] = {}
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

    def image_bytes(self, image: str) -> Sums:
        """Built when a pod first asks, and kept until the next sweep: nodes list far more images than pods wait for."""
        if image not in self._images:
            sums = self._images[image] = Sums()
            if image in self.image_holders:
                sizes = [node.image_bytes.get(image) for node in self.nodes]
                sums.by_row = {row: size for row, size in enumerate(sizes) if size}
        return self._images[image]

    def sweep(self) -> None:
        self._labels = {key: self._labels[key] for key in self._labels_read}
        self._labels_read = set()
        self._images.clear()
        self.derived.clear()

    def set(self, node: Node) -> None:
        self.derived.clear()
        row = self.row_of.get(node.name)
        if row is None:
            row = len(self.nodes)
            self.nodes.append(node)
            self.image_holders.update(node.image_bytes.keys())
        else:
            self._recount_images(self.nodes[row].image_bytes, node.image_bytes)
            self._clear(row)
        self._fill(row, node)

    def remove(self, name: str) -> None:
        self.derived.clear()
        row, last = self.row_of[name], self.nodes[-1]
        self._recount_images(self.nodes[row].image_bytes, {})
        self._clear(row)
        if last.name != name:
            self._clear(len(self.nodes) - 1)
            self._fill(row, last)
        self.nodes.pop()

    def _recount_images(self, old: Mapping[str, int], new: Mapping[str, int]) -> None:
        self.image_holders.update(new.keys() - old.keys())
        for image in old.keys() - new.keys():
            self.image_holders[image] -= 1
            if not self.image_holders[image]:
                del self.image_holders[image]

    def _post_images(self, row: int, node: Node, sign: int) -> None:
        for image in self._images.keys() & node.image_bytes.keys():
            self._images[image].add(row, sign * node.image_bytes[image])

    def _fill(self, row: int, node: Node) -> None:
        self.nodes[row] = node
        self.row_of[node.name] = row
        self.allocatable.post(row, node.allocatable, +1)
        self._post_images(row, node, +1)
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
        self._post_images(row, node, -1)
        self.taints.set(row, ())
        for codes in self._labels.values():
            codes.set(row, None)
