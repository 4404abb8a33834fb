"""Finding lost events again, in git's history and among the pending ones."""

import glob
import os
from collections.abc import Iterator, Set
from datetime import UTC, datetime

from anvil_merge.errors import Refusal
from anvil_merge.git import history
from anvil_merge.git.repo import Repo
from anvil_merge.log.event import Event
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.log.paths import ARCHIVE_PREFIX
from anvil_merge.storage import archives, gitignore, log_mode, store_lookup
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore
from anvil_merge.storage.tracked_store import TrackedStore
from anvil_merge.upkeep import snapshot_stubs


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


def revive(start: str, dry_run: bool = False) -> tuple[Folder, int] | None:
    """Write again a log that was deleted before its first commit, as by `git clean -d`. Also count its events."""
    for folder in Folder.candidates(start):
        store = store_lookup.in_worktree(folder)
        if isinstance(store, TrackedStore) and (events := store.whole_log_if_pending()):
            if not dry_run:
                os.makedirs(folder.path, exist_ok=True)
                log_mode.set_storage(folder, "git")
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
