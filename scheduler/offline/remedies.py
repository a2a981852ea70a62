"""Single changes that might let a pod fit. They are only guesses from the pod and the nodes, until one is tried."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np

from scheduler.framework import PREFER_NO_SCHEDULE, Json, Node, NodeView, Pod, Requested, format_amount, untolerated
from scheduler.model.resources import CPU, is_extended
from scheduler.offline.results import Suggestion
from scheduler.offline.shapes import POD_SHAPE, REQUIRED
from scheduler.offline.snapshot import Member

_CORDON = "node.kubernetes.io/unschedulable"
MAX_TAINTS = 8

# Alternatives, the mildest first. The first of them that works stands for them all.
Options = Iterator[Suggestion]


def changes_to_pod(member: Member, nodes: NodeView) -> Iterator[Options]:
    pod, spec = member.pod, member.raw["spec"]

    def change(text: str, patch: Json, action: str = "recreate") -> Suggestion:
        return Suggestion(text, action, "Pod", pod.key, {"spec": patch})

    def one(text: str, patch: Json, action: str = "recreate") -> Options:
        return iter([change(text, patch, action)])

    if pod.gates:
        yield one(f"Remove the scheduling gates: {', '.join(pod.gates)}", {"schedulingGates": None}, "patch")
    for resource in pod.requests.actual:
        yield (change(*each) for each in _smaller_requests(member, resource, nodes))
    for taints, _ in Counter(filter(None, (_barriers(pod, node) for node in nodes))).most_common(MAX_TAINTS):
        if all(taint.key != _CORDON for taint in taints):
            added = [{"key": t.key, "operator": "Equal", "value": t.value, "effect": t.effect} for t in taints]
            patch = {"tolerations": [*spec.get("tolerations", ()), *added]}
            yield one(f"Tolerate the taint {' and '.join(map(str, taints))}", patch, "patch")
    for key, value in pod.node_selector.items():
        yield one(f"Remove {key}={value} from nodeSelector", {"nodeSelector": {key: None}})
    if pod.node_affinity.required and not member.tied_to_node:
        yield one("Remove the required node affinity", {"affinity": {"nodeAffinity": {REQUIRED: None}}})
    for side, words in (("podAffinity", "affinity"), ("podAntiAffinity", "anti-affinity")):
        terms = spec.get("affinity", {}).get(side, {}).get(REQUIRED, [])
        for index, term in enumerate(terms):
            patch_ = {"affinity": {side: {REQUIRED: _replaced(terms, index) or None}}}
            yield one(f"Remove the required pod {words} over {term['topologyKey']}, or make it preferred", patch_)
    for index, constraint in enumerate(pod.spread_constraints):
        if constraint.required:
            yield (change(*each) for each in _looser_spreads(spec["topologySpreadConstraints"], index))
    if pod.host_ports and not spec.get("hostNetwork"):
        for port in sorted({each.port for each in pod.host_ports}):
            yield one(f"Do without host port {port}", _without_host_port(spec, port))


def changes_to_nodes(pod: Pod, nearest: Sequence[Node]) -> Iterator[Options]:
    def change(text: str, node: Node, patch: dict[str, Any]) -> Suggestion:
        return Suggestion(text, "patch", "Node", node.name, patch)

    def uncordon(node: Node) -> Suggestion:
        taints = [taint._asdict() for taint in node.taints if taint.key != _CORDON]
        return change(f"Uncordon node {node.name}", node, {"spec": {"unschedulable": None, "taints": taints}})

    def untaint(node: Node) -> Suggestion:
        barriers = _barriers(pod, node)
        patch = {"spec": {"taints": [taint._asdict() for taint in node.taints if taint not in barriers]}}
        return change(f"Remove the taint {' and '.join(map(str, barriers))} from node {node.name}", node, patch)

    def label(node: Node) -> Suggestion:
        labels = {key: value for key, value in pod.node_selector.items() if key not in node.labels}
        text = ", ".join(f"{key}={value}" for key, value in labels.items())
        return change(f"Label node {node.name} with {text}", node, {"metadata": {"labels": labels}})

    def is_set_by_hand(key: str) -> bool:
        """Kubernetes' own labels and taints state facts, which changing them wouldn't change."""
        return "kubernetes.io/" not in key or key.startswith("node-role.")

    yield (uncordon(node) for node in nearest if node.cordoned)
    tainted = (node for node in nearest if _barriers(pod, node))
    yield (untaint(node) for node in tainted if all(is_set_by_hand(taint.key) for taint in _barriers(pod, node)))
    if all(map(is_set_by_hand, pod.node_selector)):
        yield (label(node) for node in nearest if pod.node_selector.keys() - node.labels.keys())


def deletions(others: Sequence[Member]) -> Options:
    for other in others:
        verb = "Wait for the terminating pod" if other.pod.terminating else "Delete or move the pod"
        yield Suggestion(f"{verb} {other.pod.key} on {other.pod.node_name}", "delete", "Pod", other.pod.key, None)


def _barriers(pod: Pod, node: Node) -> tuple[Any, ...]:
    return tuple(taint for taint in untolerated(node.taints, pod.tolerations) if taint.effect != PREFER_NO_SCHEDULE)


def _replaced(items: Sequence[Json], index: int, *new: Json) -> list[Json]:
    return [*items[:index], *new, *items[index + 1 :]]


def _looser_spreads(constraints: Sequence[Json], index: int) -> Iterator[tuple[str, Json]]:
    old = constraints[index]
    key, field = old["topologyKey"], "topologySpreadConstraints"
    for skew in range(old["maxSkew"] + 1, old["maxSkew"] + 4):
        yield f"Raise maxSkew over {key} to {skew}", {field: _replaced(constraints, index, {**old, "maxSkew": skew})}
    soft = {name: value for name, value in old.items() if name != "minDomains"} | {
        "whenUnsatisfiable": "ScheduleAnyway"
    }
    yield f"Make the spread over {key} ScheduleAnyway", {field: _replaced(constraints, index, soft)}


def _without_host_port(spec: Json, number: int) -> Json:
    def without(port: Json) -> Json:
        return {name: value for name, value in port.items() if (name, value) != ("hostPort", number)}

    return {
        group: [{**each, "ports": list(map(without, each.get("ports", ())))} for each in spec[group]]
        for group in ("containers", "initContainers")
        if spec.get(group)
    }


def _smaller_requests(member: Member, resource: str, nodes: NodeView) -> Iterator[tuple[str, Json]]:
    """Each total is what some node has free, the largest first."""
    asked = member.pod.requests.actual[resource]
    free = nodes.allocatable(resource) - nodes.count(Requested(resource))
    room_for_the_rest = np.ones(len(nodes), np.bool_)
    for name, amount in member.pod.requests.actual.items():
        if name != resource:
            room_for_the_rest &= nodes.allocatable(name) - nodes.count(Requested(name)) >= amount
    for total in islice(sorted(set(free[room_for_the_rest & (free > 0) & (free < asked)].tolist()), reverse=True), 200):
        if resource != CPU and not is_extended(resource) and total > 2**20:
            total -= total % 2**20
        before, after = (format_amount(resource, amount) for amount in (asked, total))
        yield (
            f"Lower its {resource} request from {before} to {after}",
            _scaled(member.raw["spec"], resource, asked, total),
        )


def _scaled(spec: Json, resource: str, asked: int, total: int) -> Json:
    """Every request for the resource, shrunk in proportion. Overhead can't shrink."""
    read = POD_SHAPE.validate_python({"spec": {**spec, "volumes": []}})["spec"]  # a listed claim template has nulls
    unit = 1 if resource == CPU else 1000
    overhead = read.get("overhead", {}).get(resource, 0) // unit

    def shrink(given: Json, parsed: Json) -> Json:
        if resource not in parsed.get("requests", {}):
            return given
        amount = parsed["requests"][resource] // unit * max(total - overhead, 0) // max(asked - overhead, 1)
        # What can't be overcommitted needs an equal limit.
        sides = ("requests", "limits") if is_extended(resource) or resource.startswith("hugepages-") else ("requests",)
        return {**given, **{side: {**given.get(side, {}), resource: format_amount(resource, amount)} for side in sides}}

    patch: dict[str, Any] = {
        group: [
            {**each, "resources": shrink(each.get("resources", {}), parsed.get("resources", {}))}
            for each, parsed in zip(spec[group], read[group], strict=True)
        ]
        for group in ("containers", "initContainers")
        if spec.get(group)
    }
    return patch | ({"resources": shrink(spec["resources"], read["resources"])} if "resources" in spec else {})
