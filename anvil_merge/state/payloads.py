"""What we agree to write, and what `verify` expects of an envelope. The field names are anvil's."""

from typing import Annotated, Any, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field, ValidationError

from anvil_merge.errors import Refusal
from anvil_merge.log.event import Payload

Name = Annotated[str, Field(min_length=1, max_length=512, pattern=r"\S")]
Text = Annotated[str, Field(max_length=64 * 1024)]
Many = Annotated[list[Annotated[str, Field(min_length=1, max_length=4096)]], Field(max_length=1000)]
Time = Annotated[AwareDatetime, Field(strict=False)]


class Model(BaseModel):
    model_config = ConfigDict(strict=True, defer_build=True)


class Envelope(Model):
    timestamp: Time
    actor: Name
    action: Annotated[str, Field(pattern=r"^[\w.:-]{1,128}$")]
    target_kind: Name
    target_id: Name
    payload_json: dict[str, Any]


class Feature(Model):
    id: Name
    title: Name
    description: Text = ""


class Task(Feature):
    feature_id: Name | None = None
    dependencies: Many = []
    likely_files: Many = []


class Renewal(Model):
    claim_id: Name
    lease_expires_at: Time
    last_heartbeat_at: Time
    renewed_by: Name | None = None


class Claim(Model):
    id: Name
    task_id: Name
    claimed_by: Name
    lease_expires_at: Time
    expected_files: Many = []


class Release(Model):
    claim_id: Name
    released_by: Name
    release_reason: Text | None = None
    force: bool = False


class Expiry(Model):
    claim_id: Name
    detected_at: Time
    reason: Text
    task_id: Name | None = None
    expired_at: Time | None = None


class Submission(Model):
    task_id: Name
    claim_id: Name
    submitted_by: Name
    evidence_id: Name
    commands_run: Many = []
    files_changed: Many = []
    output_excerpt: Text | None = None
    known_limitations: Text | None = None


class Review(Model):
    task_id: Name
    reviewer: Name
    decision: Literal["accepted", "rejected"]
    notes: Text | None = None
    schema_version: Literal[1] | None = None
    review_attempt_id: Name | None = None


class PrdContent(Model):
    prd_id: Name = "default"
    title: Annotated[str, Field(max_length=512)] = ""


class Note(Model):
    task_id: Name
    actor: Name
    notes: Text
    noted_at: Time
    phase: Name | None = None
    detail: Text | None = None


class FileChange(Model):
    file: Name | None = None
    tool: Name | None = None
    actor: Name | None = None
    changed_at: Time | None = None


_MODELS: dict[str, type[Model]] = {
    "feature.created": Feature,
    "task.created": Task,
    "claim.created": Claim,
    "claim.renewed": Renewal,
    "claim.released": Release,
    "claim.stale": Expiry,
    "evidence.submitted": Submission,
    "task.applied": Review,
    "prd.parsed": PrdContent,
    "prd.revised": PrdContent,
    "progress.noted": Note,
    "file_changed": FileChange,
}


def check(fields: Payload, closed: bool) -> None:
    """Refuse a line that we should not write. A `closed` payload may have no field that its model lacks."""
    problem = fault(Envelope, fields)
    if not problem and (model := _MODELS.get(fields["action"])):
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
