"""The chart, through helm. `python -m e2e.install.chart` writes the plain manifest."""

import os
import subprocess
import tempfile
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import yaml

from e2e import builders
from e2e.binaries import find_tool
from e2e.waiting import wait_until

ROOT = Path(__file__).parents[2]
CHART = ROOT / "deploy" / "chart"
MANIFEST = ROOT / "deploy" / "berth.yaml"
NAME, NAMESPACE = "berth", "berth-system"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}


class ToolError(Exception):
    """Its message is what the tool wrote to standard error."""


def run_tool(name, *arguments, kubeconfig=os.devnull, stdin=""):
    """The tool's output. It sees only the kubeconfig that is named, and none of the user's settings for helm."""
    command = [find_tool(name), *map(str, arguments)]
    with tempfile.TemporaryDirectory() as home:
        environment = {"PATH": os.environ["PATH"], "HOME": home, "KUBECONFIG": str(kubeconfig)}
        done = subprocess.run(command, input=stdin, capture_output=True, text=True, env=environment)
    if done.returncode != 0:
        raise ToolError(done.stderr + done.stdout)
    return done.stdout


def _helm(*arguments, values, name, **options):
    flags = ["--namespace", NAMESPACE, "--values", "-"]
    return run_tool("helm", *arguments, name, CHART, *flags, stdin=yaml.safe_dump(values or {}), **options)


def _template(values=None, *flags, name=NAME):
    return _helm("template", "--kube-version=1.34.0", *flags, values=values, name=name)


def render(values=None, *flags, name=NAME):
    """The objects, by "Kind/name"."""
    items = filter(None, yaml.safe_load_all(_template(values, *flags, name=name)))
    return {f"{item['kind']}/{item['metadata']['name']}": item for item in items}


def manifest():
    namespace = builders.namespace(NAMESPACE, labels=RESTRICTED)
    # Versions of helm differ in their blank lines.
    lines = [line for line in _template().splitlines() if line and not line.startswith("# Source:")]
    header = "# Rendered from deploy/chart by `make manifest`. Change the chart, not this file.\n"
    return header + yaml.safe_dump(namespace) + "\n".join(lines) + "\n"


class Release:
    """A release of the chart on a control plane, installed or not."""

    def __init__(self, plane, name=NAME):
        self.plane = plane
        self.name = name
        self.api = plane.api.within(NAMESPACE)

    def install(self, values=None, *flags):
        """Or upgrades. It doesn't wait for the pods."""
        self.api.ensure(builders.namespace(NAMESPACE, labels=RESTRICTED))
        _helm("upgrade", "--install", *flags, values=values, name=self.name, kubeconfig=self.plane.kubeconfig)
        return self

    def helm(self, command, *arguments):
        flags = ["--namespace", NAMESPACE]
        return run_tool("helm", command, self.name, *arguments, *flags, kubeconfig=self.plane.kubeconfig)

    def token(self):
        path = self.api.path("ServiceAccount", self.name, "token")
        return self.api.request("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"]

    @cached_property
    def kubeconfig(self):
        """The service account's."""
        return self.plane.write_kubeconfig(f"account-{self.name}", token=self.token())

    def configuration(self, config):
        """A configuration as the chart hands it to Berth. One that the chart refuses is left for Berth to judge."""
        with suppress(ToolError):
            files = render({"config": config}, name=self.name)[f"ConfigMap/{self.name}"]["data"]
            return yaml.safe_load(files["config.yaml"])
        return config

    def pods(self):
        return self.api.list("Pod", labels=f"app.kubernetes.io/instance={self.name}")

    def wait_rolled_out(self, timeout=90):
        """Returns the pods, once they are all new and ready, and the old ones are gone."""

        def is_done(state):
            deployment, pods = state
            status, wanted = deployment["status"], deployment["spec"]["replicas"]
            counts = {status.get("updatedReplicas", 0), status.get("readyReplicas", 0), len(pods)}
            return status.get("observedGeneration") == deployment["metadata"]["generation"] and counts == {wanted}

        return wait_until(
            lambda: (self.api.get("Deployment", self.name), self.pods()),
            is_done,
            what=f"{self.name} to roll out",
            timeout=timeout,
            show=lambda state: yaml.safe_dump([state[0]["status"], *(pod["status"] for pod in state[1])]),
        )[1]

    def wait_leader(self, timeout=30):
        """The identity of the Lease's holder."""

        def holder():
            return (self.api.get("Lease", self.name) or {}).get("spec", {}).get("holderIdentity")

        return wait_until(holder, what=f"{self.name} to have a leader", timeout=timeout)


if __name__ == "__main__":
    MANIFEST.write_text(manifest())
