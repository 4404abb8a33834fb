"""Typed reading of payloads, which may hold anything."""

from datetime import datetime

from anvil_merge.log.event import Event, Payload, instant_of

DEFAULT_PRD = "default"
SYSTEM_ACTOR = "anvil-merge"  # the actor of every event that derives from others
VERDICT = "claim.superseded"
ANVIL_MARK = "state.initialized"  # anvil writes it and we never do
BATCH = "planning.batch_applied"


class Malformed(Exception):
    def __init__(self, key: str) -> None:
        super().__init__(f"its payload has no usable {key}")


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
        batch._replace(action=loose(op, "action"), target_id=loose(op, "target_id"), payload=nested(op, "payload_json"))
        for op in objects(batch.payload, "operations")
    ]


def recorded_reason(carrier: Event) -> str:
    return loose(carrier.payload, "resolution")


def task_named(event: Event) -> str:
    return loose(event.payload, "task_id") or (event.target_id if event.target_kind == "task" else "")


def claim_named(event: Event) -> str:
    return loose(event.payload, "claim_id") or (event.target_id if event.target_kind == "claim" else "")


def tasks_defined(event: Event) -> list[Payload]:
    """Return the definition of each task that an event creates or replaces."""
    if event.action == BATCH:
        return [operation.payload for operation in operations(event) if operation.action == "task.created"]
    if event.action == "task.created":
        return [{"id": event.target_id} | event.payload]
    return objects(event.payload, "subtasks") if event.action == "task.expanded" else []
