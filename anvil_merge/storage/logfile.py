"""`LogFile`: a live log's file under anvil's lock. It is the one way to append to a log or to replace it."""

import os
from contextlib import ExitStack

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git import in_progress
from anvil_merge.log.lines import read
from anvil_merge.log.paths import shown
from anvil_merge.storage import evidence_buffer, unmigrated_log
from anvil_merge.storage.layout import Folder

_COPY_BYTES = 1 << 20


class Replaced(Refusal):
    def __init__(self, folder: Folder) -> None:
        super().__init__(f"git is replacing {shown(folder.log)}, so nothing was written. Try again.")


class LogFile:
    """No other writer of ours or anvil's can change the file until `held` is closed. git still can."""

    def __init__(self, folder: Folder, held: ExitStack, wait: float) -> None:
        self._folder, self._held = folder, held
        try:  # creating it would fail the checkout that has just unlinked it
            self.file = held.enter_context(system.open_locked(folder.log, wait))
        except FileNotFoundError:
            raise in_progress.Gone(folder.log) from None

    @property
    def size(self) -> int:
        return os.fstat(self.file.fileno()).st_size

    @property
    def stamp(self) -> str:
        return system.stamp([self.file.fileno()])

    def read(self, start: int = 0) -> bytes:
        self.file.seek(start)
        return self.file.read()

    def append(self, lines: bytes) -> None:
        """Add whole lines. A last line that a crash cut short goes to a backup first."""
        self._check_not_replaced()
        last = system.last_line(self._folder.log)
        if self._back_up_if_torn(last):
            self.file.truncate(self.size - len(last))
        elif last and not last.endswith(b"\n"):
            lines = b"\n" + lines
        system.append(self.file, lines)

    def replace(self, end: bytes, keep: int = 0) -> None:
        """Put a new file in the log's place: its first `keep` bytes, and then a new end.

        The new file is locked before it is renamed, so that the lock has no gap.
        """
        self._check_not_replaced()
        self._back_up_if_torn(system.last_line(self._folder.log))
        path = os.path.realpath(self._folder.log)
        draft, was_linked = f"{path}.new.tmp", unmigrated_log.is_linked(self._folder)
        with system.replacing(draft, mode=os.fstat(self.file.fileno()).st_mode) as new:
            self.file.seek(0)
            for start in range(0, keep, _COPY_BYTES):
                new.write(self.file.read(min(_COPY_BYTES, keep - start)))
            new.write(end)
        try:
            file = self._held.enter_context(system.open_locked(draft, wait=0))
            self._check_not_replaced()
            os.replace(draft, path)
        finally:
            system.remove(draft)
        self.file = file
        system.flush_folder(os.path.dirname(path))
        if was_linked:
            unmigrated_log.link_again(self._folder)

    def replace_end(self, end: bytes, keep: int) -> None:
        """Do as `replace` does without copying what is kept. A kill can lose the old end, so it must have a copy."""
        self._back_up_if_torn(system.last_line(self._folder.log))
        old_end = self.read(keep)
        self.file.truncate(keep)
        try:
            system.append(self.file, end)
        except OSError:
            system.append(self.file, old_end)
            raise

    def _back_up_if_torn(self, last_line: bytes) -> bool:
        if torn := read(last_line).torn:
            evidence_buffer.back_up(self._folder, torn)
        return bool(torn)

    def _check_not_replaced(self) -> None:
        if not system.is_at(self.file, self._folder.log):
            raise Replaced(self._folder)
