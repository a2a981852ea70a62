"""Checks the watch of bound pods against Berth's own binds.

A watch that has died without a word looks like a quiet one until its time is up. But every bind that was answered must
soon show in it. One bind at a time is followed, so the others cost nothing.
"""

import asyncio
from collections.abc import Callable

import structlog

from scheduler.core.state import State
from scheduler.kube.informer import Informer
from scheduler.kube.writer import ApiWriter

# Time is counted in looks, so that a stall of this process is not held against the watch.
LOOK_SECONDS = 0.2
# How long a bind may go unseen while the watch shows nothing at all, and while it shows other things.
MAX_SILENT_LOOKS = 5
MAX_LATE_LOOKS = 20
WHY = "the watch has not shown a pod that Berth bound"

log = structlog.get_logger()


async def expect_echoes(writer: ApiWriter, state: State, bound: Informer[str], catch_up: Callable[[str], None]) -> None:
    while True:
        await asyncio.sleep(LOOK_SECONDS)
        uid, writer.last_bound = writer.last_bound, ""
        if await _is_missed(uid, state, bound):
            log.warning("Watch is down", resource="pods", error=WHY)
            catch_up(WHY)  # whatever cut one watch may have cut them all
            if await _is_missed(uid, state, bound):
                bound.catch_up(WHY, relist=True)  # the server's own watch cache is stuck


async def _is_missed(uid: str, state: State, bound: Informer[str]) -> bool:
    silent = late = 0
    while uid in state.assumed:
        if silent >= MAX_SILENT_LOOKS or late >= MAX_LATE_LOOKS:
            return True
        position = bound.position
        await asyncio.sleep(LOOK_SECONDS)
        if bound.is_fresh:
            silent, late = silent + 1 if bound.position == position else 0, late + 1
    return False
