"""Finds etcd, the Kubernetes servers and other tools, installing them from conda-forge on first use."""

import fcntl
import os
import shutil
import subprocess
import sys
from pathlib import Path

PROGRAMS = ("etcd", "kube-apiserver", "kube-controller-manager", "kube-scheduler")
INSTALLERS = ("micromamba", "mamba", "conda")
DEFAULT_VERSION = "1.34.3"
# Program: its package in conda-forge.
TOOLS = {
    "actionlint": "actionlint=1.7.12",
    "helm": "kubernetes-helm=4.2.0",
    "kubectl": f"kubernetes-client={DEFAULT_VERSION}",
}
HINTS = dict.fromkeys(["prometheus", "promtool"], "On Debian and Ubuntu: apt-get install prometheus")
HINTS["chromium"] = "On Debian: apt-get install chromium"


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
    packages = [f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd"]
    otherwise = f"set BERTH_CONTROL_PLANE_DIR to a folder that holds {', '.join(PROGRAMS)}"
    return _environment(f"kubernetes-{version}", packages, otherwise)


def find_tool(name):
    """The path of a program: beside a control plane that was named, on PATH, or else from conda-forge."""
    folders = filter(None, [os.environ.get("BERTH_CONTROL_PLANE_DIR"), os.environ.get("PATH")])
    if path := shutil.which(name, path=os.pathsep.join(map(os.path.expanduser, folders))):
        return Path(path).absolute()
    if name not in TOOLS:
        raise BinariesUnavailable(f"{name} is needed, and is not on PATH. {HINTS.get(name, '')}".strip())
    return _environment(TOOLS[name].replace("=", "-"), [TOOLS[name]], f"put {name} on PATH") / name


def _environment(name, packages, otherwise):
    """The bin folder of a conda environment in the user's cache."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "berth"
    prefix = cache / name
    # A conda environment can't be moved into place once complete, so a file written last marks it as whole.
    complete = prefix / "complete"
    if not complete.exists():
        installer = next(filter(None, map(shutil.which, INSTALLERS)), None)
        if installer is None:
            raise BinariesUnavailable(
                f"Install micromamba, mamba or conda, which will fetch {' '.join(packages)} from conda-forge, "
                f"or {otherwise}."
            )
        cache.mkdir(parents=True, exist_ok=True)
        with (cache / "install.lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not complete.exists():
                _install(installer, prefix, packages, otherwise)
                complete.touch()
    return prefix / "bin"


def _install(installer, prefix, packages, otherwise):
    print(f"Installing {' '.join(packages)} from conda-forge into {prefix}", file=sys.stderr)
    shutil.rmtree(prefix, ignore_errors=True)
    command = [installer, "create", "--yes", "--quiet", "--prefix", prefix, "--override-channels", "-c", "conda-forge"]
    done = subprocess.run([*command, *packages], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode != 0:
        raise BinariesUnavailable(
            f"{Path(installer).name} could not install {' '.join(packages)}:\n{done.stdout.strip()}\n"
            f"To use your own, {otherwise}."
        )
