"""Counts across nodes, given to each node of a view as its own trial would leave them."""

import numpy as np

from scheduler.cache.columns import Ints, Mask
from scheduler.cache.tallies import Tally
from scheduler.cache.view import NodeView


class Domains:
    """A tally summed over the nodes that share a value of a topology label.

    Only nodes with the label take part, and of those only the ones in `among`, a mask over `nodes.cluster`.
    """

    def __init__(self, nodes: NodeView, key: str, tally: Tally, *, among: Mask | None = None) -> None:
        cluster = nodes.cluster
        codes = cluster.label_codes(key)
        self._counted_codes = codes if among is None else codes * among
        self._sums = np.bincount(self._counted_codes, cluster.count(tally), codes.max(initial=0) + 1).astype(np.int64)
        self._sums[0] = 0
        own_codes = nodes.pick(codes)
        self._takes_part: Mask = nodes.pick(self._counted_codes) != 0
        taken = nodes.taken(tally)
        self._taken = taken if isinstance(taken, int) else taken * self._takes_part
        self.labelled: Mask = own_codes != 0
        self.counts: Ints = self._sums[own_codes] - self._taken
        """The count in each node's domain, and 0 for a node without the label."""

    @property
    def total(self) -> Ints | int:
        """The count over all domains."""
        return int(self._sums.sum()) - self._taken

    def minimum(self, min_domains: int = 1) -> Ints | int:
        """The count of the emptiest domain, or 0 where there are fewer than `min_domains`."""
        exists = np.zeros(len(self._sums), np.bool_)
        exists[self._counted_codes] = True
        exists[0] = False
        if np.count_nonzero(exists) < min_domains:
            return 0
        least = int(self._sums[exists].min())
        if isinstance(self._taken, int):
            return least
        # A trial only lowers its own domain, so that is the one other candidate for the minimum.
        return np.where(self._takes_part, np.minimum(self.counts, least), least)


def cluster_total(nodes: NodeView, tally: Tally) -> Ints | int:
    """The tally over every node of the cluster."""
    return int(nodes.cluster.count(tally).sum()) - nodes.taken(tally)
