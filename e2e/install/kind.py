"""Runs the scenarios on a throwaway kind cluster, against Berth's image as the chart installs it."""

import base64
import secrets
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Annotated

import typer
import yaml

from e2e.binaries import BinariesUnavailable, find_tool
from e2e.builders import taint, toleration
from e2e.cluster import REAL_NODE
from e2e.control_plane import ControlPlane
from e2e.install.chart import NAME, NAMESPACE, ROOT, Release, ToolError, run_tool
from e2e.install.existing import ExistingCluster
from e2e.install.kubelet import LocalKubelet, default_scheduler, real_node
from e2e.process import interruptible

TAG = "e2e"
SCENARIOS = ["e2e/scenarios", "e2e/install/test_real_node.py"]
# kind leaves its own taint on the control plane node, so the replicas go to the workers.
CLUSTER = {
    "kind": "Cluster",
    "apiVersion": "kind.x-k8s.io/v1alpha4",
    "nodes": [{"role": "control-plane"}, {"role": "worker"}, {"role": "worker"}],
}


@contextmanager
def kind_cluster(folder, node_image):
    kind, docker = find_tool("kind"), find_tool("docker")
    name, kubeconfig, image = f"berth-{secrets.token_hex(3)}", folder / "kubeconfig", f"{NAME}:{TAG}"
    (folder / "kind.yaml").write_text(yaml.safe_dump(CLUSTER))
    subprocess.run([docker, "build", "--tag", image, ROOT], check=True)
    cluster = ["cluster", "--name", name, "--kubeconfig", kubeconfig]
    try:
        options = ["--config", folder / "kind.yaml", "--wait=3m", *(["--image", node_image] if node_image else [])]
        subprocess.run([kind, "create", *cluster, *options], check=True)
        subprocess.run([kind, "load", "docker-image", image, "--name", name], check=True)
        yield kubeconfig
    finally:
        subprocess.run([kind, "delete", *cluster])


@contextmanager
def stand_in_cluster(folder):
    """What kind would give, short of containers: a default scheduler, real-looking nodes and a client certificate."""
    certificate, key = folder / "admin.crt", folder / "admin.key"
    request = ["req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/O=system:masters/CN=admin"]
    run_tool("openssl", *request, "-out", certificate, "-keyout", key)
    flags = [f"--client-ca-file={certificate}"]
    with ControlPlane(controllers=True, apiserver_flags=flags) as plane, default_scheduler(plane), LocalKubelet(plane):
        plane.api.create(real_node("control-plane", taints=[taint("node-role.kubernetes.io/control-plane")]))
        plane.api.create_all(real_node(name) for name in ("worker", "worker2"))
        settings = yaml.safe_load(plane.kubeconfig.read_text())
        files = {"client-certificate-data": certificate, "client-key-data": key}
        settings["users"][0]["user"] = {name: base64.b64encode(at.read_bytes()).decode() for name, at in files.items()}
        (folder / "kubeconfig").write_text(yaml.safe_dump(settings))
        yield folder / "kubeconfig"


def install_and_test(kubeconfig, tests):
    run_tool("kubectl", "taint", "nodes", "--all", f"{REAL_NODE}:NoSchedule", kubeconfig=kubeconfig)
    with ExistingCluster(kubeconfig) as cluster:
        values = {"image": {"tag": TAG, "pullPolicy": "Never"}, "tolerations": [toleration(REAL_NODE)]}
        Release(cluster).install(values, "--wait", "--timeout=3m")
    return subprocess.run([sys.executable, "-m", "pytest", f"--kubeconfig={kubeconfig}", *tests], cwd=ROOT).returncode


def show_state(kubeconfig):
    logs = ["logs", f"--selector=app.kubernetes.io/name={NAME}", "--prefix", "--tail=200", "--ignore-errors"]
    for command in (["describe", "pods"], logs):
        subprocess.run([find_tool("kubectl"), f"--kubeconfig={kubeconfig}", f"--namespace={NAMESPACE}", *command])


def main(
    tests: Annotated[list[str] | None, typer.Argument(help="Arguments for pytest, after --.")] = None,
    node_image: Annotated[str, typer.Option(help="kind's node image, which sets the Kubernetes version.")] = "",
    rehearse: Annotated[bool, typer.Option(help="Use a local control plane and processes, without kind.")] = False,
):
    try:
        with interruptible(), ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="berth-")))
            kubeconfig = stack.enter_context(stand_in_cluster(folder) if rehearse else kind_cluster(folder, node_image))
            status = 1
            try:
                status = install_and_test(kubeconfig, tests or SCENARIOS)
            finally:
                if status and not rehearse:
                    show_state(kubeconfig)
    except (BinariesUnavailable, ToolError, subprocess.CalledProcessError) as error:
        sys.exit(str(error))
    sys.exit(status)


if __name__ == "__main__":
    typer.run(main)
