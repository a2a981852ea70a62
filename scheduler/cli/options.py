"""The options that several commands share, and how a command ends on bad input."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Annotated

import typer

FAILED = 1
BAD_INPUT = 2

ConfigOption = Annotated[Path | None, typer.Option(metavar="FILE", help="A KubeSchedulerConfiguration.")]
PluginOption = Annotated[
    list[Path] | None,
    typer.Option("--plugin", metavar="FILE", help="A Python file whose plugins join the defaults. May be repeated."),
]
KubeconfigOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="By default $KUBECONFIG, ~/.kube/config or the pod's account.")
]
ContextOption = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig's context to use.")]
SeedOption = Annotated[int | None, typer.Option(help="Makes the choice between equally good nodes repeatable.")]


def printable(text: str) -> str:
    """Text from a file or a cluster, with whatever a terminal would act on spelled out."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


@contextmanager
def plain_errors(*, unreachable: int = FAILED) -> Iterator[None]:
    """Ends the command with a line on standard error, and no traceback, for bad input or a refusing API server.

    Whatever a plugin prints meanwhile goes there too, and so stays out of the command's answer.
    """
    from scheduler.config.documents import InputError
    from scheduler.framework import ApiError

    try:
        with redirect_stdout(sys.stderr):
            yield
    except Exception as raised:
        error: BaseException = raised
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if not isinstance(error, InputError | ApiError):
            raise
        for line in printable(str(error)).splitlines():
            typer.echo(f"berth: {line}", err=True)
        raise typer.Exit(BAD_INPUT if isinstance(error, InputError) else unreachable) from None
