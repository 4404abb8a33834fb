"""Taking secrets out of the working log, and putting a false alarm back."""

import os
from typing import NamedTuple

from anvil_merge.errors import Refusal
from anvil_merge.git import versions
from anvil_merge.git.repo import Repo
from anvil_merge.log import files
from anvil_merge.log.event import Event, parse
from anvil_merge.log.lines import UTF16_MARKS, dedupe, in_clock_order, join, read, split
from anvil_merge.merge import canonical
from anvil_merge.merge.inventory import Inventory
from anvil_merge.merge.reconcile import reconcile
from anvil_merge.secrets import findings, redaction
from anvil_merge.secrets.findings import Finding
from anvil_merge.secrets.payload import redact
from anvil_merge.state import snapshots
from anvil_merge.store import archives, buffer, originals, unmigrated
from anvil_merge.store.layout import Folder, shown


class Scrubbed(NamedTuple):
    findings: list[Finding]
    reissued: int = 0
    dropped: int = 0
    uncompacted: bool = False


def scan(folder: Folder, paths: list[str]) -> list[Finding]:
    """Scan whole files, committed or not."""
    lines = []
    for path in paths:
        name, data = shown(path), files.contents(path)
        if data.startswith(UTF16_MARKS):
            raise canonical.BrokenLog(name, read(data).damage[0])
        lines += [(line, f"{name}:{number}") for number, line in enumerate(split(data), 1) if line]
    return findings.in_lines(lines, originals.allowed(folder))


def scrub(folder: Folder, drop: bool = False, wait: float = files.LOCK_WAIT_SECONDS) -> Scrubbed:
    """Redact what is not committed yet. `drop` removes the events in which a digest or signature binds the secret."""
    with files.locked(folder.log, wait):
        return _scrub(folder, _working_lines(folder), drop)


def allow(folder: Folder, fingerprints: list[str]) -> bool:
    """Allow findings, and restore their text if it is not committed yet. Return whether any was restored."""
    with files.locked(folder.log):
        lines = before = _working_lines(folder)
        committed, saved = _committed(folder), originals.newest_first(folder)
        wanted = [index for index, past in enumerate(saved) if set(fingerprints) & set(past.fingerprints)]
        for past in saved[: wanted[-1] + 1] if wanted else []:
            lines = _undo(folder, past, lines, committed)
        originals.allow(folder, fingerprints)
        if lines == before:
            return False
        _scrub(folder, lines, drop=False)
        return True


def uncommitted_findings(folder: Folder, lines: list[Event]) -> list[Finding]:
    committed, allowed = _committed(folder), originals.allowed(folder)
    new = (line for line in lines if line.action != snapshots.ACTION and not committed.has_text_of(line))
    return [finding for line in new for finding in findings.in_line(line.line, allowed)]


def _working_lines(folder: Folder) -> list[Event]:
    data = files.contents(folder.log)
    reading = read(data)
    if reading.damage:
        raise canonical.BrokenLog(shown(folder.log), reading.damage[0])
    return reading.events


def _committed(folder: Folder) -> Inventory:
    repo = Repo.find(folder.root)
    return versions.committed(repo, repo.relative(folder.path)) if repo else Inventory([])


def _scrub(folder: Folder, lines: list[Event], drop: bool) -> Scrubbed:
    committed, allowed = _committed(folder), originals.allowed(folder)
    lines, restored_archives = _uncompacted(folder, lines, committed)
    dropped = 0
    while True:
        new = _in_order([line for line in lines if not committed.has_text_of(line)])
        result = redaction.redact_events([line for line in new if line.action != snapshots.ACTION], allowed)
        if not result.bound:
            break
        if not drop:
            raise Refusal(
                f"the log is as it was, because {'; '.join(result.bound.values())}. `anvil-merge scrub --drop` moves "
                "such events to the evidence buffer and scrubs the rest. Then repeat that step without the secret."
            )
        buffer.back_up(folder, files.contents(folder.log))
        lines, dropped = [line for line in lines if line.line not in result.bound], dropped + len(result.bound)
    prds = _redacted_prds(folder, result.findings)
    if result.replaced:
        originals.keep(folder, new, result, prds)
        lines = list({line.line: line for old in lines for line in [result.replaced.get(old.line, old)]}.values())
    for name, (_, text) in prds.items():
        files.replace(folder.file(name), text.encode())
    data = files.contents(folder.log)
    if dropped and not (log := canonical.load(join(lines), shown(folder.log))).local:
        lines = reconcile(log.lines, archives.reader(folder)).lines
    if lines != (reading := read(data)).events:
        if reading.torn:
            buffer.back_up(folder, reading.torn)
        unmigrated.replace_log(folder, join(lines))
    for path, kept in restored_archives.items():
        files.replace(path, kept) if kept else os.unlink(path)
    return Scrubbed(result.findings, len(result.replaced), dropped, bool(restored_archives))


def _redacted_prds(folder: Folder, found: list[Finding]) -> dict[str, list[str]]:
    """anvil copies a PRD into the log, and the file is committed too. Return each leaky one's old and new text."""
    secrets = {finding.secret: finding.kind for finding in found if finding.field.endswith("source_text")}
    texts = {
        os.path.relpath(path, folder.path): files.contents(path).decode(errors="replace") for path in folder.prds()
    }
    return {name: [old, new] for name, old in texts.items() if secrets and (new := redact(old, secrets)) != old}


def _in_order(lines: list[Event]) -> list[Event]:
    """Parents come before their children. Lines without a lamport keep their place among themselves."""
    return sorted(lines, key=lambda line: line.lamport)


def _uncompacted(folder: Folder, lines: list[Event], committed: Inventory) -> tuple[list[Event], dict[str, bytes]]:
    """A snapshot fixes the ids that it covers. So if a secret was archived, undo the uncommitted compaction.

    Return the live lines, and what each archive should hold again.
    """
    held = {path: read(files.contents(path)).events for path in folder.archives()}
    allowed = originals.allowed(folder)
    archived = [line for events in held.values() for line in events]
    if not any(findings.in_line(line.line, allowed) for line in archived if not committed.has_text_of(line)):
        return lines, {}
    kept = [line for line in lines + archived if line.action != snapshots.ACTION or committed.has_text_of(line)]
    covered = snapshots.covered(snapshots.find(kept))
    live = in_clock_order(dedupe(line for line in kept if line.id not in covered)[0].values())
    return live, {path: join(line for line in events if line.id in covered) for path, events in held.items()}


def _undo(folder: Folder, past: originals.Scrub, lines: list[Event], committed: Inventory) -> list[Event]:
    """Put back the lines that a scrub replaced, and re-issue those that were written on top of them since."""
    back = {new.encode(): parse(old.encode()) for new, old in past.lines.items()}
    present = [line for line in lines if line.line in back]
    if not present or any(committed.has_text_of(parse(line)) for line in back):
        return lines
    later = _in_order([line for line in lines if line.line not in back and not committed.has_text_of(line)])
    result = redaction.rewrite(later, {}, {new: old for old, new in past.renames.items()})
    if result.bound:
        return lines
    for name, (old, new) in past.files.items():
        if files.contents(folder.file(name)) == new.encode():
            files.replace(folder.file(name), old.encode())
    return [back.get(e.line) or result.replaced.get(e.line, e) for e in lines]
