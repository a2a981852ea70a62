"""The `make idle-gpus` command. It counts GPUs and times nothing, so the machine need not be quiet."""

import tempfile
import time
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
from rich.console import Console
from rich.table import Table

from e2e import builders as b
from e2e.bench import trace
from e2e.bench.workloads import BACKLOG, node_name
from e2e.binaries import BinariesUnavailable, find_binaries
from e2e.cluster import is_decided
from e2e.control_plane import ControlPlane
from e2e.process import interruptible
from e2e.schedulers import Berth, KubeScheduler

PACKING = {"type": "MostAllocated", "resources": [{"name": name, "weight": 1} for name in ("cpu", "memory", trace.GPU)]}
MOST_ALLOCATED = b.profile(pluginConfig=[{"name": "NodeResourcesFit", "args": {"scoringStrategy": PACKING}}])
CONTENDERS = {
    "kube-scheduler": (KubeScheduler, None),
    "kube-scheduler, MostAllocated": (KubeScheduler, b.configuration(MOST_ALLOCATED)),
    "Berth, GpuPacking": (Berth, trace.GPU_PACKING),
}
# Each pod has a lower priority than the one before, which fixes the order in which any scheduler takes a backlog.
# Admission would want a PriorityClass for each.
FREE_PRIORITIES = ["--disable-admission-plugins=Priority"]
POLL_SECONDS = 0.5
TIMEOUT_SECONDS = 1800

console = Console(highlight=False, markup=False)


def pod_name(index):
    return f"{BACKLOG}{index:05}"


def prepare(nodes, pods, snapshot):
    with ControlPlane(apiserver_flags=FREE_PRIORITIES) as plane:
        plane.api.create_all(b.node(node_name(index), **node.arguments()) for index, node in enumerate(nodes))
        plane.api.create_all(
            b.pod(pod_name(index), priority=-index, preemptionPolicy="Never", **pod.arguments())
            for index, pod in enumerate(pods)
        )
        plane.save(snapshot)


def place(contender, count, snapshot):
    """The name of each pod's node, or None, once every pod is bound or refused."""
    scheduler, config = CONTENDERS[contender]
    with ControlPlane(restore=snapshot, apiserver_flags=FREE_PRIORITIES) as plane:
        api, process = plane.api, plane.launch(scheduler(plane, config))
        deadline = time.monotonic() + TIMEOUT_SECONDS
        while not (
            is_decided(api.get("Pod", pod_name(count - 1)))
            and all(map(is_decided, api.list("Pod", fields="spec.nodeName=")))
        ):
            process.check_running()
            if time.monotonic() > deadline:
                raise RuntimeError(f"{contender} stalled:\n{process.log_tail()}")
            time.sleep(POLL_SECONDS)
        process.kill()
        homes = {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in api.list("Pod")}
    return [homes[pod_name(index)] for index in range(count)]


def count_idle(nodes, pods, homes):
    """Replays the placements in order. That shows an overcommitted node, and a pod that lost its turn to later ones."""
    free = np.array(nodes)
    row_of = {node_name(row): row for row in range(len(nodes))}
    for index, (pod, home) in enumerate(zip(pods, homes, strict=True)):
        fits = (free >= pod).all(axis=1)
        if home is None:
            if fits.any():
                raise ValueError(f"{pod_name(index)} is unbound, but there was room at its turn")
        elif fits[row_of[home]]:
            free[row_of[home]] -= pod
        else:
            raise ValueError(f"{pod_name(index)} overcommits {home}")
    return int(free[:, -1].sum())


def compare(label, nodes, pods):
    idle = {}
    with tempfile.TemporaryDirectory(prefix="berth-idle-gpus-") as folder:
        snapshot = Path(folder) / "snapshot"
        prepare(nodes, pods, snapshot)
        for contender in CONTENDERS:
            homes = place(contender, len(pods), snapshot)
            try:
                idle[contender] = count_idle(nodes, pods, homes)
            except ValueError as error:
                raise SystemExit(f"{label}, {contender}: {error}") from None
            left = f"{idle[contender]} GPUs idle and {homes.count(None)} of {len(pods):,} pods unbound"
            console.print(f"{label}: {contender} left {left}")
    return idle


def main(
    folder: trace.FolderOption = None,
    seeds: Annotated[list[int] | None, typer.Option("--shuffle", help="A seed to shuffle both lists by.")] = None,
    file_order: Annotated[bool, typer.Option(help="Run the default list in the file's order.")] = True,
):
    """Offer each contender the trace's pods until they ask for every GPU, and count the GPUs left idle."""
    if why := trace.why_skipped(folder):
        console.print(why)
        return
    nodes, lists = trace.read_nodes(folder), {name: trace.read_pods(folder, name) for name in trace.POD_LISTS}
    try:
        find_binaries()
    except BinariesUnavailable as error:
        raise SystemExit(str(error)) from None

    runs = [("default", None)] * file_order + [(name, seed) for seed in seeds or () for name in lists]
    table = Table("Pods", *CONTENDERS, title=f"GPUs left idle, of {sum(node.gpus for node in nodes):,}")
    with interruptible():
        for name, seed in runs:
            label = f"{name}, " + ("in file order" if seed is None else f"shuffle {seed}")
            if not (pods := trace.filling(nodes, lists[name], seed=seed)):
                raise SystemExit(f"{folder / trace.NODE_LIST}: no node has a GPU")
            table.add_row(label, *map(str, compare(label, nodes, pods).values()))
    console.print(table)


if __name__ == "__main__":
    typer.run(main)
