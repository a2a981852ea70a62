"""A workload's cluster, created once and kept as etcd's data. Each run starts from a copy.

A snapshot is named after its objects, so workloads with the same ones share it, and a changed workload gets a new one.
"""

import json
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from e2e.bench import cloning, realism
from e2e.bench.workloads import Arrival
from e2e.binaries import find_binaries
from e2e.control_plane import ControlPlane
from e2e.gangs.definition import define_pod_groups
from e2e.waiting import wait_until

# Who writes each kind in a real cluster, for managedFields.
MANAGERS = {"Node": "kubelet", "Pod": "kube-controller-manager"}


def snapshot_of(workload, folder):
    """The nodes are a snapshot of their own, on which most workloads build."""
    nodes = _layer(workload, folder, None, [workload.nodes()])
    backlog = workload.pending_pods() if workload.arrival is Arrival.BACKLOG else ()
    stages = [workload.prerequisites(workload.size), workload.running_pods(), workload.stuck_pods(), backlog]
    return _layer(workload, folder, nodes, stages)


def create(api, item, workload):
    if not workload.realistic:
        api.create(item)
        return
    kind = item["kind"]
    created = api.request("POST", f"{api.path(kind)}?fieldManager={MANAGERS.get(kind, 'helm')}", realism.dressed(item))
    if _runs(item):
        path = api.path(kind, item["metadata"]["name"], "status")
        api.request("PUT", f"{path}?fieldManager=kubelet", realism.running(created))


def create_all(plane, items, workload):
    """Of running pods that are alike, one is created and the others are cloned from it."""
    alike = defaultdict(list)
    for index, item in enumerate(items):
        alike[cloning.likeness(item) if _runs(item) else index].append(item)

    def create_alike(first, *others):
        create(plane.api, first, workload)
        if others:
            cloning.clone(plane, first, others)

    pool = ThreadPoolExecutor(8)
    try:
        list(pool.map(lambda group: create_alike(*group), alike.values()))
    finally:
        pool.shutdown(cancel_futures=True)


def _runs(item):
    return item["kind"] == "Pod" and "nodeName" in item["spec"]


def _layer(workload, folder, base, stages):
    stages = [items for stage in stages if (items := list(stage))]
    if not stages:
        return base
    samples = [realism.dressed(items[0]) for items in stages if workload.realistic]
    contents = json.dumps([find_binaries().parent.name, base and base.name, stages, samples])
    snapshot = folder / realism.digest(contents)[:16]
    if not snapshot.exists():
        with ControlPlane(restore=base) as plane, tempfile.TemporaryDirectory(dir=folder) as unfinished:
            if base and workload.has_gangs:
                define_pod_groups(plane.api)
            for items in stages:
                create_all(plane, items, workload)
            if base and workload.arrival is Arrival.DEPLOYMENTS:
                _roll_out(plane, workload.size.pending)
            plane.save(Path(unfinished) / "etcd")
            (Path(unfinished) / "etcd").rename(snapshot)
    return snapshot


def _roll_out(plane, count):
    def replicas():
        plane.controller_manager.check_running()
        return sum(each["status"].get("replicas", 0) for each in plane.api.list("Deployment"))

    plane.start_controllers("deployment", "replicaset")
    wait_until(replicas, lambda made: made == count, what=f"Deployments to make {count} pods", timeout=600)
    plane.controller_manager.kill()
