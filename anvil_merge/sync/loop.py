"""`Sync`: the one loop. It pulls from every peer, pushes to the branch, and starts again if another machine was first.

git lets only one push move the branch from a given commit, and that is the lock between machines.
"""

import random
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime

from anvil_merge.errors import Busy, Code, Refusal
from anvil_merge.log.event import Event, timestamp_of
from anvil_merge.results import Synced
from anvil_merge.state.conflicts import Conflict
from anvil_merge.storage.database import Fact
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import THIS_CLONE, place
from anvil_merge.sync import auto_import
from anvil_merge.sync.branch_peer import BranchPeer
from anvil_merge.sync.merging import VERDICTS
from anvil_merge.sync.peer import Pulled, Pushed, PushOutcome
from anvil_merge.sync.remote import Rejected, Remote, Unreachable
from anvil_merge.sync.requests import Requests
from anvil_merge.sync.tracked_peer import TrackedPeer

PATIENCE_SECONDS = 120.0  # for a turn on a busy branch
_LONGEST_PAUSE_SECONDS = 1.0
_TRIES_AT_A_LOCKED_REF = 5


class Crowded(Refusal):
    """Other machines were first, every time."""

    code = Code.CROWDED


class Sync:
    """One exchange with the team. Its fields say what it did."""

    def __init__(self, store: SharedStore, attended: bool = False, patience: float = PATIENCE_SECONDS) -> None:
        self.store, self.patience = store, patience
        self.branch = BranchPeer(store, Remote.of(store, attended))
        self.received = self.sent = self.retries = 0
        self.conflicts: list[Conflict] = []
        self.problem: Refusal | None = None  # why it did not finish. What it had done until then stands.

    def run(self, requests: Requests | None = None, republish: bool = False) -> None:
        """Exchange events. The writes that are requested are drafted after each pull, and go out with the rest."""
        with self._noting_problems():
            self.store.check_writable()
            self.pull_from_this_clone()
            with self._turn():
                if republish:
                    self.branch.republish()
                self._until_published(requests)
                self._note_success()
        with self._noting_problems():
            if anvil := auto_import.workspace_peer(self.store):
                self.conflicts += anvil.push().conflicts

    def pull_from_this_clone(self) -> None:
        for peer in filter(None, (auto_import.workspace_peer(self.store), TrackedPeer(self.store))):
            self.conflicts += peer.pull().conflicts

    def result(self) -> Synced:
        """Return what was done, with the notices so far. The user then counts as told of its conflicts."""
        self.store.reporter.mark_shown(self.conflicts)
        name = self.branch.remote.name
        return Synced(
            remote=None if name == THIS_CLONE else name,
            received=self.received,
            sent=self.sent,
            retries=self.retries,
            conflicts=self.conflicts,
            notices=self.store.reporter.take(),
            task=None,
        )

    def advice(self) -> list[str]:
        """Say what follows from the problem, if there is one."""
        if isinstance(self.problem, Unreachable | Rejected):
            return ["Your work is kept, and goes out with the next sync or push."]
        return []

    def _until_published(self, requests: Requests | None) -> None:
        deadline = time.monotonic() + self.patience
        pushed, pushed_onto, locked_out = Pushed(), "", 0
        while True:
            self._count(self.branch.pull(), ours=pushed.events)
            if pushed.events and self.store.has_published(pushed.events):  # only the answer was lost
                self.sent += len(pushed.events)
                return requests.confirm() if requests else None
            if pushed.problem and self.store.head == pushed_onto:  # nobody else was first
                locked_out += 1
                if pushed.outcome is not PushOutcome.BEATEN or locked_out == _TRIES_AT_A_LOCKED_REF:
                    raise pushed.problem
            if pushed.problem and time.monotonic() > deadline:
                raise Crowded(f"other machines kept pushing {place(self.branch.remote.name)} first. Try again.")
            with self.store.locked():
                staged = self.branch.stage(requests.draft().events if requests else ())
            pushed, pushed_onto = self.branch.push(staged), staged.parent.commit
            if not pushed.problem:
                self.sent += len(pushed.events)
                self.conflicts += pushed.conflicts
                return requests.confirm() if requests else None
            if pushed.outcome is PushOutcome.REFUSED:
                raise pushed.problem
            self.retries += 1
            time.sleep(random.uniform(0, min(0.02 * 2**self.retries, _LONGEST_PAUSE_SECONDS)))

    def _count(self, pulled: Pulled, ours: Sequence[Event]) -> None:
        """Count what a pull brought, and say who lost a contest that another machine settled."""
        own_ids = {event.id for event in ours}
        self.received += sum(event.id not in own_ids for event in pulled.events)
        self.conflicts += pulled.conflicts
        losers = {event.parent for event in pulled.events if event.action in VERDICTS}
        if losers := losers - {conflict["event_id"] for conflict in self.conflicts}:
            self.conflicts += [found for found in self.store.query(Projection.conflicts) if found["event_id"] in losers]

    def _note_success(self) -> None:
        with self.store.reporter.reporting_errors():
            now = timestamp_of(datetime.now(UTC).replace(microsecond=0))
            self.store.database.set(Fact.LAST_SYNC, {"at": now})

    @contextmanager
    def _turn(self) -> Iterator[None]:
        try:
            with self.store.syncing(self.patience):
                yield
        except Busy:
            raise Busy("another sync in this clone is still waiting for the remote.") from None

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except Refusal as problem:
            self.problem = self.problem or problem
