"""The queue through which the commands that wait in one clone share a push.

A command leaves its job in a file, which it keeps locked while it waits. Whoever holds the sync lock drafts every
waiting job against the latest state, and appends to each file what it is about to push, and later the answer. So if
that process is killed, the next one can tell from the branch what has arrived, and does nothing twice.

A command deletes its file once its caller has heard. A file that is left unlocked was abandoned, and a claim in it is
given to the same actor's next `claim`.
"""

import json
import os
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from anvil_merge import __version__, system
from anvil_merge.errors import Busy, Code, Refusal
from anvil_merge.log.actors import Device
from anvil_merge.log.event import Event, parse
from anvil_merge.results import Receipt
from anvil_merge.state.model import Claim
from anvil_merge.state.statuses import ClaimStatus
from anvil_merge.storage import transaction
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.transaction import Author, Draft, Transaction
from anvil_merge.writes import claims
from anvil_merge.writes.job import Job, claims_in

FOLDER, _SUFFIX = "requests", ".jsonl"

Answer = list[Receipt] | Refusal


class PushedDraft(NamedTuple):
    """One draft of a job, which was pushed or was about to be."""

    parent: str  # the commit that it was pushed onto. It may yet arrive while that is the tip.
    lines: list[str]
    standing: int  # how many of the lines are not those of the next claim
    receipts: list[Receipt]

    @property
    def events(self) -> list[Event]:
        return [parse(line.encode()) for line in self.lines]


class Request:
    """One command's file in the queue: the job on its first line, and then its pushed drafts and the answer."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.header: dict[str, Any] = {}
        self.drafts: list[PushedDraft] = []
        self.unanswered: list[PushedDraft] = []  # those that the remote was not heard to turn down
        self.answer: Answer | None = None
        self._size = 0

    def read(self) -> "Request":
        """Take in what was appended since the last call."""
        new = system.read_range(self.path, self._size)
        new = new[: new.rfind(b"\n") + 1]
        self._size += len(new)
        for line in new.splitlines():
            with suppress(ValueError):  # a blank line, or one whose writer was killed
                self._take(json.loads(line))
        return self

    def author(self) -> Author:
        ahead = timedelta(seconds=self.header["clock_ahead"])
        return Author(self.header["name"], Device(*self.header["device"]), lambda: datetime.now(UTC) + ahead)

    def is_abandoned(self) -> bool:
        try:
            with system.locked(self.path, wait=0):
                os.stat(self.path)  # its command may have deleted it since we opened it
                return True
        except Busy:
            return False

    def arrived(self, store: SharedStore) -> PushedDraft | None:
        """Return the draft that the clone knows to be published, if there is one.

        A purge may have given its events other ids, and then only its claim shows that.
        """
        for pushed in self.drafts:
            if store.has_published(pushed.events):
                return pushed
            for event in (event for event in pushed.events if event.action == "claim.created"):
                claim = store.query(partial(_claim, event.target_id))
                if claim and claim.event_id not in {unpublished.id for unpublished in store.unpublished()}:
                    return pushed
        return None

    def claim_ids(self) -> set[str]:
        return {claim["id"] for pushed in self.drafts for claim in claims_in(pushed.receipts)}

    def note(self, pushed: PushedDraft) -> None:
        """Put a draft on the disk, before it is pushed."""
        self._append({"draft": pushed})

    def note_turned_down(self) -> None:
        with suppress(OSError):
            self._append({"turned_down": True})

    def reply(self, answer: Answer) -> None:
        """Leave the answer. If that fails, as on a full disk, the command will find it out for itself."""
        self.answer = answer
        entry = {"refusal": [str(answer), answer.code]} if isinstance(answer, Refusal) else {"receipts": answer}
        with suppress(OSError):
            self._append(entry)

    def _append(self, entry: object) -> None:
        with open(os.open(self.path, os.O_WRONLY | os.O_APPEND), "ab", buffering=0) as file:
            system.append(file, f"\n{json.dumps(entry)}\n".encode())

    def _take(self, entry: dict[str, Any]) -> None:
        if "draft" in entry:
            self.drafts.append(PushedDraft(*entry["draft"]))
            self.unanswered.append(self.drafts[-1])
        elif "turned_down" in entry:
            del self.unanswered[-1:]
        elif "refusal" in entry:
            self.answer = self.answer or Refusal(entry["refusal"][0], Code(entry["refusal"][1]))
        elif "receipts" in entry:
            self.answer = self.answer or entry["receipts"]
        else:
            self.header = entry


class OwnRequest(Request):
    """This command's place in the queue. It is abandoned when it is withdrawn, or when the process ends."""

    def __init__(self, store: SharedStore, author: Author, job: Job) -> None:
        store.check_writable()
        folder = system.make_folder(store.folder.file(FOLDER))
        name = os.path.join(folder, f"{time.time_ns():020}-{os.urandom(4).hex()}")
        super().__init__(name + _SUFFIX)
        self._author = author
        self.header = {"version": __version__, "job": job.as_json(), "name": author.name, "device": author.device}
        self.header["clock_ahead"] = round((author.clock() - datetime.now(UTC)).total_seconds(), 1)
        with ExitStack() as held, ExitStack() as unfinished:
            unfinished.callback(system.remove, name)
            held.enter_context(system.locked(system.make_file(name, system.PRIVATE)))  # it may hold a secret
            with open(name, "w", encoding="ascii") as file:
                print(json.dumps(self.header), file=file)
            os.rename(name, self.path)  # so that it is never seen unlocked
            self._held = held.pop_all()

    def author(self) -> Author:
        return self._author

    def withdraw(self) -> None:
        """Stop waiting. A claim that was pushed stays on record."""
        self._held.close()

    def delete(self) -> None:
        """Record that the caller knows all that came of this. It needs no room on the disk."""
        with suppress(OSError):
            system.remove(self.path)
        self.withdraw()

    def restore(self) -> None:
        """Put a claim that was answered back on record, as abandoned."""
        if isinstance(self.answer, list) and claims_in(self.answer):
            entries = self.header, {"draft": PushedDraft("", [], 0, claims_in(self.answer))}
            lines = "".join(f"{json.dumps(entry)}\n" for entry in entries)
            system.replace(self.path, lines.encode(), mode=system.PRIVATE)


class Queue:
    """The publisher's side: the requests in one clone. Use it under the sync lock."""

    def __init__(self, store: SharedStore, own: OwnRequest | None) -> None:
        self._store, self._own = store, own
        self._known: dict[str, Request] = {own.path: own} if own else {}
        self._abandoned: list[Request] = []
        self._before_fetch: set[Request] = set()
        self._round: dict[Request, Answer] = {}  # the answers that hold if the next push is accepted
        self._drafts: list[Draft] = []

    def fetching(self) -> None:
        """Note who waits now, as what the coming fetch brings is the latest state only for them."""
        self._before_fetch = set(self.read())

    def answer_arrivals(self) -> None:
        """Answer the requests whose push arrived although nobody heard so."""
        for request in self.read():
            if pushed := request.arrived(self._store):
                self._confirm(request, pushed.receipts)

    def draft(self) -> list[Event] | None:
        """Check each waiting job against the log, in order of arrival. The caller holds the log's lock.

        Return the events to push, or None if this command's own job is refused, and that is sure or needs a fetch.
        """
        self._round = {}
        if not (waiting := self.read()):
            self._forget_abandoned(None)
            return []
        drafts: dict[Request, PushedDraft] = {}
        with transaction.begin(self._store, waiting[0].author()) as work:
            work.unheard_claims, work.is_publishing = self._forget_abandoned(work), True
            for request in waiting:
                try:
                    with work.savepoint():
                        drafts[request] = self._draft_job(work, request)
                    self._round[request] = drafts[request].receipts
                except Refusal as problem:
                    news = claims.about_unheard(work)
                    refusal = Refusal(" ".join([str(problem), *news]), problem.code) if news else problem
                    self._round[request] = refusal
                    if not drafts and request in self._before_fetch:  # it rests on nothing unpublished
                        request.reply(refusal)
                except Exception:
                    if request is self._own:  # anyone else's command meets the fault itself, when its turn comes
                        raise
            draft = work.draft()
        if self._own and (self._own.answer or not drafts or self._may_have_missed_a_task(self._own)):
            return None
        for request, pushed in drafts.items():
            request.note(pushed)
        self._drafts.append(draft)
        return draft.events

    def accepted(self) -> None:
        """Answer those who were in the last draft, which is now published."""
        for request, answer in self._round.items():
            if not isinstance(answer, Refusal):
                self._confirm(request, answer)
            elif request.answer is None:
                request.reply(answer)

    def turned_down(self) -> None:
        """Record that the last draft did not arrive."""
        for request, answer in self._round.items():
            if not isinstance(answer, Refusal):
                request.note_turned_down()

    def mark_heard(self, claim_ids: set[str]) -> None:
        """Delete the abandoned requests that made some claims, as their holder now knows of them."""
        for abandoned in self._abandoned:
            if claim_ids & abandoned.claim_ids():
                system.remove(abandoned.path)

    def give_up(self, problem: Refusal) -> None:
        """Tell the others who wait that the remote is out of reach, so that they need not each find that out."""
        for request in self._before_fetch - {self._own}:
            if request.answer is None:
                request.reply(problem)

    def keep_originals(self) -> None:
        """Keep what the gate took out of the drafts that may reach the log, so that `allow` can undo it."""
        for draft in self._drafts:
            if draft.scrubs and (draft is self._drafts[-1] or self._store.has_published(draft.events)):
                draft.keep_originals(self._store.folder)

    def _may_have_missed_a_task(self, request: Request) -> bool:
        """Tell whether `submit --next` found none without a fetch. A push does not show what code has landed."""
        answer = self._round.get(request)
        found_none = isinstance(answer, list) and answer[-1].get("next", True) is None
        return found_none and request not in self._before_fetch

    def _draft_job(self, work: Transaction, request: Request) -> PushedDraft:
        job, start = Job.from_json(request.header["job"]), len(work.draft().events)
        work.continue_as(request.author())
        receipts = job.write(work)
        standing = len(work.draft().events) - start
        job.claim_next(work, receipts)
        return PushedDraft(
            self._store.head, [event.line.decode() for event in work.draft().events[start:]], standing, receipts
        )

    def _confirm(self, request: Request, receipts: list[Receipt]) -> None:
        self.mark_heard({receipt["id"] for receipt in (*receipts, *claims_in(receipts))})
        request.reply(receipts)

    def _forget_abandoned(self, work: Transaction | None) -> set[str]:
        """Delete the abandoned requests that hold no task and never will. Return the claims that the others hold."""
        unheard: set[str] = set()
        for request in self._abandoned:
            claim_ids = request.claim_ids()
            if claim_ids and not work:
                continue
            made = (work.state.claims[claim_id] for claim_id in claim_ids if work)
            held = {claim.id for claim in made if claim and claim.status == ClaimStatus.ACTIVE}
            if not (held or (claim_ids and request.drafts[-1].parent == self._store.head)):
                system.remove(request.path)
            unheard |= held
        return unheard

    def read(self) -> list[Request]:
        """Return the requests that wait. Those of another release or user are left to their own commands."""
        folder = self._store.folder.file(FOLDER)
        waiting, self._abandoned = [], []
        for name in sorted(os.listdir(folder)) if os.path.isdir(folder) else ():
            path = os.path.join(folder, name)
            with suppress(FileNotFoundError, PermissionError):
                request = self._known.setdefault(path, Request(path))
                if not name.endswith(_SUFFIX) or request.read().header.get("version") != __version__:
                    continue
                if request.is_abandoned():
                    self._abandoned.append(request)
                elif request.answer is None:
                    waiting.append(request)
        return waiting


def mark_heard(store: SharedStore, claim_id: str) -> None:
    """Record that a claim's holder has learnt of it in another way than from its own command."""
    queue = Queue(store, None)
    queue.read()
    queue.mark_heard({claim_id})


def _claim(claim_id: str, view: Projection) -> Claim | None:
    return view.state.claims[claim_id]
