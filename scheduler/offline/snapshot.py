"""The cluster as it stands before any scheduling: nodes and pods parsed, manifests admitted."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import count

from scheduler.config.documents import InputError
from scheduler.framework import NAMESPACE, POD, Json, Node, ObjectKey, Pod
from scheduler.model.kinds import NODE
from scheduler.model.pod import parse_pod
from scheduler.offline.admission import Admission, registered_node, with_label_keys
from scheduler.offline.inventory import LIVE, Inventory, Item
from scheduler.offline.kinds import MAX_PODS, REPLICA_SET
from scheduler.offline.shapes import POD_SHAPE

TEMPLATE_HASH = "pod-template-hash"
# For input that has no time in it.
_EPOCH = "2025-01-01T00:00:00Z"
# No later time can be written, and the simulation's clock needs room to run.
_LAST_SECOND = datetime(9999, 12, 31, 23, 59, 59, tzinfo=UTC).timestamp()
_LONGEST_RUN_SECONDS = 10**9


@dataclass(frozen=True, slots=True)
class Member:
    """A pod of the simulated cluster."""

    raw: Json
    pod: Pod
    workload: str  # as in `deployment/web`, or empty
    served: bool = False
    claims: tuple[Json, ...] = ()  # those that its controller makes with it
    moved_from: str = ""  # the node that it was evicted from

    @classmethod
    def of(cls, raw: Json, workload: str) -> "Member":
        return cls(raw, parse_pod(raw), workload)

    def with_pod(self, pod: Pod) -> "Member":
        """`raw` stays as it was submitted. What becomes of the pod shows only in the parsed value."""
        return Member(self.raw, pod, self.workload, self.served, self.claims, self.moved_from)

    @property
    def key(self) -> ObjectKey:
        return self.pod.namespace, self.pod.name

    @property
    def tied_to_node(self) -> bool:
        """A DaemonSet's pod, or the mirror of a static one."""
        owner = self.pod.controller
        return owner is not None and owner.kind in ("DaemonSet", "Node")


class Snapshot:
    """Workloads and what-ifs change it. A simulation doesn't, so that several can start from it."""

    def __init__(self, inventory: Inventory, now: float | None = None) -> None:
        self.inventory = inventory
        self.notes = inventory.notes
        self.admission = Admission(inventory)
        self.nodes: dict[str, Node] = {key[1]: _node(item) for key, item in inventory[NODE].items()}
        if not self.nodes:
            raise InputError("the input has no nodes: add the output of `kubectl get nodes -o yaml`, or use --live")
        self.added_nodes: set[str] = set()
        self.drained_nodes: set[str] = set()
        self.pods: dict[ObjectKey, Member] = {}
        self._uids = count()

        # New pods come after all that the input has, whatever the real time, so that the answer doesn't depend on it.
        times = (item.raw["metadata"].get("creationTimestamp", "") for item in inventory[POD].values() if item.served)
        latest = datetime.fromisoformat(max(times, default="") or _EPOCH).timestamp()
        start = max(now or 0, latest + 1)
        self._created = timestamp(min(start, _LAST_SECOND))
        self.now = min(start, _LAST_SECOND - _LONGEST_RUN_SECONDS)
        uids: set[str] = set()
        for item in inventory[POD].values():
            for served in filter(None, [item if item.served else item.replaces]):
                self._add_served(served, uids)
        # What each node holds before any manifest or what-if.
        self.before = [member for member in self.pods.values() if member.pod.node_name]

    def add(self, member: Member) -> None:
        self.pods.pop(member.key, None)
        self.pods[member.key] = member
        if len(self.pods) > MAX_PODS:
            raise InputError(f"the input makes more than the limit of {MAX_PODS:,} pods")

    def admit(self, item: Item) -> Member:
        """A Pod manifest."""
        try:
            spec = self.admission.pod_spec(item.key[0], item.raw.get("spec"), from_server=item.served)
            return self.create(item.raw["metadata"], spec)
        except ValueError as error:
            raise item.fault(error) from None

    def create(self, metadata: Json, spec: Json, workload: str = "", claims: tuple[Json, ...] = ()) -> Member:
        """A new pod from an admitted spec. Raises ValueError."""
        metadata = {**metadata, "uid": f"simulated-pod-{next(self._uids)}", "creationTimestamp": self._created}
        raw = {"metadata": metadata, "spec": spec}
        if spec.get("nodeName"):
            raw["status"] = {"conditions": [{"type": "Ready", "status": "True"}]}
        pod = parse_pod(raw)
        if pod.unsupported and not spec.get("resourceClaims"):
            raise ValueError(pod.unsupported)
        if pod.affinity_terms and (resolved := with_label_keys(spec, pod.labels)) is not spec:
            raw["spec"] = resolved
            pod = parse_pod(raw)
        return Member(raw, pod, workload or self._workload_of(pod), claims=claims)

    def replacement(self, evicted: Member) -> Member:
        """The pod that a controller would make in an evicted one's place, under the same name."""
        metadata = {name: value for name, value in evicted.raw["metadata"].items() if not name.startswith("deletion")}
        metadata |= {"uid": f"{evicted.pod.uid}+", "creationTimestamp": self._created}
        raw = {"metadata": metadata, "spec": {**evicted.raw["spec"], "nodeName": ""}}
        return Member(raw, parse_pod(raw), evicted.workload, False, evicted.claims, evicted.pod.node_name)

    def namespaces(self) -> Iterator[tuple[str, Json]]:
        """Those of the input and those that pods are in, each with the label that the API server gives it."""
        given = {key[1]: item.raw["metadata"].get("labels", {}) for key, item in self.inventory[NAMESPACE].items()}
        for name in dict.fromkeys([*given, *(namespace for namespace, _ in self.pods), self.inventory.namespace]):
            yield (
                name,
                {"metadata": {"name": name, "labels": given.get(name, {}) | {"kubernetes.io/metadata.name": name}}},
            )

    def _add_served(self, item: Item, uids: set[str]) -> None:
        raw = item.raw
        if item.source != LIVE:
            try:
                POD_SHAPE.validate_python(raw)
            except ValueError as error:
                raise item.fault(error) from None
        if raw["metadata"]["uid"] in uids:  # copied and renamed by hand
            raw = {**raw, "metadata": raw["metadata"] | {"uid": f"simulated-pod-{next(self._uids)}"}}
        uids.add(raw["metadata"]["uid"])
        try:
            pod = parse_pod(raw)
        except ValueError as error:
            raise item.fault(error) from None
        if not pod.finished:
            self.add(Member(raw, pod, self._workload_of(pod), served=True))

    def _workload_of(self, pod: Pod) -> str:
        owner = pod.controller
        if owner is None:
            return ""
        if owner.kind == REPLICA_SET.kind and owner.name.endswith(suffix := f"-{pod.labels.get(TEMPLATE_HASH)}"):
            return f"deployment/{owner.name.removesuffix(suffix)}"
        return f"{owner.kind.lower()}/{owner.name}"


def _node(item: Item) -> Node:
    if not item.served:
        try:
            item.raw = registered_node(item.raw)
        except ValueError as error:
            raise item.fault(error) from None
    return item.parse(NODE)


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
