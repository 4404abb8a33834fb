"""The lines that anvil 0.6.16 can replay. It stops at any other, and then every one of its commands fails."""

from anvil_merge.anvil import shapes
from anvil_merge.anvil.schemas import bundles, plans, trackers, work
from anvil_merge.anvil.shapes import ANYTHING, OBJECT, TEXT, TIME, Fault, optional, record
from anvil_merge.log.actors import DEVICE_KEY
from anvil_merge.log.event import Event, decode

PAYLOADS = plans.PAYLOADS | work.PAYLOADS | bundles.PAYLOADS | trackers.PAYLOADS

_ENVELOPE = record(
    **dict.fromkeys(("id", "actor", "action", "target_kind", "target_id"), TEXT),
    **dict.fromkeys(("parent_event_id", "lamport"), optional(ANYTHING)),
    timestamp=TIME,
    payload_json=optional(OBJECT),
)


def faults(event: Event) -> list[Fault]:
    """Return what anvil would not accept. An action that we do not know may be a newer anvil's, and has no fault."""
    if event.action not in PAYLOADS:
        return []
    payload = {key: value for key, value in event.payload.items() if key != DEVICE_KEY}
    in_payload = shapes.faults(payload, PAYLOADS[event.action], ("payload_json",))
    return shapes.faults(decode(event.line), _ENVELOPE) + in_payload
