"""A TCP relay on loopback that holds every byte for half a round trip each way, as distance does.

It neither reads requests nor makes one wait for another. Arguments: its port, the server's, and the round trip in ms.
"""

import asyncio
import sys
from collections import deque
from contextlib import suppress

import uvloop

from e2e.process import LOOPBACK


async def carry(reader, writer, seconds):
    loop, held = asyncio.get_running_loop(), deque()

    def deliver():
        if not (chunk := held.popleft()):
            writer.close()
        elif not writer.is_closing():
            writer.write(chunk)

    def hold(chunk):
        # Timers that are due together may fire in any order, so each sends whatever is oldest.
        held.append(chunk)
        loop.call_later(seconds, deliver)

    with suppress(ConnectionError):
        while chunk := await reader.read(2**20):
            hold(chunk)
    hold(b"")


async def serve(port, server_port, round_trip_millis):
    async def relay(from_client, to_client):
        from_server, to_server = await asyncio.open_connection(LOOPBACK, server_port)
        seconds = round_trip_millis / 2000
        await asyncio.gather(carry(from_client, to_server, seconds), carry(from_server, to_client, seconds))

    server = await asyncio.start_server(relay, LOOPBACK, port, backlog=1024)
    print("listening", flush=True)
    await server.serve_forever()


if __name__ == "__main__":
    uvloop.run(serve(*map(int, sys.argv[1:])))
