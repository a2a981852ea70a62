"""The volumes of a pod that bear on where it can run."""

from collections.abc import Hashable, Iterable
from typing import NamedTuple

from scheduler.model.schema import Json

_NEED_A_PLUGIN = frozenset(
    ["persistentVolumeClaim", "ephemeral", "awsElasticBlockStore", "azureDisk", "cinder", "gcePersistentDisk", "iscsi",
     "portworxVolume", "rbd", "vsphereVolume"]
)  # fmt: skip


class Volumes(NamedTuple):
    unsupported: str = ""

    def charges(self) -> tuple[Hashable, ...]:
        return ()


NO_VOLUMES = Volumes()


def parse_volumes(namespace: str, pod_name: str, volumes: Iterable[Json]) -> Volumes:
    for index, volume in enumerate(volumes):
        for source in _NEED_A_PLUGIN.intersection(volume):
            return Volumes(f"spec.volumes[{index}].{source}: persistent volumes are not supported")
    return NO_VOLUMES
