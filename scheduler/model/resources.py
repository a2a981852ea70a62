"""Quantities, and what a pod asks of its node.

Amounts are integers: millicores for CPU, whole units (rounded up) for everything else.
"""

import math
from collections import Counter
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, Any, NamedTuple

from kubernetes.utils import parse_quantity
from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from scheduler.model.schema import LENIENT, Value

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
EPHEMERAL_STORAGE = "ephemeral-storage"

# Requests stop here and allocatable amounts just below, so an absurd request fits nowhere.
# Amounts up to this are exact as floats, and a node's sum of them stays inside int64.
MAX_AMOUNT = 2**53

# What scoring assumes of a container that asks for nothing, in thousandths.
_ASSUMED = {CPU: 100, MEMORY: 200 * 2**20 * 1000}


@lru_cache(maxsize=4096)
def _thousandths(quantity: str) -> int:
    amount: Decimal = parse_quantity(quantity)
    if amount < 0:
        raise ValueError(quantity)
    return math.ceil(min(amount, Decimal(MAX_AMOUNT)) * 1000)


def _validate_quantity(quantity: Any, info: ValidationInfo) -> int:
    try:
        return _thousandths(str(quantity))
    except (ValueError, ArithmeticError):
        if info.context is LENIENT:
            return 0
        raise ValueError(f"{quantity!r} is not a quantity such as 500m or 2Gi") from None


def _as_quantity(thousandths: int) -> str:
    return f"{thousandths}m" if thousandths % 1000 else str(thousandths // 1000)


# In thousandths of a unit, because Kubernetes adds containers up before it rounds.
Quantity = Annotated[int, PlainValidator(_validate_quantity), PlainSerializer(_as_quantity)]


def amounts(thousandths: Mapping[str, int], limit: int = MAX_AMOUNT) -> dict[str, int]:
    return {
        name: min(amount if name == CPU else -(-amount // 1000), limit)
        for name, amount in thousandths.items()
        if amount
    }


def format_amount(resource: str, amount: int, *, exact: bool = True) -> str:
    """As a quantity. Unless it must be `exact`, a large one is rounded to a tenth of its unit."""
    if resource == CPU:
        if amount % 1000 and (exact or amount < 1000):
            return f"{amount}m"
        return f"{amount / 1000:.1f}".removesuffix(".0")
    if resource in (MEMORY, EPHEMERAL_STORAGE) or resource.startswith("hugepages-"):
        for suffix, unit in (("Pi", 2**50), ("Ti", 2**40), ("Gi", 2**30), ("Mi", 2**20), ("Ki", 2**10)):
            if amount >= unit and not (exact and amount % unit):
                return f"{amount / unit:.1f}".removesuffix(".0") + suffix
    return str(amount)


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


class Requests(NamedTuple):
    actual: Mapping[str, int]
    # As NodeResourcesFit scores them: with default CPU and memory for each container that names none, so that such
    # pods spread too. kube-scheduler leaves out a newcomer's pod-level requests, and counts them once it is bound.
    padded_incoming: Mapping[str, int]
    padded_resident: Mapping[str, int]


class Resources(Value):
    requests: dict[str, Quantity] = {}


class ContainerRequests(Value):
    name: str = ""
    resources: Resources = Resources()
    restart_policy: str = ""


class ContainerStatus(Value):
    name: str = ""
    resources: Resources | None = None
    allocated_resources: dict[str, Quantity] = {}


class PodResources(Value):
    """The parts of a pod's spec and status that decide its requests."""

    containers: tuple[ContainerRequests, ...] = ()
    init_containers: tuple[ContainerRequests, ...] = ()
    resources: Resources = Resources()
    overhead: dict[str, Quantity] = {}
    container_statuses: tuple[ContainerStatus, ...] = ()
    resize_infeasible: bool = False

    def requests(self) -> Requests:
        pod_level = self.resources.requests
        actual = self._total({}, pod_level)
        incoming = resident = self._total(_ASSUMED, {})
        if pod_level:
            resident = self._total({name: amount for name, amount in _ASSUMED.items() if name not in actual}, pod_level)
        return Requests(amounts(actual), amounts(incoming), amounts({name: resident.get(name, 0) for name in _ASSUMED}))

    def _total(self, defaults: Mapping[str, int], pod_level: dict[str, int]) -> dict[str, int]:
        # Sidecars run from their start to the pod's end; an init container runs beside the sidecars before it.
        running: Counter[str] = Counter()
        starting: dict[str, int] = {}
        for container in self.init_containers:
            if container.restart_policy == "Always":
                running.update({**defaults, **self._held_by(container)})
            else:
                step = running.copy()
                step.update({**defaults, **container.resources.requests})
                starting = _largest(starting, step)
        for container in self.containers:
            running.update({**defaults, **self._held_by(container)})
        total = _largest(running, starting) | pod_level
        return total | {name: total.get(name, 0) + amount for name, amount in self.overhead.items()}

    def _held_by(self, container: ContainerRequests) -> Mapping[str, int]:
        """During a resize a container holds the most of what it wants, was granted and has."""
        for status in self.container_statuses:
            if status.name == container.name and status.resources is not None:
                wanted = {} if self.resize_infeasible else container.resources.requests
                return _largest(wanted, _largest(status.resources.requests, status.allocated_resources))
        return container.resources.requests


def _largest(first: Mapping[str, int], second: Mapping[str, int]) -> dict[str, int]:
    return {**first, **{name: max(amount, first.get(name, 0)) for name, amount in second.items()}}
