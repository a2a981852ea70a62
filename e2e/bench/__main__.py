"""The `make bench` command."""

import json
import os
import sys
import tempfile
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated, Literal

import typer
from rich.console import Console

from e2e.bench import report, trace
from e2e.bench.race import CONTENDERS, can_run, race
from e2e.bench.snapshots import snapshot_of
from e2e.bench.workloads import WORKLOADS
from e2e.binaries import BinariesUnavailable, find_binaries
from e2e.process import interruptible

NAMES = [*WORKLOADS, *trace.BERTH_CONFIGS]

console = Console(highlight=False, width=None if sys.stdout.isatty() else 120)


def _chosen(text, known):
    names = list(dict.fromkeys(text.split(",")))
    if unknown := [name for name in names if name not in known]:
        raise typer.BadParameter(f"{', '.join(unknown)}: choose from {', '.join(known)}")
    return names


def compare(name, workload, contenders, rounds, snapshots):
    """The runs, in the form that `report` takes."""
    console.print(f"\n{name}: preparing the cluster")
    snapshot = snapshot_of(workload, snapshots)
    objects = "realistic" if workload.realistic else "minimal"
    about = {"workload": name, **asdict(workload.size), "objects": objects, "compared": workload.compared}
    runs = []
    for number in range(1, rounds + 1):
        for contender in contenders if number % 2 else reversed(contenders):
            console.print(f"{name}, round {number}: {contender}")
            result = race(contender, workload, snapshot)
            runs.append(about | {"contender": contender, "round": number} | asdict(result))
            for violation in (result.violations or ())[:10]:
                console.print(f"  {violation}", style="red", markup=False)
    console.print(report.table(runs))
    return runs


def main(
    workloads: Annotated[str, typer.Option(help="Comma-separated.")] = ",".join(NAMES),
    contenders: Annotated[str, typer.Option(help="Comma-separated; bare only posts bindings.")] = ",".join(CONTENDERS),
    rounds: Annotated[int, typer.Option(min=1, help="Every other round runs the contenders in reverse.")] = 1,
    nodes: Annotated[int | None, typer.Option(min=50, help="Scale to this many nodes, and the pods with them.")] = None,
    pods: Annotated[int | None, typer.Option(min=2, help="How many pods are measured.")] = None,
    output: Annotated[Path | None, typer.Option(help="Also write every run's figures here, as JSON.")] = None,
    objects: Annotated[
        Literal["realistic", "minimal"], typer.Option(help="Minimal ones hold only what the workload needs.")
    ] = "realistic",
    snapshots: Annotated[
        Path | None, typer.Option(file_okay=False, help="Keep the prepared clusters in this folder, and reuse them.")
    ] = None,
    trace_folder: trace.FolderOption = None,
):
    """Give each contender the same work, each time on a fresh control plane."""
    workload_names, contender_names = _chosen(workloads, NAMES), _chosen(contenders, CONTENDERS)
    known = dict(WORKLOADS)
    if not trace.BERTH_CONFIGS.keys().isdisjoint(workload_names):
        if why := trace.why_skipped(trace_folder):
            console.print(why, markup=False)
        else:
            known |= trace.workloads(trace_folder, nodes)
    if sys.platform != "linux":
        raise SystemExit("The benchmark reads CPU and memory use from /proc, so it needs Linux.")
    try:
        find_binaries()
    except BinariesUnavailable as error:
        raise SystemExit(str(error)) from None

    cores = len(os.sched_getaffinity(0))
    console.print(f"{cores} cores, shared by the contender, kube-apiserver and etcd (which runs without fsync).")
    runs = []
    with interruptible(), tempfile.TemporaryDirectory(prefix="berth-bench-") as scratch:
        snapshots = snapshots or Path(scratch)
        snapshots.mkdir(parents=True, exist_ok=True)
        for name in filter(known.__contains__, workload_names):
            workload = replace(known[name].scaled(nodes=nodes, pending=pods), realistic=objects == "realistic")
            if able := [each for each in contender_names if can_run(each, workload)]:
                runs += compare(name, workload, able, rounds, snapshots)
            if output:
                output.write_text(json.dumps(runs, indent=2))
    if any(run["violations"] for run in runs):
        raise SystemExit("Some placements were invalid.")


if __name__ == "__main__":
    typer.run(main)
