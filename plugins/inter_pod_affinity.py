from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import partial

import numpy as np
from pydantic import Field

from scheduler.framework import (
    MAX_SCORE,
    NAMESPACE,
    SKIP,
    AffinityTerm,
    Arguments,
    Change,
    Domains,
    FilterPlugin,
    Handle,
    Holding,
    Ints,
    Matching,
    NodeView,
    Pod,
    PodQuery,
    Rejection,
    ScorePlugin,
    Scores,
    Selector,
    Skip,
    Tally,
)


class _Namespaces:
    """Resolves namespace selectors to names. A count is kept for a set of names, so relabelling can't outdate it."""

    def __init__(self, handle: Handle) -> None:
        self._store = handle.store(NAMESPACE)
        self._selected: dict[Selector, frozenset[str]] = {}
        self._store.subscribe(lambda *_: self._selected.clear())

    def query(self, term: AffinityTerm) -> PodQuery:
        selector = term.namespace_selector
        if selector is None:
            return PodQuery(term.namespaces, term.selector)
        if not selector:
            return PodQuery(None, term.selector)
        if selector not in self._selected:
            if len(self._selected) >= 4096:
                self._selected.clear()
            namespaces = self._store.objects.items()
            self._selected[selector] = frozenset(name for (_, name), labels in namespaces if selector.matches(labels))
        selected = self._selected[selector]
        return PodQuery(selected | term.namespaces if term.namespaces else selected, term.selector)


class InterPodAffinity(FilterPlugin, ScorePlugin):
    """Places a pod near or away from other pods, by its own terms and by those that running pods have about it."""

    class Args(Arguments):
        hard_pod_affinity_weight: int = Field(default=1, ge=0, le=100)
        ignore_preferred_terms_of_existing_pods: bool = False

    args: Args
    wakes_on = Change.NODE_LABELS | Change.POD_ADDED | Change.POD_REMOVED | Change.POD_LABELS
    watches = (NAMESPACE,)

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self._namespaces = handle.shared(_Namespaces)

    def filter(self, pod: Pod, nodes: NodeView) -> Iterator[Rejection]:
        matching = nodes.terms_matching(pod)
        if not (matching or pod.affinity_terms):
            return
        required = [term for term in pod.affinity_terms if term.required]
        groups: dict[PodQuery, dict[str, Domains]] = defaultdict(dict)
        for term in required:
            if term.attracts:
                query = self._namespaces.query(term)
                groups[query][term.topology_key] = Domains(nodes, term.topology_key, Matching(query))
        for query, by_key in groups.items():
            # Someone has to be the first of a group that is drawn to itself. A member under any key is that one.
            first = query.matches(pod.namespace, pod.labels) and sum(peers.total for peers in by_key.values()) == 0
            for key, peers in by_key.items():
                satisfied = peers.counts > 0
                if first is not False:
                    satisfied |= peers.labelled & first
                detail = partial(_loneliness, nodes, key)
                yield Rejection(~satisfied, "node(s) didn't match pod affinity rules", detail=detail)
        for term in required:
            if not term.attracts:
                key, rivals = term.topology_key, Matching(self._namespaces.query(term))
                crowded = Domains(nodes, key, rivals).counts > 0
                detail = partial(_neighbours, "its anti-affinity avoids", nodes, key, rivals)
                yield Rejection(crowded, "node(s) didn't match pod anti-affinity rules", True, detail)
        repelling = ((term, 1) for term in matching if term.required and not term.attracts)
        for key, holders in _holders(repelling):
            repelled = Domains(nodes, key, holders).counts > 0
            detail = partial(_neighbours, "repelled by", nodes, key, holders)
            yield Rejection(repelled, "node(s) didn't satisfy existing pods anti-affinity rules", True, detail)

    def pre_score(self, pod: Pod, nodes: NodeView) -> Skip | None:
        ignores = self.args.ignore_preferred_terms_of_existing_pods
        return SKIP if ignores and all(term.required for term in pod.affinity_terms) else None

    def score(self, pod: Pod, nodes: NodeView) -> Scores:
        matching = nodes.terms_matching(pod)
        if not (matching or pod.affinity_terms):
            return 0
        parts = [
            self._pull(term) * Domains(nodes, term.topology_key, Matching(self._namespaces.query(term))).counts
            for term in pod.affinity_terms
            if not term.required
        ]
        pulls = ((term, self._pull(term)) for term in matching)
        parts += (Domains(nodes, key, holders).counts for key, holders in _holders(pulls))
        return sum(parts)

    def normalize(self, scores: Ints) -> Ints:
        lowest = scores.min()
        normalized: Ints = (MAX_SCORE * ((scores - lowest) / max(scores.max() - lowest, 1))).astype(np.int64)
        return normalized

    def _pull(self, term: AffinityTerm) -> int:
        if term.required:
            return self.args.hard_pod_affinity_weight if term.attracts else 0
        return term.weight if term.attracts else -term.weight


def _holders(terms: Iterable[tuple[AffinityTerm, int]]) -> Iterator[tuple[str, Holding]]:
    """For each topology key, a tally of the pods that have the terms, multiplied by each term's factor."""
    by_key: dict[str, dict[Hashable, int]] = defaultdict(dict)
    for term, factor in terms:
        if factor:
            by_key[term.topology_key][term] = factor
    return ((key, Holding(factors)) for key, factors in by_key.items())


def _loneliness(nodes: NodeView, key: str, index: int) -> str:
    value = nodes[index].labels.get(key)
    return f"has no label {key}" if value is None else f"no pod that its affinity asks for is in {key}={value}"


def _neighbours(relation: str, nodes: NodeView, key: str, tally: Tally, index: int) -> str:
    value = nodes[index].labels[key]
    hosts = nodes.cluster.where(nodes.cluster.has_label(key, [value]) & (nodes.cluster.count(tally) > 0))
    first, *others = sorted(pod.key for host in range(len(hosts)) for pod in hosts.pods_on(host) if tally.weigh(pod))
    return f"{relation} {first}{f' and {len(others)} more' if others else ''} in {key}={value}"
