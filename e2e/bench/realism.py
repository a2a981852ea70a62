"""Dresses the builders' bare objects as those of a real cluster. What they ask, offer and require stays the same.

The API server adds the rest to a pod as it admits it: the token's projected volume, the default tolerations and
managedFields.
"""

from hashlib import sha256
from random import Random
from zlib import crc32

# Every node has the agents' images, and a draw of the services'.
AGENTS, SERVICES, IMAGES_PER_NODE = 10, 160, 50
LONG_AGO = "2025-01-06T08:00:00Z"
NODE_CONDITIONS = [
    ("MemoryPressure", "False", "KubeletHasSufficientMemory", "kubelet has sufficient memory available"),
    ("DiskPressure", "False", "KubeletHasNoDiskPressure", "kubelet has no disk pressure"),
    ("PIDPressure", "False", "KubeletHasSufficientPID", "kubelet has sufficient PID available"),
    ("Ready", "True", "KubeletReady", "kubelet is posting ready status"),
]
POD_CONDITIONS = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]


def digest(text):
    return sha256(text.encode()).hexdigest()


def _image(number):
    name = f"team-{number % 12}/service-{number}"
    names = [f"{name}@sha256:{digest(name)}", f"{name}:1.{number % 30}.{number % 7}"]
    return {"names": names, "sizeBytes": 40_000_000 + crc32(name.encode()) % 400_000_000}


IMAGES = [_image(number) for number in range(SERVICES + AGENTS)]


def address(name):
    """Of a node or a pod. Each is as long as any other."""
    number = crc32(name.encode())
    return "10." + ".".join(str(100 + (number >> shift) % 150) for shift in (0, 10, 20))


def _with_metadata(item, *, labels, annotations):
    metadata = item["metadata"]
    return item | {"metadata": metadata | {"labels": labels | metadata.get("labels", {}), "annotations": annotations}}


def node(plain):
    name = plain["metadata"]["name"]
    serial = digest(name)
    images = IMAGES[SERVICES:] + Random(name).sample(IMAGES[:SERVICES], IMAGES_PER_NODE - AGENTS)
    dressed = _with_metadata(
        plain,
        labels={
            "beta.kubernetes.io/arch": "amd64",
            "beta.kubernetes.io/instance-type": "standard",
            "beta.kubernetes.io/os": "linux",
            "kubernetes.io/arch": "amd64",
            "kubernetes.io/os": "linux",
            "node.kubernetes.io/instance-type": "standard",
            "topology.kubernetes.io/region": "region-0",
        },
        annotations={
            "alpha.kubernetes.io/provided-node-ip": address(name),
            "csi.volume.kubernetes.io/nodeid": f'{{"disks.example.com":"i-{serial[:17]}"}}',
            "node.alpha.kubernetes.io/ttl": "300",
            "volumes.kubernetes.io/controller-managed-attach-detach": "true",
        },
    )
    times = {"lastHeartbeatTime": LONG_AGO, "lastTransitionTime": LONG_AGO}
    status = {
        "conditions": [
            dict(zip(("type", "status", "reason", "message"), each, strict=True)) | times for each in NODE_CONDITIONS
        ],
        "addresses": [{"type": "InternalIP", "address": address(name)}, {"type": "Hostname", "address": name}],
        "daemonEndpoints": {"kubeletEndpoint": {"Port": 10250}},
        "nodeInfo": {
            "machineID": serial[:32],
            "systemUUID": serial[16:48],
            "bootID": serial[32:],
            "kernelVersion": "6.8.0-52-generic",
            "osImage": "Ubuntu 24.04.1 LTS",
            "containerRuntimeVersion": "containerd://2.1.4",
            "kubeletVersion": "v1.34.3",
            "operatingSystem": "linux",
            "architecture": "amd64",
        },
        "images": sorted(images, key=lambda image: -image["sizeBytes"]),
    }
    return dressed | {
        "spec": plain["spec"] | {"providerID": f"example://{serial[:17]}"},
        "status": plain["status"] | status,
    }


def heartbeat(now):
    """A strategic merge patch of a node's status."""
    return {"status": {"conditions": [{"type": each[0], "lastHeartbeatTime": now} for each in NODE_CONDITIONS]}}


def pod(plain):
    """Also takes a pod template. Pods with the same `app` label share their image and settings."""
    app = plain["metadata"].get("labels", {}).get("app", "shop")
    number = crc32(app.encode()) % SERVICES
    settings = {
        "SERVICE_NAME": app,
        "LOG_LEVEL": "info",
        "LOG_FORMAT": "json",
        "HTTP_PORT": "8080",
        "DATABASE_HOST": f"{app}-db.default.svc",
        "CACHE_HOST": f"{app}-cache.default.svc",
        "FEATURES": "checkout-v2,search-hints,batched-writes",
    }
    fields = {"POD_NAME": "metadata.name", "POD_IP": "status.podIP"}
    details = {
        "image": IMAGES[number]["names"][1],
        "ports": [{"name": "http", "containerPort": 8080}, {"name": "metrics", "containerPort": 9090}],
        "env": [
            *({"name": name, "value": value} for name, value in settings.items()),
            *({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}} for name, path in fields.items()),
            {"name": "DATABASE_PASSWORD", "valueFrom": {"secretKeyRef": {"name": app, "key": "password"}}},
        ],
        "livenessProbe": {"httpGet": {"path": "/healthz", "port": "http"}, "initialDelaySeconds": 10},
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": "http"}, "periodSeconds": 5},
        "securityContext": {"allowPrivilegeEscalation": False, "runAsNonRoot": True},
    }
    dressed = _with_metadata(
        plain,
        labels={
            "app.kubernetes.io/name": app,
            "app.kubernetes.io/part-of": f"team-{number % 12}",
            "app.kubernetes.io/version": details["image"].partition(":")[2],
            "pod-template-hash": digest(app)[:10],
        },
        annotations={"checksum/config": digest(app), "prometheus.io/port": "9090", "prometheus.io/scrape": "true"},
    )
    return dressed | {"spec": plain["spec"] | {"containers": [each | details for each in plain["spec"]["containers"]]}}


def running(created):
    """A bound pod as the API server returned it, with the status that its kubelet would write."""
    name, host = created["metadata"]["name"], address(created["spec"]["nodeName"])
    containers = [
        {
            "name": each["name"],
            "image": each["image"],
            "imageID": f"{each['image'].partition(':')[0]}@sha256:{digest(each['image'].partition(':')[0])}",
            "containerID": f"containerd://{digest(name)}",
            "ready": True,
            "started": True,
            "restartCount": 0,
            "state": {"running": {"startedAt": LONG_AGO}},
            "resources": each["resources"],
            "allocatedResources": each["resources"].get("requests"),
            "volumeMounts": each.get("volumeMounts"),
        }
        for each in created["spec"]["containers"]
    ]
    status = {
        "phase": "Running",
        "conditions": [{"type": kind, "status": "True", "lastTransitionTime": LONG_AGO} for kind in POD_CONDITIONS],
        "hostIP": host,
        "hostIPs": [{"ip": host}],
        "podIP": address(name),
        "podIPs": [{"ip": address(name)}],
        "startTime": LONG_AGO,
        "containerStatuses": containers,
    }
    return created | {"status": created["status"] | status}


def dressed(item):
    """Other kinds are left as they are."""
    if item["kind"] in ("Deployment", "ReplicaSet"):
        return item | {"spec": item["spec"] | {"template": pod(item["spec"]["template"])}}
    return {"Node": node, "Pod": pod}.get(item["kind"], dict)(item)
