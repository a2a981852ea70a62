"""What a scheduler that has come to rest should not have left undone, or done in vain."""

from collections import defaultdict

from e2e.audit import capacity, node_rules, topology
from e2e.audit.selectors import full_name


def stranded(pending, pods, nodes, namespaces):
    """Pending pods that could be added to some node without a new complaint. Those with claims are not judged."""

    def between_pods(everyone):
        placed = topology.PlacedPods(everyone, nodes, namespaces)
        return {*topology.affinity(placed), *topology.anti_affinity(placed), *topology.spread(placed)}

    known, on = between_pods(pods), _by_node(pods)
    for pod in filter(_is_judged, pending):
        for name in nodes:
            trial = pod | {"spec": pod["spec"] | {"nodeName": name}}
            if (
                _have_room([*on[name], trial], nodes)
                and not any(node_rules.violations([trial], nodes))
                and between_pods([*pods, trial]) <= known
            ):
                yield f"{full_name(pod)} is Pending, but fits on {name}"
                break


def needless_evictions(before, pods, nodes):
    """Pods of `before` that went, although they have room beside the pods that stayed and the more important ones.

    It is meant for runs in which only the scheduler removed any of them, and only to free resources or host ports.
    """
    earlier = {pod["metadata"]["uid"] for pod in before}
    staying = [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]
    remaining, on = {pod["metadata"]["uid"] for pod in staying}, _by_node(staying)
    for victim in before:
        name, priority = victim["spec"].get("nodeName"), victim["spec"]["priority"]
        if name in nodes and victim["metadata"]["uid"] not in remaining:
            rightful = [
                pod for pod in on[name] if pod["metadata"]["uid"] in earlier or pod["spec"]["priority"] > priority
            ]
            if _have_room([*rightful, victim], nodes):
                yield f"{full_name(victim)} was evicted from {name}, where it still has room"


def _is_judged(pod):
    spec = pod["spec"]
    has_claims = any({"persistentVolumeClaim", "ephemeral"} & volume.keys() for volume in spec.get("volumes", ()))
    return not (has_claims or spec.get("schedulingGates") or "deletionTimestamp" in pod["metadata"])


def _have_room(pods, nodes):
    return not any(capacity.resources(pods, nodes)) and not any(capacity.host_ports(pods))


def _by_node(pods):
    on = defaultdict(list)
    for pod in pods:
        on[pod["spec"]["nodeName"]].append(pod)
    return on
