"""Things that only some nodes can reach, in columns, so that every node finds its smallest one in a few array steps.

Thousands of local volumes have thousands of node selectors, but these differ only in their values. So each term is
split into a *layer*, the label keys that it looks up, and *cells*, the values that it accepts for them. A node is in
one cell of each layer, and the work is done once for each layer instead of once for each selector.
"""

from array import array
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from itertools import product
from typing import Generic, NamedTuple, TypeVar
from zlib import crc32

import numpy as np

from scheduler.framework import (
    Ints,
    Mask,
    Node,
    NodeFunction,
    NodeSelector,
    NodeSelectorTerm,
    NodeView,
    Pod,
    match_term,
)

K = TypeVar("K", bound=Hashable)
Cell = tuple[str | None, ...]

NONE = 2**62  # the rank of no item, which is after all others
_NODE_NAME = ""  # in place of a label key
_SLACK = 64


class Item(NamedTuple):
    size: int
    nodes: NodeSelector | None  # None stands for all
    features: Collection[Hashable] = ()


class _Layer:
    def __init__(self, keys: tuple[str, ...], rest: NodeSelectorTerm | None) -> None:
        self._keys = keys
        self._rest = rest
        self._node_cells = NodeFunction(self._cell_of)
        self.cell_ids: dict[Cell, int] = {}
        # An entry for each cell of each item.
        self.slots, self.cells = array("q"), array("q")

    def add(self, slot: int, cell: Cell) -> None:
        self.slots.append(slot)
        self.cells.append(self.cell_ids.setdefault(cell, len(self.cell_ids)))

    def first(self, nodes: NodeView, ranks: Ints, taken: Sequence[Ints]) -> Ints:
        """The least rank in each node's cell that the node has not taken."""
        node_cells = nodes.as_it_is.evaluate(self._node_cells)
        cells, ranks = np.array(self.cells), ranks[np.array(self.slots)]
        found = np.full(len(nodes), NONE)
        seeking = np.ones(len(nodes), np.bool_) if self._rest is None else match_term(nodes, self._rest)
        while True:
            least = np.full(len(self.cell_ids), NONE)
            np.minimum.at(least, cells, ranks)
            found = np.where(seeking, least[node_cells], found)
            seeking &= found != NONE
            if not taken or not (seeking := seeking & np.equal(taken, found).any(axis=0)).any():
                return found
            ranks = np.where(ranks == least[cells], NONE, ranks)

    def _cell_of(self, node: Node, pods: Collection[Pod]) -> int:
        cell = tuple(node.name if key == _NODE_NAME else node.labels.get(key) for key in self._keys)
        return self.cell_ids.setdefault(cell, len(self.cell_ids))


class Catalog(Generic[K]):
    """Masks have an entry for each slot, and ranks order the slots by size. Both are good until the next change."""

    def __init__(self) -> None:
        self._items: dict[K, Item] = {}
        self._withheld: set[K] = set()
        self._ranks: tuple[Ints, Ints]
        self._rebuild()

    def __len__(self) -> int:
        return len(self._items)

    def put(self, key: K, item: Item | None, *, withheld: bool = False) -> None:
        """Adds, replaces or (None) removes an item. One that is withheld is on offer to no one."""
        (self._withheld.add if item and withheld else self._withheld.discard)(key)
        if self._items.get(key) != item:
            if self._items.pop(key, None):
                self._on_offer[self._slot_of.pop(key)] = False
            if item:
                self._items[key] = item
                self._append(key, item)
        elif item:
            self._on_offer[self._slot_of[key]] = not withheld
        if len(self._keys) > 2 * len(self._items) + _SLACK:
            self._rebuild()

    def at_least(self, size: int) -> Mask:
        """The items on offer that are large enough."""
        return np.array(self._on_offer, np.bool_) & (np.array(self._sizes) >= size)

    def having(self, *features: Hashable) -> Mask:
        """The items with any of the features."""
        mask = np.zeros(len(self._keys), np.bool_)
        for feature in features:
            if feature in self._slots_with:
                mask[np.array(self._slots_with[feature])] = True
        return mask

    def slots(self, keys: Iterable[K]) -> list[int]:
        return [self._slot_of[key] for key in keys if key in self._slot_of]

    def smallest(self, nodes: NodeView, among: Mask, taken: Sequence[Ints] = ()) -> Ints:
        """The rank of each node's smallest item, or NONE. A node passes over what it got in the `taken` answers."""
        ranks = np.where(among, self._ranking()[0], NONE)
        found = np.full(len(nodes), NONE)
        for layer in self._layers.values():
            found = np.minimum(found, layer.first(nodes, ranks, taken))
        return found

    def key_at(self, rank: int) -> K:
        return self._keys[int(self._ranking()[1][rank])]

    def tidy(self, node_count: int) -> None:
        """Drops the cells of nodes that have left, once they outnumber the rest."""
        if any(len(each.cell_ids) > len(each.cells) + 2 * node_count + _SLACK for each in self._layers.values()):
            self._rebuild()

    def _ranking(self) -> tuple[Ints, Ints]:
        """Each slot's rank and each rank's slot. Ties are broken by key, so the order of arrival changes nothing."""
        if len(self._ranks[0]) != len(self._keys):
            slots = np.lexsort((np.array(self._key_hashes), np.array(self._sizes)))
            ranks = np.empty_like(slots)
            ranks[slots] = np.arange(len(slots))
            self._ranks = ranks, slots
        return self._ranks

    def _append(self, key: K, item: Item) -> None:
        slot = self._slot_of[key] = len(self._keys)
        self._keys.append(key)
        self._key_hashes.append(crc32(repr(key).encode()))
        self._sizes.append(item.size)
        self._on_offer.append(key not in self._withheld)
        for feature in item.features:
            self._slots_with.setdefault(feature, array("q")).append(slot)
        for keys, rest, cell in _split(item.nodes):
            if (keys, rest) not in self._layers:
                self._layers[keys, rest] = _Layer(keys, rest)
            self._layers[keys, rest].add(slot, cell)

    def _rebuild(self) -> None:
        """Slots are never reused. They are dealt afresh when most of them are dead."""
        self._keys: list[K] = []
        self._slot_of: dict[K, int] = {}
        self._key_hashes, self._sizes, self._on_offer = array("q"), array("q"), array("b")
        self._slots_with: dict[Hashable, array[int]] = {}
        self._layers: dict[tuple[tuple[str, ...], NodeSelectorTerm | None], _Layer] = {}
        self._ranks = np.zeros(0, np.int64), np.zeros(0, np.int64)
        for key, item in self._items.items():
            self._append(key, item)


def _split(selector: NodeSelector | None) -> Iterator[tuple[tuple[str, ...], NodeSelectorTerm | None, Cell]]:
    """For each cell of each term: the keys looked up, what remains of the term, and the cell."""
    if selector is None:
        yield (), None, ()
        return
    for term in selector.node_selector_terms:
        if not term.is_usable:
            continue
        lookups = [(_NODE_NAME, each.values) for each in term.match_fields if each.operator == "In"]
        fields = [each for each in term.match_fields if each.operator != "In"]
        expressions = []
        for each in term.match_expressions:
            # Only one lookup of a term may have several values, or the cells would multiply.
            if each.operator == "In" and (len(each.values) == 1 or all(len(values) == 1 for _, values in lookups)):
                lookups.append((each.key, each.values))
            else:
                expressions.append(each)
        rest = None
        if fields or expressions:
            rest = NodeSelectorTerm.model_validate({"matchExpressions": expressions, "matchFields": fields})
        for cell in product(*(values for _, values in lookups)):
            yield tuple(key for key, _ in lookups), rest, cell
