import pytest

from e2e.builders import node, pod
from tests.plugins.asking import fitting, scores, verdict
from tests.sample_plugins import with_args

GPU = "example.com/gpu"


@pytest.mark.parametrize("resource", ["cpu", "memory", "ephemeral-storage", "hugepages-2Mi", GPU])
def test_a_pod_fits_into_exactly_what_is_left(cluster, resource):
    cluster.add(node("a", resources={resource: "5"}), pod("old", node="a", resources={resource: "2"}))
    assert fitting(cluster, pod("web", resources={resource: "3"})) == "a"
    assert verdict(cluster, pod("web", resources={resource: "4"})).reasons() == {f"Insufficient {resource}": 1}


def test_every_shortage_of_a_node_is_reported(cluster):
    cluster.add(node("a", pods="1"), pod("old", node="a"))
    message = verdict(cluster, pod("web", cpu="5", memory="50E")).message()
    assert message == "0/1 nodes are available: 1 Insufficient cpu, 1 Insufficient memory, 1 Too many pods."


def test_an_overcommitted_resource_stops_only_the_pods_that_ask_for_it(cluster):
    cluster.add(node("a", cpu="1"), pod("old", cpu="2", node="a"))
    assert fitting(cluster, pod("web", cpu="0", memory="1Gi")) == "a"
    assert fitting(cluster, pod("web", cpu="1m")) == ""


@pytest.mark.parametrize(
    ("args", "short"),
    [
        ({"ignoredResources": [GPU, "cpu"]}, ["cpu", "example.com/fpga"]),
        ({"ignoredResourceGroups": ["example.com"]}, ["cpu"]),
    ],
)
def test_only_extended_resources_can_be_ignored(cluster, args, short):
    cluster.start(with_args("NodeResourcesFit", args))
    cluster.add(node("a"))
    reasons = verdict(cluster, pod("web", cpu="5", resources={GPU: "1", "example.com/fpga": "1"})).reasons()
    assert reasons == {f"Insufficient {resource}": 1 for resource in short}


@pytest.fixture
def loaded(cluster):
    """With `WEB`, node a has 25% of its CPU and 50% of its memory taken, and node b 75%, 50% and its one GPU."""
    cluster.add(node("a", memory="4Gi"), node("b", memory="8Gi", resources={GPU: "1"}))
    cluster.add(pod("old", cpu="2", memory="2Gi", resources={GPU: "1"}, node="b"))
    return cluster


WEB = pod("web", cpu="1", memory="2Gi")
SHAPE = {"shape": [{"utilization": 40, "score": 2}, {"utilization": 70, "score": 10}]}


@pytest.mark.parametrize(
    ("strategy", "expected"),
    [
        ({}, [62, 37]),
        ({"type": "MostAllocated"}, [37, 62]),
        ({"type": "MostAllocated", "requestedToCapacityRatio": SHAPE}, [37, 62]),
        ({"type": "MostAllocated", "resources": [{"name": "cpu", "weight": 4}, {"name": "memory"}]}, [30, 70]),
        ({"type": "MostAllocated", "resources": [{"name": "cpu"}, {"name": GPU, "weight": 9}]}, [25, 75]),
        ({"type": "RequestedToCapacityRatio", "requestedToCapacityRatio": SHAPE}, [33, 73]),
    ],
)
def test_scoring_strategies(loaded, strategy, expected):
    loaded.start(with_args("NodeResourcesFit", {"scoringStrategy": strategy}))
    assert scores(loaded, WEB, "NodeResourcesFit") == expected


def test_pods_without_requests_still_weigh_on_a_node_s_score(cluster):
    cluster.add(*(node(name, cpu="1", memory="2000Mi") for name in "ab"), pod("old", node="b"))
    assert scores(cluster, pod("web"), "NodeResourcesFit") == [90, 80]


def test_balance_is_how_equal_the_shares_would_be(loaded):
    assert scores(loaded, pod("web", cpu="1", memory="1Gi"), "NodeResourcesBalancedAllocation") == [100, 81]
    assert scores(loaded, pod("web"), "NodeResourcesBalancedAllocation") is None


def test_balance_over_three_resources_leaves_out_those_that_a_node_lacks(loaded):
    resources = [{"name": name} for name in ("cpu", "memory", GPU)]
    loaded.start(with_args("NodeResourcesBalancedAllocation", {"resources": resources}))
    web = pod("web", cpu="1", memory="2Gi", resources={GPU: "1"})
    assert scores(loaded, web, "NodeResourcesBalancedAllocation") == [87, 79]
