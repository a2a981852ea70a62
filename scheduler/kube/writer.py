"""The core's Outlet on a real API server."""

from typing import Any

from scheduler.core.queue import Status
from scheduler.framework import POD, Event, Json, Kind, ObjectKey, Pod
from scheduler.kube.answers import object_in
from scheduler.kube.client import STRATEGIC_MERGE, Client, path_of
from scheduler.kube.events import EventWriter
from scheduler.kube.statuses import StatusWriter, read_pod
from scheduler.kube.window import Window


class ApiWriter:
    def __init__(self, client: Client, statuses: StatusWriter, events: EventWriter) -> None:
        self._client = client
        self._statuses = statuses
        self._events = events
        self._window = Window()
        self.last_bound = ""  # a UID

    async def bind(self, pod: Pod, node_name: str) -> None:
        binding = {
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": pod.name, "uid": pod.uid},
            "target": {"kind": "Node", "name": node_name},
        }
        # After a 429 the core waits, and judges the node again before the next try.
        await self._client.write("POST", _path(pod, "binding"), binding, tries=1, turn=self._window.turn(pod.priority))
        self.last_bound = pod.uid

    async def read_pod(self, pod: Pod) -> Pod | None:
        return await read_pod(self._client, pod)

    async def patch(self, kind: Kind[Any], key: ObjectKey, patch: Json, *, subresource: str = "") -> Json:
        group = kind.api_version.rpartition("/")[0]
        # Custom resources take no strategic patch. They have no merge keys either, so a plain one does the same.
        is_custom = "." in group and not group.endswith(".k8s.io")
        content_type = "application/merge-patch+json" if is_custom else STRATEGIC_MERGE
        path = path_of(kind, key, subresource)
        patched: Json = object_in(await self._client.write("PATCH", path, patch, content_type=content_type))
        return patched

    async def delete(self, pod: Pod) -> None:
        await self._client.write("DELETE", _path(pod), _delete_options(pod))

    async def evict(self, pod: Pod) -> None:
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name},
            "deleteOptions": _delete_options(pod),
        }
        # A budget's 429 is an answer, and waiting would only outdate the plan.
        await self._client.write("POST", _path(pod, "eviction"), eviction, tries=1)

    def announce(self, pod: Pod, event: Event, *, by: str) -> None:
        self._events.announce(pod, event, by)

    def report(self, pod: Pod, status: Status) -> None:
        self._statuses.report(pod, status)

    async def write_status(self, pod: Pod, status: Status) -> bool:
        return await self._statuses.write(pod, status)

    def withdraw(self, uid: str) -> None:
        self._statuses.withdraw(uid)


def _path(pod: Pod, subresource: str = "") -> str:
    return path_of(POD, (pod.namespace, pod.name), subresource)


def _delete_options(pod: Pod) -> Json:
    return {"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": pod.uid}}
