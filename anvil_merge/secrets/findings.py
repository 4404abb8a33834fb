"""Secrets in lines of a log, and the fingerprints by which a false alarm is allowed."""

import re
from collections.abc import Container, Iterable
from typing import Any, NamedTuple

from anvil_merge.anvil import carriers
from anvil_merge.log.event import Unreadable, decode, encode, parse
from anvil_merge.log.ids import digest, is_sequence_id
from anvil_merge.secrets.payload import find, redact
from anvil_merge.secrets.policy import Policy


class Finding(NamedTuple):
    event_id: str  # "" for a line that is not an event
    field: str
    kind: str
    fingerprint: str
    secret: str  # never shown
    where: str = ""  # a file and line, or a commit and file

    def public(self) -> dict[str, str]:
        return {name: value for name, value in self._asdict().items() if name != "secret"}


def allowed_in(text: bytes) -> set[str]:
    """Read the committed list of false alarms: a fingerprint at the start of each line."""
    return {line.split()[0] for line in text.decode("utf-8-sig", errors="replace").splitlines() if line.strip()}


def in_lines(
    lines: list[tuple[bytes, str]], allowed: Policy | Container[str], known: Iterable[bytes] = ()
) -> list[Finding]:
    """Scan lines, each given with where it is.

    A snapshot repeats the titles of other events. Such text is judged in those events, whether here or `known`.
    """
    found = [(line, finding._replace(where=where)) for line, where in lines for finding in in_line(line, allowed)]
    quoting = {line for line, finding in found if finding.field.startswith("payload_json.rows") and _is_snapshot(line)}
    sources = [*known, *(line for line, _ in lines if line not in quoting)] if quoting else []
    return [finding for line, finding in found if line not in quoting or not occurs(finding, sources)]


def _is_snapshot(line: bytes) -> bool:
    from anvil_merge.state import snapshots  # the usual commit does not pay for the fold's imports

    return bool(decode(line).get("action") == snapshots.ACTION)


def occurs(finding: Finding, texts: Iterable[bytes]) -> bool:
    spellings = {finding.secret.encode(errors="replace"), encode({"": finding.secret})[5:-2]}
    return any(spelling in text for text in texts for spelling in spellings)


def in_text(text: bytes, allowed: Policy | Container[str], where: str = "") -> list[Finding]:
    found = _in_value(text.decode(errors="replace"))
    return [finding._replace(where=where) for finding in found if not passes(finding, allowed)]


def passes(finding: Finding, policy: Policy | Container[str]) -> bool:
    if not isinstance(policy, Policy):
        return finding.fingerprint in policy
    return finding.fingerprint in policy.places or policy.clears(finding.kind, finding.secret)


def in_line(line: bytes, allowed: Policy | Container[str] = ()) -> list[Finding]:
    """Scan one line. A carrier is scanned as the event that it holds, and an unparsable line as raw text."""
    try:
        value = decode(line)
    except Unreadable:
        value = line.decode(errors="replace")
    found = []
    if held := cargo_line(line):
        found = in_line(held)
        value["payload_json"].pop("audit_note")
    return [finding for finding in found + _in_value(value) if not passes(finding, allowed)]


def cargo_line(line: bytes) -> bytes:
    """Return the line that a carrier holds, or b"" for any other line."""
    try:
        held = carriers.cargo(parse(line)) if carriers.ACTION.encode() in line else None
    except Unreadable:
        return b""
    return held.line if held else b""


def _in_value(value: Any) -> list[Finding]:
    """A fingerprint says where a finding is and holds nothing of the secret, so it cannot confirm a guess."""
    hits = list(dict.fromkeys(find(value)))
    if not hits:
        return []
    labels = {hit.secret: f"#{index}" for index, hit in enumerate(hits)}
    masked = redact(value, labels)
    marks = re.findall(r"\[REDACTED:([^\]]{1,80})\]", encode({"": masked}).decode())
    # Counting marks that are already there keeps a finding's place the same after its neighbours are scrubbed.
    places = {mark: place for place, mark in reversed(list(enumerate(marks)))}
    event_id, identity = "", masked
    if isinstance(masked, dict) and isinstance(masked.get("id"), str):
        event_id = masked["id"]
        position = masked.get("lamport") or (int(event_id[1:]) if is_sequence_id(event_id) else 0)
        identity = [masked.get("timestamp"), masked.get("action"), position]
    line = digest("finding", identity)
    return [
        Finding(
            event_id,
            hit.field,
            hit.kind,
            digest(line, [hit.field, hit.kind, places.get(labels[hit.secret])])[:16],
            hit.secret,
        )
        for hit in hits
    ]
