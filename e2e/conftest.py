"""One control plane a session, one namespace a test, and a choice of the scheduler under test."""

import os
import re
from contextlib import ExitStack
from functools import cache

import pytest

from e2e.binaries import BinariesUnavailable, find_binaries, find_tool
from e2e.cluster import Cluster
from e2e.control_plane import ControlPlane
from e2e.install.chart import Release
from e2e.install.existing import ExistingCluster, InstalledBerth
from e2e.process import interruptible
from e2e.schedulers import SCHEDULERS, Berth
from e2e.simulator import NodeSimulator

SKIP_REASONS = pytest.StashKey[set]()


def pytest_addoption(parser):
    parser.addoption("--scheduler", choices=list(SCHEDULERS), default="berth", help="the scheduler that scenarios run")
    parser.addoption("--chart", action="store_true", help="run Berth with the chart's account and configuration")
    parser.addoption("--kubeconfig", help="use this throwaway cluster and the Berth in it: see `make e2e-kind`")


def pytest_configure(config):
    config.addinivalue_line("markers", "berth_only: skipped with kube-scheduler in Berth's place")
    config.addinivalue_line("markers", "differs(reason): must fail with kube-scheduler in Berth's place")
    config.addinivalue_line("markers", "kubernetes(version): skipped on an API server older than this")
    if config.getoption("--kubeconfig", None):
        Berth.release_on = cache(lambda plane: Release(plane) if isinstance(plane, ExistingCluster) else _idle(plane))
    elif config.getoption("--chart", False):
        Berth.release_on = cache(_idle)


def _idle(plane):
    return Release(plane).install({"replicas": 0})


def pytest_collection_modifyitems(config, items):
    if config.getoption("--scheduler", "berth") == "berth":
        return
    for item in items:
        if item.get_closest_marker("berth_only"):
            item.add_marker(pytest.mark.skip(reason="only Berth has this"))
        elif differs := item.get_closest_marker("differs"):
            item.add_marker(pytest.mark.xfail(reason=differs.args[0], raises=AssertionError, strict=True))


def pytest_terminal_summary(terminalreporter, config):
    if reasons := config.stash.get(SKIP_REASONS, None):
        terminalreporter.section("END-TO-END TESTS WERE SKIPPED", sep="!", red=True, bold=True)
        terminalreporter.line("\n".join(sorted(reasons)), red=True)


def _require(config, find, *arguments):
    """What `find` returns. A missing program fails in CI, and elsewhere skips loudly."""
    try:
        return find(*arguments)
    except BinariesUnavailable as error:
        reason = str(error)
    if os.environ.get("CI"):
        pytest.fail(reason, pytrace=False)
    config.stash.setdefault(SKIP_REASONS, set()).add(reason)
    pytest.skip("a program is missing")


@pytest.fixture(scope="session")
def binaries(pytestconfig):
    """Any test that starts a control plane of its own asks for this first."""
    folder = _require(pytestconfig, find_binaries)
    with interruptible():
        yield folder


@pytest.fixture(scope="session")
def tool(pytestconfig):
    """From a program's name to its path."""
    return lambda name: _require(pytestconfig, find_tool, name)


@pytest.fixture(scope="session")
def control_plane(request, pytestconfig):
    if kubeconfig := pytestconfig.getoption("--kubeconfig", None):
        with interruptible(), ExistingCluster(kubeconfig) as cluster:
            yield cluster
        return
    request.getfixturevalue("binaries")
    with ControlPlane(controllers=True) as plane:
        yield plane
        # A refused Event or look-up may fail no scenario.
        logs = "".join(path.read_text(errors="replace") for path in plane.folder.glob("scheduler-*.log"))
        assert not set(re.findall(r"system:serviceaccount:berth-system:berth\W+ cannot .{,80}", logs))


@pytest.fixture(scope="session")
def simulator(control_plane):
    with NodeSimulator(control_plane.api) as running:
        yield running


@pytest.fixture(autouse=True)
def _skip_on_older_servers(request):
    if needed := request.node.get_closest_marker("kubernetes"):
        version = request.getfixturevalue("control_plane").api.request("GET", "/version")["gitVersion"]
        if int(version.split(".")[1]) < int(needed.args[0].split(".")[1]):
            pytest.skip(f"needs Kubernetes {needed.args[0]}")


@pytest.fixture
def cluster(control_plane, simulator):
    with Cluster(control_plane.api, simulator) as fresh:
        yield fresh


@pytest.fixture(scope="session")
def scheduler_class(pytestconfig):
    return SCHEDULERS[pytestconfig.getoption("--scheduler", "berth")]


@pytest.fixture(scope="session")
def shared_scheduler(control_plane, scheduler_class):
    if isinstance(control_plane, ExistingCluster):
        installed = InstalledBerth(control_plane)
        yield installed
        installed.start()
    else:
        yield scheduler_class(control_plane)


@pytest.fixture
def scheduler(shared_scheduler):
    """The scheduler under test with no configuration, kept running from one test to the next."""
    if not shared_scheduler.running:
        shared_scheduler.start()
    offset = shared_scheduler.log_size()
    yield shared_scheduler
    # pytest shows this only for a test that failed.
    print(shared_scheduler.log(offset))
    shared_scheduler.check_running()


@pytest.fixture
def run_scheduler(control_plane, scheduler_class, shared_scheduler):
    """No scheduler runs until the test calls this, with `Scheduler`'s arguments and perhaps another `program`."""
    shared_scheduler.stop()
    with ExitStack() as stack:

        def run(config=None, *, program=scheduler_class, wait=True, **options):
            started = program(control_plane, config, **options)
            stack.callback(lambda: print(started.log()))
            stack.callback(started.stop)
            return started.start(wait=wait)

        yield run
