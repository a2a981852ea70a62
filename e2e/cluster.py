"""One scenario's view of a running cluster: its own namespace, and verbs in which to tell a story."""

import re
import secrets
from functools import cached_property

from e2e import builders
from e2e.api import KINDS, ApiError
from e2e.simulator import condition, is_simulated
from e2e.waiting import wait_until

# Two seconds, plus the backoff after a third failure. Far short of any periodic sweep.
AT_ONCE_SECONDS = 6
NOT_READY = "node.kubernetes.io/not-ready"
# On a cluster with real nodes, this taint keeps the scenarios' pods off them.
REAL_NODE = "berth.example/real-node"
POD_OWNERS = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "ReplicationController")


class Cluster:
    """A context manager. It removes what was added through it, and nothing else."""

    def __init__(self, api, simulator, *, namespace=None):
        self.simulator = simulator
        self.namespace = namespace or f"test-{secrets.token_hex(4)}"
        self.api = api.within(self.namespace)
        self._namespaces = []
        self._created = []

    def __enter__(self):
        self.add_namespace(self.namespace)
        return self

    def __exit__(self, *_):
        self.simulator.release_all()
        for namespace in self._namespaces:
            # The namespace controller takes seconds, but a terminating namespace admits no new pods at once.
            self.api.delete("Namespace", namespace)
            for kind in {item["kind"] for item in self._created}.intersection(POD_OWNERS):
                self.api.delete(kind, namespace=namespace)
        wait_until(self._remove_pods, lambda left: not left, what="pods to go")
        for item in reversed(self._created):
            if not KINDS[item["kind"]][2]:
                self.api.delete(item["kind"], item["metadata"]["name"])

    def _remove_pods(self):
        for namespace in self._namespaces:
            self.api.delete("Pod", namespace=namespace, gracePeriodSeconds=0)
        return [name for namespace in self._namespaces for name in self.placements(namespace=namespace, pending=True)]

    def add(self, *items, wait=True):
        """Creates the objects in order. With `wait`, each node is ready for pods before the next other object."""
        joining = []
        for item in items:
            if item["kind"] != "Node":
                self._wait_ready(joining)
            self._created.append(self.api.create(item))
            if item["kind"] == "Node" and wait:
                joining.append(item["metadata"]["name"])
            elif item["kind"] == "PriorityClass":
                self._wait_admitted(item)
        self._wait_ready(joining)

    def _wait_admitted(self, priority_class):
        """Admission reads classes from a cache, which may lack a new one or still hold an earlier namesake."""
        name = priority_class["metadata"]["name"]

        def priority():
            probe = builders.pod("probe", priorityClassName=name) | {"metadata": {"generateName": "probe-"}}
            try:
                return self.api.request("POST", f"{self.api.path('Pod')}?dryRun=All", probe)["spec"]["priority"]
            except ApiError as error:
                return error

        wait_until(priority, lambda value: value == priority_class["value"], what=f"admission to know {name}")

    def _wait_ready(self, names):
        def usable(node):
            taints = [taint["key"] for taint in node["spec"].get("taints", ())]
            return condition(node, "Ready").get("status") == "True" and NOT_READY not in taints

        while names:
            name = names.pop()
            wait_until(lambda name=name: self.api.get("Node", name), usable, what=f"node {name} to be ready")

    def add_namespace(self, name=None, *, labels=None):
        """Returns its name, which is made up unless given: a deleted namespace keeps its name for a while."""
        name = name or f"{self.namespace}-{len(self._namespaces)}"
        self.api.create_namespace(name, labels=labels)
        self._namespaces.append(name)
        return name

    def pod(self, name, *, namespace=None):
        return self.api.get("Pod", name, namespace=namespace)

    def placements(self, *, namespace=None, labels="", pending=False):
        """Pod name to node name. With `pending`, unbound pods are there too, with None."""
        pods = self.api.list("Pod", namespace=namespace, labels=labels)
        nodes = {pod["metadata"]["name"]: pod["spec"].get("nodeName") for pod in pods}
        return {name: node for name, node in nodes.items() if node or pending}

    def events(self, name, reason=None):
        """The events.k8s.io Events about a pod."""
        return self.api.list("Event", fields=f"regarding.name={name}" + (f",reason={reason}" if reason else ""))

    def hold(self, name):
        """The pod's kubelet does nothing about it until `release`: once deleted, it stays terminating."""
        self.simulator.hold("Pod", name, self.namespace)

    def release(self, name):
        self.simulator.release("Pod", name, self.namespace)

    def finish(self, name, phase="Succeeded"):
        self.wait_running(name)
        self.api.patch("Pod", name, {"status": {"phase": phase}}, subresource="status")

    def wait_pod(self, name, holds, *, what, namespace=None, timeout=AT_ONCE_SECONDS):
        __tracebackhide__ = True
        return wait_until(
            lambda: self.pod(name, namespace=namespace),
            lambda pod: pod and holds(pod),
            what=f"pod {name} {what}",
            timeout=timeout,
            show=_summary,
        )

    def wait_bound(self, name, **options):
        """Returns the node's name."""
        __tracebackhide__ = True
        pod = self.wait_pod(name, lambda pod: "nodeName" in pod["spec"], what="to be bound", **options)
        return pod["spec"]["nodeName"]

    def wait_running(self, name, **options):
        __tracebackhide__ = True
        return self.wait_pod(name, lambda pod: pod["status"]["phase"] == "Running", what="to run", **options)

    def wait_pending(self, name, saying="", *, reason="Unschedulable", **options):
        """Waits for PodScheduled=False with that reason, and `saying` in its message. Returns the message."""
        __tracebackhide__ = True

        def settled(pod):
            found = condition(pod, "PodScheduled")
            refused = (found.get("status"), found.get("reason")) == ("False", reason)
            return "nodeName" in pod["spec"] or (
                refused and saying in self._without_real_nodes(found.get("message", ""))
            )

        pod = self.wait_pod(name, settled, what=f"to be {reason}, saying {saying!r}", **options)
        assert "nodeName" not in pod["spec"], f"pod {name} should be Pending, but is bound to {pod['spec']['nodeName']}"
        return self._without_real_nodes(condition(pod, "PodScheduled")["message"])

    def wait_decided(self, count, *, labels="", timeout=AT_ONCE_SECONDS):
        """Waits until `count` pods are each bound or refused. Returns the placements of the bound ones."""
        __tracebackhide__ = True
        wait_until(
            lambda: self.api.list("Pod", labels=labels),
            lambda pods: sum(map(is_decided, pods)) == count,
            what=f"{count} pods to be bound or refused",
            timeout=timeout,
            show=lambda pods: "\n".join(map(_summary, pods)),
        )
        return self.placements(labels=labels)

    def wait_placed(self, count, *, labels="", timeout=AT_ONCE_SECONDS):
        """Waits until at least `count` pods are bound, and returns their placements."""
        __tracebackhide__ = True
        return wait_until(
            lambda: self.placements(labels=labels),
            lambda placements: len(placements) >= count,
            what=f"{count} pods to be bound",
            timeout=timeout,
        )

    def wait_event(self, name, reason, saying="", *, timeout=AT_ONCE_SECONDS):
        """Returns an Event about the pod with that reason, and `saying` in its note."""
        __tracebackhide__ = True

        def wanted(events):
            events = (event for event in events if event["reason"] == reason)
            return next((event for event in events if saying in self._without_real_nodes(event["note"])), None)

        what = f"a {reason} Event about {name}, saying {saying!r}"
        return wanted(wait_until(lambda: self.events(name), wanted, what=what, timeout=timeout))

    def wait_gone(self, name, *, namespace=None, timeout=AT_ONCE_SECONDS):
        __tracebackhide__ = True
        wait_until(
            lambda: self.pod(name, namespace=namespace),
            lambda pod: pod is None,
            what=f"pod {name} to go",
            timeout=timeout,
            show=_summary,
        )

    @cached_property
    def _real_nodes(self):
        return sum(not is_simulated(node) for node in self.api.list("Node"))

    def _without_real_nodes(self, message):
        """A refusal as it would read if the cluster held only the scenario's nodes."""
        if "untolerated taint" not in message or not self._real_nodes:
            return message
        reasons = r"node\(s\) had untolerated taint\(s\)|Preemption is not helpful for scheduling"
        counts = rf"\d+(?= nodes are available| (?:{reasons}))"
        message = re.sub(counts, lambda count: str(int(count[0]) - self._real_nodes), message)
        return re.sub(rf", 0 (?:{reasons})|\b0 (?:{reasons}), ", "", message)


def is_decided(pod):
    return "nodeName" in pod["spec"] or bool(condition(pod, "PodScheduled"))


def _summary(pod):
    if pod is None:
        return "no such pod"
    where = pod["spec"].get("nodeName", "no node")
    return f"{pod['metadata']['name']}: {pod['status']['phase']} on {where}, {condition(pod, 'PodScheduled')}"
