"""`Projection`: the state as SQLite tables, made from the log and its pending events. It is disposable.

Most of the time the files' stamps show that it is current. projection_builder.py brings it up to date if they do not.
"""

import json
import sqlite3
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, BinaryIO, NamedTuple

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.log.event import Event, parse
from anvil_merge.state import conflicts
from anvil_merge.state.conflicts import Conflict
from anvil_merge.state.dialect import Dialect
from anvil_merge.state.model import Table
from anvil_merge.state.reasons import CONFLICTS
from anvil_merge.storage import aliases, projection_schema
from anvil_merge.storage.layout import Folder

_BESIDE_ANVIL = "merge.db"
_NAMES = ("state.db", _BESIDE_ANVIL)
DRAFT = ".tmp"  # ends the name of a database that is being built
# Corrupt, of another schema, or pinned by a slow reader: a new file answers all three.
UNUSABLE = (sqlite3.DatabaseError, KeyError, ValueError)


class Source(NamedTuple):
    """What a projection is built from."""

    folder: Folder
    file: BinaryIO  # the log, with its pending events
    log_stamp: str  # RACY if the file on disk lacks some of those
    stamp: str  # by which the next reader may skip the log, or RACY
    unchanged: int = 0  # how many of the file's first bytes a writer vouches for, so that they are not hashed


class Projection:
    """One consistent view of the database. It holds a read transaction until it is closed."""

    def __init__(self, db: sqlite3.Connection, log_stamp: str = system.RACY) -> None:
        db.execute("BEGIN")
        self.db = db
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

    def load(self, table: Table[Any], condition: str, *values: str) -> list[Any]:
        """Read into a table, in one query, the records that meet a condition. Return all that it has read or changed.

        So the caller must test them again: a transaction may have changed which of them meet it.
        """
        for record in self.select(table, condition, *values):
            table.setdefault(record.id, record)
        return list(filter(None, table.values()))

    def alias(self, entity_id: str) -> str:
        return self.value("SELECT alias FROM aliases WHERE id = ?", entity_id) or entity_id

    def resolve(self, name: str) -> str:
        """Return the id that a name stands for: itself, an alias, or an id from before a migration or an import."""
        state = self.state
        if state.tasks[name] or state.claims[name] or state.features[name]:
            return name
        alias = self.value("SELECT id FROM aliases WHERE alias = ?", name.upper())
        return alias or self.value("SELECT new_id FROM id_mapping WHERE old_id = ?", name) or self._imported(name)

    def _imported(self, name: str) -> str:
        query = "SELECT id FROM tasks WHERE old_id = ?1 UNION SELECT id FROM features WHERE old_id = ?1"
        found = [key for (key,) in self.db.execute(query, [f"#{name}" if name.isdecimal() else name])] if name else []
        if len(found) > 1:
            raise Refusal(f"{name} is the old id of {' and '.join(map(self.alias, found))}. Name one of those.")
        return found[0] if found else name

    def conflicts(self) -> list[Conflict]:
        return conflicts.explain(self.state, self.state.set_aside.all(), self.event)

    def event(self, event_id: str) -> Event | None:
        line = self.value("SELECT line FROM events WHERE id = ?", event_id)
        return parse(line.encode()) if line else None

    def known_events(self, ids: Iterable[str]) -> list[str]:
        """Return those of some ids that are of events in the log."""
        query = "SELECT id FROM events WHERE id IN (SELECT value FROM json_each(?))"
        return [event_id for (event_id,) in self.db.execute(query, [json.dumps(list(ids))])]

    def lost_events(self) -> set[str]:
        """Return the ids of the events that are set aside in a conflict."""
        return {row[0] for row in self.db.execute("SELECT id FROM suppressed WHERE kind IN (?, ?)", CONFLICTS)}

    def is_settled(self) -> bool:
        """Tell whether `reconcile` has nothing to add."""
        suspects = self.select(
            self.state.set_aside,
            "NOT carried AND (? OR claim_id IN (SELECT id FROM claims WHERE id = claim_id AND NOT has_verdict))",
            "1" if self.state.dialect.uses_carriers else "0",
        )
        return not self.meta["untidy"] and conflicts.all_settled(self.state, suspects)


def if_current(folder: Folder, log_stamp: str, stamp: str) -> Projection | None:
    """Open the projection without reading the log, if no file that it was built from has changed."""
    for path in databases(folder):
        db = sqlite3.connect(path, timeout=1, isolation_level=None)
        with suppress(*UNUSABLE):
            view = Projection(db, log_stamp)
            if (
                view.meta.get("version") == projection_schema.VERSION
                and view.meta["stamp"] == stamp
                and view.meta["inputs_stamp"] == system.stamp(other_inputs(folder, view.meta["archived"]))
                and aliases.still_hold(folder, view.meta["aliases"])
            ):
                return view
        db.close()
    return None


def other_inputs(folder: Folder, archived: bool) -> list[str]:
    """List the files that a projection is built from, besides the log and the aliases."""
    return [folder.id_mapping, *folder.archives()] if archived else [folder.id_mapping]


def databases(folder: Folder) -> list[str]:
    """List the databases that are ours. anvil's own state.db is never so much as opened by SQLite."""
    paths = map(folder.file, _NAMES)
    return [path for path in paths if _head(path, 72)[68:] == projection_schema.APPLICATION_ID.to_bytes(4)]


def path_for(folder: Folder, of_log: Dialect) -> str:
    """Return where a new projection goes. anvil's database may have the name that ours would take."""
    path = folder.file(of_log.projection)
    if b"execution_bundles" in _head(path, 1 << 18) and path not in databases(folder):
        return folder.file(_BESIDE_ANVIL)  # anvil made that one, on some other branch
    return path


def remove(folder: Folder, but: str = "") -> None:
    """Remove our databases. Deleting rows would leave their text in free pages and in SQLite's journal.

    `but` is a database that is about to be replaced. Only its journal goes, which must not meet the new file.
    """
    ours = databases(folder)
    doomed = [path for path in ours if path != but]
    doomed += [path + suffix for path in {*ours, but} if path for suffix in ("-journal", "-wal", "-shm")]
    if not but:
        doomed += [folder.file(name + DRAFT) for name in _NAMES]
    for path in doomed:
        system.remove(path)


def _head(path: str, size: int) -> bytes:
    with suppress(FileNotFoundError, PermissionError), open(path, "rb") as file:
        return file.read(size)
    return b""
