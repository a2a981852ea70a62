"""Which pods a pod is spread from by default: those of the same Services and the same controller."""

from scheduler.framework import Handle, Json, Kind, LabelSelector, ObjectKey, Pod, PodQuery, QueryIndex, Selector


def _plain_selector(raw: Json) -> Selector:
    return Selector.of(raw.get("spec", {}).get("selector") or {})


def _label_selector(raw: Json) -> Selector:
    return LabelSelector.model_validate(raw.get("spec", {}).get("selector") or {}).selector


SERVICE = Kind("v1", "Service", "services", _plain_selector)
CONTROLLERS = (
    Kind("v1", "ReplicationController", "replicationcontrollers", _plain_selector),
    Kind("apps/v1", "ReplicaSet", "replicasets", _label_selector),
    Kind("apps/v1", "StatefulSet", "statefulsets", _label_selector),
)


class Siblings:
    def __init__(self, handle: Handle) -> None:
        self._controllers = {(kind.api_version, kind.kind): handle.store(kind) for kind in CONTROLLERS}
        self._services: QueryIndex[tuple[ObjectKey, Selector]] = QueryIndex()
        handle.store(SERVICE).subscribe(self._index_service)

    def selector(self, pod: Pod) -> Selector:
        """Empty for a pod that belongs to nothing."""
        requirements = [each for _, selector in self._services.matching(pod.namespace, pod.labels) for each in selector]
        if (owner := pod.controller) and (store := self._controllers.get((owner.api_version, owner.kind))):
            owned = store.get(owner.name, pod.namespace) or Selector()
            if owner.kind == "ReplicationController":
                # Its plain labels replace the Services' for the same key, where other kinds' add to them.
                requirements = [each for each in requirements if all(each.key != own.key for own in owned)]
            requirements += owned
        return Selector(requirements)

    def _index_service(self, key: ObjectKey, old: Selector | None, new: Selector | None) -> None:
        if old:
            self._services.discard((key, old))
        if new:
            self._services.add((key, new), PodQuery(frozenset([key[0]]), new))
