"""The SQLite projection of the log and its pending events, checked against them whenever it is opened."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from io import BytesIO
from typing import Any, BinaryIO, TypeVar

from anvil_merge.anvil.dialect import dialect
from anvil_merge.errors import Refusal
from anvil_merge.log import files
from anvil_merge.log.event import bulk
from anvil_merge.merge import canonical
from anvil_merge.state import conflicts, history
from anvil_merge.state.model import Table
from anvil_merge.store import (
    archives,
    buffer,
    databases,
    logfile,
    pending,
    presence,
    safekeeping,
    stamps,
    tables,
    update,
)
from anvil_merge.store.databases import existing as existing
from anvil_merge.store.journal import Journal
from anvil_merge.store.layout import Folder, shown
from anvil_merge.store.update import Progress

T = TypeVar("T")
_LONG_WORK_BYTES = 1 << 24
# Corrupt, of another schema, or pinned by a slow reader: a new file answers all three.
_UNUSABLE = (sqlite3.DatabaseError, KeyError, ValueError)


class Projection:
    """One consistent view of the database. It holds a read transaction until it is closed."""

    def __init__(self, db: sqlite3.Connection, rebuilt: bool, log_stamp: str = stamps.RACY) -> None:
        db.execute("BEGIN")
        self.db = db
        self.rebuilt = rebuilt
        self.log_stamp = log_stamp  # of the log that it shows, unless that lacks pending events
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


def read(
    folder: Folder,
    reader: Callable[[Projection], T],
    progress: Progress | None = None,
    wait: float = files.LOCK_WAIT_SECONDS,
    put_back: bool = True,
) -> T:
    """Call a function on the current projection. If it proves corrupt meanwhile, rebuild it and call again."""
    try:
        with closing(current(folder, progress, wait, put_back=put_back)) as projection:
            return reader(projection)
    except sqlite3.DatabaseError:
        with files.folder_locked(folder.path, wait):
            projection = _checked(folder, progress, [])
        with closing(projection):
            return reader(projection)


def current(
    folder: Folder,
    progress: Progress | None = None,
    wait: float = files.LOCK_WAIT_SECONDS,
    rebuild: bool = False,
    put_back: bool = True,
) -> Projection:
    """Open the projection, brought up to date. With `put_back`, first restore the pending events that git removed."""
    if rebuild:
        return _rebuilt_on_request(folder, progress, wait)
    with files.folder_locked(folder.path, wait):
        if projection := _unchanged(folder):
            return projection
    if put_back:
        safekeeping.put_back(folder)
    with files.folder_locked(folder.path, wait):
        return _checked(folder, progress, existing(folder), min(wait, 1))


def after_append(folder: Folder, log_stamp: str) -> Projection:
    """Catch up after a write. While the log has the stamp that the writer left, only its end is new."""
    with files.folder_locked(folder.path):
        with logfile.opened(folder) as file, bulk():
            for path in existing(folder) if log_stamp == stamps.of([file.fileno()]) else []:
                db = sqlite3.connect(path, timeout=1, isolation_level=None)
                with suppress(*_UNUSABLE):
                    if update.catch_up(db, folder, file, _stamp(folder, log_stamp), appended=True):
                        return Projection(db, False, log_stamp)
                db.close()
        return _checked(folder, None, existing(folder))


def with_archives(folder: Folder) -> Projection:
    """Project every event ever written, in memory."""
    with bulk():
        data = logfile.contents(folder)
        log = canonical.load(data, shown(folder.log))
        db = sqlite3.connect(":memory:", isolation_level=None)
        update.fill(db, folder, data, log, history.in_full(log.events, log.dialect, archives.reader(folder)))
    return Projection(db, rebuilt=True)


def _stamp(folder: Folder, log_stamp: str) -> str:
    """Stamp the log and its journal. The journal cannot be racy: it changes size or inode with every write."""
    journal = Journal.of(folder)
    if journal and log_stamp != stamps.RACY:
        return f"{log_stamp}, {stamps.of([journal.path])}"
    return log_stamp


def _unchanged(folder: Folder) -> Projection | None:
    """Open the projection without reading the log, if no file that it was built from has changed."""
    log_stamp = stamps.of([folder.log])
    for path in existing(folder):
        db = sqlite3.connect(path, timeout=1, isolation_level=None)
        with suppress(*_UNUSABLE):
            projection = Projection(db, False, log_stamp)
            if update.is_stamped(folder, projection.meta, _stamp(folder, log_stamp)):
                return projection
        db.close()
    return None


def _checked(folder: Folder, progress: Progress | None, paths: list[str], wait: float = 1) -> Projection:
    """Compare the log's content with one of some databases, and catch up or rebuild."""
    with _source(folder) as (file, log_stamp, stamp), bulk():
        for path in paths:
            db = sqlite3.connect(path, timeout=wait, isolation_level=None)
            with suppress(*_UNUSABLE):
                if update.catch_up(db, folder, file, stamp):
                    return Projection(db, False, log_stamp)
            db.close()
        return Projection(_rebuild(folder, file, progress, stamp), True, log_stamp)


@contextmanager
def _source(folder: Folder) -> Iterator[tuple[BinaryIO, str, str]]:
    """Yield the log with its pending events, the log's stamp, and the stamp that may vouch for the projection."""
    now = stamps.now(folder.path)
    with logfile.opened(folder) as file:
        log_stamp, stamp = stamps.of([file.fileno()]), _stamp(folder, stamps.of([file.fileno()], before=now))
        if missing := pending.missing(Journal.of(folder), file):
            file.seek(0)
            yield BytesIO(presence.merged(file.read(), missing)), stamps.RACY, stamps.RACY
        else:
            yield file, log_stamp, stamp


def _rebuilt_on_request(folder: Folder, progress: Progress | None, wait: float) -> Projection:
    """This stores no stamp, so that one log always gives the same rows. It refuses if it cannot write the file."""
    safekeeping.put_back(folder)
    with files.folder_locked(folder.path, wait), _source(folder) as (file, log_stamp, _), bulk():
        return Projection(_rebuild(folder, file, progress, None), True, log_stamp)


def _rebuild(folder: Folder, file: BinaryIO, progress: Progress | None, stamp: str | None) -> sqlite3.Connection:
    file.seek(0)
    data = file.read()
    report = progress if progress and len(data) > _LONG_WORK_BYTES else lambda *_: None
    with suppress(OSError):
        buffer.adopt(folder)  # the first command after an upgrade comes this way
    try:
        return _fill(folder, data, report, stamp)
    finally:
        report("done", 1.0)


def _fill(folder: Folder, data: bytes, progress: Progress, stamp: str | None) -> sqlite3.Connection:
    progress("reading the log", 0.0)
    log = canonical.load(data, shown(folder.log))
    progress("replaying", 0.25)
    fold = history.evaluate(log.events, log.dialect, archives.reader(folder))
    progress("writing the projection", 0.55)
    path = databases.path_for(folder, fold.state.dialect)
    draft = path + databases.DRAFT
    try:
        with suppress(FileNotFoundError):
            os.unlink(draft)
        with closing(sqlite3.connect(draft, isolation_level=None)) as db:
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA page_size = 8192")
            update.fill(db, folder, data, log, fold, stamp or stamps.RACY)
        databases.remove(folder, but=path)
        os.replace(draft, path)
        return sqlite3.connect(path, isolation_level=None)
    except (sqlite3.OperationalError, OSError) as error:
        with suppress(OSError):
            os.unlink(draft)
        if stamp is None:
            cause = str(error) if os.access(folder.path, os.W_OK) else "its folder is read-only"
            raise Refusal(f"{shown(path)} could not be written: {cause}. Nothing was lost.") from None
    db = sqlite3.connect(":memory:", isolation_level=None)  # a read-only or full disk does not stop a reader
    update.fill(db, folder, data, log, fold)
    return db
