"""The `berth` command, run in the process of the tests."""

import json
from itertools import count
from types import SimpleNamespace

from typer.testing import CliRunner

from scheduler.cli.main import app


class Berth:
    """An argument that is a list or a dict is written to a file first."""

    def __init__(self, folder):
        self._folder = folder
        self._numbers = count(1)

    def file(self, content):
        path = self._folder / f"file-{next(self._numbers)}.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return str(path)

    def __call__(self, *arguments, charset="utf-8", **options):
        words = [self.file(each) if isinstance(each, list | dict | bytes) else str(each) for each in arguments]
        return CliRunner(charset).invoke(app, words, catch_exceptions=False, **options)

    def json(self, *arguments):
        result = self(*arguments, "-o", "json")
        assert result.exit_code in (0, 1), result.stderr
        return json.loads(result.stdout)

    def simulate(self, objects, *arguments):
        outcome = self.json("simulate", "-f", objects, *arguments)
        run = outcome["runs"][0]
        return SimpleNamespace(
            **run,
            notes=" ".join(outcome["notes"]),
            nodes_of={_short(each["pod"]): each["node"] for each in run["placed"]},
            why={_short(each["pod"]): each["message"] for each in run["pending"]},
            requested={each["resource"]: each["requested"] for each in run["utilisation"]},
        )

    def explain(self, name, objects, *arguments):
        return self.json("explain", name, "--from", objects, *arguments)

    def refusal(self, *arguments):
        result = self(*arguments)
        assert (result.exit_code, result.stdout) == (2, "")
        return result.stderr


def _short(key):
    return key.removeprefix("default/")
