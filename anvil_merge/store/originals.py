"""The originals of scrubbed events, and the list of findings that are false alarms."""

import json
import os
from collections.abc import Mapping
from typing import NamedTuple

from anvil_merge.log import files
from anvil_merge.log.event import Event
from anvil_merge.secrets.findings import allowed_in
from anvil_merge.secrets.redaction import Redaction
from anvil_merge.store import buffer
from anvil_merge.store.layout import BUFFER, Folder


class Scrub(NamedTuple):
    lines: dict[str, str]  # each original line, by the line that replaced it
    renames: dict[str, str]
    fingerprints: list[str]
    files: dict[str, list[str]]  # the old and the new text of each PRD, by its name


def keep(folder: Folder, lines: list[Event], redaction: Redaction, texts: Mapping[str, list[str]] = {}) -> None:
    replaced = {
        redaction.replaced[e.line].line.decode(): e.line.decode() for e in lines if e.line in redaction.replaced
    }
    scrub = Scrub(replaced, redaction.renames, [finding.fingerprint for finding in redaction.findings], dict(texts))
    buffer.keep(folder, json.dumps(scrub._asdict(), indent=1).encode(), f"scrub-{len(_paths(folder)):06d}-{{}}.json")


def newest_first(folder: Folder) -> list[Scrub]:
    return [Scrub(**json.loads(files.contents(path))) for path in reversed(_paths(folder))]


def _paths(folder: Folder) -> list[str]:
    names = os.listdir(folder.file(BUFFER)) if os.path.isdir(folder.file(BUFFER)) else []
    return sorted(folder.file(BUFFER, name) for name in names if name.startswith("scrub-") and name.endswith(".json"))


def allowed(folder: Folder) -> set[str]:
    return allowed_in(files.contents(folder.allowed))


def allow(folder: Folder, fingerprints: list[str]) -> None:
    old = files.contents(folder.allowed) or b"# Findings of the secret gate that are false alarms.\n"
    new = sorted(set(fingerprints) - allowed_in(old))
    files.replace(folder.allowed, old.removesuffix(b"\n"), *(f"\n{fingerprint}".encode() for fingerprint in new), b"\n")
