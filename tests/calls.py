"""Measures work by counting calls, which unlike a time comes out the same on every run."""

import sys
from pathlib import Path

import plugins
import scheduler
from scheduler.core import plugin_timer

_FOLDERS = tuple(f"{Path(package.__file__).parent}/" for package in (scheduler, plugins))


def calls_in_scheduler(action):
    """How often `action` enters a function of Berth's own, generators' steps included."""
    calls = 0

    def count(frame, event, _):
        nonlocal calls
        file = frame.f_code.co_filename
        if event == "call" and file.startswith(_FOLDERS):
            # The timer, and what it calls, works for only a sample of the attempts.
            calls += plugin_timer.__file__ not in (file, frame.f_back.f_code.co_filename)

    sys.setprofile(count)
    try:
        action()
    finally:
        sys.setprofile(None)
    assert calls, "nothing was counted"
    return calls
