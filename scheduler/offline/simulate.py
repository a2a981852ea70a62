"""`berth simulate`, from objects to an outcome."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import count, islice

from scheduler.config.load import Config
from scheduler.framework import CPU, MEMORY, PODS, Requested
from scheduler.offline import what_ifs
from scheduler.offline.inventory import Inventory
from scheduler.offline.kinds import CLAIM, MAX_PODS
from scheduler.offline.results import BudgetUse, Fill, NodeLoad, Outcome, Pending, Placed, Run, Utilisation, Victim
from scheduler.offline.simulation import Simulation
from scheduler.offline.snapshot import Member, Snapshot
from scheduler.offline.subjects import Subject
from scheduler.offline.workloads import Controllers

# A batch's last copies are tried in vain, and each batch costs a wait for rest.
FILL_BATCH = 128


@dataclass(frozen=True)
class WhatIfs:
    add_nodes: Sequence[str] = ()
    drain: Sequence[str] = ()
    fill: Inventory | None = None


def simulate(
    inventory: Inventory,
    configs: Sequence[tuple[str, Config]],
    changes: WhatIfs,
    *,
    seed: int,
    now: float | None = None,
    on_start: Callable[[Simulation], None] = lambda _: None,
) -> Outcome:
    """`configs` has a name for each. `now` is for a cluster that was listed just now."""
    filler = Subject.only_one(changes.fill, inventory) if changes.fill else None
    snapshot = Snapshot(inventory, now)
    for request in changes.add_nodes:
        what_ifs.add_nodes(snapshot, request)
    Controllers(snapshot).apply()
    for request in changes.drain:
        what_ifs.drain(snapshot, request)
    copy = filler.maker(snapshot) if filler else None

    runs, notes = [], []
    for name, config in configs:
        with Simulation(config, snapshot, seed=seed) as simulation:
            on_start(simulation)
            simulation.settle()
            runs.append(_results(simulation, name, _fill(simulation, copy) if copy else None))
            notes += [*simulation.storage.notes, *_cautions(simulation)]
    return Outcome(all(run.fits for run in runs), seed, list(dict.fromkeys([*snapshot.notes, *notes])), runs)


def _fill(simulation: Simulation, copy: Callable[[int], Member]) -> Fill:
    """Copies take only the room that is free: they never preempt."""
    numbers, copies = count(1), list[Member]()
    while True:
        batch = [copy(number) for number in islice(numbers, min(FILL_BATCH, MAX_PODS - len(simulation.world.pods)))]
        copies += batch
        for member in batch:
            simulation.cluster.submit(member.with_pod(member.pod._replace(may_preempt=False, node_name="")))
        simulation.run()
        left = [member.pod for member in batch if member.pod.uid in simulation.engine.state.queue.entries]
        if left or not batch:
            break
    why = simulation.condition_of(left[0]).message if left else f"the limit of {MAX_PODS:,} pods"
    for pod in left:
        simulation.world.remove_pod(pod.uid)
    return Fill(copies[0].workload if copies else "", len(copies) - len(left), why.partition(" preemption: ")[0])


def _results(simulation: Simulation, config: str, fill: Fill | None) -> Run:
    record, pods = simulation.cluster.record, simulation.world.pods.values()
    pending = [
        Pending(each.pod.key, each.workload, *simulation.condition_of(each.pod), each.moved_from)
        for each in simulation.pending()
    ]
    nodes, overfilled = list(_loads(simulation)), _overfilled(simulation)
    return Run(
        config=config,
        fits=not (pending or overfilled),
        already_bound=len(pods) - len(record.placed) - len(pending),
        nodes_in_use=len(
            {each.pod.node_name for each in pods if not each.tied_to_node} & simulation.snapshot.nodes.keys()
        ),
        placed=[
            Placed(each.pod.key, each.workload, each.pod.node_name, each.moved_from) for each in record.placed.values()
        ],
        pending=pending,
        preempted=victims_of(simulation),
        overfilled=overfilled,
        fill=fill,
        utilisation=_utilisation(simulation.snapshot, nodes),
        nodes=nodes,
    )


def victims_of(simulation: Simulation) -> list[Victim]:
    record = simulation.cluster.record
    return [
        Victim(
            pod=each.victim.pod.key,
            workload=each.victim.workload,
            node=each.victim.pod.node_name,
            priority=each.victim.pod.priority,
            preempted_by=each.preemptor.key if each.preemptor else "",
            budgets=[BudgetUse("/".join(key), allowed) for key, allowed in each.budgets.items()],
            warnings=record.warnings.get(each.victim.pod.uid, []),
        )
        for each in record.evictions
    ]


def _loads(simulation: Simulation) -> Iterator[NodeLoad]:
    snapshot, view = simulation.snapshot, simulation.engine.nodes
    resources = sorted({name for node in view for name in node.allocatable}, key=_resource_order)
    requested = {name: view.count(Requested(name)).tolist() for name in resources}
    for row, node in enumerate(view):
        state = "added" * (node.name in snapshot.added_nodes) or "cordoned" * node.cordoned
        yield NodeLoad(
            name=node.name,
            state="drained" if node.name in snapshot.drained_nodes else state,
            labels=dict(node.labels),
            allocatable={name: node.allocatable[name] for name in resources if name in node.allocatable},
            requested={name: requested[name][row] for name in resources if name in node.allocatable},
        )


def _utilisation(snapshot: Snapshot, nodes: list[NodeLoad]) -> list[Utilisation]:
    staying = [node for node in nodes if node.state != "drained"]
    allocatable = _total(node.allocatable for node in staying)
    requested = _total(node.requested for node in staying)
    allocatable_before = _total(node.allocatable for node in nodes if node.name not in snapshot.added_nodes)
    before = [each.pod for each in snapshot.before if each.pod.node_name in snapshot.nodes]
    requested_before = _total(pod.requests.actual for pod in before) + Counter({PODS: len(before)})
    return [
        Utilisation(name, allocatable[name], requested[name], allocatable_before[name], requested_before[name])
        for name in sorted(allocatable_before, key=_resource_order)
    ]


def _total(amounts: Iterator[Mapping[str, int]]) -> Counter[str]:
    total: dict[str, int] = {}
    for each in amounts:
        for name, amount in each.items():
            total[name] = total.get(name, 0) + amount
    return Counter(total)


def _resource_order(name: str) -> tuple[int, str]:
    return {CPU: 0, MEMORY: 1, PODS: 3}.get(name, 2), name


def _cautions(simulation: Simulation) -> Iterator[str]:
    """Where the answer may not be what the cluster would do."""
    snapshot, pods = simulation.snapshot, simulation.world.pods.values()
    if strays := [each.pod.key for each in pods if each.pod.node_name and each.pod.node_name not in snapshot.nodes]:
        yield f"Bound to nodes that the input doesn't have, and left out: {_some(strays)}."
    if overfull := _overfilled(simulation):
        yield f"Manifests with a nodeName ask for more than these nodes have, so pods would fail: {_some(overfull)}."
    if not snapshot.inventory[CLAIM] and any(each.pod.volumes.claims for each in snapshot.before):
        yield "Pods use claims, and the input has none. Add pvc, pv, storageclass and csinode to the dump."
    if bare := [each.pod.key for each in pods if each.moved_from and not each.workload]:
        yield f"Evicted and scheduled again here, but no controller would re-create: {_some(bare)}."
    drained = (each.pod for each in pods if each.moved_from in snapshot.drained_nodes)
    if rigid := sorted({key for pod in drained for key in simulation.budgets.over(pod)} & simulation.budgets.rigid):
        yield f"The drain would wait forever on budgets that allow no disruption: {_some(list(map('/'.join, rigid)))}."


def _overfilled(simulation: Simulation) -> list[str]:
    """The nodes where the kubelet would refuse a pod that a manifest puts there with `nodeName`."""
    named: dict[str, set[str]] = defaultdict(set)  # by resource
    for member in simulation.snapshot.pods.values():
        if member.pod.node_name and not member.served and member.pod.uid in simulation.world.pods:
            for resource in (PODS, *member.pod.requests.actual):
                named[resource].add(member.pod.node_name)
    views = {resource: simulation.engine.nodes.named(names) for resource, names in named.items()}
    return sorted({node.name for resource, nodes in views.items() for node in nodes.where(nodes.lacks(resource, 0))})


def _some(names: list[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
