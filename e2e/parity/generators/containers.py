"""Containers and what they ask of a node: requests, host ports and images. Also what nodes offer."""

from collections import defaultdict
from copy import deepcopy

from e2e.builders import container, requests

GPU = "example.com/gpu"
HUGE_PAGES = "hugepages-2Mi"
OFFERS = {
    "cpu": ("2", "3900m", "4", "8", "16", "96"),
    "memory": ("4Gi", "7901234Ki", "16G", "32Gi", "2Ti"),
    "ephemeral-storage": ("0", "10Gi", "95551679124", "30Ti"),
    HUGE_PAGES: ("0", "64Mi", "1Gi"),
    GPU: ("0", "1", "4", "8"),
    "vendor.example/nic": ("1", "3"),
    "kubernetes.io/batteries": ("2", "5"),
}
ASKS = {
    "cpu": ("0", "1m", "100m", "250m", "333m", "0.5", "1", "1500m", "100500u"),
    "memory": ("0", "1500m", "64Mi", "129e6", "500M", "1Gi", "1.5Gi", "3Gi"),
    "ephemeral-storage": ("0", "1Gi", "7G"),
    HUGE_PAGES: ("2Mi", "48Mi"),
    GPU: ("0", "1", "2"),
    "vendor.example/nic": ("1",),
    "kubernetes.io/batteries": ("1", "2"),
}
# The API server wants a pod's own requests to cover its containers'.
POD_ASKS = {"cpu": ("7", "7500m"), "memory": ("14Gi", "15G")}
PORTS = (80, 443, 8080)
ALIKE = ("schedulerName", "initContainers", "containers", "overhead", "resources")

# An image has one size everywhere: kube-scheduler takes it from whichever node it saw first (a listed difference).
IMAGES = {
    ("web:latest", "web@sha256:" + "a" * 64): 700_000_000,
    ("web:2",): 123_456_789,
    ("registry.example:5000/model:latest",): 5_000_000_000,
    ("tiny:1",): 9_000_000,
}
IMAGE_NAMES = ("web", "registry.example:5000/model", "absent", *(name for names in IMAGES for name in names))


def extend(case, dice):
    for node in case.nodes:
        offers = _amounts(dice, OFFERS, usual=0.97, others=0.7) | {"pods": dice.pick("3", *["110"] * 9)}
        images = [{"names": list(names), "sizeBytes": IMAGES[names]} for names in dice.some(IMAGES)]
        node["status"] = {"capacity": offers, "allocatable": offers, "images": images}
    others, ports = dice.density() / 3, dice.density()
    # Bound pods share no port: kube-scheduler frees one when the first of its holders goes (a listed difference).
    free_on = defaultdict(lambda: dice.some(PORTS, 1))
    for pod in case.pods:
        spec = pod["spec"]
        free_ports = free_on[spec["nodeName"]] if "nodeName" in spec else dice.some(PORTS, 1)
        _add_containers(spec, dice, others, free_ports if dice.chance(ports) else [])
    for pod in case.pending:
        if dice.chance(0.3):
            # Berth reuses scores between pods of one profile that ask for the same.
            like = dice.choice(case.pending[:3])["spec"]
            pod["spec"] = {key: value for key, value in pod["spec"].items() if key not in ALIKE} | {
                key: deepcopy(like[key]) for key in ALIKE if key in like
            }
    for pod in case.residents:
        if dice.chance(0.25):
            _resize(pod, dice)


def _amounts(dice, choices, *, usual, others):
    return {
        name: dice.choice(amounts)
        for name, amounts in choices.items()
        if dice.chance(usual if name in ("cpu", "memory") else others)
    }


def _add_containers(spec, dice, others, free_ports):
    usual = dice.pick(0, 0.5, 0.9, 0.9)

    def make(name, **arguments):
        asks = _amounts(dice, ASKS, usual=usual, others=others)
        if HUGE_PAGES in asks:
            asks.setdefault("memory", "64Mi")
        port = dice.fields(
            0.5, protocol=dice.pick("TCP", "UDP", "SCTP"), hostIP=dice.pick("0.0.0.0", "10.0.0.1", "10.0.0.2", "::")
        )
        taken = [port | {"hostPort": free_ports.pop()}] if free_ports and dice.chance(0.7) else []
        return container(name, resources=asks, host_ports=taken, image=dice.choice(IMAGE_NAMES), **arguments)

    spec["initContainers"] = [make(f"init-{i}", sidecar=dice.chance(0.5)) for i in range(dice.pick(0, 0, 0, 1, 2, 3))]
    spec["containers"] = [make(f"main-{i}") for i in range(dice.pick(1, 1, 2))]
    if dice.chance(0.15):
        spec["overhead"] = _amounts(dice, ASKS, usual=0.7, others=0)
    if dice.chance(0.15):
        _add_pod_requests(spec, dice)


def _add_pod_requests(spec, dice):
    asked = {name for each in spec["initContainers"] + spec["containers"] for name in _asks(each)}
    asks = {name: dice.choice((POD_ASKS if name in asked else ASKS)[name]) for name in dice.some(POD_ASKS, 1)}
    if dice.chance(0.2):
        # Given a limit, the API server fills in missing requests, and then refuses its own sum of fractions.
        asks = {name: POD_ASKS[name][0] for name in POD_ASKS if name in asked} | asks | {HUGE_PAGES: "256Mi"}
    spec["resources"] = requests(resources=asks)


def _asks(each):
    return each["resources"].get("requests", {})


def _resize(pod, dice):
    """What a kubelet reports while a container has other amounts than its spec wants."""

    def status(each):
        def amounts():
            return _asks(each) | _amounts(dice, ASKS, usual=0.6, others=0)

        return {"name": each["name"]} | dice.fields(
            0.8, resources={"requests": amounts()}, allocatedResources=amounts()
        )

    pending = {"type": "PodResizePending", "status": "True", "reason": dice.pick("Infeasible", "Deferred")}
    pod.setdefault("status", {}).update(
        containerStatuses=[status(each) for each in pod["spec"]["containers"]],
        initContainerStatuses=[status(each) for each in pod["spec"]["initContainers"]],
        conditions=[pending] if dice.chance(0.6) else [],
    )
