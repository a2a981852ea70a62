import pytest

from e2e.builders import configuration, node, pod, priority_class
from e2e.gangs.builders import GPU, LABEL, gang, indexed_job, member, members, pod_group
from e2e.gangs.definition import define_pod_groups, undefine_pod_groups
from e2e.install.chart import render
from e2e.waiting import wait_until

pytestmark = pytest.mark.berth_only
WAITING = "WaitingForGang"


@pytest.fixture(autouse=True)
def needs_helm(tool):
    tool("helm")


@pytest.fixture
def defined(cluster):
    define_pod_groups(cluster.api)


def wait_status(cluster, name, **wanted):
    def status():
        return cluster.api.get("PodGroup", name).get("status", {})

    return wait_until(status, lambda found: wanted.items() <= found.items(), what=f"PodGroup {name} to have {wanted}")


def wait_nominations(cluster, count):
    def nominees():
        return [each for each in cluster.api.list("Pod") if each["status"].get("nominatedNodeName")]

    wait_until(nominees, lambda found: len(found) == count, what=f"{count} nominations")


def test_gang_waits_for_a_definition_that_appears_while_berth_runs(cluster, scheduler):
    undefine_pod_groups(cluster.api)
    cluster.add(node("a"), *members("g", 2), pod("ordinary"))
    cluster.wait_bound("ordinary")
    cluster.wait_pending("g-0", f"PodGroup {cluster.namespace}/g not found", reason=WAITING)
    define_pod_groups(cluster.api)
    cluster.add(pod_group("g", 2))
    cluster.wait_placed(3, timeout=10)


def test_gang_of_five_on_four_slots_leaves_them_to_an_ordinary_pod(defined, cluster, scheduler):
    cluster.add(node("a", cpu="64", resources={GPU: "4"}), *gang("g", 5, resources={GPU: "1"}))
    for index in range(5):
        assert cluster.wait_pending(f"g-{index}", timeout=10) == "gang fits 4 of 5: Insufficient nvidia.com/gpu"
    cluster.add(pod("ordinary", resources={GPU: "1"}))
    cluster.wait_bound("ordinary")
    assert cluster.placements() == {"ordinary": "a"}


def test_indexed_job_runs_as_a_gang_and_its_successes_count_toward_a_replacement(defined, cluster, scheduler):
    cluster.add(node("a"), pod_group("train", 3), indexed_job("train", 3, cpu="2"))
    assert cluster.wait_decided(3, timeout=10) == {}
    cluster.add(node("b"))
    done, lost, last = names = sorted(cluster.wait_placed(3))
    wait_status(cluster, "train", phase="Running", running=3, occupiedBy=f"{cluster.namespace}/train")

    cluster.finish(done)
    wait_status(cluster, "train", succeeded=1)
    cluster.api.delete("Pod", lost)
    (replacement,) = wait_until(lambda: cluster.placements().keys() - names, what="a replacement", timeout=30)
    cluster.finish(replacement)
    cluster.finish(last)
    wait_status(cluster, "train", phase="Finished", running=0, succeeded=3)


def test_nodes_that_arrive_one_by_one_are_kept_from_a_stream_of_small_pods(defined, cluster, scheduler):
    cluster.add(*gang("big", 6, cpu="2"))
    assert cluster.wait_decided(6, timeout=10) == {}
    for index in range(3):
        wait_nominations(cluster, 2 * index)
        cluster.add(*(pod(f"small-{index}-{each}", cpu="1") for each in range(4)), node(f"n{index}"))
    cluster.wait_placed(6, labels=LABEL)
    assert len(cluster.placements()) == 6


def test_gang_preempts_once_all_of_it_would_fit(defined, cluster, scheduler):
    urgent = {"cpu": "4", "priorityClassName": "gang-urgent"}
    cluster.add(priority_class("gang-urgent", 1000), node("a"), node("b"))
    cluster.add(*(pod(f"on-{name}", cpu="4", node=name) for name in "ab"), *gang("g", 3, **urgent))
    cluster.wait_pending("g-0", "evictions would not make room for the whole gang", timeout=10)
    assert not any("deletionTimestamp" in each["metadata"] for each in cluster.api.list("Pod"))
    cluster.add(node("c"))
    assert set(cluster.wait_placed(3, labels=LABEL, timeout=10).values()) == {"a", "b", "c"}


def test_account_without_rights_to_pod_groups_schedules_other_pods(control_plane, cluster, run_scheduler):
    name = f"no-groups-{cluster.namespace}"
    rules = render()["ClusterRole/berth"]["rules"]
    rules = [rule for rule in rules if "scheduling.x-k8s.io" not in rule["apiGroups"]]
    account = {"kind": "ServiceAccount", "name": "default", "namespace": cluster.namespace}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
    cluster.add(
        {"kind": "ClusterRole", "metadata": {"name": name}, "rules": rules},
        {"kind": "ClusterRoleBinding", "metadata": {"name": name}, "roleRef": role, "subjects": [account]},
        node("a"),
    )
    answer = cluster.api.request("POST", cluster.api.path("ServiceAccount", "default", "token"), {"spec": {}})
    kubeconfig = control_plane.write_kubeconfig(name, token=answer["status"]["token"])
    berth = run_scheduler(configuration(leaderElection={"leaderElect": False}), kubeconfig=kubeconfig)
    cluster.add(member("labelled", "g"), pod("ordinary"))
    cluster.wait_bound("ordinary")
    cluster.wait_pending("labelled", "not found", reason=WAITING)
    assert berth.log().count("may not be listed") == 1
