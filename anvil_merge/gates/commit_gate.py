"""What may not be committed: secrets, broken lines, and the loss of events."""

import os
import re
from collections.abc import Iterator
from importlib import import_module
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.gates import document_secrets, dropped_events
from anvil_merge.git import history
from anvil_merge.git.history import FileChange
from anvil_merge.git.repo import LOGS, Repo
from anvil_merge.log import local_mode
from anvil_merge.log.event import Event
from anvil_merge.log.lines import TORN, Damage, clash_damage, dedupe, read, split
from anvil_merge.log.log import Log
from anvil_merge.secrets import scanner
from anvil_merge.secrets.scanner import Finding
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.secret_policy import policy_of

_PLAIN_ID = re.compile(r"E-?[0-9a-f]+")
_ESCAPED_ID_CHARACTER = rb"\\u00(?:2[dD]|3[0-9]|45|6[1-6])"
_IDS_IN_ONE_PATTERN = 1000
_WORTH_IMPORTING_RE2 = 1 << 23  # bytes


class Inspection(NamedTuple):
    """What the gate makes of the staged changes. All but `added` stand in the way of the commit."""

    findings: list[tuple[Folder, Finding]]
    damage: list[tuple[str, Damage]]
    vanished: list[Event]
    unstaged: list[str]  # working files that hold the vanished events
    added: list[tuple[Folder, list[Event]]]


def check(repo: Repo) -> Inspection:
    changes = history.staged(repo)
    logs = [change for change in changes if change.is_log]
    inspection = by_new_lines(repo, logs) or by_whole_logs(repo, logs)
    document_secrets.learn(repo, (event.line for _, events in inspection.added for event in events))
    for folder, change in document_secrets.owned(repo, changes):
        found = document_secrets.scan(repo, change, policy_of(folder), lambda: _indexed_logs(repo).values())
        inspection.findings.extend((folder, finding) for finding in found)
    return inspection


def in_working_files(repo: Repo, path: str, documents: list[str]) -> list[Finding]:
    """Scan what staging a log and its documents would add to the next commit. Paths are from the worktree's top."""
    parents, policy = history.parents(repo), policy_of(Folder.of(repo.top, path))
    before, log = history.logs_in(repo, parents, [os.path.dirname(path)]), system.contents(os.path.join(repo.top, path))
    old = set(split(before.data))
    lines = [(line, f"{path}:{number}") for number, line in enumerate(split(log), 1) if line not in old]
    found = scanner.in_lines(lines, policy, old)
    for name in documents:
        known = [log, *(repo.blob(f"{parent}:{name}") or b"" for parent in parents)]
        found += document_secrets.new_in(system.contents(os.path.join(repo.top, name)), policy, name, known.copy)
    return found


def by_new_lines(repo: Repo, changes: list[FileChange]) -> Inspection | None:
    """Pass the usual commit, which appends clean lines, without parsing the old ones. Return None for any other."""
    size_of = history.sizes(repo, ["MERGE_HEAD", *(old for change in changes for old in change.olds)])
    if "MERGE_HEAD" in size_of:
        return None
    added = []
    for change in changes:
        folder, events = Folder.of(repo.top, change.path), _appended(repo, change, size_of)
        policy = policy_of(folder)
        if events is None or any(scanner.in_line(event.line, policy) for event in events):
            return None
        added.append((folder, events))
    return Inspection([], [], [], [], added)


def _appended(repo: Repo, change: FileChange, size_of: dict[str, int]) -> list[Event] | None:
    """Return the events that a change appends, if it does nothing else and each has an id of its own."""
    if not change.new or not change.olds:
        return None
    old, size = change.olds[0], size_of[change.olds[0]]
    working = os.path.join(repo.top, change.path)
    data = system.contents(working) if os.path.isfile(working) else b""  # hashing this beats inflating the blob
    prefixes = history.prefixes_among({old: size, change.new: len(data)}, data)
    if change.new not in prefixes:  # what is staged is not the working file
        data = repo.fetched_blob(change.new)
        prefixes = history.prefixes_among({old: size}, data)
    if old not in prefixes:
        return None
    events, damage, torn = read(data[size:])
    ids = [event.id for event in events]
    if damage or torn or len(set(ids)) < len(ids) or _may_hold(memoryview(data)[:size], ids):
        return None
    return events


def _may_hold(log: memoryview, ids: list[str]) -> bool:
    """Tell whether one of these ids may be in a log, in whatever spelling."""
    if not all(map(_PLAIN_ID.fullmatch, ids)):
        return True
    engine = import_module("re2" if len(log) > _WORTH_IMPORTING_RE2 else "re")
    batches = (ids[at : at + _IDS_IN_ONE_PATTERN] for at in range(0, len(ids), _IDS_IN_ONE_PATTERN))
    patterns = [_ESCAPED_ID_CHARACTER, *("|".join(batch).encode() for batch in batches)]
    return any(engine.search(pattern, log) for pattern in patterns)


def by_whole_logs(repo: Repo, changes: list[FileChange]) -> Inspection:
    """Judge all the changed projects together, as one that moves leaves its old folder and fills a new one."""
    parents = history.parents(repo)
    against_others = [change for parent in parents[1:] for change in history.staged(repo, parent) if change.is_log]
    folders = {os.path.dirname(change.path) for change in changes + against_others}
    if not folders:
        return Inspection([], [], [], [], [])
    before, texts = history.logs_in(repo, parents, folders), _indexed_logs(repo, folders)
    vanished = dropped_events.by_next_commit(repo, folders, parents, before, Log(*texts.values()))
    inspection = Inspection([], [], _not_in_shared_log(repo, vanished) if vanished else [], [], [])
    for path in (change.path for change in changes if change.new):
        folder, data = Folder.of(repo.top, path), texts[path]
        events, damage, torn = read(data)
        if torn:
            damage.append(Damage(split(data).index(torn) + 1, torn, TORN))
        inspection.damage.extend((path, found) for found in damage if found.line not in before.unreadable)
        inspection.damage.extend(
            (path, clash_damage(data, clash)) for clash in _new_clashes(repo, path, events, parents)
        )
        new = [event for event in events if not before.has_text_of(event)]
        old = before.unreadable | ({event.line for event in events} - {event.line for event in new})
        lines = [(line, f"{path}:{number}") for number, line in enumerate(split(data), 1) if line not in old]
        found = scanner.in_lines(lines, policy_of(folder), (event.line for event in before.recoverable))
        inspection.findings.extend((folder, finding) for finding in found)
        inspection.added.append((folder, new))
    if inspection.vanished:
        working = [path for name in folders for path in Folder(os.path.join(repo.top, name)).logs()]
        if all(map(Log(*map(system.contents, working)).accounts_for, inspection.vanished)):
            inspection.unstaged.extend(working)
    return inspection


def _not_in_shared_log(repo: Repo, vanished: list[Event]) -> list[Event]:
    """Leave out the events that a frozen log loses and the shared one keeps, or has given up."""
    from anvil_merge.storage import store_lookup  # this loads SQLite, which the usual commit does not need

    if not (shared := store_lookup.shared_in_clone(repo.top)):
        return vanished
    kept, given_up = shared.read(), shared.dropped
    return [event for event in vanished if not kept.accounts_for(event) and event.id not in given_up]


def _indexed_logs(repo: Repo, folders: set[str] | None = None) -> dict[str, bytes]:
    logs = (file for file in history.in_index(repo, [LOGS]) if file.is_log)
    return {log.path: repo.fetched_blob(log.new) for log in logs if not folders or os.path.dirname(log.path) in folders}


def _new_clashes(repo: Repo, path: str, events: list[Event], parents: list[str]) -> Iterator[Event]:
    """Yield the events that give an id a second content, unless one parent already held both."""
    first_of, clashes = dedupe(events if local_mode.is_local(events) else [event for event in events if event.lamport])
    held = [set(split(repo.blob(f"{parent}:{path}") or b"")) for parent in parents] if clashes else []
    for clash in clashes:
        if not any({clash.line, first_of[clash.id].line} <= lines for lines in held):
            yield clash
