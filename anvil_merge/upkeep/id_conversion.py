"""Local-mode events as git-mode events. The result depends on the events alone."""

from collections.abc import Sequence

from anvil_merge.anvil.dialect import dialect_of
from anvil_merge.log import carriers
from anvil_merge.log.event import Event, clock, encode, exact, parse
from anvil_merge.log.id_rewrite import Rewriter
from anvil_merge.log.ids import digest
from anvil_merge.state.actions import ACTIONS
from anvil_merge.state.fields import BATCH, content_operation, loose, nested
from anvil_merge.upkeep import fast_hashing

# For each action that creates an entity: the letter of its id, and the payload field that holds it.
CREATIONS = {name: action.creates for name, action in ACTIONS.items() if action.creates}


def convert(old: list[Event], migrated: Sequence[Event] = ()) -> tuple[list[Event], dict[str, str]]:
    """Return the new lines, and the new id of each event and entity.

    If another copy of this log was `migrated`, the history that they share is not converted again: it may have been
    scrubbed since. The rest follows it as a branch.
    """
    held = (carriers.unwrapped(event) for event in migrated)
    twins = {(event.lamport, event.instant, event.action): event for event in held}
    rewriter, own = Rewriter(), not dialect_of([*old, *migrated], True).anvil
    judged, bound = (
        {loose(event.payload, "content_event_id") for event in old if event.action == "prd.reviewed"},
        _bound(old),
    )
    lines: list[Event] = []
    mapping: dict[str, str] = {}
    last = max(migrated, key=clock, default=None)
    for position, event in enumerate(old, 1):
        twin, parent = twins.get((position, event.instant, event.action)), last.id if last else None
        letter, key = CREATIONS.get(event.action, ("", ""))
        name = loose(event.payload, key) if letter else ""
        if own and name[:1] == letter and name[1:].isdecimal() and name not in mapping:
            # Twelve digits, as no machine may lengthen an id that another would not.
            made = f"{letter}-{digest('entity', [parent, letter, event.actor, event.timestamp])[:12]}"
            mapping[name] = rewriter.renames[name] = loose(twin.payload, key) if twin else made
        if twin:
            rewriter.fields(event)  # later events may cite the operations of a batch
        else:
            lamport = last.lamport + 1 if last else 1
            line = fast_hashing.reissue(event, rewriter, parent, lamport)
            line = line or rewriter.issue(event, rewriter.fields(event), parent, lamport)
            content = content_operation(event.payload) if event.action == BATCH else None
            if content and content[0] in judged:
                # In git mode anvil honours a review of a batch's PRD only if the batch has that operation's id.
                line = _named(line, rewriter.renames.get(content[0], content[0]))
            lines.append(_named(line, event.id) if event.id in bound else line)
        last = twin or lines[-1]
        mapping[event.id] = rewriter.renames[event.id] = last.id
    return lines, mapping


def _bound(old: list[Event]) -> set[str]:
    """Return the ids that must not change. Voiding an acceptance binds a digest over its id and those of the PRD."""
    voided = {at: found for at, event in enumerate(old) if (found := nested(event.payload, "invalidation"))}
    prd_events = (event.id for event in old[: max(voided, default=0)] if event.action.startswith("prd."))
    return {*prd_events, *(loose(found, "accepted_event_id") for found in voided.values())}


def _named(line: Event, event_id: str) -> Event:
    return parse(encode(exact(line.line) | {"id": event_id}))
