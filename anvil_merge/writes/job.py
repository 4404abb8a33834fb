"""`Job`: the writes of one command, in a form that another process can make on its behalf."""

import json
from functools import partial
from importlib import import_module
from typing import Any, NamedTuple, cast

from anvil_merge.errors import Refusal
from anvil_merge.results import Receipt, Submitted
from anvil_merge.storage.transaction import Transaction, Write

_PACKAGE = "anvil_merge.writes."


class Job(NamedTuple):
    """Writes that are made together or not at all."""

    writes: list[Write]
    is_claim: bool = False  # so it succeeds only once it is published
    next_claim: Write | None = None  # tried afterwards. The writes stand if it is refused.

    def write(self, work: Transaction) -> list[Receipt]:
        """Make the writes, without the next claim."""
        return [write(work) for write in self.writes]

    def claim_next(self, work: Transaction, receipts: list[Receipt]) -> None:
        """Try the next claim, and put its receipt, or why there is none, in the last of the writes' receipts."""
        if self.next_claim:
            try:
                with work.savepoint():
                    set_next(receipts, self.next_claim(work))
            except Refusal as refusal:
                set_next(receipts, None)
                receipts[-1]["notices"].append(str(refusal))

    def as_json(self) -> str:
        def call(write: Write) -> list[object]:
            return [f"{write.func.__module__.removeprefix(_PACKAGE)}:{write.func.__name__}", write.keywords]

        plain = [list(map(call, self.writes)), self.is_claim, self.next_claim and call(self.next_claim)]
        try:
            return json.dumps(plain, default=list)
        except (TypeError, ValueError, RecursionError):
            raise Refusal("an argument is not plain JSON, so nothing was written.") from None

    @classmethod
    def from_json(cls, text: str) -> "Job":
        def write(name: str, arguments: dict[str, Any]) -> Write:
            module, _, function = name.partition(":")
            return partial(getattr(import_module(_PACKAGE + module), function), **arguments)

        writes, is_claim, next_claim = json.loads(text)
        return cls([write(*call) for call in writes], is_claim, next_claim and write(*next_claim))


def set_next(receipts: list[Receipt], claim: Receipt | None) -> None:
    cast(Submitted, receipts[-1])["next"] = claim


def claims_in(receipts: list[Receipt]) -> list[Receipt]:
    """Return the receipts of the claims among a job's receipts."""
    made = [*receipts, *filter(None, (cast(Submitted, receipt).get("next") for receipt in receipts))]
    return [receipt for receipt in made if receipt["action"] == "claim.created"]
