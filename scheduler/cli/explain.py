"""`berth explain`."""

from typing import Annotated

import typer

from scheduler.cli.options import (
    BAD_INPUT,
    FAILED,
    ConfigOption,
    ContextOption,
    KubeconfigOption,
    PluginOption,
    plain_errors,
)
from scheduler.cli.simulate import Output, OutputOption, SeedOption

TOP_NODES = 5
TOP_NODES_WIDE = 50


def explain(
    pod: Annotated[
        str | None, typer.Argument(metavar="POD", help="A pod's name. With -f, which pod or workload of the file.")
    ] = None,
    namespace: Annotated[
        str | None, typer.Option("--namespace", "-n", metavar="NAME", help="By default the context's.")
    ] = None,
    filename: Annotated[
        str | None,
        typer.Option("--filename", "-f", metavar="FILE", help="Ask about a pod or workload that is not applied yet."),
    ] = None,
    dump: Annotated[
        list[str] | None,
        typer.Option("--from", metavar="PATH", help="Read files, as `simulate -f` does, instead of a cluster."),
    ] = None,
    config: ConfigOption = None,
    plugin_files: PluginOption = None,
    output: OutputOption = Output.TABLE,
    seed: SeedOption = 0,
    kubeconfig: KubeconfigOption = None,
    context: ContextOption = None,
) -> None:
    """Say why a pod is Pending and what would let it fit, or where it would go. Changes nothing.

    Exits with 0 if the pod would be bound, 1 if it would stay Pending, and 2 for bad input.
    """
    if not (pod or filename):
        raise typer.BadParameter("name a pod, or a manifest with -f FILE")
    if dump and (kubeconfig or context):
        raise typer.BadParameter("--kubeconfig and --context have no effect with --from")

    from scheduler.cli.simulate_session import Session, write_json

    with plain_errors(unreachable=BAD_INPUT), Session() as session:
        from scheduler.offline import explain as offline
        from scheduler.offline.kinds import ADMISSION, WORKLOADS
        from scheduler.offline.subjects import Subject

        loaded = session.config(config, plugin_files or ())
        if not dump:
            session.connect(kubeconfig, context)
        manifests = session.read([filename], namespace) if filename else None
        unlisted = WORKLOADS if filename else (*WORKLOADS, *ADMISSION)
        inventory = session.read(dump or (), namespace, with_cluster=not dump, unlisted=unlisted)
        subject: Subject | tuple[str, str]
        if manifests:
            subject = Subject.only_one(manifests, inventory, pod or "")
        else:
            prefix, _, name = (pod or "").rpartition("/")
            subject = (inventory.namespace if prefix in ("", "po", "pod", "pods") else prefix, name)
        session.say("Trying changes")
        top = TOP_NODES_WIDE if output is Output.WIDE else TOP_NODES
        explanation = offline.explain(inventory, loaded, subject, seed=seed, top=top, now=session.now)

    if output is Output.JSON:
        write_json(explanation)
    else:
        from scheduler.cli.explain_tables import show_explanation

        show_explanation(explanation, wide=output is Output.WIDE)
    raise typer.Exit(FAILED if explanation.verdict == offline.PENDING else 0)
