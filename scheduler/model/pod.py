"""A pod, reduced to what scheduling reads.

Parsing a pod from the API server never fails. What Berth can't read is named in `Pod.unsupported`, which keeps a
pending pod from being placed, and the rest still counts once the pod is bound.
"""

from collections.abc import Callable, Mapping
from sys import intern
from typing import Any, NamedTuple, TypeVar

from pydantic import ValidationError

from scheduler.model.charges import ALL_ADDRESSES, Charges, HostPort, charges_of
from scheduler.model.node_selectors import NodeAffinityRules
from scheduler.model.resources import PodResources, Requests
from scheduler.model.schema import LENIENT, Json, Value, describe, interned
from scheduler.model.selectors import Labels
from scheduler.model.taints import Toleration
from scheduler.model.topology import Affinity, AffinityTerm, SpreadConstraint
from scheduler.model.volumes import Volumes, parse_volumes

V = TypeVar("V", bound=Value)
_EMPTY: Mapping[str, Any] = {}


class Owner(NamedTuple):
    api_version: str
    kind: str
    name: str


class Condition(NamedTuple):
    """Why a pod is not scheduled: the reason and message of its `PodScheduled=False`."""

    reason: str
    message: str


class Pod(NamedTuple):
    uid: str
    namespace: str
    name: str
    labels: Labels
    annotations: Mapping[str, str]
    controller: Owner | None
    scheduler_name: str
    node_name: str
    priority: int
    may_preempt: bool
    gates: tuple[str, ...]
    requests: Requests
    host_ports: tuple[HostPort, ...]
    images: tuple[str, ...]
    volumes: Volumes
    node_selector: Labels
    node_affinity: NodeAffinityRules
    tolerations: tuple[Toleration, ...]
    affinity_terms: tuple[AffinityTerm, ...]
    spread_constraints: tuple[SpreadConstraint, ...]
    charges: Charges
    unsupported: str
    # Times are RFC 3339 in UTC, which sorts as text, or empty.
    created: str
    deletion_deadline: str
    started: str
    resource_version: str
    running: bool
    finished: bool
    ready: bool
    nominated_node: str
    condition: Condition | None

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def terminating(self) -> bool:
        return bool(self.deletion_deadline)

    def asks_the_same_as(self, other: "Pod") -> bool:
        """Whether the two differ in nothing but their times and status."""
        return self[:_FIRST_STATUS_FIELD] == other[:_FIRST_STATUS_FIELD]


_FIRST_STATUS_FIELD = Pod._fields.index("created")


class _Rules(Value):
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()


def _read(model: type[V], raw: Json) -> tuple[V, str]:
    """As much of a part of the spec as can be read, and the first thing in it that can't."""
    try:
        return model.model_validate(raw), ""
    except ValidationError as error:
        problem = describe(error, "spec")[0]
    try:
        return model.model_validate(raw, context=LENIENT), problem
    except ValidationError:
        return model(), problem


@interned
def _rules(raw: Any) -> tuple[_Rules, tuple[AffinityTerm, ...], str]:
    namespace, spec = raw
    rules, problem = _read(_Rules, spec)
    return rules, rules.affinity.terms(namespace), problem


@interned
def _requests(raw: Any) -> tuple[Requests, Charges, str]:
    resources, problem = _read(PodResources, raw)
    requests = resources.requests()
    return requests, charges_of(requests, (), ()), problem


_shared_labels: Callable[[Json], Labels] = interned(dict)
# Annotations run to 256 KiB, are often one pod's own, and stay here after the pod has gone.
_shared_annotations: Callable[[Json], Mapping[str, str]] = interned(dict, keep=64)


def _pick(raw: Json, *fields: str) -> dict[str, Any]:
    return {field: value for field in fields if (value := raw.get(field))}


def _resource_fields(spec: Json, status: Json, conditions: Mapping[str, Json]) -> Json:
    """Only what decides the requests, so that pods that differ in other ways still share one parse."""
    fields = _pick(spec, "resources", "overhead")
    for group in ("containers", "initContainers"):
        fields[group] = [_pick(each, "name", "resources", "restartPolicy") for each in spec.get(group) or ()]
    fields["containerStatuses"] = [
        {"resources": each["resources"], **_pick(each, "name", "allocatedResources")}
        for group in ("containerStatuses", "initContainerStatuses")
        for each in status.get(group) or ()
        if each.get("resources") is not None
    ]
    fields["resizeInfeasible"] = conditions.get("PodResizePending", _EMPTY).get("reason") == "Infeasible"
    return fields


def _host_ports(spec: Json) -> tuple[HostPort, ...]:
    sidecars = [each for each in spec.get("initContainers") or () if each.get("restartPolicy") == "Always"]
    return tuple(
        HostPort(port.get("protocol") or "TCP", port["hostPort"], port.get("hostIP") or ALL_ADDRESSES)
        for container in (*sidecars, *(spec.get("containers") or ()))
        for port in container.get("ports") or ()
        if port.get("hostPort")
    )


def _controller(metadata: Json) -> Owner | None:
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller"):
            return Owner(intern(owner["apiVersion"]), intern(owner["kind"]), intern(owner["name"]))
    return None


def parse_pod(raw: Json) -> Pod:
    metadata, spec, status = raw["metadata"], raw["spec"], raw.get("status") or _EMPTY
    namespace = intern(metadata.get("namespace") or "default")
    conditions = {condition["type"]: condition for condition in status.get("conditions") or ()}
    scheduled = conditions.get("PodScheduled", _EMPTY)

    rule_fields = _pick(spec, "nodeSelector", "affinity", "tolerations", "topologySpreadConstraints")
    rules, terms, bad_rule = _rules([namespace, rule_fields])
    requests, charges, bad_request = _requests(_resource_fields(spec, status, conditions))
    ports = _host_ports(spec)
    volumes = parse_volumes(namespace, metadata["name"], spec.get("volumes") or ())
    held = (*terms, *volumes.charges())
    if held or ports:
        charges = charges_of(requests, ports, held)
    claims = "spec.resourceClaims: dynamic resource allocation is not supported" if spec.get("resourceClaims") else ""

    return Pod(
        uid=metadata["uid"],
        namespace=namespace,
        name=metadata["name"],
        labels=_shared_labels(metadata.get("labels") or _EMPTY),
        annotations=_shared_annotations(metadata["annotations"]) if metadata.get("annotations") else _EMPTY,
        controller=_controller(metadata),
        scheduler_name=intern(spec.get("schedulerName") or "default-scheduler"),
        node_name=intern(spec.get("nodeName") or ""),
        priority=spec.get("priority") or 0,
        may_preempt=spec.get("preemptionPolicy") != "Never",
        gates=tuple(gate["name"] for gate in spec.get("schedulingGates") or ()),
        requests=requests,
        host_ports=ports,
        images=tuple(
            intern(each.get("image") or "")
            for group in ("initContainers", "containers")
            for each in spec.get(group) or ()
        ),
        volumes=volumes,
        node_selector=rules.node_selector,
        node_affinity=rules.affinity.node_affinity,
        tolerations=rules.tolerations,
        affinity_terms=terms,
        spread_constraints=rules.topology_spread_constraints,
        charges=charges,
        unsupported=bad_rule or bad_request or claims or volumes.unsupported,
        created=intern(metadata.get("creationTimestamp") or ""),
        deletion_deadline=metadata.get("deletionTimestamp") or "",
        started=intern(status.get("startTime") or ""),
        resource_version=metadata.get("resourceVersion") or "",
        running=status.get("phase") == "Running",
        finished=status.get("phase") in ("Succeeded", "Failed"),
        ready=conditions.get("Ready", _EMPTY).get("status") == "True",
        nominated_node=status.get("nominatedNodeName") or "",
        condition=(
            Condition(scheduled.get("reason") or "", scheduled.get("message") or "")
            if scheduled.get("status") == "False"
            else None
        ),
    )
