"""`nodeSelector` and node affinity."""

from e2e.builders import expression, node_affinity
from e2e.parity.case import NODE_LABELS


def extend(case, dice):
    required, preferred = dice.density(), dice.density() + 0.1
    names = [*case.node_names, "absent"]
    for pod in case.pending:
        if dice.chance(required / 2):
            pod["spec"]["nodeSelector"] = {key: dice.choice(NODE_LABELS[key]) for key in dice.some(NODE_LABELS, 1, 2)}
        terms = dice.several(lambda: _required_term(dice, names)) if dice.chance(required) else ()
        # Preferred terms are never malformed: kube-scheduler fails the pod for one (a listed difference).
        wishes = preferences(dice, names) if dice.chance(preferred) else ()
        if terms or wishes:
            pod["spec"].setdefault("affinity", {}).update(node_affinity(*terms, preferred=wishes))


def preferences(dice, names):
    return dice.several(lambda: (dice.randint(1, 100), term(dice, names)))


def term(dice, names):
    def field():
        return expression("metadata.name", dice.pick("In", "In", "NotIn"), dice.choice(names))

    expressions = dice.several(lambda: _expression(dice), 1, 2)
    return dice.fields(0.9, matchExpressions=expressions) | dice.fields(0.15, matchFields=dice.several(field, 1, 2))


def _required_term(dice, names):
    if dice.chance(0.05):
        return {"matchExpressions": [expression("cores", "Gt", dice.pick("few", "1.5", "9" * 20))]}
    if dice.chance(0.2):
        pins = dice.several(lambda: expression("metadata.name", "In", dice.choice(names)), 1, dice.pick(1, 2))
        return term(dice, names) | {"matchFields": pins}
    return term(dice, names)


def _expression(dice):
    key = dice.choice(list(NODE_LABELS))
    match operator := dice.pick("In", "In", "NotIn", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"):
        case "In" | "NotIn":
            return expression(key, operator, *dice.some(NODE_LABELS[key], 1, 3))
        case "Gt" | "Lt":
            return expression("cores", operator, dice.pick("4", "010", "16", "100"))
    return expression(key, operator)
