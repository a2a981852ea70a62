"""PodDisruptionBudgets, with the real disruption controller. Nodes have 5 CPUs unless they say otherwise."""

import signal

import pytest

from e2e import builders as b
from e2e.preemption.story import HIGH, LOW, MID, pod

WEB, DB = {"app": "web"}, {"app": "db"}

pytestmark = pytest.mark.usefixtures("scheduler")


def node(name, cpu="5"):
    return b.node(name, cpu=cpu)


def test_unprotected_pod_goes_although_it_matters_more(cluster):
    cluster.add(node("a"))
    cluster.run(*(pod(f"web-{n}", LOW, cpu="1", labels=WEB) for n in (1, 2)), pod("unprotected", MID, cpu="1"))
    cluster.protect("web", WEB, minAvailable=2, allows=0)
    cluster.add(pod("preemptor", HIGH, cpu="3"))
    cluster.expect_preemption("preemptor", "a", "unprotected")


def test_node_without_a_violation_is_preferred(cluster):
    cluster.add(node("a"), node("b"))
    cluster.run(pod("web", LOW, cpu="1", labels=WEB, node="a"), pod("unprotected", MID, cpu="1", node="b"))
    cluster.protect("web", WEB, minAvailable=2, allows=0)
    cluster.add(pod("preemptor", HIGH, cpu="5"))
    cluster.expect_preemption("preemptor", "b", "unprotected")


def test_many_low_victims_within_their_budget_beat_fewer_higher_ones(cluster):
    cluster.add(node("a"), node("b"), node("c"))
    cluster.run(
        pod("web", LOW, cpu="1", labels=WEB, node="a"),
        pod("unprotected", MID, cpu="1", node="a"),
        pod("db-low", LOW, cpu="1", labels=DB, node="b"),
        pod("db-mid", MID, cpu="1", labels=DB, node="b"),
        *(pod(f"db-{n}", LOW, cpu="1", labels=DB, node="c") for n in (1, 2, 3)),
    )
    cluster.protect("web", WEB, minAvailable=2, allows=0)
    cluster.protect("db", DB, minAvailable=2, allows=3)
    cluster.add(pod("preemptor", HIGH, cpu="5"))
    cluster.expect_preemption("preemptor", "c", "db-1", "db-2", "db-3")


def test_budget_gives_way_when_no_node_can_do_without(cluster):
    cluster.add(node("a"))
    cluster.run(pod("web", LOW, cpu="5", labels=WEB))
    cluster.protect("web", WEB, minAvailable=1, allows=0)
    cluster.add(pod("preemptor", HIGH, cpu="5"))
    cluster.expect_preemption("preemptor", "a", "web")


@pytest.mark.differs("kube-scheduler takes an empty selector to match nothing")
def test_empty_selector_covers_the_namespace(cluster):
    other = cluster.add_namespace()
    cluster.add(node("a"), node("b"))
    cluster.run(pod("unlabelled", LOW, cpu="5", node="a"), pod("elsewhere", MID, cpu="5", node="b", namespace=other))
    cluster.protect("all", {}, minAvailable=1, allows=0)
    cluster.add(pod("preemptor", HIGH, cpu="5"))
    cluster.expect_preemption("preemptor", "b", "elsewhere", namespace=other)


def test_top_priority_counts_the_unprotected_victims_too(cluster):
    cluster.add(node("a"), node("b"))
    cluster.run(
        pod("web-a", 1, cpu="1", labels=WEB, node="a"),
        pod("unprotected", 1000, cpu="1", node="a"),
        pod("web-b", LOW, cpu="1", labels=WEB, node="b"),
    )
    cluster.protect("web", WEB, minAvailable=2, allows=0)
    cluster.add(pod("preemptor", 2000, cpu="5"))
    cluster.expect_preemption("preemptor", "b", "web-b")


@pytest.mark.differs("kube-scheduler charges the budget for a pod that it then spares")
def test_spared_pod_spends_no_budget(cluster):
    cluster.add(node("a", cpu="4"), node("b", cpu="4"))
    cluster.run(
        pod("small", MID, cpu="1", labels=WEB, node="a"),
        pod("large", LOW, cpu="3", labels=WEB, node="a"),
        pod("unprotected", 250, cpu="4", node="b"),
    )
    cluster.protect("web", WEB, minAvailable=1, allows=1)
    cluster.add(pod("preemptor", HIGH, cpu="3"))
    cluster.expect_preemption("preemptor", "a", "large")


@pytest.mark.differs("kube-scheduler gives the allowance to the more important pod")
def test_allowance_goes_to_the_less_important_pod(cluster):
    cluster.add(node("a", cpu="4"))
    cluster.run(pod("mid", MID, cpu="2", labels=WEB), pod("low", LOW, cpu="2", labels=WEB))
    cluster.protect("web", WEB, minAvailable=1, allows=1)
    cluster.add(pod("preemptor", HIGH, cpu="2"))
    cluster.expect_preemption("preemptor", "a", "low")


@pytest.mark.differs("kube-scheduler lets each preemptor spend the same allowance")
def test_preemptors_share_an_allowance_while_the_status_lags(cluster, control_plane):
    cluster.add(*(node(name) for name in "abc"))
    cluster.run(
        pod("web-a", 1, cpu="5", labels=WEB, node="a"),
        pod("web-b", LOW, cpu="5", labels=WEB, node="b"),
        pod("unprotected", MID, cpu="5", node="c"),
    )
    cluster.protect("web", WEB, minAvailable=1, allows=1)
    control_plane.controller_manager.signal(signal.SIGSTOP)
    try:
        cluster.add(pod("first", HIGH, cpu="5"), pod("second", HIGH, cpu="5"))
        assert [cluster.wait_nominated(name) for name in ("first", "second")] == ["a", "c"]
        cluster.wait_victims("web-a", "unprotected")
    finally:
        control_plane.controller_manager.signal(signal.SIGCONT)
