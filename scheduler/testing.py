"""For the tests of a plugin: builders of manifests, and two ways to run Berth's own engine on them with no cluster.

A plugin is given as its class or its decorated function, and joins the default plugins. Objects are manifests as
dicts, of any kind that `berth simulate` reads. A pod of the default namespace goes by its bare name.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from scheduler.config.load import Config, parse_config
from scheduler.config.registry import InstalledPlugins
from scheduler.config.schema import API_VERSION, KIND
from scheduler.core.filtering import Objections, Verdict
from scheduler.core.outcomes import SCHEDULER_ERROR
from scheduler.core.scoring import score_nodes
from scheduler.framework import HOSTNAME, POD, Json, plugin_class
from scheduler.offline.inventory import Inventory
from scheduler.offline.simulate import WhatIfs, simulate
from scheduler.offline.simulation import Simulation, kinds_read
from scheduler.offline.snapshot import Snapshot
from scheduler.offline.workloads import Controllers

__all__ = ["Judged", "Scheduled", "judge", "node", "pod", "schedule"]


@dataclass(frozen=True)
class Judged:
    rejected: dict[str, str]  # the plugin's own reason, by node
    scores: dict[str, int]  # the plugin's own score, for each node that passes every filter


@dataclass(frozen=True)
class Scheduled:
    placed: dict[str, str]  # the node, by pod
    pending: dict[str, str]  # why, by pod
    evicted: list[str]  # each is then scheduled again, under its old name


def node(
    name: str,
    *,
    cpu: str = "4",
    memory: str = "16Gi",
    resources: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    **spec: Any,
) -> dict[str, Any]:
    """Other keywords are fields of the spec, as in `taints=[...]`."""
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {
            "name": name,
            "labels": {HOSTNAME: name, **(labels or {})},
            "annotations": {**(annotations or {})},
        },
        "spec": spec,
        "status": {"allocatable": {"cpu": cpu, "memory": memory, "pods": "110", **(resources or {})}},
    }


def pod(
    name: str,
    *,
    cpu: str = "100m",
    memory: str = "128Mi",
    resources: Mapping[str, str] | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    namespace: str = "default",
    on: str = "",
    **spec: Any,
) -> dict[str, Any]:
    """`on` names the node that it already runs on. Other keywords are fields of the spec, as in `priority=10`."""
    amounts = {"cpu": cpu, "memory": memory, **(resources or {})}
    container = {"name": "main", "image": "example", "resources": {"requests": amounts, "limits": amounts}}
    metadata = {"labels": {**(labels or {})}, "annotations": {**(annotations or {})}}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": namespace, **metadata},
        "spec": {"containers": [container], **({"nodeName": on} if on else {}), **spec},
    }


def judge(plugin: object, pod: Json, *objects: Json, args: Json | None = None) -> Judged:
    """What the plugin says of one pod on each node. `args` is written as in `pluginConfig`. A plugin's fault raises."""
    name, config = _configure(plugin, args)
    snapshot = Snapshot(_inventory(config, objects))
    Controllers(snapshot).apply()
    (item,) = _inventory(config, [pod])[POD].values()
    member = snapshot.admit(item)
    with Simulation(config, snapshot, seed=0) as simulation:
        simulation.cluster.submit(member)
        profile, nodes = simulation.profile_of(member.pod), simulation.engine.nodes
        rejected: dict[str, str] = {}
        for objection in Objections(profile, member.pod, nodes):
            if objection.plugin == name:
                rejected.setdefault(nodes[objection.row].name, objection.reason)
        feasible = Verdict(profile, member.pod, nodes).feasible
        scores = score_nodes(profile, member.pod, feasible).get(name) if len(feasible) else None
        each = [] if scores is None else np.broadcast_to(scores, len(feasible)).tolist()
        return Judged(rejected, dict(zip((node.name for node in feasible), each, strict=False)))


def schedule(plugin: object, *objects: Json, args: Json | None = None, weight: int = 1, seed: int = 0) -> Scheduled:
    """Schedules every unbound pod, with preemption. A pod left Pending by a plugin's fault raises AssertionError."""
    _, config = _configure(plugin, args, weight)
    (run,) = simulate(_inventory(config, objects), [("test", config)], WhatIfs(), seed=seed).runs
    for each in run.pending:
        if each.reason == SCHEDULER_ERROR:
            raise AssertionError(f"pod {each.pod}: {each.message}")
    return Scheduled(
        placed={_short(each.pod): each.node for each in run.placed},
        pending={_short(each.pod): each.message for each in run.pending},
        evicted=sorted(_short(each.pod) for each in run.preempted),
    )


def _configure(plugin: object, args: Json | None, weight: int = 1) -> tuple[str, Config]:
    if (found := plugin_class(plugin)) is None:
        raise TypeError(f"{plugin!r} is neither a Plugin class nor a function under @node_filter or @node_score")
    name = found.__name__
    profile = {
        "plugins": {"multiPoint": {"enabled": [{"name": name, "weight": weight}]}},
        "pluginConfig": [{"name": name, "args": dict(args or {})}],
    }
    document = {"apiVersion": API_VERSION, "kind": KIND, "profiles": [profile]}
    return name, parse_config(document, InstalledPlugins().including(found))


def _inventory(config: Config, objects: Iterable[Json]) -> Inventory:
    inventory = Inventory(kinds_read([config]))
    for number, each in enumerate(objects, 1):
        inventory.add_document(each, "the test", f"object {number}")
    return inventory


def _short(key: str) -> str:
    return key.removeprefix("default/")
