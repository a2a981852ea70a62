"""Stops a gang's evictions when a gang of higher priority takes room that its plan counted on.

A preemptor's evictions are sent only while it is nominated. So the members whose evictions are under way lose their
nominations, and the gang's next trial takes up again those that are still of use. The other members keep their room.
"""

import math
from collections.abc import Awaitable, Callable, Iterable

from scheduler.core.cycle import FollowUp
from scheduler.core.gang_draft import Step
from scheduler.core.gang_roster import Gang
from scheduler.core.queue import Entry
from scheduler.core.state import State


class Evictions:
    def __init__(self, state: State) -> None:
        self._state = state
        self._under_way: dict[Entry, object] = {}  # each member's latest action

    def follow_up(self, entry: Entry, action: Callable[[Awaitable[bool]], Awaitable[None]]) -> FollowUp:
        async def run(nominated: Awaitable[bool]) -> None:
            try:
                await action(nominated)
            finally:
                if self._under_way.get(entry) is run:
                    del self._under_way[entry]

        self._under_way[entry] = run
        return FollowUp(entry, entry.status.nominated_node, run)

    def make_way(self, gang: Gang, steps: Iterable[Step]) -> None:
        """To be called with a gang's decision, while the nominees that it displaces are still there."""
        if not self._under_way:
            return
        state = self._state
        rivals = dict.fromkeys(
            state.roster.gang_of.get(nominee.pod.uid)
            for step in steps
            for nominee in state.nominees_on(step.node_name)
            if nominee.pod.priority < step.entry.pod.priority
        )
        for rival in rivals:
            if rival is None or rival is gang:
                continue
            for entry in [entry for entry in rival.waiting.values() if entry in self._under_way]:
                rival.rests_until = rival.turn_at = -math.inf
                state.set_status(entry, entry.status._replace(nominated_node=""))
                state.queue.activate(entry)
