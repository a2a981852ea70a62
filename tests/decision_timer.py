"""Times Berth's cycle with no I/O, for `make bench`. It lives here because e2e imports none of Berth's code.

Standard input has the nodes and pending pods as JSON. Standard output gets the CPU seconds and each pod's node. What is
timed runs from taking a pod off the queue to assuming it, and includes whatever the first decision has to build.
"""

import gc
import json
import sys
import time

from scheduler.cli.logs import configure_logs
from scheduler.model.kinds import NODE
from scheduler.model.pod import parse_pod
from tests.harness import Cluster


def load(state, objects):
    for node in objects["nodes"]:
        state.set_object(NODE, ("", node["metadata"]["name"]), NODE.parse(node))
    for pod in objects["pods"]:
        state.set_pending(parse_pod(pod))


def main():
    configure_logs("info")
    cluster = Cluster()
    engine = cluster.engine
    load(engine.state, json.load(sys.stdin))
    gc.freeze()  # as `berth run` does once it has listed the cluster
    start = time.process_time()
    placements = [engine._cycle.attempt(entry) for entry in iter(engine.state.queue.pop, None)]
    seconds = time.process_time() - start
    homes = {each.pod.name: each.node_name for each in placements if each}
    print(json.dumps({"cpu_seconds": seconds, "homes": homes}))
    cluster.close()


if __name__ == "__main__":
    main()
