"""Each change that can help a parked pod binds it at once, with no other change to wake it."""

import pytest

from e2e.builders import (
    HOSTNAME,
    container,
    namespace,
    node,
    pod,
    pod_affinity,
    pod_anti_affinity,
    pod_term,
    spread,
    taint,
    toleration,
)
from tests.sample_plugins import NO_PREEMPTION, with_plugins

WEB, DB, RED = {"app": "web"}, {"app": "db"}, {"team": "red"}
PORT = {"containers": [container(host_ports=[80])]}
DRAWN = {"affinity": pod_affinity(pod_term(DB, "rack"))}
REPELLED = {"affinity": pod_anti_affinity(pod_term(DB, "rack"))}
SPREAD = {"topologySpreadConstraints": [spread(WEB, HOSTNAME, nodeTaintsPolicy="Honor")]}


def racked(name="a", rack="1", **fields):
    return node(name, labels={"rack": rack}, **fields)


def old(labels=None, on="a", **fields):
    return pod("old", labels=labels, node=on, **fields)


def web(**spec):
    return pod("web", labels=WEB, **spec)


# Node b is full, so it counts as a domain and takes no pod.
FULL = racked("b", pods="0")
SKEWED = [racked(), FULL, old(WEB), web(**SPREAD)]
CASES = {
    "the first node joins": ([web()], "add", racked()),
    "a larger node joins": ([node("b", cpu="1"), web(cpu="2")], "add", racked()),
    "the node grows": ([racked(cpu="1"), web(cpu="2")], "update", racked()),
    "the node is uncordoned": ([racked(unschedulable=True), web()], "update", racked()),
    "the node loses its taint": ([racked(taints=[taint("x")]), web()], "update", racked()),
    "the node gains the label": ([node("a"), web(nodeSelector={"rack": "1"})], "update", racked()),
    "the pod tolerates the cordon": ([racked(unschedulable=True), web()], "update", web(tolerations=[toleration()])),
    "the pod shrinks": ([racked(), web(cpu="5")], "update", web(cpu="1")),
    "a neighbour leaves": ([racked(), old(cpu="4"), web(cpu="1")], "delete", "old"),
    "a neighbour shrinks": ([racked(), old(cpu="4"), web(cpu="1")], "update", old(cpu="1")),
    "a neighbour finishes": ([racked(pods="1"), old(), web()], "update", old() | {"status": {"phase": "Succeeded"}}),
    "a port is freed": ([racked(), old(**PORT), web(**PORT)], "delete", "old"),
    "a peer is bound": ([racked(), web(**DRAWN)], "add", old(DB)),
    "a peer is scheduled": ([racked(), web(**DRAWN)], "add", old(DB, on=None)),
    "a pod becomes a peer": ([racked(), old(), web(**DRAWN)], "update", old(DB)),
    "a peer's node joins the rack": ([racked(), node("b", pods="0"), old(DB, "b"), web(**DRAWN)], "update", FULL),
    "a peer's namespace gains the label": (
        [
            racked(),
            namespace("other"),
            old(DB, namespace="other"),
            web(affinity=pod_affinity(pod_term(DB, namespaceSelector={"matchLabels": RED}))),
        ],
        "update",
        namespace("other", labels=RED),
    ),
    "a rival leaves": ([racked(), old(DB), web(**REPELLED)], "delete", "old"),
    "a rival loses its label": ([racked(), old(DB), web(**REPELLED)], "update", old()),
    "a rival's node leaves": ([racked(), FULL, old(DB, "b"), web(**REPELLED)], "delete", FULL),
    "a pod that repels it leaves": ([racked(), old(affinity=pod_anti_affinity(pod_term(WEB))), web()], "delete", "old"),
    "the pod loses the label that is repelled": (
        [racked(), old(affinity=pod_anti_affinity(pod_term(WEB))), web()],
        "update",
        pod("web"),
    ),
    "the full domain loses a pod": (SKEWED, "delete", "old"),
    "a pod of the full domain starts to terminate": (SKEWED, "terminate", "old"),
    "a pod of the full domain loses its label": (SKEWED, "update", old()),
    "the empty domain gains a pod": (SKEWED, "add", pod("other", labels=WEB, node="b")),
    "the empty domain leaves": (SKEWED, "delete", FULL),
    "the empty domain is tainted": (SKEWED, "update", racked("b", pods="0", taints=[taint("x")])),
    "the empty domain loses its key": (SKEWED, "update", FULL | {"metadata": {"name": "b"}}),
}


@pytest.mark.parametrize(("objects", "verb", "subject"), CASES.values(), ids=CASES)
def test_a_parked_pod_binds_at_once_when(cluster, objects, verb, subject):
    cluster.start(with_plugins(**NO_PREEMPTION))
    cluster.add(*objects)
    cluster.settle()
    assert cluster.condition("web").reason == "Unschedulable"
    getattr(cluster, verb)(subject)
    cluster.advance(0.1)
    assert cluster.placements().get("web") == "a"
