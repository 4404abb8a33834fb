"""The merge driver: the three-way merge, then reconciliation. A pure function of three logs."""

from collections.abc import Iterator
from typing import NamedTuple

from anvil_merge.anvil import carriers
from anvil_merge.anvil.dialect import dialect_of, has_plain_verdict
from anvil_merge.log.event import Event, Unreadable
from anvil_merge.log.lines import Damage, in_clock_order, join, read
from anvil_merge.merge import canonical, footprint, prefix, three_way
from anvil_merge.merge.prefix import Buffer
from anvil_merge.merge.reconcile import Reconciled, reconcile, reconcile_after
from anvil_merge.state import snapshots
from anvil_merge.state.conflicts import Conflict
from anvil_merge.state.context import Context, NeedsHistory
from anvil_merge.state.fields import SYSTEM_ACTOR, VERDICT
from anvil_merge.state.history import evaluate, no_archives


class Outcome(NamedTuple):
    shared: int  # the result is this many bytes of our side, then `rest`
    rest: bytes
    damage: Damage | None = None  # set if the merge is a conflict
    removed: int = 0
    torn: int = 0
    revived: int = 0  # events that one side removed, but that the other's snapshot holds
    conflicts: list[Conflict] = []  # noqa: RUF012


def merge_logs(base: Buffer, ours: Buffer, theirs: Buffer, archive: bool = False) -> Outcome:
    try:
        merged = three_way.merge(base, ours, theirs)
        if archive or merged.local:
            return Outcome(merged.shared, join(merged.lines), None, len(merged.removed), merged.torn)
        merged, revived = _with_derived_events_honoured(merged)
        outcome = Outcome(merged.shared, b"", None, len(merged.removed), merged.torn, revived)
        simple = not merged.removed and not merged.forked
        if simple and footprint.independent(*merged.sides, _grouping_events(ours, merged.shared)):
            return outcome._replace(rest=join(merged.lines))
        return _reconciled(outcome, ours, merged)
    except (three_way.Unmergeable, Unreadable):
        text = three_way.both_sides(ours, theirs)
        damage = canonical.inspect(text).damage
        return Outcome(0, text, next((found for found in damage if found.line not in three_way.MARKERS), damage[0]))


def _with_derived_events_honoured(merged: three_way.Merged) -> tuple[three_way.Merged, int]:
    """Apply what snapshots and verdicts say about which lines stay. Also count the events that a snapshot revives.

    An event leaves the live log if a snapshot from the other side covers it, and that snapshot itself stays.

    A verdict that the base has and one side lacks stays, unless that side also removed work, as a revert does. In a
    criss-cross merge the base is the driver's own work, and may hold a verdict that the side never had.
    """
    removed_ids = {event.id for event in merged.removed}
    by_ours, by_theirs = (
        snapshots.covered(snapshots.find([event for event in side if event.id not in removed_ids]))
        for side in merged.sides
    )
    lines = merged.lines
    if by_ours or by_theirs:
        ours, theirs = ({event.id for event in side} for side in merged.sides)
        archived = (ours & by_theirs) | (theirs & by_ours)
        lines = [event for event in lines if event.id not in archived]
    gone = [event for event in merged.removed if event.id not in by_ours and event.id not in by_theirs]
    if gone and all(event.actor == SYSTEM_ACTOR and event.action != snapshots.ACTION for event in gone):
        verdicts = {event.id: event for event in gone if (carriers.cargo(event) or event).action == VERDICT}
        lines = in_clock_order([*lines, *verdicts.values()])
        merged = merged._replace(removed=[event for event in merged.removed if event.id not in verdicts])
    return merged._replace(lines=lines), len(merged.in_base_alone & (by_ours ^ by_theirs))


def _grouping_events(ours: Buffer, size: int) -> Iterator[Event]:
    """Yield the shared events that mention conflict groups, other than to say that a task has none."""
    return prefix.lines_with(ours, size, b'"conflict_groups"', unless_followed_by=b":[]")


def _reconciled(outcome: Outcome, ours: Buffer, merged: three_way.Merged) -> Outcome:
    sides = {event.id: number for number, side in enumerate(merged.sides) for event in side}
    try:
        result = _reconcile_the_rest(ours, merged, sides)
    except NeedsHistory:
        shared = read(ours[: merged.shared])
        if shared.damage or shared.torn:
            raise three_way.Unmergeable from None
        try:
            result = reconcile(shared.events + merged.lines, no_archives, Context(sides))
        except NeedsHistory:  # the hook can read the archives, and will reconcile
            return outcome._replace(rest=join(merged.lines))
        outcome = outcome._replace(shared=0)
    news_to_one_side = {(carriers.cargo(event) or event).id for side in merged.sides for event in side}
    return outcome._replace(rest=join(result.lines), conflicts=result.conflicts(also=news_to_one_side))


def _reconcile_the_rest(ours: Buffer, merged: three_way.Merged, sides: dict[str, int]) -> Reconciled:
    """Fold the shared history once, and parse only those of its lines that can have an effect."""
    shared = prefix.events_of(ours, merged.shared, footprint.EFFECTIVE)
    if not shared or any(event.action == snapshots.ACTION for event in merged.lines):
        raise NeedsHistory
    context = Context(sides, lambda: prefix.parents_of(ours, merged.shared))
    fold = evaluate(carriers.unwrap(shared), dialect_of(shared), no_archives, context)
    if has_plain_verdict(fold.state.dialect, shared):
        raise NeedsHistory
    return reconcile_after(fold.state, merged.lines, context)
