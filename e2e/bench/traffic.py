"""What others do to the cluster while a contender works."""

import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from threading import Event

from e2e.bench import realism
from e2e.bench.workloads import node_name

# A kubelet with nothing new to say writes its node's status this often. It renews a Lease far more often, but no
# scheduler watches those, so none are sent.
HEARTBEAT_SECONDS = 300


class Steadily:
    """A context manager. Calls `act` with 0, 1, 2 and so on at a steady rate, on the beats at which `when()`."""

    def __init__(self, per_second, act, when=lambda: True):
        self.count = 0
        self._per_second = per_second
        self._act = act
        self._when = when
        self._stopped = Event()
        # A request that a busy API server is slow to answer must not hold up the next.
        self._pool = ThreadPoolExecutor(16)
        self._work = []

    def __enter__(self):
        self._work.append(self._pool.submit(self._beat))
        return self

    def __exit__(self, *_):
        self._stopped.set()
        for each in self._work:
            each.result()
        self._pool.shutdown()

    def _beat(self):
        due = time.monotonic()
        while not self._stopped.wait((due := due + 1 / self._per_second) - time.monotonic()):
            if self._when():
                self._work.append(self._pool.submit(self._act, self.count))
                self.count += 1


def heartbeats(api, nodes):
    def beat(number):
        path = api.path("Node", node_name(number % nodes), "status") + "?fieldManager=kubelet"
        patch = realism.heartbeat(datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"))
        api.request("PATCH", path, patch, content_type="application/strategic-merge-patch+json")

    return Steadily(nodes / HEARTBEAT_SECONDS, beat)
