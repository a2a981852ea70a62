"""How full each node would be with the pod on it, for the plugins that score by resources."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from scheduler.framework import CPU, EPHEMERAL_STORAGE, MEMORY, Closed, Mask, NodeView, Pod, Requested

Floats = NDArray[np.float64]


class ResourceWeight(Closed):
    name: str = Field(min_length=1)
    weight: int = Field(default=1, ge=0, le=100)


CPU_AND_MEMORY = (ResourceWeight(name=CPU), ResourceWeight(name=MEMORY))
_PADDED = {name: Requested(name, padded=True) for name in (CPU, MEMORY)}


class Usage(NamedTuple):
    """Amounts are whole numbers held as floats, which divide several times faster.

    For a single node they are plain floats in place of arrays. After a placement that node's score is the only one
    to work out again, and NumPy takes far longer to start on an array than Python to finish.
    """

    weight: int
    offered: Mask | None  # None where every node offers the resource
    allocatable: Any  # 1 where the node offers none
    requested: Any  # at most `allocatable`


def usages(pod: Pod, nodes: NodeView, resources: Iterable[ResourceWeight], *, padded: bool) -> list[Usage]:
    """Leaves out extended resources and huge pages that the pod doesn't ask for."""
    requests, single, found = pod.requests.padded_incoming if padded else pod.requests.actual, len(nodes) == 1, []
    for resource in resources:
        name, weight = resource.name, resource.weight or 1
        asked = requests.get(name, 0)
        if not asked and name not in (CPU, MEMORY, EPHEMERAL_STORAGE):
            continue
        has, holds = (
            nodes.allocatable(name),
            nodes.count(_PADDED[name] if padded and name in _PADDED else Requested(name)),
        )
        if single and (amount := float(has.item())):
            found.append(Usage(weight, None, amount, min(float(holds.item()) + asked, amount)))
        elif not single:
            allocatable, offered = has.astype(np.float64), None
            if np.count_nonzero(has) < len(has):
                offered = has > 0
                allocatable[~offered] = 1
            requested = np.add(holds, asked, dtype=np.float64)
            found.append(Usage(weight, offered, allocatable, np.minimum(requested, allocatable, out=requested)))
    return found
