"""An Outlet that records the engine's requests and applies them to the objects, unless a test makes them fail."""

import asyncio
from collections import defaultdict, deque
from contextlib import suppress
from typing import Any, NamedTuple

from scheduler.framework import ApiError
from scheduler.model.pod import parse_pod
from tests.objects import name_of, timestamp


class Request(NamedTuple):
    verb: str  # bind, read, status, patch, delete or evict
    name: str
    detail: Any  # a bind's node, a status, or a patch


class Fault(NamedTuple):
    status: int
    lands_after: float | None  # seconds until the request takes effect all the same
    retry_seconds: float = 0


class RecordingOutlet:
    def __init__(self, objects, loop):
        self.requests = []
        self.events = []  # (pod's name, Event)
        self.faults = defaultdict(deque)  # by verb
        self.gates = {}  # by verb, an Event that its requests wait for
        self._objects = objects
        self._loop = loop
        self._reports = {}

    async def bind(self, pod, node_name):
        def apply():
            key = self._key(pod)
            live = parse_pod(self._objects.stored[key])
            if live.node_name or live.terminating or live.gates:
                raise ApiError(409, f"pod {pod.name} is already assigned, being deleted or gated")
            scheduled = {"type": "PodScheduled", "status": "True", "reason": None, "message": None}
            self._objects.patch(key, {"spec": {"nodeName": node_name}, "status": {"conditions": [scheduled]}})

        await self._request("bind", pod, node_name, apply)

    async def read_pod(self, pod):
        return await self._request("read", pod, None, lambda: self._live(pod))

    async def patch(self, kind, key, patch, *, subresource=""):
        def apply():
            raw = self._objects.stored.get((kind.kind, *key))
            if raw is None:
                raise ApiError(404, f"{kind.plural} {key[1]!r} not found")
            for field in ("uid", "resourceVersion"):
                if patch.get("metadata", {}).get(field) not in (None, raw["metadata"][field]):
                    raise ApiError(409, f"the object's {field} has changed")
            self._objects.patch((kind.kind, *key), patch)
            return self._objects.stored[kind.kind, *key]

        return await self._request("patch", key, patch, apply)

    async def delete(self, pod):
        await self._request("delete", pod, None, lambda: self.terminate(self._key(pod)))

    async def evict(self, pod):
        def apply():
            disrupted = {"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"}
            self._objects.patch(self._key(pod), {"status": {"conditions": [disrupted]}})
            self.terminate(self._key(pod))

        await self._request("evict", pod, None, apply)

    def announce(self, pod, event, *, by):
        self.events.append((_name(pod), event))

    def report(self, pod, status):
        self.withdraw(pod.uid)
        self._reports[pod.uid] = self._loop.create_task(self._report(pod, status))

    async def write_status(self, pod, status):
        self.withdraw(pod.uid)
        return await self._request("status", pod, status, lambda: self._set_status(pod, status))

    def withdraw(self, uid):
        if task := self._reports.pop(uid, None):
            task.cancel()

    def terminate(self, key):
        """A bound pod stays for its grace period, and a pending one goes at once."""
        raw = self._objects.stored[key]
        if not raw["spec"].get("nodeName"):
            self._objects.put(key, None)
        elif "deletionTimestamp" not in raw["metadata"]:
            deadline = timestamp(self._objects.now() + raw["spec"].get("terminationGracePeriodSeconds", 30))
            self._objects.patch(key, {"metadata": {"deletionTimestamp": deadline}})

    async def _report(self, pod, status):
        while True:
            try:
                return await self._request("status", pod, status, lambda: self._set_status(pod, status))
            except ApiError:
                await asyncio.sleep(1)

    def _set_status(self, pod, status):
        live = self._live(pod)
        if live is None or live.node_name or live.terminating:
            return False
        patch = {"nominatedNodeName": status.nominated_node or None}
        if status.condition:
            patch["conditions"] = [{"type": "PodScheduled", "status": "False", **status.condition._asdict()}]
        self._objects.patch(self._key(pod), {"status": patch})
        return True

    async def _request(self, verb, subject, detail, apply):
        self.requests.append(Request(verb, _name(subject), detail))
        fault = self.faults[verb].popleft() if self.faults[verb] else None
        await asyncio.sleep(0)
        if verb in self.gates:
            await self.gates[verb].wait()
        if fault is None:
            result = apply()
            await asyncio.sleep(0)
            return result
        if fault.lands_after == 0:
            _unheard(apply)
        elif fault.lands_after is not None:
            self._loop.call_later(fault.lands_after, _unheard, apply)
        raise ApiError(fault.status, f"{verb} failed with status {fault.status}", retry_seconds=fault.retry_seconds)

    def _live(self, pod):
        raw = self._objects.stored.get(("Pod", pod.namespace, pod.name))
        return parse_pod(raw) if raw and raw["metadata"]["uid"] == pod.uid else None

    def _key(self, pod):
        key = ("Pod", pod.namespace, pod.name)
        if self._live(pod) is None:
            raise ApiError(409 if key in self._objects.stored else 404, f"pod {pod.name} is gone")
        return key


def _name(subject):
    namespace, name = subject if len(subject) == 2 else (subject.namespace, subject.name)
    return name_of({"metadata": {"namespace": namespace, "name": name}})


def _unheard(apply):
    with suppress(ApiError):
        apply()
