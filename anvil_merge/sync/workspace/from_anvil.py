"""Out: a workspace's new lines become shared events, with no secret in them."""

from collections.abc import Container
from typing import NamedTuple

from anvil_merge.anvil.translation import HELPER, Translator, are_twins, content_in, renames_between
from anvil_merge.log.event import Event, Payload, parse
from anvil_merge.secrets import redaction
from anvil_merge.secrets.policy import Policy
from anvil_merge.state.fields import DEFAULT_PRD, loose
from anvil_merge.state.prd_facts import KINDS
from anvil_merge.sync.workspace.commuting_events import AffectedTasks
from anvil_merge.sync.workspace.id_map import NOT_SHARED, IdMap
from anvil_merge.sync.workspace.parent_choice import Lineage
from anvil_merge.sync.workspace.shared_log_view import SharedLogView


class Outgoing(NamedTuple):
    events: list[Event]  # for the shared log
    originals: list[Event]  # the same, before redaction
    redaction: redaction.Redaction


def find_twins(lines: list[Event], id_map: IdMap, shared: SharedLogView) -> dict[str, Event]:
    """Return, by local id, the shared events that some lines already are: after a crash, or in a copied workspace."""
    known, actions = set(id_map.ids.values()), {line.action for line in lines}
    unmatched = (name for name, action in shared.actions.items() if name not in known and action in actions)
    withheld = (event for line in id_map.withheld if (event := parse(line.encode())).id not in known)
    candidates: dict[object, list[Event]] = {}
    for event in [*shared.events(unmatched), *withheld]:
        candidates.setdefault((event.instant, event.action), []).append(event)
    twins = {}
    for line in lines:
        same_moment = candidates.get((line.instant, line.action), [])
        if twin := next((event for event in same_moment if are_twins(line, event)), None):
            same_moment.remove(twin)
            twins[line.id] = twin
    return twins


def lacks_some(id_map: IdMap, shared: SharedLogView) -> bool:
    """Tell whether the shared log lacks events that came from the workspace.

    `scrub` and `allow` give unpublished events new ids, and `discard` removes some.
    """
    missing = set(id_map.ids.values()) - shared.actions.keys() - {NOT_SHARED}
    return bool(missing - {parse(line.encode()).id for line in id_map.withheld})


def match_again(covered: list[Event], id_map: IdMap, shared: SharedLogView) -> None:
    """Follow events to their new ids. One that was removed keeps its entry, and the next rewrite takes it out."""
    present = [line for line in covered if id_map.ids[line.id] in shared.actions]
    twins = dict(
        zip((line.id for line in present), shared.events(id_map.ids[line.id] for line in present), strict=True)
    )
    moved = find_twins([line for line in covered if line.id not in twins], id_map, shared)
    id_map.tip = {id_map.ids[local_id]: twin.id for local_id, twin in moved.items()}.get(id_map.tip or "", id_map.tip)
    twins |= moved
    id_map.renames = {}
    for line in covered:
        if line.id in twins:
            _enter(id_map, line, twins[line.id])


def send(
    lines: list[Event], twins: dict[str, Event], id_map: IdMap, shared: SharedLogView, device: Payload, policy: Policy
) -> Outgoing:
    """Translate the lines that have no twin, and enter all in the id map. Events that were withheld are tried again."""
    earlier = [event for line in id_map.withheld if (event := parse(line.encode())).id not in shared.actions]
    withheld_lines: set[str] = set()
    while True:
        issued, lineage = _translate(lines, twins, id_map, shared, device, withheld_lines)
        events = [*earlier, *issued.values()]
        result = redaction.redact_events(events, policy)
        withheld = _resting_on_bound(events, result.bound, shared)
        now_withheld = {local_id for local_id, event in issued.items() if event.id in withheld}
        if now_withheld <= withheld_lines:
            break
        withheld_lines |= now_withheld  # no shared event may have one of these as its parent, so chain the rest again

    free = [event for event in events if event.id not in withheld]
    renames = {old: new for old, new in result.renames.items() if old not in withheld}
    kept_back = [event for event in events if event.id in withheld]
    renamed = redaction.rewrite(kept_back, {}, renames).replaced  # they may cite a digest that redaction has changed
    final = {event.id: result.replaced.get(event.line, event) for event in free}
    final |= {event.id: renamed.get(event.line, event) for event in kept_back}

    if earlier:
        id_map.ids = {local: final[name].id if name in final else name for local, name in id_map.ids.items()}
        for event in earlier:
            id_map.renames |= renames_between(event, final[event.id])
    for line in lines:
        twin = final[issued[line.id].id] if line.id in issued else twins.get(line.id)
        _enter(id_map, line, twin and final.get(twin.id, twin))
    id_map.tip = final[lineage.tip].id if lineage.tip in final else lineage.tip
    id_map.withheld = [final[event.id].line.decode() for event in kept_back]
    return Outgoing([final[event.id] for event in free], free, result)


def _translate(
    lines: list[Event],
    twins: dict[str, Event],
    id_map: IdMap,
    shared: SharedLogView,
    device: Payload,
    withheld: set[str],
) -> tuple[dict[str, Event], Lineage]:
    translator, lineage = Translator(id_map.ids | id_map.renames), Lineage(id_map.tip)
    if any(line.action in KINDS for line in lines):
        for event in shared.events(name for name in id_map.ids.values() if shared.actions.get(name) in KINDS):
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
            if line.id not in withheld:
                lineage.follow(issued[line.id])
    return issued, lineage


def _resting_on_bound(events: list[Event], bound: Container[bytes], shared: SharedLogView) -> set[str]:
    """Return the ids of the events to withhold.

    A signed submission with a secret holds back its approval too, but no work on another task.
    """
    withheld: set[str] = set()
    reach = AffectedTasks(shared.state)
    for event in events:
        if event.line in bound or (withheld and reach.supports(event)):
            withheld.add(event.id)
            reach.add(event)
    return withheld


def _enter(id_map: IdMap, line: Event, twin: Event | None) -> None:
    id_map.ids[line.id] = twin.id if twin else NOT_SHARED
    if content := content_in(line):
        id_map.prd_files[loose(content, "prd_id") or DEFAULT_PRD] = loose(content, "source_sha256")
        for key in ("source_sha256", "material_sha256"):
            id_map.renames.pop(loose(content, key), None)
    if twin:
        id_map.renames |= renames_between(line, twin)
