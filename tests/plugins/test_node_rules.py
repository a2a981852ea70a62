"""Cordons, taints, host ports and images."""

import pytest

from e2e.builders import container, node, pod, taint, toleration
from tests.plugins.asking import fitting, scores

MI = 2**20


@pytest.mark.parametrize(
    ("tolerations", "fits"),
    [
        ([], "c"),
        ([toleration("x")], "abc"),
        ([toleration("x", effect="NoExecute")], "bc"),
        ([toleration("x"), toleration("y")], "abcd"),
        ([toleration("node.kubernetes.io/unschedulable")], "ce"),
    ],
)
def test_every_hard_taint_and_a_cordon_must_be_tolerated(cluster, tolerations, fits):
    for name, effect in [("a", "NoSchedule"), ("b", "NoExecute"), ("c", "PreferNoSchedule")]:
        cluster.add(node(name, taints=[taint("x", effect=effect)]))
    cluster.add(node("d", taints=[taint("x"), taint("y")]), node("e", unschedulable=True))
    assert fitting(cluster, pod("web", tolerations=tolerations)) == fits


def test_each_untolerated_soft_taint_lowers_a_node_s_score(cluster):
    for name, keys in [("a", "x"), ("b", "xy"), ("c", "wxyz")]:
        cluster.add(node(name, taints=[taint(key, effect="PreferNoSchedule") for key in keys]))
    assert scores(cluster, pod("web", tolerations=[toleration("x")]), "TaintToleration") == [100, 67, 0]


@pytest.mark.parametrize(
    ("held", "wanted", "clash"),
    [
        ({}, {}, True),
        ({}, {"hostPort": 81}, False),
        ({}, {"protocol": "UDP"}, False),
        ({}, {"protocol": "TCP", "hostIP": "10.0.0.1"}, True),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "0.0.0.0"}, True),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.1"}, True),
        ({"hostIP": "10.0.0.1"}, {"hostIP": "10.0.0.2"}, False),
    ],
)
def test_host_ports_clash_by_number_protocol_and_address(cluster, held, wanted, clash):
    holder = container(host_ports=[{"hostPort": 80} | held], sidecar=True)
    cluster.add(node("a"), pod("old", node="a", initContainers=[holder]))
    assert fitting(cluster, pod("web", containers=[container(host_ports=[{"hostPort": 80} | wanted])])) == (
        "" if clash else "a"
    )


@pytest.mark.parametrize("image", ["registry.example:5000/app", "registry.example:5000/app:latest"])
def test_an_image_counts_by_its_size_and_by_how_many_nodes_have_it(cluster, image):
    for name, size in [("a", 1000 * MI), ("b", 4000 * MI), ("c", 20 * MI)]:
        cluster.add(node(name, images={"registry.example:5000/app:latest": size}))
    cluster.add(node("d"))
    assert scores(cluster, pod("web", containers=[container(image=image)]), "ImageLocality") == [74, 100, 0, 0]
