"""Reading a project. `status` is run often, so whatever it does not need is imported where it is used."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import UTC, datetime
from typing import TYPE_CHECKING, TypeVar

from anvil_merge.api import overview
from anvil_merge.api.lookup import Unknown
from anvil_merge.api.results import Conflict, Details, Diff, EventRow, Next, Status
from anvil_merge.errors import Refusal
from anvil_merge.storage import projection, told
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.projection import Progress, Projection
from anvil_merge.sync import joining

if TYPE_CHECKING:
    from anvil_merge.storage.elsewhere.union import Elsewhere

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
        self.notices: list[str] = []  # what the user should be told, until a result with `notices` takes it along

    def status(self, ended_claims: bool = True, everywhere: bool = False) -> Status:
        """List the tasks, claims, features and PRDs.

        `everywhere` adds the clone's other worktrees and branches, and gives each task's place and last note.
        """

        def listing(view: Projection) -> Status:
            if not everywhere:
                return overview.status(view, ended_claims, self._clock())
            with self._elsewhere(view) as elsewhere:
                return overview.status_everywhere(view, elsewhere, ended_claims, self._clock())

        found = self._read(listing)
        found["notices"] += joining.join_hint(self.folder) + self._take_notices()
        if self.folder.shared:
            from anvil_merge.sync import watch

            found["shared"] = watch.standing(self.folder)
        return found

    def next(self, limit: int | None = None, here: bool = False) -> Next:
        """List the tasks that can be started now, most urgent first, and say what each other open task waits for.

        Such a task is ready, its dependencies are done, and no worktree or branch of the clone holds it or its
        files. `here` looks at this worktree alone.
        """
        from anvil_merge.api.availability import Availability
        from anvil_merge.storage.elsewhere.union import turned_off

        _check_count("limit", limit)

        def survey(view: Projection) -> Next:
            with self._elsewhere(view, here or turned_off()) as elsewhere:
                return Availability(view, view.state, elsewhere, self._clock()).survey(limit)

        found = self._read(survey)
        found["notices"] += joining.join_hint(self.folder) + self._take_notices()
        return found

    def show(self, id: str, everywhere: bool = False) -> Details:
        """Describe one task, claim, feature, PRD, bundle, submission or event, given its id or alias.

        A task comes with its progress notes, and a submission with its commands and output. An id that is not here
        is looked for in the clone's other worktrees and branches. `everywhere` starts there.
        """
        from anvil_merge.api import details

        def here(view: Projection) -> Details:
            return details.show(self.folder, view, id)

        def live(view: Projection) -> tuple[Details, bool]:
            found = here(view)
            return found, details.is_archived(view, found)

        def whole_clone(view: Projection) -> Details:
            with self._elsewhere(view) as elsewhere:
                return here(elsewhere.view or view)

        if everywhere:
            with suppress(Unknown):
                return self._read(whole_clone)
        with suppress(Unknown):
            found, archived = self._read(live)
            return self._read(here, archives=True) if archived else found
        with suppress(Unknown):
            return self._read(here, archives=True)
        return self._read(whole_clone)

    def log(
        self,
        id: str | None = None,
        actor: str | None = None,
        action: str | None = None,
        limit: int | None = None,
        before: int | None = None,
    ) -> list[EventRow]:
        """List events, oldest first: all in the live log, or all ever written about an id or alias.

        `action` is a whole action or its first word, such as `claim`. `limit` keeps the latest so many, and `before`
        only those whose `seq` is lower.
        """
        from anvil_merge.api import queries

        _check_count("limit", limit)
        _check_count("before", before)
        return self._read(lambda view: queries.log(view, id, actor, action, limit, before), archives=id is not None)

    def conflicts(self, branch: str | None = None, since: str | None = None) -> list[Conflict]:
        """List the events that are set aside, with who won and why.

        With `branch`, list what merging it would newly set aside, and change nothing. With `since`, a commit, leave
        out what was already set aside there.
        """
        if branch is not None and since is not None:
            raise Refusal("give a branch to preview or a commit to start from, and not both.")
        if branch is None and since is None:
            found = self._read(Projection.conflicts, tell=False)
        else:
            from anvil_merge.api import comparing

            if branch is not None:
                return self._read(lambda _: comparing.preview(self.folder, branch))
            found = self._read(lambda view: comparing.conflicts_since(self.folder, view, since or ""), tell=False)
        told.note(self.folder, found)
        return found

    def diff(self, revisions: str | None = None) -> Diff:
        """Say how the state changed, such as which tasks were added, claimed and finished.

        `revisions` is `A..B`, `A...B` (from where they fork, to B), or `A` (from A to this worktree). With none, it
        is what is not committed yet, or in shared state what is not published yet.
        """
        from anvil_merge.api import comparing

        return self._read(lambda _: comparing.diff(self.folder, revisions))

    def rebuild(self) -> int:
        """Make the projection again from the log. Return the number of events in it."""
        with closing(projection.current(self.folder, self.progress, rebuild=True)) as view:
            self._keep_out_of_git(view)
            return int(view.value("SELECT count(*) FROM events"))

    def _read(self, query: Callable[[Projection], T], archives: bool = False, tell: bool = True) -> T:
        def run(view: Projection) -> T:
            self._keep_out_of_git(view)
            if tell:
                self._hear_of_losses(view)
            if archives and view.meta["compacted"] and not view.meta["archived"]:
                with closing(projection.with_archives(self.folder)) as whole:
                    return query(whole)
            return query(view)

        self._catch_up()
        with refusing_bad_text():
            return projection.read(self.folder, run, self.progress)

    def _catch_up(self) -> None:
        """Follow a `share` or `share --off` that someone else ran, and take in what a fetch or anvil brought."""
        if (folder := Folder.find(self.folder.root)) and folder.path != self.folder.path:
            self.folder = folder
        if self.folder.shared:
            from anvil_merge.sync import watch

            self.notices += watch.catch_up(self.folder)

    def _hear_of_losses(self, view: Projection) -> None:
        """Tell the loser once. git hides the driver's report under `pull --autostash`, and a fast-forward has none."""
        if news := view.news(self.folder):
            from anvil_merge.state import reports

            self.notices += reports.notices(news)

    def _take_notices(self) -> list[str]:
        taken, self.notices = list(dict.fromkeys(self.notices)), []
        return taken

    def _elsewhere(self, view: Projection, here: bool = False) -> "AbstractContextManager[Elsewhere]":
        """A local-mode log is not committed, so what another worktree holds is another project."""
        from anvil_merge.storage.elsewhere import union

        return union.look(self.folder, self.progress, here or view.state.dialect.local)

    def _keep_out_of_git(self, view: Projection) -> None:
        """anvil writes no .gitignore, and this clone may not have run `install`."""
        if view.rebuilt and not self.folder.shared:
            from anvil_merge.git.repo import GitRefuses, Repo
            from anvil_merge.install import installer

            with suppress(OSError, GitRefuses):  # a second user can read, though git will not open the clone for them
                repo = Repo.find(self.folder.root)
                if repo and not all(repo.ignoring(repo.relative(path)) for path in projection.existing(self.folder)):
                    installer.exclude(repo)


def _check_count(argument: str, value: int | None) -> None:
    if value is not None and not 0 <= value < 2**63:
        raise Refusal(f"{argument} must be a whole number from 0 up.")
