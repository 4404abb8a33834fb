"""Reading a project."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, TypeVar

from anvil_merge.api import queries
from anvil_merge.api.lookup import Unknown
from anvil_merge.api.results import Conflict, EventRow, Status
from anvil_merge.errors import Refusal
from anvil_merge.store import projection
from anvil_merge.store.layout import Folder
from anvil_merge.store.projection import Projection
from anvil_merge.store.update import Progress

T = TypeVar("T")


def utc_now() -> datetime:
    return datetime.now(UTC)


@contextmanager
def refusing_bad_text() -> Iterator[None]:
    """A shell can pass bytes that are not UTF-8. Python keeps them as lone surrogates, which SQLite cannot take."""
    try:
        yield
    except UnicodeEncodeError:
        raise Refusal("an argument is not valid UTF-8, so nothing was done.") from None


class Reader:
    def __init__(
        self,
        path: str | os.PathLike[str] = ".",
        progress: Progress | None = None,
        clock: Callable[[], datetime] = utc_now,
    ) -> None:
        self.folder = Folder.above(os.fspath(path))
        self.progress = progress
        self._clock = clock

    def status(self, ended_claims: bool = True) -> Status:
        """List the tasks, claims, features and PRDs."""
        return self._read(lambda view: queries.status(view, ended_claims))

    def show(self, id: str) -> dict[str, Any]:
        """Describe one task, claim, feature, PRD, bundle, submission or event, given its id or alias."""
        try:
            return self._read(lambda view: queries.show(view, id))
        except Unknown:
            return self._read(lambda view: queries.show(view, id), archives=True)

    def log(
        self, id: str | None = None, actor: str | None = None, action: str | None = None, limit: int | None = None
    ) -> list[EventRow]:
        """List events, oldest first: all in the live log, or all ever written about an id or alias.

        `action` is a whole action or its first word, such as `claim`. `limit` keeps the latest so many.
        """
        if limit is not None and not 0 <= limit < 2**63:
            raise Refusal("the limit must be a count, from 0 up.")
        return self._read(lambda view: queries.log(view, id, actor, action, limit), archives=id is not None)

    def conflicts(self) -> list[Conflict]:
        """List the events that do not count, with who won and why."""
        return self._read(Projection.conflicts)

    def rebuild(self) -> int:
        """Make the projection again from the log. Return the number of events in it."""
        with closing(projection.current(self.folder, self.progress, rebuild=True)) as view:
            self._keep_out_of_git(view)
            return int(view.value("SELECT count(*) FROM events"))

    def _read(self, query: Callable[[Projection], T], archives: bool = False) -> T:
        def run(view: Projection) -> T:
            self._keep_out_of_git(view)
            if archives and view.meta["compacted"] and not view.meta["archived"]:
                with closing(projection.with_archives(self.folder)) as whole:
                    return query(whole)
            return query(view)

        with refusing_bad_text():
            return projection.read(self.folder, run, self.progress)

    def _keep_out_of_git(self, view: Projection) -> None:
        """anvil writes no .gitignore, and this clone may not have run `install`."""
        if view.rebuilt:
            from anvil_merge.git import install
            from anvil_merge.git.repo import Repo

            repo = Repo.find(self.folder.root)
            if repo and not all(repo.ignoring(repo.relative(path)) for path in projection.existing(self.folder)):
                with suppress(OSError):
                    install.exclude(repo)
