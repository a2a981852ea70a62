"""What an API server would have checked of an object, as far as scheduling reads it.

The model's parsers trust their input to have come from a server. These checks let a file earn the same trust. They are
TypedDicts because those validate several times faster than models, and a dump has many pods.
"""

import re
from datetime import datetime
from typing import Annotated, Any, Required

from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter
from typing_extensions import TypedDict

from scheduler.framework import Json, LabelSelector, Quantity, nearest
from scheduler.offline.kinds import WORKLOADS

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"

_STRICT = ConfigDict(strict=True, defer_build=True)


def _check_time(text: str) -> str:
    if not re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:.]+(Z|[+-]\d\d:\d\d)", text):
        raise ValueError(f"{text!r} is not a time such as 2025-01-31T12:00:00Z")
    datetime.fromisoformat(text)
    return text


Time = Annotated[str, AfterValidator(_check_time)]


class _Owner(TypedDict):
    apiVersion: str
    kind: str
    name: str


class _Metadata(TypedDict, total=False):
    name: str
    generateName: str
    namespace: str
    uid: str
    generation: int
    labels: dict[str, str]
    annotations: dict[str, str]
    ownerReferences: list[_Owner]
    creationTimestamp: Time
    deletionTimestamp: Time


class _Header(TypedDict):
    __pydantic_config__ = _STRICT  # type: ignore[misc]
    metadata: _Metadata


class _Resources(TypedDict, total=False):
    requests: dict[str, Quantity]
    limits: dict[str, Quantity]


class _Port(TypedDict, total=False):
    containerPort: int
    hostPort: int
    hostIP: str
    protocol: str


class _Container(TypedDict, total=False):
    name: str
    image: str
    restartPolicy: str
    resources: _Resources
    ports: list[_Port]


class _Named(TypedDict):
    name: str


class _ClaimSpec(TypedDict, total=False):
    accessModes: list[str]
    resources: _Resources
    selector: LabelSelector
    storageClassName: str
    volumeAttributesClassName: str
    volumeMode: str
    volumeName: str


class _ClaimTemplate(TypedDict, total=False):
    __pydantic_config__ = _STRICT  # type: ignore[misc]
    metadata: _Metadata
    spec: Required[_ClaimSpec]


class _Ephemeral(TypedDict):
    volumeClaimTemplate: _ClaimTemplate


class _Volume(TypedDict, total=False):
    name: Required[str]
    ephemeral: _Ephemeral


class _Spec(TypedDict, total=False):
    containers: Required[Annotated[list[_Container], Field(min_length=1)]]
    initContainers: list[_Container]
    resources: _Resources
    overhead: dict[str, Quantity]
    nodeName: str
    schedulerName: str
    priority: Annotated[int, Field(ge=-(2**31), lt=2**31)]
    priorityClassName: str
    runtimeClassName: str
    hostNetwork: bool
    nodeSelector: dict[str, str]
    affinity: dict[str, Any]
    tolerations: list[dict[str, Any]]
    topologySpreadConstraints: list[dict[str, Any]]
    schedulingGates: list[_Named]
    volumes: list[_Volume]


class _Condition(TypedDict, total=False):
    type: Required[str]
    reason: str
    message: str


class _Status(TypedDict, total=False):
    phase: str
    startTime: Time
    nominatedNodeName: str
    conditions: list[_Condition]
    containerStatuses: list[_Named]
    initContainerStatuses: list[_Named]


class _Pod(TypedDict, total=False):
    __pydantic_config__ = _STRICT  # type: ignore[misc]
    spec: Required[_Spec]
    status: _Status


HEADER = TypeAdapter(_Header)
CLAIM_SHAPE = TypeAdapter(_ClaimTemplate)
# It answers with a copy in which quantities are thousandths.
POD_SHAPE = TypeAdapter(_Pod)

_SPEC_FIELDS = """activeDeadlineSeconds affinity automountServiceAccountToken containers dnsConfig dnsPolicy
    enableServiceLinks ephemeralContainers hostAliases hostIPC hostNetwork hostPID hostUsers hostname hostnameOverride
    imagePullSecrets initContainers nodeName nodeSelector os overhead preemptionPolicy priority priorityClassName
    readinessGates resourceClaims resources restartPolicy runtimeClassName schedulerName schedulingGates securityContext
    serviceAccount serviceAccountName setHostnameAsFQDN shareProcessNamespace subdomain terminationGracePeriodSeconds
    tolerations topologySpreadConstraints volumes"""
_CONTAINER_FIELDS = """args command env envFrom image imagePullPolicy lifecycle livenessProbe name ports readinessProbe
    resizePolicy resources restartPolicy restartPolicyRules securityContext startupProbe stdin stdinOnce
    terminationMessagePath terminationMessagePolicy tty volumeDevices volumeMounts workingDir"""
_METADATA_FIELDS = """annotations creationTimestamp deletionGracePeriodSeconds deletionTimestamp finalizers generateName
    generation labels managedFields name namespace ownerReferences resourceVersion selfLink uid"""
_WORKLOAD_FIELDS = """activeDeadlineSeconds backoffLimit backoffLimitPerIndex completionMode completions managedBy
    manualSelector maxFailedIndexes minReadySeconds ordinals parallelism paused persistentVolumeClaimRetentionPolicy
    podFailurePolicy podManagementPolicy podReplacementPolicy progressDeadlineSeconds replicas revisionHistoryLimit
    selector serviceName strategy successPolicy suspend template ttlSecondsAfterFinished updateStrategy
    volumeClaimTemplates"""
_OBJECT = {"": "apiVersion kind metadata spec status", "metadata": _METADATA_FIELDS}
_WORKLOAD = {"spec": _WORKLOAD_FIELDS, "spec.template": "metadata spec", "spec.template.metadata": _METADATA_FIELDS}
# By kind and path, the fields outside a pod's spec.
_OUTLINES = {
    "Pod": _OBJECT,
    "Node": _OBJECT | {"spec": "configSource externalID podCIDR podCIDRs providerID taints unschedulable"},
    "PodDisruptionBudget": _OBJECT | {"spec": "maxUnavailable minAvailable selector unhealthyPodEvictionPolicy"},
    **{kind.kind: _OBJECT | _WORKLOAD for kind in WORKLOADS},
}


def check_outline(manifest: Json) -> None:
    """A slip such as `replica:`, or a `nodeSelector` indented too little, would otherwise change the answer unseen."""
    for path, names in _OUTLINES.get(manifest["kind"], {}).items():
        part: Any = manifest
        for step in filter(None, path.split(".")):
            part = part.get(step) if isinstance(part, dict) else None
        if isinstance(part, dict):
            _refuse_unknown(part, names, path)


def refuse_unknown_fields(spec: Json) -> None:
    """For a manifest, where a slip such as `resource:` would otherwise make a pod that asks for nothing."""
    _refuse_unknown(spec, _SPEC_FIELDS, "spec")
    _refuse_unknown(spec.get("resources", {}), "requests limits claims", "spec.resources")
    for group in ("containers", "initContainers"):
        for index, container in enumerate(spec.get(group, ())):
            path = f"spec.{group}[{index}]"
            _refuse_unknown(container, _CONTAINER_FIELDS, path)
            _refuse_unknown(container.get("resources", {}), "requests limits claims", f"{path}.resources")


def _refuse_unknown(fields: Json, names: str, path: str) -> None:
    known = names.split()
    for field in fields:
        if field not in known:
            hint = nearest(field, known)
            raise ValueError(f"{path}{'.' * bool(path)}{field}: unknown field{hint if len(hint) < 60 else ''}")
