"""What the API returns. These are plain dictionaries, and `--json` prints them as they are."""

from typing import Any, NotRequired, TypedDict

from anvil_merge.state.conflicts import Conflict


class TaskRow(TypedDict):
    id: str
    alias: str
    title: str
    status: str
    feature_id: str
    dependencies: list[str]
    files: list[str]


class ClaimRow(TypedDict):
    id: str
    alias: str
    task_id: str
    claimed_by: str
    status: str
    lease_expires_at: str
    superseded_by: str


class FeatureRow(TypedDict):
    id: str
    alias: str
    title: str


class PrdRow(TypedDict):
    id: str
    title: str
    status: str
    revision: int


class Status(TypedDict):
    tasks: list[TaskRow]
    claims: list[ClaimRow]
    features: list[FeatureRow]
    prds: list[PrdRow]


class EventRow(TypedDict):
    seq: int
    id: str
    parent_event_id: str | None
    lamport: int | None
    timestamp: str
    actor: str
    action: str
    target_kind: str
    target_id: str
    payload_json: dict[str, Any]
    suppressed: str | None  # why it has no effect
    carrier_id: str | None


class Receipt(TypedDict):
    """What a write did."""

    id: str  # of the task, feature, claim or PRD that it is about
    alias: str
    event_id: str
    action: str
    redacted: list[dict[str, str]]  # the findings that were kept out of the log
    notices: NotRequired[list[str]]  # what the writer should know besides


__all__ = ["ClaimRow", "Conflict", "EventRow", "FeatureRow", "PrdRow", "Receipt", "Status", "TaskRow"]
