"""Counts across nodes, given to each node of a view as its own trial would leave them."""

import numpy as np

from scheduler.cache.columns import Ints, Mask, highest
from scheduler.cache.tallies import Tally
from scheduler.cache.view import NodeView


class Domains:
    """A tally summed over the nodes that share a value of a topology label.

    Only nodes with the label take part, and of those only the ones in `among`, a mask over `nodes.cluster`.
    """

    def __init__(self, nodes: NodeView, key: str, tally: Tally, *, among: Mask | None = None) -> None:
        cluster = nodes.cluster
        codes = cluster.label_codes(key)
        self._everywhere = among is None or np.count_nonzero(among) == len(among)
        self._cluster, self._key = cluster, key
        self._counted_codes = counted = codes if among is None or self._everywhere else codes * among
        self._sums = np.zeros(highest(codes) + 1 if len(codes) else 1, np.int64)
        np.add.at(self._sums, counted, cluster.count(tally))
        self._sums[0] = 0
        self._own_codes = nodes.label_codes(key)
        self._taken = nodes.taken(tally)
        self.counts: Ints = self._sums[self._own_codes]
        """The count in each node's domain, and 0 for a node without the label."""
        if not isinstance(self._taken, int):
            self._takes_part: Mask = nodes.pick(counted) != 0
            self._taken = self._taken * self._takes_part
            self.counts -= self._taken

    @property
    def labelled(self) -> Mask:
        return np.not_equal(self._own_codes, 0)

    @property
    def total(self) -> Ints | int:
        """The count over all domains."""
        return int(self._sums.sum()) - self._taken

    def minimum(self, min_domains: int = 1) -> Ints | int:
        """The count of the emptiest domain, or 0 where there are fewer than `min_domains`."""
        exists = self._cluster.derived((Domains, self._key), self._existing) if self._everywhere else self._existing()
        if np.count_nonzero(exists) < min_domains:
            return 0
        least = int(self._sums[exists].min())
        if isinstance(self._taken, int):
            return least
        # A trial only lowers its own domain, so that is the one other candidate for the minimum.
        return np.where(self._takes_part, np.minimum(self.counts, least), least)

    def _existing(self) -> Mask:
        exists = np.zeros(len(self._sums), np.bool_)
        exists[self._counted_codes] = True
        exists[0] = False
        return exists


def cluster_total(nodes: NodeView, tally: Tally) -> Ints | int:
    """The tally over every node of the cluster."""
    return int(nodes.cluster.count(tally).sum()) - nodes.taken(tally)
