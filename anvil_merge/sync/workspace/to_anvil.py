"""In: the shared events that count become a workspace's next lines, or else its whole log."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from anvil_merge.anvil import uncheckable_proofs
from anvil_merge.anvil.translation import (
    REDACTED,
    Translator,
    content_in,
    is_named_after_operation,
    renames_between,
    retitled,
)
from anvil_merge.log.event import Event, Payload, exact
from anvil_merge.log.lines import join
from anvil_merge.secrets.unredaction import Originals
from anvil_merge.state.fields import BATCH, claim_named, loose, task_named, tasks_defined
from anvil_merge.state.model import PrdFact, ProjectRecord
from anvil_merge.state.prd_facts import KINDS
from anvil_merge.storage import scrub_originals
from anvil_merge.storage.layout import Folder
from anvil_merge.sync.workspace import unreplayable_events
from anvil_merge.sync.workspace.commuting_events import AffectedTasks
from anvil_merge.sync.workspace.id_map import NOT_SHARED, IdMap
from anvil_merge.sync.workspace.shared_log_view import SharedLogView

_TASK_EDITS = (BATCH, "task.created", "task.expanded", "task.scored", "task.synced_from_remote")


class Incoming(NamedTuple):
    data: bytes  # the lines to write
    rewrite: bool  # they replace the log, and do not follow it
    ids: IdMap  # as it will be once they are written
    new: list[Event]  # the events that the workspace did not have
    final_texts: dict[str, PrdFact]  # for each PRD, the last parse or revision that counts
    project: ProjectRecord | None


def plan(id_map: IdMap, shared: SharedLogView, folder: Folder, anew: bool = False) -> Incoming:
    """Work out what brings a workspace up to date. Unless it starts `anew`, its id map must cover its whole log."""
    applied = set(id_map.ids.values()) - {NOT_SHARED}
    new_ids = [event_id for event_id in shared.counting if event_id not in applied]
    some_stopped_counting = len(applied) + len(new_ids) > len(shared.counting)
    new, final_texts = shared.events(new_ids), _final_texts(shared)
    titles = _titles(shared, final_texts)
    rewrite = anew or id_map.diverged or some_stopped_counting or _must_rewrite(id_map, shared, new, titles)
    if rewrite:
        id_map = replace(id_map.emptied(), tolerated=id_map.tolerated)
        events = shared.events(shared.counting) if applied else new
    else:
        id_map, events = id_map.copy(), new
    data = join(_translate(events, id_map, shared, titles, folder)) if events else b""
    id_map.extend_over(data)
    id_map.tip = shared.last_line
    return Incoming(data, rewrite, id_map, new, final_texts, next(iter(shared.state.projects.all()), None))


def _final_texts(shared: SharedLogView) -> dict[str, PrdFact]:
    facts = sorted(shared.state.prd_facts.all(), key=lambda fact: fact.rank)
    contents = (fact for fact in facts if fact.kind in ("parse", "revision") and not shared.state.set_aside[fact.id])
    return {fact.prd_id: fact for fact in contents}


def _titles(shared: SharedLogView, final_texts: dict[str, PrdFact]) -> dict[str, str | None]:
    """Return the title that each PRD's final text must take, or None where it has the right one.

    If one side retitles a PRD and the other changes its substance, the title is the first's and the text the second's.
    """
    titles = {}
    for prd_id, fact in final_texts.items():
        prd = shared.state.prds[prd_id]
        titles[fact.id] = prd.title if prd and prd.title != fact.title else None
    return titles


def _must_rewrite(id_map: IdMap, shared: SharedLogView, new: list[Event], titles: dict[str, str | None]) -> bool:
    new_by_id = {event.id: event for event in new}
    if any(id_map.titles.get(name) != title for name, title in titles.items() if name not in new_by_id):
        return True
    if not new or not id_map.ids:
        return False
    # A revision of a text that was redacted or retitled can follow only the text that its writer had.
    if any(map(content_in, new)):
        renamed = set(id_map.renames.values())
        if any(fact.source_sha256 in renamed for fact in shared.state.prd_facts.all()):
            return True
    later = shared.counting[shared.counting.index(new[0].id) :]
    overtaken = {event.id: event for event in shared.events(name for name in later if name not in new_by_id)}
    earlier = AffectedTasks(shared.state)
    for name in later if overtaken else []:
        if name in new_by_id:
            earlier.add(new_by_id[name])
        elif earlier.meets(overtaken[name]):
            return True
    return False


class _Adapter:
    """The few changes that an event needs before this workspace can apply it."""

    def __init__(self, shared: SharedLogView, id_map: IdMap, titles: dict[str, str | None]) -> None:
        self._shared, self._ids, self._titles = shared, id_map, titles

    def edited(self, event: Event) -> Payload | None:
        trimmed = unreplayable_events.without_unknown_keys(event, self._ids)
        if (title := self._titles.get(event.id)) is not None:
            return retitled(trimmed or exact(event.line), title)
        if event.action not in uncheckable_proofs.ACTIONS or not (
            event.payload.get("proofs") or event.payload.get("issuer")
        ):
            return trimmed
        fields: Payload = trimmed or exact(event.line)
        uncheckable_proofs.without_untrusted_signatures(fields["payload_json"], self._trusted)
        claim = self._shared.state.claims[claim_named(event)]
        if claim and claim.bundle_claim_id and claim.task_id in self._redacted_tasks:
            uncheckable_proofs.without_attribution(fields["payload_json"])
        return fields

    @cached_property
    def _trusted(self) -> set[str]:
        return uncheckable_proofs.trusted_issuers()

    @cached_property
    def _redacted_tasks(self) -> set[str]:
        edits = self._shared.events(name for name, action in self._shared.actions.items() if action in _TASK_EDITS)
        redacted = [event for event in edits if REDACTED.encode() in event.line]
        defined = {loose(task, "id") for event in redacted for task in tasks_defined(event)}
        return defined | set(map(task_named, redacted))


def _translate(
    events: list[Event], id_map: IdMap, shared: SharedLogView, titles: dict[str, str | None], folder: Folder
) -> list[Event]:
    known = {name: local for local, name in id_map.ids.items()}
    if any(event.action in KINDS for event in events):
        batches = shared.events(name for name in known if shared.actions.get(name) == BATCH)
        for batch in filter(is_named_after_operation, batches):
            del known[batch.id]
    translator = Translator(known | {name: local for local, name in id_map.renames.items()})
    adapter = _Adapter(shared, id_map, titles)
    lines: list[Event] = []
    originals = None
    number = int(next(reversed(id_map.ids), "E0")[1:]) + 1
    for event in events:
        edited = adapter.edited(event)
        if REDACTED.encode() in event.line and content_in(event):  # an author's file keeps what the shared text lost
            originals = originals or Originals(scrub_originals.originals(folder))
            edited = originals.with_source_text(edited or exact(event.line)) or edited
        *helpers, line = translator.to_local(event, number + len(lines), edited)
        lines += [*helpers, line]
        id_map.ids |= {helper.id: NOT_SHARED for helper in helpers} | {line.id: event.id}
        if edited or event.action == BATCH:
            renames = renames_between(line, event)
            id_map.renames |= renames
            translator.renames |= {name: local for local, name in renames.items()}
        if (title := titles.get(event.id)) is not None:
            id_map.titles[event.id] = title
    return lines
