"""Checking a line against its action's schema before we write it, and an envelope for `verify`.

Each check returns what is wrong with a value, or "". None quotes the value, which may be a secret.
"""

import re
from collections.abc import Callable, Mapping
from functools import partial

from anvil_merge.errors import Refusal
from anvil_merge.log.event import Payload
from anvil_merge.state.action import Field
from anvil_merge.state.actions import ACTIONS
from anvil_merge.state.fields import instant

Check = Callable[[object], str]

_MOST_NAMES = 1000
_TIME_WITH_ZONE = r"\d{4}-\d\d-\d\d[Tt ]\d\d:\d\d.*(Z|[+-]\d\d:?\d\d)"


def _text(value: object, longest: int, may_be_blank: bool = True) -> str:
    if not isinstance(value, str):
        return "Input should be a valid string"
    if len(value) > longest:
        return f"Input should have at most {longest} characters"
    if not (value.isascii() or value.encode(errors="replace").decode() == value):
        return "Input should be valid UTF-8"
    return "" if may_be_blank or value.strip() else "Input should not be blank"


def _names(value: object) -> str:
    if not isinstance(value, list) or len(value) > _MOST_NAMES:
        return f"Input should be a list of at most {_MOST_NAMES} items"
    faults = (_text(item, 4096) or ("" if item else "Input should not be empty") for item in value)
    return next((f"item {number}: {fault}" for number, fault in enumerate(faults, 1) if fault), "")


def _time(value: object) -> str:
    is_time = isinstance(value, str) and re.fullmatch(_TIME_WITH_ZONE, value) and instant(value)
    return "" if is_time else "Input should be a date and time with a timezone"


def _action(value: object) -> str:
    is_action = isinstance(value, str) and re.fullmatch(r"[\w.:-]{1,128}", value)
    return "" if is_action else "Input should be at most 128 letters, digits, dots, colons and dashes"


def _one_of(*options: object) -> Check:
    def check(value: object) -> str:
        is_option = any(value == option and type(value) is type(option) for option in options)
        return "" if is_option else f"Input should be {' or '.join(map(repr, options))}"

    return check


_name = partial(_text, longest=512, may_be_blank=False)
_CHECKS: Mapping[Field, Check] = {
    Field.NAME: _name,
    Field.TITLE: partial(_text, longest=512),
    Field.TEXT: partial(_text, longest=64 * 1024),
    Field.NAMES: _names,
    Field.TIME: _time,
    Field.FLAG: _one_of(True, False),
    Field.DECISION: _one_of("accepted", "rejected"),
    Field.PRIORITY: _one_of("critical", "high", "medium", "low"),
    Field.VERSION: _one_of(1),
}
_ENVELOPE: Mapping[str, Check] = {
    "timestamp": _time,
    "actor": _name,
    "action": _action,
    "target_kind": _name,
    "target_id": _name,
    "payload_json": lambda value: "" if isinstance(value, dict) else "Input should be an object",
}


def check(fields: Payload, closed: bool) -> None:
    """Refuse a line that we should not write. A `closed` payload may have no field that its schema lacks."""
    problem = envelope_fault(fields)
    if not problem and (action := ACTIONS.get(fields["action"])) and (schema := action.payload):
        payload = fields["payload_json"]
        given = {name: kind for name, kind in schema.optional.items() if payload.get(name) is not None}
        problem = _first_fault(payload, {name: _CHECKS[kind] for name, kind in {**schema.required, **given}.items()})
        if closed and (unknown := payload.keys() - {*schema.required, *schema.optional}):
            problem = f"{min(unknown)}: anvil may not know this field"
    if problem:
        raise Refusal(f"{fields['action']} was not written. {problem}.")


def envelope_fault(fields: Payload) -> str:
    """Name the first field of a line, other than those of its payload, that does not fit."""
    return _first_fault(fields, _ENVELOPE)


def _first_fault(values: Payload, checks: Mapping[str, Check]) -> str:
    for name, check in checks.items():
        if fault := check(values[name]) if name in values else "Field required":
            return f"{name}: {fault}"
    return ""
