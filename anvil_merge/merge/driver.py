"""The merge driver: the three-way merge, then reconciliation. It is a function of three logs and their archives."""

from contextlib import suppress
from typing import NamedTuple

from anvil_merge.log.event import Unreadable
from anvil_merge.log.lines import Damage, common_size, join
from anvil_merge.log.log import Log
from anvil_merge.merge import three_way
from anvil_merge.merge.shared_prefix import Buffer, Prefix
from anvil_merge.merge.three_way import Division, Merged, Unmergeable, Unsound
from anvil_merge.state.conflicts import Conflict
from anvil_merge.state.snapshots import Archives, no_archives


class Outcome(NamedTuple):
    shared: int  # the result is this many bytes of our side, then `rest`
    rest: bytes
    damage: Damage | None = None  # set if the merge is a conflict
    removed: int = 0
    torn: int = 0
    revived: int = 0  # events that one side removed, but that the other's snapshot holds
    conflicts: list[Conflict] = []  # noqa: RUF012  # what counted on its own side, and no longer does


def merge_logs(
    base: Buffer,
    ours: Buffer,
    theirs: Buffer,
    archive: bool = False,
    published: bool = False,
    archives: Archives = no_archives,
) -> Outcome:
    """Merge two logs that have a base in common.

    `published` says that their side is the published log, whose claims beat those that only ours has.

    An archive is merged by union, as a snapshot on either side may cover any event in it.
    """
    if archive:
        base = b""
    if shared := common_size(ours, theirs, len(ours)):
        division = Division(ours, theirs[shared:], shared)
        if outcome := _if_sound(base, division, archive, published, archives):
            return outcome
    try:
        return _merge(base, Division(ours, theirs[:], 0), archive, published, archives)
    except (Unmergeable, Unreadable):
        return _conflict(ours, theirs)


def merge_end(ours: Buffer, published_end: bytes, history: Prefix) -> Outcome | None:
    """Merge a log with the published one, given the history that they share. Return None if that takes `merge_logs`.

    The caller vouches for the history. Of its ids it need give only those that the published end has too.
    """
    division = Division(ours, published_end, history.size, history)
    return _if_sound(b"", division, archive=False, published=True, archives=no_archives)


def _if_sound(base: Buffer, division: Division, archive: bool, published: bool, archives: Archives) -> Outcome | None:
    outcome = None
    with suppress(Unsound, Unmergeable, Unreadable):  # the long way finds the cause, if there still is one
        outcome = None if division.has_snapshot else _merge(base, division, archive, published, archives)
    return outcome if division.is_sound else None


def _merge(base: Buffer, division: Division, archive: bool, published: bool, archives: Archives) -> Outcome:
    merged = three_way.merge(base, division)
    if archive or merged.local:
        return Outcome(merged.shared, join(merged.lines), None, len(merged.removed), merged.torn)
    return _reconciled(division, merged, published, archives)


def _reconciled(division: Division, merged: Merged, published: bool, archives: Archives) -> Outcome:
    from anvil_merge.merge import (
        archived_lines,
        independence,  # these load the actions, by when a second core is at work
    )

    simple = not merged.removed and not merged.forked
    revived = 0
    if merged.removed or division.has_snapshot:
        merged, revived = archived_lines.honour(merged, archives)
    outcome = Outcome(merged.shared, b"", None, len(merged.removed), merged.torn, revived)
    if simple and independence.independent(*merged.sides, independence.grouping_events(division.ours, merged)):
        return outcome._replace(rest=join(merged.lines))
    from anvil_merge.merge import competing_sides  # most merges need no fold, and so need not import one

    settled = competing_sides.settle(division, merged, published, archives)
    return outcome._replace(shared=settled.shared, rest=join(settled.lines), conflicts=settled.conflicts)


def _conflict(ours: Buffer, theirs: Buffer) -> Outcome:

    text = three_way.both_sides(ours, theirs)
    damage = Log(text).damage
    return Outcome(0, text, next((found for found in damage if found.line not in three_way.MARKERS), damage[0]))
