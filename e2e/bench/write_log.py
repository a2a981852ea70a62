"""When a contender's binds and Events were done, by the API server's own audit log.

A watch would cost the server and this process CPU that the contender needs, and would lag. The log costs one short
line for each write, is the same for everyone, and is stamped to the microsecond.
"""

import json
from datetime import datetime

import yaml

from e2e.bench.workloads import BACKLOG
from e2e.control_plane import SCHEDULER_USER

POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {
            "level": "Metadata",
            "users": [SCHEDULER_USER],
            "verbs": ["create"],
            "namespaces": ["default"],
            "resources": [
                {"group": "", "resources": ["pods/binding", "bindings", "events"]},
                {"group": "events.k8s.io", "resources": ["events"]},
            ],
        }
    ],
}


class WriteLog:
    """The lists hold the Unix time of each successful write, as of the last `read`. `binds` are the backlog's."""

    def __init__(self, folder):
        policy = folder / "audit-policy.yaml"
        policy.write_text(yaml.safe_dump(POLICY))
        self._path = folder / "audit.log"
        self._path.write_bytes(b"")
        self._offset = 0
        self.apiserver_flags = [f"--audit-policy-file={policy}", f"--audit-log-path={self._path}"]
        self.binds = []
        self.other_binds = []
        self.events = []

    def read(self):
        """Whether there was anything new."""
        news = False
        with self._path.open("rb") as log:
            log.seek(self._offset)
            for line in log.read().split(b"\n")[:-1]:
                self._offset += len(line) + 1
                entry = json.loads(line)
                if entry["responseStatus"]["code"] < 300:
                    news = True
                    self._times(entry["objectRef"]).append(datetime.fromisoformat(entry["stageTimestamp"]).timestamp())
        return news

    def _times(self, written):
        if written["resource"] == "events":
            return self.events
        return self.binds if written["name"].startswith(BACKLOG) else self.other_binds
