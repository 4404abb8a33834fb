"""What every write shares: who writes, and the transaction that it runs in."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import datetime
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from anvil_merge.api import lookup
from anvil_merge.api.reader import Reader, refusing_bad_text, utc_now
from anvil_merge.api.results import Receipt
from anvil_merge.errors import Refusal
from anvil_merge.log.actors import Actor, Device
from anvil_merge.state.model import Claim
from anvil_merge.storage import logfile
from anvil_merge.storage.projection import Progress

if TYPE_CHECKING:
    from anvil_merge.api.transaction import Transaction


class Writer(Reader):
    def __init__(
        self,
        path: str | os.PathLike[str] = ".",
        actor: str | None = None,
        clock: Callable[[], datetime] = utc_now,
        progress: Progress | None = None,
    ) -> None:
        super().__init__(path, progress, clock)
        self._actor = actor
        self._transaction: Transaction | None = None
        self._until_written = ExitStack()
        self._holds_clone = False

    @cached_property
    def actor(self) -> str:
        """Who writes: the name given, or else anvil's default beside anvil, ANVIL_ACTOR, git's user.name, the login."""
        import getpass

        from anvil_merge.git.repo import Repo

        if self._actor:
            return self._actor
        if self.folder.shared:
            from anvil_merge.anvil import workspace
            from anvil_merge.sync.workspace import exchange

            if exchange.is_anvils(self.folder):
                return workspace.default_actor()
        return os.environ.get("ANVIL_ACTOR") or Repo(self.folder.root).ask("config", "user.name") or getpass.getuser()

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Group writes: they take the lock and reach the disk once, and none is written if the block raises.

        Reads inside the block do not see them yet, and their receipts get aliases when it ends.
        """
        with self._writing():
            yield

    @cached_property
    def _device(self) -> Device:
        from anvil_merge.storage import device

        return device.current(self.folder.root)

    @property
    def _me(self) -> Actor:
        return Actor(self.actor, *self._device)

    @contextmanager
    def _writing(self) -> "Iterator[Transaction]":
        from anvil_merge.api import transaction  # pydantic is slow to import, and readers do not need it

        if self._transaction:
            yield self._transaction
            return
        self._catch_up()
        with self._until_written, transaction.writing(self.folder, self._clock, self.progress, self._device) as work:
            self._keep_out_of_git(work.view)
            self._hear_of_losses(work.view)
            self._transaction, self._holds_clone = work, False
            try:
                yield work
            finally:
                self._transaction = None
        if self.folder.shared and work.added:
            from anvil_merge.sync import watch

            self.notices += watch.pass_on(self.folder)

    def _catch_up(self) -> None:
        if not self._transaction:  # which holds the log's lock
            super()._catch_up()

    def _active_claim(self, work: "Transaction", name: str | None) -> Claim:
        """Return the claim that a name means. It can only be acted on where it is, so a refusal says where that is."""
        try:
            return lookup.active_claim(work, self._me, name)
        except (lookup.NoActiveClaim, lookup.Unknown):
            from anvil_merge.storage.elsewhere import obstacles

            with self._elsewhere(work.view) as elsewhere:
                if held := obstacles.claimed_elsewhere(elsewhere, name, self._me):
                    raise Refusal(f"{held}. Run this there, or merge that first.") from None
            raise

    def _lock_clone(self) -> None:
        """Keep the clone's other worktrees from claiming until this transaction is on disk, where they can see it.

        Each worktree takes its own log's lock first and this one second, so none can wait for another in a circle.
        """
        if self.folder.worktree and not self.folder.shared and not self._holds_clone:
            self._until_written.enter_context(logfile.clone_locked(self.folder))
            self._holds_clone = True


AnyWriter = TypeVar("AnyWriter", bound=Writer)

P = ParamSpec("P")


def again_after_rebuild(
    write: Callable[Concatenate[AnyWriter, P], Receipt],
) -> Callable[Concatenate[AnyWriter, P], Receipt]:
    """A write may be the first to find that the projection is corrupt. It has written nothing by then."""

    @wraps(write)
    def attempt(project: AnyWriter, /, *args: P.args, **kwargs: P.kwargs) -> Receipt:
        project._catch_up()
        with refusing_bad_text():
            try:
                receipt = write(project, *args, **kwargs)
            except sqlite3.DatabaseError:
                project.rebuild()
                if project._transaction:
                    raise Refusal("the projection was corrupt, and is rebuilt. Run the batch again.") from None
                receipt = write(project, *args, **kwargs)
        receipt["notices"] = [*receipt.get("notices", []), *project._take_notices()]
        return receipt

    return attempt
