"""The projection's file, and telling it from anvil's, which has the same name."""

import os
import sqlite3
from contextlib import suppress

from anvil_merge.state.dialect import Dialect
from anvil_merge.storage.layout import Folder

_BESIDE_ANVIL = "merge.db"
_NAMES = ("state.db", _BESIDE_ANVIL)
APPLICATION_ID = int.from_bytes(b"AnMe")
# Corrupt, of another schema, or pinned by a slow reader: a new file answers all three.
UNUSABLE = (sqlite3.DatabaseError, KeyError, ValueError)
DRAFT = ".tmp"  # ends the name of a database that is being built


def existing(folder: Folder) -> list[str]:
    """List the databases that are ours. anvil's own state.db is never so much as opened by SQLite."""
    paths = map(folder.file, _NAMES)
    return [path for path in paths if _head(path, 72)[68:] == APPLICATION_ID.to_bytes(4)]


def path_for(folder: Folder, of_log: Dialect) -> str:
    path = folder.file(of_log.projection)
    if b"execution_bundles" in _head(path, 1 << 18) and path not in existing(folder):
        return folder.file(_BESIDE_ANVIL)  # anvil made that one, on some other branch
    return path


def remove(folder: Folder, but: str = "") -> None:
    """Remove our databases. Deleting rows would leave their text in free pages and in SQLite's journal.

    `but` is a database that is about to be replaced. Only its journal goes, which must not meet the new file.
    """
    ours = existing(folder)
    doomed = [path for path in ours if path != but]
    doomed += [path + suffix for path in {*ours, but} if path for suffix in ("-journal", "-wal", "-shm")]
    if not but:
        doomed += [folder.file(name + DRAFT) for name in _NAMES]
    for path in doomed:
        with suppress(FileNotFoundError):
            os.unlink(path)


def _head(path: str, size: int) -> bytes:
    with suppress(FileNotFoundError, PermissionError), open(path, "rb") as file:
        return file.read(size)
    return b""
