"""The pod that `--fill` copies or `explain -f` asks about: a Pod manifest, or a workload's template."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import count, islice
from typing import Any

from scheduler.config.documents import InputError
from scheduler.framework import NAMESPACE, POD, Kind
from scheduler.offline.inventory import Inventory, Item
from scheduler.offline.kinds import DAEMON_SET, JOB, WORKLOADS, merged
from scheduler.offline.snapshot import Member, Snapshot
from scheduler.offline.templates import PodTemplate

_KINDS: tuple[Kind[Any], ...] = (POD, *WORKLOADS)


@dataclass(frozen=True)
class Subject:
    item: Item
    kind: Kind[Any]

    @classmethod
    def only_one(cls, manifests: Inventory, cluster: Inventory, name: str = "") -> "Subject":
        """Picks the pod or workload, and applies the other kinds that come with it, such as its claims."""
        found = [cls(item, kind) for kind in _KINDS for item in manifests[kind].values()]
        named = [each for each in found if name in ("", each.item.key[1], each.label)]
        if len(named) != 1:
            sources = ", ".join(manifests.sources)
            if not found:
                raise InputError(f"{sources}: holds no pod or workload")
            what = f"nothing named {name!r}" if not named else "more than one pod or workload"
            raise InputError(f"{sources}: holds {what}; it has {', '.join(each.label for each in found[:10])}")
        for kind in manifests.kinds.values():
            for item in manifests[kind].values() if kind.kind not in {each.kind for each in _KINDS} else ():
                cluster.take(kind, item)
        if ("", namespace := named[0].item.key[0]) not in cluster[NAMESPACE]:  # a namespaceSelector may look for it
            cluster.add(NAMESPACE, {"metadata": {"name": namespace}}, named[0].item.source)
        cluster.notes += manifests.notes
        return named[0]

    @property
    def label(self) -> str:
        return f"{self.kind.kind.lower()}/{self.item.key[1]}"

    def first(self, snapshot: Snapshot) -> Member:
        """The pod itself, or one more of the workload."""
        if self.kind is POD:
            return self._pod(snapshot, self.item.key[1])
        return next(self._new_pods(snapshot))

    def others(self, snapshot: Snapshot) -> Iterator[Member]:
        """The pods that the workload still lacks besides the first."""
        if self.kind in (POD, DAEMON_SET):
            return iter(())
        spec, namespace = self.item.parse(self.kind).spec, self.item.key[0]
        wanted = spec.parallelism if self.kind is JOB else spec.replicas or 1
        present = sum((each.pod.namespace, each.workload) == (namespace, self.label) for each in snapshot.pods.values())
        return islice(self._new_pods(snapshot), 1, max(wanted - present, 1))

    def _new_pods(self, snapshot: Snapshot) -> Iterator[Member]:
        (namespace, name), template = self.item.key, PodTemplate(snapshot, self.item, self.kind)
        return (template.make(f"{name}-{n}", n) for n in count() if (namespace, f"{name}-{n}") not in snapshot.pods)

    def maker(self, snapshot: Snapshot) -> Callable[[int], Member]:
        """Makes numbered copies."""
        name = f"{self.item.key[1]}-fill"
        if self.kind is POD:
            return lambda number: replace(self._pod(snapshot, f"{name}-{number}"), workload=f"{self.label} (fill)")
        if self.kind is DAEMON_SET:
            raise self.item.fault("has one pod a node, so it can't fill a cluster; give it with -f")
        template = PodTemplate(snapshot, self.item, self.kind)
        return lambda number: replace(template.make(f"{name}-{number}", number), workload=f"{self.label} (fill)")

    def _pod(self, snapshot: Snapshot, name: str) -> Member:
        unplaced = {"metadata": {"name": name, "deletionTimestamp": None}, "spec": {"nodeName": None}}
        return snapshot.admit(replace(self.item, raw=merged(self.item.raw, unplaced)))
