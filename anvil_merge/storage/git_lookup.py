"""Asking git where the events are that a working log lacks: in a commit, in a stash, or in a rebase.

It needs no hook. HEAD's reflog lists every commit that a worktree has made, even one that was then reset away.
"""

import glob
import os
import time
from collections.abc import Iterable

from anvil_merge import system
from anvil_merge.git import git_state
from anvil_merge.git.repo import OFFLINE, Repo
from anvil_merge.log.event import Event
from anvil_merge.storage import presence
from anvil_merge.storage.journal import Bookmark, Journal

_CLOCK_SLACK_SECONDS = 60


def new_bookmark(journal: Journal) -> Bookmark:
    """Mark the present, for an empty journal. No commit so far can hold an event that is yet to be written."""
    stamp = git_state.head_stamp(journal.worktree)
    newest = _reflog(Repo(journal.worktree.top), "HEAD", "--max-count=1")
    return Bookmark(stamp, newest[0] if newest else "", time.time())


def not_committed_here(journal: Journal, events: list[Event]) -> tuple[list[Event], Bookmark]:
    """Leave out the events that this worktree has committed since the bookmark. Also return the next bookmark."""
    bookmark, stamp = journal.bookmark(), git_state.head_stamp(journal.worktree)
    if stamp == bookmark.head_stamp:
        return events, bookmark
    repo = Repo(journal.worktree.top)
    entries = _reflog(repo, "HEAD")
    if not entries:  # reflogs are turned off, or the branch has no commit yet
        return _in_none_of(repo, journal, ["HEAD"], events), bookmark._replace(head_stamp=stamp)
    # Two entries can read the same. Stopping at the older one looks at a few commits again, and misses none.
    seen = [number for number, entry in enumerate(entries) if entry == bookmark.reflog_entry]
    new = entries[: seen[-1]] if seen else entries
    events = _in_none_of(repo, journal, (entry.split()[0] for entry in new), events)
    return events, Bookmark(stamp, entries[0], bookmark.started)


def not_committed_anywhere(journal: Journal, events: list[Event]) -> list[Event]:
    """Leave out what the reflog cannot show, such as an event that was stashed here and committed elsewhere."""
    repo, since = Repo(journal.worktree.top), max(int(journal.bookmark().started) - _CLOCK_SLACK_SECONDS, 0)
    tips = ("--ignore-missing", f"--max-age={since}", "--branches", "HEAD", "ORIG_HEAD")
    if journal.bookmark().reflog_entry:  # each version of a large log takes a while to read, so the tips must do
        commits = repo.ask("rev-list", "--no-walk", *tips, "--")
    else:
        commits = repo.ask("rev-list", "--full-history", *tips, "--", f":(top,literal){journal.log_in_git}")
    return _in_none_of(repo, journal, commits.split(), events)


def not_stashed(journal: Journal, events: list[Event]) -> list[Event]:
    repo = Repo(journal.worktree.top)
    stashes = [entry.split()[0] for entry in _reflog(repo, "refs/stash")]
    untracked = [f"{stash}^3" for stash in stashes]  # where `git stash -u` puts a log that was never committed
    return _in_none_of(repo, journal, stashes + untracked, events)


def being_rebased(journal: Journal, start: str, onto: str) -> list[Event]:
    """Return the events of the commits that a rebase is replaying."""
    repo = Repo(journal.worktree.top)
    base = repo.ask("merge-base", start, onto)
    before = repo.blob(f"{base}:{journal.log_in_git}") if base else None
    return presence.new_in(repo.blob(f"{start}:{journal.log_in_git}") or b"", before or b"")


def is_with_hook_runner(events: list[Event]) -> bool:
    """While their hooks run, pre-commit and prek keep unstaged changes in a patch that is named after their process."""
    cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    pre_commit = os.environ.get("PRE_COMMIT_HOME") or os.path.join(cache, "pre-commit")
    prek = os.environ.get("PREK_HOME") or os.path.join(cache, "prek")
    for path in glob.glob(f"{glob.escape(pre_commit)}/patch*-*") + glob.glob(f"{glob.escape(prek)}/patches/*-*.patch"):
        if _is_running(path.removesuffix(".patch").rpartition("-")[2]):
            patch = system.contents(path)
            if any(b"+" + event.line in patch for event in events):
                return True
    return False


def _is_running(process_id: str) -> bool:
    try:
        os.kill(int(process_id), 0)  # signal 0 only asks
    except (OSError, ValueError, OverflowError):
        return False
    return True


def _reflog(repo: Repo, ref: str, *options: str) -> list[str]:
    """List a reflog, newest first. Each entry starts with its commit."""
    style = ("--no-show-signature", "--date=unix", "--format=%H %gd %gs")
    return list(filter(None, repo.ask("log", "--walk-reflogs", *style, *options, ref, "--").split("\n")))


def _in_none_of(repo: Repo, journal: Journal, commits: Iterable[str], events: list[Event]) -> list[Event]:
    """Return the events that the log lacks in every one of some commits. Each version of it is read once."""
    asked = "".join(f"{commit}:{journal.log_in_git}\n" for commit in dict.fromkeys(commits))
    if not asked or not events:
        return events
    answers = repo.run("cat-file", "--batch-check=%(objectname)", stdin=os.fsencode(asked), env=OFFLINE, check=False)
    for blob in dict.fromkeys(answer for answer in answers.splitlines() if answer.isalnum()):
        events = presence.absent(events, repo.blob(blob.decode()) or b"")
        if not events:
            break
    return events
