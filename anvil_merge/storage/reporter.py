"""`Reporter`: what the user should be told besides a command's result."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

from anvil_merge.errors import Refusal, describe
from anvil_merge.git.worktree_folders import Worktree
from anvil_merge.state.conflicts import Conflict
from anvil_merge.storage.clone_database import CloneDatabase
from anvil_merge.storage.layout import Folder

Progress = Callable[[str, float], None]  # what is under way, and the part of the work that is done

_STARTED = ""  # the subject that a worktree has heard of once it has been asked for news


class Reporter:
    """Collects notices until a result takes them along. It remembers those that are given only once."""

    def __init__(self, folder: Folder, database: CloneDatabase | None = None) -> None:
        self.notices: list[str] = []
        self.progress: Progress | None = None
        self._database = database or CloneDatabase(folder)
        self._worktree = Worktree.identity_of(folder.worktree.git_dir) if folder.worktree else ""

    def say(self, *notices: str) -> None:
        self.notices += [notice for notice in dict.fromkeys(notices) if notice not in self.notices]

    def say_once(self, audience: str, notices: Mapping[str, str]) -> None:
        """Give each notice whose subject, the key, an audience has not heard of. An empty notice is only recorded."""
        if notices and (new := self._database.unreported(audience, notices)):
            self._database.mark_reported(audience, new)
            self.say(*filter(None, (notices[subject] for subject in new)))

    def take(self) -> list[str]:
        """Return the notices so far, and forget them."""
        taken, self.notices = self.notices, []
        return taken

    @contextmanager
    def reporting_errors(self) -> Iterator[None]:
        """Turn a failure in the block into a notice, for work that must not stop its command."""
        try:
            yield
        except (Refusal, OSError) as problem:
            self.say(describe(problem))

    def new_losses(self, lost: set[str]) -> set[str]:
        """Return those of some events that are set aside which this worktree has not heard of, and record them.

        A worktree that is asked for the first time has lost nothing yet, so all that it finds is history.
        """
        try:
            if new := set(self._database.unreported(self._worktree, {_STARTED, *lost})):
                self._database.mark_reported(self._worktree, new)
        except OSError:  # a reader who may not write would be told every time
            return set()
        return set() if _STARTED in new else new

    def mark_shown(self, conflicts: Iterable[Conflict]) -> None:
        """Record conflicts that the user has just been shown."""
        if event_ids := [conflict["event_id"] for conflict in conflicts]:
            with suppress(OSError):
                self._database.mark_reported(self._worktree, event_ids)
