"""Find the secrets in one string."""

from __future__ import annotations

import re

from anvil_merge.secrets import patterns
from anvil_merge.secrets.rules.encodings import views

# Start, end, kind and secret. The secret is as decoded, so it can differ from the text between start and end.
Span = tuple[int, int, str, str]

MARKER_START = "[REDACTED:"

# Every token format has a run of this many word characters, and most text has none.
_RUN = b"w" * 16
_SHAPE = bytes(119 if byte < 128 and (chr(byte).isalnum() or chr(byte) in "_-+/") else 32 for byte in range(256))


class _Index:
    """The rules by the literals that they need, so that a rule is compiled and run only where it could match."""

    def __init__(self) -> None:
        self.rules = patterns.load()
        self.compiled: dict[int, re.Pattern[str]] = {}
        self.tokens: dict[str, list[int]] = {}
        self.contexts: dict[str, list[int]] = {}
        for number, (_, _, _, triggers, _, is_token) in enumerate(self.rules):
            for trigger in triggers:
                (self.tokens if is_token else self.contexts).setdefault(trigger, []).append(number)

    def triggered(self, text: str) -> list[int]:
        numbers: set[int] = set()
        for trigger in filter(text.lower().__contains__, self.contexts):
            numbers.update(self.contexts[trigger])
        if _RUN in text.encode("ascii", "replace").translate(_SHAPE):
            for trigger in filter(text.__contains__, self.tokens):
                numbers.update(self.tokens[trigger])
        return sorted(numbers)

    def run(self, number: int, text: str) -> list[Span]:
        kind, pattern, flags, _, check, _ = self.rules[number]
        regex = self.compiled.get(number)
        if regex is None:
            regex = self.compiled[number] = re.compile(pattern, flags)
        first = regex.search(text)
        if first is None:
            return []
        from anvil_merge.secrets.rules.checks import CHECKS  # Most runs never match anything.

        found = CHECKS[check](regex.finditer(text, first.start()))
        return [(start, end, kind or named_kind, text[start:end]) for start, end, named_kind in found]


_index: _Index | None = None


def scan(text: str, name: str = "", lead: str = "") -> list[Span]:
    """Return the secrets in `text` in order, none inside another.

    `name` is the key that the text is stored under. `lead` is text that stands before it, as in a command line.
    """
    global _index
    if _index is None:
        _index = _Index()
    found: list[Span] = []
    for view in views(text):
        subject, shift = lead + view.text, len(lead)
        spans = [span for number in _index.triggered(subject) for span in _index.run(number, subject)]
        if name:
            spans += _named(name, view.text, shift)
        for start, end, kind, secret in spans:
            if start >= shift and not _redacted(subject, start, secret):
                found.append((*view.source(start - shift, end - shift), kind, secret))
    return outermost(found) if found else found


def marker(kind: str) -> str:
    return f"{MARKER_START}{kind}]"


def outermost(spans: list[Span]) -> list[Span]:
    """Sort spans and drop those inside another. Of equal spans, the first stays."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span[0], -span[1])):
        if not kept or span[1] > kept[-1][1]:
            kept.append(span)
    return kept


def _named(name: str, text: str, shift: int) -> list[Span]:
    from anvil_merge.secrets.rules import names, values

    value, role = text.strip(), names.role(name)
    if not role or "\n" in value or not values.fits(role, value, values.QUOTED):
        return []
    start = shift + text.index(value)
    return [(start, start + len(value), names.KINDS[role], value)]


def _redacted(text: str, start: int, secret: str) -> bool:
    """Tell whether a match holds a marker or starts inside one, as in `user:[REDACTED:password]@host`."""
    return MARKER_START[:-1] in secret or text.endswith(MARKER_START, 0, start)
