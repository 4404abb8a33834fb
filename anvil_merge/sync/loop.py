"""One sync: fetch, merge, scan what is outgoing, commit, push. If another machine pushed first, again from the top.

git lets only one push move the branch from a given commit, and that is the lock between machines. The log's own lock
is never held across the network, so writers go on meanwhile. What they write goes out with the next sync.
"""

import os
import random
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.errors import Busy, Refusal
from anvil_merge.log.event import OVERRULING, VERDICT, Event, timestamp_of
from anvil_merge.log.lines import join
from anvil_merge.state.conflicts import Conflict
from anvil_merge.storage import logfile, projection
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.projection import Projection
from anvil_merge.sync import branch, ledger, live, mark, neighbours, published, settings
from anvil_merge.sync.difference import Difference
from anvil_merge.sync.ledger import THIS_CLONE, Version, place
from anvil_merge.sync.neighbours import Neighbours
from anvil_merge.sync.published import Published
from anvil_merge.sync.remote import Rejected, Remote, default_remote
from anvil_merge.sync.results import Synced, SyncFailed

PATIENCE_SECONDS = 120.0  # for a turn on a busy branch
_LONGEST_PAUSE_SECONDS = 1.0
_TRIES_AT_A_LOCKED_REF = 5


class Draft(NamedTuple):
    """Events that are to reach the live log only once they are published, and the log that they follow."""

    log: bytes
    events: list[Event]


class Crowded(Refusal):
    """Other machines were first, every time."""


@dataclass
class Report:
    remote: str = ""
    received: int = 0
    sent: int = 0
    retries: int = 0
    conflicts: list[Conflict] = field(default_factory=list)
    notices: list[str] = field(default_factory=list)
    problem: Refusal | None = None  # why the sync did not finish. What it had done until then stands.

    def result(self) -> Synced:
        """Return the report as the API gives it, or raise SyncFailed."""
        result = Synced(
            remote=None if self.remote == THIS_CLONE else self.remote,
            received=self.received,
            sent=self.sent,
            retries=self.retries,
            conflicts=self.conflicts,
            notices=self.notices,
            task=None,
        )
        if self.problem:
            raise SyncFailed(self.problem, result)
        return result


@contextmanager
def turn(folder: Folder, wait: float) -> Iterator[None]:
    """Let one sync run at a time in a clone. The kernel frees this lock if its holder is killed."""
    path = os.path.join(folder.make_data(), "syncing")
    os.makedirs(path, exist_ok=True)
    with ExitStack() as held:
        try:
            held.enter_context(system.locked(path, wait))
        except Busy:
            raise Busy("another sync in this clone is still waiting for the remote.") from None
        yield


class Sync:
    """`Sync(folder).run()` exchanges events, and returns a report whatever goes wrong."""

    def __init__(self, folder: Folder, attended: bool = False, patience: float = PATIENCE_SECONDS) -> None:
        assert folder.worktree and folder.shared
        self.folder = folder
        self.remote = Remote(folder.worktree, ledger.load(folder).remote or default_remote(folder.worktree), attended)
        self.repo = self.remote.repo
        self.patience = patience
        self.report = Report(self.remote.name)
        self.cleared: set[bytes] = set()  # lines that have passed the secret gate
        self.draft: Draft | None = None  # the last one made
        self._neighbours = Neighbours(folder, notices=self.report.notices, conflicts=self.report.conflicts)
        self._unanswered: list[Event] = []  # what the last push sent, if it seemed to fail

    def run(self, republish: bool = False, make_draft: Callable[[], Draft] | None = None) -> Report:
        """`make_draft` is called after each fetch, and its events go out with the rest."""
        with self._noting_problems():
            other_logs = self._gather()
            with turn(self.folder, self.patience):
                if republish:
                    live.forget(self.repo, self.folder, self.remote.name)
                self._until_published(make_draft)
                ledger.remember(self.folder, synced_at=timestamp_of(datetime.now(UTC).replace(microsecond=0)))
                mark.put(self.folder, other_logs)
        with self._noting_problems():
            self._neighbours.give_to_anvil()
        return self.report

    def run_if_ahead(self) -> Report:
        """Use the network only if there is something to send."""
        other_logs, stamp = self._gather(), ledger.stamp(self.folder.log)
        if published.unpublished_ids(self.folder):
            return self.run()
        ledger.count(self.folder, ledger.load(self.folder).tip, stamp, unpublished=0)
        mark.put(self.folder, other_logs)
        return self.report

    def _gather(self) -> dict[str, str]:
        """Take in the clone's other logs. Return their stamps from before that."""
        stamps = {path: ledger.stamp(path) for path in neighbours.paths(self.folder)}
        self._neighbours.take_from_anvil()
        self._neighbours.take_from_worktrees()
        return stamps

    @contextmanager
    def _noting_problems(self) -> Iterator[None]:
        try:
            yield
        except Refusal as problem:
            self.report.problem = self.report.problem or problem

    def _until_published(self, make_draft: Callable[[], Draft] | None) -> None:
        deadline = time.monotonic() + self.patience
        rejection, rejected_at, locked_out = None, "", 0
        while True:
            known, tip = self._fetch()
            if rejection and tip == rejected_at:  # nobody else was first, so the remote itself said no
                locked_out += 1
                if not rejection.crowded or locked_out == _TRIES_AT_A_LOCKED_REF:
                    raise rejection
            if not make_draft and self._nothing_is_new(tip, known):
                return
            taken = self._take_in(tip, known)
            if self._arrived_after_all(taken):
                return
            if rejection and time.monotonic() > deadline:
                raise Crowded(f"other machines kept pushing {place(self.remote.name)} first. Try again.")
            try:
                return self._publish(taken, make_draft)
            except Rejected as failure:
                rejection, rejected_at = failure, taken.published.version.commit
            self.report.retries += 1
            time.sleep(random.uniform(0, min(0.02 * 2**self.report.retries, _LONGEST_PAUSE_SECONDS)))

    def _fetch(self) -> tuple[Version, str]:
        """Return what was known to be published before the fetch, and the tip that it found."""
        known = ledger.load(self.folder).published
        tip = self.remote.fetch()
        if tip and tip != known.commit:
            self.remote.complete(tip)
        return known, tip

    def _nothing_is_new(self, tip: str, known: Version) -> bool:
        if not tip or tip != known.commit or ledger.counted(self.folder) != 0:
            return False
        return not settings.outgoing(self.folder, known)

    def _take_in(self, tip: str, known: Version) -> live.TakenIn:
        while True:
            with logfile.locked(self.folder) as log:
                if ledger.load(self.folder).tip in (known.commit, tip):
                    taken = live.take_in(self.repo, self.folder, log, tip, known)
                    break
            known, tip = self._fetch()  # a read took in the user's own fetch meanwhile, which may be the newer one
        mine = {event.id for event in self._unanswered}
        self.report.received += sum(event.id not in mine for event in taken.received)
        self.report.conflicts += taken.conflicts
        self._report_verdicts(taken.received)
        return taken

    def _report_verdicts(self, received: list[Event]) -> None:
        """Also say who lost a contest that another machine settled. A verdict's parent is the event that lost."""
        losers = {event.parent for event in received if event.action in (VERDICT, OVERRULING)}
        losers -= {conflict["event_id"] for conflict in self.report.conflicts}
        if losers:
            conflicts = projection.read(self.folder, Projection.conflicts)
            self.report.conflicts += [conflict for conflict in conflicts if conflict["event_id"] in losers]

    def _arrived_after_all(self, taken: live.TakenIn) -> bool:
        """A connection can break after the remote took a push and before it said so."""
        sent, self._unanswered = self._unanswered, []
        if not sent or taken.published.log.rfind(sent[-1].id.encode()) < 0:
            return False
        if {event.id for event in sent} & {event.id for event in taken.unpublished}:
            return False
        self.report.sent += len(sent)
        return True

    def _publish(self, taken: live.TakenIn, make_draft: Callable[[], Draft] | None) -> None:
        parent, log, version = taken.published, taken.log, None
        if make_draft:
            self.draft = None
            self.draft = make_draft()
            log = self.draft.log + join(self.draft.events)
        outgoing = Difference.between(log, parent.log)
        other_files = settings.outgoing(self.folder, parent.version)
        if log and (outgoing.lines or outgoing.other_lines or other_files):
            from anvil_merge.gates import publish_gate  # a sync with nothing to send does not load the scanner

            publish_gate.check(self.folder, outgoing, other_files, log, self.cleared)
            self._unanswered = outgoing.events
            version = self._commit(log, parent, other_files)
            self.remote.push(version.commit, parent.version.commit)
            self.report.sent += len(self._unanswered)
            self._record(version, parent.version, drafted=make_draft is not None)
        if not make_draft:
            ledger.count(self.folder, (version or parent.version).commit, taken.stamp, unpublished=0)

    def _commit(self, log: bytes, parent: Published, other_files: dict[str, bytes]) -> Version:
        count = len(self._unanswered)
        subject = f"Publish {count:,} event{'' if count == 1 else 's'}"
        version = branch.store(self.repo, log, parent.version, parent.log, other_files)
        timeout = None if self.remote.attended else self.remote.timeout  # signing may ask for a passphrase
        return branch.commit(self.repo, version, parent.version.commit, subject, timeout)

    def _record(self, version: Version, parent: Version, drafted: bool) -> None:
        with logfile.locked(self.folder) as log:
            if ledger.load(self.folder).tip != parent.commit:  # a read has taken in this commit, or a later one
                return
            if drafted:
                self.report.conflicts += live.take_in(self.repo, self.folder, log, version.commit, version).conflicts
            else:
                live.record(self.folder, version)
