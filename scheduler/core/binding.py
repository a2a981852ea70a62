"""From Permit to the hand-over: one task for each assumed pod, which ends only when its room is accounted for.

A bind that timed out, or met a server error or a conflict, may have succeeded or may still. So a failure is settled by
reading the pod, and while an earlier request could land, the pod keeps its room and tries the same node again.
"""

import asyncio
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import structlog

from scheduler.core.outcomes import SCHEDULER_ERROR, UNSCHEDULABLE, Outcomes
from scheduler.core.outlet import Outlet
from scheduler.core.profile import PluginError
from scheduler.core.state import Placement, State
from scheduler.core.waiting import is_set_within
from scheduler.framework import ApiError
from scheduler.model.pod import Condition, Pod

# The API server gives up on a request after a minute.
REQUEST_LIFETIME_SECONDS = 65
# How long the watch may take to show a bound pod before the pod is looked up.
OVERDUE_SECONDS = 5
# A throttled bind slows the decisions behind it, as it should, but not for ever.
MAX_DEFERRALS = 10

log = structlog.get_logger()


class Binder:
    def __init__(
        self,
        *,
        state: State,
        outlet: Outlet,
        outcomes: Outcomes,
        clock: Callable[[], float],
        may_bind: asyncio.Event,
        on_progress: Callable[[], None],
    ) -> None:
        self._state = state
        self._outlet = outlet
        self._outcomes = outcomes
        self._clock = clock
        self._may_bind = may_bind
        self._on_progress = on_progress
        # The decisions whose first bind is ready to send or unanswered. A pod that waits or retries holds up no other.
        self.ahead: set[Placement] = set()

    def start(self, placement: Placement, tasks: asyncio.TaskGroup) -> None:
        self.ahead.add(placement)
        placement.task = tasks.create_task(self._complete(placement))
        placement.task.add_done_callback(lambda _: self._step_aside(placement))

    def _step_aside(self, placement: Placement) -> None:
        if placement in self.ahead:
            self.ahead.remove(placement)
            self._on_progress()

    async def _complete(self, placement: Placement) -> None:
        self._step_aside(placement)  # the engine sees this only if a plugin really waits
        if refusal := await self._prepare(placement):
            self._outcomes.abandon(placement, refusal)
            return
        self.ahead.add(placement)
        if not await self._bind(placement):
            return
        self._outcomes.scheduled(placement)
        self._step_aside(placement)
        for plugin in placement.profile.post_bind:
            try:
                with _stray_cancellation_as_error():
                    await plugin.post_bind(placement.pod, placement.node_name)
            except (Exception, SystemExit):
                log.exception("PostBind failed", plugin=plugin.name, pod=placement.pod.key)
        # A pod that was bound and deleted while the watch was down never shows up in it. Nor does one whose bind was
        # answered by a gateway, or undone by a restore.
        while not await is_set_within(placement.ended, OVERDUE_SECONDS):
            with suppress(ApiError):
                if (live := await self._look_up(placement)) and not live.node_name:
                    await self._bind(placement)

    async def _prepare(self, placement: Placement) -> Condition | None:
        pod, node_name = placement.pod, placement.node_name
        for gate in placement.profile.timed("Permit", placement.profile.permit):
            try:
                async with asyncio.timeout(gate.permit_timeout_seconds):
                    with _stray_cancellation_as_error():
                        reason = await gate.permit(pod, node_name)
            except TimeoutError:
                reason = f"rejected due to timeout after waiting {gate.permit_timeout_seconds:g}s at plugin {gate.name}"
            except (Exception, SystemExit) as error:
                return Condition(SCHEDULER_ERROR, str(PluginError("Permit", gate, error)))
            if reason is not None:
                return Condition(UNSCHEDULABLE, reason)
        for plugin in placement.profile.timed("PreBind", placement.profile.pre_bind):
            try:
                with _stray_cancellation_as_error():
                    reason = await plugin.pre_bind(pod, node_name)
            except (Exception, SystemExit) as error:
                return Condition(SCHEDULER_ERROR, str(PluginError("PreBind", plugin, error)))
            if reason is not None:
                return Condition(SCHEDULER_ERROR, str(PluginError("PreBind", plugin, reason)))
        return None

    async def _bind(self, placement: Placement) -> bool:
        """True once the pod is known to be on its node. False once its room has been given back."""
        in_doubt_until, failures, deferrals = 0.0, 0, 0
        while not placement.ended.is_set():
            try:
                await self._may_bind.wait()
                if self._still_fits(placement):
                    await self._send(placement)
                    return True
                if not placement.sent:
                    self._state.forget(placement)
                    self._state.queue.activate(placement.entry)
                    return False
                failure = Condition(SCHEDULER_ERROR, f"node {placement.node_name} changed while a bind was in doubt")
            except PluginError as error:
                failure = Condition(SCHEDULER_ERROR, str(error))
                if isinstance(cause := error.__cause__, ApiError):
                    if not cause.refused:
                        in_doubt_until = self._clock() + REQUEST_LIFETIME_SECONDS
                    elif cause.retry_seconds and not in_doubt_until and (deferrals := deferrals + 1) <= MAX_DEFERRALS:
                        await self._defer(placement, cause.retry_seconds)
                        continue
            if not placement.sent:
                self._outcomes.abandon(placement, failure)
                return False

            asked_at = self._clock()
            with suppress(ApiError):
                live = await self._look_up(placement)
                if live is None:
                    break
                if live.node_name:
                    return True
                if asked_at >= in_doubt_until:
                    self._outcomes.abandon(placement, failure)
                    return False
                if failures:  # one lost request is not worth a condition
                    self._outcomes.failed(placement.entry, failure, asked_at)
            self._step_aside(placement)
            await is_set_within(placement.ended, self._state.queue.backoff_seconds(failures) if failures else 0)
            failures += 1
        return placement.seen_bound

    async def _defer(self, placement: Placement, seconds: float) -> None:
        """No bind is out, so this is a mere decision again: it can be recalled, and is judged anew before the next."""
        placement.sent = False
        if placement.pod.uid not in self._state.queue.entries:
            self._state.forget(placement)
        await is_set_within(placement.ended, seconds)

    def _still_fits(self, placement: Placement) -> bool:
        """Judges the node again if the cluster has changed since the decision, other than by our own decisions."""
        if placement.ended.is_set():
            return False
        if placement.disturbances == self._state.disturbances:
            return True
        return self._state.still_fits(placement.profile, placement.pod, placement.node_name)

    async def _send(self, placement: Placement) -> None:
        placement.sent = True
        for plugin in placement.profile.timed("Bind", placement.profile.bind):
            try:
                with _stray_cancellation_as_error():
                    if await plugin.bind(placement.pod, placement.node_name):
                        return
            except (Exception, SystemExit) as error:
                raise PluginError("Bind", plugin, error) from error
        raise PluginError("Bind", placement.profile.bind[-1], "every Bind plugin skipped the pod")

    async def _look_up(self, placement: Placement) -> Pod | None:
        """The pod, if the placement still stands for it. Frees the room of one that is gone or went elsewhere."""
        live = await self._outlet.read_pod(placement.pod)
        if placement.ended.is_set():
            return None
        expected = (placement.node_name,) if live and live.terminating else (placement.node_name, "")
        if live and not live.finished and live.node_name in expected:
            return live
        self._state.forget(placement)
        self._state.remove_pending(placement.pod.uid)
        return None


@contextmanager
def _stray_cancellation_as_error() -> Iterator[None]:
    """A future that pods share is cancelled with any one of their tasks. The other tasks must not end silently."""
    try:
        yield
    except asyncio.CancelledError:
        if (task := asyncio.current_task()) and task.cancelling():
            raise
        raise RuntimeError("something that it awaited was cancelled") from None
