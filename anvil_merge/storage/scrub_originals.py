"""The originals of scrubbed events and files, kept for the clone so that a false alarm never costs text."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.log.event import Event, parse
from anvil_merge.log.paths import shown
from anvil_merge.secrets import scanner
from anvil_merge.secrets.redaction import Redaction
from anvil_merge.secrets.scanner import Finding
from anvil_merge.storage import evidence_buffer
from anvil_merge.storage.layout import Folder


class Scrub(NamedTuple):
    """What one scrub changed, as it is stored."""

    lines: dict[str, str]  # each original line, by the line that replaced it
    renames: dict[str, str]
    fingerprints: list[str]
    files: dict[str, list[str]]  # the old and the new text of each file, by its path from the project's `.anvil`
    found: list[list[str]] | None = None  # the fields of each Finding; version 0.1 did not record them

    def findings(self) -> list[Finding]:
        if self.found is not None:
            return [Finding(*fields) for fields in self.found]
        return [finding for line in self.lines.values() for finding in scanner.in_line(line.encode())]


def keep(folder: Folder, lines: list[Event], redaction: Redaction, texts: Mapping[str, list[str]] = {}) -> None:
    replaced = {
        redaction.replaced[e.line].line.decode(): e.line.decode() for e in lines if e.line in redaction.replaced
    }
    found = redaction.findings
    scrub = Scrub(replaced, redaction.renames, [f.fingerprint for f in found], dict(texts), [list(f) for f in found])
    number = max((int(path.rsplit("-", 2)[1]) + 1 for path in _paths(folder)), default=0)
    evidence_buffer.keep(folder, json.dumps(scrub._asdict(), indent=1).encode(), f"scrub-{number:06d}-{{}}.json")


def originals(folder: Folder) -> Iterator[tuple[Event, Event]]:
    """Yield each event that was scrubbed, as it was and as it became."""
    for past in newest_first(folder):
        yield from ((parse(old.encode()), parse(new.encode())) for new, old in past.lines.items())


def forget_originals(folder: Folder, holds_secret: Callable[[bytes], bool]) -> None:
    """Keep only the new ids of each scrub whose originals hold a secret that has been purged."""
    for path in _paths(folder):
        if holds_secret(system.contents(path)):
            system.replace(path, json.dumps(Scrub({}, _read(path).renames, [], {}, [])._asdict()).encode())


def newest_first(folder: Folder) -> list[Scrub]:
    return [_read(path) for path in reversed(_paths(folder))]


def _read(path: str) -> Scrub:
    try:
        return Scrub(**json.loads(system.contents(path)))
    except (ValueError, TypeError):
        raise Refusal(f"{shown(path)} is not the record of a scrub. Move it away and try again.") from None


def _paths(folder: Folder) -> list[str]:
    return [
        path for path in evidence_buffer.paths(folder, "scrub-", ".json") if re.search(r"scrub-\d+-\w+\.json$", path)
    ]
