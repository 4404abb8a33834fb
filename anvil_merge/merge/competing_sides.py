"""Settling a merge whose sides may compete, and finding what it newly sets aside."""

from collections.abc import Callable, Container
from contextlib import suppress
from typing import NamedTuple

from anvil_merge.anvil.dialect import dialect_of, has_plain_verdict
from anvil_merge.log import carriers
from anvil_merge.log.event import SNAPSHOT, Event
from anvil_merge.log.lines import in_clock_order, read
from anvil_merge.merge import relevant_history, shared_prefix
from anvil_merge.merge.reconcile import Reconciled, reconcile, reconcile_after
from anvil_merge.merge.three_way import Division, Merged, Unmergeable
from anvil_merge.state.conflicts import Conflict
from anvil_merge.state.fold import Context
from anvil_merge.state.model import State
from anvil_merge.state.reasons import NeedsHistory
from anvil_merge.state.replay import resume
from anvil_merge.state.snapshot_replay import evaluate
from anvil_merge.state.snapshots import Archives


class Decided(NamedTuple):
    shared: int  # the result is this many bytes of either side, then `lines`
    lines: list[Event]
    conflicts: list[Conflict]


class _AllBut(Container[str]):
    def __init__(self, ids: set[str]) -> None:
        self._ids = ids

    def __contains__(self, event_id: object) -> bool:
        return event_id not in self._ids


def settle(division: Division, merged: Merged, theirs_is_published: bool, archives: Archives) -> Decided:
    """Settle a merge, folding as little of the shared history as will do."""
    sides = {line.id: number for number, side in enumerate(merged.sides) for line in side}
    only_ours, only_theirs = (set(map(carriers.real_id, side)) for side in merged.sides)
    published = _AllBut(only_ours - only_theirs) if theirs_is_published else None
    with suppress(NeedsHistory):
        return _after_the_prefix(division, merged, sides, published, archives)
    with suppress(NeedsHistory):
        return _from_the_start(division, merged, sides, published, archives)
    return Decided(merged.shared, merged.lines, [])  # an archive is out of reach. The hook will reconcile.


def _after_the_prefix(
    division: Division, merged: Merged, sides: dict[str, int], published: Container[str] | None, archives: Archives
) -> Decided:
    """Fold what matters of the shared history once, and go on from there. Raise NeedsHistory if its lines change."""
    if not merged.shared or any(line.action == SNAPSHOT for line in merged.lines):
        raise NeedsHistory
    shared = relevant_history.events_for(division.ours, merged.shared, merged.lines + merged.removed)
    division.require_sound()
    context = Context(sides, lambda: shared_prefix.parents_of(division.ours, merged.shared))
    state = evaluate(carriers.unwrap(shared), dialect_of(shared), archives, context).state
    if has_plain_verdict(state.dialect, shared):
        raise NeedsHistory
    mark = len(state.journal)
    result = reconcile_after(state, merged.lines, context, published)

    def state_of(side: list[Event]) -> State:
        state.undo(mark)
        return resume(state, carriers.unwrap(side)).state

    whole = result._replace(lines=shared + result.lines)  # a report names the winner, which may be a shared event
    return Decided(merged.shared, result.lines, _newly_set_aside(whole, merged, state_of))


def _from_the_start(
    division: Division, merged: Merged, sides: dict[str, int], published: Container[str] | None, archives: Archives
) -> Decided:
    division.require_sound()
    shared = read(division.ours[: merged.shared])
    if shared.damage or shared.torn:
        raise Unmergeable
    result = reconcile(shared.events + merged.lines, archives, Context(sides), published)

    def state_of(side: list[Event]) -> State:
        return evaluate(carriers.unwrap(shared.events + side), result.state.dialect, archives).state

    return Decided(0, result.lines, _newly_set_aside(result, merged, state_of))


def _newly_set_aside(result: Reconciled, merged: Merged, state_of: Callable[[list[Event]], State]) -> list[Conflict]:
    """Return the conflicts that this merge causes.

    What a side had set aside already is left out, or each later merge would report it again.
    """
    conflicts = result.conflicts(also={carriers.real_id(line) for side in merged.sides for line in side})
    claims_settled = {
        found["claim_id"] for found in conflicts if found["event_id"] in result.settled and found["winner"]
    }
    doubtful = {found["event_id"] for found in conflicts if found["claim_id"] not in claims_settled}
    if doubtful := doubtful - result.settled:
        one_sided = {line.id for side in merged.sides for line in side}
        on_both = [line for line in merged.lines if line.id not in one_sided]
        states = (state_of(in_clock_order(on_both + side)) for side in merged.sides)
        old = {event_id for state in states for event_id in doubtful if state.set_aside[event_id]}
        return [found for found in conflicts if found["event_id"] not in old]
    return conflicts
