"""Writing the fold's outcomes into the log: a verdict for each losing claim and, for anvil, carriers."""

from collections.abc import Callable, Container, Set
from typing import NamedTuple

from anvil_merge.anvil import replayable_lines
from anvil_merge.anvil.dialect import dialect_of
from anvil_merge.log import carriers
from anvil_merge.log.event import Event
from anvil_merge.log.lines import in_clock_order
from anvil_merge.merge import verdicts
from anvil_merge.state.conflicts import Conflict, all_settled, explain
from anvil_merge.state.fold import Context, Fold
from anvil_merge.state.model import State
from anvil_merge.state.reasons import NeedsHistory
from anvil_merge.state.replay import resume
from anvil_merge.state.snapshot_replay import evaluate
from anvil_merge.state.snapshots import Archives

UNKNOWN_SIDES = Context({})


class Reconciled(NamedTuple):
    lines: list[Event]  # canonical
    state: State
    settled: set[str]  # the ids of the events that got a verdict or a carrier

    def conflicts(self, also: Set[str] = frozenset()) -> list[Conflict]:
        """Explain what was settled, the work under those claims, and any of some other events that do not count."""
        asides = self.state.set_aside.all()
        claims = {aside.claim_id for aside in asides if aside.id in self.settled and aside.action == "claim.created"}
        news = self.settled | also
        chosen = [aside for aside in asides if aside.id in news or aside.claim_id in claims]
        blockers = {blocker for aside in chosen for blocker in aside.blockers}
        winners = {line.id: line for line in self.lines if line.id in blockers} if blockers else {}
        return explain(self.state, chosen, winners.get)


def reconcile(
    lines: list[Event], archives: Archives, context: Context = UNKNOWN_SIDES, published: Container[str] | None = None
) -> Reconciled:
    """Settle a git-mode log. If the ids of the `published` events are given, no other event beats their claims."""
    dialect = dialect_of(lines)
    return _until_stable(lines, lambda events: evaluate(events, dialect, archives, context), published)


def reconcile_after(
    state: State, lines: list[Event], context: Context, published: Container[str] | None = None
) -> Reconciled:
    """Settle lines that sort after all in a state, as `reconcile` would settle the whole, or raise NeedsHistory."""
    mark = len(state.journal)

    def refold(events: list[Event]) -> Fold:
        state.undo(mark)
        return resume(state, events, context=context)

    result = _until_stable(lines, refold, published)
    if not all_settled(state, state.set_aside.all()):
        raise NeedsHistory
    return result


def sides_of_union_merges(written: list[Event]) -> Context:
    """Recover the sides from a file's order. Union writes one side, then the other, so there the lamport falls back."""
    sides: dict[str, int] = {}
    falls = [at for at in range(1, len(written)) if written[at].lamport < written[at - 1].lamport]
    for number, (start, fall, stop) in enumerate(zip([0, *falls], falls, [*falls[1:], len(written)], strict=False)):
        sides |= {event.id: 2 * number for event in written[start:fall] if event.lamport >= written[fall].lamport}
        sides |= {event.id: 2 * number + 1 for event in written[fall:stop]}
    return Context(sides)


def _until_stable(
    lines: list[Event], fold_of: Callable[[list[Event]], Fold], published: Container[str] | None
) -> Reconciled:
    """Fold the lines and add what the fold calls for, until it calls for those very lines.

    This must repeat, as the new lines are events too.
    """
    settled: set[str] = set()
    carried_before = {line.target_id for line in lines if line.action == carriers.ACTION}
    tried: set[frozenset[str]] = set()
    while True:
        fold = fold_of(carriers.unwrap(lines))
        if due := verdicts.due(fold, published):
            settled.update(due)
            lines = in_clock_order([*lines, *due.values()])
            continue
        if not fold.state.dialect.uses_carriers:
            return Reconciled(lines, fold.state, settled)
        rendered = replayable_lines.render(lines, fold)
        if rendered == lines or (outcome := frozenset(line.id for line in rendered)) in tried:
            newly_carried = {event.id for event in fold.events if event.carrier} - carried_before
            return Reconciled(lines, fold.state, settled | newly_carried)
        tried.add(outcome)
        lines = rendered
