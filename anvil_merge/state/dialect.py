"""All that differs between our own logs and those that anvil drives."""

from collections.abc import Iterable
from typing import NamedTuple

from anvil_merge.errors import Refusal
from anvil_merge.log.event import Event, Payload

VERDICT = "claim.superseded"
ANVIL_MARK = "state.initialized"  # anvil writes it and we never do

# anvil dies on a payload that it does not expect, so in its logs we write only these.
_APPENDABLE = ("progress.noted", "file_changed")
_WRITABLE = (
    "claim.released",
    "claim.renewed",
    "claim.stale",
    "evidence.submitted",
    "task.applied",
    *_APPENDABLE,
)
_COMMANDS = {"feature": "anvil plan", "task": "anvil plan", "claim": "anvil claim", "prd": "anvil prd"}


class Dialect(NamedTuple):
    anvil: bool = False
    local: bool = False

    @classmethod
    def of(cls, events: Iterable[Event], local: bool) -> "Dialect":
        return cls(any(event.action == ANVIL_MARK for event in events), local)

    @property
    def projection(self) -> str:
        return "merge.db" if self.anvil else "state.db"

    @property
    def uses_carriers(self) -> bool:
        return self.anvil and not self.local

    @property
    def needs_references(self) -> bool:
        """anvil's database has keys: a task needs its feature, a review its exact content, a requirement a new id."""
        return self.anvil

    @property
    def keeps_unbound_status(self) -> bool:
        """anvil returns a PRD to draft on a review, approval or revision that binds no digest."""
        return not self.anvil

    @property
    def edits_by_creating_again(self) -> bool:
        return self.anvil or self.local

    @property
    def how_to_replan(self) -> str:
        if self.anvil:
            return "put it in .anvil/prd.md, with new ids for its tasks, then run `anvil prd parse` and `anvil plan`"
        return "repeat it with `anvil-merge task add` or `anvil-merge prd revise`"

    def has_plain_verdict(self, lines: Iterable[Event]) -> bool:
        """anvil dies on a verdict that is not in a carrier."""
        return self.uses_carriers and any(event.action == VERDICT for event in lines)

    def output_fields(self, sha256: str, path: str) -> Payload:
        """Return the fields by which a submission points into the evidence buffer."""
        if self.anvil:
            return {"output_excerpt": f"sha256:{sha256} {path}"}
        return {"output_sha256": sha256, "output_path": path}

    def review_fields(self, approve: bool, evidence_id: str) -> Payload:
        """anvil takes a rejection that names its evidence only with provenance that its own gates derive."""
        if approve:
            return {"decision": "accepted", "schema_version": 1, "review_attempt_id": evidence_id}
        return {"decision": "rejected"} | ({} if self.anvil else {"review_attempt_id": evidence_id})

    def check_writable(self, action: str) -> None:
        if self.anvil and action not in _WRITABLE:
            command = _COMMANDS.get(action.partition(".")[0], "anvil")
            raise Refusal(f"anvil drives this log, and would not open it after our {action}. Use `{command}`.")

    def check_appendable(self, action: str) -> None:
        if self.anvil and action not in _APPENDABLE:
            raise Refusal(f"anvil drives this log, and would not open it after some {action} events. Use `anvil`.")

    def check_compactable(self) -> None:
        if self.anvil:
            raise Refusal("anvil drives this log, and cannot open one that starts with a snapshot.")
        if self.local:
            raise Refusal("a local-mode log cannot be compacted. Run `anvil-merge migrate --git-events` first.")
