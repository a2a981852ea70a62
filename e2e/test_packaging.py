"""The distribution works when installed as users install it, away from the checkout."""

import site
import subprocess
import sys
import venv
from pathlib import Path

import pytest

from e2e.builders import node, pod
from e2e.schedulers import Berth

ROOT = Path(__file__).parents[1]


def pip(python, *arguments):
    subprocess.run([sys.executable, "-m", "pip", "--python", python, "--quiet", *arguments], check=True)


def wheel(folder):
    pip(sys.executable, "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(_):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.berth_only
@pytest.mark.parametrize("source", [wheel, git_url])
def test_installed_distribution_schedules_a_pod(cluster, run_scheduler, tmp_path, source):
    environment = tmp_path / "environment"
    venv.create(environment)
    pip(environment / "bin/python", "install", "--no-deps", source(tmp_path))
    # This lends the dependencies but not the checkout: the .pth files of a folder that a .pth file names aren't read.
    (packages,) = environment.glob("lib/python*/site-packages")
    (packages / "dependencies.pth").write_text(site.getsitepackages()[0])

    class Installed(Berth):
        def _command(self, *arguments):
            return [environment / "bin/berth", *super()._command(*arguments)[1:]]

    run_scheduler(program=Installed)
    cluster.add(node("a"), pod("first"))
    assert cluster.wait_bound("first") == "a"
