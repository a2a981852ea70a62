"""The verbs that preemption's scenarios add to those of `Cluster`."""

import secrets

from e2e import builders
from e2e.cluster import Cluster
from e2e.waiting import wait_until

LOW, MID, HIGH = 100, 200, 300
PRIORITIES = (1, LOW, MID, 250, HIGH, 1000, 2000)


def pod(name, priority, **fields):
    return builders.pod(name, priorityClassName=f"priority-{priority}", **fields)


def configured(**args):
    return builders.configuration(builders.profile(pluginConfig=[{"name": "DefaultPreemption", "args": args}]))


class Story(Cluster):
    def run(self, *pods):
        """Adds pods and has them run. Their kubelet then falls silent, so that a victim stays until it is released."""
        self.add(*pods)
        for each in pods:
            name, namespace = each["metadata"]["name"], each["metadata"].get("namespace", self.namespace)
            self.wait_running(name, namespace=namespace)
            self.simulator.hold("Pod", name, namespace)

    def catch_up(self):
        """Returns once the scheduler has dealt with a pod that is newer than all else, and fits nowhere."""
        name = f"marker-{secrets.token_hex(3)}"
        self.add(builders.pod(name, nodeSelector={"no": "where"}))
        self.wait_pending(name)
        self.api.delete("Pod", name)

    def protect(self, name, selector, *, allows, **spec):
        """Adds a budget, and waits until the disruption controller has worked out that it allows so many."""
        self.add(builders.disruption_budget(name, selector, **spec))
        wait_until(
            lambda: self.api.get("PodDisruptionBudget", name)["status"],
            lambda status: status.get("observedGeneration") and status["disruptionsAllowed"] == allows,
            what=f"budget {name} to allow {allows}",
        )
        self.catch_up()

    def terminating(self, *, namespace=None):
        pods = self.api.list("Pod", namespace=namespace)
        return {each["metadata"]["name"] for each in pods if "deletionTimestamp" in each["metadata"]}

    def nominate(self, name, node):
        self.api.patch("Pod", name, {"status": {"nominatedNodeName": node}}, subresource="status")

    def nomination(self, name):
        return self.pod(name)["status"].get("nominatedNodeName")

    def wait_nominated(self, name, **options):
        __tracebackhide__ = True
        nominated = self.wait_pod(
            name, lambda it: it["status"].get("nominatedNodeName"), what="to be nominated", **options
        )
        return nominated["status"]["nominatedNodeName"]

    def wait_nomination_cleared(self, name, **options):
        __tracebackhide__ = True
        self.wait_pod(
            name, lambda it: not it["status"].get("nominatedNodeName"), what="to lose its nomination", **options
        )

    def wait_victims(self, *names, namespace=None):
        """Waits until these pods are terminating, and no others."""
        __tracebackhide__ = True
        wait_until(
            lambda: self.terminating(namespace=namespace), set(names).__eq__, what=f"{names} to be evicted", timeout=6
        )

    def wait_victim_count(self, count):
        __tracebackhide__ = True
        return wait_until(self.terminating, lambda names: len(names) == count, what=f"{count} pods to be evicted")

    def expect_preemption(self, preemptor, node, *victims, namespace=None):
        """The pod is nominated, exactly these victims go, and it binds while every other pod stays."""
        __tracebackhide__ = True
        assert self.wait_nominated(preemptor) == node
        self.wait_victims(*victims, namespace=namespace)
        for victim in victims:
            self.simulator.release("Pod", victim, namespace or self.namespace)
        assert self.wait_bound(preemptor) == node
        assert self.terminating() == set()

    def expect_no_preemption(self, name, saying):
        __tracebackhide__ = True
        self.wait_pending(name, saying)
        self.catch_up()
        assert (self.nomination(name), self.terminating()) == (None, set())
