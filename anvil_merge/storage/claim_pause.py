"""The pause on claims that follows a restoration of the state branch.

The clone that restores the branch may be behind, so a task that looks free may be taken, or even done. No lease bounds
that, and git cannot list the other clones. So state.json says that claims are paused, until a person resumes them.
A move of the state pauses them too, and resumes them itself if it can: see sync/moving_home.py.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from anvil_merge.errors import Code, Refusal
from anvil_merge.state.statuses import ClaimStatus
from anvil_merge.storage import project_home as homes
from anvil_merge.storage.clone_database import CloneDatabase, Fact
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import BRANCH

WHY = f"claims are paused, as {BRANCH} is moving, or was restored from a clone that may have been behind"
WAY_OUT = (
    "If that lasts, have a person finish the move. Or else they run `anvil-merge sync --republish` in every other "
    "clone, and then `anvil-merge sync --resume` once."
)


class ClaimsPaused(Refusal):
    code = Code.REWOUND

    def __init__(self) -> None:
        super().__init__(f"{WHY}. {WAY_OUT}")


def is_on(database: CloneDatabase) -> bool:
    return bool(database.get(Fact.RESTORING) or ((home := homes.remembered(database)) and home.paused))


def refuse_unconfirmed_claim(store: SharedStore, way_out: str) -> None:
    """Refuse a restoration that would publish a new claim. It would beat a confirmed one that another clone has."""
    unpublished = {event.id for event in store.unpublished()}
    for claim in store.query(lambda view: view.select(view.state.claims, f"status = '{ClaimStatus.ACTIVE}'")):
        if claim.event_id in unpublished:
            raise Refusal(
                f"nothing was sent, as the claim {claim.id} of {claim.claimed_by} was never confirmed, and would "
                f"beat one that was. {way_out}",
                Code.REWOUND,
            )


@contextmanager
def restoring(database: CloneDatabase, may_be_behind: bool) -> Iterator[None]:
    """Make this clone's next push pause claims, even if another command makes it, unless the block is refused."""
    before = database.get(Fact.RESTORING)
    database.set(Fact.RESTORING, before or may_be_behind)
    try:
        yield
    except Refusal:
        database.set(Fact.RESTORING, before)
        raise
