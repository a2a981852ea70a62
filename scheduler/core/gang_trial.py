"""One gang's search, run in slices so that watches, binds and the Lease keep going."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np

from scheduler.cache.view import NodeView
from scheduler.core import gang_shapes as shapes
from scheduler.core.cycle import Parts
from scheduler.core.gang_gaps import Prospect, emptied, most_alike
from scheduler.core.gang_roster import Gang
from scheduler.core.gang_search import Search
from scheduler.core.queue import Entry
from scheduler.framework import GangTerms, Pod


class Trial:
    def __init__(self, parts: Parts, gang: Gang, terms: GangTerms, members: Sequence[Entry]) -> None:
        self.gang, self.terms, self.members = gang, terms, members
        self.needed, self.demand = gang.needs(terms), gang.demand(terms)
        self.has_started = self.needed < terms.min_members
        self.search = Search(parts, members, self.needed)
        self.started_at = parts.clock()
        self.stands = True  # until a change between two slices spoils it
        self.judged_at = parts.state.disturbances  # the draft takes account of so many
        self.prospect: Prospect | None = None
        self._state, self._profiles = parts.state, parts.profiles
        self._pods = [entry.pod for entry in members]  # each as it was at the start
        self._began_at = parts.state.disturbances, gang.revision
        self._progress = self._run()

    @property
    def missed_a_change(self) -> bool:
        return (self._state.disturbances, self.gang.revision) != self._began_at

    def waiting(self) -> Iterator[Entry]:
        return self.gang.still_waiting(self.members)

    def surplus(self, pods: Iterable[Pod]) -> dict[str, int]:
        """What the gang needs to start, beyond the requests of these members."""
        left = {} if self.has_started else dict(self.terms.min_resources)
        for pod in pods:
            for resource in left:
                left[resource] -= pod.charges.get(resource, 0)
        return {resource: amount for resource, amount in left.items() if amount > 0}

    def resume(self, terms: GangTerms | None) -> None:
        """Lays the draft, unless the gang has changed."""
        self.stands = (
            terms is not None
            and self.gang.demand(terms) == self.demand
            and all(map(self._is_unchanged, self.members, self._pods))
            and self.search.draft.lay(self.search.still_fits)
        )

    def advance(self, is_time_up: Callable[[], bool]) -> bool:
        """Says whether the trial is over."""
        return not (self.stands and any(is_time_up() for _ in self._progress))

    def summary(self) -> str:
        total = self.terms.min_members
        return f"gang fits {total - self.needed + self.search.most_placed} of {total}: {self.search.obstacle.message}"

    def _is_unchanged(self, entry: Entry, pod: Pod) -> bool:
        return self.gang.waiting.get(pod.uid) is entry and (entry.pod is pod or entry.pod.asks_the_same_as(pod))

    def _run(self) -> Iterator[None]:
        yield from self.search.run(list(self.gang.placed.values()))
        if not len(self.search.draft) and self.terms.hold_seconds > 0:
            yield from self._foresee()
        # A change on any node can spoil a step, as when a pod arrives that repels members from its zone.
        if self._state.disturbances != self.judged_at:
            self.judged_at = self._state.disturbances
            self.stands = yield from self.search.draft.replay(self.search.still_fits)

    def _foresee(self) -> Iterator[None]:
        """Finds its prospect, unless waiting for pods to end is seen to be of no use."""
        resources, most = self.search.resources, 0
        for alike in self.search.by_shape():
            pod = alike[0].pod
            most += min(len(alike), most_alike(self._profiles[pod.scheduler_name], pod, self._emptied(), resources))
            yield
        nodes, tie = self._emptied(), shapes.largest_tie(self._pods)
        if min(most, *shapes.most_that_fit(self._pods, nodes, resources, np.zeros(len(nodes), np.int64))) < self.needed:
            return
        if tie:
            by_domain = shapes.most_that_fit(tie.followers, nodes, resources, nodes.label_codes(tie.topology_key))
            if by_domain[1:].max(initial=0) < len(tie.followers) - (len(self.members) - self.needed):
                return
        nodes = nodes.where(~nodes.cordoned)
        if all(shapes.free(nodes, name).sum(dtype=np.float64) >= amount for name, amount in self.surplus(()).items()):
            self.prospect = Prospect(resources, tie.topology_key if tie else "")

    def _emptied(self) -> NodeView:
        return emptied(self._state, self.gang, NodeView(self._state.cluster))
