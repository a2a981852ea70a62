import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from e2e import builders as b
from tests.offline.objects import WITH_CLAIMS, default_class, running, workload

ROOT = Path(__file__).parents[2]
NODES = [b.node(name, labels={"pool": pool}) for name, pool in (("a", "spot"), ("b", "spot"), ("c", "steady"))]
PACKING = b.configuration(
    b.profile(pluginConfig=[{"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}])
)


def test_the_exit_status_says_whether_everything_fits(berth):
    assert berth("simulate", "-f", [*NODES, b.pod("p", cpu="4", scheduler="anyone")]).exit_code == 0
    assert berth("simulate", "-f", [*NODES, b.pod("p", cpu="5")]).exit_code == 1


def test_a_manifest_that_overfills_the_node_that_it_names_does_not_fit(berth):
    objects = [*NODES, b.pod("full", node="a", cpu="4"), b.pod("over", node="b", cpu="5")]
    run, result = berth.simulate(objects), berth("simulate", "-f", objects)
    assert (run.fits, run.overfilled) == (False, ["b"])
    assert run.notes.endswith("so pods would fail: b.")
    assert (result.exit_code, result.stdout.splitlines()[-1]) == (1, "Manifests overfill 1 node; 0 pods placed.")


def test_a_manifest_is_not_blamed_for_a_resource_that_it_does_not_ask_for(berth):
    old = b.pod("old", node="a", cpu="5")
    old["metadata"]["uid"] = "old"
    assert berth.simulate([*NODES, old, b.pod("new", node="a", memory="1Gi")]).fits


@pytest.mark.parametrize("time", ["9999-12-31T23:59:59Z", "9999-12-31T23:59:59-12:00", "0001-01-01T00:00:00+12:00"])
@pytest.mark.parametrize("field", ["creationTimestamp", "deletionTimestamp"])
def test_a_time_at_the_end_of_the_calendar_is_a_time_like_any_other(berth, field, time):
    old = b.pod("old", node="a", cpu="4") | {"status": {"startTime": time}}
    old["metadata"] |= {"uid": "old", field: time}
    objects = [b.node("a"), old, b.pod("new", cpu="4", priority=1)]
    assert berth.simulate(objects).nodes_of == {"new": "a"}
    assert berth.explain("new", objects)["node"] in ("a", "")


def test_an_argument_that_is_not_utf_8_is_escaped_in_json(berth, tmp_path):
    path = tmp_path / "\udcff.json"
    path.write_text(json.dumps(b.configuration()))
    assert berth.simulate(NODES, "--config", path, "--report", tmp_path / "page.html").config == str(path)


def test_gated_and_unsupported_pods_say_so(berth):
    pods = [b.pod("gated", schedulingGates=[{"name": "quota"}]), b.pod("device", resourceClaims=[{"name": "gpu"}])]
    assert [each["reason"] for each in berth.simulate([*NODES, *pods]).pending] == ["SchedulingGated", "Unsupported"]


def test_a_pod_waits_for_a_peer_that_comes_later(berth):
    follower = b.pod("follower", affinity=b.pod_affinity(b.pod_term({"app": "leader"})))
    run = berth.simulate([*NODES, follower, b.pod("leader", labels={"app": "leader"})])
    assert run.nodes_of["follower"] == run.nodes_of["leader"]


def test_a_bind_does_not_put_other_decisions_in_doubt(berth):
    """Judged again beside `later`, `strict` would be over its skew."""
    web = {"app": "web"}
    strict = b.pod("strict", labels=web, topologySpreadConstraints=[b.spread(web, b.HOSTNAME)])
    later = b.pod("later", labels=web, nodeSelector={b.HOSTNAME: "large"})
    run = berth.simulate([b.node("large", cpu="64", memory="1Ti"), b.node("small"), b.pod("first"), strict, later])
    assert run.nodes_of["strict"] == run.nodes_of["later"] == "large"


@pytest.mark.parametrize(("members", "verdict"), [(3, "Fits"), (4, "Pending")])
def test_a_gang_is_placed_whole_or_not_at_all(berth, members, verdict):
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "train"}}
    labels = {"scheduling.x-k8s.io/pod-group": "train"}
    job = workload("Job", "train", cpu="3", labels=labels, fields={"parallelism": members})
    objects = [*NODES, group | {"spec": {"minMember": members}}, job]
    run, found = berth.simulate(objects), berth.explain("train-0", objects)
    assert (len(run.placed), found["verdict"]) == (3 * (verdict == "Fits"), verdict)
    if verdict == "Pending":
        assert "3 of 4" in run.why["train-0"] and "3 of 4" in found["message"]
        assert "Add a node like a" in [each["change"] for each in found["suggestions"]]


def test_a_pod_is_judged_by_the_profile_that_it_names_or_else_the_first(berth):
    def only_on(pool):
        rules = b.node_affinity(b.node_term(b.expression("pool", "In", pool)))["nodeAffinity"]
        return b.profile(pool, pluginConfig=[{"name": "NodeAffinity", "args": {"addedAffinity": rules}}])

    pods = [b.pod("named", scheduler="spot"), b.pod("other", scheduler="default-scheduler")]
    run = berth.simulate([*NODES[1:], *pods], "--config", b.configuration(only_on("steady"), only_on("spot")))
    assert run.nodes_of == {"named": "b", "other": "c"}


def test_the_seed_alone_decides_ties_and_kopf_is_not_imported(berth):
    path = berth.file([*(b.node(f"node-{n}") for n in range(30)), b.deployment("web", replicas=10)])
    script = "import atexit, sys; atexit.register(lambda: print('kopf' in sys.modules))\n"
    script += "from scheduler.cli.main import app; app()"
    command = [sys.executable, "-c", script, "simulate", "-f", path, "-o", "json", "--seed", "1"]
    other_process = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONHASHSEED": "5"})
    assert other_process.stdout == berth(*command[3:]).stdout + "False\n"
    assert berth.simulate(path, "--seed", 1).placed != berth.simulate(path, "--seed", 2).placed


def test_victims_are_reported_and_scheduled_again(berth):
    low = running("low", "a", cpu="3", owner=("ReplicaSet", "batch"))
    urgent = b.pod("urgent", cpu="4", priority=10)
    run = berth.simulate([NODES[0], b.node("small", cpu="3"), low, urgent])
    assert [(each["pod"], each["preemptedBy"]) for each in run.preempted] == [("default/low", "default/urgent")]
    assert run.nodes_of == {"urgent": "a", "low": "small"}
    assert list(berth.simulate([NODES[0], low, urgent]).why) == ["low"]


@pytest.mark.parametrize(
    "budget", [{"maxUnavailable": 1}, {"minAvailable": "50%"}, {"status": {"disruptionsAllowed": 1}}]
)
def test_a_budget_is_spent_once(berth, budget):
    guarded = [running(f"guarded-{node}", node, cpu="4", labels={"app": "db"}) for node in "ab"]
    objects = [
        *NODES,
        *guarded,
        running("other", "c", cpu="4", priority=5, preemptionPolicy="Never"),
        b.disruption_budget("db", {"app": "db"}, **budget),
    ]
    run = berth.simulate([*objects, *(b.pod(f"urgent-{n}", cpu="4", priority=10) for n in range(2))])
    assert [each["budgets"] for each in run.preempted] == [[{"name": "default/db", "allowed": 1}], []]


@pytest.mark.parametrize(
    "nodes", [["a", "node/b"], ["a,b"], ["pool=spot"], ["pool!=steady"], ["pool in (spot, x),!gpu"]]
)
def test_drain_moves_all_but_a_nodes_own_pods(berth, nodes):
    pods = [
        running("web", "a", cpu="3", owner=("ReplicaSet", "web")),
        running("bare", "b", cpu="3"),
        running("agent", "a", owner=("DaemonSet", "agent")),
    ]
    run = berth.simulate([*NODES, *pods], *(f"--drain={each}" for each in nodes))
    assert run.placed == [{"pod": "default/web", "workload": "replicaset/web", "node": "c", "movedFrom": "a"}]
    assert list(run.why) == ["bare"]
    assert "no controller would re-create: default/bare" in run.notes


def test_drain_names_a_budget_that_would_stop_it(berth):
    pod = running("db", "a", labels={"app": "db"}, owner=("StatefulSet", "db"))
    for least, stops in ((0, False), (1, True)):
        run = berth.simulate(
            [*NODES, pod, b.disruption_budget("db", {"app": "db"}, minAvailable=least)], "--drain", "a"
        )
        assert ("allow no disruption: default/db" in run.notes) == stops


@pytest.mark.parametrize("daemon_set", [[], [workload("DaemonSet", "agent", cpu="1")]], ids=["pod only", "DaemonSet"])
def test_added_nodes_are_fresh_and_carry_the_models_daemons(berth, daemon_set):
    model = b.node("a", unschedulable=True, taints=[b.taint("node.kubernetes.io/unschedulable")])
    agent = running("agent-x", "a", cpu="1", owner=("DaemonSet", "agent"))
    apart = b.pod_anti_affinity(b.pod_term({"app": "web"}))
    pods = [b.deployment("web", replicas=2, cpu="2", affinity=apart), b.pod("more", cpu="2")]
    run = berth.simulate([model, agent, *pods, *daemon_set], "--add-nodes", "a=2")
    assert {run.nodes_of["web-1"], run.nodes_of["web-2"]} == {"a-new-1", "a-new-2"}
    assert (list(run.why), run.requested["cpu"]) == (["more"], 7000)


def test_an_added_node_stays_in_a_pool_that_its_model_is_named_after(berth):
    model = b.node("gpu", labels={"pool": "gpu", "topology.topolvm.io/node": "gpu"})
    _, added = berth.simulate([model], "--add-nodes", "gpu=1").nodes
    assert [added["labels"][key] for key in model["metadata"]["labels"]] == ["gpu-new-1", "gpu", "gpu-new-1"]


def test_fill_takes_what_is_left_and_preempts_nothing(berth):
    filler = b.pod("small", cpu="30m", priority=100)
    run = berth.simulate([*NODES, running("low", "a", cpu="4"), b.pod("first", cpu="1")], "--fill", filler)
    assert (run.fill["copies"], run.preempted, run.fits) == (100 + 110, [], True)
    assert "Too many pods" in run.fill["stoppedBy"]


def test_fill_with_a_stateful_set_and_what_comes_with_it(berth):
    filler = [default_class("fast"), workload("StatefulSet", "db", cpu="2", fields=WITH_CLAIMS)]
    assert berth.simulate(NODES, "--fill", filler).fill["copies"] == 6


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--drain", "aa"], "there is no node 'aa'; did you mean 'a'?"),
        (["--drain", "pool=none"], "no node matches 'pool=none'"),
        (["--drain", "pool in spot"], "neither a node's name nor a selector"),
        (["--drain", ""], "neither a node's name nor a selector"),
        (["--add-nodes", "a=-1"], "should be NODE=COUNT"),
        (["--add-nodes", "a=50001"], "limit of 50,000 nodes"),
        (["--fill", [b.pod("one"), b.pod("two")]], "more than one pod or workload; it has pod/one, pod/two"),
        (["--config", {"kind": "Pod"}], "should be KubeSchedulerConfiguration"),
    ],
)
def test_a_bad_what_if_is_refused(berth, arguments, message):
    assert message in berth.refusal("simulate", "-f", NODES, *arguments)


def test_two_configurations_start_from_the_same_cluster(berth):
    objects = [*NODES, *(b.pod(f"small-{n}", cpu="1", memory="4Gi") for n in range(3)), b.pod("large", cpu="4")]
    arguments = ("simulate", "-f", objects, "--config", "default", "--config", PACKING)
    outcome = berth.json(*arguments)
    assert [(run["fits"], run["nodesInUse"]) for run in outcome["runs"]] == [(False, 3), (True, 2)]
    assert re.search(r"default/large +Pending +[abc]\n", berth(*arguments).stdout)


@pytest.mark.parametrize("command", [["simulate", "-f"], ["simulate", "-o", "wide", "-f"], ["explain", "p", "--from"]])
@pytest.mark.parametrize("columns", [40, 200])
def test_output_fits_the_terminal_and_keeps_text_as_text(berth, command, columns):
    name = "[bold]\x1b[2J:smile:"
    objects = [b.node(name, taints=[b.taint(name)]), b.node("a-very-long-name-" * 4), b.pod("p", cpu="5"), b.pod("q")]
    shown = berth(*command, objects, env={"COLUMNS": str(columns)}).stdout
    assert "\x1b" not in shown
    assert max(map(len, shown.splitlines())) <= columns
    assert columns < 200 or "[bold]\\x1b[2J:smile:" in shown


def test_a_terminal_that_has_only_ascii(berth):
    shown = berth("simulate", "-f", [b.node("é"), b.pod("p", cpu="2")], charset="ascii").stdout
    assert "\\xe9" in shown and "\\u2588" not in shown


@pytest.mark.parametrize("page", ["simulate.md", "explain.md"])
def test_the_manual_shows_what_the_commands_print(berth, monkeypatch, page):
    monkeypatch.chdir(ROOT / "docs" / "examples")
    sessions = re.findall(r"```console\n\$ berth (.*?)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    assert sessions
    for command, output in sessions:
        assert berth(*shlex.split(command), env={"COLUMNS": "110"}).stdout == output
