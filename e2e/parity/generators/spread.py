"""Topology spread constraints, and the Services and controllers from which the default ones take their selectors."""

from e2e.builders import container
from e2e.parity.case import NAMESPACES, POD_LABELS
from e2e.parity.selectors import TOPOLOGY_KEYS, selector

CONTROLLERS = {"ReplicationController": "v1", "ReplicaSet": "apps/v1", "StatefulSet": "apps/v1"}


def extend(case, dice):
    services = [_service(dice, f"service-{index}") for index in range(dice.randint(0, 4))]
    controllers = [_controller(dice, kind) for kind in dice.some(CONTROLLERS, 1)]
    case.objects += services + controllers
    constrained = dice.density() + 0.2
    for pod in case.pending:
        if dice.chance(constrained):
            pod["spec"]["topologySpreadConstraints"] = [
                each | _peers(dice, pod["metadata"]["labels"]) for each in constraints(dice)
            ]
        if dice.chance(0.5):
            # The owner may be absent, in another namespace, or of a kind that gives no selector.
            kind, version = dice.pick(*CONTROLLERS.items(), ("Job", "batch/v1"), ("ReplicaSet", "example.com/v1"))
            owner = {"apiVersion": version, "kind": kind, "name": "owner", "uid": "1", "controller": dice.chance(0.9)}
            pod["metadata"]["ownerReferences"] = [owner]


def constraints(dice):
    """Without selectors, as a profile's defaults are."""
    kinds = [(key, when) for key in TOPOLOGY_KEYS for when in ("DoNotSchedule", "ScheduleAnyway")]
    return [
        {"topologyKey": key, "whenUnsatisfiable": when, "maxSkew": dice.pick(1, 1, 1, 2, 5)}
        | dice.fields(0.3 if when == "DoNotSchedule" else 0, minDomains=dice.randint(1, 5))
        | dice.fields(0.5, nodeAffinityPolicy=dice.pick("Honor", "Ignore"))
        | dice.fields(0.5, nodeTaintsPolicy=dice.pick("Honor", "Ignore"))
        for key, when in dice.some(kinds, 1, 3)
    ]


def _peers(dice, own_labels):
    if dice.chance(0.05):
        return {}
    # A selector is left empty only for a key to fill: kube-scheduler counts no pod for `{}` (a listed difference).
    if "revision" in own_labels and dice.chance(0.1):
        return {"labelSelector": {}, "matchLabelKeys": ["revision"]}
    return {"labelSelector": selector(dice, like=own_labels)} | dice.fields(0.25, matchLabelKeys=["revision", "absent"])


def _labels(dice, least):
    return {key: dice.choice(POD_LABELS[key]) for key in dice.some(POD_LABELS, least, dice.pick(1, 2))}


def _object(dice, version, kind, name, spec):
    metadata = {"name": name, "namespace": dice.pick(*[NAMESPACES[0]] * 4, *NAMESPACES)}
    return {"apiVersion": version, "kind": kind, "metadata": metadata, "spec": spec}


def _service(dice, name):
    return _object(dice, "v1", "Service", name, {"clusterIP": "None", "selector": _labels(dice, dice.pick(0, 1, 1))})


def _controller(dice, kind):
    labels = _labels(dice, 1)
    expressions = [{"key": key, "operator": "In", "values": [value, "other"]} for key, value in labels.items()]
    chosen = dice.pick({"matchLabels": labels}, {"matchExpressions": expressions})
    spec = {
        "selector": labels if kind == "ReplicationController" else chosen,
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [container()]}},
    }
    return _object(dice, CONTROLLERS[kind], kind, "owner", spec)
