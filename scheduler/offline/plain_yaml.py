"""A shortcut for YAML that is laid out as kubectl writes it, where most blocks of text come thousands of times.

The text is cut up along its indentation, and equal blocks share one value. Whatever is more than a key with a word or
a block is left to the real parser. If a piece makes no sense to it alone, the shortcut is given up for the whole file.
"""

import re
from functools import cache, lru_cache
from typing import Any

from scheduler.config.documents import InputError, read_documents

_MAX_INDENT = 60
_MAX_SHARED_CHARACTERS = 20_000
_KEY = re.compile(r"([A-Za-z][\w./:-]{0,500}):(?= |\n|$)", re.ASCII)
# A word is text for sure if it starts with a letter and is longer than `false`.
_TEXT = re.compile(r' (?:([A-Za-z][\w./:@-]{4,}\w)|"([\w ./:@-]*)")', re.ASCII)
_BLOCK = re.compile(r"\n( *)(?:(- )|[A-Za-z])")
_OTHER_LINE_BREAKS = "\r\x85\u2028\u2029"


class _NotPlain(Exception):
    pass


def read_plain_yaml(data: bytes) -> list[Any] | None:
    """What `read_manifests` would answer, or None where only that can tell."""
    if not (data[:1].isalpha() and data.endswith(b"\n")):
        return None
    try:
        text = str(memoryview(data)[:-1], "utf-8")
        if any(each in text for each in _OTHER_LINE_BREAKS):
            return None
        return [_mapping(document, 0) for document in text.split("\n---\n")]
    except (_NotPlain, InputError, UnicodeDecodeError):
        return None
    finally:
        _shared_entry.cache_clear()
        _shared_items.cache_clear()


@cache
def _entry_break(indent: int) -> re.Pattern[str]:
    return re.compile(rf"\n {{{indent}}}(?![ \n]|- |-\n|-?\Z)")


def _mapping(text: str, indent: int) -> dict[str, Any]:
    """Here and below, the text starts at column `indent`, and lacks its last line break."""
    entries = _entry_break(indent).split(text)
    mapping = dict(
        [(_shared_entry if len(each) < _MAX_SHARED_CHARACTERS else _entry)(each, indent) for each in entries]
    )
    return {key: value for key, value in mapping.items() if value is not None} if None in mapping.values() else mapping


def _entry(text: str, indent: int) -> tuple[str, Any]:
    if key := _KEY.match(text):
        if word := _TEXT.fullmatch(text, key.end()):
            return key[1], word[1] or word[2]
        if (block := _BLOCK.match(text, key.end())) and (inner := len(block[1])) < _MAX_INDENT:
            if block[2] and inner >= indent:
                return key[1], _sequence(text, block.end(), inner)
            if inner > indent and _KEY.match(text, block.end(1)):
                return key[1], _mapping(text[block.end(1) :], inner)
    elif not text.startswith(("'", '"', ".: ", "k:", "v:")):  # the last three are in managedFields
        raise _NotPlain
    parsed = _parsed(text, indent)
    if key and parsed == {}:
        return key[1], None
    if not isinstance(parsed, dict) or len(parsed) != 1:
        raise _NotPlain
    return parsed.popitem()


_shared_entry = lru_cache(maxsize=65536)(_entry)


def _sequence(text: str, start: int, indent: int) -> list[Any]:
    """`start` is after the first dash. Items are cut out one at a time, since together they may be most of the file."""
    items, dash = [], f"\n{' ' * indent}- "
    while start <= len(text):
        end = text.find(dash, start)
        end = len(text) if end < 0 else end
        item, start = text[start:end], end + len(dash)
        if _KEY.match(item):
            items.append(_mapping(item, indent + 2))
        else:
            items += _shared_items(item, indent)
    return items


@lru_cache(maxsize=65536)
def _shared_items(text: str, indent: int) -> list[Any]:
    """One, unless a later one has nothing after its dash."""
    items: list[Any] = _parsed(f"- {text}", indent)
    return items


def _parsed(text: str, indent: int) -> Any:
    if "\n..." in text or "\n---" in text:
        raise _NotPlain
    # No more values than characters, so that aliases can't multiply piece by piece.
    documents = read_documents(f"{' ' * indent}{text}\n".encode(), "", max_values=len(text) + 2)
    if len(documents) != 1:
        raise _NotPlain
    return documents[0]
