"""The schemas of an MCP tool, made from its method's signature so that the two cannot drift apart."""

import inspect
import json
import operator
from contextlib import suppress
from functools import cache, reduce
from types import UnionType
from typing import Annotated, Any, NotRequired, Union, get_args, get_origin, get_type_hints, is_typeddict

import typing_extensions
from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError, create_model
from pydantic.json_schema import GenerateJsonSchema

from anvil_merge.api.project import Project
from anvil_merge.errors import Refusal
from anvil_merge.mcp.tools import COMMON_PARAMETERS, Effect, Tool

JsonObject = dict[str, Any]

_UNIONS = (Union, UnionType)
# `before` is what the cursor of `log` stands for. What follows a rewind of the branch is for a person to decide.
_NOT_FOR_AGENTS = ("self", "before", "republish", "accept", "resume")


class _WithoutTitles(GenerateJsonSchema):
    """pydantic repeats each field's name as its title, and an agent pays for every word of a schema."""

    def field_title_should_be_set(self, schema: Any) -> bool:
        return False


class ToolSchema:
    def __init__(self, tool: Tool) -> None:
        method = getattr(Project, tool.name)
        hints = get_type_hints(method)
        self.tool = tool
        self.reads = tool.effect is Effect.READS
        fields: JsonObject = {}
        for name, parameter in inspect.signature(method).parameters.items():
            if name not in _NOT_FOR_AGENTS:
                hint, default = _in_json(hints[name]), parameter.default
                if name == tool.needs:
                    hint, default = Annotated[str, Field(min_length=1)], ...
                elif default is parameter.empty:
                    default = ...
                fields[name] = (hint, Field(default, description=tool.parameters.get(name)))
        for name in ("worktree", "cursor" if self.reads else "actor"):
            fields[name] = (str | None, Field(None, description=COMMON_PARAMETERS[name]))
        # A misspelt `worktree` must not send a write to the default one.
        self._arguments: type[BaseModel] = create_model(tool.name, __config__=ConfigDict(extra="forbid"), **fields)
        self._returns = hints["return"]
        self.input_schema = _shortened(self._arguments.model_json_schema(schema_generator=_WithoutTitles))

    def output_schema(self) -> JsonObject:
        result = self._returns
        if get_origin(result) is list:
            result = _typed_dict(self.tool.name, {self.tool.result_key: _in_json(result)})
        elif get_origin(result) in _UNIONS:
            result = _as_one_object(self.tool.name, get_args(result))
        schema = TypeAdapter(_in_json(result)).json_schema(schema_generator=_WithoutTitles)
        schema["properties"]["notices"] = {"type": "array", "items": {"type": "string"}}
        if self.reads:
            more = {"type": ["string", "null"], "description": "Give it as `cursor` for the next page."}
            schema["properties"]["next_cursor"] = more
            schema["required"].append("next_cursor")
        return schema

    def checked(self, arguments: JsonObject) -> JsonObject:
        """Return the arguments that were given. A refusal never quotes a value, which may be a secret."""
        try:
            model = self._arguments(**{name: self._decoded(name, value) for name, value in arguments.items()})
        except ValidationError as invalid:
            error = invalid.errors()[0]
            raise Refusal(
                f"nothing was done. {'.'.join(map(str, error['loc']))}: {error['msg']}. "
                f"`{self.tool.name}` takes {', '.join(self._arguments.model_fields)}."
            ) from None
        return {name: getattr(model, name) for name in model.model_fields_set}

    def _decoded(self, name: str, value: Any) -> Any:
        """Decode an argument that came as JSON text. Some clients send a list or an object as a string of JSON."""
        schema = self.input_schema["properties"].get(name, {})
        types = {option.get("type") for option in schema.get("anyOf", [schema])}
        if isinstance(value, str) and types & {"array", "object"}:
            with suppress(ValueError, RecursionError):
                return json.loads(value)
        return value


def _shortened(schema: JsonObject) -> JsonObject:
    """Drop "or null" from the arguments that may be left out. Null is still taken."""
    del schema["title"]
    for argument in schema["properties"].values():
        if argument.get("default", ...) is None and argument.get("anyOf", [])[1:] == [{"type": "null"}]:
            del argument["default"]
            argument.update(argument.pop("anyOf")[0])
    return schema


@cache
def _in_json(hint: Any) -> Any:
    """Return a type as pydantic can describe it. Before Python 3.12 it refuses the standard TypedDict."""
    if is_typeddict(hint):
        fields = {name: _in_json(field) for name, field in get_type_hints(hint).items()}
        return _typed_dict(hint.__name__, fields, hint.__optional_keys__)
    origin, arguments = get_origin(hint), get_args(hint)
    if origin in _UNIONS:
        return reduce(operator.or_, [_in_json(option) for option in arguments if option is not bytes])
    if origin in (list, dict):
        return origin[tuple(map(_in_json, arguments))]
    return hint


def _as_one_object(name: str, kinds: tuple[Any, ...]) -> Any:
    """Join several kinds of result in one type.

    `show` returns one of several kinds, and MCP wants one object. The fields that only some have are optional.
    """
    fields: JsonObject = {}
    for kind in kinds:
        for key, hint in get_type_hints(kind).items():
            fields[key] = fields.get(key, _in_json(hint)) | _in_json(hint)
    in_all = frozenset.intersection(*(kind.__required_keys__ for kind in kinds))
    return _typed_dict(name, fields, frozenset(fields) - in_all)


def _typed_dict(name: str, fields: JsonObject, optional: frozenset[str] = frozenset()) -> Any:
    make: Any = typing_extensions.TypedDict
    return make(name, {key: NotRequired[field] if key in optional else field for key, field in fields.items()})
