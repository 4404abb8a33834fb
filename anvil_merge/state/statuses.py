"""The statuses that the rules speak of. A payload may give others, so records hold them as plain strings."""

from enum import StrEnum


class TaskStatus(StrEnum):
    PROPOSED = "proposed"
    DRAFTED = "drafted"  # also after a rejection
    REVIEWED = "reviewed"
    READY = "ready"
    CLAIMED = "claimed"
    IN_PROGRESS = "in_progress"
    BLOCKED = "blocked"
    NEEDS_REVIEW = "needs_review"
    REJECTED = "rejected"
    DONE = "done"
    CLOSED = "closed"  # and not done, so it frees no task that depends on it


ENDED = (TaskStatus.DONE, TaskStatus.CLOSED)  # any other task is open
OPEN_IN_SQL = f"status NOT IN ({', '.join(repr(status.value) for status in ENDED)})"
HELD = (TaskStatus.CLAIMED, TaskStatus.IN_PROGRESS, TaskStatus.BLOCKED)  # under an active claim
PRIORITIES = ("critical", "high", "medium", "low")  # most urgent first


class ClaimStatus(StrEnum):
    ACTIVE = "active"
    RELEASED = "released"  # also by a submission
    STALE = "stale"
    SUPERSEDED = "superseded"


class Decision(StrEnum):
    ACCEPTED = "accepted"
    REJECTED = "rejected"


class BundleStatus(StrEnum):
    PLANNED = "planned"
    ACTIVE = "active"
    IMPLEMENTED = "implemented_unreviewed"
    REVIEWED = "reviewed_unintegrated"
    REPLAN_REQUIRED = "replan_required"
    MERGED = "merged"
    COMPLETED = "completed"
    SUPERSEDED = "superseded"


CLOSED_BUNDLE = (BundleStatus.MERGED, BundleStatus.COMPLETED, BundleStatus.SUPERSEDED)


class PrdStatus(StrEnum):
    DRAFT = "draft"
    REVIEWED = "reviewed"
    APPROVED = "approved"


class FactKind(StrEnum):
    PARSE = "parse"
    REVISION = "revision"
    PLAN = "plan"
    REVIEW = "review"
    APPROVAL = "approval"


def rank_of(priority: str) -> int:
    """Return a priority's place, most urgent first. One that we do not know counts as medium."""
    return PRIORITIES.index(priority if priority in PRIORITIES else "medium")
