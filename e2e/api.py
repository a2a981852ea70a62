"""A small synchronous API client that speaks in plain dicts. Safe to share between threads."""

import base64
import copy
import http.client
import json
import select
import ssl
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path
from urllib.parse import urlencode, urlsplit

import yaml

ALL_NAMESPACES = ""

# Kind: (group and version, plural, namespaced)
KINDS = {
    "ConfigMap": ("v1", "configmaps", True),
    "LimitRange": ("v1", "limitranges", True),
    "Namespace": ("v1", "namespaces", False),
    "Node": ("v1", "nodes", False),
    "PersistentVolume": ("v1", "persistentvolumes", False),
    "PersistentVolumeClaim": ("v1", "persistentvolumeclaims", True),
    "Pod": ("v1", "pods", True),
    "ReplicationController": ("v1", "replicationcontrollers", True),
    "Service": ("v1", "services", True),
    "ServiceAccount": ("v1", "serviceaccounts", True),
    "CustomResourceDefinition": ("apiextensions.k8s.io/v1", "customresourcedefinitions", False),
    "DaemonSet": ("apps/v1", "daemonsets", True),
    "Deployment": ("apps/v1", "deployments", True),
    "ReplicaSet": ("apps/v1", "replicasets", True),
    "StatefulSet": ("apps/v1", "statefulsets", True),
    "Job": ("batch/v1", "jobs", True),
    "Lease": ("coordination.k8s.io/v1", "leases", True),
    "Event": ("events.k8s.io/v1", "events", True),
    "FlowSchema": ("flowcontrol.apiserver.k8s.io/v1", "flowschemas", False),
    "RuntimeClass": ("node.k8s.io/v1", "runtimeclasses", False),
    "PodDisruptionBudget": ("policy/v1", "poddisruptionbudgets", True),
    "ClusterRole": ("rbac.authorization.k8s.io/v1", "clusterroles", False),
    "ClusterRoleBinding": ("rbac.authorization.k8s.io/v1", "clusterrolebindings", False),
    "Role": ("rbac.authorization.k8s.io/v1", "roles", True),
    "PriorityClass": ("scheduling.k8s.io/v1", "priorityclasses", False),
    "PodGroup": ("scheduling.x-k8s.io/v1alpha1", "podgroups", True),
    "CSIDriver": ("storage.k8s.io/v1", "csidrivers", False),
    "CSINode": ("storage.k8s.io/v1", "csinodes", False),
    "CSIStorageCapacity": ("storage.k8s.io/v1", "csistoragecapacities", True),
    "StorageClass": ("storage.k8s.io/v1", "storageclasses", False),
    "VolumeAttachment": ("storage.k8s.io/v1", "volumeattachments", False),
}

UNREACHABLE = (OSError, http.client.HTTPException)


class ApiError(Exception):
    def __init__(self, status, message):
        super().__init__(f"{status} {message}")
        self.status = status


class Api:
    """The kubeconfig has one cluster and one user, and refers to no file: `kubectl config view --minify --flatten`.

    `namespace` is the one used when neither a call nor its object names another.
    """

    def __init__(self, kubeconfig, namespace="default"):
        config = yaml.safe_load(Path(kubeconfig).read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        self.namespace = namespace
        self.server = cluster["server"]
        self.tls = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
        self.headers = {"Authorization": f"Bearer {user['token']}"} if "token" in user else {}
        if "client-certificate-data" in user:
            with tempfile.NamedTemporaryFile(buffering=0) as pem:
                pem.write(b"\n".join(base64.b64decode(user[f"client-{part}-data"]) for part in ("certificate", "key")))
                self.tls.load_cert_chain(pem.name)
        self._idle = []

    def within(self, namespace):
        """The same client, with another default namespace."""
        other = copy.copy(self)
        other.namespace = namespace
        return other

    def create(self, item):
        return self.request("POST", self.path(item["kind"], namespace=item["metadata"].get("namespace")), item)

    def create_all(self, items):
        """Creates concurrently, so in no particular order."""
        pool = ThreadPoolExecutor(16)
        try:
            return list(pool.map(self.create, items))
        finally:
            pool.shutdown(cancel_futures=True)

    def create_namespace(self, name, *, labels=None):
        """Also creates the service account without which admission refuses pods, rather than wait for a controller."""
        self.create({"kind": "Namespace", "metadata": {"name": name, "labels": labels}})
        self.within(name).ensure({"kind": "ServiceAccount", "metadata": {"name": "default"}})

    def ensure(self, item):
        """Creates the object unless its name is taken."""
        self._unless(409, self.create, item)

    def get(self, kind, name, *, namespace=None):
        """The object, or None."""
        return self._unless(404, self.request, "GET", self.path(kind, name, namespace=namespace))

    def list(self, kind, *, namespace=None, labels="", fields=""):
        query = urlencode({"labelSelector": labels, "fieldSelector": fields})
        return self.request("GET", f"{self.path(kind, namespace=namespace)}?{query}")["items"]

    def patch(self, kind, name, patch, *, namespace=None, subresource=None, style="merge"):
        """`style` is merge, strategic-merge or json."""
        path = self.path(kind, name, subresource, namespace=namespace)
        return self.request("PATCH", path, patch, content_type=f"application/{style}-patch+json")

    def delete(self, kind, name=None, *, namespace=None, **options):
        """Deletes one object if it exists or, with no name, all of its kind. `options` are DeleteOptions."""
        self._unless(404, self.request, "DELETE", self.path(kind, name, namespace=namespace), options or None)

    def bind(self, pod, node, *, namespace=None):
        binding = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
        self.request("POST", self.path("Pod", pod, "binding", namespace=namespace), binding)

    def watch(self, kind, *, namespace=None, fields=""):
        """Yields (type, object), starting with an ADDED for all that exists, until the server ends the watch."""
        query = urlencode({"watch": "true", "resourceVersion": "0", "fieldSelector": fields})
        with closing(self._connect(timeout=None)) as connection:
            connection.request("GET", f"{self.path(kind, namespace=namespace)}?{query}", headers=self.headers)
            response = connection.getresponse()
            if response.status != 200:
                raise ApiError(response.status, response.read().decode())
            for line in response:
                if line.endswith(b"\n") and (event := json.loads(line))["type"] != "ERROR":
                    yield event["type"], event["object"]

    def path(self, kind, name=None, subresource=None, *, namespace=None):
        version, plural, namespaced = KINDS[kind]
        namespace = self.namespace if namespace is None else namespace
        scope = f"namespaces/{namespace}" if namespaced and namespace else None
        return "/".join(
            filter(None, ["/api" if version == "v1" else "/apis", version, scope, plural, name, subresource])
        )

    def request(self, method, path, body=None, *, content_type="application/json"):
        connection = self._take_connection()
        try:
            payload = None if body is None else json.dumps(body).encode()
            connection.request(method, path, payload, self.headers | {"Content-Type": content_type})
            response = connection.getresponse()
            text = response.read().decode()
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        if response.status >= 300:
            raise ApiError(response.status, f"from {method} {path}: {text}")
        return json.loads(text) if response.getheader("Content-Type") == "application/json" else text

    def close(self):
        with suppress(IndexError):
            while True:
                self._idle.pop().close()

    def _take_connection(self):
        with suppress(IndexError):
            while True:
                connection = self._idle.pop()
                # An idle connection is readable only once the server has hung up.
                if connection.sock and not select.select([connection.sock], [], [], 0)[0]:
                    return connection
                connection.close()
        return self._connect(timeout=90)

    def _connect(self, timeout):
        return http.client.HTTPSConnection(urlsplit(self.server).netloc, context=self.tls, timeout=timeout)

    @staticmethod
    def _unless(status, call, *arguments):
        try:
            return call(*arguments)
        except ApiError as error:
            if error.status != status:
                raise
            return None
