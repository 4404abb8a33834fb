"""Asking git where the pending events are that a working log lacks: in a commit, in a stash, or in a rebase.

It needs no hook. HEAD's reflog lists every commit that a worktree has made, even one that was then reset away.
"""

import glob
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.git import history, in_progress
from anvil_merge.git.repo import OFFLINE, Repo
from anvil_merge.git.worktree_folders import Worktree
from anvil_merge.log.event import Event
from anvil_merge.log.log import Log
from anvil_merge.log.paths import LOG
from anvil_merge.storage.clone_database import CloneDatabase, Fact
from anvil_merge.storage.journal import Journal
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.store import written_since

_CLOCK_SLACK_SECONDS = 60


class Bookmark(NamedTuple):
    """How far the search for commits that hold a journal's events has come. Without one, it starts at the beginning."""

    head_stamp: str = ""  # while this is the same, the worktree has made no commit
    reflog_entry: str = ""  # the newest one that was looked at
    started: float = 0.0  # when the journal was last empty, in seconds since 1970


class GitLookup:
    """Looks for one worktree's events in git."""

    def __init__(self, folder: Folder, worktree: Worktree, database: CloneDatabase) -> None:
        self._worktree, self._database = worktree, database
        self._repo = Repo(worktree.top)
        self._log = f"{folder.path_in_git}/{LOG}"
        self._name = Worktree.identity_of(worktree.git_dir)

    def forget_committed(self, journal: Journal) -> None:
        """Drop from the journal what this worktree has committed. The caller holds the log's lock."""
        stamp = in_progress.head_stamp(self._worktree)
        if stamp == (bookmark := self._bookmark()).head_stamp:
            return
        events = journal.events()
        entries = self._reflog("HEAD") if events else self._reflog("HEAD", "--max-count=1")
        left = self._not_in_reflog(events, entries, bookmark)
        if len(left) < len(events):
            journal.rewrite(left)
        # No commit so far can hold an event that is yet to be written.
        started = bookmark.started if left else time.time()
        with suppress(OSError):  # it only saves time
            self._database.set(
                Fact.BOOKMARK, Bookmark(stamp, entries[0] if entries else "", started)._asdict(), self._name
            )

    def not_committed_here(self, events: list[Event]) -> list[Event]:
        """Leave out the events that this worktree has committed since the bookmark."""
        if in_progress.head_stamp(self._worktree) == (bookmark := self._bookmark()).head_stamp:
            return events
        return self._not_in_reflog(events, self._reflog("HEAD"), bookmark)

    def not_committed_anywhere(self, events: list[Event]) -> list[Event]:
        """Leave out what the reflog cannot show, such as an event that was stashed here and committed elsewhere."""
        bookmark = self._bookmark()
        since = max(int(bookmark.started) - _CLOCK_SLACK_SECONDS, 0)
        tips = ("--ignore-missing", f"--max-age={since}", "--branches", "HEAD", "ORIG_HEAD")
        if bookmark.reflog_entry:  # each version of a large log takes a while to read, so the tips must do
            commits = self._repo.ask("rev-list", "--no-walk", *tips, "--")
        else:
            commits = self._repo.ask("rev-list", "--full-history", *tips, "--", f":(top,literal){self._log}")
        return self._in_none_of(commits.split(), events)

    def on_no_branch(self, events: list[Event]) -> list[Event]:
        """Leave out what any ref's history holds, for events of which this worktree's reflog cannot tell."""
        since = max(int(min(event.instant for event in events).timestamp()) - _CLOCK_SLACK_SECONDS, 0)
        options = ("--full-history", f"--max-age={since}", "--all", "--", f":(top,literal){self._log}")
        return self._in_none_of(self._repo.ask("rev-list", *options).split(), events)

    def not_stashed(self, events: list[Event]) -> list[Event]:
        stashes = [entry.split()[0] for entry in self._reflog("refs/stash")]
        untracked = [f"{stash}^3" for stash in stashes]  # where `git stash -u` puts a log that was never committed
        return self._in_none_of(stashes + untracked, events)

    def unstaged_lines(self, log: str) -> bytes:
        """Return the lines that the working log has after the staged one, if those are all that it differs by."""
        staged = self._repo.run(
            "cat-file", "--batch-check", stdin=os.fsencode(f":{self._log}\n"), check=False, env=OFFLINE
        )
        if staged.split()[1:2] != [b"blob"] or (size := int(staged.split()[2])) >= system.size_of(log):
            return b""
        data = system.contents(log)
        return data[size:] if history.prefixes_among({staged.split()[0].decode(): size}, data) else b""

    def being_rebased(self, start: str, onto: str) -> list[Event]:
        """Return the events of the commits that a rebase is replaying."""
        base = self._repo.ask("merge-base", start, onto)
        before = self._repo.blob(f"{base}:{self._log}") if base else None
        return written_since(Log(before or b""), Log(self._repo.blob(f"{start}:{self._log}") or b""))

    def _bookmark(self) -> Bookmark:
        return Bookmark(**self._database.get(Fact.BOOKMARK, self._name) or {})

    def _not_in_reflog(self, events: list[Event], entries: list[str], bookmark: Bookmark) -> list[Event]:
        if not entries:  # reflogs are turned off, or the branch has no commit yet
            return self._in_none_of(["HEAD"], events)
        # Two entries can read the same. Stopping at the older one looks at a few commits again, and misses none.
        seen = [number for number, entry in enumerate(entries) if entry == bookmark.reflog_entry]
        return self._in_none_of((entry.split()[0] for entry in (entries[: seen[-1]] if seen else entries)), events)

    def _reflog(self, ref: str, *options: str) -> list[str]:
        """List a reflog, newest first. Each entry starts with its commit."""
        style = ("--no-show-signature", "--date=unix", "--format=%H %gd %gs")
        return list(filter(None, self._repo.ask("log", "--walk-reflogs", *style, *options, ref, "--").split("\n")))

    def _in_none_of(self, commits: Iterable[str], events: list[Event]) -> list[Event]:
        """Return the events that the log lacks in every one of some commits. Each version of it is read once."""
        asked = os.fsencode("".join(f"{commit}:{self._log}\n" for commit in dict.fromkeys(commits)))
        if not asked or not events:
            return events
        answers = self._repo.run("cat-file", "--batch-check=%(objectname)", stdin=asked, env=OFFLINE, check=False)
        for blob in dict.fromkeys(answer for answer in answers.splitlines() if answer.isalnum()):
            if not (events := Log(self._repo.blob(blob.decode()) or b"").missing(events)):
                break
        return events


def is_with_hook_runner(events: list[Event]) -> bool:
    """Tell whether pre-commit or prek has set events aside. Each keeps a patch that is named after its process."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    pre_commit = os.environ.get("PRE_COMMIT_HOME") or os.path.join(cache, "pre-commit")
    prek = os.environ.get("PREK_HOME") or os.path.join(cache, "prek")
    for path in glob.glob(f"{glob.escape(pre_commit)}/patch*-*") + glob.glob(f"{glob.escape(prek)}/patches/*-*.patch"):
        process_id = path.removesuffix(".patch").rpartition("-")[2]
        if process_id.isdecimal() and system.is_running(int(process_id)):
            patch = system.contents(path)
            if any(b"+" + event.line in patch for event in events):
                return True
    return False
