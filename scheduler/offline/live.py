"""Lists a cluster once, with the user's own credentials. Every request is a GET."""

import asyncio
from collections.abc import Iterable
from typing import Any

from scheduler.framework import POD, ApiError, Json, Kind
from scheduler.kube.client import Client
from scheduler.kube.credentials import Credentials
from scheduler.model.kinds import NODE
from scheduler.offline.inventory import LIVE, Inventory

_FORBIDDEN, _NOT_FOUND = 403, 404


def read_cluster(credentials: Credentials, kinds: Iterable[Kind[Any]], inventory: Inventory) -> None:
    """Raises ApiError unless nodes and pods can be read. Any other kind that is forbidden only earns a note."""
    forbidden: list[str] = []

    async def list_all(client: Client, kind: Kind[Any]) -> list[Json]:
        items: list[Json] = []
        try:
            async for page in client.pages(kind):
                items += map(_slim, page["items"])
        except ApiError as error:
            if kind in (NODE, POD) or error.status not in (_FORBIDDEN, _NOT_FOUND):
                raise
            if error.status == _FORBIDDEN:
                forbidden.append(kind.plural)
        return items

    async def read() -> None:
        async with Client(credentials) as client, asyncio.TaskGroup() as tasks:
            lists = {kind: tasks.create_task(list_all(client, kind)) for kind in kinds}
        for kind, listing in lists.items():
            for raw in listing.result():
                inventory.add(kind, raw, LIVE)

    asyncio.run(read())
    if forbidden:
        inventory.notes.append(f"You may not list {', '.join(sorted(forbidden))}. The answer assumes there are none.")


def _slim(raw: dict[str, Any]) -> Json:
    """Without managedFields, which are half of an object, and without nulls where they would be read."""
    raw["metadata"].pop("managedFields", None)
    return raw if "containers" in raw.get("spec", ()) else dict(_without_nulls(raw))


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(each) for key, each in value.items() if each is not None}
    return list(map(_without_nulls, value)) if isinstance(value, list) else value
