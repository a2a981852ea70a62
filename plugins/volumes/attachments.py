"""Which volumes take up each node's attachment slots.

A volume takes one slot of its driver on a node, whatever the number of pods, claims and VolumeAttachments that lead to
it. A claim that leads to no known volume takes a slot all the same, from every driver that could be behind it.
"""

from collections import Counter
from collections.abc import Collection, Hashable, Iterable, Iterator
from typing import NamedTuple

from plugins.volumes.kinds import ATTACHMENT, Attachment, Claim, CsiNode, Volume
from plugins.volumes.migration import CsiVolume, as_csi, as_disks, driver_of
from plugins.volumes.storage import Index, Storage
from scheduler.framework import VOLUME_USES, ClaimKey, Handle, Holding, Node, NodeFunction, ObjectKey, Pod

# What takes a slot: a known volume, else the name of a missing PersistentVolume, else a claim that names none.
Occupant = CsiVolume | str | ClaimKey

ANY_DRIVER = ""
UNLIMITED = 2**40
UNREGISTERED = -(2**40)


class Columns(NamedTuple):
    """One driver's figures for each node."""

    limit: NodeFunction  # or UNLIMITED, or UNREGISTERED
    used: NodeFunction  # by pods
    room: NodeFunction  # the limit, less the attachments that no pod uses
    idle_uses: NodeFunction  # the claims and disks of the pods whose leaving alone would free no slot


class Attachments:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._storage = storage = handle.shared(Storage)
        attachments = handle.store(ATTACHMENT)
        self._on_node = Index(attachments, lambda attachment: attachment.node_name)
        self._of_volume = Index(attachments, lambda attachment: attachment.volume)
        self._volumes_of = Index(storage.volumes, lambda volume: volume.csi)
        self._class_drivers: dict[str, Counter[str | None]] = {}  # of each class's volumes; None is no CSI driver
        self._columns: dict[str, Columns] = {}
        self.limited_drivers: Counter[str] = Counter()  # with the number of nodes on which each reports a limit
        storage.claims.subscribe(self._on_claim)
        storage.volumes.subscribe(self._on_volume)
        storage.classes.subscribe(lambda *_: self._forget(None))
        storage.csi_nodes.subscribe(self._on_csi_node)
        attachments.subscribe(self._on_attachment)

    def needs(self, pod: Pod) -> Iterator[tuple[str, Occupant]]:
        """The slots that a pod takes, each with its driver or ANY_DRIVER."""
        for disk in pod.volumes.disks:
            if csi := as_csi(disk):
                yield csi.driver, csi
        for key in pod.volumes.claims:
            yield from self._needs_of_claim(key)

    def used(self, driver: str, pods: Iterable[Pod]) -> set[Occupant]:
        return {occupant for pod in pods for each, occupant in self.needs(pod) if each in (driver, ANY_DRIVER)}

    def leftovers(self, driver: str, node_name: str, pods: Iterable[Pod]) -> dict[Occupant, Attachment]:
        """The node's attachments that none of its pods uses. The others go when their pods do."""
        attachments = [each for each in self._on_node[node_name] if each.driver == driver]
        used = self.used(driver, [*pods, *self._handle.nodes.set_aside_from(node_name)]) if attachments else set()
        leftovers: dict[Occupant, Attachment] = {}
        for attachment in attachments:
            volume = self._storage.volumes.get(attachment.volume) if isinstance(attachment.volume, str) else None
            occupant = (volume and volume.csi) or attachment.volume
            # A claim that is missing, or not yet seen bound, already stands for the volume that names it.
            if occupant not in used and not (volume and volume.claim in used):
                leftovers[occupant] = attachment
        return leftovers

    def users(self, driver: str, occupant: Occupant) -> Holding:
        """Counts the pods for which it takes a slot of the driver."""
        charges: list[Hashable] = [occupant] if isinstance(occupant, ClaimKey) else []
        if isinstance(occupant, CsiVolume):
            charges += as_disks(occupant)
        for claim in (claim for name in self._volume_names(occupant) for claim in self._storage.claims_naming[name]):
            if any(each in (driver, ANY_DRIVER) for each, _ in self._needs_of_claim(claim.key)):
                charges.append(claim.key)
        return Holding(dict.fromkeys(charges, 1))

    def attached_to(self, driver: str, occupant: Occupant) -> list[str]:
        """The names of the nodes that have a VolumeAttachment for it."""
        sources = {occupant, *self._volume_names(occupant)}
        return [each.node_name for source in sources for each in self._of_volume[source] if each.driver == driver]

    def limit(self, driver: str, node_name: str) -> int:
        csi_node = self._storage.csi_nodes.get(node_name)
        limit = csi_node.limits.get(driver, UNREGISTERED) if csi_node else UNREGISTERED
        return UNLIMITED if limit is None else limit

    def columns(self, driver: str) -> Columns:
        def room(node: Node, pods: Collection[Pod]) -> int:
            return self.limit(driver, node.name) - len(self.leftovers(driver, node.name, pods))

        def idle_uses(node: Node, pods: Collection[Pod]) -> int:
            used = [(pod, self.used(driver, [pod])) for pod in pods]
            users = Counter(occupant for _, occupants in used for occupant in occupants)
            idle = (pod for pod, occupants in used if all(users[occupant] > 1 for occupant in occupants))
            return sum(pod.charges.get(VOLUME_USES, 0) for pod in idle)

        if driver not in self._columns:
            self._columns[driver] = Columns(
                limit=NodeFunction(lambda node, _: self.limit(driver, node.name)),
                used=NodeFunction(lambda _, pods: len(self.used(driver, pods))),
                room=NodeFunction(room),
                idle_uses=NodeFunction(idle_uses),
            )
        return self._columns[driver]

    def _needs_of_claim(self, key: ClaimKey) -> list[tuple[str, Occupant]]:
        if (claim := self._storage.claim(key)) is None:
            return [(ANY_DRIVER, key)]
        if volume := self._storage.volumes.get(claim.volume_name):
            return [(volume.csi.driver, volume.csi)] if volume.csi else []
        return [(driver, claim.volume_name or key) for driver in self._drivers_of(claim.class_name)]

    def _volume_names(self, occupant: Occupant) -> list[str]:
        if isinstance(occupant, CsiVolume):
            return [volume.name for volume in self._volumes_of[occupant]]
        return [occupant] if isinstance(occupant, str) else []

    def _drivers_of(self, class_name: str) -> Iterable[str]:
        storage_class = self._storage.classes.get(class_name)
        if storage_class and storage_class.provisioner:
            return [driver_of(storage_class.provisioner)]
        if storage_class and class_name in self._class_drivers:
            return filter(None, self._class_drivers[class_name])
        return [ANY_DRIVER]

    def _on_claim(self, key: ObjectKey, old: Claim | None, new: Claim | None) -> None:
        if not (old and new and (old.volume_name, old.class_name) == (new.volume_name, new.class_name)):
            self._forget_users([key])

    def _on_volume(self, key: ObjectKey, old: Volume | None, new: Volume | None) -> None:
        if old and new and (old.csi, old.class_name, old.claim) == (new.csi, new.class_name, new.claim):
            return
        for volume, step in ((new, +1), (old, -1)):
            if volume:
                self._count_in_class(volume, step)
        self._forget_users([claim.key for claim in self._storage.claims_naming[key[1]]])
        self._forget([attachment.node_name for attachment in self._of_volume[key[1]]])

    def _count_in_class(self, volume: Volume, step: int) -> None:
        drivers = self._class_drivers.setdefault(volume.class_name, Counter())
        before = len(drivers)
        drivers += Counter({volume.csi.driver if volume.csi else None: step})
        if len(drivers) != before:
            self._forget(None)
        if not drivers:
            del self._class_drivers[volume.class_name]

    def _on_csi_node(self, key: ObjectKey, old: CsiNode | None, new: CsiNode | None) -> None:
        for csi_node, step in ((new, +1), (old, -1)):
            if csi_node:
                self.limited_drivers += Counter({d: step for d, limit in csi_node.limits.items() if limit is not None})
        self._forget([key[1]])

    def _on_attachment(self, key: ObjectKey, old: Attachment | None, new: Attachment | None) -> None:
        self._forget([attachment.node_name for attachment in (old, new) if attachment])

    def _forget_users(self, claims: Collection[ObjectKey]) -> None:
        if self._columns and claims:
            nodes = self._handle.nodes
            self._forget([node.name for node in nodes.where(nodes.count(Holding(dict.fromkeys(claims, 1))) > 0)])

    def _forget(self, node_names: Collection[str] | None) -> None:
        for columns in self._columns.values():
            for column in columns:
                column.forget(node_names)
