"""`diff`, `conflicts BRANCH` and `conflicts --since`: questions about two versions of the log. Nothing is written."""

from anvil_merge.api import changes
from anvil_merge.api.results import Conflict, Diff
from anvil_merge.api.versions import LogVersion
from anvil_merge.errors import Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.merge.driver import merge_logs
from anvil_merge.storage import aliases
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.projection import Projection
from anvil_merge.sync import published
from anvil_merge.sync.remote import OUR_REF


def diff(folder: Folder, revisions: str | None) -> Diff:
    before, after = _Revisions(folder).sides(revisions)
    return Diff(
        before=before.name,
        after=after.name,
        events_added=len(after.event_ids - before.event_ids),
        events_removed=len(before.event_ids - after.event_ids),
        changes=changes.between(before.state, after.state, aliases.assign(folder, [])),
        conflicts=_new(after.conflicts(), before),
    )


def conflicts_since(folder: Folder, view: Projection, revision: str) -> list[Conflict]:
    return _new(view.conflicts(), _Revisions(folder).at(revision))


def preview(folder: Folder, branch: str) -> list[Conflict]:
    """Run the merge driver in memory, with this worktree's uncommitted events on our side."""
    revisions = _Revisions(folder)
    ours, theirs = LogVersion.working(folder), revisions.at(branch)
    if not theirs.live:
        return []
    merged = _merged(revisions.fork_of(revisions.head, branch).live, ours, theirs)
    return _new(merged.conflicts(), ours, theirs)


def _merged(base: bytes, ours: LogVersion, theirs: LogVersion) -> LogVersion:
    both = LogVersion(ours.folder, "the merge", b"", ours.archived + theirs.archived)
    outcome = merge_logs(base, ours.live, theirs.live, published=ours.folder.shared, archives=both.from_archives)
    if damage := outcome.damage:
        raise Refusal(f"the logs of {ours.name} and {theirs.name} would not merge: a line {damage.reason}.")
    live = ours.live[: outcome.shared] + outcome.rest
    return LogVersion(ours.folder, both.name, live, both.archived)


def _new(conflicts: list[Conflict], *earlier: LogVersion) -> list[Conflict]:
    known = {conflict["event_id"] for version in earlier for conflict in version.conflicts()}
    return [conflict for conflict in conflicts if conflict["event_id"] not in known]


class _Revisions:
    """git's names for commits, as versions of one project's log."""

    def __init__(self, folder: Folder) -> None:
        self.folder, self.repo = folder, Repo.require(folder.root)
        self.head = OUR_REF if folder.shared else "HEAD"

    def sides(self, revisions: str | None) -> tuple[LogVersion, LogVersion]:
        """Read a range as `git diff` does."""
        if not revisions and self.folder.shared:
            live = LogVersion.working(self.folder)
            return LogVersion(self.folder, "what is published", published.as_recorded(self.folder, live.live), []), live
        if not revisions:
            head = LogVersion.committed(self.folder, self.repo, self.repo.commit("HEAD"), "HEAD")
            return head, LogVersion.working(self.folder)
        first, dots, second = revisions.partition("..." if "..." in revisions else "..")
        first, second = first or self.head, second or self.head
        if not dots:
            return self.at(first), LogVersion.working(self.folder)
        return self.fork_of(first, second) if dots == "..." else self.at(first), self.at(second)

    def at(self, revision: str) -> LogVersion:
        return self._version(self._commit(revision), revision)

    def fork_of(self, first: str, second: str) -> LogVersion:
        """After criss-cross merges there are several forks, and git merges them into one."""
        name = f"the fork of {first} and {second}"
        commits = self.repo.ask("merge-base", "--all", self._commit(first), self._commit(second)).split()
        fork, *others = (self._version(commit, name) for commit in commits or [""])
        for other in others:
            fork = _merged(b"", fork, other)
        fork.name = name
        return fork

    def _version(self, commit: str, name: str) -> LogVersion:
        if not self.folder.shared:
            return LogVersion.committed(self.folder, self.repo, commit, name)
        log = published.at(self.folder, commit) if commit else b""
        if log is None:
            raise Refusal(
                f"the state is shared, so it is not in {name}, a commit of the code. "
                f"Name a commit of the state, such as {self.head}~5."
            )
        return LogVersion(self.folder, name, log, [])

    def _commit(self, revision: str) -> str:
        if "\0" not in revision and (commit := self.repo.commit(revision)):
            return commit
        raise Refusal(f"git knows no commit or branch {revision[:100]}. `git branch --all` lists the branches.")
