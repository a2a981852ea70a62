"""Storage objects as plain JSON dicts, in the manner of `e2e.builders`. Unit tests share them."""

from e2e import builders
from e2e.builders import HOSTNAME, expression, node_term

DRIVER = "disks.example.com"
EBS_DRIVER = "ebs.csi.aws.com"
NO_PROVISIONER = "kubernetes.io/no-provisioner"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = {"pv.kubernetes.io/bind-completed": "yes"}


def _object(kind, name, **fields):
    return {"apiVersion": "storage.k8s.io/v1", "kind": kind, "metadata": {"name": name}, **fields}


def with_metadata(item, **fields):
    return item | {"metadata": item["metadata"] | fields}


def storage_class(name, provisioner=DRIVER, *, waits=True, topology=None):
    """`topology` maps labels to their allowed values, or is a list of such alternatives."""
    terms = [topology] if isinstance(topology, dict) else topology or []
    allowed = [{"matchLabelExpressions": [{"key": key, "values": term[key]} for key in term]} for term in terms]
    mode = "WaitForFirstConsumer" if waits else "Immediate"
    return _object("StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, allowedTopologies=allowed)


def csi_node(name, limits, *, migrated=None):
    """`limits` maps each registered driver to its limit or None. `migrated` lists in-tree plugins."""
    drivers = [
        {"name": driver, "nodeID": name} | ({} if limit is None else {"allocatable": {"count": limit}})
        for driver, limit in limits.items()
    ]
    annotations = {"storage.alpha.kubernetes.io/migrated-plugins": ",".join(migrated)} if migrated else {}
    return with_metadata(_object("CSINode", name, spec={"drivers": drivers}), annotations=annotations)


def csi_driver(name=DRIVER, *, reports_capacity=True):
    return _object("CSIDriver", name, spec={"storageCapacity": reports_capacity})


def capacity(name, class_name, size, selector, **fields):
    topology = {} if selector is None else {"nodeTopology": builders.label_selector(selector)}
    return _object("CSIStorageCapacity", name, storageClassName=class_name, capacity=size, **topology, **fields)


def attachment(volume_name, node, driver=DRIVER):
    spec = {"attacher": driver, "nodeName": node, "source": {"persistentVolumeName": volume_name}}
    return _object("VolumeAttachment", f"{volume_name}-on-{node}", spec=spec)


def volume(name, class_name="", size="1Gi", *, source=None, terms=(), labels=None, **spec):
    """`source` is by default a volume of DRIVER. It can be used on the nodes that match any of `terms`."""
    defaults = {"storageClassName": class_name, "capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"]}
    source = source or {"csi": {"driver": DRIVER, "volumeHandle": name}}
    affinity = {"nodeAffinity": {"required": {"nodeSelectorTerms": list(terms)}}} if terms else {}
    metadata = {"name": name, "labels": labels or {}}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": metadata,
        "spec": defaults | source | affinity | spec,
    }


def on(key, *values):
    """For `terms=`."""
    return [node_term(expression(key, "In", *values))]


def local_volume(name, class_name, node, size="1Gi", **arguments):
    return volume(name, class_name, size, source={"local": {"path": "/disk"}}, terms=on(HOSTNAME, node), **arguments)


def claim(name, class_name="", size="1Gi", **spec):
    return builders.claim(name, storageClassName=class_name, resources={"requests": {"storage": size}}, **spec)


def bound_pair(free_volume, claim_name=None, *, namespace="default"):
    """The volume, naming its claim, and that claim as the volume controller leaves it."""
    name, spec = free_volume["metadata"]["name"], free_volume["spec"]
    reference = {"namespace": namespace, "name": claim_name or name}
    size, modes = spec["capacity"]["storage"], spec["accessModes"]
    bound = claim(reference["name"], spec["storageClassName"], size, volumeName=name, accessModes=modes)
    return (
        free_volume | {"spec": spec | {"claimRef": reference}},
        with_metadata(bound, namespace=namespace, annotations=dict(BIND_COMPLETED)),
    )


def ephemeral(class_name, name="scratch"):
    """One item of `volumes=`."""
    return {"name": name, "ephemeral": {"volumeClaimTemplate": {"spec": claim(name, class_name)["spec"]}}}


def ebs(volume_id):
    """One item of `volumes=`."""
    return {"name": volume_id.rpartition("/")[2], "awsElasticBlockStore": {"volumeID": volume_id}}


def stateful_set(name, class_name, *, replicas, policy="Parallel", **pod_arguments):
    """Each pod has a claim, `data-<pod>`."""
    workload = builders.deployment(name, replicas=replicas, **pod_arguments)
    templates = [{"metadata": {"name": "data"}, "spec": claim("data", class_name)["spec"]}]
    spec = {"serviceName": name, "podManagementPolicy": policy, "volumeClaimTemplates": templates}
    return workload | {"kind": "StatefulSet", "spec": workload["spec"] | spec}
