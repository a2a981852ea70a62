"""Has the gang plugin publish how each gang stands, at a pace that leaves the API server to the binds."""

import asyncio
from collections import OrderedDict

import structlog

from scheduler.core.state import State
from scheduler.framework import ApiError, GangPlugin, ObjectKey, Pod

# A gang's members change in bursts, and one write serves for them all.
GATHER_SECONDS = 1
# A gang whose write failed waits twice as long each time, since a right that is missing may never be granted.
RETRY_SECONDS, MAX_RETRY_SECONDS = 10, 900
# A standby or a shadow writes nothing for months. The oldest news is the leader's to have published.
MAX_DUE_ON_STANDBY = 50_000

log = structlog.get_logger()


class GangNews:
    def __init__(self, plugin: GangPlugin, state: State, may_write: asyncio.Event) -> None:
        self._plugin = plugin
        self._state = state
        self._may_write = may_write
        self._due: OrderedDict[ObjectKey, None] = OrderedDict()
        self._any_due = asyncio.Event()
        self._retry_seconds: dict[ObjectKey, float] = {}  # of the gangs whose last write failed
        self._resting: set[ObjectKey] = set()
        self._logged: set[object] = set()  # the kinds of failure, since no gang was failing
        state.roster.on_news = self._note

    async def run(self) -> None:
        while True:
            await self._any_due.wait()
            await asyncio.sleep(GATHER_SECONDS)
            self._any_due.clear()
            for key in list(self._due):
                await self._may_write.wait()
                self._due.pop(key, None)
                if key not in self._resting:
                    await self._publish(key)

    async def _publish(self, key: ObjectKey) -> None:
        try:
            await self._plugin.publish(key, self._members(key))
        except (Exception, SystemExit) as error:
            self._log(key, error)
            seconds = min(2 * self._retry_seconds.get(key, 0) or RETRY_SECONDS, MAX_RETRY_SECONDS)
            self._retry_seconds[key] = seconds
            self._resting.add(key)
            asyncio.get_running_loop().call_later(seconds, self._retry, key)
        else:
            if self._retry_seconds.pop(key, None) and not self._retry_seconds:
                self._logged.clear()

    def _log(self, key: ObjectKey, error: BaseException) -> None:
        kind = error.status if isinstance(error, ApiError) else type(error)
        write_log = log.debug if kind in self._logged else log.warning
        self._logged.add(kind)
        write_log(
            "Can't publish a gang's status. Scheduling goes on, and the write is tried ever more rarely",
            gang="/".join(key),
            error=str(error) or repr(error),
        )
        log.debug("Plugin failed", exc_info=not isinstance(error, ApiError))

    def _retry(self, key: ObjectKey) -> None:
        self._resting.remove(key)
        self._note(key)

    def _note(self, key: ObjectKey) -> None:
        self._due[key] = None
        self._due.move_to_end(key)
        if len(self._due) > MAX_DUE_ON_STANDBY and not self._may_write.is_set():
            self._due.popitem(last=False)
        self._any_due.set()

    def _members(self, key: ObjectKey) -> list[Pod]:
        """A member is pending until it is seen bound, and has the condition that Berth last gave it."""
        gang, entries = self._state.roster.gangs.get(key), self._state.queue.entries
        if gang is None:
            return []
        pending = [entries[uid] for uid in (*gang.waiting, *gang.placed) if uid in entries]
        bound = [pod for uid, pod in gang.placed.items() if uid not in entries]
        return [*bound, *(entry.pod._replace(condition=entry.status.condition) for entry in pending)]
