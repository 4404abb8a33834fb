"""Secrets in lines of a log and in other files, and the fingerprints by which a false alarm is allowed."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

from anvil_merge import parallel
from anvil_merge.errors import Refusal
from anvil_merge.log import carriers
from anvil_merge.log.event import MAX_LINE_BYTES, SNAPSHOT, Unreadable, decode, encode, parse
from anvil_merge.log.ids import digest, is_sequence_id
from anvil_merge.log.lines import UTF16_MARKS
from anvil_merge.secrets.detect import scan
from anvil_merge.secrets.known_secrets import Occurrences, is_distinctive
from anvil_merge.secrets.payload import Hit, find, redact
from anvil_merge.secrets.policy import BUILT_IN, Policy
from anvil_merge.secrets.spans import replaced

_TWO_CORES = 1 << 20  # bytes, from which a second process pays for itself
_PIECES = 128  # which the two cores take in turn
_MOST_SHIFT = 32  # how far a change of rules can be expected to move a finding among those of its event


class Finding(NamedTuple):
    event_id: str  # "" for a line that is not an event
    field: str
    kind: str
    fingerprint: str
    secret: str  # never shown
    where: str = ""  # a file and line, or a commit and file

    def public(self) -> dict[str, str]:
        return {name: value for name, value in self._asdict().items() if name != "secret"}


class Judged(NamedTuple):
    real: list[Finding]
    allowed: list[Finding]


def in_lines(lines: list[tuple[bytes, str]], policy: Policy, known: Iterable[bytes] = ()) -> list[Finding]:
    """Scan lines, each given with where it is.

    A snapshot repeats the titles of other events. Such text is judged in those events, whether here or `known`.
    """
    for line, where in lines:
        _check_length(len(line), where)
    found = []
    for number, of_line in start_scanning([line for line, _ in lines], policy)():
        line, where = lines[number]
        found += [(line, finding._replace(where=where)) for finding in of_line]
    quoting = {line for line, finding in found if finding.field.startswith("payload_json.rows") and _is_snapshot(line)}
    sources = [*known, *(line for line, _ in lines if line not in quoting)] if quoting else []
    return [finding for line, finding in found if line not in quoting or not occurs(finding, sources)]


def start_scanning(lines: list[bytes], policy: Policy) -> Callable[[], Iterator[tuple[int, list[Finding]]]]:
    """Start to scan many lines on a second core. Call the result once, for each guilty line's index and findings."""

    def guilty(numbers: range) -> list[int]:
        return [number for number in numbers if in_line(lines[number], policy)]

    def results() -> Iterator[tuple[int, list[Finding]]]:
        numbers = chain.from_iterable(shares()) if shares else range(len(lines))
        return ((number, found) for number in numbers if (found := in_line(lines[number], policy)))

    shares = None
    if sum(map(len, lines)) >= _TWO_CORES:
        cuts = [len(lines) * piece // _PIECES for piece in range(_PIECES + 1)]
        shares = parallel.start([partial(guilty, range(start, stop)) for start, stop in pairwise(cuts)])
    return results


def _is_snapshot(line: bytes) -> bool:
    return bool(decode(line).get("action") == SNAPSHOT)


def occurs(finding: Finding, texts: Iterable[bytes]) -> bool:
    spellings = {finding.secret.encode(errors="replace"), encode({"": finding.secret})[5:-2]}
    return any(spelling in text for text in texts for spelling in spellings)


def in_line(line: bytes, policy: Policy = BUILT_IN) -> list[Finding]:
    return judge(line, policy).real


def judge(line: bytes, policy: Policy) -> Judged:
    """Scan one line. A carrier is scanned as the event that it holds, and an unparsable line as raw text."""
    _check_length(len(line), "a line of the log")
    try:
        value = decode(line)
    except Unreadable:
        value = line.decode(errors="replace")
    judged = Judged([], [])
    if cargo := cargo_line(line):
        judged = judge(cargo, policy)
        value["payload_json"].pop("audit_note")
    if hits := find(value, team=policy.rules):
        _sort_out(hits, redact(value, _numbered(hits), policy.rules), policy, judged)
    return judged


def in_text(data: bytes, policy: Policy, where: str = "") -> list[Finding]:
    """Scan a file that is not a log. It is read whole, as a label may stand lines away from its value."""
    if len(data) > MAX_LINE_BYTES:
        _check_length(max(map(len, data.split(b"\n"))), f"a line of {where or 'the file'}")
    text = data.decode("utf-16" if data.startswith(UTF16_MARKS) else "utf-8", errors="replace")
    spans = scan(text, team=policy.rules)
    if not spans:
        return []
    line_of: dict[Hit, int] = {}
    number, counted = 1, 0
    for span in spans:
        number, counted = number + text.count("\n", counted, span.start), span.start
        line_of.setdefault(Hit("", span.kind, span.secret), number)
    labels = _numbered(list(line_of))
    anywhere = Occurrences({secret: label for secret, label in labels.items() if is_distinctive(secret)})
    masked = replaced(text, [span._replace(kind=labels[span.secret]) for span in spans] + anywhere.find(text))
    judged = Judged([], [])
    _sort_out(list(line_of), masked, policy, judged)
    if not where:
        return judged.real
    return [found._replace(where=f"{where}:{line_of[Hit('', found.kind, found.secret)]}") for found in judged.real]


def in_name(path: str, policy: Policy, where: str) -> list[Finding]:
    """Scan the name of a file, which git publishes too. The place that is reported has markers in it."""
    found = in_text(os.fsencode(path), policy)
    place = redact(where, {finding.secret: finding.kind for finding in found}, policy.rules) if found else ""
    return [finding._replace(where=place, field="(its name)") for finding in found]


def cargo_line(line: bytes) -> bytes:
    """Return the line that a carrier holds, or b"" for any other line."""
    try:
        cargo = carriers.cargo(parse(line)) if carriers.ACTION.encode() in line else None
    except Unreadable:
        return b""
    return cargo.line if cargo else b""


def _check_length(length: int, where: str) -> None:
    if length > MAX_LINE_BYTES:
        raise Refusal(f"{where} is longer than the limit of {MAX_LINE_BYTES >> 20} MiB, so it cannot be scanned.")


def _numbered(hits: list[Hit]) -> dict[str, str]:
    return {hit.secret: f"#{index}" for index, hit in enumerate(hits)}


def _sort_out(hits: list[Hit], masked: Any, policy: Policy, judged: Judged) -> None:
    """Give each hit its fingerprint, and add it to the real or the allowed findings.

    A fingerprint says where a finding is. It is made with every hit masked, so it cannot confirm a guess.
    """
    labels = _numbered(hits)
    marks = re.findall(r"\[REDACTED:([^\]]{1,80})\]", encode({"": masked}).decode())
    # Counting marks that are already there keeps a finding's place the same after its neighbours are scrubbed.
    places = {mark: place for place, mark in reversed(list(enumerate(marks)))}
    event_id, identity = "", masked
    if isinstance(masked, dict) and isinstance(masked.get("id"), str):
        event_id = masked["id"]
        position = masked.get("lamport") or (int(event_id[1:]) if is_sequence_id(event_id) else 0)
        identity = [masked.get("timestamp"), masked.get("action"), position]
    line = digest("finding", identity)

    def fingerprint(field: str, kind: str, place: int | None) -> str:
        return digest(line, [field, kind, place])[:16]

    # A newer rule that finds more or less in an event moves the places after it. So the findings of one field and kind
    # also pass together, if as many of their fingerprints are allowed.
    moved = set()
    if policy.places:
        for (field, kind), count in Counter((hit.field, hit.kind) for hit in hits).items():
            candidates = {fingerprint(field, kind, place) for place in range(len(marks) + _MOST_SHIFT)}
            if len(candidates & policy.places) >= count:
                moved.add((field, kind))
    for field, kind, secret in hits:
        finding = Finding(event_id, field, kind, fingerprint(field, kind, places.get(labels[secret])), secret)
        passes = finding.fingerprint in policy.places or (field, kind) in moved or policy.clears(kind, secret)
        (judged.allowed if passes else judged.real).append(finding)
