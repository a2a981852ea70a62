"""No step of the event loop does all the work on a large gang. Here a gang is large from 5 members on."""

from collections import Counter

import pytest

from e2e.builders import node, pod
from e2e.gangs.builders import GPU, gang
from scheduler.core import gang_draft, gangs
from scheduler.core.binding import Binder
from scheduler.core.gang_search import Search
from scheduler.core.outcomes import Outcomes
from tests.gangs.looking import placed, said
from tests.preemption.pods import HIGH, LOW, MID, nodes, running


@pytest.fixture(autouse=True)
def small_slices(monkeypatch):
    monkeypatch.setattr(gangs, "DECISIONS_AT_ONCE", 4)
    monkeypatch.setattr(gang_draft, "STEPS_AT_ONCE", 4)


@pytest.fixture
def calls(cluster, monkeypatch):
    """Counts a method's calls by the virtual time, which only passes between slices."""

    def count(owner, name):
        counts, method = Counter(), getattr(owner, name)

        def counted(*arguments, **keywords):
            counts[cluster.loop.time()] += 1
            return method(*arguments, **keywords)

        monkeypatch.setattr(owner, name, counted)
        return counts

    return count


@pytest.fixture
def no_time(monkeypatch):
    monkeypatch.setattr(gangs, "SLICE_SECONDS", -1)


def test_binds_are_started_a_few_at_a_time(cluster, calls):
    started = calls(Binder, "start")
    cluster.add(node("a", cpu="20"), *gang("g", 20))
    assert len(placed(cluster, "g")) == 20 and max(started.values()) == 4


def test_member_that_is_deleted_before_its_bind_starts_is_not_bound(cluster):
    cluster.add(node("a", cpu="20"), *gang("g", 20))
    cluster.advance(0.001)
    cluster.delete("g-9")
    assert len(placed(cluster, "g")) == len(cluster.requests("bind")) == 19
    assert len(cluster.engine.state.cluster.residents) == 19


@pytest.mark.parametrize("present", [19, 20], ids=["incomplete", "no room"])
def test_members_are_told_in_slices(cluster, calls, no_time, present):
    told = calls(Outcomes, "failed")
    cluster.add(node("a"), *gang("g", 20)[: present + 1])
    assert said(cluster, "g") and told.total() == present and max(told.values()) == 1


def test_members_are_nominated_in_slices(cluster, calls, no_time):
    told = calls(Outcomes, "failed")
    cluster.add(*nodes("abcdef"), *(running(f"on-{name}", name, LOW, 4) for name in "abcdef"))
    cluster.add(*gang("g", 6, cpu="4", priority=MID))
    cluster.advance(1)
    assert len(cluster.terminating()) == 6 and max(told.values()) == 1


@pytest.mark.parametrize("spoil", ["thief", "member", "node"])
@pytest.mark.parametrize("nominated", range(1, 7))
def test_plan_that_is_spoiled_between_two_nominations_evicts_nobody(cluster, no_time, nominated, spoil):
    cluster.add(*nodes("abcdef"), *(running(f"on-{name}", name, LOW, 2) for name in "abcdef"))
    cluster.add(*gang("g", 6, cpu="4", priority=MID))
    while len(cluster.engine.state.cluster.nominees) < nominated:
        cluster.advance(0.001)
    if spoil == "thief":
        cluster.add(pod("thief", cpu="1", node="c", priority=HIGH))
    elif spoil == "node":
        cluster.delete("c", kind="Node")
    else:
        cluster.delete("g-3")
    cluster.advance(10)
    assert not cluster.terminating() and not cluster.engine.state.cluster.nominees


def test_harmless_news_between_two_nominations_does_not_stop_the_plan(cluster, no_time):
    cluster.add(*nodes("abcdef"), *(running(f"on-{name}", name, LOW, 2) for name in "abcdef"))
    cluster.add(*gang("g", 6, cpu="4", priority=MID))
    for tick in range(100):
        cluster.patch("g-5", {"status": {"message": str(tick)}})
        cluster.advance(0.01)
    assert len(cluster.terminating()) == 6


def test_disturbed_draft_is_judged_again_in_slices(cluster, calls, no_time):
    judged = calls(Search, "still_fits")
    cluster.add(node("a", cpu="20"), *gang("g", 20))
    cluster.advance(0.05)
    cluster.add(node("b", cpu="100m"))
    cluster.advance(1)
    assert len(placed(cluster, "g")) == judged.total() == 20 and max(judged.values()) == 1


def test_sparing_victims_takes_work_in_proportion_to_the_members(cluster, calls):
    judged = calls(Search, "still_fits")
    for name in "abcdefghijklmnopqrst":
        cluster.add(node(name, cpu="6", resources={GPU: "2"}))
        cluster.add(running(f"small-{name}", name, LOW, 2), running(f"large-{name}", name, MID, 4))
    cluster.add(*gang("g", 40, cpu="2", resources={GPU: "1"}, priority=HIGH))
    cluster.advance(1)
    assert {name[:5] for name in cluster.terminating()} == {"large"} and judged.total() <= 4 * 40
