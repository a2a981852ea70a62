"""How full each node would be with the pod on it, for the plugins that score by resources."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from scheduler.framework import CPU, EPHEMERAL_STORAGE, MEMORY, Closed, Mask, NodeView, Pod, Requested

Floats = NDArray[np.float64]


class ResourceWeight(Closed):
    name: str = Field(min_length=1)
    weight: int = Field(default=1, ge=0, le=100)


CPU_AND_MEMORY = (ResourceWeight(name=CPU), ResourceWeight(name=MEMORY))


class Usage(NamedTuple):
    """Amounts are whole numbers held as floats, which divide several times faster."""

    weight: int
    offered: Mask | None  # None where every node offers the resource
    allocatable: Floats  # 1 where the node offers none
    requested: Floats  # at most `allocatable`


def usages(pod: Pod, nodes: NodeView, resources: Iterable[ResourceWeight], *, padded: bool) -> Iterator[Usage]:
    """Leaves out extended resources and huge pages that the pod doesn't ask for."""
    for resource in resources:
        name = resource.name
        pads = padded and name in (CPU, MEMORY)
        asked = (pod.requests.padded_incoming if padded else pod.requests.actual).get(name, 0)
        if asked or name in (CPU, MEMORY, EPHEMERAL_STORAGE):
            allocatable = nodes.allocatable(name).astype(np.float64)
            offered = None
            if not allocatable.min():
                offered = allocatable > 0
                allocatable[~offered] = 1
            requested = np.add(nodes.count(Requested(name, padded=pads)), asked, dtype=np.float64)
            yield Usage(resource.weight or 1, offered, allocatable, np.minimum(requested, allocatable, out=requested))
