"""The chart on a real control plane, with its pods run as local processes."""

import re
import shlex
from contextlib import closing
from http.client import HTTPSConnection
from itertools import product
from urllib.parse import urlsplit

import pytest

from e2e import builders as b
from e2e.api import Api
from e2e.install import tour
from e2e.install.chart import CHART, MANIFEST, NAMESPACE, ROOT, Release, ToolError, run_tool
from e2e.install.conftest import VALUES
from e2e.volumes.builders import stateful_set
from e2e.waiting import wait_until

PLUGIN = """
from scheduler.framework import node_filter

@node_filter
def closed(pod, node):
    return "node(s) were closed by a plugin"
"""
PLUGIN_FILES = {"plugins": {"closed": PLUGIN}}


def permissions(*roles):
    rules = [rule for role in roles for rule in role["rules"]]
    return {each for rule in rules for each in product(rule["verbs"], rule["apiGroups"], rule["resources"])}


def permission_for(request):
    target = request["objectRef"]
    resource = "/".join(filter(None, [target["resource"], target.get("subresource")]))
    return request["verb"], target.get("apiGroup", ""), resource


def refused(requests):
    verdicts = ((request, request.get("annotations", {}).get("authorization.k8s.io/decision")) for request in requests)
    return {permission_for(request) for request, verdict in verdicts if verdict == "forbid"}


def test_two_replicas_run_on_separate_nodes_under_the_restricted_profile(site):
    pods = site.release.wait_rolled_out()
    assert sorted(pod["spec"]["nodeName"] for pod in pods) == ["large", "small"]
    assert {pod["spec"]["priority"] for pod in pods} == {1_000_000_000}
    assert site.release.wait_leader()
    wait_until(
        lambda: site.release.api.get("PodDisruptionBudget", "berth")["status"],
        lambda status: (status["currentHealthy"], status["disruptionsAllowed"]) == (2, 1),
        what="the budget to allow one eviction",
    )


def test_roles_grant_exactly_what_berth_uses(site, workloads):
    site.release.wait_rolled_out()
    granted = permissions(*(site.release.api.get(kind, "berth") for kind in ("ClusterRole", "Role")))
    tour.take(workloads)
    wait_until(
        lambda: granted - set(map(permission_for, site.requests())), set().__eq__, what="every permission to be used"
    )
    assert refused(site.requests()) == set()


def test_lease_requests_have_a_priority_level_apart_from_binds(site):
    api = Api(site.release.kubeconfig)

    def level(path):
        with closing(HTTPSConnection(urlsplit(api.server).netloc, context=api.tls)) as connection:
            connection.request("GET", path, headers=api.headers)
            uid = connection.getresponse().getheader("X-Kubernetes-PF-PriorityLevel-UID")
        levels = site.plane.api.request("GET", "/apis/flowcontrol.apiserver.k8s.io/v1/prioritylevelconfigurations")
        return [each["metadata"]["name"] for each in levels["items"] if each["metadata"]["uid"] == uid]

    site.release.wait_leader()
    assert level(site.release.api.path("Lease", "berth")) == ["leader-election"]
    assert level(site.release.api.path("Node")) == ["workload-low"]


def test_second_release_may_not_serve_the_same_name(site):
    with pytest.raises(ToolError, match="berth:scheduler-name:berth"):
        Release(site.plane, "berth-twin").install(VALUES)


def test_plain_manifest_is_accepted(site, tool):
    tool("kubectl")
    flags = ["--server-side", "--force-conflicts", "--dry-run=server", "--warnings-as-errors"]
    assert "deployment.apps/berth" in run_tool(
        "kubectl", "apply", *flags, "-f", MANIFEST, kubeconfig=site.plane.kubeconfig
    )


def test_pod_group_keeps_its_fields(site, workloads):
    spec = {"minMember": 2, "minResources": {"cpu": 2, "memory": "1.5Gi"}, "scheduleTimeoutSeconds": 10}
    status = {"phase": "Running", "message": "why", "occupiedBy": "job", "running": 1, "succeeded": 2, "failed": 3}
    group = {"apiVersion": "scheduling.x-k8s.io/v1alpha1", "kind": "PodGroup", "metadata": {"name": "g"}, "spec": spec}
    workloads.api.create(group)
    stored = workloads.api.patch("PodGroup", "g", {"status": status}, subresource="status")
    assert stored["spec"] == spec
    assert status.items() <= stored["status"].items()


def test_manuals_way_in_and_out(site, workloads, tool):
    def follow(saying):
        blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "install.md").read_text(), re.DOTALL)
        (script,) = (block for block in blocks if saying in block)
        script = script.replace("shop", workloads.namespace).replace("kubectl", shlex.quote(str(tool("kubectl"))))
        run_tool("sh", "-ec", script, kubeconfig=site.plane.kubeconfig)

    def wait_for(scheduler, *, bound):
        wait_until(
            lambda: [(pod["spec"]["schedulerName"], "nodeName" in pod["spec"]) for pod in workloads.api.list("Pod")],
            [(scheduler, bound)].__eq__,
            what=f"one pod of {scheduler}",
            timeout=30,
        )

    # A StatefulSet never replaces a Pending pod by itself.
    database = stateful_set("db", "", replicas=1, policy="OrderedReady", scheduler="default-scheduler")
    del database["spec"]["volumeClaimTemplates"]
    workloads.add(b.node("a"), database)
    wait_for("default-scheduler", bound=True)
    follow('"schedulerName": "berth"')
    wait_for("berth", bound=True)

    workloads.api.delete("Node", "a")
    workloads.api.delete("Pod", "db-0", gracePeriodSeconds=0)
    wait_for("berth", bound=False)
    follow('"schedulerName": "default-scheduler"')
    wait_for("default-scheduler", bound=False)


def test_shadow_judges_binds_with_its_read_only_role(site, workloads):
    release = Release(site.plane, "berth-shadow")
    release.install(VALUES | PLUGIN_FILES | {"shadow": "default-scheduler"})
    (pod,) = release.wait_rolled_out()
    shadow = site.kubelet.replicas[pod["metadata"]["name"]]

    workloads.add(b.node("a"), b.pod("web", scheduler="default-scheduler"))
    rejection = 'berth_shadow_rejections_total{plugin="Closed"} 1'
    wait_until(lambda: shadow.http_get("/metrics")[1], lambda text: rejection in text, what="the shadow's verdict")
    granted = permissions(release.api.get("ClusterRole", release.name))
    wait_until(
        lambda: granted ^ set(map(permission_for, site.requests(release.name))),
        set().__eq__,
        what="its requests to match its role",
    )
    release.helm("uninstall")


def test_release_for_a_pool_is_installed_reconfigured_and_removed(site, workloads):
    def values(name):
        return VALUES | {"replicas": 1, "config": {"profiles": [b.profile(name)]}}

    workloads.add(b.node("a"), b.pod("first", scheduler="pool"), b.pod("second", scheduler="renamed"))
    release = Release(site.plane, "berth-pool").install(values("pool"))
    assert workloads.wait_bound("first", timeout=60) == "a"
    (old,) = release.wait_rolled_out()

    release.install(values("renamed") | PLUGIN_FILES)
    workloads.wait_pending("second", "1 node(s) were closed by a plugin", timeout=60)
    assert site.kubelet.replicas[old["metadata"]["name"]].wait() == 0

    (removal,) = re.findall(r"`--set (plugins\.\S+)`", (ROOT / "docs" / "install.md").read_text())
    release.helm("upgrade", CHART, "--reuse-values", "--set", removal.replace("prefer_ssd", "closed"))
    assert release.api.get("ConfigMap", release.name)["data"].keys() == {"config.yaml"}

    release.helm("uninstall")
    wait_until(release.pods, [].__eq__, what="its pods to go", timeout=30)
    assert site.plane.api.get("ClusterRole", "berth:scheduler-name:renamed") is None
    assert site.plane.api.get("Deployment", "berth", namespace=NAMESPACE)
