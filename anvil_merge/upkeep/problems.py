"""What `verify` reports."""

from typing import TypedDict

REPAIR = "Run `anvil-merge repair`."
RECONCILE = "Run `anvil-merge reconcile`."


class Problem(TypedDict):
    severity: str  # error or warning
    where: str
    message: str


def error(where: str, message: str) -> Problem:
    return Problem(severity="error", where=where, message=message)


def warning(where: str, message: str) -> Problem:
    return Problem(severity="warning", where=where, message=message)
