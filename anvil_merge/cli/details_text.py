"""What `show` found, as a field a line. On a terminal a task gets a page."""

import json
import re
import sys
from collections.abc import Iterator, Mapping
from datetime import UTC
from typing import Any

from anvil_merge.log.actors import Actor, Names
from anvil_merge.queries.attempts import ending_in_words
from anvil_merge.results import Attempt, Details, TaskDetails
from anvil_merge.state.fields import instant
from anvil_merge.state.statuses import TaskStatus

_LABEL_WIDTH = 17
_PRD_TEXT = "source_text"
_DEEPEST_TEXT = 20  # a payload may be nested deeper than Python can recurse


def lines(details: Details) -> Iterator[str]:
    if details["kind"] == "task" and sys.stdout.isatty():
        yield from _page(details)
        return
    of_task = _history(details) if details["kind"] == "task" else {}
    fields: dict[str, Any] = dict(details)
    if details["kind"] == "task":
        fields |= {"aliases": None, "landed": {True: "yes", False: "no", None: ""}[details["landed"]]}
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


def _page(task: TaskDetails) -> Iterator[str]:
    """Describe a task to a person: what it is, how it stands, where its code is, and what has been tried."""
    alias = task["aliases"]
    facts = {
        "Status": _standing(task),
        "Priority": task["priority"],
        "Feature": alias.get(task["feature_id"], ""),
        "Labels": ", ".join(task["labels"]),
        "Depends on": ", ".join(alias[key] for key in task["dependencies"]),
        "Files": ", ".join(task["files"]),
        "Id": task["id"] + (f", and {task['old_id']} before its import" if task["old_id"] else ""),
        "Branch": task["branch"],
        "Commit": task["commit"][:12],
        "Pull request": task["pr"],
        "See the change": task["diff_command"],
    }
    history = _history(task)
    sections = {
        "Description": _text_lines(task["description"]),
        "Checked with": task["commands"],
        "Output": _text_lines(task["output"] or task["output_problem"]),
        "Attempts": history["attempts"],
        "Notes": history["notes"],
    }
    yield from [f"{task['alias']}  {task['title']}", ""]
    yield from (f"  {label:{_LABEL_WIDTH - 1}}{value}" for label, value in facts.items() if value)
    for heading, body in sections.items():
        if any(body):
            yield from ["", heading, *(f"  {line}".rstrip() for line in body)]


def _standing(task: TaskDetails) -> str:
    status, landed = task["status"], task["landed"]
    claim = next((one for one in task["claims"] if one["id"] == task["claim_id"]), None)
    if claim and claim["status"] == "active":
        return f"claimed by {claim['claimed_by']} until {_time(claim['lease_expires_at'])}"
    if status == TaskStatus.NEEDS_REVIEW:
        return "merged, not reviewed" if landed else "submitted, and awaiting review"
    if status == TaskStatus.DONE:
        return {True: "done, and merged", False: "approved, not merged", None: "done"}[landed]
    is_rejected = status == TaskStatus.DRAFTED and bool(task["evidence_id"])
    if status == TaskStatus.READY or is_rejected:
        waits = [task["aliases"][key] for key in task["blocked_by"]]
        waits += [f"{task['aliases'][key]} (approved, not merged)" for key in task.get("unmerged", [])]
        if waits:
            return f"blocked by {', '.join(waits)}"
    return "rejected, and open for another attempt" if is_rejected else status


def _attempt_lines(attempt: Attempt, names: Names) -> list[str]:
    who = names.of(Actor(attempt["actor"], attempt["device"], attempt["device_label"]))
    found = _entry(f"{_time(attempt['started_at'])}  {who}", ending_in_words(attempt))
    if code := "  ".join(filter(None, (attempt["branch"], attempt["commit"][:12], attempt["pr"]))):
        found.append(f"  {code}")
    return found


def _time(timestamp: str) -> str:
    moment = instant(timestamp)
    return f"{moment.astimezone(UTC):%Y-%m-%d %H:%M} UTC" if moment and 1 < moment.year < 9999 else timestamp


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
    found["attempts"] = [line for attempt in task["attempts"] for line in _attempt_lines(attempt, names)]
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
    if field == "commit" and isinstance(value, dict):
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
