"""`SharedStore`: one log for the whole clone, in git's own folder, which travels on the state branch.

The live log is the published log with this clone's unpublished events merged in. The two differ only near their ends,
so the store remembers how many bytes they have in common, and a sync reads no more than the rest.

The journal holds the unpublished events, and is written before the log. The pre-push hook looks at its size alone.
"""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress

from anvil_merge import system
from anvil_merge.errors import ReadOnly, Refusal
from anvil_merge.git.repo import OFFLINE, Repo
from anvil_merge.git.worktree_folders import Worktree
from anvil_merge.log.event import Event
from anvil_merge.log.lines import common_size, join
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.storage import evidence_buffer, state_branch
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.journal import Journal
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.locks import Lock
from anvil_merge.storage.logfile import LogFile
from anvil_merge.storage.state_branch import Revision, Version
from anvil_merge.storage.store import LogStore

COMMITS_IN_A_PACK = 100  # each leaves three loose objects


class SharedStore(LogStore):
    recorded_as = "published"
    how_to_record = "Run `anvil-merge sync`"
    scope = "this clone"
    head_name = "what is published"
    journal: Journal

    def __init__(self, project: Folder, worktree: Worktree) -> None:
        """Name the shared store of a project. It is in use from the moment that it `exists`."""
        super().__init__(project.shared)
        self.worktree = worktree
        self.repo = Repo(worktree.top)  # at the top, as the project's own folder may not exist on this branch
        self.journal = Journal(self.folder.file("unpublished.jsonl"))

    # What is published. It changes only under the sync lock.

    @property
    def remote(self) -> str:
        """The name of the remote that has the state branch, or "" if that is not known."""
        return self.database.get(Fact.REMOTE) or ""

    @property
    def published(self) -> Version:
        """The commit of the state branch that this clone last took in."""
        return Version.from_json(self.database.get(Fact.PUBLISHED))

    @property
    def head(self) -> str:
        return self.published.commit

    @property
    def is_anvils(self) -> bool:
        return Log.opening_of(self.folder.log).is_anvils

    @property
    def has_left(self) -> bool:
        """Whether this clone chose, with `share --off`, not to share."""
        return not self.exists and os.path.exists(self.folder.data) and bool(self.database.get(Fact.LEFT))

    def read(self) -> Log:
        with self._projection_locked(system.LOCK_WAIT_SECONDS):  # a sync rewrites the log's end under that lock
            return super().read()

    @property
    def dropped(self) -> set[str]:
        """The ids of the events that `sync --accept` gave up. No old copy of the log may bring them back."""
        return set(self.database.get(Fact.DROPPED) or ())

    def note_dropped(self, count: int, forms: Iterable[Event], old_log: bytes) -> None:
        """Back up a log that is about to lose some events, say so, and remember each form that they have had."""
        backup = shown(evidence_buffer.back_up(self.folder, old_log))
        self.reporter.say(f"{count:,} of this clone's events are dropped. The old log is {backup}.")
        self.database.set(Fact.DROPPED, sorted(self.dropped | {event.id for event in forms}))

    def recorded(self) -> Log:
        return self.published_from(0)

    def published_from(self, start: int) -> Log:
        """Return the published log from an offset on. git is asked only for what the live log does not open with."""
        version, common = self.published, self._known_in_common()
        if common is None:
            common = state_branch.size_in_common(self.folder.log, version)
        own = system.read_range(self.folder.log, start, max(common - start, 0))
        return Log(own + state_branch.read_from(self.repo, version, max(common, start)))

    def has_published(self, events: Iterable[Event]) -> bool:
        """Tell whether some events are all in the published log."""
        ids = {event.id for event in events}
        if not ids.isdisjoint(event.id for event in self.unpublished()):
            return False
        return self.query(lambda view: len(view.known_events(ids)) == len(ids))

    def at(self, commit: str, name: str) -> list[bytes]:
        if commit and not state_branch.is_state(self.repo, commit):
            raise Refusal(
                f"the state is shared, so it is not in {name}, a commit of the code. "
                f"Name a commit of the state, such as {state_branch.OUR_REF}~5."
            )
        return [state_branch.read_from(self.repo, state_branch.read_version(self.repo, commit), 0)]

    def unpublished(self) -> list[Event]:
        if self._known_in_common() is None:  # as for a reader who may not write
            return self.read().events_not_in(self.recorded())
        return self.journal.events()

    def missing_published(self) -> list[Event]:
        """Return the published events that the live log lacks, as after an edit by hand. A sync brings them back."""
        return self.recorded().events_not_in(self.read())

    def refresh(self) -> None:
        if self._known_in_common() is None:
            with suppress(Refusal, OSError), self.locked(wait=0):
                self.in_common()

    @contextmanager
    def syncing(self, wait: float) -> Iterator[None]:
        """Take the sync lock, or raise Busy after so many seconds."""
        self.check_writable()
        self.folder.make_data()
        system.make_folder(self.folder.sync_lock)
        with self.folder.locks.hold(Lock.SYNC, wait):
            yield
            with suppress(Refusal, OSError):  # it only saves space
                self._pack_now_and_then()

    def _pack_now_and_then(self) -> None:
        """Pack the branch's loose objects. Our fetches start no `git gc`, and an agent's clone may run no other."""
        if (self.database.get(Fact.UNPACKED) or 0) >= COMMITS_IN_A_PACK and self.head:
            self.database.forget(Fact.UNPACKED)
            pack = os.path.join(self.repo.git_path("objects"), "pack", "pack")
            options = (
                "--quiet",
                "--revs",
                "--unpacked",
                "--incremental",
                "--local",
                "--non-empty",
                "--delta-base-offset",
            )
            self.repo.run("pack-objects", *options, pack, stdin=f"{self.head}\n".encode(), env=OFFLINE)
            self.repo.run("prune-packed", "--quiet")

    # Under the log's lock

    def in_common(self) -> int:
        """Return how many bytes open both the live log and the published one.

        If another program has changed the log, or a writer was killed, first restore the events that it has lost.
        """
        if (known := self._known_in_common()) is not None:
            return known
        start = state_branch.size_in_common(self.folder.log, self.published)
        live, published = Log(self.file.read(start)), Log(state_branch.read_from(self.repo, self.published, start))
        if lost := published.missing(live.missing(self.journal.events())):
            lost = Log(system.read_range(self.folder.log, 0, start)).missing(lost)
        if lost:
            live = live.with_events(lost)
            self.file.replace(live.data, keep=start)
            self.reporter.say(f"the shared log had lost {len(lost):,} unpublished events of this clone. They are back.")
        return self._note_difference(
            start, live, published, system.stamp_after_writing(self.file.file, self.folder.path)
        )

    def append(self, events: list[Event], seen: str = system.RACY) -> None:
        common = self.in_common()
        size = self.journal.add(events)
        try:
            stamp = self._write_end(self.file.size, join(events), seen)
        except OSError:
            self.journal.take_back(size)
            raise
        with suppress(OSError):  # the events are written, and the next command works this out again
            self.database.set(Fact.IN_COMMON, [stamp, common])

    def replace(self, old: Log, new: bytes, archives: Mapping[str, bytes] = {}, purge: bool = False) -> None:
        self.in_common()
        super().replace(old, new, archives, purge)
        self.in_common()

    def take_in(self, revision: Revision, keep: int, end: bytes, seen: str) -> None:
        """Record a commit of the branch, and make the log the merge with it: its first `keep` bytes, and then `end`."""
        start = min(keep, revision.start)
        old_end = self.file.read(start)
        merged, published = old_end[: keep - start] + end, old_end[: revision.start - start] + revision.end
        # What is published goes first. After a kill between the two, no published claim passes for unpublished.
        self.set_published(revision.version)
        if merged == old_end:
            stamp = system.stamp_after_writing(self.file.file, self.folder.path)
        else:
            same = common_size(old_end, merged, len(old_end))
            stamp = self._write_end(start + same, merged[same:], seen)
        self._note_difference(start, Log(merged), Log(published), stamp)

    def set_published(self, version: Version) -> None:
        if version != self.published:
            with self.database.transaction():
                self.database.set(Fact.PUBLISHED, version._asdict())
                self.database.forget(Fact.IN_COMMON)
                self.database.set(Fact.UNPACKED, (self.database.get(Fact.UNPACKED) or 0) + 1)

    def _note_difference(self, start: int, live: Log, published: Log, stamp: str) -> int:
        """Record how the two logs differ, given each from an offset before which they are the same."""
        self.journal.rewrite(live.events_not_in(published))
        common = start + common_size(live.data, published.data, len(live.data))
        self.database.set(Fact.IN_COMMON, [stamp, common])
        return common

    def _known_in_common(self) -> int | None:
        stamp, size = self.database.get(Fact.IN_COMMON) or (system.RACY, 0)
        return size if stamp == system.stamp([self.folder.log]) else None

    def _lock_file(self, held: ExitStack, wait: float) -> LogFile:
        self.check_writable()
        return super()._lock_file(held, wait)

    def check_writable(self) -> None:
        if not system.is_writable(self.folder.log):
            raise ReadOnly(self.worktree.common_dir)
