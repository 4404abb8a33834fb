"""Event ids, as released anvil computes them, and new lines that carry them."""

import json
from datetime import datetime
from typing import Any

from anvil_merge.log.event import Event, Payload, encode, exact, instant_of, parse, timestamp_of


def hash_id(fields: Payload) -> str:
    """Return the id that a decoded line should have. The lamport is not hashed."""
    parts = (
        fields.get("parent_event_id") or "",
        fields["action"],
        fields.get("target_kind", ""),
        fields.get("target_id", ""),
        json.dumps(fields.get("payload_json", {}), sort_keys=True, separators=(",", ":")),
        fields.get("actor", ""),
        instant_of(fields["timestamp"]).isoformat(),
    )
    return "E-" + _sha256("\x1f".join(parts))[:12]


def digest(domain: str, value: Any) -> str:
    """Return anvil's domain-separated digest of a JSON value."""
    text = json.dumps(value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
    return _sha256(f"{domain}\0{text}")


def _sha256(text: str) -> str:
    import hashlib  # loading OpenSSL takes 2 ms, and a merge without conflicts hashes nothing

    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()


def operation_id(index: int, operation: Payload) -> str:
    """Return the id by which later payloads cite one operation of a planning batch."""
    return "E-" + digest("anvil.planning-batch-nested.v1", {"index": index, **operation})[:12]


def is_sequence_id(event_id: str) -> bool:
    """Tell a local-mode id, such as E000001, from a hash id."""
    return event_id[1:].isdecimal() and event_id.isascii() and event_id[0] == "E"


def sequence_id(number: int) -> str:
    return f"E{number:06d}"


def envelope(instant: datetime, actor: str, action: str, kind: str, target: str, payload: Payload) -> Payload:
    """Return the fields of a line that has no id yet, in anvil's order."""
    return {
        "timestamp": timestamp_of(instant),
        "actor": actor,
        "action": action,
        "target_kind": kind,
        "target_id": target,
        "payload_json": payload,
    }


def issue(fields: Payload, parent: str | None, lamport: int | None) -> Event:
    """Chain fields to a parent and give them their hash id."""
    fields = fields | {"id": "", "parent_event_id": parent, "lamport": lamport}
    return parse(encode(fields | {"id": hash_id(fields)}))


def reissue(event: Event, parent: str | None, lamport: int | None) -> Event:
    return issue(exact(event.line), parent, lamport)
