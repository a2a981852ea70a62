"""Checks placements from what the API server holds. It shares no code with Berth, so that they can't share a mistake.

Hard rules apply at the moment of placement, and the audit sees only the end state. It is therefore meant for runs in
which labels, taints and the pods that others depend on did not change after they were used.
"""

from e2e.api import ALL_NAMESPACES
from e2e.audit import capacity, node_rules, outcomes, topology


def audit(api, *, at_rest=False, before=()):
    """One sentence for each violation: an empty list means that all is well.

    `at_rest` says that no Pending pod should fit anywhere. `before` holds bound pods that preemption may have evicted.
    """

    def by_name(kind):
        return {item["metadata"]["name"]: item for item in api.list(kind)}

    nodes = by_name("Node")
    pods = api.list("Pod", namespace=ALL_NAMESPACES, fields="status.phase!=Succeeded,status.phase!=Failed")
    pending = [pod for pod in pods if "nodeName" not in pod["spec"]]
    pods = [pod for pod in pods if pod["spec"].get("nodeName") in nodes]
    claims = api.list("PersistentVolumeClaim", namespace=ALL_NAMESPACES)
    volumes = by_name("PersistentVolume")
    namespaces = by_name("Namespace")
    placed = topology.PlacedPods(pods, nodes, namespaces)
    return [
        *capacity.resources(pods, nodes),
        *capacity.host_ports(pods),
        *capacity.attachments(pods, claims, volumes, by_name("CSINode")),
        *capacity.volume_rules(pods, nodes, claims, volumes),
        *node_rules.violations(pods, nodes),
        *topology.affinity(placed),
        *topology.anti_affinity(placed),
        *topology.spread(placed),
        *(outcomes.stranded(pending, pods, nodes, namespaces) if at_rest else ()),
        *outcomes.needless_evictions(before, pods, nodes),
    ]
