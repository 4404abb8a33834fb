"""What `show` found, as a field a line."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from anvil_merge.log.actors import Actor, Names
from anvil_merge.results import Details, TaskDetails

_LABEL_WIDTH = 17
_PRD_TEXT = "source_text"
_DEEPEST_TEXT = 20  # a payload may be nested deeper than Python can recurse


def lines(details: Details) -> Iterator[str]:
    of_task = _history(details) if details["kind"] == "task" else {}
    fields: dict[str, Any] = dict(details)
    texts: list[tuple[str, str]] = []
    if details["kind"] == "event":
        fields["payload_json"] = _without_texts(details["payload_json"], "", texts)
    for field, value in fields.items():
        if value:
            yield from _labelled(field, of_task.get(field) or _value_lines(field, value))
    for path, text in texts:
        if not path.endswith(_PRD_TEXT):
            yield from _labelled(f"{path}:", _text_lines(text))
    for path, text in texts:
        if path.endswith(_PRD_TEXT):  # unindented, to be copied, and so last, where it cannot pass for a field
            yield from ["", f"{path}:", *_text_lines(text)]


def _labelled(label: str, value: list[str]) -> Iterator[str]:
    first, *rest = value
    yield f"{label:{_LABEL_WIDTH - 1}} {first}"
    yield from (f"{'':{_LABEL_WIDTH}}{line}" for line in rest)


def _without_texts(value: Any, path: str, texts: list[tuple[str, str]]) -> Any:
    """Move each text of several lines out of a payload and into `texts`, as JSON would make one line of it."""
    if isinstance(value, str) and "\n" in value:
        texts.append((path.removeprefix("."), value))
        return "(see below)"
    if path.count(".") + path.count("[") >= _DEEPEST_TEXT:
        return value
    if isinstance(value, dict):
        return {key: _without_texts(member, f"{path}.{key}", texts) for key, member in value.items()}
    if isinstance(value, list):
        return [_without_texts(item, f"{path}[{index}]", texts) for index, item in enumerate(value)]
    return value


def _text_lines(text: str) -> list[str]:
    return [line.expandtabs() for line in re.split(r"\r?\n", text.rstrip("\r\n"))]


def _entry(heading: str, text: str) -> list[str]:
    """Indent a text's further lines, so that none reads as the next entry."""
    first, *rest = _text_lines(text)
    return [f"{heading}  {first}".rstrip(), *(f"  {line}" for line in rest)]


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
        verdict = f"{item['decision']} by {item['reviewer']}" if item["decision"] else "awaiting review"
        found["evidence"] += _entry(f"{item['id']}  {names.of(submitter)}  {verdict}", item["review_notes"])
    for note, author in zip(task["notes"], authors, strict=True):
        found["notes"] += _entry(f"{note['timestamp'][:19]}  {names.of(author)}", note["notes"])
    return found


def _value_lines(field: str, value: Any) -> list[str]:
    if field == "commit":
        return _commit_lines(value)
    if field == "commands":
        return list(value)
    if field in ("output", "description"):
        return [line.expandtabs() for line in str(value).splitlines()]
    if field == "review_notes":
        return _text_lines(value)
    if isinstance(value, dict):
        return json.dumps(value, indent=2, ensure_ascii=False).split("\n")
    return [", ".join(map(str, value)) if isinstance(value, list) else str(value)]


def _commit_lines(commit: Mapping[str, Any]) -> list[str]:
    """Describe the commit that brought an event."""
    lines = [f"{commit['id'][:12]}  {commit['committed_at']}", f"author: {commit['author']}"]
    if commit["committer"] != commit["author"]:
        lines.append(f"committer: {commit['committer']}")
    if commit["signer"]:
        return [*lines, f"signature: {commit['signature']}, by {commit['signer']}"]
    return [*lines, f"signature: {commit['signature']}"]
