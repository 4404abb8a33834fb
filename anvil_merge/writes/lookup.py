"""From the names that a caller gives to the records that a write is about."""

from collections.abc import Sequence

from anvil_merge.errors import Code, Refusal, Unknown
from anvil_merge.state.model import Claim, Task
from anvil_merge.state.statuses import ClaimStatus
from anvil_merge.storage.transaction import Transaction


class NoActiveClaim(Refusal):
    """This worktree knows of none. Another may."""

    code = Code.NOT_HOLDER


def task(work: Transaction, name: str) -> Task:
    if found := work.state.tasks[work.view.resolve(name)]:
        return found
    raise Unknown(name, "task")


def project_id(work: Transaction) -> str:
    return min((project.id for project in work.state.projects.all()), default="project")


def active_claim(work: Transaction, name: str | None) -> Claim:
    """Return the active claim that a name means: the claim's own, its task's, or none for the actor's only one.

    It can only be acted on where it is, so a refusal says where that is. Whether the actor may act on it is for the
    transaction to say.
    """
    try:
        return _active_claim_here(work, name)
    except (NoActiveClaim, Unknown):
        from anvil_merge.storage.elsewhere import claim_obstacles, merged_view  # most writes look at no other place

        with merged_view.look(work.store) as elsewhere:
            if holder := claim_obstacles.claimed_elsewhere(elsewhere, name, work.author.actor):
                raise Refusal(f"{holder}. Run this there, or merge that first.") from None
        raise


def _active_claim_here(work: Transaction, name: str | None) -> Claim:
    claims, me = work.state.claims, work.author.actor
    if name is None:
        known = work.view.load(claims, "status = 'active' AND claimed_by = ?", me.name)
        mine = [claim.id for claim in known if claim.status == ClaimStatus.ACTIVE and claim.holder.same_as(me)]
        if len(mine) != 1:
            refusal = Refusal if mine else NoActiveClaim
            raise refusal(f"{me.name} has {len(mine)} active claims. Name the task or claim that you mean.")
        name = mine[0]
    claim = claims[work.view.resolve(name)] or claims[task(work, name).claim_id]
    if not claim or claim.status != ClaimStatus.ACTIVE:
        raise NoActiveClaim(f"{name} has no active claim. `anvil-merge show {name}` gives its history.")
    return claim


def listed(values: Sequence[str], argument: str) -> list[str]:
    """Return a list argument, or refuse a string: `files="a.py"` would name the four files a, ., p and y."""
    if isinstance(values, str):
        raise Refusal(f"{argument} takes a list, and was given one string. Put it in a list.")
    return list(values)
