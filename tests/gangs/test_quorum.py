"""When a gang is tried, who counts toward it, and what its members are told."""

import pytest

from e2e.builders import configuration, node, pod, profile
from e2e.gangs.builders import GPU, LABEL, gang, member, members, pod_group
from scheduler.framework import Rejection
from tests.gangs.looking import enter_phase, held, placed, said, status
from tests.sample_plugins import plugin, with_args, with_plugins

WAITING = "WaitingForGang"


def test_gang_that_does_not_fit_leaves_the_room_to_an_ordinary_pod(cluster):
    cluster.add(node("a"), *gang("big", 5))
    assert placed(cluster, "big") == {} and held(cluster, "big") == []
    cluster.add(pod("ordinary", cpu="4"))
    cluster.settle()
    assert cluster.placements() == {"ordinary": "a"}


def test_every_member_says_how_many_fit(cluster):
    cluster.add(node("a", cpu="64", resources={GPU: "5"}), *gang("train", 8, resources={GPU: "1"}))
    assert said(cluster, "train") == ("Unschedulable", "gang fits 5 of 8: Insufficient nvidia.com/gpu")
    cluster.add(node("b", cpu="64", resources={GPU: "3"}))
    assert len(placed(cluster, "train")) == 8


def test_gang_without_any_node_asks_for_one(cluster):
    cluster.add(*gang("g", 2))
    assert said(cluster, "g") == ("Unschedulable", "gang fits 0 of 2: no nodes available to schedule pods")


def test_members_beyond_the_minimum_go_as_far_as_there_is_room(cluster):
    cluster.add(node("a"), pod_group("g", 3), *members("g", 5))
    assert len(placed(cluster, "g")) == 4
    assert said(cluster, "g").message.startswith("0/1 nodes are available: 1 Insufficient cpu.")


def test_missing_group_is_waited_for(cluster):
    cluster.add(node("a"), *members("g", 2))
    assert said(cluster, "g") == (WAITING, "PodGroup default/g not found")
    cluster.add(pod_group("g", 2))
    assert len(placed(cluster, "g")) == 2


def test_group_in_another_namespace_is_another_group(cluster):
    cluster.add(node("a"), *gang("g", 2)[:2], member("g-1", "g", namespace="other"))
    cluster.advance(2)
    assert not cluster.placements()
    assert cluster.condition("other/g-1").message == "PodGroup other/g not found"


def test_unreadable_group_says_what_is_wrong(cluster):
    cluster.add(node("a"), *gang("g", 1, spec={"minResources": {"cpu": "lots"}}))
    why = "PodGroup default/g can't be read: spec.minResources.cpu: 'lots' is not a quantity such as 500m or 2Gi"
    assert said(cluster, "g") == (WAITING, why)


@pytest.mark.parametrize("field", ["minMember", "scheduleTimeoutSeconds"])
@pytest.mark.parametrize("sign", [1, -1])
def test_number_beyond_the_api_s_range_is_refused(cluster, field, sign):
    cluster.add(node("a"), *gang("g", 2, spec={field: sign * 10**400}))
    assert said(cluster, "g").message.startswith(f"PodGroup default/g can't be read: spec.{field}: ")


def test_too_few_members_wait_until_the_minimum_is_lowered(cluster):
    cluster.add(node("a"), pod_group("g", 3), *members("g", 2))
    assert said(cluster, "g") == (WAITING, "gang default/g has 2 of the 3 members that it needs")
    cluster.update(pod_group("g", 2))
    assert len(placed(cluster, "g")) == 2


def test_members_that_arrive_one_by_one_cost_no_status_writes(cluster):
    cluster.add(node("a"), pod_group("g", 4))
    for each in members("g", 4):
        assert not cluster.placements()
        cluster.add(each)
        cluster.advance(0.5)
    assert len(placed(cluster, "g")) == 4
    assert not cluster.requests("status")


def test_an_endless_trickle_of_members_is_told_all_the_same(cluster):
    cluster.add(node("a"), pod_group("g", 100))
    for each in members("g", 30):
        cluster.add(each)
        cluster.advance(0.5)
    assert cluster.condition("g-0").reason == WAITING
    assert len(cluster.requests("status")) < 30


def test_gang_that_loses_a_member_stops_asking_for_nodes(cluster):
    cluster.add(node("a"), *gang("g", 5))
    assert said(cluster, "g").reason == "Unschedulable"
    cluster.delete("g-0")
    assert said(cluster, "g") == (WAITING, "gang default/g has 4 of the 5 members that it needs")


def test_gated_member_does_not_count_and_is_left_alone(cluster):
    cluster.add(
        node("a"), pod_group("g", 2), member("free", "g"), member("gated", "g", schedulingGates=[{"name": "x"}])
    )
    cluster.advance(2)
    assert not cluster.placements() and cluster.condition("gated") is None
    cluster.update(member("gated", "g"))
    assert len(placed(cluster, "g")) == 2


def test_gates_that_are_lifted_one_by_one_do_not_rewrite_every_condition_each_time(cluster):
    cluster.add(node("a", cpu="20"), *gang("g", 20, schedulingGates=[{"name": "x"}]))
    cluster.advance(5)
    for each in members("g", 20):
        cluster.update(each)
        cluster.advance(0.1)
    assert len(placed(cluster, "g")) == 20
    assert not cluster.requests("status")


def test_member_that_berth_cannot_place_does_not_count(cluster):
    cluster.add(node("a"), *gang("g", 2)[:2], member("odd", "g", resourceClaims=[{"name": "x"}]))
    cluster.advance(2)
    assert (cluster.condition("g-0").reason, cluster.condition("odd").reason) == (WAITING, "Unsupported")


def test_pod_that_drops_the_label_goes_alone(cluster):
    cluster.add(node("a"), *gang("g", 5))
    cluster.settle()
    cluster.patch("g-0", {"metadata": {"labels": {LABEL: None}}})
    assert said(cluster, "g").reason == WAITING
    assert cluster.placements() == {"g-0": "a"}


@pytest.mark.parametrize(("phase", "counts"), [("Running", True), ("Succeeded", True), ("Failed", False)])
def test_who_counts_toward_a_replacement(cluster, phase, counts):
    cluster.add(node("a"), *gang("g", 2))
    cluster.settle()
    enter_phase(cluster, phase, "g-0")
    cluster.delete("g-1")
    cluster.add(member("new", "g"))
    assert ("new" in placed(cluster, "g")) == counts


def test_terminating_member_does_not_count(cluster):
    cluster.add(node("a"), *gang("g", 2))
    cluster.settle()
    cluster.terminate("g-0", "g-1")
    cluster.add(member("new", "g"))
    assert said(cluster, "g").message == "gang default/g has 1 of the 2 members that it needs"


def test_member_seen_as_both_running_and_succeeded_counts_once(cluster):
    cluster.add(node("a"), pod_group("g", 3), member("old", "g", node="a"))
    cluster.settle()
    cluster.hold("bound")
    enter_phase(cluster, "Succeeded", "old")
    cluster.add(member("new", "g"))
    assert "new" not in placed(cluster, "g")


def test_late_news_of_a_success_wakes_the_gang(cluster):
    cluster.add(node("a"), pod_group("g", 2), member("old", "g", node="a"))
    cluster.hold("Pod")
    enter_phase(cluster, "Succeeded", "old")
    cluster.add(member("new", "g"))
    assert said(cluster, "g").reason == WAITING
    cluster.release()
    assert "new" in placed(cluster, "g")


def test_members_bound_by_others_release_the_rest(cluster):
    cluster.add(node("a"), pod_group("g", 3), *members("g", 2))
    cluster.advance(2)
    cluster.add(*(member(f"other-{index}", "g", node="a", cpu="100m") for index in range(3)))
    assert len(placed(cluster, "g")) == 5


def test_restart_midway_completes_the_gang(cluster):
    cluster.add(node("a"), pod_group("g", 4), *members("g", 2), *(member(name, "g", node="a") for name in "xy"))
    cluster.start()
    assert len(placed(cluster, "g")) == 4


def test_min_resources_are_waited_for_until_the_gang_has_started(cluster):
    cluster.add(node("a"), pod("other", cpu="2", node="a"), *gang("spark", 1, spec={"minResources": {"cpu": "3"}}))
    why = "gang has room for 2 of the 3 in its minResources: Insufficient cpu"
    assert said(cluster, "spark") == ("Unschedulable", why)
    cluster.delete("other")
    assert placed(cluster, "spark") == {"spark-0": "a"}
    cluster.add(pod("other", cpu="2", node="a"), member("executor", "spark"))
    assert "executor" in placed(cluster, "spark")


def test_failed_gang_costs_one_trial_for_each_change(cluster):
    judged = []
    cluster.start(plugins=[plugin("Counter", filter=lambda pod, nodes: judged.append(pod.name) or ())])
    cluster.add(node("a", cpu="10"), *gang("g", 20, spec={"scheduleTimeoutSeconds": 0}))
    cluster.advance(60)
    assert len(judged) == 10
    cluster.add(node("b", cpu="1"))
    cluster.advance(60)
    assert len(judged) == 21


def test_raising_plugin_holds_up_its_gang_only_while_it_raises(cluster):
    broken = {"g-1"}
    cluster.start(plugins=[plugin("Shaky", filter=lambda pod, _: [Rejection(1 / (pod.name not in broken) < 0, "no")])])
    cluster.add(node("a"), *gang("g", 2), pod("ordinary"))
    assert placed(cluster, "g") == {} and cluster.placements() == {"ordinary": "a"}
    reason, message = cluster.condition("g-0")
    assert reason == "SchedulerError"
    assert message.startswith('gang fits 1 of 2: pod g-1: running Filter plugin "Shaky": ')
    broken.clear()
    cluster.advance(2)
    assert len(placed(cluster, "g")) == 2


def test_label_means_nothing_with_the_plugin_disabled(cluster):
    cluster.start(with_plugins(multiPoint={"disabled": [{"name": "Coscheduling"}]}))
    cluster.add(node("a"), *gang("g", 5))
    assert len(placed(cluster, "g")) == 4
    assert status(cluster, "g") is None


def test_members_can_have_different_profiles(cluster):
    cluster.start(configuration(profile(), profile("packed")))
    cluster.add(node("a"), *gang("g", 2)[:2], member("other", "g", scheduler="packed"))
    assert len(placed(cluster, "g")) == 2


def test_arguments_of_scheduler_plugins_are_accepted(cluster):
    cluster.start(with_args("Coscheduling", {"permitWaitingTimeSeconds": 5, "podGroupBackoffSeconds": 1}))
    cluster.add(*gang("g", 5))
    cluster.settle()
    cluster.add(node("a"))
    assert len(held(cluster, "g")) == 4
    cluster.advance(5)
    assert held(cluster, "g") == []
