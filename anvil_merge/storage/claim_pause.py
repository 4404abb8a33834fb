"""The pause on claims that follows a restoration of the state branch, or a move.

The clone that restores the branch may be behind, so a task that looks free may be taken, or even done. No lease bounds
that, and git cannot list the other clones. So state.json says that claims are paused, until a person resumes them.
A move resumes them itself if it can: see sync/moving_home.py.
"""

from collections.abc import Iterator, Set
from contextlib import contextmanager

from anvil_merge.errors import Code, Refusal
from anvil_merge.state.statuses import ClaimStatus
from anvil_merge.storage import project_home as homes
from anvil_merge.storage.clone_database import CloneDatabase, Fact
from anvil_merge.storage.project_home import Home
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


def begin_for_move(database: CloneDatabase, new: Home, may_be_behind: bool) -> None:
    """Record that a move is about to pause claims at a new home, and may end that pause if it is the only reason."""
    may_resume = not may_be_behind and (not is_on(database) or is_for_move(database, new))
    database.set(Fact.PAUSED_FOR_MOVE, may_resume and new.location)


def is_for_move(database: CloneDatabase, home: Home) -> bool:
    return bool(database.get(Fact.PAUSED_FOR_MOVE) == home.location)


def leave_to_a_person(database: CloneDatabase) -> None:
    """Record that no move may end the pause."""
    database.forget(Fact.PAUSED_FOR_MOVE)


def note_home(database: CloneDatabase, named: Home) -> None:
    """Take note of a commit's state.json. Once a move's pause has ended, a later one is not the move's to end."""
    if not named.paused and is_for_move(database, named) and not database.get(Fact.RESTORING):
        leave_to_a_person(database)


def refuse_unconfirmed_claim(store: SharedStore, way_out: str, confirmed: Set[str] = frozenset()) -> None:
    """Refuse a restoration that would publish a new claim. It would beat a confirmed one that another clone has.

    `confirmed` has the ids of events that are published elsewhere.
    """
    unpublished = {event.id for event in store.unpublished()} - confirmed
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
