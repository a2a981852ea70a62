"""Where unbound claims can get volumes: each class's unclaimed volumes, and the room that its driver reports."""

from collections.abc import Hashable
from typing import TypeVar

import numpy as np

from plugins.volumes.assumed import AssumedBindings
from plugins.volumes.catalog import NONE, Catalog, Item
from plugins.volumes.kinds import CAPACITY, CSI_DRIVER, Capacity, Claim, Volume
from plugins.volumes.storage import Storage
from scheduler.framework import Handle, Mask, NodeView, ObjectKey, match_selector

K = TypeVar("K", bound=Hashable)


class Supply:
    def __init__(self, handle: Handle) -> None:
        self._storage = handle.shared(Storage)
        self._assumed = handle.shared(AssumedBindings)
        self._reports_capacity = handle.store(CSI_DRIVER)
        self._unclaimed: dict[str, Catalog[str]] = {}
        self._capacities: dict[str, Catalog[ObjectKey]] = {}
        self._storage.volumes.subscribe(self._on_volume)
        self._storage.claims.subscribe(self._on_claim)
        self._assumed.subscribe(self._offer)
        handle.store(CAPACITY).subscribe(self._on_capacity)

    def unclaimed(self, class_name: str) -> Catalog[str] | None:
        return self._unclaimed.get(class_name)

    def promised(self, claim: Claim) -> Volume | None:
        """A volume that names the claim, and that the volume controller will therefore bind to it."""
        needs = (claim.class_name, claim.volume_mode, claim.attributes_class)
        fitting = [
            volume
            for volume in self._storage.volumes_naming[claim.key]
            if volume.is_for(claim) and volume.size >= claim.size and not volume.terminating
            if (volume.class_name, volume.volume_mode, volume.attributes_class) == needs
            if set(claim.access_modes) <= set(volume.access_modes)
        ]
        return min(fitting, key=lambda volume: volume.name, default=None)

    def can_provision(self, claim: Claim, nodes: NodeView) -> Mask:
        storage_class = self._storage.classes.get(claim.class_name)
        if storage_class and storage_class.provisioner and storage_class.topology:
            return match_selector(nodes, storage_class.topology)
        return np.full(len(nodes), bool(storage_class and storage_class.provisioner))

    def has_room(self, claim: Claim, nodes: NodeView) -> Mask:
        """Where a new volume for the claim would fit. That is everywhere, unless its driver reports capacity."""
        storage_class = self._storage.classes.get(claim.class_name)
        if not (claim.size and storage_class and self._reports_capacity.get(storage_class.provisioner)):
            return np.ones(len(nodes), np.bool_)
        if not (catalog := self._capacities.get(claim.class_name)):
            return np.zeros(len(nodes), np.bool_)
        catalog.tidy(len(nodes.cluster))
        return np.not_equal(catalog.smallest(nodes, catalog.at_least(claim.size)), NONE)

    def _on_volume(self, key: ObjectKey, old: Volume | None, new: Volume | None) -> None:
        if old and (new is None or new.class_name != old.class_name):
            _put(self._unclaimed, old.class_name, old.name, None)
        self._offer(key[1])

    def _on_claim(self, key: ObjectKey, old: Claim | None, new: Claim | None) -> None:
        for name in {claim.volume_name for claim in (old, new) if claim}:
            self._offer(name)

    def _offer(self, name: str) -> None:
        if (volume := self._storage.volumes.get(name)) is None:
            return
        free = volume.available and not volume.claim and not volume.terminating
        # The claims' watch can show a binding before the volumes' does.
        spoken_for = self._assumed.has_taken(name) or bool(self._storage.claims_naming[name])
        item = Item(volume.size, volume.affinity, _features(volume)) if free else None
        _put(self._unclaimed, volume.class_name, name, item, withheld=spoken_for)

    def _on_capacity(self, key: ObjectKey, old: Capacity | None, new: Capacity | None) -> None:
        if old:
            _put(self._capacities, old.class_name, key, None)
        if new:
            _put(self._capacities, new.class_name, key, Item(new.largest_volume, new.nodes))


def suiting(claim: Claim, catalog: Catalog[str]) -> Mask:
    """The volumes of the claim's class that would serve it, wherever they are."""
    suits = catalog.at_least(claim.size) & catalog.having(("type", claim.volume_mode, claim.attributes_class))
    for mode in claim.access_modes:
        suits &= catalog.having(("access", mode))
    for key, operator, values in claim.selector:
        labels = [("label", key, value) for value in values]
        found = catalog.having(*labels) if labels else catalog.having(("label", key))
        suits &= found if operator in ("In", "Exists") else ~found
    return suits


def _features(volume: Volume) -> list[Hashable]:
    return [
        ("type", volume.volume_mode, volume.attributes_class),
        *(("access", mode) for mode in volume.access_modes),
        *(("label", key) for key in volume.labels),
        *(("label", *label) for label in volume.labels.items()),
    ]


def _put(catalogs: dict[str, Catalog[K]], class_name: str, key: K, item: Item | None, withheld: bool = False) -> None:
    if item and class_name not in catalogs:
        catalogs[class_name] = Catalog()
    if class_name in catalogs:
        catalogs[class_name].put(key, item, withheld=withheld)
        if not catalogs[class_name]:
            del catalogs[class_name]
