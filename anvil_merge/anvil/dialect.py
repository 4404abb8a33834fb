"""What differs in a log that anvil drives, and how to tell one."""

from collections.abc import Iterable
from datetime import datetime

from anvil_merge.errors import Refusal
from anvil_merge.log import carriers
from anvil_merge.log.event import ANVIL_MARK, Event, Payload
from anvil_merge.log.log import Log
from anvil_merge.state.action import BesideAnvil
from anvil_merge.state.actions import ACTIONS
from anvil_merge.state.dialect import Dialect
from anvil_merge.state.reasons import Cause, Reason

ALWAYS_CARRIED = {name for name, action in ACTIONS.items() if action.beside_anvil is BesideAnvil.CARRIED}
UNKNOWN_TO_ANVIL = ALWAYS_CARRIED | {name for name, one in ACTIONS.items() if one.beside_anvil is BesideAnvil.UNKNOWN}
_GIVEN_UP_IN_FORMAT_1 = "it was given up with nothing submitted, so "
_COMMANDS = {"feature": "anvil plan", "task": "anvil plan", "claim": "anvil claim", "prd": "anvil prd"}


class AnvilDialect(Dialect):
    """The rules of a log that anvil reads too."""

    anvil = True
    projection = "merge.db"
    how_to_revise = (
        "add its changes to the PRD file in the folder that `anvil status --path-only` prints, and run "
        "`anvil prd parse`. Give each of its tasks the id that `anvil-merge status` shows"
    )

    def next_lamport(self, last: int, now: datetime) -> int:
        """Return a plain counter's next value.

        anvil counts, and a clock beside its counter would make our events win or lose by whose they are.
        """
        return last + 1

    def output_fields(self, sha256: str, path: str) -> Payload:
        return {"output_excerpt": f"sha256:{sha256} {path}"}

    def review_fields(self, approve: bool, evidence_id: str) -> Payload:
        """Return the fields of a review.

        anvil takes a rejection that names its evidence only with provenance that its own gates derive.
        """
        return super().review_fields(approve, evidence_id) if approve else {"decision": "rejected"}

    def recorded_cause(self, event: Event) -> Cause | None:
        return _cause_in(event.carrier) if event.carrier else None

    def check_writable(self, action: str) -> None:
        if _beside_anvil(action) in (BesideAnvil.NOTHING, BesideAnvil.UNKNOWN):
            command = _COMMANDS.get(action.partition(".")[0], "anvil")
            raise Refusal(f"anvil drives this log, and would not open it after our {action}. Use `{command}`.")

    def check_appendable(self, action: str) -> None:
        if _beside_anvil(action) is not BesideAnvil.APPEND:
            raise Refusal(f"anvil drives this log, and would not open it after some {action} events. Use `anvil`.")

    def check_compactable(self) -> None:
        raise Refusal("anvil drives this log, and cannot open one that starts with a snapshot.")


def _beside_anvil(action: str) -> BesideAnvil:
    return ACTIONS[action].beside_anvil if action in ACTIONS else BesideAnvil.NOTHING


def dialect(anvil: bool, local: bool = False) -> Dialect:
    return AnvilDialect(local) if anvil else Dialect(local)


def dialect_of(events: Iterable[Event], local: bool = False) -> Dialect:
    return dialect(any(event.action == ANVIL_MARK for event in events), local)


def dialect_for(log: Log) -> Dialect:
    return dialect_of(log.lines, log.local)


def has_plain_verdict(dialect: Dialect, lines: Iterable[Event]) -> bool:
    """Tell whether anvil's log has a verdict or a choice that is not in a carrier. anvil dies on one."""
    return dialect.uses_carriers and any(event.action in ALWAYS_CARRIED for event in lines)


def _cause_in(carrier: Event) -> Cause | None:
    """Read the reason in a carrier of format 1, which gives it in words."""
    words = carriers.reason(carrier)
    if words == carriers.SET_ASIDE:
        return None
    if words.startswith(_GIVEN_UP_IN_FORMAT_1):
        return Cause(Reason.GAVE_WAY, (words.removeprefix(_GIVEN_UP_IN_FORMAT_1).removesuffix(" stands"),))
    return Cause(Reason.AS_RECORDED, (words,))
