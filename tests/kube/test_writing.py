"""The bounds on writes that need no server to show."""

import asyncio
import socket
from types import SimpleNamespace

import pytest
from prometheus_client import CollectorRegistry

from e2e import builders
from scheduler.framework import ApiError, Event
from scheduler.kube import client as client_module
from scheduler.kube import events as events_module
from scheduler.kube.client import NOT_LEADING, Client
from scheduler.kube.credentials import Credentials
from scheduler.kube.events import EventWriter
from scheduler.model.pod import parse_pod
from tests.kube.test_credentials import kubeconfig

FAILED = Event("Warning", "FailedScheduling", "Scheduling", "no room")


def pod(name):
    raw = builders.pod(name)
    raw["metadata"]["uid"] = name
    return parse_pod(raw)


def test_events_beyond_the_bound_are_dropped_and_counted(monkeypatch):
    monkeypatch.setattr(events_module, "MAX_EVENTS", 5)
    writer = EventWriter(SimpleNamespace(may_write=True), registry := CollectorRegistry(), has_time=lambda: False)
    for name in "abcdefgh":
        writer.announce(pod(name), FAILED, "berth")
    writer.announce(pod("a"), FAILED._replace(note="a newer note takes no more room"), "berth")
    assert (len(writer.backlog), registry.get_sample_value("berth_events_dropped_total")) == (5, 3)


def test_repeated_events_do_not_queue_ahead_of_first_ones():
    writer = EventWriter(SimpleNamespace(may_write=True), CollectorRegistry(), has_time=lambda: False)
    writer.announce(pod("a"), FAILED, "berth")
    writer.backlog.discard(("a", FAILED.reason))  # as when it has been sent
    writer.announce(pod("a"), FAILED._replace(note="no room on one more node"), "berth")
    assert (len(writer.backlog), len(writer.repeats)) == (0, 1)


@pytest.mark.parametrize("meanwhile", [{"write_deadline": 0}, {"term": 1}], ids=["deadline", "term"])
def test_a_write_that_waits_beyond_its_right_to_write_is_not_sent(tmp_path, monkeypatch, meanwhile):
    connect = client_module.aiohttp.TCPConnector.connect

    async def write(credentials):
        async with Client(credentials) as client:

            async def connect_too_slowly(*args, **kwargs):
                vars(client).update(meanwhile)
                return await connect(*args, **kwargs)

            monkeypatch.setattr(client_module.aiohttp.TCPConnector, "connect", connect_too_slowly)
            await asyncio.wait_for(client.write("POST", "/api/v1/bindings", {}), 5)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        (path := tmp_path / "config").write_text(
            kubeconfig({"server": f"http://127.0.0.1:{listener.getsockname()[1]}"})
        )
        with pytest.raises(ApiError) as raised:
            asyncio.run(write(Credentials(path, None)))
        with listener.accept()[0] as connection:
            assert (raised.value.status, connection.recv(100)) == (NOT_LEADING, b"")
