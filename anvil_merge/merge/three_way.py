"""The three-way merge on ids: keep what either side added, drop what one side removed from the base."""

from collections.abc import Callable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from anvil_merge.log import carriers, lines, local_mode
from anvil_merge.log.event import SNAPSHOT, Event
from anvil_merge.log.lines import Reading, dedupe, read, split
from anvil_merge.merge import shared_prefix
from anvil_merge.merge.shared_prefix import Buffer

MARKERS = (b"<<<<<<< one side", b"=======", b">>>>>>> the other side")


class Unmergeable(Exception):
    """The sides cannot be merged without someone's say."""


class Unsound(Exception):
    """A division has proved unsound, so the logs must be read whole."""


class Division:
    """Two logs, divided into `shared` bytes of history that both open with, and the `ends` that follow on each.

    The merge of the ends is the merge of the logs only if the division is sound. On a large log a second core is
    finding that out meanwhile, so ask as late as possible, but always ask.
    """

    def __init__(
        self, ours: Buffer, their_end: bytes, shared: int, checked: shared_prefix.Prefix | None = None
    ) -> None:
        self.ours, self.shared = ours, shared
        self._checked: Callable[[], shared_prefix.Prefix] = (
            (lambda: checked) if checked else shared_prefix.start_checking(ours, shared)
        )
        self.ends = read(ours[shared:]), read(their_end)

    @cached_property
    def has_snapshot(self) -> bool:
        """A snapshot may cover any line, so the shared history cannot be left unread."""
        return any(line.action == SNAPSHOT for end in self.ends for line in end.events)

    @cached_property
    def is_sound(self) -> bool:
        """The shared history is canonical, and nothing that follows would change it."""
        if not self.shared:
            return True
        history = self._checked()
        if history.size != self.shared or self.has_snapshot:
            return False
        return all(history.precedes(end.events) for end in self.ends)

    def require_sound(self) -> None:
        """Call this before a fold, which takes only distinct events in order."""
        if not self.is_sound:
            raise Unsound


class Merged(NamedTuple):
    """The merged log is the first `shared` bytes of either side, then `lines`."""

    shared: int
    lines: list[Event]
    sides: tuple[list[Event], list[Event]]  # the lines that only one side held, as that side ordered them
    removed: list[Event]
    base: list[Event]  # after what it shares with the sides
    in_base_alone: set[str]
    forked: bool  # a side holds a merge of its own, which no driver may have seen
    torn: int
    local: bool


def merge(base: Buffer, division: Division) -> Merged:
    sides = division.ends
    before = read(base[lines.common_size(base, division.ours, division.shared) :])

    _refuse_damage(before, *sides)
    local = local_mode.is_local(sides[0].events + sides[1].events)
    old, mine, yours = (side.events if local else local_mode.adopt_strays(side.events) for side in (before, *sides))
    by_id, clashes = dedupe(mine + yours)
    in_base, in_ours, in_theirs = ({line.id for line in lines} for lines in (old, mine, yours))

    cut_short = {event_id for side in sides for event_id in _cut_short(side, old)}
    removed = _remove(by_id, old, cut_short, mine, yours) if old else []
    carriers.drop_originals(by_id)

    kept = list(by_id.values())
    if clashes or (not local and local_mode.unmigrated(kept)):
        raise Unmergeable
    return Merged(
        shared=division.shared,
        lines=sorted(kept, key=lambda event: (len(event.id), event.id)) if local else sorted(kept),  # no clocks tie
        sides=([e for e in mine if e.id not in in_theirs], [e for e in yours if e.id not in in_ours]),
        removed=removed,
        base=old,
        in_base_alone=in_base - in_ours - in_theirs,
        forked=any(a.lamport >= b.lamport for side in (mine, yours) for a, b in pairwise(side)),
        torn=sum(bool(side.torn) for side in sides),
        local=local,
    )


def _remove(
    by_id: dict[str, Event], base: list[Event], cut_short: set[str], ours: list[Event], theirs: list[Event]
) -> list[Event]:
    """Take out and return the events that one side removed, in whatever form the other side has them.

    A side that only put an event into a carrier, or took it out of one, has not removed it.
    """
    in_ours, in_theirs = (set(map(carriers.real_id, side)) for side in (ours, theirs))
    gone = {carriers.real_id(line) for line in base if line.id not in cut_short} & (in_ours ^ in_theirs)
    on_one_side = {line.id for line in ours} ^ {line.id for line in theirs}
    for line in base:
        if line.id in on_one_side and line.id != (event_id := carriers.real_id(line)) and event_id in by_id:
            by_id.pop(line.id, None)
    return [by_id.pop(line.id) for line in list(by_id.values()) if carriers.real_id(line) in gone]


def _cut_short(side: Reading, base: list[Event]) -> list[str]:
    """Return the id of the base's event that a side's torn line stands for. That side did not remove it."""
    if not side.torn:
        return []
    ids = [event.id for event in base]
    at = len(ids) if side.events else 0
    if side.events and side.events[-1].id in ids:
        at = ids.index(side.events[-1].id) + 1
    return [event.id for event in base[at : at + 1] if event.line.startswith(side.torn)]


def _refuse_damage(base: Reading, ours: Reading, theirs: Reading) -> None:
    """Refuse to merge a damaged side.

    An unreadable line is a conflict, unless it was in the base and the other side has already repaired it.
    """
    old, mine, yours = ({damage.line for damage in side.damage} for side in (base, ours, theirs))
    if (mine | yours) - old or mine & yours:
        raise Unmergeable


def both_sides(ours: Buffer, theirs: Buffer) -> bytes:
    """Return what a conflict leaves in the file: the shared lines, then each side's own between markers."""
    size = lines.common_size(ours, theirs, len(ours))
    first, second = sorted(b"".join(line + b"\n" for line in split(side[size:]) if line) for side in (ours, theirs))
    return b"".join(text + marker + b"\n" for text, marker in zip((ours[:size], first, second), MARKERS, strict=True))
