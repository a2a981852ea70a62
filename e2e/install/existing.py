"""A cluster that is already running, with the chart installed, in the place of a local control plane."""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from e2e.api import Api
from e2e.cluster import REAL_NODE
from e2e.control_plane import ControlPlane
from e2e.install.chart import Release, run_tool
from e2e.simulator import is_simulated


class ExistingCluster:
    """Has what scenarios use of a ControlPlane. They add nodes of their own, and stop and start Berth's Deployment."""

    launch = ControlPlane.launch

    def __init__(self, kubeconfig):
        self._settings = run_tool("kubectl", "config", "view", "--minify", "--flatten", kubeconfig=kubeconfig)

    def __enter__(self):
        with ExitStack() as self._cleanup:
            self.folder = Path(self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="berth-")))
            self.kubeconfig = self.scheduler_kubeconfig = self.folder / "admin.kubeconfig"
            self.kubeconfig.write_text(self._settings)
            self.api = Api(self.kubeconfig)
            self._cleanup.callback(self.api.close)
            self._check_that_real_nodes_are_closed()
            self._cleanup = self._cleanup.pop_all()
        return self

    def __exit__(self, *_):
        self._cleanup.close()

    @property
    def binaries(self):
        pytest.skip("needs a local control plane")

    def write_kubeconfig(self, name, *, token):
        settings = yaml.safe_load(self._settings)
        settings["users"][0]["user"] = {"token": token}
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(yaml.safe_dump(settings))
        return path

    def _check_that_real_nodes_are_closed(self):
        """The taint keeps the scenarios' pods off real nodes, and shows that the cluster was made for them."""
        for node in self.api.list("Node"):
            taints = {(taint["key"], taint["effect"]) for taint in node["spec"].get("taints", ())}
            if not is_simulated(node) and (REAL_NODE, "NoSchedule") not in taints:
                name = node["metadata"]["name"]
                pytest.exit(f"--kubeconfig is for a throwaway cluster, and node {name} lacks {REAL_NODE}:NoSchedule")


class InstalledBerth:
    """The chart's Deployment, as the scheduler under test."""

    def __init__(self, cluster):
        self._release = Release(cluster)
        self._replicas = self._release.api.get("Deployment", self._release.name)["spec"]["replicas"] or 2
        self.running = False

    def start(self):
        self._scale(self._replicas)
        self._release.wait_leader()

    def stop(self):
        self._scale(0)

    def check_running(self):
        statuses = [each for pod in self._release.pods() for each in pod["status"].get("containerStatuses", ())]
        assert statuses and not any(each["restartCount"] for each in statuses), statuses

    def log_size(self):
        return 0

    def log(self, _offset):
        return "Berth's log is in its pods."

    def http_get(self, _path):
        pytest.skip("needs Berth as a local process")

    records = http_get

    def _scale(self, replicas):
        self._release.api.patch("Deployment", self._release.name, {"spec": {"replicas": replicas}})
        self._release.wait_rolled_out()
        self.running = replicas > 0
