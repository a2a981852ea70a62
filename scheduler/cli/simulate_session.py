"""What `simulate` and `explain` both do around their work: read the input, show progress, write JSON."""

import gc
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from scheduler.cli.logs import configure_logs
from scheduler.cli.options import printable
from scheduler.config.load import Config, configure
from scheduler.offline.files import read_paths
from scheduler.offline.inventory import Inventory
from scheduler.offline.results import Explanation, Outcome, as_json
from scheduler.offline.simulation import Simulation, kinds_read

if TYPE_CHECKING:
    from scheduler.kube.credentials import Credentials

# The input makes no cycles, and the engine few. Collecting as often as usual would take a third of the time.
ALLOCATIONS_PER_COLLECTION = 1_000_000


class Session:
    """A context manager. Progress goes to standard error, and only if that is a terminal."""

    def __init__(self) -> None:
        self.now: float | None = None  # when the cluster was read
        self._configs: list[Config] = []
        self._credentials: Credentials | None = None
        self._activity: Callable[[], str] = lambda: ""
        self._spinner = Spinner("dots")
        self._progress = Live(console=Console(stderr=True), get_renderable=self._render, transient=True)

    def __enter__(self) -> Self:
        gc.set_threshold(ALLOCATIONS_PER_COLLECTION)
        configure_logs("critical")  # what the engine would log is in the results
        if sys.stderr.isatty():
            self._progress.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._progress.stop()
        gc.freeze()  # or the interpreter would walk it all once more on its way out

    def config(self, path: Path | None, plugin_files: Sequence[Path]) -> Config:
        self._configs.append(configure(path, plugin_files))
        return self._configs[-1]

    def connect(self, kubeconfig: Path | None, context: str | None) -> None:
        from scheduler.kube.credentials import Credentials

        self._credentials = Credentials(kubeconfig, context)

    def read(
        self,
        paths: Sequence[str],
        namespace: str | None,
        *,
        with_cluster: bool = False,
        unlisted: Sequence[object] = (),
    ) -> Inventory:
        """The kinds that matter to the configurations loaded so far. The cluster isn't asked for the `unlisted`."""
        kinds = kinds_read(self._configs)
        inventory = Inventory(kinds, namespace or (self._credentials.namespace if self._credentials else "default"))
        if with_cluster and self._credentials:
            from scheduler.offline.live import read_cluster

            self.say("Reading the cluster")
            read_cluster(self._credentials, [kind for kind in kinds if kind not in unlisted], inventory)
            self.now = time.time()
        for path in paths:
            self.say(f"Reading {path}")
            read_paths([path], inventory)
        gc.freeze()
        return inventory

    def say(self, activity: str) -> None:
        self._activity = lambda: activity

    def follow(self, simulation: Simulation) -> None:
        record, waiting = simulation.cluster.record, simulation.engine.state.queue.entries
        self._activity = lambda: f"Scheduling: {len(record.placed):,} placed, {len(waiting):,} waiting"

    def _render(self) -> Any:
        self._spinner.update(text=Text(printable(self._activity())))
        return self._spinner


def write_json(result: Outcome | Explanation) -> None:
    sys.stdout.buffer.write(as_json(result) + b"\n")
    sys.stdout.buffer.flush()
