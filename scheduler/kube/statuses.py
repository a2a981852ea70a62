"""Writes pending pods' conditions and nominations.

Only a pod's latest status is sent. Each write carries a resourceVersion, or a late one could mark a bound pod
Unschedulable. The workers are this module's own, so that an autoscaler hears in the middle of a burst of binds.
"""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any
from weakref import WeakValueDictionary

from scheduler.core.queue import Status
from scheduler.framework import POD, ApiError, Json, Pod
from scheduler.kube.backlog import Backlog, repeat_limit
from scheduler.kube.client import STRATEGIC_MERGE, Client, path_of


class _Turn(asyncio.Lock):
    """One pod's writes go one at a time. Whoever waited for its turn may find its write already made."""

    written: Pod | None = None


class StatusWriter:
    def __init__(self, client: Client, *, has_time: Callable[[], bool], on_gone: Callable[[str], None]) -> None:
        self._client = client
        self._on_gone = on_gone
        self._wanted: dict[str, tuple[Pod, Status]] = {}
        self._turns: WeakValueDictionary[str, _Turn] = WeakValueDictionary()
        self.news = Backlog("a pod's status", self._flush, workers=16, may_send=lambda: True)
        # A new message under the same reason changes nothing for an autoscaler.
        self.rewordings = Backlog("a pod's status", self._flush, workers=2, may_send=has_time, limit=repeat_limit())

    def report(self, pod: Pod, status: Status) -> None:
        self._wanted[pod.uid] = pod, status
        reasons = {condition and condition.reason for condition in (pod.condition, status.condition)}
        is_news = len(reasons) > 1 or pod.nominated_node != status.nominated_node
        (self.news if is_news else self.rewordings).add(pod.uid)

    async def write(self, pod: Pod, status: Status) -> bool:
        self._wanted[pod.uid] = pod, status
        return await self._flush(pod.uid)

    def withdraw(self, uid: str) -> None:
        if self._wanted.pop(uid, None):
            self.news.discard(uid)
            self.rewordings.discard(uid)

    async def _flush(self, uid: str) -> bool:
        """True if the pod is pending and has the status that was wanted at the time of the call."""
        if uid not in self._wanted:
            return False
        first, pod = self._wanted[uid][1], None
        async with (turn := self._turns.setdefault(uid, _Turn())):
            while wanted := self._wanted.get(uid):
                pod = turn.written = await self._write(pod or wanted[0], wanted[1])
                if pod is None or self._wanted.get(uid, wanted)[1] == wanted[1]:
                    self.withdraw(uid)
            return turn.written is not None and turn.written.nominated_node == first.nominated_node

    async def _write(self, pod: Pod, status: Status) -> Pod | None:
        """The pod once it has the status, or None if it is no longer pending."""
        path = path_of(POD, (pod.namespace, pod.name), "status")
        while True:
            try:
                await self._client.write("PATCH", path, _patch(pod, status), content_type=STRATEGIC_MERGE)
                return pod._replace(condition=status.condition, nominated_node=status.nominated_node)
            except ApiError as error:
                if error.status not in (404, 409):
                    raise
            live = await read_pod(self._client, pod)
            if live is None:
                self._on_gone(pod.uid)
            if live is None or live.node_name or live.terminating or pod.uid not in self._wanted:
                return None
            if (live.condition, live.nominated_node) == status:
                return live
            pod = live


async def read_pod(client: Client, pod: Pod) -> Pod | None:
    """The pod as the API server has it now, or None if it is gone. A namesake is another pod."""
    try:
        live = POD.parse(await client.read(path_of(POD, (pod.namespace, pod.name))))
    except ApiError as error:
        if error.status == 404:
            return None
        raise
    return live if live.uid == pod.uid else None


def _patch(pod: Pod, status: Status) -> Json:
    changes: dict[str, Any] = {"nominatedNodeName": status.nominated_node or None}
    if status.condition:
        condition = {"type": "PodScheduled", "status": "False", **status.condition._asdict()}
        if pod.condition is None:
            condition["lastTransitionTime"] = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        changes["conditions"] = [condition]
    return {"metadata": {"resourceVersion": pod.resource_version}, "status": changes}
