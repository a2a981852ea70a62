"""Reads the API server's answers. A refusal, or a gateway's page in the server's place, is an ApiError."""

from collections.abc import AsyncIterator
from typing import Any

import aiohttp
from pydantic_core import from_json

from scheduler.framework import ApiError, Json

THROTTLED = 429
MAX_PAUSE_SECONDS = 30
_BAD_GATEWAY = 502


def not_kubernetes() -> ApiError:
    return ApiError(_BAD_GATEWAY, "the answer is not a Kubernetes API server's")


async def body_of(response: aiohttp.ClientResponse) -> bytes:
    body = await response.read()
    if response.status < 300:
        return body
    raise failure_of(response, body)


def decode(body: bytes, *, partial: bool = False) -> Any:
    try:
        return from_json(body, allow_partial=partial)
    except ValueError:
        raise ApiError(_BAD_GATEWAY, "the server's answer is not JSON") from None


def object_in(body: bytes) -> Any:
    match answer := decode(body):
        case {"metadata": {"resourceVersion": _}}:
            return answer
    raise not_kubernetes()


def failure_of(response: aiohttp.ClientResponse, body: bytes) -> ApiError:
    status = response.status
    if status == 401:
        return ApiError(401, f"{response.url.origin()} refused the credentials")
    try:
        message = from_json(body)["message"]
    except (ValueError, LookupError, TypeError):
        message = f"{status} {response.reason} from {response.url.origin()}"
        # Only an absent API group earns a bare 404. Any other is a gateway's, and doesn't mean that an object is gone.
        if status == 404 and "/apis/" not in response.url.path:
            status = _BAD_GATEWAY
    if status != THROTTLED:
        return ApiError(status, message)
    pause = response.headers.get("Retry-After", "")
    return ApiError(status, message, retry_seconds=min(int(pause) or 1, MAX_PAUSE_SECONDS) if pause.isdecimal() else 1)


async def lines_of(stream: aiohttp.StreamReader) -> AsyncIterator[list[bytes]]:
    """As many whole lines at a time as have arrived."""
    rest = b""
    async for chunk in stream.iter_any():
        *lines, rest = (rest + chunk).split(b"\n")
        yield lines


async def events_of(response: aiohttp.ClientResponse) -> AsyncIterator[Json]:
    async for lines in lines_of(response.content):
        for event in map(decode, lines):
            match event:
                case {"type": "ERROR", "object": dict(status)}:
                    raise ApiError(status.get("code", 500), status.get("message", "the watch failed"))
                case {"type": _, "object": {"metadata": _}}:
                    yield event
                case _:
                    raise not_kubernetes()
