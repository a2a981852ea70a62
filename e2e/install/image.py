"""Builds the image with buildah, and starts it as the chart's pod would, against a local control plane.

buildah takes its isolation and storage from BUILDAH_ISOLATION and STORAGE_DRIVER, so no container engine is needed.
"""

import json
import shutil
import subprocess
import sys
from contextlib import ExitStack
from typing import Annotated

import typer

from e2e import builders
from e2e.binaries import BinariesUnavailable, find_tool
from e2e.cluster import Cluster
from e2e.control_plane import ControlPlane
from e2e.install.chart import NAME, ROOT, Release
from e2e.install.kubelet import Replica
from e2e.process import LOOPBACK, interruptible
from e2e.simulator import NodeSimulator

# buildah can't mount through the link /var/run.
ACCOUNT = "/run/secrets/kubernetes.io/serviceaccount"


def buildah(*arguments):
    return subprocess.run([find_tool("buildah"), *arguments], check=True, stdout=subprocess.PIPE, text=True).stdout


class ContainedReplica(Replica):
    """It has no kubeconfig, only what a pod is given."""

    def __init__(self, plane, pod, *, container, entrypoint):
        self._inside = [container, *entrypoint]
        super().__init__(plane, pod)

    def _command(self, config, kubeconfig, debug):
        account = self.plane.folder / "account"
        account.mkdir()
        (account / "token").write_text(Release(self.plane).token())
        shutil.copyfile(self.plane.certificate, account / "ca.crt")
        mounts = self._mounts() | {ACCOUNT: account}
        return [
            *(find_tool("buildah"), "run", "--network=host"),
            *(f"--volume={outside}:{inside}:ro" for inside, outside in mounts.items()),
            f"--env=KUBERNETES_SERVICE_HOST={LOOPBACK}",
            f"--env=KUBERNETES_SERVICE_PORT={self.plane.server.rpartition(':')[2]}",
            "--",
            *self._inside,
            *self._arguments({}),
        ]


def check(image):
    settings = json.loads(buildah("inspect", "--type=image", image))["OCIv1"]["config"]
    assert int(settings["User"].partition(":")[0]) > 0, "runAsNonRoot needs a numeric user other than root"
    with ExitStack() as stack:
        container = buildah("from", "--pull-never", image).strip()
        stack.callback(buildah, "rm", container)
        plane = stack.enter_context(ControlPlane())
        release = Release(plane).install()
        pod = release.api.get("Deployment", NAME)["spec"]["template"]
        stack.enter_context(ContainedReplica(plane, pod, container=container, entrypoint=settings["Entrypoint"]))
        cluster = Cluster(plane.api, NodeSimulator(plane.api), namespace="default")
        cluster.add(builders.node("a"), builders.pod("web"), wait=False)
        node = cluster.wait_bound("web")
        print(f"{image}, as user {settings['User']}, took the Lease and bound a pod to node {node}.")


def main(
    tag: str = f"{NAME}:local",
    base_image: Annotated[str, typer.Option(help="In place of the Dockerfile's BASE_IMAGE.")] = "",
):
    try:
        with interruptible():
            base = [f"--build-arg=BASE_IMAGE={base_image}"] if base_image else []
            subprocess.run([find_tool("buildah"), "build", f"--tag={tag}", *base, ROOT], check=True)
            check(tag)
    except (BinariesUnavailable, subprocess.CalledProcessError) as error:
        sys.exit(str(error))


if __name__ == "__main__":
    typer.run(main)
