"""The state: tables of immutable records, with a journal from which any change can be undone.

Each record's first field is its key. The projection and snapshots store these records by the names of their fields.
"""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Any, Generic, NamedTuple, TypeVar

from anvil_merge.log.actors import Actor
from anvil_merge.state.dialect import Dialect
from anvil_merge.state.fields import instant
from anvil_merge.state.reasons import CONFLICTS, Malformed

Names = tuple[str, ...]


def is_hash_suffixed(entity_id: str) -> bool:
    """Tell whether an id is like T-4f2a9c.

    Such an id names one creation. anvil's T001 names a slot, which a replan fills again.
    """
    return entity_id[1:2] == "-" and len(entity_id) >= 8 and not entity_id[2:].strip("0123456789abcdef")


def key_of(first: str, second: str) -> str:
    """Return the key of a record that two things name: a collision by event and task, a removal by kind and id."""
    return f"{first} {second}"


class ProjectRecord(NamedTuple):
    id: str
    name: str


class Feature(NamedTuple):
    id: str
    title: str
    prd_id: str
    event_id: str
    old_id: str = ""  # in the tracker that it was imported from


class Task(NamedTuple):
    id: str
    title: str
    status: str
    feature_id: str
    prd_id: str
    parent_id: str
    dependencies: Names
    files: Names
    conflict_groups: Names
    event_id: str  # the event that created it
    edited_by: str  # the last event that changed its definition or scores
    claim_id: str = ""  # its latest claim that stands
    evidence_id: str = ""  # its latest submission
    barred: str = ""  # a reviewer who voided its acceptance, and so may not claim it
    bundles: Names = ()
    links: Names = ()  # keys of the `links` table
    priority: str = "medium"
    created_at: str = ""
    moved_by: str = ""  # the last event that set its status outright
    labels: Names = ()
    old_id: str = ""  # in the tracker that it was imported from


class Claim(NamedTuple):
    id: str
    task_id: str
    claimed_by: str
    status: str  # active, released, stale or superseded
    created_at: str
    lease_expires_at: str
    files: Names
    event_id: str
    generation: int = 0  # 0 if it does not stand
    previous_id: str = ""  # the claim that stood before it on this task
    evidence_id: str = ""
    superseded_by: str = ""
    has_verdict: bool = False  # a claim.superseded event says so
    bundle_claim_id: str = ""
    attestation: str = ""
    ended_by: str = ""  # the release, expiry or submission
    spans_repositories: bool = False
    device: str = ""
    device_label: str = ""

    @property
    def holder(self) -> Actor:
        return Actor(self.claimed_by, self.device, self.device_label)

    def has_expired(self, now: datetime) -> bool:
        end = instant(self.lease_expires_at)
        return end is not None and end <= now


class Evidence(NamedTuple):
    id: str
    task_id: str
    claim_id: str
    submitted_by: str
    event_id: str
    decision: str = ""  # accepted or rejected, once reviewed
    reviewer: str = ""
    review_event_id: str = ""


class Bundle(NamedTuple):
    id: str
    status: str
    task_ids: Names
    event_id: str
    updated_at: str
    claim_id: str = ""  # its active bundle claim
    member_claims: Names = ()
    renewed_at: str = ""
    changed_by: str = ""


class Prd(NamedTuple):
    id: str
    title: str
    status: str
    revision: int
    source_sha256: str
    material_sha256: str
    content_event_id: str
    requirement_ids: Names  # all that it ever had
    changed_by: str
    reviewed_content_id: str = ""
    review_event_id: str = ""


class PrdFact(NamedTuple):
    """What the PRD policy needs to know of a PRD event or planning batch."""

    id: str
    rank: int  # its place among the facts, in clock order
    above: str  # the nearest fact up its parent chain
    prd_id: str
    kind: str  # parse, revision, plan, review or approval
    current: bool  # False for a legacy payload
    revision: int  # the revision that it makes, or else the one that it expects
    observed_status: str
    title: str
    source_sha256: str
    material_sha256: str
    substance: str  # a digest of its content, less the title
    requirements: Names
    known_as: Names  # the ids by which a review may cite it
    content_event_id: str  # set on a bound review or approval
    review_event_id: str
    loss: str = ""  # the code and details of why the policy skips it
    bridged: bool = False  # it has a device. anvil in git mode ignores a return to an earlier title, and only there.


class Index(NamedTuple):
    """A key, and the ids that are filed under it."""

    id: str
    members: Names = ()


class IdCollision(NamedTuple):
    """A task that an event added, and that does not have its id. See `id_collisions.py`."""

    id: str
    task_id: str
    event_id: str
    title: str
    new_id: str = ""  # under which it counts
    old_carrier_id: str = ""  # if a merge of format 1 set its event aside
    deleted_by: str = ""  # if it had the id until this event


class SetAside(NamedTuple):
    """Why an event does not count as it was written."""

    id: str
    kind: str  # a `reasons.SetAsideKind`
    action: str
    actor: str
    timestamp: str
    task_id: str
    claim_id: str
    reason: str = ""  # `code` and `details` in words. Snapshots leave it out.
    carried: bool = False
    code: str = ""
    details: Names = ()
    blockers: Names = ()  # the events that stand in its way
    device: str = ""
    device_label: str = ""

    @property
    def is_conflict(self) -> bool:
        return self.kind in CONFLICTS


R = TypeVar("R", bound=tuple[Any, ...])
Change = tuple["Table[Any]", str, Any]  # a table, a key, and the record that was there before


class Table(dict[str, R | None], Generic[R]):
    """Records by key, with None for an absent one. A table may read through to stored records."""

    def __init__(self, record: type[R], journal: list[Change]) -> None:
        self.record = record
        self.journal = journal
        self.name = ""
        self.stored: Callable[[str | None], Iterable[R]] | None = None

    def __missing__(self, key: str) -> R | None:
        return self.setdefault(key, next(iter(self.stored(key)), None)) if self.stored else None

    def put(self, record: R) -> None:
        key = record[0]
        if not key:  # "" stands for "none" in every reference
            raise Malformed("id")
        self.journal.append((self, key, self[key]))
        self[key] = record

    def remove(self, key: str) -> None:
        self.journal.append((self, key, self[key]))
        self[key] = None

    def all(self) -> list[R]:
        if self.stored:
            for record in self.stored(None):
                self.setdefault(record[0], record)
            self.stored = None
        return [record for record in self.values() if record is not None]


# The names by which the projection and snapshots know these tables.
_STORED_AS = {"set_aside": "suppressed", "id_collisions": "namesakes", "collisions_by_task": "rivals"}


class State:
    """The tables that a fold fills, and the journal of their changes."""

    def __init__(self, dialect: Dialect) -> None:
        self.dialect = dialect
        self.journal: list[Change] = []
        self.projects = Table(ProjectRecord, self.journal)
        self.features = Table(Feature, self.journal)
        self.tasks = Table(Task, self.journal)
        self.claims = Table(Claim, self.journal)
        self.evidence = Table(Evidence, self.journal)
        self.bundles = Table(Bundle, self.journal)
        self.prds = Table(Prd, self.journal)
        self.prd_facts = Table(PrdFact, self.journal)
        self.set_aside = Table(SetAside, self.journal)
        self.holds = Table(Index, self.journal)  # a file or conflict group: the active claims on it
        self.links = Table(Index, self.journal)  # an item in an outside tracker: the task that it maps to
        self.id_collisions = Table(IdCollision, self.journal)
        self.collisions_by_task = Table(Index, self.journal)  # a task id: its collisions
        self.removed = Table(Index, self.journal)  # a task or feature: the event that deleted it
        self.contested = Table(Index, self.journal)  # what outcomes have looked ahead to. See `claim_lookahead.py`.
        self.choices = Table(Index, self.journal)  # an event that was kept: who chose it
        self.derived = Table(Index, self.journal)  # an event: the derived lines that replace it
        self.unsettled = Table(Index, self.journal)  # a line that anvil's log lacks, or has and should not
        self.tables: dict[str, Table[Any]] = {
            _STORED_AS.get(name, name): table for name, table in vars(self).items() if isinstance(table, Table)
        }
        for name, table in self.tables.items():
            table.name = name

    def undo(self, mark: int) -> None:
        """Take back every change since the journal had this length."""
        while len(self.journal) > mark:
            table, key, before = self.journal.pop()
            table[key] = before

    def contents(self) -> dict[str, list[Any]]:
        """Return every record, in a form that is equal for equal states."""
        return {name: sorted(table.all()) for name, table in self.tables.items()}
