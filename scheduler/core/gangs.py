"""Decides a gang as one: room for as many members as it needs, or for none.

Whichever member the queue offers takes the others along, so a gang costs one trial however many members wake. A gang
that has enough members placed is no concern of this module: the rest go through the cycle like any pod.

A long trial is run in slices, so that watches, binds and the Lease keep going. No other pod is decided in between.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from typing import NamedTuple

from scheduler.cache.view import NodeView
from scheduler.core.cycle import FollowUp, Parts
from scheduler.core.gang_evictions import Evictions
from scheduler.core.gang_holds import Ticket
from scheduler.core.gang_roster import Gang
from scheduler.core.gang_search import Search, met_an_error
from scheduler.core.outcomes import SCHEDULER_ERROR, UNSCHEDULABLE
from scheduler.core.profile import PluginError
from scheduler.core.queue import Entry
from scheduler.core.state import Placement
from scheduler.framework import GangPlugin, GangTerms, Plugin, Proposal, Remedy
from scheduler.model.pod import Condition, Pod

# The reason for a wait that no new node could end, so that autoscalers leave it alone.
WAITING_FOR_GANG = "WaitingForGang"
SLICE_SECONDS = 0.25
# After a trial in vain, a gang rests for this many times as long, so that it can't keep other pods waiting.
REST_FACTOR = 4
# Many such gangs would fill each other's rests, so they also take turns, each this many times as long as its trial.
TURN_FACTOR = 2
# Members arrive one by one. They are told what they wait for once none has come for a while, or at the latest then.
QUIET_SECONDS = 1
PATIENCE_SECONDS = 10


class _Trial(NamedTuple):
    gang: Gang
    terms: GangTerms
    needed: int
    members: Mapping[Entry, Pod]  # each as it was at the start
    search: Search
    progress: Iterator[None]
    started_at: float
    disturbances: int
    revision: int


class Gangs:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._profiles, self._state, self._holds, self._outcomes, self._metrics, self._clock, _ = parts
        profiles, state = parts.profiles, parts.state
        self.plugin = next((profile.gang for profile in profiles.values() if profile.gang), None)
        self._queue = state.queue
        self._evictions = Evictions(state)
        self._trial: _Trial | None = None
        self._last_turn_at = -math.inf
        if self.plugin:
            state.roster.label = self.plugin.label
            state.roster.profiles = frozenset(name for name, profile in profiles.items() if profile.gang)
            self.plugin.subscribe(state.roster.note_terms)

    @property
    def _plugin(self) -> GangPlugin:
        assert self.plugin, "without one, the roster has no gangs"
        return self.plugin

    @property
    def deciding(self) -> bool:
        """Whether a trial is under way, for `proceed` to go on with."""
        return self._trial is not None

    def take(self, entry: Entry) -> bool:
        """Deals with a pod that is in flight, or starts its gang's trial. False if it is to be tried on its own."""
        gang = self._state.roster.gang_of.get(entry.pod.uid)
        if gang is None:
            return False
        if not self._is_ready(entry):
            if entry.status.condition:  # it may have been woken for them all
                self._state.roster.wake(gang)
            return False
        terms = self._terms(gang)
        if isinstance(terms, Condition):
            self._wait(gang, entry, terms)
            return True
        needed = _needed(gang, terms)
        if needed <= 0:
            self._disband(gang)
            if met_an_error(entry):  # it has kept its room until now, and may do better elsewhere
                self._state.set_status(entry, entry.status._replace(nominated_node=""))
            return False
        members = self._ready(gang) if len(gang.waiting) >= needed else None
        if members is None or len(members) < needed:
            self._wait(gang, entry, terms)
        elif (until := self._not_before(gang, members)) > self._clock():
            for member in members:
                self._queue.postpone(member, until)
        elif (seconds := gang.turn_at - self._clock()) > 0 and not any(each.status.nominated_node for each in members):
            self._park(members, set(), seconds)  # room that it comes to hold meanwhile ends this wait
        else:
            self._begin(gang, terms, needed, members)
        return True

    def proceed(self) -> Sequence[Placement | FollowUp]:
        """Runs a slice of the trial, and returns its decisions if that ends it."""
        if (trial := self._trial) is None:
            return ()
        self._trial, draft = None, trial.search.draft
        try:
            if self._resume(trial):
                ends = self._clock() + SLICE_SECONDS
                for _ in trial.progress:
                    if self._clock() > ends:
                        self._trial = trial
                        return ()
                if self._confirm(trial):
                    return self._conclude(trial)
            self._start_over(trial)
            return ()
        except PluginError as error:
            draft.lift()
            self._fail_members(trial.members, Condition(SCHEDULER_ERROR, str(error)), trial.started_at)
            for entry in trial.members:
                self._queue.retry(entry)
            return ()
        finally:
            draft.lift()

    # Before a trial

    def _terms(self, gang: Gang) -> GangTerms | Condition:
        try:
            terms = self._plugin.terms(gang.key)
        except Exception as error:
            return Condition(SCHEDULER_ERROR, str(PluginError("Gang", self._plugin, error)))
        return Condition(WAITING_FOR_GANG, terms) if isinstance(terms, str) else terms

    def _is_ready(self, entry: Entry) -> bool:
        with suppress(PluginError):  # the pod's own attempt reports it
            return self._profiles[entry.pod.scheduler_name].gate(entry.pod) is None
        return False

    def _ready(self, gang: Gang) -> list[Entry]:
        members = [entry for entry in gang.waiting.values() if self._is_ready(entry)]
        return sorted(members, key=lambda entry: (-entry.pod.priority, entry.pod.created, entry.pod.name))

    def _not_before(self, gang: Gang, members: Sequence[Entry]) -> float:
        """A member that failed serves its whole backoff, whoever else wakes."""
        backoffs = (entry.backoff_ends for entry in members if self._queue.is_postponed(entry))
        return min(max(gang.rests_until, max(backoffs, default=-math.inf)), self._holds.deadline(gang))

    def _wait(self, gang: Gang, popped: Entry, cause: GangTerms | Condition) -> None:
        """For a gang that can't be tried: its terms, if it has too few members for them."""
        now, gang.stalled = self._clock(), True
        self._holds.leave(gang)
        if popped.added_at > gang.changed_at:  # its gate has been lifted, which is an arrival too
            self._state.roster.stir(gang, has_newcomer=True)
        due = min(gang.changed_at + QUIET_SECONDS, gang.unreported_since + PATIENCE_SECONDS)
        if now < due:
            if self._state.cluster.nominees:
                self._drop_nominations(list(gang.waiting.values()))
            self._queue.park(popped, (), alarm_seconds=max(due - now, 0.001))
            return
        members = self._ready(gang)
        if isinstance(cause, GangTerms):
            count = cause.min_members - _needed(gang, cause) + len(members)
            message = f"gang {gang.name} has {count} of the {cause.min_members} members that it needs"
            cause = Condition(WAITING_FOR_GANG, message)
        gang.reported_at = now
        self._fail_members([entry for entry in members if entry.status != (cause, "")], cause, now)
        self._park(members, set(), PATIENCE_SECONDS if cause.reason == SCHEDULER_ERROR else None)

    def _disband(self, gang: Gang) -> None:
        """Enough members are placed, so the others go their own ways."""
        gang.held_since = None
        self._holds.leave(gang)
        if gang.stalled:
            gang.stalled = False
            for entry in list(gang.waiting.values()):
                if entry.lot and not entry.lot.gated:
                    self._queue.activate(entry)

    def _begin(self, gang: Gang, terms: GangTerms, needed: int, members: Sequence[Entry]) -> None:
        for entry in members:
            self._queue.take(entry)
            entry.attempts += 1
        search = Search(self._parts, members, needed)
        self._trial = _Trial(
            gang=gang,
            terms=terms,
            needed=needed,
            members={entry: entry.pod for entry in members},
            search=search,
            progress=search.run(list(gang.placed.values())),
            started_at=self._clock(),
            disturbances=self._state.disturbances,
            revision=gang.revision,
        )

    # Between slices

    def _resume(self, trial: _Trial) -> bool:
        """Lays the draft, and says whether it and the gang still stand."""
        gang, terms = trial.gang, self._terms(trial.gang)
        if isinstance(terms, Condition) or _needed(gang, terms) != trial.needed:
            return False
        for entry, pod in trial.members.items():
            if gang.waiting.get(pod.uid) is not entry or not (entry.pod is pod or entry.pod.asks_the_same_as(pod)):
                return False
        return trial.search.draft.lay(trial.search.still_fits)

    def _confirm(self, trial: _Trial) -> bool:
        """A change on any node can spoil a step, as when a pod arrives that repels members from its zone."""
        if self._state.disturbances == trial.disturbances:
            return True
        trial.search.draft.lift()
        return trial.search.draft.lay(trial.search.still_fits, judge_all=True)

    def _start_over(self, trial: _Trial) -> None:
        self._rest(trial)
        for entry in trial.members:
            if self._queue.entries.get(entry.pod.uid) is entry:
                self._queue.activate(entry)

    # After a trial

    def _conclude(self, trial: _Trial) -> Sequence[Placement | FollowUp]:
        self._metrics.algorithm_seconds.observe(self._clock() - trial.started_at)
        search, draft = trial.search, trial.search.draft
        if not draft:
            total = trial.terms.min_members
            reason, why = search.obstacle
            message = f"gang fits {total - trial.needed + search.most_placed} of {total}: {why}"
            self._stall(trial, Condition(reason, message), search.no_preemption)
        elif veto := self._veto(trial):
            search.plugins.add(self._plugin)
            self._stall(trial, Condition(UNSCHEDULABLE, veto), None)
        elif any(step.waits for step in draft.steps.values()):
            return self._preempt(trial)
        else:
            return self._place(trial)
        return ()

    def _veto(self, trial: _Trial) -> str | None:
        if trial.needed < trial.terms.min_members:
            return None  # it has started
        pods = [step.entry.pod for step in trial.search.draft.steps.values()]
        nodes = NodeView(self._state.cluster).sharing(self._holds.nominees_ahead_of(pods[0]))
        try:
            return self._plugin.veto(trial.gang.key, pods, nodes)
        except Exception as error:
            raise PluginError("Gang", self._plugin, error) from error

    def _place(self, trial: _Trial) -> list[Placement]:
        draft = trial.search.draft
        others = [entry for entry in trial.members if entry not in draft]
        self._disband(trial.gang)
        for entry in trial.members:
            self._queue.take(entry)
        self._evictions.make_way(trial.gang, draft.steps.values())
        placements = draft.assume(trial.started_at)
        self._drop_nominations(others)
        for entry in others:
            self._queue.activate(entry)
        return placements

    def _preempt(self, trial: _Trial) -> list[FollowUp]:
        """Nominates every member of the draft, so that the room which needs no victims is still there afterwards."""
        search, steps = trial.search, dict(trial.search.draft.steps)
        search.draft.lift()
        self._holds.leave(trial.gang)
        disturbances = self._state.disturbances
        remedies: dict[Entry, Remedy] = {}
        for step in steps.values():
            if step.proposal and step.waits:
                remedies[step.entry] = self._adopt(step.entry, step.proposal, step.victims.keys())
        count, total = trial.terms.min_members - trial.needed + search.most_placed, trial.terms.min_members
        message = f"gang fits {count} of {total}: {search.obstacle.message}. {next(iter(remedies.values())).message}"
        for entry in trial.members:
            node_name = steps[entry.pod.uid].node_name if entry.pod.uid in steps else ""
            self._outcomes.failed(entry, Condition(UNSCHEDULABLE, message), trial.started_at, nominated_node=node_name)
        self._evictions.make_way(trial.gang, steps.values())
        for step in steps.values():
            self._state.displace_nominees(step.entry.pod, step.node_name, spared=trial.gang.waiting)
        alarms = [each.retry_seconds for each in remedies.values() if each.retry_seconds is not None]
        recalled_a_pod = self._state.disturbances != disturbances
        self._park_after(trial, 0 if recalled_a_pod else min(alarms, default=None))
        return [self._evictions.follow_up(entry, each.action) for entry, each in remedies.items() if each.action]

    def _adopt(self, entry: Entry, proposal: Proposal, victims: Set[str]) -> Remedy:
        """A failure must not keep the actions of the proposals before it from being run."""
        try:
            return proposal.adopt({victim.uid for victim in proposal.victims} - victims)
        except Exception as error:
            return Remedy(f"preemption: failed: {error!r}", retry_seconds=self._queue.backoff_seconds(entry.attempts))

    def _stall(self, trial: _Trial, condition: Condition, no_preemption: Remedy | None) -> None:
        gang, search = trial.gang, trial.search
        search.draft.lift()
        turn_seconds = TURN_FACTOR * (self._clock() - trial.started_at)
        gang.turn_at = self._last_turn_at = max(self._last_turn_at, trial.started_at) + turn_seconds
        ticket = Ticket(gang.rank, search.order, trial.needed, trial.terms.hold_seconds, search.cramped_nodes())
        hold_seconds = self._holds.join(gang, ticket, has_room=bool(search.stayers))
        if no_preemption and no_preemption.message:
            condition = condition._replace(message=f"{condition.message}. {no_preemption.message}")
        for entry in trial.members:
            kept = entry.status.nominated_node if hold_seconds and entry.pod.uid in search.stayers else ""
            self._outcomes.failed(entry, condition, trial.started_at, nominated_node=kept)
        alarms = [hold_seconds, no_preemption.retry_seconds if no_preemption else None]
        if search.met_a_fault:
            alarms.append(self._queue.backoff_seconds(search.order[0].attempts))
        self._park_after(trial, min((each for each in alarms if each is not None), default=None))

    def _park_after(self, trial: _Trial, alarm_seconds: float | None) -> None:
        gang = trial.gang
        gang.stalled, gang.reported_at = True, self._clock()
        self._rest(trial)
        self._park(list(trial.members), trial.search.plugins, alarm_seconds)
        if (self._state.disturbances, gang.revision) != (trial.disturbances, trial.revision):
            self._state.roster.wake(gang)  # something changed between two slices

    def _rest(self, trial: _Trial) -> None:
        now = self._clock()
        trial.gang.rests_until = now + REST_FACTOR * (now - trial.started_at)

    def _park(self, members: Sequence[Entry], plugins: set[Plugin], alarm_seconds: float | None) -> None:
        for entry in members:
            self._queue.take(entry)
            self._queue.park(entry, plugins, alarm_seconds=alarm_seconds)

    def _fail_members(self, members: Iterable[Entry], condition: Condition, started_at: float) -> None:
        for entry in members:
            self._outcomes.failed(entry, condition, started_at)

    def _drop_nominations(self, members: Sequence[Entry]) -> None:
        for entry in members:
            if entry.status.nominated_node:
                self._state.set_status(entry, entry.status._replace(nominated_node=""))


def _needed(gang: Gang, terms: GangTerms) -> int:
    """How many more members have to be placed. For a moment, one that has succeeded may still show as running."""
    if len(gang.placed) >= terms.min_members or not terms.succeeded:
        return terms.min_members - len(gang.placed)
    return terms.min_members - len(gang.placed.keys() | terms.succeeded)
