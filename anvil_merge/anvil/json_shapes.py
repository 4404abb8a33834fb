"""Describing a JSON value, and finding where one departs from its description.

pydantic could do this, but importing it would double the time of the sync that `git push` and `git fetch` wait for.
Where pydantic converts a value, as it reads "3" as 3, the shape takes it too: none may be stricter than anvil.
"""

import copy
import math
import re
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from anvil_merge.log.event import Payload

Path = tuple[str | int, ...]
Rule = Callable[[Payload], str]  # returns what is wrong between fields that each fit, or ""

UNKNOWN_KEY = "is unknown"
_FLAG_WORDS = ("true", "false", "t", "f", "yes", "no", "y", "n", "on", "off", "1", "0")


class Fault(NamedTuple):
    """One way in which a value does not fit its shape."""

    path: Path
    problem: str  # completes a sentence about the path. It never quotes the value, which may be a secret.

    @property
    def place(self) -> str:
        """Name the field, such as `proofs.exit_code`, whichever item of a list it is in."""
        return ".".join(step for step in self.path if isinstance(step, str) and step != "payload_json") or "its payload"

    def __str__(self) -> str:
        return f"{self.place} {self.problem}"


class Shape(NamedTuple):
    """What a JSON value must be like."""

    name: str  # completes "it is not ..."
    fits: Callable[[Any], bool]
    fields: "Mapping[str, Shape] | None" = None  # of an object, which may have no others
    items: "Shape | None" = None  # of a list
    choose: "Callable[[Payload], Shape] | None" = None  # for an object whose fields depend on one of them
    rule: Rule | None = None
    may_be_absent: bool = False
    may_be_null: bool = False


def faults(value: Any, shape: Shape, path: Path = ()) -> list[Fault]:
    if value is None and shape.may_be_null:
        return []
    if not shape.fits(value):
        return [Fault(path, f"is not {shape.name}")]
    if shape.choose:
        return faults(value, shape.choose(value), path)
    if shape.items:
        return [fault for at, item in enumerate(value) for fault in faults(item, shape.items, (*path, at))]
    if shape.fields is None:
        return []
    found = []
    for key, field in shape.fields.items():
        if key in value:
            found += faults(value[key], field, (*path, key))
        elif not field.may_be_absent:
            found.append(Fault((*path, key), "is missing"))
    if shape.rule and all(fault.problem == UNKNOWN_KEY for fault in found):
        known = without_keys(value, [fault.path[len(path) :] for fault in found]) if found else value
        if problem := shape.rule(known):
            found.append(Fault(path, problem))
    return found + [Fault((*path, key), UNKNOWN_KEY) for key in value if key not in shape.fields]


def without_keys(value: Payload, paths: Iterable[Path]) -> Payload:
    """Return a copy of an object that lacks the keys at some paths."""
    value = copy.deepcopy(value)
    for *steps, key in paths:
        holder: Any = value
        for step in steps:
            holder = holder[step]
        holder.pop(key, None)
    return value


def record(
    fields: Mapping[str, Shape], rule: Rule | None = None, other_names: Mapping[str, str] | None = None
) -> Shape:
    """Describe an object. A field in `other_names` may be spelt that way instead, as `from_status` is for `from`."""
    if not other_names:
        return OBJECT._replace(fields=fields, rule=rule)

    def choose(value: Payload) -> Shape:
        spelt = {key: other for key, other in other_names.items() if other in value and key not in value}
        return record({spelt.get(key, key): field for key, field in fields.items()}, rule)

    return OBJECT._replace(choose=choose)


def chosen_by(key: str, shapes: Mapping[str, Shape]) -> Shape:
    """Describe an object whose `key` names its shape."""
    unnamed = Shape(f"of a known {key}", lambda _: False)
    return OBJECT._replace(choose=lambda value: shapes.get(str(value.get(key)), unnamed))


def list_of(items: Shape, filled: bool = False) -> Shape:
    if filled:
        return Shape("a list with an item", lambda value: type(value) is list and bool(value), items=items)
    return Shape("a list", lambda value: type(value) is list, items=items)


def one_of(*values: str | int) -> Shape:
    return Shape(" or ".join(map(str, values)), lambda value: value in values)


def matching(name: str, pattern: str) -> Shape:
    return Shape(name, lambda value: type(value) is str and re.fullmatch(pattern, value, re.DOTALL) is not None)


def integer(least: int | None = None, most: int | None = None) -> Shape:
    if least is None:
        return Shape("a whole number", lambda value: not math.isnan(_whole(value)))
    if most is None:
        return Shape(f"a number from {least}", lambda value: _whole(value) >= least)
    return Shape(f"a number from {least} to {most}", lambda value: least <= _whole(value) <= most)


def _number(value: Any) -> float:
    """Return NaN, which fails every comparison, for what is no number."""
    try:
        return float(value)
    except (TypeError, ValueError):
        return math.nan
    except OverflowError:
        return math.inf


def _whole(value: Any) -> float:
    number = _number(value)
    return number if number.is_integer() or type(value) is int else math.nan


def _is_time(value: Any) -> bool:
    try:
        return datetime.fromisoformat(str(value).upper()).tzinfo is not None or math.isfinite(_number(value))
    except ValueError:
        return math.isfinite(_number(value))  # seconds since 1970


ANYTHING = Shape("a value", lambda _: True)
OBJECT = Shape("an object", lambda value: type(value) is dict)
TEXT = Shape("text", lambda value: type(value) is str)
NAME = Shape("a name", lambda value: type(value) is str and value != "")
FLAG = Shape("true or false", lambda value: value in (0, 1) or str(value).lower() in _FLAG_WORDS)
TIME = Shape("a time with a zone", _is_time)
TIME_AS_TEXT = Shape("a time with a zone", lambda value: type(value) is str and _is_time(value))
DIGEST = matching("a SHA-256 digest", "[0-9a-f]{64}")
COMMIT = matching("a commit's id", "[0-9a-f]{40}|[0-9a-f]{64}")
