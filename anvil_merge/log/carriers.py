"""Carriers: audit-only events that anvil ignores, each holding a line that it could not replay."""

from collections.abc import Iterable

from anvil_merge.log.event import AUDIT_NOTE, SYSTEM_ACTOR, Event, Unreadable, parse
from anvil_merge.log.ids import envelope, issue
from anvil_merge.log.lines import in_clock_order

ACTION = AUDIT_NOTE
SET_ASIDE = "set_aside"  # every carrier's resolution. It gives no reason, so that every merge writes the same line.


def carry(event: Event, task_id: str, reason: str = SET_ASIDE) -> Event:
    """Return a new carrier that holds the event."""
    payload = {
        "provider_id": SYSTEM_ACTOR,
        "task_id": task_id,
        "external_id": event.id,
        "strategy": SET_ASIDE,
        "resolution": reason,
        "audit_note": event.line.decode(),
    }
    fields = envelope(event.instant, SYSTEM_ACTOR, ACTION, "event", event.id, payload)
    return issue(fields, event.parent, event.lamport or None)


def cargo(event: Event) -> Event | None:
    """Return the event that a carrier holds, or None for any other line."""
    note = event.payload.get("audit_note")
    if event.action != ACTION or event.target_kind != "event" or not isinstance(note, str):
        return None
    try:
        held = parse(note.strip().encode())
    except Unreadable:
        return None
    return held._replace(carrier=event) if held.id == event.target_id else None


def unwrapped(line: Event) -> Event:
    """Return the event that a line holds: a carrier's cargo, or any other line itself."""
    return cargo(line) or line


def real_id(line: Event) -> str:
    """Return the id of the event that a line holds, carried or plain."""
    return line.target_id if line.action == ACTION and line.target_kind == "event" else line.id


def reason(carrier: Event) -> str:
    words = carrier.payload.get("resolution")
    return words if isinstance(words, str) else ""


def drop_originals(by_id: dict[str, Event]) -> None:
    """Remove each line that also stands inside a carrier: anvil would replay it."""
    for held in all_cargo(by_id.values()):
        by_id.pop(held.id, None)


def unwrap(lines: list[Event]) -> list[Event]:
    """Turn distinct lines in clock order into the real events, in clock order."""
    carried = all_cargo(lines)
    if not carried:
        return lines
    by_id = {event.id: event for event in lines}
    for held in reversed(carried):
        assert held.carrier
        del by_id[held.carrier.id]
        by_id[held.id] = held
    return in_clock_order(by_id.values())


def all_cargo(lines: Iterable[Event]) -> list[Event]:
    return [held for event in lines if event.action == ACTION and (held := cargo(event))]
