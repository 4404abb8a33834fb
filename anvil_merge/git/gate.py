"""What may not enter git: secrets, broken lines, and commits that drop events."""

import os
from typing import NamedTuple

from anvil_merge.git import versions
from anvil_merge.git.repo import Repo
from anvil_merge.git.versions import Change, Holdings
from anvil_merge.log import files, modes
from anvil_merge.log.event import Event
from anvil_merge.log.lines import TORN, Damage, clash_damage, dedupe, read, split
from anvil_merge.secrets import findings
from anvil_merge.secrets.findings import Finding
from anvil_merge.store import originals
from anvil_merge.store.layout import Folder, is_log


class Objections(NamedTuple):
    """What stands against committing one project's staged logs."""

    folder: Folder
    findings: list[Finding]
    damage: list[tuple[str, Damage]]
    vanished: list[Event]


def check_staged(repo: Repo) -> list[Objections]:
    changes = versions.staged(repo)
    size_of = versions.sizes(repo, ["MERGE_HEAD", *(old for change in changes for old in change.olds)])
    merging = "MERGE_HEAD" in size_of
    by_folder: dict[str, list[Change]] = {}
    for change in changes + (versions.staged(repo, "MERGE_HEAD") if merging else []):
        by_folder.setdefault(os.path.dirname(change.path), []).append(change)
    checked = (
        _examine(repo, folder, changes)
        for folder, changes in by_folder.items()
        if merging or not _appends_clean_lines(repo, changes, size_of)
    )
    return [result for result in checked if result.findings or result.damage or result.vanished]


def _appends_clean_lines(repo: Repo, changes: list[Change], size_of: dict[str, int]) -> bool:
    """Pass the usual commit without parsing the old lines. Hashing the working file beats inflating the blob."""
    change, *others = changes
    if others or not change.olds or not change.new or change.olds[0] not in size_of:
        return False
    old, size = change.olds[0], size_of[change.olds[0]]
    data = files.contents(os.path.join(repo.top, change.path))
    opening = versions.that_open(data, {old: size, change.new: len(data)})
    if change.new not in opening:  # what is staged is not the working file
        data = versions.blob(repo, change.new)
        opening = versions.that_open(data, {old: size})
    if old not in opening:
        return False
    folder, tail = _folder(repo, change), data[size:]
    reading, allowed = read(tail), originals.allowed(folder)
    return not (reading.damage or reading.torn or any(findings.in_line(e.line, allowed) for e in reading.events))


def _examine(repo: Repo, path: str, changes: list[Change]) -> Objections:
    result = Objections(_folder(repo, changes[0]), [], [], [])
    parents = versions.parents(repo)
    before, allowed = Holdings.at(repo, parents, path), originals.allowed(result.folder)
    texts = {change.path: versions.blob(repo, change.new) for change in changes if change.new}
    for name, data in texts.items():
        events, damage, torn = read(data)
        lines = split(data)
        damage += [Damage(lines.index(torn) + 1, torn, TORN)] if torn else []
        chained = events if modes.is_local(events) else [event for event in events if event.lamport]
        damage += [clash_damage(data, clash) for clash in dedupe(chained)[1][:1] if not before.has_text_of(clash)]
        result.damage.extend((name, found) for found in damage if found.line not in before.damaged)
        old = before.damaged | {event.line for event in events if before.has_text_of(event)}
        new = ((line, f"{name}:{number}") for number, line in enumerate(lines, 1) if line not in old)
        result.findings.extend(_not_quoted(findings.in_lines(new, allowed), events, before))
    unchanged = [name for name in repo.names("ls-files", "-z", "--", f":(literal){path}") if name not in texts]
    after = Holdings(
        [
            *texts.values(),
            *(
                versions.blob(repo, f":0:{name}")
                for name in unchanged
                if is_log(name) and os.path.dirname(name) == path
            ),
        ]
    )
    result.vanished.extend(_vanished(repo, path, parents, before, after))
    return result


def _not_quoted(found: list[Finding], events: list[Event], before: Holdings) -> list[Finding]:
    """A snapshot repeats the titles of committed events. What git already holds is not new."""
    snapshot_ids = {event.id for event in events if event.action == "snapshot"}
    return [
        finding
        for finding in found
        if finding.event_id not in snapshot_ids or not any(finding.secret.encode() in old.line for old in before.lines)
    ]


def _vanished(repo: Repo, path: str, parents: list[str], before: Holdings, after: Holdings) -> list[Event]:
    gone = [event for event in before.lines if not after.accounts_for(event)]
    if gone and len(parents) > 1:  # a merge rightly drops what one side removed
        base = Holdings.at(repo, repo.ask("merge-base", "--all", *parents).split(), path)
        sides = [Holdings.at(repo, [parent], path) for parent in parents]
        gone = [e for e in gone if not base.accounts_for(e) or all(side.accounts_for(e) for side in sides)]
    return list(dedupe(gone)[0].values())


def check_commits(repo: Repo, revisions: list[str]) -> list[Finding]:
    """Scan what each of some commits adds, whether or not a later one removes it."""
    added, known = versions.added_lines(repo, revisions)
    one_per_path = {change.path: change for change in added.values()}
    allowed = {path: originals.allowed(_folder(repo, change)) for path, change in one_per_path.items()}
    found = []
    for line, change in added.items():
        if not (held := findings.cargo_line(line)) or held not in known:
            found += findings.in_lines([(line, f"{change.commit[:12]}:{change.path}")], allowed[change.path])
    return found


def outgoing(repo: Repo, remote: str, updates: str) -> list[str]:
    """Turn pre-push's input into revisions: what is sent, less what the remote is known to have."""
    pairs = [line.split()[-3::2] for line in updates.splitlines() if len(line.split()) >= 4]
    sent, theirs = ([pair[side] for pair in pairs if pair[side].strip("0")] for side in (0, 1))
    return ["--ignore-missing", *sent, "--not", *theirs, f"--remotes={remote}"] if sent else []


def _folder(repo: Repo, change: Change) -> Folder:
    return Folder(os.path.join(repo.top, os.path.dirname(change.path)))
