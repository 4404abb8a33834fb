"""Verdicts: lines that record which claim won, so that a loser is never revived behind its holder's back."""

from collections.abc import Container

from anvil_merge.log.event import OVERRULING, SYSTEM_ACTOR, VERDICT, Event
from anvil_merge.log.ids import envelope, issue
from anvil_merge.state.claim_lookahead import Role
from anvil_merge.state.fields import claim_named, claims_made, instant, loose, task_named
from anvil_merge.state.fold import Fold
from anvil_merge.state.reasons import NeedsHistory, SetAsideKind

_PART_OF_A_CLAIM = (Role.CLAIMS, Role.RENEWS, Role.EXPIRES, Role.SUBMITS, Role.VERDICT, Role.OVERRULES)


def due(fold: Fold, published: Container[str] | None) -> dict[str, Event]:
    """Return the verdicts that the log lacks, by the id of the losing event. A snapshot holds only settled claims."""
    if published is not None and (early := _for_renewed_claims(fold, published)):
        return early
    if not fold.causes:
        return {}
    found: dict[str, Event] = {}
    if published is not None:
        found = _for_published_work(fold, published) or _for_published_claims(fold, published)
    if not found:
        for event_id in fold.causes:
            loser = fold.by_id[event_id]
            claim = fold.state.claims[claims_made(loser)[0]] if loser.action == "claim.created" else None
            if claim and claim.event_id == event_id and claim.superseded_by and not claim.has_verdict:
                found[event_id] = _verdict(loser, claim.superseded_by)
    return {event_id: verdict for event_id, verdict in found.items() if verdict.id not in fold.by_id}


def _for_published_work(fold: Fold, published: Container[str]) -> dict[str, Event]:
    """Return the verdicts that protect published work.

    An unpublished review, release, closing or choice gives way to the published work that it would set aside. So
    does an unpublished claim to a closing. A choice, and the acceptance of other work, give way only to a review that
    their writer had not seen.
    """
    found: dict[str, Event] = {}
    roles = fold.lookahead.roles
    for event_id, cause in fold.causes.items():
        rival = fold.by_id[event_id]
        role = roles.get(rival.action)
        is_closing = rival.action == "task.closed" and cause.kind is SetAsideKind.LOST
        if event_id not in published or not (is_closing or role in (Role.RENEWS, Role.SUBMITS, Role.REVIEWS)):
            continue
        is_unseen_review = role is Role.REVIEWS and event_id in (fold.context.sides or ())
        for blocker in _all_blockers(fold, rival):
            if work := fold.precedence.work_of(blocker):
                loser = work.decided_by if is_unseen_review else None
            else:
                loser = fold.by_id.get(blocker)
            if loser and loser.id not in published and (is_closing or roles.get(loser.action) not in _PART_OF_A_CLAIM):
                payload = {"event_id": loser.id, "gave_way_to": event_id}
                fields = envelope(loser.instant, SYSTEM_ACTOR, OVERRULING, "verdict", loser.id, payload)
                if loser.id not in fold.precedence.gave_way:
                    found.setdefault(loser.id, issue(fields, loser.id, loser.lamport + 1))
    return {loser: verdict for loser, verdict in found.items() if verdict.id not in fold.by_id}


def _all_blockers(fold: Fold, event: Event) -> list[str]:
    """List the events that count and that block an event, or the work that it accepts, however indirectly."""
    work = fold.precedence.work_of(event.id)
    found = [part.id for part in (work.events if work else [event]) if part.id in fold.causes]
    for blocker in found:
        if further := fold.causes.get(blocker):
            found += [event_id for event_id in further.blockers if event_id not in found]
    return [blocker for blocker in found if blocker not in fold.causes]


def _for_published_claims(fold: Fold, published: Container[str]) -> dict[str, Event]:
    """Return the verdicts that protect published claims.

    Whatever is unpublished and stands in a published claim's way gives way, unless it is chosen or accepted.
    """
    found = {}
    for event_id, cause in fold.causes.items():
        claimed = fold.by_id[event_id]
        if event_id not in published or fold.lookahead.roles.get(claimed.action) is not Role.CLAIMS:
            continue
        winner = claims_made(claimed)[0]
        if fold.lookahead.ends_undelivered(winner):
            continue
        for blocker in cause.blockers:
            # A published claim that had expired does not win because a late submission turns up.
            stood = blocker in published and not fold.lookahead.ending(cause.winner)
            if stood or fold.precedence.work_of(blocker):
                continue
            if blocker not in fold.by_id:
                raise NeedsHistory
            verdict = _verdict(fold.by_id[blocker], winner)
            if verdict.id not in fold.by_id:
                found[blocker] = verdict
    return found


def _for_renewed_claims(fold: Fold, published: Container[str]) -> dict[str, Event]:
    """Return the verdicts that protect published renewals.

    An offline machine takes a lease for ended, but its holder has published a renewal. The renewal stands.
    """
    found = {}
    for expiry in fold.lookahead.with_role(Role.EXPIRES):
        if expiry.id in published or fold.state.set_aside[expiry.id]:
            continue
        claim_id = claim_named(expiry)
        renewals = [event for event in fold.lookahead.under(claim_id, Role.RENEWS) if event.id in published]
        ends = [instant(loose(renewal.payload, "lease_expires_at")) for renewal in renewals]
        verdict = _verdict(expiry, claim_id)
        if any(end and end > expiry.instant for end in ends) and verdict.id not in fold.by_id:
            found[expiry.id] = verdict
    return found


def _verdict(loser: Event, winner_id: str) -> Event:
    """Make the verdict on a loser.

    Every field derives from the loser and the winner, so clones that settle one contest write the same line.
    """
    if loser.action == "claim.created":
        claim_id = claims_made(loser)[0]
        payload = {"claim_id": claim_id, "task_id": task_named(loser), "superseded_by": winner_id}
        fields = envelope(loser.instant, SYSTEM_ACTOR, VERDICT, "claim", claim_id, payload)
    else:
        payload = {"event_id": loser.id, "superseded_by": winner_id}
        fields = envelope(loser.instant, SYSTEM_ACTOR, OVERRULING, "verdict", loser.id, payload)
    return issue(fields, loser.id, loser.lamport + 1)
