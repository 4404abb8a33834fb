"""Finding lost events again, in git's history and among the pending ones."""

import os
from collections.abc import Iterator, Set
from datetime import UTC, datetime

from anvil_merge.errors import Refusal
from anvil_merge.git import history
from anvil_merge.git.repo import Repo
from anvil_merge.install import ignores
from anvil_merge.log.event import Event
from anvil_merge.log.lines import in_clock_order, join, read
from anvil_merge.log.log import Log
from anvil_merge.log.paths import ARCHIVE_PREFIX, is_log, shown
from anvil_merge.state import snapshots
from anvil_merge.storage import archives, config, logfile, pending
from anvil_merge.storage.journal import Journal
from anvil_merge.storage.layout import Folder
from anvil_merge.upkeep import stubs


def vanished(folder: Folder, since: str, inventory: Log) -> list[Event]:
    """Return the events that `since` or any later commit held, and that are gone though nobody reverted them."""
    if folder.shared:  # no branch of the user's holds that log, and a sync restores what was published
        return []
    repo = Repo.require(folder.root)
    if not (start := repo.commit(since)):
        raise Refusal(f"{since} names no commit here. In a shallow clone, fetch more history first.")
    path = repo.relative(folder.path)
    added = history.added_lines(repo, [*history.parents(repo), f"^{start}"])[0]
    since_then = Log(b"\n".join(line for line, change in added.items() if os.path.dirname(change.path) == path))
    once = history.held(repo, [start], [path]).recoverable + since_then.recoverable
    gone = {event.line: event for event in once if not inventory.accounts_for(event)}
    reverts = repo.ask("rev-list", "--grep=^This reverts commit", "HEAD", f"^{start}").split() if gone else []
    reverted = set().union(*(history.only_in(repo, f"{commit}^", commit, [path]) for commit in reverts))
    return [event for event in gone.values() if event.id not in reverted]


def todays_archive(folder: Folder) -> str:
    return folder.file(f"{ARCHIVE_PREFIX}{datetime.now(UTC):%Y-%m-%d}.jsonl")


def once_archived(folder: Folder, wanted: Set[str]) -> list[Event]:
    """Find events that a snapshot covers and no archive holds. Return as many as there are, as archives hold them."""
    found: dict[str, Event] = {}
    for data in _versions(folder) if wanted else []:
        for line in read(data).events:
            if line.id in wanted:
                found.setdefault(line.id, stubs.for_archive(line))
        if len(found) == len(wanted):
            break
    return list(found.values())


def refill_archives(folder: Folder, dry_run: bool = False) -> int:
    """Put back in today's archive what a merge, or `git clean`, took from the archives. Return how many events."""
    with logfile.locked(folder) as live:
        lines = Log.load(live.read(), shown(folder.log)).lines
        covered = snapshots.covered(snapshots.find(lines)) - {line.id for line in lines}
        found = once_archived(folder, covered - archives.events(folder).keys()) if covered else []
        if found and not dry_run:
            path = todays_archive(folder)
            held = Log.load_file(path).lines
            live.replace(live.read(), {path: join(in_clock_order(held + found))})
    return len(found)


def revive(start: str, dry_run: bool = False) -> tuple[Folder, int] | None:
    """Write again a log that was deleted before its first commit, as by `git clean -d`. Also count its events."""
    for folder in Folder.candidates(start):
        if (journal := Journal.of(folder)) and (events := pending.whole_log(journal)):
            if not dry_run:
                os.makedirs(folder.path, exist_ok=True)
                config.set_storage(folder, "git")
                ignores.write(folder, Repo.find(folder.root))
                logfile.create(folder, join(events))
            return folder, len(events)
    return None


def _versions(folder: Folder) -> Iterator[bytes]:
    """Yield the journal, then each version of the project's logs in any commit that git still has, newest first."""
    if journal := Journal.of(folder):
        yield journal.read()
    if not (repo := Repo.find(folder.root)):
        return
    everywhere = ("--all", "--reflog", "--full-history", "--objects")
    listing = repo.ask("rev-list", *everywhere, "--", f":(top,literal){repo.relative(folder.as_tracked().path)}")
    for entry in listing.split("\n"):
        blob, _, path = entry.partition(" ")
        if is_log(path):
            yield repo.blob(blob) or b""
