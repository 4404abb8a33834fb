"""Typed reading of payloads, which may hold anything."""

from datetime import datetime
from typing import NamedTuple

from anvil_merge.log.event import AUDIT_NOTE, Event, Payload, instant_of
from anvil_merge.log.ids import operation_id
from anvil_merge.state.reasons import Malformed

DEFAULT_PRD = "default"
CHOICE = "choice.made"
ID_NOTE_STRATEGY = "id_settled"
BATCH = "planning.batch_applied"


class IdNote(NamedTuple):
    """A merge's note of which task has an id that two branches used."""

    task_id: str
    creation_id: str  # "" if neither has it
    content_id: str  # the PRD revision that counted then


def text(payload: Payload, key: str, default: str | None = None) -> str:
    """Return a string field. Without a default it is required."""
    value = payload.get(key)
    if type(value) is str:
        return value
    if value is None and default is not None:
        return default
    raise Malformed(key)


def loose(payload: Payload, key: str) -> str:
    """Return a string field, or "" where there is anything else."""
    value = payload.get(key)
    return value if type(value) is str else ""


def number(payload: Payload, key: str) -> int:
    """Return a counter, or 0 where there is none."""
    value = payload.get(key)
    return value if type(value) is int and 0 < value < 2**53 else 0


def names(payload: Payload, key: str) -> tuple[str, ...]:
    value = payload.get(key)
    if not value:
        return ()
    if type(value) is list and set(map(type, value)) == {str}:
        return tuple(value)
    raise Malformed(key)


def objects(payload: Payload, key: str) -> list[Payload]:
    value = payload.get(key)
    return [item for item in value if type(item) is dict] if type(value) is list else []


def nested(payload: Payload, key: str) -> Payload:
    value = payload.get(key)
    return value if type(value) is dict else {}


def instant(timestamp: str) -> datetime | None:
    try:
        return instant_of(timestamp)
    except ValueError:
        return None


def operations(batch: Event) -> list[Event]:
    """Return the operations of a planning batch, as events that share its id and clock."""
    return [
        batch._replace(
            action=loose(op, "action"),
            target_kind=loose(op, "target_kind"),
            target_id=loose(op, "target_id"),
            payload=nested(op, "payload_json"),
        )
        for op in objects(batch.payload, "operations")
    ]


def content_operation(plan: Payload) -> tuple[str, Payload] | None:
    """Return the id and the fields of the parse or revision that a plan contains."""
    found = [
        (operation_id(index, operation), operation)
        for index, operation in enumerate(objects(plan, "operations"))
        if operation.get("action") in ("prd.parsed", "prd.revised")
    ]
    return found[0] if len(found) == 1 else None


def id_note(event: Event) -> IdNote | None:
    if event.action == AUDIT_NOTE and event.payload.get("strategy") == ID_NOTE_STRATEGY:
        return IdNote(event.target_id, loose(event.payload, "external_id"), loose(event.payload, "audit_note"))
    return None


def claims_made(event: Event) -> list[str]:
    """Return the id of a new claim, or those of the claims on a bundle's members."""
    if members := objects(event.payload, "member_claims"):
        return [loose(member, "id") for member in members]
    return [loose(event.payload, "id") or event.target_id]


def submission_judged(review: Event) -> str:
    """Return the id of the submission that a review names, or "" if it names none."""
    return loose(nested(review.payload, "rejection"), "review_attempt_id") or loose(review.payload, "review_attempt_id")


def task_named(event: Event) -> str:
    return loose(event.payload, "task_id") or (event.target_id if event.target_kind == "task" else "")


def claim_named(event: Event) -> str:
    return loose(event.payload, "claim_id") or (event.target_id if event.target_kind == "claim" else "")


def tasks_defined(event: Event) -> list[Payload]:
    """Return the definition of each task that an event creates or replaces."""
    if event.action == BATCH:
        return [task for step in operations(event) if step.action == "task.created" for task in tasks_defined(step)]
    if event.action == "task.created":
        return [event.payload | {"id": event.target_id} if event.payload.get("id") is None else event.payload]
    return objects(event.payload, "subtasks") if event.action == "task.expanded" else []
