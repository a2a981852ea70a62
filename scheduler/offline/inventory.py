"""API objects as the user gave them, by kind and name, each with where it came from."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, TypeVar
from unicodedata import normalize

from pydantic import ValidationError

from scheduler.config.documents import InputError
from scheduler.framework import POD, Json, Kind, ObjectKey, describe
from scheduler.offline.kinds import CLUSTER_SCOPED, WORKLOADS, merged, type_of
from scheduler.offline.shapes import HEADER, check_outline

T = TypeVar("T")

# The source of objects that were listed, not read from a file.
LIVE = "the cluster"

_REPLACED_WHOLE = {type_of(kind.api_version, kind.kind) for kind in (POD, *WORKLOADS)}
# Kinds whose pods are made by something that is not simulated.
_MAKE_PODS = {"CronJob", "Rollout", "DeploymentConfig"}


@dataclass(slots=True, eq=False)
class Item:
    kind: str
    key: ObjectKey
    raw: Json  # never changed in place: aliases and replicas share its parts
    source: str
    served: bool  # whether it came from an API server, and so has its defaults and its status
    order: int = 0
    replaces: "Item | None" = None  # the served pod or workload that this manifest is a new version of

    def __str__(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, self.key))}"

    def parse(self, kind: Kind[T]) -> T:
        try:
            return kind.parse(self.raw)
        except ValueError as error:
            raise self.fault(error) from None
        except (Exception, SystemExit) as error:  # `parse` may be a plugin's
            raise self.fault(f"is not shaped like a {self.kind}: {error}") from None

    def fault(self, cause: object, path: str = "") -> InputError:
        return InputError(f"{self.source}: {self}: {path}{_cause(cause)}")


def _is_list(document: Json) -> bool:
    """As for kubectl, having `items` is enough."""
    return "items" in document or (str(document.get("kind")).endswith("List") and "spec" not in document)


def _cause(error: object) -> str:
    return describe(error)[0] if isinstance(error, ValidationError) else str(error)


class Inventory:
    """Keeps the given kinds. A later object is applied over an earlier one of the same name, as by `kubectl apply`."""

    def __init__(self, kinds: Iterable[Kind[Any]], namespace: str = "default") -> None:
        self.kinds = {type_of(kind.api_version, kind.kind): kind for kind in kinds}
        self.namespace = namespace
        self.notes: list[str] = []
        self.sources: dict[str, None] = {}  # the files
        self._passed_over: set[str] = set()
        self._items: dict[tuple[str, str], dict[ObjectKey, Item]] = {each: {} for each in self.kinds}
        self._near_misses = {kind.kind.lower().removesuffix("s"): kind for kind in self.kinds.values()}
        self._orders = count()

    def __getitem__(self, kind: Kind[Any]) -> Mapping[ObjectKey, Item]:
        return self._items.get(type_of(kind.api_version, kind.kind), {})

    def add_document(self, document: Any, source: str, place: str) -> None:
        """Takes an object or any sort of list of them. `place` says where it is, for an object without a name."""
        self.sources[source] = None
        if isinstance(document, dict) and _is_list(document):
            # The API server leaves the kind off the items of a list of one kind.
            of_items = str(document.get("kind")).rpartition("List")[0]
            implied = {"apiVersion": document.get("apiVersion"), "kind": of_items} if of_items else None
            if not isinstance(items := document.get("items", []), list):
                raise InputError(f"{source}: {place}: items: should be a list")
            document = [implied | each if isinstance(each, dict) else each for each in items] if implied else items
        if isinstance(document, list):
            for index, each in enumerate(document):
                if each is not None:
                    self.add_document(each, source, f"{place}, items[{index}]")
            return
        if not isinstance(document, dict):
            raise InputError(f"{source}: {place}: should be a Kubernetes object, with apiVersion and kind")
        for field in ("kind", "apiVersion"):
            if not isinstance(document.get(field), str):
                raise InputError(
                    f"{source}: {place}: {field}: {'should be text' if field in document else 'is required'}"
                )
        kind = self.kinds.get(type_of(document["apiVersion"], document["kind"]))
        if kind is None:
            self._pass_over(document, f"{source}: {place}")
            return
        try:
            HEADER.validate_python(document)
            if not document["metadata"].get("uid"):
                check_outline(document)
        except ValueError as error:
            name = metadata.get("name") if isinstance(metadata := document.get("metadata"), dict) else None
            raise InputError(f"{source}: {kind.kind} {name or f'in {place}'}: {_cause(error)}") from None
        if not (document["metadata"].get("name") or document["metadata"].get("generateName")):
            raise InputError(f"{source}: {kind.kind} in {place}: metadata.name: is required")
        self.add(kind, document, source)

    def add(self, kind: Kind[Any], raw: Json, source: str) -> None:
        metadata, order = raw["metadata"], next(self._orders)
        served, type_ = bool(metadata.get("uid")), type_of(kind.api_version, kind.kind)
        namespace = metadata.get("namespace") or ("" if served else self.namespace)
        key = (
            "" if kind.kind in CLUSTER_SCOPED else namespace or self.namespace * (type_ in _REPLACED_WHOLE),
            metadata.get("name") or f"{metadata['generateName']}{order}",
        )
        if not served or key[0] != metadata.get("namespace", ""):
            identity = {"namespace": key[0], "name": key[1], "uid": f"simulated-{order}", "resourceVersion": "0"}
            raw = {**raw, "metadata": metadata | identity}
        self.take(kind, Item(kind.kind, key, raw, source, served, order))

    def take(self, kind: Kind[Any], item: Item) -> None:
        type_ = type_of(kind.api_version, kind.kind)
        if earlier := self._items[type_].get(item.key):
            item = self._supersede(earlier, item, whole=type_ in _REPLACED_WHOLE)
        self._items[type_][item.key] = item

    def _supersede(self, earlier: Item, later: Item, *, whole: bool) -> Item:
        if earlier.served == later.served:
            if not later.served:
                self.notes.append(f"{later} is given twice. The one from {later.source} counts.")
            later.replaces = earlier.replaces
            return later
        served, manifest = (earlier, later) if earlier.served else (later, earlier)
        if whole:
            manifest.replaces = served
            return manifest
        identity = {"metadata": {"uid": served.raw["metadata"]["uid"]}}
        raw = merged(merged(served.raw, manifest.raw), identity)
        if "spec" in manifest.raw and served.kind == "PodDisruptionBudget":
            raw = raw | {"spec": manifest.raw["spec"], "status": {}}  # the old status says nothing of the new spec
        return Item(served.kind, served.key, raw, manifest.source, True, served.order)

    def _pass_over(self, document: Json, where: str) -> None:
        """Refuses a misspelling of a kind that matters: leaving it out would change the answer unnoticed."""
        group, name = type_of(document["apiVersion"], document["kind"])
        meant = self._near_misses.get(re.sub(r"\W", "", normalize("NFKC", name)).lower().removesuffix("s"))
        if meant and "." not in group:
            if name != meant.kind:
                raise InputError(f"{where}: kind: unknown kind {name!r}; did you mean {meant.kind!r}?")
            raise InputError(f"{where}: apiVersion: should be {meant.api_version} for a {name}")
        if name not in self._passed_over and (name in _MAKE_PODS or name.endswith("Job")):
            self._passed_over.add(name)
            self.notes.append(f"No pods are made for the kind {name} ({document['apiVersion']}).")
