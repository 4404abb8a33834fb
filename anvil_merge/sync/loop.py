"""`Sync`: the one loop. It pulls from every peer, pushes to the branch, and starts again if another machine was first.

git lets only one push move the branch from a given commit, and that is the lock between machines.
"""

import itertools
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from functools import cached_property

from anvil_merge.errors import Busy, Code, Refusal, describe
from anvil_merge.log.event import Event, timestamp_of
from anvil_merge.results import Synced
from anvil_merge.state.conflicts import Conflict
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import THIS_CLONE
from anvil_merge.sync import anvil_submission_code, local_catch_up, pacing
from anvil_merge.sync.branch_peer import BranchPeer, Staged
from anvil_merge.sync.incoming_events import VERDICTS
from anvil_merge.sync.pacing import PATIENCE_SECONDS, Crowded, Retries
from anvil_merge.sync.peer import Pulled, Pushed, PushOutcome
from anvil_merge.sync.remote import Rejected, Remote, Unreachable
from anvil_merge.sync.request_queue import OwnRequest, Queue
from anvil_merge.sync.target_fetch import TargetBranch
from anvil_merge.sync.time_limit import TimeLimit
from anvil_merge.sync.tracked_peer import TrackedPeer

_POLL_SECONDS = 0.05


class Sync:
    """One exchange with the team. Its fields say what it did."""

    def __init__(self, store: SharedStore, attended: bool = False, limit: TimeLimit | None = None) -> None:
        self.store, self.limit = store, limit or TimeLimit()
        self.branch = BranchPeer(store, Remote.of(store, attended))
        self.received = self.sent = self.retries = 0
        self.conflicts: list[Conflict] = []
        self.problem: Refusal | None = None  # why it did not finish. What it had done until then stands.

    def run(self, request: OwnRequest | None = None, republish: bool = False) -> None:
        """Exchange events. The clone's waiting jobs are drafted after each pull, and go out with the rest.

        Given this command's own request, stop once that has an answer, which another process may give it.
        """
        with self._noting_problems():
            self.store.check_writable()
            self.pull_from_this_clone()
            with ExitStack() as turn:
                if self._wait_for_turn(turn, request):
                    if republish:
                        self.branch.republish()
                    self._serve(Queue(self.store, request), request)
        if request:  # whose caller should not wait long for a running anvil command
            return local_catch_up.pass_on(self.store)
        with self._noting_problems():
            if anvil := local_catch_up.workspace_peer(self.store):
                self.conflicts += anvil.push().conflicts

    def pull_from_this_clone(self) -> None:
        for peer in filter(None, (local_catch_up.workspace_peer(self.store), TrackedPeer(self.store))):
            self.conflicts += peer.pull().conflicts
        if self.store.is_anvils:
            with self.store.reporter.reporting_errors():
                anvil_submission_code.add(self.store)

    def accept_branch(self) -> None:
        """Take a rewound branch as it is. Call this before `run`."""
        self.pull_from_this_clone()
        with self.store.syncing(PATIENCE_SECONDS):
            pulled = self.branch.accept()
        self.received += len(pulled.events)
        self.conflicts += pulled.conflicts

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

    def _wait_for_turn(self, turn: ExitStack, request: OwnRequest | None) -> bool:
        """Take the sync lock, unless the request is answered first. Whoever has it gives up well before we do."""
        deadline = time.monotonic() + 2 * PATIENCE_SECONDS
        while not (request and request.read().answer):
            try:
                turn.enter_context(self.store.syncing(wait=0))
                return not (request and request.read().answer)
            except Busy:
                if not self.limit.left or time.monotonic() > deadline:
                    raise Busy("another sync in this clone is still waiting for the remote.") from None
                self.limit.sleep(_POLL_SECONDS)
        return False

    def _serve(self, queue: Queue, request: OwnRequest | None) -> None:
        try:
            self._until_published(queue, request)
        except Unreachable as problem:
            if not problem.is_final and self.limit.left:  # the others may have other keys, or more time
                queue.give_up(problem)
            raise
        finally:
            with self.store.reporter.reporting_errors():
                queue.keep_originals()
        with self.store.reporter.reporting_errors():  # the exchange is done, and must not look as if it had failed
            self._note_success()

    def _until_published(self, queue: Queue, request: OwnRequest | None) -> None:
        """Fetch, draft and push, until the remote takes a push or this command's request is answered."""
        first_head, pushed, retries = self.store.head, Pushed(), Retries(self.store, self.limit)
        skips_first_fetch = request is not None and pacing.may_skip_fetch(self.store)
        for number in itertools.count():
            if has_fetched := number > 0 or not skips_first_fetch:
                queue.fetching()
                self._count(self._pull(), ours=pushed.events)
            queue.answer_arrivals()
            if pushed.events and self.store.has_published(pushed.events):  # only the answer was lost
                self.sent += len(pushed.events)
                self.branch.end_restoring()
                return queue.accepted()
            if request and request.answer:
                return
            self._pause_or_give_up(pushed, retries)
            staged = self._stage(queue)
            if staged is None and request and request.answer:
                return
            pushed = self._push(staged, queue) if staged else Pushed()
            if pushed.problem:
                self._after_failed_push(pushed, has_fetched, retries)
            elif staged:
                return self._after_push(queue, pushed, has_fetched, met_others=pushed.onto != first_head)

    def _pause_or_give_up(self, pushed: Pushed, retries: Retries) -> None:
        """Judge the last push, now that a fetch has shown whether the branch has moved since."""
        if pushed.problem and (pushed.outcome is PushOutcome.INTERRUPTED or self.store.head == pushed.onto):
            retries.after_failure(pushed.problem)  # it lost no race: the connection or the host failed
        elif pushed.problem and retries.is_out_of_patience:
            raise Crowded(self.branch.remote.name)

    def _stage(self, queue: Queue) -> Staged | None:
        """Draft the waiting jobs after what is unpublished. Return None if nothing may be pushed before a fetch."""
        self._use_time_left()
        with self.store.locked():
            drafted = queue.draft()
            return None if drafted is None else self.branch.stage(drafted)

    def _pull(self) -> Pulled:
        def attempt() -> Pulled:
            self._use_time_left()
            return self._target.pull_with(self.branch)

        return Retries(self.store, self.limit).despite_failures(attempt)

    @cached_property
    def _target(self) -> TargetBranch:
        return TargetBranch(self.store, self.branch.remote)

    def _push(self, staged: Staged, queue: Queue) -> Pushed:
        started = time.monotonic()
        try:
            pushed = self.branch.push(staged)
        except Refusal:  # as by the secret gate, before anything was sent
            queue.turned_down()
            raise
        if pushed.problem and (pushed.outcome is not PushOutcome.INTERRUPTED or pushed.problem.is_final):
            queue.turned_down()
        return pushed._replace(onto=staged.parent.commit, seconds=time.monotonic() - started)

    def _use_time_left(self) -> None:
        """Let the next connection last no longer than the caller will wait."""
        if not (left := self.limit.left):
            if self.retries:
                raise Crowded(self.branch.remote.name)
            raise Unreachable("the time for this command ran out.")
        self.branch.remote.timeout = min(self.branch.remote.timeout, round(left + 0.05, 1))

    def _after_push(self, queue: Queue, pushed: Pushed, has_fetched: bool, met_others: bool) -> None:
        self.sent += len(pushed.events)
        self.conflicts += pushed.conflicts
        if pushed.outcome is PushOutcome.ACCEPTED:
            queue.accepted()
            with self.store.reporter.reporting_errors():
                self.store.database.forget(Fact.REFUSED_PUSH)
                pacing.note_push(self.store, has_fetched, met_others)

    def _after_failed_push(self, pushed: Pushed, has_fetched: bool, retries: Retries) -> None:
        """Raise a refusal, or pause after a lost race."""
        if pushed.problem and pushed.outcome is PushOutcome.REFUSED:
            if not has_fetched:
                self._pull()  # which tells a remote that is out of reach from one that refuses pushes
            with self.store.reporter.reporting_errors():
                self.store.database.set(Fact.REFUSED_PUSH, str(pushed.problem))
            raise pushed.problem
        if pushed.outcome is PushOutcome.BEATEN:
            self.retries += 1
            if has_fetched:  # otherwise it lost no race, and was only behind
                retries.after_loss(self.retries, pushed.seconds)

    def _count(self, pulled: Pulled, ours: Sequence[Event]) -> None:
        """Count what a pull brought, and say who lost a contest that another machine settled."""
        own_ids = {event.id for event in ours}
        self.received += sum(event.id not in own_ids for event in pulled.events)
        self.conflicts += pulled.conflicts
        losers = {event.parent for event in pulled.events if event.action in VERDICTS}
        if losers := losers - {conflict["event_id"] for conflict in self.conflicts}:
            self.conflicts += [found for found in self.store.query(Projection.conflicts) if found["event_id"] in losers]

    def _note_success(self) -> None:
        self.store.database.set(Fact.LAST_SYNC, {"at": timestamp_of(datetime.now(UTC).replace(microsecond=0))})

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except Refusal as problem:
            self.problem = self.problem or problem
        except OSError as problem:
            self.problem = self.problem or Refusal(describe(problem), Code.IO)


def try_sync(store: SharedStore, if_it_fails: str, attended: bool = False, limit: TimeLimit | None = None) -> bool:
    """Sync, and tell whether that was done. A failure becomes a notice, which opens with some words."""
    sync = Sync(store, attended, limit)
    sync.run()
    if sync.problem:
        store.reporter.say(f"{if_it_fails}: {sync.problem}")
    return not sync.problem
