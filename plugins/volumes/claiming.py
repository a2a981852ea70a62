"""Carries out a pod's plans: one write for each claim, and a wait for the volume controller or the provisioner.

Each write names the version of the object that was judged, so it never overwrites anyone. It follows that any other
version that the watch shows afterwards is no older than the write, and says what became of it.
"""

import asyncio
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from plugins.volumes.assumed import Plan
from plugins.volumes.kinds import BOUND_BY_CONTROLLER, CLAIM, SELECTED_NODE, VOLUME
from plugins.volumes.storage import Storage
from scheduler.framework import ApiError, Handle, Json, Kind, ObjectKey

# The longest wait for the watch to show what a write ran into or did.
CATCH_UP_SECONDS = 10
# Nodes announce no changes to plugins, so a wait looks at its node this often.
NODE_CHECK_SECONDS = 2
_CONFLICT = 409


class _Failure(Exception):
    pass


class _Seen(NamedTuple):
    """The object that a plan writes to, as the watch last showed it."""

    kind: Kind[Any]
    key: ObjectKey
    version: str
    as_planned: bool


class Claiming:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._storage = handle.shared(Storage)
        self._waiters: dict[ObjectKey, set[asyncio.Event]] = {}  # only claims have a namespace, so keys can't clash
        self._storage.claims.subscribe(self._on_change)
        self._storage.volumes.subscribe(self._on_change)

    async def carry_out(self, plans: Sequence[Plan], node_name: str, timeout_seconds: float) -> str | None:
        """Returns None once every claim is bound, or else why not, having taken back what can be taken back."""
        replaced: dict[Plan, str | None] = {}  # for each plan that has been asked for, the version written over
        try:
            # Existing volumes go first: they can be lost to others, and until a volume is made nothing is spent.
            for plan in sorted(plans, key=lambda plan: not plan.volume_name):
                replaced[plan] = await self._ask(plan)
            await self._await_answers(replaced, node_name, timeout_seconds)
        except _Failure as failure:
            for plan in plans if timeout_seconds else ():
                if plan.written and len(plan.holders) == 1:
                    with suppress(_Failure, ApiError, TimeoutError):
                        await self._take_back(plan, replaced.get(plan))
            return f"binding volumes: {failure}"
        return None

    async def _ask(self, plan: Plan) -> str | None:
        try:
            return await self._write(plan, _request(plan), lambda: self._needs_asking(plan))
        except TimeoutError:
            raise _Failure(f'the write for persistentvolumeclaim "{plan.claim.key.name}" met a conflict') from None
        except ApiError as error:
            raise _Failure(error) from None

    def _needs_asking(self, plan: Plan) -> bool:
        seen, claim = self._seen(plan), self._storage.claim(plan.claim.key)
        if seen.as_planned or (claim and claim.volume_name):
            return False
        volume = self._storage.volumes.get(plan.volume_name)
        if volume and (volume.claim or volume.terminating or self._storage.claims_naming[volume.name]):
            raise _Failure(f'persistentvolume "{volume.name}" is no longer available')
        if claim and claim.selected_node:
            raise _Failure(f'persistentvolumeclaim "{claim.key.name}" was given to node {claim.selected_node}')
        return True

    async def _await_answers(self, replaced: dict[Plan, str | None], node_name: str, seconds: float) -> None:
        """Outwaits every claim even if one has failed. A retry elsewhere would split the pod's volumes over nodes."""
        waiting, failures = dict(replaced), []
        # Pods that share a claim give up together. If they took turns, it would never be taken back.
        for plan in waiting:
            plan.asked_at = min(plan.asked_at, self._handle.now())
        started_at = min(plan.asked_at for plan in waiting)

        def all_answered() -> bool:
            if not len(self._handle.nodes.named([node_name])):
                raise _Failure(f"node {node_name} is gone")
            for plan, version in list(waiting.items()):
                try:
                    if not self._is_bound(plan, version):
                        continue
                except _Failure as failure:
                    failures.append(failure)
                del waiting[plan]
            return not waiting

        try:
            async with asyncio.timeout(started_at + seconds - self._handle.now()):
                await self._until(all_answered, replaced)
        except TimeoutError:
            name = next(iter(waiting)).claim.key.name
            failures.append(_Failure(f'persistentvolumeclaim "{name}" was not bound within {seconds:g}s'))
        if failures:
            raise failures[0]

    def _is_bound(self, plan: Plan, replaced: str | None) -> bool:
        seen, claim = self._seen(plan), self._storage.claim(plan.claim.key)
        if claim and claim.volume_name:
            return claim.bound and self._storage.volumes.get(claim.volume_name) is not None
        if seen.as_planned or seen.version == replaced:
            return False
        if plan.volume_name:
            raise _Failure(f'persistentvolume "{plan.volume_name}" no longer names the claim')
        raise _Failure(f'provisioning failed for PVC "{plan.claim.key.name}"')

    async def _take_back(self, plan: Plan, replaced: str | None) -> None:
        def is_pending() -> bool:
            seen = self._seen(plan)
            return seen.as_planned and bool(seen.version) and len(plan.holders) == 1

        await self._catch_up(plan, replaced)
        await self._write(plan, _withdrawal(plan), is_pending)

    async def _write(self, plan: Plan, patch: Json, is_needed: Callable[[], bool]) -> str | None:
        """Returns the version that it wrote over, or None if there was no need to write."""
        while is_needed():
            kind, key, version, _ = self._seen(plan)
            plan.written = True
            try:
                metadata = patch["metadata"] | {"resourceVersion": version}
                await self._handle.writer.patch(kind, key, {**patch, "metadata": metadata})
                return version
            except ApiError as error:
                if error.status != _CONFLICT:
                    raise
            await self._catch_up(plan, version)
        return None

    async def _catch_up(self, plan: Plan, stale_version: str | None) -> None:
        async with asyncio.timeout(CATCH_UP_SECONDS):
            await self._until(lambda: self._seen(plan).version != stale_version, [plan])

    def _seen(self, plan: Plan) -> _Seen:
        claim = self._storage.claim(plan.claim.key)
        if claim is None or claim.uid != plan.claim.uid or claim.terminating:
            raise _Failure(f'persistentvolumeclaim "{plan.claim.key.name}" was deleted')
        if not plan.volume_name:
            return _Seen(CLAIM, claim.key, claim.version, claim.selected_node == plan.node_name)
        if (volume := self._storage.volumes.get(plan.volume_name)) is None:
            raise _Failure(f'persistentvolume "{plan.volume_name}" was deleted')
        return _Seen(VOLUME, ("", volume.name), volume.version, volume.is_for(claim))

    async def _until(self, holds: Callable[[], bool], plans: Collection[Plan]) -> None:
        while not holds():
            claims = filter(None, (self._storage.claim(plan.claim.key) for plan in plans))
            keys = {key for claim in claims for key in (claim.key, ("", claim.volume_name))}
            with (
                self._watching(keys.union(("", plan.volume_name) for plan in plans)) as changed,
                suppress(TimeoutError),
            ):
                async with asyncio.timeout(NODE_CHECK_SECONDS):
                    await changed.wait()

    @contextmanager
    def _watching(self, keys: Collection[ObjectKey]) -> Iterator[asyncio.Event]:
        changed = asyncio.Event()
        for key in keys:
            self._waiters.setdefault(key, set()).add(changed)
        try:
            yield changed
        finally:
            for key in keys:
                self._waiters[key].remove(changed)
                if not self._waiters[key]:
                    del self._waiters[key]

    def _on_change(self, key: ObjectKey, old: object, new: object) -> None:
        for changed in self._waiters.get(key, ()):
            changed.set()


def _request(plan: Plan) -> Json:
    if not plan.volume_name:
        return {"metadata": {"annotations": {SELECTED_NODE: plan.node_name}}}
    claim = {"apiVersion": CLAIM.api_version, "kind": CLAIM.kind, **plan.claim.key._asdict(), "uid": plan.claim.uid}
    return {"metadata": {"annotations": {BOUND_BY_CONTROLLER: "yes"}}, "spec": {"claimRef": claim}}


def _withdrawal(plan: Plan) -> Json:
    if not plan.volume_name:
        return {"metadata": {"annotations": {SELECTED_NODE: None}}}
    return {"metadata": {"annotations": {BOUND_BY_CONTROLLER: None}}, "spec": {"claimRef": None}}
