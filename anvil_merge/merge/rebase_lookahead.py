"""Looking ahead in a rebase or a series of cherry-picks, which merge one commit at a time.

A claim that was given up beats nobody. If a later commit gives it up, no earlier step may write a verdict in its
favour, as a verdict is final. Should that commit be skipped, the next merge or `reconcile` writes the verdict.
"""

from anvil_merge.log import carriers
from anvil_merge.log.event import OVERRULING, VERDICT
from anvil_merge.log.log import Log
from anvil_merge.merge.driver import Outcome
from anvil_merge.merge.shared_prefix import Buffer
from anvil_merge.state.actions import ROLES
from anvil_merge.state.claim_lookahead import Lookahead
from anvil_merge.state.fields import loose


def without_early_verdicts(outcome: Outcome, sides: tuple[Buffer, Buffer], last: Log) -> Outcome:
    """Take out of a merge its new verdicts for claims that are given up in the last commit's log, and their reports."""
    winners = {found["winner"]["claim_id"] for found in outcome.conflicts if found["winner"]}
    given_up = {claim_id for claim_id in winners if _is_given_up(claim_id, last)}
    rest, spared = outcome.rest, set()
    for line in (line for claim_id in given_up for line in Log(outcome.rest).lines_with(claim_id.encode())):
        event = carriers.unwrapped(line)
        is_for_it = event.action in (VERDICT, OVERRULING) and loose(event.payload, "superseded_by") in given_up
        if is_for_it and all(side.find(event.id.encode()) < 0 for side in sides):
            rest = rest.replace(line.line + b"\n", b"")
            spared.add(event.target_id)
    return outcome._replace(rest=rest, conflicts=[one for one in outcome.conflicts if one["claim_id"] not in spared])


def _is_given_up(claim_id: str, log: Log) -> bool:
    events = [carriers.unwrapped(line) for line in log.lines_with(claim_id.encode())]
    return Lookahead(events, ROLES).ends_undelivered(claim_id)
