"""Every pod is on a node that its selector, affinity and tolerations allow."""

from e2e.audit.selectors import accepts, full_name, node_rules_of, untolerated

CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def violations(pods, nodes):
    for pod in pods:
        spec = pod["spec"]
        node = nodes[spec["nodeName"]]
        if not accepts(node_rules_of(spec), node):
            yield f"{full_name(pod)} is on {spec['nodeName']}, against its node selector or affinity"
        taints = node["spec"].get("taints", []) + ([CORDON] if node["spec"].get("unschedulable") else [])
        if keys := {taint["key"] for taint in untolerated(spec.get("tolerations", ()), taints)}:
            yield f"{full_name(pod)} is on {spec['nodeName']}, without tolerating {', '.join(sorted(keys))}"
