"""Places for some of a gang's members, tried out on the cache itself.

While a draft is laid, its members count on their nodes and have reserved what they need, its victims are gone, and
the members' own nominations hold nothing. So each member is judged as if those before it were bound, volumes
included. A draft is lifted before anything else runs, and neither laying nor lifting wakes anyone.
"""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass, field

from scheduler.cache.changes import Change
from scheduler.core.profile import Profile
from scheduler.core.queue import Entry
from scheduler.core.state import Placement, State
from scheduler.framework import Pod, Proposal

# A draft of up to so many steps is judged again with no pause, in which a change could go unseen.
STEPS_AT_ONCE = 256


@dataclass(slots=True, eq=False)
class Step:
    entry: Entry
    profile: Profile
    node_name: str
    proposal: Proposal | None = None
    victims: dict[str, Pod] = field(default_factory=dict)  # by UID, those of the proposal's that have to go

    @property
    def waits(self) -> bool:
        """For its victims, or for what earlier ones have left behind."""
        return bool(self.victims or (self.proposal and not self.proposal.victims))


class Draft:
    def __init__(self, state: State, members: Sequence[Entry]) -> None:
        self.steps: dict[str, Step] = {}  # by the member's UID, in the order taken
        self._state = state
        self._cluster = state.cluster
        self._members = members
        self._nominees: Mapping[str, Pod] = {}
        self._lifted: list[Step] = []
        self._revisions: Mapping[str, int | None] = {}

    def __len__(self) -> int:
        return len(self.steps)

    def __contains__(self, entry: Entry) -> bool:
        return entry.pod.uid in self.steps

    def add(self, step: Step) -> str | None:
        """Or says why Reserve refuses."""
        pod = step.entry.pod
        self._cluster.set_resident(pod._replace(node_name=step.node_name))
        self.steps[pod.uid] = step
        for uid in list(step.victims):
            self.take_out(step, uid)
        refusal: str | None = ""
        try:
            refusal = step.profile.run_reserve(pod, step.node_name)
        finally:
            if refusal is not None:
                self._undo_last()
        return refusal

    def take_out(self, step: Step, uid: str) -> None:
        """Makes a pod one of the step's victims, unless it has gone of itself."""
        if victim := self._cluster.resident(uid):
            step.victims[uid] = victim
            self._cluster.remove_resident(uid)
            self._cluster.set_aside.setdefault(victim.node_name, {})[uid] = victim
        else:
            step.victims.pop(uid, None)

    def put_back(self, step: Step, uid: str) -> None:
        self._restore(step.victims.pop(uid))

    def clear(self) -> None:
        while self.steps:
            self._undo_last()

    def lift(self) -> None:
        """Leaves the cache as it was, and remembers the steps for `lay`."""
        self._lifted = list(self.steps.values())
        self.clear()
        self._restore_nominees()
        self._revisions = {step.node_name: self._revision(step.node_name) for step in self._lifted}

    def changed_nodes(self) -> set[str]:
        """Those of its nodes that have changed since it was lifted."""
        return {name for name, revision in self._revisions.items() if self._revision(name) != revision}

    def lay(self, fits: Callable[[Step], bool]) -> bool:
        """Says whether the steps whose nodes have changed since it was lifted still stand."""
        cluster = self._cluster
        self._nominees = {pod.uid: pod for entry in self._members if (pod := cluster.nominee(entry.pod.uid))}
        changed = self.changed_nodes()
        for uid in self._nominees:
            cluster.remove_nominee(uid)
        doubtful = []
        for step in self._lifted:
            if self.add(step) is not None:
                return False
            if step.node_name in changed and not fits(step):
                doubtful.append(step)
        return all(map(fits, doubtful))  # a step can rest on a later one's victims

    def replay(self, fits: Callable[[Step], bool]) -> Generator[None, None, bool]:
        """Takes a laid draft's steps again, and says whether they all still stand."""
        steps, doubtful = list(self.steps.values()), []
        self.clear()
        for step in steps:
            if self.add(step) is not None:
                return False
            if not fits(step):
                doubtful.append(step)
            if len(steps) > STEPS_AT_ONCE:
                yield
        return (yield from self.all_fit(doubtful, fits))

    def all_fit(self, steps: Sequence[Step], fits: Callable[[Step], bool]) -> Generator[None, None, bool]:
        for step in steps:
            if not fits(step):
                return False
            if len(self.steps) > STEPS_AT_ONCE:
                yield
        return True

    def assume(self, started_at: float) -> list[Placement]:
        """Turns a laid draft without victims into decisions, and leaves it empty."""
        steps, self.steps = self.steps, {}
        left_a_node = any(uid in steps and steps[uid].node_name != pod.node_name for uid, pod in self._nominees.items())
        self._restore_nominees()
        placements = [self._state.assume(s.entry, s.profile, s.node_name, started_at) for s in steps.values()]
        self._state.queue.wake(Change.POD_ADDED | Change.POD_REMOVED if left_a_node else Change.POD_ADDED)
        return placements

    def _undo_last(self) -> None:
        uid, step = self.steps.popitem()
        step.profile.run_unreserve(step.entry.pod, step.node_name)
        self._cluster.remove_resident(uid)
        for victim in step.victims.values():
            self._restore(victim)

    def _restore(self, victim: Pod) -> None:
        set_aside = self._cluster.set_aside
        del set_aside[victim.node_name][victim.uid]
        if not set_aside[victim.node_name]:
            del set_aside[victim.node_name]
        self._cluster.set_resident(victim)

    def _restore_nominees(self) -> None:
        for uid, pod in self._nominees.items():
            if uid not in self._cluster.residents:
                self._cluster.set_nominee(pod, pod.node_name)
        self._nominees = {}

    def _revision(self, node_name: str) -> int | None:
        row = self._cluster.nodes.row_of.get(node_name)
        return None if row is None else int(self._cluster.revisions[row])
