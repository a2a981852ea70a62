"""The part of the volume controllers and the provisioners. A provisioner never fails, and never runs out."""

from collections import defaultdict
from typing import Any

from scheduler.framework import ZONE, Json, ObjectKey
from scheduler.model.kinds import NODE
from scheduler.offline.kinds import CLAIM, CSI_NODE, STORAGE_CLASS, VOLUME, Storage, StorageClass, merged
from scheduler.offline.snapshot import Member, Snapshot
from scheduler.offline.world import World

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_DEFAULT_CLASS = "storageclass.kubernetes.io/is-default-class"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_BOUND = {"metadata": {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}, "status": {"phase": "Bound"}}
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
NO_CLASSES = "The input has no StorageClass, so new claims are taken to get volumes that every node can reach."


class StorageControllers:
    def __init__(self, snapshot: Snapshot, world: World) -> None:
        self.notes: dict[str, None] = {}
        self._world = world
        self._inventory = inventory = snapshot.inventory
        self._classes = {name: item.parse(STORAGE_CLASS) for (_, name), item in inventory[STORAGE_CLASS].items()}
        defaults = [
            (metadata.get("creationTimestamp", ""), metadata["name"])
            for item in inventory[STORAGE_CLASS].values()
            if (metadata := item.raw["metadata"]).get("annotations", {}).get(_DEFAULT_CLASS) == "true"
        ]
        self._default_class = max(defaults)[1] if defaults else ""
        self._unclaimed: dict[str, list[tuple[int, str, Storage]]] = defaultdict(list)
        self._promised: dict[ObjectKey, str] = {}
        for (_, name), item in inventory[VOLUME].items():
            if item.raw.get("status", {}).get("phase", "Available") == "Available":
                volume = item.parse(VOLUME)
                if reference := volume.spec.claim_ref:
                    self._promised[reference.namespace, reference.name] = name
                else:
                    self._unclaimed[volume.spec.storage_class_name or ""].append(
                        (volume.spec.capacity.storage, name, volume)
                    )
        for volumes in self._unclaimed.values():
            volumes.sort(key=lambda each: each[:2])

    def admit_manifests(self) -> None:
        for key, item in self._inventory[CLAIM].items() if self._world.watches(CLAIM) else ():
            if not item.served:
                item.parse(CLAIM)
                self._create(key, item.raw)

    def finish_provisioning(self) -> None:
        """Answers the claims that had been given a node by the time of the dump."""
        for key in list(self._world[CLAIM]):
            self.on_claim(key)

    def provide_for(self, member: Member) -> None:
        """Makes the claims that come with a new pod: its StatefulSet's, and its ephemeral volumes'."""
        pod = member.pod
        if not (member.claims or pod.volumes.ephemeral) or not self._world.watches(CLAIM):
            return
        for claim in member.claims:
            if (key := (pod.namespace, claim["metadata"]["name"])) not in self._world[CLAIM]:
                self._create(key, claim)
        owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
        for volume in member.raw["spec"].get("volumes", ()):
            if template := volume.get("ephemeral", {}).get("volumeClaimTemplate"):
                key = (pod.namespace, f"{pod.name}-{volume['name']}")
                self._create(key, merged(template, {"metadata": {"ownerReferences": [owner]}}))

    def on_volume(self, key: ObjectKey) -> None:
        reference = self._world[VOLUME][key]["spec"].get("claimRef")
        if reference and (claim := (reference["namespace"], reference["name"])) in self._world[CLAIM]:
            self._bind(claim, key[1])

    def on_claim(self, key: ObjectKey) -> None:
        raw = self._world[CLAIM][key]
        node_name = raw["metadata"].get("annotations", {}).get(_SELECTED_NODE)
        storage_class = self._classes.get(_class_of(raw))
        if storage_class and not raw["spec"].get("volumeName") and ("", node_name) in self._world[NODE]:
            self._provision(key, storage_class.provisioner, [self._topology_of(node_name, storage_class)])

    def _create(self, key: ObjectKey, given: Json) -> None:
        uid = f"simulated-claim-{self._world.changes}"
        raw = merged({"spec": {"storageClassName": self._default_class}}, given)
        self._world.put(CLAIM, key, merged(raw, {"metadata": {"namespace": key[0], "name": key[1], "uid": uid}}))
        claim, class_name = CLAIM.parse(raw), _class_of(raw)
        storage_class = self._classes.get(class_name)
        if name := claim.spec.volume_name or self._promised.get(key):
            if ("", name) in self._world[VOLUME]:
                self._bind(key, name)
        elif storage_class and storage_class.volume_binding_mode == "WaitForFirstConsumer":
            return
        elif name := self._smallest_match(claim, class_name):
            self._bind(key, name)
        elif storage_class and storage_class.provisioner != _NO_PROVISIONER:
            terms = [
                {e.key: e.values for e in term.match_label_expressions} for term in storage_class.allowed_topologies
            ]
            self._provision(key, storage_class.provisioner, terms)
        elif not self._classes and not self._unclaimed:
            self.notes[NO_CLASSES] = None
            self._provision(key, "", [])

    def _smallest_match(self, claim: Storage, class_name: str) -> str:
        """For a claim that doesn't wait for its pod, so no node has a say."""
        wanted = claim.spec
        for size, name, volume in self._unclaimed.get(class_name, ()):
            raw = self._world[VOLUME]["", name]
            if (
                size >= wanted.resources.requests.storage
                and "claimRef" not in raw["spec"]
                and volume.spec.access_modes >= wanted.access_modes
                and volume.spec.volume_mode == wanted.volume_mode
                and wanted.selector.selector.matches(raw["metadata"].get("labels", {}))
            ):
                return name
        return ""

    def _topology_of(self, node_name: str, storage_class: StorageClass) -> dict[str, list[str]]:
        """By the labels that the driver names on the node. One that the input doesn't show is taken to be zonal."""
        keys: tuple[str, ...] = (ZONE,)
        if csi_node := self._world[CSI_NODE].get(("", node_name)):
            drivers = {each.name: each.topology_keys for each in CSI_NODE.parse(csi_node).spec.drivers}
            keys = drivers.get(storage_class.provisioner, keys)
        labels = self._world[NODE]["", node_name]["metadata"].get("labels", {})
        return {key: [labels[key]] for key in keys if key in labels}

    def _provision(self, key: ObjectKey, driver: str, topologies: list[dict[str, list[str]]]) -> None:
        claim = self._world[CLAIM][key]
        name = f"pvc-{claim['metadata']['uid']}"
        spec: dict[str, Any] = {"storageClassName": _class_of(claim)}
        if driver:
            spec["csi"] = {"driver": driver, "volumeHandle": name}
        if topologies and all(topologies):
            terms = [[{"key": k, "operator": "In", "values": v} for k, v in each.items()] for each in topologies]
            spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": each} for each in terms]}}
        self._bind(key, name, {"metadata": {"name": name}, "spec": spec})

    def _bind(self, key: ObjectKey, volume_name: str, new_volume: Json | None = None) -> None:
        claim, volume = self._world[CLAIM][key], new_volume or self._world[VOLUME]["", volume_name]
        reference = {"namespace": key[0], "name": key[1], "uid": claim["metadata"]["uid"]}
        bound = {"spec": {"claimRef": reference}, "status": {"phase": "Bound"}}
        self._world.put(VOLUME, ("", volume_name), merged(volume, bound))
        self._world.put(CLAIM, key, merged(claim, _BOUND | {"spec": {"volumeName": volume_name}}))


def _class_of(claim: Json) -> str:
    return str(claim["metadata"].get("annotations", {}).get(_BETA_CLASS, claim["spec"].get("storageClassName", "")))
