"""Scrubbing PRDs. A PRD is copied into the log and is committed itself, so a secret in it has two ways into git."""

import os
from collections.abc import Mapping
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.git.repo import Repo
from anvil_merge.log.lines import UTF16_MARKS
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.secrets import scanner
from anvil_merge.secrets.payload import redact
from anvil_merge.secrets.policy import Policy
from anvil_merge.secrets.scanner import Finding
from anvil_merge.storage.layout import Folder
from anvil_merge.upkeep.scan import documents_of


class Redacted(NamedTuple):
    texts: dict[str, list[str]]  # the old and the new text of each file, by its path from the project's `.anvil`
    findings: list[Finding]  # those that no event has too


def redacted(folder: Folder, in_events: list[Finding], committed: Log, policy: Policy) -> Redacted:
    """Work out each PRD without its secrets. Those that are committed already stay, as in the log."""
    result = Redacted({}, [])
    quoted = {finding.secret: finding.kind for finding in in_events if finding.field.endswith("source_text")}
    tracked = folder.dot_anvil
    for path in documents_of(folder):
        # A marker would change the meaning of config.yaml, so the other files of .anvil are left to their author.
        if path.startswith(tracked.path + os.sep) and path not in tracked.prds():
            continue
        data = system.contents(path)
        if data.startswith(UTF16_MARKS):  # a marker in UTF-8 would garble it
            continue
        own = [finding for finding in scanner.in_text(data, policy, shown(path)) if finding.secret not in quoted]
        if own:
            public = [_in_head(folder, path), *(event.line for event in committed.recoverable)]
            own = [finding for finding in own if not scanner.occurs(finding, public)]
        secrets = quoted | {finding.secret: finding.kind for finding in own}
        old = _text(data)
        if secrets and (new := redact(old, secrets, policy.rules)) != old:
            result.texts[os.path.relpath(path, tracked.path)] = [old, new]
            result.findings.extend(own)
    return result


def write(folder: Folder, texts: Mapping[str, str]) -> None:
    for name, text in texts.items():
        system.replace(_path(folder, name), text.encode(errors="surrogateescape"))


def restore(folder: Folder, texts: Mapping[str, list[str]]) -> bool:
    """Put back the old text of each file that nobody has edited since the scrub. Tell whether there was one."""
    unedited = {name: old for name, (old, new) in texts.items() if _text(system.contents(_path(folder, name))) == new}
    write(folder, unedited)
    return bool(unedited)


def _path(folder: Folder, name: str) -> str:
    return os.path.normpath(folder.dot_anvil.file(name))


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _in_head(folder: Folder, path: str) -> bytes:
    repo = Repo.find(folder.root)
    return (repo.blob(f"HEAD:{repo.relative(path)}") or b"") if repo else b""
