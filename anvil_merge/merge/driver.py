"""The merge driver: the three-way merge, then reconciliation. It is a function of three logs and their archives."""

from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from anvil_merge.anvil import carriers
from anvil_merge.anvil.dialect import dialect_of, has_plain_verdict
from anvil_merge.log.event import Event, Unreadable
from anvil_merge.log.lines import Damage, in_clock_order, join, read
from anvil_merge.merge import canonical, footprint, prefix, removals, three_way
from anvil_merge.merge.prefix import Buffer
from anvil_merge.merge.reconcile import Reconciled, reconcile, reconcile_after
from anvil_merge.merge.three_way import Merged
from anvil_merge.state import snapshots
from anvil_merge.state.conflicts import Conflict
from anvil_merge.state.context import Context
from anvil_merge.state.fold import resume
from anvil_merge.state.history import Archives, evaluate, no_archives
from anvil_merge.state.model import SetAside
from anvil_merge.state.reasons import Kind, NeedsHistory


class Outcome(NamedTuple):
    shared: int  # the result is this many bytes of our side, then `rest`
    rest: bytes
    damage: Damage | None = None  # set if the merge is a conflict
    removed: int = 0
    torn: int = 0
    revived: int = 0  # events that one side removed, but that the other's snapshot holds
    conflicts: list[Conflict] = []  # noqa: RUF012  # what counted on its own side, and no longer does


class _AllBut(Container[str]):
    def __init__(self, ids: set[str]) -> None:
        self._ids = ids

    def __contains__(self, event_id: object) -> bool:
        return event_id not in self._ids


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
        return _reconciled(outcome, ours, merged, _published(merged) if published else None, archives)
    except (three_way.Unmergeable, Unreadable):
        text = three_way.both_sides(ours, theirs)
        damage = canonical.inspect(text).damage
        return Outcome(0, text, next((found for found in damage if found.line not in three_way.MARKERS), damage[0]))


def _published(merged: Merged) -> Container[str]:
    ours, theirs = (set(map(carriers.real_id, side)) for side in merged.sides)
    return _AllBut(ours - theirs)


def _grouping_events(ours: Buffer, merged: Merged) -> Iterator[Event]:
    """Yield the events that mention conflict groups, other than to say that a task has none."""
    yield from (carriers.cargo(line) or line for line in merged.lines if b"conflict_groups" in line.line)
    yield from prefix.lines_with(ours, merged.shared, b'"conflict_groups"', unless_followed_by=b":[]")


def _reconciled(
    outcome: Outcome, ours: Buffer, merged: Merged, published: Container[str] | None, archives: Archives
) -> Outcome:
    sides = {line.id: number for number, side in enumerate(merged.sides) for line in side}
    try:
        return _reconcile_the_rest(outcome, ours, merged, sides, published)
    except NeedsHistory:
        pass
    shared = read(ours[: merged.shared])
    if shared.damage or shared.torn:
        raise three_way.Unmergeable
    dialect = dialect_of(shared.events + merged.lines)

    def set_aside_on(side: list[Event]) -> set[str]:
        return _set_aside(evaluate(carriers.unwrap(shared.events + side), dialect, archives).state.set_aside.all())

    try:
        result = reconcile(shared.events + merged.lines, archives, Context(sides), published)
        news = _newly_set_aside(result, merged, set_aside_on)
    except NeedsHistory:  # the archives are out of reach. The hook can read them, and will reconcile.
        return outcome._replace(rest=join(merged.lines))
    return outcome._replace(shared=0, rest=join(result.lines), conflicts=news)


def _reconcile_the_rest(
    outcome: Outcome, ours: Buffer, merged: Merged, sides: dict[str, int], published: Container[str] | None
) -> Outcome:
    """Fold the shared history once, and parse only those of its lines that can have an effect."""
    shared = prefix.events_of(ours, merged.shared, footprint.EFFECTIVE)
    if not shared or any(line.action == snapshots.ACTION for line in merged.lines):
        raise NeedsHistory
    context = Context(sides, lambda: prefix.parents_of(ours, merged.shared))
    state = evaluate(carriers.unwrap(shared), dialect_of(shared), no_archives, context).state
    if has_plain_verdict(state.dialect, shared):
        raise NeedsHistory
    mark = len(state.journal)
    result = reconcile_after(state, merged.lines, context, published)

    def set_aside_on(side: list[Event]) -> set[str]:
        state.undo(mark)
        return _set_aside(resume(state, carriers.unwrap(side)).state.set_aside.all())

    return outcome._replace(rest=join(result.lines), conflicts=_newly_set_aside(result, merged, set_aside_on))


def _newly_set_aside(
    result: Reconciled, merged: Merged, set_aside_on: Callable[[list[Event]], set[str]]
) -> list[Conflict]:
    """Leave out what either side had set aside already, or each later merge would report it again."""
    conflicts = result.conflicts(also={carriers.real_id(line) for side in merged.sides for line in side})
    if all(conflict["event_id"] in result.settled for conflict in conflicts) and result.state.dialect.uses_carriers:
        return conflicts
    one_sided = {line.id for side in merged.sides for line in side}
    on_both = [line for line in merged.lines if line.id not in one_sided]
    old = set().union(*(set_aside_on(in_clock_order(on_both + side)) for side in merged.sides)) if conflicts else set()
    return [found for found in conflicts if found["event_id"] not in old or found["event_id"] in result.settled]


def _set_aside(asides: list[SetAside]) -> set[str]:
    return {aside.id for aside in asides if aside.kind in (Kind.LOST, Kind.SKIPPED)}
