"""`Writer`: how a write is made. It is committed here, or joins a batch, or in shared state is published first."""

import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from anvil_merge.api.caller import Caller, refusing_bad_text
from anvil_merge.errors import Code, Refusal
from anvil_merge.install.hook_repair import install_after_write
from anvil_merge.queries import claim_briefing, code_to_submit
from anvil_merge.queries.landing import Landing
from anvil_merge.results import Receipt
from anvil_merge.storage import evidence_buffer, team_settings, unjoined_clone
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.transaction import Author, Transaction, Write, add_aliases, begin
from anvil_merge.sync import local_catch_up
from anvil_merge.writes.job import Job, claims_in

if TYPE_CHECKING:
    from anvil_merge.sync.request_queue import OwnRequest

T = TypeVar("T")


class Writer:
    def __init__(self, caller: Caller, installs: bool = True) -> None:
        self._caller, self._installs = caller, installs
        self._unanswered: list[OwnRequest] | None = None  # those of the `answering` block that is open

    @contextmanager
    def answering(self) -> Iterator[Callable[[], None]]:
        """Delete the block's requests once it has passed their receipts on. If it raises, abandon them."""
        requests: list[OwnRequest] = []

        def never_arrived() -> None:
            for request in requests:
                request.restore()

        if self._unanswered is not None:  # the outer block decides
            yield never_arrived
            return
        self._unanswered = requests
        try:
            yield never_arrived
            for request in requests:
                if isinstance(request.answer, list):
                    request.delete()
        finally:
            self._unanswered = None
            for request in requests:
                request.withdraw()

    @property
    def author(self) -> Author:
        return Author(self._caller.actor, self._caller.device, self._caller.clock)

    @contextmanager
    def transaction(self) -> Iterator[Transaction]:
        """Yield the batch's transaction, or else a new one, which is committed unless the block raises."""
        if self._caller.batch:
            yield self._caller.batch
            return
        with ExitStack() as kept:
            with begin(self._caller.caught_up(), self.author) as work:
                self._caller.hear_of_losses(work.view)
                self._caller.batch = work
                try:
                    yield work
                finally:
                    self._caller.batch = None
                if work.is_publishing:
                    work.view.close()
                    kept.push(work.held.pop_all())
                else:
                    work.commit()
            if work.is_publishing:
                return self._publish_batch(work)
        if work.receipts:
            self._pass_on()
            self._install_if_first()
            notices = self._caller.store.reporter.take()
            for receipt in work.receipts:
                receipt["notices"] += notices

    def write(self, write: Write) -> Receipt:
        """Make a write in this clone."""

        def attempt() -> Receipt:
            with self.transaction() as work:
                return write(work)

        return self._again_if_corrupt(attempt)

    def claim(self, write: Write, offline: bool, here: bool) -> Receipt:
        """Make a claim. In shared state it is published first, unless it is `offline`."""
        self.join_if_shared(offline, here)
        with self.answering():
            receipt = self.write(write) if offline else self.run(Job([write], is_claim=True))[0]
            self.brief(receipt)
        if offline and self._caller.shared:
            receipt["confirmed"] = False
            receipt["notices"].append(
                "this claim is unconfirmed, and gives way to any that is published first. "
                "`anvil-merge sync TASK` will tell."
            )
        return receipt

    def join_if_shared(self, offline: bool, here: bool) -> None:
        """Before a claim, have a clone that may have missed the team's move to shared state ask the remote."""
        from anvil_merge.storage.elsewhere import merged_view

        if offline or here or merged_view.turned_off() or self._caller.shared:
            return
        if unjoined_clone.should_ask_remote(store := self._caller.store):
            from anvil_merge.sync import joining

            if shared := joining.ask_before_claim(store, may_join=not self._caller.batch):
                self._caller.use(shared)

    def could_claim(self, write: Write) -> bool:
        """Tell whether a claim of the next task would get another answer here than that none is free."""
        try:
            with begin(self._caller.caught_up(), self.author) as work:
                return bool(write(work))
        except Refusal as refusal:
            return refusal.code != Code.NOTHING_FREE

    def publish(self, write: Write) -> Receipt:
        """Make a write that others must see at once. In shared state it is published as it is made."""
        return self.run(Job([write]))[0]

    def run(self, job: Job) -> list[Receipt]:
        """Make a job's writes. In shared state they are published as they are made, or when their batch ends."""

        def write_here() -> list[Receipt]:
            with self.transaction() as work, work.savepoint():
                work.is_publishing = self._caller.shared is not None
                receipts = job.write(work)
                job.claim_next(work, receipts)
            return receipts

        self._caller.caught_up()
        if not (store := self._caller.shared) or self._caller.batch:
            return self._again_if_corrupt(write_here)
        with self.answering():
            receipts = self._again_if_corrupt(lambda: self._request(store, job))
            add_aliases(store, [*receipts, *claims_in(receipts)])
            with suppress(Refusal, OSError):  # the write is made, and must not look as if it had failed
                store.query(self._caller.hear_of_losses)
            self._install_if_first()
            receipts[-1]["notices"] += store.reporter.take()
            return receipts

    def _request(self, store: SharedStore, job: Job) -> list[Receipt]:
        from anvil_merge.sync import published_writes
        from anvil_merge.sync.request_queue import OwnRequest

        assert self._unanswered is not None
        request = OwnRequest(store, self.author, job)
        try:
            receipts = published_writes.publish(store, request, job, self._caller.limit)
        except BaseException:
            request.withdraw()
            with suppress(Refusal, OSError):  # it may explain the refusal
                store.query(self._caller.hear_of_rework)
            raise
        self._unanswered.append(request)
        return receipts

    def _publish_batch(self, work: Transaction) -> None:
        """Publish a batch's events as one job, and bring the receipts that were given out up to date."""
        from anvil_merge.writes.raw_event import repeat

        writes = [partial(repeat, **addition._asdict()) for addition in work.added]
        is_claim = any("confirmed" not in receipt for receipt in claims_in(work.receipts))
        for early, final in zip(work.receipts, self.run(Job(writes, is_claim)) if writes else (), strict=True):
            early.update({"alias": final["alias"], "event_id": final["event_id"], "confirmed": final["confirmed"]})
            early["redacted"], early["notices"] = final["redacted"], early["notices"] + final["notices"]

    def try_sync(self) -> bool:
        """Sync if the state is shared, and tell whether that was done. A failure becomes a notice."""
        from anvil_merge.sync import loop

        if not (self._caller.caught_up() and self._caller.shared):
            return False
        words = "the sync failed, and until one works this gives way to a published rival"
        return loop.try_sync(self._caller.shared, words, limit=self._caller.limit)

    def _again_if_corrupt(self, attempt: Callable[[], T]) -> T:
        """Make a write, and once more if it is the first to find the projection corrupt. It wrote nothing then."""
        with refusing_bad_text():
            try:
                return attempt()
            except sqlite3.DatabaseError:
                self._caller.store.rebuild(on_disk=True).close()
                if self._caller.batch:
                    raise Refusal("the projection was corrupt, and is rebuilt. Run the batch again.") from None
                return attempt()

    @contextmanager
    def keeping_output(self, output: str | bytes | None) -> Iterator[str | None]:
        """Store a command's output, and yield its hash. It is taken back if the write, or its batch, is refused."""
        if output is None:
            yield None
            return
        with ExitStack() as kept:
            body = output.encode(errors="replace") if isinstance(output, str) else output
            yield kept.enter_context(evidence_buffer.keeping_output(self._caller.caught_up().folder, body))
            if self._caller.batch:
                self._caller.batch.held.push(kept.pop_all())

    def excerpt(self, output: str | bytes | None, share: bool | None, notices: list[str]) -> str:
        """Return as much of a submission's output as goes into the log."""
        if share and output is None:
            raise Refusal("there is no output to share. Give it, as with --output-file.")
        if not output or not (team_settings.shares_output(self._caller.store.folder) if share is None else share):
            return ""
        from anvil_merge.queries import details

        excerpt, kinds = details.shared_excerpt(self._caller.store.folder, output)
        notices += [f"kept a secret ({kind}) out of the shared output." for kind in kinds]
        return excerpt

    def on_this_branch(self, write: Write) -> Write:
        """Give a claim or renewal this worktree's branch, from which another agent could go on."""
        return partial(write, branch=code_to_submit.work_branch(self._caller.store))

    def brief(self, claim: Receipt) -> None:
        """Tell a claim's holder of earlier attempts, and of code that this worktree lacks."""
        with self._caller.store.reporter.reporting_errors():  # the claim is made, and must not look as if it had failed
            self._caller.read(
                lambda view: claim_briefing.add_to_receipt(Landing(self._caller.store, view), claim), tell=False
            )
        claim["notices"] += self._caller.store.reporter.take()

    def _install_if_first(self) -> None:
        if self._installs and (line := install_after_write(self._caller.store.folder)):
            self._caller.store.reporter.say(line)

    def _pass_on(self) -> None:
        if self._caller.shared:
            local_catch_up.pass_on(self._caller.shared)
