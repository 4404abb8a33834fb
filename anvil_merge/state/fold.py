"""Replay: the one fold from ordered events to state."""

from collections.abc import Callable, Sequence
from contextlib import suppress

from anvil_merge.log.event import Event
from anvil_merge.log.ids import operation_id
from anvil_merge.state import prd_facts
from anvil_merge.state.context import ALONE, Context, Fold, NeedsHistory, Suppressed
from anvil_merge.state.dialect import Dialect
from anvil_merge.state.fates import reopen_the_past
from anvil_merge.state.fields import (
    ANVIL_MARK,
    BATCH,
    DEFAULT_PRD,
    Malformed,
    loose,
    number,
    objects,
    operations,
    recorded_reason,
    tasks_defined,
    text,
)
from anvil_merge.state.model import INVALID, REDUNDANT, SKIPPED, State, is_hash_suffixed
from anvil_merge.state.prd_policy import Policy
from anvil_merge.state.rules import bundles, claims, prds, reviews, tasks

Rule = Callable[[Fold, Event], None]

# A PRD rule also takes the id by which later events cite this one. Inside a batch that is not the event's id.
_PRD_RULES = {
    "prd.parsed": prds.parsed,
    "prd.revised": prds.revised,
    "prd.reviewed": prds.reviewed,
    "prd.approved": prds.approved,
}


def _prd_event(fold: Fold, event: Event) -> None:
    if loss := fold.prd_policy.losses.get(event.id):
        raise Suppressed(loss, SKIPPED)
    _PRD_RULES[event.action](fold, event, event.id)


def _batch_applied(fold: Fold, batch: Event) -> None:
    """A batch applies whole or not at all."""
    if loss := fold.failed_batches.get(batch.id) or fold.prd_policy.losses.get(batch.id):
        raise Suppressed(loss)
    prd = fold.state.prds[text(batch.payload, "prd_id", DEFAULT_PRD)]
    planned = number(batch.payload, "expected_prd_revision")
    if fold.prd_policy.facts[batch.id].kind == "plan" and prd and planned and prd.revision != planned:
        raise Suppressed(f"it plans revision {planned} of PRD {prd.id}, which is at revision {prd.revision}")
    written = objects(batch.payload, "operations")
    for index, operation in enumerate(operations(batch)):
        try:
            if operation.action in _PRD_RULES:
                _PRD_RULES[operation.action](fold, operation, operation_id(index, written[index]))
            elif rule := _BATCH_RULES.get(operation.action):
                rule(fold, operation)
        except Suppressed as failure:
            if failure.kind != REDUNDANT:
                raise Suppressed(f"its {operation.action} fails: {failure}") from None


# An action that is not listed has no effect on the state, and passes through.
RULES: dict[str, Rule] = {
    "project.created": tasks.project_created,
    **dict.fromkeys(_PRD_RULES, _prd_event),
    BATCH: _batch_applied,
    "feature.created": tasks.feature_created,
    "feature.deleted": tasks.feature_deleted,
    "task.created": tasks.task_created,
    "task.expanded": tasks.task_expanded,
    "task.edited": tasks.task_edited,
    "task.scored": tasks.task_scored,
    "task.status_changed": tasks.status_changed,
    "task.synced_from_remote": tasks.task_synced,
    "task.dependencies_batch_edited": tasks.dependencies_edited,
    "task.deleted": tasks.task_deleted,
    "sync_mapping.upserted": tasks.link_upserted,
    "sync_mapping.deleted": tasks.link_deleted,
    "claim.created": claims.claim_created,
    "claim.renewed": claims.claim_renewed,
    "claim.released": claims.claim_ended,
    "claim.stale": claims.claim_ended,
    "progress.attested": claims.progress_attested,
    "evidence.submitted": reviews.evidence_submitted,
    "task.applied": reviews.task_applied,
    "bundle.created": bundles.bundle_created,
    "bundle.claimed": bundles.bundle_claimed,
    "bundle.claim_renewed": bundles.claim_renewed,
    "bundle.claim_released": bundles.claim_ended,
    "bundle.claim_stale": bundles.claim_ended,
    "bundle.status_changed": bundles.status_changed,
    "bundle.superseded": bundles.bundle_superseded,
    "bundle.checkpoint_recorded": bundles.checkpoint_recorded,
    "bundle.review_recorded": bundles.bundle_noted,
    "bundle.agent_observed": bundles.bundle_noted,
}
_BATCH_RULES: dict[str, Rule] = {
    **{action: rule for action, rule in RULES.items() if action.startswith(("feature.", "task."))},
    "task.created": tasks.task_planned,
}


def replay(events: list[Event], dialect: Dialect, context: Context = ALONE) -> Fold:
    """Fold a whole history. A batch that fails can change which others the policy keeps, so the fold then restarts."""
    failed: dict[str, str] = {}
    while True:
        fold = Fold(State(dialect), events, False, context, failed)
        if (failure := _run(fold)) is None:
            return fold
        failed.update([failure])


def resume(state: State, events: list[Event], undone: Sequence[Event] = (), context: Context = ALONE) -> Fold:
    """Fold events that sort after all in a state, to the same result as `replay` or else to NeedsHistory.

    `undone` are events that were taken back off the state. It may hold outcomes that looked ahead to them.
    """
    changed = [*undone, *events]
    if reopen_the_past(state, changed) or any(event.action == ANVIL_MARK for event in changed):
        raise NeedsHistory
    fold = Fold(state, events, True, context, {})
    if _run(fold, any(event.action in prd_facts.KINDS for event in changed)):
        raise NeedsHistory
    return fold


def _run(fold: Fold, weigh_prds: bool = True) -> tuple[str, str] | None:
    """Apply every event. Stop at a batch that the policy keeps but that fails, and return its id and why."""
    state, journal, marks = fold.state, fold.state.journal, fold.marks
    if weigh_prds:
        fold.prd_policy = Policy(prd_facts.gather(fold, fold.failed_batches))
        if fold.resumed:
            _check_earlier_facts(fold)
    policy = fold.prd_policy
    for event in fold.events:
        mark = len(journal)
        marks.append(mark)
        if (rule := RULES.get(event.action)) is None:
            continue
        try:
            if event.carrier:
                raise Suppressed(recorded_reason(event.carrier))
            rule(fold, event)
        except (Suppressed, Malformed) as failure:
            state.undo(mark)
            _record_loss(fold, event, failure)
            if event.action == BATCH and event.id in policy.facts and event.id not in policy.losses:
                return event.id, str(failure)
        if fact := policy.facts.get(event.id):
            state.prd_facts.put(fact._replace(loss=policy.losses.get(event.id, "")))
    marks.append(len(journal))
    if weigh_prds:
        _settle_titles(state, policy)
    return None


def _check_earlier_facts(fold: Fold) -> None:
    """The policy must judge the facts that the state holds as it did before."""
    state = fold.state
    if any(fact.loss != fold.prd_policy.losses.get(fact.id, "") for fact in state.prd_facts.all()):
        raise NeedsHistory
    if any(aside.action == BATCH for aside in state.set_aside.all()):
        raise NeedsHistory


def _settle_titles(state: State, policy: Policy) -> None:
    for prd in state.prds.all():
        applied = [f for f in policy.facts.values() if f.prd_id == prd.id and f.substance and not state.set_aside[f.id]]
        title = policy.titles.get(prd.id, applied[-1].title if applied else prd.title)
        if title != prd.title:
            state.prds.put(prd._replace(title=title))


def _record_loss(fold: Fold, event: Event, failure: Suppressed | Malformed) -> None:
    if isinstance(failure, Malformed):
        fold.suppress(event, str(failure), INVALID)
        return
    if claim := fold.state.claims[failure.rests_on]:
        fold.state.claims.put(claim._replace(contested=True))
    if event.action == "claim.created":
        with suppress(Malformed):
            claims.claim_lost(fold, event)
    orphaned = []
    for payload in tasks_defined(event):
        task_id, title = loose(payload, "id"), loose(payload, "title")
        task = fold.state.tasks[task_id]
        same_task = (
            task and not is_hash_suffixed(task_id) and (task.title == title or fold.descends(event, task.event_id))
        )
        if task_id and not same_task:
            fold.add_rival(event, task_id, title)
            orphaned.append(f'{task_id} "{title}"')
    note = f"; set aside with it: {', '.join(orphaned)}" if orphaned and not event.carrier else ""
    fold.suppress(event, f"{failure}{note}", failure.kind)
