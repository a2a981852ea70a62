"""Tries changes on a simulation, and keeps those after which the engine binds the pod without evicting anyone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from scheduler.cache.view import nominees_ahead_of
from scheduler.core.filtering import Verdict
from scheduler.core.profile import PluginError
from scheduler.framework import Node, NodeView, Pod
from scheduler.model.kinds import NODE
from scheduler.model.pod import parse_pod
from scheduler.offline import remedies, what_ifs
from scheduler.offline.kinds import merged
from scheduler.offline.results import Suggestion
from scheduler.offline.simulation import Simulation
from scheduler.offline.snapshot import Member

# Bounds on the search, so that an answer takes seconds on any cluster.
MAX_NODES_CHANGED = 20
MAX_NODE_SHAPES = 20
MAX_DELETIONS = 300
# Nobody is advised to delete a pod that the cluster itself needs.
SYSTEM_PRIORITY = 2_000_000_000


class Trials:
    """`group` is the pod, and then any others that have to be scheduled with it. None of them is in the world yet."""

    def __init__(self, simulation: Simulation, group: Sequence[Member]) -> None:
        self._simulation = simulation
        self._world = simulation.world
        self._group = group
        self._member = group[0]
        self._uids = {each.pod.key: uid for uid, each in self._world.pods.items()}
        self._models: dict[str, str] = {}  # for the name of a new node, the one that it is like

    def suggestions(self, nearest: Sequence[Node]) -> Iterator[Suggestion]:
        """`nearest` has every node that the pod could go to, the nearest miss first."""
        pod, close = self._member.pod, nearest[:MAX_NODES_CHANGED]
        nodes = self._simulation.engine.nodes.sharing(nominees_ahead_of(self._simulation.engine.state.cluster, pod))
        # Made in full now, because a view doesn't outlast a trial.
        every = [list(options) for options in remedies.changes_to_pod(self._member, nodes)]
        every += map(list, remedies.changes_to_nodes(pod, close))
        every.append(list(remedies.deletions(self._neighbours(nodes, close))))
        every.append(list(islice(self._new_nodes(nearest), MAX_NODE_SHAPES)))
        for options in every:
            for option in options:
                if node_name := self._try(option):
                    yield replace(option, lands_on=node_name)
                    break

    def _neighbours(self, nodes: NodeView, close: Sequence[Node]) -> list[Member]:
        """Those that are going anyway come first, and then the least important and the smallest."""
        pods = [self._world.pods[pod.uid] for pod in nodes.named(node.name for node in close).residents()]
        pods = [each for each in pods if not each.tied_to_node and each.pod.priority < SYSTEM_PRIORITY]
        rank = {node.name: index for index, node in enumerate(close)}

        def order(each: Member) -> tuple[object, ...]:
            pod = each.pod
            return not pod.terminating, rank[pod.node_name], pod.priority, sorted(pod.requests.actual.items()), pod.key

        return sorted(pods, key=order)[:MAX_DELETIONS]

    def _new_nodes(self, nearest: Sequence[Node]) -> Iterator[Suggestion]:
        snapshot, shapes = self._simulation.snapshot, set()
        for node in nearest:
            name = next(what_ifs.new_names(snapshot, node.name))
            _, raw = next(what_ifs.objects_like(snapshot, node.name, name))
            labels = frozenset(each for each in raw["metadata"]["labels"].items() if each[1] != name)
            if (shape := (labels, node.taints, frozenset(node.allocatable.items()))) not in shapes:
                shapes.add(shape)
                self._models[name] = node.name
                body = {"apiVersion": NODE.api_version, "kind": NODE.kind, **raw}
                yield Suggestion(f"Add a node like {node.name}", "create", NODE.kind, name, body)

    def _try(self, change: Suggestion) -> str:
        """The node that the pod is bound to after the change, if any."""
        simulation, group = self._simulation, list(self._group)
        with self._world.trial():
            if change.kind == NODE.kind:
                self._change_node(change)
            elif change.body is None:
                self._world.remove_pod(self._uids[change.name])
            else:
                raw = merged(self._member.raw, change.body)
                group[0] = replace(self._member, raw=raw, pod=parse_pod(raw)._replace(node_name=""))
            for member in group:
                simulation.cluster.submit(member.with_pod(member.pod._replace(may_preempt=False)))
            if not self._passes_filters(group[0].pod):
                return ""
            uid = self._member.pod.uid
            simulation.run(until=lambda: bool(self._world.pods[uid].pod.node_name))
            return self._world.pods[uid].pod.node_name

    def _change_node(self, change: Suggestion) -> None:
        key, snapshot = ("", change.name), self._simulation.snapshot
        if change.action == "patch":
            self._world.put(NODE, key, merged(self._world[NODE][key], change.body or {}))
            return
        model = self._models[change.name]
        for kind, raw in what_ifs.objects_like(snapshot, model, change.name):
            self._world.put(kind, key, raw)
        for daemon in what_ifs.daemons_on(self._world.pods.values(), model):
            copy = what_ifs.daemon_like(snapshot, daemon, change.name)
            self._world.set_pod(copy.with_pod(copy.pod._replace(node_name=change.name)))

    def _passes_filters(self, pod: Pod) -> bool:
        """Spares the engine the many changes that don't help."""
        engine = self._simulation.engine
        nominees = nominees_ahead_of(engine.state.cluster, pod)
        try:
            return bool(len(Verdict(self._simulation.profile_of(pod), pod, engine.nodes, nominees).feasible))
        except PluginError:  # it can't judge what was only made up, such as a node that it has never heard of
            return False
