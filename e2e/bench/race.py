"""One contender against one backlog, on a control plane of its own. Linux only: usage is read from /proc."""

import json
import os
import re
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace

from e2e import builders
from e2e.audit import audit
from e2e.bench.snapshots import create
from e2e.bench.traffic import Steadily, heartbeats
from e2e.bench.workloads import node_name
from e2e.bench.write_log import WriteLog
from e2e.cluster import is_decided
from e2e.control_plane import ControlPlane
from e2e.process import Process
from e2e.schedulers import SCHEDULERS
from e2e.waiting import wait_until

BARE = "bare"
CONTENDERS = [*SCHEDULERS, BARE]
POLL_SECONDS = 0.1
# How long a silence ends the run: with pods unbound, with Events missing, and with everything there.
STALLED_SECONDS, EVENTS_LOST_SECONDS, DONE_SECONDS = 120, 5, 0.5


@dataclass(frozen=True)
class Result:
    """Times are from the contender's launch."""

    pods_per_second: float
    first_bind_seconds: float
    last_bind_seconds: float
    last_event_seconds: float | None
    events: int
    cpu_millis_per_pod: float
    draining_cpu_millis_per_pod: float
    peak_mebibytes: float
    violations: list[str] | None
    victims: int | None = None
    unbound: int | None = None
    # These three are for a workload with intruders.
    intruders: int | None = None
    intruders_bound_meanwhile: int | None = None
    percent_of_calm_rate: float | None = None


def race(name, workload, snapshot):
    result = _race(name, workload, snapshot)
    if workload.intruder:
        calm = _race(name, replace(workload, intruder=None), snapshot)
        share = result.pods_per_second / calm.pods_per_second
        return replace(result, percent_of_calm_rate=100 * share, violations=result.violations + calm.violations)
    return result


def _race(name, workload, snapshot):
    count = workload.size.pending
    with ExitStack() as stack:
        log = WriteLog(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="berth-bench-"))))
        plane = stack.enter_context(ControlPlane(restore=snapshot, apiserver_flags=log.apiserver_flags))

        def intrude(number):
            create(plane.api, builders.pod(f"intruder-{number:05}", **workload.intruder), realistic=workload.realistic)

        intruders = stack.enter_context(Steadily(5, intrude, lambda: workload.intruder and 0 < len(log.binds) < count))
        config, flags = (workload.berth_config, workload.berth_flags) if name == "berth" else (None, ())
        contender = _bare_binder(plane, workload) if name == BARE else SCHEDULERS[name](plane, config, flags=flags)
        refused = partial(_refused, plane.api) if workload.left_without_room else lambda: 0
        _wait_idle(plane.apiserver)

        if workload.realistic:
            stack.enter_context(heartbeats(plane.api, workload.size.nodes))
        start = time.time()
        plane.launch(contender)
        events = 0 if name == BARE else count
        starting_cpu, cpu = _follow(contender, log, intruders, refused, binds=count, events=events)
        peak_mebibytes = _peak_mebibytes(contender)
        contender.kill()

        first, last = min(log.binds), max(log.binds)
        pods = [] if name == BARE else plane.api.list("Pod")
        victims = workload.size.running + count + intruders.count - len(pods) if workload.preempts else None
        return Result(
            pods_per_second=(len(log.binds) - 1) / (last - first),
            first_bind_seconds=first - start,
            last_bind_seconds=last - start,
            last_event_seconds=max(log.events) - start if log.events else None,
            events=len(log.events),
            cpu_millis_per_pod=1000 * cpu / count,
            draining_cpu_millis_per_pod=1000 * (cpu - starting_cpu) / count,
            peak_mebibytes=peak_mebibytes,
            violations=None if name == BARE else _violations(name, plane.api, workload, pods, victims),
            victims=victims,
            unbound=count - len(log.binds) if workload.left_without_room else None,
            intruders=intruders.count if workload.intruder else None,
            intruders_bound_meanwhile=sum(at <= last for at in log.other_binds) if workload.intruder else None,
        )


def _bare_binder(plane, workload):
    pods = enumerate(workload.pending_pods())
    plan = plane.folder / "plan.json"
    plan.write_text(json.dumps({pod["metadata"]["name"]: node_name(at % workload.size.nodes) for at, pod in pods}))
    # The process starts in the control plane's folder, from where this package can't be imported.
    search_path = f"PYTHONPATH={Path(__file__).parents[2]}"
    command = ["env", search_path, sys.executable, "-m", "e2e.bench.bare_binder", plane.scheduler_kubeconfig, plan]
    return Process(command, plane.folder / "bare-binder.log")


def _follow(contender, log, intruders, refused, *, binds, events):
    """Returns once the writes are over, with the CPU seconds used just before the first bind and at the last write."""
    starting_cpu = cpu = 0
    last_news = time.monotonic()
    while True:
        time.sleep(POLL_SECONDS)
        contender.check_running()
        used = _cpu_seconds(contender)
        if log.read():
            cpu, last_news = _cpu_seconds(contender), time.monotonic()
        if not log.binds:
            starting_cpu = used
        silence = time.monotonic() - last_news
        # Asking takes the server's time, so it waits for a lull.
        decided = len(log.binds) + (refused() if log.binds and silence > DONE_SECONDS else 0)
        if decided >= binds and len(log.other_binds) >= intruders.count:
            if silence > (DONE_SECONDS if len(log.events) >= events else EVENTS_LOST_SECONDS):
                return starting_cpu, cpu
        elif silence > STALLED_SECONDS:
            raise RuntimeError(f"{contender.name} stalled at {len(log.binds)} of {binds} pods:\n{contender.log_tail()}")


def _refused(api):
    return sum(map(is_decided, api.list("Pod", fields="spec.nodeName=")))


def _violations(name, api, workload, pods, victims):
    homes = {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in pods}
    excused = workload.left_without_room(homes) if workload.left_without_room else ()
    unbound = [f"{pod} is unbound" for pod, home in homes.items() if not home and pod not in excused]
    # kube-scheduler at times evicts a few more. That shows in the table, and is no reason to fail the benchmark.
    needed = workload.victims_per_pod * workload.size.pending if name == "berth" else 0
    # Listing is the dear part of an audit, and these two are at hand.
    known = {"Pod": pods, "Node": list(workload.nodes())}
    held = SimpleNamespace(list=lambda kind, **options: known.get(kind) or api.list(kind, **options))
    return audit(held) + unbound + ([f"{victims} victims, not {needed}"] if needed and victims != needed else [])


def _wait_idle(process):
    """A server that is ready may still be filling its caches, on time that would be charged to the contender."""

    def share_of_a_core():
        before = _cpu_seconds(process)
        time.sleep(0.2)
        return (_cpu_seconds(process) - before) / 0.2

    wait_until(share_of_a_core, lambda share: share < 0.15, what=f"{process.name} to go idle", timeout=60)


def _cpu_seconds(process):
    after_name = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = map(int, after_name[11:13])
    return (user_ticks + system_ticks) / os.sysconf("SC_CLK_TCK")


def _peak_mebibytes(process):
    return int(re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024
