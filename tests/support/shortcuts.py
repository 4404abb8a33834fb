"""A merge that also holds each shortcut against the long way, for tests of a single rule."""

from collections import Counter
from contextlib import suppress

from anvil_merge.anvil.dialect import dialect_for
from anvil_merge.log.lines import join
from anvil_merge.log.log import Log
from anvil_merge.merge.reconcile import reconcile
from anvil_merge.state.dialect import Dialect
from anvil_merge.state.fold import Context
from anvil_merge.state.reasons import NeedsHistory
from anvil_merge.state.replay import replay, resume
from anvil_merge.state.snapshots import no_archives

from support import events


def merged(base, ours, theirs):
    """Merge two branches that only add to a base."""
    log = events.merged(base, ours, theirs)
    assert log == events.merged(base, theirs, ours)
    added = (side.events[len(base.events) :] for side in (ours, theirs))
    sides = {event.id: number for number, side in enumerate(added) for event in side}
    union = Log.load(ours.data + theirs.data, "union").lines
    assert log == join(reconcile(union, no_archives, Context(sides)).lines)
    check_resuming(log)
    return log


def check_resuming(data):
    """Wherever a fold stops, going on from there gives the state of a replay, or says that it cannot."""
    log = Log.load(data, "log")
    whole = replay(log.events, dialect_for(log)).state.contents()
    for cut in range(1, len(log.events)):
        state = replay(log.events[:cut], dialect_for(log)).state
        with suppress(NeedsHistory):
            assert resume(state, log.events[cut:]).state.contents() == whole, f"resumed before event {cut}"


def resumed_at(log, cuts, seed):
    """Resume the fold at each cut. Assert that it gives the replay's state or asks for history, and count which."""
    expected, seen = replay(log, Dialect()).state.contents(), Counter()
    for cut in cuts:
        try:
            state = resume(replay(log[:cut], Dialect()).state, log[cut:]).state
        except NeedsHistory:
            seen["asked"] += 1
        else:
            seen["resumed"] += 1
            assert state.contents() == expected, (seed, cut)
    return seen
