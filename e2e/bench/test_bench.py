"""The benchmark's own instruments."""

import json
import re
import time
from xml.etree import ElementTree

import pytest

from e2e.api import Api
from e2e.bench import chart, realism
from e2e.bench.race import distant, race
from e2e.bench.snapshots import create, create_all, snapshot_of
from e2e.bench.workloads import WORKLOADS
from e2e.control_plane import ControlPlane


@pytest.fixture(scope="module")
def plane(binaries):
    with ControlPlane() as plane:
        yield plane


def test_a_cloned_pod_equals_one_that_was_created(plane):
    workload = WORKLOADS["memory"].scaled(nodes=2)
    first, second, *_ = workload.running_pods()

    def served():
        pod = plane.api.get("Pod", second["metadata"]["name"])
        del pod["metadata"]["resourceVersion"]
        # The times and the token volume's name are the original's.
        return pod["metadata"].pop("uid"), re.sub(r"\d{4}-[\d-]+T[\d:]+Z|kube-api-access-\w+", "", json.dumps(pod))

    create_all(plane, [first, second], workload)
    uid, cloned = served()
    plane.api.delete("Pod", second["metadata"]["name"], gracePeriodSeconds=0)
    create(plane.api, second, workload)
    assert cloned == served()[1]
    assert realism.address(second["metadata"]["name"]) in cloned
    assert uid != plane.api.get("Pod", first["metadata"]["name"])["metadata"]["uid"]


def test_the_delay_line_holds_a_call_both_ways(plane):
    api = Api(distant(plane, 100))
    api.get("Namespace", "default")
    start = time.monotonic()
    assert api.get("Namespace", "default")["kind"] == "Namespace"
    assert time.monotonic() - start > 0.095
    api.close()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "figure"),
    [("unschedulable", "p99_wait_millis"), ("mixed", "pods_per_second"), ("decision", "decision_cpu_millis")],
)
def test_a_tiny_race_is_measured_and_valid(binaries, tmp_path, name, figure):
    workload = WORKLOADS[name].scaled(nodes=30)
    result = race("berth", workload, snapshot_of(workload, tmp_path))
    assert result.violations == []
    assert getattr(result, figure) > 0


def results(path, figures, *, violations=()):
    about = {"workload": "basic", "nodes": 50, "running": 0, "pending": 50, "objects": "realistic", "round": 1}
    about |= {"compared": ["pods_per_second", "last_bind_seconds"], "violations": violations}
    runs = [
        about | {"contender": name, "pods_per_second": rate, "last_bind_seconds": seconds}
        for name, (rate, seconds) in figures.items()
    ]
    path.write_text(json.dumps(runs))
    return path


def test_ratios_are_taken_within_a_round_and_more_is_better(tmp_path, capsys):
    paired = results(tmp_path / "a.json", {"berth": (600, 4), "kube-scheduler": (200, 2)})
    alone = results(tmp_path / "b.json", {"kube-scheduler": (100, 8)})
    chart.main([paired, alone], tmp_path / "chart.svg")
    assert [row.split(" | ")[-2] for row in capsys.readouterr().out.splitlines()[2:]] == ["3.00", "0.50"]
    assert {"3.0", "0.50"} <= set(ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())


def test_an_invalid_run_is_not_charted(tmp_path):
    with pytest.raises(SystemExit, match=r"a\.json: berth's placements in basic were invalid"):
        chart.read([results(tmp_path / "a.json", {"berth": (600, 4)}, violations=["overcommitted"])])
