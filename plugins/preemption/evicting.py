"""Carries a plan out. A failure leaves the victims that are left untouched, for the next attempt to plan with."""

import asyncio
from collections.abc import Awaitable, Callable
from datetime import UTC, datetime

from plugins.preemption.books import Books, Record, Round, Sentence
from plugins.preemption.budgets import Budgets
from plugins.preemption.metrics import Metrics
from plugins.preemption.search import Victim
from scheduler.framework import POD, ApiError, Event, Handle, Pod

# How long a preemptor looks for other victims than one that the API server refused to delete.
REFUSAL_SECONDS = 60
_TOO_MANY_REQUESTS = 429


class Eviction:
    """One round's evictions. Making it recalls or condemns the victims, and it must then be `run`."""

    def __init__(self, handle: Handle, preemptor: Pod, record: Record, round_: Round, *, strict: bool) -> None:
        self._handle = handle
        self._books, self._metrics = handle.shared(Books), handle.shared(Metrics)
        self._preemptor, self._record, self._round = preemptor, record, round_
        self._strict = strict
        self._sentences: list[tuple[Victim, Sentence]] = []
        for victim in round_.plan.victims:
            if victim.pod.terminating:
                continue
            if handle.recall(victim.pod):
                self._announce(victim.pod)
            else:
                self._sentences.append((victim, self._books.claim(victim.pod)))

    async def run(self, nominated: Awaitable[bool]) -> None:
        finished = False
        try:
            if await nominated:
                await (self._evict_in_turn() if self._strict else self._evict_together())
                finished = all(sentence.served for _, sentence in self._sentences)
        finally:
            self._round.interrupted = not finished
            for _, sentence in self._sentences:
                self._books.release(sentence)

    async def _evict_together(self) -> None:
        evictions = (self._serve(victim, sentence, self._delete) for victim, sentence in self._sentences)
        for outcome in await asyncio.gather(*evictions, return_exceptions=True):
            if outcome is not None:
                raise outcome

    async def _evict_in_turn(self) -> None:
        """Those under a budget go first: only they can be refused, and a refusal wastes the evictions before it."""
        budgets = self._handle.shared(Budgets)
        for victim, sentence in sorted(self._sentences, key=lambda each: not budgets.over(each[0].pod)):
            await self._serve(victim, sentence, self._evict)

    async def _serve(self, victim: Victim, sentence: Sentence, remove: Callable[[Pod], Awaitable[bool]]) -> None:
        async with sentence.turn:
            if sentence.served or not self._is_wanted(victim.pod):
                return
            try:
                if not await remove(victim.pod):
                    return
            except ApiError as error:
                if not await self._is_gone(victim.pod, error):
                    self._note_refusal(victim.pod, error)
                    raise ApiError(error.status, f"can't evict {victim.pod.key}: {error}") from None
            else:
                self._round.evictions += 1
                self._announce(victim.pod)
                self._report_violation(victim)
            sentence.served = True

    def _is_wanted(self, victim: Pod) -> bool:
        """Whether the preemptor still waits for this plan, and the victim still stands in its way."""
        if self._record.round is not self._round or not self._handle.nominee(self._preemptor.uid):
            return False
        latest = self._handle.resident(victim.uid)
        return latest is not None and latest.node_name == victim.node_name and not latest.terminating

    async def _delete(self, victim: Pod) -> bool:
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": f"{self._preemptor.scheduler_name}: preempting to accommodate a higher priority pod",
            "lastTransitionTime": datetime.fromtimestamp(self._handle.now(), UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        }
        patch = {"metadata": {"uid": victim.uid}, "status": {"conditions": [condition]}}
        await self._handle.writer.patch(POD, (victim.namespace, victim.name), patch, subresource="status")
        # The disruption controller takes the condition back from a pod that is not deleted after all.
        if not self._is_wanted(victim):
            return False
        await self._handle.writer.delete(victim)
        return True

    async def _evict(self, victim: Pod) -> bool:
        await self._handle.writer.evict(victim)
        return True

    async def _is_gone(self, victim: Pod, error: ApiError) -> bool:
        """A write that meets a namesake fails as a conflict or as invalid, and so do others."""
        if error.status in (409, 422):
            return await self._handle.writer.read_pod(victim) is None
        return error.status == 404

    def _note_refusal(self, victim: Pod, error: ApiError) -> None:
        # After a budget's refusal, its status will soon say the same, and will also say when that ends.
        if error.refused and error.status != _TOO_MANY_REQUESTS:
            why = f"can't evict {victim.key}: {error}"
            self._record.refusals[victim.uid] = self._handle.now() + REFUSAL_SECONDS, why

    def _announce(self, victim: Pod) -> None:
        note = f"Preempted by pod {self._preemptor.uid} on node {victim.node_name}"
        self._tell(victim, Event("Normal", "Preempted", "Preempting", note))

    def _report_violation(self, victim: Victim) -> None:
        if budgets := victim.exceeds[0]:
            self._metrics.budget_violations.inc()
            note = f"Preempted beyond PodDisruptionBudget {', '.join(budgets)}: no node could do without breaking one"
            self._tell(victim.pod, Event("Warning", "DisruptionBudgetViolated", "Preempting", note))

    def _tell(self, victim: Pod, event: Event) -> None:
        self._handle.writer.announce(victim, event, by=self._preemptor.scheduler_name)
