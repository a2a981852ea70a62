"""No node holds more than it has: resources, pod slots, host ports and volumes."""

import functools
import itertools
import math
import re
from collections import Counter, defaultdict
from fractions import Fraction

from e2e.audit.selectors import accepts, full_name

SCALES = {suffix: Fraction(1000) ** power for power, suffix in enumerate(["n", "u", "m", "", *"kMGTPE"], start=-3)}
SCALES |= {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", start=1)}
QUANTITY = re.compile(r"([+-]?[\d.]+(?:[eE][+-]?\d+)?)([a-zA-Z]*)")
ANY_ADDRESS = "0.0.0.0"


@functools.cache
def thousandths(quantity):
    number, suffix = QUANTITY.fullmatch(quantity).groups()
    return math.ceil(Fraction(number) * SCALES[suffix] * 1000)


def _amounts(quantities):
    return Counter({name: thousandths(quantity) for name, quantity in quantities.items()})


def _requested(item):
    return _amounts(item.get("resources", {}).get("requests", {}))


def _is_sidecar(container):
    return container.get("restartPolicy") == "Always"


def pod_needs(pod):
    spec = pod["spec"]
    steady, peak = Counter(), Counter()
    for container in spec.get("initContainers", ()):
        if _is_sidecar(container):
            steady += _requested(container)
        else:
            peak |= steady + _requested(container)
    # During a resize a container holds what the kubelet granted, whatever its spec asks.
    granted = {each["name"]: each.get("allocatedResources") for each in pod["status"].get("containerStatuses", ())}
    for container in spec["containers"]:
        steady += _amounts(held) if (held := granted.get(container["name"])) else _requested(container)
    needs = Counter({**(steady | peak), **_requested(spec), "pods": 1000})
    return needs + _amounts(spec.get("overhead", {}))


def resources(pods, nodes):
    used = defaultdict(Counter)
    for pod in pods:
        used[pod["spec"]["nodeName"]].update(pod_needs(pod))
    for node, amounts in used.items():
        allocatable = nodes[node]["status"].get("allocatable", {})
        for name, amount in amounts.items():
            if amount > thousandths(limit := allocatable.get(name, "0")):
                yield f"{node} is overcommitted on {name}: {amount / 1000:.12g} of {limit}"


def host_ports(pods):
    users = defaultdict(list)
    for pod in pods:
        spec = pod["spec"]
        for container in [*spec["containers"], *filter(_is_sidecar, spec.get("initContainers", ()))]:
            for port in container.get("ports", ()):
                if "hostPort" in port:
                    key = spec["nodeName"], port["hostPort"], port["protocol"]
                    users[key].append((full_name(pod), port.get("hostIP", ANY_ADDRESS)))
    for (node, port, protocol), found in users.items():
        for (one, address), (other, other_address) in itertools.combinations(found, 2):
            if one != other and (address == other_address or ANY_ADDRESS in (address, other_address)):
                yield f"{one} and {other} share host port {port}/{protocol} on {node}"


def attachments(pods, claims, volumes, csi_nodes):
    """Counts only what is certainly attached: CSI volumes behind bound claims."""
    sources = {
        full_name(claim): volumes[name]["spec"].get("csi")
        for claim in claims
        if (name := claim["spec"].get("volumeName")) in volumes
    }
    handles = defaultdict(set)
    for pod in pods:
        for claim in _claims_of(pod):
            if source := sources.get(claim):
                handles[pod["spec"]["nodeName"], source["driver"]].add(source["volumeHandle"])
    for node, csi_node in csi_nodes.items():
        for driver in csi_node["spec"].get("drivers") or ():
            count, limit = len(handles[node, driver["name"]]), driver.get("allocatable", {}).get("count", math.inf)
            if count > limit:
                yield f"{node} has {count} volumes of {driver['name']}, over its attach limit of {limit}"


def volume_rules(pods, nodes, claims, volumes):
    """Every pod is where its bound volumes are, and alone with a ReadWriteOncePod claim."""
    specs, users = {full_name(claim): claim["spec"] for claim in claims}, defaultdict(list)
    for pod in pods:
        node = pod["spec"]["nodeName"]
        for claim in specs.keys() & _claims_of(pod):
            users[claim].append(full_name(pod))
            volume = volumes.get(specs[claim].get("volumeName"), {"spec": {}})
            if not accepts(({}, volume["spec"].get("nodeAffinity", {}).get("required")), nodes[node]):
                yield f"{full_name(pod)} is on {node}, out of reach of the volume of {claim}"
    for claim, names in users.items():
        if len(names) > 1 and "ReadWriteOncePod" in specs[claim]["accessModes"]:
            yield f"{' and '.join(names)} share the ReadWriteOncePod claim {claim}"


def _claims_of(pod):
    for volume in pod["spec"].get("volumes", ()):
        if "persistentVolumeClaim" in volume:
            yield f"{pod['metadata']['namespace']}/{volume['persistentVolumeClaim']['claimName']}"
        elif "ephemeral" in volume:
            yield f"{full_name(pod)}-{volume['name']}"
