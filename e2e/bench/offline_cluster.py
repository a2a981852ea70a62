"""A generated cluster of any size, as an API server would list it. Each service has a ReplicaSet and anti-affinity."""

import json
from functools import lru_cache
from typing import NamedTuple

import yaml

from e2e import builders as b
from e2e.bench import realism

NODE_CPUS = 32
TOLERATIONS = [b.toleration(f"node.kubernetes.io/{key}", effect="NoExecute") for key in ("not-ready", "unreachable")]


class Size(NamedTuple):
    nodes: int
    pods: int
    services: int


def served(raw):
    name = raw["metadata"]["name"]
    identity = {"uid": f"{raw['kind']}-{name}", "creationTimestamp": realism.LONG_AGO, "resourceVersion": "1"}
    return raw | {"metadata": raw["metadata"] | identity}


def node(index):
    """Every tenth is tainted."""
    taints = None if index % 10 else [b.taint("dedicated", "batch")]
    labels = {b.ZONE: f"zone-{index % 3}"}
    return served(b.node(f"node-{index}", cpu=str(NODE_CPUS), memory="128Gi", labels=labels, taints=taints))


def replica_set(service):
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": f"app-{service}"}}, "template": {"metadata": {}}}
    metadata = {"name": f"app-{service}", "namespace": "default", "ownerReferences": [_owner("Deployment", service)]}
    return served({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec})


def pod(name, service=None, **fields):
    """One of a service, or one that belongs to nothing."""
    labels = None if service is None else {"app": f"app-{service}"}
    fields = {"cpu": "100m", "memory": "256Mi", "tolerations": TOLERATIONS} | fields
    raw = served(b.pod(name, namespace="default", labels=labels, **fields))
    if service is not None:
        raw["metadata"]["ownerReferences"] = [_owner("ReplicaSet", service)]
    return raw


def running_pod(index, size):
    service = index * size.services // size.pods  # a list is in order of name, so replicas are neighbours
    apart = b.pod_anti_affinity(preferred=[(10, b.pod_term({"app": f"app-{service}"}))])
    home = index % size.nodes
    raw = pod(f"pod-{index}", service, node=f"node-{home}", cpu=f"{100 + service % 8 * 50}m", affinity=apart)
    started = f"2025-01-06T09:{index // 60 % 60:02}:{index % 60:02}Z"
    conditions = [{"type": "Ready", "status": "True"}]
    return raw | {"status": {"phase": "Running", "startTime": started, "conditions": conditions}}


def objects(size, *, realistic):
    for index in range(size.nodes):
        yield realism.node(node(index)) if realistic else node(index)
    yield from map(replica_set, range(size.services))
    for index in range(size.pods):
        plain = running_pod(index, size)
        yield realism.running(realism.pod(plain)) if realistic else plain


def as_yaml_item(raw):
    """What `yaml.dump([raw])` gives, in a fraction of the time."""
    return "- " + _block(raw).replace("\n", "\n  ") + "\n"


def _block(value):
    if isinstance(value, dict) and value:
        return "\n".join(f"{_scalar(key)}:{_nested(each)}" for key, each in sorted(value.items()))
    if isinstance(value, list) and value:
        return "\n".join("- " + _block(each).replace("\n", "\n  ") for each in value)
    return _scalar(value) if isinstance(value, str) else json.dumps(value)


def _nested(value):
    if not (isinstance(value, dict | list) and value):
        return " " + _block(value)
    return ("\n" + _block(value)).replace("\n", "\n  " if isinstance(value, dict) else "\n")


@lru_cache(maxsize=4096)
def _scalar(text):
    return yaml.dump([text], Dumper=yaml.CSafeDumper, width=2**20)[2:-1]


def _owner(kind, service):
    name = f"app-{service}"
    return {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": f"{kind}-{name}", "controller": True}
