"""`berth explain`, from objects to an explanation. The verdict is the engine's; the rest says how it came about."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from scheduler.cache.view import nominees_ahead_of
from scheduler.config.documents import InputError
from scheduler.config.load import Config
from scheduler.core.filtering import Objection, Objections, Verdict
from scheduler.core.profile import PluginError, Profile
from scheduler.core.scoring import score_nodes
from scheduler.framework import POD, GangPlugin, Node, NodeView, ObjectKey, Pod, Requested, nearest
from scheduler.offline.inventory import Inventory
from scheduler.offline.results import Explanation, Miss, NodeGroup, Reason, ScoredNode
from scheduler.offline.simulate import victims_of
from scheduler.offline.simulation import Simulation
from scheduler.offline.snapshot import Member, Snapshot
from scheduler.offline.subjects import Subject
from scheduler.offline.trials import Trials
from scheduler.offline.workloads import Controllers

FITS, PREEMPTS, PENDING = "Fits", "Preempts", "Pending"


def explain(
    inventory: Inventory,
    config: Config,
    subject: Subject | ObjectKey,
    *,
    seed: int,
    top: int,
    now: float | None = None,
) -> Explanation:
    """Pods that only manifests describe are scheduled first, as they would have been by the time that anyone asks."""
    snapshot = Snapshot(inventory, now)
    if inventory.sources:  # a cluster's own controllers have done their part
        Controllers(snapshot).apply()
    member = subject.first(snapshot) if isinstance(subject, Subject) else _find(snapshot, subject)
    label = _gang_label(config)
    if isinstance(subject, Subject):
        snapshot.pods.pop(member.key, None)
        for other in subject.others(snapshot) if label in member.pod.labels else ():
            snapshot.add(other)
    group = [member, *_gang_of(snapshot, member, label)]
    chosen = {each.pod.uid for each in group}

    def schedules(pod: Pod) -> bool:
        known = snapshot.pods.get((pod.namespace, pod.name))
        return pod.uid in chosen or known is None or not known.served or known.pod.uid != pod.uid

    with Simulation(config, snapshot, seed=seed, schedules=schedules) as simulation:
        if any(not (each.served or each.pod.node_name) for each in snapshot.pods.values()):
            simulation.run()
        group = _take_out(simulation, group)
        try:
            explanation = _explain(simulation, group, top)
        except PluginError as error:
            raise InputError(f"pod {member.pod.key}: {error}") from None
        explanation.bound_to = member.pod.node_name
        explanation.notes = [*snapshot.notes, *simulation.storage.notes, *_scheduler_note(simulation, member)]
        return explanation


def _find(snapshot: Snapshot, key: ObjectKey) -> Member:
    if member := snapshot.pods.get(key):
        if member.pod.terminating and not member.pod.node_name:
            raise InputError(f"pod {member.pod.key} is being deleted, so no scheduler will place it")
        return member
    namespace, name = key
    if key in snapshot.inventory[POD]:
        raise InputError(f"pod {namespace}/{name} has finished, so there is nothing to schedule")
    if owned := [each for each in snapshot.pods.values() if each.workload == f"{namespace}/{name}"]:
        pod = min(owned, key=lambda each: bool(each.pod.node_name)).pod
        raise InputError(f"{namespace}/{name} is a workload: name one of its pods, such as {pod.key}")
    if elsewhere := [other for other, same in snapshot.pods if same == name]:
        hint = f"; there is one in {elsewhere[0]}: add -n {elsewhere[0]}"
    else:
        hint = nearest(name, [other for same, other in snapshot.pods if same == namespace][:5000])
    raise InputError(f"there is no pod {name!r} in namespace {namespace}{hint if len(hint) < 200 else ''}")


def _gang_label(config: Config) -> str:
    """Pods that share it are scheduled as one, so the engine has to be given them all."""
    plugins = (plan.plugins[name][0] for plan in config.profiles for name in plan.points["gang"])
    return next((plugin.label for plugin in plugins if issubclass(plugin, GangPlugin)), "")


def _gang_of(snapshot: Snapshot, member: Member, label: str) -> list[Member]:
    pod = member.pod
    if label not in pod.labels:
        return []
    return [
        each
        for each in snapshot.pods.values()
        if (each.pod.namespace, each.pod.labels.get(label)) == (pod.namespace, pod.labels[label])
        and not (each.pod.node_name or each.pod.terminating or each is member)
    ]


def _take_out(simulation: Simulation, group: Sequence[Member]) -> list[Member]:
    """Leaves the engine with nothing to do, and answers with the pods as they would be if they were pending."""
    world = simulation.world
    for member in [*group, *simulation.pending()]:
        world.remove_pod(member.pod.uid)
    simulation.cluster.start_afresh()
    simulation.budgets.publish(world)
    return [each.with_pod(each.pod._replace(node_name="", deletion_deadline="", ready=False)) for each in group]


def _explain(simulation: Simulation, group: Sequence[Member], top: int) -> Explanation:
    pod = group[0].pod
    profile, nodes = simulation.profile_of(pod), simulation.engine.nodes
    # Claims that come with a new pod have to exist for the filters to see them.
    with simulation.world.trial():
        simulation.cluster.submit(group[0])
        nominees = nominees_ahead_of(simulation.engine.state.cluster, pod)
        verdict = Verdict(profile, pod, nodes, nominees)
        feasible_count, best = len(verdict.feasible), _best_nodes(profile, pod, verdict.feasible)
        objections = _by_node(Objections(profile, pod, nodes, nominees))
        ranked = _nearest_first(pod, nodes, objections)
        misses = [Miss(nodes[row].name, _reasons(objections[row])) for row in ranked[:top]]
        groups, summary = _groups(nodes, objections), verdict.message()
        candidates: list[Node] = [nodes[row] for row in ranked] + list(verdict.feasible)

    with simulation.world.trial():
        node_name, message = _schedule(simulation, group)
        victims = victims_of(simulation)
        simulation.cluster.start_afresh()
    simulation.budgets.publish(simulation.world)
    fits = bool(node_name) and not victims
    best.sort(key=lambda each: (-each.total, each.node != node_name, each.node))
    return Explanation(
        pod=pod.key,
        profile=profile.name,
        requests=dict(pod.requests.actual),
        priority=pod.priority,
        bound_to="",
        reported=pod.condition.message if pod.condition else "",
        verdict=FITS if fits else PREEMPTS if node_name else PENDING,
        node=node_name,
        message="" if fits else message or summary,
        node_count=len(nodes),
        feasible_count=feasible_count,
        best_nodes=best[:top],
        groups=groups,
        nearest_misses=misses,
        suggestions=[] if fits or pod.unsupported else list(Trials(simulation, group).suggestions(candidates)),
        victims=victims,
        notes=[],
    )


def _schedule(simulation: Simulation, group: Sequence[Member]) -> tuple[str, str]:
    """The node that the engine binds the pod to, or else why it doesn't."""
    pod, world = group[0].pod, simulation.world
    for member in group:
        simulation.cluster.submit(member)
    simulation.run(until=lambda: bool(world.pods[pod.uid].pod.node_name))
    node_name = world.pods[pod.uid].pod.node_name
    return node_name, "" if node_name else simulation.condition_of(pod).message


def _best_nodes(profile: Profile, pod: Pod, feasible: NodeView) -> list[ScoredNode]:
    if not len(feasible):
        return []
    scores = score_nodes(profile, pod, feasible)
    columns = {plugin: np.broadcast_to(each, len(feasible)).tolist() for plugin, each in scores.items()}
    rows = (
        (node.name, {plugin: each[index] for plugin, each in columns.items()}) for index, node in enumerate(feasible)
    )
    return [ScoredNode(name, sum(own.values()), own) for name, own in rows]


def _by_node(objections: Objections) -> dict[int, dict[str, list[Objection]]]:
    by_node: dict[int, dict[str, list[Objection]]] = defaultdict(lambda: defaultdict(list))
    for objection in objections:
        by_node[objection.row][objection.reason].append(objection)
    return by_node


def _reasons(objections: dict[str, list[Objection]]) -> list[Reason]:
    return [
        Reason(same[0].plugin, reason, "; ".join(dict.fromkeys(each.detail() for each in same if each.detail)))
        for reason, same in objections.items()
    ]


def _groups(nodes: NodeView, objections: dict[int, dict[str, list[Objection]]]) -> list[NodeGroup]:
    groups: dict[frozenset[str], NodeGroup] = {}
    for row, reasons in objections.items():
        groups.setdefault(frozenset(reasons), NodeGroup(list(reasons), [])).nodes.append(nodes[row].name)
    for group in groups.values():
        group.nodes.sort()
    return sorted(groups.values(), key=lambda each: (-len(each.nodes), len(each.reasons), each.nodes))


def _nearest_first(pod: Pod, nodes: NodeView, objections: dict[int, dict[str, list[Objection]]]) -> list[int]:
    """By the number of reasons, and then by the share of the requests that is missing. A pinned pod has its own."""
    missing = np.zeros(len(nodes))
    for resource, asked in pod.requests.actual.items():
        missing += np.maximum(asked - nodes.allocatable(resource) + nodes.count(Requested(resource)), 0) / asked
    named = pod.node_affinity.required.named_nodes() if pod.node_affinity.required else None
    rows = (row for row in objections if named is None or nodes[row].name in named)
    # Of two nodes with one reason each, the one that only lacks some room is where the pod was meant to go.
    return sorted(rows, key=lambda row: (len(objections[row]), missing[row] or 1, nodes[row].name))


def _scheduler_note(simulation: Simulation, member: Member) -> list[str]:
    name, profile = member.pod.scheduler_name, simulation.profile_of(member.pod).name
    if name in (profile, "default-scheduler"):
        return []
    return [
        f"The pod is for the scheduler {name!r}, which has to be running. It is judged here by the profile {profile}."
    ]
