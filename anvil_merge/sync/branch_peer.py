"""`BranchPeer`: the state branch on the remote. A pull is a fetch and a merge, and a push is one commit.

Use it under the sync lock. The log's lock is never held across the network, so writers go on meanwhile.
"""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.anvil import workspace as workspaces
from anvil_merge.errors import Code, Refusal
from anvil_merge.gates.publish_gate import PublishGate
from anvil_merge.log import local_mode
from anvil_merge.log.event import ANVIL_MARK, SYSTEM_ACTOR, Event, bulk
from anvil_merge.log.lines import chunks, join, read
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.state.actions import ROLES
from anvil_merge.state.claim_lookahead import Role
from anvil_merge.storage import (
    anvil_plan_repairs,
    claim_pause,
    clock_skew,
    known_prds,
    purge_record,
    secret_policy,
    state_branch,
)
from anvil_merge.storage import project_home as homes
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.purge_record import NotAPurge
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import BRANCH, CONFIG, HEADER, BadBranch, MissingFile, Revision, Version
from anvil_merge.sync import incoming_events, settings_merge
from anvil_merge.sync.peer import Pulled, Pushed, PushOutcome
from anvil_merge.sync.remote import Remote
from anvil_merge.wording import count

_MOST_SHOWN = 3
_LATEST_EVENTS = 20
_CHECKED_AT_ONCE = 1 << 19  # bytes, which is more than nearly every segment has


class Rewound(Refusal):
    """The branch lacks events that it once held. Someone may be purging a secret, so they are not just sent again."""

    code = Code.REWOUND

    def __init__(self, how: str, otherwise: str = "", lacks: str = "what it lacks") -> None:
        otherwise = otherwise or f"Only if it was meant, run `anvil-merge sync --accept`, which drops {lacks}."
        super().__init__(
            f"{BRANCH} {how}. This clone still has every event, and sent none. Ask whoever did that why. "
            f"To restore it from this clone, run `anvil-merge sync --republish`, which loses nothing. {otherwise}"
        )


class PurgeUndone(Refusal):
    """The branch is from before a purge that this clone has followed."""

    code = Code.REWOUND

    def __init__(self) -> None:
        super().__init__(f"{BRANCH} has its history from before a purge again. Run `anvil-merge purge` to mend it.")


class PurgeAhead(Refusal):
    """The branch was rewritten. Following that cleans git's objects, so it waits for a sync."""

    def __init__(self) -> None:
        super().__init__(
            f"the history of {BRANCH} was rewritten, so this clone is out of date. Run `anvil-merge sync`."
        )


class OtherProject(Refusal):
    """The branch holds another project, as when someone ran `share` while it was deleted."""

    def __init__(self, fault: str, branch: "BranchPeer") -> None:
        store, remote = branch.store, branch.remote
        folder = (
            workspaces.find(store.folder.root).path if store.exists and store.is_anvils else store.folder.dot_anvil.path
        )
        leave = "run `anvil-merge share --off`, " if store.exists else ""
        restore = "anvil-merge sync --republish" if store.exists else "anvil-merge share"
        delete = f"git push {shlex.quote(remote.name)} --delete {remote.home.ref}"
        self.fix = f"ANVIL_MERGE_ALLOW_STATE_PUSH=1 {delete} && {restore}"
        self.choice = (
            f"{fault}. They were not merged. Have a person say which is the team's. If it is the branch's, "
            f"{leave}move {shown(folder)} out of the way, and run `anvil-merge share`. "
            "Only if it is this clone's, replace the branch"
        )
        super().__init__(f"{self.choice} with `{self.fix}`.")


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
        self.declares_path = False  # the next commit says that the project is in this folder, as after a rename
        self.resumes_claims = False  # the next commit ends their pause

    def pull(self) -> Pulled:
        pulled = self.take_in(self.remote.fetch())
        if self.store.database.get(Fact.PURGING):
            from anvil_merge.sync.purge import local_cleanup

            with self.store.reporter.reporting_errors():  # the next sync tries again
                left = local_cleanup.finish(self.store, self.remote.route.tracking_ref)
                self.store.reporter.say(*(f"a copy of the purged secret is left: {place}." for place in left))
        return pulled

    def follow_purge(self, commit: str, accept: bool = False) -> Pulled:
        """Take in a commit whose history was rewritten."""
        from anvil_merge.sync.purge import following

        version = self.read_version(commit, self.store.published)
        with self.store.locked(), bulk():
            theirs = self.read_log(version, Version())
            self.check_project(Log.opening_of(self.store.folder.log), theirs)
            pulled = following.follow(self.store, version, theirs, accept)
        self.learn_project(commit)
        known_prds.learn(self.store.worktree, pulled.events)
        return pulled

    def take_in(self, commit: str, follows_purges: bool = True) -> Pulled:
        """Merge a commit into the live log. Refuse one that is damaged, is another project's, or has lost events."""
        store = self.store
        with store.locked(), bulk():
            try:
                revision = self.examine(commit)
            except PurgeAhead:
                if not follows_purges:
                    raise
                return self.follow_purge(commit)
            if not revision:
                return Pulled()
            self.learn_project(commit)  # first, so that no kill can hide a pause
            settings_merge.take_in(store, revision.version, store.published)
            pulled = incoming_events.take_in(store, revision)
            if pulled.events and store.is_anvils:
                anvil_plan_repairs.write_after(store, pulled.events)
        if pulled.events:
            clock_skew.observe(store, pulled.events[-_LATEST_EVENTS:], datetime.now(UTC))
        known_prds.learn(store.worktree, pulled.events)
        return pulled

    def examine(self, commit: str) -> Revision | None:
        """Check a commit as `take_in` does, and return its text, or None if there is nothing to merge."""
        store, known = self.store, self.store.published
        if not commit:
            if known.commit:
                raise Rewound("was deleted", "To stop sharing, run `anvil-merge share --off`.")
            return None
        version = known if commit == known.commit else self.read_version(commit, known)
        if version != known and purge_record.is_undone(store, version):
            raise PurgeUndone
        if purge_record.ahead(store, version):
            raise PurgeAhead
        with store.locked() as log:
            common = store.in_common()
            if version == known and common == known.size == log.size:
                return None
            start = version.size_shared_with(known, limit=common)
            theirs = self.read_log(version, known, start)
            if not start:
                self.check_project(Log.opening_of(store.folder.log), theirs)
                if known.segments and theirs.is_anvils and not store.is_anvils:  # a merge would set every task aside
                    raise BadBranch(commit, f"holds {ANVIL_MARK}, which only anvil's own projects have")
            if version != known:
                self._check_nothing_is_missing(theirs, start)
            return Revision(version, start, theirs.data)

    def stage(self, drafted: Sequence[Event] = ()) -> Staged:
        """Put together what is unpublished, and then some drafted events. The log must not have changed since."""
        store, parent = self.store, self.store.published
        with store.locked() as file:
            kept = state_branch.stable_segments(parent, store.in_common())
            whole_lines = (end := file.read(kept.size))[: end.rfind(b"\n") + 1]
            log, other_files = Log(whole_lines + join(drafted)), settings_merge.outgoing(store, parent)
            staged = Staged(parent, kept, log, store.published_from(kept.size), other_files, file.stamp)
            return staged._replace(other_files={**other_files, **self._new_header(staged)})

    def push(self, staged: Staged | None = None) -> Pushed:
        """Scan, commit and push what is staged, and record it as published if the remote takes it."""
        staged = staged or self.stage()
        if staged.is_empty:
            self.end_restoring()
            return Pushed()
        if _lost(staged.published, staged.log):
            raise Refusal("this clone's log lacks published events, so nothing was sent. Run `anvil-merge sync`.")
        self.gate.check(staged.log, staged.published, staged.other_files)
        events, repo, parent = staged.log.events_not_in(staged.published), self.store.repo, staged.parent
        self._hold_back_claims(events)
        version = state_branch.write_version(repo, parent, staged.kept, staged.log.data, staged.other_files)
        subject = f"Publish {count(len(events), 'event')}"
        # A branch that was reset to the code is replaced, so that the two never share a history.
        is_child = HEADER in parent.other_files or (parent.commit and state_branch.is_state(repo, parent.commit))
        version = self.commit(version, parent.commit if is_child else "", subject)
        pushed = self.remote.push(version.commit, parent.commit)._replace(events=events)
        if pushed.outcome is PushOutcome.ACCEPTED:
            with self.store.reporter.reporting_errors():  # it is published, and the next pull brings it back
                self.learn_project(version.commit)
                self.end_restoring()
                return pushed._replace(conflicts=self._record(version, staged).conflicts)
        return pushed

    def _hold_back_claims(self, events: Sequence[Event]) -> None:
        """Refuse to publish a new claim during a pause, as it would beat a confirmed one that is yet to be restored."""
        database = self.store.database
        is_held_back = claim_pause.is_on(database) and not (self.resumes_claims or database.get(Fact.RESTORING))
        if is_held_back and any(ROLES.get(event.action) is Role.CLAIMS for event in events):
            raise claim_pause.ClaimsPaused

    def end_restoring(self) -> None:
        """Record that the branch has what this clone was restoring."""
        if self.store.database.get(Fact.RESTORING):
            self.store.database.forget(Fact.RESTORING)

    # The two answers to a branch that is not what this clone last saw

    def republish(self) -> None:
        """Make the next push restore the branch from this clone. What else it holds of the project is kept."""
        tip = self.remote.fetch()
        if (is_lost := self._has_lost_events(tip)) and not self.resumes_claims:
            last = "Give it up, or restore from every other clone first and then add `--resume` here."
            claim_pause.refuse_unconfirmed_claim(self.store, last)
        with claim_pause.restoring(self.store.database, is_lost):
            self.start_over(tip)

    def _has_lost_events(self, tip: str) -> bool:
        try:
            self.examine(tip)
        except (Rewound, BadBranch):
            return True
        except PurgeAhead:
            pass
        return False

    def accept(self) -> Pulled:
        """Take the branch as it is. The events that it has lost go to a backup, and unpublished ones stay."""
        store, tip = self.store, self.remote.fetch()
        if not tip:
            return self.take_in(tip)
        version = self.read_version(tip, Version())
        if purge_record.is_undone(store, version):
            raise PurgeUndone
        if purge_record.ahead(store, version):
            return self.follow_purge(tip, accept=True)
        with store.locked(), bulk():
            store.in_common()
            old, theirs = store.load_file(), self.read_log(version, Version())
            self.check_project(old, theirs)
            own = [event for event in store.unpublished() if event.actor != SYSTEM_ACTOR]
            ours = Log(join(theirs.missing(own)))
            merged = incoming_events.merge_whole(ours, theirs, tip, shown(store.folder.log))
            new = merged.applied_to(ours)
            if dropped := _lost(old, new):
                store.note_dropped(len(dropped), dropped, old.data)
            settings_merge.take_in(store, version, store.published)
            store.replace(old, new.data)  # first, so that after a kill no dropped event passes for unpublished
            self.set_published(version)
        self.learn_project(tip)
        return Pulled(theirs.events_not_in(old), merged.conflicts)

    def start_over(self, tip: str) -> None:
        """Take only what a tip holds for published. One that holds no state, or a damaged one, will be replaced."""
        settings_merge.catch_up(self.store)
        store, own_settings = self.store, system.contents(self.store.folder.config)
        before = store.published
        self.set_published(Version())
        try:
            if tip and not purge_record.is_undone(store, self.read_version(tip, Version())):
                self.follow_purge(tip)  # even with no record, an event that was scrubbed there is not sent as it was
            self.take_in(tip)
        except BadBranch as fault:
            if not isinstance(fault, NotAPurge) and purge_record.is_ahead_in(store, tip):
                self.set_published(before)
                raise Refusal(
                    f"{BRANCH} was purged, and then damaged, so this clone would publish the secret again. "
                    "Run `anvil-merge sync --republish` in a clone that has followed the purge.",
                    Code.BAD_BRANCH,
                ) from None
            self.set_published(Version(tip))
        except BaseException:
            self.set_published(before)
            raise
        if own_settings:
            taken = system.contents(store.folder.config)
            system.replace(store.folder.config, own_settings)
            secret_policy.add_rules(store.folder, taken, CONFIG)  # one may be there to keep this clone's events out

    def set_published(self, version: Version) -> None:
        """Take a version for what the remote has, and pass over what the user's own fetch last brought."""
        store = self.store
        store.database.set(Fact.FETCHED, [system.RACY, store.repo.commit(self.remote.route.tracking_ref)])
        with store.locked():
            store.set_published(version)
            store.in_common()

    # Reading and writing commits

    def read_version(self, commit: str, known: Version) -> Version:
        """List a commit's files, and refuse unless they are the state of the project in this folder, at its home."""
        version, prefix = state_branch.read_version(self.store.repo, commit), self.store.folder.prefix
        if not commit or version.other_files[HEADER] == known.other_files.get(HEADER):
            return version
        named, home = homes.read(self.store.repo, commit), self.remote.home
        if named.is_signpost and named.moves < home.moves:
            raise BadBranch(commit, "was reset to the note of an earlier move")
        if named.is_signpost or (named.moves > home.moves and not home.is_other_project(named)):
            raise Refusal(f"the state has moved to {named.repository}. Run `anvil-merge sync` to follow it.")
        if named.path != prefix and not named.project:  # with an id, it is known in a renamed folder too
            raise Refusal(
                f"{BRANCH} holds the project in {named.path or 'the top folder'}, and this is the one in "
                f"{prefix or 'the top folder'}. A repository can share one project."
            )
        return version

    def check_project(self, ours: Log, theirs: Log) -> None:
        """Refuse a branch that holds another project, with a way out for each side."""
        if fault := _other_project(ours, theirs, BRANCH):
            raise OtherProject(fault, self)

    def read_log(self, version: Version, known: Version, start: int = 0) -> Log:
        """Return a commit's log from an offset on. Refuse it if a segment that is not known is damaged."""
        return Log(b"".join(self.checked_segments(version, known, start)))

    def checked_segments(self, version: Version, known: Version, start: int = 0) -> Iterator[bytes]:
        """Yield the text of each segment from an offset on. Refuse a new one that is damaged."""
        checked = set(known.segments)
        for name, segment, text in state_branch.read_segments(self.store.repo, version, start):
            if segment not in checked and (fault := _fault_in(name, text)):
                raise BadBranch(version.commit, f"is damaged: {fault}")
            yield text

    def _new_header(self, staged: Staged) -> dict[str, bytes]:
        """Return state.json if the next commit changes it. One that 0.2.0 wrote waits for something else to publish."""
        store, parent, home = self.store, staged.parent, self.remote.home
        old = homes.read(store.repo, parent.commit) if HEADER in parent.other_files else None
        paused = not self.resumes_claims and bool(store.database.get(Fact.RESTORING) or (old or home).paused)
        if old and not old.repository and not home.moves and staged.is_empty and not paused:
            return {}
        path = old.path if old and not self.declares_path else store.folder.prefix
        project = home.project or (old and old.project) or _first_id(store.folder.log)
        home = home._replace(path=path, project=project, paused=paused)
        return {} if home == old else {HEADER: home.text}

    def learn_project(self, commit: str) -> None:
        """Remember the id of the project in a commit that was taken in, and whether its claims are paused."""
        if (named := homes.named_by(self.store.repo, commit)) and named.project:
            home = self.remote.home._replace(project=named.project, paused=named.paused)
            self.remote.redirect(self.remote.route._replace(home=home))
            claim_pause.note_home(self.store.database, named)

    def commit(self, version: Version, parent: str, subject: str) -> Version:
        timeout = None if self.remote.attended else self.remote.timeout  # signing may ask for a passphrase
        return state_branch.commit(self.remote.remotes.config, version, parent, subject, timeout)

    def _record(self, version: Version, staged: Staged) -> Pulled:
        revision = Revision(version, staged.kept.size, staged.log.data)
        with self.store.locked() as log:
            if log.stamp == staged.seen:  # nobody wrote during the push
                self.store.take_in(revision, revision.start, revision.end, staged.seen)
                return Pulled()
            if self.store.in_common() < revision.start:  # an old line was changed, so the next pull must merge more
                return Pulled()
            return incoming_events.take_in(self.store, revision)

    def _check_nothing_is_missing(self, theirs: Log, start: int) -> None:
        """Compare events, and not ancestry: a shallow clone has none, and a new commit can remove events too."""
        try:
            before = self.store.published_from(start)
        except MissingFile:  # git keeps every ancestor of the tip, so the old commit is not one
            raise Rewound("was rewound") from None
        if missing := _lost(before, theirs):
            some = ", ".join(f"{event.action} by {event.actor} ({event.id})" for event in missing[-_MOST_SHOWN:])
            how = f"was rewound: it lacks {len(missing):,} of the events that it held, ending with {some}"
            raise Rewound(how, lacks=count(len(missing), "event"))
        for line in before.lines_not_in(theirs):
            if line.actor != SYSTEM_ACTOR and not theirs.has_text_of(line):
                raise Rewound(f"was rewritten: {line.action} by {line.actor} ({line.id}) has another text there")


def check_same_project(ours: Log, theirs: Log, their_name: str) -> None:
    if fault := _other_project(ours, theirs, their_name):
        raise Refusal(f"{fault}. They were not merged.")


def _other_project(ours: Log, theirs: Log, their_name: str) -> str:
    mine, yours = ours.project_id, theirs.project_id
    differ = mine and yours and mine != yours
    return f"{their_name} holds the project {yours!r}, and this clone has {mine!r}" if differ else ""


def _lost(before: Log, after: Log) -> list[Event]:
    """Return the events that a log has lost. Verdicts do not count, as any merge writes them again."""
    return [event for event in before.events_not_in(after) if event.actor != SYSTEM_ACTOR]


def _first_id(log: str) -> str:
    return next((event.id for event in read(Log.opening_of(log).data).events), "")


def _fault_in(name: str, segment: bytes) -> str:
    """Say what is wrong with a segment. It is read a little at a time, so a huge one stops at its first fault."""
    lines_before = 0
    for chunk in chunks(segment, len(segment), _CHECKED_AT_ONCE):
        events, damage, torn = read(chunk)
        if damage:
            return f"line {lines_before + damage[0].number} of {name} {damage[0].reason}"
        if torn:
            return f"{name} is cut short"
        if local_mode.unmigrated(events):
            return f"{name} holds a local-mode event"
        lines_before += chunk.count(b"\n")
    return ""
