"""Holds room that is freed in pieces too small for a member, until they add up to a place for one.

A gap is what a node has free of one member's requests, and a stand-in holds it. The member itself is not nominated
there: that would tell autoscalers that it needs no node, and would claim room that other pods have yet to leave.
"""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from scheduler.cache.pod_set import PodSet
from scheduler.cache.view import NodeView
from scheduler.core import gang_shapes as shapes
from scheduler.core.filtering import Verdict
from scheduler.core.gang_roster import Gang, Gap
from scheduler.core.gang_surplus import stand_in
from scheduler.core.profile import PluginError, Profile
from scheduler.core.state import State
from scheduler.framework import Pod

_MIRROR = "kubernetes.io/config.mirror"


class Prospect(NamedTuple):
    """For a gang that the nodes could take once their pods have ended."""

    resources: set[str]  # those that the filters enforce
    topology_key: str  # by which its members have to share a domain, if any


def emptied(state: State, gang: Gang, nodes: NodeView) -> NodeView:
    """The nodes without the pods that the gang can outwait."""
    pods = nodes.residents()
    stay = pods.evaluate(state.cluster.pods.function(_never_ends, _never_ends)) != 0
    return nodes.without(pods[~(stay | pods.has_uid(gang.placed))])


def hosts(profile: Profile, pod: Pod, nodes: NodeView) -> NodeView:
    try:
        return Verdict(profile, pod, nodes).feasible
    except PluginError:
        return nodes.named(())  # the gang's trial reports it


def most_alike(profile: Profile, pod: Pod, nodes: NodeView, resources: set[str]) -> int:
    """An upper bound on how many such pods the nodes can take, whichever pods they have to follow."""
    nodes = hosts(profile, pod._replace(affinity_terms=(), spread_constraints=()), nodes)
    room = shapes.slots(pod, nodes, resources)
    bounds = [room.sum()]
    for term in pod.affinity_terms:
        if term.required and not term.attracts and term.matches(pod.namespace, {}, pod.labels):
            codes = nodes.label_codes(term.topology_key)
            bounds.append(np.count_nonzero(np.unique(codes)) + room[codes == 0].sum())
    return int(min(bounds))


def find_gaps(
    state: State, gang: Gang, offered: Mapping[str, Sequence[Pod]], needed: int, prospect: Prospect
) -> dict[str, Gap]:
    """The gaps that are nearest to a member's size, one for each of the needed members that has no room.

    `offered` has, by node, the members that it could take once emptied. Those nodes' earlier gaps are judged anew.
    """
    gaps = _measure(state, gang, offered, prospect.resources)
    if prospect.topology_key:
        gaps = _in_one_domain(state, gang, gaps, prospect.topology_key)
    spare = Counter(_size(entry.pod) for entry in gang.waiting.values() if not entry.status.nominated_node)
    kept: dict[str, Gap] = {}
    for gap in sorted(gaps, key=lambda each: -each.share):
        size, node_name = _size(gap.member), gap.stand_in.node_name
        if spare[size] and node_name not in kept and len(kept) + len(gang.nominated) < needed:
            spare[size] -= 1
            kept[node_name] = gap
    return kept


def replace_gaps(state: State, gang: Gang, gaps: dict[str, Gap]) -> None:
    before, gang.gaps = gang.gaps, gaps
    for name, gap in before.items():
        if name not in gaps:
            state.queue.wake(state.cluster.remove_nominee(gap.stand_in.uid))
    for name, gap in gaps.items():
        if name not in before:
            state.cluster.set_nominee(gap.stand_in, name)
        elif gap.stand_in != before[name].stand_in:
            state.queue.wake(state.cluster.set_nominee(gap.stand_in, name))


def _measure(state: State, gang: Gang, offered: Mapping[str, Sequence[Pod]], resources: set[str]) -> list[Gap]:
    """The gaps that it holds come first. Every nominee counts, since a lesser one may have evicted for its room."""
    cluster = state.cluster
    own = {pod.uid for pod in gang.held_by_stand_ins()}
    slots = np.array([slot for uid, slot in cluster.nominees.items() if uid not in own], np.int64)
    others = PodSet(cluster, slots)
    members = {name: [gap.member] for name, gap in gang.gaps.items()} | dict(offered)
    nodes = NodeView(cluster).named(members).sharing(others[others.rows >= 0])
    names = [node.name for node in nodes]
    free = {resource: dict(zip(names, shapes.free(nodes, resource).tolist(), strict=True)) for resource in resources}
    gaps = []
    for name in filter(cluster.nodes.row_of.__contains__, members):
        for member in members[name]:
            asked = {resource: amount for resource, amount in member.requests.actual.items() if resource in free}
            asks = {resource: min(amount, free[resource][name]) for resource, amount in asked.items()}
            share = min((asks[resource] / amount for resource, amount in asked.items() if amount), default=1)
            # A member that has the resources is kept out by something else, which holding them won't end.
            if share > 0 and (share < 1 or name in gang.gaps):
                gaps.append(Gap(member, stand_in(f"{gang.name}/{name}/gap", name, member.priority, asks), share))
    return gaps


def _in_one_domain(state: State, gang: Gang, gaps: list[Gap], key: str) -> list[Gap]:
    """That of the nominated members, or else of the first gap."""
    table = state.cluster.nodes
    names = [*(entry.status.nominated_node for entry in gang.nominated.values()), *(g.stand_in.node_name for g in gaps)]
    domains = {name: table.nodes[table.row_of[name]].labels.get(key) for name in names if name in table.row_of}
    first = next(filter(None, domains.values()), None)
    return [gap for gap in gaps if domains[gap.stand_in.node_name] == first]


def _size(pod: Pod) -> Hashable:
    return frozenset(pod.requests.actual.items())


def _never_ends(pod: Pod) -> int:
    return _MIRROR in pod.annotations or (pod.controller is not None and pod.controller.kind == "DaemonSet")
