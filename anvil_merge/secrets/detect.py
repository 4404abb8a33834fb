"""Find the secrets in one string."""

from __future__ import annotations

import re
from itertools import chain

from anvil_merge.secrets import patterns
from anvil_merge.secrets.rules.encodings import views

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

# Start, end, kind and secret. The secret is as decoded, so it can differ from the text between start and end.
Span = tuple[int, int, str, str]

MARKER_START = "[REDACTED:"

# Every token format has a run of this many token characters, not all of them small letters. Most text has none.
_RUN = b"a" * 16
_SHAPES = {**dict.fromkeys(b"abcdefghijklmnopqrstuvwxyz_-+/", "a"), **dict.fromkeys(b"0123456789", "A")}
_SHAPES.update(dict.fromkeys(range(ord("A"), ord("Z") + 1), "A"))
_SHAPE = "".join([_SHAPES.get(byte, " ") for byte in range(256)]).encode()


class _Index:
    """The rules by the literals that they need, so that a rule is compiled and run only where it could match."""

    def __init__(self) -> None:
        self.rules = patterns.load()
        self.compiled: dict[int, re.Pattern[str]] = {}
        self.tokens: dict[str, list[int]] = {}
        self.contexts: dict[str, list[int]] = {}
        for number, (_, _, _, triggers, _, mode) in enumerate(self.rules):
            for trigger in triggers:
                (self.tokens if mode == patterns.TOKEN else self.contexts).setdefault(trigger, []).append(number)
        # One search for a separator can rule out all the token triggers that end in it.
        self.by_separator: dict[str, list[str]] = {"_": [], "-": [], ".": [], "": []}
        for trigger in self.tokens:
            self.by_separator[trigger[-1:] if trigger[-1:] in "_-." else ""].append(trigger)

    def scan(self, text: str) -> list[Span]:
        plain = text.encode("ascii", "replace")  # Unlike str.lower, this keeps every offset.
        # Nearly every test run says "passed", which is no reason to compile the rules for "pass".
        lower = plain.lower().decode().replace("passed", "______")
        numbers: set[int] = set()
        for trigger in filter(lower.__contains__, self.contexts):
            numbers.update(self.contexts[trigger])
        shape = plain.translate(_SHAPE)
        if _RUN in shape.lower() and any(len(run) >= len(_RUN) and not run.islower() for run in shape.split()):
            for separator in filter(text.__contains__, self.by_separator):
                for trigger in filter(text.__contains__, self.by_separator[separator]):
                    numbers.update(self.tokens[trigger])
        return [span for number in sorted(numbers) for span in self._run(number, text, lower)]

    def _run(self, number: int, text: str, lower: str) -> list[Span]:
        kind, pattern, flags, triggers, check, mode = self.rules[number]
        regex = self.compiled.get(number)
        if regex is None:
            regex = self.compiled[number] = re.compile(pattern, flags)
        matches = _at_triggers(regex, triggers, text, lower) if mode == patterns.ANCHORED else regex.finditer(text)
        first = next(matches, None)
        if first is None:
            return []
        from anvil_merge.secrets.rules.checks import CHECKS  # Most runs never match anything.

        found = CHECKS[check](chain([first], matches))
        return [(start, end, kind or named_kind, text[start:end]) for start, end, named_kind in found]


def _at_triggers(regex: re.Pattern[str], triggers: tuple[str, ...], text: str, lower: str) -> Iterator[re.Match[str]]:
    """Yield what `finditer` would. `re` cannot skip ahead to a literal when it ignores case."""
    starts = []
    for trigger in filter(lower.__contains__, triggers):
        start = lower.find(trigger)
        while start >= 0:
            starts.append(start)
            start = lower.find(trigger, start + 1)
    done = 0
    for start in sorted(starts):
        if start >= done and (match := regex.match(text, start)):
            done = match.end()
            yield match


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
        spans = _index.scan(subject)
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
    if text.endswith(MARKER_START, 0, start):
        return bool(re.match(r"[a-z0-9-]{1,24}\]", text[start : start + 25]))
    return MARKER_START[:-1] in secret
