"""Checking that anvil can replay a line. It stops at one that it cannot, and then every one of its commands fails.

scripts/generate_schemas.py writes schemas.json from anvil's models. The file lists the fields of each action's payload,
and of each record that a payload contains. A field has a `type`, and may be `optional`, `null` or `also_named`.
"""

import json
import os
from typing import Any

from anvil_merge.anvil import json_shapes
from anvil_merge.anvil.cross_field_rules import RULES
from anvil_merge.anvil.json_shapes import Fault, Shape
from anvil_merge.log.actors import DEVICE_KEY
from anvil_merge.log.event import Event, decode

_Spec = dict[str, Any]  # one field's entry in the file

_PLAIN_TYPES = {
    "anything": json_shapes.ANYTHING,
    "object": json_shapes.OBJECT,
    "text": json_shapes.TEXT,
    "name": json_shapes.NAME,
    "flag": json_shapes.FLAG,
    "time": json_shapes.TIME,
    "time_as_text": json_shapes.TIME_AS_TEXT,
    "digest": json_shapes.DIGEST,
    "commit": json_shapes.COMMIT,
}

with open(os.path.join(os.path.dirname(__file__), "schemas.json"), "rb") as _file:
    _GENERATED = json.load(_file)


def faults(event: Event) -> list[Fault]:
    """Return what anvil would not accept. An action that we do not know may be a newer anvil's, and has no fault."""
    if event.action not in PAYLOADS:
        return []
    payload = {key: value for key, value in event.payload.items() if key != DEVICE_KEY}
    in_payload = json_shapes.faults(payload, PAYLOADS[event.action], ("payload_json",))
    return json_shapes.faults(decode(event.line), _ENVELOPE) + in_payload


def _record(name: str, section: str = "records") -> Shape:
    specs: dict[str, _Spec] = _GENERATED[section][name]
    other_names = {key: spec["also_named"] for key, spec in specs.items() if "also_named" in spec}
    return json_shapes.record({key: _field(spec) for key, spec in specs.items()}, RULES.get(name), other_names)


def _field(spec: _Spec) -> Shape:
    return _type(spec)._replace(may_be_absent=spec.get("optional", False), may_be_null=spec.get("null", False))


def _type(spec: _Spec) -> Shape:
    match spec["type"]:
        case "record":
            return _record(spec["name"])
        case "union":
            return json_shapes.chosen_by(spec["key"], {value: _record(name) for value, name in spec["records"].items()})
        case "operation":
            return json_shapes.chosen_by("action", {action: _operation(action) for action in spec["actions"]})
        case "list":
            return json_shapes.list_of(_field(spec["items"]), filled=bool(spec.get("least")))
        case "one_of":
            return json_shapes.one_of(*spec["values"])
        case "integer":
            return json_shapes.integer(spec.get("least"), spec.get("most"))
        case plain:
            return _PLAIN_TYPES[plain]


def _operation(action: str) -> Shape:
    """Describe one step of a planning batch, which has the payload that its action has as an event."""
    target = dict.fromkeys(("target_kind", "target_id"), json_shapes.NAME)
    return json_shapes.record({"action": json_shapes.ANYTHING, **target, "payload_json": _record(action, "payloads")})


PAYLOADS = {action: _record(action, "payloads") for action in _GENERATED["payloads"]}
_ENVELOPE = json_shapes.record(
    {
        **dict.fromkeys(("id", "actor", "action", "target_kind", "target_id"), json_shapes.TEXT),
        **dict.fromkeys(("parent_event_id", "lamport"), json_shapes.ANYTHING._replace(may_be_absent=True)),
        "timestamp": json_shapes.TIME,
        "payload_json": json_shapes.OBJECT._replace(may_be_absent=True),
    }
)
