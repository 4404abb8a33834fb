"""What snapshots and verdicts say about which lines stay in the live log, beyond the plain three-way rule."""

from contextlib import suppress
from typing import NamedTuple

from anvil_merge.log import carriers
from anvil_merge.log.event import SNAPSHOT, SYSTEM_ACTOR, Event, is_derived
from anvil_merge.log.lines import in_clock_order
from anvil_merge.merge.three_way import Merged
from anvil_merge.state import snapshots
from anvil_merge.state.reasons import NeedsHistory
from anvil_merge.state.snapshots import Archives


class Honoured(NamedTuple):
    merged: Merged
    revived: int  # events that one side removed, but that the other's snapshot holds


def honour(merged: Merged, archives: Archives) -> Honoured:
    """Take archived events out of a merged log, and put back the events and verdicts that must stay."""
    removed_ids = {line.id for line in merged.removed}
    by_ours, by_theirs = (_covered([line for line in side if line.id not in removed_ids]) for side in merged.sides)
    lines, revived = merged.lines, len(merged.in_base_alone & (by_ours ^ by_theirs))
    if by_ours or by_theirs:
        lines = _without_archived(merged, by_ours, by_theirs)
        if unarchived := _unarchived(merged, lines):
            revived += len(unarchived)
            with suppress(NeedsHistory):
                lines = in_clock_order([*lines, *archives(unarchived)])
    verdicts = _verdicts_to_keep(
        [line for line in merged.removed if line.id not in by_ours and line.id not in by_theirs]
    )
    if verdicts:
        lines = in_clock_order([*lines, *verdicts.values()])
    removed = [line for line in merged.removed if line.id not in verdicts and not is_derived(line)]
    return Honoured(merged._replace(lines=lines, removed=removed), revived)


def _covered(lines: list[Event]) -> set[str]:
    return snapshots.covered(snapshots.find(lines))


def _without_archived(merged: Merged, by_ours: set[str], by_theirs: set[str]) -> list[Event]:
    """Return the merged lines, less those that the other side has archived since the base.

    One that the base had archived already is live because its side reverted that compaction, and so took it out of an
    archive. git may take that side's archive without asking us, so the event stays live.
    """
    ours, theirs = ({line.id for line in side} for side in merged.sides)
    archived = ((ours & by_theirs) | (theirs & by_ours)) - _covered(merged.base)
    return [line for line in merged.lines if line.id not in archived]


def _unarchived(merged: Merged, lines: list[Event]) -> set[str]:
    """Return the events that one side took out of its archives and then reverted, and that a snapshot still covers."""
    one_sided = {line.id for side in merged.sides for line in side}
    on_both = [line for line in merged.lines if line.id not in one_sided]
    ours, theirs = (_covered(on_both + side) for side in merged.sides)
    return (_covered(merged.base) & _covered(lines)) - (ours & theirs) - {line.id for line in lines}


def _verdicts_to_keep(gone: list[Event]) -> dict[str, Event]:
    """Return the verdicts that stay although one side removed them.

    They stay unless that side also removed work, as a revert does. In a criss-cross merge the base is the driver's own
    work, and may have a verdict that the side never had.
    """
    events = [carriers.unwrapped(line) for line in gone]
    if not all(event.actor == SYSTEM_ACTOR and event.action != SNAPSHOT for event in events):
        return {}
    return {line.id: line for line in gone if not is_derived(line)}
