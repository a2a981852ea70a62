"""The defaults that an API server gives a manifest, and the refusals of its that bear on scheduling.

Faults are ValueErrors whose text starts with the field.
"""

from collections import defaultdict
from typing import Any

from pydantic_core import to_json

from scheduler.framework import CPU, HOSTNAME, MEMORY, POD, PODS, Json, format_amount, nearest
from scheduler.model.resources import amounts
from scheduler.offline.inventory import Inventory
from scheduler.offline.kinds import LIMIT_RANGE, PRIORITY_CLASS, RUNTIME_CLASS, Limit, PriorityClass, merged
from scheduler.offline.shapes import POD_SHAPE, REQUIRED, refuse_unknown_fields

_SYSTEM_PRIORITIES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}
_DEFAULT_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for name in ("not-ready", "unreachable")
]
_GROUPS = ("containers", "initContainers")
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Admission:
    def __init__(self, inventory: Inventory) -> None:
        self._inventory = inventory
        self._priorities = {key[1]: item.parse(PRIORITY_CLASS) for key, item in inventory[PRIORITY_CLASS].items()}
        self._runtimes = {key[1]: item.parse(RUNTIME_CLASS) for key, item in inventory[RUNTIME_CLASS].items()}
        self._limits: dict[str, list[Limit]] = defaultdict(list)
        for (namespace, _), item in inventory[LIMIT_RANGE].items():
            self._limits[namespace] += [
                each for each in item.parse(LIMIT_RANGE).spec.limits if each.type == "Container"
            ]
        self._admitted: dict[bytes, Json] = {}

    def pod_spec(self, namespace: str, spec: Any, *, from_server: bool = False) -> Json:
        """`from_server` is for the template of a served workload, which may have fields newer than Berth."""
        key = to_json([namespace, spec])
        if key not in self._admitted:
            checked = POD_SHAPE.validate_python({} if spec is None else {"spec": spec})["spec"]
            if not from_server:
                refuse_unknown_fields(spec)
            self._admitted[key] = self._admit(namespace, spec, checked)
        return self._admitted[key]

    def _admit(self, namespace: str, given: Json, checked: Json) -> Json:
        spec = dict(given)
        for group in _GROUPS:
            spec[group] = [
                _container(
                    each, read, self._limits[namespace], given.get("hostNetwork", False), f"spec.{group}[{index}]"
                )
                for index, (each, read) in enumerate(zip(given.get(group, ()), checked.get(group, ()), strict=True))
            ]
        if limits := given.get("resources", {}).get("limits"):
            # Where containers ask for a resource, their sum stands in for the pod's request, as it does without one.
            asked = {name for group in _GROUPS for each in spec[group] for name in each["resources"]["requests"]}
            implied = {name: limit for name, limit in limits.items() if name not in asked & {CPU, MEMORY}}
            spec["resources"] = merged({"requests": implied}, given["resources"])
        tolerations = list(given.get("tolerations", ()))
        for default in _DEFAULT_TOLERATIONS:
            if not any(
                t.get("key", "") in ("", default["key"]) and t.get("effect", "") in ("", "NoExecute")
                for t in tolerations
            ):
                tolerations.append(default)
        if name := given.get("runtimeClassName"):
            if name not in self._runtimes:
                raise ValueError(f"spec.runtimeClassName: the input has no RuntimeClass {name!r}")
            runtime = self._runtimes[name]
            spec["overhead"] = runtime.overhead.pod_fixed
            spec["nodeSelector"] = runtime.scheduling.node_selector | given.get("nodeSelector", {})
            tolerations += runtime.scheduling.tolerations
        priority = self._priority(given)
        defaults = {"priority": priority.value, "preemptionPolicy": priority.preemption_policy}
        return defaults | spec | {"tolerations": tolerations}

    def _priority(self, spec: Json) -> PriorityClass:
        name = spec.get("priorityClassName")
        if not name:
            defaults = [each for each in self._priorities.values() if each.global_default]
            return min(defaults, key=lambda each: each.value, default=PriorityClass(value=0))
        if name not in self._priorities:
            self._priorities[name] = self._infer_priority(name, spec)
        return self._priorities[name]

    def _infer_priority(self, name: str, spec: Json) -> PriorityClass:
        """A dump often lacks the classes, but each pod in it shows its own class's value."""
        if name in _SYSTEM_PRIORITIES:
            return PriorityClass(value=_SYSTEM_PRIORITIES[name])
        for other in (spec, *(item.raw.get("spec") for item in self._inventory[POD].values() if item.served)):
            if other and other.get("priorityClassName") == name and "priority" in other:
                policy = other.get("preemptionPolicy", "PreemptLowerPriority")
                return PriorityClass.model_validate({"value": other["priority"], "preemptionPolicy": policy})
        hint = nearest(name, self._priorities)
        raise ValueError(f"spec.priorityClassName: the input has no PriorityClass {name!r}{hint}")


def _container(given: Json, checked: Json, ranges: list[Limit], host_network: bool, path: str) -> Json:
    limits = checked.get("resources", {}).get("limits", {})
    requests = limits | checked.get("resources", {}).get("requests", {})
    for each in ranges:
        default = each.max | each.default
        limits, requests = default | limits, each.min | default | each.default_request | requests
    for name, amount in requests.items():
        ceilings = [("its limit", limits), *(("the LimitRange's maximum", each.max) for each in ranges)]
        for what, ceiling in ceilings:
            if amount > ceiling.get(name, amount):
                raise ValueError(f"{path}.resources.requests.{name}: is above {what} of {_text(name, ceiling[name])}")
        for each in ranges:
            if amount < each.min.get(name, 0):
                least = _text(name, each.min[name])
                raise ValueError(f"{path}.resources.requests.{name}: is below the LimitRange's minimum of {least}")
    resources = {
        side: {name: f"{amount}m" if amount % 1000 else str(amount // 1000) for name, amount in each.items()}
        for side, each in (("requests", requests), ("limits", limits))
    }
    container = {**given, "resources": merged(resources, given.get("resources", {}))}
    if host_network and "ports" in given:
        container["ports"] = [{"hostPort": port.get("containerPort", 0), **port} for port in given["ports"]]
    return container


def _text(resource: str, thousandths: int) -> str:
    return format_amount(resource, amounts({resource: thousandths}).get(resource, 0))


def with_label_keys(spec: Json, labels: Json) -> Json:
    """Merges each affinity term's `matchLabelKeys` and `mismatchLabelKeys` into its selector. The spec must parse."""
    if b"atchLabelKeys" not in to_json(spec.get("affinity")):
        return spec

    def resolved(term: Json) -> Json:
        added = [
            {"key": key, "operator": operator, "values": [labels[key]]}
            for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
            for key in term.get(field, ())
            if key in labels
        ]
        if "labelSelector" not in term:
            return term
        expressions = [*term["labelSelector"].get("matchExpressions", ()), *added]
        return merged(term, {"labelSelector": {"matchExpressions": expressions}})

    affinity = {
        side: {
            REQUIRED: [resolved(term) for term in rules.get(REQUIRED, ())],
            _PREFERRED: [w | {"podAffinityTerm": resolved(w["podAffinityTerm"])} for w in rules.get(_PREFERRED, ())],
        }
        for side, rules in spec["affinity"].items()
        if side != "nodeAffinity"
    }
    return merged(spec, {"affinity": affinity})


def registered_node(raw: Json) -> Json:
    """A node written by hand, with what its kubelet would add."""
    status = raw.get("status", {})
    capacity = status.get("capacity", {}) if isinstance(status, dict) else {}
    labels = {HOSTNAME: raw["metadata"]["name"], "kubernetes.io/os": "linux"}
    if not isinstance(capacity, dict):
        raise ValueError("status.capacity: should be a mapping")
    return merged({"metadata": {"labels": labels}, "status": {"allocatable": {PODS: "110"} | capacity}}, raw)
