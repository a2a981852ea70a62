"""The core alone on a generated cluster, with realistic nodes. Times are CPU time, with the collector off."""

import gc
import logging
import resource
import time
from itertools import count
from random import Random
from statistics import median

import structlog
from prometheus_client import CollectorRegistry

from e2e import builders as b
from e2e.bench import offline_cluster as objects
from e2e.bench import realism
from scheduler.config.load import parse_config
from scheduler.config.registry import InstalledPlugins
from scheduler.core.engine import Engine
from scheduler.framework import Matching, PodQuery, Selector
from scheduler.model.kinds import NODE
from scheduler.model.node import parse_node
from scheduler.model.pod import parse_pod

PARKED, NOMINEES = 5_000, 1_000
# Nothing else is left for such a pod on a node that has any.
WHOLE_NODE = str(objects.NODE_CPUS)


class NoWrites:
    def report(self, pod, status): ...
    def announce(self, pod, event, *, by): ...
    def withdraw(self, uid): ...


def seconds(function, *arguments):
    started = time.process_time()
    function(*arguments)
    return time.process_time() - started


def peak_bytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024


class Trial:
    def __init__(self, size):
        config = parse_config(b.configuration(), InstalledPlugins())
        self.engine = Engine(config, NoWrites(), clock=time.time, random=Random(0), registry=CollectorRegistry())
        self.state, self.size, self.figures, self._names = self.engine.state, size, {}, count()

    def note(self, measure, value):
        self.figures[measure] = f"{value * 1000:,.{2 if value < 0.01 else 0}f} ms"

    def load(self, noun, total, make, take):
        before = peak_bytes()
        longest = max(seconds(take, make(index)) for index in range(total))
        self.figures[f"Memory for a {noun}"] = f"{(peak_bytes() - before) / total / 1000:.1f} kB"
        self.note(f"Longest step: taking in a {noun}", longest)

    def set_node(self, node):
        self.state.set_object(NODE, ("", node.name), node)

    def fill(self):
        size, kind = self.size, next(kind for kind in self.engine.kinds if kind.kind == "ReplicaSet")

        def take_service(index):
            self.state.set_object(kind, ("default", f"app-{index}"), kind.parse(objects.replica_set(index)))
            query = PodQuery(frozenset(["default"]), Selector.of({"app": f"app-{index}"}))
            self.engine.nodes.count(Matching(query, with_terminating=False))

        self.load("node", size.nodes, lambda index: parse_node(realism.node(objects.node(index))), self.set_node)
        self.load("pod", size.pods, lambda index: parse_pod(objects.running_pod(index, size)), self.state.set_bound)
        self.load("selector", size.services, int, take_service)

    def attempts(self, total, fields, *, places=True, nominates=False, stay=False):
        """The time of each. `fields` gives the arguments of each new pod."""
        times, pods = [], [parse_pod(objects.pod(f"new-{next(self._names)}", **fields(n))) for n in range(total)]
        for pod in pods:
            self.state.set_pending(pod)
            entry = self.state.queue.entries[pod.uid]
            self.state.queue.take(entry)
            times.append(seconds(self.engine._cycle.attempt, entry))
            outcome = pod.uid in self.state.assumed, bool(entry.status.nominated_node)
            assert outcome == (places, nominates), entry.status
        for pod in () if stay else pods:
            self.state.remove_pending(pod.uid)
        return times

    def decide(self, kind, fields, total=200, **outcome):
        times = self.attempts(total, fields, **outcome)
        self.note(f"Decision: {kind}", median(times))
        return max(times)

    def decisions(self):
        def own(n):
            return {"app": f"app-{n // 10}"}

        def spreading(n):
            return {"service": n // 10, "topologySpreadConstraints": [b.spread(own(n))]}

        def apart(n):
            return {"service": n // 10, "affinity": b.pod_anti_affinity(b.pod_term(own(n)))}

        longest = max(
            self.decide("plain", lambda n: {}),
            self.decide("pinned", lambda n: {"affinity": b.pinned_to(f"node-{n // 9 * 10 + n % 9 + 1}")}),
            self.decide("of a ReplicaSet, with preferred anti-affinity", lambda n: {"service": n // 10}),
            self.decide("and spread over zones", spreading),
            self.decide("and anti-affine by host", apart),
            self.decide("failing, each pod different", lambda n: {"cpu": str(100 + n)}, places=False),
            self.decide("failing, replicas", lambda n: {"cpu": "100"}, places=False),
        )
        self.note("Longest step: any of those decisions", longest)
        urgent = {"cpu": WHOLE_NODE, "priority": 10}
        longest = self.decide("preempting", lambda n: urgent, 7, places=False, nominates=True)
        self.note("Longest step: the first preemption", longest)

    def park(self):
        self.attempts(PARKED, lambda n: {"cpu": "100"}, places=False, stay=True)
        assert self.state.queue.sizes()["unschedulable"] == PARKED

    def crowd(self):
        self.park()
        self.decide(f"plain, beside {PARKED:,} parked pods", lambda n: {})
        for index in range(NOMINEES):
            status = {"nominatedNodeName": f"node-{index % self.size.nodes}"}
            self.state.set_pending(parse_pod(objects.pod(f"nominee-{index}", scheduler="other") | {"status": status}))
        self.decide(f"plain, beside {NOMINEES:,} nominees too", lambda n: {})

    def steps(self):
        self.park()  # the first lot was woken when the placed pods were taken away
        everyone, node = Matching(PodQuery(None, Selector())), self.engine.nodes[0]
        self.note("Longest step: a selector of every pod, first used", seconds(self.engine.nodes.count, everyone))
        self.note(f"Longest step: waking {PARKED:,} pods", seconds(self.state.queue.wake_all))
        self.note("Longest step: relabelling a node", seconds(self.set_node, node._replace(labels={b.ZONE: "new"})))
        self.note("Longest step: removing a node", seconds(self.state.set_object, NODE, ("", node.name), None))
        self.note("Longest step: a sweep", max(seconds(self.state.cluster.sweep) for _ in range(2)))
        self.note("Longest step: collecting all garbage, with nothing frozen", seconds(gc.collect))


def measure(size):
    structlog.configure(wrapper_class=structlog.make_filtering_bound_logger(logging.WARNING))
    gc.disable()
    trial = Trial(size)
    for part in (trial.fill, trial.decisions, trial.crowd, trial.steps):
        part()
    trial.figures["Memory in all"] = f"{peak_bytes() / 2**20:,.0f} MiB"
    return dict(sorted(trial.figures.items(), key=lambda each: each[0].split()[0]))
