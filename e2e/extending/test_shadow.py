"""A Berth that may only list and watch, beside the real kube-scheduler."""

import re
from collections import Counter
from pathlib import Path

import pytest

from e2e import builders as b
from e2e.builders import node, pod
from e2e.chaos import proxy as p
from e2e.schedulers import Berth, KubeScheduler
from e2e.waiting import wait_until

pytestmark = pytest.mark.berth_only

DOCS = Path(__file__).parents[2] / "docs"
OTHER = "shadowed"
WEB = {"app": "web"}


@pytest.fixture
def watcher(cluster, control_plane):
    named, api = {"metadata": {"name": "watcher"}}, cluster.api
    account = {"kind": "ServiceAccount", "name": "watcher", "namespace": cluster.namespace}
    cluster.add(
        named | {"kind": "ServiceAccount"},
        named
        | {"kind": "ClusterRole", "rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["list", "watch"]}]},
        named
        | {"kind": "ClusterRoleBinding", "roleRef": {"kind": "ClusterRole", "name": "watcher"}, "subjects": [account]},
    )
    issued = api.request("POST", api.path("ServiceAccount", "watcher", "token"), {"spec": {}})
    return control_plane.write_kubeconfig("watcher", token=issued["status"]["token"])


def verdicts(shadow, count):
    def read():
        return {each["pod"].partition("/")[2]: each for each in shadow.records() if each["event"] == "Judged bind"}

    return wait_until(read, lambda found: len(found) == count, what=f"{count} verdicts", timeout=30)


def test_shadow_judges_kube_schedulers_binds_and_writes_nothing(cluster, run_scheduler, watcher):
    cluster.add(node("a"), node("b"), node("c"), pod("before", node="a", scheduler=OTHER))
    run_scheduler(b.configuration(b.profile(OTHER)), program=KubeScheduler, wait=False)
    flags = ["--shadow", OTHER, "--plugin", DOCS / "examples" / "plugins" / "maintenance.py"]
    shadow = run_scheduler(program=Berth, kubeconfig=watcher, flags=flags)

    # With one policy there is nothing to reject, in whatever order a burst's binds land.
    rules = {"cpu": "100m", "labels": WEB, "topologySpreadConstraints": [b.spread(WEB, b.HOSTNAME)]}
    cluster.api.create_all(pod(f"web-{index}", scheduler=OTHER, **rules) for index in range(60))
    cluster.add(pod("berths-own"), pod("created-there", node="b", scheduler=OTHER))
    assert {each["result"] for each in verdicts(shadow, 60).values()} <= {"preferred", "allowed", "concurrent"}

    # A node changes just before one bind, and just after another.
    def set_maintenance(at):
        cluster.api.patch("Node", "c", {"metadata": {"annotations": {"example.com/maintenance-at": at}}})

    cluster.add(pod("in-time", scheduler=OTHER, nodeSelector={b.HOSTNAME: "c"}))
    cluster.wait_bound("in-time")
    set_maintenance("2020-01-01T00:00:00Z")
    cluster.add(pod("too-late", scheduler=OTHER, nodeSelector={b.HOSTNAME: "c"}))
    cluster.wait_bound("too-late")
    set_maintenance(None)
    found = verdicts(shadow, 62)
    assert found["in-time"]["result"] == "preferred"
    assert found["too-late"]["result"] == "rejected"
    assert found["too-late"]["reasons"] == ["FinishBeforeMaintenance: node(s) had maintenance too soon"]

    metrics = shadow.http_get("/metrics")[1]
    counted = {result: float(n) for result, n in re.findall(r'shadow_binds_total\{result="(\w+)"\} (\S+)', metrics)}
    assert Counter(counted) == Counter(each["result"] for each in found.values())
    documented = re.findall(r"^\| `(berth_\w+)`", (DOCS / "shadow.md").read_text(), re.MULTILINE)
    assert set(documented) == set(re.findall(r"# TYPE (berth_shadow\w+)", metrics))
    assert set(re.findall(r'rest_client_requests_total\{.*method="(\w+)"', metrics)) == {"GET"}
    assert "nodeName" not in cluster.pod("berths-own")["spec"]
    assert shadow.stop() == 0


def test_a_bind_during_an_outage_is_missed_and_still_counts(cluster, control_plane, run_scheduler):
    cluster.add(node("a", cpu="1"), *(pod(name, cpu="1", scheduler=OTHER) for name in ("during", "after")))
    with p.FaultProxy(control_plane) as proxy:
        shadow = run_scheduler(program=Berth, kubeconfig=proxy.kubeconfig, flags=["--shadow", OTHER])
        with proxy.inject(p.watches, p.drop):
            proxy.cut(p.watches)
            wait_until(lambda: shadow.http_get("/readyz")[1], lambda why: "pods: " in why, what="the outage to show")
            cluster.api.bind("during", "a")
        shadow.wait_until(shadow.ready)
        cluster.api.bind("after", "a")
        results = {name: each["result"] for name, each in verdicts(shadow, 2).items()}
        assert results == {"during": "missed", "after": "rejected"}
        assert not proxy.seen(p.writes)
        shadow.stop()
