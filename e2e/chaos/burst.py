"""A burst of pods that a test can stop halfway, and the audit that follows each fault.

There are more pods than room, so any pod that Berth loses count of leaves a node overcommitted or a pod stranded.
"""

from contextlib import contextmanager

from e2e import builders as b
from e2e.api import ALL_NAMESPACES
from e2e.audit import audit
from e2e.chaos.probes import metric, not_ready
from e2e.chaos.proxy import binds, hold
from e2e.simulator import condition
from e2e.waiting import wait_until

NODES, SLOTS_PER_NODE = 10, 8
BINDS_BEFORE_THE_FAULT = 10
OPEN, FULL = {"pool": "open"}, {"pool": "full"}


def open_node(name):
    return b.node(name, cpu=str(SLOTS_PER_NODE), labels=OPEN)


def plain_pod(name, **options):
    return b.pod(name, cpu="1", nodeSelector=OPEN, **options)


class Burst:
    """The open pool starts empty. The full pool has room for its urgent pods only through preemption."""

    def __init__(self, cluster, proxy):
        self._cluster = cluster
        self._proxy = proxy
        self._residents = []

    @contextmanager
    def halfway(self):
        """Inside, some binds have landed, some are held in the proxy, and other pods have yet to be decided."""
        add = self._cluster.add
        add(*(open_node(f"open-{i}") for i in range(NODES)), wait=False)
        add(*(b.node(f"full-{i}", labels=FULL) for i in range(3)), b.priority_class("urgent", 100), wait=False)
        self._residents = self._cluster.api.create_all(
            b.pod(f"resident-{i}", cpu="2", node=f"full-{i % 3}") for i in range(6)
        )
        with self._proxy.inject(binds, hold, after=BINDS_BEFORE_THE_FAULT) as self.held:
            self._cluster.api.create_all(self._pods())
            self.held.wait_hit(10)
            add(*(b.pod(f"urgent-{i}", cpu="2", nodeSelector=FULL, priorityClassName="urgent") for i in range(2)))
            yield

    @staticmethod
    def _pods():
        apart, even = {"app": "apart"}, {"app": "even"}
        for i in range(NODES * SLOTS_PER_NODE):
            yield plain_pod(f"plain-{i}")
            if i % 6 == 0:
                yield plain_pod(f"apart-{i}", labels=apart, affinity=b.pod_anti_affinity(b.pod_term(apart)))
            if i % 10 == 0:
                rule = b.spread(even, b.HOSTNAME)
                yield b.pod(f"even-{i}", labels=even, nodeSelector=FULL, topologySpreadConstraints=[rule])

    def check(self, berth, *, timeout=30):
        """Waits until Berth is at rest with a true cache, and audits the cluster."""
        __tracebackhide__ = True
        wait_until(lambda: self._loose_ends(berth), lambda ends: not ends, what="Berth to settle", timeout=timeout)
        assert audit(self._cluster.api, at_rest=True, before=self._residents) == []

    def _loose_ends(self, berth):
        berth.check_running()
        if reasons := not_ready(berth):
            return reasons
        pods = self._cluster.api.list("Pod", namespace=ALL_NAMESPACES)
        pending = [pod for pod in pods if "nodeName" not in pod["spec"]]
        if undecided := [pod["metadata"]["name"] for pod in pending if not _is_refused(pod)]:
            return undecided
        cached = metric(berth, "scheduler_cache_size", type="pods"), metric(berth, "scheduler_pending_pods")
        if cached != (real := (len(pods) - len(pending), len(pending))):
            return f"Berth counts {cached} bound and pending pods, and the API server {real}"
        return [problem for problem in audit(self._cluster.api, at_rest=True) if "is Pending" in problem]


def _is_refused(pod):
    return condition(pod, "PodScheduled").get("reason") == "Unschedulable" and pod["spec"]["priority"] == 0
