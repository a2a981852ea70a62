import pytest

from e2e.builders import container, node
from scheduler.model.node import parse_node
from tests.model.parsing import parsed

MI = 2**20


def main(cpu, name="main"):
    return container(name, cpu=cpu)


def sidecar(cpu):
    return container("sidecar", cpu=cpu, sidecar=True)


@pytest.mark.parametrize(
    ("resource", "quantity", "amount"),
    [
        ("cpu", "250m", 250),
        ("cpu", "1.5", 1500),
        ("cpu", 0.1, 100),
        ("cpu", 2, 2000),
        ("cpu", "100u", 1),
        ("memory", "1Ki", 1024),
        ("memory", "1.5Gi", 1536 * MI),
        ("memory", "129M", 129_000_000),
        ("memory", "129e6", 129_000_000),
        ("memory", "1E3", 1000),
        ("memory", "1500m", 2),
        ("hugepages-2Mi", "4Mi", 4 * MI),
        ("example.com/gpu", "1k", 1000),
    ],
)
def test_quantities_are_exact_and_round_up(resource, quantity, amount):
    assert parsed(resources={resource: quantity}).requests.actual == {resource: amount}


@pytest.mark.parametrize("quantity", ["lots", "1GB", "-1", "", "NaN", True, [1]])
def test_a_bad_quantity_is_named(quantity):
    pod = parsed(cpu=quantity, memory="1")
    assert pod.unsupported.startswith("spec.containers[0].resources.requests.cpu: ")
    assert pod.requests.actual == {"memory": 1}


@pytest.mark.parametrize("resource", ["cpu", "memory"])
@pytest.mark.parametrize("quantity", ["50E", "8Ei", "1e400"])
def test_an_absurd_request_exceeds_even_an_absurd_node(resource, quantity):
    containers = [container(resources={resource: quantity})] * 3
    allocatable = parse_node(node("a", resources={resource: quantity})).allocatable[resource]
    assert 0 < allocatable < parsed(containers=containers).requests.actual[resource] < 2**63


SUMS = {
    "containers add up": ({"containers": [main("1"), main("2")]}, 3000),
    "the largest init container, if larger": ({"cpu": "1", "initContainers": [main("3"), main("2")]}, 3000),
    "a smaller init container is free": ({"cpu": "4", "initContainers": [main("3")]}, 4000),
    "a sidecar adds": ({"cpu": "4", "initContainers": [sidecar("250m")]}, 4250),
    "an init container runs beside earlier sidecars": ({"cpu": "1", "initContainers": [sidecar("1"), main("3")]}, 4000),
    "but not beside later ones": ({"cpu": "1", "initContainers": [main("3"), sidecar("1")]}, 3000),
    "overhead comes on top": ({"cpu": "1", "initContainers": [main("2")], "overhead": {"cpu": "50m"}}, 2050),
    "a pod-level request replaces the sum": ({"cpu": "1", "pod_requests": {"cpu": "3"}}, 3000),
    "only for its own resource": ({"cpu": "1", "pod_requests": {"memory": "1Gi"}}, 1000),
    "and overhead comes on top of it": ({"pod_requests": {"cpu": "3"}, "overhead": {"cpu": "50m"}}, 3050),
}


@pytest.mark.parametrize(("spec", "cpu_millis"), SUMS.values(), ids=SUMS)
def test_a_pod_s_request(spec, cpu_millis):
    assert parsed(**spec).requests.actual["cpu"] == cpu_millis


def test_each_resource_has_its_own_peak():
    pod = parsed(cpu="1", memory="2", initContainers=[container(cpu="2", memory="1")])
    assert pod.requests.actual == {"cpu": 2000, "memory": 2}


def test_fractions_are_added_before_they_are_rounded():
    assert parsed(containers=[container(memory="500m")] * 2).requests.actual == {"memory": 1}


@pytest.mark.parametrize("is_sidecar", [False, True])
@pytest.mark.parametrize(
    ("wanted", "granted", "has", "pending", "cpu_millis"),
    [
        ("3", "1", "1", "Deferred", 3000),
        ("3", "1", "1", "Infeasible", 1000),
        ("1", "1", "3", None, 3000),
        ("1", "3", "2", None, 3000),
    ],
)
def test_a_resizing_container_holds_the_most_that_it_may_need(is_sidecar, wanted, granted, has, pending, cpu_millis):
    state = {"name": "sidecar", "allocatedResources": {"cpu": granted}, "resources": {"requests": {"cpu": has}}}
    status = {"initContainerStatuses" if is_sidecar else "containerStatuses": [state]}
    status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": pending}] if pending else []
    spec = {"initContainers": [sidecar(wanted)]} if is_sidecar else {"containers": [main(wanted, "sidecar")]}
    assert parsed(status=status, **spec).requests.actual == {"cpu": cpu_millis}


def test_scoring_assumes_a_request_for_each_container_that_names_none():
    requests = parsed(containers=[container(), container(cpu="0", memory="1Mi")]).requests
    assert requests.actual == {"memory": MI}
    assert requests.padded_incoming == requests.padded_resident == {"cpu": 100, "memory": 201 * MI}
