"""From a file, or from nothing, to a checked configuration."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from scheduler.config.documents import InputError, read_documents
from scheduler.config.profiles import ProfilePlan, plan_profile
from scheduler.config.reading import read_file
from scheduler.config.registry import InstalledPlugins, Registry
from scheduler.config.schema import API_VERSION, KIND, ProfileSettings, Settings
from scheduler.framework import describe

MAX_VALUES = 100_000


@dataclass(frozen=True)
class Config:
    settings: Settings
    profiles: tuple[ProfilePlan, ...]


def configure(path: Path | None, plugin_files: Iterable[Path] = ()) -> Config:
    """What `--config` and `--plugin` ask for. A file's plugins are on wherever a profile doesn't disable them.

    Raises InputError, each of whose lines names the file, the field and the cause.
    """
    registry = InstalledPlugins(plugin_files)
    more_defaults = list(registry.files)
    if path is None:
        return parse_config({"apiVersion": API_VERSION, "kind": KIND}, registry, more_defaults)
    documents = read_documents(read_file(path), str(path), max_values=MAX_VALUES)
    if len(documents) != 1:
        raise InputError(f"{path}: should hold one {KIND}, and holds {len(documents)} documents")
    try:
        return parse_config(documents[0], registry, more_defaults)
    except InputError as error:
        raise InputError("\n".join(f"{path}: {line}" for line in str(error).splitlines())) from None


def parse_config(document: Any, registry: Registry, more_defaults: Sequence[str] = ()) -> Config:
    if isinstance(document, dict) and document.get("kind") not in (None, KIND):
        raise InputError(f"kind: should be {KIND}, not {document['kind']!r}")
    try:
        settings = Settings.model_validate(document)
    except ValidationError as error:
        raise InputError("\n".join(describe(error))) from None
    profiles = tuple(
        plan_profile(profile, registry, more_defaults, f"profiles[{index}]")
        for index, profile in enumerate(settings.profiles or [ProfileSettings()])
    )
    sorters = [[plan.plugins[name] for name in plan.points["queue_sort"]] for plan in profiles]
    for index, sorter in enumerate(sorters):
        if sorter != sorters[0]:
            raise InputError(f"profiles[{index}].plugins.queueSort: profiles share one queue, so must sort it alike")
    if len(names := {name for plan in profiles for name in plan.points["gang"]}) > 1:
        raise InputError(f"profiles: can have one gang plugin between them, and have {', '.join(sorted(names))}")
    return Config(settings, profiles)
