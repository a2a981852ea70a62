"""`make collisions`: how often two schedulers that fill the same nodes at once overcommit one.

Each gets half of the pods, which arrive interleaved and together ask for a fifth more room than there is. No kubelet
runs, so a pod that one would have refused stays on its node to be counted.
"""

import argparse
from collections import Counter

from e2e import builders as b
from e2e.chaos.probes import metric
from e2e.cluster import Cluster, is_decided
from e2e.control_plane import ControlPlane
from e2e.process import interruptible
from e2e.schedulers import Berth, KubeScheduler
from e2e.simulator import NodeSimulator
from e2e.waiting import wait_until

SLOTS_PER_NODE = 8
# kube-scheduler's own defaults, which a managed cluster's scheduler usually has.
DEFAULT_LIMIT = {"qps": 50, "burst": 100}


def fill(plane, second, nodes, limit):
    """The pods bound beyond their nodes' room, and the collisions that Berth counted."""
    settings = {"leaderElection": {"leaderElect": False}}
    limited = settings | ({"clientConnection": limit} if limit else {})
    with Cluster(plane.api, NodeSimulator(plane.api)) as cluster:
        cluster.add(*(b.node(f"node-{i}", cpu=str(SLOTS_PER_NODE)) for i in range(nodes)), wait=False)
        with (
            KubeScheduler(plane, b.configuration(b.profile("first"), **limited)),
            second(plane, b.configuration(b.profile("second"), **(settings if second is Berth else limited))) as rival,
        ):
            count = nodes * SLOTS_PER_NODE * 6 // 5
            cluster.api.create_all(
                b.pod(f"pod-{i}", cpu="1", scheduler=("first", "second")[i % 2]) for i in range(count)
            )
            wait_until(lambda: all(map(is_decided, cluster.api.list("Pod"))), what="every pod's turn", timeout=300)
            excess = sum(max(pods - SLOTS_PER_NODE, 0) for pods in Counter(cluster.placements().values()).values())
            return excess, int(metric(rival, "berth_collisions_total")) if second is Berth else None


def main():
    parser = argparse.ArgumentParser(prog="make collisions", description=__doc__)
    parser.add_argument("--nodes", type=int, default=100)
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    print(f"Pods bound beyond the room for {options.nodes * SLOTS_PER_NODE}, in each round (as Berth counted them)")
    with interruptible(), ControlPlane() as plane:
        for rate, limit in (("at its default rate limit", DEFAULT_LIMIT), ("with no rate limit", None)):
            for name, second in (("Berth", Berth), ("another", KubeScheduler)):
                rounds = [fill(plane, second, options.nodes, limit) for _ in range(options.rounds)]
                cells = (f"{excess}" if counted is None else f"{excess} ({counted})" for excess, counted in rounds)
                print(f"kube-scheduler {rate}, beside {name}: {', '.join(cells)}", flush=True)


if __name__ == "__main__":
    main()
