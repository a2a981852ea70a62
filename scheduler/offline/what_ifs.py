"""Changes to the nodes that a user wants to try: more of one, or fewer."""

import re
from collections.abc import Iterable, Iterator
from itertools import count, islice
from typing import Any

from scheduler.config.documents import InputError
from scheduler.framework import HOSTNAME, Json, Kind, Node, Selector, nearest
from scheduler.model.kinds import NODE
from scheduler.model.selectors import Requirement
from scheduler.offline.kinds import CSI_NODE, DAEMON_SET, merged
from scheduler.offline.snapshot import Member, Snapshot
from scheduler.offline.templates import pinned
from scheduler.offline.workloads import first_in_line

MAX_ADDED_NODES = 50_000

# Taints for a state that a node is in, which a new one like it would not be.
_PASSING_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "ToBeDeleted", "DeletionCandidate")
# Drivers have labels of their own like the hostname. `pool: gpu` on a node named gpu is not one.
_NAMES_A_NODE = re.compile(r"(host|node|instance)[-_]?(name|id)?$", re.IGNORECASE)
_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
_REQUIREMENT = re.compile(
    r"\s*(?:!\s*(?P<absent>[\w./-]+)"
    r"|(?P<key>[\w./-]+)(?:\s*(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)|\s+(?P<set>in|notin)\s*\((?P<values>[^)]*)\))?)"
    r"\s*(?:,|$)"
)


def add_nodes(snapshot: Snapshot, request: str) -> None:
    """`request` is NODE=COUNT, or NODE for one. Comes before the controllers, which then give the nodes their pods."""
    model, _, amount = request.removeprefix("node/").partition("=")
    if model not in snapshot.nodes:
        raise InputError(f"--add-nodes: there is no node {model!r}{_hint(model, snapshot)}")
    if not re.fullmatch(r"[0-9]{0,9}", amount):
        raise InputError(f"--add-nodes: {request!r} should be NODE=COUNT, as in {model}=3")
    if len(snapshot.added_nodes) + int(amount or 1) > MAX_ADDED_NODES:
        raise InputError(f"--add-nodes: more than the limit of {MAX_ADDED_NODES:,} nodes")
    known = {(namespace, f"daemonset/{name}") for namespace, name in snapshot.inventory[DAEMON_SET]}
    present = daemons_on(snapshot.pods.values(), model)
    daemons = [each for each in present if (each.pod.namespace, each.workload) not in known]
    for name in islice(new_names(snapshot, model), int(amount or 1)):
        for kind, raw in objects_like(snapshot, model, name):
            snapshot.inventory.add(kind, raw, "--add-nodes")
        snapshot.nodes[name] = snapshot.inventory[NODE]["", name].parse(NODE)
        snapshot.added_nodes.add(name)
        for daemon in daemons:
            snapshot.add(daemon_like(snapshot, daemon, name))


def new_names(snapshot: Snapshot, model: str) -> Iterator[str]:
    return (name for number in count(1) if (name := f"{model}-new-{number}") not in snapshot.nodes)


def objects_like(snapshot: Snapshot, model: str, name: str) -> Iterator[tuple[Kind[Any], Json]]:
    """A new node like the model, and its CSINode. A label that names the model itself gets the new name."""
    node, raw = snapshot.nodes[model], snapshot.inventory[NODE]["", model].raw
    own_names = (model, node.labels.get(HOSTNAME))
    own = {key: name for key, value in node.labels.items() if value in own_names and _NAMES_A_NODE.search(key)}
    taints = [taint._asdict() for taint in node.taints if not taint.key.startswith(_PASSING_TAINTS)]
    metadata = {"name": name, "labels": {**node.labels, **own}, "annotations": dict(node.annotations)}
    yield (
        NODE,
        {"metadata": metadata, "spec": {"taints": taints}, "status": {"allocatable": raw["status"]["allocatable"]}},
    )
    if drivers := snapshot.inventory[CSI_NODE].get(("", model)):
        metadata = {"name": name, "annotations": drivers.raw["metadata"].get("annotations", {})}
        yield CSI_NODE, {**drivers.raw, "metadata": metadata}


def daemons_on(pods: Iterable[Member], node_name: str) -> list[Member]:
    return [each for each in pods if each.pod.node_name == node_name and each.tied_to_node]


def daemon_like(snapshot: Snapshot, daemon: Member, node_name: str) -> Member:
    """The counterpart on a new node of a DaemonSet's pod or a static one."""
    copy = snapshot.replacement(daemon)
    name = f"{daemon.pod.name}-{node_name}"
    raw = {
        "metadata": copy.raw["metadata"] | {"name": name, "uid": f"{daemon.pod.uid}@{node_name}"},
        "spec": pinned(copy.raw["spec"], node_name),
    }
    return first_in_line(Member.of(raw, daemon.workload))


def drain(snapshot: Snapshot, request: str) -> None:
    """Cordons the nodes that `request` names or selects. Their pods are made again, but for those tied to them."""
    names = {node.name for node in _select(snapshot, request)} - snapshot.drained_nodes
    snapshot.drained_nodes |= names
    for name in names:
        item = snapshot.inventory[NODE]["", name]
        taints = [*(taint._asdict() for taint in snapshot.nodes[name].taints), _CORDON]
        item.raw = merged(item.raw, {"spec": {"unschedulable": True, "taints": taints}})
        snapshot.nodes[name] = item.parse(NODE)
    for member in [each for each in snapshot.pods.values() if each.pod.node_name in names and not each.tied_to_node]:
        if member.pod.terminating:
            del snapshot.pods[member.key]
        else:
            snapshot.add(snapshot.replacement(member))


def _select(snapshot: Snapshot, request: str) -> list[Node]:
    names = [name.strip().removeprefix("node/") for name in request.split(",")]
    if all(name in snapshot.nodes for name in names):
        return [snapshot.nodes[name] for name in names]
    selector = _parse_selector(request)
    if found := [node for node in snapshot.nodes.values() if selector.matches(node.labels)]:
        return found
    if any(sign in request for sign in "=!("):
        raise InputError(f"--drain: no node matches {request!r}")
    missing = next(name for name in names if name not in snapshot.nodes)
    raise InputError(f"--drain: there is no node {missing!r}{_hint(missing, snapshot)}")


def _parse_selector(text: str) -> Selector:
    """In the syntax of `kubectl -l`."""
    requirements: list[Requirement] = []
    position = 0
    while position < len(text) or not requirements:
        if not (match := _REQUIREMENT.match(text, position)):
            raise InputError(f"--drain: {text!r} is neither a node's name nor a selector such as pool=spot")
        position = match.end()
        if match["sign"] or match["set"]:
            values = [match["value"]] if match["sign"] else match["values"].split(",")
            operator = "NotIn" if match["sign"] == "!=" or match["set"] == "notin" else "In"
            requirements.append(Requirement(match["key"], operator, frozenset(map(str.strip, values))))
        else:
            operator = "DoesNotExist" if match["absent"] else "Exists"
            requirements.append(Requirement(match["absent"] or match["key"], operator, frozenset()))
    return Selector(requirements)


def _hint(name: str, snapshot: Snapshot) -> str:
    hint = nearest(name, snapshot.nodes)
    return hint if len(hint) < 200 else ""
