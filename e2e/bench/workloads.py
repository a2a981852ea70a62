"""The workloads, as data. Objects are functions of an index, so that a workload can be built at any scale."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path

from e2e import builders as b
from e2e.builders import HOSTNAME, ZONE
from e2e.gangs.builders import LABEL, pod_group
from e2e.volumes import builders as v

ZONES = 3
POOLS = 2
SMALL = {"cpu": "100m", "memory": "256Mi"}
RUNNING_PER_SERVICE = 20
GANG_SIZE = 50
ATTACH_LIMIT = 39
DEPLOYMENT_SIZE = 50
# How the names start: of the measured pods, of those that arrive in their midst, and of those that fit nowhere.
BACKLOG, INTRUDER, STUCK = "pending-", "intruder-", "stuck-"
REPLICA_SET = f"{BACKLOG}web"
EXAMPLE_PLUGINS = Path(__file__).parents[2] / "docs" / "examples" / "plugins"


@dataclass(frozen=True)
class Size:
    nodes: int
    running: int
    pending: int
    # Pods that fit nowhere. With any, nodes and running pods churn while the measured pods arrive.
    stuck: int = 0


class Arrival(Enum):
    """Where the measured pods come from."""

    # There before the contender starts.
    BACKLOG = auto()
    DEPLOYMENTS = auto()
    # Once it has started and come to rest.
    SINGLY = auto()
    BURST = auto()
    REPLICA_SET = auto()

    @property
    def is_live(self):
        return self not in (Arrival.BACKLOG, Arrival.DEPLOYMENTS)


def node_name(index):
    return f"node-{index:05}"


def _node(index):
    labels = {ZONE: f"zone-{index % ZONES}", "pool": f"pool-{index % POOLS}"}
    return b.node(node_name(index), cpu="16", memory="64Gi", labels=labels)


def _round_robin(index, size):
    return index % size.nodes


@dataclass(frozen=True)
class Workload:
    size: Size
    # (index, size) to `builders.pod` arguments. Running pods come first, and the backlog continues their indexes.
    pod: Callable
    # (index, size) to the index of a running pod's node. The audit holds running pods to their rules too.
    home: Callable = _round_robin
    node: Callable = _node
    # size to whatever must exist before the pods, such as priority classes, volumes and claims.
    prerequisites: Callable = lambda size: ()
    # Whether the prerequisites are PodGroups, which need their CRD.
    has_gangs: bool = False
    # How many running pods each pending one has to evict. Any other total makes Berth's run invalid.
    victims_per_pod: int = 0
    arrival: Arrival = Arrival.BACKLOG
    # `builders.pod` arguments of pods that keep arriving while the backlog drains. If they preempt, the workload is run
    # twice, the other time without them.
    intruder: dict | None = None
    intruder_limit: float = math.inf
    # Added to each of the contender's API calls.
    latency_millis: int = 0
    # Whether Berth's cycle is timed alone, with no I/O.
    decisions_only: bool = False
    # The fields of a Result that the workload is about.
    compared: tuple = ("pods_per_second",)
    # Whether objects are dressed by `realism`, and nodes have heartbeats.
    realistic: bool = True
    berth_flags: tuple = ()
    berth_config: dict | None = None
    kube_scheduler_config: dict | None = None
    # For a backlog that may not all fit. Given each pod's node or None, it names the pods that no node has room for.
    left_without_room: Callable | None = None

    @property
    def preempts(self):
        return bool(self.victims_per_pod) or self.intruder == PREEMPTOR

    def scaled(self, *, nodes=None, pending=None):
        """Pods scale with the nodes, unless `pending` is given."""
        nodes = nodes or self.size.nodes
        counts = self.size.running, self.size.pending, self.size.stuck
        running, scaled_pending, stuck = (count * nodes // self.size.nodes for count in counts)
        return replace(self, size=Size(nodes, running, pending or max(scaled_pending, 2), stuck))

    def nodes(self):
        return map(self.node, range(self.size.nodes))

    def running_pods(self):
        for index in range(self.size.running):
            yield b.pod(
                f"running-{index:05}", node=node_name(self.home(index, self.size)), **self.pod(index, self.size)
            )

    def stuck_pods(self):
        for index in range(self.size.stuck):
            service = index // DEPLOYMENT_SIZE
            obstacle = OBSTACLES[service % len(OBSTACLES)](service)
            yield b.pod(f"{STUCK}{index:05}", labels={"app": f"stuck-{service}"}, **SMALL | obstacle)

    def pending_pods(self):
        for index in range(self.size.running, self.size.running + self.size.pending):
            yield b.pod(f"{BACKLOG}{index:05}", **self.pod(index, self.size))


# A service's number to what keeps its pods off every node.
OBSTACLES = [
    lambda service: {"cpu": str(17 + service)},
    lambda service: {"memory": f"{65 + service}Gi"},
    lambda service: {"resources": {"example.com/gpu": "1"}},
    lambda service: {"nodeSelector": {"pool": f"retired-{service}"}},
    lambda service: {"affinity": b.pod_affinity(b.pod_term({"app": f"absent-{service}"}, ZONE))},
]


def _alike(**pod_arguments):
    return lambda index, size: SMALL | pod_arguments


def _pinned(index, size):
    return SMALL | {"affinity": b.pinned_to(node_name(index % size.nodes))}


def _gang_member(index, size):
    return SMALL | {"labels": {LABEL: f"gang-{index // GANG_SIZE}"}}


def _pod_groups(size):
    for first in range(0, size.pending, GANG_SIZE):
        yield pod_group(f"gang-{first // GANG_SIZE}", min(GANG_SIZE, size.pending - first))


def _deployments(size):
    for first in range(0, size.pending, DEPLOYMENT_SIZE):
        yield b.deployment(f"{BACKLOG}{first:05}", replicas=min(DEPLOYMENT_SIZE, size.pending - first), **SMALL)


def _steady(nodes):
    return Workload(
        Size(nodes, 0, 1000),
        _alike(),
        prerequisites=lambda size: [b.deployment(REPLICA_SET, replicas=0, **SMALL) | {"kind": "ReplicaSet"}],
        arrival=Arrival.REPLICA_SET,
        compared=(*WAITS, "last_bind_seconds"),
    )


def _replica(index, size):
    return SMALL | {"labels": {"app": f"service-{index // 100}"}}


def _wrapped(node_index, size):
    """Wraps round without changing the node's zone or pool."""
    return node_index % (size.nodes - size.nodes % (ZONES * POOLS))


# (The step between the nodes of a service's running pods that keeps its rule, its labels to the rule)
SERVICE_RULES = [
    (1, lambda own: {}),
    (1, lambda own: {"topologySpreadConstraints": [b.spread(own, ZONE)]}),
    (1, lambda own: {"topologySpreadConstraints": [b.spread(own, ZONE), b.spread(own, HOSTNAME, hard=False)]}),
    (1, lambda own: {"affinity": b.pod_anti_affinity(b.pod_term(own, HOSTNAME))}),
    (1, lambda own: {"affinity": b.pod_anti_affinity(preferred=[(50, b.pod_term(own, HOSTNAME))])}),
    (1, lambda own: {"affinity": b.pod_affinity(preferred=[(20, b.pod_term(own, ZONE))])}),
    (ZONES, lambda own: {"affinity": b.pod_affinity(b.pod_term(own, ZONE))}),
    (POOLS, lambda own: {"nodeSelector": {"pool": "pool-0"}}),
]


def _service(index, size):
    """(service, replica, step, rule): consecutive pods belong to different services."""
    replica, service = divmod(index, max(size.running // RUNNING_PER_SERVICE, 1))
    return service, replica, *SERVICE_RULES[service % len(SERVICE_RULES)]


def _mixed_pod(index, size):
    service, _, _, rule = _service(index, size)
    labels = {"app": f"service-{service}"}
    return {"cpu": f"{50 + index % 451}m", "memory": f"{128 * 1024 + 16 * index}Ki", "labels": labels, **rule(labels)}


def _mixed_home(index, size):
    service, replica, step, _ = _service(index, size)
    return _wrapped(service * RUNNING_PER_SERVICE * POOLS + replica * step, size)


def _with_claim(index, size):
    return SMALL | {"volumes": b.claimed(f"data-{index:05}")}


def _storage(size):
    for index in range(size.nodes):
        yield v.csi_node(node_name(index), {v.DRIVER: ATTACH_LIMIT})
    for index in range(size.pending):
        yield from v.bound_pair(v.volume(f"data-{index:05}"))


PRIORITIES = {"low": 1, "ordinary": 2, "high": 3}
# With no grace period, the time measured is the scheduler's and not a simulated kubelet's.
VICTIM = {"cpu": "900m", "memory": "500Mi", "priorityClassName": "low", "terminationGracePeriodSeconds": 0}
PREEMPTOR = {"cpu": "3", "memory": "500Mi", "priorityClassName": "high"}


def _full_nodes(size, pending_pod, **fields):
    """Nodes of 4 CPUs, each with four victims."""
    return Workload(
        size,
        lambda index, size: VICTIM if index < size.running else pending_pod,
        node=lambda index: b.node(node_name(index), cpu="4", memory="32Gi"),
        prerequisites=lambda size: [b.priority_class(*each) for each in PRIORITIES.items()],
        **fields,
    )


WEB = {"app": "web"}
WAITS = ("median_wait_millis", "p99_wait_millis")
BASIC = Workload(Size(5000, 0, 5000), _alike())
WORKLOADS = {
    "basic": replace(BASIC, compared=("pods_per_second", "last_bind_seconds")),
    "basic-500": BASIC.scaled(nodes=500, pending=2000),
    "basic-100": BASIC.scaled(nodes=100, pending=2000),
    "distant": replace(BASIC, latency_millis=20),
    "deployments": replace(BASIC, prerequisites=_deployments, arrival=Arrival.DEPLOYMENTS),
    # This example is the slow kind: a function that is called for every node and every pod.
    "plugin": replace(BASIC, berth_flags=("--plugin", EXAMPLE_PLUGINS / "maintenance.py")),
    "plugin-declared": replace(BASIC, berth_flags=("--plugin", EXAMPLE_PLUGINS / "cheapest.py")),
    "pinned": Workload(Size(5000, 0, 5000), _pinned),
    "spreading": Workload(
        Size(5000, 5000, 5000), _alike(labels=WEB, topologySpreadConstraints=[b.spread(WEB, ZONE)]), home=_wrapped
    ),
    "anti": Workload(
        Size(5000, 1000, 2000), _alike(labels=WEB, affinity=b.pod_anti_affinity(b.pod_term(WEB, HOSTNAME)))
    ),
    "affinity": Workload(
        Size(5000, 5000, 2000),
        _alike(labels=WEB, affinity=b.pod_affinity(b.pod_term(WEB, ZONE))),
        home=lambda index, size: _wrapped(index * ZONES, size),
    ),
    "mixed": Workload(Size(5000, 10000, 3000), _mixed_pod, home=_mixed_home),
    "volumes": Workload(Size(5000, 0, 2000), _with_claim, prerequisites=_storage),
    "gangs": Workload(Size(5000, 0, 5000), _gang_member, prerequisites=_pod_groups, has_gangs=True),
    # Where every pod preempts, much of the work comes before the first bind.
    "preemption": _full_nodes(Size(1000, 4000, 1000), PREEMPTOR, victims_per_pod=3, compared=("last_bind_seconds",)),
    "amid-preemption": _full_nodes(
        Size(2000, 8000, 5000), SMALL | {"priorityClassName": "ordinary"}, intruder=PREEMPTOR
    ),
    "steady-500": _steady(500),
    "steady-100": _steady(100),
    "single": Workload(Size(5000, 0, 300), _alike(), arrival=Arrival.SINGLY, compared=WAITS),
    # With a limit, a longer drain doesn't have more chances of a bad worst case.
    "urgent": replace(
        BASIC,
        intruder=SMALL | {"priorityClassName": "system-cluster-critical"},
        intruder_limit=20,
        compared=("median_wait_millis", "worst_wait_millis"),
    ),
    "unschedulable": Workload(Size(5000, 0, 2000, stuck=5000), _alike(), arrival=Arrival.BURST),
    "memory": Workload(Size(5000, 50000, 500), _replica, compared=("peak_mebibytes",)),
    "decision": Workload(
        Size(5000, 0, 1000),
        _alike(),
        decisions_only=True,
        kube_scheduler_config=b.configuration(percentageOfNodesToScore=100),
        compared=("decision_cpu_millis",),
    ),
}
