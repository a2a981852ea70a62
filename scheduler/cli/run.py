"""`berth run`."""

import gc
from enum import StrEnum
from pathlib import Path
from random import Random
from typing import Annotated

import typer

from scheduler.cli.options import ConfigOption, ContextOption, KubeconfigOption, PluginOption, SeedOption, plain_errors

# Parsing makes many short-lived containers and hardly any cycles, so the default of 700 only wastes time.
ALLOCATIONS_PER_COLLECTION = 50_000


class LogLevel(StrEnum):
    DEBUG = "debug"
    INFO = "info"
    WARNING = "warning"
    ERROR = "error"


def _host_and_port(address: str) -> tuple[str, int]:
    host, colon, port = address.rpartition(":")
    if not colon or not port.isdecimal() or int(port) > 65535:
        raise typer.BadParameter(f"{address!r} should be HOST:PORT, as in 127.0.0.1:10351", param_hint="--http-address")
    return host.strip("[]"), int(port)


def run(
    config: ConfigOption = None,
    plugin_files: PluginOption = None,
    shadow: Annotated[
        str | None,
        typer.Option(metavar="SCHEDULER", help="Write nothing, and judge each pod that this other scheduler binds."),
    ] = None,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
    http_address: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Serves /metrics, /livez, /readyz and /healthz.")
    ] = "127.0.0.1:10351",
    log_level: Annotated[LogLevel, typer.Option(help="debug also logs every node's scores.")] = LogLevel.INFO,
    seed: SeedOption = None,
) -> None:
    """Schedule the pods that name one of Berth's profiles, until stopped."""
    host, port = _host_and_port(http_address)
    if shadow is not None and not shadow.strip():  # as from a shell variable that is not set
        raise typer.BadParameter("needs a scheduler's name, such as default-scheduler", param_hint="--shadow")
    gc.set_threshold(ALLOCATIONS_PER_COLLECTION)

    import uvloop
    from prometheus_client import REGISTRY, disable_created_metrics

    from scheduler.cli.logs import configure_logs
    from scheduler.config.load import configure
    from scheduler.kube.client import Client, RateLimit
    from scheduler.kube.credentials import Credentials
    from scheduler.kube.service import Service
    from scheduler.kube.shadow_service import ShadowService

    async def serve() -> None:
        loaded = configure(config, plugin_files or ())
        connection = loaded.settings.client_connection
        credentials = Credentials(
            kubeconfig or (Path(connection.kubeconfig) if connection.kubeconfig else None), context
        )
        async with Client(credentials, limit=RateLimit(connection.qps, connection.burst), registry=REGISTRY) as client:
            if shadow:
                await ShadowService(loaded, client, REGISTRY, Random(seed), shadow).run(host, port)
            else:
                await Service(loaded, client, REGISTRY, Random(seed)).run(host, port)

    configure_logs(log_level)
    disable_created_metrics()  # type: ignore[no-untyped-call]
    with plain_errors():
        uvloop.run(serve())
