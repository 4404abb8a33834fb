"""Building the projection: from nothing, or by taking back the last events and folding those that replace them.

The caller holds the projection's lock.
"""

import hashlib
import json
import marshal
import os
import sqlite3
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import Any

from anvil_merge import system
from anvil_merge.anvil.dialect import dialect_for, dialect_of, has_plain_verdict
from anvil_merge.anvil.replayable_lines import carrier_for
from anvil_merge.errors import Refusal
from anvil_merge.log.event import Event, bulk, clock, expect, parse
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.state import snapshot_replay, snapshots
from anvil_merge.state.actions import EFFECTIVE
from anvil_merge.state.dialect import Dialect
from anvil_merge.state.fold import Context, Fold
from anvil_merge.state.model import State, is_hash_suffixed
from anvil_merge.state.reasons import NeedsHistory
from anvil_merge.state.replay import replay, resume
from anvil_merge.storage import (
    aliases,
    archives,
    evidence_buffer,
    known_prds,
    projection,
    projection_blocks,
    projection_schema,
)
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.projection import Projection, Source
from anvil_merge.storage.projection_blocks import Block
from anvil_merge.storage.reporter import Progress

PIECE_BYTES = 1 << 23  # parsed, they take about seven times as much memory
_LONGEST_TAIL_BYTES = 1 << 26  # that is folded at once. More than that means a rebuild, in pieces.
_LONG_WORK_BYTES = 1 << 24
UNDO_DEPTH = 5000  # events that can be taken back; a change further back means a replay
_REWINDS = (200, 1000, UNDO_DEPTH)  # how many are taken back, in turn, when a change bears on earlier events


def caught_up(source: Source, wait: float = 1) -> Projection | None:
    """Return the projection with the log's changes folded in, or None if that takes a rebuild."""
    for path in projection.databases(source.folder):
        db = sqlite3.connect(path, timeout=wait, isolation_level=None)
        with suppress(*projection.UNUSABLE), bulk():
            db.execute("PRAGMA synchronous = NORMAL")  # one flush fewer for each write
            db.execute("PRAGMA secure_delete = ON")  # a line that leaves the log may have held a secret
            if _catch_up(db, source):
                return Projection(db, source.log_stamp)
        db.close()
    return None


def rebuilt(source: Source, progress: Progress | None, on_disk: bool = False, in_memory: bool = False) -> Projection:
    """Make the projection from nothing. If its file cannot be written, make it in memory, or with `on_disk` refuse."""
    folder, size = source.folder, source.file.seek(0, os.SEEK_END)
    report = progress if progress and size > _LONG_WORK_BYTES else lambda *_: None
    with suppress(OSError):
        evidence_buffer.adopt(folder)  # the first command after an upgrade comes this way
    with bulk(), ExitStack() as at_the_end:
        at_the_end.callback(report, "done", 1.0)
        report("reading the log", 0.0)
        if size > PIECE_BYTES and not in_memory:
            with suppress(NeedsHistory, sqlite3.DatabaseError, OSError):  # the long way finds the cause
                return _written(source, _dialect_at_start(source), lambda db: _fill_in_pieces(db, source, report))
        source.file.seek(0)
        log = Log.load(source.file.read(), shown(folder.log))
        report("replaying", 0.25)
        fold = snapshot_replay.evaluate(log.events, dialect_for(log), archives.reader(folder))
        report("writing the projection", 0.55)
        try:
            if on_disk or not in_memory:
                return _written(source, fold.state.dialect, lambda db: _fill(db, folder, log, fold, source.stamp))
        except (sqlite3.OperationalError, OSError) as error:
            if on_disk:
                path = shown(projection.path_for(folder, fold.state.dialect))
                cause = str(error) if os.access(folder.path, os.W_OK) else "its folder is read-only"
                raise Refusal(f"{path} could not be written: {cause}. Nothing was lost.") from None
        return Projection(_in_memory(folder, log, fold), source.log_stamp)


def with_archives(folder: Folder, data: bytes) -> Projection:
    """Project every event ever written, in memory, given the live log."""
    with bulk():
        log = Log.load(data, shown(folder.log))
        return Projection(
            _in_memory(folder, log, snapshot_replay.in_full(log.events, dialect_for(log), archives.reader(folder)))
        )


def rewound(db: sqlite3.Connection, meta: dict[str, Any], seq: int = 0) -> Iterator[tuple[int, State, list[Event]]]:
    """Yield ever earlier places before `seq` or the end, each with the state there and the events after it.

    Most disputes are recent, so a fold that needs history can usually resume from one of these.
    """
    first, last = db.execute("SELECT coalesce(min(seq), 1), coalesce(max(seq), 0) FROM undo").fetchone()
    places = {max((seq or last) - count, first - 1) for count in _REWINDS} if _holds_history(meta) else set()
    query = "SELECT CAST(line AS BLOB), carrier_id FROM events WHERE seq > ? ORDER BY seq"
    for place in sorted(places, reverse=True):
        if 0 < place < (seq or last):
            state = projection_schema.stored_state(db, projection_schema.dialect_in(meta))
            _rewind(db, state, place, last - place)
            yield place, state, [_as_carried(parse(line), by) for line, by in db.execute(query, [place])]


def state_with(view: Projection, more: Sequence[Event]) -> State:
    """Fold some more events, with as little of a projection's history as they need, or raise NeedsHistory."""
    for _, state, events in rewound(view.db, view.meta):
        with suppress(NeedsHistory):
            return resume(state, [*events, *more]).state
    return refolded(view.db, view.meta, more).state


def refolded(db: sqlite3.Connection, meta: Mapping[str, Any], more: Sequence[Event] = ()) -> Fold:
    """Replay the events that a projection holds, and some more, or raise NeedsHistory if that takes the log itself.

    Most events have no effect, and they are not parsed.
    """
    if not _holds_history(meta):
        raise NeedsHistory
    query = """
        SELECT CAST(line AS BLOB), carrier_id FROM events
        WHERE carrier_id != '' OR action IN (SELECT value FROM json_each(?)) ORDER BY seq
    """
    expect(db.execute("SELECT coalesce(max(stop), 0) FROM blocks").fetchone()[0])
    with bulk():
        events = [_as_carried(parse(line), by) for line, by in db.execute(query, [json.dumps([*EFFECTIVE])])]
        events += more
        dialect = dialect_of(events)
        if dialect.anvil != bool(meta["anvil"]):
            raise NeedsHistory
        parents = "SELECT id, nullif(parent_event_id, '') FROM events"
        return replay(events, dialect, Context(other_parents=lambda: dict(db.execute(parents))))


def _holds_history(meta: Mapping[str, Any]) -> bool:
    return not (meta["local"] or meta["untidy"] or meta["compacted"])


def _as_carried(event: Event, carrier_id: str) -> Event:
    """Give an event its carrier back. The id is a hash, and so shows whether that is the very line."""
    if not carrier_id:
        return event
    if (carrier := carrier_for(event)).id != carrier_id:
        raise NeedsHistory
    return event._replace(carrier=carrier)


def _written(source: Source, dialect: Dialect, fill: Callable[[sqlite3.Connection], None]) -> Projection:
    path = projection.path_for(source.folder, dialect)
    draft = path + projection.DRAFT
    system.remove(draft)
    try:
        with closing(sqlite3.connect(system.make_file(draft), isolation_level=None)) as db:
            db.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA page_size = 8192")
            fill(db)
        projection.remove(source.folder, but=path)
        os.replace(draft, path)
    finally:
        system.remove(draft)
    return Projection(sqlite3.connect(path, isolation_level=None), source.log_stamp)


def _in_memory(folder: Folder, log: Log, fold: Fold) -> sqlite3.Connection:
    db = sqlite3.connect(":memory:", isolation_level=None)
    _fill(db, folder, log, fold, system.RACY)
    return db


def _fill(db: sqlite3.Connection, folder: Folder, log: Log, fold: Fold, stamp: str) -> None:
    """Write a whole fold into an empty database."""
    projection_schema.create(db)
    projection_schema.mirror(db, fold.events, 0)
    known_prds.learn(folder.worktree, fold.events)
    _save_undo(db, fold, 0)
    untidy = _is_untidy(log, fold.state.dialect)
    found = snapshots.find(fold.events)
    cut = projection_blocks.cut(log.data, [] if untidy or log.torn else log.written, fold.events)
    last_part = fold.events.index(found[-1].parts[-1]) + 1 if found else 0
    _save_blocks(db, [block if block.seq >= last_part else block._replace(seq=0) for block in cut])
    meta = _meta(fold.state.dialect, untidy, compacted=bool(found), archived=bool(found) and not fold.resumed)
    _finish(db, folder, fold.state, _in_order_of_creation(folder, fold), meta, stamp)


def _dialect_at_start(source: Source) -> Dialect:
    source.file.seek(0)
    return dialect_for(Log(source.file.read(projection_blocks.BLOCK_BYTES) + source.file.readline()))


def _fill_in_pieces(db: sqlite3.Connection, source: Source, report: Progress) -> None:
    """Do as `_fill` does with one piece of the log in memory at a time, or raise NeedsHistory if the log is unusual.

    If a piece changes an outcome of an earlier one, the rest is only stored, and one replay follows.
    """
    folder, file, size = source.folder, source.file, source.file.seek(0, os.SEEK_END)
    dialect = _dialect_at_start(source)
    state: State | None = None
    last, offset, seq = None, file.seek(0), 0
    projection_schema.create(db)
    for data in projection_blocks.pieces(file, PIECE_BYTES):
        report("replaying", offset / size)
        log = _tidy(Log.following(last, data) if last else Log(data), dialect)
        if log.local or not (events := log.events) or any(event.action == snapshots.ACTION for event in events):
            raise NeedsHistory
        if dialect_of(events).anvil and not dialect.anvil:
            raise NeedsHistory
        projection_schema.mirror(db, events, seq)
        known_prds.learn(folder.worktree, events)
        _save_blocks(db, projection_blocks.cut(data, log.written, events, offset, seq))
        try:
            if state or not last:
                _save_undo(db, fold := resume(state, events) if state else replay(events, dialect), seq)
                state = fold.state
                state.journal.clear()
        except NeedsHistory:
            state = None
        last, offset, seq = events[-1], offset + len(data), seq + len(events)
    meta = _meta(dialect)
    if not state:
        _save_undo(db, fold := refolded(db, meta), 0)
        state = fold.state
    _finish(db, folder, state, _hash_suffixed(state), meta, source.stamp)


def _meta(dialect: Dialect, untidy: bool = False, compacted: bool = False, archived: bool = False) -> dict[str, Any]:
    facts = {"untidy": untidy, "compacted": compacted, "archived": archived}
    return {"version": projection_schema.VERSION, "anvil": dialect.anvil, "local": dialect.local, **facts}


def _finish(
    db: sqlite3.Connection, folder: Folder, state: State, ids: list[str], meta: dict[str, Any], stamp: str
) -> None:
    """Write the state, an alias for each of some ids, and what the database was built from."""
    for table in state.tables.values():
        projection_schema.save(db, table, table)
    inputs, mapping = _inputs(folder, meta["archived"], stamp), aliases.id_mapping(folder)
    named = aliases.assign(folder, ids, [*state.tasks, *state.features, *state.claims], mapping)
    db.executemany("INSERT OR IGNORE INTO aliases VALUES (?, ?)", sorted(named.items()))
    db.executemany("INSERT INTO id_mapping VALUES (?, ?)", sorted(mapping.items()))
    _note(db, meta | {"stamp": stamp, "aliases": aliases.mark(folder), **inputs})
    db.commit()
    db.executescript(f"BEGIN; {projection_schema.INDEXES} COMMIT")


def _catch_up(db: sqlite3.Connection, source: Source) -> bool:
    """Bring the projection up to the log's content, and give it a stamp. Return False if that takes a rebuild."""
    folder, file, _, stamp, unchanged = source
    meta = dict(db.execute("SELECT key, value FROM meta"))
    if meta.get("version") != projection_schema.VERSION or not aliases.still_hold(folder, meta["aliases"]):
        return False
    news = {"stamp": stamp}
    if meta["inputs_stamp"] != system.stamp(projection.other_inputs(folder, meta["archived"])):
        news |= _inputs(folder, meta["archived"], stamp)
        if news["inputs"] != meta["inputs"]:
            return False
    known = _blocks(db, unchanged)
    intact = len(known) if unchanged else projection_blocks.intact(file, known)
    if not unchanged and intact == len(known) and not file.read(1):
        if stamp != system.RACY:
            with suppress(sqlite3.OperationalError):  # the stamp only saves time, so it is not worth a wait
                db.execute("PRAGMA busy_timeout = 0")
                _note(db, news)
        return True
    restart = projection_blocks.restart_point(known[:intact])
    if restart is None or file.seek(0, os.SEEK_END) - restart.stop > _LONGEST_TAIL_BYTES:
        return False
    file.seek(restart.stop)
    db.execute("BEGIN IMMEDIATE")
    with suppress(NeedsHistory, sqlite3.IntegrityError), db:
        _replace_tail(db, source, meta, restart, file.read())
        _note(db, news | {"aliases": aliases.mark(folder)})
        return True
    return False


def _blocks(db: sqlite3.Connection, unchanged: int) -> list[Block]:
    """Return the blocks to check, or else the last two that a writer has vouched for."""
    if not unchanged:
        return sorted(map(Block._make, db.execute("SELECT * FROM blocks")))
    query = "SELECT * FROM blocks WHERE seq AND stop <= ? ORDER BY stop DESC LIMIT 2"
    return sorted(map(Block._make, db.execute(query, [unchanged])))


def _note(db: sqlite3.Connection, news: dict[str, str]) -> None:
    pairs = ", ".join("(?, ?)" for _ in news)
    db.execute(f"REPLACE INTO meta VALUES {pairs}", [text for pair in news.items() for text in pair])


def _inputs(folder: Folder, archived: bool, log_stamp: str) -> dict[str, str]:
    """Describe what the projection is built from besides the log. Without a stamp for the log, it gets none either."""
    paths = projection.other_inputs(folder, archived)
    stamp = system.stamp(paths, before=system.file_clock(folder.path)) if log_stamp != system.RACY else system.RACY
    digests = (hashlib.sha256(system.contents(path)).hexdigest() for path in paths)
    return {"inputs_stamp": stamp, "inputs": " ".join(digests)}


def stored_event(line: str, parent: str, lamport: int | None) -> Event:
    """Rebuild an event from the mirror, which also knows the clock of a local-mode line."""
    event = parse(line.encode())
    return event._replace(lamport=lamport or event.lamport, parent=parent or None)


def _replace_tail(db: sqlite3.Connection, source: Source, meta: dict[str, Any], restart: Block, data: bytes) -> None:
    folder, dialect = source.folder, projection_schema.dialect_in(meta)
    query = "SELECT line, parent_event_id, lamport, carrier_id FROM events WHERE seq >= ? ORDER BY seq"
    last, *old = db.execute(query, [restart.seq]).fetchall()
    log = _tidy(Log.following(stored_event(*last[:3]), data, dialect.local), dialect)
    events, same = log.events, 0
    for (line, _, _, carrier_id), event in zip(old, events, strict=False):
        if line.encode() != event.line or carrier_id != (event.carrier.id if event.carrier else ""):
            break
        same += 1
    undone, added, seq = [stored_event(*row[:3]) for row in old[same:]], events[same:], restart.seq + same
    if any(event.action == snapshots.ACTION for event in undone + added):
        raise NeedsHistory

    db.execute("DELETE FROM events WHERE seq > ?", [seq])
    projection_schema.mirror(db, added, seq)
    known_prds.learn(folder.worktree, added)
    db.execute("DELETE FROM blocks WHERE stop > ?", [restart.stop])
    _save_blocks(db, projection_blocks.cut(data, log.written, events, restart.stop, restart.seq))
    try:
        fold, seq = _resumed(db, meta, seq, added, undone)
    except NeedsHistory:
        if source.unchanged:  # a writer leaves the replay to the next reader, as verdicts usually follow
            raise
        fold, seq = refolded(db, meta), 0
        for name in fold.state.tables:
            db.execute(f"DELETE FROM {name}")
    state = fold.state
    for table in state.tables.values():
        projection_schema.save(db, table, {key for changed, key, _ in state.journal if changed is table})
    _save_undo(db, fold, seq)
    nameless = [
        i for i in _hash_suffixed(state) if not db.execute("SELECT 1 FROM aliases WHERE id = ?", [i]).fetchone()
    ]
    if nameless:
        named = aliases.assign_new(folder, nameless)
        db.executemany("INSERT INTO aliases VALUES (?, ?)", [(entity_id, named[entity_id]) for entity_id in nameless])


def _resumed(
    db: sqlite3.Connection, meta: dict[str, Any], seq: int, added: list[Event], undone: list[Event]
) -> tuple[Fold, int]:
    """Fold the events after a place, or else after an earlier one. Return that place too, or raise NeedsHistory."""
    state = projection_schema.stored_state(db, projection_schema.dialect_in(meta))
    _rewind(db, state, seq, len(undone))
    with suppress(NeedsHistory):
        return resume(state, added, undone), seq
    for place, state, events in rewound(db, meta, seq):
        with suppress(NeedsHistory):
            return resume(state, events, undone), place
    raise NeedsHistory


def _tidy(log: Log | None, dialect: Dialect) -> Log:
    """Return a part of a log if it can be folded without the rest, or raise NeedsHistory."""
    if log is None or log.damage or log.torn or _is_untidy(log, dialect):
        raise NeedsHistory
    return log


def _is_untidy(log: Log, dialect: Dialect) -> bool:
    """Tell whether `reconcile` would take lines out or change them, as after a union merge that doubled some."""
    doubled = len(log.written) > len(log.lines) and not log.local
    return log.mended or doubled or has_plain_verdict(dialect, log.lines)


def _rewind(db: sqlite3.Connection, state: State, seq: int, count: int) -> None:
    steps = db.execute("SELECT changes FROM undo WHERE seq > ? ORDER BY seq DESC", [seq]).fetchall()
    if len(steps) != count:
        raise NeedsHistory
    for (changes,) in steps:
        for name, key, before in reversed(marshal.loads(changes)):
            table = state.tables[name]
            table.put(table.record._make(before)) if before else table.remove(key)


def _save_undo(db: sqlite3.Connection, fold: Fold, after_seq: int) -> None:
    """Record how to take back the last events. The fold is of those after a place, or of all that have an effect."""
    journal, marks, count = fold.state.journal, fold.marks, len(fold.events)
    places = {fold.events[index].id: index for index in range(max(0, count - UNDO_DEPTH), count)}
    (oldest,) = db.execute("SELECT coalesce(max(seq), 0) - ? FROM events", [UNDO_DEPTH]).fetchone()
    rows = []
    for seq, event_id in db.execute("SELECT seq, id FROM events WHERE seq > ?", [max(after_seq, oldest)]):
        steps = [] if (index := places.get(event_id)) is None else journal[marks[index] : marks[index + 1]]
        changes = [(table.name, key, before and _plain(before)) for table, key, before in steps]
        rows.append((seq, marshal.dumps(changes, 2)))  # version 2 is the same on every run
    db.execute("DELETE FROM undo WHERE seq > ? OR seq <= ?", [after_seq, oldest])
    db.executemany("INSERT INTO undo VALUES (?, ?)", rows)


def _save_blocks(db: sqlite3.Connection, blocks: list[Block]) -> None:
    db.executemany("INSERT INTO blocks VALUES (?, ?, ?)", blocks)


def _plain(record: tuple[Any, ...]) -> tuple[Any, ...]:
    """Turn a record's enums into strings. marshal refuses the members of an enum."""
    return tuple([str(value) if isinstance(value, str) else value for value in record])


def _in_order_of_creation(folder: Folder, fold: Fold) -> list[str]:
    """List the ids that need an alias. A snapshot does not keep their order, so the archives are asked for it."""
    state = fold.state
    ids = _hash_suffixed(state)
    if fold.resumed:
        known = aliases.assign(folder, [])
        records = {key: state.tasks[key] or state.claims[key] or state.features[key] for key in ids if key not in known}
        made_by = {key: record.event_id for key, record in records.items() if record}
        archived = archives.events(folder) if set(made_by.values()) - fold.by_id.keys() else {}
        events = sorted([*archived.values(), *fold.events], key=clock)
        rank = {event.id: number for number, event in enumerate(events)}
        ids = sorted(made_by, key=lambda key: rank.get(made_by[key], -1))
    return ids


def _hash_suffixed(state: State) -> list[str]:
    """List the loaded ids that need an alias, oldest first."""
    named: tuple[dict[str, Any], ...] = (state.features, state.tasks, state.claims)
    return [key for table in named for key, record in table.items() if record and is_hash_suffixed(key)]
