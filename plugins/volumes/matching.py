"""Finds a volume for each of a pod's unbound claims, on every node of a view at once."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from plugins.volumes.assumed import AssumedBindings, Plan
from plugins.volumes.catalog import NONE
from plugins.volumes.kinds import Claim, Volume
from plugins.volumes.storage import Storage
from plugins.volumes.supply import Supply, suiting
from scheduler.framework import (
    VOLUME_USES,
    ClaimKey,
    Handle,
    Ints,
    Mask,
    NodeFunction,
    NodeSelector,
    NodeView,
    Pod,
    PodSet,
    Requested,
    match_selector,
)

_MANY_NODES = frozenset(["ReadWriteMany", "ReadOnlyMany"])


class Match(NamedTuple):
    no_volume: Mask
    no_room: Mask  # a volume could be made here, but for the driver's capacity
    # For each claim: the name of its one volume, or each node's choice as a rank in the class's catalog.
    choices: list[tuple[Claim, str | Ints]]


class Matcher:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._storage = handle.shared(Storage)
        self._assumed = handle.shared(AssumedBindings)
        self._supply = handle.shared(Supply)
        self._migrated: dict[str, NodeFunction] = {}
        self._storage.csi_nodes.subscribe(lambda key, *_: self._forget_node(key[1]))

    def reaches(self, volume: Volume, nodes: NodeView) -> Mask:
        """The nodes that can use a volume."""
        matches = _match(nodes, volume.affinity)
        if volume.migrated is None:
            return matches
        plugin, affinity = volume.migrated
        return np.where(nodes.as_it_is.evaluate(self._has_migrated(plugin)), _match(nodes, affinity), matches)

    def unbound_claims(self, pod: Pod) -> list[Claim]:
        """The smallest first, which is the order in which they choose."""
        claims = filter(None, map(self._storage.claim, pod.volumes.claims))
        return sorted(filter(self._storage.waits_for_consumer, claims), key=lambda claim: claim.size)

    def match(self, pod: Pod, claims: Sequence[Claim], nodes: NodeView) -> Match:
        for catalog in filter(None, map(self._supply.unclaimed, {claim.class_name for claim in claims})):
            catalog.tidy(len(nodes.cluster))
        nominee = self._handle.nominee(pod.uid) if nodes.shared else None
        return self._match(claims, nodes, self._ahead(claims, nodes.shared, nominee.node_name if nominee else ""))

    def plans(self, pod: Pod, node_name: str) -> list[Plan] | None:
        """What the pod's unbound claims would get on a node, or None if one of them would get nothing."""
        claims = self.unbound_claims(pod)
        nominees = self._handle.nominees_ahead_of(pod) if claims else None
        return self._plans(claims, node_name, self._ahead(claims, nominees, node_name))

    def _ahead(self, claims: Sequence[Claim], nominees: PodSet | None, own_node: str) -> dict[ClaimKey, Plan]:
        """Nominees choose first, or a preemptor would find its volume gone once its victims were.

        If that leaves the claims nothing on their pod's own node, they go first, provided that no nominee loses by it.
        """
        ahead = self._serve(nominees, claims, ())
        if ahead and own_node and self._plans(claims, own_node, ahead) is None:
            others = [claim for claim in claims if claim.key not in ahead]
            after = self._serve(nominees, claims, self._plans(others, own_node, {}) or ())
            if ahead.keys() <= after.keys():
                return {key: after[key] for key in ahead}
        return ahead

    def _serve(self, nominees: PodSet | None, claims: Sequence[Claim], first: Iterable[Plan]) -> dict[ClaimKey, Plan]:
        """The plans that go first, and then those of the nominees that compete with the claims."""
        ahead = {plan.claim.key: plan for plan in first}
        keys, classes = {claim.key for claim in claims}, {claim.class_name for claim in claims}
        users = nominees[nominees.weights(Requested(VOLUME_USES)) > 0] if nominees else ()
        for nominee in sorted(users, key=lambda pod: (-pod.priority, pod.key)):
            rivals = [
                claim
                for claim in self.unbound_claims(nominee)
                if claim.key in keys or (claim.class_name in classes and self._supply.unclaimed(claim.class_name))
            ]
            for plan in self._plans(rivals, nominee.node_name, ahead) or ():
                ahead.setdefault(plan.claim.key, plan)
        return ahead

    def _plans(self, claims: Sequence[Claim], node_name: str, ahead: dict[ClaimKey, Plan]) -> list[Plan] | None:
        if not claims:
            return []
        match = self._match(claims, self._handle.nodes.named([node_name]), ahead)
        if match.no_volume[0] or match.no_room[0]:
            return None
        return [Plan(claim, node_name, self._chosen(claim, choice)) for claim, choice in match.choices]

    def _chosen(self, claim: Claim, choice: str | Ints) -> str:
        if isinstance(choice, str):
            return choice
        catalog = self._supply.unclaimed(claim.class_name)
        return catalog.key_at(int(choice[0])) if catalog and choice[0] != NONE else ""

    def _match(self, claims: Sequence[Claim], nodes: NodeView, ahead: dict[ClaimKey, Plan]) -> Match:
        no_volume, no_room = np.zeros(len(nodes), np.bool_), np.zeros(len(nodes), np.bool_)
        choices: list[tuple[Claim, str | Ints]] = []
        to_provision: list[tuple[Claim, Mask]] = []
        for claim in claims:
            plan = self._assumed.plan(claim.key) or ahead.get(claim.key)
            volume = self._storage.volumes.get(plan.volume_name) if plan else self._supply.promised(claim)
            # Until it is bound, a claim's pods must agree on a node, unless its volume is known to serve many.
            if plan and not (volume and _MANY_NODES.intersection(claim.access_modes)):
                no_volume |= ~nodes.has_name([plan.node_name])
            if volume:
                no_volume |= ~self.reaches(volume, nodes)
                choices.append((claim, volume.name))
            elif plan or claim.selected_node:
                if not plan:
                    no_volume |= ~nodes.has_name([claim.selected_node])
                # The driver may have spent the room on this very claim, so its capacity is not asked again.
                no_volume |= ~self._supply.can_provision(claim, nodes)
                choices.append((claim, ""))
            else:
                ranks = self._smallest(claim, nodes, choices, ahead.values())
                choices.append((claim, ranks))
                to_provision.append((claim, ranks == NONE))
        for claim, unmatched in to_provision:
            if (unmatched := unmatched & ~(no_volume | no_room)).any():
                allowed = self._supply.can_provision(claim, nodes)
                no_volume |= unmatched & ~allowed
                no_room |= unmatched & allowed & ~self._supply.has_room(claim, nodes)
        return Match(no_volume, no_room, choices)

    def _smallest(
        self, claim: Claim, nodes: NodeView, earlier: Iterable[tuple[Claim, str | Ints]], ahead: Iterable[Plan]
    ) -> Ints:
        if not (catalog := self._supply.unclaimed(claim.class_name)):
            return np.full(len(nodes), NONE)
        suits = suiting(claim, catalog)
        suits[catalog.slots(plan.volume_name for plan in ahead)] = False
        return catalog.smallest(nodes, suits, list(_ranks_in(claim.class_name, earlier)))

    def _has_migrated(self, plugin: str) -> NodeFunction:
        def has_migrated(node_name: str) -> bool:
            csi_node = self._storage.csi_nodes.get(node_name)
            return csi_node is not None and plugin in csi_node.migrated_plugins

        if plugin not in self._migrated:
            self._migrated[plugin] = NodeFunction(lambda node, _: has_migrated(node.name))
        return self._migrated[plugin]

    def _forget_node(self, name: str) -> None:
        for function in self._migrated.values():
            function.forget([name])


def _match(nodes: NodeView, selector: NodeSelector | None) -> Mask:
    return np.ones(len(nodes), np.bool_) if selector is None else match_selector(nodes, selector)


def _ranks_in(class_name: str, choices: Iterable[tuple[Claim, str | Ints]]) -> Iterator[Ints]:
    return (choice for claim, choice in choices if claim.class_name == class_name and not isinstance(choice, str))
