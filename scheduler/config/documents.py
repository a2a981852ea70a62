"""Reads YAML and JSON, within limits that keep a hostile file from exhausting the stack or the memory.

The result is what kubectl would send: keys and timestamps are text, and a field that is null is absent.
"""

import json
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import yaml

MAX_DEPTH = 100
# What aliases may add to a file of manifests.
MAX_ALIASED_VALUES = 1_000_000

_JSON_START = re.compile(r'\s*(\[\s*)?\{\s*"')
_PAIR_OR_BACKSLASH = re.compile(r"\\(u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}|\\)")
_PAIR_BACKSLASH_OR_HALF = re.compile(_PAIR_OR_BACKSLASH.pattern + r"|\\u[dD][89a-fA-F][0-9a-fA-F]{2}")
_SPACE = re.compile(r"\s*")
_YAML_TAG = "tag:yaml.org,2002:"
_NOT_TEXT = {_YAML_TAG + name for name in ("null", "bool", "int", "float")}
_KNOWN_TAGS = {None, "!", *_NOT_TEXT, *(_YAML_TAG + name for name in ("str", "binary", "timestamp", "map", "seq"))}
_SCALARS = yaml.SafeLoader("")


class InputError(Exception):
    """Bad input, worded for the person who wrote it: one fault a line."""


def read_documents(data: bytes, source: str, *, max_values: int) -> list[Any]:
    """The documents that are not empty. `max_values` counts every key and value, with aliases expanded."""
    with _worded(source):
        return list(_yaml_documents(_decode(data), max_values=max_values, unique_keys=True))


def read_manifests(data: bytes, source: str) -> list[Any]:
    """The same for files of any size, where, as with kubectl, the last of two equal keys counts."""
    with _worded(source):
        text = _decode(data)
        if _JSON_START.match(text):
            try:
                return list(_json_documents(_without_lone_surrogates(text)))
            except json.JSONDecodeError as error:
                # Comments and `---` make it YAML. Anything else would only fail again, and far more slowly.
                if not text.startswith(("#", "---"), error.pos):
                    raise
        return list(_yaml_documents(text, max_values=len(text) + MAX_ALIASED_VALUES, unique_keys=False))


@contextmanager
def _worded(source: str) -> Iterator[None]:
    try:
        yield
    except json.JSONDecodeError as error:
        cause = "the file ends too soon" if error.pos == len(error.doc) else error.msg
        raise InputError(f"{source}: line {error.lineno}: not valid JSON: {cause}") from None
    except yaml.MarkedYAMLError as error:
        where = f"line {error.problem_mark.line + 1}: " if error.problem_mark else ""
        hint = ", such as a tab, @, % or `" if error.problem == "found character that cannot start any token" else ""
        raise InputError(f"{source}: {where}{error.problem}{hint}") from None
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{source}: line {line}: not valid {error.encoding.upper()}; save the file as UTF-8") from None
    except RecursionError:
        raise InputError(f"{source}: nested more than {MAX_DEPTH} deep") from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{source}: {str(error).splitlines()[0]}") from None


def _decode(data: bytes) -> str:
    return data.decode(json.detect_encoding(data))


def _without_lone_surrogates(text: str) -> str:
    """Half a character becomes U+FFFD, as it does for kubectl."""
    if "\\ud" not in text and "\\uD" not in text:
        return text
    return _PAIR_BACKSLASH_OR_HALF.sub(lambda escape: escape[0] if escape[1] else "\ufffd", text)


def _without_nulls(mapping: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if value is not None} if None in mapping.values() else mapping


def _json_documents(text: str) -> Iterator[Any]:
    """One value after another, as `jq` and `>>` leave them."""
    decoder = json.JSONDecoder(object_hook=_without_nulls if "null" in text else None)
    end = 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        document, end = decoder.raw_decode(text, space.end())
        yield document


@dataclass(slots=True)
class _Collection:
    is_mapping: bool
    anchor: str | None = None
    values_before: int = 0
    items: list[Any] = field(default_factory=list)  # for a mapping, keys and values in turn
    keys: set[str] = field(default_factory=set)


def _yaml_documents(text: str, *, max_values: int, unique_keys: bool) -> Iterator[Any]:
    """Builds values straight from the parser's events. PyYAML's own loader has no limits, and is far slower."""
    anchors: dict[str | None, tuple[Any, int]] = {}  # each with its count of values
    parents: list[_Collection] = []
    current, values = _Collection(is_mapping=False), 0
    event: Any
    for event in iter(yaml.CSafeLoader(_with_pairs_joined(text)).get_event, None):
        kind, is_key = type(event), current.is_mapping and not len(current.items) % 2
        if kind is yaml.ScalarEvent:
            value = event.value
            if event.tag not in _KNOWN_TAGS:
                raise _fault(event, f"unknown tag {event.tag}")
            if not is_key:
                value = _plain(value) if event.implicit[0] or event.tag in _NOT_TEXT else value
            elif unique_keys and value != "<<":
                if value in current.keys:
                    raise _fault(event, f"{value!r} is given twice")
                current.keys.add(value)
            if event.anchor:
                anchors[event.anchor] = value, 1
            values += 1
        elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
            if is_key:
                raise _fault(event, "a key should be text; if this is a template, render it first")
            if event.tag not in _KNOWN_TAGS:
                raise _fault(event, f"unknown tag {event.tag}")
            parents.append(current)
            if len(parents) > MAX_DEPTH:
                raise _fault(event, f"nested more than {MAX_DEPTH} deep")
            current = _Collection(kind is yaml.MappingStartEvent, event.anchor, values)
            if event.anchor:
                anchors[event.anchor] = None, max_values  # an alias inside its own anchor never ends
            values += 1
            continue
        elif kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent:
            value = _mapping(current.items, event) if current.is_mapping else current.items
            if current.anchor:
                anchors[current.anchor] = value, values - current.values_before
            current = parents.pop()
        elif kind is yaml.AliasEvent:
            if event.anchor not in anchors:
                raise _fault(event, f"found undefined alias {event.anchor!r}")
            value, count = anchors[event.anchor]
            if is_key and not isinstance(value, str):
                raise _fault(event, "a key should be text")
            values += count
        else:
            continue
        if values > max_values:
            raise _fault(event, f"more than {max_values:,} values, with aliases expanded")
        if parents:
            current.items.append(value)
        elif value is not None:
            yield value


def _with_pairs_joined(text: str) -> str:
    """JSON escapes a character beyond U+FFFF as two surrogates, which YAML refuses."""

    def join(escape: re.Match[str]) -> str:
        return escape[0] if escape[1] == "\\" else str(json.loads(f'"{escape[0]}"'))

    return _PAIR_OR_BACKSLASH.sub(join, text) if _JSON_START.match(text) else text


@lru_cache(maxsize=65536)
def _plain(text: str) -> Any:
    """An unquoted scalar. Kubernetes has no base-60 numbers."""
    tag = _SCALARS.resolve(yaml.ScalarNode, text, (True, False))
    if tag not in _NOT_TEXT or ":" in text:
        return text
    return _SCALARS.yaml_constructors[tag](_SCALARS, yaml.ScalarNode(tag, text))


def _mapping(items: list[Any], event: Any) -> dict[str, Any]:
    pairs = iter(items)
    mapping = dict(zip(pairs, pairs, strict=True))
    if mapping.pop("<<", None) is not None:
        merges = [value for key, value in zip(items[::2], items[1::2], strict=True) if key == "<<"]
        for merge in reversed(merges):
            for other in merge if isinstance(merge, list) else [merge]:
                if not isinstance(other, dict):
                    raise _fault(event, "'<<' should be given a mapping, or a list of mappings")
                mapping = other | mapping
    return _without_nulls(mapping)


def _fault(event: Any, problem: str) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
