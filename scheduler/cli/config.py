"""`berth config check` and `berth config show`. Neither needs a cluster."""

import json
import time
from enum import StrEnum
from pathlib import Path
from random import Random
from typing import TYPE_CHECKING, Annotated, Any

import typer

from scheduler.cli.options import ConfigOption, PluginOption, plain_errors, printable

if TYPE_CHECKING:
    from scheduler.config.load import Config

app = typer.Typer(no_args_is_help=True, help="Check a configuration, or print it with its defaults.")

FileArgument = Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The same as --config.")]


class Output(StrEnum):
    TABLE = "table"
    YAML = "yaml"
    JSON = "json"


@app.command()
def check(file: FileArgument = None, config: ConfigOption = None, plugin_files: PluginOption = None) -> None:
    """Load a configuration and start its plugins, as `berth run` would.

    Exits with 0 if all is well, and otherwise with 2.
    """
    if not (file or config or plugin_files):
        raise typer.BadParameter("name a configuration, or a plugin with --plugin FILE")
    for plan in _load(file, config, plugin_files).profiles:
        typer.echo(printable(f"Profile {plan.scheduler_name} is valid, with {len(plan.plugins)} plugins."))


@app.command()
def show(
    file: FileArgument = None,
    config: ConfigOption = None,
    plugin_files: PluginOption = None,
    output: Annotated[Output, typer.Option("--output", "-o", help="yaml and json can be given to --config.")] = (
        Output.TABLE
    ),
) -> None:
    """Print each profile's plugins in the order that they run, with their weights and arguments."""
    import yaml

    from scheduler.config.effective import effective

    document = effective(_load(file, config, plugin_files))
    if output is Output.JSON:
        typer.echo(json.dumps(document, indent=2))
    elif output is Output.YAML:
        typer.echo(yaml.safe_dump(document, sort_keys=False), nl=False)
    else:
        for profile in document["profiles"]:
            _show_profile(profile)


def _load(file: Path | None, option: Path | None, plugin_files: list[Path] | None) -> "Config":
    if file and option:
        raise typer.BadParameter("name one configuration, as an argument or with --config")

    from prometheus_client import CollectorRegistry

    from scheduler.cli.logs import configure_logs
    from scheduler.config.effective import without_effect
    from scheduler.config.load import configure
    from scheduler.core.engine import Engine
    from scheduler.core.shadow import NoOutlet

    configure_logs("warning")
    with plain_errors():
        config = configure(file or option, plugin_files or ())
        Engine(config, NoOutlet(), clock=time.time, random=Random(), registry=CollectorRegistry())
    for line in without_effect(config):
        typer.echo(printable(f"berth: warning: {file or option}: {line}"), err=True)
    return config


def _show_profile(profile: dict[str, Any]) -> None:
    import yaml
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    table = Table(Column("Point", no_wrap=True), "Plugins in order, and weights", box=None, pad_edge=False)
    for point, plugins in profile["plugins"].items():
        if entries := plugins.get("enabled"):
            names = (f"{each['name']}={each['weight']}" if "weight" in each else each["name"] for each in entries)
            table.add_row(point, Text(printable(", ".join(names))))
    arguments = {each["name"]: each["args"] for each in profile["pluginConfig"]}
    console = Console()
    console.print(Text(printable(f"Profile {profile['schedulerName']}"), "bold"), "", table, "", sep="\n")
    if arguments:
        console.print("Arguments", style="bold")
        typer.echo(printable(yaml.safe_dump(arguments, sort_keys=False, allow_unicode=True)))
