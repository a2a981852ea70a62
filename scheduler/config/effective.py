"""A configuration with nothing left to defaults, and what in its file has no effect."""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel
from pydantic.alias_generators import to_camel

from scheduler.config.load import Config
from scheduler.config.profiles import ProfilePlan
from scheduler.config.registry import ABSENT_PLUGINS

_NO_EFFECT = {
    "percentage_of_nodes_to_score",
    "parallelism",
    "enable_profiling",
    "enable_contention_profiling",
    "delay_cache_until_active",
}


def effective(config: Config) -> dict[str, Any]:
    """A KubeSchedulerConfiguration that loads to the same profiles, whatever the default plugins are."""
    settings = _dump(config.settings, {"profiles", "extenders", *_NO_EFFECT})
    settings["clientConnection"] = _dump(config.settings.client_connection, {"content_type", "accept_content_types"})
    return settings | {"profiles": [_profile(plan) for plan in config.profiles]}


def _profile(plan: ProfilePlan) -> dict[str, Any]:
    plugins: dict[str, Any] = {"multiPoint": {"disabled": [{"name": "*"}]}}
    for point, weights in plan.points.items():
        if weights:
            entries = (
                {"name": name, "weight": weight} if point == "score" else {"name": name}
                for name, weight in weights.items()
            )
            plugins[to_camel(point)] = {"enabled": list(entries)}
    arguments = {name: _dump(args, {"api_version", "kind"}) for name, (_, args) in plan.plugins.items()}
    return {
        "schedulerName": plan.scheduler_name,
        "plugins": plugins,
        "pluginConfig": [{"name": name, "args": args} for name, args in arguments.items() if args],
    }


def _dump(model: BaseModel, without: set[str]) -> dict[str, Any]:
    return model.model_dump(
        mode="json", by_alias=True, exclude=without, exclude_none=True, fallback=str, warnings=False
    )


def without_effect(config: Config) -> Iterator[str]:
    """One `field: why` for each setting that loads and does nothing."""
    for field in sorted(_NO_EFFECT & config.settings.model_fields_set):
        yield f"{to_camel(field)}: has no effect in Berth"
    for index, (given, plan) in enumerate(zip(config.settings.profiles, config.profiles, strict=False)):
        if _NO_EFFECT & given.model_fields_set:
            yield f"profiles[{index}].percentageOfNodesToScore: has no effect in Berth"
        for at, entry in enumerate(given.plugin_config):
            if entry.name not in plan.plugins:
                why = "is not part of Berth" if entry.name in ABSENT_PLUGINS else "is not enabled in this profile"
                yield f"profiles[{index}].pluginConfig[{at}]: has no effect, since {entry.name} {why}"
