"""The work that no merge may undo, and the verdicts that still stand.

Who wins, in order: a person's choice, accepted work, a verdict, and the earliest claim. This module finds the first
three in a log. The last is in `actions/claims.py`, and `overruling.py` clears the way for the first two.
"""

from bisect import bisect_left
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

from anvil_merge.log.event import Event, clock
from anvil_merge.state.claim_lookahead import Lookahead, Role
from anvil_merge.state.fields import claim_named, claims_made, loose, nested, submission_judged, task_named
from anvil_merge.state.model import State
from anvil_merge.state.reasons import NeedsHistory
from anvil_merge.state.statuses import Decision


class Rank(IntEnum):
    CHOSEN = 1
    ACCEPTED = 2
    VOIDED = 3  # accepted, then voided or reopened. It still beats an idle claim, as that may be set aside.


class Work(NamedTuple):
    """Events that must count together: a claim, any bundle that it is on, its submission, and that one's review."""

    rank: Rank
    decided_by: Event  # the choice or the acceptance
    events: list[Event]
    claim_id: str
    task_id: str
    whole: bool  # False if its claim or submission is not among the folded events


class Precedence:
    """Finds the chosen work, the accepted work and the standing verdicts among a fold's events."""

    def __init__(self, events: list[Event], lookahead: Lookahead, earlier: State | None) -> None:
        """`earlier` is the state from which a fold resumes."""
        self._events, self._lookahead, self._earlier = events, lookahead, earlier

    @cached_property
    def work(self) -> list[Work]:
        """List the protected work, strongest first: later choices, and then acceptances by their claim's clock."""
        accepted = [self._work_of(rank, review, review) for rank, review in self._acceptances()]
        accepted.sort(
            key=lambda work: (work.rank, -self._reopened.get(work.decided_by.id, 0), work.whole, clock(work.events[0]))
        )
        return [*self._chosen(), *accepted]

    @cached_property
    def _reopened(self) -> dict[str, int]:
        """Return the place of the first reopening that saw each review.

        Work that a reopening had not seen outranks the work that it had, and goes on doing so once it is reopened too.
        """
        places: dict[str, int] = {}
        for place, reopening in enumerate(self._lookahead.with_role(Role.REOPENS), 1):
            for review_id in loose(reopening.payload, "reviews").split():
                places.setdefault(review_id, place)
        return places

    @cached_property
    def _strongest(self) -> dict[str, Work]:
        return {event.id: work for work in reversed(self.work) for event in work.events}

    @cached_property
    def gave_way(self) -> dict[str, str]:
        """Map each event that gave way to a published one, and was not chosen after all, to that one."""
        verdicts = (verdict.payload for verdict in self._lookahead.with_role(Role.OVERRULES))
        found = {loose(one, "event_id"): rival for one in verdicts if (rival := loose(one, "gave_way_to"))}
        choices = self._lookahead.with_role(Role.CHOOSES)
        chosen = {loose(choice.payload, "event_id") for choice in choices if choice.id not in found}
        return {event_id: rival for event_id, rival in found.items() if event_id not in chosen}

    def work_of(self, event_id: str) -> Work | None:
        return self._strongest.get(event_id)

    @cached_property
    def _accepted(self) -> set[str]:
        return {event.id for work in self.work if work.rank is not Rank.CHOSEN for event in work.events}

    def is_accepted(self, event_id: str) -> bool:
        return event_id in self._accepted

    def work_under(self, claim_id: str) -> Work | None:
        claim = self._claims.get(claim_id)
        return self.work_of(claim.id) if claim else None

    def verdict_on(self, claim_id: str) -> str:
        """Return the claim that a standing verdict prefers to this one, or "".

        If verdicts lead round in a circle, as they do once the acceptance that reversed one is reverted, none stands.
        """
        winner = step = self._named_winner(claim_id)
        seen = set()
        while step and step not in seen:
            if step == claim_id:
                return ""
            seen.add(step)
            step = self._named_winner(step)
        return winner

    def has_claim(self, claim_id: str) -> bool:
        if claim_id in self._claims:
            return True
        if self._earlier and not self._earlier.claims[claim_id]:
            raise NeedsHistory  # the members of a bundle claim that was set aside have no record
        return self._earlier is not None

    def _named_winner(self, claim_id: str) -> str:
        winners = self._lookahead.verdicts.get(claim_id)
        if not winners or self.work_under(claim_id):
            return ""
        return next(filter(self.has_claim, winners), "")

    @cached_property
    def _by_id(self) -> dict[str, Event]:
        return {event.id: event for event in self._events}

    @cached_property
    def _claims(self) -> dict[str, Event]:
        made = reversed(self._lookahead.with_role(Role.CLAIMS))
        return {claim_id: event for event in made for claim_id in claims_made(event)}

    @cached_property
    def _submissions(self) -> dict[str, Event]:
        submitted = reversed(self._lookahead.with_role(Role.SUBMITS))
        return {loose(event.payload, "evidence_id") or event.id: event for event in submitted}

    @cached_property
    def _submissions_by_task(self) -> dict[str, list[Event]]:
        by_task: dict[str, list[Event]] = {}
        for event in self._lookahead.with_role(Role.SUBMITS):
            by_task.setdefault(task_named(event), []).append(event)
        return by_task

    def _judged(self, review: Event) -> Event | None:
        """Return the submission that a review is of. One that names none is of its task's latest."""
        if evidence_id := submission_judged(review):
            return self._submissions.get(evidence_id)
        submissions = self._submissions_by_task.get(task_named(review), [])
        before = bisect_left(submissions, clock(review), key=clock)
        return submissions[before - 1] if before else None

    def _acceptances(self) -> list[tuple[Rank, Event]]:
        """Return the acceptances that are protected, each with its rank.

        The first review of a submission stands, so an acceptance after a rejection is not protected.
        """
        reviews = [review for review in self._lookahead.with_role(Role.REVIEWS) if review.id not in self.gave_way]
        voided = {loose(nested(review.payload, "invalidation"), "accepted_event_id") for review in reviews}
        voided.update(self._reopened)
        judged, found = set(), []
        for review in reviews:
            submission = self._judged(review)
            if submission and submission.id in judged:
                continue
            if review.payload.get("decision") == Decision.ACCEPTED:
                found.append((Rank.VOIDED if review.id in voided else Rank.ACCEPTED, review))
            if submission:
                judged.add(submission.id)
        return found

    def _chosen(self) -> list[Work]:
        choices = [choice for choice in self._lookahead.with_role(Role.CHOOSES) if choice.id not in self.gave_way]
        return [
            self._work_of(Rank.CHOSEN, choice, kept)
            for choice in reversed(choices)
            if (kept := self._by_id.get(loose(choice.payload, "event_id"))) and not choice.payload.get("new_task_id")
        ]

    def _work_of(self, rank: Rank, decided_by: Event, last: Event) -> Work:
        """Follow a review back to its submission, and that to its claim."""
        events, role = [last], self._lookahead.roles.get(last.action)
        if role is Role.CLAIMS:
            return Work(rank, decided_by, events, next(iter(claims_made(last)), ""), task_named(last), True)
        if role is Role.REVIEWS and (submission := self._judged(last)):
            events.insert(0, submission)
        claim_id = claim_named(events[0])
        if claim := self._claims.get(claim_id):
            bundle_id = loose(claim.payload, "creation_event_id")
            bundle = self._by_id.get(bundle_id) if bundle_id else None
            events = [claim, bundle, *events] if bundle else [claim, *events]
        return Work(rank, decided_by, events, claim_id, task_named(last), claim is not None)
