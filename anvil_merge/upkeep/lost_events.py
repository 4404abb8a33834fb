"""Finding lost events again, in git's history and among the pending ones."""

import glob
import os
from collections.abc import Iterator, Set
from datetime import UTC, datetime
from typing import NamedTuple

from anvil_merge.errors import Refusal
from anvil_merge.git import history
from anvil_merge.git.repo import Repo
from anvil_merge.log.event import Event
from anvil_merge.log.lines import in_clock_order, join
from anvil_merge.log.log import Log
from anvil_merge.log.paths import ARCHIVE_PREFIX
from anvil_merge.state import snapshots
from anvil_merge.state.conflicts import Conflict
from anvil_merge.storage import archives, config, gitignore, reconciling, stores
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore
from anvil_merge.storage.tracked_store import TrackedStore
from anvil_merge.upkeep import snapshot_stubs


class ReconcileReport(NamedTuple):
    changed: bool
    conflicts: list[Conflict]  # those that were not settled before
    restored: int  # how many archived events came back from git's history


def vanished(store: LogStore, since: str, present: Log) -> list[Event]:
    """Return the events that `since` or any later commit held, and that are gone though nobody reverted them."""
    folder = store.folder
    if isinstance(store, SharedStore):  # no branch of the user's holds that log, and a sync restores what was published
        return []
    repo = Repo.require(folder.root)
    if not (start := repo.commit(since)):
        raise Refusal(f"{since} names no commit here. In a shallow clone, fetch more history first.")
    path = repo.relative(folder.path)
    added = history.added_lines(repo, [*history.parents(repo), f"^{start}"])[0]
    since_then = Log(b"\n".join(line for line, change in added.items() if os.path.dirname(change.path) == path))
    once = history.logs_in(repo, [start], [path]).recoverable + since_then.recoverable
    gone = {event.line: event for event in once if not present.accounts_for(event)}
    reverts = repo.ask("rev-list", "--grep=^This reverts commit", "HEAD", f"^{start}").split() if gone else []
    reverted = set().union(*(history.only_in(repo, f"{commit}^", commit, [path]) for commit in reverts))
    return [event for event in gone.values() if event.id not in reverted]


def todays_archive(folder: Folder) -> str:
    return folder.file(f"{ARCHIVE_PREFIX}{datetime.now(UTC):%Y-%m-%d}.jsonl")


def once_archived(store: LogStore, wanted: Set[str]) -> list[Event]:
    """Find events that a snapshot covers and no archive holds. Return as many as there are, as archives hold them."""
    return list(map(snapshot_stubs.for_archive, archives.find(_versions(store), wanted)))


def reconcile(store: LogStore, dry_run: bool = False) -> ReconcileReport:
    """Refill the archives, and settle the log."""
    restored = _refill_archives(store, dry_run)
    changed, conflicts = (True, []) if restored and dry_run else reconciling.settle(store, dry_run)
    return ReconcileReport(changed or restored > 0, conflicts, restored)


def _refill_archives(store: LogStore, dry_run: bool) -> int:
    """Put back in today's archive what a merge, or `git clean`, took from the archives. Return how many events."""
    folder = store.folder
    with store.locked():
        log = store.load_file()
        lines = log.lines
        covered = snapshots.covered(snapshots.find(lines)) - {line.id for line in lines}
        found = once_archived(store, covered - archives.events(folder).keys()) if covered else []
        if found and not dry_run:
            path = todays_archive(folder)
            held = Log.load_file(path).lines
            store.replace(log, log.data, {path: join(in_clock_order(held + found))})
    return len(found)


def revive(start: str, dry_run: bool = False) -> tuple[Folder, int] | None:
    """Write again a log that was deleted before its first commit, as by `git clean -d`. Also count its events."""
    for folder in Folder.candidates(start):
        store = stores.in_worktree(folder)
        if isinstance(store, TrackedStore) and (events := store.whole_log_if_pending()):
            if not dry_run:
                os.makedirs(folder.path, exist_ok=True)
                config.set_storage(folder, "git")
                gitignore.write(folder, Repo.find(folder.root))
                store.create(join(events))
            return folder, len(events)
    return None


def _versions(store: LogStore) -> Iterator[bytes]:
    """Yield the journal, then each version of the project's logs in any commit that git still has, newest first."""
    if store.journal:
        yield store.journal.read()
    if repo := Repo.find(store.folder.root):
        yield from history.every_version(repo, f":(top,glob){glob.escape(store.folder.path_in_git)}/events*.jsonl")
