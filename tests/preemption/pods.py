"""Pods and budgets as preemption's tests need them. Nodes have 4 CPUs."""

from e2e import builders
from tests.objects import EPOCH, timestamp
from tests.sample_plugins import with_args

LOW, MID, HIGH = 100, 200, 300
WEB = {"app": "web"}


def running(name, node, priority, cpu, *, age=0, **fields):
    status = {"startTime": timestamp(EPOCH - age), "conditions": [{"type": "Ready", "status": "True"}]}
    return builders.pod(name, node=node, priority=priority, cpu=str(cpu), **fields) | {"status": status}


def pending(name, priority, cpu, **fields):
    return builders.pod(name, priority=priority, cpu=str(cpu), **fields)


def budget(name, selector, *, allows, healthy, **status):
    status = {"disruptionsAllowed": allows, "currentHealthy": healthy, **status}
    return builders.disruption_budget(name, selector, status=status)


def configured(**args):
    return with_args("DefaultPreemption", args)


def nodes(names):
    return map(builders.node, names)


def outcome(cluster, name="preemptor"):
    """The pod's nomination and everyone who is terminating, once things have settled."""
    cluster.settle()
    return cluster.nomination(name), cluster.terminating()
