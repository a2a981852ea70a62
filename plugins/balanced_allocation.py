from collections.abc import Hashable

import numpy as np
from pydantic import field_validator

from plugins.resource_usage import CPU_AND_MEMORY, Floats, ResourceWeight, usages
from scheduler.framework import MAX_SCORE, SKIP, Arguments, Mask, NodeView, Pod, ScorePlugin, Scores, Skip


class NodeResourcesBalancedAllocation(ScorePlugin):
    """Prefers nodes whose resources would be used in equal shares, so that none is stranded."""

    class Args(Arguments):
        resources: tuple[ResourceWeight, ...] = ()

        @field_validator("resources")
        @classmethod
        def _check(cls, resources: tuple[ResourceWeight, ...]) -> tuple[ResourceWeight, ...]:
            if any(each.weight > 1 for each in resources) or len({each.name for each in resources}) < len(resources):
                raise ValueError("each resource is listed once, with weight 1")
            return resources

    args: Args

    def pre_score(self, pod: Pod, nodes: NodeView) -> Skip | None:
        # A pod that asks for nothing changes no balance, so all such pods would pile onto the same node.
        for each in self.args.resources or CPU_AND_MEMORY:
            if each.name in pod.requests.actual:
                return None
        return SKIP

    def score_key(self, pod: Pod) -> Hashable:
        return tuple(pod.requests.actual.items())

    def score(self, pod: Pod, nodes: NodeView) -> Scores:
        used = usages(pod, nodes, self.args.resources or CPU_AND_MEMORY, padded=False)
        if len(used) < 2:
            return MAX_SCORE
        shares = [usage.requested / usage.allocatable for usage in used]
        if len(used) == 2 and used[0].offered is None and used[1].offered is None:
            deviation = abs(shares[0] - shares[1]) / 2
        else:
            everywhere = np.ones(len(nodes), np.bool_)
            offered = np.array([everywhere if usage.offered is None else usage.offered for usage in used])
            deviation = _deviation(np.array(shares).reshape(offered.shape), offered)
        return np.array((1 - deviation) * MAX_SCORE, np.int64, ndmin=1)


def _deviation(shares: Floats, offered: Mask) -> Floats:
    """The standard deviation of each node's (column's) shares, over the resources that it offers."""
    count = offered.sum(axis=0)
    mean = (shares * offered).sum(axis=0) / np.maximum(count, 1)
    deviation: Floats = np.sqrt((np.square(shares - mean) * offered).sum(axis=0) / np.maximum(count, 1))
    # For two shares this is the same but for rounding, which can tip an integer score.
    half_range: Floats = ((shares * offered).max(axis=0) - np.where(offered, shares, 1).min(axis=0)) / 2
    return np.where(count == 2, half_range, deviation)
