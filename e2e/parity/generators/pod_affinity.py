"""Affinity and anti-affinity between pods, on bound pods as well as on those to be judged."""

from e2e.builders import expression, pod_affinity, pod_anti_affinity
from e2e.parity.case import NAMESPACE_LABELS, NAMESPACES
from e2e.parity.selectors import TOPOLOGY_KEYS, selector


def extend(case, dice):
    for pods, repelling in ((case.residents, dice.density() / 3), (case.pending, dice.density())):
        attracting, preferring = dice.density(), dice.density()
        for pod in pods:
            _add_terms(pod, dice, attracting, repelling, preferring)


def _add_terms(pod, dice, attracting, repelling, preferring):
    def term():
        return _term(dice, pod)

    def preferences():
        return dice.several(lambda: (dice.randint(1, 100), term())) if dice.chance(preferring) else ()

    attractions = dice.several(term, 1, 2) if dice.chance(attracting) else []
    if attractions and "nodeName" not in pod["spec"]:
        # These all pick the same pods: kube-scheduler wants one pod that matches every term (a listed difference).
        attractions = [attractions[0] | {"topologyKey": each["topologyKey"]} for each in attractions]
    repulsions = dice.several(term, 1, 2) if dice.chance(repelling) else []
    for rules in (
        pod_affinity(*attractions, preferred=preferences()),
        pod_anti_affinity(*repulsions, preferred=preferences()),
    ):
        if any(rules.values()):
            pod["spec"].setdefault("affinity", {}).update(rules)


def _namespace_selector(dice, pod):
    chosen = selector(dice, NAMESPACE_LABELS)
    if "nodeName" not in pod["spec"] and not chosen["matchLabels"]:
        # For kube-scheduler, a newcomer's selector that needs no label picks every namespace (a listed difference).
        chosen["matchExpressions"].append(expression(dice.choice(list(NAMESPACE_LABELS)), "Exists"))
    return chosen


def _term(dice, pod):
    term = {"topologyKey": dice.choice(TOPOLOGY_KEYS)} | dice.fields(
        0.3,
        namespaces=dice.some([*NAMESPACES, "absent"], 1, 2),
        namespaceSelector=_namespace_selector(dice, pod) if dice.chance(0.7) else {},
    )
    if dice.chance(0.95):
        term["labelSelector"] = selector(dice, like=pod["metadata"]["labels"]) if dice.chance(0.93) else {}
        term |= dice.fields(0.25, **{dice.pick("matchLabelKeys", "mismatchLabelKeys"): ["revision"]})
    return term
