"""HTTP to the API server: requests, paged lists and watches. Every failure is an ApiError."""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, nullcontext
from functools import cache, partial
from importlib.metadata import version
from typing import Any, Self
from urllib.parse import quote

import aiohttp
from aiohttp.abc import AbstractStreamWriter
from prometheus_client import CollectorRegistry, Counter, Histogram
from pydantic_core import to_json
from yarl import URL

from scheduler.framework import ApiError, Json, Kind, ObjectKey
from scheduler.kube.answers import THROTTLED, body_of, decode, events_of, not_kubernetes, object_in
from scheduler.kube.credentials import Credentials

MAX_CONCURRENT_REQUESTS = 128
MAX_THROTTLED_TRIES = 10
PAGE_SIZE = 250
# The server ends each watch after this long, so a silence that outlasts the grace means that the connection is dead.
WATCH_SECONDS = 15
GRACE_SECONDS = 5
CONNECT_SECONDS = 10
REQUEST_SECONDS = 30
# The status of a write that was not sent because this process is not the leader.
NOT_LEADING = 423

STRATEGIC_MERGE = "application/strategic-merge-patch+json"
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
_AT_ONCE = nullcontext()


def path_of(kind: Kind[Any], key: ObjectKey = ("", ""), subresource: str = "") -> str:
    namespace, name = (quote(part, safe="") for part in key)
    root = "/api" if kind.api_version == "v1" else "/apis"
    scope = f"namespaces/{namespace}" if namespace else ""
    return "/".join(filter(None, [root, kind.api_version, scope, kind.plural, name, subresource]))


def _selectors(kind: Kind[Any], fields: str) -> dict[str, str]:
    if kind.subset is None:
        return {"fieldSelector": fields}
    return {"fieldSelector": ",".join(filter(None, [fields, kind.subset.fields])), "labelSelector": kind.subset.labels}


class RateLimit:
    """A token bucket. A rate of zero or less is no limit."""

    def __init__(self, qps: float = 0, burst: int = 0) -> None:
        self._interval = 1 / qps if qps > 0 else 0
        self._credit_seconds = ((burst or max(2 * qps, 1)) - 1) * self._interval
        self._next_turn = -math.inf

    async def wait(self) -> None:
        if self._interval:
            now = time.monotonic()
            turn = max(self._next_turn, now - self._credit_seconds)
            self._next_turn = turn + self._interval
            await asyncio.sleep(turn - now)


class _FencedBody(aiohttp.BytesPayload):
    """Checks at the moment of sending: getting a connection, or a freeze after that, can outlast a Lease."""

    def __init__(self, data: bytes, before_sending: Callable[[], None]) -> None:
        super().__init__(data)
        self._before_sending = before_sending

    async def write_with_length(self, writer: AbstractStreamWriter, content_length: int | None) -> None:
        self._before_sending()
        await super().write_with_length(writer, content_length)


class Client:
    """An async context manager."""

    def __init__(
        self, credentials: Credentials, *, limit: RateLimit | None = None, registry: CollectorRegistry | None = None
    ) -> None:
        self.credentials = credentials
        # On the monotonic clock. No write starts after it, but for the Events of a process that is `stopping`.
        self.write_deadline = math.inf
        self.term = 0  # a write that had to wait is not sent in a later one
        self.stopping = False
        self.unanswered_writes = 0  # other than Events
        self._limit = limit or RateLimit()
        self._slots = asyncio.Semaphore(MAX_CONCURRENT_REQUESTS)
        self._server = URL(credentials.server)
        self._prefix = str(self._server).rstrip("/")
        requests = Counter(
            "rest_client_requests_total", "Requests to the API server.", ["code", "method"], registry=registry
        )
        request_seconds = Histogram(
            "rest_client_request_duration_seconds",
            "Time until the API server starts to answer.",
            ["verb"],
            buckets=[0.005, 0.025, 0.1, 0.25, 0.5, 1, 2, 4, 8, 15, 30],
            registry=registry,
        )
        self._requests, self._request_seconds = cache(requests.labels), cache(request_seconds.labels)

    async def __aenter__(self) -> Self:
        self._session, self._lease_session = self.new_session(), self.new_session()
        return self

    async def __aexit__(self, *_: object) -> None:
        for session in (self._session, self._lease_session):
            await session.close()

    @property
    def may_write(self) -> bool:
        return time.monotonic() < self.write_deadline

    def new_session(self, *middlewares: aiohttp.ClientMiddlewareType) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self.credentials.tls, limit=0, keepalive_timeout=60),
            headers={"User-Agent": f"berth/{version('berth-scheduler')}", "Accept": "application/json"},
            # Compressing a list costs the server more time than sending it within a cluster does.
            skip_auto_headers=["Accept-Encoding"],
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=REQUEST_SECONDS),
            proxy=self.credentials.proxy,
            middlewares=(*middlewares, self._count, self.credentials),
        )

    async def get(self, path: str) -> Any:
        return decode(await self._request("GET", path, None, None, None))

    async def read(self, path: str, query: Mapping[str, str] | None = None, *, metadata_only: bool = False) -> Any:
        """An object, or a page of a list."""
        return object_in(await self._request("GET", path, query, None, _METADATA_ONLY if metadata_only else None))

    async def write(
        self,
        method: str,
        path: str,
        body: Json,
        *,
        content_type: str = "application/json",
        is_event: bool = False,
        tries: int = MAX_THROTTLED_TRIES,
        turn: AbstractAsyncContextManager[None] = _AT_ONCE,
    ) -> bytes:
        fence = None if is_event and self.stopping else partial(self._check_fence, self.term)
        headers = {"Content-Type": content_type}
        self.unanswered_writes += not is_event
        try:
            async with turn:
                return await self._request(method, path, None, to_json(body), headers, fence, tries)
        finally:
            self.unanswered_writes -= not is_event

    async def lease_request(self, method: str, path: str, body: Json | None = None) -> Any:
        """One try, on connections of its own and outside every limit, so that a burst can't cost the Lease."""
        with self.errors():
            async with self._lease_session.request(
                method, self._url(path), json=body, allow_redirects=False
            ) as response:
                return object_in(await body_of(response))

    async def pages(self, kind: Kind[Any], fields: str = "") -> AsyncIterator[Json]:
        """A consistent list of all namespaces. `fields` is a field selector."""
        query = {"limit": str(PAGE_SIZE), **_selectors(kind, fields)}
        while True:
            page = await self.read(path_of(kind), query)
            page["items"] = page.get("items") or []
            yield page
            if not page["metadata"].get("continue"):
                return
            query["continue"] = page["metadata"]["continue"]

    async def current_version(self, kind: Kind[Any]) -> int:
        """A resourceVersion that no change made so far exceeds."""
        page = await self.read(path_of(kind), {"limit": "1"}, metadata_only=True)
        return int(page["metadata"]["resourceVersion"])

    async def serves(self, kind: Kind[Any]) -> bool:
        """Asks discovery, since a gateway's 404 for a list looks just like the server's."""
        match await self.get("/apis"):
            case {"groups": [*groups]}:
                versions = {each["groupVersion"] for group in groups for each in group["versions"]}
            case _:
                raise not_kubernetes()
        if kind.api_version not in {"v1", *versions}:
            return False
        resources = (await self.get(path_of(kind).rpartition("/")[0]))["resources"]
        return any(each["name"] == kind.plural for each in resources)

    @asynccontextmanager
    async def watch(self, kind: Kind[Any], fields: str, since: str, seconds: int) -> AsyncIterator[AsyncIterator[Json]]:
        """Entered once the server has accepted the watch."""
        query = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            **_selectors(kind, fields),
            "resourceVersion": since,
            "timeoutSeconds": str(seconds),
        }
        timeout = aiohttp.ClientTimeout(connect=CONNECT_SECONDS, sock_read=seconds + GRACE_SECONDS)
        with self.errors():
            url = self._url(path_of(kind))
            async with self._session.get(url, params=query, timeout=timeout, allow_redirects=False) as response:
                if response.status != 200:
                    await body_of(response)
                yield events_of(response)

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Words aiohttp's errors. Those that have a response hold the request's headers, so they go no further."""
        try:
            yield
        except (aiohttp.ClientError, TimeoutError) as error:
            if isinstance(error.__cause__, ApiError):  # the fence
                raise error.__cause__ from None
            raise ApiError(0, f"can't reach {self._server.with_user(None)}: {_cause(error)}") from None

    async def _request(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        data: bytes | None,
        headers: Mapping[str, str] | None,
        fence: Callable[[], None] | None = None,
        tries: int = MAX_THROTTLED_TRIES,
    ) -> bytes:
        while True:
            await self._limit.wait()
            body = _FencedBody(data, fence) if fence and data else data
            try:
                async with self._slots:
                    with self.errors():
                        async with self._session.request(
                            method, self._url(path), params=query, data=body, headers=headers, allow_redirects=False
                        ) as response:
                            return await body_of(response)
            except ApiError as error:
                if error.status != THROTTLED or (tries := tries - 1) <= 0:
                    raise
                await asyncio.sleep(error.retry_seconds)

    def _check_fence(self, term: int) -> None:
        if not self.may_write or term != self.term:
            raise ApiError(NOT_LEADING, "this replica is no longer the leader", retry_seconds=1)

    def _url(self, path: str) -> URL:
        return URL(self._prefix + path, encoded=True)

    async def _count(self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
        code, started_at = "<error>", time.monotonic()
        try:
            response = await send(request)
            code = str(response.status)
            return response
        finally:
            self._requests(code, request.method).inc()
            self._request_seconds(request.method).observe(time.monotonic() - started_at)


def _cause(error: Exception) -> str:
    match error:
        case aiohttp.ClientConnectorError(os_error=ConnectionRefusedError()):
            return "connection refused"
        case aiohttp.ClientConnectorError():
            return str(error.os_error)
        case aiohttp.ClientResponseError():
            return error.message
        case aiohttp.ClientPayloadError():
            return "the connection broke"
    return str(error) or "timed out"
