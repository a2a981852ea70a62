"""`budgetPolicy: Strict`, which evicts through the Eviction API."""

import pytest

from e2e.builders import node
from e2e.preemption.story import HIGH, LOW, configured, pod
from e2e.simulator import condition

WEB = {"app": "web"}

pytestmark = pytest.mark.berth_only


@pytest.fixture(autouse=True)
def strict(run_scheduler):
    return run_scheduler(configured(budgetPolicy="Strict"))


def test_pod_waits_until_the_budget_covers_every_victim(cluster):
    cluster.add(node("a"))
    cluster.run(*(pod(f"web-{n}", LOW, cpu="2", labels=WEB) for n in (1, 2)))
    cluster.protect("web", WEB, minAvailable=1, allows=1)
    cluster.add(pod("preemptor", HIGH, cpu="4"))
    cluster.expect_no_preemption("preemptor", f"would break PodDisruptionBudget {cluster.namespace}/web")

    cluster.api.patch("PodDisruptionBudget", "web", {"spec": {"minAvailable": 0}})
    cluster.wait_victims("web-1", "web-2")
    assert condition(cluster.pod("web-1"), "DisruptionTarget")["reason"] == "EvictionByEvictionAPI"
    cluster.wait_event("web-1", "Preempted")
    cluster.expect_preemption("preemptor", "a", "web-1", "web-2")


def test_pod_under_two_budgets_is_no_victim(cluster):
    cluster.add(node("a"))
    cluster.run(pod("web", LOW, cpu="4", labels=WEB))
    cluster.protect("one", WEB, minAvailable=0, allows=1)
    cluster.protect("two", WEB, minAvailable=0, allows=1)
    cluster.add(pod("preemptor", HIGH, cpu="4"))
    cluster.expect_no_preemption("preemptor", f"{cluster.namespace}/one overlapping {cluster.namespace}/two")

    cluster.api.delete("PodDisruptionBudget", "two")
    cluster.expect_preemption("preemptor", "a", "web")
