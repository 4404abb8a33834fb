"""What differs in a log that anvil drives, and how to tell one."""

from collections.abc import Iterable
from datetime import datetime

from anvil_merge.errors import Refusal
from anvil_merge.log.event import Event, Payload
from anvil_merge.state.dialect import Dialect
from anvil_merge.state.fields import ANVIL_MARK, VERDICT

# anvil dies on a payload that it does not expect, so in its logs we write only these.
_APPENDABLE = ("progress.noted", "file_changed")
_WRITABLE = ("claim.released", "claim.renewed", "claim.stale", "evidence.submitted", "task.applied", *_APPENDABLE)
_COMMANDS = {"feature": "anvil plan", "task": "anvil plan", "claim": "anvil claim", "prd": "anvil prd"}


class AnvilDialect(Dialect):
    anvil = True
    projection = "merge.db"
    how_to_replan = "put it in .anvil/prd.md, with new ids for its tasks, then run `anvil prd parse` and `anvil plan`"

    def next_lamport(self, last: int, now: datetime) -> int:
        """anvil counts, and a clock beside its counter would make our events win or lose by whose they are."""
        return last + 1

    def output_fields(self, sha256: str, path: str) -> Payload:
        return {"output_excerpt": f"sha256:{sha256} {path}"}

    def review_fields(self, approve: bool, evidence_id: str) -> Payload:
        """anvil takes a rejection that names its evidence only with provenance that its own gates derive."""
        return super().review_fields(approve, evidence_id) if approve else {"decision": "rejected"}

    def check_writable(self, action: str) -> None:
        if action not in _WRITABLE:
            command = _COMMANDS.get(action.partition(".")[0], "anvil")
            raise Refusal(f"anvil drives this log, and would not open it after our {action}. Use `{command}`.")

    def check_appendable(self, action: str) -> None:
        if action not in _APPENDABLE:
            raise Refusal(f"anvil drives this log, and would not open it after some {action} events. Use `anvil`.")

    def check_compactable(self) -> None:
        raise Refusal("anvil drives this log, and cannot open one that starts with a snapshot.")


def dialect(anvil: bool, local: bool = False) -> Dialect:
    return AnvilDialect(local) if anvil else Dialect(local)


def dialect_of(events: Iterable[Event], local: bool = False) -> Dialect:
    return dialect(any(event.action == ANVIL_MARK for event in events), local)


def has_plain_verdict(dialect: Dialect, lines: Iterable[Event]) -> bool:
    """anvil dies on a verdict that is not in a carrier."""
    return dialect.uses_carriers and any(event.action == VERDICT for event in lines)
