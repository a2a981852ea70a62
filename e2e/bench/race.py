"""One contender against one workload, on a control plane of its own."""

import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit

import numpy as np

from e2e.api import Api
from e2e.audit import audit
from e2e.bench import traffic
from e2e.bench.usage import cpu_seconds, peak_mebibytes, wait_idle
from e2e.bench.workloads import STUCK, Arrival, node_name
from e2e.bench.write_log import WriteLog
from e2e.cluster import is_decided
from e2e.control_plane import ControlPlane
from e2e.process import LOOPBACK, Process, free_ports
from e2e.schedulers import SCHEDULERS, Berth, KubeScheduler

BARE = "bare"
CONTENDERS = [*SCHEDULERS, BARE]
POLL_SECONDS = 0.1
# How long a silence ends the run: with pods unbound, with Events missing, and with everything there.
STALLED_SECONDS, EVENTS_LOST_SECONDS, DONE_SECONDS = 300, 5, 0.5


@dataclass(frozen=True)
class Result:
    """Times are from the contender's launch or, where pods arrive later, from when they start to."""

    violations: list[str] | None
    pods_per_second: float | None = None
    first_bind_seconds: float | None = None
    last_bind_seconds: float | None = None
    last_event_seconds: float | None = None
    events: int | None = None
    cpu_millis_per_pod: float | None = None
    draining_cpu_millis_per_pod: float | None = None
    decision_cpu_millis: float | None = None
    peak_mebibytes: float | None = None
    victims: int | None = None
    unbound: int | None = None
    # From create to bound: of the intruders if there are any, or else of pods that arrive during the run.
    median_wait_millis: float | None = None
    p99_wait_millis: float | None = None
    worst_wait_millis: float | None = None
    # These three are for a workload with intruders.
    intruders: int | None = None
    intruders_bound_meanwhile: int | None = None
    percent_of_calm_rate: float | None = None


def can_run(name, workload):
    """Bare binding calls evict no one, and know of no pod but the backlog's."""
    return name != BARE or not (
        workload.preempts or workload.intruder or workload.arrival.is_live or workload.decisions_only
    )


def race(name, workload, snapshot):
    if workload.decisions_only and name == "berth":
        return _decide(workload, snapshot)
    result = _race(name, workload, snapshot)
    if workload.decisions_only:
        return replace(result, decision_cpu_millis=result.draining_cpu_millis_per_pod)
    if workload.intruder and workload.preempts:
        calm = _race(name, replace(workload, intruder=None), snapshot)
        share = result.pods_per_second / calm.pods_per_second
        return replace(result, percent_of_calm_rate=100 * share, violations=result.violations + calm.violations)
    return result


def _race(name, workload, snapshot):
    count = workload.size.pending
    with ExitStack() as stack:
        log = WriteLog(Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="berth-bench-"))))
        plane = stack.enter_context(ControlPlane(restore=snapshot, apiserver_flags=log.apiserver_flags))
        contender = _contender(name, plane, workload)
        if workload.arrival is Arrival.REPLICA_SET:
            plane.start_controllers("replicaset")
            wait_idle(plane.controller_manager)
        # A server that is ready may still be filling its caches, on time that would be charged to the contender.
        wait_idle(plane.apiserver)

        with ExitStack() as others:
            others.enter_context(traffic.heartbeats(plane.api, workload))
            intruders = others.enter_context(traffic.intruders(plane.api, workload, lambda: 0 < len(log.binds) < count))
            start, warming_cpu = time.time(), 0
            plane.launch(contender)
            if workload.arrival.is_live:
                _warm_up(contender, log, workload)
                churn = traffic.churn(plane.api, workload) if workload.size.stuck else ()
                sources = [*churn, traffic.arrivals(plane.api, workload)]
                start, warming_cpu = time.time(), cpu_seconds(contender)
                for source in sources:
                    others.enter_context(source)
            starting_cpu, cpu = _follow(contender, log, intruders, plane.api, workload, announces=name != BARE)
            peak = peak_mebibytes(contender)
            contender.kill()

        first, last = min(log.binds.values()), max(log.binds.values())
        waits = log.waits_millis(log.intruder_binds if workload.intruder else log.binds)
        median, p99, worst = np.percentile(waits, [50, 99, 100]).tolist() if waits else [None] * 3
        pods = [] if name == BARE else _pods(plane.api, workload)
        victims = workload.size.running + count + intruders.count - len(pods) if workload.preempts else None
        return Result(
            pods_per_second=count / (last - start)
            if workload.arrival.is_live
            else (len(log.binds) - 1) / (last - first),
            first_bind_seconds=first - start,
            last_bind_seconds=last - start,
            last_event_seconds=max(log.events) - start if log.events else None,
            events=len(log.events),
            cpu_millis_per_pod=1000 * (cpu - warming_cpu) / count,
            draining_cpu_millis_per_pod=None if workload.arrival.is_live else 1000 * (cpu - starting_cpu) / count,
            peak_mebibytes=peak,
            violations=None if name == BARE else _violations(name, plane.api, workload, pods, victims),
            victims=victims,
            unbound=count - len(log.binds) if workload.left_without_room else None,
            median_wait_millis=median,
            p99_wait_millis=p99,
            worst_wait_millis=worst,
            intruders=intruders.count if workload.intruder else None,
            intruders_bound_meanwhile=sum(at <= last for at in log.intruder_binds.values())
            if workload.intruder
            else None,
        )


def _decide(workload, snapshot):
    """Berth's cycle alone, on the objects as the API server serves them."""
    with ControlPlane(restore=snapshot) as plane:
        objects = {"nodes": plane.api.list("Node"), "pods": plane.api.list("Pod")}
        wait_idle(plane.apiserver)
        command = _python("tests.decision_timer")
        timed = json.loads(subprocess.check_output(command, input=json.dumps(objects).encode()))
        for pod in objects["pods"]:
            if home := timed["homes"].get(pod["metadata"]["name"]):
                pod["spec"]["nodeName"] = home
        return Result(
            decision_cpu_millis=1000 * timed["cpu_seconds"] / workload.size.pending,
            violations=_violations("berth", plane.api, workload, objects["pods"], None),
        )


def _python(module, *arguments):
    # The process starts in the control plane's folder, from where the module can't be imported.
    return ["env", f"PYTHONPATH={Path(__file__).parents[2]}", sys.executable, "-m", module, *arguments]


def _contender(name, plane, workload):
    kubeconfig = distant(plane, workload.latency_millis) if workload.latency_millis else plane.scheduler_kubeconfig
    if name == "berth":
        return Berth(plane, workload.berth_config, kubeconfig=kubeconfig, flags=workload.berth_flags)
    if name == "kube-scheduler":
        return KubeScheduler(plane, workload.kube_scheduler_config, kubeconfig=kubeconfig)
    pods = plane.api.list("Pod") if workload.arrival is Arrival.DEPLOYMENTS else workload.pending_pods()
    plan = plane.folder / "plan.json"
    homes = {pod["metadata"]["name"]: node_name(at % workload.size.nodes) for at, pod in enumerate(pods)}
    plan.write_text(json.dumps(homes))
    return Process(_python("e2e.bench.bare_binder", kubeconfig, plan), plane.folder / "bare-binder.log")


def distant(plane, round_trip_millis):
    """The scheduler's kubeconfig, but through a delay line."""
    (port,) = free_ports(1)
    command = _python("e2e.bench.delay_line", port, urlsplit(plane.server).port, round_trip_millis)
    line = plane.launch(Process(command, plane.folder / "delay-line.log"))
    line.wait_until(lambda: "listening" in line.log())
    token = Api(plane.scheduler_kubeconfig).headers["Authorization"].split()[1]
    return plane.write_kubeconfig("distant", token=token, server=f"https://{LOOPBACK}:{port}")


def _warm_up(contender, log, workload):
    """Returns once the contender has taken in the cluster, refused every unschedulable pod and come to rest."""

    def has_refused_all():
        log.read()
        return len(log.stuck) == workload.size.stuck

    contender.wait_until(contender.ready)
    contender.wait_until(has_refused_all, timeout=900)
    wait_idle(contender)


def _follow(contender, log, intruders, api, workload, *, announces):
    """Returns once the writes are over, with the CPU seconds used just before the first bind and at the last write."""
    count = workload.size.pending
    starting_cpu = cpu = 0
    last_news = time.monotonic()
    while True:
        time.sleep(POLL_SECONDS)
        contender.check_running()
        used = cpu_seconds(contender)
        if log.read():
            cpu, last_news = cpu_seconds(contender), time.monotonic()
        if not log.binds:
            starting_cpu = used
        silence = time.monotonic() - last_news
        decided = len(log.binds)
        # Asking takes the server's time, so it waits for a lull.
        if workload.left_without_room and log.binds and silence > DONE_SECONDS:
            decided += sum(map(is_decided, api.list("Pod", fields="spec.nodeName=")))
        if decided >= count and len(log.intruder_binds) >= intruders.count:
            if silence > (EVENTS_LOST_SECONDS if announces and len(log.events) < count else DONE_SECONDS):
                return starting_cpu, cpu
        elif silence > STALLED_SECONDS:
            raise RuntimeError(f"{contender.name} stalled at {len(log.binds)} of {count} pods:\n{contender.log_tail()}")


def _pods(api, workload):
    """Listing is the dear part of an audit, so running pods are taken as built where none is evicted."""
    if workload.preempts or not workload.realistic:
        return api.list("Pod")
    built = [
        pod | {"metadata": pod["metadata"] | {"namespace": api.namespace, "uid": pod["metadata"]["name"]}, "status": {}}
        for pod in workload.running_pods()
    ]
    return built + api.list("Pod", fields="status.phase=Pending")


def _violations(name, api, workload, pods, victims):
    homes = {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in pods}
    excused = workload.left_without_room(homes) if workload.left_without_room else ()
    unbound = [pod for pod, home in homes.items() if not home and pod not in excused and not pod.startswith(STUCK)]
    # kube-scheduler at times evicts a few more. That shows in the table, and is no reason to fail the benchmark.
    needed = workload.victims_per_pod * workload.size.pending if name == "berth" else 0
    known = {"Pod": pods, "Node": list(workload.nodes())}
    return [
        *audit(SimpleNamespace(list=lambda kind, **options: known.get(kind) or api.list(kind, **options))),
        *(f"{pod} is unbound" for pod in unbound),
        *([f"{victims} victims, not {needed}"] if needed and victims != needed else []),
    ]
