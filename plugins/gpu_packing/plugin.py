from typing import Annotated

import numpy as np
from pydantic import AfterValidator

from plugins.gpu_packing.demand import Demand
from plugins.resource_usage import Floats
from scheduler.framework import (
    MAX_SCORE,
    SKIP,
    Arguments,
    Handle,
    Ints,
    NodeView,
    Pod,
    Requested,
    ScorePlugin,
    Scores,
    Skip,
    is_extended,
    qualified_name,
    untolerated,
)

# Costs are in nodes' worth of devices. Those that differ by less than this are a tie.
TIE = 1e-4
# For a node whose devices the pod doesn't use, even if all are taken: they will be freed, and need CPU and memory then.
TRESPASS = 1.0


def _extended(name: str) -> str:
    if not is_extended(qualified_name(name)):
        raise ValueError(f"{name!r} is not an extended resource, such as nvidia.com/gpu")
    return name


class GpuPacking(ScorePlugin):
    """Prefers the nodes where a pod leaves the most GPUs usable by the pods that are likely to follow.

    This is fragmentation gradient descent (Weng et al., USENIX ATC 2023), for whole devices of any extended resource.
    """

    class Args(Arguments):
        resources: frozenset[Annotated[str, AfterValidator(_extended)]] = frozenset()

    args: Args
    # It has to outweigh the default scores, which spread pods over the emptiest nodes.
    default_weight = 3

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self._demands: dict[str, Demand] = {}

    def pre_score(self, pod: Pod, nodes: NodeView) -> Skip | None:
        return None if self._resources(nodes) else SKIP

    def score(self, pod: Pod, nodes: NodeView) -> Scores:
        self._demands = {name: self._demands.get(name) or Demand(name) for name in self._resources(nodes)}
        costs = np.zeros(len(nodes))
        cluster = self.handle.nodes
        for resource, demand in self._demands.items():
            offering = nodes.allocatable(resource) > 0
            asks = resource in pod.requests.actual
            if not asks:
                costs += offering * TRESPASS
            # A resource that nobody uses is no reason to pack.
            if offering.any() and (asks or cluster.count(Requested(resource)).any()):
                demand.refresh(cluster, self.handle.now())
                costs[offering] += demand.loss(pod, nodes.where(offering))
        if nodes.any_taints:  # on nodes that passed the filters, these are PreferNoSchedule
            shunned = nodes.map_taints(lambda taints: len(untolerated(taints, pod.tolerations)))
            costs[shunned > 0] = costs.max() + TRESPASS
        scores = _rate(costs)
        return scores // self.default_weight if _has_preferences(pod) else scores

    def _resources(self, nodes: NodeView) -> list[str]:
        named = self.args.resources
        return sorted(name for name in nodes.resources if (name in named if named else is_extended(name)))


def _rate(costs: Floats) -> Ints:
    """The cheapest nodes get full marks and the others half at most, since a small loss on every pod adds up.

    The others are on a log scale, so that they stay in order beside one that is far worse.
    """
    excess = np.log(np.maximum((costs - costs.min()) / TIE, 1))
    others = MAX_SCORE / 2 * (1 - excess / (excess.max() or 1))
    return np.where(excess > 0, others, MAX_SCORE).astype(np.int64)


def _has_preferences(pod: Pod) -> bool:
    """What a pod asks for in so many words comes before packing."""
    return (
        bool(pod.node_affinity.preferred)
        or any(term.weight for term in pod.affinity_terms)
        or any(not constraint.required for constraint in pod.spread_constraints)
    )
