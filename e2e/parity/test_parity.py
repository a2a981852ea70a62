"""A short run of the comparison, proof that it can fail, and the rare situations in which it once did."""

import os
from collections import Counter
from importlib.metadata import distribution

import pytest

from e2e.builders import (
    ZONE,
    configuration,
    container,
    node,
    pod,
    pod_affinity,
    pod_term,
)
from e2e.parity.case import RACK, Case
from e2e.parity.profiles import SCORES, SETTINGS
from e2e.parity.run import case_differences, differences
from e2e.parity.stage import open_stage

# Older versions of kube-scheduler score and word some things differently.
pytestmark = [pytest.mark.berth_only, pytest.mark.kubernetes("1.34")]

WEB = {"app": "web"}
WRONG_PLUGINS = """
from plugins import node_resources_fit, taint_toleration

class NodeResourcesFit(node_resources_fit.NodeResourcesFit):
    def score(self, pod, nodes):
        scores = super().score(pod, nodes)
        return scores + (scores < 100)

class TaintToleration(taint_toleration.TaintToleration):
    def filter(self, pod, nodes):
        return super().filter(pod._replace(tolerations=()), nodes)
"""


@pytest.fixture(scope="module")
def stage(binaries):
    with open_stage() as opened:
        yield opened


def test_random_decisions_agree(stage):
    coverage = Counter()
    assert not "\n".join(map(str, differences(stage, range(8), coverage)))
    subjects = ["unschedulable", "one node fits", *(f"scores vary: {plugin}" for plugin in SCORES)]
    assert [subject for subject in subjects if not coverage[subject]] == []


def test_wrong_plugins_are_caught(stage, tmp_path, monkeypatch):
    # A distribution hides any namesake that comes later on the path.
    entry_points = distribution("berth-scheduler").read_text("entry_points.txt")
    for module in ("plugins.node_resources_fit", "plugins.taint_toleration"):
        entry_points = entry_points.replace(module, "wrong_plugins")
    (tmp_path / "berth_scheduler-0.dist-info").mkdir()
    (tmp_path / "berth_scheduler-0.dist-info/METADATA").write_text("Name: berth-scheduler\nVersion: 0\n")
    (tmp_path / "berth_scheduler-0.dist-info/entry_points.txt").write_text(entry_points)
    (tmp_path / "wrong_plugins.py").write_text(WRONG_PLUGINS)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    subjects, expected = set(), {"feasible nodes", "reasons", "NodeResourcesFit scores"}
    for seed in range(5):
        for difference in differences(stage, [seed], Counter()):
            assert f"--seed {seed} " in str(difference)
            subjects.update(finding.partition(":")[0] for finding in difference.findings)
        if subjects >= expected:
            break
    assert subjects >= expected


def pod_level_requests():
    nodes = [node("small"), node("large", cpu="64")]
    return nodes, [], [], pod("new", namespace="red", pod_requests={"cpu": "3"})


def group_whose_first_member_has_no_zone():
    nodes = [node("a", labels={RACK: "r1"}), node("b", labels={RACK: "r1", ZONE: "east"})]
    together = pod_affinity(pod_term(WEB, RACK), pod_term(WEB, ZONE))
    first = pod("first", namespace="red", labels=WEB, node="a")
    return nodes, [first], [], pod("new", namespace="red", labels=WEB, affinity=together)


def service_and_replication_controller_that_disagree():
    named, other = {"name": "owner", "namespace": "red"}, {"app": "other"}
    template = {"metadata": {"labels": other}, "spec": {"containers": [container()]}}
    objects = [
        {"kind": "Service", "metadata": named, "spec": {"clusterIP": "None", "selector": WEB}},
        {"kind": "ReplicationController", "metadata": named, "spec": {"template": template}},
    ]
    new = pod("new", namespace="red", labels=WEB)
    new["metadata"]["ownerReferences"] = [
        {"apiVersion": "v1", "kind": "ReplicationController", "name": "owner", "uid": "1", "controller": True}
    ]
    return [node("a"), node("b")], [pod("sibling", namespace="red", labels=other, node="a")], objects, new


def test_rare_situations_agree(stage):
    config = configuration(**SETTINGS)
    found = {}
    with stage.schedulers(config):
        for situation in (
            pod_level_requests,
            group_whose_first_member_has_no_zone,
            service_and_replication_controller_that_disagree,
        ):
            nodes, residents, objects, new = situation()
            case = Case(seed=0, namespaces=[], nodes=nodes, residents=residents, pending=[new], objects=objects)
            for _, findings in case_differences(stage, case, Counter()):
                found[situation.__name__] = findings
    assert not found
