"""The `make parity` command."""

from collections import Counter
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer
import yaml

from e2e.binaries import BinariesUnavailable, find_binaries
from e2e.parity.case import PODS_PER_CASE
from e2e.parity.run import differences
from e2e.parity.stage import open_stage
from e2e.parity.victims import victim_differences
from e2e.process import interruptible


def _save(difference, folder):
    case = difference.case
    folder /= f"seed-{case.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        "config": [difference.config],
        "cluster": case.namespaces + case.objects + case.nodes + case.residents,
        difference.pod["metadata"]["name"]: [difference.pod],
    }
    for name, documents in files.items():
        (folder / f"{name}.yaml").write_text(yaml.safe_dump_all(documents))


def main(
    seed: Annotated[int, typer.Option(min=0, help="The first cluster's seed. The others count up from it.")] = 0,
    clusters: Annotated[int, typer.Option(min=1, help=f"Each takes {PODS_PER_CASE} decisions.")] = 125,
    save: Annotated[
        Path | None, typer.Option(file_okay=False, help="Write each difference's configuration, cluster and pod here.")
    ] = None,
):
    """Compare Berth's decisions with kube-scheduler's, on random clusters, pods and profiles."""
    try:
        find_binaries()
    except BinariesUnavailable as error:
        raise SystemExit(str(error)) from None

    seeds = range(seed, seed + clusters)
    crowded = seeds[::5]  # these are run again, filled up, to compare victims
    decisions = (len(seeds) + len(crowded)) * PODS_PER_CASE
    print(f"Comparing {decisions:,} decisions, on seeds {seed} to {seeds[-1]}", flush=True)
    coverage, found = Counter(), 0
    with interruptible(), open_stage() as stage:
        for difference in chain(differences(stage, seeds, coverage), victim_differences(stage, crowded, coverage)):
            found += 1
            print(difference, flush=True)
            if save:
                _save(difference, save)
    for subject in sorted(coverage, key=lambda subject: (": " in subject, subject)):
        print(f"{coverage[subject]:7,}  {subject}")
    print(f"{found:,} of {coverage['decisions']:,} decisions differ.")
    raise typer.Exit(bool(found))


if __name__ == "__main__":
    typer.run(main)
