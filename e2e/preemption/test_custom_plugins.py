"""A user's plugins take part in preemption with no code for it. Theirs is in `site`."""

from pathlib import Path

import pytest

from e2e import builders as b
from e2e.builders import node
from e2e.preemption.story import HIGH, LOW, MID, pod

pytestmark = pytest.mark.berth_only


@pytest.fixture
def run_with(run_scheduler, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("site")))
    return lambda name: run_scheduler(b.configuration(b.profile(plugins={"multiPoint": {"enabled": [{"name": name}]}})))


@pytest.mark.parametrize("how", ["in-filter", "in-pre-filter"])
def test_eviction_answers_a_users_filter(cluster, run_with, how):
    run_with("Tokens")
    cluster.add(node("a"))
    cluster.run(pod("victim", LOW))
    cluster.add(pod("preemptor", HIGH, labels={"tokens": how}))
    cluster.expect_preemption("preemptor", "a", "victim")


def test_unresolvable_rejection_evicts_nobody(cluster, run_with):
    run_with("Tokens")
    cluster.add(node("a"))
    cluster.run(pod("low", LOW))
    cluster.add(pod("high", HIGH, labels={"tokens": "for-good"}))
    cluster.expect_no_preemption("high", "1 Preemption is not helpful for scheduling")


def test_nomination_is_cleared_when_pre_bind_fails(cluster, run_with):
    run_with("FailingPreBind")
    cluster.add(node("a", cpu="1"))
    cluster.run(pod("low", LOW, cpu="1"))
    cluster.add(pod("mid", MID, cpu="1", labels={"fails": "yes"}))
    cluster.wait_nominated("mid")
    cluster.release("low")
    cluster.wait_pending("mid", "told to fail", reason="SchedulerError")
    assert cluster.nomination("mid") is None
