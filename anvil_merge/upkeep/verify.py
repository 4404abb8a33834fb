"""Checking a project from end to end. It needs no install."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing

from anvil_merge import system
from anvil_merge.anvil.dialect import dialect_of, has_plain_verdict
from anvil_merge.log import carriers
from anvil_merge.log.event import SYSTEM_ACTOR, VERDICT, Event, bulk
from anvil_merge.log.lines import in_clock_order
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.results import Problem
from anvil_merge.state import conflicts, snapshots
from anvil_merge.state.fold import Context
from anvil_merge.state.model import State
from anvil_merge.state.reasons import NeedsHistory, SetAsideKind
from anvil_merge.state.replay import replay
from anvil_merge.storage import archives, projection_schema
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore
from anvil_merge.upkeep.line_checks import RECONCILE, Survey, Surveyed, error, warning
from anvil_merge.upkeep.lost_events import vanished
from anvil_merge.upkeep.verify_signed import faults


def verify(store: LogStore, since: str | None = None, signed: bool = False) -> list[Problem]:
    folder = store.folder
    store.refresh()
    away = store.absent()
    with bulk():
        problems, damaged = _logs(store, {event.id for event in away})
    if away:
        message = f"{len(away):,} acknowledged events, such as {away[0].id}, wait for git to finish or for a stash."
        problems.append(warning(shown(folder.log), f"{message} They count, and will be put back."))
    if isinstance(store, SharedStore) and not damaged:
        gone = (event for event in store.missing_published() if event.actor != SYSTEM_ACTOR)
        problems += [error(event.id, "it was published and is gone. Run `anvil-merge sync`.") for event in gone]
    if signed and not damaged:
        problems += [error(*fault) for fault in faults(store, since)]
    if since:
        for event in vanished(store, since, Log(*map(system.contents, folder.logs()))):
            remedy = f"Run `anvil-merge repair --since {since}`."
            problems.append(error(event.id, f"{event.action} by {event.actor} was committed and is gone. {remedy}"))
    return problems


def _logs(store: LogStore, away: set[str]) -> tuple[list[Problem], bool]:
    """Check the lines and, unless some are damaged, the state that they give. Also return whether any are."""
    folder = store.folder
    survey, stamp = Survey(), system.stamp([folder.log])
    archived = [survey.read(path) for path in folder.archives()]
    live = survey.read(folder.log)
    survey.finish(away, live.lines)
    problems, left_out = survey.problems, survey.parents
    if any(log.damaged for log in [*archived, live]):
        return problems, True
    covered = snapshots.covered(snapshots.find(live.lines))
    if lacking := covered - survey.lamports.keys() if covered else None:
        return [*problems, error(shown(folder.path), archives.complaint(folder, lacking))], False
    del survey  # at a million events its tables are a tenth of the memory that the fold needs
    events = _history(live, archived, covered)
    context = Context(other_parents=lambda: left_out)
    state = replay(events, dialect_of(events, live.local), context).state
    state.journal.clear()
    problems += _unsettled(folder, state, live)
    problems += _snapshots(events, state, context)
    if _projection_differs(store, state, stamp):
        problems.append(
            error(shown(folder.path), "the projection differs from a fresh replay. Run `anvil-merge rebuild`.")
        )
    return problems, False


def _history(live: Surveyed, archived: list[Surveyed], covered: set[str]) -> list[Event]:
    """Return the events of the live log, and those that its snapshots stand for."""
    events = live.lines if live.local else carriers.unwrap(live.lines)
    if not covered:
        return events
    by_id = {event.id: event for log in archived for event in log.lines if event.id in covered}
    return in_clock_order((by_id | {event.id: event for event in events}).values())


def _unsettled(folder: Folder, state: State, live: Surveyed) -> Iterator[Problem]:
    for aside in state.set_aside.all():
        if not conflicts.is_settled(state, aside):
            yield error(aside.id, f"{aside.action} is in an unreconciled conflict. {RECONCILE}")
    for line in state.unsettled.all() if state.dialect.uses_carriers else []:
        yield error(line.id, f"anvil does not see this event as the log's other events say that it should. {RECONCILE}")
    if has_plain_verdict(state.dialect, live.lines):
        yield error(shown(folder.log), f"anvil cannot open a log with a plain {VERDICT} line. {RECONCILE}")
    for aside in state.set_aside.all():
        if aside.kind == SetAsideKind.INVALID:
            yield warning(aside.id, f"{aside.action} has no effect: {aside.reason}.")


def _snapshots(events: list[Event], state: State, context: Context) -> Iterator[Problem]:
    found = snapshots.find(events)
    superseded = snapshots.covered(found)
    for snapshot in found:
        if snapshot.parts[0].id in superseded:
            continue
        covered = [event for event in events if event.id in snapshot.covers]
        adds_nothing = len(events) == len(covered) + len(snapshot.parts)
        if not _holds(snapshot, state if adds_nothing else replay(covered, state.dialect, context).state):
            message = "this snapshot is not the state of the events that it covers."
            yield error(snapshot.parts[0].id, f"{message} Restore the log and archives from git.")


def _holds(snapshot: snapshots.Snapshot, expected: State) -> bool:
    try:
        return snapshot.state().contents() == expected.contents()
    except NeedsHistory:  # one in another format is never used
        return snapshot.whole and snapshot.parts[0].payload.get("format") != snapshots.FORMAT


def _projection_differs(store: LogStore, state: State, log_stamp: str) -> bool:
    """Compare the projection with a state, unless the next command would rebuild it or the log has changed since."""
    if not (view := store.view_if_it_catches_up()):
        return False
    with closing(view):
        if view.log_stamp != log_stamp:
            return False
        try:
            return any(
                sorted(projection_schema.select(view.db, table)) != sorted(table.all())
                for table in state.tables.values()
            )
        except sqlite3.DatabaseError:
            return False
