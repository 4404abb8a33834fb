"""Writing the fold's outcomes into the log: a verdict for each losing claim and, for anvil, carriers."""

from collections.abc import Callable, Set
from typing import NamedTuple

from anvil_merge.anvil import carriers
from anvil_merge.anvil.dialect import dialect_of
from anvil_merge.log.event import Event
from anvil_merge.log.ids import envelope, issue
from anvil_merge.log.lines import in_clock_order
from anvil_merge.state.conflicts import Conflict, explain
from anvil_merge.state.context import Context, Fold, NeedsHistory
from anvil_merge.state.fields import SYSTEM_ACTOR, VERDICT
from anvil_merge.state.fold import resume
from anvil_merge.state.history import Archives, evaluate
from anvil_merge.state.model import LOST, Claim, State

UNKNOWN_SIDES = Context({})


class Reconciled(NamedTuple):
    lines: list[Event]  # canonical
    state: State
    settled: set[str]  # the ids of the events that got a verdict or a carrier

    def conflicts(self, also: Set[str] = frozenset()) -> list[Conflict]:
        """Explain what was settled, the work under those claims, and any of some other events that do not count."""
        asides = self.state.set_aside.all()
        claims = {aside.claim_id for aside in asides if aside.id in self.settled} - {""}
        news = self.settled | also
        return explain(self.state, (found for found in asides if found.id in news or found.claim_id in claims))


def reconcile(lines: list[Event], archives: Archives, context: Context = UNKNOWN_SIDES) -> Reconciled:
    """Settle a git-mode log."""
    return _until_stable(lines, lambda events: evaluate(events, dialect_of(events), archives, context))


def sides_of_union_merges(written: list[Event]) -> Context:
    """Recover the sides from a file's order. Union writes one side, then the other, so there the lamport falls back."""
    sides: dict[str, int] = {}
    falls = [at for at in range(1, len(written)) if written[at].lamport < written[at - 1].lamport]
    for number, (start, fall, stop) in enumerate(zip([0, *falls], falls, [*falls[1:], len(written)], strict=False)):
        sides |= {event.id: 2 * number for event in written[start:fall] if event.lamport >= written[fall].lamport}
        sides |= {event.id: 2 * number + 1 for event in written[fall:stop]}
    return Context(sides)


def reconcile_after(state: State, lines: list[Event], context: Context) -> Reconciled:
    """Settle lines that sort after all in a state, as `reconcile` would settle the whole, or raise NeedsHistory."""
    mark = len(state.journal)

    def refold(events: list[Event]) -> Fold:
        state.undo(mark)
        return resume(state, events, context=context)

    result = _until_stable(lines, refold)
    open_ends = [found for found in explain(state, state.set_aside.all()) if not found["settled"]]
    if any(found["event_id"] not in result.settled for found in open_ends):
        raise NeedsHistory
    return result


def _until_stable(lines: list[Event], fold_of: Callable[[list[Event]], Fold]) -> Reconciled:
    """Setting an event aside can strand others, so this repeats until all that is left holds."""
    settled: set[str] = set()
    while True:
        fold = fold_of(carriers.unwrap(lines))
        verdicts = _verdicts(fold)
        lines = in_clock_order([*lines, *verdicts.values()]) if verdicts else lines
        settled.update(verdicts)
        if not fold.state.dialect.uses_carriers:
            return Reconciled(lines, fold.state, settled)
        reasons = {s.id: (s.task_id, s.reason) for s in fold.state.set_aside.all() if s.kind == LOST}
        reasons |= {
            event.id: (str(event.payload.get("task_id", "")), "a verdict") for event in lines if event.action == VERDICT
        }
        wrapped = {event.id: carriers.carry(event, *reasons[event.id]) for event in lines if event.id in reasons}
        if not wrapped:
            return Reconciled(lines, fold.state, settled)
        lines = in_clock_order(wrapped.get(event.id, event) for event in lines)
        settled.update(wrapped)


def _verdicts(fold: Fold) -> dict[str, Event]:
    """Return the verdicts that the log lacks, by the id of the losing event. A snapshot holds only settled claims."""
    verdicts = {}
    for claim in fold.state.claims.all():
        if claim.superseded_by and not claim.has_verdict and claim.event_id in fold.by_id:
            verdicts[claim.event_id] = _verdict(claim, fold.by_id[claim.event_id])
    return verdicts


def _verdict(claim: Claim, made: Event) -> Event:
    payload = {"claim_id": claim.id, "task_id": claim.task_id, "superseded_by": claim.superseded_by}
    fields = envelope(made.instant, SYSTEM_ACTOR, VERDICT, "claim", claim.id, payload)
    return issue(fields, made.id, made.lamport + 1)
