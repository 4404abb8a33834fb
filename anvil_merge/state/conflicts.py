"""Events that are set aside, explained to those whose work they are."""

from collections.abc import Callable, Iterable
from typing import TypedDict

from anvil_merge.log.actors import Names
from anvil_merge.log.event import Event, readable_time
from anvil_merge.state.fields import BATCH
from anvil_merge.state.model import Claim, IdCollision, SetAside, State, key_of
from anvil_merge.state.reasons import CARRIED, Reason
from anvil_merge.state.statuses import Decision

FindEvent = Callable[[str], Event | None]
_BEYOND_A_CHOICE = (Reason.CLAIM_ENDED.code, Reason.CONTENT_SET_ASIDE.code)


class Winner(TypedDict):
    claim_id: str
    claimed_by: str
    device: str
    device_label: str
    task_id: str
    event_id: str
    timestamp: str


class Conflict(TypedDict):
    """An event that does not count, and why."""

    event_id: str
    action: str
    actor: str
    device: str
    device_label: str
    timestamp: str
    task_id: str
    task_title: str
    claim_id: str
    code: str  # of the reason. It stays the same when the wording changes.
    reason: str
    winner: Winner | None  # the claim that beat this one
    keep: str  # the command that makes this count instead, or "" if there is none
    undoes_accepted_work: bool  # whether that command would
    remedy: str
    settled: bool  # False if the log still lacks its verdict or carrier


def explain(state: State, asides: Iterable[SetAside], find: FindEvent | None = None) -> list[Conflict]:
    """Describe those of some events that are conflicts, by task and time.

    `find` looks an event up by id, so that a report can say whose event won, and when.
    """
    lost = [aside for aside in asides if aside.is_conflict]
    left_out: dict[str, list[IdCollision]] = {}
    for collision in sorted(state.id_collisions.all()) if lost else []:
        if not collision.deleted_by:
            left_out.setdefault(collision.event_id, []).append(collision)
    found = [_conflict(state, aside, left_out.get(aside.id, []), find) for aside in lost]
    return sorted(found, key=lambda conflict: (conflict["task_id"], conflict["timestamp"], conflict["event_id"]))


def is_settled(state: State, aside: SetAside) -> bool:
    """Tell whether the log has the verdict and the carrier that an event which is set aside calls for."""
    if state.dialect.local:
        return True
    claim = state.claims[aside.claim_id]
    if claim and claim.event_id == aside.id and claim.superseded_by and not claim.has_verdict:
        return False
    return aside.carried or not state.dialect.uses_carriers or aside.kind not in CARRIED


def all_settled(state: State, asides: Iterable[SetAside]) -> bool:
    """Tell whether `reconcile` has nothing to change, given every event that is set aside and might be unsettled."""
    lines_differ = state.dialect.uses_carriers and state.unsettled.all()
    return not lines_differ and all(is_settled(state, aside) for aside in asides)


def _conflict(state: State, aside: SetAside, collisions: list[IdCollision], find: FindEvent | None) -> Conflict:
    task, claim = state.tasks[aside.task_id], state.claims[aside.claim_id]
    loser = claim if claim and claim.event_id == aside.id else None
    winner = _final_winner(state, loser) if loser else None
    reason = _why_it_won(state, winner, loser, aside) if winner and loser else aside.reason + _blocker(aside, find)
    return Conflict(
        event_id=aside.id,
        action=aside.action,
        actor=aside.actor,
        device=aside.device,
        device_label=aside.device_label,
        timestamp=aside.timestamp,
        task_id=aside.task_id,
        task_title=_title(state, aside) or (task.title if task else ""),
        claim_id=aside.claim_id,
        code=aside.code,
        reason=reason + _where_tasks_went(state, aside, collisions),
        winner=_winner(winner) if winner else None,
        keep=_keep_command(aside, loser, collisions),
        undoes_accepted_work=bool(winner and winner.task_id == aside.task_id and _is_accepted(state, winner)),
        remedy=_remedy(state, aside, winner, loser),
        settled=is_settled(state, aside),
    )


def _final_winner(state: State, loser: Claim) -> Claim | None:
    """Return the claim that beat this one in the end. A claim that won one merge may have lost the next."""
    winner, seen = state.claims[loser.superseded_by], {loser.id}
    while winner and (later := state.claims[winner.superseded_by]) and later.id not in seen:
        seen.add(winner.id)
        winner = later
    return winner


def _winner(claim: Claim) -> Winner:
    return Winner(
        claim_id=claim.id,
        claimed_by=claim.claimed_by,
        device=claim.device,
        device_label=claim.device_label,
        task_id=claim.task_id,
        event_id=claim.event_id,
        timestamp=claim.created_at,
    )


def _why_it_won(state: State, winner: Claim, loser: Claim, aside: SetAside) -> str:
    name = Names([winner.holder, loser.holder]).of(winner.holder)
    whose = f"{name}'s claim {winner.id} ({readable_time(winner.created_at)})"
    if winner.task_id != aside.task_id:
        whose += f" on {winner.task_id}, which shares a file or conflict group,"
    evidence = state.evidence[winner.evidence_id]
    if choice := state.choices[winner.event_id] or state.choices[evidence.event_id if evidence else ""]:
        return f"{whose} wins, as {choice.members[0]} chose to keep it"
    if _is_accepted(state, winner):
        return f"{whose} wins, as its work was accepted"
    if aside.code == Reason.BEATEN_BY_EARLIER_CLAIM.code:
        return f"{whose} is earlier by the log's clock, and wins"
    return f"{whose} wins, as it was published first, or had won before"


def _is_accepted(state: State, claim: Claim) -> bool:
    evidence = state.evidence[claim.evidence_id]
    return evidence is not None and evidence.decision == Decision.ACCEPTED


def _blocker(aside: SetAside, find: FindEvent | None) -> str:
    event = find(aside.blockers[0]) if find and aside.blockers and aside.code != Reason.OTHER_TASK.code else None
    if event is None:
        return ""
    return f"; {event.actor}'s {event.action} {event.id} ({readable_time(event.timestamp)}) wins"


def _title(state: State, aside: SetAside) -> str:
    """Return the title of the colliding task that an event meant, or "" if it meant the one that has the id."""
    if aside.code != Reason.OTHER_TASK.code:
        return ""
    task_id, creation_id = aside.details
    collision = state.id_collisions[key_of(creation_id, task_id)]
    return collision.title if collision else ""


def _where_tasks_went(state: State, aside: SetAside, collisions: list[IdCollision]) -> str:
    parts = [
        f'{collision.task_id} "{collision.title}" '
        + (f"counts as {collision.new_id}" if collision.new_id else "is set aside with it")
        for collision in collisions
    ]
    if aside.action == BATCH and state.derived[aside.id] and not collisions:
        parts.append("the tasks that it adds still count")
    return "".join(f"; {part}" for part in parts)


def _keep_command(aside: SetAside, loser: Claim | None, collisions: list[IdCollision]) -> str:
    if collisions:
        return "" if all(collision.new_id for collision in collisions) else f"anvil-merge keep {aside.id}"
    if aside.code == Reason.OTHER_TASK.code:
        return f"anvil-merge keep {aside.details[1]}"
    if aside.code == Reason.GAVE_WAY.code:
        return ""
    if loser:
        return f"anvil-merge keep {loser.id}"
    if aside.action == "evidence.submitted" and aside.code != Reason.CLAIM_SUPERSEDED.code:
        return f"anvil-merge keep {aside.id}"
    return f"anvil-merge keep {aside.id}" if aside.blockers and aside.code not in _BEYOND_A_CHOICE else ""


def _remedy(state: State, aside: SetAside, winner: Claim | None, loser: Claim | None) -> str:
    if winner and loser and state.dialect.anvil and winner.claimed_by == loser.claimed_by:
        both = f"anvil cannot tell two machines that are both {loser.claimed_by} apart."
        return f"{both} Set ANVIL_ACTOR to another name on one of them."
    if aside.action in ("prd.parsed", "prd.revised"):
        return f"`anvil-merge show {aside.id}` prints its text. To have both, {state.dialect.how_to_revise}."
    return ""
