"""Stands in for the kubelet on every node that has none: heartbeats, running pods, resizes and deletions."""

import threading
from contextlib import suppress
from datetime import UTC, datetime

from e2e.api import ALL_NAMESPACES, UNREACHABLE, ApiError

LEASE_NAMESPACE = "kube-node-lease"
RENEWAL_SECONDS = 10
# The object changed or went meanwhile, and the watch will say so.
OVERTAKEN = (404, 409)


def is_simulated(node):
    return not node["status"].get("nodeInfo", {}).get("kubeletVersion")


def condition(item, kind):
    """An object's status condition of that type, or an empty dict."""
    return next((found for found in item.get("status", {}).get("conditions", ()) if found["type"] == kind), {})


class NodeSimulator:
    """A context manager. It carries on through restarts of the API server.

    Only the controller manager cares for `heartbeats`: without them, nodes are not written to at all.
    """

    _simulates = staticmethod(is_simulated)

    def __init__(self, api, *, heartbeats=True):
        self._api = api
        self._heartbeats = heartbeats
        self._held = set()
        self._nodes = set()
        self._stopped = threading.Event()

    def __enter__(self):
        self._spawn(lambda: self._follow("Node"), pause=0.1)
        self._spawn(lambda: self._follow("Pod", fields="spec.nodeName!="), pause=0.1)
        if self._heartbeats:
            self._spawn(self._renew_leases, pause=RENEWAL_SECONDS)
        return self

    def __exit__(self, *_):
        self._stopped.set()

    def hold(self, kind, name, namespace=None):
        """Leaves a Pod or Node as it is: a held pod doesn't start, resize or finish terminating."""
        self._held.add((kind, name, namespace))

    def release(self, kind, name, namespace=None):
        self._held.discard((kind, name, namespace))
        if item := self._api.get(kind, name, namespace=namespace):
            self._tend(kind, item)

    def release_all(self):
        for held in list(self._held):
            self.release(*held)

    def _spawn(self, work, *, pause):
        def repeat():
            while not self._stopped.is_set():
                with suppress(ApiError, *UNREACHABLE):
                    work()
                self._stopped.wait(pause)

        threading.Thread(target=repeat, daemon=True).start()

    def _follow(self, kind, fields=""):
        for change, item in self._api.watch(kind, namespace=ALL_NAMESPACES, fields=fields):
            if self._stopped.is_set():
                return
            if change != "DELETED":
                self._tend(kind, item)
            elif kind == "Node":
                self._nodes.discard(item["metadata"]["name"])

    def _tend(self, kind, item):
        if (kind, item["metadata"]["name"], item["metadata"].get("namespace")) in self._held:
            return
        try:
            (self._tend_node if kind == "Node" else self._tend_pod)(item)
        except ApiError as error:
            if error.status not in OVERTAKEN:
                raise

    def _tend_node(self, node):
        if not self._simulates(node):
            return
        self._nodes.add(node["metadata"]["name"])
        if self._heartbeats and condition(node, "Ready").get("status") != "True":
            ready = _true("Ready") | {"reason": "KubeletReady", "lastHeartbeatTime": _now()}
            self._write_status("Node", node, {"conditions": [ready]})

    def _renew_leases(self):
        for name in list(self._nodes):
            if ("Node", name, None) not in self._held:
                now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
                spec = {"holderIdentity": name, "leaseDurationSeconds": 4 * RENEWAL_SECONDS, "renewTime": now}
                lease = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": name}}
                path = self._api.path("Lease", name, namespace=LEASE_NAMESPACE) + "?fieldManager=simulator&force=true"
                self._api.request("PATCH", path, lease | {"spec": spec}, content_type="application/apply-patch+yaml")

    def _tend_pod(self, pod):
        metadata, status = pod["metadata"], pod["status"]
        if not self._runs_here(pod["spec"].get("nodeName")):
            return
        if "deletionTimestamp" in metadata:
            if metadata.get("deletionGracePeriodSeconds"):
                options = {"gracePeriodSeconds": 0, "preconditions": {"uid": metadata["uid"]}}
                self._api.delete("Pod", metadata["name"], namespace=metadata["namespace"], **options)
        elif status["phase"] == "Pending" or (status["phase"] == "Running" and _resized(pod)):
            self._write_status("Pod", pod, _running(pod))

    def _runs_here(self, name):
        # The node watch may trail the pod watch, so a name not seen yet is looked up.
        return name and (name in self._nodes or ((node := self._api.get("Node", name)) and self._simulates(node)))

    def _write_status(self, kind, item, status):
        metadata = item["metadata"]
        patch = {"metadata": {"resourceVersion": metadata["resourceVersion"]}, "status": status}
        self._api.patch(
            kind,
            metadata["name"],
            patch,
            namespace=metadata.get("namespace"),
            subresource="status",
            style="strategic-merge",
        )


def _now():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def _true(kind):
    return {"type": kind, "status": "True", "lastTransitionTime": _now()}


def _resized(pod):
    enacted = {status["name"]: status.get("resources", {}) for status in pod["status"].get("containerStatuses", ())}
    return any(enacted.get(each["name"], each["resources"]) != each["resources"] for each in pod["spec"]["containers"])


def _running(pod):
    started = pod["status"].get("startTime") or _now()
    containers = [
        {
            "name": container["name"],
            "image": container["image"],
            "ready": True,
            "started": True,
            "restartCount": 0,
            "state": {"running": {"startedAt": started}},
            "resources": container["resources"],
            "allocatedResources": container["resources"].get("requests"),
        }
        for container in pod["spec"]["containers"]
    ]
    return {
        "phase": "Running",
        "startTime": started,
        "conditions": [_true(kind) for kind in ("Initialized", "ContainersReady", "Ready")],
        "containerStatuses": containers,
    }
