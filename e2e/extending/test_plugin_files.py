import pytest

from e2e import builders as b
from e2e.builders import node, pod

pytestmark = pytest.mark.berth_only

PLUGINS = """\
from scheduler.framework import Arguments, node_filter

class Args(Arguments):
    label: str

@node_filter
def one_team(pod, node, pods, args: Args):
    team = pod.labels[args.label]
    return "node(s) had another team" if any(each.labels[args.label] != team for each in pods) else None
"""


def test_a_function_from_a_file_filters_preempts_and_reports_its_faults(cluster, run_scheduler, tmp_path):
    (path := tmp_path / "teams.py").write_text(PLUGINS)
    profile = b.profile(pluginConfig=[{"name": "OneTeam", "args": {"label": "team"}}])
    run_scheduler(b.configuration(profile, leaderElection={"leaderElect": False}), flags=["--plugin", path])
    cluster.add(node("a"), b.priority_class("teams-high", 10), pod("red", labels={"team": "red"}))
    cluster.wait_running("red")
    cluster.add(pod("teamless"), pod("blue", labels={"team": "blue"}))
    cluster.wait_pending("teamless", f"{path}:8: KeyError: 'team' (on node a)", reason="SchedulerError")
    cluster.wait_pending("blue", "1 node(s) had another team")
    cluster.add(pod("urgent", labels={"team": "blue"}, priorityClassName="teams-high"))
    cluster.wait_gone("red")
    assert cluster.wait_placed(2) == {"urgent": "a", "blue": "a"}
