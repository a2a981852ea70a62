"""Random profiles: plugins' arguments, weights and order, and plugins turned off."""

from e2e.builders import configuration, expression, node_affinity, node_term, profile
from e2e.parity.case import PROFILE_NAMES
from e2e.parity.dice import Dice
from e2e.parity.generators.containers import GPU, OFFERS
from e2e.parity.generators.node_affinity import preferences, term
from e2e.parity.generators.spread import constraints

BOTH = ("TaintToleration", "NodeAffinity", "NodeResourcesFit", "PodTopologySpread", "InterPodAffinity")
# NodePorts stays on, or a refused bind could make kube-scheduler free a port that is in use (a listed difference).
FILTERS = ("NodeUnschedulable", "NodeName", *BOTH)
SCORES = ("NodeResourcesBalancedAllocation", "ImageLocality", *BOTH)
SETTINGS = {
    "leaderElection": {"leaderElect": False},
    # A pod whose bind was refused must not be tried again while the next one is judged.
    "podInitialBackoffSeconds": 3600,
    "podMaxBackoffSeconds": 3600,
}
# No controller binds claims here, so a pod whose claims need no write would wait in PreBind.
NO_WAIT = {"name": "VolumeBinding", "args": {"bindTimeoutSeconds": 0}}


def generate_configuration(seed):
    dice = Dice(f"{seed} profiles")
    plain, varied = PROFILE_NAMES[:4], PROFILE_NAMES[4:]
    return configuration(
        *(profile(name, pluginConfig=[NO_WAIT]) for name in plain),
        *(profile(name, plugins=_plugins(dice), pluginConfig=[*_plugin_config(dice), NO_WAIT]) for name in varied),
        **SETTINGS,
    )


def _plugins(dice):
    def plugin_set(names):
        enabled = [{"name": name} | dice.fields(0.8, weight=dice.randint(0, 9)) for name in dice.some(names, 1, 3)]
        disabled = [{"name": name} for name in dice.some(names, 1, 2)]
        return dice.fields(0.6, enabled=enabled, disabled=disabled)

    plugins = dice.fields(
        0.4,
        multiPoint=plugin_set(dict.fromkeys(FILTERS + SCORES)),
        filter=plugin_set(FILTERS),
        score=plugin_set(SCORES),
    )
    # kube-scheduler's plugins fail at Filter and Score without their PreFilter and PreScore (a listed difference).
    gone = plugins.get("multiPoint", {}).get("disabled", [])
    for point in filter(plugins.__contains__, ("filter", "score")):
        enabled = [each for each in plugins[point].get("enabled", []) if {"name": each["name"]} not in gone]
        plugins[point]["enabled"] = enabled
        if enabled and dice.chance(0.2):
            plugins[point]["disabled"] = [{"name": "*"}]
            if point == "filter":
                enabled.append({"name": "NodePorts"})
    return plugins


def _plugin_config(dice):
    arguments = dice.fields(
        0.5,
        NodeResourcesFit=_fit(dice),
        NodeResourcesBalancedAllocation={"resources": [{"name": name, "weight": 1} for name in dice.some(OFFERS, 1)]},
        NodeAffinity={"addedAffinity": _added_affinity(dice)},
        PodTopologySpread={"defaultingType": "List"} | dice.fields(0.9, defaultConstraints=constraints(dice)),
        InterPodAffinity=dice.fields(
            0.7, hardPodAffinityWeight=dice.pick(0, 1, 30, 100), ignorePreferredTermsOfExistingPods=dice.chance(0.5)
        ),
    )
    return [{"name": name, "args": args} for name, args in arguments.items()]


def _fit(dice):
    resources = [{"name": name} | dice.fields(0.8, weight=dice.randint(0, 9)) for name in dice.some([*OFFERS, "pods"])]
    strategy = {"type": dice.pick("LeastAllocated", "MostAllocated", "RequestedToCapacityRatio")}
    if strategy["type"] == "RequestedToCapacityRatio" or dice.chance(0.2):
        shape = [{"utilization": at, "score": dice.randint(0, 10)} for at in sorted(dice.some(range(101), 1, 4))]
        strategy["requestedToCapacityRatio"] = {"shape": shape}
    return {"scoringStrategy": strategy | dice.fields(0.7, resources=resources)} | dice.fields(
        0.3,
        ignoredResources=dice.some(OFFERS, 1, 3),
        ignoredResourceGroups=dice.some([GPU.partition("/")[0], "vendor.example", "kubernetes.io"], 1),
    )


def _added_affinity(dice):
    names = ["node-0", "node-1"]
    required = [term(dice, names), node_term(expression("disk", "NotIn", "hdd"))] if dice.chance(0.4) else []
    return node_affinity(*required, preferred=preferences(dice, names) if dice.chance(0.7) else ())["nodeAffinity"]
