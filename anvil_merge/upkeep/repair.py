"""Making a damaged log whole again. All that is left out stays in a backup."""

from collections import Counter, defaultdict
from functools import partial
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.anvil.dialect import dialect_of
from anvil_merge.log import local_mode
from anvil_merge.log.event import Event, clock, encode, exact, parse, same_content
from anvil_merge.log.id_rewrite import Rewriter
from anvil_merge.log.ids import hash_id, is_sequence_id, reissue, sequence_id
from anvil_merge.log.lines import UTF16_MARKS, is_marker, join, read, salvage, split
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.merge.reconcile import reconcile, sides_of_union_merges
from anvil_merge.state import snapshots
from anvil_merge.state.conflicts import Conflict
from anvil_merge.state.fields import loose
from anvil_merge.storage import archives, evidence_buffer, store_lookup
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.store import LogStore
from anvil_merge.upkeep import lost_events, snapshot_stubs
from anvil_merge.upkeep.id_conversion import CREATIONS, convert


class Repaired(NamedTuple):
    path: str
    backup: str
    done: dict[str, int]  # how often each thing was done
    conflicts: list[Conflict]


class _Mended(NamedTuple):
    text: bytes
    done: Counter[str]
    conflicts: list[Conflict]


def repair_above(start: str, since: str | None = None, dry_run: bool = False) -> list[Repaired]:
    """Repair the project that holds a path, also if all that is left of it is its pending events."""
    if not Folder.find(start) and (revived := lost_events.revive(start, dry_run)):
        folder, events = revived
        return [Repaired(folder.log, "", {"pending events restored": events}, [])]
    return repair(store_lookup.open_store(start), since, dry_run)


def repair(store: LogStore, since: str | None = None, dry_run: bool = False) -> list[Repaired]:
    """Repair the archives and the live log. Return an entry for each file that needed it."""
    folder = store.folder
    with store.locked() as live:
        texts = {path: system.contents(path) for path in folder.archives()} | {folder.log: live.read()}
        mended = {path: one for path, one in _mend(store, texts, since).items() if one.text != texts.get(path)}
        backups = {}
        if mended and not dry_run:
            backups = {path: evidence_buffer.back_up(folder, texts[path]) for path in mended if path in texts}
            new = {path: one.text for path, one in mended.items()}
            store.replace(Log(texts[folder.log]), new.pop(folder.log, texts[folder.log]), new)
    if not dry_run:
        store.reporter.mark_shown(conflict for one in mended.values() for conflict in one.conflicts)
        store.refresh()
    return [
        Repaired(path, backups.get(path, ""), dict(+done) or {"files put in canonical form": 1}, conflicts)
        for path, (_, done, conflicts) in mended.items()
    ]


def _mend(store: LogStore, texts: dict[str, bytes], since: str | None) -> dict[str, _Mended]:
    folder = store.folder
    done: dict[str, Counter[str]] = defaultdict(Counter)
    written = {path: _recover(data, done[path]) for path, data in texts.items()}
    live = written.pop(folder.log)
    held = {event.id for events in [live, *written.values()] for event in events}
    if found := lost_events.once_archived(store, snapshots.covered(snapshots.find(live)) - held):
        path = lost_events.todays_archive(folder)
        written[path] = written.get(path, []) + found
        done[path]["archived events restored"] = len(found)
    lost = lost_events.vanished(store, since, Log(*texts.values(), join(found))) if since else []
    done[folder.log]["vanished events restored"] = len(lost)
    live += lost

    mended: dict[str, _Mended] = {}
    archived: dict[str, Event] = {}
    for path, events in written.items():
        lines = _canonical(path, events, archived, done[path]).lines
        archived |= {line.id: line for line in lines}
        mended[path] = _Mended(join(lines), done[path], [])
    log = _canonical(folder.log, live, archived, done[folder.log])
    if log.local:
        return mended | {folder.log: _Mended(join(log.lines), done[folder.log], [])}
    covered = snapshots.covered(snapshots.find(log.lines)) & archived.keys()
    lines = [line for line in log.lines if line.id not in covered]
    reconciled = reconcile(lines, partial(archives.pick, folder, archived), sides_of_union_merges(live))
    done[folder.log]["conflicts settled"] = len(reconciled.settled)
    return mended | {folder.log: _Mended(join(reconciled.lines), done[folder.log], reconciled.conflicts())}


def _canonical(path: str, events: list[Event], archived: dict[str, Event], done: Counter[str]) -> Log:
    return Log.load(join(_with_distinct_ids(events, [*archived.values()], done)), shown(path))


def _recover(data: bytes, done: Counter[str]) -> list[Event]:
    """Return every whole event in a file, in the file's order."""
    if data.startswith(UTF16_MARKS):
        data = data.decode("utf-16", errors="replace").encode()
    events = []
    for line in filter(None, split(data)):
        if is_marker(line):
            done["conflict markers removed"] += 1
        elif found := read(line).events:
            events += found
        elif found := list(salvage(line)):
            done["glued events recovered"] += len(found)
            events += found
        else:
            done["unreadable lines left out"] += 1
    return events


def _with_distinct_ids(events: list[Event], archived: list[Event], done: Counter[str]) -> list[Event]:
    local = local_mode.is_local(events)
    events = events if local else local_mode.adopt_strays(events)
    whole = {event.id for event in events if not snapshot_stubs.is_stub(event)}
    events = [event for event in events if event.id not in whole or not snapshot_stubs.is_stub(event)]
    variants: dict[str, list[Event]] = {}
    distinct = []
    for event in events:
        known = variants.setdefault(event.id, [])
        if any(same_content(event, other) for other in known):
            done["duplicates removed"] += 1
        else:
            known.append(event)
            distinct.append(event)
    if local:
        return _renumbered(distinct, done)
    chained = [event for event in distinct if event.lamport or not is_sequence_id(event.id)]
    lamports = {event.id: event.lamport for event in [*archived, *chained]}
    ids = dict.fromkeys(event.id for event in chained)
    settled = [event for one in ids for event in _one_content(variants[one], lamports, done)]
    late = convert(local_mode.unmigrated(distinct), [*archived, *settled])[0]  # from a branch that missed the migration
    done["events given a new id"] += len(late)
    return settled + late


def _one_content(variants: list[Event], lamports: dict[str, int], done: Counter[str]) -> list[Event]:
    """Give each variant of an event an id of its own.

    The content that an id is the hash of keeps it. Any other gets its own id, unless only its lamport differs.
    """
    if len(variants) == 1:
        return variants
    true_ids = {event.line: hash_id(exact(event.line)) for event in variants}

    def rank(event: Event) -> tuple[object, ...]:
        sorts_before_parent = event.lamport <= lamports.get(event.parent or "", 0)
        return true_ids[event.line] != event.id, sorts_before_parent, clock(event), event.line

    keeper, *others = sorted(variants, key=rank)
    result = {true_ids[keeper.line]: keeper}
    for event in others:
        done["duplicates removed" if true_ids[event.line] in result else "events given a new id"] += 1
        result.setdefault(true_ids[event.line], reissue(event, event.parent, event.lamport or None))
    return list(result.values())


def _renumbered(events: list[Event], done: Counter[str]) -> list[Event]:
    """Number a local-mode log's colliding events on from the others. In our logs, the entities that they make too."""
    rewriter, own = Rewriter(), not dialect_of(events, True).anvil
    taken = {loose(event.payload, CREATIONS[event.action][1]) for event in events if event.action in CREATIONS}
    made: set[str] = set()
    result: list[Event] = []
    for event in events:
        letter, key = CREATIONS.get(event.action, ("", ""))
        name, last = loose(event.payload, key), int(result[-1].id[1:]) if result else 0
        if result and int(event.id[1:]) <= last:
            rewriter.renames[event.id] = sequence_id(last + 1)
            done["events given a new id"] += 1
            if own and name and name in made:
                rewriter.renames[name] = next(
                    new for n in range(1, len(taken) + 2) if (new := f"{letter}{n:03d}") not in taken
                )
                taken.add(rewriter.renames[name])
            event = parse(encode(rewriter.fields(event)))
        made.add(name)
        result.append(event)
    return result
