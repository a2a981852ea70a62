"""Works out which plugins a profile runs at each extension point, by kube-scheduler's rules."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from scheduler.config.documents import InputError
from scheduler.config.registry import ABSENT_PLUGINS, DEFAULT_PLUGINS, POINTS, Registry
from scheduler.config.schema import PluginSet, ProfileSettings
from scheduler.framework import Arguments, GangPlugin, Plugin, ScorePlugin, blame, describe, nearest

# Files written for scheduler-plugins name Coscheduling at up to five points, and disable PrioritySort to make way.
_GANG_ADVICE = " in Berth. Name it only under multiPoint.enabled, and leave PrioritySort enabled at queueSort"


@dataclass(frozen=True)
class ProfilePlan:
    scheduler_name: str
    plugins: Mapping[str, tuple[type[Plugin], Arguments]]
    points: Mapping[str, Mapping[str, int]]  # for each point, the plugins in order, with their weights


def plan_profile(profile: ProfileSettings, registry: Registry, more_defaults: Iterable[str], path: str) -> ProfilePlan:
    """Raises InputError with a message that starts at `path`."""
    for point in ("multi_point", *POINTS):
        _check_names(getattr(profile.plugins, point), point, registry, f"{path}.plugins.{to_camel(point)}")
    everywhere = _multi_point(profile.plugins.multi_point, more_defaults, registry)
    points = {
        point: _expand(
            getattr(profile.plugins, point),
            {name: weight for name, weight in everywhere.items() if issubclass(registry[name], base)},
            registry,
        )
        for point, base in POINTS.items()
    }
    if len(points["queue_sort"]) != 1:
        found = ", ".join(points["queue_sort"]) or "none"
        raise InputError(f"{path}.plugins.queueSort: needs exactly one plugin, such as PrioritySort, and has {found}")
    if not points["bind"]:
        raise InputError(f"{path}.plugins.bind: needs at least one plugin, such as DefaultBinder")

    given = _given_arguments(profile, registry, path)
    plugins = {
        name: (registry[name], given.get(name) or _arguments(registry[name], {}, f"{path}.pluginConfig[{name}].args"))
        for names in points.values()
        for name in names
    }
    return ProfilePlan(profile.scheduler_name, plugins, points)


def _check_name(name: str, earlier: Iterable[str], registry: Registry, path: str) -> None:
    if name not in registry and name not in ABSENT_PLUGINS:
        raise InputError(f"{path}.name: unknown plugin {name!r}{nearest(name, registry)}")
    if name in earlier:
        raise InputError(f"{path}.name: {name} is listed twice")


def _check_names(plugins: PluginSet, point: str, registry: Registry, path: str) -> None:
    for index, entry in enumerate(plugins.disabled):
        if entry.name != "*":
            _check_name(entry.name, (), registry, f"{path}.disabled[{index}]")
    names = [entry.name for entry in plugins.enabled]
    for index, name in enumerate(names):
        _check_name(name, names[:index], registry, f"{path}.enabled[{index}]")
        if point in POINTS and name in registry and not issubclass(registry[name], POINTS[point]):
            advice = _GANG_ADVICE if issubclass(registry[name], GangPlugin) else ""
            raise InputError(f"{path}.enabled[{index}].name: {name} is not a {to_camel(point)} plugin{advice}")


def _default_weight(plugin: type[Plugin]) -> int:
    return plugin.default_weight if issubclass(plugin, ScorePlugin) else 1


def _enabled(plugins: PluginSet, registry: Registry) -> dict[str, int]:
    entries = (entry for entry in plugins.enabled if entry.name not in ABSENT_PLUGINS)
    return {entry.name: entry.weight or _default_weight(registry[entry.name]) for entry in entries}


def _not_disabled(inherited: Mapping[str, int], plugins: PluginSet) -> dict[str, int]:
    disabled = {entry.name for entry in plugins.disabled}
    return {} if "*" in disabled else {name: weight for name, weight in inherited.items() if name not in disabled}


def _multi_point(plugins: PluginSet, more_defaults: Iterable[str], registry: Registry) -> dict[str, int]:
    """A default that is named again keeps its place and takes the new weight. Other plugins follow the defaults."""
    defaults = {name: weight or 1 for name, weight in DEFAULT_PLUGINS.items() if name not in ABSENT_PLUGINS}
    defaults |= {name: _default_weight(registry[name]) for name in more_defaults}
    return _not_disabled(defaults, plugins) | _enabled(plugins, registry)


def _expand(plugins: PluginSet, everywhere: Mapping[str, int], registry: Registry) -> dict[str, int]:
    """A point's own entries come first where they override a multiPoint entry, and last otherwise."""
    own, inherited = _enabled(plugins, registry), _not_disabled(everywhere, plugins)
    overrides = {name: weight for name, weight in own.items() if name in inherited}
    return overrides | inherited | own


def _given_arguments(profile: ProfileSettings, registry: Registry, path: str) -> dict[str, Arguments]:
    given: dict[str, Arguments] = {}
    for index, entry in enumerate(profile.plugin_config):
        _check_name(entry.name, given, registry, f"{path}.pluginConfig[{index}]")
        if entry.name in registry:
            given[entry.name] = _arguments(registry[entry.name], entry.args, f"{path}.pluginConfig[{index}].args")
    return given


def _arguments(plugin: type[Plugin], args: Mapping[str, object], path: str) -> Arguments:
    try:
        return plugin.Args.model_validate(args)
    except ValidationError as error:
        raise InputError("\n".join(describe(error, path))) from None
    except (Exception, SystemExit) as error:  # a validator's own fault, or a model that pydantic can't build
        raise InputError(f"{path}: {blame(error, plugin.__module__)}") from None
