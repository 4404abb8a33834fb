"""The shared log as the bridge needs it: every id in order, what counts, and a few events in full."""

import json
from collections.abc import Callable, Container, Iterable
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.anvil.dialect import UNKNOWN_TO_ANVIL
from anvil_merge.log import carriers
from anvil_merge.log.event import AUDIT_NOTE, SYSTEM_ACTOR, Event, expect, parse
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.merge.reconcile import reconcile
from anvil_merge.state.model import State
from anvil_merge.state.reasons import SetAsideKind
from anvil_merge.state.snapshots import no_archives
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.projection import Projection


class SharedLogView(NamedTuple):
    state: State
    actions: dict[str, str]  # of every event by its id, in order. A carried event stands for its carrier.
    counting: list[str]  # the ids of those that anvil should apply
    last_line: str | None  # its id, or its carrier's
    last_lamport: int
    events: Callable[[Iterable[str]], list[Event]]  # in the order asked for


def of_projection(view: Projection) -> SharedLogView:
    """Make the view from the projection. A sync of a few events parses only those few, however long the log is."""

    def events(ids: Iterable[str]) -> list[Event]:
        query = "SELECT line FROM json_each(?) AS asked JOIN events ON events.id = asked.value ORDER BY asked.key"
        lines = [line.encode() for (line,) in view.db.execute(query, [json.dumps(list(ids))])]
        expect(sum(map(len, lines)))
        return list(map(parse, lines))

    actions = dict(view.db.execute("SELECT id, action FROM events ORDER BY seq"))
    notes = "SELECT id FROM events WHERE carrier_id != '' OR (action = ? AND actor = ?)"
    carried = {event_id for (event_id,) in view.db.execute(notes, [AUDIT_NOTE, SYSTEM_ACTOR])}
    last = "SELECT coalesce(nullif(carrier_id, ''), id), lamport FROM events ORDER BY seq DESC LIMIT 1"
    last_line, last_lamport = view.db.execute(last).fetchone() or (None, 0)
    return SharedLogView(
        view.state, actions, _counting(actions, carried, view.state), last_line, last_lamport or 0, events
    )


def of_lines(lines: list[Event]) -> SharedLogView:
    """Settle canonical lines in memory."""
    result = reconcile(lines, no_archives)
    by_id = {event.id: event for event in carriers.unwrap(result.lines)}
    actions = {event.id: event.action for event in by_id.values()}
    carried = {e.id for e in by_id.values() if e.carrier or (e.action, e.actor) == (AUDIT_NOTE, SYSTEM_ACTOR)}
    counting = _counting(actions, carried, result.state)
    last_line, last_lamport = (lines[-1].id, lines[-1].lamport) if lines else (None, 0)
    return SharedLogView(
        result.state, actions, counting, last_line, last_lamport, lambda ids: [by_id[name] for name in ids]
    )


def of_file(folder: Folder, withheld: list[str], without: Container[str] = ()) -> SharedLogView:
    """Return the shared log as it would be with this machine's `withheld` lines, and without some events."""
    data = system.contents(folder.log)
    lines = Log.load(data + "\n".join(["", *withheld, ""]).encode(), shown(folder.log)).lines
    lines = [_blank(line) if carriers.real_id(line) in without else line for line in lines]
    # The id of a withheld event is a hash of its secret, so it must not become a parent.
    return of_lines(lines)._replace(last_line=parse(system.last_line(folder.log).strip()).id)


def _blank(line: Event) -> Event:
    """Return a line with no effect, which still links the events after it to those before."""
    return line._replace(id=carriers.real_id(line), action="", payload={})


def _counting(actions: dict[str, str], carried: set[str], state: State) -> list[str]:
    """List the ids of the events that anvil should get.

    `carried` also has the notes that a merge leaves for itself.

    The second of two equal expiries changes nothing, so it stays: taking it out would cost anvil a rebuild.
    """
    left_out = carried | {aside.id for aside in state.set_aside.all() if aside.kind != SetAsideKind.REDUNDANT}
    return [name for name, action in actions.items() if name not in left_out and action not in UNKNOWN_TO_ANVIL]
