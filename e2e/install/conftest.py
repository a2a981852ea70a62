"""The chart, installed once on a control plane of its own, which keeps a record of what Berth asks of it."""

import json
from contextlib import ExitStack

import pytest
import yaml

from e2e import builders
from e2e.cluster import Cluster
from e2e.control_plane import ControlPlane
from e2e.install import tour
from e2e.install.chart import NAME, NAMESPACE, Release
from e2e.install.kubelet import LocalKubelet, default_scheduler, real_node
from e2e.simulator import NodeSimulator
from e2e.waiting import wait_until

CLOSED = builders.taint("infrastructure")
VALUES = {"tolerations": [builders.toleration(CLOSED["key"])]}
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "rules": [{"level": "Metadata", "userGroups": [f"system:serviceaccounts:{NAMESPACE}"]}],
}


class Site:
    def __init__(self, stack, folder):
        (folder / "policy.yaml").write_text(yaml.safe_dump(AUDIT_POLICY))
        self._audit_log = folder / "audit.log"
        flags = [f"--audit-policy-file={folder / 'policy.yaml'}", f"--audit-log-path={self._audit_log}"]
        self.plane = plane = stack.enter_context(ControlPlane(controllers=True, apiserver_flags=flags))
        stack.callback(default_scheduler(plane).start(wait=False).kill)
        self.kubelet = stack.enter_context(LocalKubelet(plane))
        self.simulator = stack.enter_context(NodeSimulator(plane.api))
        # By free room alone, both replicas would go to the large node.
        sizes = {"large": "64", "small": "2"}
        Cluster(plane.api, self.kubelet).add(*(real_node(name, cpu=sizes[name], taints=[CLOSED]) for name in sizes))
        tour.prepare(plane.api)
        self.release = Release(plane).install(VALUES | {"config": tour.CONFIG, "podGroupCRD": {"enabled": True}})
        wait_until(lambda: len(self.kubelet.replicas) == 2, what="two replicas to start", timeout=60)
        self.replicas = list(self.kubelet.replicas.values())

    def requests(self, account=NAME):
        """The audit events of a service account's requests for resources."""
        events = map(json.loads, self._audit_log.read_text().split("\n")[:-1])
        user = f"system:serviceaccount:{NAMESPACE}:{account}"
        return [event for event in events if event["user"]["username"] == user and "objectRef" in event]


@pytest.fixture(scope="package")
def helm(tool):
    return tool("helm")


@pytest.fixture(scope="package")
def site(binaries, helm, tmp_path_factory):
    with ExitStack() as stack:
        yield Site(stack, tmp_path_factory.mktemp("site"))


@pytest.fixture
def workloads(site):
    """A namespace on the site."""
    with Cluster(site.plane.api, site.simulator) as cluster:
        yield cluster
    for replica in site.kubelet.replicas.values():
        print(replica.log_tail())
