"""Berth at full scale, with no cluster: the core's decisions, memory and longest steps, and the offline commands."""

import json
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Annotated

import typer
import yaml

from e2e.bench import offline_cluster, offline_core
from e2e.bench.offline_cluster import Size

SIZES = {
    "small": Size(nodes=500, pods=15_000, services=1_000),
    "sparse": Size(nodes=5_000, pods=15_000, services=1_000),
    "limit": Size(nodes=5_000, pods=150_000, services=10_000),
    "wide": Size(nodes=50_000, pods=150_000, services=10_000),
}
PARTS = ("core", "json", "yaml")
NEW_PODS = 1_000


def write_dump(path, size, realistic):
    """One List, laid out as `kubectl get -o yaml` does, or as compact JSON."""
    objects = offline_cluster.objects(size, realistic=realistic)
    with path.open("w") as file:
        if path.suffix == ".json":
            file.write('{"apiVersion":"v1","kind":"List","items":[')
            file.writelines("," * bool(index) + json.dumps(each, separators=",:") for index, each in enumerate(objects))
            file.write("]}")
        else:
            file.write("apiVersion: v1\nitems:\n")
            file.writelines(map(offline_cluster.as_yaml_item, objects))
            file.write("kind: List\n")


def command(expected_status, *arguments):
    started = time.perf_counter()
    process = subprocess.Popen([Path(sys.executable).with_name("berth"), *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode != expected_status:
        raise SystemExit(f"berth {arguments[0]} exited with {process.returncode}")
    return f"{time.perf_counter() - started:.1f} s, {usage.ru_maxrss / 1024:,.0f} MiB"


def commands(size, form, realistic):
    with TemporaryDirectory() as folder:
        dump, new, large = (Path(folder, name) for name in (f"dump.{form}", "new.yaml", "large.yaml"))
        write_dump(dump, size, realistic)
        new.write_text(yaml.safe_dump(offline_cluster.b.deployment("new", replicas=NEW_PODS, cpu="100m")))
        large.write_text(yaml.safe_dump(offline_cluster.b.pod("large", cpu="100")))
        return {
            f"{form}: the dump": f"{dump.stat().st_size / 1e6:,.0f} MB",
            f"{form}: simulate {NEW_PODS:,} more pods": command(0, "simulate", "-f", dump, "-f", new),
            f"{form}: explain a pod that fits nowhere": command(1, "explain", "-f", large, "--from", dump),
        }


def chosen(text, known, option):
    if unknown := [name for name in text.split(",") if name not in known]:
        raise typer.BadParameter(f"{unknown[0]!r} is not one of {', '.join(known)}", param_hint=option)
    return text.split(",")


def main(
    sizes: Annotated[str, typer.Option(help=f"Some of {', '.join(SIZES)}.")] = "sparse,limit,wide",
    parts: Annotated[
        str, typer.Option(help="The core alone, and the commands on each form of dump.")
    ] = "core,json,yaml",
    realistic: Annotated[bool, typer.Option(help="Give the dumps images, probes, environment and status.")] = False,
):
    """Times the core and the offline commands on generated clusters. Each service is a distinct selector."""
    wanted = chosen(parts, PARTS, "--parts")
    for name in chosen(sizes, SIZES, "--sizes"):
        size = SIZES[name]
        print(f"\n{name}: {size.nodes:,} nodes, {size.pods:,} pods, {size.services:,} selectors", flush=True)
        for part in wanted:
            with ProcessPoolExecutor(1) as fresh:  # or one part's memory would count as the next one's
                work = (offline_core.measure, size) if part == "core" else (commands, size, part, realistic)
                for measure, figure in fresh.submit(*work).result().items():
                    print(f"  {measure:<58}{figure:>20}", flush=True)


if __name__ == "__main__":
    typer.run(main)
