"""What a scheduler makes of the nominations that it finds at its start, and of a profile without preemption."""

from e2e import builders as b
from e2e.builders import node
from e2e.preemption.story import HIGH, LOW, MID, pod


def test_nominated_node_is_tried_first(cluster, run_scheduler):
    cluster.add(node("nominated", cpu="2"), node("roomier", cpu="64"), node("full", cpu="2"))
    cluster.add(pod("filler", HIGH, cpu="2", node="full"), pod("keeps", HIGH, cpu="2"), pod("moves", HIGH, cpu="2"))
    cluster.nominate("keeps", "nominated")
    cluster.nominate("moves", "full")
    run_scheduler()
    assert [cluster.wait_bound(name) for name in ("keeps", "moves")] == ["nominated", "roomier"]


def test_nomination_survives_a_restart(cluster, run_scheduler):
    unelected = b.configuration(leaderElection={"leaderElect": False})  # a killed leader would keep its Lease
    first = run_scheduler(unelected)
    cluster.add(node("a"), node("b"))
    cluster.run(pod("victim", LOW, cpu="2", node="a"), pod("other", MID, cpu="4", node="b"))
    cluster.add(pod("preemptor", HIGH, cpu="4"))
    cluster.wait_nominated("preemptor")
    cluster.wait_victims("victim")
    first.kill()

    cluster.add(pod("small", LOW, cpu="1"))
    run_scheduler(unelected)
    cluster.wait_pending("small", "2 Insufficient cpu")
    cluster.expect_preemption("preemptor", "a", "victim")


def test_nobody_is_evicted_with_the_plugin_disabled(cluster, run_scheduler):
    run_scheduler(b.configuration(b.profile(plugins={"postFilter": {"disabled": [{"name": "DefaultPreemption"}]}})))
    cluster.add(node("a"))
    cluster.run(pod("low", LOW, cpu="4"))
    cluster.add(pod("high", HIGH, cpu="3"))
    cluster.expect_no_preemption("high", "1 Insufficient cpu")
