"""`BranchPeer`: the state branch on the remote. A pull is a fetch and a merge, and a push is one commit.

Use it under the sync lock. The log's lock is never held across the network, so writers go on meanwhile.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.errors import Code, Refusal
from anvil_merge.gates.publish_gate import PublishGate
from anvil_merge.log import local_mode
from anvil_merge.log.event import SYSTEM_ACTOR, Event, bulk
from anvil_merge.log.lines import join, read
from anvil_merge.log.log import Log
from anvil_merge.storage import prd_headings, state_branch
from anvil_merge.storage.database import Fact
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import BRANCH, HEADER, BadBranch, MissingFile, Revision, Version, tracking_ref
from anvil_merge.sync import merging, settings
from anvil_merge.sync.peer import Pulled, Pushed, PushOutcome
from anvil_merge.sync.remote import Remote


class Rewound(Refusal):
    """The branch lacks events that it once held. Someone may be purging a secret, so they are not just sent again."""

    code = Code.REWOUND

    def __init__(self, how: str) -> None:
        super().__init__(
            f"{BRANCH} {how}. This clone still has every event, and sent none. Ask whoever did that why. "
            "To send them all again, run `anvil-merge sync --republish`."
        )


class Staged(NamedTuple):
    """The next commit, before any of it is in git."""

    parent: Version
    kept: Version  # the parent's segments that stay
    log: Log  # from their end on
    published: Log  # the parent's log from there on
    other_files: Mapping[str, bytes]  # those that change
    seen: str  # the live log's stamp

    @property
    def is_empty(self) -> bool:
        return not (self.kept.size or self.log.data) or (self.log.data == self.published.data and not self.other_files)


class BranchPeer:
    def __init__(self, store: SharedStore, remote: Remote) -> None:
        self.store, self.remote = store, remote
        self.gate = PublishGate(store.folder)

    def pull(self) -> Pulled:
        return self.take_in(self.remote.fetch())

    def take_in(self, commit: str) -> Pulled:
        """Merge a commit into the live log. Refuse one that is damaged, is another project's, or has lost events."""
        store, known = self.store, self.store.published
        if not commit:
            if known.commit:
                raise Rewound("was deleted")
            return Pulled()
        version = known if commit == known.commit else self.read_version(commit, known)
        with store.locked() as log, bulk():
            common = store.in_common()
            if version == known and common == known.size == log.size:
                return Pulled()
            start = version.size_shared_with(known, limit=common)
            theirs = Log(b"".join(self.checked_segments(version, known, start)))
            if not start:
                check_same_project(Log.opening_of(store.folder.log), theirs, BRANCH)
            if version != known:
                self._check_nothing_is_missing(theirs, start)
            changed_settings = settings.incoming(store, version, known)
            pulled = merging.take_in(store, Revision(version, start, theirs.data))
            settings.apply(store.folder, changed_settings)
        prd_headings.learn(store.worktree, pulled.events)
        return pulled

    def stage(self, drafted: Sequence[Event] = ()) -> Staged:
        """Put together what is unpublished, and then some drafted events. The log must not have changed since."""
        store, parent = self.store, self.store.published
        with store.locked() as file:
            kept = state_branch.stable_segments(parent, store.in_common())
            whole_lines = (end := file.read(kept.size))[: end.rfind(b"\n") + 1]
            log, other_files = Log(whole_lines + join(drafted)), settings.outgoing(store.folder, parent)
            return Staged(parent, kept, log, store.published_from(kept.size), other_files, file.stamp)

    def push(self, staged: Staged | None = None) -> Pushed:
        """Scan, commit and push what is staged, and record it as published if the remote takes it."""
        staged = staged or self.stage()
        if staged.is_empty:
            return Pushed()
        self.gate.check(staged.log, staged.published, staged.other_files)
        events, repo, parent = staged.log.events_not_in(staged.published), self.store.repo, staged.parent
        version = state_branch.write_version(repo, parent, staged.kept, staged.log.data, staged.other_files)
        subject = f"Publish {len(events):,} event{'' if len(events) == 1 else 's'}"
        timeout = None if self.remote.attended else self.remote.timeout  # signing may ask for a passphrase
        version = state_branch.commit(repo, version, parent.commit, subject, timeout)
        pushed = self.remote.push(version.commit, parent.commit)._replace(events=events)
        if pushed.outcome is PushOutcome.ACCEPTED:
            with self.store.reporter.reporting_errors():  # it is published, and the next pull brings it back
                return pushed._replace(conflicts=self._record(version, staged).conflicts)
        return pushed

    def forget(self) -> None:
        """Take nothing on the remote for published any more, not even what git last fetched from it."""
        self.store.database.set(Fact.FETCHED, [system.RACY, self.store.repo.commit(tracking_ref(self.remote.name))])
        with self.store.locked():
            self.store.set_published(Version())
            self.store.in_common()

    def read_version(self, commit: str, known: Version) -> Version:
        """List a commit's files, and refuse unless they are of the project in this folder."""
        version, prefix = state_branch.read_version(self.store.repo, commit), self.store.folder.prefix
        if not commit or version.other_files[HEADER] == known.other_files.get(HEADER):
            return version
        if (path := state_branch.project_path(self.store.repo, version)) != prefix:
            raise Refusal(
                f"{BRANCH} holds the project in {path or 'the top folder'}, and this is the one in "
                f"{prefix or 'the top folder'}. A repository can share one project."
            )
        return version

    def checked_segments(self, version: Version, known: Version, start: int = 0) -> Iterator[bytes]:
        """Yield the text of each segment from an offset on. Refuse a new one that is damaged."""
        checked = set(known.segments)
        for name, segment, text in state_branch.read_segments(self.store.repo, version, start):
            if segment not in checked and (fault := _fault_in(name, text)):
                raise BadBranch(version.commit, f"is damaged: {fault}")
            yield text

    def _record(self, version: Version, staged: Staged) -> Pulled:
        revision = Revision(version, staged.kept.size, staged.log.data)
        with self.store.locked() as log:
            if log.stamp == staged.seen:  # nobody wrote during the push
                self.store.take_in(revision, revision.start, revision.end, staged.seen)
                return Pulled()
            if self.store.in_common() < revision.start:  # an old line was changed, so the next pull must merge more
                return Pulled()
            return merging.take_in(self.store, revision)

    def _check_nothing_is_missing(self, theirs: Log, start: int) -> None:
        """Compare events, and not ancestry: a shallow clone has none, and a new commit can remove events too."""
        try:
            before = self.store.published_from(start)
        except MissingFile:  # git keeps every ancestor of the tip, so the old commit is not one
            raise Rewound("was rewound") from None
        if missing := [event for event in before.events_not_in(theirs) if event.actor != SYSTEM_ACTOR]:
            raise Rewound(f"was rewound: it lacks {len(missing):,} of the events that it held")


def check_same_project(ours: Log, theirs: Log, their_name: str) -> None:
    mine, yours = ours.project_id, theirs.project_id
    if mine and yours and mine != yours:
        raise Refusal(f"{their_name} holds the project {yours!r}, and this clone has {mine!r}. They were not merged.")


def _fault_in(name: str, segment: bytes) -> str:
    events, damage, torn = read(segment)
    if damage:
        return f"line {damage[0].number} of {name} {damage[0].reason}"
    if torn:
        return f"{name} is cut short"
    return f"{name} holds a local-mode event" if local_mode.unmigrated(events) else ""
