"""Making a damaged log whole again. All that is left out stays in a backup."""

from collections import Counter
from functools import partial
from typing import NamedTuple

from anvil_merge.anvil import strays
from anvil_merge.anvil.dialect import dialect_of
from anvil_merge.log import files, modes
from anvil_merge.log.event import Event, clock, encode, exact, parse, same_content
from anvil_merge.log.ids import hash_id, is_sequence_id, reissue, sequence_id
from anvil_merge.log.lines import UTF16_MARKS, is_marker, join, read, salvage, split
from anvil_merge.log.rewrite import Rewriter
from anvil_merge.merge import canonical
from anvil_merge.merge.inventory import Inventory
from anvil_merge.merge.reconcile import reconcile, sides_of_union_merges
from anvil_merge.state import snapshots
from anvil_merge.state.conflicts import Conflict
from anvil_merge.state.fields import loose
from anvil_merge.store import archives, buffer, unmigrated
from anvil_merge.store.layout import Folder, shown
from anvil_merge.upkeep.conversion import CREATIONS, convert
from anvil_merge.upkeep.verify import vanished


class Repaired(NamedTuple):
    path: str
    backup: str
    done: dict[str, int]  # how often each thing was done
    conflicts: list[Conflict]


def repair(folder: Folder, since: str | None = None, dry_run: bool = False) -> list[Repaired]:
    """Repair the archives, then the live log. Return an entry for each file that needed it."""
    results = []
    with files.locked(folder.log):
        texts = {path: files.contents(path) for path in [*folder.archives(), folder.log]}
        lost = vanished(folder, since, Inventory(texts.values())) if since else []
        archived: dict[str, Event] = {}
        for path, data in texts.items():
            done: Counter[str] = Counter()
            events, conflicts = _recover(data, done), []
            if path == folder.log:
                done["vanished events restored"] = len(lost)
                events += lost
            log = canonical.load(join(_with_distinct_ids(events, [*archived.values()], done)), shown(path))
            lines = log.lines
            if path != folder.log:
                archived |= {line.id: line for line in lines}
            elif not log.local:
                covered = snapshots.covered(snapshots.find(lines)) & archived.keys()
                lines = [line for line in lines if line.id not in covered]
                reconciled = reconcile(lines, partial(archives.pick, folder, archived), sides_of_union_merges(events))
                lines, conflicts = reconciled.lines, reconciled.conflicts()
                done["conflicts settled"] = len(reconciled.settled)
            if (text := join(lines)) != data:
                results.append((Repaired(path, "", dict(+done) or {"files put in canonical form": 1}, conflicts), text))
        for index, (result, text) in enumerate([] if dry_run else results):
            results[index] = result._replace(backup=buffer.back_up(folder, texts[result.path])), text
            unmigrated.replace_log(folder, text) if result.path == folder.log else files.replace(result.path, text)
    return [result for result, _ in results]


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
    local = modes.is_local(events)
    events = events if local else strays.adopt_strays(events)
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
    settled = [event for one in {event.id: None for event in chained} for event in _one_content(variants[one], done)]
    late = convert(modes.unmigrated(distinct), [*archived, *settled])[0]  # from a branch that missed the migration
    done["events given a new id"] += len(late)
    return settled + late


def _one_content(variants: list[Event], done: Counter[str]) -> list[Event]:
    """The content that an id is the hash of keeps it. Any other gets its own id, unless only its lamport differs."""
    if len(variants) == 1:
        return variants
    true_ids = {event.line: hash_id(exact(event.line)) for event in variants}
    keeper, *others = sorted(variants, key=lambda event: (true_ids[event.line] != event.id, clock(event), event.line))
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
