"""A mistake is refused with the path to its field, the cause and, for a name, the nearest valid one."""

from importlib.metadata import EntryPoint

import pytest

from e2e.builders import configuration, expression, node_affinity, node_term, profile, spread
from scheduler.config import registry as registry_module
from scheduler.config.documents import InputError
from scheduler.config.load import parse_config
from scheduler.framework import FilterPlugin
from tests.harness import registry
from tests.sample_plugins import only, plugin, with_args, with_plugins

ARGS = "profiles[0].pluginConfig[0].args"
POINTS = "profiles[0].plugins"


def strategy(**fields):
    return with_args("NodeResourcesFit", {"scoringStrategy": fields})


def listed(*constraints):
    return with_args("PodTopologySpread", {"defaultingType": "List", "defaultConstraints": list(constraints)})


MISTAKES = [
    (configuration() | {"profile": []}, "profile", "did you mean 'profiles'?"),
    (configuration({"schedulername": "x"}), "profiles[0].schedulername", "did you mean 'schedulerName'?"),
    (configuration(profile("berth ")), "profiles[0].schedulerName", "'berth ' is not a name"),
    (configuration(profile("b" * 64)), "profiles[0].schedulerName", "is not a name"),
    (with_plugins(multipoint={}), f"{POINTS}.multipoint", "did you mean 'multiPoint'?"),
    (
        with_plugins(score=only("NodeResourceFit")),
        f"{POINTS}.score.enabled[0].name",
        "did you mean 'NodeResourcesFit'?",
    ),
    (with_plugins(filter={"disabled": [{"name": "NodePort"}]}), f"{POINTS}.filter.disabled[0].name", "'NodePorts'?"),
    (with_plugins(filter={"enabled": [{"name": "*"}]}), f"{POINTS}.filter.enabled[0].name", "unknown plugin '*'"),
    (with_plugins(filter={"enabled": ["NodePorts"]}), f"{POINTS}.filter.enabled[0]", "should be a mapping"),
    (with_plugins(score=only("NodePorts")), f"{POINTS}.score.enabled[0].name", "not a score plugin"),
    (with_plugins(queueSort=only("Coscheduling")), f"{POINTS}.queueSort.enabled[0].name", "leave PrioritySort enabled"),
    (with_plugins(permit=only("Coscheduling")), f"{POINTS}.permit.enabled[0].name", "only under multiPoint.enabled"),
    (with_plugins(filter=only("NodePorts", "NodePorts")), f"{POINTS}.filter.enabled[1].name", "listed twice"),
    (with_plugins(score=only(ImageLocality=-1)), f"{POINTS}.score.enabled[0].weight", "greater than or equal to 0"),
    (with_plugins(bind=only()), f"{POINTS}.bind", "DefaultBinder"),
    (with_plugins(queueSort=only()), f"{POINTS}.queueSort", "has none"),
    (with_plugins(queueSort=only("PrioritySort", "ByName")), f"{POINTS}.queueSort", "has PrioritySort, ByName"),
    (
        configuration(profile("a"), profile("b", plugins={"queueSort": only("ByName")})),
        "profiles[1].plugins.queueSort",
        "alike",
    ),
    (configuration(profile(), profile()), "profiles[1].schedulerName", "another profile"),
    (configuration() | {"profiles": profile()}, "profiles", "should be a list"),
    (with_args("InterpodAffinity", {}), "profiles[0].pluginConfig[0].name", "did you mean 'InterPodAffinity'?"),
    (
        with_args("NodeResourcesFit", {"scoringStratgy": {}}),
        f"{ARGS}.scoringStratgy",
        "did you mean 'scoringStrategy'?",
    ),
    (strategy(type="MostAllocate"), f"{ARGS}.scoringStrategy.type", "did you mean 'MostAllocated'?"),
    (strategy(type="RequestedToCapacityRatio"), f"{ARGS}.scoringStrategy", "needs requestedToCapacityRatio.shape"),
    (strategy(resources=[{"name": "cpu", "weight": 101}]), f"{ARGS}.scoringStrategy.resources[0].weight", "100"),
    (with_args("PodTopologySpread", {"defaultConstraints": [spread(None)]}), ARGS, "needs defaultingType: List"),
    (listed(spread({"app": "web"})), ARGS, "no labelSelector"),
    (listed(spread(None, "my zone")), ARGS, "'my zone' is not a name"),
    (with_args("NodeResourcesFit", {"ignoredResources": ["a/b/c"]}), f"{ARGS}.ignoredResources[0]", "is not a name"),
    (
        with_args(
            "NodeAffinity", {"addedAffinity": node_affinity(node_term(expression("k=v", "Exists")))["nodeAffinity"]}
        ),
        f"{ARGS}.addedAffinity",
        "'k=v' is not a name",
    ),
    (
        strategy(requestedToCapacityRatio={"shape": [{"utilization": 0, "score": 0}]}),
        f"{ARGS}.scoringStrategy",
        "needs type: RequestedToCapacityRatio",
    ),
    (listed(spread(None), spread(None)), ARGS, "the same topologyKey"),
    (
        with_args(
            "NodeAffinity", {"addedAffinity": node_affinity(node_term(expression("k", "Gt", "x")))["nodeAffinity"]}
        ),
        f"{ARGS}.addedAffinity",
        "'k' Gt can't take ['x']",
    ),
    (configuration(extenders=[{"urlPrefix": "http://extender.example"}]), "extenders", "not supported"),
    (configuration(apiVersion="kubescheduler.config.k8s.io/v1beta3"), "apiVersion", "'kubescheduler.config.k8s.io/v1'"),
    ({"kind": "KubeSchedulerConfiguration"}, "apiVersion", "is required"),
    ({"apiVersion": "v1", "kind": "ConfigMap", "data": {}}, "kind", "not 'ConfigMap'"),
    (configuration(podInitialBackoffSeconds=11), "podMaxBackoffSeconds", "at least podInitialBackoffSeconds"),
    (configuration(clientConnection={"qps": "fast"}), "clientConnection.qps", "number"),
    (configuration(leaderElection={"leaseDuration": 15}), "leaderElection.leaseDuration", "such as 15s"),
    (configuration(leaderElection={"renewDeadline": "15s"}), "leaderElection", "shorter than leaseDuration"),
    (configuration(leaderElection={"resourceName": "kube-scheduler"}), "leaderElection.resourceName", "own scheduler"),
]


@pytest.mark.parametrize(("document", "path", "cause"), MISTAKES, ids=[path for _, path, _ in MISTAKES])
def test_a_mistake_names_its_field(document, path, cause):
    with pytest.raises(InputError) as caught:
        parse_config(document, registry(plugin("ByName", sort_key=lambda pod: (pod.name,))))
    [line] = str(caught.value).splitlines()
    assert line.startswith(f"{path}: ")
    assert cause in line


def test_a_field_s_name_cannot_write_to_the_terminal():
    with pytest.raises(InputError) as caught:
        parse_config(configuration() | {"\x1b[2Jbad\nname": 1}, registry())
    assert str(caught.value).isprintable()


class Unfinished(FilterPlugin):
    pass


@pytest.mark.parametrize(
    ("target", "cause"),
    [
        ("no_such_module:Broken", "can't be loaded: ModuleNotFoundError"),
        ("json:loads", "is not a subclass"),
        (f"{__name__}:Unfinished", "doesn't define filter"),
    ],
)
def test_a_broken_installed_plugin_harms_only_the_profiles_that_name_it(monkeypatch, target, cause):
    installed = registry_module.entry_points(group="berth.plugins")
    broken = EntryPoint("Broken", target, "berth.plugins")
    monkeypatch.setattr(registry_module, "entry_points", lambda group: [*installed, broken])
    plugins = registry_module.InstalledPlugins()
    assert parse_config(configuration(), plugins).profiles
    with pytest.raises(InputError, match=f"plugin Broken .*{cause}"):
        parse_config(with_plugins(multiPoint={"enabled": [{"name": "Broken"}]}), plugins)
