"""Which plugins a profile runs, in what order and with what weights."""

import pytest

from e2e.builders import configuration, profile
from scheduler.config.load import configure, parse_config
from tests.harness import registry
from tests.sample_plugins import only, plugin, with_args, with_plugins

EXTRA = plugin("Extra", filter=lambda *_: (), score=lambda *_: 0)
TAINTS, AFFINITY, FIT = ("TaintToleration", 3), ("NodeAffinity", 2), ("NodeResourcesFit", 1)


def plan(document):
    return parse_config(document, registry(EXTRA)).profiles[0]


def names(*entries):
    return [{"name": each} if isinstance(each, str) else {"name": each[0], "weight": each[1]} for each in entries]


def test_without_a_file_there_is_one_profile_with_kube_scheduler_s_defaults():
    config = configure(None)
    [default] = config.profiles
    assert (default.scheduler_name, config.settings.client_connection.qps) == ("berth", 0)
    assert default.points["score"].items() >= {
        TAINTS, AFFINITY, FIT, ("PodTopologySpread", 2), ("InterPodAffinity", 2),
        ("NodeResourcesBalancedAllocation", 1), ("ImageLocality", 1),
    }  # fmt: skip
    assert list(default.points["filter"]) == [
        "NodeUnschedulable", "NodeName", "TaintToleration", "NodeAffinity", "NodePorts", "NodeResourcesFit",
        "VolumeRestrictions", "NodeVolumeLimits", "VolumeBinding", "VolumeZone",
        "PodTopologySpread", "InterPodAffinity",
    ]  # fmt: skip


SCORES = {
    "multiPoint adds at the end": (
        {"multiPoint": {"enabled": names(("Extra", 5))}},
        [TAINTS, AFFINITY, FIT, ("Extra", 5)],
    ),
    "multiPoint reweighs in place": (
        {"multiPoint": {"enabled": names(("NodeAffinity", 7))}},
        [TAINTS, ("NodeAffinity", 7), FIT],
    ),
    "no weight means one": (
        {"multiPoint": {"enabled": names("TaintToleration")}},
        [("TaintToleration", 1), AFFINITY, FIT],
    ),
    "multiPoint disables": ({"multiPoint": {"disabled": names("NodeAffinity")}}, [TAINTS, FIT]),
    "disabled and enabled moves to the end": (
        {"multiPoint": {"disabled": names("TaintToleration"), "enabled": names(TAINTS)}},
        [AFFINITY, FIT, TAINTS],
    ),
    "a star in multiPoint": ({"multiPoint": only("PrioritySort", "DefaultBinder", "Extra")}, [("Extra", 1)]),
    "a point disables": ({"score": {"disabled": names("TaintToleration")}}, [AFFINITY, FIT]),
    "a point overrides first and adds last": (
        {"score": {"enabled": names("Extra", ("NodeResourcesFit", 9))}},
        [("NodeResourcesFit", 9), TAINTS, AFFINITY, ("Extra", 1)],
    ),
    "a star at a point beats multiPoint": (
        {"multiPoint": {"enabled": names("Extra")}, "score": only(NodeAffinity=4)},
        [("NodeAffinity", 4)],
    ),
    "a point enables what multiPoint disabled": (
        {"multiPoint": {"disabled": names("TaintToleration")}, "score": {"enabled": names(TAINTS)}},
        [AFFINITY, FIT, TAINTS],
    ),
    "another point is no matter": ({"filter": only("Extra")}, [TAINTS, AFFINITY, FIT]),
}


@pytest.mark.parametrize(("plugins", "expected"), SCORES.values(), ids=SCORES)
def test_score_plugins(plugins, expected):
    watched = {"TaintToleration", "NodeAffinity", "NodeResourcesFit", "Extra"}
    assert [each for each in plan(with_plugins(**plugins)).points["score"].items() if each[0] in watched] == expected


def test_each_profile_has_its_own_arguments():
    typed = {"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "InterPodAffinityArgs", "hardPodAffinityWeight": 7}
    document = configuration(profile("one", pluginConfig=[{"name": "InterPodAffinity", "args": typed}]), profile("two"))
    plans = parse_config(document, registry()).profiles
    assert [each.plugins["InterPodAffinity"][1].hard_pod_affinity_weight for each in plans] == [7, 1]


def test_a_kube_scheduler_plugin_that_berth_lacks_may_be_named():
    document = with_args(
        "DynamicResources", {"filterTimeout": "10s"}, multiPoint={"enabled": names("DynamicResources")}
    )
    assert plan(document) == plan(configuration())


def test_settings_without_effect_are_accepted():
    document = configuration(
        profile(percentageOfNodesToScore=5), percentageOfNodesToScore=50, parallelism=4, extenders=[]
    )
    assert plan(document) == plan(configuration())


def test_durations_are_read_as_go_writes_them():
    election = {"leaseDuration": "1m30s", "renewDeadline": "1.5s", "retryPeriod": "500ms"}
    read = parse_config(configuration(leaderElection=election), registry()).settings.leader_election
    assert (read.lease_duration, read.renew_deadline, read.retry_period) == (90, 1.5, 0.5)
