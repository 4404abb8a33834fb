"""`diff`, `conflicts BRANCH` and `conflicts --since`: questions about two versions of the log. Nothing is written."""

from functools import cached_property

from anvil_merge import system
from anvil_merge.anvil.dialect import dialect_for
from anvil_merge.errors import Refusal, echoed
from anvil_merge.git.repo import Repo
from anvil_merge.log.event import Event, bulk
from anvil_merge.log.log import Log
from anvil_merge.merge.driver import merge_logs
from anvil_merge.queries import state_changes
from anvil_merge.results import Conflict, Diff
from anvil_merge.state import conflicts, snapshot_replay, snapshots
from anvil_merge.state.model import State
from anvil_merge.storage import aliases, archives
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore


class _Side:
    """One of the two versions that are compared, with its archives, folded in memory."""

    def __init__(self, folder: Folder, name: str, live: bytes, *archived: bytes) -> None:
        self.folder, self.name, self.live, self.archived = folder, name, live, archived

    @cached_property
    def _log(self) -> Log:
        return self._load(self.live)

    @cached_property
    def state(self) -> State:
        with bulk():
            return snapshot_replay.evaluate(self._log.events, dialect_for(self._log), self.from_archives).state

    @cached_property
    def event_ids(self) -> set[str]:
        """Every event that was written, so that compaction neither adds nor removes any."""
        found = snapshots.find(self._log.events)
        parts = {part.id for snapshot in found for part in snapshot.parts}
        return ({event.id for event in self._log.events} | snapshots.covered(found)) - parts

    @cached_property
    def _by_id(self) -> dict[str, Event]:
        return {event.id: event for event in self._log.events}

    def conflicts(self) -> list[Conflict]:
        return conflicts.explain(self.state, self.state.set_aside.all(), self._by_id.get)

    def from_archives(self, wanted: set[str]) -> list[Event]:
        held = {event.id: event for text in self.archived for event in self._load(text).lines}
        return archives.pick(self.folder, held, wanted)

    def _load(self, text: bytes) -> Log:
        log = Log(text)
        for damage in log.damage:
            raise Refusal(
                f"line {damage.number} of the log in {self.name} {damage.reason}. Run `anvil-merge repair` there."
            )
        return log


def _working(store: LogStore) -> _Side:
    return _Side(store.folder, store.scope, store.read().data, *map(system.contents, store.folder.archives()))


def between(store: LogStore, revisions: str | None) -> Diff:
    before, after = _Revisions(store).sides(revisions)
    return Diff(
        before=before.name,
        after=after.name,
        events_added=len(after.event_ids - before.event_ids),
        events_removed=len(before.event_ids - after.event_ids),
        changes=state_changes.between(before.state, after.state, aliases.assign(store.folder, [])),
        conflicts=_new(after.conflicts(), before),
    )


def conflicts_since(store: LogStore, view: Projection, revision: str | None) -> list[Conflict]:
    """List what is set aside, less what already was at a revision."""
    return view.conflicts() if revision is None else _new(view.conflicts(), _Revisions(store).at(revision))


def preview(store: LogStore, branch: str) -> list[Conflict]:
    """Run the merge driver in memory, with this worktree's uncommitted events on our side."""
    revisions = _Revisions(store)
    ours, theirs = _working(store), revisions.at(branch)
    if not theirs.live:
        return []
    merged = _merged(store, revisions.fork_of(revisions.head, branch).live, ours, theirs)
    return _new(merged.conflicts(), ours, theirs)


def _merged(store: LogStore, base: bytes, ours: _Side, theirs: _Side) -> _Side:
    both = _Side(ours.folder, "the merge", b"", *ours.archived, *theirs.archived)
    outcome = merge_logs(
        base, ours.live, theirs.live, published=isinstance(store, SharedStore), archives=both.from_archives
    )
    if damage := outcome.damage:
        raise Refusal(f"the logs of {ours.name} and {theirs.name} would not merge: a line {damage.reason}.")
    live = ours.live[: outcome.shared] + outcome.rest
    return _Side(ours.folder, both.name, live, *both.archived)


def _new(conflicts: list[Conflict], *earlier: _Side) -> list[Conflict]:
    known = {conflict["event_id"] for version in earlier for conflict in version.conflicts()}
    return [conflict for conflict in conflicts if conflict["event_id"] not in known]


class _Revisions:
    """git's names for commits, as versions of one project's log."""

    def __init__(self, store: LogStore) -> None:
        self.store, self.repo, self.head = store, Repo.require(store.folder.root), store.head

    def sides(self, revisions: str | None) -> tuple[_Side, _Side]:
        """Read a range as `git diff` does."""
        if not revisions:
            return self._version(self.repo.commit(self.head), self.store.head_name), _working(self.store)
        first, dots, second = revisions.partition("..." if "..." in revisions else "..")
        first, second = first or self.head, second or self.head
        if not dots:
            return self.at(first), _working(self.store)
        return self.fork_of(first, second) if dots == "..." else self.at(first), self.at(second)

    def at(self, revision: str) -> _Side:
        return self._version(self._commit(revision), revision)

    def fork_of(self, first: str, second: str) -> _Side:
        """Return the version where two revisions fork. After criss-cross merges there are several, which are merged."""
        name = f"the fork of {first} and {second}"
        commits = self.repo.ask("merge-base", "--all", self._commit(first), self._commit(second)).split()
        fork, *others = (self._version(commit, name) for commit in commits or [""])
        for other in others:
            fork = _merged(self.store, b"", fork, other)
        fork.name = name
        return fork

    def _version(self, commit: str, name: str) -> _Side:
        return _Side(self.store.folder, name, *self.store.at(commit, name))

    def _commit(self, revision: str) -> str:
        if "\0" not in revision and (commit := self.repo.commit(revision)):
            return commit
        raise Refusal(f"git knows no commit or branch {echoed(revision)}. `git branch --all` lists the branches.")
