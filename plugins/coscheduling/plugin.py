from collections.abc import Callable, Sequence

import numpy as np
from pydantic import Field

from plugins.coscheduling.groups import ENDED, LABEL, POD_GROUP, SUCCEEDED, Groups
from plugins.coscheduling.status import Statuses
from scheduler.framework import (
    Arguments,
    Change,
    GangPlugin,
    GangTerms,
    Handle,
    NodeView,
    ObjectKey,
    Pod,
    Requested,
    format_amount,
)


class Coscheduling(GangPlugin):
    """Places at least `minMember` of the pods that name a PodGroup in their label, or none of them."""

    class Args(Arguments):
        # For a PodGroup without `scheduleTimeoutSeconds`.
        permit_waiting_time_seconds: int = Field(default=60, ge=0, lt=2**31)
        # scheduler-plugins pauses a group that failed. Berth tries it again when something has changed.
        pod_group_backoff_seconds: int = Field(default=0, ge=0)

    args: Args
    label = LABEL
    # These are for a gang that waits for its `minResources`.
    wakes_on = Change.NODE_ALLOCATABLE | Change.NODE_TAINTS | Change.POD_REMOVED | Change.POD_REQUESTS
    watches = (POD_GROUP, ENDED)

    def __init__(self, args: Args, handle: Handle) -> None:
        super().__init__(args, handle)
        self._groups, self._statuses = handle.shared(Groups), handle.shared(Statuses)

    def terms(self, gang: ObjectKey) -> GangTerms | str:
        group = self._groups.all.get(gang)
        if group is None:
            return f"PodGroup {'/'.join(gang)} not found"
        if group.problem:
            return f"PodGroup {'/'.join(gang)} can't be read: {group.problem}"
        seconds = self.args.permit_waiting_time_seconds if group.timeout_seconds is None else group.timeout_seconds
        succeeded = self._groups.ended(gang, SUCCEEDED).keys()
        return GangTerms(max(group.min_member, 1), seconds, succeeded, group.min_resources)

    def subscribe(self, on_change: Callable[[ObjectKey], None]) -> None:
        self._groups.subscribe(on_change)

    def veto(self, gang: ObjectKey, members: Sequence[Pod], nodes: NodeView) -> str | None:
        """`minResources` can cover pods that don't exist yet, such as the executors that a Spark driver will make."""
        open_nodes = nodes.where(~nodes.cordoned)
        for resource, wanted in sorted(self._groups.all[gang].min_resources.items()):
            requested = Requested(resource)
            free = np.maximum(open_nodes.allocatable(resource) - open_nodes.count(requested), 0).sum(dtype=np.float64)
            room = int(free) + sum(map(requested.weigh, members))
            if room < wanted:
                have, want = (format_amount(resource, amount) for amount in (room, wanted))
                return f"gang has room for {have} of the {want} in its minResources: Insufficient {resource}"
        return None

    async def publish(self, gang: ObjectKey, members: Sequence[Pod]) -> None:
        await self._statuses.write(gang, members)
