"""The merge driver: the three-way merge, then reconciliation. It is a function of three logs and their archives."""

from collections.abc import Iterator
from typing import NamedTuple

from anvil_merge.anvil import carriers
from anvil_merge.log.event import Event, Unreadable
from anvil_merge.log.lines import Damage, join
from anvil_merge.merge import footprint, prefix, removals, three_way
from anvil_merge.merge.prefix import Buffer
from anvil_merge.merge.three_way import Merged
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
    """`published` says that their side is the published log, whose claims beat those that only ours has.

    An archive is merged by union, as a snapshot on either side may cover any event in it.
    """
    try:
        merged = three_way.merge(b"" if archive else base, ours, theirs)
        if archive or merged.local:
            return Outcome(merged.shared, join(merged.lines), None, len(merged.removed), merged.torn)
        simple = not merged.removed and not merged.forked
        merged, revived = removals.honour(merged, archives)
        outcome = Outcome(merged.shared, b"", None, len(merged.removed), merged.torn, revived)
        if simple and footprint.independent(*merged.sides, _grouping_events(ours, merged)):
            return outcome._replace(rest=join(merged.lines))
        from anvil_merge.merge import contest  # most merges need no fold, and so need not import one

        settled = contest.settle(ours, merged, published, archives)
        return outcome._replace(shared=settled.shared, rest=join(settled.lines), conflicts=settled.conflicts)
    except (three_way.Unmergeable, Unreadable):
        from anvil_merge.merge import canonical

        text = three_way.both_sides(ours, theirs)
        damage = canonical.inspect(text).damage
        return Outcome(0, text, next((found for found in damage if found.line not in three_way.MARKERS), damage[0]))


def _grouping_events(ours: Buffer, merged: Merged) -> Iterator[Event]:
    """Yield the events that may put a task in a conflict group."""
    needles = [b"conflict_groups", b"\\u005", b"\\u006", b"\\u007"]  # JSON may spell any letter of a key as an escape
    effective = (line for line in merged.lines if line.action in footprint.EFFECTIVE)
    yield from (carriers.cargo(line) or line for line in effective)
    found = prefix.lines_with(ours, merged.shared, needles, but_not=[b'conflict_groups":[]'])
    yield from (carriers.cargo(line) or line for _, line in found)
