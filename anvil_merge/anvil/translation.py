"""One event in its two forms: a numbered line of a workspace, and a line of the shared log with a hash id.

`E000041` on one machine is `E000057` on another, so each id that a payload cites is renamed on the way. So is the id
of an operation in a planning batch, which is a digest of a payload that may itself cite an id.
"""

import re
from collections.abc import Mapping
from typing import Any

from anvil_merge.anvil import digest_rebinding, uncheckable_proofs
from anvil_merge.log.actors import DEVICE_KEY
from anvil_merge.log.event import Event, Payload, encode, exact, parse
from anvil_merge.log.id_rewrite import Rewriter
from anvil_merge.log.ids import envelope, sequence_id
from anvil_merge.state.fields import BATCH, content_operation, loose, nested, objects

HELPER = "anvil-merge.bridge"  # the actor of a line that only one workspace needs, and that is never sent
REDACTED = "[REDACTED:"
CONTENT_ACTIONS = ("prd.parsed", "prd.revised")

_OWN_DIGESTS = ("source_sha256", "material_sha256")
# What may differ between the two forms of one event, besides redacted text.
_VARYING_KEYS = (
    "event_id",
    "sha256",
    "digest",
    "size_bytes",
    "base64",
    "source_text",
    "title",
    *uncheckable_proofs.ADAPTED_KEYS,
)


class Translator(Rewriter):
    """Takes events across in order, in one direction. `renames` starts as all that is known, and grows."""

    def __init__(self, renames: Mapping[str, str] | None = None) -> None:
        super().__init__()
        self.renames.update(renames or {})

    def remap(self, value: Any, key: str = "") -> Any:
        """Rename the ids and digests that a value cites, except a PRD's own digests.

        Those must fit its own text, even if an earlier revision with that text was renamed.
        """
        renamed = super().remap(value, key)
        if isinstance(value, dict) and "source_text" in value:
            for name in _OWN_DIGESTS:
                if own := loose(value, name):
                    renamed[name] = own
                    self.renames.pop(own, None)
        return renamed

    def to_shared(self, line: Event, parent: str | None, lamport: int, device: Payload) -> Event:
        fields = self.fields(line)
        fields["payload_json"] = fields.get("payload_json", {}) | {DEVICE_KEY: device}
        return self.issue(line, fields, parent, lamport)

    def to_local(self, event: Event, number: int, edited: Payload | None = None) -> list[Event]:
        """Return the lines that stand for an event, numbered from `number`. The last is the event itself.

        `edited` is a changed copy of its fields, to use in their place.
        """
        fields = self.fields(event, edited)
        fields.get("payload_json", {}).pop(DEVICE_KEY, None)
        for key in ("id", "parent_event_id", "lamport"):
            fields.pop(key, None)
        drafts = _voiding(event, fields) if voids_acceptance(event) else [fields]
        lines = [parse(encode(draft | {"id": sequence_id(number + at)})) for at, draft in enumerate(drafts)]
        if not is_named_after_operation(event):
            self.renames[event.id] = lines[-1].id
        return lines


def retitled(fields: Payload, title: str) -> Payload:
    """Put a title into a PRD event's fields and its source text, and return the fields.

    In git mode anvil lays the winning title over the winning text. In local mode the text must hold it.
    """
    content = content_of(fields)
    source, before = loose(content, "source_text"), loose(content, "title")
    if heading := re.search(rf"(?m)^ {{0,3}}#[ \t]+(?i:Project:[ \t]*)?({re.escape(before)})", source):
        content["source_text"] = source[: heading.start(1)] + title + source[heading.end(1) :]
        content |= digest_rebinding.prd_binding(content["source_text"], title, heading.start(1))
    if heading or not source:
        content["title"] = title
    return fields


def content_of(fields: Payload) -> Payload:
    """Return the part of a decoded line that holds a PRD's text, or an empty dict if it holds none."""
    if fields.get("action") in CONTENT_ACTIONS:
        return nested(fields, "payload_json")
    if fields.get("action") == BATCH:
        for operation in objects(nested(fields, "payload_json"), "operations"):
            if content := content_of(operation):
                return content
    return {}


def content_in(event: Event) -> Payload:
    return content_of({"action": event.action, "payload_json": event.payload})


def is_named_after_operation(event: Event) -> bool:
    """Tell whether a batch has the id of its PRD operation, as `migrate` gives it.

    An event that cites that id means the operation.
    """
    content = content_operation(event.payload) if event.action == BATCH else None
    return content is not None and content[0] == event.id


def voids_acceptance(event: Event) -> bool:
    return event.action == "task.applied" and bool(nested(event.payload, "invalidation"))


def _voiding(event: Event, fields: Payload) -> list[Payload]:
    """Spell a voided acceptance as two steps that bind no digest: back to review, then rejected.

    anvil's own form binds the number that the acceptance has in the writer's workspace, and the exact rows of its
    database. Any other workspace would refuse to open.
    """
    payload = fields["payload_json"]
    step = {"task_id": payload.get("task_id"), "from": "done", "to": "needs_review", "reason": "acceptance voided"}
    rejection = {key: payload[key] for key in ("task_id", "reviewer", "decision", "notes") if key in payload}
    return [
        envelope(event.instant, HELPER, "task.status_changed", "task", event.target_id, step),
        fields | {"payload_json": rejection},
    ]


def are_twins(line: Event, event: Event) -> bool:
    """Tell whether a workspace's line and a shared event are one event, by content and with no table of ids."""
    if (line.instant, line.action) != (event.instant, event.action):
        return False
    if not _alike([line.actor, line.target_id], [event.actor, event.target_id]):
        return False
    return _alike(line.payload, event.payload)


def _alike(local: Any, shared: Any) -> bool:
    """Tell whether two values are the two forms of one.

    The shared form may have more keys: its device, the digest of a voiding, or one that anvil does not know.
    """
    if local == shared:
        return True
    if isinstance(local, dict) and isinstance(shared, dict):
        compared = (key for key in local if not key.endswith(_VARYING_KEYS))
        return all(_alike(local[key], shared.get(key)) for key in compared)
    if isinstance(local, list) and isinstance(shared, list):
        return len(local) == len(shared) and all(map(_alike, local, shared))
    return isinstance(shared, str) and REDACTED in shared


def renames_between(line: Event, twin: Event) -> dict[str, str]:
    """Return the shared value of each operation id and digest that a line defines, where the two differ."""
    if line.action not in (*CONTENT_ACTIONS, BATCH, "evidence.submitted"):
        return {}
    local, shared = exact(line.line), exact(twin.line)
    rewriter = Rewriter()
    rewriter.fields(line, shared)
    renames = rewriter.renames
    if line.action == "evidence.submitted":
        pairs = [(digest_rebinding.evidence_digest(local), digest_rebinding.evidence_digest(shared))]
    else:
        pairs = [(loose(content_of(local), key), loose(content_of(shared), key)) for key in _OWN_DIGESTS]
    return renames | {old: new for old, new in pairs if old != new}
