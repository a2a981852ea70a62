"""A proxy on loopback between a scheduler and a local API server, which fails the requests that a test picks.

A fault is a coroutine function of an Exchange. It returns the response, or None to pass the request on.
"""

import asyncio
import json
import math
import ssl
import threading
import time
from contextlib import suppress
from dataclasses import dataclass, field

import aiohttp
from aiohttp import web

from e2e.process import LOOPBACK, free_ports
from e2e.waiting import wait_until

_END_TO_END = ("Authorization", "Accept", "Content-Type", "User-Agent", "Retry-After")


@dataclass(eq=False)
class Exchange:
    request: web.BaseRequest
    body: bytes
    query: dict
    at: float = field(default_factory=time.monotonic)
    status: int | None = None  # the API server's
    silent: bool = False
    loses_reply: bool = False

    def hang_up(self):
        if self.request.transport:
            self.request.transport.abort()


@dataclass(eq=False)
class Injection:
    """A context manager, which lifts the fault."""

    picks: object
    fault: object
    after: int
    times: float
    hits: int = 0
    lifted: bool = False

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.lift()

    def lift(self):
        self.lifted = True

    def wait_hit(self, times=1, *, timeout=20):
        __tracebackhide__ = True
        wait_until(lambda: self.hits, lambda hits: hits >= times, what=f"{times} faulty requests", timeout=timeout)


# What to pick


def anything(_):
    return True


def binds(exchange):
    return exchange.request.path.endswith("/binding")


def leases(exchange):
    return "/leases" in exchange.request.path


def events(exchange):
    return "/events" in exchange.request.path


def writes(exchange):
    return exchange.request.method != "GET" and not leases(exchange)


def watches(exchange):
    return "watch" in exchange.query


def pending_pods(exchange):
    return "spec.nodeName=," in exchange.query.get("fieldSelector", "")


def bound_pods(exchange):
    return "spec.nodeName!=," in exchange.query.get("fieldSelector", "")


def both(one, other):
    return lambda exchange: one(exchange) and other(exchange)


# What to do


async def hold(_, injection):
    while not injection.lifted:
        await asyncio.sleep(0.01)


async def drop(exchange, _):
    exchange.hang_up()
    return web.Response()


async def lose_reply(exchange, _):
    exchange.loses_reply = True


async def expire(exchange, _):
    """Has the API server itself find a watch too old."""
    exchange.query["resourceVersion"] = "1"


def answer(status, *, text=None, headers=None):
    async def fault(*_):
        if text is None:
            return web.json_response(_status(status), status=status, headers=headers)
        return web.Response(status=status, text=text, headers=headers)

    return fault


def error_event(code):
    return answer(200, text=json.dumps({"type": "ERROR", "object": _status(code)}) + "\n")


def _status(code):
    return {"kind": "Status", "apiVersion": "v1", "status": "Failure", "code": code, "message": f"injected {code}"}


class FaultProxy:
    """A context manager. `kubeconfig` leads through it."""

    def __init__(self, plane, *, host=LOOPBACK):
        self._plane = plane
        self._host = host
        self._injections = []
        self._open = set()
        self._log = []
        (self.port,) = free_ports(1)
        self.server = f"https://{f'[{host}]' if ':' in host else host}:{self.port}"
        token = plane.api.headers["Authorization"].split()[1]
        self.kubeconfig = plane.write_kubeconfig(f"proxy-{self.port}", token=token, server=self.server)

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        self._call(self._start())
        return self

    def __exit__(self, *_):
        self.cut(anything)
        self._call(self._stop())
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    def inject(self, picks, fault, *, after=0, times=math.inf):
        """Faults apply in the order of their injection, so a held request goes on to meet later ones."""
        self._injections.append(injection := Injection(picks, fault, after, times))
        return injection

    def cut(self, picks):
        """Breaks the connections of requests under way."""
        self._call(self._each_open(picks, Exchange.hang_up))

    def silence(self, picks):
        """Nothing more comes of these requests, not even their end, as when a firewall forgets a connection."""
        self._call(self._each_open(picks, lambda exchange: setattr(exchange, "silent", True)))

    def seen(self, picks, *, since=0):
        return [exchange for exchange in list(self._log) if exchange.at >= since and picks(exchange)]

    def _call(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop).result()

    async def _each_open(self, picks, act):
        for exchange in filter(picks, self._open):
            act(exchange)

    async def _start(self):
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self._plane.certificate, self._plane.key)
        self._upstream = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=self._plane.api.tls, limit=0), timeout=aiohttp.ClientTimeout()
        )
        server = web.Server(self._handle, handler_cancellation=True, access_log=None)
        self._runner = web.ServerRunner(server, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, self._host, self.port, ssl_context=tls).start()

    async def _stop(self):
        await self._runner.cleanup()
        await self._upstream.close()

    async def _handle(self, request):
        exchange = Exchange(request, b"", dict(request.query))
        self._log.append(exchange)
        self._open.add(exchange)
        try:
            with suppress(aiohttp.ClientError, ConnectionError):
                exchange.body = await request.read()
                response = await self._apply_faults(exchange)
                return await self._forward(exchange) if response is None else response
            return await drop(exchange, None)
        finally:
            self._open.remove(exchange)

    async def _apply_faults(self, exchange):
        for injection in self._injections:
            if injection.lifted or injection.hits >= injection.times or not injection.picks(exchange):
                continue
            if injection.after:
                injection.after -= 1
                continue
            injection.hits += 1
            if (response := await injection.fault(exchange, injection)) is not None:
                return response
        return None

    async def _forward(self, exchange):
        request = exchange.request
        async with self._upstream.request(
            request.method,
            self._plane.server + request.path,
            params=exchange.query,
            data=exchange.body or None,
            headers=_end_to_end(request.headers),
        ) as upstream:
            exchange.status = upstream.status
            if exchange.loses_reply:
                return await drop(exchange, None)
            response = web.StreamResponse(status=upstream.status, headers=_end_to_end(upstream.headers))
            await response.prepare(request)
            async for chunk in upstream.content.iter_any():
                if not exchange.silent:
                    await response.write(chunk)
        if exchange.silent:
            await asyncio.Future()
        return response


def _end_to_end(headers):
    return {name: headers[name] for name in _END_TO_END if name in headers}
