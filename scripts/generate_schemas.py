"""Write anvil_merge/anvil/schemas.json from the pydantic models of the anvil that is installed.

Run `.venv/bin/python scripts/generate_schemas.py` after a change to the version of anvil in pyproject.toml.

The file has each field's name and type, and none of anvil's text. Limits on length and most patterns are left out, so
a schema may accept more than anvil does. anvil_merge/anvil/schemas.py says how the file is read.
"""

import json
import tempfile
from datetime import datetime
from enum import EnumType
from importlib.metadata import version
from itertools import product
from pathlib import Path
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

from anvil.clock import SystemClock
from anvil.state import models, payloads
from anvil.state.sqlite import SqliteBackend
from pydantic import BaseModel
from pydantic.fields import FieldInfo

TARGET = Path(__file__).resolve().parents[1] / "anvil_merge" / "anvil" / "schemas.json"

Model = type[BaseModel]
Spec = dict[str, Any]  # one field's entry in the file

# anvil also makes these models of a payload, when it writes its row or reads it back. A value must fit both.
STORED_AS: dict[str, Model] = {
    "project.created": models.Project,
    "prd.parsed": models.PRD,
    "prd.revised": models.PRD,
    "feature.created": models.Feature,
    "task.created": models.Task,
    "task.synced_from_remote": models.Task,
    "conflict_group.upserted": models.ConflictGroup,
    "claim.created": models.Claim,
    "claim.renewed": models.Claim,
    "sync_mapping.upserted": models.SyncMapping,
}
# The types that anvil's code gives to fields which its payload models leave open.
TYPED_IN_CODE: dict[tuple[str, str], Any] = {
    ("prd.parsed", "requirements"): list[models.Requirement],
    ("prd.revised", "requirements_added"): list[models.Requirement],
    ("prd.revised", "requirements_superseded"): list[models.Requirement],
    ("prd.revised", "requirements_unchanged"): list[models.Requirement],
    ("task.expanded", "subtasks"): list[models.Task],
    ("task.scored", "scores"): models.Score,
    ("task.status_changed", "to"): models.TaskStatus,
}
# Records that need only be objects. No key is left off one on its way to anvil, as a digest may bind it.
OPAQUE = {
    *("RootSetClaimBinding", "ClaimCommandIssuer", "ProgressIssuerPayload", "CommandTimingReceipt"),
    *("ArtifactAssertion", "VerificationProfileReference", "VerificationProfileBinding", "RejectionQualityFinding"),
    "AcceptedAttemptInvalidation",  # a workspace never gets this part
}
PRIORITIES = ["critical", "high", "medium", "low"]
# Where the file departs from the models: payloads or records, their fields, and what to set. None unsets.
AMENDMENTS: list[tuple[list[str], list[str], Spec]] = [
    # anvil's code demands more than the field's type does.
    (["bundle.created"], ["task_ids"], {"least": 1}),
    (["bundle.claimed"], ["member_claims"], {"least": 1}),
    (["BundleMemberClaimPayload"], ["id", "task_id"], {"type": "name"}),
    (["planning.batch_applied"], ["expected_prd_revision"], {"least": 1}),
    (["task.created"], ["created_at", "updated_at"], {"optional": None}),
    # anvil fills these in for a subtask before it makes a Task of it.
    (["Task"], ["claims", "scores", "verification"], {"null": True}),
    (["Task"], ["parent_task_id"], {"type": "anything", "null": None}),
    # A clone stores the wording of each fault that its own anvil has written. An exact type would change that wording.
    (["task.created", "Task"], ["priority"], {"values": PRIORITIES}),
    (["prd.parsed", "prd.revised"], ["status"], {"type": "text", "values": None}),
    (["prd.parsed", "prd.revised"], ["source_size_bytes"], {"most": None}),
    (["PRDAssumption"], ["statement", "rationale"], {"type": "text"}),
    (["claim.created"], ["released_at"], {"type": "text"}),
    (["ClaimCommandProof"], ["command"], {"type": "text"}),
    (["ClaimCommandEvidenceCore"], ["command_base64", "cwd_relative"], {"type": "text"}),
    (["HookCommandAttribution"], ["task_revision"], {"type": "name"}),
    (
        ["ClaimCommandEvidenceCore", "ProgressEvidenceCorePayload", "ProgressSignedPayload"],
        ["repository_id", "task_revision"],
        {"type": "name"},
    ),
    (["DelegatedAgentObservation"], ["id"], {"type": "text"}),
    (["bundle.progress_noted"], ["creation_event_id"], {"type": "text"}),
    (
        ["bundle.claimed", "bundle.review_recorded", "bundle.superseded"],
        ["bundle_id", "creation_event_id"],
        {"type": "text"},
    ),
]
PLAIN_TYPES = {bool: "flag", datetime: "time", dict: "object", Any: "anything"}
PATTERNS = {"^[0-9a-f]{64}$": "digest", "^(?:[0-9a-f]{40}|[0-9a-f]{64})$": "commit"}


def payload_models() -> dict[str, Model]:
    with tempfile.TemporaryDirectory() as folder:
        backend = SqliteBackend(db_path=f"{folder}/state.db", events_path=f"{folder}/events.jsonl", clock=SystemClock())
        return {action: handler.payload_model for action, handler in backend._get_action_dispatch().items()}


class Generator:
    """Describes payloads, and collects in `records` the models that they refer to."""

    def __init__(self) -> None:
        self.records: dict[str, dict[str, Spec]] = {}

    def payload(self, action: str, model: Model) -> dict[str, Spec]:
        fields, stored = self.fields(model), STORED_AS.get(action)
        for key, spec in fields.items():
            if (action, key) in TYPED_IN_CODE:
                fields[key] = narrowed(spec, self.spec(TYPED_IN_CODE[action, key], []))
            elif stored and key in stored.model_fields:
                fields[key] = narrowed(spec, self.field(stored, key))
        return fields

    def fields(self, model: Model) -> dict[str, Spec]:
        return {field.alias or name: self.field(model, name) for name, field in model.model_fields.items()}

    def field(self, model: Model, name: str) -> Spec:
        field = model.model_fields[name]
        spec = self.spec(field.annotation, field.metadata)
        if spec["type"] in ("text", "name") and not accepts(model, name, "text"):
            if accepts(model, name, "2027-01-01T00:00:00Z"):
                spec["type"] = "time_as_text"
        elif spec["type"] == "text" and not accepts(model, name, ""):
            spec["type"] = "name"
        if not field.is_required():
            spec["optional"] = True
        if field.alias and model.model_config.get("populate_by_name"):
            spec["also_named"] = name
        return spec

    def spec(self, annotation: Any, metadata: list[Any]) -> Spec:
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
        if origin is Annotated:
            return self.spec(arguments[0], [*metadata, *arguments[1:]])
        if origin in (Union, UnionType):
            return self.union(arguments, metadata)
        if origin is Literal:
            return {"type": "one_of", "values": list(arguments)}
        if isinstance(origin, EnumType):
            return {"type": "one_of", "values": [member.value for member in annotation]}
        if origin in (list, tuple):
            return {"type": "list", "items": self.spec(arguments[0], [])} | limits(metadata, min_length="least")
        if origin is int:
            return {"type": "integer"} | limits(metadata, ge="least", le="most")
        if origin is str:
            found = limits(metadata, pattern="pattern", min_length="least")
            return {"type": PATTERNS.get(found.get("pattern", ""), "name" if found.get("least") else "text")}
        if origin in PLAIN_TYPES:
            return {"type": PLAIN_TYPES[origin]}
        if origin is payloads.PlanningBatchOperationPayload:
            return {"type": "operation", "actions": list(get_args(origin.model_fields["action"].annotation))}
        if origin.__name__ in OPAQUE:
            return {"type": "object"}
        self.records[origin.__name__] = self.fields(origin)
        return {"type": "record", "name": origin.__name__}

    def union(self, members: tuple[Any, ...], metadata: list[Any]) -> Spec:
        """Describe `X | None`, or a choice between models that one of their keys tells apart."""
        if NoneType in members:
            (member,) = (member for member in members if member is not NoneType)
            return self.spec(member, metadata) | {"null": True}
        key = limits(metadata, discriminator="key")["key"]
        names = {member.model_fields[key].default: self.spec(member, [])["name"] for member in members}
        for name in names.values():
            self.records[name][key] = {"type": "anything"}  # it has been checked by the time that it chose this record
        return {"type": "union", "key": key, "records": names}


def limits(metadata: list[Any], **names: str) -> Spec:
    """Return those of pydantic's constraints that are asked for, each under the name that is given for it."""
    constraints = [*metadata, *(inner for one in metadata if isinstance(one, FieldInfo) for inner in one.metadata)]
    found = ((ours, getattr(one, theirs, None)) for theirs, ours in names.items() for one in constraints)
    return {name: value for name, value in found if value is not None}


def accepts(model: Model, name: str, value: str) -> bool:
    """Tell whether a field's validators take a text. They are code, so the only way to know is to run them."""
    validators = model.__pydantic_decorators__.field_validators.values()
    try:
        for validator in validators:
            if name in validator.info.fields and validator.info.mode == "after":
                validator.func(value)
    except ValueError:
        return False
    return True


def narrowed(own: Spec, stored: Spec) -> Spec:
    """Give a payload's field the type that it is stored as, where its own says less. It is as optional as it was."""
    if own["type"] == "list" and own["items"]["type"] == "anything":
        return own | {"items": stored["items"]}
    if own["type"] not in ("text", "object", "anything"):
        return own
    if (own["type"], stored["type"]) == ("text", "time"):
        return own | {"type": "time_as_text"}
    return own | {key: value for key, value in stored.items() if key not in ("optional", "null")}


def amend(records: dict[str, dict[str, Spec]]) -> None:
    for names, keys, changes in AMENDMENTS:
        for name, key in product(names, keys):
            changed = records[name][key] | changes
            records[name][key] = {part: value for part, value in changed.items() if value is not None}


def generate() -> str:
    """Return the file's text. It has a line for each field, so that a diff shows what a release of anvil changed."""
    generator = Generator()
    by_action = {action: generator.payload(action, model) for action, model in payload_models().items()}
    amend(by_action | generator.records)
    sections = {"payloads": by_action, "records": generator.records}
    members = {"anvil": json.dumps(version("anvil-state"))}
    for title, section in sections.items():
        records = {
            name: block({key: json.dumps(spec) for key, spec in section[name].items()}, depth=2)
            for name in sorted(section)
        }
        members[title] = block(records, depth=1)
    return block(members, depth=0) + "\n"


def block(members: dict[str, str], depth: int) -> str:
    """Lay out a JSON object whose values are JSON text already."""
    indent = "  " * depth
    lines = ",\n".join(f"{indent}  {json.dumps(key)}: {text}" for key, text in members.items())
    return f"{{\n{lines}\n{indent}}}" if members else "{}"


if __name__ == "__main__":
    TARGET.write_text(generate(), encoding="utf-8")
