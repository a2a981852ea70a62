"""Room that is freed in pieces smaller than a member. Nodes have 4 CPUs, and start full of pods of 1 CPU."""

import pytest

from e2e.builders import HOSTNAME, ZONE, node, pod, pod_affinity, pod_anti_affinity, pod_term
from e2e.gangs.builders import GPU, LABEL, gang, member
from tests.gangs.looking import held, placed
from tests.gangs.test_holding import end_amid_small_pods, full_nodes, wait_in_line


def by_turns(node_names):
    return [f"{name}{index}" for index in range(4) for name in node_names]


def let_in(cluster):
    """The nodes of the later small pods."""
    return sorted(node_name for name, node_name in cluster.placements().items() if name.startswith("after-"))


@pytest.mark.parametrize(("size", "cpu"), [(2, "4"), (4, "2")])
def test_large_members_do_not_starve_while_small_pods_end_one_by_one(cluster, size, cpu):
    wait_in_line(cluster, *full_nodes("a", "b"), *gang("g", size, cpu=cpu))
    end_amid_small_pods(cluster, *by_turns("ab"))
    assert len(placed(cluster, "g")) == size and not cluster.engine.state.cluster.nominees


def test_gpus_are_gathered_and_the_rest_of_the_node_stays_open(cluster):
    cluster.add(node("a", cpu="16", resources={GPU: "8"}))
    cluster.add(*(pod(f"old-{index}", cpu="1", resources={GPU: "1"}, node="a") for index in range(8)))
    wait_in_line(cluster, *gang("g", 1, cpu="4", resources={GPU: "8"}))
    for index in range(8):
        assert not held(cluster, "g")
        cluster.delete(f"old-{index}")
        wait_in_line(cluster, pod(f"gpu-{index}", resources={GPU: "1"}), pod(f"after-{index}", cpu="1"))
        assert len(let_in(cluster)) == index + 1
    assert placed(cluster, "g") == {"g-0": "a"}


def test_no_more_nodes_are_held_than_members_lack_room(cluster):
    wait_in_line(cluster, *full_nodes("a", "b", "c"), *gang("g", 2, cpu="4"), member("spare", "g", cpu="4"))
    end_amid_small_pods(cluster, "a0", "b0", "c0")
    assert let_in(cluster) == ["c"]
    wait_in_line(cluster, node("new"), pod("after-new", cpu="1"))
    assert held(cluster, "g") == ["new"] and let_in(cluster) == ["b", "c"]


def test_hold_moves_to_a_node_that_is_nearer_to_fitting(cluster):
    wait_in_line(cluster, *full_nodes("a", "b"), *gang("g", 1, cpu="4"))
    end_amid_small_pods(cluster, "a0")
    cluster.delete("old-b0", "old-b1")
    end_amid_small_pods(cluster, "b2", "b3")
    assert placed(cluster, "g") == {"g-0": "b"} and let_in(cluster) == ["a"]


@pytest.mark.parametrize(
    "hopeless",
    [
        gang("g", 1, cpu="5"),
        gang("g", 3, cpu="4"),
        gang("g", 1, cpu="4", nodeSelector={"pool": "none"}),
        gang("g", 1, cpu="4", spec={"minResources": {"cpu": "9"}}),
        gang("g", 3, cpu="2", affinity=pod_anti_affinity(pod_term({LABEL: "g"}, HOSTNAME))),
        gang("g", 2, cpu="4", affinity=pod_affinity(pod_term({LABEL: "g"}, HOSTNAME))),
        [*gang("g", 2, cpu="4")[:2], member("picky", "g", nodeSelector={"pool": "none"})],
    ],
    ids=["too large", "too many", "no such node", "minResources", "apart", "together", "one member"],
)
def test_gang_that_empty_nodes_could_not_take_holds_no_gap(cluster, hopeless):
    wait_in_line(cluster, *full_nodes("a", "b"), *hopeless)
    end_amid_small_pods(cluster, "a0", "b0")
    assert let_in(cluster) == ["a", "b"]


def test_daemon_s_room_is_not_waited_for(cluster):
    objects = full_nodes("a")
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "logs", "uid": "logs", "controller": True}
    objects[-1]["metadata"]["ownerReferences"] = [owner]
    wait_in_line(cluster, *objects, *gang("g", 1, cpu="4"))
    end_amid_small_pods(cluster, "a0")
    assert let_in(cluster) == ["a"]


def test_self_affine_gang_holds_gaps_in_one_domain(cluster):
    objects = full_nodes(*"abcd")
    objects[:4] = (node(name, labels={ZONE: zone}) for name, zone in zip("abcd", "xyxy", strict=True))
    wait_in_line(cluster, *objects, *gang("g", 2, cpu="4", affinity=pod_affinity(pod_term({LABEL: "g"}, ZONE))))
    end_amid_small_pods(cluster, *by_turns("abc"))
    assert sorted(placed(cluster, "g").values()) == ["a", "c"] and let_in(cluster) == ["b"] * 4


@pytest.mark.parametrize(
    "end",
    [
        lambda cluster: cluster.advance(1),
        lambda cluster: cluster.delete("g-0"),
        lambda cluster: cluster.delete("g", kind="PodGroup"),
    ],
    ids=["timeout", "member deleted", "group deleted"],
)
def test_hold_on_a_gap_ends(cluster, end):
    wait_in_line(cluster, *full_nodes("a"), *gang("g", 1, cpu="4", spec={"scheduleTimeoutSeconds": 30}))
    end_amid_small_pods(cluster, "a0")
    cluster.advance(27.5)
    assert not let_in(cluster)
    end(cluster)
    cluster.advance(0.2)
    assert let_in(cluster) == ["a"]
    end_amid_small_pods(cluster, "a1")
    assert let_in(cluster) == ["a", "a"] and not cluster.engine.state.cluster.nominees


def test_gap_is_open_to_older_and_more_important_pods(cluster):
    wait_in_line(cluster, *full_nodes("a"), pod("older", cpu="2"))
    wait_in_line(cluster, *gang("g", 1, cpu="4"))
    end_amid_small_pods(cluster, "a0", "a1", "a2")
    wait_in_line(cluster, pod("urgent", cpu="1", priority=1))
    assert cluster.placements().keys() == {"old-a3", "older", "urgent"} and not cluster.terminating()


def test_room_that_a_pod_has_evicted_for_is_no_gap(cluster):
    wait_in_line(cluster, *full_nodes("a"), *gang("g", 1, cpu="4", priority=2, preemptionPolicy="Never"))
    wait_in_line(cluster, pod("preemptor", cpu="2", priority=1))
    for victim in sorted(cluster.terminating()):
        cluster.delete(victim)
        cluster.advance(2)
    assert "preemptor" in cluster.placements() and len(cluster.requests("delete")) == 2


def test_later_gang_waits_for_a_gap_rather_than_evict(cluster):
    wait_in_line(cluster, *full_nodes("a"), *gang("g", 1, cpu="4", priority=1, preemptionPolicy="Never"))
    cluster.delete("old-a0")
    wait_in_line(cluster, *gang("later", 1, priority=1))
    assert not placed(cluster, "later")
    cluster.advance(70)
    assert placed(cluster, "later") and not cluster.terminating()


def test_later_pod_waits_for_a_gap_rather_than_evict(cluster):
    wait_in_line(cluster, *full_nodes("a"), *gang("g", 1, cpu="4", priority=1, preemptionPolicy="Never"))
    cluster.delete("old-a0")
    wait_in_line(cluster, pod("later", cpu="1", priority=1))
    assert cluster.condition("later").message.endswith("preemption: not needed, once a gang's hold on room has ended.")
    cluster.advance(70)
    assert "later" in cluster.placements() and not cluster.terminating()
