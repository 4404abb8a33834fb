"""Why an event is set aside.

A reason's name is its code. Snapshots store the code and its details, so a name never changes, and any wording may.
"""

from collections.abc import Iterable, Sequence
from enum import Enum, StrEnum
from typing import NamedTuple

from anvil_merge.log.event import Event


class SetAsideKind(StrEnum):
    """The ways in which an event can be set aside."""

    LOST = "lost"  # a precondition fails, or other work wins
    SKIPPED = "skipped"  # a PRD event that the policy passes over, as anvil's does
    REDUNDANT = "redundant"  # its effect is already there
    INVALID = "invalid"  # its payload does not fit its action
    RESTATED = "restated"  # it counts, through the derived events that replace it


CONFLICTS = (SetAsideKind.LOST, SetAsideKind.SKIPPED)  # the kinds that users are told of
CARRIED = (SetAsideKind.LOST, SetAsideKind.RESTATED)  # the kinds that anvil must not see


class Reason(Enum):
    MALFORMED = "its payload has no usable {}"
    AS_RECORDED = "{}"  # in words, by a carrier of format 1
    ID_TAKEN = "the id {} already names the {} that {} added"
    CHANGED_MEANWHILE = "it is bound to {} as it was before {}"

    BEATEN_BY_CHOICE = "{} chose to keep {}"
    BEATEN_BY_ACCEPTED_WORK = "the work under claim {} was accepted"
    BEATEN_BY_VERDICT = "an earlier merge or sync settled on claim {}"
    BEATEN_BY_PUBLISHED = "{} was published first"
    BEATEN_BY_EARLIER_CLAIM = "claim {} was made first"

    NO_CLAIM = "claim {} does not exist"
    CLAIM_SUPERSEDED = "claim {} was superseded"
    CLAIM_GIVEN_UP = "claim {} was given up"
    CLAIM_ENDED = "claim {} had already ended"
    CLAIM_ON_OTHER_TASK = "claim {} is on {}"
    GAVE_WAY = "it was given up with nothing submitted, so {} stands"
    WORK_DELIVERED = "work was submitted under claim {}"
    BARRED = "{} voided the last acceptance of {}"
    CLAIMED = "{} is claimed by {}"
    HELD = "claim {} holds {}"
    NO_PROGRESS = "the progress that it cites does not count"
    PROGRESS_UNUSED = "claim {} already has progress that no renewal has used"

    PROOF_FOR_OLD_REVISION = "its proof is for revision {} of PRD {}, which is at revision {}"
    PROOF_FOR_OTHER_GENERATION = "its proof is for another generation of claim {}"
    PROOF_AFTER_LEASE = "its proof came after the lease of claim {} ended"
    OTHER_SUBMISSION = "the submission that it judges is not the one that counts for {}"
    ALREADY_REVIEWED = "{} had already {} submission {}"
    OTHER_ACCEPTANCE = "the acceptance that it voids is not the one that counts for {}"
    DEPENDENT_STARTED = "{} depends on {} and is {}"

    NO_TASK = "task {} does not exist"
    OTHER_TASK = "it means the {} that {} added, which was set aside"
    DELETED_TASK = "it means the {} that {} deleted"
    MOVED = "its task {} has come back as {}"
    ID_NEEDED = "another task has the better right to the id {}"
    STATUS = "{} is {}, not {}"
    ALREADY = "{} is already {}"
    DELETION_OF_CLAIMED = "{} cannot be deleted, as it was claimed by {}"
    DELETION_OF_BUNDLED = "{} cannot be deleted, as it is in bundle {}"
    DELETION_OF_STARTED = "{} cannot be deleted while it is {}"
    CLOSING_OF_STARTED = "{} cannot be closed while it is {}"
    UNSEEN_ACCEPTANCE = "its writer had not seen that submission {} was accepted"
    DEPENDENCIES_CHANGED = "the dependencies of {} changed meanwhile"
    FEATURE_CHANGED = "{} moved to feature {} meanwhile"
    CYCLE = "{} would depend on itself"
    LINKED = "{} is already linked to {}"
    NO_FEATURE = "feature {} does not exist"
    FEATURE_IN_USE = "feature {} still has task {}"

    NO_BUNDLE = "the bundle {} that it means does not exist"
    IN_BUNDLE = "{} is in bundle {}"
    BUNDLE_CHANGED = "bundle {} changed later than this"
    BUNDLE_FILES_CHANGED = "the files of bundle {} changed meanwhile"
    BUNDLE_CLAIM_ENDED = "that claim on bundle {} is not active"
    BUNDLE_RENEWED = "the claim on bundle {} was renewed meanwhile"
    BUNDLE_HELD = "bundle {} is held by claim {}"
    BUNDLE_UNFINISHED = "not every task of bundle {} has a submission that counts"
    BUNDLE_CLOSED = "bundle {} or its replacement is not open"
    DEPENDENCY_OPEN = "{} depends on {}, which is not done"

    NO_PRD = "PRD {} does not exist"
    PRD_EXISTS = "{} created PRD {} first"
    PRD_REVISED = "{} changed the substance of PRD {} first"
    PRD_AT_OTHER_REVISION = "it is for revision {} of PRD {}, which is at revision {}"
    PRD_RETITLED = "it judges {}, and {} retitled PRD {} meanwhile"
    PRD_UNEXPECTED = "PRD {} has {} {}, and it expected {}"
    CONTENT_SET_ASIDE = "the PRD content or plan that it builds on does not count"
    OTHER_CONTENT = "it is bound to other content than {}"
    REVIEW_SET_ASIDE = "the review that it follows does not count"
    REQUIREMENT_EXISTS = "requirement {} already exists"

    @property
    def code(self) -> str:
        return self.name.lower()


def wording(code: str, details: Sequence[str]) -> str:
    return str(Reason[code.upper()].value.format(*details))


class Cause(NamedTuple):
    """A reason, as it applies to one event."""

    reason: Reason
    details: tuple[str, ...] = ()
    kind: SetAsideKind = SetAsideKind.LOST
    blockers: tuple[str, ...] = ()  # the events without which this one might count
    winner: str = ""  # the claim that beats it
    rests_on: tuple[str, ...] = ()  # keys of the `contested` table


class Unmet(Exception):
    """A precondition fails. The fold undoes what the effect did, and sets the event aside.

    If `derived` events are given and they apply, they count in its place.
    """

    def __init__(
        self,
        reason: Reason,
        *details: object,
        kind: SetAsideKind = SetAsideKind.LOST,
        blockers: Iterable[str] = (),
        winner: str = "",
        derived: Sequence[Event] = (),
    ) -> None:
        self.cause = Cause(reason, tuple(map(str, details)), kind, tuple(filter(None, blockers)), winner)
        self.derived = derived

    @classmethod
    def of(cls, cause: Cause, derived: Sequence[Event] = ()) -> "Unmet":
        unmet = cls(cause.reason, derived=derived)
        unmet.cause = cause
        return unmet


class Malformed(Unmet):
    def __init__(self, key: str) -> None:
        super().__init__(Reason.MALFORMED, key, kind=SetAsideKind.INVALID)


class NeedsHistory(Exception):
    """A resumed fold cannot be sure of its result without the events before it."""
