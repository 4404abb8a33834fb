"""Replay of a live log that may start from a snapshot."""

from contextlib import suppress

from anvil_merge.errors import Refusal
from anvil_merge.log.event import Event
from anvil_merge.log.lines import in_clock_order
from anvil_merge.state import snapshots
from anvil_merge.state.dialect import Dialect
from anvil_merge.state.fold import ALONE, Context, Fold
from anvil_merge.state.reasons import NeedsHistory
from anvil_merge.state.replay import replay, resume
from anvil_merge.state.snapshots import Archives


def evaluate(live: list[Event], dialect: Dialect, archives: Archives, context: Context = ALONE) -> Fold:
    """Fold a live log. Read the archives only where its snapshot cannot replace them."""
    found = snapshots.find(live)
    if not found:
        return replay(live, dialect, context)
    with suppress(NeedsHistory):
        return _from_snapshot(live, found, context, snapshots.OLDEST_USABLE)
    try:
        return in_full(live, dialect, archives)
    except Refusal:
        with suppress(NeedsHistory):  # with its archives gone, a snapshot under older rules is all that there is
            return _from_snapshot(live, found, context, oldest_format=1)
        raise


def _from_snapshot(live: list[Event], found: list[snapshots.Snapshot], context: Context, oldest_format: int) -> Fold:
    covered = snapshots.covered(found)
    uncovered = [event for event in live if event.id not in covered]
    latest = [snapshot for snapshot in found if snapshot.parts[0].id not in covered]
    if len(latest) != 1 or uncovered[0].lamport < latest[0].parts[0].lamport:
        raise NeedsHistory
    return resume(latest[0].state(oldest_format), uncovered, context=context)


def in_full(live: list[Event], dialect: Dialect, archives: Archives) -> Fold:
    """Fold every event ever written, and use no snapshot."""
    if missing := snapshots.covered(snapshots.find(live)) - {event.id for event in live}:
        live = in_clock_order([*live, *archives(missing)])
    return replay(live, dialect)
