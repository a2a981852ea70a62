"""Objects as a dump has them, and the manifests that `e2e.builders` lacks."""

from e2e import builders as b
from e2e.volumes.builders import storage_class, with_metadata


def served(raw, **status):
    metadata = raw["metadata"] | {"uid": f"{raw['kind']}-{raw['metadata']['name']}", "resourceVersion": "7"}
    metadata.setdefault("creationTimestamp", "2026-01-01T00:00:00Z")
    if raw["kind"] not in ("Node", "PersistentVolume", "StorageClass"):
        metadata.setdefault("namespace", "default")
    if raw["kind"] == "Pod" and "nodeName" in raw["spec"]:
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]} | status
    return raw | {"metadata": metadata, "status": raw.get("status", {}) | status}


def running(name, node, *, owner=None, **arguments):
    """`owner` is a kind and a name."""
    pod = b.pod(name, node=node, **arguments)
    if owner:
        reference = {"apiVersion": "apps/v1", "kind": owner[0], "name": owner[1], "uid": "u", "controller": True}
        pod["metadata"]["ownerReferences"] = [reference]
    return served(pod)


def workload(kind, name, *, fields=None, **arguments):
    raw = b.deployment(name, **arguments)
    spec = raw["spec"] | (fields or {})
    if kind in ("DaemonSet", "Job"):
        del spec["replicas"]
    return raw | {"apiVersion": "batch/v1" if kind == "Job" else "apps/v1", "kind": kind, "spec": spec}


def default_class(name, **arguments):
    annotations = {"storageclass.kubernetes.io/is-default-class": "true"}
    return with_metadata(storage_class(name, **arguments), annotations=annotations)


CLAIM_SPEC = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
WITH_CLAIMS = {"volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": CLAIM_SPEC}]}
