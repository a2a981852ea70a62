"""Finds etcd and the Kubernetes servers, installing them from conda-forge on first use."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
INSTALLERS = ("micromamba", "mamba", "conda")
DEFAULT_VERSION = "1.34.3"


class BinariesUnavailable(Exception):
    """Its message tells the user what to do."""


def find_binaries():
    """The folder that holds all of PROGRAMS."""
    if named := os.environ.get("BERTH_CONTROL_PLANE_DIR"):
        folder = Path(named).expanduser().resolve()
        if missing := [program for program in PROGRAMS if not os.access(folder / program, os.X_OK)]:
            raise BinariesUnavailable(f"BERTH_CONTROL_PLANE_DIR is {folder}, which lacks {', '.join(missing)}.")
        return folder

    version = os.environ.get("BERTH_KUBERNETES_VERSION") or DEFAULT_VERSION
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "berth"
    prefix = cache / f"kubernetes-{version}"
    # A conda environment can't be moved into place once complete, so a file written last marks it as whole.
    complete = prefix / "complete"
    if not complete.exists():
        installer = _find_installer()
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                _install(installer, prefix, version)
                complete.touch()
    return prefix / "bin"


def _find_installer():
    for name in INSTALLERS:
        if path := shutil.which(name):
            return path
    raise BinariesUnavailable(
        "A local control plane is needed. Install micromamba, mamba or conda, which will fetch one from conda-forge, "
        f"or set BERTH_CONTROL_PLANE_DIR to a folder that holds {', '.join(PROGRAMS)}."
    )


def _install(installer, prefix, version):
    print(f"Installing Kubernetes {version} and etcd from conda-forge into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    packages = [f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd"]
    command = [installer, "create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "-c", "conda-forge"]
    done = subprocess.run([*command, *packages], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        raise BinariesUnavailable(
            f"{Path(installer).name} could not install {' '.join(packages)}:\n{done.stdout.strip()}\n"
            f"To use your own, set BERTH_CONTROL_PLANE_DIR to a folder that holds {', '.join(PROGRAMS)}."
        )
