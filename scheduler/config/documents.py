"""Reads YAML and JSON, within limits that keep a hostile file from exhausting the stack or the memory."""

from typing import Any

import yaml

MAX_DEPTH = 100


class InputError(Exception):
    """Bad input, worded for the person who wrote it: one fault a line."""


class _Loader(yaml.CSafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value != "<<":
                if key.value in seen:
                    raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def read_documents(data: bytes, source: str, *, max_values: int) -> list[Any]:
    """The documents that are not empty. `max_values` counts every key and value, with aliases expanded."""
    try:
        _check_limits(data, max_values)
        return [document for document in yaml.load_all(data, _Loader) if document is not None]
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise InputError(f"{source}: {where}{error.problem}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: {str(error).splitlines()[0]}") from None


def _check_limits(data: bytes, max_values: int) -> None:
    values = 0
    open_collections: list[tuple[str | None, int]] = []
    anchor_sizes: dict[str | None, int] = {}
    for event in yaml.parse(data, _Loader):
        if isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before = open_collections.pop()
            anchor_sizes[anchor] = values - values_before
        elif isinstance(event, yaml.CollectionStartEvent):
            open_collections.append((event.anchor, values))
            anchor_sizes[event.anchor] = max_values  # an alias inside its own anchor never ends
            values += 1
        elif isinstance(event, yaml.NodeEvent):
            values += anchor_sizes.get(event.anchor, 1) if isinstance(event, yaml.AliasEvent) else 1
        if len(open_collections) > MAX_DEPTH:
            raise ValueError(f"nested more than {MAX_DEPTH} deep")
        if values > max_values:
            raise ValueError(f"more than {max_values:,} values, with aliases expanded")
