"""Changing a workspace's log while anvil may be running.

anvil's lock is not enough. A command takes it to catch up with the log, lets go, and takes it again to append. Lines
that we added in between would never reach its database, which only remembers the highest number that it has seen.
So we also wait until no command has the database open. None can open it while we hold the lock.
"""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from typing import BinaryIO

from anvil_merge import system
from anvil_merge.anvil.workspace import Workspace
from anvil_merge.errors import Busy, Refusal

# anvil tries a lock that is taken again after at most 0.55 s.
LONGEST_RETRY_SECONDS = 0.6
_RECOVERY_MARKER = ".local-event-recovery.json"


@contextmanager
def idle(workspace: Workspace, wait: float) -> Iterator[BinaryIO]:
    """Hold anvil's lock at a moment when no anvil command is under way."""
    os.makedirs(workspace.path, exist_ok=True)
    if os.path.lexists(os.path.join(workspace.path, _RECOVERY_MARKER)):
        raise Refusal("anvil is in the middle of a repair. Run `anvil repair local-event --resume` first.")
    deadline = time.monotonic() + wait
    while True:
        with system.open_locked(system.make_file(workspace.log), max(deadline - time.monotonic(), 0)) as log:
            if not _is_open(workspace.database):
                yield log
                return
        if time.monotonic() >= deadline:
            raise Busy("an anvil command is still running, so anvil lacks the news. Run `anvil-merge sync` after it.")
        time.sleep(0.02)


def _is_open(database: str) -> bool:
    if not os.path.exists(database) or not os.path.getsize(database):
        return False
    try:
        with closing(sqlite3.connect(database, timeout=0, isolation_level=None)) as db:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")
            db.execute("BEGIN EXCLUSIVE")
    except sqlite3.DatabaseError as error:  # a damaged database is anvil's to report
        return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED)
    return False


def replace(workspace: Workspace, log: BinaryIO, data: bytes) -> None:
    """Give the log, which `idle` has locked, new contents. anvil then rebuilds its database from them.

    A kill at any point leaves a whole log, old or new, and a database that is empty or fits it.
    """
    had_users = os.path.exists(workspace.database)
    for suffix in ("-wal", "-shm"):
        system.remove(workspace.database + suffix)
    # Emptied and not deleted: without the file `anvil doctor` fails, and anvil stops finding an older workspace.
    system.replace(workspace.database, b"")
    draft = f"{workspace.log}.new"
    system.replace(draft, data, mode=os.fstat(log.fileno()).st_mode)
    with system.open_locked(draft):
        os.replace(draft, workspace.log)
        if had_users:
            _outwait(log)


def _outwait(old_log: BinaryIO) -> None:
    """Wait for the commands that queue on the replaced log.

    Commands that wait for the old file's lock would not exclude those that take the new one's. Let them go first.
    """
    system.unlock(old_log.fileno())
    while True:
        time.sleep(LONGEST_RETRY_SECONDS)
        with suppress(Busy):
            return system.lock(old_log.fileno(), "anvil's log", wait=0)
