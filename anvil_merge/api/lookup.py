"""From the names that a caller gives to the records that a write is about."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from anvil_merge.errors import Refusal
from anvil_merge.log.actors import Actor
from anvil_merge.state.model import Claim, Task
from anvil_merge.state.statuses import ClaimStatus

if TYPE_CHECKING:
    from anvil_merge.api.transaction import Transaction


class Unknown(Refusal):
    def __init__(self, name: str, what: str = "id") -> None:
        super().__init__(f"there is no {what} {name[:100]}. `anvil-merge status` lists what there is.")


class NoActiveClaim(Refusal):
    """This worktree knows of none. Another may."""


def task(work: "Transaction", name: str) -> Task:
    if found := work.state.tasks[work.view.resolve(name)]:
        return found
    raise Unknown(name, "task")


def project_id(work: "Transaction") -> str:
    return min((project.id for project in work.state.projects.all()), default="project")


def active_claim(work: "Transaction", me: Actor, name: str | None) -> Claim:
    """Return the active claim that a name means: the claim's own, its task's, or none for the actor's only one.

    Whether the actor may act on it is for the transaction to say.
    """
    claims = work.state.claims
    if name is None:
        stored = work.view.select(claims, "status = 'active' AND claimed_by = ?", me.name)
        current = (claims[key] for key in {*(claim.id for claim in stored), *claims})
        mine = [
            claim.id for claim in current if claim and claim.status == ClaimStatus.ACTIVE and claim.holder.same_as(me)
        ]
        if len(mine) != 1:
            refusal = Refusal if mine else NoActiveClaim
            raise refusal(f"{me.name} has {len(mine)} active claims. Name the task or claim that you mean.")
        name = mine[0]
    claim = claims[work.view.resolve(name)] or claims[task(work, name).claim_id]
    if not claim or claim.status != ClaimStatus.ACTIVE:
        raise NoActiveClaim(f"{name} has no active claim. `anvil-merge show {name}` gives its history.")
    return claim


def listed(values: Sequence[str], argument: str) -> list[str]:
    """A string is a sequence too, so `files="a.py"` would otherwise name the four files a, ., p and y."""
    if isinstance(values, str):
        raise Refusal(f"{argument} takes a list, and was given one string. Put it in a list.")
    return list(values)
