"""What every write shares: who writes, and the transaction that it runs in."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import datetime
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Concatenate, ParamSpec, TypeVar

from anvil_merge.api.reader import Reader, refusing_bad_text, utc_now
from anvil_merge.errors import Refusal
from anvil_merge.log import files
from anvil_merge.store import projection
from anvil_merge.store.update import Progress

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

    @cached_property
    def actor(self) -> str:
        """Who writes: the name given, or else ANVIL_ACTOR, git's user.name, or the login name."""
        import getpass

        from anvil_merge.git.repo import Repo

        named = self._actor or os.environ.get("ANVIL_ACTOR")
        return named or Repo(self.folder.root).ask("config", "user.name") or getpass.getuser()

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Group writes: they take the lock and reach the disk once, and none is written if the block raises.

        Reads inside the block do not see them yet, and their receipts get aliases when it ends.
        """
        with self._writing():
            yield

    @contextmanager
    def _writing(self) -> "Iterator[Transaction]":
        from anvil_merge.api.transaction import Transaction  # pydantic is slow to import, and readers do not need it

        if self._transaction:
            yield self._transaction
            return
        with files.locked(self.folder.log) as log:
            with closing(projection.current(self.folder, self.progress)) as view:
                self._keep_out_of_git(view)
                work = self._transaction = Transaction(self.folder, view, self._clock)
                try:
                    yield work
                finally:
                    self._transaction = None
            work.commit(log)
            # The events are written. Nothing that goes wrong from here on may look as if they were not.
            with (
                suppress(sqlite3.Error, OSError, Refusal),
                closing(projection.current(self.folder, appended=True)) as view,
            ):
                for receipt in work.receipts:
                    receipt["alias"] = view.alias(receipt["id"])


AnyWriter = TypeVar("AnyWriter", bound=Writer)
Result = TypeVar("Result")
P = ParamSpec("P")


def again_after_rebuild(
    write: Callable[Concatenate[AnyWriter, P], Result],
) -> Callable[Concatenate[AnyWriter, P], Result]:
    """A write may be the first to find that the projection is corrupt. It has written nothing by then."""

    @wraps(write)
    def attempt(project: AnyWriter, /, *args: P.args, **kwargs: P.kwargs) -> Result:
        with refusing_bad_text():
            try:
                return write(project, *args, **kwargs)
            except sqlite3.DatabaseError:
                project.rebuild()
                if project._transaction:
                    raise Refusal("the projection was corrupt, and is rebuilt. Run the batch again.") from None
                return write(project, *args, **kwargs)

    return attempt
