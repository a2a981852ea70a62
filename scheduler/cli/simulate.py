"""`berth simulate`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from scheduler.cli.options import BAD_INPUT, FAILED, ContextOption, KubeconfigOption, PluginOption, plain_errors

DEFAULT_CONFIG = "default"


class Output(StrEnum):
    TABLE = "table"
    WIDE = "wide"
    JSON = "json"


OutputOption = Annotated[Output, typer.Option("--output", "-o", help="wide leaves no rows out.")]
SeedOption = Annotated[int, typer.Option(help="Decides between equally good nodes, as for `berth run`.")]
_INPUT, _WHAT_IFS = "Input", "What-ifs"


def simulate(
    filename: Annotated[
        list[str] | None,
        typer.Option(
            "--filename", "-f", metavar="PATH", rich_help_panel=_INPUT,
            help="A YAML or JSON file, a folder, or - for standard input. May be repeated.",
        ),
    ] = None,
    more_paths: Annotated[list[str] | None, typer.Argument(metavar="PATH", hidden=True)] = None,
    recursive: Annotated[bool, typer.Option("--recursive", "-R", hidden=True)] = False,  # kubectl's; always so here
    live: Annotated[
        bool, typer.Option("--live", rich_help_panel=_INPUT, help="Start from a cluster, which is only read.")
    ] = False,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", rich_help_panel=_INPUT, help="For manifests that name none."),
    ] = None,
    drain: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE|SELECTOR", rich_help_panel=_WHAT_IFS, help="Drain nodes. May be repeated."),
    ] = None,
    add_nodes: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE=COUNT", rich_help_panel=_WHAT_IFS, help="Add nodes like this one. May be repeated."),
    ] = None,
    fill: Annotated[
        str | None,
        typer.Option(metavar="FILE", rich_help_panel=_WHAT_IFS, help="Then add as many copies of this pod as fit."),
    ] = None,
    config: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FILE", rich_help_panel=_WHAT_IFS,
            help="A KubeSchedulerConfiguration, or `default`. Give two to compare them.",
        ),
    ] = None,
    plugin_files: PluginOption = None,
    output: OutputOption = Output.TABLE,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a self-contained HTML page.")] = None,
    seed: SeedOption = 0,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:  # fmt: skip
    """Schedule the pods of some files, without a cluster.

    Exits with 0 if every pod fits, 1 if any stays Pending or overfills the node that it names, and 2 for bad input.
    """
    paths = [*(filename or ()), *(more_paths or ())]
    if not (paths or live):
        raise typer.BadParameter("name the input with -f PATH, or use --live")
    if (kubeconfig or context) and not live:
        raise typer.BadParameter("--kubeconfig and --context have no effect without --live")
    if len(config or ()) > 2:
        raise typer.BadParameter("can be given once, or twice to compare", param_hint="--config")
    if report and report.suffix.lower() in (".yaml", ".yml", ".json", ".py"):
        raise typer.BadParameter("writes a page, and would overwrite an input: name a FILE.html", param_hint="--report")

    from scheduler.cli.simulate_session import Session, write_json

    with plain_errors(unreachable=BAD_INPUT), Session() as session:
        from scheduler.offline import simulate as offline

        configs = [
            (name, session.config(None if name == DEFAULT_CONFIG else Path(name), plugin_files or ()))
            for name in config or [DEFAULT_CONFIG]
        ]
        if live:
            session.connect(kubeconfig, context)
        filler = session.read([fill], namespace) if fill else None
        inventory = session.read(paths, namespace, with_cluster=live)
        changes = offline.WhatIfs(add_nodes or (), drain or (), filler)
        session.say("Preparing")
        outcome = offline.simulate(inventory, configs, changes, seed=seed, now=session.now, on_start=session.follow)
        if report:
            from scheduler.offline.report import write_report

            write_report(outcome, report)

    if output is Output.JSON:
        write_json(outcome)
    else:
        from scheduler.cli.simulate_tables import show_outcome

        show_outcome(outcome, wide=output is Output.WIDE, report=report)
    raise typer.Exit(0 if outcome.fits else FAILED)
