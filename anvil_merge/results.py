"""What the API returns. These are plain dictionaries, and `--json` prints them as they are."""

from enum import StrEnum
from typing import Any, Literal, NotRequired, TypedDict

from anvil_merge.errors import Refusal
from anvil_merge.state.conflicts import Conflict as Conflict


class Standing(TypedDict):
    """How a clone's shared log stands towards the branch."""

    remote: str | None  # None if the state is shared by this clone's worktrees alone
    unpublished: int
    synced_at: str | None
    refused: str | None  # the host's words, if it refused this clone's last push
    claims_paused: bool  # until a person runs `sync --resume`


class TaskCode(TypedDict):
    """The code of a submitted or done task. A claimed one may have a branch."""

    landed: bool | None  # whether it is on the target branch, or None if there is no code to wait for
    branch: str
    commit: str
    pr: str


class Attempt(TypedDict):
    """A claim on a task, and what came of it."""

    claim_id: str
    evidence_id: str
    actor: str
    device: str
    device_label: str
    branch: str
    commit: str
    pr: str
    started_at: str
    ended_at: str  # when it was submitted or released, or its lease ran out
    note: str  # its holder's last
    outcome: str  # active, submitted, accepted, rejected, released, forced, expired or superseded
    ended_by: str  # who reviewed, released or took over
    reason: str


class TaskRow(TaskCode):
    id: str
    alias: str
    title: str
    status: str
    feature_id: str
    dependencies: list[str]
    files: list[str]
    priority: str
    labels: list[str]
    old_id: str  # in the tracker that it was imported from
    blocked_by: list[str]  # the dependencies that are not done
    awaits_merge: list[str]  # from `status` in shared state: those that are done, but whose code has not landed
    holder: str  # who has claimed it, or whose submission awaits review. It has a label if two devices use the name.
    machine: str  # the holder's device, by its label, or "" if its claim records none
    lease_seconds_left: float | None  # below zero once the lease has ended
    evidence_id: str  # its latest submission
    place: str  # "here", or the worktree or branch that gives it this status
    note: str | None  # its last progress note. Only `status(everywhere=True)` looks for it.


class ClaimRow(TypedDict):
    id: str
    alias: str
    task_id: str
    claimed_by: str
    status: str
    lease_expires_at: str
    superseded_by: str
    device: str
    device_label: str


class FeatureRow(TypedDict):
    id: str
    alias: str
    title: str


class PrdRow(TypedDict):
    id: str
    title: str
    status: str
    revision: int


class NeedKind(StrEnum):
    """Why something waits for a person. Lists come in this order."""

    PAUSED = "claims paused"
    REVIEW = "review"
    NOT_MERGED = "not merged"
    LEASE_ENDED = "lease ended"
    LEASE_ENDING = "lease ending"
    SILENT = "silent"
    ATTEMPTS = "many attempts"
    SET_ASIDE = "set aside"
    UNPUBLISHED = "unpublished"


class Need(TypedDict):
    """Something that waits for a person."""

    kind: str  # a `NeedKind`
    task_id: str  # these three are empty if it is about no task
    alias: str
    title: str
    since: str  # the time that the message speaks of, or ""
    message: str
    command: str  # deals with it, and is quoted for a shell


class Status(TypedDict):
    needs_you: list[Need]
    tasks: list[TaskRow]
    claims: list[ClaimRow]
    features: list[FeatureRow]
    prds: list[PrdRow]
    set_aside: list[Conflict]  # claims and submissions that do not count, on tasks that are not done
    notices: list[str]  # such as a branch that could not be read
    shared: NotRequired[Standing]  # only in shared state
    aliases: NotRequired[
        dict[str, str]
    ]  # with a filter: of the tasks in `blocked_by` or `awaits_merge` that it leaves out


class Waiting(TypedDict):
    """An open task that cannot be started now."""

    id: str
    alias: str
    title: str
    cause: str  # one of a few fixed phrases, to count or filter by
    reason: str


class Next(TypedDict):
    tasks: list[TaskRow]  # the most urgent first
    waiting: list[Waiting]
    why_none: str  # empty if any task is free
    notices: list[str]


class EventRow(TypedDict):
    seq: int
    id: str
    parent_event_id: str | None
    lamport: int | None
    timestamp: str
    actor: str
    action: str
    target_kind: str
    target_id: str
    payload_json: dict[str, Any]
    suppressed: str | None  # why it is set aside
    carrier_id: str | None
    device: str
    device_label: str


class Change(TypedDict):
    kind: str  # task, feature or prd
    id: str
    alias: str
    title: str
    change: str  # added, removed, edited, claimed, released, submitted, rejected, finished, closed, reopened or moved
    before: str  # its status, or "" where it did not exist
    after: str
    actor: str  # who claimed or submitted it
    fields: list[str]  # those that an edit changed


class Diff(TypedDict):
    before: str  # the two sides, in words
    after: str
    events_added: int
    events_removed: int
    changes: list[Change]
    conflicts: list[Conflict]  # what is set aside after, and was not before


class Receipt(TypedDict):
    """What a write did."""

    id: str  # of the task, feature, claim or PRD that it is about
    alias: str
    event_id: str
    action: str
    redacted: list[dict[str, str]]  # the findings that were kept out of the log
    notices: list[str]  # what the writer should know besides
    title: NotRequired[str]  # of the task or feature that it is about
    status: NotRequired[str]  # of that task, after the write
    task: NotRequired[TaskRow]  # from a claim: the task that was taken
    attempts: NotRequired[list[Attempt]]  # from a claim: those before it
    update_command: NotRequired[str]  # from a claim: gets the code of dependencies that the worktree lacks, or ""
    commit: NotRequired[str]  # from a review: the commit that was judged
    confirmed: NotRequired[bool]  # from a write that shared state publishes at once: whether it is published


class Submitted(Receipt):
    """What a submission did."""

    next: NotRequired[Receipt | None]  # if the next task was asked for: its claim, or None if there is none


class Kept(Receipt):
    """What a choice did. `id` is that of the claim or event that was kept, or the id under which a task came back."""

    counts_again: list[str]  # event ids
    set_aside: list[Conflict]  # its rivals
    to_redo: list[str]


class Imported(TypedDict):
    """What an import added."""

    format: str  # beads, github or markdown
    tasks: int
    done: int  # of those tasks
    features: int
    known: int  # the tasks and features that had been imported before, and are left as they are
    left_out: dict[str, int]  # what has no place here, and how often it occurs
    redacted: list[dict[str, str]]
    notices: list[str]


class DiscardedEvent(TypedDict):
    id: str
    timestamp: str
    actor: str
    action: str
    target_id: str


class Recovered(TypedDict):
    events: list[DiscardedEvent]
    backup: str  # a log of just those, or "" if there are none


class Discarded(TypedDict):
    discarded: list[DiscardedEvent]
    backup: str  # the file that keeps them; empty if nothing was dropped


class ActorRow(TypedDict):
    """A name on a device."""

    name: str
    device: str  # "" for events that record none
    device_label: str
    shown_as: str  # as tables and messages name it. Filters take this too.
    events: int
    last_active: str
    committers: list[str] | None  # of the commits that brought its events; None if this clone lacks the history


class Holder(TypedDict):
    claim_id: str
    claimed_by: str
    device: str
    device_label: str


class Holding(TypedDict):
    """Who holds a task in the published log."""

    task_id: str
    alias: str
    held: bool  # by the actor who asked
    holder: Holder | None
    message: str


class Synced(TypedDict):
    """What a sync did."""

    remote: str | None  # None if the state is shared by this clone's worktrees alone
    received: int
    sent: int
    retries: int  # how often another machine pushed first
    conflicts: list[Conflict]
    notices: list[str]
    task: Holding | None  # if the sync was asked about one


class SyncFailed(Refusal):
    """A sync stopped. `result` has what it had done until then, and what was not sent goes out with the next one."""

    def __init__(self, problem: Refusal, result: Synced, advice: list[str]) -> None:
        super().__init__(str(problem), problem.code)
        self.result = result
        self.advice = advice  # what still stands, and what to do next


class Check(TypedDict):
    """One thing that `doctor` checked."""

    name: str
    ok: bool
    fault: str
    fix: str


class Examined(TypedDict):
    ok: bool
    checks: list[Check]
    advice: list[str]  # what is worth doing, though nothing is wrong


class Installed(TypedDict):
    top: str  # of the worktree
    faults: list[Check]  # of the hooks that do not run
    next_step: str
    notices: list[str]


class Problem(TypedDict):
    """One thing that `verify` found."""

    severity: str  # error or warning
    where: str
    message: str


# What `show` returns. `kind` says which. Each also has the other columns of its table, which are the fold's own.


class ClaimRecord(TypedDict):
    id: str
    task_id: str
    claimed_by: str
    status: str
    created_at: str
    lease_expires_at: str
    files: list[str]
    event_id: str
    evidence_id: str
    superseded_by: str
    device: str
    device_label: str


class EvidenceRecord(TypedDict):
    id: str
    task_id: str
    claim_id: str
    submitted_by: str
    event_id: str
    decision: str
    reviewer: str
    review_notes: str  # the reviewer's reason


class Note(TypedDict):
    event_id: str
    timestamp: str
    actor: str
    device: str
    device_label: str
    notes: str


class _Named(TypedDict):
    id: str
    alias: str


class TaskDetails(_Named, TaskCode):
    kind: Literal["task"]
    title: str
    description: str
    status: str
    priority: str
    labels: list[str]
    old_id: str
    feature_id: str
    dependencies: list[str]
    files: list[str]
    created_at: str
    event_id: str
    claim_id: str
    evidence_id: str
    claims: list[ClaimRecord]
    evidence: list[EvidenceRecord]
    notes: list[Note]
    blocked_by: list[str]  # the dependencies that are not done
    unmerged: NotRequired[list[str]]  # in shared state: those that are done, and have not landed
    aliases: dict[str, str]  # of its feature and dependencies
    attempts: list[Attempt]
    diff_command: str  # shows the submitted change
    commands: list[str]  # these three are of the submission that stands, and the output is only its end
    output: str | None
    output_problem: str


class ClaimDetails(ClaimRecord):
    kind: Literal["claim"]
    alias: str


class EvidenceDetails(EvidenceRecord):
    kind: Literal["evidence"]
    alias: str
    commands: list[str]
    files_changed: list[str]
    output_sha256: str
    output_path: str
    output: str | None  # None if there was none, or if `output_problem` says why it cannot be shown
    output_redacted: list[str]  # the kinds of secret that were taken out of `output`
    output_file: str  # where this clone keeps the output whole, with any secrets
    output_problem: str
    branch: NotRequired[str]
    commit: NotRequired[str]
    pr: NotRequired[str]


class FeatureDetails(_Named):
    kind: Literal["feature"]
    title: str
    prd_id: str
    event_id: str


class PrdDetails(_Named):
    kind: Literal["prd"]
    title: str
    status: str
    revision: int


class BundleDetails(_Named):
    kind: Literal["bundle"]
    status: str
    task_ids: list[str]


class Commit(TypedDict):
    """The commit that brought an event."""

    id: str
    author: str
    committer: str
    committed_at: str
    signature: str  # good, unsigned, untrusted, expired, revoked, bad or unchecked
    signer: str  # "" unless the signature is good


class Provenance(TypedDict):
    commit: Commit | None
    no_commit: str  # why none is named


class EventDetails(EventRow, Provenance):
    kind: Literal["event"]
    deleted: NotRequired[str]  # given a task or feature that is gone, this is its deletion, and here it says so


Details = TaskDetails | ClaimDetails | EvidenceDetails | FeatureDetails | PrdDetails | BundleDetails | EventDetails
