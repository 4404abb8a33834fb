"""What `show` found, as a field a line."""

import json
from collections.abc import Iterator
from typing import Any

from anvil_merge.api.results import ClaimRecord, Details

_LABEL_WIDTH = 17


def lines(details: Details) -> Iterator[str]:
    for field, value in details.items():
        if value:
            first, *rest = _value_lines(field, value)
            yield f"{field:{_LABEL_WIDTH - 1}} {first}"
            yield from (f"{'':{_LABEL_WIDTH}}{line}" for line in rest)


def _value_lines(field: str, value: Any) -> list[str]:
    if field == "claims":
        return list(map(_claim, value))
    if field == "evidence":
        return [f"{item['id']}  {item['submitted_by']}  {item['decision'] or 'awaiting review'}" for item in value]
    if field == "notes":
        return [f"{note['timestamp'][:19]}  {note['actor']}  {note['notes']}" for note in value]
    if field == "commands":
        return list(value)
    if field in ("output", "description"):
        return [line.expandtabs() for line in str(value).splitlines()]
    if isinstance(value, dict):
        return json.dumps(value, indent=2, ensure_ascii=False).split("\n")
    return [", ".join(map(str, value)) if isinstance(value, list) else str(value)]


def _claim(claim: ClaimRecord) -> str:
    text = f"{claim['id']}  {claim['claimed_by']}  {claim['status']}"
    return f"{text} by {claim['superseded_by']}" if claim["superseded_by"] else text
