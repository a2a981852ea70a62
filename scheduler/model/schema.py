"""The pydantic bases of everything that Berth reads, and how their errors are worded."""

import re
from collections.abc import Callable, Iterable, Mapping
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, ValidationError, ValidationInfo, model_validator
from pydantic.alias_generators import to_camel
from pydantic_core import PydanticCustomError, from_json, to_json

Json = Mapping[str, Any]
T = TypeVar("T")

# As a validation context: skip what is unknown instead of refusing it. A bound pod must count whatever it holds.
LENIENT = object()

_QUALIFIED_NAME = re.compile(r"([a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?/)?[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")


class Value(BaseModel):
    """The fields that Berth reads of an API object, in snake case. Other fields are ignored."""

    model_config = ConfigDict(frozen=True, alias_generator=to_camel, defer_build=True)


class Closed(Value):
    """A value whose every field matters, so that an unknown one is an error. A null is an absent field."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_fields(cls, data: Any, info: ValidationInfo) -> Any:
        if not isinstance(data, dict):
            return data
        known = _field_names(cls)
        for field in data:
            if field not in known and info.context is not LENIENT:
                hint = nearest(str(field), known)
                raise PydanticCustomError("unknown_field", "unknown field{hint}", {"field": str(field), "hint": hint})
        return {field: value for field, value in data.items() if value is not None}


@cache
def _field_names(model: type[BaseModel]) -> tuple[str, ...]:
    return tuple(field.alias or name for name, field in model.model_fields.items())


def nearest(name: str, valid: Iterable[str]) -> str:
    """The end of an error message that offers the valid name closest to a wrong one."""
    by_lower_case = {candidate.lower(): candidate for candidate in valid if candidate}
    closest = get_close_matches(name.lower()[:100], by_lower_case, n=1, cutoff=0.5)
    if closest:
        return f"; did you mean {by_lower_case[closest[0]]!r}?"
    return f"; valid names are {', '.join(by_lower_case.values())}" if by_lower_case else ""


def one_of(*valid: str) -> AfterValidator:
    def check(value: str, info: ValidationInfo) -> str:
        if value not in valid and info.context is not LENIENT:
            raise ValueError(f"unknown value {value!r}{nearest(value, valid)}")
        return value

    return AfterValidator(check)


def qualified_name(name: str) -> str:
    """Raises ValueError for what can't be a label's key or a resource's name."""
    if not _QUALIFIED_NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a name such as disk or example.com/rack")
    return name


def describe(error: ValidationError, root: str = "") -> list[str]:
    """One `path.to[0].field: cause` for each fault."""
    lines = []
    for fault in error.errors(include_input=False, include_url=False):
        steps = [*fault["loc"], *([fault["ctx"]["field"]] if fault["type"] == "unknown_field" else [])]
        path = root + "".join(f".{step}" if _is_plain(step) else f"[{step!r}]" for step in steps)
        cause = _CAUSES.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
        lines.append(f"{path.lstrip('.')}: {cause}" if path else cause)
    return lines


def _is_plain(step: str | int) -> bool:
    return isinstance(step, str) and step.isprintable()


# pydantic words these in terms of Python types, which mean nothing to the author of a YAML file.
_CAUSES = {
    "tuple_type": "should be a list",
    "model_type": "should be a mapping",
    "dict_type": "should be a mapping",
    "missing": "is required",
}


def interned(parse: Callable[[Any], T], *, keep: int = 4096) -> Callable[[Any], T]:
    """Makes equal JSON share one parsed value, so that the pods of a template cost one parse and one copy."""

    @lru_cache(maxsize=keep)
    def parse_text(text: bytes) -> T:
        return parse(from_json(text))

    return lambda raw: parse_text(to_json(raw))
