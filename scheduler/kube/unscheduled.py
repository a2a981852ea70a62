"""Reads kopf's lists and watches on their way to it, and so knows which pods are unscheduled.

kopf says neither when its list is complete nor what vanished during a relist. It also starts a task for each event, and
every bind causes one, which looks like a deletion. So pods leave here, at once, and only those that come or change go
on to kopf. One that has left by the time kopf delivers it is not wanted any more.
"""

import asyncio
from collections.abc import AsyncIterator, Callable
from typing import Any

import aiohttp
from pydantic_core import to_json

from scheduler.kube.answers import decode, lines_of, object_in

# Unless the names are very long, this much of an event says what happened to which pod.
HEAD_BYTES = 400


class Unscheduled:
    """`on_gone` is told of each pod that was deleted or bound. `up_to_date` is clear while kopf has news to deliver."""

    def __init__(self, on_gone: Callable[[str], None], up_to_date: asyncio.Event) -> None:
        self.uids: set[str] = set()
        self.undelivered: set[str] = set()  # of the last list
        self.overtaken: set[str] = set()  # those that the watch of bound pods has shown already
        self._unlisted: set[str] = set()
        self._arriving: set[str] = set()
        self._on_gone = on_gone
        self._up_to_date = up_to_date

    def note_bound(self, uid: str) -> None:
        if uid in self.uids:
            self.overtaken.add(uid)

    def note_delivered(self, uid: str) -> None:
        self.undelivered.discard(uid)
        self._arriving.discard(uid)
        if not self._arriving:
            self._up_to_date.set()

    def remove(self, uid: str) -> None:
        self.uids.discard(uid)
        self.overtaken.discard(uid)
        self.note_delivered(uid)
        self._on_gone(uid)

    async def read_page(self, response: aiohttp.ClientResponse) -> None:
        page = object_in(await response.read())
        if "continue" not in response.url.query:
            self._unlisted, self.undelivered, self.overtaken = set(self.uids), set(), set()
        listed = {item["metadata"]["uid"] for item in page.get("items") or ()}
        self.uids |= listed
        self.undelivered |= listed
        self._unlisted -= listed
        while self._unlisted and not page["metadata"].get("continue"):
            self.remove(self._unlisted.pop())

        async def decoded(**_: Any) -> Any:
            return page

        response.json = decoded  # type: ignore[method-assign]

    def read_watch(self, response: aiohttp.ClientResponse) -> None:
        response.content = _Sifted(response.content, self._sift)  # type: ignore[assignment]

    def _sift(self, line: bytes) -> bytes:
        for length in (HEAD_BYTES, None):
            match decode(line[:length], partial=True):
                case {"type": "DELETED", "object": {"metadata": {"uid": uid, "resourceVersion": version}}}:
                    self.remove(uid)
                    # kopf resumes from the last version that it has seen.
                    return to_json({"type": "BOOKMARK", "object": {"metadata": {"resourceVersion": version}}})
                case {"type": "ADDED" | "MODIFIED", "object": {"metadata": {"uid": uid}}}:
                    self.uids.add(uid)
                    self._arriving.add(uid)
                    self._up_to_date.clear()
                    break
        return line


class _Sifted:
    """A response's stream, with each line replaced."""

    def __init__(self, stream: aiohttp.StreamReader, replace: Callable[[bytes], bytes]) -> None:
        self._stream = stream
        self._replace = replace

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    async def iter_chunked(self, _: int) -> AsyncIterator[bytes]:
        async for lines in lines_of(self._stream):
            yield b"\n".join([*map(self._replace, lines), b""])
