"""What `share` and `sync` return. These are plain dictionaries, and `--json` prints them as they are."""

from typing import TypedDict

from anvil_merge.errors import Refusal
from anvil_merge.state.conflicts import Conflict


class Standing(TypedDict):
    """How a clone's shared log stands towards the branch."""

    remote: str | None  # None if the state is shared by this clone's worktrees alone
    unpublished: int
    synced_at: str | None


class Holder(TypedDict):
    claim_id: str
    claimed_by: str
    device: str
    device_label: str


class Holding(TypedDict):
    """Who holds a task in the published log."""

    task_id: str
    alias: str
    held: bool  # by the actor who asked
    holder: Holder | None
    message: str


class Synced(TypedDict):
    """What a sync did."""

    remote: str | None  # None if the state is shared by this clone's worktrees alone
    received: int
    sent: int
    retries: int  # how often another machine pushed first
    conflicts: list[Conflict]
    notices: list[str]
    task: Holding | None  # if the sync was asked about one


class SyncFailed(Refusal):
    """A sync stopped. `result` has what it had done until then, and what was not sent goes out with the next one."""

    def __init__(self, problem: Refusal, result: Synced) -> None:
        super().__init__(str(problem))
        self.result = result
