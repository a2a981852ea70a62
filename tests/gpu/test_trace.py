"""The measure's own parts, on a made-up trace."""

import pytest

from e2e.bench import idle_gpus, trace
from e2e.bench.trace import Amounts

NODES = "sn,cpu_milli,memory_mib,gpu,model\na,8000,1024,2,X\nb,4000,1024,0,\n"
PODS = "name,cpu_milli,memory_mib,num_gpu,gpu_milli\np,6000,10,1,500\nq,1000,10,0,0\nr,3000,10,1,1000\ns,1,1,1,1\n"
A, B = "node-00000", "node-00001"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / trace.NODE_LIST).write_text(NODES)
    (tmp_path / trace.POD_LISTS["default"]).write_text(PODS)
    return tmp_path


def offered(folder):
    nodes = trace.read_nodes(folder)
    return nodes, trace.filling(nodes, trace.read_pods(folder, "default"))


def test_pods_are_offered_until_they_ask_for_every_gpu(folder):
    assert offered(folder)[1] == [Amounts(6000, 10, 1), Amounts(1000, 10, 0), Amounts(3000, 10, 1)]


def test_idle_gpus_are_counted(folder):
    assert idle_gpus.count_idle(*offered(folder), [A, B, None]) == 1


@pytest.mark.parametrize(("homes", "fault"), [([A, B, A], "00002 overcommits"), ([None, B, A], "room at its turn")])
def test_an_invalid_run_is_not_counted(folder, homes, fault):
    with pytest.raises(ValueError, match=fault):
        idle_gpus.count_idle(*offered(folder), homes)


def test_the_benchmark_excuses_only_pods_without_room(folder):
    homes = {idle_gpus.pod_name(index): home for index, home in enumerate([A, B, None, None])}
    assert trace.workloads(folder)["trace"].left_without_room(homes) == {idle_gpus.pod_name(2)}


def test_a_missing_folder_is_skipped(folder, capsys):
    assert trace.why_skipped(folder) is None
    idle_gpus.main(folder / "missing")
    assert "Skipped the trace" in capsys.readouterr().out


def test_a_spreadsheets_copy_reads_the_same(folder):
    clean = trace.read_nodes(folder)
    (folder / trace.NODE_LIST).write_text(NODES + "\n", encoding="utf-8-sig", newline="\r\n")
    assert trace.read_nodes(folder) == clean


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NODES.replace("4000", "four"), r"all_node.csv:3: cpu_milli must be a whole number, and is 'four'"),
        (NODES.replace("gpu", "cards"), r"all_node.csv:2: gpu .* missing"),
        ("", "has no rows"),
        (None, "all_node.csv: No such file"),
    ],
)
def test_a_bad_file_is_named(folder, text, message):
    path = folder / trace.NODE_LIST
    path.unlink() if text is None else path.write_text(text)
    with pytest.raises(SystemExit, match=message):
        trace.read_nodes(folder)
