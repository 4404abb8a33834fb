"""The commit hook's warning. anvil makes its own claims and sees only its own log, so it cannot be made to refuse."""

import sqlite3
from collections.abc import Iterable
from contextlib import closing, suppress
from datetime import UTC, datetime

from anvil_merge.errors import Refusal
from anvil_merge.log.event import Event
from anvil_merge.state.fields import claim_named, task_named
from anvil_merge.state.model import Task
from anvil_merge.state.statuses import ClaimStatus
from anvil_merge.storage.elsewhere import claim_obstacles, merged_view
from anvil_merge.storage.store import LogStore


def taken_claims(store: LogStore, added: Iterable[Event]) -> list[str]:
    """Warn of each claim among a commit's new events whose task is taken elsewhere. A warning never fails a commit."""
    claims = [event for event in added if event.action == "claim.created"]
    if claims and not merged_view.turned_off():
        with suppress(Refusal, OSError, sqlite3.Error):
            return _warnings(store, claims)
    return []


def _warnings(store: LogStore, claims: list[Event]) -> list[str]:
    said = []
    with closing(store.view(wait=2)) as view, merged_view.look(store) as elsewhere:
        for event in claims:
            claim, task = view.state.claims[claim_named(event)], view.state.tasks[task_named(event)]
            if not claim or not task or (claim.status != ClaimStatus.ACTIVE and not claim.evidence_id):
                continue
            forced = bool(event.payload.get("force"))
            why = claim_obstacles.taken(elsewhere, task, datetime.now(UTC), forced, but_for=claim.id)
            if why := why or _later_rival(elsewhere, task, claim.id):
                name = view.alias(task.id)
                said.append(f"this commit adds {claim.claimed_by}'s claim on {name}, but {name} {why}.")
    if said:
        said.append("A merge will set one of the claims aside. `anvil-merge next` lists the tasks that are free.")
    return said


def _later_rival(elsewhere: merged_view.Elsewhere, task: Task, claim_id: str) -> str:
    """Describe a later claim on the task that is made elsewhere in the clone.

    The claim being committed may be the one that wins. The other agent is at work on the task all the same.
    """
    if view := elsewhere.view:
        for rival in view.select(view.state.claims, "superseded_by = ?", claim_id):
            place = elsewhere.place_of(rival.event_id)
            if place and not rival.has_expired(datetime.now(UTC)):
                if rival.task_id == task.id:
                    return f"is also claimed by {rival.claimed_by} in {place}"
                other = view.alias(rival.task_id)
                return f"shares a file or conflict group with {other}, held by {rival.claimed_by} in {place}"
    return ""
