"""Living beside other schedulers, which place pods on the same nodes and don't see Berth's decisions."""

import asyncio
from collections.abc import Collection

import structlog
from prometheus_client import Counter

from scheduler.core.engine import Engine
from scheduler.framework import PODS, NodeView, Pod, Requested

HOLD_SECONDS = 5

log = structlog.get_logger()


class PinnedPods:
    """Briefly holds room for another scheduler's pending pod that can go to one node only, as a DaemonSet's can.

    The room is held as for a nominee, so against pods of the same or a lower priority.
    """

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._held: dict[str, Pod] = {}

    def holding_room(self, pod: Pod) -> Pod:
        """The pending pod as the core should see it."""
        if pod.scheduler_name in self._engine.scheduler_names:
            return pod
        names = pod.node_affinity.required and pod.node_affinity.required.named_nodes()
        if not names or len(names) > 1:
            return pod
        if pod.uid not in self._held:
            # Room held for a pod that won't come could have Berth evict another in vain.
            if pod.condition or pod.gates or _shortages(pod, self._engine.nodes.named(names)):
                return pod
            asyncio.get_running_loop().call_later(HOLD_SECONDS, self._let_go, pod.uid)
        self._held[pod.uid] = pod
        return pod._replace(nominated_node=pod.nominated_node or min(names))

    def _let_go(self, uid: str) -> None:
        pod = self._held.pop(uid)
        if self._engine.nominee(uid):
            self._engine.state.set_pending(pod)


class Collisions:
    """Counts other schedulers' pods that are bound into room that one of Berth's has."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._count = Counter(
            "berth_collisions_total",
            "Other schedulers' pods that overcommitted a node which has pods of Berth's.",
            registry=engine.registry,
        )

    def check(self, pod: Pod) -> None:
        """To be called before another scheduler's bound pod enters the cache."""
        engine = self._engine
        if not engine.may_schedule.is_set() or engine.resident(pod.uid):
            return
        node = engine.nodes.named([pod.node_name])
        if not _shortages(pod, node):
            return
        # A decision whose bind has not been sent will give way.
        assumed, others = engine.state.assumed, node.pods_on(0)
        unsent = [each for each in others if each.uid in assumed and not assumed[each.uid].sent]
        ours = [each for each in others if each.scheduler_name in engine.scheduler_names]
        if len(ours) > len(unsent) and (resources := _shortages(pod, node, unsent)):
            self._count.inc()
            log.warning("Another scheduler took the same room", pod=pod.key, node=pod.node_name, resources=resources)


def _shortages(pod: Pod, node: NodeView, leaving: Collection[Pod] = ()) -> list[str]:
    """The resources that the view's one node lacks for the pod. A node that isn't known lacks none."""
    if not len(node):
        return []
    return [
        resource
        for resource, asked in {**pod.requests.actual, PODS: 1}.items()
        if asked > 0
        and int(node.count(Requested(resource))[0]) + asked - sum(each.charges.get(resource, 0) for each in leaving)
        > int(node.allocatable(resource)[0])
    ]
