"""The volumes of a pod that bear on where it can run: its claims, and the disks that it names itself."""

from collections.abc import Hashable, Iterable, Iterator
from typing import NamedTuple

from scheduler.model.schema import Json

# The charge that counts a pod's claims and disks. No resource can have this name.
VOLUME_USES = "volume uses"

# The sources that attach a disk to a node, each with the field that tells one disk from another.
_DISK_FIELDS = {
    "awsElasticBlockStore": "volumeID",
    "azureDisk": "diskURI",
    "cinder": "volumeID",
    "gcePersistentDisk": "pdName",
    "iscsi": "iqn",
    "portworxVolume": "volumeID",
    "rbd": "image",
    "vsphereVolume": "volumePath",
}


class ClaimKey(NamedTuple):
    namespace: str
    name: str


class Disk(NamedTuple):
    source: str  # the field of the volume that describes it, such as `iscsi`
    name: str
    read_only: bool


class Volumes(NamedTuple):
    claims: tuple[ClaimKey, ...] = ()
    ephemeral: tuple[ClaimKey, ...] = ()  # those of `claims` that a controller makes for this pod
    disks: tuple[Disk, ...] = ()
    unsupported: str = ""

    def charges(self) -> tuple[Hashable, ...]:
        held = self.claims + self.disks
        return held + (VOLUME_USES,) * len(held)


NO_VOLUMES = Volumes()


def disks_of(volume: Json) -> Iterator[Disk]:
    """Reads a pod's volume or a PersistentVolume's spec. Raises ValueError, naming the field."""
    for source in _DISK_FIELDS.keys() & volume.keys():
        if (fields := volume[source]) is None:
            continue
        name = _text(volume, source, _DISK_FIELDS[source])
        names = [name]
        if source == "awsElasticBlockStore":  # also spelt aws://zone/id
            names = [name.rpartition("/")[2]]
        elif source == "rbd":  # two images are the same if they have a monitor in common
            names = [f"{monitor}/{fields.get('pool') or 'rbd'}/{name}" for monitor in fields.get("monitors") or ()]
        yield from (Disk(source, each, bool(fields.get("readOnly"))) for each in names)


def parse_volumes(namespace: str, pod_name: str, volumes: Iterable[Json]) -> Volumes:
    claims: list[ClaimKey] = []
    ephemeral: list[ClaimKey] = []
    disks: list[Disk] = []
    problem = ""
    for index, volume in enumerate(volumes):
        try:
            if volume.get("persistentVolumeClaim") is not None:
                claims.append(ClaimKey(namespace, _text(volume, "persistentVolumeClaim", "claimName")))
            elif volume.get("ephemeral") is not None:
                ephemeral.append(ClaimKey(namespace, f"{pod_name}-{_text(volume, 'name')}"))
                claims.append(ephemeral[-1])
            elif not _DISK_FIELDS.keys().isdisjoint(volume):
                disks.extend(disks_of(volume))
        except ValueError as error:
            problem = problem or f"spec.volumes[{index}].{error}"
    if not (claims or disks or problem):
        return NO_VOLUMES
    return Volumes(tuple(dict.fromkeys(claims)), tuple(ephemeral), tuple(dict.fromkeys(disks)), problem)


def _text(raw: object, *path: str) -> str:
    for field in path:
        raw = raw.get(field) if isinstance(raw, dict) else None
    if not (raw and isinstance(raw, str)):
        raise ValueError(f"{'.'.join(path)}: {'should be text' if raw else 'is required'}")
    return raw
