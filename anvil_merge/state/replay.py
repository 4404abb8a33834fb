"""Replay: the one fold from ordered events to state.

Most logs need one pass. Another follows if a pass assumed that an event counts and it does not, or if chosen or
accepted work was set aside. An event in a carrier is judged afresh, but see `_recorded_causes` and `Fold.concurrent`.
"""

from collections.abc import Sequence

from anvil_merge.log.event import ANVIL_MARK, Event, is_derived
from anvil_merge.state import derived_events, overruling, prd_facts
from anvil_merge.state.action import BesideAnvil
from anvil_merge.state.actions import ACTIONS, EFFECTS, ROLES
from anvil_merge.state.actions.plans import Displaces
from anvil_merge.state.claim_lookahead import Lookahead, Role, reopen_the_past
from anvil_merge.state.dialect import Dialect
from anvil_merge.state.fields import BATCH, claim_named
from anvil_merge.state.fold import ALONE, Context, Fold
from anvil_merge.state.model import Index, State
from anvil_merge.state.precedence import Precedence
from anvil_merge.state.reasons import CARRIED, CONFLICTS, Cause, NeedsHistory, SetAsideKind, Unmet


class _StartAgain(Exception):
    """A pass has learnt something that changes what it has already done."""


def replay(events: list[Event], dialect: Dialect, context: Context = ALONE) -> Fold:
    """Fold a whole history."""
    return _fold(State(dialect), events, False, context, weigh_prds=True)


def resume(state: State, events: list[Event], undone: Sequence[Event] = (), context: Context = ALONE) -> Fold:
    """Fold events that sort after all in a state, to the same result as `replay` or else to NeedsHistory.

    `undone` are events that were taken back off the state. It may hold outcomes that looked ahead to them.
    """
    changed = [*undone, *events]
    if reopen_the_past(state, changed, ROLES) or any(event.action == ANVIL_MARK for event in changed):
        raise NeedsHistory
    if overruling.choices_reach_back(state, changed):
        raise NeedsHistory
    return _fold(state, events, True, context, any(event.action in prd_facts.KINDS for event in changed))


def _fold(state: State, events: list[Event], resumed: bool, context: Context, weigh_prds: bool) -> Fold:
    start = len(state.journal)
    lookahead = Lookahead(events, ROLES)
    precedence = Precedence(events, lookahead, state if resumed else None)
    ruled = overruling.written_in(lookahead, precedence)
    while True:
        fold = Fold(state, events, resumed, context, lookahead, precedence, ruled)
        try:
            _one_pass(fold, weigh_prds)
            if not _note_failures(fold):
                if not overruling.rule_on(fold):
                    return fold
                ruled.failed.clear()  # they may have failed for the sake of what is now overruled
        except _StartAgain:
            pass
        state.undo(start)


def _one_pass(fold: Fold, weigh_prds: bool) -> None:
    state, marks = fold.state, fold.marks
    fold.excluded = _recorded_causes(fold) | fold.rulings.failed | fold.rulings.overruled
    if weigh_prds:
        prd_facts.weigh(fold)
    facts, excluded, journal = fold.prd_policy.facts, fold.excluded, state.journal
    for event in fold.events:
        mark = len(journal)
        marks.append(mark)
        if (effect := EFFECTS.get(event.action)) is None:
            continue
        if is_derived(event):
            derived_events.note_line(fold, event)
            continue
        try:
            if event.id in excluded:
                raise Unmet.of(excluded[event.id])
            effect(fold, event)
            if event.carrier:
                _note_needless_carrier(fold, event)
        except Displaces as displacement:
            _displace(fold, displacement.key)
        except Unmet as unmet:
            state.undo(mark)
            _handle_failure(fold, event, unmet)
        if fold.rests_on:
            fold.note_contested()
        if event.id in facts:
            prd_facts.store(fold, event.id)
    marks.append(len(journal))
    if weigh_prds:
        prd_facts.choose_titles(fold)


def _recorded_causes(fold: Fold) -> dict[str, Cause]:
    """Return the causes that carriers of format 1 record, by event id.

    Such a carrier is final, as its merge knew things that the log does not show. Protected work lifts it.
    """
    dialect, precedence = fold.state.dialect, fold.precedence
    recorded = {}
    for event in [event for event in fold.events if event.carrier] if dialect.uses_carriers else []:
        cause = dialect.recorded_cause(event)
        if cause and not precedence.work_of(event.id) and not precedence.work_under(claim_named(event)):
            recorded[event.id] = cause
    return recorded


def _handle_failure(fold: Fold, event: Event, unmet: Unmet) -> None:
    cause = derived_events.restate(fold, event, unmet)
    fold.rests_on += cause.rests_on
    cause = cause._replace(rests_on=tuple(fold.rests_on))
    policy = fold.prd_policy
    if event.action == BATCH and event.id in policy.facts and event.id not in policy.losses:
        fold.rulings.failed[event.id] = cause  # the policy may keep other plans and revisions without it
        raise _StartAgain
    explain = ACTIONS[event.action].when_set_aside
    if explain and cause.kind in CONFLICTS:
        derived_events.salvage(fold, event, explain(fold, event, cause))
    fold.set_aside(event, cause)
    if event.carrier and cause.kind not in CARRIED:
        _note_needless_carrier(fold, event)


def _note_needless_carrier(fold: Fold, event: Event) -> None:
    if ACTIONS[event.action].beside_anvil is not BesideAnvil.CARRIED:
        fold.state.unsettled.put(Index(event.id))


def _displace(fold: Fold, key: str) -> None:
    if fold.resumed:
        raise NeedsHistory
    fold.rulings.displaced.add(key)
    fold.rulings.failed.clear()
    raise _StartAgain


def _note_failures(fold: Fold) -> bool:
    """Exclude from the next pass each event that this one relied on and then set aside. Return whether any was.

    anvil never sees an event that is set aside, so in its logs no outcome may assume one. Submissions come last, as one
    may have failed only because of the others.
    """
    if not fold.state.dialect.uses_carriers:
        return False
    failed = {
        event_id: cause
        for event_id, cause in fold.causes.items()
        if event_id in fold.relied_on and event_id not in fold.excluded and cause.kind is SetAsideKind.LOST
    }
    if failed and not fold.by_id.keys() >= failed.keys():
        raise NeedsHistory
    first = {key: cause for key, cause in failed.items() if ROLES.get(fold.by_id[key].action) is not Role.SUBMITS}
    fold.rulings.failed.update(first or failed)
    return bool(failed)
