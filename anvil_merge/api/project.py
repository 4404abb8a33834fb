"""A project: reading it, and the steps of its work."""

import hashlib
import os
import sqlite3
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import cached_property, wraps
from typing import TYPE_CHECKING, Any, Concatenate, ParamSpec

from anvil_merge.api import steps
from anvil_merge.api.queries import Unknown
from anvil_merge.api.reader import Reader
from anvil_merge.api.results import Receipt
from anvil_merge.errors import Refusal
from anvil_merge.log import files
from anvil_merge.log.event import timestamp_of
from anvil_merge.state import snapshots
from anvil_merge.state.fields import ANVIL_MARK, DEFAULT_PRD, VERDICT
from anvil_merge.state.rules.claims import next_generation
from anvil_merge.store import buffer, config, projection
from anvil_merge.store.layout import FOLDER, Folder, shown
from anvil_merge.store.update import Progress

if TYPE_CHECKING:
    from anvil_merge.api.transaction import Transaction

LEASE_MINUTES = 240.0
P = ParamSpec("P")


def _again_after_rebuild(
    write: Callable[Concatenate["Project", P], Receipt],
) -> Callable[Concatenate["Project", P], Receipt]:
    """A write may be the first to find that the projection is corrupt. It has written nothing by then."""

    @wraps(write)
    def attempt(project: "Project", /, *args: P.args, **kwargs: P.kwargs) -> Receipt:
        try:
            return write(project, *args, **kwargs)
        except sqlite3.DatabaseError:
            project.rebuild()
            if project._transaction:
                raise Refusal("the projection was corrupt, and is rebuilt. Run the batch again.") from None
            return write(project, *args, **kwargs)

    return attempt


class Project(Reader):
    """The project at or above a path. Every method takes ids or aliases, and raises `Refusal` if it does nothing.

    One instance serves one thread. Any number of threads and processes may each have their own.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] = ".",
        actor: str | None = None,
        clock: Callable[[], datetime] = lambda: datetime.now(UTC),
        progress: Progress | None = None,
    ) -> None:
        super().__init__(path, progress)
        self._actor, self._clock = actor, clock
        self._transaction: Transaction | None = None

    @cached_property
    def actor(self) -> str:
        """Who writes: the name given, or else ANVIL_ACTOR, git's user.name, or the login name."""
        import getpass

        from anvil_merge.git.repo import Repo

        named = self._actor or os.environ.get("ANVIL_ACTOR")
        return named or Repo(self.folder.root).ask("config", "user.name") or getpass.getuser()

    @classmethod
    def init(
        cls, path: str | os.PathLike[str] = ".", name: str | None = None, local: bool = False, actor: str | None = None
    ) -> "Project":
        """Start a project in a folder. Its storage is git, unless `local` or an existing config says otherwise."""
        from anvil_merge.git import ignores
        from anvil_merge.git.repo import Repo

        folder = Folder(os.path.join(path, FOLDER))
        if files.contents(folder.log).strip():
            raise Refusal(f"{shown(folder.log)} already exists. `anvil-merge status` shows what it holds.")
        os.makedirs(folder.path, exist_ok=True)
        local = local or config.storage(folder) == "local"
        config.set_storage(folder, "local" if local else "git")
        if local:
            files.replace(folder.file(".gitignore"), b"*\n")
        else:
            ignores.write(folder, Repo.find(folder.root))
        files.replace(folder.log, b"")
        project, name = cls(folder.root, actor), name or os.path.basename(folder.root) or "project"
        with project._writing() as work:
            now = timestamp_of(work.clock())
            payload = {"id": name, "name": name, "description": "", "created_at": now, "updated_at": now}
            work.add(project.actor, "project.created", "project", name, payload)
        return project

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

    @_again_after_rebuild
    def add_feature(self, title: str, description: str = "") -> Receipt:
        """Add a feature, under which tasks can be grouped."""
        with self._writing() as work:
            payload = {"id": work.new_id("F", self.actor), "title": title, "description": description}
            return work.add(self.actor, "feature.created", "feature", payload["id"], payload)

    @_again_after_rebuild
    def add_task(
        self,
        title: str,
        feature: str | None = None,
        dependencies: Sequence[str] = (),
        files: Sequence[str] = (),
        description: str = "",
    ) -> Receipt:
        """Add a task, ready to be claimed once its dependencies are done. `files` are those it is likely to change."""
        with self._writing() as work:
            work.state.dialect.check_writable("task.created")
            if feature and not work.state.features[work.view.resolve(feature)]:
                raise Unknown(feature, "feature")
            task_id = work.new_id("T", self.actor)
            payload = {
                "id": task_id,
                "feature_id": work.view.resolve(feature) if feature else None,
                "title": title,
                "description": description,
                "status": "ready",
                "dependencies": [steps.task(work, name).id for name in dependencies],
                "likely_files": [os.path.normpath(path) for path in files],
            }
            return work.add(self.actor, "task.created", "task", task_id, payload)

    @_again_after_rebuild
    def claim(self, task: str, lease_minutes: float = LEASE_MINUTES, force: bool = False) -> Receipt:
        """Claim a task. `force` overrides unfinished dependencies and files shared with another claim."""
        with self._writing() as work:
            work.state.dialect.check_writable("claim.created")
            lease = steps.lease_end(work, lease_minutes)
            wanted = steps.make_claimable(work, self.actor, task, force)
            claim_id, now = work.new_id("C", self.actor), timestamp_of(work.clock())
            payload = {
                "id": claim_id,
                "task_id": wanted.id,
                "claimed_by": self.actor,
                "claim_type": "task",
                "status": "active",
                "created_at": now,
                "lease_expires_at": lease,
                "last_heartbeat_at": now,
                "expected_files": list(wanted.files),
                "generation": next_generation(work.state.claims[wanted.claim_id]),
                "force": force,
            }
            return work.add(self.actor, "claim.created", "claim", claim_id, payload)

    @_again_after_rebuild
    def renew(self, id: str | None = None, lease_minutes: float = LEASE_MINUTES) -> Receipt:
        """Extend your lease, given the claim or its task. With neither, your only active claim is meant."""
        with self._writing() as work:
            claim = steps.own_claim(work, self.actor, id)
            if steps.has_expired(work, claim):
                raise Refusal(f"the lease of {claim.id} ended at {claim.lease_expires_at}. Claim the task again.")
            payload = {
                "claim_id": claim.id,
                "lease_expires_at": steps.lease_end(work, lease_minutes),
                "last_heartbeat_at": timestamp_of(work.clock()),
                "renewed_by": self.actor,
            }
            return work.add(self.actor, "claim.renewed", "claim", claim.id, payload)

    @_again_after_rebuild
    def release(self, id: str | None = None, reason: str | None = None, force: bool = False) -> Receipt:
        """Give up a claim, given the claim or its task. `force` releases someone else's."""
        with self._writing() as work:
            claim = steps.own_claim(work, self.actor, id, anyones=force)
            payload = {"claim_id": claim.id, "released_by": self.actor, "release_reason": reason, "force": force}
            return work.add(self.actor, "claim.released", "claim", claim.id, payload)

    @_again_after_rebuild
    def submit(
        self, task: str, commands: Sequence[str] = (), files: Sequence[str] = (), output: str | bytes | None = None
    ) -> Receipt:
        """Submit a task that you hold for review. `output` stays out of git; the log gets its hash and path."""
        with self._writing() as work:
            claim = steps.own_claim(work, self.actor, task)
            payload: dict[str, Any] = {
                "task_id": claim.task_id,
                "claim_id": claim.id,
                "submitted_by": self.actor,
                "evidence_id": work.new_id("V", self.actor),
                "commands_run": list(commands),
                "files_changed": list(files),
            }
            if output is not None:
                body = output.encode(errors="replace") if isinstance(output, str) else output
                path = os.path.relpath(buffer.keep(self.folder, body, "output-{}.txt"), self.folder.path)
                payload |= work.state.dialect.output_fields(hashlib.sha256(body).hexdigest(), path)
            return work.add(self.actor, "evidence.submitted", "task", claim.task_id, payload)

    @_again_after_rebuild
    def review(self, task: str, approve: bool, notes: str | None = None) -> Receipt:
        """Approve a submitted task, which makes it done, or reject it, after which it can be claimed again."""
        with self._writing() as work:
            judged = steps.task(work, task)
            if judged.status != "needs_review":
                raise Refusal(f"{task} is {judged.status}. Only a submitted task can be reviewed.")
            payload = {"task_id": judged.id, "reviewer": self.actor, "notes": notes}
            payload |= work.state.dialect.review_fields(approve, judged.evidence_id)
            return work.add(self.actor, "task.applied", "task", judged.id, payload)

    @_again_after_rebuild
    def parse_prd(self, source: str, prd: str = DEFAULT_PRD) -> Receipt:
        """Create a PRD from Markdown. Its first `# heading` is its title."""
        with self._writing() as work:
            return steps.write_prd(work, self.actor, prd, source, revise=False)

    @_again_after_rebuild
    def revise_prd(self, source: str, prd: str = DEFAULT_PRD) -> Receipt:
        """Replace a PRD's Markdown. A change to anything but the title returns it to draft."""
        with self._writing() as work:
            return steps.write_prd(work, self.actor, prd, source, revise=True)

    @_again_after_rebuild
    def review_prd(self, prd: str = DEFAULT_PRD) -> Receipt:
        """Mark the current revision of a draft PRD as reviewed."""
        with self._writing() as work:
            return steps.promote_prd(work, self.actor, prd, approve=False)

    @_again_after_rebuild
    def approve_prd(self, prd: str = DEFAULT_PRD) -> Receipt:
        """Approve the current revision of a reviewed PRD."""
        with self._writing() as work:
            return steps.promote_prd(work, self.actor, prd, approve=True)

    @_again_after_rebuild
    def append(
        self, action: str, target: str | None = None, payload: dict[str, Any] | None = None, kind: str | None = None
    ) -> Receipt:
        """Write any other event, such as `progress.noted`. Aliases in the target and in id fields become ids."""
        if action in (VERDICT, ANVIL_MARK, snapshots.ACTION) or kind == "event":
            raise Refusal(f"{action} events of that kind derive from the log, and cannot be appended.")
        with self._writing() as work:
            work.state.dialect.check_appendable(action)
            kind, target, payload = steps.address(work, self.actor, action, kind, target, payload or {})
            return work.add(self.actor, action, kind, target, payload)
