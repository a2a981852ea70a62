"""Posts a prepared list of bindings and does nothing else, which shows the most that the API server can take."""

import asyncio
import json
import signal
import sys
from pathlib import Path

import aiohttp
import uvloop

from e2e.api import Api

CONCURRENCY = 32


async def bind_all(api, placements):
    remaining = iter(placements.items())

    async def work(session):
        for pod, node in remaining:
            binding = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
            async with session.post(api.path("Pod", pod, "binding"), json=binding, ssl=api.tls) as response:
                await response.read()

    async with aiohttp.ClientSession(api.server, headers=api.headers, raise_for_status=True) as session:
        await asyncio.gather(*(work(session) for _ in range(CONCURRENCY)))


if __name__ == "__main__":
    kubeconfig, plan = sys.argv[1:]
    uvloop.run(bind_all(Api(kubeconfig), json.loads(Path(plan).read_text())))
    # Stay, as a scheduler would, so that the process can be measured.
    signal.pause()
