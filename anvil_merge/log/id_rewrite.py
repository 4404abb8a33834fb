"""Giving events new ids, and keeping every reference to them whole."""

from typing import Any

from anvil_merge.log.event import Event, Payload, exact
from anvil_merge.log.ids import issue, operation_id

_REFERENCES = ("_id", "_ids", "_dependencies", "_tasks", "_superseded_by", "_sha256", "_digest", "_audit_note")


class Rewriter:
    """Re-issues events in order. `renames` maps each old id or digest to its new value, and grows as it goes."""

    def __init__(self) -> None:
        self.renames: dict[str, str] = {}

    def remap(self, value: Any, key: str = "") -> Any:
        """Return a copy with its references renamed. Free text that happens to equal an id stays."""
        if isinstance(value, dict):
            return {name: self.remap(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.remap(item, key) for item in value]
        if isinstance(value, str) and f"_{key}".endswith(_REFERENCES):
            return self.renames.get(value, value)
        return value

    def fields(self, event: Event, edited: Payload | None = None) -> Payload:
        """Return an event's fields, or an edited copy of them, with references renamed."""
        old = exact(event.line)
        new: Payload = self.remap(edited or old)
        before, after = _operations(old), _operations(new)
        for index, operation in enumerate(before):  # an operation may cite the ones before it
            after[index] = self.remap(after[index])
            if after[index] != operation:
                self.renames[operation_id(index, operation)] = operation_id(index, after[index])
        return new

    def issue(self, event: Event, fields: Payload, parent: str | None, lamport: int | None) -> Event:
        new = issue(fields, parent, lamport)
        self.renames[event.id] = new.id
        return new


def _operations(fields: Payload) -> list[Payload]:
    operations = fields.get("payload_json", {}).get("operations")
    return operations if isinstance(operations, list) and all(isinstance(op, dict) for op in operations) else []
