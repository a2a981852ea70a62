"""Seeded random clusters. The vocabulary is small, so that rules collide."""

from random import Random

from e2e import builders
from e2e.builders import HOSTNAME, ZONE, expression

NODES = [f"n{index}" for index in range(6)]
NAMESPACES = ["default", "other"]
APPS = ["web", "db"]
KEYS = [HOSTNAME, ZONE, "rack"]
IMAGES = [builders.IMAGE, "big:1"]


class Dice(Random):
    def maybe(self, chance, **fields):
        """Each field, or not."""
        return {name: value for name, value in fields.items() if self.random() < chance}

    def some(self, make):
        return [make() for _ in range(self.choice([1, 1, 2]))]

    def node(self, name):
        return builders.node(
            name,
            cpu=self.choice("123"),
            pods=self.choice(["2", "4", "110"]),
            labels=self.maybe(0.85, rack=self.choice("12"), **{ZONE: self.choice("xyz")}),
            **self.maybe(0.15, taints=[builders.taint("special")], unschedulable=True),
            **self.maybe(0.4, resources={"example.com/gpu": "1"}, images={"big:1": self.randrange(1, 9) * 10**8}),
        )

    def namespace(self, name):
        return builders.namespace(name, labels=self.maybe(0.5, team="red"))

    def service(self, name):
        spec = self.maybe(0.8, selector={"app": self.choice(APPS)})
        return {"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec}

    def labels(self):
        return self.maybe(0.9, app=self.choice(APPS)) | self.maybe(0.3, tier=self.choice("12"))

    def selector(self):
        app = self.choice(APPS)
        rare = [expression("app", "In", *APPS), expression("app", "NotIn", app), expression("tier", "Exists")]
        return self.choice(
            [{"app": app}] * 5 + [{}, {"app": app, "tier": "1"}] + [{"matchExpressions": [e]} for e in rare]
        )

    def term(self):
        scopes = [{"namespaces": NAMESPACES}, {"namespaceSelector": {}}, *[{}] * 3]
        scopes += [{"namespaceSelector": {"matchLabels": {"team": "red"}}}] * 2
        return builders.pod_term(self.selector(), self.choice(KEYS), **self.choice(scopes))

    def spread(self):
        options = self.maybe(0.25, minDomains=3, nodeTaintsPolicy="Honor", nodeAffinityPolicy="Ignore", max_skew=2)
        return builders.spread(self.selector(), self.choice(KEYS), **options)

    def pod(self, name, **fields):
        affinity = {}
        for chance, rule in [
            (0.2, builders.pod_affinity(*self.some(self.term), preferred=[(5, self.term())])),
            (0.2, builders.pod_anti_affinity(*self.some(self.term))),
            (0.1, builders.pinned_to(self.choice(NODES))),
        ]:
            affinity |= rule if self.random() < chance else {}
        container = builders.container(
            cpu=self.choice(["100m", "500m", "1"]),
            image=self.choice(IMAGES),
            **self.maybe(0.15, host_ports=[80], resources={"example.com/gpu": "1"}),
        )
        usual = {
            "namespace": self.choices(NAMESPACES, [3, 1])[0],
            "labels": self.labels(),
            "containers": [container],
            "affinity": affinity,
            **self.maybe(0.3, topologySpreadConstraints=self.some(self.spread)),
            **self.maybe(0.15, nodeSelector={"rack": self.choice("12")}, tolerations=[builders.toleration()]),
        }
        return builders.pod(name, **usual | fields)
