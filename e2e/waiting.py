"""Waiting on a condition, with a failure that shows what was there instead."""

import time
from pprint import pformat


class WaitTimeout(AssertionError):
    pass


def wait_until(read, holds=bool, *, what, timeout=10, show=pformat):
    """Calls `read` until `holds` accepts its result, and returns that result."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    pause = 0.005
    while not holds(state := read()):
        if time.monotonic() > deadline:
            raise WaitTimeout(f"waited {timeout} s for {what}; last saw:\n{show(state)}")
        time.sleep(pause)
        pause = min(pause * 1.5, 0.05)
    return state
