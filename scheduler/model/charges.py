"""What a pod adds to its node's books. The cache sums each charge per node and knows nothing of its meaning."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

from scheduler.model.resources import PODS, Requests

Charges = Mapping[Hashable, int]

ALL_ADDRESSES = "0.0.0.0"


class Padded(NamedTuple):
    """The charge for a resource with scoring's defaults in it. The plain request is charged under its bare name."""

    resource: str


class HostPort(NamedTuple):
    protocol: str
    port: int
    address: str | None  # None stands for the port on whichever address

    def rivals(self) -> list["HostPort"]:
        """The charges that stand in this port's way."""
        if self.address == ALL_ADDRESSES:
            return [self._replace(address=None)]
        return [self, self._replace(address=ALL_ADDRESSES)]


def charges_of(requests: Requests, ports: Iterable[HostPort], held: Iterable[Hashable]) -> Charges:
    charges: Counter[Hashable] = Counter(held)
    for port in ports:
        charges.update([port, port._replace(address=None)])
    padded = {Padded(name): amount for name, amount in requests.padded_resident.items()}
    return {**charges, **requests.actual, **padded, PODS: 1}  # type: ignore[dict-item]
