"""What disruption budgets allow. No controller runs here, so a status changes only when a test changes it."""

import pytest

from tests.preemption.pods import HIGH, LOW, MID, WEB, budget, configured, nodes, outcome, pending, running

BUDGET = "PodDisruptionBudget"


@pytest.fixture
def strict(cluster):
    cluster.start(configured(budgetPolicy="Strict"))
    return cluster


def protected_or_dearer(cluster, *budgets):
    """A cheap victim with the label on node a, and a dearer one without on b."""
    cluster.add(*nodes("ab"), running("web", "a", LOW, 4, labels=WEB), running("plain", "b", MID, 4), *budgets)


def in_namespace(item, namespace):
    return item | {"metadata": item["metadata"] | {"namespace": namespace}}


def with_generation(item, generation):
    return item | {"metadata": item["metadata"] | {"generation": generation}}


@pytest.mark.parametrize(
    ("item", "victim"),
    [
        (budget("it", WEB, allows=1, healthy=1), "web"),
        (budget("it", WEB, allows=0, healthy=1), "plain"),
        (budget("it", None, allows=0, healthy=0), "web"),
        (in_namespace(budget("it", WEB, allows=0, healthy=0), "other"), "web"),
        (budget("it", WEB, allows=0, healthy=0, disruptedPods={"web": "2027-01-01T00:00:00Z"}), "web"),
        (with_generation(budget("it", WEB, allows=1, healthy=1, observedGeneration=1), 2), "plain"),
    ],
    ids=["allows", "forbids", "no selector", "other namespace", "charged already", "outdated status"],
)
def test_what_a_budget_protects(cluster, item, victim):
    protected_or_dearer(cluster, item)
    cluster.add(pending("preemptor", HIGH, 4))
    assert outcome(cluster)[1] == {victim}


def test_victims_use_up_a_budget_together(cluster):
    cluster.add(*nodes("ab"), *(running(f"web-{n}", "a", LOW, 2, labels=WEB) for n in range(2)))
    cluster.add(running("plain", "b", MID, 4), budget("web", WEB, allows=1, healthy=2), pending("preemptor", HIGH, 4))
    assert outcome(cluster) == ("b", {"plain"})


def test_the_one_victim_that_the_budget_can_afford_is_found(cluster):
    # Neither the most nor the least important pod frees enough alone.
    cluster.add(*nodes("a"), budget("web", WEB, allows=1, healthy=3))
    for name, priority, cpu in [("top", 3, 1), ("large", 2, 2), ("bottom", 1, 1)]:
        cluster.add(running(name, "a", priority, cpu, labels=WEB))
    cluster.add(pending("preemptor", HIGH, 2))
    assert outcome(cluster) == ("a", {"large"})


def test_violation_is_announced_and_counted(cluster):
    cluster.add(*nodes("a"), running("web", "a", LOW, 4, labels=WEB), budget("web", WEB, allows=0, healthy=1))
    cluster.add(pending("preemptor", HIGH, 4))
    assert outcome(cluster) == ("a", {"web"})
    (event,) = cluster.events("web", "DisruptionBudgetViolated")
    assert "PodDisruptionBudget default/web" in event.note
    assert cluster.metric("berth_preemption_budget_violations_total") == 1


def three_protected_and_one_plain(cluster, *, allows):
    cluster.add(*nodes("abcd"), *(running(name, name, n, 4, labels=WEB) for n, name in enumerate("abc")))
    cluster.add(running("plain", "d", MID, 4), budget("web", WEB, allows=allows, healthy=3))


@pytest.mark.parametrize("stage", ["decided", "deleted unseen", "terminating", "gone", "restarted"])
def test_eviction_is_charged_while_the_status_lags(cluster, stage):
    three_protected_and_one_plain(cluster, allows=1)
    cluster.settle()
    cluster.hold(*{"decided": ["patch"], "deleted unseen": ["bound"]}.get(stage, []))
    cluster.add(pending("first", HIGH, 4))
    cluster.settle()
    if stage == "gone":
        cluster.finish_deletions()
    if stage == "restarted":
        cluster.start()
    cluster.add(pending("second", HIGH, 4))
    assert outcome(cluster, "second")[0] == "d"


def test_eviction_is_not_charged_again_once_the_status_shows_it(cluster):
    three_protected_and_one_plain(cluster, allows=2)
    cluster.add(pending("first", HIGH, 4))
    cluster.settle()
    cluster.update(budget("web", WEB, allows=1, healthy=2))
    cluster.add(pending("second", HIGH, 4))
    assert outcome(cluster, "second") == ("b", {"a", "b"})


@pytest.mark.parametrize("change", ["selector", "labels", "deleted", "disrupted"])
def test_strict_pod_waits_and_goes_on_when_the_budget_lets_go(strict, change):
    strict.add(*nodes("a"), running("web", "a", LOW, 4, labels=WEB), budget("web", WEB, allows=0, healthy=1))
    strict.add(pending("preemptor", HIGH, 4))
    assert outcome(strict) == ("", set())
    assert strict.condition("preemptor").message.endswith("would break PodDisruptionBudget default/web.")

    match change:
        case "selector":
            strict.update(budget("web", {"app": "other"}, allows=0, healthy=0))
        case "labels":
            strict.patch("web", {"metadata": {"labels": None}})
        case "deleted":
            strict.delete("web", kind=BUDGET)
        case "disrupted":
            strict.update(budget("web", WEB, allows=0, healthy=0, disruptedPods={"web": "2027-01-01T00:00:00Z"}))
    assert outcome(strict) == ("a", {"web"})
    assert [request.verb for request in strict.requests("patch", "delete", "evict")] == ["evict"]


def test_strict_stops_at_a_refusal_plans_again_and_counts_the_waste(strict):
    db = {"app": "db"}
    strict.add(*nodes("ab"), running("plain", "a", 3, 2), running("dear", "b", MID, 4))
    strict.add(running("web", "a", 2, 1, labels=WEB), running("db", "a", 1, 1, labels=db))
    strict.add(budget("web", WEB, allows=1, healthy=1), budget("db", db, allows=1, healthy=1))
    strict.hold("evict")
    strict.add(pending("preemptor", HIGH, 4))
    strict.settle()
    strict.fail_next("evict", 429)
    strict.release()
    assert outcome(strict) == ("a", {"web"})

    strict.update(budget("db", db, allows=0, healthy=1))
    strict.advance(2)
    assert outcome(strict) == ("b", {"web", "dear"})
    assert [request.name for request in strict.requests("evict")] == ["web", "db", "dear"]
    assert strict.metric("berth_preemption_wasted_evictions_total") == 1


def test_budget_updates_do_not_wake_pods_that_no_budget_holds_up(cluster):
    cluster.add(*nodes("a"), budget("web", WEB, allows=0, healthy=0), pending("huge", HIGH, 99))
    cluster.settle()
    cluster.update(budget("web", WEB, allows=1, healthy=1))
    cluster.advance(20)
    assert cluster.metric("scheduler_preemption_attempts_total") == 1
