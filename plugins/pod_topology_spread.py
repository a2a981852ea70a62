import math
from collections.abc import Iterator
from functools import partial
from typing import Annotated, Self

import numpy as np
from pydantic import model_validator

from plugins.siblings import CONTROLLERS, SERVICE, Siblings
from scheduler.framework import (
    HOSTNAME,
    MAX_SCORE,
    SKIP,
    ZONE,
    Arguments,
    Change,
    Domains,
    FilterPlugin,
    Handle,
    Ints,
    Mask,
    Matching,
    NodeView,
    Pod,
    PodQuery,
    Rejection,
    ScorePlugin,
    Selector,
    Skip,
    SpreadConstraint,
    match_required_affinity,
    match_tolerations,
    one_of,
    qualified_name,
)

SYSTEM_DEFAULTS = tuple(
    SpreadConstraint.model_validate({"topologyKey": key, "maxSkew": skew, "whenUnsatisfiable": "ScheduleAnyway"})
    for key, skew in ((HOSTNAME, 3), (ZONE, 5))
)
MISMATCH = "node(s) didn't match pod topology spread constraints"

Rule = tuple[SpreadConstraint, Selector]


class PodTopologySpread(FilterPlugin, ScorePlugin):
    """Spreads pods evenly over zones, hosts or any other label. Pods without constraints get the defaults."""

    class Args(Arguments):
        defaulting_type: Annotated[str, one_of("System", "List")] = "System"
        default_constraints: tuple[SpreadConstraint, ...] = ()

        @model_validator(mode="after")
        def _check_defaults(self) -> Self:
            constraints = self.default_constraints
            for constraint in constraints:
                qualified_name(constraint.topology_key)
            if constraints and self.defaulting_type == "System":
                raise ValueError("defaultConstraints needs defaultingType: List")
            if any(constraint.label_selector for constraint in constraints):
                raise ValueError("defaultConstraints take no labelSelector: it comes from each pod's owners")
            if len({(each.topology_key, each.when_unsatisfiable) for each in constraints}) < len(constraints):
                raise ValueError("two defaultConstraints have the same topologyKey and whenUnsatisfiable")
            return self

    args: Args
    wakes_on = (
        Change.NODE_REMOVED | Change.NODE_LABELS | Change.NODE_TAINTS
        | Change.POD_ADDED | Change.POD_REMOVED | Change.POD_LABELS | Change.POD_TERMINATING
    )  # fmt: skip
    watches = (SERVICE, *CONTROLLERS)

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self._siblings = handle.shared(Siblings)
        defaults = SYSTEM_DEFAULTS if args.defaulting_type == "System" else args.default_constraints
        self._defaults = {hard: [each for each in defaults if each.required == hard] for hard in (True, False)}

    def filter(self, pod: Pod, nodes: NodeView) -> Iterator[Rejection]:
        rules = self._rules(pod, required=True)
        if not rules:
            return
        labelled = _has_every_key(nodes.cluster, rules)
        for constraint, selector in rules:
            among = _included(nodes.cluster, pod, constraint, labelled)
            domains = Domains(nodes, constraint.topology_key, _peers(pod, selector), among=among)
            detail = partial(_skew, nodes, constraint, domains, selector.matches(pod.labels))
            yield Rejection(~domains.labelled, f"{MISMATCH} (missing required label)", detail=detail)
            most = domains.minimum(constraint.min_domains) + (constraint.max_skew - selector.matches(pod.labels))
            yield Rejection(domains.counts > most, MISMATCH, eviction_helps=True, detail=detail)

    def pre_score(self, pod: Pod, nodes: NodeView) -> Skip | None:
        return None if self._rules(pod, required=False) else SKIP

    def score(self, pod: Pod, nodes: NodeView) -> Ints:
        rules = self._rules(pod, required=False)
        # The system defaults spread over hosts even in a cluster without zones. Other rules need all their keys.
        lenient = not pod.spread_constraints and self.args.defaulting_type == "System"
        labelled, rated = (_has_every_key(view, [] if lenient else rules) for view in (nodes.cluster, nodes))
        if np.count_nonzero(rated) == len(nodes):
            return _rating(_crowding(pod, nodes, rules, labelled))
        scores = np.zeros(len(nodes), np.int64)
        if rated.any():
            scores[rated] = _rating(_crowding(pod, nodes.where(rated), rules, labelled))
        return scores

    def _rules(self, pod: Pod, *, required: bool) -> list[Rule]:
        if pod.spread_constraints:
            return [(each, each.selector(pod.labels)) for each in pod.spread_constraints if each.required == required]
        defaults = self._defaults[required]
        selector = self._siblings.selector(pod) if defaults else None
        return [(constraint, selector) for constraint in defaults] if selector else []


def _skew(nodes: NodeView, constraint: SpreadConstraint, domains: Domains, counts_itself: bool, index: int) -> str:
    key, least = constraint.topology_key, np.broadcast_to(domains.minimum(constraint.min_domains), len(nodes))
    if not domains.labelled[index]:
        return f"has no label {key} to spread over"
    skew = domains.counts[index] + counts_itself - least[index]
    return f"skew would be {skew} in {key}={nodes[index].labels[key]}, and maxSkew is {constraint.max_skew}"


def _rating(crowding: Ints) -> Ints:
    most, least = crowding[crowding.argmax()], crowding[crowding.argmin()]
    return MAX_SCORE * (most + least - crowding) // most if most else np.full(len(crowding), MAX_SCORE)


def _crowding(pod: Pod, nodes: NodeView, rules: list[Rule], labelled: Mask) -> Ints:
    """Peers in each node's domains. A peer weighs more the more domains there are, and less the larger `maxSkew` is."""
    crowding = np.zeros(len(nodes))
    for constraint, selector in rules:
        key, peers = constraint.topology_key, _peers(pod, selector)
        if key == HOSTNAME:
            counts, domain_count = nodes.count(peers), len(nodes)
        else:
            counts = Domains(nodes, key, peers, among=_included(nodes.cluster, pod, constraint, labelled)).counts
            domain_count = _domain_count(nodes, key)
        part = counts * math.log(domain_count + 2)
        part += constraint.max_skew - 1
        has_key = _has_every_key(nodes, [(constraint, selector)])
        crowding += part if np.count_nonzero(has_key) == len(nodes) else part * has_key
    return (crowding + 0.5).astype(np.int64)


def _domain_count(nodes: NodeView, key: str) -> int:
    return nodes.derived((_domain_count, key), lambda: int(np.count_nonzero(np.bincount(nodes.label_codes(key)))))


def _peers(pod: Pod, selector: Selector) -> Matching:
    return Matching(PodQuery(frozenset([pod.namespace]), selector), with_terminating=False)


def _has_every_key(nodes: NodeView, rules: list[Rule]) -> Mask:
    keys = [constraint.topology_key for constraint, _ in rules]

    def compute() -> Mask:
        labelled = np.ones(len(nodes), np.bool_)
        for key in keys:
            labelled &= nodes.has_label(key)
        return labelled

    return nodes.derived((_has_every_key, *keys), compute)


def _included(nodes: NodeView, pod: Pod, constraint: SpreadConstraint, labelled: Mask) -> Mask:
    """The nodes whose pods count, and whose domains exist, for a constraint."""
    included = labelled
    if constraint.node_affinity_policy == "Honor" and (pod.node_selector or pod.node_affinity.required):
        included = included & match_required_affinity(nodes, pod)
    if constraint.node_taints_policy == "Honor":
        included = included & match_tolerations(nodes, pod)
    return included
