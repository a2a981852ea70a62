"""In-tree volumes, as the CSI drivers that now serve them see them."""

from collections.abc import Mapping
from typing import NamedTuple

from scheduler.framework import ZONE, Disk, NodeExpression, NodeSelector, NodeSelectorTerm

REGION = "topology.kubernetes.io/region"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
# Between the zones in the label of a volume that spans several.
ZONE_SEPARATOR = "__"


class Migration(NamedTuple):
    source: str
    plugin: str
    driver: str
    zone_key: str = ""


_MIGRATIONS = (
    Migration("awsElasticBlockStore", "kubernetes.io/aws-ebs", "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone"),
    Migration("azureDisk", "kubernetes.io/azure-disk", "disk.csi.azure.com"),
    Migration("cinder", "kubernetes.io/cinder", "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone"),
    Migration("gcePersistentDisk", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io", "topology.gke.io/zone"),
    Migration("portworxVolume", "kubernetes.io/portworx-volume", "pxd.portworx.com"),
    Migration("vsphereVolume", "kubernetes.io/vsphere-volume", "csi.vsphere.vmware.com"),
)
BY_SOURCE = {each.source: each for each in _MIGRATIONS}
_DRIVER_OF_PLUGIN = {each.plugin: each.driver for each in _MIGRATIONS}
_SOURCE_OF_DRIVER = {each.driver: each.source for each in _MIGRATIONS}


class CsiVolume(NamedTuple):
    driver: str
    handle: str


def driver_of(provisioner: str) -> str:
    return _DRIVER_OF_PLUGIN.get(provisioner, provisioner)


def as_csi(disk: Disk) -> CsiVolume | None:
    migration = BY_SOURCE.get(disk.source)
    return CsiVolume(migration.driver, disk.name) if migration else None


def attached_inline(driver: str, handle: str) -> CsiVolume:
    """An inline disk, from its VolumeAttachment. A pod names a GCE disk by the last part of its handle."""
    is_gce = _SOURCE_OF_DRIVER.get(driver) == "gcePersistentDisk"
    return CsiVolume(driver, handle.rpartition("/")[2] if is_gce else handle)


def as_disks(volume: CsiVolume) -> list[Disk]:
    """The ways in which a pod can name the volume without a claim."""
    source = _SOURCE_OF_DRIVER.get(volume.driver)
    return [Disk(source, volume.handle, read_only) for read_only in (False, True)] if source else []


def migrated_affinity(zone_key: str, affinity: NodeSelector | None, labels: Mapping[str, str]) -> NodeSelector | None:
    """A volume's node affinity under its driver's zone label. Its own zone label stands in where that names no zone."""
    terms = affinity.node_selector_terms if affinity else ()
    keys = {expression.key for term in terms for expression in term.match_expressions}
    zone = next((key for named in (keys, labels) for key in (ZONE, BETA_ZONE) if key in named), ZONE)
    renamed = {zone: zone_key, BETA_REGION: REGION} if zone == BETA_ZONE else {zone: zone_key}
    added = []
    if zone not in keys and labels.get(zone):
        added.append(NodeExpression(key=zone_key, operator="In", values=tuple(labels[zone].split(ZONE_SEPARATOR))))
        terms = terms or (NodeSelectorTerm(),)

    def translate(term: NodeSelectorTerm) -> NodeSelectorTerm:
        kept = [each.model_copy(update={"key": renamed.get(each.key, each.key)}) for each in term.match_expressions]
        return NodeSelectorTerm.model_validate({"matchExpressions": kept + added, "matchFields": term.match_fields})

    return NodeSelector.model_validate({"nodeSelectorTerms": list(map(translate, terms))}) if terms else affinity
