"""`TrackedStore`: a log that is a file in a worktree, and travels with the code.

git ignores our lock, and replaces the log in a merge, a stash or a checkout. So each write goes to the journal first.
A pending event that the file loses still counts, and is restored once that can no longer get in git's way.
"""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from io import BytesIO
from typing import BinaryIO

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git import in_progress
from anvil_merge.git.worktree_folders import Worktree
from anvil_merge.log.event import Event
from anvil_merge.log.lines import join, read
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.storage import aliases, archives, evidence_buffer, log_mode
from anvil_merge.storage.journal import Journal
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.logfile import LogFile, Replaced
from anvil_merge.storage.pending_lookup import GitLookup, is_with_hook_runner
from anvil_merge.storage.projection import Source
from anvil_merge.storage.store import LogStore, written_since

_JOURNAL = "journal.jsonl"
_NEAR_THE_END = 1 << 20
_HOOKS_RUN = "the hooks of a commit are running"


class TrackedStore(LogStore):
    has_other_versions = True
    journal: Journal

    def __init__(self, folder: Folder, worktree: Worktree) -> None:
        super().__init__(folder)
        self.worktree = worktree
        self.journal = Journal(os.path.join(folder.data_in(worktree.git_dir), "pending", _JOURNAL))
        self._git = GitLookup(folder, worktree, self.database)

    # Reading

    def stamp(self) -> str:
        if not self.journal.size() and not in_progress.rebase(self.worktree):
            return super().stamp()
        return f"{system.stamp([self.folder.log, self.journal.path])}, {in_progress.head_stamp(self.worktree)}"

    def pending(self) -> list[Event]:
        """Return the events that were written here and that no commit holds."""
        if not (events := self.journal.events()):
            return []
        return self._git.not_committed_anywhere(self._git.not_committed_here(events))

    def absent(self) -> list[Event]:
        with super()._source() as source:
            return self._absent_from(source.file)

    def whole_log_if_pending(self) -> list[Event]:
        """Return the pending events if they are the project's whole history, as before its first commit."""
        events = self.journal.events()
        if not events or events[0].parent:
            return []
        return events if self._git.not_committed_here(events) == events else []

    @contextmanager
    def _source(self) -> Iterator[Source]:
        with super()._source() as source:
            if counting := self._absent_from(source.file) + self._being_rebased(source.file):
                source.file.seek(0)
                distinct = list({event.id: event for event in counting}.values())
                whole = BytesIO(Log(source.file.read()).with_events(distinct).data)
                yield Source(self.folder, whole, system.RACY, system.RACY)
            else:
                yield source

    def _projection_stamp(self, log_stamp: str) -> str:
        """Add the journal's stamp to the log's. It cannot be racy, as every write changes its size or its inode.

        Add any rebase too: `git rebase --apply` runs post-checkout before it records what it will replay.
        """
        parts = [log_stamp, system.stamp([self.journal.path]), *(in_progress.rebase(self.worktree) or ())]
        return system.RACY if log_stamp == system.RACY else ", ".join(parts)

    def _absent_from(self, file: BinaryIO) -> list[Event]:
        """Return the pending events that the file lacks. git is started only if it lacks some of the journal's."""
        gone = self._in_journal_alone(file)
        return self._git.not_committed_here(gone) if gone else []

    def _in_journal_alone(self, file: BinaryIO) -> list[Event]:
        if not (lines := self.journal.read()):
            return []
        file.seek(max(os.fstat(file.fileno()).st_size - len(lines) - _NEAR_THE_END, 0))
        if file.read().rfind(lines) >= 0:
            return []
        return _missing_from(file, read(lines).events)

    def _being_rebased(self, file: BinaryIO) -> list[Event]:
        """Return the events that a rebase has taken out and has yet to replay. Without them a claim would seem gone."""
        rebase = in_progress.rebase(self.worktree)
        return _missing_from(file, self._git.being_rebased(*rebase)) if rebase else []

    # Writing. A changed log stops a rebase, an autostash or a `merge --abort`, so then only the journal is written.

    def append(self, events: list[Event], seen: str = system.RACY) -> None:
        if not self.make_journal():
            super().append(events, seen)
            self.reporter.say(
                "git's folder is read-only, so only the log holds this event. Commit it before git replaces the log."
            )
            return
        self._git.forget_committed(self.journal)
        self._journal_anvils_writes()
        absent = [] if seen == self.file.stamp else self._absent_from(self.file.file)
        returning = self._to_restore(absent, writing=True) if absent and not self._obstacle(absent) else []
        size = self.journal.add(events)
        in_progress.wait_for_brief_command(self.worktree)
        if not (obstacle := self._obstacle(absent)):
            try:
                return self._merge_in(returning + events) if returning else super().append(events, seen)
            except (Refusal, FileNotFoundError):
                obstacle = "git is replacing the log"
            except OSError:
                self.journal.take_back(size)
                raise
        self.reporter.say(f"{obstacle}. This event counts, and the first command after that adds it to the log.")

    def adopt(self, events: list[Event]) -> None:
        """Make events that were written in another worktree pending in this one."""
        self.make_journal()
        self._git.forget_committed(self.journal)
        self.journal.add(events)
        self.refresh()

    def refresh(self) -> None:
        if self.folder.is_frozen:  # `share` took the pending events along
            return
        with suppress(Refusal, OSError):
            self._journal_anvils_writes()
        if not self.journal.size():
            return
        with suppress(Refusal, OSError):
            with super()._source() as source:
                if not self._in_journal_alone(source.file):
                    return
            with self.locked(wait=0) as log:
                self._git.forget_committed(self.journal)
                absent = self._in_journal_alone(log.file)
                if absent and not self._obstacle(absent) and (returning := self._to_restore(absent)):
                    self._merge_in(returning)

    def create(self, data: bytes = b"") -> None:
        """Start the log. What was pending in an earlier log of this name goes to a backup."""
        if stale := Log(data).missing(self.journal.events()):
            evidence_buffer.back_up(self.folder, self.journal.read())
            if not data and self.whole_log_if_pending():
                aliases.forget(self.folder)  # no commit knows their ids, so the new project may start at T001
            self.journal.forget(stale)
        super().create(data)

    def make_journal(self) -> bool:
        """Make sure that the journal exists. Return False where git's folder is read-only, as in some sandboxes."""
        home = os.path.dirname(self.journal.path)
        if not os.path.exists(self.journal.path):
            with suppress(OSError):
                self._make_journal_home(home)
            if os.access(home, os.W_OK):
                system.replace(self.journal.path, b"")
        return os.access(self.journal.path, os.W_OK) and os.access(home, os.W_OK)

    def _journal_anvils_writes(self) -> None:
        """Make pending what anvil has appended. It knows no journal, so our next read or write does this for it."""
        log = self.folder.log
        if not Log.opening_of(log).is_anvils or system.last_line(log) == system.last_line(self.journal.path):
            return
        if in_progress.under_way(self.worktree):
            return
        with self.locked(wait=0):
            new = written_since(Log(self.journal.read()), Log(self._git.unstaged_lines(log)))
            new = new and self._git.on_no_branch(new)  # `git restore --source` appends another branch's events
            if new and self.make_journal():
                self._git.forget_committed(self.journal)
                self.journal.add(new)

    def _make_journal_home(self, home: str) -> None:
        """Make the journal's folder. A linked worktree only links to it, as `git worktree remove` deletes its own."""
        in_clone = os.path.join(self.folder.make_data(), "pending")
        if home != in_clone and not os.path.islink(home):
            name = f"{os.path.basename(self.worktree.git_dir)}-{os.urandom(4).hex()}"  # a later one may reuse the name
            parent = system.make_folder(os.path.dirname(home))
            system.symbolic_link(os.path.relpath(os.path.join(in_clone, "worktrees", name), parent), home)
        system.make_folder(os.path.realpath(home))

    def _lock_file(self, held: ExitStack, wait: float) -> LogFile:
        """Lock the project's folder too. Once git has replaced the file, two writers could each hold a file's lock."""
        held.enter_context(system.locked(self.folder.root, wait))
        in_progress.wait_until_written(self.worktree, self.folder.log)
        return super()._lock_file(held, wait)

    def _obstacle(self, absent: list[Event]) -> str:
        """Say what a change to the log would break just now, or return ""."""
        if operation := in_progress.under_way(self.worktree):
            return f"git is in the middle of {operation}"
        if "PRE_COMMIT" in os.environ or (absent and is_with_hook_runner(absent)):  # it fails a hook that edits a file
            return _HOOKS_RUN
        return ""

    def _to_restore(self, absent: list[Event], writing: bool = False) -> list[Event]:
        """Return the absent events to restore. Those in a stash come back with it.

        A read restores none while some are stashed, because `git stash pop` fails on a changed log.
        """
        loose = self._git.not_stashed(absent)
        if not loose or (len(loose) < len(absent) and not writing):
            return []
        returning = self._git.not_committed_anywhere(loose)
        ids = {event.id for event in returning}
        self.journal.forget(event for event in loose if event.id not in ids)
        return returning

    def _merge_in(self, events: list[Event]) -> None:
        """Add events as a merge would, as what arrived while they were away may compete with them."""
        from anvil_merge.merge.reconcile import reconcile  # it loads the fold, which most reads do not need

        old = Log(self.file.read())
        together = Log.load(old.with_events(events).data, shown(self.folder.log))
        new = join(reconcile(together.lines, archives.reader(self.folder)).lines)
        if in_progress.under_way(self.worktree):
            raise Replaced(self.folder)
        if old.data.endswith(b"\n") and new.startswith(old.data):
            self.file.append(new[len(old.data) :])
        else:
            self.replace(old, new)


def _missing_from(file: BinaryIO, events: list[Event]) -> list[Event]:
    """Return the events that a file lacks. They have no place in one from before a migration."""
    file.seek(0)
    if log_mode.has_local_ids(file):
        return []
    file.seek(0)
    return Log(file.read()).missing(events)
