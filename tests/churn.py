"""Random changes to a cluster, of every sort that the scheduler watches."""

from itertools import count

from e2e.builders import container, toleration
from tests.generators import NAMESPACES, NODES

WATCHES = ["pending", "bound", "Node", "Namespace", "Service"]


class Churn:
    """New pending pods are for `scheduler`. Each change is small, so that no other hides a missed wake-up."""

    def __init__(self, cluster, dice, *, scheduler):
        self._cluster = cluster
        self._dice = dice
        self._scheduler = scheduler
        self._names = (f"p{index}" for index in count())
        cluster.add(*map(dice.node, NODES[:3]), *map(dice.namespace, NAMESPACES))

    def step(self):
        weights = {self._change_node: 4, self._change_other: 1, self._add_pod: 4, self._change_pod: 5}
        self._dice.choices(list(weights), weights.values())[0]()

    def disturb_watches(self):
        watch = self._dice.choice(WATCHES)
        self._dice.choice([self._cluster.hold, self._cluster.release, self._cluster.relist])(watch)

    def _change_node(self):
        new = self._dice.node(self._dice.choice(NODES))
        old = self._cluster.get(new["metadata"]["name"], kind="Node")
        if old is None:
            self._cluster.add(new)
        elif part := self._dice.choice(["metadata", "spec", "status", None]):
            self._cluster.update(old | {part: new[part]})
        else:
            self._cluster.delete(old)

    def _change_other(self):
        service = self._dice.service("service")
        if self._dice.random() < 0.6:
            self._cluster.update(self._dice.namespace(self._dice.choice(NAMESPACES)))
        elif self._cluster.get("service", kind="Service"):
            self._dice.choice([self._cluster.update, self._cluster.delete])(service)
        else:
            self._cluster.add(service)

    def _add_pod(self):
        dice, name = self._dice, next(self._names)
        match dice.choice(["pending"] * 3 + ["bound", "bound", "nominated"]):
            case "pending":
                self._cluster.add(dice.pod(name, scheduler=self._scheduler, priority=dice.randrange(2)))
            case "bound":
                self._cluster.add(dice.pod(name, scheduler="other", node=dice.choice(NODES)))
            case "nominated":
                raw = dice.pod(name, scheduler="other", priority=dice.randrange(2))
                self._cluster.add(raw | {"status": {"nominatedNodeName": dice.choice(NODES)}})

    def _change_pod(self):
        cluster, dice = self._cluster, self._dice
        if not cluster.all():
            return
        name, raw = dice.choice(list(cluster.all().items()))
        bound = "nodeName" in raw["spec"]
        match dice.choice(["delete", "replace", "terminate", "finish", "label", "label", "resize", "tolerate", "move"]):
            case "delete":
                cluster.delete(name)
            case "replace":
                cluster.delete(name)
                identity = {field: raw["metadata"][field] for field in ("name", "namespace")}
                cluster.add(dice.pod(**identity, scheduler="other", node=dice.choice(NODES)))
            case "terminate":
                cluster.terminate(name)
            case "finish":
                cluster.patch(name, {"status": {"phase": "Succeeded"}})
            case "label":
                cluster.update(raw | {"metadata": raw["metadata"] | {"labels": dice.labels()}})
            case "resize":
                resized = raw["spec"]["containers"][0] | {"resources": container(cpu=dice.choice("01"))["resources"]}
                cluster.patch(name, {"spec": {"containers": [resized]}})
            case "tolerate":
                cluster.patch(name, {"spec": {"tolerations": [toleration()]}})
            case "move" if not bound and raw["spec"]["schedulerName"] == "other":
                field = dice.choice([("spec", "nodeName"), ("status", "nominatedNodeName")])
                cluster.patch(name, {field[0]: {field[1]: dice.choice(NODES)}})
