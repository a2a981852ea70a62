"""One gang's search, run in slices so that watches, binds and the Lease keep going."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from scheduler.core.cycle import Parts
from scheduler.core.gang_roster import Gang
from scheduler.core.gang_search import Search
from scheduler.core.queue import Entry
from scheduler.framework import GangTerms, Pod


class Trial:
    def __init__(self, parts: Parts, gang: Gang, terms: GangTerms, members: Sequence[Entry]) -> None:
        self.gang, self.terms, self.members = gang, terms, members
        self.needed = gang.needs(terms)
        self.has_started = self.needed < terms.min_members
        self.search = Search(parts, members, self.needed)
        self.started_at = parts.clock()
        self.stands = True  # until a change between two slices spoils it
        self.judged_at = parts.state.disturbances  # the draft takes account of so many
        self._state = parts.state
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
            and self.gang.needs(terms) == self.needed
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
        # A change on any node can spoil a step, as when a pod arrives that repels members from its zone.
        if self._state.disturbances != self.judged_at:
            self.judged_at = self._state.disturbances
            self.stands = yield from self.search.draft.replay(self.search.still_fits)
