"""Writing events: each is validated, scrubbed and tried against the state, and all are appended at once."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime

from anvil_merge.anvil.dialect import dialect_of
from anvil_merge.api.results import Receipt
from anvil_merge.errors import Refusal
from anvil_merge.log import local_mode
from anvil_merge.log.actors import Device
from anvil_merge.log.event import Event, Payload, Unreadable, encode, parse
from anvil_merge.log.ids import digest, envelope, issue, sequence_id
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.secrets import redaction
from anvil_merge.state import admission, history, payloads
from anvil_merge.state.fields import task_named
from anvil_merge.state.model import State
from anvil_merge.storage import archives, config, evidence_buffer, logfile, projection, safekeeping, scrub_records
from anvil_merge.storage import device as devices
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.logfile import LockedLog
from anvil_merge.storage.projection import Progress, Projection
from anvil_merge.storage.safekeeping import Written
from anvil_merge.storage.secret_policy import policy_of
from anvil_merge.storage.update import stored_event

MAX_WRITTEN_BYTES = 1 << 20  # some anvil commands refuse a longer line


class Transaction:
    """Made and committed under the log's lock."""

    def __init__(self, folder: Folder, view: Projection, clock: Callable[[], datetime], device: Device) -> None:
        self.folder, self.view, self.clock = folder, view, clock
        self.device = device
        self.state = view.state
        self.added: list[Event] = []
        self.outputs: list[bytes] = []  # for the evidence buffer, where a refused write must leave nothing
        self.receipts: list[Receipt] = []
        self.will_be_settled = False  # the caller then rewrites the log, so a projection of this one would be wasted
        self._scrubs: list[tuple[Event, redaction.Redaction]] = []
        self._policy = policy_of(folder)
        self._counts: dict[str, int] = {}
        row = view.db.execute(
            "SELECT line, parent_event_id, lamport, carrier_id FROM events ORDER BY seq DESC"
        ).fetchone()
        self._last = stored_event(*row[:3]) if row else None
        self._parent = (row[3] or self._last.id) if self._last else None
        if not row:
            self.state.dialect.local = config.is_local(folder)

    def new_id(self, kind: str, actor: str) -> str:
        """Return an unused id for a task (T), feature (F), claim (C) or submission (V).

        It has six hex digits, and more as the project grows, so that two branches stay unlikely to pick the same one.
        """
        table = self.state.tables[{"T": "tasks", "F": "features", "C": "claims", "V": "evidence"}[kind]]
        if kind not in self._counts:
            self._counts[kind] = self.view.value(f"SELECT count(*) FROM {table.name}")
        hashed = digest("entity", [self._parent, kind, actor, self.clock().isoformat(), os.urandom(8).hex()])
        while True:
            count = self._counts[kind] = self._counts[kind] + 1
            digits = next(digits for digits in range(6, 64, 2) if count * count * 10_000 < 16**digits)
            name = f"{kind}{count:03d}" if self.state.dialect.local else f"{kind}-{hashed[:digits]}"
            if not table[name]:
                return name

    def add(self, actor: str, action: str, kind: str, target: str, payload: Payload, parent: str = "") -> Receipt:
        self.state.dialect.check_writable(action)
        fields = envelope(self.clock(), actor, action, kind, target, payload)
        payloads.check(fields, closed=self.state.dialect.anvil)
        if not self.state.dialect.anvil:  # anvil refuses a payload with a key that it does not know
            fields["payload_json"] = devices.stamp(payload, self.device)
        original = self._issue(fields, parent)
        if (task := self.state.tasks[task_named(original)]) and self.state.rivals[task.id] and not parent:
            original = self._issue(fields, task.event_id)  # this says which of the tasks with that id is meant
        scrub = redaction.redact_events([original], self._policy)
        if scrub.bound:
            raise Refusal(f"{action} was not written. It holds a secret that a digest binds: take the secret out.")
        event = scrub.replaced.get(original.line, original)
        if self.state.dialect.local:
            [event] = local_mode.in_file_order([event], self._last)
        self._apply(event)
        self.added.append(event)
        self._last, self._parent = event, event.id
        if scrub.findings:
            self._scrubs.append((original, scrub))
        redacted = [finding._replace(event_id=event.id).public() for finding in scrub.findings]
        self.receipts.append(
            Receipt(
                id=event.target_id,
                alias=event.target_id,
                event_id=event.id,
                action=action,
                redacted=redacted,
                notices=[],
            )
        )
        return self.receipts[-1]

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
            written = Log.load(logfile.contents(self.folder), shown(self.folder.log)).events
            events = [*written, *self.added, event]
            dialect = dialect_of(events, self.state.dialect.local)
            return history.evaluate(events, dialect, archives.reader(self.folder)).state

        self.state = admission.admit(self.state, event, replay_all, self.view.alias)

    def commit(self, log: LockedLog) -> Written:
        for output in self.outputs:
            evidence_buffer.keep_output(self.folder, output)
        for original, scrub in self._scrubs:
            scrub_records.keep(self.folder, [original], scrub)
        written = safekeeping.acknowledge(log, self.added, self.view.log_stamp)
        if written.notice:
            for receipt in self.receipts:
                receipt.setdefault("notices", []).append(written.notice)
        return written


@contextmanager
def writing(
    folder: Folder, clock: Callable[[], datetime], progress: Progress | None = None, device: Device | None = None
) -> Iterator[Transaction]:
    """Lock the log, and append what the block adds. If the block raises, nothing is written."""
    device = device or devices.current(folder.root)  # this starts git, so not under the lock
    with logfile.locked(folder) as log:
        with closing(projection.current(folder, progress, put_back=False)) as view:
            work = Transaction(folder, view, clock, device)
            yield work
        if not work.added:
            return
        written = work.commit(log)
        if work.will_be_settled:
            return
        # The events are written. Nothing that goes wrong from here on may look as if they were not.
        with suppress(sqlite3.Error, OSError, Refusal), closing(projection.after_append(folder, written.stamp)) as view:
            for receipt in work.receipts:
                receipt["alias"] = view.alias(receipt["id"])
