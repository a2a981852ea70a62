import re
import sys
from collections import Counter
from random import Random

import pytest

from e2e import builders as b
from e2e.builders import node, pod
from scheduler import testing
from scheduler.core.filtering import Objections
from scheduler.core.profile import PluginError
from scheduler.framework import Arguments, node_filter, node_score, plugin_class
from scheduler.model.pod import parse_pod

READY = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}


def start(cluster, *functions):
    cluster.start(plugins=[plugin_class(each) for each in functions])


def test_a_plain_function_may_read_the_pods_name_and_anything_else(cluster):
    homes = {"first": "a", "second": "b", "third": "a"}

    @node_filter
    def at_home(pod, node):
        return None if homes.get(pod.name) == node.name else "node(s) were not home"

    start(cluster, at_home)
    cluster.add(node("a"), node("b"), *map(pod, [*homes, "late"]))
    cluster.settle()
    assert cluster.placements() == homes
    assert cluster.why_pending("late") == "0/2 nodes are available: 2 node(s) were not home."
    homes["late"] = "b"
    cluster.patch("first", {"metadata": {"annotations": {"any": "change"}}})
    cluster.advance(2)
    assert cluster.placements() == homes


@pytest.mark.parametrize("per_template", [False, True])
def test_a_neighbour_that_becomes_ready_is_seen_and_wakes_the_pod(cluster, per_template):
    @node_filter(per_template=per_template)
    def one_at_a_time(pod, node, pods):
        return None if all(each.ready for each in pods) else "node(s) had a pod starting"

    start(cluster, one_at_a_time)
    cluster.add(node("a"), pod("first"), pod("second"))
    cluster.advance(20)
    assert cluster.pending() == {"second"}
    cluster.patch("first", READY)
    cluster.advance(2)
    assert not cluster.pending()


@pytest.mark.parametrize(("decorator", "answer"), [(node_filter, None), (node_score, 1)])
def test_a_declared_function_is_asked_once_for_each_template_and_node(cluster, decorator, answer):
    calls = Counter()

    @decorator(per_template=True)
    def counted(pod, node):
        calls[pod.labels["app"], node.name, pod.name + pod.uid] += 1
        return answer

    start(cluster, counted)
    cluster.add(node("a"), node("b"), *(pod(f"p{i}", labels={"app": "xy"[i % 2]}) for i in range(10)))
    cluster.settle()
    assert not cluster.pending()
    assert calls == {(app, name, ""): 1 for app in "xy" for name in "ab"}
    calls.clear()
    cluster.update(node("b", labels={"new": "label"}))
    cluster.add(pod("later", labels={"app": "x"}))
    cluster.settle()
    assert calls == {("x", "b", ""): 1}


@pytest.mark.parametrize("seed", range(5))
def test_kept_answers_equal_fresh_ones_under_churn(cluster, seed, monkeypatch):
    monkeypatch.setattr("scheduler.framework.functions.MAX_TEMPLATES", 2)
    monkeypatch.setattr("scheduler.framework.functions.MAX_KEPT_REASONS", 40)
    random = Random(seed)

    def of_node(pod, node):
        return f"{pod.labels} {node.name} {node.labels.get('v')}"

    def of_pods(pod, node, pods):
        return f"{of_node(pod, node)} {sorted((each.name, each.ready) for each in pods)}"

    start(cluster, node_filter(per_template=True)(of_node), node_filter(per_template=True)(of_pods))
    profile = cluster.profile()
    for step in range(120):
        name, nodes, pods = random.choice("abcde"), cluster.all("Node"), sorted(cluster.all())
        match random.randrange(5):
            case 0 if name in nodes:
                cluster.delete(name, kind="Node")
            case 1 if pods:
                cluster.delete(random.choice(pods))
            case 2 if pods:
                cluster.patch(random.choice(pods), READY)
            case 3:
                cluster.add(pod(f"p{step}", node=name))
            case _:
                (cluster.update if name in nodes else cluster.add)(node(name, labels={"v": str(step)}))
        cluster.settle()
        asker = parse_pod(
            pod("new") | {"metadata": {"name": "new", "uid": "new", "labels": {"t": random.choice("xxxyz")}}}
        )
        view = cluster.engine.nodes.named(random.sample("abcde", 4))
        if random.random() < 0.3:
            view = view.without(view.residents()[::2])
        expected = [of_node(asker, each) for each in view]
        expected += [of_pods(asker, each, view.pods_on(index)) for index, each in enumerate(view)]
        assert sorted(each.reason for each in Objections(profile, asker, view)) == sorted(expected)


@pytest.mark.parametrize("per_template", [False, True])
def test_preemption_evicts_only_what_changes_the_answer(cluster, per_template):
    @node_filter(per_template=per_template)
    def no_noise(pod, node, pods):
        return "node(s) were noisy" if any("noisy" in each.labels for each in pods) else None

    @node_filter(per_template=per_template)
    def not_on_b(pod, node):
        return "node(s) were b" if node.name == "b" else None

    start(cluster, no_noise, not_on_b)
    noisy = {"labels": {"noisy": "yes"}}
    cluster.add(node("a"), node("b"), pod("quiet", node="a"), pod("loud", node="a", priority=5, **noisy))
    cluster.add(pod("cheaper", node="b", **noisy), pod("urgent", priority=10))
    cluster.settle()
    assert cluster.terminating() == {"loud"}
    cluster.finish_deletions()
    cluster.advance(2)
    assert cluster.placements() == {"quiet": "a", "cheaper": "b", "urgent": "a"}


def test_a_fault_names_the_line_and_the_node_and_harms_one_pod(cluster):
    @node_filter
    def by_team(pod, node):
        return None if node.name != "b" or pod.labels["team"] else "no"

    start(cluster, by_team)
    cluster.add(node("a"), node("b"), node("c"), pod("bad"), pod("good", labels={"team": "x"}))
    cluster.settle()
    where = f"{__file__}:{by_team.__code__.co_firstlineno + 2}"
    message = f"running Filter plugin \"ByTeam\": {where}: KeyError: 'team' (on node b)"
    assert cluster.condition("bad") == ("SchedulerError", message)
    assert cluster.pending() == {"bad"}


@pytest.mark.parametrize("per_template", [False, True])
@pytest.mark.parametrize(
    ("decorator", "good", "bad"),
    [(node_filter, None, bad) for bad in (False, True, "", 0, ["no"])]
    + [(node_score, 0, bad) for bad in (None, "5", -1, 101, float("nan"), 10**400)],
)
def test_a_wrong_answer_is_a_fault_and_never_a_yes(decorator, good, bad, per_template):
    @decorator(per_template=per_template)
    def wrong(pod, node):
        return bad if node.name == "b" else good

    with pytest.raises(PluginError, match=f"wrong returned {re.escape(repr(bad)[:60])} for node b, not"):
        testing.judge(wrong, testing.pod("p"), *map(testing.node, "abc"))


def test_the_helper_fails_a_test_whose_plugin_fails():
    with pytest.raises(AssertionError, match="ZeroDivisionError"):
        testing.schedule(node_filter(name="Bad")(lambda pod, node: 1 / 0), testing.node("a"), testing.pod("p"))


def test_a_function_that_exits_fails_only_its_pod():
    with pytest.raises(AssertionError, match=r"test_functions.py:\d+: SystemExit: 0 \(on node a\)"):
        testing.schedule(node_filter(name="Bad")(lambda pod, node: sys.exit(0)), testing.node("a"), testing.pod("p"))


def test_many_reasons_are_counted_as_one():
    wordy = node_filter(name="Wordy")(lambda pod, node: f"not {node.name}")
    result = testing.schedule(wordy, *(testing.node(f"n{i}") for i in range(9)), testing.pod("p"))
    assert result.pending["p"].startswith("0/9 nodes are available: 9 node(s) didn't pass Wordy.")


def test_relative_scores_span_the_nodes_that_fit():
    @node_score(per_template=True, relative=True)
    def by_label(pod, node):
        return float(node.labels["n"])

    nodes = [testing.node(name, labels={"n": n}) for name, n in {"a": "0.1", "b": "0.2", "c": "0.5"}.items()]
    unfit = testing.node("d", labels={"n": "9"}, unschedulable=True)
    assert testing.judge(by_label, testing.pod("p"), *nodes, unfit).scores == {"a": 0, "b": 25, "c": 100}


def test_each_profile_has_its_own_arguments_and_answers(cluster):
    class Args(Arguments):
        node_name: str

    @node_filter(per_template=True)
    def only(pod, node, args: Args):
        return None if node.name == args.node_name else "no"

    on = {"multiPoint": {"enabled": [{"name": "Only"}]}}
    profiles = (
        b.profile(name, plugins=on, pluginConfig=[{"name": "Only", "args": {"nodeName": name}}]) for name in "ab"
    )
    cluster.start(b.configuration(*profiles), plugins=[plugin_class(only)])
    cluster.add(node("a"), node("b"), pod("p", scheduler="a"), pod("q", scheduler="b"))
    cluster.settle()
    assert cluster.placements() == {"p": "a", "q": "b"}
