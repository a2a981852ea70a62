import pytest

from e2e import builders as b
from tests.offline.objects import WITH_CLAIMS, default_class, running, served, workload

WEB = {"app": "web"}
APART = b.pod_anti_affinity(b.pod_term(WEB))


def changes(found):
    return [each["change"] for each in found["suggestions"]]


def details(found):
    return {miss["node"]: [reason["detail"] for reason in miss["reasons"]] for miss in found["nearestMisses"]}


def test_every_reason_is_given_for_each_group_of_nodes(berth):
    nodes = [b.node("a"), b.node("b"), b.node("worst", taints=[b.taint("gpu")], unschedulable=True, memory="1Gi")]
    found = berth.explain("p", [*nodes, served(b.pod("p", cpu="4300m", memory="2Gi"))])
    assert [(each["nodes"], len(each["reasons"])) for each in found["groups"]] == [(["a", "b"], 1), (["worst"], 4)]
    assert details(found)["worst"] == [
        "cordoned",
        "tainted gpu:NoSchedule",
        "short by 300m cpu (4 of 4 free)",
        "short by 1Gi memory (1Gi of 1Gi free)",
    ]


CASES = {
    "room": (
        [b.node("a"), running("big", "a", cpu="3"), running("tiny", "a", cpu="100m")],
        {"containers": [b.container("one", cpu="900m"), b.container("two", cpu="300m")]},
        "short by 300m cpu (900m of 4 free)",
        ["Lower its cpu request from 1200m to 900m", "Delete or move the pod default/big on a", "Add a node like a"],
    ),
    "a GPU": ([b.node("a")], {"resources": {"nvidia.com/gpu": "1"}}, "has no nvidia.com/gpu", []),
    "a taint": (
        [b.node("a", taints=[b.taint("team", "x")])],
        {},
        "tainted team=x:NoSchedule",
        ["Tolerate the taint team=x:NoSchedule", "Remove the taint team=x:NoSchedule from node a"],
    ),
    "a cordon": (
        [b.node("a", unschedulable=True)],
        {},
        "cordoned",
        ["Uncordon node a", "Add a node like a"],
    ),
    "a selector": (
        [b.node("a")],
        {"nodeSelector": {"disk": "ssd"}},
        "has no label disk, needs disk=ssd",
        ["Remove disk=ssd from nodeSelector", "Label node a with disk=ssd"],
    ),
    "node affinity": (
        [b.node("a", labels={"disk": "hdd"})],
        {"affinity": b.node_affinity(b.node_term(b.expression("disk", "In", "ssd")))},
        "outside the required node affinity (has disk=hdd)",
        ["Remove the required node affinity"],
    ),
    "a port": (
        [b.node("a"), running("proxy", "a", containers=[b.container(host_ports=[80])])],
        {"containers": [b.container(host_ports=[80])]},
        "host port 80/TCP is held by default/proxy",
        ["Do without host port 80", "Delete or move the pod default/proxy on a", "Add a node like a"],
    ),
    "another's anti-affinity": (
        [b.node("a"), running("bystander", "a"), running("loner", "a", affinity=APART)],
        {"labels": WEB},
        "repelled by default/loner in kubernetes.io/hostname=a",
        ["Delete or move the pod default/loner on a", "Add a node like a"],
    ),
    "affinity": (
        [b.node("a")],
        {"affinity": b.pod_affinity(b.pod_term(WEB))},
        "no pod that its affinity asks for is in kubernetes.io/hostname=a",
        ["Remove the required pod affinity over kubernetes.io/hostname, or make it preferred"],
    ),
    "spread": (
        [
            b.node("a"),
            b.node("b", taints=[b.taint("node.kubernetes.io/not-ready")], cpu="0"),
            *(running(n, "a", labels=WEB) for n in "xy"),
        ],
        {"cpu": "1", "labels": WEB, "topologySpreadConstraints": [b.spread(WEB, b.HOSTNAME)]},
        "skew would be 3 in kubernetes.io/hostname=a, and maxSkew is 1",
        ["Raise maxSkew over kubernetes.io/hostname to 3", "Add a node like a"],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_the_nearest_miss_has_figures_and_only_what_works_is_suggested(berth, name):
    cluster, spec, detail, suggestions = CASES[name]
    found = berth.explain("p", [*cluster, served(b.pod("p", **spec))])
    assert (found["verdict"], details(found)["a"], changes(found)) == ("Pending", [detail], suggestions)


def test_a_new_node_is_tried_with_the_daemons_that_a_manifest_gives_it(berth):
    found = berth.explain("p", [b.node("a"), workload("DaemonSet", "agent", cpu="1"), b.pod("p", cpu="4")])
    assert changes(found) == ["Lower its cpu request from 4 to 3"]


def test_a_gate_is_the_reason_even_where_there_is_room(berth):
    found = berth.explain("p", [b.node("a"), served(b.pod("p", schedulingGates=[{"name": "quota"}]))])
    assert found["message"] == "waiting for scheduling gates: [quota]"
    assert changes(found) == ["Remove the scheduling gates: quota"]


def test_a_nomination_holds_room_but_other_pending_pods_do_not(berth):
    objects = [b.node("a"), served(b.pod("p", cpu="3"))]
    other = b.pod("other", cpu="3", priority=5)
    assert berth.explain("p", [*objects, served(other)])["verdict"] == "Fits"
    found = berth.explain("p", [*objects, served(other, nominatedNodeName="a")])
    assert details(found) == {"a": ["short by 2 cpu (1 of 4 free)"]}


def test_preemption_names_its_victims_and_their_budgets(berth):
    cluster = [b.node("a"), running("low", "a", cpu="3", labels=WEB), b.disruption_budget("web", WEB, minAvailable=1)]
    objects = [*cluster, served(b.pod("p", cpu="2", priority=9))]
    found = berth.explain("p", objects)
    (victim,) = found["victims"]
    assert (found["verdict"], found["node"], victim["pod"]) == ("Preempts", "a", "default/low")
    assert victim["budgets"] == [{"name": "default/web", "allowed": 0}]
    assert victim["warnings"]
    assert "Lower its cpu request from 2 to 1" in changes(found)

    strict = b.profile(pluginConfig=[{"name": "DefaultPreemption", "args": {"budgetPolicy": "Strict"}}])
    found = berth.explain("p", objects, "--config", b.configuration(strict))
    assert (found["verdict"], found["victims"]) == ("Pending", [])
    assert "default/web" in found["message"]


def test_a_pod_that_fits_has_its_best_nodes_with_each_plugins_score(berth):
    objects = [b.node("busy"), b.node("idle"), running("other", "busy", cpu="2", memory="8Gi")]
    result = berth("explain", "-f", b.pod("p", cpu="1", memory="4Gi"), "--from", objects)
    assert result.exit_code == 0
    assert "fits on 2 of 2 nodes, and would go to idle" in result.stdout
    best = berth.json("explain", "-f", b.pod("p", cpu="1", memory="4Gi"), "--from", objects)["bestNodes"]
    assert [(each["node"], each["scores"]["NodeResourcesFit"]) for each in best] == [("idle", 75), ("busy", 25)]


def test_a_bound_pod_does_not_stand_in_its_own_way(berth):
    found = berth.explain("pod/p", [b.node("a"), running("p", "a", cpu="4")])
    assert (found["boundTo"], found["verdict"]) == ("a", "Fits")


def test_a_manifest_brings_its_claims_and_can_be_picked_by_name(berth):
    manifests = [default_class("fast"), workload("StatefulSet", "db", cpu="5", fields=WITH_CLAIMS), b.deployment("web")]
    found = berth.explain("statefulset/db", [b.node("a")], "-f", manifests)
    assert (found["pod"], changes(found)) == ("default/db-0", ["Lower its cpu request from 5 to 4"])


def test_a_manifest_in_a_new_namespace_is_found_by_the_label_that_names_it(berth):
    term = b.pod_term(WEB, namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": "new"}})
    pod = b.pod("p", namespace="new", labels=WEB, affinity=b.pod_affinity(term))
    assert berth.explain("p", [b.node("a")], "-f", pod)["verdict"] == "Fits"
    pod["spec"]["affinity"] = b.pod_anti_affinity(term)
    assert berth.simulate([b.node("a")], "--fill", pod).fill["copies"] == 1


def test_a_pod_of_a_simulation_is_explained_beside_the_others(berth):
    found = berth.explain("web-2", [b.node("a"), b.deployment("web", replicas=2, cpu="3")])
    assert details(found) == {"a": ["short by 2 cpu (1 of 4 free)"]}


def test_a_change_that_a_plugin_fails_on_is_left_out(berth, tmp_path):
    plugin = tmp_path / "racks.py"
    plugin.write_text(
        "from scheduler.framework import node_filter\n"
        "racks = node_filter(name='Racks')(lambda pod, node: {'a': None}[node.name])\n"
    )
    objects = [b.node("a"), running("big", "a", cpu="4"), served(b.pod("p", cpu="4"))]
    assert changes(berth.explain("p", objects, "--plugin", plugin)) == ["Delete or move the pod default/big on a"]


def test_a_pod_that_is_not_there(berth):
    objects = [b.node("a"), served(b.pod("web", namespace="shop")), served(b.pod("done"), phase="Succeeded")]
    assert "add -n shop" in berth.refusal("explain", "web", "--from", objects)
    assert "did you mean 'web'?" in berth.refusal("explain", "wbe", "-n", "shop", "--from", objects)
    assert "has finished" in berth.refusal("explain", "done", "--from", objects)
    objects.append(b.deployment("api"))
    assert "such as default/api-1" in berth.refusal("explain", "deployment/api", "--from", objects)
