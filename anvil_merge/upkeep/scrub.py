"""Taking secrets out of what is not committed yet. With shared state, "committed" means published."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.gates import document_secrets
from anvil_merge.git.repo import Repo
from anvil_merge.log.event import Event, is_derived
from anvil_merge.log.lines import dedupe, in_clock_order, join, read
from anvil_merge.log.log import BrokenLog, Log
from anvil_merge.log.paths import shown
from anvil_merge.merge.reconcile import reconcile
from anvil_merge.secrets import redaction, scanner
from anvil_merge.secrets.policy import Policy
from anvil_merge.secrets.redaction import Redaction, RewriteCause
from anvil_merge.secrets.scanner import Finding
from anvil_merge.state import snapshots
from anvil_merge.storage import archives, evidence_buffer, scrub_originals
from anvil_merge.storage.elsewhere import line_cache
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore
from anvil_merge.sync.workspace import withheld_events
from anvil_merge.upkeep import scrub_prds


class Rewritten(NamedTuple):
    old_id: str
    new_id: str
    action: str
    cause: RewriteCause


class Scrubbed(NamedTuple):
    findings: list[Finding]
    rewritten: list[Rewritten]
    files: list[str]  # the PRDs that were changed
    dropped: int
    uncompacted: bool
    still_staged: Sequence[str] = ()  # the files whose staged copy has a secret that was scrubbed


def scrub(store: LogStore, drop: bool = False, wait: float = system.LOCK_WAIT_SECONDS) -> Scrubbed:
    """Redact what is not committed yet. `drop` removes the events in which a digest or signature binds the secret."""
    with store.locked(wait):
        result = write_scrubbed(store, working_lines(store, store.read()), drop)
        withheld = withheld_events.drop(store) if drop else 0
    repo = Repo.find(store.folder.root)
    staged = document_secrets.still_staged(repo, result.findings) if repo else []
    return result._replace(dropped=result.dropped + withheld, still_staged=staged)


def uncommitted_findings(store: LogStore, lines: list[Event]) -> list[Finding]:
    committed, policy = store.recorded(), policy_of(store.folder)
    new = (line for line in lines if line.action != snapshots.ACTION and not committed.has_text_of(line))
    return [finding for line in new for finding in scanner.in_line(line.line, policy)]


def working_lines(store: LogStore, log: Log) -> list[Event]:
    """Return a log's lines as they are written, or refuse a broken one."""
    reading = read(log.data)
    if reading.damage:
        raise BrokenLog(shown(store.folder.log), reading.damage[0])
    return reading.events


def parents_first(lines: list[Event]) -> list[Event]:
    """Sort lines by lamport. Those without one keep their place among themselves."""
    return sorted(lines, key=lambda line: line.lamport)


def write_scrubbed(store: LogStore, lines: list[Event], drop: bool) -> Scrubbed:
    """Make these lines the log, without their secrets."""
    folder, before = store.folder, store.read()
    committed, policy = store.recorded(), policy_of(folder)
    lines, restored_archives = _uncompacted(folder, lines, committed, policy)
    dropped = 0
    while True:
        new = parents_first([line for line in lines if not committed.has_text_of(line)])
        result = redaction.redact_events([line for line in new if line.action != snapshots.ACTION], policy)
        if not result.bound:
            break
        if not drop:
            raise Refusal(
                f"the log is as it was, because {'; '.join(result.bound.values())}. `anvil-merge scrub --drop` moves "
                "such events to the evidence buffer and scrubs the rest. Then repeat that step without the secret."
            )
        evidence_buffer.back_up(folder, join(lines))
        lines, dropped = [line for line in lines if line.line not in result.bound], dropped + len(result.bound)

    prds = scrub_prds.redacted(folder, result.findings, committed, policy)
    result = result._replace(findings=result.findings + prds.findings)
    if result.replaced or prds.texts:
        scrub_originals.keep(folder, new, result, prds.texts)
    scrub_prds.write(folder, {name: text for name, (_, text) in prds.texts.items()})

    # A second copy of an event that was scrubbed before becomes the same line as the first.
    if result.replaced:
        lines = list({line.line: line for old in lines for line in [result.replaced.get(old.line, old)]}.values())
    if restored_archives or lines != working_lines(store, before):
        # A derived line copies its text from another event, and its id must be the one that every clone derives.
        if dropped or any(map(is_derived, new)):
            lines = _settled(store, lines, committed)
        store.replace(before, join(lines), restored_archives, purge=True)
        line_cache.forget(folder)
    changed = [os.path.normpath(folder.dot_anvil.file(name)) for name in prds.texts]
    return Scrubbed(result.findings, _rewritten(new, result), changed, dropped, bool(restored_archives))


def _settled(store: LogStore, lines: list[Event], committed: Log) -> list[Event]:
    folder = store.folder
    log = Log.load(join(lines), shown(folder.log))
    if log.local:
        return lines
    return reconcile(
        log.lines, archives.reader(folder), published=committed.by_id if isinstance(store, SharedStore) else None
    ).lines


def _rewritten(lines: list[Event], result: Redaction) -> list[Rewritten]:
    return [
        Rewritten(old.id, result.replaced[old.line].id, old.action, result.causes.get(old.line, RewriteCause.FOLLOWS))
        for old in {line.line: line for line in lines}.values()
        if old.line in result.replaced
    ]


def _uncompacted(
    folder: Folder, lines: list[Event], committed: Log, policy: Policy
) -> tuple[list[Event], dict[str, bytes]]:
    """Undo an uncommitted compaction that archived a secret, as a snapshot fixes the ids that it covers.

    Return the live lines, and what each archive should hold again.
    """
    held = {path: read(system.contents(path)).events for path in folder.archives()}
    archived = [line for events in held.values() for line in events]
    if not any(scanner.in_line(line.line, policy) for line in archived if not committed.has_text_of(line)):
        return lines, {}
    kept = [line for line in lines + archived if line.action != snapshots.ACTION or committed.has_text_of(line)]
    covered = snapshots.covered(snapshots.find(kept))
    live = in_clock_order(dedupe(line for line in kept if line.id not in covered)[0].values())
    return live, {path: join(line for line in events if line.id in covered) for path, events in held.items()}
