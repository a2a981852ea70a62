"""Runs the installed command."""

import json
import os
import subprocess
import sys
from pathlib import Path


def berth(*arguments):
    command = [Path(sys.executable).with_name("berth"), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | {"KUBECONFIG": os.devnull})


def answer(*arguments):
    result = berth(*arguments, "-o", "json")
    assert result.returncode in (0, 1) and result.stdout, result.stderr
    return json.loads(result.stdout)


def saved(path, objects):
    path.write_text(json.dumps(objects))
    return path
