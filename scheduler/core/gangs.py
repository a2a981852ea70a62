"""Decides a gang as one: room for as many members as it needs, or for none.

Whichever member the queue offers takes the others along, so a gang costs one trial however many members wake. A gang
that has enough members placed is no concern of this module: the rest go through the cycle like any pod.

A long trial, and what follows from it for each member, is run in slices. No other pod is decided in between.
"""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress

from scheduler.cache.view import NodeView
from scheduler.core.cycle import FollowUp, Parts
from scheduler.core.gang_draft import Step
from scheduler.core.gang_evictions import Evictions
from scheduler.core.gang_holds import Ticket, drop_nominations
from scheduler.core.gang_roster import Gang
from scheduler.core.gang_search import met_an_error
from scheduler.core.gang_surplus import hold_surplus
from scheduler.core.gang_trial import Trial
from scheduler.core.outcomes import SCHEDULER_ERROR, UNSCHEDULABLE
from scheduler.core.profile import PluginError
from scheduler.core.queue import Entry
from scheduler.core.state import Placement
from scheduler.framework import GangPlugin, GangTerms, ObjectKey, Plugin, Remedy
from scheduler.model.pod import Condition, Pod

# The reason for a wait that no new node could end, so that autoscalers leave it alone.
WAITING_FOR_GANG = "WaitingForGang"
SLICE_SECONDS = 0.08
# Each decision starts a task, and those of one slice all run before the event loop looks at anything else.
DECISIONS_AT_ONCE = 256
# After a trial in vain, a gang rests for this many times as long, so that it can't keep other pods waiting.
REST_FACTOR = 4
# Many such gangs would fill each other's rests, so they also take turns, each this many times as long as its trial.
TURN_FACTOR = 2
# Members arrive one by one. They are told what they wait for once none has come for a while, or at the latest then.
QUIET_SECONDS = 1
PATIENCE_SECONDS = 10


_Decision = Placement | FollowUp


class Gangs:
    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._profiles, self._state, self._holds, self._outcomes, self._metrics, self._clock, _ = parts
        profiles, state = parts.profiles, parts.state
        self.plugin = next((profile.gang for profile in profiles.values() if profile.gang), None)
        self._queue = state.queue
        self._evictions = Evictions(parts)
        self._trial: Trial | None = None
        # The rest of the work on a gang, with no draft laid. It can be paused at each item.
        self._sequel: Iterator[_Decision | None] | None = None
        self._last_turn_at = -math.inf
        if self.plugin:
            state.roster.label = self.plugin.label
            state.roster.profiles = frozenset(name for name, profile in profiles.items() if profile.gang)
            state.roster.on_pod = self._note
            state.on_node = self._evictions.note_node
            self.plugin.subscribe(self._note_terms)

    @property
    def _plugin(self) -> GangPlugin:
        assert self.plugin, "without one, the roster has no gangs"
        return self.plugin

    @property
    def deciding(self) -> bool:
        """Whether there is work on a gang for `proceed` to go on with."""
        return self._trial is not None or self._sequel is not None

    def take(self, entry: Entry) -> bool:
        """Deals with a pod that is in flight, or starts its gang's trial. False if it is to be tried on its own."""
        if self._holds.is_offering:
            self._queue.activate(entry)
            return True
        gang = self._state.roster.gang_of.get(entry.pod.uid)
        if gang is None:
            return False
        self._evictions.review(gang, entry.status.nominated_node)  # a change in its volumes wakes a nominee
        self._queue.take(entry)
        if not self._is_ready(entry):
            if entry.status.condition:  # it may have been woken for them all
                self._state.roster.wake(gang)
            return False
        terms = self._terms(gang)
        if isinstance(terms, Condition):
            self._wait(gang, entry, terms)
            return True
        needed = gang.needs(terms)
        if needed <= 0:
            self._disband(gang)
            self._queue.take(entry)
            if met_an_error(entry):  # it has kept its room until now, and may do better elsewhere
                drop_nominations(self._state, [entry])
            return False
        members = self._ready(gang) if len(gang.waiting) >= needed else None
        if members is None or len(members) < needed:
            self._wait(gang, entry, terms)
        elif (until := self._not_before(gang, members)) > self._clock():
            for member in members:
                self._queue.postpone(member, until)
        elif (seconds := gang.turn_at - self._clock()) > 0 and not (gang.nominated or gang.stand_ins or gang.gaps):
            self._park(members, set(), seconds)  # room that it comes to hold meanwhile ends this wait
        else:
            self._begin(gang, terms, members)
        return True

    def proceed(self) -> Sequence[_Decision]:
        """Runs a slice of the work, and returns the decisions that are ready to be carried out."""
        ends = self._clock() + SLICE_SECONDS
        if self._trial:
            self._try(self._trial)
        decisions: list[_Decision] = []
        if self._sequel is None:
            return decisions
        for decision in self._sequel:
            if decision:
                decisions.append(decision)
            if len(decisions) >= DECISIONS_AT_ONCE or self._clock() > ends:
                return decisions
        self._sequel = None
        self._evictions.drop_idle()
        return decisions

    def _note(self, uid: str, former_gang: Gang | None) -> None:
        if former_gang and not former_gang.waiting:
            self._holds.leave(former_gang)
        self._evictions.note(uid)
        self._check_plan(former_gang)
        self._check_plan(self._state.roster.gang_of.get(uid))

    def _note_terms(self, key: ObjectKey) -> None:
        self._state.roster.note_terms(key)
        self._check_plan(self._state.roster.gangs.get(key))

    def _check_plan(self, gang: Gang | None) -> None:
        if gang and self._evictions.is_watching(gang):
            terms = self._terms(gang)
            self._evictions.check(gang, gang.demand(terms) if isinstance(terms, GangTerms) else None)

    # Before a trial

    def _terms(self, gang: Gang) -> GangTerms | Condition:
        try:
            terms = self._plugin.terms(gang.key)
        except (Exception, SystemExit) as error:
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
        drop_nominations(self._state, [popped, *gang.nominated.values()])
        if popped.added_at > gang.changed_at:  # its gate has been lifted, which is an arrival too
            self._state.roster.stir(gang, has_newcomer=True)
        due = min(gang.changed_at + QUIET_SECONDS, gang.unreported_since + PATIENCE_SECONDS)
        if now < due:
            self._park([popped], set(), max(due - now, 0.001))
            return
        members = self._ready(gang)
        if isinstance(cause, GangTerms):
            count = cause.min_members - gang.needs(cause) + len(members)
            message = f"gang {gang.name} has {count} of the {cause.min_members} members that it needs"
            cause = Condition(WAITING_FOR_GANG, message)
        gang.reported_at = now
        self._sequel = self._tell(gang, members, cause)

    def _tell(self, gang: Gang, members: Sequence[Entry], cause: Condition) -> Iterator[None]:
        revision, now = gang.revision, self._clock()
        for entry in gang.still_waiting(members):
            if entry.status != (cause, ""):
                self._outcomes.failed(entry, cause, now)
                yield
        self._park(gang.still_waiting(members), set(), PATIENCE_SECONDS if cause.reason == SCHEDULER_ERROR else None)
        if gang.revision != revision:
            self._state.roster.wake(gang)

    def _disband(self, gang: Gang) -> None:
        """Enough members are placed, so the others go their own ways."""
        gang.held_since = None
        self._evictions.stop(gang)
        self._holds.leave(gang)
        if gang.stalled:
            gang.stalled = False
            for entry in list(gang.waiting.values()):
                if entry.lot and not entry.lot.gated:
                    self._queue.activate(entry)

    # A trial

    def _begin(self, gang: Gang, terms: GangTerms, members: Sequence[Entry]) -> None:
        for entry in members:
            self._queue.take(entry)
            entry.attempts += 1
        self._trial = Trial(self._parts, gang, terms, members)

    def _try(self, trial: Trial) -> None:
        try:
            began, terms = self._clock(), self._terms(trial.gang)
            trial.resume(terms if isinstance(terms, GangTerms) else None)
            # A slice grows with the draft, or laying that again and again would take quadratic time.
            ends = self._clock() + SLICE_SECONDS + (self._clock() - began) / 2
            if not trial.advance(lambda: self._clock() > ends):
                return
            self._sequel = self._conclude(trial)
        except PluginError as error:
            self._sequel = self._fail(trial, Condition(SCHEDULER_ERROR, str(error)))
        finally:
            trial.search.draft.lift()
        self._trial = None

    def _conclude(self, trial: Trial) -> Iterator[_Decision | None]:
        """Does what needs the draft laid, and returns the sequel."""
        if not trial.stands:
            return self._start_over(trial)
        self._metrics.algorithm_seconds.observe(self._clock() - trial.started_at)
        search, steps = trial.search, dict(trial.search.draft.steps)
        if not steps:
            return self._stall(trial, Condition(search.obstacle.reason, trial.summary()), search.no_preemption)
        pods = [step.entry.pod for step in steps.values()]
        if veto := self._veto(trial, pods):
            search.plugins.add(self._plugin)
            return self._stall(trial, Condition(UNSCHEDULABLE, veto), None, members_fit=True)
        if not any(step.waits for step in steps.values()):
            return self._place(trial)
        self._holds.leave(trial.gang)
        if surplus := trial.surplus(pods):
            hold_surplus(self._state, trial.gang, surplus, self._state.cluster.nodes.row_of)
        return self._preempt(trial, steps)

    def _veto(self, trial: Trial, pods: Sequence[Pod]) -> str | None:
        if trial.has_started:
            return None
        nodes = NodeView(self._state.cluster).sharing(self._holds.nominees_ahead_of(pods[0]))
        try:
            return self._plugin.veto(trial.gang.key, pods, nodes)
        except (Exception, SystemExit) as error:
            raise PluginError("Gang", self._plugin, error) from error

    def _place(self, trial: Trial) -> Iterator[Placement]:
        draft = trial.search.draft
        others = [entry for entry in trial.members if entry not in draft]
        self._evictions.forget(trial.gang)
        self._disband(trial.gang)
        for entry in trial.members:
            self._queue.take(entry)
        placements = draft.assume(trial.started_at)
        for placement in placements:  # so that the binder judges it again after any later change
            placement.disturbances = trial.judged_at
        drop_nominations(self._state, others)
        for entry in others:
            self._queue.activate(entry)
        return (placement for placement in placements if not placement.ended.is_set())

    # Sequels

    def _start_over(self, trial: Trial) -> Iterator[None]:
        self._rest(trial)
        for entry in trial.waiting():
            self._queue.activate(entry)
        yield

    def _fail(self, trial: Trial, condition: Condition) -> Iterator[None]:
        self._holds.leave(trial.gang)
        for entry in trial.waiting():
            self._outcomes.failed(entry, condition, trial.started_at)
            self._queue.retry(entry)
            yield

    def _preempt(self, trial: Trial, steps: Mapping[str, Step]) -> Iterator[FollowUp | None]:
        """Nominates every member of the draft, so that the room which needs no victims is still there afterwards."""
        gang, state, evictions = trial.gang, self._state, self._evictions
        evictions.watch(gang, steps.values(), trial.demand)
        follow_ups: list[FollowUp] = []
        alarms: list[float | None] = []
        condition = None
        # A member that waits goes first, since they all repeat what its remedy says.
        for entry in sorted(trial.members, key=lambda each: not (each.pod.uid in steps and steps[each.pod.uid].waits)):
            if not evictions.is_watching(gang):
                break
            if gang.waiting.get(entry.pod.uid) is not entry:
                continue
            step = steps.get(entry.pod.uid)
            remedy = self._adopt(step)
            condition = condition or Condition(UNSCHEDULABLE, f"{trial.summary()}. {remedy.message}")
            self._outcomes.failed(entry, condition, trial.started_at, nominated_node=step.node_name if step else "")
            if remedy.action:
                follow_ups.append(evictions.follow_up(gang, entry, remedy.action))
            if step:
                state.displace_nominees(entry.pod, step.node_name, spared=gang.waiting)
            alarms.append(remedy.retry_seconds)
            yield None
        yield from evictions.confirm(gang, trial.search.draft.changed_nodes())
        self._park_after(trial, alarms if evictions.is_watching(gang) else [0])
        yield from follow_ups

    def _adopt(self, step: Step | None) -> Remedy:
        """A failure must not keep the actions of the proposals before it from being run."""
        if not (step and step.proposal and step.waits):
            return Remedy()
        disturbances = self._state.disturbances
        try:
            remedy = step.proposal.adopt({victim.uid for victim in step.proposal.victims} - step.victims.keys())
        except (Exception, SystemExit) as error:
            seconds = self._queue.backoff_seconds(step.entry.attempts)
            return Remedy(f"preemption: failed: {error!r}", retry_seconds=seconds)
        recalled_a_pod = self._state.disturbances != disturbances
        return remedy._replace(retry_seconds=0) if recalled_a_pod else remedy

    def _stall(
        self, trial: Trial, condition: Condition, no_preemption: Remedy | None, *, members_fit: bool = False
    ) -> Iterator[None]:
        gang, search = trial.gang, trial.search
        self._evictions.stop(gang)
        turn_seconds = TURN_FACTOR * (self._clock() - trial.started_at)
        gang.turn_at = self._last_turn_at = max(self._last_turn_at, trial.started_at) + turn_seconds
        surplus = trial.surplus(entry.pod for entry in search.order[: trial.needed])
        seconds, cramped = trial.terms.hold_seconds, search.cramped_nodes()
        ticket = Ticket(
            gang.rank, search.by_shape(), trial.needed, seconds, cramped, surplus, members_fit, trial.prospect
        )
        hold_seconds = self._holds.join(gang, ticket, has_room=bool(search.stayers))
        if no_preemption and no_preemption.message:
            condition = condition._replace(message=f"{condition.message}. {no_preemption.message}")
        for entry in trial.waiting():
            kept = entry.status.nominated_node if hold_seconds and entry.pod.uid in search.stayers else ""
            self._outcomes.failed(entry, condition, trial.started_at, nominated_node=kept)
            yield
        alarms = [hold_seconds, no_preemption.retry_seconds if no_preemption else None]
        if search.met_a_fault:
            alarms.append(self._queue.backoff_seconds(search.order[0].attempts))
        self._park_after(trial, alarms)

    def _park_after(self, trial: Trial, alarms: Iterable[float | None]) -> None:
        gang = trial.gang
        gang.stalled, gang.reported_at = True, self._clock()
        self._rest(trial)
        alarm_seconds = min((each for each in alarms if each is not None), default=None)
        self._park(trial.waiting(), trial.search.plugins, alarm_seconds)
        if trial.missed_a_change:
            self._state.roster.wake(gang)

    def _rest(self, trial: Trial) -> None:
        now = self._clock()
        trial.gang.rests_until = now + REST_FACTOR * (now - trial.started_at)

    def _park(self, members: Iterable[Entry], plugins: set[Plugin], alarm_seconds: float | None) -> None:
        for entry in members:
            self._queue.take(entry)
            self._queue.park(entry, plugins, alarm_seconds=alarm_seconds)
