"""The storage objects, reduced to what scheduling reads. Sizes are in bytes."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeVar

from pydantic import Field, ValidationError

from plugins.volumes.migration import BY_SOURCE, CsiVolume, as_csi, attached_inline, migrated_affinity
from scheduler.framework import (
    ClaimKey,
    Json,
    Kind,
    LabelSelector,
    NodeSelector,
    Quantity,
    Selector,
    Value,
    describe,
    disks_of,
)

V = TypeVar("V", bound=Value)

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"


class Claim(NamedTuple):
    key: ClaimKey
    uid: str
    version: str  # kept only while Berth might write to the claim, so that later updates wake no pod
    controller_uid: str
    class_name: str
    size: int
    access_modes: tuple[str, ...]
    volume_mode: str
    attributes_class: str
    selector: Selector
    volume_name: str
    selected_node: str
    bound: bool
    lost: bool
    terminating: bool


class Volume(NamedTuple):
    name: str
    version: str  # kept only until the volume is Bound
    labels: Mapping[str, str]
    class_name: str
    size: int
    access_modes: tuple[str, ...]
    volume_mode: str
    attributes_class: str
    affinity: NodeSelector | None
    csi: CsiVolume | None
    # For an in-tree volume: its plugin, and its affinity on the nodes that have migrated that plugin.
    migrated: tuple[str, NodeSelector] | None
    claim: ClaimKey | None
    claim_uid: str
    available: bool
    terminating: bool

    def is_for(self, claim: Claim) -> bool:
        return self.claim == claim.key and self.claim_uid in ("", claim.uid)


class StorageClass(NamedTuple):
    provisioner: str  # empty where volumes are only made by hand
    waits_for_consumer: bool
    topology: NodeSelector | None


class CsiNode(NamedTuple):
    limits: Mapping[str, int | None]  # for each registered driver
    migrated_plugins: frozenset[str]


class Capacity(NamedTuple):
    class_name: str
    largest_volume: int
    nodes: NodeSelector | None  # None stands for all


class Attachment(NamedTuple):
    node_name: str
    driver: str
    volume: str | CsiVolume  # the name of a PersistentVolume, or a pod's inline disk
    detaching_since: str  # RFC 3339, or empty


class _Owner(Value):
    uid: str = ""
    controller: bool = False


class _Metadata(Value):
    name: str
    namespace: str = "default"
    uid: str = ""
    resource_version: str = ""
    labels: dict[str, str] = Field(default_factory=dict)
    annotations: dict[str, str] = Field(default_factory=dict)
    owner_references: tuple[_Owner, ...] = ()
    deletion_timestamp: str = ""


class _Status(Value):
    phase: str = ""


class _Storage(Value):
    storage: Quantity = 0


class _Resources(Value):
    requests: _Storage = _Storage()


class _Spec(Value):
    storage_class_name: str = ""
    access_modes: tuple[str, ...] = ()
    volume_mode: str = "Filesystem"
    volume_attributes_class_name: str = ""


class _ClaimSpec(_Spec):
    resources: _Resources = _Resources()
    selector: LabelSelector | None = None
    volume_name: str = ""


class _Claim(Value):
    metadata: _Metadata
    spec: _ClaimSpec
    status: _Status = _Status()


class _Csi(Value):
    driver: str
    volume_handle: str


class _Reference(Value):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _Affinity(Value):
    required: NodeSelector | None = None


class _VolumeSpec(_Spec):
    capacity: _Storage = _Storage()
    csi: _Csi | None = None
    claim_ref: _Reference | None = None
    node_affinity: _Affinity = _Affinity()


class _Volume(Value):
    metadata: _Metadata
    spec: _VolumeSpec
    status: _Status = _Status()


class _TopologyLabel(Value):
    key: str
    values: tuple[str, ...] = ()


class _Topology(Value):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()


class _StorageClass(Value):
    provisioner: str
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[_Topology, ...] = ()


class _Allocatable(Value):
    count: int | None = Field(default=None, ge=0, lt=2**31)


class _NodeDriver(Value):
    name: str
    allocatable: _Allocatable = _Allocatable()


class _CsiNodeSpec(Value):
    drivers: tuple[_NodeDriver, ...] | None = None


class _CsiNode(Value):
    metadata: _Metadata
    spec: _CsiNodeSpec = _CsiNodeSpec()


class _DriverSpec(Value):
    storage_capacity: bool = False


class _Driver(Value):
    spec: _DriverSpec = _DriverSpec()


class _Capacity(Value):
    storage_class_name: str
    node_topology: LabelSelector | None = None
    capacity: Quantity = 0
    maximum_volume_size: Quantity | None = None


class _AttachmentSource(Value):
    persistent_volume_name: str = ""
    inline_volume_spec: _VolumeSpec = _VolumeSpec()


class _AttachmentSpec(Value):
    attacher: str
    node_name: str
    source: _AttachmentSource


class _Attachment(Value):
    metadata: _Metadata
    spec: _AttachmentSpec


def _read(model: type[V], raw: Json) -> V:
    try:
        return model.model_validate(raw)
    except ValidationError as error:
        raise ValueError(describe(error)[0]) from None


def _bytes(thousandths: int) -> int:
    return -(-thousandths // 1000)


def _any_of(terms: Iterable[Iterable[tuple[str, str, Iterable[str]]]]) -> NodeSelector:
    """From terms, each a list of (key, operator, values)."""
    expressions = ([{"key": key, "operator": op, "values": sorted(values)} for key, op, values in t] for t in terms)
    return NodeSelector.model_validate({"nodeSelectorTerms": [{"matchExpressions": each} for each in expressions]})


def _claim(raw: Json) -> Claim:
    claim = _read(_Claim, raw)
    metadata, spec = claim.metadata, claim.spec
    return Claim(
        key=ClaimKey(metadata.namespace, metadata.name),
        uid=metadata.uid,
        version="" if spec.volume_name else metadata.resource_version,
        controller_uid=next((owner.uid for owner in metadata.owner_references if owner.controller), ""),
        class_name=metadata.annotations.get(_BETA_CLASS, spec.storage_class_name),
        size=_bytes(spec.resources.requests.storage),
        access_modes=spec.access_modes,
        volume_mode=spec.volume_mode,
        attributes_class=spec.volume_attributes_class_name,
        selector=spec.selector.selector if spec.selector else Selector(),
        volume_name=spec.volume_name,
        selected_node=metadata.annotations.get(SELECTED_NODE, ""),
        bound=bool(spec.volume_name) and _BIND_COMPLETED in metadata.annotations,
        lost=claim.status.phase == "Lost",
        terminating=bool(metadata.deletion_timestamp),
    )


def _volume(raw: Json) -> Volume:
    volume = _read(_Volume, raw)
    metadata, spec, claim = volume.metadata, volume.spec, volume.spec.claim_ref
    csi = CsiVolume(spec.csi.driver, spec.csi.volume_handle) if spec.csi else None
    migrated = None
    try:
        disk = next(disks_of(raw["spec"]), None)
    except ValueError as error:
        raise ValueError(f"spec.{error}") from None
    if disk and (migration := BY_SOURCE.get(disk.source)):
        csi = as_csi(disk)
        if migration.zone_key:
            affinity = migrated_affinity(migration.zone_key, spec.node_affinity.required, metadata.labels)
            migrated = (migration.plugin, affinity) if affinity else None
    return Volume(
        name=metadata.name,
        version="" if volume.status.phase == "Bound" else metadata.resource_version,
        labels=metadata.labels,
        class_name=metadata.annotations.get(_BETA_CLASS, spec.storage_class_name),
        size=_bytes(spec.capacity.storage),
        access_modes=spec.access_modes,
        volume_mode=spec.volume_mode,
        attributes_class=spec.volume_attributes_class_name,
        affinity=spec.node_affinity.required,
        csi=csi,
        migrated=migrated,
        claim=ClaimKey(claim.namespace, claim.name) if claim else None,
        claim_uid=claim.uid if claim else "",
        # The API server always gives a phase. A manifest has none, and would become Available.
        available=volume.status.phase in ("Available", ""),
        terminating=bool(metadata.deletion_timestamp),
    )


def _storage_class(raw: Json) -> StorageClass:
    found = _read(_StorageClass, raw)
    terms = [[(each.key, "In", each.values) for each in t.match_label_expressions] for t in found.allowed_topologies]
    return StorageClass(
        provisioner="" if found.provisioner == _NO_PROVISIONER else found.provisioner,
        waits_for_consumer=found.volume_binding_mode == "WaitForFirstConsumer",
        topology=_any_of(terms) if terms else None,
    )


def _csi_node(raw: Json) -> CsiNode:
    node = _read(_CsiNode, raw)
    return CsiNode(
        limits={driver.name: driver.allocatable.count for driver in node.spec.drivers or ()},
        migrated_plugins=frozenset(node.metadata.annotations.get(_MIGRATED_PLUGINS, "").split(",")),
    )


def _reports_capacity(raw: Json) -> bool:
    return _read(_Driver, raw).spec.storage_capacity


def _capacity(raw: Json) -> Capacity:
    found = _read(_Capacity, raw)
    size = found.capacity if found.maximum_volume_size is None else found.maximum_volume_size
    # As with any label selector, an absent one matches nothing and an empty one everything.
    terms = [sorted(found.node_topology.selector)] if found.node_topology else []
    return Capacity(found.storage_class_name, _bytes(size), _any_of(terms) if all(terms) else None)


def _attachment(raw: Json) -> Attachment:
    found = _read(_Attachment, raw)
    spec, inline = found.spec, found.spec.source.inline_volume_spec.csi
    handle = inline.volume_handle if inline else found.metadata.name
    return Attachment(
        node_name=spec.node_name,
        driver=spec.attacher,
        volume=spec.source.persistent_volume_name or attached_inline(spec.attacher, handle),
        detaching_since=found.metadata.deletion_timestamp,
    )


_STORAGE = "storage.k8s.io/v1"
CLAIM = Kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", _claim)
VOLUME = Kind("v1", "PersistentVolume", "persistentvolumes", _volume)
STORAGE_CLASS = Kind(_STORAGE, "StorageClass", "storageclasses", _storage_class)
CSI_NODE = Kind(_STORAGE, "CSINode", "csinodes", _csi_node)
CSI_DRIVER = Kind(_STORAGE, "CSIDriver", "csidrivers", _reports_capacity)
CAPACITY = Kind(_STORAGE, "CSIStorageCapacity", "csistoragecapacities", _capacity)
ATTACHMENT = Kind(_STORAGE, "VolumeAttachment", "volumeattachments", _attachment)
