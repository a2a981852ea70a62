"""Writes Events when the API server has time for them, with repeats folded into a series."""

import socket
import time
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime

from prometheus_client import CollectorRegistry, Counter

from scheduler.framework import ApiError, Event, Json, Pod
from scheduler.kube.backlog import Backlog, repeat_limit
from scheduler.kube.client import STRATEGIC_MERGE, Client

MAX_EVENTS = 100_000
MAX_NOTE_BYTES = 1024
# A series is written at its first two occurrences and then no more often than this. It ends after twice as long.
SERIES_SECONDS = 240

# A pod's UID and the Event's reason. A newer note replaces one that has not been written.
_Key = tuple[str, str]


@dataclass(slots=True)
class _Series:
    namespace: str
    pod_name: str
    event: Event
    by: str
    first_ns: int
    last_ns: int
    count: int = 1
    queued_ns: int = 0
    written: bool = False


class EventWriter:
    def __init__(self, client: Client, registry: CollectorRegistry, *, has_time: Callable[[], bool]) -> None:
        self._client = client
        self._host = socket.gethostname()
        self._unsent: dict[_Key, _Series] = {}
        self._recent: OrderedDict[_Key, _Series] = OrderedDict()  # warnings, the longest quiet first
        self._dropped = Counter("berth_events_dropped_total", "Events that were never written.", registry=registry)
        self.backlog = Backlog("an Event", self._send, workers=16, may_send=has_time)
        self.repeats = Backlog("an Event", self._send, workers=2, may_send=has_time, limit=repeat_limit())

    def announce(self, pod: Pod, event: Event, by: str) -> None:
        key, now = (pod.uid, event.reason), time.time_ns()
        series = self._recent.pop(key, None)
        backlog = self.repeats if series else self.backlog
        if series and series.event == event:
            series.count, series.last_ns = series.count + 1, now
        else:
            series = _Series(pod.namespace, pod.name, event, by, now, now)
        if event.type == "Warning":
            if not self._client.may_write:
                return  # it tells of this replica's lost Lease, and would be written long after the pod was placed
            self._remember(key, series)
        if series.count > 2 and now - series.queued_ns < SERIES_SECONDS * 1e9:
            return
        if len(self._unsent) >= MAX_EVENTS and key not in self._unsent:
            self._dropped.inc()
            return
        series.queued_ns = now
        self._unsent[key] = series
        backlog.add(key)

    def _remember(self, key: _Key, series: _Series) -> None:
        self._recent[key] = series
        ended = series.last_ns - 2 * SERIES_SECONDS * 1e9
        while len(self._recent) > MAX_EVENTS or next(iter(self._recent.values())).last_ns < ended:
            self._recent.popitem(last=False)

    async def _send(self, key: _Key) -> None:
        if series := self._unsent.pop(key, None):
            try:
                await self._write(key[0], series)
            except ApiError as error:
                if error.transient:
                    self._unsent.setdefault(key, series)
                elif "is being terminated" in str(error):
                    return  # the pod is going too
                else:
                    self._dropped.inc()
                raise

    async def _write(self, uid: str, series: _Series) -> None:
        collection = f"/apis/events.k8s.io/v1/namespaces/{series.namespace}/events"
        name = f"{series.pod_name[:230].rstrip('.-')}.{series.first_ns:x}"
        repeats = {"series": {"count": series.count, "lastObservedTime": micro_time(series.last_ns / 1e9)}}
        if series.written and series.count > 1:
            try:
                path = f"{collection}/{name}"
                await self._client.write("PATCH", path, repeats, content_type=STRATEGIC_MERGE, is_event=True)
                return
            except ApiError as error:
                if error.status != 404:  # Events expire
                    raise
        series.written = True
        body = {**self._body(uid, name, series), **(repeats if series.count > 1 else {})}
        try:
            await self._client.write("POST", collection, body, is_event=True)
        except ApiError as error:
            if error.status not in (404, 409):  # the namespace is gone, or an earlier try got through
                raise

    def _body(self, uid: str, name: str, series: _Series) -> Json:
        pod = {"apiVersion": "v1", "kind": "Pod", "namespace": series.namespace, "name": series.pod_name, "uid": uid}
        return {
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"name": name},
            "eventTime": micro_time(series.first_ns / 1e9),
            "reportingController": series.by,
            "reportingInstance": f"{series.by}-{self._host}"[:128],
            "regarding": pod,
            **series.event._asdict(),
            "note": series.event.note.encode()[:MAX_NOTE_BYTES].decode(errors="ignore"),
        }


def micro_time(epoch_seconds: float) -> str:
    return datetime.fromtimestamp(epoch_seconds, UTC).isoformat(timespec="microseconds").replace("+00:00", "Z")
