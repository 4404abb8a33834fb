"""What `show` found, as a field a line."""

import json
from collections.abc import Iterator
from typing import Any

from anvil_merge.api.results import Details, TaskDetails
from anvil_merge.log.actors import Actor, Names

_LABEL_WIDTH = 17


def lines(details: Details) -> Iterator[str]:
    of_task = _history(details) if details["kind"] == "task" else {}
    for field, value in details.items():
        if value:
            first, *rest = of_task.get(field) or _value_lines(field, value)
            yield f"{field:{_LABEL_WIDTH - 1}} {first}"
            yield from (f"{'':{_LABEL_WIDTH}}{line}" for line in rest)


def _history(task: TaskDetails) -> dict[str, list[str]]:
    """Describe a task's claims, submissions and notes. A name that two devices use gets the device's label."""
    holders = {one["id"]: Actor(one["claimed_by"], one["device"], one["device_label"]) for one in task["claims"]}
    authors = [Actor(note["actor"], note["device"], note["device_label"]) for note in task["notes"]]
    names = Names([*holders.values(), *authors])
    found: dict[str, list[str]] = {"claims": [], "evidence": [], "notes": []}
    for claim in task["claims"]:
        status = f"{claim['status']} by {claim['superseded_by']}" if claim["superseded_by"] else claim["status"]
        found["claims"].append(f"{claim['id']}  {names.of(holders[claim['id']])}  {status}")
    for item in task["evidence"]:
        submitter = holders.get(item["claim_id"], Actor(""))._replace(name=item["submitted_by"])
        found["evidence"].append(f"{item['id']}  {names.of(submitter)}  {item['decision'] or 'awaiting review'}")
    for note, author in zip(task["notes"], authors, strict=True):
        found["notes"].append(f"{note['timestamp'][:19]}  {names.of(author)}  {note['notes']}")
    return found


def _value_lines(field: str, value: Any) -> list[str]:
    if field == "commit":
        from anvil_merge.commands.identity import commit_lines

        return commit_lines(value)
    if field == "commands":
        return list(value)
    if field in ("output", "description"):
        return [line.expandtabs() for line in str(value).splitlines()]
    if isinstance(value, dict):
        return json.dumps(value, indent=2, ensure_ascii=False).split("\n")
    return [", ".join(map(str, value)) if isinstance(value, list) else str(value)]
