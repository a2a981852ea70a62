"""The kinds that the API server and its controllers read on the way from a manifest to a pod."""

from typing import Annotated, Any, TypeVar

from pydantic import Field

from scheduler.framework import Json, Kind, LabelSelector, Quantity, Value

V = TypeVar("V", bound=Value)

MAX_PODS = 500_000

Count = Annotated[int, Field(ge=0, strict=True)]
Share = Count | Annotated[str, Field(pattern=r"^\d{1,3}%$")]


def _kind(api_version: str, kind: str, plural: str, model: type[V]) -> Kind[V]:
    return Kind(api_version, kind, plural, model.model_validate)


class Template(Value):
    metadata: dict[str, Any] = {}
    spec: dict[str, Any]


class _Ordinals(Value):
    start: Count = 0


class _WorkloadSpec(Value):
    template: Template
    selector: dict[str, Any] = {}
    replicas: Count | None = None
    # StatefulSet
    ordinals: _Ordinals = _Ordinals()
    volume_claim_templates: tuple[Template, ...] = ()
    # Job
    parallelism: Count = 1
    completions: Count | None = None
    completion_mode: str = "NonIndexed"
    suspend: bool = False


class _Condition(Value):
    type: str
    status: str


class _WorkloadStatus(Value):
    succeeded: Count = 0
    conditions: tuple[_Condition, ...] = ()


class Workload(Value):
    spec: _WorkloadSpec
    status: _WorkloadStatus = _WorkloadStatus()


class PriorityClass(Value):
    value: int = Field(ge=-(2**31), lt=2**31)
    global_default: bool = False
    preemption_policy: str = "PreemptLowerPriority"


class _Overhead(Value):
    pod_fixed: dict[str, Any] = {}


class _Scheduling(Value):
    node_selector: dict[str, str] = {}
    tolerations: list[dict[str, Any]] = []


class RuntimeClass(Value):
    overhead: _Overhead = _Overhead()
    scheduling: _Scheduling = _Scheduling()


class Limit(Value):
    type: str
    min: dict[str, Quantity] = {}
    max: dict[str, Quantity] = {}
    default: dict[str, Quantity] = {}
    default_request: dict[str, Quantity] = {}


class _Limits(Value):
    limits: tuple[Limit, ...] = ()


class LimitRange(Value):
    spec: _Limits = _Limits()


class _BudgetSpec(Value):
    selector: LabelSelector | None = None
    min_available: Share | None = None
    max_unavailable: Share | None = None


class _BudgetStatus(Value):
    disruptions_allowed: int | None = None
    current_healthy: int = 0
    desired_healthy: int = 0


class Budget(Value):
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()


class _Storage(Value):
    storage: Quantity = 0


class _Requests(Value):
    requests: _Storage = _Storage()


class _Reference(Value):
    namespace: str = ""
    name: str = ""


class _StorageSpec(Value):
    storage_class_name: str | None = None
    access_modes: frozenset[str] = frozenset()
    volume_mode: str = "Filesystem"
    # Claim
    resources: _Requests = _Requests()
    selector: LabelSelector = LabelSelector()
    volume_name: str = ""
    # Volume
    capacity: _Storage = _Storage()
    claim_ref: _Reference | None = None


class Storage(Value):
    """A claim or a volume."""

    spec: _StorageSpec


class _TopologyLabel(Value):
    key: str
    values: list[str] = []


class _Topology(Value):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()


class StorageClass(Value):
    provisioner: str
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[_Topology, ...] = ()


class _Driver(Value):
    name: str
    topology_keys: tuple[str, ...] = ()


class _Drivers(Value):
    drivers: tuple[_Driver, ...] = ()


class CsiNode(Value):
    spec: _Drivers = _Drivers()


STATEFUL_SET = _kind("apps/v1", "StatefulSet", "statefulsets", Workload)
DAEMON_SET = _kind("apps/v1", "DaemonSet", "daemonsets", Workload)
DEPLOYMENT = _kind("apps/v1", "Deployment", "deployments", Workload)
REPLICA_SET = _kind("apps/v1", "ReplicaSet", "replicasets", Workload)
REPLICATION_CONTROLLER = _kind("v1", "ReplicationController", "replicationcontrollers", Workload)
JOB = _kind("batch/v1", "Job", "jobs", Workload)
WORKLOADS = (STATEFUL_SET, DAEMON_SET, DEPLOYMENT, REPLICA_SET, REPLICATION_CONTROLLER, JOB)

PRIORITY_CLASS = _kind("scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", PriorityClass)
RUNTIME_CLASS = _kind("node.k8s.io/v1", "RuntimeClass", "runtimeclasses", RuntimeClass)
LIMIT_RANGE = _kind("v1", "LimitRange", "limitranges", LimitRange)
ADMISSION = (PRIORITY_CLASS, RUNTIME_CLASS, LIMIT_RANGE)

BUDGET = _kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets", Budget)
CLAIM = _kind("v1", "PersistentVolumeClaim", "persistentvolumeclaims", Storage)
VOLUME = _kind("v1", "PersistentVolume", "persistentvolumes", Storage)
STORAGE_CLASS = _kind("storage.k8s.io/v1", "StorageClass", "storageclasses", StorageClass)
CSI_NODE = _kind("storage.k8s.io/v1", "CSINode", "csinodes", CsiNode)

CLUSTER_SCOPED = frozenset(
    ["CSIDriver", "CSINode", "Namespace", "Node", "PersistentVolume", "PriorityClass", "RuntimeClass", "StorageClass",
     "VolumeAttachment"]
)  # fmt: skip


def type_of(api_version: str, kind: str) -> tuple[str, str]:
    """The group and the kind. The version makes no difference to which object is meant."""
    return api_version.rpartition("/")[0], kind


def merged(old: Any, patch: Json) -> dict[str, Any]:
    """A merge patch, in which `conditions` merge by type. Neither argument is changed."""
    new = dict(old) if isinstance(old, dict) else {}
    for name, value in patch.items():
        if value is None:
            new.pop(name, None)
        elif name == "conditions" and isinstance(value, list):
            before, after = ({each["type"]: each for each in side} for side in (new.get(name, ()), value))
            new[name] = list(merged(before, after).values())
        else:
            new[name] = merged(new.get(name), value) if isinstance(value, dict) else value
    return new
