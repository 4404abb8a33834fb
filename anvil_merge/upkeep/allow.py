"""Declaring a finding a false alarm: its text passes from then on, and comes back where a scrub took it."""

import os
from collections.abc import Iterator
from typing import NamedTuple

from anvil_merge.errors import Refusal
from anvil_merge.gates import commit_gate, push_gate
from anvil_merge.git.repo import Repo
from anvil_merge.log.event import Event, Payload, encode, exact, parse
from anvil_merge.log.log import Log
from anvil_merge.secrets import log_purge, redaction, scanner
from anvil_merge.secrets.log_purge import Overlay
from anvil_merge.secrets.policy import Policy
from anvil_merge.secrets.scanner import Finding
from anvil_merge.secrets.spans import MARKER_START
from anvil_merge.secrets.unredaction import Originals
from anvil_merge.storage import scrub_originals, secret_policy
from anvil_merge.storage.scrub_originals import Scrub
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore
from anvil_merge.sync.workspace import withheld_events
from anvil_merge.upkeep import purge, scan, scrub, scrub_prds


class Allowed(NamedTuple):
    restored: bool
    beyond_reach: list[Finding]  # scrubbed from what is committed or edited since, so the text can only be shown
    unknown: list[str]  # fingerprints whose text this clone does not have


def allow(store: LogStore, fingerprints: list[str]) -> Allowed:
    folder, texts = store.folder, _texts(store, set(fingerprints))
    allowed = {text for found in texts.values() for text in found}
    with store.locked():
        lines = scrub.working_lines(store, store.read())
        entries = [(name, text) for name in fingerprints for text in sorted(texts.get(name, [""]))]
        secret_policy.allow(folder, entries)

        saved, committed = scrub_originals.newest_first(folder), store.recorded()
        taken = [[finding for finding in past.findings() if finding.secret in allowed] for past in saved]
        wanted = [n for n, past in enumerate(saved) if taken[n] or set(past.fingerprints) & set(fingerprints)]
        restored, beyond_reach = False, []
        # A later scrub may have re-issued the lines of an earlier one, so all are undone, and the rest scrubbed again.
        for number in range(max(wanted, default=-1) + 1):
            undone = _undo(saved[number], lines, committed)
            has_files = scrub_prds.restore(folder, saved[number].files)
            restored = restored or has_files or undone is not None
            lines = undone or lines
            for finding in taken[number]:
                is_back = undone is not None if finding.event_id else has_files
                if not is_back:
                    scrubbed_id = saved[number].renames.get(finding.event_id, finding.event_id)
                    beyond_reach.append(finding._replace(event_id=scrubbed_id))
        if restored:
            scrub.write_scrubbed(store, lines, drop=False)
    if isinstance(store, SharedStore) and any(finding.event_id for finding in beyond_reach):
        back = _restore_published(store)
        restored = restored or bool(back)
        beyond_reach = [finding for finding in beyond_reach if not (finding.event_id and scanner.occurs(finding, back))]
    unknown = [name for name in fingerprints if name not in texts]
    return Allowed(restored and len(beyond_reach) < max(1, sum(map(len, taken))), beyond_reach, unknown)


def _restore_published(store: SharedStore) -> list[bytes]:
    """Put the text that is now allowed back in the published events, and return the lines that have changed."""
    originals, redacted = (
        Originals(scrub_originals.originals(store.folder)),
        log_purge.redacting((), policy_of(store.folder)),
    )

    def edit(event: Event) -> Payload:
        fields: Payload = exact(event.line)
        if MARKER_START.encode() not in event.line and b"_base64" not in event.line:
            return fields
        restored = originals.restored(event)
        if restored == fields:
            return fields
        # Any other secret of that event goes again, and a marker that was there stays as it is.
        result: Payload = Overlay(may_restore=True, may_remove=False).of(fields, redacted(parse(encode(restored))))
        return result

    before = store.read()
    try:
        purge.restore(store, edit)
    except Refusal as problem:
        message = (
            f"the text is allowed, but the published events do not have it back yet: {problem} Then run this again."
        )
        raise Refusal(message, problem.code) from None
    return [line.line for line in store.read().lines_not_in(before)]


def _texts(store: LogStore, fingerprints: set[str]) -> dict[str, set[str]]:
    """Return the texts of some fingerprints. One holds nothing of its text, so the finding has to be found again."""
    texts: dict[str, set[str]] = {}
    for found in _findings_by_place(store):
        for finding in found:
            if finding.fingerprint in fingerprints:
                texts.setdefault(finding.fingerprint, set()).add(finding.secret)
        if len(texts) == len(fingerprints):
            break
    return texts


def _findings_by_place(store: LogStore) -> Iterator[list[Finding]]:
    """Yield the findings of each place whose fingerprints a command may have printed, the likeliest first."""
    folder = store.folder
    yield [finding for past in scrub_originals.newest_first(folder) for finding in past.findings()]
    strict = Policy(policy_of(folder).rules)
    yield scan.scan_project(folder, strict)
    yield [finding for event in withheld_events.events(store) for finding in scanner.in_line(event.line, strict)]
    for path in filter(os.path.isfile, (folder.config, folder.id_mapping)):
        yield scan.scan_file(path, strict)
    if repo := Repo.find(folder.root):
        yield [finding for _, finding in commit_gate.check(repo).findings]
        if repo.commit("HEAD"):
            yield push_gate.check_commits(repo, ["HEAD", "--branches", "--tags", "--not", "--remotes"], [])


def _undo(past: Scrub, lines: list[Event], committed: Log) -> list[Event] | None:
    """Put back the lines that a scrub replaced, and re-issue those written on top of them. None if that cannot be."""
    back = {new.encode(): parse(old.encode()) for new, old in past.lines.items()}
    if not any(line.line in back for line in lines) or any(committed.has_text_of(parse(line)) for line in back):
        return None
    later = scrub.parents_first([line for line in lines if line.line not in back and not committed.has_text_of(line)])
    result = redaction.rewrite(later, {}, {new: old for old, new in past.renames.items()})
    if result.bound:
        return None
    return [back.get(line.line) or result.replaced.get(line.line, line) for line in lines]
