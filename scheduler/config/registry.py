"""The plugins that can be named in a configuration, and those that a profile starts from."""

from collections import ChainMap
from collections.abc import Iterable, Iterator, Mapping
from importlib.metadata import EntryPoint, entry_points
from itertools import chain
from pathlib import Path

from scheduler import framework
from scheduler.config.documents import InputError
from scheduler.config.plugin_files import plugins_in
from scheduler.framework import Arguments, Change, Kind, Plugin, blame, plugin_class

ENTRY_POINT_GROUP = "berth.plugins"

Registry = Mapping[str, type[Plugin]]

POINTS: Mapping[str, type[Plugin]] = {
    "pre_enqueue": framework.PreEnqueuePlugin,
    "queue_sort": framework.QueueSortPlugin,
    "gang": framework.GangPlugin,
    "pre_filter": framework.PreFilterPlugin,
    "filter": framework.FilterPlugin,
    "post_filter": framework.PostFilterPlugin,
    "pre_score": framework.PreScorePlugin,
    "score": framework.ScorePlugin,
    "reserve": framework.ReservePlugin,
    "permit": framework.PermitPlugin,
    "pre_bind": framework.PreBindPlugin,
    "bind": framework.BindPlugin,
    "post_bind": framework.PostBindPlugin,
}

# kube-scheduler 1.34's order and score weights, and then gangs. The order decides a node's reported reason.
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
    "Coscheduling": 0,
}

# kube-scheduler's files may name these. A pod that needs one stays Pending, whatever its profile says.
ABSENT_PLUGINS = frozenset(["DynamicResources"])


class InstalledPlugins(Registry):
    """The plugins of installed packages and of some files. Raises InputError.

    A package's plugin is imported only when a profile names it, so that a broken package harms no one else.
    """

    def __init__(self, plugin_files: Iterable[Path] = ()) -> None:
        self._entry_points: dict[str, set[str]] = {}
        for entry in entry_points(group=ENTRY_POINT_GROUP):
            self._entry_points.setdefault(entry.name, set()).add(entry.value)
        self._loaded: dict[str, type[Plugin]] = {}
        self.files: dict[str, Path] = {}  # by the name of each plugin in them
        for path in {path.resolve(): path for path in plugin_files}.values():
            for plugin in plugins_in(path):
                name = plugin.__name__
                if name in self or name in ABSENT_PLUGINS:
                    owner = self.files.get(name, "an installed plugin")
                    raise InputError(f"{path}: the name {name} is taken by {owner}")
                self._loaded[name], self.files[name] = _checked(plugin, f"{path}: plugin {name}"), path

    def __iter__(self) -> Iterator[str]:
        return chain(self._entry_points, self.files)

    def __len__(self) -> int:
        return len(self._entry_points) + len(self.files)

    def __contains__(self, name: object) -> bool:
        return name in self._entry_points or name in self.files

    def __getitem__(self, name: str) -> type[Plugin]:
        if name not in self._loaded:
            self._loaded[name] = self._load(name)
        return self._loaded[name]

    def including(self, plugin: type[Plugin]) -> Registry:
        """With one more plugin, which takes the place of an installed one of its name."""
        added = {plugin.__name__: _checked(plugin, f"plugin {plugin.__name__}")}
        return ChainMap(added, self)  # type: ignore[arg-type]

    def _load(self, name: str) -> type[Plugin]:
        target, *rivals = sorted(self._entry_points[name])
        if rivals:
            raise InputError(f"plugin {name} is installed twice, as {target} and {rivals[0]}")
        entry, what = EntryPoint(name, target, ENTRY_POINT_GROUP), f"plugin {name} ({target})"
        try:
            plugin = plugin_class(entry.load())
        except (Exception, SystemExit) as error:
            raise InputError(f"{what} can't be loaded: {blame(error, target.partition(':')[0])}") from None
        if plugin is None:
            raise InputError(f"{what} is not a subclass of scheduler.framework.Plugin, nor a decorated function")
        if plugin.__name__ != name:  # messages, metrics and scores go by the name of the class
            plugin = type(name, (plugin,), {"__module__": plugin.__module__})
        return _checked(plugin, what)


def _checked(plugin: type[Plugin], what: str) -> type[Plugin]:
    if missing := ", ".join(sorted(getattr(plugin, "__abstractmethods__", ()))):
        raise InputError(f"{what} doesn't define {missing}")
    if not issubclass(plugin, tuple(POINTS.values())):
        raise InputError(f"{what} would never be called: subclass an extension point, such as FilterPlugin")
    if not (isinstance(plugin.Args, type) and issubclass(plugin.Args, Arguments)):
        raise InputError(f"{what}: Args should be a subclass of scheduler.framework.Arguments")
    if not isinstance(plugin.wakes_on, Change):
        raise InputError(f"{what}: wakes_on should be flags of scheduler.framework.Change, joined by |")
    if not (isinstance(plugin.watches, tuple | list) and all(isinstance(kind, Kind) for kind in plugin.watches)):
        raise InputError(f"{what}: watches should be a tuple of scheduler.framework.Kind")
    return plugin
