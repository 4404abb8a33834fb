"""Secrets in the files beside the log: everything else in .anvil, and the files that PRDs were read from.

A PRD event holds its file's text, and anvil records no path. So `docs/SPEC` is known to be a PRD because it has,
or had, the heading of one: `# Project: Billing`. That holds in every clone, and after the file is edited or moved.
"""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from anvil_merge import system
from anvil_merge.anvil import workspace as workspaces
from anvil_merge.git import history
from anvil_merge.git.history import FileChange
from anvil_merge.git.repo import LOGS, Repo
from anvil_merge.git.worktree_folders import Worktree
from anvil_merge.log.event import Unreadable, decode
from anvil_merge.log.lines import text_of
from anvil_merge.secrets import scanner
from anvil_merge.secrets.policy import Policy
from anvil_merge.secrets.scanner import Finding
from anvil_merge.storage import known_prds
from anvil_merge.storage.layout import Folder

# Files with these names are looked at even if the clone's list lacks their heading. hooks/common.sh has the same.
_DOCUMENT = re.compile(r"(?i)\.(?:md|markdown|txt)\Z|prd[^/]*\Z")
_OPENING_BYTES = 40_000  # the 10,000 characters in which a heading counts


def owned(repo: Repo, changes: Iterable[FileChange], tips: Iterable[str] = ()) -> list[tuple[Folder, FileChange]]:
    """Return the changes to a project's files other than its logs, each with its project."""
    written = [change for change in changes if change.new and not change.is_log]
    result = [(Folder.of(repo.top, change.path), change) for change in written if change.is_in_project]
    suspects = _suspects(repo, [change for change in written if not change.is_in_project])
    headings = _prd_headings(repo, suspects, tips) if suspects else {}
    for change in suspects if headings else ():
        own = _headings_of(repo, change)
        folders = [folder for known, folder in headings.items() if any(_matches(known, one) for one in own)]
        result += [(folder, change) for folder in folders[:1]]
    return result


def start_list(repo: Repo) -> None:
    """Give the clone its list of headings, with those of the PRDs that it has so far."""
    known_prds.start(repo.worktree)
    _prd_headings(repo, [], ())


def learn(repo: Repo, lines: Iterable[bytes]) -> None:
    """List the headings in some lines of a log, which nothing of ours may have read yet."""
    known_prds.add(Worktree.holding(repo.top), (one for line in lines for one in _headings_in(line)))


def scan(repo: Repo, change: FileChange, policy: Policy, logs: Callable[[], Iterable[bytes]]) -> list[Finding]:
    """Return the secrets that a change adds. One that `logs` hold too is judged there, under one fingerprint."""
    where = f"{change.commit[:12]}:{change.path}" if change.commit else change.path
    found = new_in(
        repo.fetched_blob(change.new), policy, where, lambda: [*logs(), *map(repo.fetched_blob, change.olds)]
    )
    in_name = [] if change.olds else scanner.in_name(change.path, policy, where)
    return found + in_name


def new_in(text: bytes, policy: Policy, where: str, known: Callable[[], list[bytes]]) -> list[Finding]:
    """Return the secrets in a document that none of the `known` texts holds."""
    found = scanner.in_text(text, policy, where)
    elsewhere = known() if found else []
    return [finding for finding in found if not scanner.occurs(finding, elsewhere)]


def still_staged(repo: Repo, found: Iterable[Finding]) -> list[str]:
    """Return the staged files, of any kind, that hold one of these secrets. A scrub changes only working files."""
    secrets = list(found)
    changes = history.staged(repo) if secrets else []
    texts = ((change.path, repo.blob(change.new) or b"") for change in changes)
    return [path for path, text in texts if any(scanner.occurs(finding, [text]) for finding in secrets)]


def _suspects(repo: Repo, changes: list[FileChange]) -> list[FileChange]:
    """Leave out what the clone's list shows to be no PRD, so that a change to code does not cost a read of the log."""
    listed = known_prds.listed(Worktree.holding(repo.top))
    if listed is None or any(_DOCUMENT.search(change.path) for change in changes):
        return changes
    return [
        change for change in changes if listed and any(one.startswith(listed) for one in _headings_of(repo, change))
    ]


def _headings_of(repo: Repo, change: FileChange) -> list[str]:
    """Return the heading that a file has, and those that it had. A partial clone fetches no code for this."""
    texts = [repo.blob(name, _OPENING_BYTES) for name in (change.new, *change.olds)]
    if texts[0] is None and _DOCUMENT.search(change.path):
        texts[0] = repo.fetched_blob(change.new)
    return [known_prds.heading(text_of(text)) for text in texts if text]


def _prd_headings(repo: Repo, documents: list[FileChange], tips: Iterable[str]) -> dict[str, Folder]:
    """Read the headings of the PRDs in the clone's working logs, and in the logs of some commits, and list them."""
    starts = {repo.top, *(os.path.dirname(os.path.join(repo.top, change.path)) for change in documents)}
    starts |= {os.path.dirname(log) for log in repo.logs("--cached")}
    folders = {folder.path: folder for folder in map(Folder.find, starts) if folder}
    logs = [(folder, system.contents(path)) for folder in folders.values() for path in folder.logs()]
    anvils = ((folder, workspaces.find(folder.root)) for folder in folders.values())  # which no sync may have read yet
    logs += [(folder, system.contents(workspace.log)) for folder, workspace in anvils if workspace.exists]
    for tip in tips:
        versions_of_tip = (change for change in history.in_tree(repo, tip, [LOGS]) if change.is_log)
        logs += [(Folder.of(repo.top, change.path), repo.fetched_blob(change.new)) for change in versions_of_tip]
    headings = {heading: folder for folder, data in logs for heading in _headings_in(data) if heading}
    known_prds.add(Worktree.holding(repo.top), headings)
    return headings


def _headings_in(log: bytes) -> Iterator[str]:
    """Parse only the lines that name the field."""
    end = 0
    while (at := log.find(known_prds.SOURCE.encode(), end)) >= 0:
        start, end = log.rfind(b"\n", 0, at) + 1, log.find(b"\n", at) + 1 or len(log)
        line = log[start:end].strip()
        with suppress(Unreadable):
            yield from known_prds.within(decode(scanner.cargo_line(line) or line))


def _matches(known: str, heading: str) -> bool:
    start, redacted, _ = known.partition(known_prds.REDACTED)  # the secret may stand in the heading itself
    return heading.startswith(start) if redacted else heading == known
