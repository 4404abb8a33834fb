"""Suppressed events, explained to those whose work they are."""

from collections.abc import Iterable
from typing import TypedDict

from anvil_merge.state.model import LOST, SKIPPED, Claim, SetAside, State


class Winner(TypedDict):
    claim_id: str
    claimed_by: str
    task_id: str
    event_id: str
    timestamp: str


class Conflict(TypedDict):
    """An event that does not count, and why."""

    event_id: str
    action: str
    actor: str
    timestamp: str
    task_id: str
    task_title: str
    claim_id: str
    reason: str
    winner: Winner | None  # the claim that beat this one
    remedy: str
    settled: bool  # False if the log still lacks its verdict or carrier


def explain(state: State, asides: Iterable[SetAside]) -> list[Conflict]:
    found = [_conflict(state, aside) for aside in asides if aside.kind in (LOST, SKIPPED)]
    return sorted(found, key=lambda conflict: (conflict["task_id"], conflict["timestamp"], conflict["event_id"]))


def _conflict(state: State, aside: SetAside) -> Conflict:
    task = state.tasks[aside.task_id]
    claim = state.claims[aside.claim_id]
    loser = claim if claim and claim.event_id == aside.id else None
    winner = state.claims[loser.superseded_by] if loser else None
    lacks_verdict = bool(loser and loser.superseded_by and not loser.has_verdict)
    lacks_carrier = state.dialect.uses_carriers and aside.kind == LOST and not aside.carried
    return Conflict(
        event_id=aside.id,
        action=aside.action,
        actor=aside.actor,
        timestamp=aside.timestamp,
        task_id=aside.task_id,
        task_title=task.title if task else "",
        claim_id=aside.claim_id,
        reason=_why_it_won(winner, aside) if winner else aside.reason,
        winner=_winner(winner) if winner else None,
        remedy=_remedy(state, aside),
        settled=state.dialect.local or not (lacks_verdict or lacks_carrier),
    )


def _winner(claim: Claim) -> Winner:
    return Winner(
        claim_id=claim.id,
        claimed_by=claim.claimed_by,
        task_id=claim.task_id,
        event_id=claim.event_id,
        timestamp=claim.created_at,
    )


def _why_it_won(winner: Claim, aside: SetAside) -> str:
    where = "" if winner.task_id == aside.task_id else f" on {winner.task_id}, which shares a file or conflict group,"
    return f"{winner.claimed_by}'s claim {winner.id}{where} is earlier by the log's clock, and wins"


def _remedy(state: State, aside: SetAside) -> str:
    if not aside.action.startswith(("prd.p", "prd.revis", "planning.", "task.created", "task.expanded")):
        return ""
    return f"`anvil-merge show {aside.id}` prints it. To bring it back, {state.dialect.how_to_replan}."
