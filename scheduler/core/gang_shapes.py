"""What can be told of a gang's members without placing them. It orders and prunes the search; filters have the say."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.core.filtering import Verdict
from scheduler.core.profile import Profile
from scheduler.framework import HOSTNAME, ZONE, Ints, Node, NodeView, Pod, Requested, is_extended
from scheduler.model.resources import MAX_AMOUNT

_PLENTY = 2**31


def shape_of(pod: Pod) -> Hashable:
    """Equal for pods of one template with the same volumes. Parsing interns their rules, so those go by identity."""
    rules = map(id, (pod.node_selector, pod.node_affinity, pod.tolerations, pod.spread_constraints))
    asks = frozenset(pod.charges.items())
    return pod.scheduler_name, pod.priority, asks, pod.volumes.claims, *rules


def depends_on_others(pod: Pod) -> bool:
    """Whether placing another pod can make this one fit."""
    attracted = any(term.required and term.attracts for term in pod.affinity_terms)
    return attracted or any(each.required for each in pod.spread_constraints)


class Tie(NamedTuple):
    """Members that follow each other into one domain, so that the first one's place decides for them all."""

    topology_key: str
    anchors: set[str]  # the UIDs of those that can be the first
    followers: list[Pod]


def affinity_ties(pods: Sequence[Pod]) -> Iterator[Tie]:
    holders = defaultdict(list)
    for pod in pods:
        for term in pod.affinity_terms:
            if term.required and term.attracts:
                holders[term].append(pod)
    for term, followers in holders.items():
        if anchors := {pod.uid for pod in pods if term.selector.matches(pod.labels)}:
            yield Tie(term.topology_key, anchors, followers)


def largest_tie(pods: Sequence[Pod]) -> Tie | None:
    return max(affinity_ties(pods), key=lambda each: len(each.followers), default=None)


def ties_among(pods: Sequence[Pod]) -> Iterator[Tie]:
    yield from affinity_ties(pods)
    # The first user of a claim may fix where its volume is.
    for claim, users in Counter(claim for pod in pods for claim in pod.volumes.claims).most_common(1):
        sharers = [pod for pod in pods if claim in pod.volumes.claims]
        for key in (ZONE, HOSTNAME) if users > 1 else ():
            yield Tie(key, {pod.uid for pod in sharers}, sharers)


def enforced_resources(profile: Profile, pods: Sequence[Pod], nodes: NodeView) -> set[str]:
    """Those of the pods' resources that a node must have, which a profile's filters can waive."""
    asked = dict.fromkeys((resource for pod in pods for resource in pod.requests.actual), MAX_AMOUNT)
    glutton = pods[0]._replace(requests=pods[0].requests._replace(actual=asked))
    reasons = Verdict(profile, glutton, nodes).reasons()
    return {resource for resource in asked if f"Insufficient {resource}" in reasons}


def slots(pod: Pod, nodes: NodeView, resources: Iterable[str]) -> Ints:
    """How many such pods each node has the resources for."""
    counts = np.full(len(nodes), _PLENTY)
    for resource in resources:
        if asked := pod.requests.actual.get(resource):
            counts = np.minimum(counts, free(nodes, resource) // asked)
    return counts


def most_that_fit(pods: Sequence[Pod], nodes: NodeView, resources: set[str], domains: Ints) -> Ints:
    """An upper bound for each domain. `domains` has each node's code."""
    most = np.zeros(int(domains.max(initial=0)) + 1, np.int64)
    alike = defaultdict(list)
    for pod in pods:
        alike[frozenset(pod.requests.actual.items())].append(pod)
    for same in alike.values():
        most += np.minimum(np.bincount(domains, slots(same[0], nodes, resources), len(most)), len(same)).astype(
            np.int64
        )
    for resource in resources:
        smallest_first = np.sort([float(pod.requests.actual.get(resource, 0)) for pod in pods])
        room = np.bincount(domains, free(nodes, resource), len(most))
        most = np.minimum(most, smallest_first.cumsum().searchsorted(room, "right"))
    return most


def size(pod: Pod, nodes: NodeView) -> float:
    """The pod's largest share of any of the cluster's resources."""
    totals = ((asked, nodes.allocatable(name).sum(dtype=np.float64)) for name, asked in pod.requests.actual.items())
    return max((asked / max(float(total), 1) for asked, total in totals), default=0)


def tightest(pod: Pod, nodes: NodeView) -> Node:
    """The node where the pod leaves the least unused, keeping off devices that it doesn't ask for if it can."""
    unused = np.zeros(len(nodes), np.int64)
    for resource in nodes.resources:
        if is_extended(resource) and resource not in pod.requests.actual:
            unused += nodes.allocatable(resource) > 0
    left = np.where(unused == unused.min(), 0, np.inf)
    for resource, asked in pod.requests.actual.items():
        left += free(nodes, resource) / asked
    best = (left == left.min()).nonzero()[0]
    return nodes[int(best[nodes.name_hashes[best].argmin()])]


def free(nodes: NodeView, resource: str) -> Ints:
    room: Ints = np.maximum(nodes.allocatable(resource) - nodes.count(Requested(resource)), 0)
    return room
