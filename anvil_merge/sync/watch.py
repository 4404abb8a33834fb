"""Keeping up between syncs: every command takes in what the user's own fetch brought, and what anvil wrote.

There is nearly always nothing to do. So a few file stamps decide, and only then is git started or more imported.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING

from anvil_merge import system
from anvil_merge.anvil import workspace
from anvil_merge.errors import Refusal
from anvil_merge.storage.layout import Folder
from anvil_merge.sync import ledger
from anvil_merge.sync.ledger import THIS_CLONE, tracking_ref
from anvil_merge.sync.results import Standing
from anvil_merge.sync.workspace import exchange

if TYPE_CHECKING:
    from anvil_merge.sync.neighbours import Neighbours

_ANVIL_WAIT_SECONDS = 2.0  # for a running anvil command to end. The next sync brings what is then left out.


def standing(folder: Folder) -> Standing:
    unpublished = ledger.counted(folder)
    if unpublished is None:
        from anvil_merge.sync import published

        unpublished = len(published.unpublished_ids(folder))
    remote = ledger.load(folder).remote
    return Standing(
        remote=None if remote == THIS_CLONE else remote,
        unpublished=unpublished,
        synced_at=ledger.memo(folder).synced_at or None,
    )


def catch_up(folder: Folder) -> list[str]:
    """Take in what `git fetch` or `git pull` brought, and what anvil wrote. Call it with no log locked.

    It never fails, and returns what the user should be told.
    """
    if not folder.shared or not folder.worktree or not os.access(folder.path, os.W_OK):
        return []
    remote, memo = ledger.load(folder).remote, ledger.memo(folder)
    # A ref is in a file of its own, in packed-refs, or in a reftable.
    places = (tracking_ref(remote), "packed-refs", "reftable/tables.list")
    ref_files = [os.path.join(folder.worktree.common_dir, place) for place in places]
    refs = system.stamp(ref_files)
    anvils = ledger.stamp(workspace.find(folder.root).log)
    if (refs, anvils) == (memo.refs, memo.workspace):
        return []

    from anvil_merge.sync.neighbours import Neighbours

    neighbours = Neighbours(folder)
    with _as_notice(neighbours.notices):
        if anvils != memo.workspace:
            neighbours.take_from_anvil()
            ledger.remember(folder, workspace=anvils)
    with _as_notice(neighbours.notices):
        settled = system.stamp(ref_files, before=system.file_clock(folder.path))
        if remote and refs != memo.refs:
            _take_in_fetched(folder, remote, neighbours)
        ledger.remember(folder, refs=settled if settled == refs else system.RACY)
    return neighbours.notices


def pass_on(folder: Folder) -> list[str]:
    """Give anvil's workspace what was just written to the shared log. Like `catch_up`, this never fails."""
    if not folder.shared or not exchange.is_anvils(folder):
        return []
    from anvil_merge.sync.neighbours import Neighbours

    neighbours = Neighbours(folder, _ANVIL_WAIT_SECONDS)
    with _as_notice(neighbours.notices):
        neighbours.give_to_anvil()
    return neighbours.notices


def _take_in_fetched(folder: Folder, remote_name: str, neighbours: "Neighbours") -> None:
    from anvil_merge.storage import logfile
    from anvil_merge.sync import live, mark
    from anvil_merge.sync.published import Rewound
    from anvil_merge.sync.remote import Remote

    assert folder.worktree
    remote = Remote(folder.worktree, remote_name)
    fetched = remote.repo.commit(tracking_ref(remote_name))
    if fetched in ("", ledger.memo(folder).fetched):
        return
    with _as_notice(neighbours.notices):
        remote.complete(fetched)
    # A fault is reported once, as trying again at every read would slow them all. A commit that lacks events is
    # usually just older than the last sync, and if it is a rewind the next sync says so.
    with logfile.locked(folder) as log, _as_notice(neighbours.notices), suppress(Rewound):
        live.take_in(remote.repo, folder, log, fetched, ledger.load(folder).published)
    ledger.remember(folder, fetched=fetched)
    mark.renew(folder)
    neighbours.notices += pass_on(folder)


@contextmanager
def _as_notice(notices: list[str]) -> Iterator[None]:
    try:
        yield
    except (Refusal, OSError) as problem:
        notices.append(str(problem))
