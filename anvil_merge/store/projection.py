"""The SQLite projection, checked against the log's content whenever it is opened."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, BinaryIO, TypeVar

from anvil_merge.anvil.dialect import dialect
from anvil_merge.log import files
from anvil_merge.log.event import bulk
from anvil_merge.merge import canonical
from anvil_merge.state import conflicts, history
from anvil_merge.state.model import Table
from anvil_merge.store import archives, tables, update
from anvil_merge.store.layout import Folder, shown
from anvil_merge.store.update import Progress

T = TypeVar("T")
_LONG_WORK_BYTES = 1 << 24


class Projection:
    """One consistent view of the database. It holds a read transaction until it is closed."""

    def __init__(self, db: sqlite3.Connection, rebuilt: bool) -> None:
        db.execute("BEGIN")
        self.db = db
        self.rebuilt = rebuilt
        self.meta = dict(db.execute("SELECT key, value FROM meta"))
        self.state = tables.stored_state(db, dialect(bool(self.meta["anvil"]), bool(self.meta["local"])))

    def close(self) -> None:
        self.db.close()

    def value(self, query: str, *values: object) -> Any:
        row = self.db.execute(query, values).fetchone()
        return row[0] if row else None

    def select(self, table: Table[Any], condition: str, *values: str) -> list[Any]:
        return list(tables.select(self.db, table, condition, *values))

    def alias(self, entity_id: str) -> str:
        return self.value("SELECT alias FROM aliases WHERE id = ?", entity_id) or entity_id

    def resolve(self, name: str) -> str:
        """Return the id that a name stands for: itself, an alias, or an id from before a migration."""
        state = self.state
        if state.tasks[name] or state.claims[name] or state.features[name]:
            return name
        alias = self.value("SELECT id FROM aliases WHERE alias = ?", name.upper())
        return alias or self.value("SELECT new_id FROM id_mapping WHERE old_id = ?", name) or name

    def conflicts(self) -> list[conflicts.Conflict]:
        return conflicts.explain(self.state, self.state.set_aside.all())

    def is_settled(self) -> bool:
        """Tell whether `reconcile` has nothing to add."""
        suspects = self.select(
            self.state.set_aside,
            "NOT carried AND (? OR claim_id IN (SELECT id FROM claims WHERE id = claim_id AND NOT has_verdict))",
            "1" if self.state.dialect.uses_carriers else "0",
        )
        return not self.meta["untidy"] and all(found["settled"] for found in conflicts.explain(self.state, suspects))


def read(folder: Folder, reader: Callable[[Projection], T], progress: Progress | None = None, wait: float = 60) -> T:
    """Call a function on the current projection. If it proves corrupt meanwhile, rebuild it and call again."""
    try:
        with closing(current(folder, progress, wait)) as projection:
            return reader(projection)
    except sqlite3.DatabaseError:
        with closing(current(folder, progress, wait, rebuild=True)) as projection:
            return reader(projection)


def current(
    folder: Folder, progress: Progress | None = None, wait: float = 60, rebuild: bool = False, appended: bool = False
) -> Projection:
    with files.folder_locked(folder.path, wait), open(folder.log, "rb") as log, bulk():
        for path in [] if rebuild else existing(folder):
            db = sqlite3.connect(path, timeout=min(wait, 1), isolation_level=None)
            # Corrupt, of another schema, or pinned by a slow reader: a new file answers all three.
            with suppress(sqlite3.DatabaseError, KeyError, ValueError):
                if update.catch_up(db, folder, log, appended):
                    return Projection(db, rebuilt=False)
            db.close()
        return Projection(_rebuild(folder, log, progress), rebuilt=True)


def with_archives(folder: Folder) -> Projection:
    """Project every event ever written, in memory."""
    with bulk():
        data = files.contents(folder.log)
        log = canonical.load(data, shown(folder.log))
        db = sqlite3.connect(":memory:", isolation_level=None)
        with files.folder_locked(folder.path):
            update.fill(db, folder, data, log, history.in_full(log.events, log.dialect, archives.reader(folder)))
    return Projection(db, rebuilt=True)


def existing(folder: Folder) -> list[str]:
    """List the databases that are ours. anvil's own state.db is never so much as opened by SQLite."""
    paths = (folder.file(dialect(anvil).projection) for anvil in (False, True))
    return [path for path in paths if _head(path, 72)[68:] == tables.APPLICATION_ID.to_bytes(4)]


def _rebuild(folder: Folder, file: BinaryIO, progress: Progress | None) -> sqlite3.Connection:
    file.seek(0)
    data = file.read()
    report = progress if progress and len(data) > _LONG_WORK_BYTES else lambda *_: None
    try:
        return _fill(folder, data, report)
    finally:
        report("done", 1.0)


def _fill(folder: Folder, data: bytes, progress: Progress) -> sqlite3.Connection:
    progress("reading the log", 0.0)
    log = canonical.load(data, shown(folder.log))
    progress("replaying", 0.25)
    fold = history.evaluate(log.events, log.dialect, archives.reader(folder))
    progress("writing the projection", 0.55)
    path = folder.file(fold.state.dialect.projection)
    if b"execution_bundles" in _head(path, 1 << 18) and path not in existing(folder):
        path = folder.file(dialect(anvil=True).projection)  # anvil made that one, on some other branch
    try:
        _remove(f"{path}.tmp")
        with closing(sqlite3.connect(f"{path}.tmp", isolation_level=None)) as db:
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA page_size = 8192")
            update.fill(db, folder, data, log, fold)
        _remove(*(other for other in existing(folder) if other != path), f"{path}-journal", f"{path}-wal")
        os.replace(f"{path}.tmp", path)
        db = sqlite3.connect(path, isolation_level=None)
    except sqlite3.OperationalError:  # a read-only or full disk does not stop a reader
        with suppress(OSError):
            _remove(f"{path}.tmp")
        db = sqlite3.connect(":memory:", isolation_level=None)
        update.fill(db, folder, data, log, fold)
    return db


def _head(path: str, size: int) -> bytes:
    with suppress(FileNotFoundError), open(path, "rb") as file:
        return file.read(size)
    return b""


def _remove(*paths: str) -> None:
    for path in filter(os.path.exists, paths):
        os.unlink(path)
