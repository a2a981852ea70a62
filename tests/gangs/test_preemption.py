"""Gangs as preemptors and as victims. Nodes have 4 CPUs."""

import pytest

from e2e.builders import ZONE, node, pod, pod_affinity, pod_anti_affinity, pod_term
from e2e.gangs.builders import LABEL, gang, member, members, pod_group
from tests.gangs.looking import held, placed, said
from tests.preemption.pods import HIGH, LOW, MID, WEB, budget, configured, nodes, outcome, pending, running
from tests.sample_plugins import plugin


def victims(cluster):
    cluster.settle()
    return cluster.terminating()


def test_nothing_is_evicted_unless_the_whole_gang_then_fits(cluster):
    cluster.add(*nodes("abc"), running("x", "a", LOW, 4), running("y", "b", LOW, 4), running("top", "c", HIGH, 4))
    cluster.add(*gang("g", 3, cpu="4", priority=MID))
    why = "gang fits 0 of 3: Insufficient cpu. preemption: evictions would not make room for the whole gang."
    assert said(cluster, "g") == ("Unschedulable", why)
    assert not victims(cluster) and not held(cluster, "g")
    cluster.add(node("d"))
    assert victims(cluster) == {"x", "y"}


def test_nothing_is_evicted_for_a_gang_with_a_member_that_can_go_nowhere(cluster):
    cluster.add(*nodes("ab"), running("x", "a", LOW, 4), running("y", "b", LOW, 4), *gang("g", 2, priority=MID)[:2])
    cluster.add(member("picky", "g", priority=MID, nodeSelector={"pool": "none"}))
    assert not victims(cluster)


def test_gang_waits_for_its_last_victim_and_keeps_all_its_room_meanwhile(cluster):
    cluster.add(*nodes("abc"), running("x", "a", LOW, 4), running("y", "b", LOW, 4))
    cluster.add(*gang("g", 6, cpu="2", priority=MID))
    assert victims(cluster) == {"x", "y"} and held(cluster, "g") == list("aabbcc")
    cluster.delete("x")
    cluster.add(pending("rival", MID, 1))
    cluster.advance(100)
    assert cluster.placements() == {"y": "b"} and held(cluster, "g") == list("aabbcc")
    cluster.delete("y")
    assert len(placed(cluster, "g")) == 6
    assert len(cluster.requests("delete")) == 2


def test_restart_while_victims_leave_evicts_no_more(cluster):
    cluster.add(*nodes("abcd"), *(running(f"on-{name}", name, LOW, 4) for name in "abcd"))
    cluster.add(*gang("g", 4, cpu="2", priority=MID))
    first = victims(cluster)
    cluster.start()
    assert len(first) == 2 and victims(cluster) == first
    cluster.finish_deletions()
    assert len(placed(cluster, "g")) == 4


def test_only_the_minimum_preempts_as_a_gang(cluster):
    cluster.add(*nodes("abc"), *(running(f"on-{name}", name, LOW, 4) for name in "abc"), pod_group("g", 2))
    cluster.add(*members("g", 3, cpu="4", priority=MID))
    assert len(victims(cluster)) == 2


def test_victim_that_a_later_one_makes_needless_is_spared(cluster):
    cluster.add(node("a", cpu="6"), running("small", "a", LOW, 2), running("large", "a", MID, 4))
    cluster.add(*gang("g", 2, cpu="2", priority=HIGH))
    assert victims(cluster) == {"large"}
    cluster.finish_deletions()
    assert len(placed(cluster, "g")) == 2


def test_self_affine_gang_preempts_in_the_domain_where_it_can_fit(cluster):
    cluster.add(*(node(name, labels={ZONE: name[0]}) for name in ("a0", "b0", "b1")))
    cluster.add(running("cheap", "a0", LOW, 4), running("x", "b0", MID, 4), running("y", "b1", MID, 4))
    cluster.add(*gang("g", 2, cpu="4", priority=HIGH, affinity=pod_affinity(pod_term({LABEL: "g"}, ZONE))))
    assert victims(cluster) == {"x", "y"}
    cluster.delete("x")
    cluster.settle()
    cluster.delete("y")
    assert len(placed(cluster, "g")) == 2 and not cluster.terminating()


def test_members_spend_one_disruption_budget_between_them(cluster):
    cluster.start(configured(budgetPolicy="Strict"))
    cluster.add(*nodes("ab"), *(running(f"on-{name}", name, LOW, 4, labels=WEB) for name in "ab"))
    cluster.add(budget("web", WEB, allows=1, healthy=2), *gang("g", 2, cpu="4", priority=MID))
    assert said(cluster, "g").message.endswith("the evictions would break PodDisruptionBudget default/web.")
    assert not victims(cluster)
    cluster.update(budget("web", WEB, allows=2, healthy=2))
    assert len(victims(cluster)) == 2


def test_gang_does_not_evict_its_own(cluster):
    cluster.add(node("a"), pod_group("g", 2), member("low", "g", cpu="4", node="a", priority=LOW))
    cluster.add(member("high", "g", cpu="4", priority=HIGH))
    assert not victims(cluster)


def test_gang_that_may_not_preempt_does_not(cluster):
    cluster.add(node("a"), running("x", "a", LOW, 4), *gang("g", 2, priority=MID, preemptionPolicy="Never"))
    assert not victims(cluster)


def test_nothing_is_evicted_for_a_gang_that_would_still_lack_its_min_resources(cluster):
    cluster.add(node("a"), running("x", "a", LOW, 4), *gang("g", 1, priority=MID, spec={"minResources": {"cpu": "5"}}))
    assert not victims(cluster)


def test_gang_that_loses_a_member_gives_up_its_nominations(cluster):
    cluster.add(*nodes("ab"), running("x", "a", LOW, 4), *gang("g", 2, cpu="4", priority=MID))
    assert held(cluster, "g") == ["a", "b"]
    cluster.delete("g-0")
    cluster.add(pod("small", cpu="4"))
    assert held(cluster, "g") == [] and "small" in cluster.placements()


def test_higher_gang_with_room_elsewhere_leaves_the_room_that_another_evicted_for(cluster):
    cluster.add(*nodes("abc"), *(running(f"on-{name}", name, LOW, 4) for name in "abc"), node("small", cpu="2"))
    cluster.add(*gang("g", 3, cpu="4", priority=MID))
    assert len(victims(cluster)) == 3
    cluster.delete("on-a")
    cluster.add(*gang("high", 2, priority=HIGH))
    assert set(placed(cluster, "high").values()) == {"small"}
    cluster.finish_deletions()
    assert len(placed(cluster, "g")) == 3


@pytest.mark.parametrize("stalled", ["status", "patch"])
@pytest.mark.parametrize(("spare", "evicted"), [("", set()), ("d", {"x", "y", "z"})])
def test_unsent_evictions_go_on_only_if_a_gang_that_lost_room_has_a_new_plan(cluster, stalled, spare, evicted):
    cluster.add(*nodes("abc"), running("x", "a", LOW, 4), running("y", "b", LOW, 4))
    cluster.add(*(each for name in spare for each in (node(name), running("z", name, LOW + 1, 4))))
    cluster.hold(stalled)
    cluster.add(*gang("g", 3, cpu="4", priority=MID))
    cluster.settle()
    cluster.add(*gang("high", 2, priority=HIGH))
    assert set(placed(cluster, "high").values()) == {"c"}
    cluster.release()
    assert victims(cluster) == evicted
    cluster.finish_deletions()
    assert len(placed(cluster, "g")) == len(evicted)


def test_unsent_evictions_stop_before_a_displaced_gang_is_tried_again(cluster):
    cluster.start(plugins=[plugin("Slow", reserve=lambda *_: cluster.spend(0.05))])
    cluster.add(*nodes("abc"), *(running(f"on-{name}", name, LOW, 4) for name in "abc"))
    cluster.hold("patch")
    cluster.add(*gang("g", 3, cpu="4", priority=MID))
    cluster.settle()
    cluster.add(*gang("high", 1, cpu="4", priority=HIGH))
    cluster.settle()
    cluster.release()
    cluster.advance(5)
    assert victims(cluster) == {f"on-{cluster.nomination('high-0')}"}


@pytest.fixture
def about_to_evict(cluster):
    """A gang counts on the nodes a, b and c, and is resting from its trial. No eviction has been sent."""

    def start(**spec):
        cluster.start(plugins=[plugin("Slow", reserve=lambda *_: cluster.spend(0.05))])
        cluster.add(*(node(name, cpu="5", labels={ZONE: "z"}) for name in "abc"))
        cluster.add(node("tiny", cpu="1", labels={ZONE: "z"}), running("x", "a", LOW, 4), running("y", "b", LOW, 4))
        cluster.hold("patch")
        cluster.add(*gang("g", 3, cpu="4", priority=MID, spec=spec))
        while len(cluster.requests("patch")) < 2:
            cluster.advance(0.01)

    return start


def evicted_after(cluster, *newcomers):
    cluster.add(*newcomers)
    cluster.settle()
    cluster.release()
    cluster.advance(5)
    return cluster.terminating()


@pytest.mark.parametrize(
    "thief",
    [
        pod("thief", cpu="2", priority=HIGH, preemptionPolicy="Never"),
        pod("thief", cpu="2", priority=HIGH, node="c", scheduler="other"),
        pod("thief", cpu="2", priority=HIGH, node="a", scheduler="other"),
        pod("thief", priority=HIGH, node="tiny", affinity=pod_anti_affinity(pod_term({LABEL: "g"}, ZONE))),
    ],
    ids=["ordinary", "foreign", "beside a victim", "repels from the zone"],
)
def test_unsent_evictions_stop_at_once_when_a_pod_spoils_the_plan(cluster, about_to_evict, thief):
    about_to_evict()
    assert not evicted_after(cluster, thief)


@pytest.mark.parametrize("name", ["c", "tiny"], ids=["a member's", "for minResources"])
@pytest.mark.parametrize(
    "change",
    [
        lambda cluster, name: cluster.delete(name, kind="Node"),
        lambda cluster, name: cluster.patch(name, {"spec": {"unschedulable": True}}, kind="Node"),
        lambda cluster, name: cluster.update(node(name, cpu="500m", labels={ZONE: "z"})),
    ],
    ids=["deleted", "cordoned", "shrunk"],
)
def test_unsent_evictions_stop_at_once_when_a_node_of_the_plan_is_lost(cluster, about_to_evict, change, name):
    about_to_evict(minResources={"cpu": "16"})
    cluster.engine.may_schedule.clear()  # as if other pods were ahead in the queue
    change(cluster, name)
    assert not evicted_after(cluster)


@pytest.mark.parametrize(
    "change",
    [
        lambda cluster: cluster.delete("g", kind="PodGroup"),
        lambda cluster: cluster.update(pod_group("g", 5)),
        lambda cluster: cluster.update(pod_group("g", 2)),
        lambda cluster: cluster.delete("running"),
    ],
    ids=["group deleted", "minMember raised", "minMember lowered", "running member lost"],
)
def test_unsent_evictions_stop_at_once_when_the_gang_s_needs_change(cluster, about_to_evict, change):
    cluster.add(member("running", "g", cpu="0", node="tiny", priority=MID))
    about_to_evict(minMember=4)
    cluster.engine.may_schedule.clear()  # as if other pods were ahead in the queue
    change(cluster)
    assert not evicted_after(cluster)


def test_unsent_evictions_stop_when_min_resources_are_raised(cluster, about_to_evict):
    about_to_evict()
    cluster.update(pod_group("g", 3, minResources={"cpu": "17"}))
    assert not evicted_after(cluster)


def test_unsent_evictions_stop_when_the_pod_that_the_gang_follows_goes(cluster):
    cluster.start(plugins=[plugin("Slow", reserve=lambda *_: cluster.spend(0.05))])
    cluster.add(*(node(name, labels={ZONE: "z"}) for name in "abc"), running("db", "c", HIGH, 4, labels=WEB))
    cluster.add(running("x", "a", LOW, 4), running("y", "b", LOW, 4))
    cluster.hold("patch")
    cluster.add(*gang("g", 2, cpu="4", priority=MID, affinity=pod_affinity(pod_term(WEB, ZONE))))
    while len(cluster.requests("patch")) < 2:
        cluster.advance(0.01)
    cluster.engine.may_schedule.clear()
    cluster.delete("db")
    assert not evicted_after(cluster)


def test_harmless_change_in_a_node_stops_no_eviction(cluster, about_to_evict):
    about_to_evict(minResources={"cpu": "16"})
    cluster.engine.may_schedule.clear()
    cluster.patch("a", {"metadata": {"labels": {"new": "label"}}}, kind="Node")
    assert evicted_after(cluster) == {"x", "y"}


def test_pod_that_fits_beside_the_plan_stops_no_eviction(cluster, about_to_evict):
    about_to_evict()
    assert evicted_after(cluster, pod("modest", cpu="1", node="c", scheduler="other")) == {"x", "y"}
    assert all(request.detail.nominated_node for request in cluster.requests("status"))


def test_unsent_evictions_stop_when_a_pod_takes_the_min_resources(cluster, about_to_evict):
    about_to_evict(minResources={"cpu": "16"})
    assert not evicted_after(cluster, pod("thief", cpu="1", priority=HIGH, node="tiny", scheduler="other"))


def test_unsent_evictions_stop_when_a_higher_gang_holds_the_room_for_its_min_resources(cluster):
    cluster.add(*nodes("abc"), running("x", "a", LOW, 4), running("y", "b", LOW, 4), running("z", "c", HIGH, 2))
    cluster.add(*gang("high", 1, cpu="0", priority=HIGH, spec={"minResources": {"cpu": "99"}}))
    cluster.advance(2)
    cluster.add(node("tiny", cpu="1"))
    assert held(cluster, "high") == ["tiny"]
    cluster.hold("patch")
    cluster.add(*gang("g", 5, cpu="2", priority=MID))
    cluster.settle()
    assert len(cluster.requests("patch")) >= 2
    cluster.engine.may_schedule.clear()
    cluster.delete("z")
    cluster.settle()
    cluster.engine._holds.offer_room()
    assert not evicted_after(cluster)


def test_gang_keeps_its_min_resources_while_its_victims_leave(cluster, about_to_evict):
    about_to_evict(minResources={"cpu": "16"})
    assert evicted_after(cluster, pending("later", MID, 1)) == {"x", "y"}
    cluster.finish_deletions()
    cluster.advance(5)
    assert len(placed(cluster, "g")) == 3


def running_gang(minimum, *node_names):
    pods = [running(f"on-{name}", name, LOW, 4, labels={LABEL: "old"}) for name in node_names]
    return [pod_group("old", minimum), *pods]


def test_preemptor_takes_a_dearer_victim_rather_than_break_a_gang(cluster):
    cluster.add(*nodes("abc"), *running_gang(2, "a", "b"), running("dear", "c", MID, 4), pending("preemptor", HIGH, 4))
    assert outcome(cluster) == ("c", {"dear"})


def test_gang_s_spare_member_is_a_victim_like_any_other_but_only_once(cluster):
    cluster.add(*nodes("abcd"), *running_gang(2, "a", "b", "c"), running("dear", "d", MID, 4))
    cluster.add(pending("first", HIGH, 4))
    assert len(victims(cluster) - {"dear"}) == 1
    cluster.add(pending("second", HIGH, 4))
    assert len(victims(cluster)) == 2 and "dear" in victims(cluster)


def test_gang_is_broken_if_nothing_else_will_do(cluster):
    cluster.add(*nodes("ab"), *running_gang(2, "a", "b"), pending("preemptor", HIGH, 4))
    assert len(victims(cluster)) == 1


def test_gang_that_must_break_another_breaks_only_one(cluster):
    cluster.add(*nodes("abcd"), pod_group("x", 2), pod_group("y", 2))
    cluster.add(
        *(running(f"{g}{n}", n, LOW, 4, labels={LABEL: g}, age=ord(n)) for g, n in zip("xyxy", "abcd", strict=True))
    )
    cluster.add(*gang("g", 2, cpu="4", priority=HIGH))
    assert victims(cluster) == {"xa", "xc"}
