"""Writing events so that git cannot lose them, and putting back those that it took out of the log.

A changed log stops a rebase, an autostash or a `merge --abort`. So in mid-operation only the journal is written.
"""

import os
from contextlib import suppress
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git import git_state
from anvil_merge.log.event import Event
from anvil_merge.log.ids import is_sequence_id
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.storage import archives, logfile, pending, presence
from anvil_merge.storage.journal import Journal
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.logfile import LockedLog, Replaced

_HOOKS_RUN = "the hooks of a commit are running"


class Written(NamedTuple):
    stamp: str = system.RACY  # of the log, if it is what the writer read with the new lines at its end
    notice: str = ""  # what the writer should know


def acknowledge(log: LockedLog, events: list[Event], seen: str) -> Written:
    """Write new events. `seen` is the stamp of the log that the writer read, if it lacked no pending event."""
    journal = log.journal
    if not journal or is_sequence_id(events[0].id):  # a sequence number may be taken by the time it is put back
        return _append(log, events, seen)
    if not journal.make():
        notice = "git's folder is read-only, so only the log holds this event. Commit it before git replaces the log."
        return _append(log, events, seen)._replace(notice=notice)
    pending.forget_committed(journal)
    lacking = [] if seen == system.stamp([log.file.fileno()]) else pending.missing(journal, log.file)
    returning = _to_put_back(journal, lacking, writing=True) if lacking and not _obstacle(journal, lacking) else []
    size = journal.add(join(events))
    git_state.wait_for_brief_command(journal.worktree)
    if obstacle := _obstacle(journal, lacking):
        return _deferred(obstacle)
    try:
        if not returning:
            return _append(log, events, seen)
        _merge_in(log, journal, returning + events)
        return Written()
    except (Refusal, FileNotFoundError):
        return _deferred("git is replacing the log")
    except OSError:
        journal.take_back(size)
        raise


def put_back(folder: Folder) -> None:
    """Put missing events back if this is a moment for it. They count either way, so nothing here stops a reader."""
    journal = Journal.of(folder)
    if not journal or not journal.size():
        return
    if os.path.exists(folder.as_shared().log):  # `share` took them along, and the tracked log is to stay as it is
        return
    with suppress(Refusal, OSError):
        with logfile.opened(folder) as file:
            if not pending.absent(journal, file):
                return
        with logfile.locked(folder, wait=0) as log:
            pending.forget_committed(journal)
            lacking = pending.absent(journal, log.file)
            if lacking and not _obstacle(journal, lacking) and (returning := _to_put_back(journal, lacking)):
                _merge_in(log, journal, returning)


def _deferred(obstacle: str) -> Written:
    return Written(notice=f"{obstacle}. This event counts, and the first command after that adds it to the log.")


def _append(log: LockedLog, events: list[Event], seen: str) -> Written:
    unchanged = seen == system.stamp([log.file.fileno()])
    log.append(join(events))
    return Written(system.stamp_after_writing(log.file, log.folder.path) if unchanged else system.RACY)


def _obstacle(journal: Journal, lacking: list[Event]) -> str:
    """Say what a change to the log would break just now, or return ""."""
    if operation := git_state.under_way(journal.worktree):
        return f"git is in the middle of {operation}"
    if "PRE_COMMIT" in os.environ:  # that framework fails a hook that changes a file
        return _HOOKS_RUN
    if lacking:
        from anvil_merge.storage import git_lookup

        if git_lookup.is_with_hook_runner(lacking):
            return _HOOKS_RUN
    return ""


def _to_put_back(journal: Journal, lacking: list[Event], writing: bool = False) -> list[Event]:
    """Choose among the missing events. Those in a stash come back with it.

    `git stash pop` fails on a changed log. So while a stash holds any, only a write, which changes the log anyway,
    puts the others back.
    """
    from anvil_merge.storage import git_lookup

    loose = git_lookup.not_stashed(journal, lacking)
    if not loose or (len(loose) < len(lacking) and not writing):
        return []
    returning = git_lookup.not_committed_anywhere(journal, loose)
    ids = {event.id for event in returning}
    pending.forget(journal, [event for event in loose if event.id not in ids])
    return returning


def _merge_in(log: LockedLog, journal: Journal, events: list[Event]) -> None:
    """Add events as a merge would, as what arrived while they were away may compete with them."""
    from anvil_merge.merge.reconcile import reconcile

    old = log.read()
    together = Log.load(presence.merged(old, events), shown(log.folder.log))
    new = join(reconcile(together.lines, archives.reader(log.folder)).lines)
    if git_state.under_way(journal.worktree):
        raise Replaced(log.folder)
    log.update(old, new)
