"""Looks for places for enough of a gang's members.

A pass takes the members in turn, each to the best node that the filters allow beside those before it. For members
that are alike and unrelated, one pass is exact. Others get more passes: packed tightly, in other orders, and from each
topology domain. Only then are the passes run again with evictions.

The methods are generators that yield wherever the search can be paused. No view is kept across a yield.
"""

from collections import defaultdict
from collections.abc import Callable, Generator, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from scheduler.cache.pod_set import PodSet
from scheduler.cache.view import NodeView, nominees_ahead_of
from scheduler.core import gang_shapes as shapes
from scheduler.core.cycle import Parts
from scheduler.core.filtering import Diagnosis, Verdict
from scheduler.core.gang_draft import Draft, Step
from scheduler.core.outcomes import NO_NODES, SCHEDULER_ERROR, UNSCHEDULABLE
from scheduler.core.profile import PluginError, Profile
from scheduler.core.queue import Entry
from scheduler.core.scoring import best_node, score_nodes
from scheduler.framework import Plugin, PreemptionPlugin, Proposal, Remedy, WaitingPlugin
from scheduler.model.pod import Condition, Pod

NOT_ENOUGH = Remedy("preemption: evictions would not make room for the whole gang.", awaits_changes=False)
_LOWEST_PRIORITY = -(2**31)


def met_an_error(entry: Entry) -> bool:
    """In its last attempt, as when its bind failed."""
    return entry.status.condition is not None and entry.status.condition.reason == SCHEDULER_ERROR


class _Pass(NamedTuple):
    order: Sequence[Entry]
    evicts: bool = False
    stays: bool = False  # members go to their nominated nodes first
    packs: bool = False  # by tightest fit instead of by score
    thorough: bool = False  # it goes on when it can no longer succeed, to count the members that fit
    start: tuple[shapes.Tie, str] | None = None  # the domain that the tie's first member is kept to


class _Miss(NamedTuple):
    """Why a member found no node."""

    reasons: Mapping[str, int]
    reason: str = UNSCHEDULABLE


class Search:
    """After `run`, the draft has `needed` members, or else none, and the attributes say what stood in the way."""

    def __init__(self, parts: Parts, members: Sequence[Entry], needed: int) -> None:
        self.draft = Draft(parts.state, members)
        self.order = list(members)  # the hardest first
        self.most_placed = -1
        self.obstacle = Condition(UNSCHEDULABLE, "")
        self.stayers: set[str] = set()  # the UIDs of the members that fit on their nominated nodes
        self.plugins: set[Plugin] = set()  # whose changes could help
        self.no_preemption: Remedy | None = None
        self.met_a_fault = False  # which may pass without any change
        self._state, self._profiles, self._random = parts.state, parts.profiles, parts.random
        self._nominees_ahead_of, self._gaps_keep_out = parts.holds.nominees_ahead_of, parts.holds.gaps_keep_out
        self._needed = needed
        self._pods = [entry.pod for entry in members]
        self._highest = max(pod.priority for pod in self._pods)
        self._slack = len(members) - needed
        self._shapes = {pod.uid: shapes.shape_of(pod) for pod in self._pods}
        self._differ = len(set(self._shapes.values())) > 1
        self._left_out: list[Entry] = []
        self._allies: list[str] = []
        self._room_is_coming = False

    def run(self, placed: Sequence[Pod]) -> Iterator[None]:
        """`placed` are the members that have their room already."""
        if self._differ:
            yield from self._sort()
        self._allies = [pod.uid for pod in (*placed, *self._pods) if pod.priority < self._highest]
        for each in self._passes():
            yield from self._run_pass(each)
            if len(self.draft) == self._needed:
                yield from self._reprieve()
                return
            self.draft.clear()

    def still_fits(self, step: Step) -> bool:
        pod = step.entry.pod
        if self._state.still_fits(step.profile, pod, step.node_name, self._nominees_ahead_of(pod)):
            return True
        return bool(step.proposal and not step.proposal.victims) and self._still_waits(step)

    def by_shape(self) -> list[list[Entry]]:
        """The members, the hardest shape first."""
        alike = defaultdict(list)
        for entry in self.order:
            alike[self._shapes[entry.pod.uid]].append(entry)
        return list(alike.values())

    def cramped_nodes(self) -> set[str]:
        """Those whose domain is too small for the largest tie even when empty, provided that another domain is not."""
        if (tie := shapes.largest_tie(self._pods)) is None:
            return set()
        nodes = self._nodes
        codes = nodes.label_codes(tie.topology_key)
        most = shapes.most_that_fit(tie.followers, nodes.without(nodes.residents()), self.resources, codes)
        roomy = (most[codes] >= len(tie.followers) - self._slack) & nodes.has_label(tie.topology_key)
        return {node.name for node in nodes.where(~roomy)} if roomy.any() else set()

    @property
    def _nodes(self) -> NodeView:
        return NodeView(self._state.cluster)

    @cached_property
    def resources(self) -> set[str]:
        names = {pod.scheduler_name for pod in self._pods}
        try:
            return set.intersection(
                *(shapes.enforced_resources(self._profiles[n], self._pods, self._nodes) for n in names)
            )
        except PluginError:
            return set()

    def _sort(self) -> Iterator[None]:
        """A member is hard if the nodes that it can go to have room for few like it."""
        hardness: dict[Hashable, tuple[int, float]] = {}
        for pod in self._pods:
            if (shape := self._shapes[pod.uid]) not in hardness:
                room = shapes.slots(pod, self._feasible(pod, self._nodes), self.resources)
                hardness[shape] = int(room.sum()), -shapes.size(pod, self._nodes)
                yield
        self.order.sort(key=lambda entry: hardness[self._shapes[entry.pod.uid]])

    def _feasible(self, pod: Pod, nodes: NodeView) -> NodeView:
        try:
            return self._judge(pod, nodes)[0].feasible
        except PluginError:
            return nodes.named(())

    # Which passes to run

    def _passes(self) -> Iterator[_Pass]:
        # A node that refused a member's bind or volumes should not be the only one that it ever tries.
        if any(entry.status.nominated_node and met_an_error(entry) for entry in self.order):
            yield _Pass(self.order)
        yield _Pass(self.order, stays=True, thorough=True)
        yield from self._fallbacks(_Pass(self.order))
        if not any(pod.may_preempt and self._preemptors(pod) for pod in self._pods):
            return
        if not (self._room_is_coming or len(self._nodes.residents(below_priority=self._highest))):
            return
        if not self._room_is_coming and self._waits_for_gaps:
            return
        # Where some members can be left out, the easiest take the fewest victims.
        first = _Pass(self.order[::-1] if self._slack and self._differ else self.order, evicts=True)
        if self._could_fit(first):
            yield first._replace(stays=True)
            yield from self._fallbacks(first)
        self.no_preemption = self.no_preemption or NOT_ENOUGH

    @property
    def _waits_for_gaps(self) -> bool:
        """Whether it may fit with no eviction once another gang's hold has ended."""
        return any(self._gaps_keep_out(each.pod) for each in self._left_out[:1]) and self._could_fit(_Pass(self.order))

    def _fallbacks(self, plain: _Pass) -> Iterator[_Pass]:
        ties = list(shapes.ties_among(self._pods))
        nominated = any(entry.status.nominated_node for entry in self.order)
        if (self._differ or nominated) and self._could_fit(plain):
            yield plain._replace(packs=True)
            if self._differ:
                left_out = set(self._left_out)
                yield plain._replace(order=sorted(plain.order, key=lambda each: each not in left_out), packs=True)
                yield plain._replace(order=plain.order[::-1], packs=True)
        for tie in ties:
            for value in self._domains(tie, plain):
                yield plain._replace(packs=self._differ, start=(tie, value))

    def _room(self, way: _Pass) -> NodeView:
        nodes = self._nodes
        return nodes.without(nodes.residents(below_priority=self._highest)) if way.evicts else nodes

    def _could_fit(self, way: _Pass) -> bool:
        nodes = self._room(way)
        most = shapes.most_that_fit(self._pods, nodes, self.resources, np.zeros(len(nodes), np.int64))
        return bool(most[0] >= self._needed)

    def _domains(self, tie: shapes.Tie, way: _Pass) -> list[str]:
        """Those with the resources for enough followers, the roomiest first. One is tried even so, for its count."""
        nodes, key = self._room(way), tie.topology_key
        codes = nodes.label_codes(key)
        most = shapes.most_that_fit(tie.followers, nodes, self.resources, codes)
        free = shapes.most_that_fit(tie.followers, nodes.as_it_is, self.resources, codes) if way.evicts else most
        anchor = next(entry.pod for entry in way.order if entry.pod.uid in tie.anchors)
        hosts = self._feasible(anchor._replace(affinity_terms=(), spread_constraints=()), nodes)
        hosts = hosts.where(hosts.has_label(key))
        found, firsts = np.unique(hosts.label_codes(key), return_index=True)
        values = [hosts[index].labels[key] for index in firsts.tolist()]
        ranked = sorted(zip((-free[found]).tolist(), values, most[found].tolist(), strict=True))
        enough = [value for _, value, count in ranked if count >= len(tie.followers) - self._slack]
        return enough or [value for _, value, _ in ranked[: not way.evicts]]

    # One pass

    def _run_pass(self, way: _Pass) -> Iterator[None]:
        draft = self.draft
        for entry in way.order if way.stays else ():
            if entry.status.nominated_node and len(draft) < self._needed:
                self._place(entry, way, self._nodes.named([entry.status.nominated_node]), staying=True)
                yield
        if way.thorough:
            self.stayers = set(draft.steps)
        missed: dict[Entry, _Miss] = {}
        turn = [entry for entry in way.order if entry not in draft]
        while turn and len(draft) < self._needed:
            turn = yield from self._run_round(way, turn, missed)
        self._left_out = list(missed)
        if missed and not way.evicts and len(draft) > self.most_placed and (way.thorough or self.most_placed >= 0):
            miss = next(iter(missed.values()))
            by_count = sorted(miss.reasons.items(), key=lambda each: (-each[1], each[0]))
            self.most_placed = len(draft)
            self.obstacle = Condition(miss.reason, ", ".join(text for text, count in by_count if count) or NO_NODES)

    def _run_round(
        self, way: _Pass, turn: Sequence[Entry], missed: dict[Entry, _Miss]
    ) -> Generator[None, None, list[Entry]]:
        """Returns the members that are worth another try, because others were placed after them."""
        draft, lost = self.draft, 0
        vain: dict[Hashable, _Miss] = {}  # by shape, since a member was last placed
        again: list[Entry] = []
        worth_retrying = 0
        for entry in turn:
            if len(draft) == self._needed or (lost > self._slack and not way.thorough):
                return []
            shape = self._shapes[entry.pod.uid]
            # Members of a shape can still differ in their labels, so a thorough pass asks about each.
            miss = None if way.thorough else vain.get(shape)
            if miss := miss or self._place(entry, way, self._allowed(entry.pod, way)):
                missed[entry] = vain[shape] = miss
                if shapes.depends_on_others(entry.pod):
                    again.append(entry)
                else:
                    lost += 1
            else:
                missed.pop(entry, None)
                vain.clear()
                worth_retrying = len(again)
            yield
        return again if worth_retrying else []

    def _allowed(self, pod: Pod, way: _Pass) -> NodeView:
        nodes = self._nodes
        if way.start:
            tie, value = way.start
            if pod.uid in tie.anchors and tie.anchors.isdisjoint(self.draft.steps):
                return nodes.where(nodes.has_label(tie.topology_key, [value]))
        return nodes

    def _judge(self, pod: Pod, nodes: NodeView) -> tuple[Verdict, PodSet | None]:
        nominees = self._nominees_ahead_of(pod)
        verdict = Verdict(self._profiles[pod.scheduler_name], pod, nodes, nominees)
        self.plugins |= verdict.plugins
        return verdict, nominees

    def _place(self, entry: Entry, way: _Pass, nodes: NodeView, *, staying: bool = False) -> _Miss | None:
        pod, profile = entry.pod, self._profiles[entry.pod.scheduler_name]
        try:
            verdict, nominees = self._judge(pod, nodes)
            if feasible := verdict.feasible:
                feasible = feasible if way.packs else self._unclaimed(profile, pod, feasible, nominees)
                step = Step(entry, profile, self._choose(profile, pod, feasible, way))
            else:
                nominated = entry.status.nominated_node if staying else ""
                diagnosis = Diagnosis(profile, pod, verdict, nominees, nominated, allies=self._allies)
                wait = self._wait(pod, diagnosis) if staying else None
                proposal = (wait or self._propose(pod, diagnosis)) if way.evicts else None
                if proposal is None or (staying and proposal.evicts):
                    return _Miss(verdict.reasons())
                step = Step(entry, profile, proposal.node_name, proposal, {each.uid: each for each in proposal.victims})
            if (refusal := self.draft.add(step)) is None:
                return None
            failure = Condition(UNSCHEDULABLE, refusal)
        except PluginError as error:
            failure = Condition(SCHEDULER_ERROR, f"pod {pod.name}: {error}")
        self.met_a_fault = True
        return _Miss({failure.message: 1}, failure.reason)

    def _unclaimed(self, profile: Profile, pod: Pod, feasible: NodeView, ahead: PodSet | None) -> NodeView:
        """The nodes where the pod leaves lesser nominees their room, if any: they may have evicted for it."""
        everyone = nominees_ahead_of(self._state.cluster, pod._replace(priority=_LOWEST_PRIORITY))
        if len(feasible) == 1 or len(everyone or ()) == len(ahead or ()):
            return feasible
        return Verdict(profile, pod, feasible, everyone).feasible or feasible

    def _choose(self, profile: Profile, pod: Pod, feasible: NodeView, way: _Pass) -> str:
        if len(feasible) == 1:
            return feasible[0].name
        if way.packs:
            return shapes.tightest(pod, feasible).name
        return best_node(feasible, score_nodes(profile, pod, feasible), self._random).name

    # Evictions

    def _preemptors(self, pod: Pod) -> list[PreemptionPlugin]:
        return [each for each in self._profiles[pod.scheduler_name].post_filter if isinstance(each, PreemptionPlugin)]

    def _wait(self, pod: Pod, diagnosis: Diagnosis) -> Proposal | None:
        """A proposal without victims, if the room on the member's nominated node is still being freed."""
        post_filters = self._profiles[pod.scheduler_name].post_filter
        for plugin in (each for each in post_filters if isinstance(each, WaitingPlugin)):
            try:
                remedy = plugin.post_filter(pod, diagnosis)
            except (Exception, SystemExit) as error:
                raise PluginError("PostFilter", plugin, error) from error
            if remedy.nominated_node:
                break
        else:
            return None
        self._room_is_coming = True
        self.plugins |= {plugin, *diagnosis.plugins}
        return Proposal(diagnosis.nominated_node, (), False, lambda _: remedy)

    def _still_waits(self, step: Step) -> bool:
        """Plugins look at the cache itself, so the member leaves it while they are asked."""
        cluster, pod = self._state.cluster, step.entry.pod
        cluster.remove_resident(pod.uid)
        try:
            verdict, nominees = self._judge(pod, self._nodes.named([step.node_name]))
            return self._wait(pod, Diagnosis(step.profile, pod, verdict, nominees, step.node_name)) is not None
        finally:
            cluster.set_resident(pod._replace(node_name=step.node_name))

    def _propose(self, pod: Pod, diagnosis: Diagnosis) -> Proposal | None:
        for plugin in self._preemptors(pod):
            try:
                answer = plugin.propose(pod, diagnosis)
            except (Exception, SystemExit) as error:
                raise PluginError("PostFilter", plugin, error) from error
            self.plugins |= diagnosis.plugins
            if isinstance(answer, Proposal):
                return answer
            if answer.awaits_changes:
                self.plugins.add(plugin)
            earlier = self.no_preemption
            if not diagnosis.nominated_node and (
                earlier is None or (answer.retry_seconds and not earlier.retry_seconds)
            ):
                self.no_preemption = answer
        return None

    def _reprieve(self) -> Iterator[None]:
        """A later member's victim may free more than it needs, so that an earlier one's can stay.

        A victim seldom matters beyond its own node, so the whole draft is judged for each only if one turns out to.
        """
        steps = list(self.draft.steps.values())
        steps_on = defaultdict(list)
        for step in steps:
            steps_on[step.node_name].append(step)
        last = {step.node_name: step for step in steps if step.victims}
        doubtful = [
            (step, uid)
            for step in steps
            for uid, victim in step.victims.items()
            if step.proposal and step.proposal.evicts and last[step.node_name] is not step and not victim.terminating
        ]
        spared = yield from self._spare(doubtful, lambda step: steps_on[step.node_name])
        if spared and not (yield from self.draft.all_fit(steps, self.still_fits)):
            for step, uid in spared:
                self.draft.take_out(step, uid)
            yield from self._spare(spared, lambda _: steps)

    def _spare(
        self, victims: Sequence[tuple[Step, str]], affected: Callable[[Step], Sequence[Step]]
    ) -> Generator[None, None, list[tuple[Step, str]]]:
        spared = []
        for step, uid in victims:
            if uid in step.victims:  # or it has gone during a pause
                self.draft.put_back(step, uid)
                if (yield from self.draft.all_fit(affected(step), self.still_fits)):
                    spared.append((step, uid))
                else:
                    self.draft.take_out(step, uid)
                yield
        return spared
