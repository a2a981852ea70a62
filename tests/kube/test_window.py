"""How many binds are out at once, and which goes next."""

import asyncio

import pytest

from scheduler.kube.window import BINDS_PER_SECOND, LEAST, PATIENCE_SECONDS, SLOW_SECONDS, Window
from scheduler.offline.virtual_time import VirtualTimeLoop


class Server:
    def __init__(self):
        self.window = Window()
        self.started = {}
        self.out = self.most_out = 0

    async def bind(self, name, *, priority=0, seconds=0.01):
        async with self.window.turn(priority):
            self.started[name] = asyncio.get_running_loop().time()
            self.out += 1
            self.most_out = max(self.most_out, self.out)
            await asyncio.sleep(seconds)
            self.out -= 1


def run(*coroutines):
    async def together():
        await asyncio.gather(*coroutines)

    with asyncio.Runner(loop_factory=VirtualTimeLoop) as runner:
        runner.run(together())


def test_the_most_important_pod_goes_next_and_equals_keep_their_order():
    server = Server()
    run(*(server.bind(number) for number in range(20)), server.bind("urgent", priority=1))
    assert list(server.started) == [*range(LEAST), "urgent", *range(LEAST, 20)]


def test_a_stream_of_more_important_pods_holds_up_a_bind_only_briefly():
    server = Server()

    async def stream(name):
        for number in range(100):
            await server.bind((name, number), priority=1)

    run(*map(stream, range(40)), server.bind("lesser"))
    assert server.started["lesser"] <= PATIENCE_SECONDS + 0.02


@pytest.mark.parametrize("seconds", [0.002, 0.02, 0.1])
def test_a_far_server_gets_enough_at_once_to_reach_the_rate(seconds):
    server = Server()
    run(*(server.bind(number, seconds=seconds) for number in range(500)))
    assert server.most_out == pytest.approx(LEAST + BINDS_PER_SECOND * seconds, abs=1)


def test_a_few_quick_answers_do_not_keep_the_window_small():
    server = Server()
    run(*(server.bind(number, seconds=0.1 if number % 10 else 0.002) for number in range(500)))
    assert server.most_out > 30


def test_stuck_binds_hold_up_the_others_only_briefly():
    server = Server()
    run(*(server.bind(number, seconds=30) for number in range(LEAST)), server.bind("next"))
    assert server.started["next"] == pytest.approx(SLOW_SECONDS)


@pytest.mark.parametrize("after_seconds", [0.005, 0.01, 0.015], ids=["waiting", "just admitted", "out"])
def test_cancelled_binds_give_their_turns_back(after_seconds):
    server = Server()

    async def story():
        first = [asyncio.create_task(server.bind(number)) for number in range(100)]
        await asyncio.sleep(after_seconds)
        for task in first:
            task.cancel()
        await asyncio.wait(first)
        await asyncio.gather(*(server.bind(f"later-{number}") for number in range(LEAST)))

    run(story())
    assert server.started[f"later-{LEAST - 1}"] == pytest.approx(after_seconds)
