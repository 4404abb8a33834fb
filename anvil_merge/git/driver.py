"""The merge driver: a pure function of three files, whose result replaces the second."""

from typing import NamedTuple

from anvil_merge.log import canonical, carriers, files, merge, prefix
from anvil_merge.log.event import Event, Unreadable
from anvil_merge.log.lines import Damage, in_clock_order, join, read
from anvil_merge.log.prefix import Buffer
from anvil_merge.state import footprint, snapshots
from anvil_merge.state.conflicts import Conflict, explain
from anvil_merge.state.context import Context, NeedsHistory
from anvil_merge.state.dialect import VERDICT
from anvil_merge.state.history import evaluate, no_archives
from anvil_merge.state.reconcile import Reconciled, reconcile, reconcile_after


class Outcome(NamedTuple):
    shared: int  # the result is this many bytes of our side, then `rest`
    rest: bytes
    damage: Damage | None = None  # set if the merge is a conflict
    removed: int = 0
    torn: int = 0
    conflicts: list[Conflict] = []  # noqa: RUF012


def merge_files(base_path: str, ours_path: str, theirs_path: str, archive: bool) -> Outcome:
    base, ours, theirs = map(files.mapped, (base_path, ours_path, theirs_path))
    outcome = merge_logs(base, ours, theirs, archive)
    files.replace(ours_path, memoryview(ours)[: outcome.shared], outcome.rest, durable=False)
    return outcome


def merge_logs(base: Buffer, ours: Buffer, theirs: Buffer, archive: bool = False) -> Outcome:
    try:
        merged = merge.merge(base, ours, theirs)
        if archive or merged.local:
            return Outcome(merged.shared, join(merged.lines), None, len(merged.removed), merged.torn)
        merged = _with_final_verdicts(merged)
        outcome = Outcome(merged.shared, b"", None, len(merged.removed), merged.torn)
        lines = _without_archived(merged)
        if not merged.removed and footprint.independent(
            *merged.sides, lambda: prefix.lines_with(ours, merged.shared, b'"conflict_groups"', b":[]")
        ):
            return outcome._replace(rest=join(lines))
        return _settle(outcome, ours, lines, merged.sides)
    except (merge.Unmergeable, Unreadable):
        text = merge.both_sides(ours, theirs)
        return Outcome(0, text, _first_cause(text))


def _with_final_verdicts(merged: merge.Merged) -> merge.Merged:
    """Keep a verdict that the base has and one side lacks, unless that side also removed work, as a revert does.

    In a criss-cross merge the base is itself the driver's work, and may hold a verdict that the side never had.
    """
    covered = snapshots.covered(snapshots.find(merged.lines)) if merged.removed else set()
    gone = [event for event in merged.removed if event.id not in covered]
    if not gone or any(event.actor != carriers.ACTOR or event.action == snapshots.ACTION for event in gone):
        return merged
    verdicts = [event for event in gone if (carriers.cargo(event) or event).action == VERDICT]
    removed = [event for event in merged.removed if event not in verdicts]
    return merged._replace(lines=in_clock_order(merged.lines + verdicts), removed=removed)


def _without_archived(merged: merge.Merged) -> list[Event]:
    """Drop what one side still has in its live log and the other has compacted away."""
    ours, theirs = merged.sides
    archived: set[str] = set()
    for side, other in ((ours, theirs), (theirs, ours)):
        if covered := snapshots.covered(snapshots.find(other)):
            archived.update(event.id for event in side if event.id in covered)
    return [event for event in merged.lines if event.id not in archived]


def _settle(outcome: Outcome, ours: Buffer, rest: list[Event], sides: tuple[list[Event], list[Event]]) -> Outcome:
    side_of = {event.id: number for number, side in enumerate(sides) for event in side}
    try:
        result = _reconcile_the_rest(ours, outcome.shared, rest, side_of)
    except NeedsHistory:
        shared = read(ours[: outcome.shared])
        if shared.damage or shared.torn:
            raise merge.Unmergeable from None
        try:
            result = reconcile(shared.events + rest, no_archives, Context(side_of))
        except NeedsHistory:  # the hook can read the archives, and will reconcile
            return outcome._replace(rest=join(rest))
        outcome = outcome._replace(shared=0)
    news = result.settled | {(carriers.cargo(event) or event).id for side in sides for event in side}
    found = explain(result.state, (setback for setback in result.state.suppressed.all() if setback.id in news))
    return outcome._replace(rest=join(result.lines), conflicts=found)


def _reconcile_the_rest(ours: Buffer, size: int, rest: list[Event], side_of: dict[str, int]) -> Reconciled:
    """Fold the shared history once, and parse only those of its lines that can have an effect."""
    shared = prefix.events_of(ours, size, footprint.EFFECTIVE)
    if not shared or any(event.action == snapshots.ACTION for event in rest):
        raise NeedsHistory
    context = Context(side_of, lambda: prefix.parents_of(ours, size))
    fold = evaluate(carriers.unwrap(shared), False, no_archives, context)
    if fold.state.dialect.has_plain_verdict(shared):
        raise NeedsHistory
    return reconcile_after(fold.state, rest, context)


def _first_cause(text: bytes) -> Damage:
    damage = canonical.inspect(text).damage
    return next((found for found in damage if found.line not in merge.MARKERS), damage[0])
