"""The three-way merge on ids: keep what either side added, drop what one side removed from the base."""

from typing import NamedTuple

from anvil_merge.log import carriers, modes, prefix
from anvil_merge.log.event import Event
from anvil_merge.log.lines import Reading, dedupe, in_clock_order, read, split
from anvil_merge.log.prefix import Buffer, Prefix

MARKERS = (b"<<<<<<< one side", b"=======", b">>>>>>> the other side")


class Unmergeable(Exception):
    """The sides cannot be merged without someone's say."""


class Merged(NamedTuple):
    """The merged log is the first `shared` bytes of either side, then `lines`."""

    shared: int
    lines: list[Event]
    sides: tuple[list[Event], list[Event]]  # the lines that only one side held, as that side ordered them
    removed: list[Event]
    torn: int
    local: bool


def merge(base: Buffer, ours: Buffer, theirs: Buffer) -> Merged:
    shared = prefix.check(ours, prefix.common_size(ours, theirs, len(ours)))
    sides = read(ours[shared.size :]), read(theirs[shared.size :])
    if not all(shared.precedes(side.events) for side in sides):
        shared, sides = Prefix(), (read(ours[:]), read(theirs[:]))
    before = read(base[prefix.common_size(base, ours, shared.size) :])

    _refuse_damage(before, *sides)
    local = modes.is_local(sides[0].events + sides[1].events)
    old, mine, yours = (side.events if local else modes.adopt_strays(side.events) for side in (before, *sides))
    by_id, clashes = dedupe(mine + yours)
    in_base, in_ours, in_theirs = ({event.id for event in events} for events in (old, mine, yours))

    # An event that a crash cut short on one side was not removed by that side.
    torn = tuple(side.torn for side in sides if side.torn)
    removed = {id_ for id_ in in_base & (in_ours ^ in_theirs) if not by_id[id_].line.startswith(torn)}
    carried = {
        event.target_id for event in by_id.values() if event.action == carriers.ACTION and event.id not in removed
    }
    dropped = [by_id.pop(id_) for id_ in removed]
    carriers.drop_originals(by_id)

    kept = list(by_id.values())
    if clashes or (not local and modes.unmigrated(kept)):
        raise Unmergeable
    return Merged(
        shared=shared.size,
        lines=sorted(kept, key=lambda event: (len(event.id), event.id)) if local else in_clock_order(kept),
        sides=([e for e in mine if e.id not in in_theirs], [e for e in yours if e.id not in in_ours]),
        removed=[event for event in dropped if event.id not in carried],
        torn=len(torn),
        local=local,
    )


def _refuse_damage(base: Reading, ours: Reading, theirs: Reading) -> None:
    """An unreadable line is a conflict, unless it was in the base and the other side has already repaired it."""
    old, mine, yours = ({damage.line for damage in side.damage} for side in (base, ours, theirs))
    if (mine | yours) - old or mine & yours:
        raise Unmergeable


def both_sides(ours: Buffer, theirs: Buffer) -> bytes:
    """Return what a conflict leaves in the file: the shared lines, then each side's own between markers."""
    size = prefix.common_size(ours, theirs, len(ours))
    first, second = sorted(b"".join(line + b"\n" for line in split(side[size:]) if line) for side in (ours, theirs))
    return b"".join(text + marker + b"\n" for text, marker in zip((ours[:size], first, second), MARKERS, strict=True))
