"""The part of a shared history that can matter to a merge.

Two branches dispute four tasks of four thousand. What is known of those four comes from the events that name them,
from the events that name what those name, and so on, and from the PRDs and plans. Only these are parsed and folded.
"""

from collections.abc import Iterable

from anvil_merge.log import carriers
from anvil_merge.log.event import Event
from anvil_merge.merge import shared_prefix
from anvil_merge.merge.independence import touched_by
from anvil_merge.merge.shared_prefix import Buffer
from anvil_merge.state.action import Reach
from anvil_merge.state.actions import ACTIONS, EFFECTIVE
from anvil_merge.state.fields import BATCH, loose, names, operations, tasks_defined
from anvil_merge.state.reasons import Malformed

_ROUNDS = 6  # of searching. A dispute that spreads further through shared files is quicker to fold with all the rest.
_DISTINCTIVE = 4  # characters
_SETTING = {name for name, action in ACTIONS.items() if action.reach is Reach.SETTING}
_EVERYTHING = {name for name, action in ACTIONS.items() if action.reach is Reach.EVERYTHING}
_ESCAPES = (b"\\u", b"\\/")  # with these, a line can spell any name in a way that the search would miss


class _Spreads(Exception):
    """The dispute may reach anything."""


def events_for(data: Buffer, size: int, disputed: list[Event]) -> list[Event]:
    """Return, in order, those lines of a prefix without which the disputed lines might fold differently."""
    try:
        return _reached(data, size, disputed)
    except (_Spreads, Malformed):
        return shared_prefix.events_of(data, size, EFFECTIVE)


def _reached(data: Buffer, size: int, disputed: list[Event]) -> list[Event]:
    effective = [event for event in map(_real, disputed) if event.action in EFFECTIVE]
    wanted = _touched(effective)
    searched: set[str] = set()
    found: dict[int, Event] = {}  # by offset
    needles = [*_ESCAPES, *(action.encode() for action in sorted(_SETTING | _EVERYTHING))]
    for _ in range(_ROUNDS):
        new, searched = wanted - searched, searched | wanted
        found.update(shared_prefix.lines_with(data, size, EFFECTIVE, [*needles, *_spellings(new)]))
        reached = {at: line for at, line in found.items() if _matters(_real(line), wanted)}
        events = list(map(_real, reached.values()))
        wanted |= _touched(event for event in events if event.action not in _SETTING)
        plans = [event for event in events if event.action == BATCH]
        wanted |= _planned(plans, wanted)
        needles = []
        if plans:  # a plan's task is new only if nothing else has added it, so look for that action as for a name
            wanted.add("task.created")
        if wanted <= searched:
            return [reached[at] for at in sorted(reached)]
    raise _Spreads


def _real(line: Event) -> Event:
    return carriers.unwrapped(line)


def _touched(events: Iterable[Event]) -> set[str]:
    touched = touched_by(events)
    if touched is None:
        raise _Spreads
    return touched


def _spellings(texts: set[str]) -> list[bytes]:
    """Return the bytes to search for, to find the lines that have these names.

    Quotes slow the search, as a log is full of them. Only a name that would match everywhere gets its first one.
    """
    if not all(text.isprintable() and '"' not in text and "\\" not in text for text in texts):
        raise _Spreads
    return [(text if len(text) >= _DISTINCTIVE else f'"{text}').encode() for text in sorted(texts)]


def _matters(event: Event, wanted: set[str]) -> bool:
    if event.action in _EVERYTHING:
        raise _Spreads
    if event.action in _SETTING or event.action in wanted:
        return True
    if event.action not in EFFECTIVE:
        return False
    touched = touched_by([event])
    if touched is None and any(spelling in event.line for spelling in (*_ESCAPES, *_spellings(wanted))):
        raise _Spreads
    return touched is not None and not touched.isdisjoint(wanted)


def _planned(plans: list[Event], wanted: set[str]) -> set[str]:
    """Return the tasks on which it depends whether these plans hold, and the conflict groups that they give."""
    found: set[str] = set()
    defined: set[str] = set()
    for plan in plans:
        for step in operations(plan):
            if step.action in _EVERYTHING or (step.action.startswith("task.") and touched_by([step]) is None):
                raise _Spreads
            if step.action != "task.created" and step.target_id in defined:
                found.add(step.target_id)
        for task in tasks_defined(plan):
            defined.add(loose(task, "id"))
            linked = {loose(task, "id"), *names(task, "conflict_groups")}
            if not linked.isdisjoint(wanted):
                found |= linked
    return found
