"""KubeSchedulerConfiguration v1, field by field."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainSerializer, field_validator, model_validator

from scheduler.framework import Closed, one_of, qualified_name

API_VERSION = "kubescheduler.config.k8s.io/v1"
KIND = "KubeSchedulerConfiguration"
DEFAULT_SCHEDULER_NAME = "berth"

_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = rf"(\d+(?:\.\d+)?)({'|'.join(_UNIT_SECONDS)})"


def _seconds(duration: Any) -> float:
    if not isinstance(duration, str) or not re.fullmatch(f"({_DURATION_PART})+", duration):
        raise ValueError(f"{duration!r} is not a duration such as 15s or 1m30s")
    return sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_DURATION_PART, duration))


def _duration(seconds: float) -> str:
    return f"{seconds:.9f}".rstrip("0").removesuffix(".") + "s"


Seconds = Annotated[float, BeforeValidator(_seconds), Field(gt=0), PlainSerializer(_duration)]
Percentage = Annotated[int, Field(ge=0, le=100)]


class PluginEntry(Closed):
    name: str
    weight: int = Field(default=0, ge=0, lt=2**31)


class PluginSet(Closed):
    enabled: tuple[PluginEntry, ...] = ()
    disabled: tuple[PluginEntry, ...] = ()


class Plugins(Closed):
    multi_point: PluginSet = PluginSet()
    pre_enqueue: PluginSet = PluginSet()
    queue_sort: PluginSet = PluginSet()
    gang: PluginSet = PluginSet()
    pre_filter: PluginSet = PluginSet()
    filter: PluginSet = PluginSet()
    post_filter: PluginSet = PluginSet()
    pre_score: PluginSet = PluginSet()
    score: PluginSet = PluginSet()
    reserve: PluginSet = PluginSet()
    permit: PluginSet = PluginSet()
    pre_bind: PluginSet = PluginSet()
    bind: PluginSet = PluginSet()
    post_bind: PluginSet = PluginSet()


class PluginConfig(Closed):
    name: str
    args: dict[str, Any] = Field(default_factory=dict)


class ProfileSettings(Closed):
    # It is also each Event's reportingController, which the API server checks.
    scheduler_name: Annotated[str, AfterValidator(qualified_name)] = DEFAULT_SCHEDULER_NAME
    plugins: Plugins = Plugins()
    plugin_config: tuple[PluginConfig, ...] = ()
    percentage_of_nodes_to_score: Percentage = 0


class ClientConnection(Closed):
    kubeconfig: str = ""
    qps: float = Field(default=0, allow_inf_nan=False)
    burst: int = Field(default=0, ge=0)
    content_type: str = ""
    accept_content_types: str = ""


class LeaderElection(Closed):
    leader_elect: bool = True
    lease_duration: Seconds = 15
    renew_deadline: Seconds = 10
    retry_period: Seconds = 2
    resource_lock: Annotated[str, one_of("leases")] = "leases"
    resource_name: str = Field(default="berth", pattern=r"^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$", max_length=253)
    resource_namespace: str = Field(default="kube-system", pattern=r"^[a-z0-9]([-a-z0-9]*[a-z0-9])?$", max_length=63)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        if self.leader_elect and not self.retry_period < self.renew_deadline < self.lease_duration:
            raise ValueError("retryPeriod must be shorter than renewDeadline, and that shorter than leaseDuration")
        return self


class Settings(Closed):
    api_version: Annotated[str, one_of(API_VERSION)]
    kind: Annotated[str, one_of(KIND)]
    profiles: tuple[ProfileSettings, ...] = ()
    client_connection: ClientConnection = ClientConnection()
    leader_election: LeaderElection = LeaderElection()
    pod_initial_backoff_seconds: int = Field(default=1, gt=0, lt=2**31)
    pod_max_backoff_seconds: int = Field(default=10, gt=0, lt=2**31)
    extenders: tuple[Any, ...] = ()
    # Accepted so that kube-scheduler's files load. None has an effect.
    percentage_of_nodes_to_score: Percentage = 0
    parallelism: int = Field(default=16, gt=0)
    enable_profiling: bool = False
    enable_contention_profiling: bool = False
    delay_cache_until_active: bool = False

    @field_validator("extenders")
    @classmethod
    def _refuse_extenders(cls, extenders: tuple[Any, ...]) -> tuple[Any, ...]:
        if extenders:
            raise ValueError("extenders are not supported, and ignoring them would change where pods go")
        return extenders

    @model_validator(mode="after")
    def _check_across_fields(self) -> Self:
        if self.pod_max_backoff_seconds < self.pod_initial_backoff_seconds:
            raise ValueError("podMaxBackoffSeconds: must be at least podInitialBackoffSeconds")
        names = [profile.scheduler_name for profile in self.profiles]
        for index, name in enumerate(names):
            if name in names[:index]:
                raise ValueError(f"profiles[{index}].schedulerName: another profile is named {name!r}")
        election = self.leader_election
        lease = f"{election.resource_namespace}/{election.resource_name}"
        if election.leader_elect and lease == "kube-system/kube-scheduler" and "default-scheduler" not in names:
            raise ValueError(
                f"leaderElection.resourceName: taking the Lease {lease} would stop the cluster's own scheduler; "
                "remove the field, or name another Lease"
            )
        return self
