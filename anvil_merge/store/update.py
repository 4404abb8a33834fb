"""Filling the projection: from nothing, or by taking back the last events and folding those that replace them."""

import hashlib
import marshal
import sqlite3
from collections.abc import Callable
from contextlib import suppress
from typing import Any, BinaryIO

from anvil_merge.anvil import dialect as anvil_dialect
from anvil_merge.anvil.dialect import has_plain_verdict
from anvil_merge.log import files
from anvil_merge.log.event import Event, parse
from anvil_merge.merge import canonical
from anvil_merge.state import snapshots
from anvil_merge.state.context import Fold, NeedsHistory
from anvil_merge.state.dialect import Dialect
from anvil_merge.state.fold import resume
from anvil_merge.state.model import State, is_hash_suffixed
from anvil_merge.store import aliases, blocks, tables
from anvil_merge.store.blocks import Block
from anvil_merge.store.layout import Folder

UNDO_DEPTH = 5000  # events that can be taken back; a change further back means a rebuild

Progress = Callable[[str, float], None]  # what is under way, and the part of the work that is done


def fill(db: sqlite3.Connection, folder: Folder, data: bytes, log: canonical.Log, fold: Fold) -> None:
    """Write a whole fold into an empty database."""
    state = fold.state
    tables.create(db)
    db.execute("BEGIN")
    tables.mirror(db, fold.events, 0)
    for table in state.tables.values():
        tables.save(db, table, table)
    _save_undo(db, fold, 0)
    untidy = log.mended or has_plain_verdict(state.dialect, log.lines)
    found = snapshots.find(fold.events)
    cut = blocks.cut(data, [] if untidy or log.torn else log.written, fold.events)
    last_part = fold.events.index(found[-1].parts[-1]) + 1 if found else 0
    db.executemany("INSERT INTO blocks VALUES (?, ?, ?)", [b if b.seq >= last_part else b._replace(seq=0) for b in cut])
    mapping = aliases.id_mapping(folder)
    named = aliases.assign(folder, _hash_suffixed(state), [*state.tasks, *state.features, *state.claims], mapping)
    db.executemany("INSERT OR IGNORE INTO aliases VALUES (?, ?)", sorted(named.items()))
    db.executemany("INSERT INTO id_mapping VALUES (?, ?)", sorted(mapping.items()))
    meta = {
        "version": tables.VERSION,
        "anvil": state.dialect.anvil,
        "local": state.dialect.local,
        "untidy": untidy,
        "compacted": bool(found),
    }
    meta["archived"] = bool(found) and not fold.resumed
    db.executemany("INSERT INTO meta VALUES (?, ?)", [*meta.items(), ("inputs", other_inputs(folder, meta))])
    db.commit()
    db.executescript(tables.INDEXES)


def other_inputs(folder: Folder, meta: dict[str, Any]) -> str:
    """Return a digest of what the projection was built from, besides the log."""
    paths = [folder.id_mapping, aliases.path(folder), *(folder.archives() if meta["archived"] else [])]
    return " ".join(hashlib.sha256(files.contents(path)).hexdigest() for path in paths)


def catch_up(db: sqlite3.Connection, folder: Folder, file: BinaryIO, appended: bool) -> bool:
    """Bring the projection up to the log's content. Return False if that takes a rebuild.

    A writer that has checked the log and only `appended` since need not hash it again. The next reader will.
    """
    meta = dict(db.execute("SELECT key, value FROM meta"))
    if meta.get("version") != tables.VERSION or meta["inputs"] != other_inputs(folder, meta):
        return False
    known = list(map(Block._make, db.execute("SELECT * FROM blocks ORDER BY stop")))
    intact = len(known) if appended else blocks.intact(file, known)
    if not appended and intact == len(known) and not file.read(1):
        return True
    restart = blocks.restart_point(known[:intact])
    if restart is None:
        return False
    file.seek(restart.stop)
    db.execute("BEGIN IMMEDIATE")
    with suppress(NeedsHistory, sqlite3.IntegrityError), db:
        _replace_tail(db, folder, anvil_dialect.dialect(bool(meta["anvil"]), bool(meta["local"])), restart, file.read())
        db.execute("UPDATE meta SET value = ? WHERE key = 'inputs'", [other_inputs(folder, meta)])
        return True
    return False


def stored_event(line: str, parent: str, lamport: int | None) -> Event:
    """Rebuild an event from the mirror, which also knows the clock of a local-mode line."""
    event = parse(line.encode())
    return event._replace(lamport=lamport or event.lamport, parent=parent or None)


def _replace_tail(db: sqlite3.Connection, folder: Folder, dialect: Dialect, restart: Block, data: bytes) -> None:
    query = "SELECT line, parent_event_id, lamport, carrier_id FROM events WHERE seq >= ? ORDER BY seq"
    last, *old = db.execute(query, [restart.seq]).fetchall()
    log = canonical.continuation(data, stored_event(*last[:3]), dialect.local)
    if log is None or log.torn or has_plain_verdict(dialect, log.lines):
        raise NeedsHistory
    events, same = log.events, 0
    for (line, _, _, carrier_id), event in zip(old, events, strict=False):
        if line.encode() != event.line or carrier_id != (event.carrier.id if event.carrier else ""):
            break
        same += 1
    undone, added, seq = [stored_event(*row[:3]) for row in old[same:]], events[same:], restart.seq + same
    if any(event.action == snapshots.ACTION for event in undone + added):
        raise NeedsHistory

    state = tables.stored_state(db, dialect)
    _rewind(db, state, seq, len(undone))
    fold = resume(state, added, undone)
    for table in state.tables.values():
        tables.save(db, table, {key for changed, key, _ in state.journal if changed is table})
    db.execute("DELETE FROM events WHERE seq > ?", [seq])
    tables.mirror(db, added, seq)
    db.execute("DELETE FROM undo WHERE seq > ? OR seq <= ?", [seq, seq + len(added) - UNDO_DEPTH])
    _save_undo(db, fold, seq)
    db.execute("DELETE FROM blocks WHERE stop > ?", [restart.stop])
    db.executemany(
        "INSERT INTO blocks VALUES (?, ?, ?)", blocks.cut(data, log.written, events, restart.stop, restart.seq)
    )
    nameless = [
        i for i in _hash_suffixed(state) if not db.execute("SELECT 1 FROM aliases WHERE id = ?", [i]).fetchone()
    ]
    if nameless:
        named = aliases.assign(folder, nameless)
        db.executemany("INSERT INTO aliases VALUES (?, ?)", [(entity_id, named[entity_id]) for entity_id in nameless])


def _rewind(db: sqlite3.Connection, state: State, seq: int, count: int) -> None:
    steps = db.execute("SELECT changes FROM undo WHERE seq > ? ORDER BY seq DESC", [seq]).fetchall()
    if len(steps) != count:
        raise NeedsHistory
    for (changes,) in steps:
        for name, key, before in reversed(marshal.loads(changes)):
            table = state.tables[name]
            table.put(table.record._make(before)) if before else table.remove(key)


def _save_undo(db: sqlite3.Connection, fold: Fold, after_seq: int) -> None:
    journal, marks = fold.state.journal, fold.marks
    rows = []
    for index in range(max(0, len(fold.events) - UNDO_DEPTH), len(fold.events)):
        changes = [
            (table.name, key, before and tuple(before))
            for table, key, before in journal[marks[index] : marks[index + 1]]
        ]
        rows.append((after_seq + index + 1, marshal.dumps(changes, 2)))  # version 2 is the same on every run
    db.executemany("INSERT INTO undo VALUES (?, ?)", rows)


def _hash_suffixed(state: State) -> list[str]:
    """List the loaded ids that need an alias, oldest first."""
    named: tuple[dict[str, Any], ...] = (state.features, state.tasks, state.claims)
    return [key for table in named for key, record in table.items() if record and is_hash_suffixed(key)]
