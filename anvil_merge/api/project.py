"""`Project`, the one public class. Each method calls a plain function of a lower layer.

`status` is run often, so a method imports the module of its own command when it is called.
"""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, cast

from anvil_merge.anvil import workspace as workspaces
from anvil_merge.api.caller import Caller, refusing_bad_text
from anvil_merge.api.result_masking import masking_errors, masking_results
from anvil_merge.errors import Refusal
from anvil_merge.queries.landing import Landing
from anvil_merge.results import (
    ActorRow,
    Conflict,
    Details,
    Diff,
    Discarded,
    EventRow,
    Examined,
    Imported,
    Installed,
    Kept,
    Next,
    Problem,
    Receipt,
    Recovered,
    Status,
    Submitted,
    Synced,
)
from anvil_merge.state.fields import DEFAULT_PRD
from anvil_merge.storage import store_lookup, unjoined_clone
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.reporter import Progress
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore
from anvil_merge.sync.time_limit import TimeLimit

if TYPE_CHECKING:
    from anvil_merge.api.writer import Writer
    from anvil_merge.secrets.scanner import Finding
    from anvil_merge.sync.sharing import Left
    from anvil_merge.upkeep.allow import Allowed
    from anvil_merge.upkeep.compact import Compacted
    from anvil_merge.upkeep.configuration import Configuration
    from anvil_merge.upkeep.migrate import Migrated
    from anvil_merge.upkeep.purge import Purged
    from anvil_merge.upkeep.reconcile import ReconcileReport
    from anvil_merge.upkeep.repair import Repaired
    from anvil_merge.upkeep.scrub import Scrubbed


LEASE_MINUTES = 240.0


def utc_now() -> datetime:
    return datetime.now(UTC)


@masking_results
class Project:
    """The project at or above a path. Every method takes ids or aliases, and raises `Refusal` if it does nothing.

    One instance serves one thread. Any number of threads and processes may each have their own. `attended` says that
    a person is at the terminal, whom git may ask for a password. Without `must_exist`, a missing project is refused
    only by the methods that need one. `limit` bounds the time that the methods wait for the remote or for a task.
    Refusals, and results that are dictionaries, have a marker in place of each secret, unless `redact` is False.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] = ".",
        actor: str | None = None,
        clock: Callable[[], datetime] = utc_now,
        progress: Progress | None = None,
        *,
        attended: bool = False,
        must_exist: bool = True,
        limit: TimeLimit | None = None,
        redact: bool = True,
    ) -> None:
        self._caller = Caller(os.fspath(path), actor, clock, progress, attended, limit or TimeLimit(), redact)
        self._own_names: list[str] = []
        try:
            if must_exist:
                with masking_errors(self._caller):
                    self._caller.use(store_lookup.open_store(self._caller.path))
        except store_lookup.NoProject:
            if not workspaces.advice_if_unshared(
                self._caller.path
            ):  # anvil has it in a workspace, which `share` can publish
                raise

    @property
    def store(self) -> LogStore:
        """Where the log lives."""
        return self._caller.store

    @property
    def folder(self) -> Folder:
        return self.store.folder

    @property
    def notices(self) -> list[str]:
        """What the user should be told, until a result with `notices` takes it along."""
        if (notices := self._caller.notices) and (mask := self._caller.mask()):
            notices[:] = map(mask.text, notices)
        return notices

    @property
    def actor(self) -> str:
        """Who writes: the name given, or else anvil's default beside anvil, ANVIL_ACTOR, git's user.name, the login."""
        return self._caller.actor

    # Reading

    def status(
        self,
        ended_claims: bool = True,
        everywhere: bool = False,
        labels: Sequence[str] = (),
        feature: str | None = None,
        statuses: Sequence[str] = (),
        search: str | None = None,
    ) -> Status:
        """List what waits for a person, and the tasks, claims, features and PRDs.

        `everywhere` adds the clone's other worktrees and branches, and gives each task's place and last note. The
        filters keep the tasks with all of the `labels`, in the `feature`, in any of the `statuses`, and with the
        `search` text in their ids, title, labels or description.
        """
        from anvil_merge.queries import project_status as listing
        from anvil_merge.queries.task_filters import narrowed, selected
        from anvil_merge.storage import removed_worktrees

        if everywhere:
            from anvil_merge.queries import status_everywhere

            found = self._caller.read(
                lambda view: status_everywhere.status(self.store, view, ended_claims, self._caller.clock())
            )
        else:
            found = self._caller.read(lambda view: listing.status(self.store, view, ended_claims, self._caller.clock()))
        if labels or feature or statuses or search:
            wanted = self._caller.read(lambda view: selected(view, labels, feature))
            found = self._caller.read(lambda view: narrowed(self.store, view, found, wanted, statuses, search))
        removed_worktrees.warn(self.store)
        unjoined_clone.warn(self.store)
        found["notices"] += self.store.reporter.take()
        return found

    def next(
        self, limit: int | None = None, here: bool = False, labels: Sequence[str] = (), feature: str | None = None
    ) -> Next:
        """List the tasks that can be started now, most urgent first, and say what each other open task waits for.

        Such a task is ready, its dependencies are done, and no worktree or branch of the clone holds it or its
        files. `here` looks at this worktree alone. Beside anvil, each agent has its own order within a priority.
        `labels` and `feature` filter as in `status`.
        """
        from anvil_merge.queries import availability
        from anvil_merge.queries.task_filters import selected

        _check_count("limit", limit)
        is_beside_anvil = self._caller.shared and self._caller.shared.is_anvils
        agent = f"{self.actor} {self._caller.device.id} {self.folder.path}" if is_beside_anvil else ""
        found = self._caller.read(
            lambda view: availability.survey(
                self.store, view, self._caller.clock(), limit, here, agent, selected(view, labels, feature)
            )
        )
        unjoined_clone.warn(self.store)
        found["notices"] += self.store.reporter.take()
        return found

    def show(self, id: str, everywhere: bool = False) -> Details:
        """Describe one task, claim, feature, PRD, bundle, submission or event, given its id or alias.

        A task comes with its progress notes, and a submission with its commands and output. An id that is not here
        is looked for in the clone's other worktrees and branches. `everywhere` starts there.
        """
        from anvil_merge.queries import details

        return self._caller.read(lambda view: details.show(self.store, view, id, everywhere))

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
        from anvil_merge.queries import events

        _check_count("limit", limit)
        _check_count("before", before)
        return self._caller.read(lambda view: events.log(self.store, view, id, actor, action, limit, before))

    def conflicts(self, branch: str | None = None, since: str | None = None) -> list[Conflict]:
        """List the events that are set aside, with who won and why.

        With `branch`, list what merging it would newly set aside, and change nothing. With `since`, a commit, leave
        out what was already set aside there.
        """
        from anvil_merge.queries import compare_versions

        if branch is not None and since is not None:
            raise Refusal("give a branch to preview or a commit to start from, and not both.")
        if branch is not None:
            return self._caller.read(lambda _: compare_versions.preview(self.store, branch))
        found = self._caller.read(lambda view: compare_versions.conflicts_since(self.store, view, since), tell=False)
        self.store.reporter.mark_shown(found)
        return found

    def diff(self, revisions: str | None = None) -> Diff:
        """Say how the state changed, such as which tasks were added, claimed and finished.

        `revisions` is `A..B`, `A...B` (from where they fork, to B), or `A` (from A to this worktree). With none, it
        is what is not committed yet, or in shared state what is not published yet.
        """
        from anvil_merge.queries import compare_versions

        return self._caller.read(lambda _: compare_versions.between(self.store, revisions))

    def actors(self) -> list[ActorRow]:
        """List each name and device that has written, with its last activity and who committed its events."""
        from anvil_merge.queries import actors

        return actors.listing(self._caller.caught_up())

    def board(self, path: str | None = None, refresh_seconds: int = 0, sync: bool = False) -> str:
        """Write the board, an HTML page of the whole clone, and return its path. By default it is in git's folder.

        An open page reloads every `refresh_seconds`. With `sync`, shared state is synced first; a failure is a notice.
        """
        from anvil_merge.board import facts, page

        if sync and isinstance(store := self._caller.caught_up(), SharedStore):
            from anvil_merge.sync import loop

            self._caller.refuse_in_batch("sync")
            loop.try_sync(store, "the last sync failed", limit=self._caller.limit)
        # An agent hears only once that its work has lost, so the board must not take that news.
        board = self._caller.read(lambda view: facts.gather(self.store, view, self._caller.clock()), tell=False)
        unjoined_clone.warn(self.store)
        board.notices.extend(self.notices)
        return page.write(board, self.folder, path, refresh_seconds)

    def guide(self, mcp: bool = False) -> str:
        """Return an agent's loop for this project's set-up, as Markdown. With `mcp` it names tools, not commands."""
        from anvil_merge.queries import guide

        return guide.text(self._caller.read(lambda view: guide.set_up_of(self.store, view), tell=False), mcp)

    # Writing

    def forbid_self_approval(self, other_name: str = "") -> None:
        """From now on, refuse a write that would make the actor's own work done, or that of their other name."""
        self._own_names = [self.actor, other_name or self.actor]

    @contextmanager
    def batch(self) -> Iterator[None]:
        """Group writes: they take the lock and reach the disk once, and none is written if the block raises.

        Reads inside the block do not see them yet, and their receipts get aliases when it ends. In shared state a
        batch that holds a claim or the like is checked again and published when it ends, and may be refused then.
        """
        with masking_errors(self._caller), self._writer.transaction():
            yield

    def answering(self) -> AbstractContextManager[Callable[[], None]]:
        """Make claims whose receipts the block passes on. If it raises, the actor's next claim gets them back.

        Call what this yields if it turns out later that they never arrived.
        """
        return self._writer.answering()

    def add_feature(self, title: str, description: str = "") -> Receipt:
        """Add a feature, under which tasks can be grouped."""
        from anvil_merge.writes import tasks

        return self._writer.write(partial(tasks.add_feature, title=title, description=description))

    def add_task(
        self,
        title: str,
        feature: str | None = None,
        dependencies: Sequence[str] = (),
        files: Sequence[str] = (),
        description: str = "",
        priority: str = "medium",
        labels: Sequence[str] = (),
    ) -> Receipt:
        """Add a task, ready to be claimed once its dependencies are done. `files` are those it is likely to change.

        `priority` is critical, high, medium or low.
        """
        from anvil_merge.writes import tasks

        fields = tasks.Fields(title, description, priority, files, dependencies, labels, feature)
        return self._writer.write(partial(tasks.add_task, fields=fields))

    def edit_task(
        self,
        task: str,
        title: str | None = None,
        description: str | None = None,
        priority: str | None = None,
        files: Sequence[str] | None = None,
        dependencies: Sequence[str] | None = None,
        labels: Sequence[str] | None = None,
        feature: str | None = None,
    ) -> Receipt:
        """Change the given fields of a task, and leave the others.

        A list replaces the whole list, and "" as the feature takes the task out of its feature.
        """
        from anvil_merge.writes import tasks

        fields = tasks.Fields(title, description, priority, files, dependencies, labels, feature)
        return self._writer.write(partial(tasks.edit_task, task=task, fields=fields))

    def import_tasks(self, source: str, dry_run: bool = False) -> Imported:
        """Add the issues in the text of a Beads issues.jsonl, of `gh issue list --json`, or of a Markdown checklist.

        Those that were imported before are passed over. In shared state the new ones are then published.
        """
        from anvil_merge.storage import transaction
        from anvil_merge.writes.importing import add_issues

        self._caller.refuse_in_batch("import")
        with refusing_bad_text():
            listed = add_issues.read(source)
            if dry_run:
                with transaction.begin(self._caller.caught_up(), self._writer.author) as work:
                    return add_issues.add(work, listed)
            with self._writer.transaction() as work:
                result = add_issues.add(work, listed)
        if work.receipts:
            self._writer.try_sync()
            result["notices"] = work.receipts[-1]["notices"] + self.store.reporter.take()
        return result

    def note(self, task: str, text: str) -> Receipt:
        """Add a note to a task, for whoever reads it next."""
        from anvil_merge.writes import tasks

        return self._writer.write(partial(tasks.note, task=task, text=text))

    def close_task(self, task: str, reason: str, done: bool = False) -> Receipt:
        """End a task without a review. Only if it is `done` does that free the tasks which depend on it."""
        from anvil_merge.writes import task_closing

        return self._writer.publish(
            partial(task_closing.close_task, task=task, reason=reason, done=done, own=self._own_names)
        )

    def reopen_task(self, task: str, reason: str | None = None) -> Receipt:
        """Make a closed or done task ready again."""
        from anvil_merge.writes import task_closing

        return self._writer.publish(partial(task_closing.reopen_task, task=task, reason=reason))

    def delete_task(self, task: str) -> Receipt:
        """Remove a task that was never claimed, and on which no open task depends. The log keeps its events."""
        from anvil_merge.writes import task_closing

        return self._writer.publish(partial(task_closing.delete_task, task=task))

    def claim(
        self,
        task: str,
        lease_minutes: float = LEASE_MINUTES,
        force: bool = False,
        here: bool = False,
        offline: bool = False,
    ) -> Receipt:
        """Claim a task, unless it is taken in this or another worktree or branch of the clone.

        `force` overrides unfinished dependencies and files shared with another claim, and takes over your own claim
        from another device. `here` looks at this worktree alone. In shared state a claim succeeds only once it is
        published, unless it is made `offline`, and then it gives way to any that is.
        """
        from anvil_merge.writes import claims

        write = partial(claims.claim, task=task, lease_minutes=lease_minutes, force=force, here=here)
        return self._writer.claim(self._writer.on_this_branch(write), offline, here)

    def claim_next(
        self,
        lease_minutes: float = LEASE_MINUTES,
        here: bool = False,
        labels: Sequence[str] = (),
        feature: str | None = None,
        offline: bool = False,
        wait: float = 0,
    ) -> Receipt:
        """Claim the first task that `next` lists. Agents that call this at once each get a different one.

        The receipt's `task` is the one taken. If none is free within `wait` seconds, the refusal says why.
        """
        from anvil_merge.sync import claim_wait

        write = self._writer.on_this_branch(_next_claim(lease_minutes, here, labels, feature))
        if not wait:
            return self._writer.claim(write, offline, here)
        self._caller.refuse_in_batch("claim --wait")
        with suppress(Refusal):  # the claim meets the same problem, and may wait for it to pass
            self._writer.join_if_shared(offline, here)
        polls_remote = bool(self._caller.shared) and not offline
        claim = partial(self._writer.claim, write, offline, here)
        is_worth_trying = partial(self._writer.could_claim, write)
        return claim_wait.for_task(claim, is_worth_trying, self.folder.log, wait, self._caller.limit, polls_remote)

    def renew(self, id: str | None = None, lease_minutes: float = LEASE_MINUTES) -> Receipt:
        """Extend your lease, given the claim or its task. With neither, your only active claim is meant."""
        from anvil_merge.writes import claims

        return self._writer.publish(
            self._writer.on_this_branch(partial(claims.renew, name=id, lease_minutes=lease_minutes))
        )

    def release(self, id: str | None = None, reason: str | None = None, force: bool = False) -> Receipt:
        """Give up a claim, given the claim or its task. `force` releases someone else's."""
        from anvil_merge.writes import claims

        return self._writer.publish(partial(claims.release, name=id, reason=reason, force=force))

    def submit(
        self,
        task: str,
        commands: Sequence[str] = (),
        files: Sequence[str] = (),
        output: str | bytes | None = None,
        *,
        share_output: bool | None = None,
        branch: str | None = None,
        commit: str | None = None,
        pr: str | None = None,
        next: bool = False,
        lease_minutes: float = LEASE_MINUTES,
        labels: Sequence[str] = (),
        feature: str | None = None,
    ) -> Submitted:
        """Submit a task that you hold for review, with this worktree's branch and commit unless others are given.

        `output` stays in this clone, and the log gets its hash. `share_output`, which by default the project's config
        decides, adds its last 4,000 characters. `next` also does as `claim_next` does, in the same push. The
        submission stands even if that claims nothing.
        """
        from anvil_merge.queries import code_to_submit
        from anvil_merge.writes import reviews
        from anvil_merge.writes.job import Job

        code, notices = self._caller.read(
            lambda view: code_to_submit.to_submit(
                Landing(self.store, view), branch or "", commit or "", pr or "", files
            )
        )
        excerpt = self._writer.excerpt(output, share_output, notices)
        claim = _next_claim(lease_minutes, False, labels, feature) if next else None
        with self.answering():
            with self._writer.keeping_output(output) as sha256:
                write = partial(reviews.submit, task=task, commands=commands, files=files, sha256=sha256)
                job = Job([partial(write, code=code.fields(), excerpt=excerpt)], next_claim=claim)
                receipt = cast(Submitted, self._writer.run(job)[0])
            if claimed := receipt.get("next"):
                self._writer.brief(claimed)
        receipt["notices"] += notices
        return receipt

    def mark_landed(self, task: str) -> Receipt:
        """Say that a task's code is on the target branch, where git cannot tell. Tasks that wait for it can start."""
        from anvil_merge.writes import reviews

        return self._writer.publish(partial(reviews.mark_landed, task=task))

    def review(self, task: str, approve: bool, notes: str | None = None) -> Receipt:
        """Approve a submitted task, which makes it done, or reject it, after which it can be claimed again."""
        return self.review_all([task], approve, notes)[0]

    def review_all(self, tasks: Sequence[str], approve: bool, notes: str | None = None) -> list[Receipt]:
        """Give several submitted tasks one decision, in one push. If any is refused, none is reviewed."""
        from anvil_merge.writes import lookup, reviews
        from anvil_merge.writes.job import Job

        names = lookup.listed(tasks, "tasks")
        writes = [
            partial(reviews.review, task=task, approve=approve, notes=notes, own=self._own_names) for task in names
        ]
        return self._writer.run(Job(writes)) if writes else []

    def keep(self, id: str) -> Kept:
        """Make a claim, submission or task that was set aside the one that counts, and set its rival aside.

        A task whose id is taken comes back under a free one. `conflicts` gives the ids that can be kept.
        """
        from anvil_merge.storage import reconcile_log
        from anvil_merge.writes import keep

        self._caller.refuse_in_batch("keep")
        self._writer.try_sync()
        with refusing_bad_text(), self._writer.transaction() as work:
            kept = keep.keep(work, id)
        lost = None
        with self.store.reporter.reporting_errors():  # the choice is made, and must not look as if it had failed
            if self._caller.shared:
                kept["confirmed"] = False
            reconcile_log.settle_after_write(self.store)
            self.store.reporter.mark_shown(kept["set_aside"])
            if self._caller.shared:
                is_published = self._writer.try_sync()
                lost = self.store.query(lambda view: view.state.set_aside[kept["event_id"]])
                kept["confirmed"] = is_published
            kept["alias"] = self._caller.read(lambda view: view.alias(kept["id"]))
        if lost:
            raise Refusal(f"{id} was not kept, as {lost.reason}. `anvil-merge conflicts` says how things stand.")
        kept["notices"] = [*work.receipts[-1].get("notices", []), *self.store.reporter.take()]
        return kept

    def parse_prd(self, source: str, prd: str = DEFAULT_PRD) -> Receipt:
        """Create a PRD from Markdown. Its first `# heading` is its title. This makes no tasks."""
        from anvil_merge.writes import prds

        return self._writer.write(partial(prds.parse, source=source, prd=prd))

    def revise_prd(self, source: str, prd: str = DEFAULT_PRD) -> Receipt:
        """Replace a PRD's Markdown. A change to anything but the title returns it to draft."""
        from anvil_merge.writes import prds

        return self._writer.write(partial(prds.revise, source=source, prd=prd))

    def review_prd(self, prd: str = DEFAULT_PRD) -> Receipt:
        """Mark the current revision of a draft PRD as reviewed."""
        from anvil_merge.writes import prds

        return self._writer.write(partial(prds.review, prd=prd))

    def approve_prd(self, prd: str = DEFAULT_PRD) -> Receipt:
        """Approve the current revision of a reviewed PRD."""
        from anvil_merge.writes import prds

        return self._writer.write(partial(prds.approve, prd=prd))

    def append(
        self, action: str, target: str | None = None, payload: dict[str, Any] | None = None, kind: str | None = None
    ) -> Receipt:
        """Write any other event, such as `progress.noted`. Aliases in the target and in id fields become ids."""
        from anvil_merge.writes import raw_event

        write = partial(raw_event.append, action=action, target=target, payload=payload, kind=kind)
        return self._writer.write(partial(write, may_finish=not self._own_names))

    # Sharing

    @classmethod
    def join(cls, path: str | os.PathLike[str] = ".", actor: str | None = None) -> "Project":
        """Open the shared project of a clone. If the clone has not joined it yet, fetch it first."""
        from anvil_merge.sync import joining

        return cls(joining.join(os.fspath(path)).folder.root, actor)

    @property
    def is_shared(self) -> bool:
        return isinstance(store_lookup.find(self._caller.path), SharedStore)

    def share(self, remote: str | None = None, hidden: bool | None = None) -> Synced:
        """Move to one live log for the whole clone, publish it on the branch `anvil-state`, and install the hooks.

        Where there is no project, one is started. In one that is shared already, `remote` moves the state to another
        repository, and `hidden` to a ref that is no branch, or back.
        """
        from anvil_merge.sync import sharing
        from anvil_merge.writes import tasks

        def start_project(store: LogStore) -> None:
            self._caller.use(store)
            with self._writer.transaction() as work:
                tasks.start_project(work, os.path.basename(store.folder.root) or "project")

        self._caller.refuse_in_batch("share")
        sync = sharing.share(self._caller.path, remote, hidden, self._caller.attended, start_project)
        self._caller.use(sync.store)
        return self._caller.outcome_of(sync)

    def config(self) -> "Configuration":
        """Return the project's settings, which have `get(key)` and `set(key, text)`."""
        from anvil_merge.upkeep.configuration import Configuration

        self._caller.refuse_in_batch("config")
        if self.is_shared:
            self._caller.caught_up()
        return Configuration(self._caller.path, self._caller.attended)

    def unshare(self) -> str:
        """Write the shared log back into this worktree, and stop sharing. Return the log's path."""
        return self.leave().log

    def leave(self) -> "Left":
        """Do as `unshare` does, and also return where the shared log is kept."""
        from anvil_merge.sync import sharing

        self._caller.refuse_in_batch("unshare")
        left, self._caller.opened = sharing.leave(self._caller.caught_up()), None
        return left

    def sync(
        self, task: str | None = None, republish: bool = False, accept: bool = False, resume: bool = False
    ) -> Synced:
        """Exchange events with the team. Given a task, the result's `task.held` says whether it is yours.

        If the branch was deleted, reset or rewritten, `republish` restores it from this clone, and `accept` takes it
        as it is. A restoration pauses the team's claims, until someone gives `resume`.
        """
        from anvil_merge.sync import joining, loop, moving_home

        self._caller.refuse_in_batch("sync")
        if republish and accept:
            raise Refusal("--republish and --accept are opposite answers. Give one.")
        sync = loop.Sync(
            joining.join(self._caller.path, self._caller.attended), self._caller.attended, self._caller.limit
        )
        self._caller.use(sync.store)
        if accept:
            sync.accept_branch()
        if resume:
            moving_home.resume_claims(sync.branch)
        sync.run(republish=republish)
        return self._caller.outcome_of(sync, task)

    # Setting up

    @classmethod
    def init(
        cls, path: str | os.PathLike[str] = ".", name: str | None = None, local: bool = False, actor: str | None = None
    ) -> "Project":
        """Start a project in a folder. Its storage is git, unless `local` or an existing config says otherwise."""
        from anvil_merge.api.writer import Writer
        from anvil_merge.upkeep import setup
        from anvil_merge.writes import tasks

        project = cls(setup.create_project(os.fspath(path), local).root, actor)
        with Writer(project._caller, installs=False).transaction() as work:  # `install` is a step of its own
            tasks.start_project(work, name or os.path.basename(project.folder.root) or "project")
        return project

    def install(self, diff: bool | None = None, hook_files: bool = False) -> Installed:
        """Register the merge driver and hooks in this clone, and join shared state if there is any."""
        from anvil_merge.upkeep import setup

        return setup.install(self._caller.path, diff, hook_files)

    def uninstall(self) -> str:
        """Undo `install`, and return the top of the worktree."""
        from anvil_merge.upkeep import setup

        return setup.uninstall(self._caller.path)

    def doctor(self, fix: bool = False) -> tuple[Examined, bool]:
        """Check that git really uses the driver and hooks. Also return whether `fix` installed them again."""
        from anvil_merge.upkeep import setup

        return setup.doctor(self._caller.path, fix)

    def migrate(self, other: str | None = None, dry_run: bool = False) -> "Migrated":
        """Give a local-mode log hash ids, or add the events of an `other` one to a migrated log."""
        from anvil_merge.upkeep import migrate

        return migrate.bring_in(self.store, other, dry_run) if other else migrate.migrate(self.store, dry_run)

    # Upkeep

    def rebuild(self) -> int:
        """Make the projection again from the log. Return the number of events in it."""
        self.store.refresh()
        with closing(self.store.rebuild(on_disk=True)) as view:
            return int(view.value("SELECT count(*) FROM events"))

    def verify(self, since: str | None = None, signed: bool = False) -> list[Problem]:
        """Check the log, its archives and the projection."""
        from anvil_merge.upkeep import verify

        return verify.verify(self.store, since, signed)

    def reconcile(self, dry_run: bool = False) -> "ReconcileReport":
        """Settle a merge that no driver saw."""
        from anvil_merge.upkeep import reconcile

        return reconcile.reconcile(self.store, dry_run)

    def repair(self, since: str | None = None, dry_run: bool = False) -> "list[Repaired]":
        """Mend markers, broken lines, duplicates and order."""
        from anvil_merge.upkeep import repair

        return repair.repair_above(self._caller.path, since, dry_run)

    def compact(self) -> "Compacted":
        """Archive the log, and leave a snapshot in its place."""
        from anvil_merge.upkeep import compact

        return compact.compact(self.store)

    def discard(self, first: str | None = None, dry_run: bool = False) -> Discarded:
        """Drop this worktree's uncommitted writes into a backup, whoever made them.

        `first` is the id of an event: only it and the later ones go. `dry_run` lists them, and drops none.
        """
        from anvil_merge.upkeep import discard

        if self._caller.batch:
            raise Refusal("events cannot be discarded inside a batch. Raise an error there, and none is written.")
        return discard.discard(self.store, first, dry_run)

    def recover(self, discard: bool = False) -> Recovered:
        """Bring the uncommitted writes of removed worktrees into this one. `discard` drops them into a backup."""
        from anvil_merge.upkeep.recover import recover

        self._caller.refuse_in_batch("recover")
        return recover(self.store, discard)

    def scan(self, file: str | None = None, staged: bool = False, commits: str | None = None) -> "list[Finding]":
        """Look for secrets in the project, or else in a file, in what is staged, or in a range of commits."""
        from anvil_merge.upkeep import scan

        return scan.scan(self._caller.path, file, staged, commits)

    def scrub(self, drop: bool = False) -> "Scrubbed":
        """Take secrets out of the events and PRDs that are not committed or published yet."""
        from anvil_merge.upkeep import scrub

        return scrub.scrub(self.store, drop)

    def allow(self, fingerprints: Sequence[str]) -> "Allowed":
        """Undo false alarms: restore their text, and let that text pass wherever it recurs."""
        from anvil_merge.upkeep import allow

        return allow.allow(self.store, list(dict.fromkeys(fingerprints)))

    def purge(self, texts: Sequence[str] = (), dry_run: bool = False) -> "Purged":
        """Take what the rules find, and some texts, out of the shared history and out of this clone."""
        from anvil_merge.upkeep import purge

        self._caller.refuse_in_batch("purge")
        return purge.purge(
            self._caller.caught_up(), [texts] if isinstance(texts, str) else texts, dry_run, self._caller.attended
        )

    @cached_property
    def _writer(self) -> "Writer":
        from anvil_merge.api.writer import Writer

        return Writer(self._caller)


def _next_claim(lease_minutes: float, here: bool, labels: Sequence[str], feature: str | None) -> partial[Receipt]:
    from anvil_merge.writes import claims

    return partial(claims.claim_next, lease_minutes=lease_minutes, here=here, labels=labels, feature=feature)


def _check_count(argument: str, value: int | None) -> None:
    if value is not None and not 0 <= value < 2**63:
        raise Refusal(f"{argument} must be a whole number from 0 up.")
