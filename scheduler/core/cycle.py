"""One attempt, from PreEnqueue to Reserve. It never waits, so nothing changes under it and no wake-up is missed."""

import logging
from collections.abc import Awaitable, Callable, Mapping
from random import Random
from typing import NamedTuple

import numpy as np
import structlog

from scheduler.cache.view import NodeView
from scheduler.core.filtering import Diagnosis, Verdict
from scheduler.core.gang_holds import Holds
from scheduler.core.metrics import Metrics
from scheduler.core.outcomes import NO_NODES, SCHEDULER_ERROR, UNSCHEDULABLE, UNSUPPORTED, Outcomes
from scheduler.core.post_filtering import post_filter
from scheduler.core.profile import PluginError, Profile
from scheduler.core.queue import Entry
from scheduler.core.scoring import best_node, score_nodes
from scheduler.core.state import Placement, State
from scheduler.framework import Remedy, Scores
from scheduler.model.pod import Condition, Pod

_HELD = Remedy("preemption: not needed, once a gang's hold on room has ended.")

log = structlog.get_logger()


class FollowUp(NamedTuple):
    """What a PostFilter plugin wants done off the cycle."""

    entry: Entry
    node_name: str
    action: Callable[[Awaitable[bool]], Awaitable[None]]


class Parts(NamedTuple):
    """What a decision is made with, for one pod or for a gang."""

    profiles: Mapping[str, Profile]
    state: State
    holds: Holds
    outcomes: Outcomes
    metrics: Metrics
    clock: Callable[[], float]
    random: Random


class Cycle:
    def __init__(self, parts: Parts) -> None:
        self._profiles, self._state, self._holds, self._outcomes, self._metrics, self._clock, self._random = parts
        self._logs_judgements = log.is_enabled_for(logging.DEBUG)

    def attempt(self, entry: Entry) -> Placement | FollowUp | None:
        """Takes a pod that is in flight, and leaves it assumed, parked or backing off."""
        started_at = self._clock()
        profile = self._profiles[entry.pod.scheduler_name]
        entry.attempts += 1
        try:
            if self._is_gated(profile, entry):
                entry.attempts -= 1
                return None
            return self._decide(profile, entry, started_at)
        except PluginError as error:
            log.debug("Plugin failed", pod=entry.pod.key, exc_info=True)
            condition = Condition(SCHEDULER_ERROR, str(error))
            self._outcomes.failed(entry, condition, started_at, nominated_node=entry.status.nominated_node)
            self._state.queue.retry(entry)
            return None

    def _is_gated(self, profile: Profile, entry: Entry) -> bool:
        if (gate := profile.gate(entry.pod)) is None:
            return False
        plugin, reason = gate
        log.debug("Pod is gated", pod=entry.pod.key, plugin=plugin.name, reason=reason)
        self._state.queue.park(entry, [plugin], gated=True)
        return True

    def _decide(self, profile: Profile, entry: Entry, started_at: float) -> Placement | FollowUp | None:
        pod, nominated = entry.pod, entry.status.nominated_node
        nodes = NodeView(self._state.cluster)
        if pod.unsupported or not len(nodes):
            condition = (
                Condition(UNSUPPORTED, f"Berth can't place this pod: {pod.unsupported}")
                if pod.unsupported
                else Condition(UNSCHEDULABLE, NO_NODES)
            )
            self._outcomes.failed(entry, condition, started_at)
            self._state.queue.park(entry, ())
            return None

        nominees = self._holds.nominees_ahead_of(pod)
        verdict = Verdict(profile, pod, nodes.named([nominated]), nominees) if nominated else None
        if verdict is None or not len(verdict.feasible):
            verdict = Verdict(profile, pod, nodes, nominees)
        feasible = verdict.feasible
        if not len(feasible):
            diagnosis = Diagnosis(profile, pod, verdict, nominees, nominated)
            return self._fail(profile, entry, verdict.message(), diagnosis, started_at)

        scores = score_nodes(profile, pod, feasible) if len(feasible) > 1 else {}
        node = best_node(feasible, scores, self._random) if len(feasible) > 1 else feasible[0]
        if self._logs_judgements:
            _log_judgement(pod, feasible, scores)
        self._metrics.algorithm_seconds.observe(self._clock() - started_at)
        return self._reserve(self._state.assume(entry, profile, node.name, started_at))

    def _reserve(self, placement: Placement) -> Placement | None:
        try:
            reason = placement.profile.run_reserve(placement.pod, placement.node_name)
        except PluginError:
            self._state.forget(placement)
            raise
        if reason is not None:
            self._outcomes.abandon(placement, Condition(UNSCHEDULABLE, reason))
            return None
        return placement

    def _fail(
        self, profile: Profile, entry: Entry, message: str, diagnosis: Diagnosis, started_at: float
    ) -> FollowUp | None:
        self._metrics.algorithm_seconds.observe(self._clock() - started_at)
        disturbances = self._state.disturbances
        outwaits = not diagnosis.nominated_node and self._holds.gaps_keep_out(entry.pod)
        remedy, awaited = (_HELD, []) if outwaits else post_filter(profile, entry.pod, diagnosis)
        node_name = diagnosis.nominated_node if remedy.nominated_node is None else remedy.nominated_node
        if remedy.nominated_node:
            self._state.displace_nominees(entry.pod, node_name)
        condition = Condition(UNSCHEDULABLE, f"{message} {remedy.message}".rstrip())
        self._outcomes.failed(entry, condition, started_at, nominated_node=node_name)
        self._state.queue.park(entry, {*diagnosis.plugins, *awaited}, alarm_seconds=remedy.retry_seconds)
        if self._state.disturbances != disturbances:  # a plugin recalled a pod, before this one could be woken
            self._state.queue.activate(entry)
        return FollowUp(entry, node_name, remedy.action) if remedy.action else None


def _log_judgement(pod: Pod, feasible: NodeView, scores: Mapping[str, Scores]) -> None:
    log.debug(
        "Judged pod",
        pod=pod.key,
        feasible=[node.name for node in feasible],
        scores={plugin: np.broadcast_to(each, len(feasible)).tolist() for plugin, each in scores.items()},
    )
