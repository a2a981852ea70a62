"""Leader election on a Lease.

The right to write is a deadline on the monotonic clock, counted from before the renewal that granted it was sent, and
shorter than the Lease's duration. So it runs out in time even if a renewal hangs or the process is frozen. A rival
counts the duration from when it saw the Lease change, so no two clocks are compared.
"""

import asyncio
import math
import socket
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog

from scheduler.config.schema import LeaderElection
from scheduler.framework import ApiError
from scheduler.kube.client import Client
from scheduler.kube.events import micro_time

# A standby looks this often, if the retry period is longer, so that a handover is quick.
STANDBY_SECONDS = 0.5
RELEASE_SECONDS = 2

log = structlog.get_logger()


class Lease:
    """Moves the client's write deadline. `on_change` is called when the Lease is gained or lost."""

    def __init__(self, client: Client, settings: LeaderElection, on_change: Callable[[], None]) -> None:
        self._client = client
        self._settings = settings
        self._on_change = on_change
        self._identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        self._collection = f"/apis/coordination.k8s.io/v1/namespaces/{settings.resource_namespace}/leases"
        self._path = f"{self._collection}/{settings.resource_name}"
        self._seen: dict[str, Any] | None = None
        self._seen_at = 0.0
        self._last_rival = ""
        self._expiry: asyncio.TimerHandle | None = None
        self.failure = ""  # of the last try
        self.held = False
        client.write_deadline = -math.inf

    async def run(self, is_fit: Callable[[], bool]) -> None:
        """A replica that is not fit to lead neither takes the Lease nor renews it."""
        while True:
            period = self._settings.retry_period
            await asyncio.sleep(period if self.held and not self.failure else min(period, STANDBY_SECONDS))
            try:
                await (self.try_to_hold() if is_fit() else self._look())
                self.failure = ""
            except ApiError as error:
                if str(error) != self.failure:
                    log.warning("Can't take or renew the Lease", error=str(error))
                self.failure = str(error)

    async def try_to_hold(self) -> None:
        asked_at = time.monotonic()
        with self._client.errors():
            async with asyncio.timeout(self._settings.renew_deadline / 2):
                if not await self._claim():
                    self._lose()
                    return
        if time.monotonic() >= self._client.write_deadline:
            self._lose()  # a lapse ends the term, even if the timer has not fired yet
        self._client.write_deadline = asked_at + self._settings.renew_deadline
        if self._expiry:
            self._expiry.cancel()
        self._expiry = asyncio.get_running_loop().call_later(self._client.write_deadline - time.monotonic(), self._lose)
        if not self.held:
            self.held = True
            log.info("Became the leader", identity=self._identity)
            self._on_change()

    async def _look(self) -> None:
        """Keeps counting a rival's term, so that it need not be waited out again later."""
        with self._client.errors():
            async with asyncio.timeout(self._settings.renew_deadline / 2):
                await self._read()

    async def release(self) -> None:
        """To be called once `run` has been stopped."""
        was_held, self.held, self._client.write_deadline = self.held, False, -math.inf
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(RELEASE_SECONDS):
                while was_held and (lease := await self._read()) and self._holder(lease) == self._identity:
                    lease["spec"] |= {"holderIdentity": "", "leaseDurationSeconds": 1}
                    try:
                        await self._client.lease_request("PUT", self._path, lease)
                        return
                    except ApiError as error:
                        if error.status != 409:  # a last renewal may land late
                            raise

    def _lose(self) -> None:
        self._client.write_deadline = -math.inf
        if self.held:
            self.held = False
            self._client.term += 1
            log.warning("Lost the Lease, and stopped scheduling")
            self._on_change()

    async def _claim(self) -> bool:
        lease = await self._read()
        # A Lease that was deleted under a rival is that rival's until it would have expired.
        if self._seen and self._holder(self._seen) not in ("", self._identity):
            duration = self._seen["spec"].get("leaseDurationSeconds") or self._settings.lease_duration
            if time.monotonic() - self._seen_at < duration:
                if (leader := self._holder(self._seen)) != self._last_rival:
                    self._last_rival = leader
                    log.info("Standing by", leader=leader)
                return False
        now, spec = micro_time(time.time()), dict(lease["spec"]) if lease else {}
        if spec.get("holderIdentity") != self._identity:
            transitions = spec.get("leaseTransitions", -1) + 1
            spec |= {"holderIdentity": self._identity, "acquireTime": now, "leaseTransitions": transitions}
        spec |= {"renewTime": now, "leaseDurationSeconds": math.ceil(self._settings.lease_duration)}
        blank = {"apiVersion": "coordination.k8s.io/v1", "kind": "Lease"}
        body = (lease or blank | {"metadata": {"name": self._settings.resource_name}}) | {"spec": spec}
        try:
            method, path = ("PUT", self._path) if lease else ("POST", self._collection)
            self._seen = await self._client.lease_request(method, path, body)
        except ApiError as error:
            if error.status == 409 and not self.held:
                return False
            raise
        return True

    async def _read(self) -> dict[str, Any] | None:
        try:
            lease: dict[str, Any] = await self._client.lease_request("GET", self._path)
        except ApiError as error:
            if error.status == 404:
                return None
            raise
        if self._seen is None or lease["spec"] != self._seen["spec"]:
            self._seen, self._seen_at = lease, time.monotonic()
        return lease

    @staticmethod
    def _holder(lease: dict[str, Any]) -> str:
        return lease["spec"].get("holderIdentity") or ""
