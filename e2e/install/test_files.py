"""The chart, the manifest, the locks and the workflow, without a cluster."""

import re
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from e2e.install.chart import CHART, MANIFEST, ROOT, ToolError, manifest, render, run_tool

pytestmark = pytest.mark.usefixtures("helm")

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
CONFIG = """\
apiVersion: kubescheduler.config.k8s.io/v1  # as kube-scheduler's
kind: KubeSchedulerConfiguration
leaderElection: {leaseDuration: 30s}
clientConnection: {burst: 2000000}
profiles:
  - schedulerName: packer
  - {}
"""


def pod_of(objects, name="berth"):
    return objects[f"Deployment/{name}"]["spec"]["template"]


def test_manifest_is_in_step_with_the_chart():
    assert MANIFEST.read_text() == manifest(), "run `make manifest`"


def test_chart_passes_lint_and_has_the_projects_version():
    run_tool("helm", "lint", "--strict", "--kube-version=1.34.0", CHART)
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == PROJECT["project"]["version"]


@pytest.mark.parametrize("saved", [CONFIG, "\ufeff" + CONFIG.replace("\n", "\r\n")], ids=["clean", "windows"])
def test_configuration_file_keeps_its_fields_and_gains_the_lease(saved, tmp_path):
    (tmp_path / "config.yaml").write_bytes(saved.encode())
    objects = render(None, f"--set-file=config={tmp_path / 'config.yaml'}", name="gpu")
    lease = {"leaseDuration": "30s", "resourceName": "berth-gpu", "resourceNamespace": "berth-system"}
    given = yaml.safe_load(objects["ConfigMap/berth-gpu"]["data"]["config.yaml"])
    assert given == yaml.safe_load(CONFIG) | {"leaderElection": lease}
    assert {"ClusterRole/berth:scheduler-name:packer", "ClusterRole/berth:scheduler-name:berth"} <= objects.keys()


@pytest.mark.parametrize(
    ("values", "named"),
    [
        ({"config": {"leaderElection": {"resourceName": "kube-scheduler"}}}, "config.leaderElection.resourceName"),
        ({"config": {"leaderElection": {"leaderElect": False}}}, "config.leaderElection.leaderElect"),
        ({"config": {"clientConnection": {"kubeconfig": "/etc/scheduler.conf"}}}, "config.clientConnection.kubeconfig"),
        ({"config": "profiles: ["}, "config: not a YAML mapping"),
        ({"config": "my-config.yaml"}, "config: not a YAML mapping"),
        ({"replicaCount": 3}, "replicaCount"),
        ({"plugins": {"../escape": ""}}, "escape"),
    ],
)
def test_bad_values_are_refused_by_name(values, named):
    with pytest.raises(ToolError, match=re.escape(named)):
        render(values)


def test_pods_roll_when_a_plugin_file_changes():
    sources = ['print("{{ one }}")\n', '\ufeff  print("two")\r\n\n']
    both = [render({"plugins": {"mine": source}}) for source in sources]
    assert [objects["ConfigMap/berth"]["data"]["mine.py"] for objects in both] == sources
    assert pod_of(both[0])["metadata"] != pod_of(both[1])["metadata"]
    assert "--plugin=/etc/berth/mine.py" in pod_of(both[0])["spec"]["containers"][0]["args"]
    assert render({"plugins": {"mine": sources[0]}}, "--set=plugins.mine=null") == render()


@pytest.mark.parametrize(
    ("image", "reference"),
    [
        ({"repository": "registry.example/berth", "tag": 20270104}, "registry.example/berth:20270104"),
        ({"tag": "v2", "digest": "sha256:" + "a" * 64}, "berth:v2@sha256:" + "a" * 64),
    ],
)
def test_image_reference(image, reference):
    assert pod_of(render({"image": image}))["spec"]["containers"][0]["image"] == reference


def test_shadow_can_neither_write_nor_displace_anything():
    objects = render({"shadow": "default-scheduler", "alerts": {"enabled": True}}, name="shadow")
    kinds = {"ServiceAccount", "ClusterRole", "ClusterRoleBinding", "ConfigMap", "Deployment", "Service"}
    assert objects.keys() == {f"{kind}/berth-shadow" for kind in [*kinds, "PrometheusRule"]}
    assert {verb for rule in objects["ClusterRole/berth-shadow"]["rules"] for verb in rule["verbs"]} == {
        "list",
        "watch",
    }
    assert "priorityClassName" not in pod_of(objects, "berth-shadow")["spec"]
    assert objects["Deployment/berth-shadow"]["spec"]["replicas"] == 1
    (group,) = objects["PrometheusRule/berth-shadow"]["spec"]["groups"]
    assert {job for rule in group["rules"] for job in re.findall('job="(.*?)"', rule["expr"])} == {"berth-shadow"}


@pytest.mark.parametrize(
    ("lock", "wanted"), [("run", PROJECT["project"]["dependencies"]), ("build", PROJECT["build-system"]["requires"])]
)
def test_lock_satisfies_the_project(lock, wanted):
    pins = re.findall(r"^([\w.-]+)==(\S+)", (ROOT / "deploy" / "locks" / f"{lock}.txt").read_text(), re.MULTILINE)
    for requirement in map(Requirement, wanted):
        versions = [version for name, version in pins if name == canonicalize_name(requirement.name)]
        assert versions and all(map(requirement.specifier.contains, versions)), "run deploy/locks/update"


def test_workflows_pass_actionlint(tool):
    tool("actionlint")
    workflows = list((ROOT / ".github" / "workflows").glob("*.yaml"))
    assert workflows
    run_tool("actionlint", *workflows)
