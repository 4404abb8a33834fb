"""Shared state in the API: starting it, syncing it, and the writes that are published as they are made."""

import os
import shlex
from collections.abc import Callable
from contextlib import suppress
from functools import wraps
from typing import Concatenate, ParamSpec, Self, TypeVar

from anvil_merge import system
from anvil_merge.api.lookup import Unknown
from anvil_merge.api.results import Receipt
from anvil_merge.api.writer import Writer
from anvil_merge.errors import Refusal
from anvil_merge.log.actors import Actor, Names
from anvil_merge.state.model import Claim
from anvil_merge.state.statuses import ClaimStatus
from anvil_merge.storage import told
from anvil_merge.storage.projection import Projection
from anvil_merge.sync.results import Holder, Holding, Synced


class Sharing(Writer):
    @classmethod
    def join(cls, path: str | os.PathLike[str] = ".", actor: str | None = None) -> Self:
        """Open the shared project of a clone. If the clone has not joined it yet, fetch it first."""
        from anvil_merge.sync import start

        return cls(start.join(os.fspath(path)).root, actor)

    def share(self, remote: str | None = None) -> Synced:
        """Move to one live log for the whole clone, publish it on the branch `anvil-state`, and install the hooks."""
        from anvil_merge.sync import start

        self._refuse_in_batch("share")
        self.folder, report = start.share(self.folder.root, remote)
        return report.result()

    def unshare(self) -> str:
        """Write the shared log back into this worktree, and stop sharing. Return the log's path."""
        from anvil_merge.sync import start

        self._refuse_in_batch("unshare")
        path = start.leave(self.folder).log
        self.folder = self.folder.as_tracked()
        return path

    def sync(self, task: str | None = None, republish: bool = False) -> Synced:
        """Exchange events with the team. Given a task, the result's `task.held` says whether it is yours.

        `republish` sends everything again after the branch was rewound or deleted.
        """
        from anvil_merge.sync import start
        from anvil_merge.sync.loop import Sync

        self._refuse_in_batch("sync")
        self.folder = start.join(self.folder.root)
        result = Sync(self.folder).run(republish).result()
        told.note(self.folder, result["conflicts"])
        if task is not None:
            result["task"] = holding(self, task)
        result["notices"] += self._take_notices()
        return result

    def _refuse_in_batch(self, name: str) -> None:
        if self._transaction:
            raise Refusal(f"{name} cannot run inside a batch, which holds the log's lock.")


def holding(project: Writer, name: str) -> Holding:
    """Say who holds a task, just after a sync."""
    from anvil_merge.storage import device
    from anvil_merge.sync import published

    folder = project.folder
    me = Actor(project.actor, *device.current(folder.root))

    def ask(view: Projection) -> Holding:
        task = view.state.tasks[view.resolve(name)]
        if task is None:
            raise Unknown(name, "task")
        alias, claim = view.alias(task.id), view.state.claims[task.claim_id]
        if claim is None or claim.status != ClaimStatus.ACTIVE:
            message = f"{alias} is {task.status}, and nobody holds it."
            return Holding(task_id=task.id, alias=alias, held=False, holder=None, message=message)
        mine = _is_held_by(me, claim, view)
        message = f"{alias} is held by {Names([me, claim.holder]).of(claim.holder)} until {claim.lease_expires_at}."
        if claim.has_expired(project._clock()):
            mine, message = False, f"{claim.claimed_by}'s lease of {alias} ended at {claim.lease_expires_at}."
        elif claim.event_id in published.unpublished_ids(folder):  # it was made during the sync
            mine, message = False, f"{claim.claimed_by}'s claim on {alias} is not published yet. Sync again."
        holder = Holder(
            claim_id=claim.id, claimed_by=claim.claimed_by, device=claim.device, device_label=claim.device_label
        )
        return Holding(task_id=task.id, alias=alias, held=mine, holder=holder, message=message)

    return project._read(ask)


def still_held(project: Writer, name: str) -> list[str]:
    """After a sync that failed, say that the asker's claim stands. An agent would else take it for lost, and leave."""
    from anvil_merge.storage import device
    from anvil_merge.sync import published

    me = Actor(project.actor, *device.current(project.folder.root))

    def ask(view: Projection) -> list[str]:
        task = view.state.tasks[view.resolve(name)]
        claim = view.state.claims[task.claim_id] if task else None
        if claim is None or claim.status != ClaimStatus.ACTIVE or not _is_held_by(me, claim, view):
            return []
        if claim.has_expired(project._clock()):
            return []
        alias = view.alias(claim.task_id)
        if claim.event_id in published.unpublished_ids(project.folder):
            standing = "unconfirmed: another machine may be first, and else the next sync or push publishes the claim"
        else:
            standing = "as of the last sync"
        retry = shlex.join(["anvil-merge", "sync", alias, "--actor", claim.claimed_by])
        release = shlex.join(["anvil-merge", "release", alias, "--actor", claim.claimed_by])
        return [f"You still hold {alias}, {standing}.", f"Try again with `{retry}`, or give it up with `{release}`."]

    return project._read(ask)


def _is_held_by(me: Actor, claim: Claim, view: Projection) -> bool:
    """Agents give their names to anvil alone, so beside anvil the question is whether this device holds the task."""
    return claim.device == me.device if view.state.dialect.anvil and claim.device else claim.holder.same_as(me)


AnyWriter = TypeVar("AnyWriter", bound=Writer)
P = ParamSpec("P")


def published_first(
    claim: Callable[Concatenate[AnyWriter, P], Receipt],
) -> Callable[Concatenate[AnyWriter, P], Receipt]:
    """In shared state, make a claim succeed only once it is published.

    The claim is drafted after each fetch, and enters the log after its push. So a machine that loses the race writes
    nothing: its next draft is refused, or for `claim_next` is of another task.
    """

    @wraps(claim)
    def attempt(project: AnyWriter, /, *args: P.args, **kwargs: P.kwargs) -> Receipt:
        if not project.folder.shared:
            return claim(project, *args, **kwargs)
        if project._transaction:
            return _unconfirmed(claim(project, *args, **kwargs), "it was made inside a batch.")
        return _race(project, lambda: claim(project, *args, **kwargs))

    return attempt


def published_at_once(
    write: Callable[Concatenate[AnyWriter, P], Receipt],
) -> Callable[Concatenate[AnyWriter, P], Receipt]:
    """In shared state, sync after a write that keeps other machines off a task. It stands whether or not that works."""

    @wraps(write)
    def attempt(project: AnyWriter, /, *args: P.args, **kwargs: P.kwargs) -> Receipt:
        receipt = write(project, *args, **kwargs)
        if project.folder.shared and not project._transaction:
            receipt["notices"] = [*receipt.get("notices", []), *_publish(project)]
        return receipt

    return attempt


def _publish(project: Writer) -> list[str]:
    from anvil_merge.sync.loop import Sync

    report = Sync(project.folder).run()
    if report.problem:
        warning = "this is written but not published, so another machine may take the task once the old lease ends."
        return [*report.notices, f"{warning} Run `anvil-merge sync` before then. It failed because: {report.problem}"]
    with suppress(Refusal, OSError):  # the write is made, and must not look as if it had failed
        project._read(project._hear_of_losses, tell=False)
    return [*report.notices, *project._take_notices()]


def _race(project: Writer, claim: Callable[[], Receipt]) -> Receipt:
    from anvil_merge.sync import live
    from anvil_merge.sync.loop import Crowded, Draft, Sync

    receipts: list[Receipt] = []
    refusals: list[Refusal] = []

    def make_draft() -> Draft:
        try:
            with project._writing() as work:
                receipts.append(claim())
                log = system.contents(project.folder.log)
                draft = Draft(log[: log.rfind(b"\n") + 1], list(work.added))
                work.added.clear()
        except Refusal as refusal:
            refusals.append(refusal)
            raise
        return draft

    sync = Sync(project.folder)
    report = sync.run(make_draft=make_draft)
    if refusals:
        raise refusals[0]
    if isinstance(report.problem, Crowded):
        raise report.problem
    if sync.draft is None:  # the remote could not be asked
        return _unconfirmed(claim(), str(report.problem))
    receipt = receipts[-1]
    if report.problem:  # the push may have arrived, so the log gets these very events and not new ones
        live.absorb(project.folder, sync.draft.events)
        _unconfirmed(receipt, str(report.problem))
    else:
        receipt["confirmed"] = True
    # A notice that is given only once may have gone to a draft that lost.
    notices = [*report.notices, *(notice for drafted in receipts for notice in drafted.get("notices", []))]
    receipt["notices"] = list(dict.fromkeys(notices))
    receipt["alias"] = project._read(lambda view: view.alias(receipt["id"]))
    return receipt


def _unconfirmed(receipt: Receipt, why: str) -> Receipt:
    notice = (
        "this claim is unconfirmed, and gives way if another is published first. `anvil-merge sync TASK` will tell. "
        f"It was not published because: {why}"
    )
    receipt["confirmed"] = False
    receipt["notices"] = [*receipt.get("notices", []), notice]
    return receipt
