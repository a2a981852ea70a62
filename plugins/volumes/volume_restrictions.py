from collections.abc import Iterator

import numpy as np

from plugins.volumes.kinds import CLAIM
from plugins.volumes.storage import not_found
from scheduler.framework import (
    SKIP,
    Change,
    ClaimKey,
    Disk,
    FilterPlugin,
    Holding,
    NodeView,
    Pod,
    Rejection,
    Skip,
    cluster_total,
)

IN_USE = (
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode already in-use by another pod"
)
# The disks that the pods of a node can't share, each with whether they may if all of them only read.
_READERS_SHARE = {"awsElasticBlockStore": False, "gcePersistentDisk": True, "iscsi": True, "rbd": True}


class VolumeRestrictions(FilterPlugin):
    """Gives an inline disk to one writer on a node, and a ReadWriteOncePod claim to one pod in the cluster."""

    wakes_on = Change.POD_REMOVED
    watches = (CLAIM,)

    def pre_filter(self, pod: Pod, nodes: NodeView) -> Skip | Rejection | None:
        if not (pod.volumes.claims or pod.volumes.disks):
            return SKIP
        return self._missing_claim(pod) or (None if pod.volumes.disks or self._exclusive_claims(pod) else SKIP)

    def filter(self, pod: Pod, nodes: NodeView) -> Iterator[Rejection]:
        if missing := self._missing_claim(pod):
            yield missing
        if rivals := [rival for disk in pod.volumes.disks for rival in _rivals(disk)]:
            taken = nodes.count(Holding(dict.fromkeys(rivals, 1)))
            yield Rejection(taken > 0, "node(s) had no available disk", eviction_helps=True)
        if exclusive := self._exclusive_claims(pod):
            users = cluster_total(nodes, Holding(dict.fromkeys(exclusive, 1)))
            yield Rejection(np.greater(users, 0), IN_USE, eviction_helps=True)

    def _missing_claim(self, pod: Pod) -> Rejection | None:
        claims = self.handle.store(CLAIM).objects
        for key in pod.volumes.claims:
            if key not in claims and key not in pod.volumes.ephemeral:
                return Rejection(True, not_found("persistentvolumeclaim", key.name))
        return None

    def _exclusive_claims(self, pod: Pod) -> list[ClaimKey]:
        claims = self.handle.store(CLAIM).objects
        return [key for key in pod.volumes.claims if key in claims and "ReadWriteOncePod" in claims[key].access_modes]


def _rivals(disk: Disk) -> list[Disk]:
    if disk.source not in _READERS_SHARE:
        return []
    writer, reader = disk._replace(read_only=False), disk._replace(read_only=True)
    return [writer] if disk.read_only and _READERS_SHARE[disk.source] else [writer, reader]
