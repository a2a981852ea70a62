"""These tests restart their API server and change its rules, so they have a control plane to themselves."""

from contextlib import ExitStack

import pytest

from e2e.builders import configuration
from e2e.chaos.burst import Burst
from e2e.chaos.proxy import FaultProxy
from e2e.cluster import Cluster
from e2e.control_plane import ControlPlane
from e2e.schedulers import Berth
from e2e.simulator import NodeSimulator


@pytest.fixture(scope="package")
def plane(binaries, pytestconfig):
    if pytestconfig.getoption("--scheduler", "berth") != "berth" or pytestconfig.getoption("--kubeconfig", None):
        pytest.skip("faults are tried on Berth, on a local control plane")
    with ControlPlane() as running:
        yield running


@pytest.fixture(scope="package")
def kubelets(plane):
    with NodeSimulator(plane.api, heartbeats=False) as simulator:
        yield simulator


@pytest.fixture
def cluster(plane, kubelets):
    with Cluster(plane.api, kubelets) as fresh:
        yield fresh


@pytest.fixture
def proxy(plane):
    with FaultProxy(plane) as running:
        yield running


@pytest.fixture
def start(plane, cluster, proxy):
    """Starts a Berth, by default behind `proxy`. Those of one test share a Lease. None may log a traceback."""
    replicas = []
    with ExitStack() as stack:

        def start_berth(*, kubeconfig=proxy.kubeconfig, lease=None, debug=False, prefix=(), **settings):
            election = {"resourceNamespace": cluster.namespace} | (lease or {})
            config = configuration(leaderElection=election, **settings)
            replicas.append(berth := Berth(plane, config, kubeconfig=kubeconfig, debug=debug))
            if kubeconfig is None:
                del berth.command[(flag := berth.command.index("--kubeconfig")) : flag + 2]
            berth.command[:0] = prefix
            stack.callback(lambda: print(*(line for line in berth.log().splitlines(True) if "Bound pod" not in line)))
            stack.callback(berth.kill)
            return berth.start()

        yield start_berth
    assert not any("Traceback" in berth.log() for berth in replicas)


@pytest.fixture
def burst(cluster, proxy):
    return Burst(cluster, proxy)
