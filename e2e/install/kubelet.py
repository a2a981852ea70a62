"""Nodes that look real, and run the chart's pods as local processes: their arguments, ConfigMap and service account."""

import tempfile
import threading
from pathlib import Path

from e2e import builders
from e2e.install.chart import NAMESPACE, Release
from e2e.process import LOOPBACK
from e2e.schedulers import Berth, KubeScheduler
from e2e.simulator import NodeSimulator, is_simulated


def real_node(name, **arguments):
    node = builders.node(name, labels={"kubernetes.io/os": "linux"}, **arguments)
    node["status"]["nodeInfo"] = {"kubeletVersion": "local"}
    return node


def default_scheduler(plane):
    return KubeScheduler(plane, builders.configuration(builders.profile("default-scheduler")))


class Replica(Berth):
    def __init__(self, plane, pod):
        self._pod = pod
        (self._container,) = pod["spec"]["containers"]
        super().__init__(plane, kubeconfig=Release(plane, pod["spec"]["serviceAccountName"]).kubeconfig)

    def ready(self):
        probes = (self._container[f"{kind}Probe"] for kind in ("startup", "liveness", "readiness"))
        return super().ready() and all(self.http_get(probe["httpGet"]["path"])[0] == 200 for probe in probes)

    def _command(self, config, kubeconfig, debug):
        program = super()._command(None, kubeconfig, False)[0]
        return [program, *self._arguments(self._mounts()), f"--kubeconfig={kubeconfig}"]

    def _arguments(self, paths):
        (port,) = self._container["ports"]
        arguments = self._container["args"]
        for inside, outside in (paths | {f"=:{port['containerPort']}": f"={LOOPBACK}:{self.port}"}).items():
            arguments = [argument.replace(inside, outside) for argument in arguments]
        return arguments

    def _mounts(self):
        volume = next(volume for volume in self._pod["spec"]["volumes"] if "configMap" in volume)
        mount = next(mount for mount in self._container["volumeMounts"] if mount["name"] == volume["name"])
        folder = Path(tempfile.mkdtemp(prefix="mount-", dir=self.plane.folder))
        files = self.plane.api.get("ConfigMap", volume["configMap"]["name"], namespace=NAMESPACE)["data"]
        for name, text in files.items():
            (folder / name).write_text(text)
        return {mount["mountPath"]: str(folder)}


class LocalKubelet(NodeSimulator):
    """Tends the nodes made by `real_node`. A pod of the chart is Ready once its probes pass."""

    def __init__(self, plane):
        super().__init__(plane.api)
        self._plane = plane
        self._lock = threading.Lock()
        self.replicas = {}  # by the pod's name

    def __enter__(self):
        self._spawn(self._probe, pause=0.1)
        return super().__enter__()

    @staticmethod
    def _simulates(node):
        return not is_simulated(node)

    def _probe(self):
        for pod in self._api.list("Pod", namespace=NAMESPACE, fields="spec.nodeName!=,status.phase=Pending"):
            self._tend("Pod", pod)

    def _tend_pod(self, pod):
        metadata = pod["metadata"]
        if metadata["namespace"] == NAMESPACE:
            with self._lock:
                if metadata["name"] not in self.replicas and "deletionTimestamp" not in metadata:
                    self.replicas[metadata["name"]] = Replica(self._plane, pod).start(wait=False)
            replica = self.replicas.get(metadata["name"])
            if replica and "deletionTimestamp" in metadata:
                replica.stop(timeout=pod["spec"]["terminationGracePeriodSeconds"])
            elif replica and not replica.ready():
                return
        super()._tend_pod(pod)
