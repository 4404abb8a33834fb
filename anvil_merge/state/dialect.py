"""The choices that depend on who else reads a log. These are the answers for our own; anvil/dialect.py has anvil's."""

from datetime import datetime

from anvil_merge.errors import Refusal
from anvil_merge.log.event import Event, Payload
from anvil_merge.state.reasons import Cause


class Dialect:
    """The rules of a log that only we read."""

    anvil = False
    projection = "state.db"
    how_to_revise = "add its changes to the PRD that counts, with `anvil-merge prd revise`"

    def __init__(self, local: bool = False) -> None:
        self.local = local

    @property
    def uses_carriers(self) -> bool:
        return self.anvil and not self.local

    @property
    def needs_references(self) -> bool:
        """Tell whether all that an event refers to must exist.

        anvil's database has keys: a task needs its feature, a review its exact content, a requirement a new id.
        """
        return self.anvil

    @property
    def keeps_unbound_status(self) -> bool:
        """Tell whether a PRD event that binds no digest may leave the PRD reviewed or approved.

        anvil returns a PRD to draft on a review, approval or revision that binds no digest.
        """
        return not self.anvil

    @property
    def edits_by_creating_again(self) -> bool:
        return self.anvil or self.local

    def next_lamport(self, last: int, now: datetime) -> int:
        """Return a hybrid clock's next value. A plain counter would favour whichever branch is furthest behind."""
        return max(last + 1, int(now.timestamp() * 1000))

    def output_fields(self, sha256: str, path: str) -> Payload:
        """Return the fields by which a submission points into the evidence buffer."""
        return {"output_sha256": sha256, "output_path": path}

    def review_fields(self, approve: bool, evidence_id: str) -> Payload:
        if approve:
            return {"decision": "accepted", "schema_version": 1, "review_attempt_id": evidence_id}
        return {"decision": "rejected", "review_attempt_id": evidence_id}

    def recorded_cause(self, event: Event) -> Cause | None:
        """Return why an event is set aside, if the log records that and the fold need not work it out."""
        return None

    def check_writable(self, action: str) -> None:
        """Refuse an action that our own commands may not write to this log."""

    def check_appendable(self, action: str) -> None:
        """Refuse an action that `append` may not write to this log."""

    def check_compactable(self) -> None:
        if self.local:
            raise Refusal("a local-mode log cannot be compacted. Run `anvil-merge migrate --git-events` first.")
