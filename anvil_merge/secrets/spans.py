"""Where a secret stands in a text, and the marker that takes its place."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

MARKER_START = "[REDACTED:"


class Span(NamedTuple):
    start: int
    end: int
    kind: str
    secret: str  # as decoded, so it can differ from the text between start and end


class TeamRule(NamedTuple):
    """A rule from config.yaml, as a scan uses it."""

    kind: str
    spans: Callable[[str], Iterable[Span]]


TeamRules = Sequence[TeamRule]


def marker(kind: str) -> str:
    return f"{MARKER_START}{kind}]"


def outermost(spans: Iterable[Span]) -> list[Span]:
    """Sort spans and drop those inside another. Of equal spans, the first stays."""
    kept: list[Span] = []
    for span in sorted(spans, key=lambda span: (span.start, -span.end)):
        if not kept or span.end > kept[-1].end:
            kept.append(span)
    return kept


def replaced(text: str, spans: Iterable[Span]) -> str:
    """Put a marker in the place of each span. Spans that overlap share one."""
    pieces, done = [], 0
    for span in outermost(spans):
        if span.start >= done:
            pieces += [text[done : span.start], marker(span.kind)]
        done = span.end
    return "".join(pieces) + text[done:]
