"""The journal: a worktree's acknowledged events, kept in git's own folder until a commit holds them.

No git command touches that folder. The journal is an ordinary log, and changes only under the log's lock.
"""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.git.worktree import Worktree
from anvil_merge.log.event import Event
from anvil_merge.log.lines import join, read
from anvil_merge.log.paths import FOLDER, LOG
from anvil_merge.storage.layout import JOURNAL, Folder


class Bookmark(NamedTuple):
    """How far the search for commits that hold the journal's events has come."""

    head_stamp: str = ""  # while this is the same, the worktree has made no commit
    reflog_entry: str = ""  # the newest one that was looked at
    started: float = 0.0  # when the journal was last empty, in seconds since 1970


class Journal:
    def __init__(self, folder: Folder, worktree: Worktree) -> None:
        self.worktree = worktree
        self.log_in_git = os.path.join(folder.prefix, FOLDER, LOG)
        self._home = folder.pending_in(worktree)
        self._of_the_clone = os.path.join(folder.data, "pending")
        self.path = os.path.join(self._home, JOURNAL)
        self._bookmark = os.path.join(self._home, "bookmark.json")

    @classmethod
    def of(cls, folder: Folder) -> "Journal | None":
        """Return a log's journal. A log that git never rewrites has none: a shared one, or one outside a worktree."""
        if not folder.worktree:
            return None
        journal = cls(folder, folder.worktree)
        if os.path.realpath(folder.log) != os.path.join(folder.worktree.top, journal.log_in_git):
            return None
        return journal

    def read(self) -> bytes:
        """Return the whole lines. To a user who may not read the journal, it is empty."""
        try:
            data = system.contents(self.path)
        except PermissionError:
            return b""
        return data[: data.rfind(b"\n") + 1]

    def events(self) -> list[Event]:
        return read(self.read()).events

    def size(self) -> int:
        try:
            return os.path.getsize(self.path)
        except OSError:
            return 0

    def make(self) -> bool:
        """Make sure that the journal exists. Return False where git's folder is read-only, as in some sandboxes."""
        if not os.path.exists(self.path):
            with suppress(OSError):
                self._make_home()
            if os.access(self._home, os.W_OK):
                system.replace(self.path, b"")
        return os.access(self.path, os.W_OK) and os.access(self._home, os.W_OK)

    def _make_home(self) -> None:
        """`git worktree remove` deletes a linked worktree's git folder, so there the journal is only linked from it."""
        worktree, parent = self.worktree, os.path.dirname(self._home)
        if worktree.git_dir == worktree.common_dir:
            os.makedirs(self._home, exist_ok=True)
            return
        os.makedirs(parent, exist_ok=True)
        if not os.path.islink(self._home):
            name = f"{os.path.basename(worktree.git_dir)}-{os.urandom(4).hex()}"  # a later one may have the same name
            os.symlink(os.path.relpath(os.path.join(self._of_the_clone, "worktrees", name), parent), self._home)
        os.makedirs(os.path.realpath(self._home), exist_ok=True)

    def add(self, lines: bytes) -> int:
        """Append lines and flush them to disk. Return the size from before, for `take_back`."""
        with open(self.path, "a+b", buffering=0) as file:
            size = self.size()
            if size and os.pread(file.fileno(), 1, size - 1) != b"\n":  # a write that was never acknowledged
                size = file.truncate(len(self.read()))
            system.append(file, lines)
        return size

    def take_back(self, size: int) -> None:
        os.truncate(self.path, size)

    def rewrite(self, events: Iterable[Event]) -> None:
        system.replace(self.path, join(events))

    def bookmark(self) -> Bookmark:
        """Without a readable bookmark the search starts from the beginning, which is only slower."""
        try:
            return Bookmark(**json.loads(system.contents(self._bookmark)))
        except (OSError, ValueError, TypeError):
            return Bookmark()

    def set_bookmark(self, bookmark: Bookmark) -> None:
        system.replace(self._bookmark, json.dumps(bookmark._asdict()).encode(), durable=False)
