"""Find the secrets in one string.

A commit hook pays for every import, so the rules are loaded only when a text calls for them.
"""

import re
from collections.abc import Iterator

from anvil_merge.secrets import name_roles, triggers, value_checks
from anvil_merge.secrets.encodings import from_base64, views
from anvil_merge.secrets.spans import MARKER_START, Span, TeamRules, outermost

_BASE64 = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/"
# With this table a run of base64 becomes a run of "a", which `bytes.find` finds far faster than a pattern would.
_RUNS = bytes(ord("a") if byte in _BASE64 else ord(" ") for byte in range(256))
_LONG_RUN = b"a" * 32
_SHORT_TEXT = 400


def scan(text: str, name: str = "", lead: str = "", team: TeamRules = ()) -> list[Span]:
    """Return the secrets in `text` in order, none inside another.

    `name` is the key that the text is stored under. `lead` is text that stands before it, such as its command.
    """
    found = []
    for view in views(lead + text):
        spans = _by_rules(view.text, team)
        for span in spans:
            start, end = view.source(span.start, span.end)
            if start >= len(lead) and not _is_redacted(view.text, span, team):
                found.append(Span(start - len(lead), end - len(lead), span.kind, span.secret))
    if name:
        found += _by_name(name, text)
    return outermost(found) if found else found


def _by_rules(text: str, team: TeamRules) -> list[Span]:
    plain = text.encode("ascii", "replace")  # Unlike str.lower, this keeps every offset.
    # Nearly every test run says "passed", which is no reason to compile the rules for "pass".
    places = triggers.of_contexts().places(plain.lower().replace(b"passed", b"______"))
    if len(plain) > _SHORT_TEXT or _may_hold_token(plain):
        places.update(triggers.of_formats().places(plain))
    spans = [span for rule in team for span in rule.spans(text)]
    if places:
        from anvil_merge.secrets.rules.runner import spans_at

        spans += [span for span in spans_at(text, places) if not _is_ticket(text, span)]
    runs = plain.translate(_RUNS)
    if _LONG_RUN in runs:
        spans += _encoded(text, runs, team)
    return spans


def _is_ticket(text: str, span: Span) -> bool:
    """Tell whether a match is the id of a ticket after its title, as in `Forgot password: AUTH-123`."""
    if not re.fullmatch(r"[A-Z][A-Z\d]{1,9}-\d{1,6},?", span.secret):
        return False
    title = re.search(r"(?i)([a-z]+)[ -]pass[a-z]+:? +[(\[]?$", text[max(0, span.start - 60) : span.start])
    return title is not None and title[1].lower() not in ("temporary", "initial", "new", "your", "with", "default")


def _may_hold_token(plain: bytes) -> bool:
    """Tell whether a text may have a token in a vendor's format.

    Every format is a word of 16 characters or more, with a capital or a digit.
    """
    for word in plain.split():
        if len(word) >= 16 and (not word.islower() or word.translate(None, b"0123456789") != word):
            return True
    return False


def _encoded(text: str, runs: bytes, team: TeamRules) -> Iterator[Span]:
    """Yield each run of base64 that decodes to text with a secret in it."""
    start = runs.find(_LONG_RUN)
    while start >= 0:
        end = runs.find(b" ", start)
        body = text[start:end] if end >= 0 else text[start:]
        end = start + len(body)
        if (from_base64(body[:32]) or "").isascii():
            decoded = from_base64(body[:-1] if len(body) % 4 == 1 else body) or ""
            if scan(decoded, team=team):
                end += len(text[end : end + 2]) - len(text[end : end + 2].lstrip("="))
                yield Span(start, end, "encoded-secret", text[start:end])
        start = runs.find(_LONG_RUN, end)


def _by_name(name: str, text: str) -> Iterator[Span]:
    """Yield the whole text, if it is a secret under this name."""
    role = name_roles.role(name)
    if role is None or "\n" in text.strip():
        return
    for view in views(text):
        value = view.text.strip()
        if MARKER_START not in value and value_checks.fits(role, value, value_checks.Style.QUOTED):
            start = view.text.index(value)
            yield Span(*view.source(start, start + len(value)), role.kind, value)


def _is_redacted(text: str, span: Span, team: TeamRules) -> bool:
    """Tell whether a match holds a marker or starts inside one, as in `user:[REDACTED:password]@host`."""
    opening = text.rfind(MARKER_START, max(0, span.start - 50), span.start + len(MARKER_START))
    if opening >= 0:
        kind, closing, _ = text[opening + len(MARKER_START) : opening + 52].partition("]")
        # A token that someone has dressed up as a marker is still a token.
        is_marker = closing and (re.fullmatch("[a-z0-9-]{1,24}", kind) or any(rule.kind == kind for rule in team))
        if is_marker and span.start <= opening + len(MARKER_START) + len(kind):
            return True
    return MARKER_START[:-1] in span.secret and not any(rule.kind == span.kind for rule in team)
