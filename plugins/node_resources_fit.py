from collections.abc import Hashable, Iterator
from functools import cached_property, partial
from itertools import pairwise
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from plugins.resource_usage import CPU_AND_MEMORY, Floats, ResourceWeight, Usage, usages
from scheduler.framework import (
    MAX_SCORE,
    PODS,
    Arguments,
    Change,
    Closed,
    FilterPlugin,
    Ints,
    NodeView,
    Pod,
    Rejection,
    Requested,
    ScorePlugin,
    format_amount,
    is_extended,
    one_of,
    qualified_name,
)


class ShapePoint(Closed):
    utilization: int = Field(ge=0, le=100)
    score: int = Field(ge=0, le=10)


class Ratio(Closed):
    shape: tuple[ShapePoint, ...] = Field(min_length=1)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if any(left.utilization >= right.utilization for left, right in pairwise(self.shape)):
            raise ValueError("the shape's utilization values must increase")
        return self

    @cached_property
    def scores(self) -> Floats:
        """The score for each whole percentage: straight lines between the points, in integer steps."""
        table = np.full(101, self.shape[-1].score * 10.0)
        table[: self.shape[0].utilization + 1] = self.shape[0].score * 10
        for left, right in pairwise(self.shape):
            width = right.utilization - left.utilization
            climb = np.trunc((right.score - left.score) * 10 * np.arange(width + 1) / width)
            table[left.utilization : right.utilization + 1] = left.score * 10 + climb
        return table


class ScoringStrategy(Closed):
    type: Annotated[str, one_of("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")] = "LeastAllocated"
    resources: tuple[ResourceWeight, ...] = ()
    requested_to_capacity_ratio: Ratio | None = None

    @model_validator(mode="after")
    def _check_ratio(self) -> Self:
        if self.type == "RequestedToCapacityRatio" and self.requested_to_capacity_ratio is None:
            raise ValueError("type RequestedToCapacityRatio needs requestedToCapacityRatio.shape")
        if "type" not in self.model_fields_set and self.requested_to_capacity_ratio is not None:
            raise ValueError("requestedToCapacityRatio needs type: RequestedToCapacityRatio")
        return self


class NodeResourcesFit(FilterPlugin, ScorePlugin):
    """Keeps a pod off nodes without room for its requests, and rates the rest by how full they would be."""

    class Args(Arguments):
        ignored_resources: frozenset[Annotated[str, AfterValidator(qualified_name)]] = frozenset()
        ignored_resource_groups: frozenset[Annotated[str, Field(pattern="^[^/]+$")]] = frozenset()
        scoring_strategy: ScoringStrategy = ScoringStrategy()

    args: Args
    wakes_on = Change.NODE_ALLOCATABLE | Change.POD_REMOVED | Change.POD_REQUESTS
    reports_every_reason = True

    def filter(self, pod: Pod, nodes: NodeView) -> Iterator[Rejection]:
        if np.count_nonzero(full := nodes.lacks(PODS, 1)):
            yield Rejection(full, "Too many pods", True, lambda i: f"at its limit of {nodes.allocatable(PODS)[i]} pods")
        for resource, asked in pod.requests.actual.items():
            if np.count_nonzero(short := nodes.lacks(resource, asked)) and not self._ignores(resource):
                detail = partial(_shortfall, nodes, resource, asked)
                yield Rejection(short, f"Insufficient {resource}", nodes.allocatable(resource) >= asked, detail)

    def _ignores(self, resource: str) -> bool:
        return is_extended(resource) and (
            resource in self.args.ignored_resources or resource.partition("/")[0] in self.args.ignored_resource_groups
        )

    def score_key(self, pod: Pod) -> Hashable:
        return *pod.requests.actual.items(), *pod.requests.padded_incoming.items()

    def score(self, pod: Pod, nodes: NodeView) -> Ints:
        """The weighted mean of the resources' scores, over the resources that each node offers."""
        strategy = self.args.scoring_strategy
        by_shape = strategy.type == "RequestedToCapacityRatio"
        total: Floats | float = 0.0
        weights: Ints | int = 0
        for usage in usages(pod, nodes, strategy.resources or CPU_AND_MEMORY, padded=True):
            scores, counts = self._score_resource(usage), usage.offered
            if by_shape:
                counts = scores > 0 if counts is None else (scores > 0) & counts
            weight = usage.weight if counts is None else usage.weight * counts
            total = total + scores * weight
            weights = weights + weight
        mean = total / (max(weights, 1) if isinstance(weights, int) else np.maximum(weights, 1))
        whole = np.empty(len(nodes), np.int64)
        whole[:] = mean + 0.5 if by_shape else mean
        return whole

    def _score_resource(self, usage: Usage) -> Floats:
        strategy = self.args.scoring_strategy
        amount = usage.allocatable - usage.requested if strategy.type == "LeastAllocated" else usage.requested
        percent: Floats = np.floor(amount * MAX_SCORE / usage.allocatable)
        shape = strategy.requested_to_capacity_ratio if strategy.type == "RequestedToCapacityRatio" else None
        return percent if shape is None else shape.scores[percent.astype(np.int64)]


def _shortfall(nodes: NodeView, resource: str, asked: int, index: int) -> str:
    allocatable = int(nodes.allocatable(resource)[index])
    if not allocatable:
        return f"has no {resource}"
    free = allocatable - int(nodes.count(Requested(resource))[index])
    short, left, whole = (format_amount(resource, n, exact=False) for n in (asked - free, max(free, 0), allocatable))
    return f"short by {short} {resource} ({left} of {whole} free)"
