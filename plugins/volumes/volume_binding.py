from collections.abc import Iterator
from typing import Any

import numpy as np
from pydantic import Field

from plugins.volumes.assumed import AssumedBindings
from plugins.volumes.claiming import Claiming
from plugins.volumes.kinds import CAPACITY, CLAIM, CSI_DRIVER, CSI_NODE, STORAGE_CLASS, VOLUME
from plugins.volumes.matching import Matcher
from plugins.volumes.storage import Storage, not_found
from scheduler.framework import (
    SKIP,
    Arguments,
    Change,
    FilterPlugin,
    Handle,
    NodeView,
    Pod,
    PreBindPlugin,
    Rejection,
    ReservePlugin,
    Skip,
)

NO_VOLUME = "node(s) didn't find available persistent volumes to bind"


class VolumeBinding(FilterPlugin, ReservePlugin, PreBindPlugin):
    """Places a pod where its bound volumes are, and finds or orders volumes for its `WaitForFirstConsumer` claims.

    The pod is bound once its claims are. After `bindTimeoutSeconds` the requests are withdrawn and it is tried again.
    """

    class Args(Arguments):
        bind_timeout_seconds: int = Field(default=600, ge=0, lt=2**63)

    args: Args
    reports_every_reason = True
    wakes_on = Change.NODE_LABELS | Change.POD_REMOVED  # a pod in flight gives its volumes back
    watches = (CLAIM, VOLUME, STORAGE_CLASS, CSI_NODE, CSI_DRIVER, CAPACITY)

    def __init__(self, args: Any, handle: Handle) -> None:
        super().__init__(args, handle)
        self._storage = handle.shared(Storage)
        self._assumed = handle.shared(AssumedBindings)
        self._matcher = handle.shared(Matcher)
        self._claiming = handle.shared(Claiming)

    def pre_filter(self, pod: Pod, nodes: NodeView) -> Skip | Rejection | None:
        if not pod.volumes.claims:
            return SKIP
        return Rejection(True, problem) if (problem := self._problem(pod)) else None

    def filter(self, pod: Pod, nodes: NodeView) -> Iterator[Rejection]:
        if problem := self._problem(pod):
            yield Rejection(True, problem)
            return
        yield from self._judge_bound(pod, nodes)
        if claims := self._matcher.unbound_claims(pod):
            match = self._matcher.match(pod, claims, nodes)
            yield Rejection(match.no_volume, NO_VOLUME)
            yield Rejection(match.no_room, "node(s) did not have enough free storage")

    def reserve(self, pod: Pod, node_name: str) -> str | None:
        plans = self._matcher.plans(pod, node_name) if pod.volumes.claims else []
        for plan in plans or ():
            self._assumed.hold(pod, plan)
        return NO_VOLUME if plans is None else None

    def unreserve(self, pod: Pod, node_name: str) -> None:
        self._assumed.release(pod)

    async def pre_bind(self, pod: Pod, node_name: str) -> str | None:
        if not pod.volumes.claims:
            return None
        plans = list(self._assumed.plans_of(pod))
        if plans and (failure := await self._claiming.carry_out(plans, node_name, self.args.bind_timeout_seconds)):
            return failure
        # A claim that was replaced since Reserve has no plan, and its pod must not go ahead without a volume.
        if unbound := self._matcher.unbound_claims(pod):
            return f'persistentvolumeclaim "{unbound[0].key.name}" is not bound'
        return None

    def _problem(self, pod: Pod) -> str | None:
        """What is wrong with the pod's claims that no choice of node can mend."""
        immediate = False
        for key in pod.volumes.claims:
            claim, ephemeral = self._storage.claim(key), key in pod.volumes.ephemeral
            if claim is None and ephemeral:
                return f'waiting for ephemeral volume controller to create the persistentvolumeclaim "{key.name}"'
            if claim is None:
                return not_found("persistentvolumeclaim", key.name)
            if claim.lost:
                return (
                    f'persistentvolumeclaim "{key.name}" bound to non-existent persistentvolume "{claim.volume_name}"'
                )
            if claim.terminating:
                return f'persistentvolumeclaim "{key.name}" is being deleted'
            if ephemeral and claim.controller_uid != pod.uid:
                return f"PVC {key.namespace}/{key.name} was not created for pod {pod.key} (pod is not owner)"
            immediate |= not (claim.bound or self._storage.waits_for_consumer(claim))
        return "pod has unbound immediate PersistentVolumeClaims" if immediate else None

    def _judge_bound(self, pod: Pod, nodes: NodeView) -> Iterator[Rejection]:
        elsewhere = np.zeros(len(nodes), np.bool_)
        for claim in filter(None, map(self._storage.claim, pod.volumes.claims)):
            if not claim.bound:
                continue
            if (volume := self._storage.volumes.get(claim.volume_name)) is None:
                yield Rejection(~elsewhere, "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)")
                break
            elsewhere |= ~self._matcher.reaches(volume, nodes)
        yield Rejection(elsewhere, "node(s) didn't match PersistentVolume's node affinity")
