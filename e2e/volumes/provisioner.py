"""A small external provisioner, which makes node-local volumes for one namespace's claims."""

import threading
from contextlib import suppress

from e2e.api import ApiError
from e2e.builders import HOSTNAME
from e2e.volumes.builders import SELECTED_NODE, on, volume

POLL_SECONDS = 0.05


class Provisioner:
    """A context manager. It hands back the claims that are given to a node in `full`."""

    def __init__(self, cluster, class_name, *, full=()):
        self.handed_back = []
        self._cluster = cluster
        self._class_name = class_name
        self._full = full
        self._served = set()
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._run, daemon=True)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._thread.join()

    def _run(self):
        while not self._stopped.wait(POLL_SECONDS):
            for claim in self._cluster.api.list("PersistentVolumeClaim"):
                node = claim["metadata"].get("annotations", {}).get(SELECTED_NODE)
                if node and claim["spec"]["storageClassName"] == self._class_name:
                    with suppress(ApiError):
                        self._serve(claim["metadata"], node)

    def _serve(self, claim, node):
        if node in self._full:
            patch = {"resourceVersion": claim["resourceVersion"], "annotations": {SELECTED_NODE: None}}
            self._cluster.api.patch("PersistentVolumeClaim", claim["name"], {"metadata": patch})
            self.handed_back.append((claim["name"], node))
        elif claim["uid"] not in self._served:
            reference = {field: claim[field] for field in ("namespace", "name", "uid")}
            name = f"pvc-{claim['uid']}"
            self._cluster.add(volume(name, self._class_name, terms=on(HOSTNAME, node), claimRef=reference))
            self._served.add(claim["uid"])
