"""Rules between pods. Each check reports only what no order of placement could excuse.

Pods that carry the same rule are checked together, so the cost follows the number of distinct rules.
"""

import functools
import json
from collections import Counter, defaultdict

from e2e.audit.selectors import REQUIRED, accepts, full_name, labels_of, node_rules_of, selects, untolerated


class PlacedPods:
    def __init__(self, pods, nodes, namespaces):
        self.pods = pods
        self.nodes = nodes
        self._namespaces = namespaces
        self._by_label = defaultdict(list)
        for pod in pods:
            for label in labels_of(pod).items():
                self._by_label[label].append(pod)

    def domain(self, pod, key):
        return labels_of(self.nodes[pod["spec"]["nodeName"]]).get(key)

    def matching(self, term, own_namespace):
        selector, namespace_selector = term.get("labelSelector"), term.get("namespaceSelector")
        namespaces = set(term.get("namespaces", ()))
        if namespace_selector is not None:
            namespaces |= {name for name, it in self._namespaces.items() if selects(namespace_selector, labels_of(it))}
        elif not namespaces:
            namespaces = {own_namespace}
        by_label = [self._by_label[label] for label in (selector or {}).get("matchLabels", {}).items()]
        return [
            pod
            for pod in min(by_label, key=len, default=self.pods)
            if pod["metadata"]["namespace"] in namespaces and selects(selector, labels_of(pod))
        ]

    def by_rule(self, rules_of):
        """Yields (rule, namespace, the pods of that namespace that carry the rule)."""
        carriers = defaultdict(dict)
        for pod in self.pods:
            for rule in rules_of(pod):
                carriers[json.dumps(rule, sort_keys=True), pod["metadata"]["namespace"]][full_name(pod)] = pod
        for (rule, namespace), pods in carriers.items():
            yield json.loads(rule), namespace, pods


def _required(kind):
    return lambda pod: pod["spec"].get("affinity", {}).get(kind, {}).get(REQUIRED, ())


def _names_by_domain(placed, pods, key):
    names = defaultdict(set)
    for pod in pods:
        if (domain := placed.domain(pod, key)) is not None:
            names[domain].add(full_name(pod))
    return names


def affinity(placed):
    for term, namespace, carriers in placed.by_rule(_required("podAffinity")):
        key = term["topologyKey"]
        peers = _names_by_domain(placed, placed.matching(term, namespace), key)
        for name, pod in carriers.items():
            if placed.domain(pod, key) not in peers:
                yield f"{name} has no pod in its {key} that meets its affinity"
        # Only the very first pod of a self-affine group may go where no peer is.
        founded = sorted(domain for domain, names in peers.items() if names <= carriers.keys())
        if len(founded) > 1:
            yield f"{min(carriers)} and its group have affinity to each other, but are in {key} {', '.join(founded)}"


def anti_affinity(placed):
    for term, namespace, carriers in placed.by_rule(_required("podAntiAffinity")):
        key = term["topologyKey"]
        rivals = _names_by_domain(placed, placed.matching(term, namespace), key)
        for name, pod in carriers.items():
            if rival := next((other for other in rivals.get(placed.domain(pod, key), ()) if other != name), None):
                yield f"{name} shares its {key} with {rival}, against its anti-affinity"


def _spread_rules(pod):
    """Each hard constraint, with all that decides which nodes it counts."""
    spec = pod["spec"]
    hard = [each for each in spec.get("topologySpreadConstraints", ()) if each["whenUnsatisfiable"] == "DoNotSchedule"]
    for constraint in hard:
        scope = {
            "keys": [each["topologyKey"] for each in hard],
            "node_rules": ({}, None) if constraint.get("nodeAffinityPolicy") == "Ignore" else node_rules_of(spec),
            "tolerations": spec.get("tolerations", []) if constraint.get("nodeTaintsPolicy") == "Honor" else None,
        }
        # API servers before 1.34 don't merge these into the selector.
        own = {key: value for key, value in labels_of(pod).items() if key in constraint.get("matchLabelKeys", ())}
        yield constraint, own, json.dumps(scope, sort_keys=True)


def spread(placed):
    """A pod that matches its own constraint joined a domain within maxSkew of the least, and the least only grew."""

    @functools.cache
    def counted_nodes(scope, key):
        scope = json.loads(scope)
        domains = {
            name: labels_of(node)[key]
            for name, node in placed.nodes.items()
            if all(each in labels_of(node) for each in scope["keys"])
            and accepts(scope["node_rules"], node)
            and (scope["tolerations"] is None or not untolerated(scope["tolerations"], node["spec"].get("taints", ())))
        }
        return domains, len(set(domains.values()))

    for (constraint, own, scope), namespace, carriers in placed.by_rule(_spread_rules):
        key, max_skew = constraint["topologyKey"], constraint["maxSkew"]
        for name, pod in carriers.items():
            if placed.domain(pod, key) is None:
                yield f"{name} must spread by {key}, which its node lacks"
        domains, domain_count = counted_nodes(scope, key)
        everyone, constrained = Counter(), Counter()
        for pod in placed.matching(constraint, namespace):
            domain = domains.get(pod["spec"]["nodeName"])
            if (
                domain is not None
                and own.items() <= labels_of(pod).items()
                and "deletionTimestamp" not in pod["metadata"]
            ):
                everyone[domain] += 1
                constrained[domain] += full_name(pod) in carriers
        least = min(everyone.values()) if len(everyone) == domain_count >= constraint.get("minDomains", 1) else 0
        for domain, count in constrained.items():
            if count - least > max_skew:
                yield f"{min(carriers)} and its group have a skew of {count - least} in {key} {domain}, over {max_skew}"
