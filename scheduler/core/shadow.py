"""Judges another scheduler's binds with Berth's own filters and scores. Nothing is queued, assumed or written."""

from collections.abc import Callable, Iterable, Iterator
from enum import StrEnum
from itertools import islice
from random import Random
from typing import Any, NamedTuple, NoReturn

import numpy as np
import structlog
from prometheus_client import CollectorRegistry, Counter, Histogram

from scheduler.cache.view import nominees_ahead_of
from scheduler.config.load import Config
from scheduler.core.engine import Engine
from scheduler.core.filtering import Objections, Verdict
from scheduler.core.profile import PluginError
from scheduler.core.scoring import best_node, score_nodes
from scheduler.framework import ApiError, Change, NodeView, Pod

# How many later binds may have been decided before the one that is judged.
MAX_IN_FLIGHT = 256

log = structlog.get_logger()


class Result(StrEnum):
    PREFERRED = "preferred"  # no node scores higher
    ALLOWED = "allowed"
    CONCURRENT = "concurrent"  # allowed once the binds that landed just after it count too
    REJECTED = "rejected"
    UNSUPPORTED = "unsupported"
    ERROR = "error"
    MISSED = "missed"  # made while a watch was down, so the state before it is not known


class Judgement(NamedTuple):
    result: Result
    preferred: str = ""  # Berth's own choice, if any node fits
    reasons: dict[str, str] = {}  # against the node, by plugin
    score_gaps: dict[str, int] = {}  # the preferred node's weighted score less this node's, by plugin


class NoOutlet:
    """Refuses every write. It has no client, so a plugin can't write even with the rights to."""

    async def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise ApiError(403, "this Berth only reads")

    def _ignore(self, *_: Any, **__: Any) -> None:
        return None

    bind = read_pod = patch = delete = evict = write_status = _refuse
    announce = report = withdraw = _ignore


class Shadow:
    """Give it every pod that has not finished, in the order of their changes, and other kinds through `engine.state`.

    The profile that judges is the one named like the other scheduler, or else the first.
    """

    def __init__(
        self,
        config: Config,
        scheduler_name: str,
        *,
        clock: Callable[[], float],
        random: Random,
        registry: CollectorRegistry,
    ) -> None:
        self.engine = engine = Engine(config, NoOutlet(), clock=clock, random=random, registry=registry)
        self.profile = engine.profiles.get(scheduler_name) or next(iter(engine.profiles.values()))
        self._scheduler_name = scheduler_name
        self._cluster = engine.state.cluster
        self._random = random
        self._pending: dict[str, Pod] = {}  # the other scheduler's, by UID

        self._binds = Counter(
            "berth_shadow_binds_total",
            "The other scheduler's binds, by Berth's verdict.",
            ["result"],
            registry=registry,
        )
        self._rejections = Counter(
            "berth_shadow_rejections_total",
            "Rejected binds, by each plugin that objects.",
            ["plugin"],
            registry=registry,
        )
        self._score_gap = Histogram(
            "berth_shadow_score_gap",
            "How far the node of an allowed bind scores below Berth's choice.",
            buckets=[0, 1, 2, 5, 10, 20, 50, 100, 200, 500],
            registry=registry,
        )
        for result in Result:
            self._binds.labels(result)

    def set_pod(self, uid: str, pod: Pod | None, *, in_order: bool, upcoming: Iterable[Pod] = ()) -> Judgement | None:
        """Sets or (None) removes a pod, and answers with the judgement if this is its bind.

        `in_order` says that the cache has all that happened before this change and nothing later. `upcoming` has the
        pods of the changes that follow it, as far as they are known. A pod that is created on a node is not judged.
        """
        cluster, before, judgement = self._cluster, self._pending.pop(uid, None), None
        if pod is None:
            cluster.remove_nominee(uid)
            cluster.remove_resident(uid)
        elif pod.node_name:
            if before:
                judgement = self._judge(before, pod.node_name, upcoming) if in_order else Judgement(Result.MISSED)
                self._report(pod, judgement)
            cluster.set_resident(pod)
        else:
            self._set_pending(pod)
        return judgement

    def _set_pending(self, pod: Pod) -> None:
        if pod.scheduler_name == self._scheduler_name:
            self._pending[pod.uid] = pod
        if pod.nominated_node and not pod.terminating:
            self._cluster.set_nominee(pod, pod.nominated_node)
        else:
            self._cluster.remove_nominee(pod.uid)

    def _judge(self, pod: Pod, node_name: str, upcoming: Iterable[Pod]) -> Judgement:
        if pod.unsupported:
            return Judgement(Result.UNSUPPORTED, reasons={"": pod.unsupported})
        pod = pod._replace(scheduler_name=self.profile.name)
        try:
            if gate := self.profile.gate(pod):
                return Judgement(Result.REJECTED, reasons={gate[0].name: gate[1]})
            return self._weigh(pod, node_name, upcoming)
        except PluginError as error:
            return Judgement(Result.ERROR, reasons={"": str(error)})

    def _weigh(self, pod: Pod, node_name: str, upcoming: Iterable[Pod]) -> Judgement:
        # As in an attempt, a nominated node that fits is taken without a look at the others.
        feasible = self._feasible(pod, self.engine.nodes.named([pod.nominated_node])) if pod.nominated_node else None
        feasible = feasible or self._feasible(pod, self.engine.nodes)
        scores = score_nodes(self.profile, pod, feasible) if len(feasible) > 1 else {}
        preferred = best_node(feasible, scores, self._random).name if len(feasible) else ""
        if not len(feasible.named([node_name])):
            reasons = self._objections(pod, node_name)
            raced = self._could_be_a_race(pod, reasons) and self._fits_later(pod, node_name, upcoming)
            return Judgement(Result.CONCURRENT if raced else Result.REJECTED, preferred, reasons)
        best, taken = (int(feasible.has_name([name]).argmax()) for name in (preferred, node_name))
        gaps = {
            plugin: int(each[best] - each[taken]) for plugin, each in scores.items() if isinstance(each, np.ndarray)
        }
        if sum(gaps.values()) == 0:
            return Judgement(Result.PREFERRED, node_name)
        return Judgement(Result.ALLOWED, preferred, score_gaps={plugin: gap for plugin, gap in gaps.items() if gap})

    def _feasible(self, pod: Pod, nodes: NodeView) -> NodeView:
        return (
            Verdict(self.profile, pod, nodes, nominees_ahead_of(self._cluster, pod)).feasible if len(nodes) else nodes
        )

    def _objections(self, pod: Pod, node_name: str) -> dict[str, str]:
        node = self.engine.nodes.named([node_name])
        if not len(node):
            return {"": "the node doesn't exist"}
        texts: dict[str, dict[str, None]] = {}
        for each in Objections(self.profile, pod, node, nominees_ahead_of(self._cluster, pod)):
            text = f"{each.reason} ({each.detail()})" if each.detail else each.reason
            texts.setdefault(each.plugin, {})[text] = None
        return {plugin: ", ".join(reasons) for plugin, reasons in texts.items()}

    def _could_be_a_race(self, pod: Pod, objecting: Iterable[str]) -> bool:
        """A scheduler counts its decisions before their binds land, and those land in any order.

        That matters only to rules that another pod's arrival can satisfy: the pod's spreading and its affinity.
        """
        plugins = map(self.profile.plugins.get, objecting)
        has_rules = bool(pod.spread_constraints or pod.affinity_terms)
        return has_rules and all(plugin and Change.POD_ADDED in plugin.wakes_on for plugin in plugins)

    def _fits_later(self, pod: Pod, node_name: str, upcoming: Iterable[Pod]) -> bool:
        """Whether the node passes at any point while the binds of the pods that were pending with this one land."""
        landed: list[Pod] = []
        try:
            for other in islice(self._binds_among(upcoming), MAX_IN_FLIGHT):
                landed.append(self._pending.pop(other.uid))
                self._cluster.set_resident(other)
                if len(self._feasible(pod, self.engine.nodes.named([node_name]))):
                    return True
            return False
        finally:
            for other in landed:
                self._cluster.remove_resident(other.uid)
                self._set_pending(other)

    def _binds_among(self, upcoming: Iterable[Pod]) -> Iterator[Pod]:
        return (pod for pod in upcoming if pod.node_name and pod.uid in self._pending)

    def _report(self, pod: Pod, judgement: Judgement) -> None:
        result, preferred, reasons, gaps = judgement
        self._binds.labels(result).inc()
        if result in (Result.PREFERRED, Result.ALLOWED):
            self._score_gap.observe(sum(gaps.values()))
        for plugin in filter(None, reasons) if result is Result.REJECTED else ():
            self._rejections.labels(plugin).inc()
        write = {Result.REJECTED: log.warning, Result.ERROR: log.error}.get(result, log.info)
        words = [f"{plugin}: {reason}" if plugin else reason for plugin, reason in reasons.items()]
        details = {"preferred": preferred, "reasons": words, "score_gaps": gaps}
        given = {name: value for name, value in details.items() if value}
        write("Judged bind", pod=pod.key, node=pod.node_name, result=result.value, **given)
