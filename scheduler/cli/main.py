"""The `berth` command. Each subcommand imports what it needs when it runs, so that the others start quickly."""

from importlib.metadata import version
from typing import Annotated

import typer

from scheduler.cli import config, explain, run, simulate

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
app.command()(run.run)
app.command()(simulate.simulate)
app.command()(explain.explain)
app.add_typer(config.app, name="config")


def _print_version(asked: bool) -> None:
    if asked:
        typer.echo(f"berth {version('berth-scheduler')}")
        raise typer.Exit


@app.callback()
def main(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version and exit.")] = False,
) -> None:
    """Berth, a Kubernetes secondary scheduler."""
