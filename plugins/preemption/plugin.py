from collections import Counter
from collections.abc import Collection
from functools import partial
from typing import Annotated
from weakref import WeakKeyDictionary

import numpy as np
import structlog
from pydantic import Field

from plugins.preemption.books import Books, Record, Round
from plugins.preemption.budgets import BUDGET
from plugins.preemption.eligibility import STUCK_SECONDS, Eligibility, stuck_at
from plugins.preemption.evicting import Eviction
from plugins.preemption.metrics import Metrics
from plugins.preemption.search import Evictable, Plan, cheapest_plan
from scheduler.framework import (
    Arguments,
    Change,
    Diagnosis,
    Event,
    Handle,
    NodeView,
    Pod,
    PreemptionPlugin,
    Proposal,
    Remedy,
    one_of,
    unavailable,
)

# Once another scheduler has taken the room this often, the pod gets one last round, in which it evicts only our own.
MAX_ROOMS_LOST = 3
REST_SECONDS = (2, 8)  # after each loss before that
# A budget's allowance also depends on which pods are ready, and a change in that wakes nobody.
BUDGET_RETRY_SECONDS = 10

NEVER = "not eligible due to preemptionPolicy=Never."
WAITING = "not eligible due to a terminating pod on the nominated node."
RESTING = "backing off, because another scheduler took the room that was freed."
STOPPED = "stopped, because another scheduler keeps taking the room that is freed."
NO_VICTIMS = "No preemption victims found for incoming pod"
NOT_HELPFUL = "Preemption is not helpful for scheduling"

log = structlog.get_logger()


class DefaultPreemption(PreemptionPlugin):
    """Makes room for a pod that fits nowhere, by evicting as little as possible of lower priority from one node."""

    class Args(Arguments):
        budget_policy: Annotated[str, one_of("BestEffort", "Strict")] = "BestEffort"
        victims: Annotated[str, one_of("AnyScheduler", "OwnPods")] = "AnyScheduler"
        # kube-scheduler examines a sample of this size. Berth examines every node.
        min_candidate_nodes_percentage: int = Field(default=10, ge=0, le=100)
        min_candidate_nodes_absolute: int = Field(default=100, ge=0)

    args: Args
    # These are for a pod that budgets hold up. For any other, the filters in its way know what could help.
    wakes_on = Change.POD_LABELS | Change.POD_TERMINATING | Change.POD_REMOVED
    watches = (BUDGET,)

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self._strict = args.budget_policy == "Strict"
        self._books, self._metrics = handle.shared(Books), handle.shared(Metrics)
        self._eligibility = handle.shared(Eligibility)
        # Like pods in an unchanged cluster are given the same view of their candidates, and get the same answer.
        self._futile: WeakKeyDictionary[NodeView, Remedy] = WeakKeyDictionary()

    def propose(self, pod: Pod, diagnosis: Diagnosis) -> Proposal | Remedy:
        self._metrics.attempts.inc()
        if not pod.may_preempt:
            return _remedy(NEVER, None)
        record, candidates = self._books.record(pod), diagnosis.candidates
        if diagnosis.nominated_node and (proposal := self._stay(pod, record, diagnosis, candidates)):
            return proposal
        self._check_for_theft(pod, record)
        if (rest := record.resting_until - self.handle.now()) > 0:
            return _remedy(RESTING, "", rest)
        # The pod's condition carries this across a restart.
        if not record.rooms_lost and pod.condition and pod.condition.message.endswith(STOPPED):
            record.rooms_lost = MAX_ROOMS_LOST + 1
        if record.rooms_lost > MAX_ROOMS_LOST:
            return _remedy(STOPPED, "")
        return self._preempt(pod, record, diagnosis, candidates)

    def _stay(self, pod: Pod, record: Record, diagnosis: Diagnosis, candidates: NodeView) -> Proposal | None:
        """Keeps the nomination and evicts no more, if there are pods to wait for and the node can still serve."""
        node = candidates.named([diagnosis.nominated_node])
        evictable = self._evictable(pod, record, diagnosis, node)
        round_ = record.round
        if round_ and not round_.interrupted and round_.plan.node_name == diagnosis.nominated_node:
            patience = self._patience(round_.plan)
            if patience and len(evictable.pods) and diagnosis.fits(node.without(evictable.pods))[0]:
                remedy = _remedy(WAITING, diagnosis.nominated_node, patience)
                return Proposal(diagnosis.nominated_node, self._victims_left(round_.plan), False, lambda _: remedy)
        plan = self._search(node, diagnosis, evictable.where(evictable.leaving))
        return plan and self._proposal(pod, record, plan)

    def _preempt(self, pod: Pod, record: Record, diagnosis: Diagnosis, candidates: NodeView) -> Proposal | Remedy:
        ordinary = not (record.round or record.refusals or record.rooms_lost or diagnosis.allies)
        if ordinary and (remedy := self._futile.get(candidates)):
            return remedy
        now = self.handle.now()
        record.refusals = {uid: refusal for uid, refusal in record.refusals.items() if refusal[0] > now}
        evictable = self._evictable(pod, record, diagnosis, candidates)
        plan = self._search(candidates, diagnosis, evictable)
        if plan and not (self._strict and plan.cost[0]):
            return self._proposal(pod, record, plan)
        self._give_up_node(record)
        if plan:
            budgets = ", ".join(sorted({name for victim in plan.victims for name in victim.exceeds[0]}))
            message = f"waiting, because the evictions would break PodDisruptionBudget {budgets}."
            return _remedy(message, "", BUDGET_RETRY_SECONDS)._replace(awaits_changes=True)
        if record.refusals:
            until, why = min(record.refusals.values())
            return _remedy(f"{why}.", "", until - now)
        if record.rooms_lost == MAX_ROOMS_LOST:
            return _remedy(STOPPED, "")
        remedy = _remedy(_why_not(diagnosis, candidates, evictable), "")
        if ordinary:
            self._futile[candidates] = remedy
        return remedy

    def _evictable(self, pod: Pod, record: Record, diagnosis: Diagnosis, nodes: NodeView) -> Evictable:
        own_only = self.args.victims == "OwnPods" or record.rooms_lost >= MAX_ROOMS_LOST
        lower = nodes.residents(below_priority=pod.priority)
        return self._eligibility.among(lower, spared=[*record.refusals, *diagnosis.allies], own_only=own_only)

    def _search(self, nodes: NodeView, diagnosis: Diagnosis, evictable: Evictable) -> Plan | None:
        if not len(evictable.pods):
            return None
        return cheapest_plan(nodes, diagnosis.fits, self._eligibility.limited(evictable, strict=self._strict))

    def _proposal(self, pod: Pod, record: Record, plan: Plan) -> Proposal:
        victims, evicts = [victim.pod for victim in plan.victims], not all(victim.leaving for victim in plan.victims)
        return Proposal(plan.node_name, victims, evicts, partial(self._start, pod, record, plan))

    def _start(self, pod: Pod, record: Record, plan: Plan, spared: Collection[str]) -> Remedy:
        plan = plan._replace(victims=[victim for victim in plan.victims if victim.pod.uid not in spared])
        earlier = record.round
        if earlier and earlier.plan.node_name == plan.node_name:
            record.round = Round(plan, earlier.bystanders, earlier.evictions)
        else:
            self._give_up_node(record)
            record.round = Round(plan, {each.uid for each in self._residents(plan.node_name)})
        self._books.keep(pod, record)
        if victims := [victim.pod.key for victim in plan.victims if not victim.leaving]:
            self._metrics.victims.observe(len(victims))
            log.info("Preempting", pod=pod.key, node=plan.node_name, victims=victims)
        eviction = Eviction(self.handle, pod, record, record.round, strict=self._strict)
        return _remedy(WAITING, plan.node_name, self._patience(plan))._replace(action=eviction.run)

    def _patience(self, plan: Plan) -> float:
        """How long to wait before looking at the victims again: 0 if none is left, or one is stuck."""
        now, left = self.handle.now(), self._victims_left(plan)
        return max(min((stuck_at(pod) - now if pod.terminating else STUCK_SECONDS for pod in left), default=0), 0)

    def _victims_left(self, plan: Plan) -> list[Pod]:
        victims = (self.handle.resident(victim.pod.uid) for victim in plan.victims)
        return [pod for pod in victims if pod and pod.node_name == plan.node_name]

    def _check_for_theft(self, pod: Pod, record: Record) -> None:
        """For a pod that its round won't place: was that another scheduler's doing?"""
        if not (round_ := record.round) or not round_.evictions:
            return
        node_name = round_.plan.node_name
        newcomers = (each for each in self._residents(node_name) if each.uid not in round_.bystanders)
        thief = next((each for each in newcomers if each.scheduler_name not in self.handle.scheduler_names), None)
        if thief is None:
            return
        self._give_up_node(record)
        if record.rooms_lost < len(REST_SECONDS):
            record.resting_until = self.handle.now() + REST_SECONDS[record.rooms_lost]
        record.rooms_lost += 1
        self._metrics.rooms_lost.inc()
        note = f"{thief.scheduler_name} put pod {thief.key} into the room that preemption freed on node {node_name}"
        event = Event("Warning", "PreemptionRoomLost", "Preempting", note)
        self.handle.writer.announce(pod, event, by=pod.scheduler_name)

    def _give_up_node(self, record: Record) -> None:
        if record.round:
            self._metrics.wasted_evictions.inc(record.round.evictions)
            record.round = None

    def _residents(self, node_name: str) -> list[Pod]:
        node = self.handle.nodes.named([node_name])
        return node.pods_on(0) if len(node) else []


def _remedy(message: str, nominated_node: str | None, retry_seconds: float | None = None) -> Remedy:
    return Remedy(f"preemption: {message}", nominated_node, retry_seconds=retry_seconds, awaits_changes=False)


def _why_not(diagnosis: Diagnosis, candidates: NodeView, evictable: Evictable) -> str:
    node_count = len(candidates.cluster)
    has_victims = np.zeros(node_count, np.bool_)
    has_victims[evictable.pods.rows] = True
    tried = candidates.where(candidates.pick(has_victims))
    reasons = Counter(diagnosis.reasons(tried.without(evictable.pods)) if len(tried) else {})
    reasons.update({NO_VICTIMS: len(candidates) - len(tried), NOT_HELPFUL: node_count - len(candidates)})
    return unavailable(node_count, reasons)
