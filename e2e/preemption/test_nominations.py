"""Room that is freed for a pod stays that pod's, until the pod has no more use for it."""

import pytest

from e2e import builders as b
from e2e.builders import ZONE, node
from e2e.preemption.story import HIGH, LOW, MID, pod

pytestmark = pytest.mark.usefixtures("scheduler")


def test_waiting_pods_do_not_starve_the_preemptor(cluster):
    cluster.add(node("a", cpu="5"))
    cluster.run(*(pod(f"running-{n}", MID, cpu="1") for n in range(5)))
    cluster.add(*(pod(f"waiting-{n}", MID, cpu="1", labels={"is": "waiting"}) for n in range(5)))
    cluster.wait_decided(5, labels="is=waiting")
    cluster.add(pod("preemptor", HIGH, cpu="3"))

    cluster.wait_nominated("preemptor")
    for victim in cluster.wait_victim_count(3):
        cluster.release(victim)
        cluster.wait_gone(victim)
        cluster.catch_up()
    assert cluster.wait_bound("preemptor") == "a"
    assert cluster.placements(labels="is=waiting") == {}


def test_pods_that_arrive_during_the_preemption_do_not_slip_in(cluster):
    cluster.add(node("a", cpu="5"))
    for turn in range(5):
        labels = {"turn": str(turn)}
        cluster.add(*(pod(f"running-{turn}-{n}", MID, cpu="100m", terminationGracePeriodSeconds=0) for n in range(2)))
        cluster.wait_placed(2)
        preemptor = f"preemptor-{turn}"
        cluster.add(pod(preemptor, HIGH, cpu="4950m"))
        cluster.add(*(pod(f"late-{turn}-{n}", MID, cpu="100m", labels=labels) for n in range(20)))
        cluster.wait_bound(preemptor)
        assert cluster.wait_decided(20, labels=f"turn={turn}") == {}
        for name in [*cluster.placements(labels=f"turn={turn}", pending=True), preemptor]:
            cluster.api.delete("Pod", name, gracePeriodSeconds=0)
        cluster.catch_up()


def test_nomination_is_cleared_when_a_higher_pod_preempts_on_the_node(cluster):
    cluster.add(node("a", cpu="5"))
    cluster.run(*(pod(f"low-{n}", LOW, cpu="1") for n in range(4)))
    cluster.add(pod("mid", MID, cpu="4"))
    cluster.wait_nominated("mid")
    cluster.add(pod("high", HIGH, cpu="3"))
    cluster.wait_nominated("high")
    cluster.wait_nomination_cleared("mid")


def test_nomination_is_cleared_when_a_higher_pod_simply_takes_the_room(cluster):
    cluster.add(node("a", cpu="2"))
    cluster.run(pod("low", LOW, cpu="1"))
    cluster.add(pod("mid", MID, cpu="2"))
    cluster.wait_nominated("mid")
    cluster.add(pod("high", HIGH, cpu="1"))
    cluster.wait_bound("high")
    cluster.wait_victims("low")
    cluster.release("low")
    cluster.wait_nomination_cleared("mid")


def test_nomination_is_cleared_when_the_node_goes(cluster):
    cluster.add(node("a", cpu="1"))
    cluster.run(pod("low", LOW, cpu="1"))
    cluster.add(pod("mid", MID, cpu="1"))
    cluster.wait_nominated("mid")
    cluster.api.delete("Node", "a")
    cluster.api.delete("Pod", "low", gracePeriodSeconds=0)
    cluster.wait_nomination_cleared("mid")


def test_pod_kept_out_by_a_nomination_binds_when_the_nominee_is_deleted(cluster):
    cluster.add(node("a", cpu="4"))
    cluster.run(pod("victim", LOW, cpu="2"))
    cluster.add(pod("nominee", HIGH, cpu="4"))
    cluster.wait_nominated("nominee")
    cluster.add(pod("small", LOW, cpu="1"))
    cluster.wait_pending("small", "1 Insufficient cpu")

    cluster.api.delete("Pod", "nominee")
    assert cluster.wait_bound("small") == "a"


def test_preemptor_with_terminating_victims_evicts_no_more(cluster):
    cluster.add(node("a"), node("b"))
    cluster.run(pod("low", LOW, cpu="4", node="a"), pod("mid", MID, cpu="4", node="b"))
    cluster.add(pod("preemptor", HIGH, cpu="4"))
    cluster.wait_victims("low")
    # A pod that leaves has the preemptor tried again.
    cluster.add(pod("passing", LOW, node="b"))
    cluster.api.delete("Pod", "passing", gracePeriodSeconds=0)
    cluster.wait_pending("preemptor", "preemption: not eligible due to a terminating pod on the nominated node.")
    cluster.expect_preemption("preemptor", "a", "low")


@pytest.mark.differs("kube-scheduler holds a nominee's room on its node alone")
def test_nomination_holds_across_the_topology_domain(cluster):
    cluster.add(node("a", labels={ZONE: "east"}), node("b", cpu="1", labels={ZONE: "east"}))
    cluster.run(pod("victim", LOW, cpu="4", node="a"))
    cluster.add(pod("nominee", HIGH, cpu="4", affinity=b.pod_anti_affinity(b.pod_term({"is": "rival"}, ZONE))))
    cluster.wait_nominated("nominee")
    cluster.add(pod("rival", LOW, labels={"is": "rival"}))
    cluster.wait_pending("rival", "anti-affinity")
    cluster.expect_preemption("nominee", "a", "victim")


@pytest.mark.differs("kube-scheduler knows only its own pods' nominations")
def test_another_schedulers_nomination_is_respected(cluster):
    cluster.add(node("a"), pod("theirs", MID, cpu="4", scheduler="another"))
    cluster.nominate("theirs", "a")
    cluster.add(pod("ours", MID, cpu="1"))
    cluster.wait_pending("ours", "1 Insufficient cpu")
    cluster.api.patch("Pod", "theirs", {"status": {"nominatedNodeName": None}}, subresource="status")
    assert cluster.wait_bound("ours") == "a"
