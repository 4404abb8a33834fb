"""Pending events: those that we acknowledged, and that no commit has held yet.

git ignores our lock, and replaces the log in a merge, a stash or a checkout. A pending event that goes missing that
way still counts, and is put back once that can no longer get in git's way.
"""

import os
from typing import BinaryIO

from anvil_merge.git import git_state
from anvil_merge.log.event import Event
from anvil_merge.log.lines import read
from anvil_merge.storage import config, presence
from anvil_merge.storage.journal import Journal

_NEAR_THE_END = 1 << 20


def counting(journal: Journal | None, file: BinaryIO) -> list[Event]:
    """Return the events that count though a log lacks them: pending ones, and those that a rebase has yet to replay.

    A rebase starts by taking the branch's own commits out. Without their events, an agent's claim would seem gone.
    """
    lacking = missing(journal, file)
    if not journal or not (rebase := git_state.rebase(journal.worktree)):
        return lacking
    from anvil_merge.storage import git_lookup

    file.seek(0)
    if config.has_local_ids(file):
        return lacking
    file.seek(0)
    replayed = presence.absent(git_lookup.being_rebased(journal, *rebase), file.read())
    return list({event.id: event for event in replayed + lacking}.values())


def missing(journal: Journal | None, file: BinaryIO) -> list[Event]:
    """Return the pending events that a log lacks. This changes nothing, and starts git only if the log lacks some."""
    if not journal or not (gone := absent(journal, file)):
        return []
    from anvil_merge.storage import git_lookup

    return git_lookup.not_committed_here(journal, gone)[0]


def absent(journal: Journal, file: BinaryIO) -> list[Event]:
    """Return the journal's events that a log lacks, whether or not they have been committed since."""
    if not (lines := journal.read()):
        return []
    file.seek(max(os.fstat(file.fileno()).st_size - len(lines) - _NEAR_THE_END, 0))
    if file.read().rfind(lines) >= 0:
        return []
    file.seek(0)
    if config.has_local_ids(file):  # a checkout from before the migration, in which our events have no place
        return []
    file.seek(0)
    return presence.absent(read(lines).events, file.read())


def forget_committed(journal: Journal) -> None:
    """Drop from the journal what this worktree has committed. The caller holds the log's lock."""
    if git_state.head_stamp(journal.worktree) == journal.bookmark().head_stamp:
        return
    from anvil_merge.storage import git_lookup

    events = journal.events()
    left, bookmark = git_lookup.not_committed_here(journal, events) if events else ([], journal.bookmark())
    if len(left) < len(events):
        journal.rewrite(left)
    journal.set_bookmark(bookmark if left else git_lookup.new_bookmark(journal))


def forget(journal: Journal, events: list[Event]) -> None:
    if gone := {event.id for event in events}:
        journal.rewrite([event for event in journal.events() if event.id not in gone])


def whole_log(journal: Journal) -> list[Event]:
    """Return the pending events if they are a project's whole history, as before its first commit."""
    events = journal.events()
    if not events or events[0].parent:
        return []
    from anvil_merge.storage import git_lookup

    return events if git_lookup.not_committed_here(journal, events)[0] == events else []
