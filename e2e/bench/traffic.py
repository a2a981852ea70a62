"""What others do to the cluster while a contender works."""

import math
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from threading import Event, Thread

from e2e import builders as b
from e2e.bench import realism
from e2e.bench.snapshots import create
from e2e.bench.workloads import INTRUDER, REPLICA_SET, SMALL, Arrival, node_name

# A kubelet with nothing new to say writes its node's status this often. It renews a Lease far more often, but no
# scheduler watches those, so none are sent.
HEARTBEAT_SECONDS = 300
INTRUDERS_PER_SECOND = 5
SINGLE_PODS_PER_SECOND = 10
SCALINGS_PER_SECOND, PODS_PER_SCALING = 10, 5
CHURNING_NODES_PER_SECOND, CHURNING_PODS_PER_SECOND = 1, 5


class Steadily:
    """A context manager. Calls `act` with 0, 1, 2 and so on at a steady rate, on the beats at which `when()`.

    A call that a busy API server is slow to answer holds up no other, unless `at_once` calls are under way.
    """

    def __init__(self, per_second, act, *, when=lambda: True, times=math.inf, at_once=16):
        self.count = 0
        self._per_second = per_second
        self._act = act
        self._when = when
        self._times = times
        self._stopped = Event()
        self._pool = ThreadPoolExecutor(at_once)
        self._beats = Thread(target=self._beat)
        self._work = []

    def __enter__(self):
        self._beats.start()
        return self

    def __exit__(self, *_):
        self._stopped.set()
        self._beats.join()
        self._pool.shutdown(cancel_futures=True)
        for each in self._work:
            if not each.cancelled():
                each.result()

    def _beat(self):
        due = time.monotonic()
        while self.count < self._times and not self._stopped.wait(max(due - time.monotonic(), 0)):
            due += 1 / self._per_second
            if self._when():
                self._work.append(self._pool.submit(self._act, self.count))
                self.count += 1


def heartbeats(api, workload):
    def beat(number):
        path = api.path("Node", node_name(number % workload.size.nodes), "status") + "?fieldManager=kubelet"
        patch = realism.heartbeat(datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))
        api.request("PATCH", path, patch, content_type="application/strategic-merge-patch+json")

    return Steadily(workload.size.nodes / HEARTBEAT_SECONDS, beat, when=lambda: workload.realistic)


def intruders(api, workload, is_draining):
    def intrude(number):
        create(api, b.pod(f"{INTRUDER}{number:05}", **workload.intruder), workload)

    return Steadily(
        INTRUDERS_PER_SECOND, intrude, when=is_draining, times=workload.intruder_limit if workload.intruder else 0
    )


def arrivals(api, workload):
    """Creates the measured pods, if they aren't a backlog."""
    count = workload.size.pending

    def scale(number):
        api.patch("ReplicaSet", REPLICA_SET, {"spec": {"replicas": min((number + 1) * PODS_PER_SCALING, count)}})

    if workload.arrival is Arrival.REPLICA_SET:
        return Steadily(SCALINGS_PER_SECOND, scale, times=math.ceil(count / PODS_PER_SCALING), at_once=1)
    pods = list(workload.pending_pods())
    per_second = SINGLE_PODS_PER_SECOND if workload.arrival is Arrival.SINGLY else math.inf
    return Steadily(per_second, lambda number: create(api, pods[number], workload), times=count)


def churn(api, workload):
    """Nodes and running pods come, and each goes a second later."""

    def node(number):
        return workload.node(workload.size.nodes + number)

    def pod(number):
        return b.pod(f"churn-{number:05}", node=node_name(number % workload.size.nodes), **SMALL)

    def turning(per_second, build):
        def turn(number):
            create(api, item := build(number), workload)
            if number >= per_second:
                api.delete(item["kind"], build(number - per_second)["metadata"]["name"], gracePeriodSeconds=0)

        return Steadily(per_second, turn, at_once=1)

    return [turning(CHURNING_NODES_PER_SECOND, node), turning(CHURNING_PODS_PER_SECOND, pod)]
