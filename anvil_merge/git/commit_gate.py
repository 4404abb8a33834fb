"""What may not be committed: secrets, broken lines, and the loss of events."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from anvil_merge.git import versions
from anvil_merge.git.repo import LOGS, Repo
from anvil_merge.git.versions import Change
from anvil_merge.log import files, modes
from anvil_merge.log.event import Event
from anvil_merge.log.lines import TORN, Damage, clash_damage, dedupe, read, split
from anvil_merge.merge.inventory import Inventory
from anvil_merge.secrets import findings
from anvil_merge.secrets.findings import Finding
from anvil_merge.store import originals
from anvil_merge.store.layout import Folder, is_log


class Objections(NamedTuple):
    findings: list[tuple[Folder, Finding]]
    damage: list[tuple[str, Damage]]
    vanished: list[Event]
    unstaged: list[str]  # working files that hold the vanished events


def check(repo: Repo) -> Objections:
    changes = versions.staged(repo)
    size_of = versions.sizes(repo, ["MERGE_HEAD", *(old for change in changes for old in change.olds)])
    if "MERGE_HEAD" in size_of:
        return _examine(repo, changes, versions.staged(repo, "MERGE_HEAD"))
    if all(_appends_clean_lines(repo, change, size_of) for change in changes):
        return Objections([], [], [], [])
    return _examine(repo, changes, [])


def _appends_clean_lines(repo: Repo, change: Change, size_of: dict[str, int]) -> bool:
    """Pass the usual commit without parsing the old lines. Hashing the working file beats inflating the blob."""
    if not (is_log(change.path) and change.new and change.olds and change.olds[0] in size_of):
        return False
    old, size = change.olds[0], size_of[change.olds[0]]
    data = files.contents(os.path.join(repo.top, change.path))
    opening = versions.that_open(data, {old: size, change.new: len(data)})
    if change.new not in opening:  # what is staged is not the working file
        data = versions.blob(repo, change.new)
        opening = versions.that_open(data, {old: size})
    if old not in opening:
        return False
    reading, allowed = read(data[size:]), originals.allowed(Folder.of(repo.top, change.path))
    return not (reading.damage or reading.torn or any(findings.in_line(e.line, allowed) for e in reading.events))


def _examine(repo: Repo, changes: list[Change], against_merge_head: list[Change]) -> Objections:
    """Judge all the changed projects together, as one that moves leaves its old folder and fills a new one."""
    folders = {repo.relative(Folder.of(repo.top, change.path).path) for change in changes + against_merge_head}
    parents = versions.parents(repo)
    before = versions.held(repo, parents, folders)
    indexed = (entry.split(maxsplit=3) for entry in repo.names("ls-files", "-z", "--stage", "--", LOGS))
    texts = {
        name: versions.blob(repo, blob)
        for _, blob, _, name in indexed
        if is_log(name) and os.path.dirname(name) in folders
    }
    result = Objections([], [], _vanished(repo, folders, parents, before, Inventory(texts.values())), [])
    for change in (change for change in changes if change.new):
        folder = Folder.of(repo.top, change.path)
        if is_log(change.path):
            result.damage.extend((change.path, found) for found in _new_damage(texts[change.path], before))
            found = _in_log(change.path, texts[change.path], before, originals.allowed(folder))
        else:
            found = _in_prd(repo, change, texts, originals.allowed(folder))
        result.findings.extend((folder, finding) for finding in found)
    if result.vanished:
        working = [path for name in folders for path in Folder(os.path.join(repo.top, name)).logs()]
        if all(map(Inventory(map(files.contents, working)).accounts_for, result.vanished)):
            result.unstaged.extend(working)
    return result


def _new_damage(data: bytes, before: Inventory) -> Iterator[Damage]:
    events, damage, torn = read(data)
    if torn:
        damage.append(Damage(split(data).index(torn) + 1, torn, TORN))
    yield from (found for found in damage if found.line not in before.damaged)
    chained = events if modes.is_local(events) else [event for event in events if event.lamport]
    yield from (clash_damage(data, clash) for clash in dedupe(chained)[1][:1] if not before.has_text_of(clash))


def _in_log(name: str, data: bytes, before: Inventory, allowed: set[str]) -> list[Finding]:
    old = before.damaged | {event.line for event in read(data).events if before.has_text_of(event)}
    new = [(line, f"{name}:{number}") for number, line in enumerate(split(data), 1) if line not in old]
    return findings.in_lines(new, allowed, (event.line for event in before.lines))


def _in_prd(repo: Repo, change: Change, logs: dict[str, bytes], allowed: set[str]) -> list[Finding]:
    """anvil copies a PRD into the log. A secret that is in both is judged there, so that it has one fingerprint."""
    elsewhere = [*logs.values(), *(versions.blob(repo, old) for old in change.olds)]
    found = findings.in_text(versions.blob(repo, change.new), allowed)
    return [finding._replace(where=change.path) for finding in found if not findings.occurs(finding, elsewhere)]


def _vanished(repo: Repo, folders: set[str], parents: list[str], before: Inventory, after: Inventory) -> list[Event]:
    gone = [event for event in before.lines if not after.accounts_for(event)]
    if gone and len(parents) > 1:  # a merge rightly drops what one side removed
        base = versions.held(repo, repo.ask("merge-base", "--all", *parents).split(), folders)
        sides = [versions.held(repo, [parent], folders) for parent in parents]
        gone = [e for e in gone if not base.accounts_for(e) or all(side.accounts_for(e) for side in sides)]
    reverted = versions.only_in(repo, "REVERT_HEAD", "REVERT_HEAD^", folders) if gone else set()
    return list({event.id: event for event in gone if event.id not in reverted}.values())
