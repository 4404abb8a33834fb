"""The projection's schema, and the mapping between its rows and the state's records."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any

from anvil_merge import __version__
from anvil_merge.log.actors import device_of
from anvil_merge.log.event import Event
from anvil_merge.state.dialect import Dialect
from anvil_merge.state.fields import task_named
from anvil_merge.state.model import Names, State, Table
from anvil_merge.state.statuses import OPEN_IN_SQL

APPLICATION_ID = int.from_bytes(b"AnMe")
SCHEMA = 7  # raise it with any change to the tables or to the rules
VERSION = f"{SCHEMA} {__version__}"

_FIXED = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {SCHEMA};
CREATE TABLE meta (key TEXT PRIMARY KEY, value) WITHOUT ROWID;
CREATE TABLE events (
    seq INTEGER PRIMARY KEY, id TEXT, parent_event_id TEXT, lamport INTEGER, timestamp TEXT, actor TEXT,
    action TEXT, target_id TEXT, task_id TEXT, carrier_id TEXT, line TEXT, device TEXT, device_label TEXT
);
CREATE TABLE aliases (id TEXT PRIMARY KEY, alias TEXT UNIQUE) WITHOUT ROWID;
CREATE TABLE id_mapping (old_id TEXT PRIMARY KEY, new_id TEXT) WITHOUT ROWID;
CREATE TABLE blocks (stop INTEGER PRIMARY KEY, sha256 BLOB, seq INTEGER);
CREATE TABLE undo (seq INTEGER PRIMARY KEY, changes BLOB);
"""
INDEXES = f"""
CREATE UNIQUE INDEX events_by_id ON events (id);
CREATE INDEX events_by_task ON events (task_id);
CREATE INDEX notes_on_code ON events (task_id) WHERE action = 'progress.noted' AND instr(line, '"code ');
CREATE INDEX claims_by_task ON claims (task_id);
CREATE INDEX evidence_by_task ON evidence (task_id);
CREATE INDEX active_claims ON claims (claimed_by) WHERE status = 'active';
CREATE INDEX open_tasks ON tasks (id) WHERE {OPEN_IN_SQL};
CREATE INDEX rejected_evidence ON evidence (id) WHERE decision = 'rejected';
CREATE INDEX claims_given_up ON claims (id) WHERE evidence_id = '' AND ended_by != '';
CREATE VIEW audit AS
    SELECT events.*, suppressed.reason AS suppressed FROM events LEFT JOIN suppressed USING (id);
"""
_COLUMN_TYPES = {str: "TEXT", int: "INTEGER", bool: "INTEGER", Names: "TEXT"}
_as_json = json.JSONEncoder(ensure_ascii=False).encode


def create(db: sqlite3.Connection) -> None:
    """Begin a transaction, and make the tables in it."""
    db.executescript(f"BEGIN; {_FIXED}")
    for name, table in State(Dialect()).tables.items():
        columns = ", ".join(f"{field} {_COLUMN_TYPES[kind]}" for field, kind in table.record.__annotations__.items())
        db.execute(f"CREATE TABLE {name} ({columns}, PRIMARY KEY (id)) WITHOUT ROWID")


def dialect_in(meta: dict[str, Any]) -> Dialect:
    if not meta["anvil"]:
        return Dialect(bool(meta["local"]))
    from anvil_merge.anvil.dialect import AnvilDialect  # it loads every rule, and `status` needs none

    return AnvilDialect(bool(meta["local"]))


def stored_state(db: sqlite3.Connection, dialect: Dialect) -> State:
    """Return a state that reads its records from the database as it needs them."""
    state = State(dialect)
    for table in state.tables.values():
        table.stored = partial(_fetch, db, table)
    return state


def _fetch(db: sqlite3.Connection, table: Table[Any], key: str | None) -> Iterator[Any]:
    return select(db, table) if key is None else select(db, table, "id = ?", key)


def select(db: sqlite3.Connection, table: Table[Any], condition: str = "1", *values: str) -> Iterator[Any]:
    rows = db.execute(f"SELECT * FROM {table.name} WHERE {condition}", values).fetchall()
    if not rows:
        return iter(())
    columns: list[Iterable[Any]] = list(zip(*rows, strict=True))
    for column in _columns_of(table.name, Names):
        # One call parses the whole column, which for a large table is several times as fast.
        columns[column] = map(tuple, json.loads(f"[{','.join(columns[column])}]"))
    for column in _columns_of(table.name, bool):
        columns[column] = map(bool, columns[column])
    return map(table.record._make, zip(*columns, strict=True))


def save(db: sqlite3.Connection, table: Table[Any], keys: Iterable[str]) -> None:
    records = {key: table[key] for key in sorted(keys)}
    db.executemany(f"DELETE FROM {table.name} WHERE id = ?", [(key,) for key in records if records[key] is None])
    columns: list[Iterable[Any]] = list(zip(*filter(None, records.values()), strict=True))
    if columns:
        for column in _columns_of(table.name, Names):
            columns[column] = [_as_json(names) if names else "[]" for names in columns[column]]
        db.executemany(
            f"REPLACE INTO {table.name} VALUES ({', '.join('?' * len(columns))})", zip(*columns, strict=True)
        )


def mirror(db: sqlite3.Connection, events: list[Event], after_seq: int) -> None:
    rows = (
        (
            seq,
            event.id,
            event.parent or "",
            event.lamport if -(2**63) <= event.lamport < 2**63 else None,
            event.timestamp,
            event.actor,
            event.action,
            event.target_id,
            task_named(event),
            event.carrier.id if event.carrier else "",
            event.line.decode(),
            *device_of(event.payload),
        )
        for seq, event in enumerate(events, after_seq + 1)
    )
    db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)


@cache
def _columns_of(name: str, kind: object) -> list[int]:
    annotations = State(Dialect()).tables[name].record.__annotations__
    return [column for column, annotation in enumerate(annotations.values()) if annotation == kind]
