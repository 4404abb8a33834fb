"""Looking ahead to what becomes of a claim. Whether it wins depends on that, and so on events that sort after it.

An outcome that looked ahead leaves a key in the `contested` table. A fold that resumes from a stored state asks for the
whole history if a new event has that key.
"""

from collections.abc import Container, Mapping
from enum import Enum, auto

from anvil_merge.log.event import Event, clock
from anvil_merge.state.fields import claim_named, claims_made, instant, loose, task_named
from anvil_merge.state.model import Claim, State
from anvil_merge.state.statuses import ClaimStatus


class Role(Enum):
    """The part that an action plays in deciding which claim wins."""

    CLAIMS = auto()
    RENEWS = auto()
    RELEASES = auto()
    EXPIRES = auto()
    SUBMITS = auto()
    REVIEWS = auto()
    REOPENS = auto()
    VERDICT = auto()  # on a claim
    OVERRULES = auto()  # a verdict on any other event
    CHOOSES = auto()


Roles = Mapping[str, Role]
ENDINGS = {Role.RELEASES: ClaimStatus.RELEASED, Role.EXPIRES: ClaimStatus.STALE}
_UNDER_A_CLAIM = (Role.RENEWS, Role.SUBMITS, *ENDINGS)


def creation_of(claim_id: str) -> str:
    return f"creation of {claim_id}"


def outcome_of(claim_id: str) -> str:
    return f"fate of {claim_id}"  # as snapshots store it


def reviews_of(task_id: str) -> str:
    return f"reviews of {task_id}"


class Lookahead:
    """The events of a fold, indexed by their role and by the claim that they are under."""

    def __init__(self, events: list[Event], roles: Roles) -> None:
        self.roles = roles
        by_action: dict[str, list[Event]] = {action: [] for action in roles}
        self._under: dict[str, list[Event]] = {}
        under_a_claim = {action for action, role in roles.items() if role in _UNDER_A_CLAIM}
        for event in events:
            if event.action in by_action:
                by_action[event.action].append(event)
                if event.action in under_a_claim:
                    self._under.setdefault(claim_named(event), []).append(event)
        self._by_action = by_action
        self.verdicts: dict[str, list[str]] = {}  # the winners that verdicts name, by the claim that lost
        for verdict in self.with_role(Role.VERDICT):
            self.verdicts.setdefault(claim_named(verdict), []).append(loose(verdict.payload, "superseded_by"))

    def with_role(self, role: Role) -> list[Event]:
        lists = [events for action, events in self._by_action.items() if self.roles[action] is role]
        return lists[0] if len(lists) == 1 else sorted((event for events in lists for event in events), key=clock)

    def under(self, claim_id: str, role: Role) -> list[Event]:
        return [event for event in self._under.get(claim_id, ()) if self.roles[event.action] is role]

    def ahead(self, claim_id: str, now: Event, excluded: Container[str]) -> list[Event]:
        """Return the renewals, endings and submissions of a claim that sort after an event."""
        later = (event for event in self._under.get(claim_id, ()) if clock(event) > clock(now))
        return [event for event in later if event.id not in excluded]

    def submissions(self, events: list[Event]) -> list[Event]:
        return [event for event in events if self.roles[event.action] is Role.SUBMITS]

    def is_given_up(self, claim: Claim, now: Event, ahead: list[Event]) -> bool:
        """Tell whether a claim submits nothing, and is released, goes stale, or has no lease left by now."""
        if claim.evidence_id or claim.bundle_claim_id or self.submissions(ahead):
            return False
        if claim.status != ClaimStatus.ACTIVE or any(self.roles[event.action] in ENDINGS for event in ahead):
            return True
        leases = [claim.lease_expires_at, *(loose(event.payload, "lease_expires_at") for event in ahead)]
        ends = [end for end in map(instant, leases) if end]
        return bool(ends) and max(ends) <= now.instant

    def ending(self, claim_id: str) -> ClaimStatus | None:
        """Return the status in which a release or an expiry leaves a claim, if the log has one."""
        roles = (self.roles[event.action] for event in self._under.get(claim_id, ()))
        return next((ENDINGS[role] for role in roles if role in ENDINGS), None)

    def ends_undelivered(self, claim_id: str) -> bool:
        """Tell whether a claim is released or goes stale, with nothing submitted."""
        return bool(self.ending(claim_id)) and not self.under(claim_id, Role.SUBMITS)


def reopen_the_past(state: State, events: list[Event], roles: Roles) -> bool:
    """Tell whether adding or removing these events could change an outcome that the state already holds."""
    return any(_reopens(state, event, roles[event.action]) for event in events if event.action in roles)


def _reopens(state: State, event: Event, role: Role) -> bool:
    if role is Role.OVERRULES:
        return True
    if role is Role.CHOOSES:  # `overruling.choices_reach_back` judges these
        return False
    if role is Role.CLAIMS:
        return any(state.contested[creation_of(claim_id)] for claim_id in claims_made(event))
    if role is Role.REOPENS:
        return bool(event.payload.get("reviews"))
    if role is Role.REVIEWS:
        return bool(state.contested[reviews_of(task_named(event))])
    claim = state.claims[claim_named(event)]
    if claim is None:
        return False
    if role is Role.VERDICT or state.contested[outcome_of(claim.id)]:
        return True
    return role is Role.SUBMITS and bool(claim.generation) and claim.status != ClaimStatus.ACTIVE
