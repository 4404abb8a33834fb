"""Suppressed events, explained to those whose work they are."""

from collections.abc import Iterable
from typing import TypedDict

from anvil_merge.state.model import LOST, SKIPPED, Claim, Setback, State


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


def explain(state: State, setbacks: Iterable[Setback]) -> list[Conflict]:
    found = [_conflict(state, setback) for setback in setbacks if setback.kind in (LOST, SKIPPED)]
    return sorted(found, key=lambda conflict: (conflict["task_id"], conflict["timestamp"], conflict["event_id"]))


def _conflict(state: State, setback: Setback) -> Conflict:
    task = state.tasks[setback.task_id]
    claim = state.claims[setback.claim_id]
    loser = claim if claim and claim.event_id == setback.id else None
    winner = state.claims[loser.superseded_by] if loser else None
    lacks_verdict = bool(loser and loser.superseded_by and not loser.has_verdict)
    lacks_carrier = state.dialect.uses_carriers and setback.kind == LOST and not setback.carried
    return Conflict(
        event_id=setback.id,
        action=setback.action,
        actor=setback.actor,
        timestamp=setback.timestamp,
        task_id=setback.task_id,
        task_title=task.title if task else "",
        claim_id=setback.claim_id,
        reason=_why_it_won(winner, setback) if winner else setback.reason,
        winner=_winner(winner) if winner else None,
        remedy=_remedy(state, setback),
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


def _why_it_won(winner: Claim, setback: Setback) -> str:
    where = "" if winner.task_id == setback.task_id else f" on {winner.task_id}, which shares a file or conflict group,"
    return f"{winner.claimed_by}'s claim {winner.id}{where} is earlier by the log's clock, and wins"


def _remedy(state: State, setback: Setback) -> str:
    if not setback.action.startswith(("prd.p", "prd.revis", "planning.", "task.created", "task.expanded")):
        return ""
    return f"`anvil-merge show {setback.id}` prints it. To bring it back, {state.dialect.how_to_replan}."
