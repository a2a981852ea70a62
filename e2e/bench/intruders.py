"""Pods that arrive at a steady rate while a backlog drains."""

import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from e2e import builders

PER_SECOND = 5


class Intruders:
    """A context manager. Creates pods with the `builders.pod` arguments, if there are any, while `is_draining()`."""

    def __init__(self, api, arguments, is_draining):
        self.count = 0
        self._api = api
        self._arguments = arguments
        self._is_draining = is_draining
        self._stopped = Event()
        # A create that a busy API server is slow to answer must not hold up the next.
        self._pool = ThreadPoolExecutor(16)
        self._work = []

    def __enter__(self):
        if self._arguments:
            self._work.append(self._pool.submit(self._arrive))
        return self

    def __exit__(self, *_):
        self._stopped.set()
        for each in self._work:
            each.result()
        self._pool.shutdown()

    def _arrive(self):
        due = time.monotonic()
        while not self._stopped.wait((due := due + 1 / PER_SECOND) - time.monotonic()):
            if self._is_draining():
                self.count += 1
                pod = builders.pod(f"intruder-{self.count:05}", **self._arguments)
                self._work.append(self._pool.submit(self._api.create, pod))
