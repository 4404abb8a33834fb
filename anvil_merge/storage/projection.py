"""The SQLite projection of the log and its pending events, checked against them whenever it is opened.

Most of the time the files' stamps show that it is current. What it takes to catch up is imported only if they do not.
"""

import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from typing import Any, TypeVar

from anvil_merge import system
from anvil_merge.log.event import Event, parse
from anvil_merge.state import conflicts
from anvil_merge.state.conflicts import Conflict
from anvil_merge.state.model import Table
from anvil_merge.state.reasons import CONFLICTS
from anvil_merge.storage import databases, freshness, projection_schema, told
from anvil_merge.storage.databases import existing as existing
from anvil_merge.storage.freshness import Progress as Progress
from anvil_merge.storage.layout import Folder

T = TypeVar("T")


class Projection:
    """One consistent view of the database. It holds a read transaction until it is closed."""

    def __init__(self, db: sqlite3.Connection, rebuilt: bool, log_stamp: str = system.RACY) -> None:
        db.execute("BEGIN")
        self.db = db
        self.rebuilt = rebuilt
        self.log_stamp = log_stamp  # of the log that it shows, unless that lacks pending events
        self.meta = dict(db.execute("SELECT key, value FROM meta"))
        self.state = projection_schema.stored_state(db, projection_schema.dialect_in(self.meta))

    def close(self) -> None:
        self.db.close()

    def value(self, query: str, *values: object) -> Any:
        row = self.db.execute(query, values).fetchone()
        return row[0] if row else None

    def select(self, table: Table[Any], condition: str, *values: str) -> list[Any]:
        return list(projection_schema.select(self.db, table, condition, *values))

    def alias(self, entity_id: str) -> str:
        return self.value("SELECT alias FROM aliases WHERE id = ?", entity_id) or entity_id

    def resolve(self, name: str) -> str:
        """Return the id that a name stands for: itself, an alias, or an id from before a migration."""
        state = self.state
        if state.tasks[name] or state.claims[name] or state.features[name]:
            return name
        alias = self.value("SELECT id FROM aliases WHERE alias = ?", name.upper())
        return alias or self.value("SELECT new_id FROM id_mapping WHERE old_id = ?", name) or name

    def conflicts(self) -> list[Conflict]:
        return conflicts.explain(self.state, self.state.set_aside.all(), self.event)

    def event(self, event_id: str) -> Event | None:
        line = self.value("SELECT line FROM events WHERE id = ?", event_id)
        return parse(line.encode()) if line else None

    def news(self, folder: Folder) -> list[Conflict]:
        """Return the conflicts that this worktree has lost and has not been told of, and count them as told."""
        lost = {row[0] for row in self.db.execute("SELECT id FROM suppressed WHERE kind IN (?, ?)", CONFLICTS)}
        return told.news(folder, lost, lambda ids: [found for found in self.conflicts() if found["event_id"] in ids])

    def is_settled(self) -> bool:
        """Tell whether `reconcile` has nothing to add."""
        suspects = self.select(
            self.state.set_aside,
            "NOT carried AND (? OR claim_id IN (SELECT id FROM claims WHERE id = claim_id AND NOT has_verdict))",
            "1" if self.state.dialect.uses_carriers else "0",
        )
        return not self.meta["untidy"] and conflicts.all_settled(self.state, suspects)


def read(
    folder: Folder,
    reader: Callable[[Projection], T],
    progress: Progress | None = None,
    wait: float = system.LOCK_WAIT_SECONDS,
    put_back: bool = True,
) -> T:
    """Call a function on the current projection. If it proves corrupt meanwhile, rebuild it and call again."""
    try:
        with closing(current(folder, progress, wait, put_back=put_back)) as projection:
            return reader(projection)
    except sqlite3.DatabaseError:
        from anvil_merge.storage import building

        with system.locked(folder.path, wait), building.source_of(folder) as source:
            projection = Projection(building.rebuilt(source, progress), True, source.log_stamp)
        with closing(projection):
            return reader(projection)


def current(
    folder: Folder,
    progress: Progress | None = None,
    wait: float = system.LOCK_WAIT_SECONDS,
    rebuild: bool = False,
    put_back: bool = True,
) -> Projection:
    """Open the projection, brought up to date. With `put_back`, first restore the pending events that git removed.

    A reader makes do with a projection in memory where the folder is read-only. `rebuild` refuses instead.
    """
    with system.locked(folder.path, wait):
        if not rebuild and (projection := _unchanged(folder)):
            return projection
    from anvil_merge.storage import building, safekeeping

    if put_back:
        safekeeping.put_back(folder)
    with system.locked(folder.path, wait), building.source_of(folder) as source:
        if rebuild:
            # With no stamp in it, one log always gives the same rows.
            db = building.rebuilt(source._replace(stamp=system.RACY), progress, on_disk=True)
            return Projection(db, True, source.log_stamp)
        if caught_up := building.caught_up(source, min(wait, 1)):
            return Projection(caught_up, False, source.log_stamp)
        return Projection(building.rebuilt(source, progress), True, source.log_stamp)


def after_append(folder: Folder, log_stamp: str) -> Projection:
    """Catch up after a write. While the log has the stamp that the writer left, only its end is new."""
    from anvil_merge.storage import building

    with system.locked(folder.path), open(folder.log, "rb") as file:
        source = building.Source(folder, file, log_stamp, freshness.with_journal(folder, log_stamp))
        if log_stamp == system.stamp([file.fileno()]) and (db := building.caught_up(source, appended=True)):
            return Projection(db, False, log_stamp)
    return current(folder, put_back=False)


def without_rebuilding(folder: Folder) -> Projection | None:
    """Open the projection if there is one that can catch up."""
    from anvil_merge.storage import building

    with system.locked(folder.path):
        if not existing(folder):
            return None
        if projection := _unchanged(folder):
            return projection
        with building.source_of(folder) as source:
            db = building.caught_up(source)
            return Projection(db, False, source.log_stamp) if db else None


def with_archives(folder: Folder) -> Projection:
    """Project every event ever written, in memory."""
    from anvil_merge.storage import building

    return Projection(building.with_archives(folder), rebuilt=True)


def _unchanged(folder: Folder) -> Projection | None:
    """Open the projection without reading the log, if no file that it was built from has changed."""
    log_stamp = system.stamp([folder.log])
    for path in existing(folder):
        db = sqlite3.connect(path, timeout=1, isolation_level=None)
        with suppress(*databases.UNUSABLE):
            projection = Projection(db, False, log_stamp)
            if freshness.is_stamped(folder, projection.meta, freshness.with_journal(folder, log_stamp)):
                return projection
        db.close()
    return None
