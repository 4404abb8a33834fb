"""Looking for secrets in whole files, committed or not."""

import os
from contextlib import suppress

from anvil_merge import system
from anvil_merge.gates import commit_gate, document_secrets, push_gate
from anvil_merge.git import history
from anvil_merge.git.repo import GitRefuses, Repo
from anvil_merge.log.event import bulk
from anvil_merge.log.lines import UTF16_MARKS, read, split
from anvil_merge.log.log import BrokenLog
from anvil_merge.log.paths import is_log, shown
from anvil_merge.secrets import scanner
from anvil_merge.secrets.policy import Policy
from anvil_merge.secrets.scanner import Finding
from anvil_merge.storage import store_lookup
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.secret_policy import policy_of


def scan(start: str, file: str | None = None, staged: bool = False, commits: str | None = None) -> list[Finding]:
    """Scan a file, what the next commit would add, or a range of commits. With none of those, scan the project."""
    if commits:
        tip = commits.rpartition("..")[2] or "HEAD"
        return push_gate.check_commits(Repo.require(start), ["--end-of-options", commits], [tip])
    if staged:
        return [found for _, found in commit_gate.check(Repo.require(start)).findings]
    if file:
        beside = os.path.dirname(file)
        return scan_file(file, policy_of(Folder.find(beside) or Folder.find(start) or Folder(beside)))
    folder = store_lookup.open_store(start).folder
    return scan_project(folder, policy_of(folder))


def scan_project(folder: Folder, policy: Policy) -> list[Finding]:
    """Scan the log, its archives and the files beside them. A secret that an event holds too is reported there."""
    lines = [line for path in folder.logs() for line in _numbered_lines(path, system.contents(path))]
    with bulk():
        found = scanner.in_lines(lines, policy)
    in_events = {finding.secret for finding in found}
    for path in documents_of(folder):
        found += [f for f in scanner.in_text(system.contents(path), policy, shown(path)) if f.secret not in in_events]
        found += scanner.in_name(os.path.relpath(path, folder.root), policy, shown(path))
    return found


def documents_of(folder: Folder) -> list[str]:
    """List a project's PRDs, wherever they are, and the other tracked files of its `.anvil` but for the logs."""
    paths = folder.dot_anvil.prds()
    with suppress(GitRefuses):  # as it does to a second user, who can still read the files
        if folder.worktree and (repo := Repo.find(folder.root)):
            owned = document_secrets.owned(repo, history.in_index(repo))
            own = [change.path for owner, change in owned if owner.prefix == folder.prefix]
            paths += [os.path.join(repo.top, path) for path in own]
    unique = {os.path.realpath(path): path for path in reversed(paths) if not os.path.islink(path)}
    return sorted(filter(os.path.isfile, unique.values()))


def scan_file(path: str, policy: Policy) -> list[Finding]:
    """Scan a log event by event, whatever it is called, and any other file as text."""
    data = system.contents(path)
    if is_log(path) or path.endswith(".jsonl") or _is_mostly_events(data):
        return scanner.in_lines(_numbered_lines(path, data), policy)
    return scanner.in_text(data, policy, shown(path))


def _is_mostly_events(data: bytes) -> bool:
    opening = [line for line in data[: 1 << 20].split(b"\n", 20)[:20] if line.strip()]
    return 2 * sum(line.lstrip().startswith(b"{") and b'"action"' in line for line in opening) >= max(1, len(opening))


def _numbered_lines(path: str, data: bytes) -> list[tuple[bytes, str]]:
    name = shown(path)
    if data.startswith(UTF16_MARKS):
        raise BrokenLog(name, read(data).damage[0])
    return [(line, f"{name}:{number}") for number, line in enumerate(split(data), 1) if line]
