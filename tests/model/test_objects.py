import tracemalloc

import pytest

from e2e.builders import (
    container,
    expression,
    node,
    node_affinity,
    node_term,
    pod,
    pod_anti_affinity,
    pod_term,
    spread,
    toleration,
)
from scheduler.model.node import parse_node
from scheduler.model.pod import parse_pod
from scheduler.model.selectors import LabelSelector, selector_of
from scheduler.model.taints import Taint, Toleration
from tests.model.parsing import parsed


def test_a_heartbeat_parses_to_an_equal_node():
    raw = node("a")
    beat = raw | {"status": raw["status"] | {"conditions": [{"type": "Ready", "lastHeartbeatTime": "now"}]}}
    assert parse_node(beat) == parse_node(raw)


def test_a_malformed_node_names_its_field():
    with pytest.raises(ValueError, match=r"^status\.allocatable\.cpu: 'many' is not a quantity"):
        parse_node(node("a", cpu="many"))


def test_a_status_write_leaves_a_pod_asking_the_same():
    unschedulable = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "full"}
    written = parsed(
        metadata={"resourceVersion": "2"}, status={"conditions": [unschedulable], "nominatedNodeName": "a"}
    )
    assert (written.condition, written.nominated_node) == (("Unschedulable", "full"), "a")
    assert written.asks_the_same_as(parsed())
    for change in ({"labels": {"a": "b"}}, {"cpu": "1"}, {"tolerations": [toleration()]}):
        assert not written.asks_the_same_as(parsed(**change))


def test_pods_of_one_template_share_their_parsed_rules_and_requests():
    first, second = (
        parsed(
            metadata={"uid": uid},
            cpu="1",
            nodeSelector={"a": "b"},
            affinity=node_affinity(node_term(expression("c", "Exists"))),
        )
        for uid in "12"
    )
    assert first.node_affinity is second.node_affinity
    assert first.node_selector is second.node_selector
    assert first.requests is second.requests


def test_few_annotations_outlive_their_pods():
    pods, size = 500, 50_000
    parsed()
    tracemalloc.start()
    try:
        for index in range(pods):
            metadata = {"name": "step", "uid": "step", "annotations": {"template": str(index).ljust(size)}}
            parse_pod(pod("step") | {"metadata": metadata})
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < pods * size / 2


def test_only_ports_that_stay_open_count():
    init = [container(host_ports=[1]), container(host_ports=[2], sidecar=True)]
    pod = parsed(initContainers=init, containers=[container(host_ports=[3]), {"ports": [{"containerPort": 4}]}])
    assert [port.port for port in pod.host_ports] == [2, 3]


@pytest.mark.parametrize(
    ("selector", "matched"),
    [
        (None, ""),
        ({}, "-ab"),
        ({"matchLabels": {"k": "a"}}, "a"),
        ({"matchExpressions": [expression("k", "In", "a", "b")]}, "ab"),
        ({"matchExpressions": [expression("k", "NotIn", "a")]}, "-b"),
        ({"matchExpressions": [expression("k", "Exists")]}, "ab"),
        ({"matchExpressions": [expression("k", "DoesNotExist")]}, "-"),
        ({"matchLabels": {"k": "a"}, "matchExpressions": [expression("k", "In", "b")]}, ""),
    ],
)
def test_label_selectors(selector, matched):
    selector = selector_of(None if selector is None else LabelSelector.model_validate(selector))
    labels = {"-": {}, "a": {"k": "a"}, "b": {"k": "b"}}
    assert "".join(name for name in labels if selector.matches(labels[name])) == matched


@pytest.mark.parametrize(
    ("fields", "tolerates"),
    [
        (toleration(), True),
        (toleration("gpu"), True),
        (toleration("gpu", "yes", "NoSchedule"), True),
        ({"key": "gpu", "value": "yes"}, True),
        ({"key": "gpu"}, False),
        (toleration("gpu", "no"), False),
        (toleration("cpu"), False),
        (toleration(effect="NoExecute"), False),
    ],
)
def test_tolerations(fields, tolerates):
    assert Toleration.model_validate(fields).tolerates(Taint("gpu", "yes", "NoSchedule")) == tolerates


@pytest.mark.parametrize(
    ("scope", "covered"),
    [
        ({}, ["own"]),
        ({"namespaces": ["plain"]}, ["plain"]),
        ({"namespaceSelector": {}}, ["own", "plain", "red"]),
        ({"namespaceSelector": {"matchLabels": {"team": "red"}}}, ["red"]),
        ({"namespaces": ["plain"], "namespaceSelector": {"matchLabels": {"team": "red"}}}, ["plain", "red"]),
    ],
)
def test_a_term_s_namespaces(scope, covered):
    [term] = parsed(namespace="own", affinity=pod_anti_affinity(pod_term({}, **scope))).affinity_terms
    assert [name for name in ("own", "plain", "red") if term.matches(name, {"team": name}, {})] == covered


def test_match_label_keys_come_out_the_same_whether_or_not_the_api_server_merged_them():
    merged = {"matchLabels": {"app": "web"}, "matchExpressions": [expression("revision", "In", "2")]}
    constraints = [spread(each, matchLabelKeys=["revision", "absent"]) for each in ({"app": "web"}, merged)]
    old, new = parsed(topologySpreadConstraints=constraints).spread_constraints
    labels = {"app": "web", "revision": "2"}
    assert old.selector(labels) == new.selector(labels) == LabelSelector.model_validate(merged).selector
