"""Secrets in the files beside the log: everything else in .anvil, and the files that PRDs were read from.

A PRD event holds its file's text, and anvil records no path. So `docs/plan.md` is known to be a PRD because it has,
or had, the heading of one: `# Project: Billing`. That holds in every clone, and after the file is edited or moved.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Any

from anvil_merge.git import versions
from anvil_merge.git.versions import Change
from anvil_merge.log import files
from anvil_merge.log.event import MAX_LINE_BYTES, Unreadable, decode
from anvil_merge.repo import LOGS, Repo
from anvil_merge.secrets import findings
from anvil_merge.secrets.findings import Finding
from anvil_merge.secrets.policy import Policy
from anvil_merge.store.layout import Folder

_SOURCE = "source_text"
_REDACTED = "[REDACTED"


def owned(repo: Repo, changes: Iterable[Change], tips: Iterable[str] = ()) -> list[tuple[Folder, Change]]:
    """Return the changes to a project's files other than its logs, each with its project."""
    written = [change for change in changes if change.new and not change.is_log]
    result = [(Folder.of(repo.top, change.path), change) for change in written if change.is_in_project]
    outside = [change for change in written if not change.is_in_project]
    headings = _prd_headings(repo, outside, tips) if outside else {}
    size_of = versions.sizes(repo, (change.new for change in outside)) if headings else {}
    for change in outside if headings else ():
        if size_of.get(change.new, 0) > MAX_LINE_BYTES:  # no event can hold it
            continue
        texts = [repo.fetched_blob(change.new), *filter(None, map(repo.blob, change.olds))]
        own = [_heading(text.decode("utf-8-sig", errors="replace")) for text in texts]
        folders = [folder for known, folder in headings.items() if any(_matches(known, one) for one in own)]
        result += [(folder, change) for folder in folders[:1]]
    return result


def scan(repo: Repo, change: Change, policy: Policy, logs: Callable[[], Iterable[bytes]]) -> list[Finding]:
    """Return the secrets that a change adds. One that `logs` hold too is judged there, under one fingerprint."""
    where = f"{change.commit[:12]}:{change.path}" if change.commit else change.path
    found = findings.in_text(repo.fetched_blob(change.new), policy, where)
    elsewhere = [*logs(), *map(repo.fetched_blob, change.olds)] if found else []
    return [finding for finding in found if not findings.occurs(finding, elsewhere)]


def still_staged(repo: Repo, found: Iterable[Finding]) -> list[str]:
    """Return the staged files, of any kind, that hold one of these secrets. A scrub changes only working files."""
    secrets = list(found)
    changes = versions.staged(repo, paths=[":/"]) if secrets else []
    texts = ((change.path, repo.blob(change.new) or b"") for change in changes)
    return [path for path, text in texts if any(findings.occurs(finding, [text]) for finding in secrets)]


def _prd_headings(repo: Repo, documents: list[Change], tips: Iterable[str]) -> dict[str, Folder]:
    """Read the headings of the PRDs in the clone's working logs, and in the logs of some commits."""
    starts = {repo.top, *(os.path.dirname(os.path.join(repo.top, change.path)) for change in documents)}
    starts |= {os.path.dirname(log) for log in repo.logs("--cached")}
    folders = {folder.path: folder for folder in map(Folder.find, starts) if folder}
    logs = [(folder, files.contents(path)) for folder in folders.values() for path in folder.logs()]
    for tip in tips:
        versions_of_tip = (change for change in versions.in_tree(repo, tip, [LOGS]) if change.is_log)
        logs += [(Folder.of(repo.top, change.path), repo.fetched_blob(change.new)) for change in versions_of_tip]
    headings = {_heading(source): folder for folder, data in logs for source in _sources(data)}
    return {heading: folder for heading, folder in headings.items() if heading}


def _sources(log: bytes) -> Iterator[str]:
    """Parse only the lines that name the field."""
    end = 0
    while (at := log.find(_SOURCE.encode(), end)) >= 0:
        start, end = log.rfind(b"\n", 0, at) + 1, log.find(b"\n", at) + 1 or len(log)
        line = log[start:end].strip()
        with suppress(Unreadable):
            yield from _sources_in(decode(findings.cargo_line(line) or line))


def _sources_in(value: Any) -> Iterator[str]:
    """anvil's planning batches nest a PRD event's payload in their own."""
    if isinstance(value, dict):
        if isinstance(value.get(_SOURCE), str):
            yield value[_SOURCE]
        value = list(value.values())
    for item in value if isinstance(value, list) else ():
        yield from _sources_in(item)


def _heading(text: str) -> str:
    """Return the first Markdown heading, or else the first line that is not blank."""
    lines = [line for line in map(str.strip, text.removeprefix("\ufeff")[:10_000].splitlines()) if line]
    return next((line for line in lines if line.startswith("#")), lines[0] if lines else "")


def _matches(known: str, heading: str) -> bool:
    start, redacted, _ = known.partition(_REDACTED)  # the secret may stand in the heading itself
    return heading.startswith(start) if redacted else heading == known
