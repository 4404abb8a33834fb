"""`Caller`: who uses a project, from where and by what clock, and the store that they read."""

import getpass
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

from anvil_merge.anvil import workspace as workspaces
from anvil_merge.errors import Refusal
from anvil_merge.log.actors import Actor, Device
from anvil_merge.queries import rework_notices
from anvil_merge.queries.landing import Landing
from anvil_merge.results import (
    Synced,
    SyncFailed,
)
from anvil_merge.state import conflict_text
from anvil_merge.storage import claim_pause, device, store_lookup, unmigrated_log
from anvil_merge.storage.output_masking import Mask
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.reporter import Progress
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore
from anvil_merge.sync import local_catch_up
from anvil_merge.sync.time_limit import TimeLimit

if TYPE_CHECKING:
    from anvil_merge.storage.transaction import Transaction
    from anvil_merge.sync.loop import Sync

T = TypeVar("T")


class Caller:
    def __init__(
        self,
        path: str,
        actor: str | None,
        clock: Callable[[], datetime],
        progress: Progress | None,
        attended: bool,
        limit: TimeLimit,
        redact: bool = False,
    ) -> None:
        self.path, self.named, self.clock = path, actor, clock
        self._progress, self.attended, self.limit = progress, attended, limit
        self.opened: LogStore | None = None
        self.batch: Transaction | None = None  # the transaction that is open, and holds the log's lock
        self._redact = redact
        self._mask: Mask | None = None

    @property
    def store(self) -> LogStore:
        """Where the log lives."""
        return self.opened or self.use(store_lookup.open_store(self.path))

    @property
    def notices(self) -> list[str]:
        """What the user should be told, until a result with `notices` takes it along."""
        return self.opened.reporter.notices if self.opened else []

    @cached_property
    def actor(self) -> str:
        """Who writes: the name given, or else anvil's default beside anvil, ANVIL_ACTOR, git's user.name, the login."""
        if self.named:
            return self.named
        if self.shared and self.shared.is_anvils:
            return workspaces.default_actor()
        return os.environ.get("ANVIL_ACTOR") or self._user_name or getpass.getuser()

    @property
    def shared(self) -> SharedStore | None:
        return self.store if isinstance(self.store, SharedStore) else None

    def mask(self) -> Mask | None:
        """Return what takes the secrets out of results, if anything does. Only a batch reuses the rules."""
        if self._redact and not (self.batch and self._mask):
            self._mask = Mask(self.path)
        return self._mask

    def use(self, store: LogStore) -> LogStore:
        store.reporter.notices[:0] = self.notices
        store.reporter.progress = self._progress
        self.opened, self.path = store, store.folder.root
        if type(store) is LogStore:  # which git does not carry, and so may overwrite
            unmigrated_log.protect(store.folder)
        return store

    def caught_up(self) -> LogStore:
        """Follow a `share` or `migrate` that someone else ran, and take in what a fetch or anvil brought."""
        if self.batch:  # which holds the log's lock
            return self.store
        found = store_lookup.find(self.store.folder.root)
        if found and (type(found), found.folder.path) != (type(self.store), self.store.folder.path):
            self.use(found)
        if self.shared:
            local_catch_up.catch_up(self.shared)
        return self.store

    def read(self, query: Callable[[Projection], T], tell: bool = True) -> T:
        def ask(view: Projection) -> T:
            if tell:
                self.hear_of_losses(view)
            return query(view)

        with refusing_bad_text():
            return self.caught_up().query(ask, refresh=not self.batch)

    def hear_of_losses(self, view: Projection) -> None:
        self.store.reporter.say(*conflict_text.notices(self.store.new_losses(view)))
        self.store.reporter.say(*unmigrated_log.notices(self.store.folder))
        self.hear_of_rework(view)

    def hear_of_rework(self, view: Projection) -> None:
        rework_notices.tell_author(self.store, view, lambda: self.actor)

    @cached_property
    def device(self) -> Device:
        return device.current(self.store.folder.root, self._user_name)

    @cached_property
    def _user_name(self) -> str:
        return device.user_name(self.store.folder.root)

    def refuse_in_batch(self, name: str) -> None:
        if self.batch:
            raise Refusal(f"`{name}` cannot run inside a batch, which holds the log's lock.")

    def outcome_of(self, sync: "Sync", task: str | None = None) -> Synced:
        """Return what a sync did, with who holds a task, or raise SyncFailed."""
        from anvil_merge.queries import claim_briefing, task_holder
        from anvil_merge.sync import request_queue

        if not sync.problem and claim_pause.is_on(sync.store.database):
            if task is None:
                sync.store.reporter.say(str(claim_pause.ClaimsPaused()))
            else:
                sync.problem = claim_pause.ClaimsPaused()
        result, advice = sync.result(), sync.advice()
        if task is not None:
            name = self.named or workspaces.named_actor() if sync.store.is_anvils else self.actor
            asking = sync.store, task, Actor(name, *self.device), self.clock()
            if sync.problem:
                with suppress(Refusal):  # why the sync failed matters more
                    advice += self.read(lambda view: task_holder.still_held(view, *asking))
            else:
                result["task"] = held = self.read(lambda view: task_holder.holding(view, *asking))
                if held["held"] and held["holder"]:
                    request_queue.mark_heard(sync.store, held["holder"]["claim_id"])
                self.read(lambda view: claim_briefing.add_to_holding(Landing(self.store, view), held))
        elif not sync.problem:
            with self.store.reporter.reporting_errors():
                self.store.query(self.hear_of_rework)
        result["notices"] += self.store.reporter.take()
        if sync.problem:
            raise SyncFailed(sync.problem, result, advice)
        return result


@contextmanager
def refusing_bad_text() -> Iterator[None]:
    """Refuse bytes from a shell that are not UTF-8. Python keeps them as lone surrogates, which SQLite cannot take."""
    try:
        yield
    except UnicodeEncodeError:
        raise Refusal("an argument is not valid UTF-8, so nothing was done.") from None
