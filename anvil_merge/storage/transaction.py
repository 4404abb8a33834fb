"""`Transaction` and `Draft`: making new events. Each is validated, scrubbed, and tried against the state.

A transaction's draft is either committed to the log, or published first and taken into the log after that.
"""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from anvil_merge.anvil.dialect import ALWAYS_CARRIED, dialect_of
from anvil_merge.anvil.replayable_lines import carrier_for
from anvil_merge.errors import Refusal
from anvil_merge.log import local_mode
from anvil_merge.log.actors import Actor, Device
from anvil_merge.log.event import Event, Payload, Unreadable, encode, parse
from anvil_merge.log.ids import digest, envelope, issue, sequence_id
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.results import Receipt
from anvil_merge.secrets import redaction
from anvil_merge.state import payload_validation, snapshot_replay, write_checks
from anvil_merge.state.fields import CHOICE, claim_named, task_named
from anvil_merge.state.model import State, Task
from anvil_merge.state.reasons import NeedsHistory
from anvil_merge.storage import archives, device, log_mode, scrub_originals
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.locks import Lock
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.projection_builder import state_with, stored_event
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.storage.store import LogStore

MAX_WRITTEN_BYTES = 1 << 20  # some anvil commands refuse a longer line

Write = partial[Receipt]  # a function of writes/ with its arguments. It lacks only the transaction.


class Author(NamedTuple):
    """Who writes, where, and by what clock."""

    name: str
    device: Device
    clock: Callable[[], datetime]

    @property
    def actor(self) -> Actor:
        return Actor(self.name, *self.device)


class Addition(NamedTuple):
    action: str
    kind: str
    target: str
    payload: Payload
    parent: str


class Draft(NamedTuple):
    """Checked events that are not written yet."""

    events: list[Event]
    scrubs: list[tuple[Event, redaction.Redaction]]  # each event that had a secret taken out, as it was

    def keep_originals(self, folder: Folder) -> None:
        for original, scrub in self.scrubs:
            scrub_originals.keep(folder, [original], scrub)


@contextmanager
def begin(store: LogStore, author: Author) -> "Iterator[Transaction]":
    """Lock the log, and yield a transaction on its state. Nothing is written unless the block commits it."""
    with store.locked(), ExitStack() as held:
        yield Transaction(store, held.enter_context(closing(store.view(refresh=False))), author, held)


class Transaction:
    def __init__(self, store: LogStore, view: Projection, author: Author, held: ExitStack) -> None:
        self.store, self.view, self.author = store, view, author
        self.state = view.state  # with the new events folded in
        self.receipts: list[Receipt] = []
        self.held = held  # what is released once the transaction has ended
        self.added: list[Addition] = []  # what `add` was given, from which another transaction can make the same
        self.is_publishing = False  # the draft will be published before it is written
        self.unheard_claims: set[str] = set()  # those that were published, and whose commands never said so
        self._draft = Draft([], [])
        self._policy = policy_of(store.folder)
        self._counts: dict[str, int] = {}
        row = view.db.execute(
            "SELECT line, parent_event_id, lamport, carrier_id FROM events ORDER BY seq DESC"
        ).fetchone()
        self._last = stored_event(*row[:3]) if row else None
        self._parent = self._end_of_log = (row[3] or self._last.id) if self._last else None
        if not row:
            self.state.dialect.local = log_mode.is_local(store.folder)

    @property
    def actor(self) -> str:
        return self.author.name

    def clock(self) -> datetime:
        return self.author.clock()

    def continue_as(self, author: Author) -> None:
        """Go on for another author. Their events name no earlier draft as parent, so they can be written without it."""
        self.author, self._parent = author, self._end_of_log

    @contextmanager
    def savepoint(self) -> Iterator[None]:
        """Take back what the block added, if it raises."""
        before, mark = (self.state, self._last, self._parent), len(self.state.journal)
        lists: list[list[Any]] = [self._draft.events, self._draft.scrubs, self.receipts, self.added]
        sizes = [len(items) for items in lists]
        try:
            yield
        except Exception:
            self.state, self._last, self._parent = before
            self.state.undo(mark)
            for items, size in zip(lists, sizes, strict=True):
                del items[size:]
            raise

    def lock_clone(self) -> None:
        """Keep the clone's other worktrees from claiming until this transaction is on disk, where they can see it."""
        if self.store.has_other_versions:
            self.held.enter_context(self.store.folder.locks.hold(Lock.CLONE))

    def new_id(self, kind: str) -> str:
        """Return an unused id for a task (T), feature (F), claim (C) or submission (V).

        It has six hex digits, and more as the project grows, so that two branches stay unlikely to pick the same one.
        """
        table = self.state.tables[{"T": "tasks", "F": "features", "C": "claims", "V": "evidence"}[kind]]
        if kind not in self._counts:
            self._counts[kind] = self.view.value(f"SELECT count(*) FROM {table.name}")
        hashed = digest("entity", [self._parent, kind, self.actor, self.clock().isoformat(), os.urandom(8).hex()])
        while True:
            count = self._counts[kind] = self._counts[kind] + 1
            digits = next(digits for digits in range(6, 64, 2) if count * count * 10_000 < 16**digits)
            name = f"{kind}{count:03d}" if self.state.dialect.local else f"{kind}-{hashed[:digits]}"
            if not table[name]:
                return name

    def add(self, action: str, kind: str, target: str, payload: Payload, parent: str = "") -> Receipt:
        """Add an event to the draft, or refuse it."""
        self.state.dialect.check_writable(action)
        fields = envelope(self.clock(), self.actor, action, kind, target, payload)
        payload_validation.check(fields, closed=self.state.dialect.anvil)
        if not self.state.dialect.anvil:  # anvil refuses a payload with a key that it does not know
            fields["payload_json"] = device.stamp(payload, self.author.device)
        original = self._issue(fields, parent)
        if (task := self.state.tasks[task_named(original)]) and self.state.collisions_by_task[task.id] and not parent:
            original = self._issue(fields, task.event_id)  # this says which of the tasks with that id is meant
        scrub = redaction.redact_events([original], self._policy)
        if scrub.bound:
            raise Refusal(f"{action} was not written. It holds a secret that a digest binds: take the secret out.")
        event = scrub.replaced.get(original.line, original)
        if self.state.dialect.local:
            [event] = local_mode.in_file_order([event], self._last)
        self._apply(event)
        self._draft.events.append(event)
        self.added.append(Addition(action, kind, target, payload, parent))
        self._last, self._parent = event, event.id
        if scrub.findings:
            self._draft.scrubs.append((original, scrub))
        redacted = [finding._replace(event_id=event.id).public() for finding in scrub.findings]
        name = event.target_id
        self.receipts.append(
            Receipt(id=name, alias=name, event_id=event.id, action=action, redacted=redacted, notices=[])
        )
        claim = self.state.claims[claim_named(event)]
        if about := self.state.tasks[claim.task_id if claim else task_named(event)] or self.state.features[name]:
            self.receipts[-1]["title"] = about.title
        if isinstance(about, Task):
            self.receipts[-1]["status"] = str(about.status)
        return self.receipts[-1]

    def draft(self) -> Draft:
        """Return the events so far. anvil dies on an action that it does not know, so it gets those in carriers."""
        if not self.state.dialect.uses_carriers:
            return self._draft
        events = [carrier_for(event) if event.action in ALWAYS_CARRIED else event for event in self._draft.events]
        return self._draft._replace(events=events)

    def commit(self) -> None:
        """Write the draft to the log, and give the receipts their aliases. Nothing can be added after this."""
        draft = self.draft()
        self.view.close()  # an open view would keep the projection from following
        if draft.events:
            draft.keep_originals(self.store.folder)
            self.store.append(draft.events, self.view.log_stamp)
            add_aliases(self.store, self.receipts)

    def _issue(self, fields: Payload, parent: str) -> Event:
        try:
            if self.state.dialect.local:
                number = max(self._last.lamport, int(self._last.id[1:])) if self._last else 0
                event = parse(encode(fields | {"id": sequence_id(number + 1)}))
            else:
                last = self._last.lamport if self._last else 0
                event = issue(fields, parent or self._parent, self.state.dialect.next_lamport(last, self.clock()))
        except (Unreadable, TypeError, ValueError, RecursionError) as error:
            cause = f"Its line {error}" if isinstance(error, Unreadable) else "Its payload is not plain JSON"
            raise Refusal(f"{fields['action']} was not written. {cause}.") from None
        if len(event.line) > MAX_WRITTEN_BYTES:
            raise Refusal(f"{event.action} was not written, as it is over 1 MiB. Keep long text in a file and name it.")
        return event

    def _apply(self, event: Event) -> None:
        def replay_all() -> State:
            with suppress(NeedsHistory):
                return state_with(self.view, [*self._draft.events, event])
            written = Log.load(self.store.read().data, shown(self.store.folder.log)).events
            events = [*written, *self._draft.events, event]
            dialect = dialect_of(events, self.state.dialect.local)
            return snapshot_replay.evaluate(events, dialect, archives.reader(self.store.folder)).state

        self.state = write_checks.admit(self.state, event, replay_all, self.view.alias)


def add_aliases(store: LogStore, receipts: list[Receipt]) -> None:
    """Give receipts their aliases. Their events are written, so no failure here may look as if they were not."""
    if all(receipt["action"] == CHOICE for receipt in receipts):  # it names an event, which has none
        return
    with suppress(sqlite3.Error, OSError, Refusal), closing(store.view(refresh=False)) as view:
        for receipt in receipts:
            receipt["alias"] = view.alias(receipt["id"])
