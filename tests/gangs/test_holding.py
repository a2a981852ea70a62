"""The one exception to "a gang that doesn't fit holds nothing", and members whose binds fail."""

import pytest

from e2e.builders import ZONE, node, pod, pod_affinity, pod_term
from e2e.gangs.builders import LABEL, gang, member
from scheduler.core import gang_news
from tests.gangs.looking import enter_phase, held, placed, said, status
from tests.sample_plugins import plugin


def wait_in_line(cluster, *objects):
    cluster.add(*objects)
    cluster.advance(2)


def test_nodes_that_arrive_one_by_one_are_kept_from_a_stream_of_small_pods(cluster):
    wait_in_line(cluster, *gang("big", 8, cpu="2"))
    for index in range(4):
        assert not cluster.placements()
        cluster.add(*(pod(f"small-{index}-{each}", cpu="1") for each in range(5)), node(f"n{index}"))
        cluster.advance(3)
    assert len(placed(cluster, "big")) == len(cluster.placements()) == 8


def test_room_is_held_as_pods_end(cluster):
    wait_in_line(cluster, node("a"), *(pod(f"old-{index}", cpu="1", node="a") for index in range(4)), *gang("big", 4))
    for index in range(4):
        assert held(cluster, "big") == ["a"] * index
        cluster.add(pod(f"small-{index}", cpu="1"))
        cluster.delete(f"old-{index}")
    assert len(placed(cluster, "big")) == len(cluster.placements()) == 4


def test_room_that_was_free_all_along_is_not_held(cluster):
    wait_in_line(cluster, node("idle"), *gang("big", 12))
    cluster.add(node("new"), pod("small", cpu="4"))
    assert held(cluster, "big") == ["new"] * 4
    assert cluster.placements() == {"small": "idle"}


def test_hold_ends_with_the_timeout_and_does_not_start_again(cluster):
    wait_in_line(cluster, *gang("big", 20, spec={"scheduleTimeoutSeconds": 30}))
    cluster.advance(100)
    cluster.add(node("a"), pod("small", cpu="4"))
    cluster.advance(29.9)
    assert not cluster.placements()
    cluster.advance(0.2)
    assert cluster.placements() == {"small": "a"}
    cluster.add(node("b"))
    assert held(cluster, "big") == []


def test_hold_yields_to_a_higher_priority_and_to_an_older_pod(cluster):
    wait_in_line(cluster, pod("older", cpu="2"))
    wait_in_line(cluster, *gang("big", 8))
    cluster.add(node("a"), pod("later", cpu="1"), pod("urgent", cpu="2", priority=1))
    cluster.settle()
    assert cluster.placements() == {"older": "a", "urgent": "a"}
    assert not cluster.terminating()


def test_only_the_first_gang_holds(cluster):
    wait_in_line(cluster, *gang("first", 8))
    wait_in_line(cluster, *gang("second", 8))
    cluster.add(node("a"))
    assert (held(cluster, "first"), held(cluster, "second")) == (["a"] * 4, [])
    cluster.add(node("b"))
    assert len(placed(cluster, "first")) == 8
    cluster.add(node("c"))
    assert held(cluster, "second") == ["c"] * 4


def test_gang_of_higher_priority_takes_the_hold_over(cluster):
    wait_in_line(cluster, *gang("first", 12))
    wait_in_line(cluster, node("a"))
    wait_in_line(cluster, *gang("urgent", 12, priority=1))
    cluster.add(node("b"))
    assert (held(cluster, "first"), held(cluster, "urgent")) == ([], ["b"] * 4)


def test_gang_that_has_no_use_for_the_room_does_not_keep_the_next_from_it(cluster):
    wait_in_line(cluster, *gang("picky", 2, nodeSelector={"pool": "none"}))
    wait_in_line(cluster, *gang("big", 8))
    cluster.add(node("a"))
    assert held(cluster, "big") == ["a"] * 4


def self_affine_gang_behind_full_nodes(cluster):
    for name in ("a0", "b0", "b1"):
        cluster.add(node(name, labels={ZONE: name[0]}), pod(f"on-{name}", cpu="4", node=name))
    wait_in_line(cluster, *gang("g", 2, cpu="4", affinity=pod_affinity(pod_term({LABEL: "g"}, ZONE))))


def test_self_affine_gang_spends_no_hold_on_a_domain_that_is_too_small(cluster):
    self_affine_gang_behind_full_nodes(cluster)
    for name in ("a0", "b0", "b1"):
        cluster.delete(f"on-{name}")
        wait_in_line(cluster, pod(f"after-{name}", cpu="4"))
    assert sorted(placed(cluster, "g").values()) == ["b0", "b1"]


def test_self_affine_gang_holds_nodes_that_join_a_small_domain(cluster):
    self_affine_gang_behind_full_nodes(cluster)
    for name in ("c0", "c1"):
        wait_in_line(cluster, node(name, labels={ZONE: "c"}), pod(f"after-{name}", cpu="4"))
    assert sorted(placed(cluster, "g").values()) == ["c0", "c1"]


def test_gang_that_is_no_longer_complete_lets_go(cluster):
    wait_in_line(cluster, *gang("big", 8))
    wait_in_line(cluster, node("a"), pod("small", cpu="4"))
    cluster.delete("big-7")
    assert held(cluster, "big") == []
    assert cluster.placements() == {"small": "a"}


def test_hold_outlasts_a_restart_and_still_ends(cluster):
    wait_in_line(cluster, *gang("big", 8))
    wait_in_line(cluster, node("a"), pod("small", cpu="4"))
    cluster.start()
    assert held(cluster, "big") == ["a"] * 4 and not cluster.placements()
    cluster.advance(61)
    assert cluster.placements() == {"small": "a"}


def test_member_whose_bind_fails_keeps_its_room_and_shows_in_the_status(cluster):
    for _ in range(3):
        cluster.refuse_next_bind()
    cluster.add(node("a"), *gang("g", 2, cpu="2")[:2], member("running", "g", cpu="2", node="a"))
    cluster.settle()
    cluster.add(pod("rival", cpu="2"))
    shown = status(cluster, "g")
    assert shown["phase"] == "Unknown"
    assert shown["message"] == 'pod g-0: running Bind plugin "DefaultBinder": bind failed with status 403'
    cluster.advance(10)
    assert len(placed(cluster, "g")) == 2 and cluster.pending() == {"rival"}
    assert status(cluster, "g").keys().isdisjoint({"message"})


def test_refused_member_is_not_retried_before_its_backoff_whoever_else_wakes(cluster):
    for _ in range(50):
        cluster.refuse_next_bind()
    cluster.add(node("a"), *gang("g", 1, cpu="4"), member("spare", "g", cpu="4"))
    cluster.advance(10)
    assert len(cluster.requests("bind")) <= 10


def test_member_that_one_node_keeps_failing_gets_to_try_another(cluster):
    async def pre_bind(pod, node_name):
        return "no disk here" if node_name == "bad" else None

    cluster.start(plugins=[plugin("Disks", pre_bind=pre_bind)])
    cluster.add(node("bad"), *gang("g", 2))
    assert said(cluster, "g").reason == "SchedulerError"
    cluster.add(node("good", cpu="64"))
    cluster.advance(10)
    assert set(placed(cluster, "g").values()) == {"good"}


def test_status_follows_the_members(cluster):
    def summary():
        shown = status(cluster, "g")
        return shown["phase"], shown["running"], shown["succeeded"], shown["failed"]

    cluster.add(*gang("g", 2))
    assert summary() == ("Pending", 0, 0, 0)
    cluster.add(node("a"))
    assert summary() == ("Scheduling", 0, 0, 0)
    enter_phase(cluster, "Running", "g-0", "g-1")
    assert summary() == ("Running", 2, 0, 0)
    enter_phase(cluster, "Failed", "g-0")
    assert summary() == ("Failed", 1, 0, 1)
    cluster.add(member("new", "g"))
    cluster.settle()
    enter_phase(cluster, "Succeeded", "new", "g-1")
    assert summary() == ("Finished", 0, 2, 1)
    cluster.start()
    assert summary() and not cluster.requests("patch")


def test_status_is_written_again_after_a_failure(cluster):
    cluster.fail_next("patch", 500)
    cluster.add(*gang("g", 2))
    cluster.advance(10)
    assert status(cluster, "g")["phase"] == "Pending"


def test_status_of_another_scheduler_s_group_is_left_alone(cluster):
    cluster.add(node("a"), *gang("g", 2, scheduler="other", node="a"))
    assert status(cluster, "g") is None


def test_standby_remembers_only_the_latest_gangs_to_publish(cluster, monkeypatch):
    monkeypatch.setattr(gang_news, "MAX_DUE_ON_STANDBY", 2)
    cluster.engine.may_schedule.clear()
    for name in "abcd":
        wait_in_line(cluster, *gang(name, 1))
    assert list(cluster.engine.state.roster.on_news.__self__._due) == [("default", "c"), ("default", "d")]
    cluster.engine.may_schedule.set()
    assert status(cluster, "d")["phase"] == "Pending"


def spark(**spec):
    return gang("spark", 1, spec={"minResources": {"cpu": "7"}, **spec})


def full_nodes(*names):
    pods = [pod(f"old-{name}{index}", cpu="1", node=name) for name in names for index in range(4)]
    return [*map(node, names), *pods]


def end_amid_small_pods(cluster, *names):
    for name in names:
        cluster.add(pod(f"after-{name}", cpu="1"))
        cluster.delete(f"old-{name}")
        cluster.advance(2)


def test_min_resources_are_held_as_pods_end(cluster):
    wait_in_line(cluster, *full_nodes("a", "b"), *spark())
    end_amid_small_pods(cluster, "a0", "a1", "a2", "a3", "b0", "b1")
    assert not cluster.requests("bind")
    end_amid_small_pods(cluster, "b2")
    assert cluster.requests("bind")[0].name == "spark-0"
    assert not cluster.engine.state.cluster.nominees


def test_min_resources_are_held_on_nodes_that_no_member_needs(cluster):
    wait_in_line(cluster, node("small", cpu="1"), *spark(minResources={"cpu": "11"}))
    for name in "abc":
        wait_in_line(cluster, node(name), pod(f"after-{name}", cpu="4"))
    assert cluster.requests("bind")[0].name == "spark-0"


def test_no_more_than_min_resources_is_held(cluster):
    wait_in_line(cluster, *gang("g", 1, spec={"minResources": {"cpu": "3", "example.com/none": "1"}}))
    wait_in_line(cluster, node("a"), pod("first", cpu="1"), pod("second", cpu="1"))
    assert cluster.placements() == {"first": "a"}


def test_min_resources_are_held_against_neither_older_nor_more_important_pods(cluster):
    wait_in_line(cluster, pod("older", cpu="2"))
    wait_in_line(cluster, *spark())
    wait_in_line(cluster, node("a", cpu="5"), pod("later", cpu="1"), pod("urgent", cpu="2", priority=1))
    assert cluster.placements() == {"older": "a", "urgent": "a"}


@pytest.mark.parametrize(
    "end",
    [
        lambda cluster: cluster.advance(30),
        lambda cluster: cluster.delete("spark-0"),
        lambda cluster: cluster.delete("spark", kind="PodGroup"),
    ],
    ids=["timeout", "member deleted", "group deleted"],
)
def test_hold_on_min_resources_ends(cluster, end):
    wait_in_line(cluster, node("small", cpu="1"), *spark(scheduleTimeoutSeconds=30))
    wait_in_line(cluster, node("a"), pod("later", cpu="2"))
    assert not cluster.placements()
    end(cluster)
    cluster.advance(2)
    assert cluster.placements() == {"later": "a"} and not cluster.engine.state.cluster.nominees


def test_gang_whose_member_can_go_nowhere_holds_no_min_resources(cluster):
    wait_in_line(cluster, *gang("picky", 1, spec={"minResources": {"cpu": "7"}}, nodeSelector={"pool": "none"}))
    wait_in_line(cluster, node("a"), pod("later", cpu="4"))
    assert cluster.placements() == {"later": "a"}


def test_forbidden_status_is_logged_once_and_written_ever_more_rarely(cluster, monkeypatch):
    warnings = []
    monkeypatch.setattr(gang_news.log, "warning", lambda _, **fields: warnings.append(fields), raising=False)
    for _ in range(1000):
        cluster.fail_next("patch", 403)
    cluster.add(*gang("g", 2), *gang("h", 2))
    for index in range(60):
        cluster.add(member(f"more-{index}", "g"))
        cluster.advance(60)
    assert len(warnings) == 1 and len(cluster.requests("patch")) <= 2 * 10
    cluster.outlet.faults.clear()
    cluster.advance(gang_news.MAX_RETRY_SECONDS)
    assert status(cluster, "g")["phase"] == status(cluster, "h")["phase"] == "Pending"
