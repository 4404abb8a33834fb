"""Hashing and re-issuing plain events with orjson, for the commands that do so to every line of a log.

An id is the hash of the payload as Python's `json` spells it. orjson is five times as fast, and spells a payload the
same unless it holds a float or a character outside printable ASCII. Any other event takes the ordinary way.
"""

import hashlib
from typing import Any

import orjson

from anvil_merge.log.event import Event, Payload
from anvil_merge.log.id_rewrite import Rewriter


class _NotPlain(Exception):
    pass


def hash_id(event: Event, payload: Payload, parent: str | None) -> str:
    """Return the id of an event with this payload and parent, or "" if orjson cannot tell. A float may spoil it."""
    try:
        text = orjson.dumps(payload, option=orjson.OPT_SORT_KEYS)
    except orjson.JSONEncodeError:  # an integer past 64 bits, or deep nesting
        return ""
    if not text.isascii() or b"\x7f" in text:
        return ""
    before = f"{parent or ''}\x1f{event.action}\x1f{event.target_kind}\x1f{event.target_id}\x1f"
    after = f"\x1f{event.actor}\x1f{event.instant.isoformat()}"
    return "E-" + hashlib.sha256(before.encode() + text + after.encode()).hexdigest()[:12]


def reissue(event: Event, rewriter: Rewriter, parent: str | None, lamport: int) -> Event | None:
    """Return what the rewriter would issue for an event, or None if the event is not plain."""
    if "operations" in event.payload:  # a batch's operations have ids of their own
        return None
    try:
        fields = orjson.loads(event.line)
        _rename(fields, rewriter)
        payload = fields.get("payload_json", {})
        new = Event(lamport, event.instant, "", parent, *event[4:8], fields.get("target_id", ""), payload, b"")
        if not (new_id := hash_id(new, payload, parent)):
            return None
        fields |= {"id": new_id, "parent_event_id": parent, "lamport": lamport}
        # orjson's result keeps a buffer of 1 KiB or more, so it is copied.
        line = bytes(memoryview(orjson.dumps(fields)))
    except (_NotPlain, orjson.JSONDecodeError, orjson.JSONEncodeError):
        return None
    return Event(lamport, event.instant, new_id, *new[3:10], line)


def _rename(fields: dict[str, Any], rewriter: Rewriter) -> None:
    renames = rewriter.renames
    for key, value in fields.items():
        kind = type(value)
        if kind is str:
            if value in renames:
                fields[key] = rewriter.remap(value, key)
        elif kind is dict:
            _rename(value, rewriter)
        elif kind is float or (kind is list and any(type(item) is not str for item in value)):
            raise _NotPlain
        elif kind is list and value:
            fields[key] = rewriter.remap(value, key)
