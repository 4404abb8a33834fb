"""The one way to change a log: lock it, then append to it, or back it up and replace it."""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import BinaryIO

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git import git_state
from anvil_merge.log.event import Event
from anvil_merge.log.lines import join, read
from anvil_merge.log.paths import shown
from anvil_merge.storage import aliases, databases, evidence_buffer, presence, unmigrated_log
from anvil_merge.storage import pending as pending_events
from anvil_merge.storage.journal import Journal
from anvil_merge.storage.layout import Folder


class Replaced(Refusal):
    def __init__(self, folder: Folder) -> None:
        super().__init__(f"git is replacing {shown(folder.log)}, so nothing was written. Try again.")


class LockedLog:
    """A live log that no other writer of ours or anvil's can change. git still can."""

    def __init__(self, folder: Folder, locks: ExitStack, wait: float) -> None:
        self.folder = folder
        self.journal = Journal.of(folder)
        self._locks = locks
        if self.journal:
            # anvil's lock is on the file. Once git has replaced that, two writers could each hold one.
            locks.enter_context(system.locked(folder.root, wait))
            git_state.wait_until_written(self.journal.worktree, folder.log)
        try:
            self.file = self._lock(folder.log, wait)
        except FileNotFoundError:
            raise Refusal(f"{shown(folder.log)} is gone, as while git replaces it. Nothing was written.") from None
        self._lent: list[Event] = []  # pending events that `read` added to the file's

    def read(self, pending: bool = False) -> bytes:
        """Return the log. With `pending`, add the acknowledged events that the file lacks just now."""
        self._lent = pending_events.missing(self.journal, self.file) if pending else []
        self.file.seek(0)
        return presence.merged(self.file.read(), self._lent)

    def append(self, lines: bytes) -> None:
        """Add whole lines. A last line that a crash cut short goes to a backup first."""
        self._check_not_replaced()
        last = system.last_line(self.folder.log)
        if torn := read(last).torn:
            evidence_buffer.back_up(self.folder, torn)
            self.file.truncate(os.fstat(self.file.fileno()).st_size - len(last))
        elif last and not last.endswith(b"\n"):
            lines = b"\n" + lines
        system.append(self.file, lines)

    def replace(
        self, data: bytes, archives: Mapping[str, bytes] = {}, back_up: bool = False, purge: bool = False
    ) -> str:
        """Give the log, and some archives by path, new contents. Return the path of any backup asked for.

        Archives are written before the log, and empty ones are removed after it, so a crash loses nothing.
        A pending event that was read and is left out stops being pending, and the new lines take its place.
        `purge` also removes the projection, which holds a copy of the old lines.
        """
        self._check_not_replaced()
        self.file.seek(0)
        old, backup = self.file.read(), ""
        if back_up:
            backup = evidence_buffer.back_up(self.folder, old)
        elif torn := read(system.last_line(self.folder.log)).torn:
            evidence_buffer.back_up(self.folder, torn)
        dropped = self._dropped(old, data)
        for path, text in archives.items():
            if text:
                system.replace(path, text)
        # A reader must not meet the old log with the new journal. It would count an event and its successor.
        with system.locked(self.folder.path):
            if purge:
                databases.remove(self.folder)
            if self.journal and dropped:
                pending_events.forget(self.journal, dropped)
            try:
                self._swap(data)
            except BaseException:
                if self.journal and dropped:  # git may have replaced the log, and the journal is then their only home
                    self.journal.add(join(dropped))
                raise
            if self.journal and dropped:
                self.journal.add(join(presence.new_in(data, old + b"\n" + join(self._lent))))
        for path, text in archives.items():
            if not text:
                with suppress(FileNotFoundError):
                    os.unlink(path)
        self._lent = []
        return backup

    def update(self, old: bytes, new: bytes) -> None:
        """Go from the contents that were read to new ones, by an append where that is enough."""
        if new == old:
            return
        if old.endswith(b"\n") and new.startswith(old):
            self.append(new[len(old) :])
        else:
            self.replace(new)

    def _dropped(self, old: bytes, new: bytes) -> list[Event]:
        """Return the journal's events that were read, and that a new version of the log leaves out."""
        gone = presence.absent(self.journal.events(), new) if self.journal else []
        never_read = {event.id for event in presence.absent(gone, old)} - {event.id for event in self._lent}
        return [event for event in gone if event.id not in never_read]

    def _swap(self, data: bytes) -> None:
        """Put a new file in the log's place. It is locked first, so that the lock has no gap."""
        path = os.path.realpath(self.folder.log)
        draft, linked = f"{path}.new.tmp", unmigrated_log.is_linked(self.folder)
        system.replace(draft, data, mode=os.fstat(self.file.fileno()).st_mode)
        try:
            file = self._lock(draft, 0)
            self._check_not_replaced()
            os.replace(draft, path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft)
        self.file = file
        _flush_folder(os.path.dirname(path))
        if linked:
            unmigrated_log.link_again(self.folder)

    def _lock(self, path: str, wait: float) -> BinaryIO:
        """Open a file under anvil's lock. Creating it would fail the checkout that has just unlinked it."""
        while True:
            with ExitStack() as attempt:
                file = attempt.enter_context(open(os.open(path, os.O_RDWR | os.O_APPEND), "r+b", buffering=0))
                attempt.enter_context(system.locked(path, wait))
                if system.is_at(file, path):  # git or a rewrite may have replaced the file while we waited
                    self._locks.enter_context(attempt.pop_all())
                    return file

    def _check_not_replaced(self) -> None:
        if not system.is_at(self.file, self.folder.log):
            raise Replaced(self.folder)


def _flush_folder(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(folder: Folder, wait: float = system.LOCK_WAIT_SECONDS) -> Iterator[LockedLog]:
    """Take the log's lock, or raise Busy after so many seconds. The log must exist."""
    with ExitStack() as locks:
        yield LockedLog(folder, locks, wait)


@contextmanager
def clone_locked(folder: Folder, wait: float = system.LOCK_WAIT_SECONDS) -> Iterator[None]:
    """Keep the clone's other worktrees from claiming meanwhile. Take this after the log's lock, never before."""
    with ExitStack() as locks:
        if folder.worktree:
            locks.enter_context(system.locked(folder.worktree.common_dir, wait))
        yield


def create(folder: Folder, data: bytes = b"") -> None:
    """Start a log. No other function does. What was pending in an earlier log of this name goes to a backup."""
    os.makedirs(folder.path, exist_ok=True)
    journal = Journal.of(folder)
    if journal and (stale := presence.absent(journal.events(), data)):
        evidence_buffer.back_up(folder, journal.read())
        if not data and pending_events.whole_log(journal):
            aliases.forget(folder)  # no commit knows their ids, so the new project may start at T001
        pending_events.forget(journal, stale)
    system.replace(folder.log, data)


@contextmanager
def opened(folder: Folder) -> Iterator[BinaryIO]:
    """Open a log for reading, once git has finished writing it."""
    if folder.worktree:
        git_state.wait_until_written(folder.worktree, folder.log)
    with open(folder.log, "rb") as file:
        yield file


def contents(folder: Folder) -> bytes:
    """Read the log of any worktree with its pending events. This takes no lock and changes nothing."""
    with opened(folder) as file:
        missing = pending_events.counting(Journal.of(folder), file)
        file.seek(0)
        return presence.merged(file.read(), missing)


def stamp(folder: Folder) -> str:
    """Return a short text that changes whenever `contents` may have. Raise OSError if there is no log."""
    os.stat(folder.log)
    journal = Journal.of(folder)
    if not journal or not (journal.size() or git_state.rebase(journal.worktree)):
        return system.stamp([folder.log])
    return f"{system.stamp([folder.log, journal.path])}, {git_state.head_stamp(journal.worktree)}"
