"""The code of docs/plugins.md, as a reader would save and run it, and the examples beside it."""

import json
import re
import runpy
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from scheduler import framework
from scheduler.testing import judge, node, pod, schedule

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLES = DOCS / "examples" / "plugins"
GUIDE = (DOCS / "plugins.md").read_text()
FILES = dict(re.findall(r"```(?:python|yaml)\n# (\S+)\n(.*?)```", GUIDE, re.DOTALL))


@pytest.fixture(autouse=True)
def saved(berth):
    for name, text in FILES.items():
        Path(name).write_text(text)


def save(name, *objects):
    Path(name).write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))


def test_every_block_of_python_is_a_file_and_the_example_is_the_shipped_one():
    assert GUIDE.count("```python") == sum(name.endswith(".py") for name in FILES)
    assert FILES["cheapest.py"] == (EXAMPLES / "cheapest.py").read_text()


def test_the_table_of_extension_points_is_complete_and_true():
    rows = dict(re.findall(r"^\| `(\w+Plugin)` \| `(?:async )?(\w+)", GUIDE, re.MULTILINE))
    assert rows.keys() == {name for name in framework.__all__ if re.fullmatch(r"\w+Plugin", name)}
    assert all(method in vars(getattr(framework, base)) for base, method in rows.items())


@pytest.mark.parametrize("command", re.findall(r"^berth ((?:config|simulate) .*)", GUIDE, re.MULTILINE))
def test_the_commands_work(berth, command):
    save("cluster.yaml", node("a"))
    save("worker.yaml", pod("p"))
    result = berth(*command.split())
    assert (result.exit_code, result.stderr) == (0, "")
    if "show" in command:
        assert all(text in result.stdout for text in ("PreferCheap=5", "maxPods: 10", "defaultPrice: 1"))


@pytest.mark.parametrize(("file", "name"), [("fair_share.py", "fair_share"), ("fair_share_arrays.py", "FairShare")])
def test_the_guides_tests_pass_for_both_forms(monkeypatch, file, name):
    module = type(sys)("fair_share")
    module.fair_share = runpy.run_path(file)[name]
    monkeypatch.setitem(sys.modules, "fair_share", module)
    first, second = (test for name, test in runpy.run_path("test_fair_share.py").items() if name.startswith("test_"))
    first()
    second()


@pytest.mark.parametrize("file", ["fair_share.py", "fair_share_arrays.py"])
def test_simulate_and_explain_obey_a_file(berth, file):
    save("cluster.json", node("a"), pod("one", on="a"), pod("two", on="a"), pod("third"))
    assert berth("simulate", "-f", "cluster.json").exit_code == 0
    simulated = berth("simulate", "-f", "cluster.json", "--plugin", file, "-o", "json")
    assert simulated.exit_code == 1
    assert "1 node(s) had enough pods" in json.loads(simulated.stdout)["runs"][0]["pending"][0]["message"]
    explained = json.loads(berth("explain", "third", "--from", "cluster.json", "--plugin", file, "-o", "json").stdout)
    assert [reason["plugin"] for reason in explained["nearestMisses"][0]["reasons"]] == ["FairShare"]
    assert {each["action"] for each in explained["suggestions"]} == {"delete", "create"}


def test_explain_shows_a_functions_weighted_score(berth):
    types = {"intel": "m7i.xlarge", "arm": "m7g.xlarge"}
    save("cluster.json", pod("p"), *(node(n, labels={"node.kubernetes.io/instance-type": t}) for n, t in types.items()))
    flags = "--config scheduler.yaml --plugin fair_share.py --plugin cheapest.py -o json"
    explained = json.loads(berth("explain", "p", "--from", "cluster.json", *flags.split()).stdout)
    assert explained["node"] == "arm"
    assert [each["scores"]["PreferCheap"] for each in explained["bestNodes"]] == [500, 0]


def test_a_plugin_reads_a_custom_resource():
    freeze = {"apiVersion": "example.com/v1", "kind": "Freeze", "spec": {"reason": "the sale is on"}}
    objects = freeze | {"metadata": {"name": "scheduling", "namespace": "shop"}}, node("a")
    result = schedule(runpy.run_path("freeze.py")["HonourFreeze"], *objects, pod("p", namespace="shop"), pod("q"))
    assert (result.placed, result.pending) == ({"q": "a"}, {"shop/p": "the sale is on"})


def test_the_maintenance_example():
    plugin = runpy.run_path(str(EXAMPLES / "maintenance.py"))["finish_before_maintenance"]
    times = {f"in-{hours}": (datetime.now(UTC) + timedelta(hours=hours)).isoformat() for hours in (2, 9)}
    times |= {"typo": "tonight", "no-zone": "2999-01-01T00:00:00"}
    nodes = [node("never"), *(node(name, annotations={"example.com/maintenance-at": at}) for name, at in times.items())]
    long = pod("long", annotations={"example.com/runs-for-minutes": "180"})
    assert judge(plugin, pod("p"), *nodes).rejected.keys() == {"typo", "no-zone"}
    assert judge(plugin, long, *nodes).rejected.keys() == {"typo", "no-zone", "in-2"}
    assert len(judge(plugin, pod("p"), *nodes, args={"defaultMinutes": 600}).rejected) == 4
