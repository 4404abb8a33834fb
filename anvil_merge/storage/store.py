"""`LogStore`: where a project's log lives, and the one way to read it and to change it.

This class serves a log that git does not carry. tracked_store.py and shared_store.py have the two that it does.
"""

import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import ClassVar, TypeVar

from anvil_merge import system
from anvil_merge.errors import NoLocks, Refusal
from anvil_merge.git import history, in_progress
from anvil_merge.git.repo import Repo
from anvil_merge.log.event import SYSTEM_ACTOR, Event
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.state.conflicts import Conflict
from anvil_merge.storage import device, evidence_buffer, gitignore, projection
from anvil_merge.storage.clone_database import CloneDatabase
from anvil_merge.storage.journal import Journal
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.locks import Lock
from anvil_merge.storage.logfile import LogFile
from anvil_merge.storage.projection import Projection, Source
from anvil_merge.storage.reporter import Reporter

T = TypeVar("T")


class LogStore:
    """One project's live log, with its projection. An instance serves one thread."""

    recorded_as: ClassVar[str] = "committed"  # what an event is once it has left this clone's hands
    how_to_record: ClassVar[str] = "Commit it"
    scope: ClassVar[str] = "this worktree"
    head_name: ClassVar[str] = "HEAD"
    has_other_versions: ClassVar[bool] = False  # in the clone's other worktrees and branches

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self.database = CloneDatabase(folder)
        self.reporter = Reporter(folder, self.database)
        self.journal: Journal | None = None
        self._file: LogFile | None = None

    # Reading

    @property
    def exists(self) -> bool:
        return os.path.exists(self.folder.log)

    @property
    def head(self) -> str:
        """The revision that holds what is recorded."""
        return "HEAD"

    def read(self) -> Log:
        """Return the log with its pending events. This takes no lock and changes nothing."""
        with self._source() as source:
            source.file.seek(0)
            return Log(source.file.read())

    def stamp(self) -> str:
        """Return a short text that changes whenever `read` may give another log."""
        return system.stamp([self.folder.log])

    def absent(self) -> list[Event]:
        """Return the pending events that the file lacks just now."""
        return []

    def refresh(self) -> None:
        """Put absent events back in the file, if this is a moment for it. It never waits, and never fails."""

    def recorded(self) -> Log:
        """Return the events that are committed or published, and so can no longer be changed."""
        repo = Repo.find(self.folder.root)
        return history.committed(repo, repo.relative(self.folder.path)) if repo else Log()

    def at(self, commit: str, name: str) -> list[bytes]:
        """Return the live log and then the archives of a commit, which the user calls `name`."""
        return history.logs_at(Repo.require(self.folder.root), commit, self.folder.path_in_git)

    def query(self, ask: Callable[[Projection], T], wait: float = system.LOCK_WAIT_SECONDS, refresh: bool = True) -> T:
        """Call a function on the current projection. If that proves corrupt meanwhile, rebuild it and call again."""
        try:
            with closing(self.view(wait, refresh)) as view:
                return ask(view)
        except sqlite3.DatabaseError:
            with closing(self.rebuild(wait)) as view:
                return ask(view)

    def view(self, wait: float = system.LOCK_WAIT_SECONDS, refresh: bool = True) -> Projection:
        """Open the projection, brought up to date. Where it cannot be written, it is made in memory."""
        if view := self.view_if_current(wait):
            return view
        if refresh:
            self.refresh()
        return self.view_if_it_catches_up(wait) or self.rebuild(wait)

    def view_if_current(self, wait: float = system.LOCK_WAIT_SECONDS) -> Projection | None:
        """Open the projection, unless that takes a reading of the log."""
        with self._projection_locked(wait):
            log_stamp = system.stamp([self.folder.log])
            return projection.if_current(self.folder, log_stamp, self._projection_stamp(log_stamp))

    def view_if_it_catches_up(self, wait: float = system.LOCK_WAIT_SECONDS) -> Projection | None:
        """Open the projection, unless that takes a rebuild."""
        from anvil_merge.storage import projection_builder  # it loads the fold, which most reads do not need

        with self._projection_locked(wait) as is_locked, self._source() as source:
            return projection_builder.caught_up(source, min(wait, 1)) if is_locked else None

    def rebuild(self, wait: float = system.LOCK_WAIT_SECONDS, on_disk: bool = False) -> Projection:
        """Make the projection from nothing. With `on_disk`, refuse where it can be made only in memory."""
        from anvil_merge.storage import projection_builder

        with self._projection_locked(wait) as is_locked, self._source() as source:
            if on_disk:  # with no stamp in it, one log always gives the same rows
                source = source._replace(stamp=system.RACY)
            view = projection_builder.rebuilt(source, self.reporter.progress, on_disk, in_memory=not is_locked)
        gitignore.exclude_if_loose(self.folder, projection.databases(self.folder))
        return view

    @contextmanager
    def with_archives(self, view: Projection) -> Iterator[Projection]:
        """Yield a projection of every event ever written: the given one, unless compaction has left some out of it."""
        if not view.meta["compacted"] or view.meta["archived"]:
            yield view
            return
        from anvil_merge.storage import projection_builder

        with closing(projection_builder.with_archives(self.folder, self.read().data)) as whole:
            yield whole

    def new_losses(self, view: Projection) -> list[Conflict]:
        """Return the conflicts that this device's work has lost and this worktree has not heard of. Each comes once.

        The driver reports what a merge sets aside. But git hides that under `pull --autostash`, and a fast-forward can
        bring a merge that was made elsewhere.
        """
        if not (new := self.reporter.new_losses(view.lost_events())):
            return []
        mine = ("", device.current_id(self.folder.root))
        return [found for found in view.conflicts() if found["event_id"] in new and found["device"] in mine]

    # Writing

    @contextmanager
    def locked(self, wait: float = system.LOCK_WAIT_SECONDS) -> Iterator[LogFile]:
        """Take the log's lock, or raise Busy after so many seconds. Every method below needs it."""
        if self._file:
            yield self._file
            return
        with self.folder.locks.hold(Lock.LOG, wait), ExitStack() as held:
            self._file = self._lock_file(held, wait)
            try:
                yield self._file
            finally:
                self._file = None

    @property
    def file(self) -> LogFile:
        assert self._file, "the log's lock is not held"
        return self._file

    def append(self, events: list[Event], seen: str = system.RACY) -> None:
        """Write new events durably. `seen` is the `log_stamp` of the projection that they were checked against."""
        self._write_end(self.file.size, join(events), seen)

    def replace(self, old: Log, new: bytes, archives: Mapping[str, bytes] = {}, purge: bool = False) -> None:
        """Go from the log that was read to new contents, and give some archives new contents too.

        Archives are written before the log, and empty ones are removed after it, so a crash loses nothing.
        A pending event that was read and is left out stops being pending, and the new lines take its place.
        `purge` also removes the projection, which holds a copy of the old lines.
        """
        journal, after = self.journal, Log(new)
        left_out = after.missing(journal.events()) if journal else []
        never_read = {event.id for event in old.missing(left_out)}
        dropped = [event for event in left_out if event.id not in never_read]
        for path, text in archives.items():
            if text:
                system.replace(path, text)
        # A reader must not meet the old log with the new journal. It would count an event and its successor.
        with self.folder.locks.hold(Lock.PROJECTION):
            if purge:
                projection.remove(self.folder)
            if journal and dropped:
                journal.forget(dropped)
                try:
                    self.file.replace(new)
                except BaseException:
                    journal.add(dropped)  # git may have replaced the log, and the journal is then their only home
                    raise
                journal.add(written_since(old, after))
            else:
                self.file.replace(new)
        for path, text in archives.items():
            if not text:
                system.remove(path)

    def create(self, data: bytes = b"") -> None:
        """Start the log. This alone needs no lock."""
        system.make_folder(self.folder.path)
        system.replace(self.folder.log, data)

    def back_up(self) -> str:
        """Copy the log to the evidence buffer, and return the copy's path."""
        return evidence_buffer.back_up(self.folder, self.file.read())

    def load_file(self) -> Log:
        """Parse the file as it is, without absent events, or refuse."""
        return Log.load(self.file.read(), shown(self.folder.log))

    # For the kinds of store

    def _lock_file(self, held: ExitStack, wait: float) -> LogFile:
        return LogFile(self.folder, held, wait)

    def _write_end(self, keep: int, end: bytes, seen: str) -> str:
        """Give the log a new end after its first `keep` bytes, and bring the projection along. Return the new stamp.

        If the log still has the stamp `seen`, the projection need not read what is kept.
        """
        from anvil_merge.storage import projection_builder

        is_as_seen = seen == self.file.stamp
        if keep == self.file.size:
            self.file.append(end)
        elif keep > self.file.size // 2:  # only in shared state, where the old end is in git or in the journal
            with self.folder.locks.hold(Lock.PROJECTION):  # which keeps readers from seeing it half done
                self.file.replace_end(end, keep)
        else:
            self.file.replace(end, keep)
        # The events are written. Nothing that goes wrong from here on may look as if they were not.
        stamp = system.stamp_after_writing(self.file.file, self.folder.path)
        if is_as_seen and stamp != system.RACY:
            with suppress(sqlite3.Error, OSError, Refusal), self.folder.locks.hold(Lock.PROJECTION):
                source = Source(self.folder, self.file.file, stamp, self._projection_stamp(stamp), unchanged=keep)
                if view := projection_builder.caught_up(source):
                    view.close()
        return stamp

    def _projection_stamp(self, log_stamp: str) -> str:
        """Return the stamp of all that decides which events count, given that of the log."""
        return log_stamp

    @contextmanager
    def _source(self) -> Iterator[Source]:
        """Open what the projection is built from, once git has finished writing it."""
        now = system.file_clock(self.folder.path)
        with in_progress.open_when_written(self.folder.worktree, self.folder.log) as file:
            settled = system.stamp([file.fileno()], before=now)
            yield Source(self.folder, file, system.stamp([file.fileno()]), self._projection_stamp(settled))

    @contextmanager
    def _projection_locked(self, wait: float) -> Iterator[bool]:
        """Take the projection's lock, and yield whether the file system has locks. A reader goes on without."""
        with ExitStack() as held:
            try:
                held.enter_context(self.folder.locks.hold(Lock.PROJECTION, wait))
                is_locked = True
            except NoLocks:
                is_locked = False
            yield is_locked


def written_since(old: Log, new: Log) -> list[Event]:
    """Return the events that people wrote among those that a log has gained. Verdicts derive from those."""
    return old.missing([event for event in new.events_not_in(old) if event.actor != SYSTEM_ACTOR and event.lamport])
