"""Checking a line against its action's schema before we write it, and an envelope for `verify`."""

from functools import cache
from typing import Annotated, Any, Literal

import pydantic
from pydantic import AwareDatetime, BaseModel, ConfigDict, ValidationError, create_model

from anvil_merge.errors import Refusal
from anvil_merge.log.event import Payload
from anvil_merge.state.action import Field
from anvil_merge.state.actions import ACTIONS

Name = Annotated[str, pydantic.Field(min_length=1, max_length=512, pattern=r"\S")]
Time = Annotated[AwareDatetime, pydantic.Field(strict=False)]
_Item = Annotated[str, pydantic.Field(min_length=1, max_length=4096)]
_TYPES: dict[Field, Any] = {
    Field.NAME: Name,
    Field.TITLE: Annotated[str, pydantic.Field(max_length=512)],
    Field.TEXT: Annotated[str, pydantic.Field(max_length=64 * 1024)],
    Field.NAMES: Annotated[list[_Item], pydantic.Field(max_length=1000)],
    Field.TIME: Time,
    Field.FLAG: bool,
    Field.DECISION: Literal["accepted", "rejected"],
    Field.PRIORITY: Literal["critical", "high", "medium", "low"],
    Field.VERSION: Literal[1],
}


class Model(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class Envelope(Model):
    timestamp: Time
    actor: Name
    action: Annotated[str, pydantic.Field(pattern=r"^[\w.:-]{1,128}$")]
    target_kind: Name
    target_id: Name
    payload_json: dict[str, Any]


@cache
def _model(action: str) -> type[Model] | None:
    schema = ACTIONS[action].payload if action in ACTIONS else None
    if schema is None:
        return None
    fields: dict[str, Any] = {name: (_TYPES[kind], ...) for name, kind in schema.required.items()}
    fields |= {name: (_TYPES[kind] | None, None) for name, kind in schema.optional.items()}
    return create_model(action, __base__=Model, **fields)


def check(fields: Payload, closed: bool) -> None:
    """Refuse a line that we should not write. A `closed` payload may have no field that its schema lacks."""
    problem = fault(Envelope, fields)
    if not problem and (model := _model(fields["action"])):
        problem = fault(model, fields["payload_json"])
        if closed and (unknown := fields["payload_json"].keys() - model.model_fields.keys()):
            problem = f"{min(unknown)}: anvil may not know this field"
    if problem:
        raise Refusal(f"{fields['action']} was not written. {problem}.")


def fault(model: type[Model], value: Payload) -> str:
    """Name the first field that does not fit, without quoting its value, which may be a secret."""
    try:
        model.model_validate(value)
    except ValidationError as invalid:
        error = invalid.errors()[0]
        message = "Input should not be blank" if error.get("ctx") == {"pattern": r"\S"} else error["msg"]
        return f"{'.'.join(map(str, error['loc']))}: {message}"
    return ""
