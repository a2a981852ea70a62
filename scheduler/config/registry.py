"""The plugins that can be named in a configuration, and those that a profile starts from."""

from collections.abc import Iterator, Mapping
from importlib.metadata import entry_points

from scheduler.config.documents import InputError
from scheduler.framework import Plugin

ENTRY_POINT_GROUP = "berth.plugins"

Registry = Mapping[str, type[Plugin]]

# kube-scheduler 1.34's order and score weights. The order decides which reason a node is reported under.
DEFAULT_PLUGINS = {
    "SchedulingGates": 0,
    "PrioritySort": 0,
    "NodeUnschedulable": 0,
    "NodeName": 0,
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "NodePorts": 0,
    "NodeResourcesFit": 1,
    "VolumeRestrictions": 0,
    "NodeVolumeLimits": 0,
    "VolumeBinding": 0,
    "VolumeZone": 0,
    "PodTopologySpread": 2,
    "InterPodAffinity": 2,
    "DynamicResources": 0,
    "DefaultPreemption": 0,
    "NodeResourcesBalancedAllocation": 1,
    "ImageLocality": 1,
    "DefaultBinder": 0,
}

# kube-scheduler's files may name these. A pod that needs one stays Pending, whatever its profile says.
ABSENT_PLUGINS = frozenset(["DynamicResources"])


class InstalledPlugins(Registry):
    """Imports a plugin only when a profile names it, so that a broken package harms no one else."""

    def __init__(self) -> None:
        self._entry_points = {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}

    def __iter__(self) -> Iterator[str]:
        return iter(self._entry_points)

    def __len__(self) -> int:
        return len(self._entry_points)

    def __contains__(self, name: object) -> bool:
        return name in self._entry_points

    def __getitem__(self, name: str) -> type[Plugin]:
        entry = self._entry_points[name]
        try:
            plugin = entry.load()
        except Exception as error:
            raise InputError(f"plugin {name} ({entry.value}) can't be loaded: {error!r}") from None
        if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
            raise InputError(f"plugin {name} ({entry.value}) is not a subclass of scheduler.framework.Plugin")
        if missing := ", ".join(sorted(getattr(plugin, "__abstractmethods__", ()))):
            raise InputError(f"plugin {name} ({entry.value}) doesn't define {missing}")
        return plugin
