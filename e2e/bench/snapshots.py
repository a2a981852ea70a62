"""A workload's cluster, created once and kept as etcd's data. Each run starts from a copy.

A snapshot is named after its objects, so workloads with the same ones share it, and a changed workload gets a new one.
"""

import json
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from e2e.bench import realism
from e2e.binaries import find_binaries
from e2e.control_plane import ControlPlane
from e2e.gangs.definition import define_pod_groups

# Who writes each kind in a real cluster, for managedFields.
MANAGERS = {"Node": "kubelet", "Pod": "kube-controller-manager"}


def snapshot_of(workload, folder):
    """The nodes are a snapshot of their own, on which most workloads build."""
    nodes = _layer(workload, folder, None, [workload.nodes()])
    stages = [workload.prerequisites(workload.size), workload.running_pods(), workload.pending_pods()]
    return _layer(workload, folder, nodes, stages)


def create(api, item, *, realistic):
    if not realistic:
        api.create(item)
        return
    kind = item["kind"]
    created = api.request("POST", f"{api.path(kind)}?fieldManager={MANAGERS.get(kind, 'helm')}", realism.dressed(item))
    if kind == "Pod" and "nodeName" in item["spec"]:
        path = api.path(kind, item["metadata"]["name"], "status")
        api.request("PUT", f"{path}?fieldManager=kubelet", realism.running(created))


def _layer(workload, folder, base, stages):
    stages = [items for stage in stages if (items := list(stage))]
    if not stages:
        return base
    samples = [realism.dressed(items[0]) for items in stages if workload.realistic]
    snapshot = (
        folder / realism.digest(json.dumps([find_binaries().parent.name, base and base.name, stages, samples]))[:16]
    )
    if not snapshot.exists():
        with ControlPlane(restore=base) as plane, tempfile.TemporaryDirectory(dir=folder) as unfinished:
            if base and workload.has_gangs:
                define_pod_groups(plane.api)
            for items in stages:
                _in_parallel(lambda item: create(plane.api, item, realistic=workload.realistic), items)
            plane.save(Path(unfinished) / "etcd")
            (Path(unfinished) / "etcd").rename(snapshot)
    return snapshot


def _in_parallel(call, items):
    pool = ThreadPoolExecutor(8)
    try:
        list(pool.map(call, items))
    finally:
        pool.shutdown(cancel_futures=True)
