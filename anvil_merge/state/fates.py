"""What becomes of each claim. Who wins a contest depends on events that sort after it."""

from anvil_merge.log.event import Event, clock
from anvil_merge.state.fields import VERDICT, claim_named, instant, loose
from anvil_merge.state.model import Claim, State

SUBMISSION = "evidence.submitted"
ENDINGS = {"claim.released": "released", "claim.stale": "stale"}
_ACTIONS = frozenset((VERDICT, SUBMISSION, "claim.renewed", *ENDINGS))


class Fates:
    def __init__(self, events: list[Event]) -> None:
        self.verdicts: dict[str, str] = {}
        self._about: dict[str, list[Event]] = {}
        for event in events:
            if event.action == VERDICT:
                self.verdicts.setdefault(claim_named(event), loose(event.payload, "superseded_by"))
            elif event.action in _ACTIONS:
                self._about.setdefault(claim_named(event), []).append(event)

    def _ahead(self, claim_id: str, now: Event) -> list[Event]:
        return [event for event in self._about.get(claim_id, ()) if clock(event) > clock(now) and not event.carrier]

    def delivers(self, claim_id: str, now: Event) -> bool:
        return any(event.action == SUBMISSION for event in self._ahead(claim_id, now))

    def gave_up(self, claim: Claim, now: Event) -> bool:
        """Tell whether a claim submits nothing, and is released, goes stale, or has no lease left by now."""
        if claim.evidence_id or claim.bundle_claim_id or self.delivers(claim.id, now):
            return False
        ahead = self._ahead(claim.id, now)
        if claim.status != "active" or any(event.action in ENDINGS for event in ahead):
            return True
        leases = [claim.lease_expires_at, *(loose(event.payload, "lease_expires_at") for event in ahead)]
        ends = [end for end in map(instant, leases) if end]
        return bool(ends) and max(ends) <= now.instant

    def ending(self, claim_id: str) -> str:
        """Return the last status of a claim that gave up."""
        return next(
            (ENDINGS[event.action] for event in self._about.get(claim_id, ()) if event.action in ENDINGS), "stale"
        )


def reopen_the_past(state: State, events: list[Event]) -> bool:
    """Tell whether adding or removing these events could change an outcome that the state already holds."""
    for event in events:
        if event.action in _ACTIONS and (claim := state.claims[claim_named(event)]):
            if event.action == VERDICT or claim.contested:
                return True
            if event.action == SUBMISSION and claim.generation and claim.status != "active":
                return True
    return False
