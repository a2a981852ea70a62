"""Alibaba's 2023 GPU cluster trace, read from a folder that the user supplies.

It was published with Weng et al., "Beware of Fragmentation" (USENIX ATC 2023), in
hkust-adsl/kubernetes-scheduler-simulator. A pod that shares a GPU there asks for a whole one here.
"""

import csv
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import Annotated, NamedTuple

import numpy as np
import typer

from e2e import builders as b
from e2e.bench.workloads import BACKLOG, Size, Workload, node_name

GPU = "nvidia.com/gpu"
NODE_LIST = "openb_node_list_all_node.csv"
POD_LISTS = {"default": "openb_pod_list_default.csv", "multigpu30": "openb_pod_list_multigpu30.csv"}
GPU_PACKING = b.configuration(b.profile(plugins={"multiPoint": {"enabled": [{"name": "GpuPacking"}]}}))
BERTH_CONFIGS = {"trace": None, "trace-packing": GPU_PACKING}
BENCHMARK_PODS = 5000

FolderOption = Annotated[Path | None, typer.Option("--trace", help="The folder with the GPU trace's CSV files.")]


class Amounts(NamedTuple):
    cpu_millis: int
    mebibytes: int
    gpus: int

    def arguments(self):
        """For `builders.node` and `builders.pod`."""
        gpus = {GPU: str(self.gpus)} if self.gpus else None
        return {"cpu": f"{self.cpu_millis}m", "memory": f"{self.mebibytes}Mi", "resources": gpus}


def why_skipped(folder):
    if folder is None:
        return f"Skipped the trace: --trace names no folder with {NODE_LIST} and its pod lists."
    return None if folder.is_dir() else f"Skipped the trace: there is no folder {folder}."


def read_nodes(folder):
    return _read(folder / NODE_LIST, "gpu")


def read_pods(folder, name):
    return _read(folder / POD_LISTS[name], "num_gpu")


def filling(nodes, pods, *, seed=None):
    """The first pods, in order or shuffled by a seed, that together ask for all of the nodes' GPUs."""
    pods = pods if seed is None else Random(seed).sample(pods, len(pods))
    total = sum(node.gpus for node in nodes)
    asked_before = accumulate((pod.gpus for pod in pods), initial=0)
    return [pod for pod, asked in zip(pods, asked_before, strict=False) if asked < total]


def workloads(folder, node_count=None):
    """For `make bench`. Another number of nodes is taken evenly from the list, so that it has the same mix."""
    listed, pods = read_nodes(folder), read_pods(folder, "default")
    node_count = node_count or len(listed)
    nodes = {node_name(index): listed[index * len(listed) // node_count] for index in range(node_count)}

    def left_without_room(homes):
        asked = {name: pods[int(name.removeprefix(BACKLOG)) % len(pods)] for name in homes}
        free = {name: np.array(node) for name, node in nodes.items()}
        for name, home in homes.items():
            if home:
                free[home] -= asked[name]
        room = np.array(list(free.values()))
        return {name for name, home in homes.items() if not home and not (room >= asked[name]).all(axis=1).any()}

    return {
        name: Workload(
            Size(len(listed), 0, min(BENCHMARK_PODS, len(pods))),
            lambda index, size: pods[index % len(pods)].arguments(),
            node=lambda index: b.node(node_name(index), **nodes[node_name(index)].arguments()),
            berth_config=config,
            left_without_room=left_without_room,
        )
        for name, config in BERTH_CONFIGS.items()
    }


def _read(path, gpu_column):
    columns = ("cpu_milli", "memory_mib", gpu_column)
    try:
        with path.open(newline="", encoding="utf-8-sig", errors="replace") as file:
            rows = csv.DictReader(file)
            found = [Amounts(*(_whole(row, name, f"{path}:{rows.line_num}") for name in columns)) for row in rows]
    except (OSError, csv.Error) as error:
        raise SystemExit(f"{path}: {getattr(error, 'strerror', error)}") from None
    if not found:
        raise SystemExit(f"{path}: has no rows")
    return found


def _whole(row, column, place):
    text = (row.get(column) or "").strip()
    if not text.isdecimal():
        raise SystemExit(f"{place}: {column} must be a whole number, and is {repr(text) if text else 'missing'}")
    return int(text)
