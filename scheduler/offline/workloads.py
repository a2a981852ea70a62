"""What the workload controllers would do once the manifests were applied: the pods that they end up with.

A workload keeps the pods that it has, unless a manifest changes what they ask for. Then all are replaced at once.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from itertools import count, islice
from typing import Any

from scheduler.cache.cluster import Cluster
from scheduler.framework import POD, Kind, NodeView, match_required_affinity, match_tolerations
from scheduler.offline.inventory import Item
from scheduler.offline.kinds import DAEMON_SET, DEPLOYMENT, JOB, MAX_PODS, REPLICA_SET, STATEFUL_SET, WORKLOADS
from scheduler.offline.snapshot import TEMPLATE_HASH, Member, Snapshot
from scheduler.offline.templates import PodTemplate

_JOB_ENDINGS = ("Complete", "Failed", "FailureTarget", "SuccessCriteriaMet")


class Controllers:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._inventory = snapshot.inventory
        self._owned: dict[tuple[str, str], list[Member]] = defaultdict(list)
        for member in snapshot.pods.values():
            if member.workload and not member.pod.terminating:
                self._owned[member.pod.namespace, member.workload].append(member)
        self._fixed_names = {*self._inventory[POD]}

    def apply(self) -> None:
        """Adds pods in the order of the input, which is the order in which `kubectl apply` would have them made."""
        items: list[tuple[Item, Kind[Any]]] = [(item, POD) for item in self._inventory[POD].values() if not item.served]
        for item, _ in items:
            if owned := self._workload_named_by(item):
                self._owned[owned].append(self._snapshot.admit(item))
        items += [(item, kind) for kind in WORKLOADS for item in self._inventory[kind].values() if self._acts(item)]
        items.sort(key=lambda each: each[0].order)
        self._refuse_too_many([(item, kind) for item, kind in items if kind not in (POD, DAEMON_SET)])
        for item, kind in items:
            if kind is POD:
                self._apply_pod(item)
            else:
                self._reconcile(item, kind)

    def _refuse_too_many(self, workloads: list[tuple[Item, Kind[Any]]]) -> None:
        """Before any pod is made, since making those up to the limit takes long."""
        total = len(self._snapshot.pods)
        for item, kind in workloads:
            wanted = self._wanted(item, kind)
            total += wanted - len(self._owned[item.key[0], f"{kind.kind.lower()}/{item.key[1]}"])
            if total > MAX_PODS:
                field = "parallelism" if kind is JOB else "replicas"
                raise item.fault(f"spec.{field}: {wanted:,} would make more than the limit of {MAX_PODS:,} pods in all")

    def _workload_named_by(self, item: Item) -> tuple[str, str] | None:
        """A dump that was stripped of its UIDs still says which pods a workload has."""
        if not item.raw["metadata"].get("ownerReferences"):
            return None
        return item.key[0], self._snapshot.admit(item).workload

    def _apply_pod(self, item: Item) -> None:
        member, old = self._snapshot.admit(item), self._snapshot.pods.get(item.key)
        phase = status.get("phase") if isinstance(status := item.raw.get("status"), dict) else None
        if phase not in ("Succeeded", "Failed") and not (old and _same_demands(old, member)):
            self._snapshot.add(member)

    def _acts(self, item: Item) -> bool:
        """A Deployment speaks for its ReplicaSets, and a workload that is being deleted makes nothing."""
        metadata = item.raw["metadata"]
        if item.kind == REPLICA_SET.kind and metadata.get("ownerReferences"):
            return False
        return "deletionTimestamp" not in metadata

    def _reconcile(self, item: Item, kind: Kind[Any]) -> None:
        namespace, name = item.key
        pods = self._owned[namespace, f"{kind.kind.lower()}/{name}"]
        if pods and not item.served and self._changes(item, kind, pods):
            self._snapshot.notes.append(f"{item}: the manifest replaces its {len(pods)} existing pod(s).")
            self._remove(pods)
            pods = []
        newest = max(pods, key=lambda member: member.pod.created).pod.labels if pods else {}
        revision = newest.get(TEMPLATE_HASH if kind is DEPLOYMENT else "controller-revision-hash", "")
        if kind is DAEMON_SET:
            self._cover_nodes(PodTemplate(self._snapshot, item, kind, revision), pods)
            return
        wanted = self._wanted(item, kind)
        if item.served and wanted <= len(pods):
            return
        if item.served and self._snapshot.before:
            self._snapshot.notes.append(f"{item} has {len(pods)} of its {wanted} pods, so the rest are added.")
        template = PodTemplate(self._snapshot, item, kind, revision)
        if kind is STATEFUL_SET:
            start = template.workload.spec.ordinals.start
            names = {f"{name}-{ordinal}": ordinal for ordinal in range(start, start + wanted)}
            self._remove([member for member in pods if member.pod.name not in names])
            for pod_name, ordinal in names.items():
                if (namespace, pod_name) not in self._snapshot.pods:
                    self._snapshot.add(template.make(pod_name, ordinal))
            return
        # As the ReplicaSet controller scales down: pending pods go first, and then the youngest.
        self._remove(sorted(pods, key=lambda member: (not member.pod.node_name, member.pod.created))[wanted:])
        for index, pod_name in enumerate(islice(self._free_names(item), max(wanted - len(pods), 0)), len(pods)):
            self._snapshot.add(template.make(pod_name, index))

    def _changes(self, item: Item, kind: Kind[Any], pods: list[Member]) -> bool:
        new = PodTemplate(self._snapshot, item, kind, "old").make("pod")
        if item.replaces is None:
            return not all(_same_demands(member, new) for member in pods)
        return not _same_demands(PodTemplate(self._snapshot, item.replaces, kind, "old").make("pod"), new)

    def _wanted(self, item: Item, kind: Kind[Any]) -> int:
        workload = item.parse(kind)
        spec, served = workload.spec, item.replaces.parse(kind) if item.replaces else workload
        if kind is not JOB:
            # A manifest without `replicas` leaves them to an autoscaler.
            return int(next(n for n in (spec.replicas, served.spec.replicas, 1) if n is not None))
        status = served.status
        if spec.suspend or any(each.type in _JOB_ENDINGS and each.status == "True" for each in status.conditions):
            return 0
        if spec.completions is None:
            return 0 if status.succeeded else int(spec.parallelism)
        return int(min(spec.parallelism, max(spec.completions - status.succeeded, 0)))

    def _cover_nodes(self, template: PodTemplate, pods: list[Member]) -> None:
        covered = {member.pod.node_name for member in pods}
        for member in pods:
            if required := member.pod.node_affinity.required:
                covered |= required.named_nodes() or set()
        sample, nodes = template.make(template.name).pod, self._nodes
        for node in nodes.where(match_required_affinity(nodes, sample) & match_tolerations(nodes, sample)):
            if node.name not in covered and sample.node_name in ("", node.name):
                self._snapshot.add(first_in_line(template.make(f"{template.name}-{node.name}", on_node=node.name)))

    @cached_property
    def _nodes(self) -> NodeView:
        cluster = Cluster()
        for node in self._snapshot.nodes.values():
            cluster.set_node(node)
        return NodeView(cluster)

    def _free_names(self, item: Item) -> Iterator[str]:
        namespace, name = item.key
        # A StatefulSet's pods can have no other names than these.
        stem = f"{name}-{item.kind.lower()}" if item.key in self._inventory[STATEFUL_SET] else name
        for number in count(0 if item.kind == JOB.kind else 1):
            key = (namespace, f"{stem}-{number}")
            if key not in self._snapshot.pods and key not in self._fixed_names:
                yield key[1]

    def _remove(self, members: list[Member]) -> None:
        for member in members:
            self._snapshot.pods.pop(member.key, None)


def first_in_line(daemon: Member) -> Member:
    """Among pods of its priority: a DaemonSet's pod is made the moment that its node joins."""
    return replace(daemon, pod=daemon.pod._replace(created=""))


def _same_demands(old: Member, new: Member) -> bool:
    """Whether a pod is as good as one made from a new manifest. It may have gained labels and annotations."""
    a, b = old.pod, new.pod
    own_labels = {key: value for key, value in b.labels.items() if key not in _CONTROLLERS_LABELS}
    return (
        (a.requests.actual, a.images, a.host_ports, a.priority, a.node_selector)
        == (b.requests.actual, b.images, b.host_ports, b.priority, b.node_selector)
        and (old.tied_to_node or a.node_affinity == b.node_affinity)
        and (a.affinity_terms, a.spread_constraints) == (b.affinity_terms, b.spread_constraints)
        and set(a.tolerations) == set(b.tolerations)
        and _same_volumes(old, new)
        and own_labels.items() <= a.labels.items()
        and b.annotations.items() <= a.annotations.items()
    )


def _same_volumes(old: Member, new: Member) -> bool:
    """The claims that are made for one pod are named after it, so those are only counted."""
    a, b = old.pod.volumes, new.pod.volumes
    own = {claim["metadata"]["name"] for claim in new.claims} | {claim.name for claim in b.ephemeral}
    shared = {claim for claim in b.claims if claim.name not in own}
    return shared <= set(a.claims) and (len(a.claims), set(a.disks)) == (len(b.claims), set(b.disks))


_CONTROLLERS_LABELS = {
    TEMPLATE_HASH,
    "controller-revision-hash",
    "controller-uid",
    "batch.kubernetes.io/controller-uid",
    "batch.kubernetes.io/job-completion-index",
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
}
