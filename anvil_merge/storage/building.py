"""Bringing the projection's file up to the log: by catching up where that works, and else from nothing.

The caller holds the folder's lock.
"""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from io import BytesIO
from typing import BinaryIO, NamedTuple

from anvil_merge import system
from anvil_merge.anvil.dialect import dialect_for
from anvil_merge.errors import Refusal
from anvil_merge.log.event import bulk
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.state import history
from anvil_merge.storage import archives, databases, evidence_buffer, freshness, logfile, pending, presence, update
from anvil_merge.storage.freshness import Progress
from anvil_merge.storage.journal import Journal
from anvil_merge.storage.layout import Folder

_LONG_WORK_BYTES = 1 << 24


class Source(NamedTuple):
    """What a projection is built from."""

    folder: Folder
    file: BinaryIO  # the log, with its pending events
    log_stamp: str  # RACY if the file on disk lacks some of those
    stamp: str  # by which the next reader may skip the log, or RACY


@contextmanager
def source_of(folder: Folder) -> Iterator[Source]:
    now = system.file_clock(folder.path)
    with logfile.opened(folder) as file:
        log_stamp = system.stamp([file.fileno()])
        stamp = freshness.with_journal(folder, system.stamp([file.fileno()], before=now))
        if missing := pending.counting(Journal.of(folder), file):
            file.seek(0)
            yield Source(folder, BytesIO(presence.merged(file.read(), missing)), system.RACY, system.RACY)
        else:
            yield Source(folder, file, log_stamp, stamp)


def caught_up(source: Source, wait: float = 1, appended: bool = False) -> sqlite3.Connection | None:
    """Return the database with the log's changes folded in, or None if that takes a rebuild."""
    for path in databases.existing(source.folder):
        db = sqlite3.connect(path, timeout=wait, isolation_level=None)
        with suppress(*databases.UNUSABLE), bulk():
            db.execute("PRAGMA synchronous = NORMAL")  # one flush fewer for each write
            db.execute("PRAGMA secure_delete = ON")  # a line that leaves the log may have held a secret
            if update.catch_up(db, source.folder, source.file, source.stamp, appended):
                return db
        db.close()
    return None


def rebuilt(source: Source, progress: Progress | None, on_disk: bool = False) -> sqlite3.Connection:
    source.file.seek(0)
    data = source.file.read()
    report = progress if progress and len(data) > _LONG_WORK_BYTES else lambda *_: None
    with suppress(OSError):
        evidence_buffer.adopt(source.folder)  # the first command after an upgrade comes this way
    try:
        with bulk():
            return _fill(source, data, report, on_disk)
    finally:
        report("done", 1.0)


def with_archives(folder: Folder) -> sqlite3.Connection:
    with bulk():
        data = logfile.contents(folder)
        log = Log.load(data, shown(folder.log))
        db = sqlite3.connect(":memory:", isolation_level=None)
        update.fill(db, folder, data, log, history.in_full(log.events, dialect_for(log), archives.reader(folder)))
    return db


def _fill(source: Source, data: bytes, progress: Progress, on_disk: bool) -> sqlite3.Connection:
    folder = source.folder
    progress("reading the log", 0.0)
    log = Log.load(data, shown(folder.log))
    progress("replaying", 0.25)
    fold = history.evaluate(log.events, dialect_for(log), archives.reader(folder))
    progress("writing the projection", 0.55)
    path = databases.path_for(folder, fold.state.dialect)
    draft = path + databases.DRAFT
    try:
        with suppress(FileNotFoundError):
            os.unlink(draft)
        with closing(sqlite3.connect(draft, isolation_level=None)) as db:
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA page_size = 8192")
            update.fill(db, folder, data, log, fold, source.stamp)
        databases.remove(folder, but=path)
        os.replace(draft, path)
        return sqlite3.connect(path, isolation_level=None)
    except (sqlite3.OperationalError, OSError) as error:
        with suppress(OSError):
            os.unlink(draft)
        if on_disk:
            cause = str(error) if os.access(folder.path, os.W_OK) else "its folder is read-only"
            raise Refusal(f"{shown(path)} could not be written: {cause}. Nothing was lost.") from None
    db = sqlite3.connect(":memory:", isolation_level=None)  # a read-only or full disk does not stop a reader
    update.fill(db, folder, data, log, fold)
    return db
