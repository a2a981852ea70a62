"""Copies a running pod within etcd, which takes a small part of the time that the API server needs to create one.

etcd holds a pod as protobuf, in which one string can stand in for another of the same length.
"""

import json
from base64 import b64decode, b64encode
from contextlib import closing
from http.client import HTTPConnection
from uuid import uuid4

from e2e.bench.realism import address, digest

# The most that etcd takes in one transaction.
BATCH = 128


def likeness(pod):
    """Equal for pods that can be cloned from one another."""
    name, node = pod["metadata"]["name"], pod["spec"]["nodeName"]
    return json.dumps([len(name), len(node), pod["metadata"].get("labels"), pod["spec"] | {"nodeName": None}])


def clone(plane, original, others):
    """`original` exists. Each of the `others` gets its own name, UID, node, addresses and container ID."""
    uid = plane.api.get("Pod", original["metadata"]["name"])["metadata"]["uid"]
    with closing(HTTPConnection(plane.etcd_address, timeout=90)) as etcd:
        stored = b64decode(_call(etcd, "range", {"key": _key(original)})["kvs"][0]["value"])

        def put(pod):
            value = stored
            for old, new in zip(_own_strings(original, uid), _own_strings(pod, str(uuid4())), strict=True):
                value = value.replace(old.encode(), new.encode())
            return {"requestPut": {"key": _key(pod), "value": b64encode(value).decode()}}

        for first in range(0, len(others), BATCH):
            _call(etcd, "txn", {"success": list(map(put, others[first : first + BATCH]))})


def _own_strings(pod, uid):
    name, node = pod["metadata"]["name"], pod["spec"]["nodeName"]
    return uid, name, node, address(name), address(node), digest(name)


def _key(pod):
    return b64encode(f"/registry/pods/default/{pod['metadata']['name']}".encode()).decode()


def _call(etcd, verb, body):
    etcd.request("POST", f"/v3/kv/{verb}", json.dumps(body).encode())
    response = etcd.getresponse()
    if response.status != 200:
        raise RuntimeError(f"etcd answered a {verb} with {response.status}: {response.read().decode()}")
    return json.load(response)
