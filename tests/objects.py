"""A cluster's objects, and the watches that carry their changes to the engine."""

from collections import defaultdict
from copy import deepcopy
from datetime import UTC, datetime
from itertools import count

from scheduler.model.pod import parse_pod

EPOCH = 1_800_000_000
CLUSTER_SCOPED = {"CSIDriver", "CSINode", "Namespace", "Node", "PersistentVolume", "StorageClass", "VolumeAttachment"}


def timestamp(seconds):
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def key_of(name, kind):
    """From `namespace/name`, or from a bare name in the default namespace."""
    namespace, _, name = name.rpartition("/")
    return kind, "" if kind in CLUSTER_SCOPED else namespace or "default", name


def name_of(raw):
    namespace, name = raw["metadata"].get("namespace"), raw["metadata"]["name"]
    return name if namespace in (None, "", "default") else f"{namespace}/{name}"


def merged(old, patch):
    """A strategic merge, in which only `conditions` have a merge key."""
    if not isinstance(patch, dict):
        return deepcopy(patch)
    new = dict(old or {})
    for field, value in patch.items():
        if value is None:
            new.pop(field, None)
        elif field == "conditions":
            by_type = merged({each["type"]: each for each in new.get(field, ())}, {v["type"]: v for v in value})
            new[field] = list(by_type.values())
        else:
            new[field] = merged(new.get(field), value)
    return new


def _watch_of(raw):
    if raw is None or raw["kind"] != "Pod":
        return raw and raw["kind"]
    if not raw["spec"].get("nodeName"):
        return "pending"
    return "Pod" if raw.get("status", {}).get("phase") in ("Succeeded", "Failed") else "bound"


class Objects:
    """The watches are "pending" and "bound" for live pods, and one under its kind's name for any other object."""

    def __init__(self, loop):
        self.stored = {}  # by (kind, namespace, name); a change replaces the dict
        self.held = set()
        self._loop = loop
        self._engine = None
        self._versions = count(1)
        self._unsent = []  # (watch, object, whether it is still in the watch)
        self._seen = defaultdict(dict)

    def now(self):
        return EPOCH + self._loop.time()

    def create(self, raw):
        key = key_of(name_of(raw), raw["kind"])
        assert key not in self.stored, f"{key} exists"
        filled = {"uid": f"{key[2]}-{next(self._versions)}", "creationTimestamp": timestamp(self.now())}
        self.put(key, merged({"metadata": filled | ({"namespace": key[1]} if key[1] else {})}, raw))

    def patch(self, key, patch):
        self.put(key, merged(self.stored[key], patch))

    def put(self, key, new):
        """Stores or (None) removes an object."""
        old = self.stored.get(key)
        if new == old:
            return
        if new is None:
            del self.stored[key]
        else:
            new = self.stored[key] = merged(new, {"metadata": {"resourceVersion": str(next(self._versions))}})
        if _watch_of(old) not in (None, _watch_of(new)):
            self._unsent.append((_watch_of(old), old, False))
        if _watch_of(new):
            self._unsent.append((_watch_of(new), new, True))
        self._loop.call_soon(self.deliver)

    def connect(self, engine):
        self._engine = engine
        self._seen.clear()
        self.relist()

    def relist(self, *watches):
        """Loses what the watches (by default, all) have not delivered, and sends the present state in its place."""
        live = {raw["metadata"]["uid"]: raw for raw in self.stored.values() if _watch_of(raw)}
        self._unsent = [each for each in self._unsent if watches and each[0] not in watches]
        gone = [
            (watch, raw, False)
            for watch, seen in self._seen.items()
            for uid, raw in seen.items()
            if _watch_of(live.get(uid)) != watch
        ]
        listed = [(_watch_of(raw), raw, True) for raw in live.values()]
        self._unsent += [each for each in gone + listed if not watches or each[0] in watches]
        self._loop.call_soon(self.deliver)

    def deliver(self):
        ready = [each for each in self._unsent if each[0] not in self.held]
        self._unsent = [each for each in self._unsent if each[0] in self.held]
        for watch, raw, present in ready:
            self._send(watch, raw, present)

    def _send(self, watch, raw, present):
        state, uid = self._engine.state, raw["metadata"]["uid"]
        if present:
            self._seen[watch][uid] = raw
        else:
            self._seen[watch].pop(uid, None)
        if watch == "pending":
            state.set_pending(parse_pod(raw)) if present else state.remove_pending(uid)
        elif watch == "bound":
            state.set_bound(parse_pod(raw)) if present else state.remove_bound(uid)
        for kind in self._engine.kinds:
            if kind.kind == watch:
                state.set_object(kind, key_of(name_of(raw), watch)[1:], kind.parse(raw) if present else None)
