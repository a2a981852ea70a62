"""Reads what a scheduler made of a pod from its debug log."""

import json
import time
from dataclasses import dataclass, field

PATIENCE_SECONDS = 60


@dataclass
class Judgement:
    feasible: set = field(default_factory=set)
    scores: dict = field(default_factory=dict)  # plugin, then node, to weighted score; empty unless several nodes fit
    message: str = ""  # why the pod fits nowhere
    victims: set = field(default_factory=set)  # only the judges in `victims` read these
    records: list = field(default_factory=list)  # every log record that names the pod


class Judge:
    """A running scheduler that may not write. Each attempt ends in a failure, once the pod's room is given back."""

    def __init__(self, scheduler, log):
        self._scheduler = scheduler
        self._log = log

    def judgement(self, pod, also=None):
        """Waits for the end of the pod's first attempt. No earlier pod may have had its name.

        The records that are read name the pod, or contain the text `also`.
        """
        judgement = Judgement()
        for record in self._records(f'{pod["metadata"]["name"]}"', also):
            judgement.records.append(record)
            if self._note(record, judgement):
                break
        return judgement

    def _note(self, record, judgement):
        """Takes in a record, and says whether it ends the attempt."""
        raise NotImplementedError

    def _records(self, containing, also=None):
        """Follows the log. Most of it is about requests, and is not worth parsing."""
        deadline = time.monotonic() + PATIENCE_SECONDS
        line = ""
        while time.monotonic() < deadline:
            line += self._log.readline()
            if line.endswith("\n"):
                if (containing in line or (also and also in line)) and line.startswith("{"):
                    yield json.loads(line)
                line = ""
            else:
                self._scheduler.check_running()
                time.sleep(0.002)
        raise TimeoutError(f"{self._scheduler.name} logged too little of {containing}:\n{self._scheduler.log_tail()}")


class BerthJudge(Judge):
    def _note(self, record, judgement):
        if record["event"] == "Judged pod":
            nodes = record["feasible"]
            judgement.feasible = set(nodes)
            judgement.scores = {name: dict(zip(nodes, each, strict=True)) for name, each in record["scores"].items()}
        elif record["event"] == "Pod stays Pending":
            judgement.message = "" if judgement.feasible else record["message"]
            return True
        return False


class KubeJudge(Judge):
    def wait_for_nodes(self, names):
        """A pod judged sooner would leave outdated image counts in kube-scheduler's snapshot, for good."""
        missing, records = set(names), self._records('"Add event for node"')
        while missing:
            missing.discard(next(records)["node"]["name"])

    def _note(self, record, judgement):
        match record["msg"]:
            case "Plugin scored node for pod":
                judgement.scores.setdefault(record["plugin"], {})[record["node"]] = record["score"]
            case "Calculated node's final score for pod":
                judgement.feasible.add(record["node"])
            # A pod whose volumes can't be written gets no further than Reserve.
            case "Attempting to bind pod to node" | "AssumePodVolumes":
                judgement.feasible.add(record["node"]["name"])
            case "Unable to schedule pod; no fit; waiting" | "Error scheduling pod; retrying":
                judgement.message = "" if judgement.feasible else record["err"]
                return True
        return False
