"""One line of the log, and the event that it holds."""

import gc
import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import MAXYEAR, MINYEAR, UTC, datetime
from itertools import accumulate
from operator import itemgetter
from typing import Any, NamedTuple

Payload = dict[str, Any]

# The actor and the actions that belong to the format of the log.
SYSTEM_ACTOR = "anvil-merge"  # the actor of every event that derives from others
VERDICT = "claim.superseded"
OVERRULING = "event.superseded"  # a verdict on an event that is no claim
SNAPSHOT = "snapshot"
AUDIT_NOTE = "sync.conflict_detected"  # anvil only records it, so carriers and id notes are of this action
ANVIL_MARK = "state.initialized"  # anvil writes it and we never do

MAX_LINE_BYTES = 64 * 1024 * 1024
MAX_DEPTH = 256
MAX_VALUES = 1_000_000  # in a line. Parsed, each may take a hundred bytes.
_NOT_PUNCTUATION = bytes(set(range(256)) - set(b'"[]{},'))
_TYPES: dict[str, tuple[type, ...]] = {
    **dict.fromkeys(("id", "timestamp", "action", "actor", "target_kind", "target_id"), (str,)),
    "parent_event_id": (str, type(None)),
    "lamport": (int, type(None)),
    "payload_json": (dict,),
}
_DEFAULTS = {"actor": "", "target_kind": "", "target_id": "", "parent_event_id": None, "lamport": None}
_values_of = itemgetter(*_TYPES)

_compact_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode
_quick_loads: Callable[[bytes], Any] | None = None


class Unreadable(ValueError):
    """A line that is not an event. The message completes the sentence "line 7 ..."."""


class NotJson(Unreadable):
    """An unreadable line that may have been cut short."""


class Event(NamedTuple):
    """A parsed line. Its first three fields are its hybrid logical clock."""

    lamport: int
    instant: datetime
    id: str
    parent: str | None
    timestamp: str
    actor: str
    action: str
    target_kind: str
    target_id: str
    payload: Payload
    line: bytes
    carrier: "Event | None" = None  # the line that holds this one, if a merge set it aside


clock = itemgetter(0, 1, 2)
moment = itemgetter(0, 1)  # the part of the clock that a carrier shares with its cargo


def is_derived(event: Event) -> bool:
    """Tell whether a line stands in for another event. state/derived_events.py makes those."""
    return event.actor == SYSTEM_ACTOR and event.action not in (VERDICT, OVERRULING, SNAPSHOT, AUDIT_NOTE)


@contextmanager
def bulk() -> Iterator[None]:
    """Pause the cycle collector, which would walk a growing list of events again and again and find nothing."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()


def instant_of(timestamp: str) -> datetime:
    """Read an ISO 8601 timestamp. One with no offset is UTC."""
    instant = datetime.fromisoformat(timestamp)
    if instant.tzinfo is UTC:
        return instant
    if instant.year in (MINYEAR, MAXYEAR):
        raise ValueError("it may fall outside the calendar in UTC")
    return instant if instant.tzinfo else instant.replace(tzinfo=UTC)


def timestamp_of(instant: datetime) -> str:
    return instant.astimezone(UTC).isoformat().replace("+00:00", "Z")


def readable_time(timestamp: str) -> str:
    return f"{instant_of(timestamp).astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC"


def parse(line: bytes) -> Event:
    """Read one line, given without its line ending."""
    fields = decode(line)
    if type(fields) is not dict:
        raise Unreadable("is JSON but not an object")
    try:
        try:
            found = _values_of(fields)
        except KeyError:
            found = _values_of({**_DEFAULTS, "payload_json": {}, **fields})
        event_id, timestamp, action, actor, kind, target, parent, lamport, payload = found
        lamport = lamport or 0
        if type(lamport) is float:  # orjson rounds integers past 64 bits
            lamport = exact(line)["lamport"]
        if not (
            type(event_id) is type(action) is type(actor) is type(kind) is type(target) is str
            and (parent is None or type(parent) is str)
            and type(lamport) is int
            and type(payload) is dict
        ):
            raise TypeError
        if not event_id:
            raise KeyError("id")
        instant = instant_of(timestamp)
        values = (lamport, instant, event_id, parent, timestamp, actor, action, kind, target, payload, line, None)
        return tuple.__new__(Event, values)
    except KeyError as missing:
        raise Unreadable(f"has no {missing} field") from None
    except TypeError:
        wrong = [name for name, kind in _TYPES.items() if name in fields and type(fields[name]) not in kind]
        raise Unreadable(f"has the wrong type of value in {', '.join(wrong)}") from None
    except ValueError:
        raise Unreadable("has a timestamp that is not ISO 8601") from None


def decode(line: bytes) -> Any:
    """Parse JSON within the stated limits, accepting all that anvil's parser accepts."""
    if len(line) > 2 * MAX_DEPTH:
        _check_limits(line)
    if _quick_loads:
        try:
            return _quick_loads(line)
        except ValueError:
            pass  # orjson refuses NaN and lone surrogates
    try:
        value = exact(line)
        if b"\\ud" in line or b"\\uD" in line:  # a lone surrogate cannot be stored or printed, so it becomes "?"
            value = json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
        return value
    except (ValueError, RecursionError):
        raise NotJson("is not valid JSON in UTF-8") from None


def expect(size: int) -> None:
    """Say how many bytes are about to be parsed. For a few, importing orjson takes longer than it saves."""
    global _quick_loads
    if size > 1 << 20:
        from orjson import loads as _quick_loads


def exact(line: bytes) -> Any:
    """Parse slowly but with no rounding, for hashing and rewriting."""
    return json.loads(line.decode())


def encode(fields: Payload) -> bytes:
    """Spell a new line as anvil does: compact, in raw UTF-8."""
    return _compact_json(fields).encode(errors="backslashreplace")


def same_content(one: Event, other: Event) -> bool:
    """Tell whether two lines differ in spelling alone: spacing, key order, escapes, or the form of the timestamp."""
    return one.line == other.line or (clock(one) == clock(other) and _meaning(one) == _meaning(other))


def _meaning(event: Event) -> str:
    return json.dumps(
        exact(event.line) | {"timestamp": "", "lamport": 0, "parent_event_id": event.parent}, sort_keys=True
    )


def depths(line: bytes) -> Iterator[int]:
    """Yield the depth of nesting after each bracket that is not in a string."""
    return accumulate(1 if bracket in b"[{" else -1 for bracket in _punctuation(line).replace(b",", b""))


def _punctuation(line: bytes) -> bytes:
    """Return the brackets and commas that are not in a string. Raise Unreadable if there are too many values."""
    marks = line.replace(b"\\\\", b"").replace(b'\\"', b"").translate(None, _NOT_PUNCTUATION)
    if marks.count(b'"') <= 4 * MAX_VALUES:  # a value and its key have four
        marks = b"".join(marks.split(b'"')[::2])
        if sum(map(marks.count, b"[{,")) <= MAX_VALUES and len(marks) <= 2 * MAX_VALUES:
            return marks
    raise Unreadable(f"has more than the limit of {MAX_VALUES:,} values")


def _check_limits(line: bytes) -> None:
    if len(line) > MAX_LINE_BYTES:
        raise Unreadable(f"is longer than the limit of {MAX_LINE_BYTES >> 20} MiB")
    may_exceed = len(line) > MAX_VALUES or line.count(b"{") + line.count(b"[") > MAX_DEPTH
    if may_exceed and any(depth > MAX_DEPTH for depth in depths(line)):
        raise Unreadable(f"nests deeper than the limit of {MAX_DEPTH} levels")
