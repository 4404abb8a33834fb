"""The one way to change a log: lock it, then append to it, or back it up and replace it.

with logfile.locked(folder) as log:
    log.replace(mended(log.read()), back_up=True)
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import BinaryIO

from anvil_merge.errors import Refusal
from anvil_merge.log import files
from anvil_merge.log.lines import read
from anvil_merge.store import buffer, unmigrated
from anvil_merge.store.layout import Folder, shown


class LockedLog:
    """A live log that no other writer of ours or anvil's can change."""

    def __init__(self, folder: Folder, file: BinaryIO) -> None:
        self.folder = folder
        self._file = file

    def read(self, pending: bool = False) -> bytes:
        return files.contents(self.folder.log)

    def append(self, lines: bytes) -> None:
        """Add whole lines. A last line that a crash cut short goes to a backup first."""
        if not files.is_at(self._file, self.folder.log):
            raise Refusal(f"git replaced {shown(self.folder.log)} meanwhile, so nothing was written. Try again.")
        last = files.last_line(self.folder.log)
        if torn := read(last).torn:
            buffer.back_up(self.folder, torn)
            self._file.truncate(os.fstat(self._file.fileno()).st_size - len(last))
        elif last and not last.endswith(b"\n"):
            lines = b"\n" + lines
        files.append(self._file, lines)

    def replace(self, data: bytes, archives: Mapping[str, bytes] = {}, back_up: bool = False) -> str:
        """Give the log, and some archives by path, new contents. Return the path of any backup asked for."""
        backup = ""
        if back_up:
            backup = buffer.back_up(self.folder, self.read())
        elif torn := read(files.last_line(self.folder.log)).torn:
            buffer.back_up(self.folder, torn)
        for path, text in archives.items():
            files.replace(path, text)
        unmigrated.replace_log(self.folder, data)
        return backup


@contextmanager
def locked(folder: Folder, wait: float = files.LOCK_WAIT_SECONDS) -> Iterator[LockedLog]:
    """Take the log's lock, or raise Busy after so many seconds. The log must exist."""
    os.stat(folder.log)
    with files.locked(folder.log, wait) as file:
        yield LockedLog(folder, file)


@contextmanager
def clone_locked(folder: Folder, wait: float = files.LOCK_WAIT_SECONDS) -> Iterator[None]:
    """Keep the clone's other worktrees from claiming meanwhile. Take this before the log's lock."""
    path = os.path.join(folder.make_data(), "claiming")
    os.makedirs(path, exist_ok=True)
    with files.folder_locked(path, wait):
        yield


def create(folder: Folder, data: bytes = b"") -> None:
    """Start a log. No other function does."""
    os.makedirs(folder.path, exist_ok=True)
    files.replace(folder.log, data)


def contents(folder: Folder) -> bytes:
    """Read the log of any worktree with its pending events. This takes no lock and changes nothing."""
    return files.contents(folder.log)


def stamp(folder: Folder) -> str:
    """Return a short text that changes whenever `contents` may have."""
    found = os.stat(folder.log)
    return f"{found.st_ino} {found.st_size} {found.st_mtime_ns} {found.st_ctime_ns}"
