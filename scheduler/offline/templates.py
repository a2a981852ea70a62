"""The pods that a workload's controller makes of its template."""

from hashlib import blake2b
from typing import Any

from pydantic_core import to_json

from scheduler.framework import Json, Kind
from scheduler.offline.inventory import Item
from scheduler.offline.kinds import DAEMON_SET, DEPLOYMENT, JOB, REPLICA_SET, STATEFUL_SET, Workload, merged
from scheduler.offline.shapes import CLAIM_SHAPE, HEADER, REQUIRED
from scheduler.offline.snapshot import TEMPLATE_HASH, Member, Snapshot

_JOB_INDEX = "batch.kubernetes.io/job-completion-index"
_DAEMON_TOLERATIONS = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}


class PodTemplate:
    """`revision` continues that of pods which exist. Without one, the template is a new revision."""

    def __init__(self, snapshot: Snapshot, item: Item, kind: Kind[Workload], revision: str = "") -> None:
        self.item, self.kind = item, kind
        self.workload = item.parse(kind)
        self.namespace, self.name = item.key
        self.label = f"{kind.kind.lower()}/{self.name}"
        self._snapshot = snapshot
        template = self.workload.spec.template
        try:
            HEADER.validate_python({"metadata": template.metadata})
            given = _as_daemon(template.spec) if kind is DAEMON_SET else template.spec
            self._spec = snapshot.admission.pod_spec(self.namespace, given, from_server=item.served)
        except ValueError as error:
            raise item.fault(error, "spec.template.") from None
        self._claims = self._check_claims()

        revision = revision or blake2b(to_json([template.metadata, template.spec]), digest_size=5).hexdigest()
        owner = {"apiVersion": kind.api_version, "kind": kind.kind, "name": self.name, "controller": True}
        labels: dict[str, str] = {}
        if kind is DEPLOYMENT:
            labels = {TEMPLATE_HASH: revision}
            owner |= {"kind": REPLICA_SET.kind, "name": f"{self.name}-{revision}"}
        elif kind is JOB:
            uid = item.raw["metadata"]["uid"]
            for prefix in ("", "batch.kubernetes.io/"):
                labels |= {f"{prefix}job-name": self.name, f"{prefix}controller-uid": uid}
        elif kind in (STATEFUL_SET, DAEMON_SET):
            labels = {"controller-revision-hash": revision}
        self._metadata: dict[str, Any] = {
            "namespace": self.namespace,
            "labels": template.metadata.get("labels", {}) | labels,
            "annotations": template.metadata.get("annotations", {}),
            "ownerReferences": [owner],
        }
        if kind is DEPLOYMENT and (self.namespace, owner["name"]) not in snapshot.inventory[REPLICA_SET]:
            # Its selector is what spreads the pods by default.
            selector = merged(self.workload.spec.selector, {"matchLabels": labels})
            parent = {"apiVersion": kind.api_version, "kind": kind.kind, "name": self.name, "controller": True}
            metadata = {"namespace": self.namespace, "name": owner["name"], "ownerReferences": [parent]}
            snapshot.inventory.add(REPLICA_SET, {"metadata": metadata, "spec": {"selector": selector}}, item.source)

    def make(self, name: str, index: int = 0, *, on_node: str = "") -> Member:
        """`index` is a StatefulSet's ordinal or a Job's index. `on_node` is for a DaemonSet."""
        metadata, spec = {**self._metadata, "name": name}, self._spec
        claims: list[Json] = []
        if self.kind is STATEFUL_SET:
            labels = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(index)}
            metadata["labels"] = metadata["labels"] | labels
            volumes = {volume["name"]: volume for volume in spec.get("volumes", ())}
            for volume_name, claim in self._claims.items():
                claim_name = f"{volume_name}-{name}"
                claims.append(merged(claim, {"metadata": {"namespace": self.namespace, "name": claim_name}}))
                volumes[volume_name] = {"name": volume_name, "persistentVolumeClaim": {"claimName": claim_name}}
            spec = {**spec, "volumes": list(volumes.values())}
        elif self.workload.spec.completion_mode == "Indexed":
            metadata["labels"] = metadata["labels"] | {_JOB_INDEX: str(index)}
        try:
            return self._snapshot.create(
                metadata, pinned(spec, on_node) if on_node else spec, self.label, tuple(claims)
            )
        except ValueError as error:
            raise self.item.fault(error, "spec.template.") from None

    def _check_claims(self) -> dict[str, Json]:
        claims: dict[str, Json] = {}
        for index, each in enumerate(self.workload.spec.volume_claim_templates):
            claim = {"metadata": each.metadata, "spec": each.spec}
            try:
                CLAIM_SHAPE.validate_python(claim)
                if not each.metadata.get("name"):
                    raise ValueError("metadata.name: is required")
            except ValueError as error:
                raise self.item.fault(error, f"spec.volumeClaimTemplates[{index}].") from None
            claims[each.metadata["name"]] = claim
        return claims


def pinned(spec: Json, node_name: str) -> Json:
    """The spec as the DaemonSet controller ties it to one node."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
    return merged(spec, {"nodeName": None, "affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}})


def _as_daemon(spec: Json) -> Json:
    effects = _DAEMON_TOLERATIONS | ({"network-unavailable": "NoSchedule"} if spec.get("hostNetwork") else {})
    added = [{"key": f"node.kubernetes.io/{k}", "operator": "Exists", "effect": each} for k, each in effects.items()]
    given = spec.get("tolerations", [])
    return {**spec, "tolerations": given + added if isinstance(given, list) else given}
