"""Bound pods that are on their way out, or done."""


def extend(case, dice):
    for pod in case.residents:
        if dice.chance(0.1):
            pod["metadata"]["deletionTimestamp"] = "2100-01-01T00:00:00Z"
        elif dice.chance(0.05):
            pod.setdefault("status", {})["phase"] = dice.pick("Succeeded", "Failed")
