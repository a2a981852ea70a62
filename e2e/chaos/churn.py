"""`make churn`: does the memory of a leader and a standby stay flat while pods, nodes and Deployments come and go?

No name, label, request or selector is used twice, so whatever Berth keeps by one of them shows as growth.
"""

import argparse
import itertools
import statistics
import sys
import time
from collections import deque

from e2e import builders as b
from e2e.audit import audit
from e2e.chaos.probes import bound_by, metric
from e2e.cluster import Cluster
from e2e.control_plane import ControlPlane
from e2e.process import interruptible
from e2e.schedulers import Berth
from e2e.simulator import NodeSimulator

NODES = 30
DEPLOYMENTS = 4
STEP_SECONDS = 1
# Enough to fill Berth's caches of parsed values, which are bounded, well within the first half.
PODS_PER_STEP = 10
STEPS_OF_LIFE = 20
# Berth frees unused counts at the second of its five-minute sweeps, so only the second half is judged.
MAX_GROWTH = 0.02


class Churn:
    def __init__(self, api):
        self._api = api
        self._serial = itertools.count()
        self._nodes, self._batches = deque(), deque()
        for _ in range(NODES):
            self._add_node()
        for index in range(DEPLOYMENTS):
            name = f"web-{index}"
            rule = b.spread({"app": name}, hard=False, matchLabelKeys=["pod-template-hash"])
            web = b.deployment(name, replicas=10, cpu="100m", topologySpreadConstraints=[rule])
            web["spec"]["revisionHistoryLimit"] = 1
            api.create(web)

    def step(self, number):
        self._add_batch(f"batch-{number}")
        if len(self._batches) > STEPS_OF_LIFE:
            self._api.request("DELETE", f"{self._api.path('Pod')}?labelSelector=batch={self._batches.popleft()}")
        if number % 5 == 0:
            self._add_node()
            gone = self._nodes.popleft()
            self._api.delete("Node", gone)
            self._api.request(
                "DELETE", f"{self._api.path('Pod')}?fieldSelector=spec.nodeName={gone}&gracePeriodSeconds=0"
            )
        if number % 5 == 2:
            template = {"metadata": {"annotations": {"revision": str(number)}}}
            self._api.patch("Deployment", f"web-{number % DEPLOYMENTS}", {"spec": {"template": template}})

    def _add_node(self):
        serial = next(self._serial)
        self._nodes.append(name := f"node-{serial}")
        self._api.create(b.node(name, cpu="8", labels={b.ZONE: f"zone-{serial % 3}", "rack": name}))

    def _add_batch(self, name):
        self._batches.append(name)
        for index in range(PODS_PER_STEP):
            serial = str(next(self._serial))
            peers = {"matchLabels": {"batch": name}, "matchExpressions": [b.expression("serial", "NotIn", serial)]}
            pod = b.pod(
                f"pod-{serial}",
                cpu="100m" if index else "100",  # one of each batch stays Pending
                memory=f"{serial}Ki",
                labels={"batch": name, "serial": serial},
                affinity=b.pod_anti_affinity(b.pod_term(peers)),
            )
            self._api.create(pod)


def mebibytes(replica):
    return metric(replica, "process_resident_memory_bytes") / 2**20


def main():
    parser = argparse.ArgumentParser(prog="make churn", description=__doc__)
    parser.add_argument("--minutes", type=float, default=20)
    seconds = parser.parse_args().minutes * 60
    with (
        interruptible(),
        ControlPlane(controllers=True) as plane,
        NodeSimulator(plane.api) as simulator,
        Cluster(plane.api, simulator) as cluster,
        Berth(plane) as leader,
        Berth(plane) as standby,
    ):
        churn, started_at, samples = Churn(cluster.api), time.monotonic(), []
        print("minute  pods bound  leader MiB  standby MiB")
        for number in itertools.count():
            if (elapsed := time.monotonic() - started_at) >= seconds:
                break
            if elapsed >= len(samples) * seconds / 40:
                samples.append((mebibytes(leader), mebibytes(standby)))
                bound = bound_by(leader) + bound_by(standby)
                print(f"{elapsed / 60:6.1f}  {bound:10.0f}  {samples[-1][0]:10.1f}  {samples[-1][1]:11.1f}", flush=True)
            churn.step(number)
            time.sleep(max(0, started_at + (number + 1) * STEP_SECONDS - time.monotonic()))

        problems = audit(plane.api)
        for name, series in zip(("leader", "standby"), zip(*samples, strict=True), strict=True):
            middle = len(series) // 2
            growth = statistics.median(series[-3:]) / statistics.median(series[middle - 1 : middle + 2]) - 1
            print(f"The {name}'s memory grew by {growth:.1%} in the second half.")
            if growth > MAX_GROWTH:
                problems.append(f"the {name}'s memory grew by more than {MAX_GROWTH:.0%}")
    sys.exit("\n".join(problems) or None)


if __name__ == "__main__":
    main()
