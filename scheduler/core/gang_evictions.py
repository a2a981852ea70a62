"""Stops a gang's unsent evictions as soon as its plan no longer works.

A preemptor's evictions are sent only while it is nominated. So the members whose evictions are under way lose their
nominations, and the gang's next trial takes up again those that are still of use. The other members keep their room.
"""

import math
from collections import defaultdict
from collections.abc import Awaitable, Callable, Collection, Iterator, Set
from dataclasses import dataclass, field
from functools import partial

from scheduler.cache.view import NodeView
from scheduler.core.cycle import FollowUp, Parts
from scheduler.core.filtering import Verdict
from scheduler.core.gang_draft import Step
from scheduler.core.gang_holds import drop_nominations
from scheduler.core.gang_roster import Gang
from scheduler.core.gang_shapes import free, shape_of
from scheduler.core.profile import PluginError
from scheduler.core.queue import Entry
from scheduler.framework import HOSTNAME, Pod
from scheduler.model.selectors import Selector


@dataclass(eq=False)
class _Plan:
    demand: object = None  # what the gang needed when the plan was made
    under_way: dict[Entry, object] = field(default_factory=dict)  # each member's latest action
    places: dict[str, str] = field(default_factory=dict)  # each member's node, by UID
    pods_on: dict[str, list[Pod]] = field(default_factory=dict)  # the members and stand-ins, by node
    victims: set[str] = field(default_factory=set)
    attractors: dict[str, Pod] = field(default_factory=dict)  # by UID, the residents that members may have to follow
    keys: set[str] = field(default_factory=set)  # the topology keys by which other pods can keep a member out
    # Members can rest on each other, so a plan is judged only once they are all nominated.
    unnominated: set[str] = field(default_factory=set)
    doubts: dict[str, set[str]] = field(default_factory=dict)  # until then, the topology keys to judge by, by node


class Evictions:
    def __init__(self, parts: Parts) -> None:
        self._state, self._profiles, self._holds = parts.state, parts.profiles, parts.holds
        self._plans: dict[Gang, _Plan] = {}

    def watch(self, gang: Gang, steps: Collection[Step], demand: object) -> None:
        """Takes a gang's latest plan. The actions of the one before may still be under way."""
        earlier = self._plans.get(gang, _Plan())
        plan = self._plans[gang] = _Plan(demand, earlier.under_way, pods_on=defaultdict(list))
        for step in steps:
            plan.places[step.entry.pod.uid] = step.node_name
            plan.pods_on[step.node_name].append(step.entry.pod)
            plan.victims.update(step.victims)
            plan.keys.update(_repelling_keys(step.entry.pod))
        plan.unnominated.update(plan.places)
        plan.attractors = {pod.uid: pod for pod in self._attractors(steps) if pod.uid not in plan.victims}
        for node_name, pod in gang.stand_ins.items():
            plan.pods_on[node_name].append(pod)

    def is_watching(self, gang: Gang) -> bool:
        return gang in self._plans

    def check(self, gang: Gang, demand: object) -> None:
        """For a gang that is being watched."""
        if demand != self._plans[gang].demand:
            self.stop(gang)

    def follow_up(self, gang: Gang, entry: Entry, action: Callable[[Awaitable[bool]], Awaitable[None]]) -> FollowUp:
        under_way = self._plans[gang].under_way

        async def run(nominated: Awaitable[bool]) -> None:
            try:
                await action(nominated)
            finally:
                if under_way.get(entry) is run:
                    del under_way[entry]

        under_way[entry] = run
        return FollowUp(entry, entry.status.nominated_node, run)

    def forget(self, gang: Gang) -> None:
        """For a gang whose nominations are all about to end."""
        self._plans.pop(gang, None)

    def drop_idle(self) -> None:
        """To be called while no plan is being adopted."""
        self._plans = {gang: plan for gang, plan in self._plans.items() if plan.under_way}

    def note(self, uid: str) -> None:
        """To be called after anything about a pod has changed."""
        cluster = self._state.cluster
        for gang, plan in list(self._plans.items()):
            pod = cluster.resident(uid) or cluster.nominee(uid)
            if uid in plan.places:
                if pod and pod.node_name == plan.places[uid]:
                    plan.unnominated.discard(uid)
                elif uid not in plan.unnominated or uid not in gang.waiting:
                    self.stop(gang)
            elif uid in plan.attractors and (pod is None or pod.labels != plan.attractors[uid].labels):
                self.stop(gang)
            elif pod and uid not in plan.victims:
                self.review(gang, pod.node_name, plan.keys.union(_repelling_keys(pod)))

    def note_node(self, name: str) -> None:
        for gang, plan in list(self._plans.items()):
            self.review(gang, name, plan.keys)

    def review(self, gang: Gang, node_name: str, keys: Collection[str] = ()) -> None:
        """Judges the plan again on a node, and in the node's domains by these topology keys."""
        if not (plan := self._plans.get(gang)):
            return
        if plan.unnominated:
            plan.doubts.setdefault(node_name, set()).update(keys)
            return
        places = [(pod, node_name) for pod in plan.pods_on.get(node_name, ())]
        if not all(self._fits(plan, *each) for each in (*places, *self._samples(plan, node_name, keys))):
            self.stop(gang)

    def confirm(self, gang: Gang, changed_nodes: Set[str]) -> Iterator[None]:
        """Once the members are nominated, judges what has happened meanwhile. It can be paused at each item."""
        doubts = self._plans.get(gang, _Plan()).doubts
        for node_name in sorted(doubts.keys() | changed_nodes):
            self.review(gang, node_name, doubts.get(node_name, ()))
            yield

    def stop(self, gang: Gang) -> None:
        if not (plan := self._plans.pop(gang, None)):
            return
        gang.revision += 1
        if evicting := list(gang.still_waiting(plan.under_way)):
            gang.rests_until = gang.turn_at = -math.inf
            drop_nominations(self._state, evicting)
            self._state.queue.activate(evicting[0])

    def _attractors(self, steps: Collection[Step]) -> Iterator[Pod]:
        cluster, terms = self._state.cluster, {term for step in steps for term in step.entry.pod.affinity_terms}
        for selector in {term.selector for term in terms if term.required and term.attracts}:
            residents = NodeView(cluster).residents()
            matches = cluster.pods.function((_is_selected, selector), partial(_is_selected, selector))
            yield from residents[residents.evaluate(matches) != 0]

    def _samples(self, plan: _Plan, node_name: str, keys: Collection[str]) -> Iterator[tuple[Pod, str]]:
        """A pod bars a whole domain or none of it, so one member of each shape there answers for the others."""
        nodes = NodeView(self._state.cluster)
        for node in nodes.named([node_name]) if keys else ():
            for key in node.labels.keys() & keys:
                domain = nodes.where(nodes.has_label(key, [node.labels[key]]))
                places = ((pod, each.name) for each in domain for pod in plan.pods_on.get(each.name, ()))
                yield from {shape_of(pod): (pod, name) for pod, name in places if pod.uid in plan.places}.values()

    def _fits(self, plan: _Plan, pod: Pod, node_name: str) -> bool:
        """Once the victims are gone, and beside the other members."""
        node = NodeView(self._state.cluster).named([node_name])
        residents = node.residents()
        victims = (each.uid for each in residents if each.uid in plan.victims)
        node = node.without(residents[residents.has_uid(victims)]).sharing(self._holds.nominees_ahead_of(pod))
        if pod.uid not in plan.places:
            node = node.where(~node.cordoned)
            return all((free(node, name) >= asked).any() for name, asked in pod.requests.actual.items())
        try:
            return bool(len(node) and Verdict(self._profiles[pod.scheduler_name], pod, node).feasible)
        except PluginError:
            return False


def _is_selected(selector: Selector, pod: Pod) -> int:
    return selector.matches(pod.labels)


def _repelling_keys(pod: Pod) -> set[str]:
    keys = {term.topology_key for term in pod.affinity_terms if term.required and not term.attracts}
    return keys.union(each.topology_key for each in pod.spread_constraints if each.required) - {HOSTNAME}
