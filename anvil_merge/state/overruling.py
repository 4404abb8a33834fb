"""Clearing the way for chosen and accepted work.

bob's work on T001 was accepted, and then a merge brings alice's idle claim, which is earlier. The first pass of the
fold lets alice's claim count, and sets bob's aside with alice's as its blocker. The ruling is that hers gives way, and
the fold starts again. Rulings are only ever added, so this ends.
"""

from anvil_merge.log.event import Event
from anvil_merge.state import id_collisions
from anvil_merge.state.claim_lookahead import Lookahead, Role, creation_of, outcome_of, reviews_of
from anvil_merge.state.fields import CHOICE, loose
from anvil_merge.state.fold import Fold, Rulings
from anvil_merge.state.model import IdCollision, State, key_of
from anvil_merge.state.precedence import Precedence, Rank, Work
from anvil_merge.state.reasons import Cause, NeedsHistory, Reason, SetAsideKind

_COUNTS = (SetAsideKind.REDUNDANT, SetAsideKind.RESTATED)
_RULED = (Reason.BEATEN_BY_CHOICE.code, Reason.BEATEN_BY_ACCEPTED_WORK.code)


def written_in(lookahead: Lookahead, precedence: Precedence) -> Rulings:
    """Return the rulings that events state: the new id of a task that was kept, and verdicts on other events."""
    rulings = Rulings()
    for choice in lookahead.with_role(Role.CHOOSES):
        payload = choice.payload
        if new_id := loose(payload, "new_task_id"):
            rulings.new_ids.setdefault(key_of(loose(payload, "event_id"), loose(payload, "old_task_id")), new_id)
    for verdict in lookahead.with_role(Role.OVERRULES):
        loser, winner = loose(verdict.payload, "event_id"), loose(verdict.payload, "superseded_by")
        if precedence.has_claim(winner) and not precedence.work_of(loser):
            cause = Cause(Reason.BEATEN_BY_VERDICT, (winner,), winner=winner, rests_on=(creation_of(winner),))
            rulings.overruled.setdefault(loser, cause)
    for loser, rival in precedence.gave_way.items():
        rulings.overruled.setdefault(loser, Cause(Reason.BEATEN_BY_PUBLISHED, (rival,), blockers=(rival,)))
    return rulings


def choices_reach_back(state: State, events: list[Event]) -> bool:
    """Tell whether the choices among some events could change an outcome in the state that those events follow.

    The choice of a claim that is itself among them cannot, if that state took one pass: `rule_on` asks for history
    before it overrules an earlier event. With more passes, the choice might have been the first to rule on one.
    """
    choices = [event.payload for event in events if event.action == CHOICE]
    if not choices:
        return False
    claims = {event.id for event in events if event.action == "claim.created"}
    if any(loose(choice, "event_id") not in claims or choice.get("new_task_id") for choice in choices):
        return True
    if state.dialect.uses_carriers or state.id_collisions.all():
        return True
    return any(aside.code in _RULED for aside in state.set_aside.all())


def rule_on(fold: Fold) -> bool:
    """Add the rulings that a finished pass calls for. Return whether there are any."""
    if not fold.causes or fold.state.dialect.local:
        return False
    rulings, before = fold.rulings, len(fold.rulings)
    stronger: set[str] = set()  # the events of the work that has not lost
    finished: set[str] = set()  # the ids of the tasks whose protected work counts
    waiting: set[str] = set()  # the tasks on which this pass has ruled. Weaker work on them is judged in the next.
    for work in fold.precedence.work:
        cause = _first_failure(fold, work)
        if cause is None:
            stronger.update(event.id for event in work.events)
            if not _is_moved(fold, work):
                finished.add(work.task_id)
        elif fold.resumed and not (work.whole and cause.blockers and fold.by_id.keys() >= set(cause.blockers)):
            raise NeedsHistory
        elif work.task_id in waiting or any(event.id in rulings.overruled for event in work.events):
            continue
        elif _make_way(fold, work, cause, stronger, work.task_id in finished):
            stronger.update(event.id for event in work.events)
            waiting.add(work.task_id)
    return len(rulings) > before


def _first_failure(fold: Fold, work: Work) -> Cause | None:
    causes = (fold.causes.get(event.id) for event in work.events)
    return next((cause for cause in causes if cause and cause.kind not in _COUNTS), None)


def _is_moved(fold: Fold, work: Work) -> bool:
    cause = fold.causes.get(work.events[-1].id)
    return cause is not None and cause.reason is Reason.MOVED


def _make_way(fold: Fold, work: Work, cause: Cause, stronger: set[str], id_is_earned: bool) -> bool:
    if cause.reason is not Reason.OTHER_TASK:
        return stronger.isdisjoint(cause.blockers) and _overrule(fold, work, cause.blockers)
    task_id, creation_id = cause.details
    collision = fold.state.id_collisions[key_of(creation_id, task_id)]
    return collision is not None and _bring_back(fold, work, collision, stronger, id_is_earned)


def _bring_back(fold: Fold, work: Work, collision: IdCollision, stronger: set[str], id_is_earned: bool) -> bool:
    """Give a finished task its own id if it can have it, best by letting its PRD revision win. Else give it another."""
    rulings, owner = fold.rulings, fold.state.tasks[collision.task_id]
    if collision.new_id or collision.id in rulings.new_ids:
        return False
    id_is_earned = id_is_earned or rulings.gives(collision.task_id)
    if not (id_is_earned or collision.old_carrier_id or collision.id in rulings.displaced_by_work):
        lost_to = fold.causes[collision.event_id].blockers
        revisions = tuple(blocker for blocker in lost_to if not (owner and blocker == owner.event_id))
        if stronger.isdisjoint(revisions) and _overrule(fold, work, revisions):
            return True
        if owner and (key := key_of(owner.event_id, owner.id)) not in rulings.displaced:
            rulings.displaced.add(key)
            rulings.displaced_by_work.add(key)
            if collision.id not in rulings.displaced:
                return True
            owner = None
    rulings.new_ids[collision.id] = id_collisions.derived_id(collision) if owner else collision.task_id
    return True


def _overrule(fold: Fold, work: Work, blockers: tuple[str, ...]) -> bool:
    if work.rank is Rank.CHOSEN:
        reason, details = Reason.BEATEN_BY_CHOICE, (work.decided_by.actor, work.claim_id or work.events[-1].id)
        cause = Cause(reason, details)
    else:
        cause = Cause(Reason.BEATEN_BY_ACCEPTED_WORK, (work.claim_id,))
    rests_on = (reviews_of(work.task_id), outcome_of(work.claim_id), creation_of(work.claim_id))
    cause = cause._replace(blockers=(work.events[-1].id,), winner=work.claim_id, rests_on=rests_on)
    own = {event.id for event in work.events}
    new = [blocker for blocker in blockers if blocker not in fold.rulings.overruled and blocker not in own]
    fold.rulings.overruled.update(dict.fromkeys(new, cause))
    return bool(new)
