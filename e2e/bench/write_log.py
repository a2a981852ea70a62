"""When pods were created, refused, bound and announced, by the API server's own audit log.

A watch would cost the server and this process CPU that the contender needs, and would lag. The log costs one line for
each write, is the same for everyone, and is stamped to the microsecond.
"""

import json
from datetime import datetime

import yaml

from e2e.bench.workloads import BACKLOG, INTRUDER, STUCK
from e2e.control_plane import SCHEDULER_USER

POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "omitManagedFields": True,
    "rules": [
        {
            "level": "Metadata",
            "users": [SCHEDULER_USER],
            "verbs": ["create", "patch"],
            "namespaces": ["default"],
            "resources": [
                {"group": "", "resources": ["pods/binding", "pods/status", "bindings", "events"]},
                {"group": "events.k8s.io", "resources": ["events"]},
            ],
        },
        # Only the response has the name that a ReplicaSet's pod was given.
        {"level": "RequestResponse", "verbs": ["create"], "resources": [{"group": "", "resources": ["pods"]}]},
    ],
}


class WriteLog:
    """Holds Unix times of successful writes, as of the last `read`. `binds` and `events` are the measured pods'."""

    def __init__(self, folder):
        policy = folder / "audit-policy.yaml"
        policy.write_text(yaml.safe_dump(POLICY))
        self._path = folder / "audit.log"
        self._path.write_bytes(b"")
        self._offset = 0
        self.apiserver_flags = [f"--audit-policy-file={policy}", f"--audit-log-path={self._path}"]
        self.created = {}
        self.binds = {}
        self.intruder_binds = {}
        self.events = []
        self.stuck = set()  # the unschedulable pods whose status says so

    def read(self):
        """Whether the contender has got any further."""
        before = self._progress()
        with self._path.open("rb") as log:
            log.seek(self._offset)
            for line in log.read().split(b"\n")[:-1]:
                self._offset += len(line) + 1
                entry = json.loads(line)
                if entry["responseStatus"]["code"] < 300:
                    self._note(entry)
        return self._progress() > before

    def waits_millis(self, binds):
        """For each pod that was created during the run: from its request's arrival to the answer to its bind."""
        return [1000 * (at - self.created[name]) for name, at in binds.items() if name in self.created]

    def _progress(self):
        return sum(map(len, (self.binds, self.intruder_binds, self.events, self.stuck)))

    def _note(self, entry):
        if pod := entry.get("responseObject"):
            self.created[pod["metadata"]["name"]] = _seconds(entry["requestReceivedTimestamp"])
            return
        name, at = entry["objectRef"]["name"], _seconds(entry["stageTimestamp"])
        if entry["verb"] == "patch":
            if name.startswith(STUCK) and entry["objectRef"]["resource"] == "pods":
                self.stuck.add(name)
        elif entry["objectRef"]["resource"] == "events":
            if name.startswith((BACKLOG, INTRUDER)):
                self.events.append(at)
        elif name.startswith(BACKLOG):
            self.binds[name] = at
        elif name.startswith(INTRUDER):
            self.intruder_binds[name] = at


def _seconds(stamp):
    return datetime.fromisoformat(stamp).timestamp()
