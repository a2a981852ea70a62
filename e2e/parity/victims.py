"""Victim choice: the same random clusters, but full, and with priorities and disruption budgets."""

from datetime import UTC, datetime

from e2e.builders import claimed, container, disruption_budget, pod
from e2e.parity.case import NAMESPACES, POD_LABELS, generate
from e2e.parity.dice import Dice
from e2e.parity.judges import BerthJudge, KubeJudge
from e2e.parity.profiles import generate_configuration
from e2e.parity.run import SEEDS_PER_CONFIGURATION, Difference, case_differences

SLOT = "example.com/slot"
PRIORITIES = (-5, 0, 1, 2, 10, 1000)


def victim_differences(stage, seeds, coverage):
    """Like `run.differences`."""
    for seed in seeds:
        config, case = generate_configuration(seed // SEEDS_PER_CONFIGURATION), crowded(seed)
        with stage.schedulers(config, judges=(BerthVictims, KubeVictims)):
            for preemptor, findings in case_differences(stage, case, coverage, compare=[compare]):
                yield Difference(config, case, preemptor, findings)


def crowded(seed):
    """Steers clear of the listed differences.

    No pod is terminating, all have one scheduler, and a budget allows either none of its pods or all.
    There are no VolumeAttachments, and no two residents have one ReadWriteOncePod claim.
    """
    case, dice = generate(seed), Dice(f"{seed} victims")
    case.objects[:] = [item for item in case.objects if item["kind"] != "VolumeAttachment"]
    _leave_one_holder(case)
    for name in case.node_names:
        for index in range(dice.randint(0, 4)):
            labels = {"app": dice.choice(POD_LABELS["app"])}
            filler = pod(f"filler-{name}-{index}", namespace=NAMESPACES[0], labels=labels, node=name, scheduler="other")
            case.residents.append(filler)
    held = dict.fromkeys(case.node_names, 0)
    # Equal start times would leave the choice to chance.
    for started, resident in enumerate(dice.sample(case.residents, len(case.residents))):
        resident["metadata"].pop("deletionTimestamp", None)
        status = resident.setdefault("status", {})
        status["startTime"] = datetime.fromtimestamp(1_700_000_000 + started, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        slots = _rank(resident, dice.choice(PRIORITIES), dice.randint(1, 3))
        if resident["spec"]["nodeName"] in held and "phase" not in status:
            held[resident["spec"]["nodeName"]] += slots
    for node in case.nodes:
        offers = node["status"]["allocatable"] | {SLOT: str(held[node["metadata"]["name"]] + dice.randint(0, 1))}
        node["status"] |= {"capacity": offers, "allocatable": offers}
    for preemptor in case.pending:
        _rank(preemptor, dice.choice(PRIORITIES[2:]) + dice.randint(0, 1), dice.randint(2, 6))
    for app in dice.some(POD_LABELS["app"]):
        status = {"observedGeneration": 1, "disruptionsAllowed": dice.pick(0, 0, 0, 999)}
        case.objects.append(disruption_budget(app, {"app": app}, namespace=NAMESPACES[0], status=status))
    return case


def _leave_one_holder(case):
    for claim in case.objects:
        if claim["kind"] == "PersistentVolumeClaim" and "ReadWriteOncePod" in claim["spec"]["accessModes"]:
            (use,) = claimed(claim["metadata"]["name"])
            for later in [each for each in case.residents if use in each["spec"].get("volumes", ())][1:]:
                later["spec"]["volumes"].remove(use)


def _rank(item, priority, slots):
    spec = item["spec"]
    spec["priority"] = priority
    spec["containers"] = [*spec["containers"], container("slots", resources={SLOT: str(slots)})]
    return slots


def compare(berth, kube, coverage):
    if bool(berth.feasible) != bool(kube.feasible):
        yield f"feasible nodes: Berth {sorted(berth.feasible)}, kube-scheduler {sorted(kube.feasible)}"
    elif berth.victims != kube.victims:
        yield f"victims: Berth {sorted(berth.victims)}, kube-scheduler {sorted(kube.victims)}"
    elif kube.victims:
        coverage["preemption: one victim" if len(kube.victims) == 1 else "preemption: several victims"] += 1
    elif not kube.feasible:
        coverage["preemption: no node will do"] += 1
        ours, theirs = (side.message.partition("preemption: ")[2] for side in (berth, kube))
        # After a rejection in PreFilter, kube-scheduler's PostFilter fails before it gets to preemption.
        if ours != theirs and not kube.message.endswith(". not found"):
            yield f"why no node will do: Berth {berth.message!r}, kube-scheduler {kube.message!r}"


class BerthVictims(BerthJudge):
    def _note(self, record, judgement):
        if record["event"] == "Preempting":
            judgement.victims = set(record["victims"])
        ended = super()._note(record, judgement)
        # Until the nomination has been refused, the victims count as leaving.
        return record["event"] == "PostFilter's action failed" if judgement.victims else ended


class KubeVictims(KubeJudge):
    """kube-scheduler logs every node's victims without the preemptor, and shows its choice by failing to mark one."""

    def judgement(self, pod):
        self._by_node, self._ended = {}, False
        return super().judgement(pod, also='"Pod is a potential preemption victim on node"')

    def _note(self, record, judgement):
        match record["msg"]:
            case "Attempting to schedule pod" if not self._ended:
                self._by_node.clear()  # those were about an earlier pod
            case "Pod is a potential preemption victim on node":
                self._by_node.setdefault(record["node"]["name"], set()).add(_key(record["pod"]))
            case "Could not add DisruptionTarget condition due to preemption":
                judgement.victims = next(each for each in self._by_node.values() if _key(record["pod"]) in each)
        self._ended = self._ended or super()._note(record, judgement)
        return self._ended and bool(judgement.victims or judgement.feasible or not self._by_node)


def _key(named):
    return f"{named['namespace']}/{named['name']}"
