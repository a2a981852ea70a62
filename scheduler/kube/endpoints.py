"""The HTTP endpoints for probes and Prometheus. The scheduler's own loop serves them, so they hang if it does."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CollectorRegistry
from prometheus_client.aiohttp import make_aiohttp_handler

from scheduler.config.documents import InputError


@asynccontextmanager
async def serving(
    host: str, port: int, registry: CollectorRegistry, not_ready: Callable[[], list[str]]
) -> AsyncIterator[None]:
    async def live(_: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def ready(_: web.Request) -> web.Response:
        reasons = not_ready()
        return web.Response(status=503, text="\n".join(reasons)) if reasons else web.Response(text="ok")

    app = web.Application()
    app.router.add_get("/metrics", make_aiohttp_handler(registry))
    app.router.add_get("/livez", live)
    app.router.add_get("/healthz", live)
    app.router.add_get("/readyz", ready)
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:
            raise InputError(f"--http-address: can't listen on {host}:{port}: {error.strerror}") from None
        yield
    finally:
        await runner.cleanup()
