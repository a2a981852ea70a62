"""Taints, cordons and tolerations."""

from e2e.builders import taint

KEYS = ("dedicated", "spot", "node.kubernetes.io/unschedulable")
VALUES = ("", "batch", "web")
EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")


def extend(case, dice):
    hard, soft, cordoned = dice.density(), dice.density(), dice.density() / 2
    for node in case.nodes:
        shares = {"NoSchedule": hard / 3, "NoExecute": hard / 6, "PreferNoSchedule": soft}
        node["spec"]["taints"] = [
            taint(key, dice.choice(VALUES), effect) for key in KEYS for effect in EFFECTS if dice.chance(shares[effect])
        ]
        node["spec"]["unschedulable"] = dice.chance(cordoned)
    for pod in case.pending:
        pod["spec"]["tolerations"] = dice.several(lambda: _toleration(dice), 0, 4)


def _toleration(dice):
    effect = dice.fields(0.5, effect=dice.choice(EFFECTS))
    if effect.get("effect") == "NoExecute":
        effect |= dice.fields(0.5, tolerationSeconds=dice.pick(0, 300))
    if dice.chance(0.5):
        return {"operator": "Exists"} | dice.fields(0.8, key=dice.choice(KEYS)) | effect
    return {"key": dice.choice(KEYS), "value": dice.choice(VALUES)} | dice.fields(0.5, operator="Equal") | effect
