"""Out: a workspace's new lines become shared events, with no secret in them."""

from collections.abc import Container
from typing import NamedTuple

from anvil_merge.anvil.lineage import Lineage
from anvil_merge.anvil.translation import HELPER, Translator, are_twins, content_in, renames_between
from anvil_merge.log.event import Event, Payload, parse
from anvil_merge.secrets import redaction
from anvil_merge.secrets.policy import Policy
from anvil_merge.state.fields import DEFAULT_PRD, loose
from anvil_merge.state.prd_facts import KINDS
from anvil_merge.sync.workspace.event_overlap import Footprint
from anvil_merge.sync.workspace.id_map import NOT_SHARED, Table
from anvil_merge.sync.workspace.shared_log_view import SharedLog


class Outgoing(NamedTuple):
    events: list[Event]  # for the shared log
    originals: list[Event]  # the same, before redaction
    redaction: redaction.Redaction


def find_twins(lines: list[Event], table: Table, shared: SharedLog) -> dict[str, Event]:
    """Return, by local id, the shared events that some lines already are: after a crash, or in a copied workspace."""
    known, actions = set(table.ids.values()), {line.action for line in lines}
    unmatched = (name for name, action in shared.actions.items() if name not in known and action in actions)
    held = (event for line in table.held if (event := parse(line.encode())).id not in known)
    candidates: dict[object, list[Event]] = {}
    for event in [*shared.events(unmatched), *held]:
        candidates.setdefault((event.instant, event.action), []).append(event)
    twins = {}
    for line in lines:
        same_moment = candidates.get((line.instant, line.action), [])
        if twin := next((event for event in same_moment if are_twins(line, event)), None):
            same_moment.remove(twin)
            twins[line.id] = twin
    return twins


def lacks_some(table: Table, shared: SharedLog) -> bool:
    """`scrub` and `allow` give unpublished events new ids, and `discard` removes some."""
    missing = set(table.ids.values()) - shared.actions.keys() - {NOT_SHARED}
    return bool(missing - {parse(line.encode()).id for line in table.held})


def match_again(covered: list[Event], table: Table, shared: SharedLog) -> None:
    """Follow events to their new ids. One that was removed keeps its entry, and the next rewrite takes it out."""
    present = [line for line in covered if table.ids[line.id] in shared.actions]
    twins = dict(zip((line.id for line in present), shared.events(table.ids[line.id] for line in present), strict=True))
    moved = find_twins([line for line in covered if line.id not in twins], table, shared)
    table.tip = {table.ids[local_id]: twin.id for local_id, twin in moved.items()}.get(table.tip or "", table.tip)
    twins |= moved
    table.renames = {}
    for line in covered:
        if line.id in twins:
            _enter(table, line, twins[line.id])


def send(
    lines: list[Event], twins: dict[str, Event], table: Table, shared: SharedLog, device: Payload, policy: Policy
) -> Outgoing:
    """Translate the lines that have no twin, and enter all in the table. Events that were held back are tried again."""
    earlier = [event for line in table.held if (event := parse(line.encode())).id not in shared.actions]
    held_lines: set[str] = set()
    while True:
        issued, lineage = _translate(lines, twins, table, shared, device, held_lines)
        events = [*earlier, *issued.values()]
        result = redaction.redact_events(events, policy)
        held = _resting_on_bound(events, result.bound, shared)
        now_held = {local_id for local_id, event in issued.items() if event.id in held}
        if now_held <= held_lines:
            break
        held_lines |= now_held  # no shared event may have one of these as its parent, so chain the rest again

    free = [event for event in events if event.id not in held]
    renames = {old: new for old, new in result.renames.items() if old not in held}
    kept_back = [event for event in events if event.id in held]
    renamed = redaction.rewrite(kept_back, {}, renames).replaced  # they may cite a digest that redaction has changed
    final = {event.id: result.replaced.get(event.line, event) for event in free}
    final |= {event.id: renamed.get(event.line, event) for event in kept_back}

    if earlier:
        table.ids = {local: final[name].id if name in final else name for local, name in table.ids.items()}
        for event in earlier:
            table.renames |= renames_between(event, final[event.id])
    for line in lines:
        twin = final[issued[line.id].id] if line.id in issued else twins.get(line.id)
        _enter(table, line, twin and final.get(twin.id, twin))
    table.tip = final[lineage.tip].id if lineage.tip in final else lineage.tip
    table.held = [final[event.id].line.decode() for event in kept_back]
    return Outgoing([final[event.id] for event in free], free, result)


def _translate(
    lines: list[Event], twins: dict[str, Event], table: Table, shared: SharedLog, device: Payload, held: set[str]
) -> tuple[dict[str, Event], Lineage]:
    translator, lineage = Translator(table.ids | table.renames), Lineage(table.tip)
    if any(line.action in KINDS for line in lines):
        for event in shared.events(name for name in table.ids.values() if shared.actions.get(name) in KINDS):
            lineage.recall(event)
    issued, lamport = {}, shared.last_lamport
    for line in lines:
        if twin := twins.get(line.id):
            translator.renames |= {line.id: twin.id} | renames_between(line, twin)
            if twin.id in shared.actions:
                lineage.follow(twin)
        elif line.actor != HELPER:
            review_id = loose(line.payload, "review_event_id")
            parent = lineage.parent_of(line, translator.renames.get(review_id, review_id))
            lamport += 1
            issued[line.id] = translator.to_shared(line, parent, lamport, device)
            if line.id not in held:
                lineage.follow(issued[line.id])
    return issued, lineage


def _resting_on_bound(events: list[Event], bound: Container[bytes], shared: SharedLog) -> set[str]:
    """A signed submission with a secret holds back its approval too, but no work on another task."""
    held: set[str] = set()
    reach = Footprint(shared.state)
    for event in events:
        if event.line in bound or (held and reach.supports(event)):
            held.add(event.id)
            reach.add(event)
    return held


def _enter(table: Table, line: Event, twin: Event | None) -> None:
    table.ids[line.id] = twin.id if twin else NOT_SHARED
    if content := content_in(line):
        table.prd_files[loose(content, "prd_id") or DEFAULT_PRD] = loose(content, "source_sha256")
        for key in ("source_sha256", "material_sha256"):
            table.renames.pop(loose(content, key), None)
    if twin:
        table.renames |= renames_between(line, twin)
