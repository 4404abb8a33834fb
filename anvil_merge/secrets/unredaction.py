"""Putting back text that a scrub took, in events that have moved on since."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from typing import Any

from anvil_merge.anvil import digest_rebinding
from anvil_merge.anvil.translation import content_of
from anvil_merge.log import carriers
from anvil_merge.log.event import Event, Payload, exact
from anvil_merge.secrets.log_purge import Overlay
from anvil_merge.secrets.spans import MARKER_START


class Originals:
    """The events that this clone scrubbed, each given as it was and as it became."""

    def __init__(self, pairs: Iterable[tuple[Event, Event]]) -> None:
        self._events: dict[object, list[Payload]] = {}
        self._lines: dict[str, set[str]] = {}  # what each line with a marker has stood for
        for old, new in (map(carriers.unwrapped, pair) for pair in pairs):
            self._events.setdefault((old.instant, old.action), []).append(exact(old.line))
            for before, after in zip(_lines_in(old.payload), _lines_in(new.payload), strict=False):
                if MARKER_START in after and before != after and before.startswith(after.partition(MARKER_START)[0]):
                    self._lines.setdefault(after, set()).add(before)

    def restored(self, event: Event) -> Payload:
        """Return an event's fields with its own text, and with the lines that it copied from a scrubbed PRD."""
        fields: Payload = exact(event.line)
        for original in self._events.get((event.instant, event.action), ()):
            fields = Overlay(may_restore=True, may_remove=False).of(fields, original)
        if (content := content_of(fields)) and MARKER_START.encode() in event.line:
            content.update(self._filled(content))
        return fields

    def with_source_text(self, fields: Payload) -> Payload | None:
        """Return a PRD event's fields with the lines that its text has lost here, or None if it has lost none."""
        edited = deepcopy(fields)
        content = content_of(edited)
        content.update({key: self._filled(content[key]) for key in ("title", "source_text") if key in content})
        try:
            digest_rebinding.rebind(fields, edited, {})
        except digest_rebinding.Bound:
            return None
        return edited if edited != fields else None

    def _filled(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self._filled(member) for key, member in value.items()}
        if isinstance(value, list):
            return list(map(self._filled, value))
        if not isinstance(value, str):
            return value
        options = ((line, self._lines.get(line, set())) for line in value.split("\n"))
        return "\n".join(min(texts) if len(texts) == 1 else line for line, texts in options)


def _lines_in(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from value.split("\n")
    elif isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _lines_in(member)
