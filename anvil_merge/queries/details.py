"""`show`: all that is known of one thing."""

import re
import shlex
from contextlib import suppress
from typing import Any, cast

from anvil_merge.errors import Unknown
from anvil_merge.log.actors import device_of
from anvil_merge.log.event import Event, Payload, parse
from anvil_merge.log.lines import UTF16_MARKS
from anvil_merge.queries import claim_briefing, event_origins, events, submitted_code, task_rows
from anvil_merge.queries.landing import Landed, Landing
from anvil_merge.results import Details, EventRow, Note
from anvil_merge.state.fields import loose, objects, tasks_defined
from anvil_merge.state.model import Evidence, Task, key_of
from anvil_merge.state.statuses import ENDED, HELD, TaskStatus
from anvil_merge.storage import evidence_buffer
from anvil_merge.storage.elsewhere import merged_view
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore

_TABLES = {
    "task": "tasks",
    "claim": "claims",
    "feature": "features",
    "prd": "prds",
    "bundle": "bundles",
    "evidence": "evidence",
}
_ANVILS_POINTER = re.compile(r"(?:\A|\n)sha256:([0-9a-f]{64}) (\S+)\Z")  # see AnvilDialect.output_fields
_SHARED_CHARACTERS = 4000


def show(store: LogStore, view: Projection, name: str, everywhere: bool) -> Details:
    """Look for a name in the live log, then in the archives, and then in the rest of the clone, or there first."""
    if everywhere:
        with suppress(Unknown), merged_view.look(store) as elsewhere:
            return _details(store, elsewhere.view or view, name)
    with suppress(Unknown):
        if not _is_archived(view, found := _details(store, view, name)):
            return found
    with suppress(Unknown), store.with_archives(view) as whole:
        return _details(store, whole, name)
    with merged_view.look(store) as elsewhere:
        return _details(store, elsewhere.view or view, name)


def _details(store: LogStore, view: Projection, name: str) -> Details:
    key = view.resolve(name)
    for kind, table in _TABLES.items():
        if record := view.state.tables[table][key]:
            found = {"kind": kind, "id": key, "alias": view.alias(key), **_fields(record)}
            if isinstance(record, Task):
                found |= of_task(view, record) | _of_code(Landing(store, view), record)
            elif isinstance(record, Evidence):
                found |= _reviewed(view, record) | _of_submission(store.folder, _payload(view, record.event_id))
                if submission := submitted_code.of_tasks(view, [record.task_id]).get(key):
                    code = submission.code
                    found |= {"branch": code.branch, "commit": code.change.commit, "pr": code.pr}
            return cast(Details, found)
    deletion = _deletion(view, key)
    event = _event(view, deletion or key) if key else None
    if event is None:
        raise Unknown(name)
    found = {"kind": "event", **event, **event_origins.provenance(store, _line(view, event))}
    if deletion:
        found = {"deleted": f"{name} was deleted by {event['actor']} in {event['id']}."} | found
    if event["action"] == "evidence.submitted":
        found |= _of_submission(store.folder, event["payload_json"])
    return cast(Details, found)


def _is_archived(view: Projection, details: Details) -> bool:
    """Tell whether the text of a task or submission is in events that compaction has moved out of the live log."""
    if details["kind"] == "task" or details["kind"] == "evidence":
        return not view.value("SELECT 1 FROM events WHERE id = ?", details["event_id"])
    return False


def _fields(record: Any) -> dict[str, Any]:
    return {field: list(value) if type(value) is tuple else value for field, value in record._asdict().items()}


def _payload(view: Projection, event_id: str) -> Payload:
    line = view.value("SELECT line FROM events WHERE id = ?", event_id)
    return parse(line.encode()).payload if line else {}


def _deletion(view: Projection, key: str) -> str:
    """Return the id of the event that deleted a task or feature, or ""."""
    removal = view.state.removed[key_of("task", key)] or view.state.removed[key_of("feature", key)]
    return removal.members[0] if removal else ""


def _reviewed(view: Projection, evidence: Evidence) -> dict[str, Any]:
    return _fields(evidence) | {"review_notes": loose(_payload(view, evidence.review_event_id), "notes")}


def of_task(view: Projection, task: Task) -> dict[str, Any]:
    """Return what the log alone says of a task: its description, claims, submissions and notes."""
    description, notes = "", []
    query = """
        SELECT line FROM audit WHERE suppressed IS NULL
        AND (id IN (?, ?) OR (task_id = ? AND action IN (
            'task.created', 'task.edited', 'task.closed', 'task.reopened', 'progress.noted'
        ))) ORDER BY seq
    """
    for (line,) in view.db.execute(query, (task.event_id, task.edited_by, task.id)):
        event = parse(line.encode())
        if event.action == "progress.noted":
            if event.payload.get("phase") != submitted_code.CODE_PHASE:
                notes.append(_note(event, loose(event.payload, "notes")))
        elif event.action in ("task.closed", "task.reopened"):
            what = event.action.removeprefix("task.").capitalize() + (" as done" if event.payload.get("done") else "")
            notes.append(_note(event, ": ".join(filter(None, [what, loose(event.payload, "reason")]))))
        elif event.action == "task.edited" and "description" in event.payload:
            description = loose(event.payload, "description")
        for definition in tasks_defined(event):
            if definition.get("id") == task.id:
                description = loose(definition, "description")
                notes += [_comment(event, comment) for comment in objects(definition, "comments")]
    return {
        "description": description,
        "claims": [_fields(claim) for claim in view.select(view.state.claims, "task_id = ?", task.id)],
        "evidence": [_reviewed(view, item) for item in view.select(view.state.evidence, "task_id = ?", task.id)],
        "notes": notes,
        "blocked_by": task_rows.unfinished_dependencies(view.state, task) if task.status not in ENDED else [],
        "aliases": {key: view.alias(key) for key in (task.feature_id, *task.dependencies) if key},
    }


def _of_code(landing: Landing, task: Task) -> dict[str, Any]:
    """Describe a task's attempts, and the code and output of the submission that stands."""
    found, attempts = landing.of(task), claim_briefing.with_branches(landing, task.id)
    fields: dict[str, Any] = {**found.fields(), "diff_command": _diff_command(landing, found), "attempts": attempts}
    if task.status in HELD:
        fields["branch"] = next((one["branch"] for one in attempts if one["claim_id"] == task.claim_id), "")
    if isinstance(landing.store, SharedStore) and task.status not in ENDED:
        fields["unmerged"] = [key for key, needed in landing.dependencies([task]).items() if needed.landed is False]
    evidence = landing.view.state.evidence[task.evidence_id]
    stands = evidence and task.status in (TaskStatus.NEEDS_REVIEW, TaskStatus.DONE)
    work = _of_submission(
        landing.store.folder, _payload(landing.view, evidence.event_id) if evidence and stands else {}
    )
    return fields | {
        "commands": work["commands"],
        "output": _end_of(work["output"]),
        "output_problem": work["output_problem"],
    }


def _diff_command(landing: Landing, found: Landed) -> str:
    """Return the git command that shows a submission's change in this clone."""
    (commit, start, *_), branch = found.code.change, found.code.branch
    if not commit:
        return ""
    diff = f"git diff {start[:12]} {commit[:12]}" if start not in ("", commit) else f"git show {commit[:12]}"
    if landing.repo.commit(commit):
        return diff
    if found.found_in:  # its branch is probably deleted
        return f"git show {found.found_in[:12]}"
    fetch = ["git", "fetch", landing.target.remote or "origin", f"refs/heads/{branch}" if branch else commit]
    return f"{shlex.join(fetch)} && {diff}"


def shared_excerpt(folder: Folder, output: str | bytes) -> tuple[str, list[str]]:
    """Return the end of some output for the log, and the kinds of secret that were taken out.

    It is redacted before it is cut, as the gate might not know half a secret.
    """
    text = output if isinstance(output, str) else _decoded(output)
    redacted, kinds = _redacted(folder, text[-25 * _SHARED_CHARACTERS :].encode(errors="replace").decode())
    return redacted[-_SHARED_CHARACTERS:], kinds


def _end_of(output: str | None) -> str | None:
    return output and output[-_SHARED_CHARACTERS:]


def _decoded(output: bytes) -> str:
    return output.decode("utf-16" if output.startswith(UTF16_MARKS) else "utf-8", errors="replace")


def _comment(creation: Event, comment: Payload) -> Note:
    """Return a comment that was imported with a task, as a note."""
    author, text, written = (loose(comment, key) for key in ("author", "text", "created_at"))
    return Note(event_id=creation.id, timestamp=written, actor=author, device="", device_label="", notes=text)


def _note(event: Event, text: str) -> Note:
    device = device_of(event.payload)
    return Note(
        event_id=event.id,
        timestamp=event.timestamp,
        actor=event.actor,
        device=device.id,
        device_label=device.label,
        notes=text,
    )


def _of_submission(folder: Folder, payload: Payload) -> dict[str, Any]:
    """Describe a submission. Its output is found by its hash, as any writer of the log can choose the recorded path."""
    sha256, path = loose(payload, "output_sha256"), loose(payload, "output_path")
    output: str | None = loose(payload, "output_excerpt") or None
    if pointer := _ANVILS_POINTER.search(output or ""):
        (sha256, path), output = pointer.groups(), pointer.string[: pointer.start()] or None
    file, problem = "", ""
    if kept := evidence_buffer.locate_output(folder, sha256):
        file, body = kept
        output = _decoded(body)
    elif sha256 and not output:
        problem = "No file in this clone has the recorded hash. It was written in another clone, or changed since."
    redacted: list[str] = []
    if output:
        output, redacted = _redacted(folder, output)
    return {
        "commands": _texts(payload, "commands_run"),
        "files_changed": _texts(payload, "files_changed"),
        "output_sha256": sha256,
        "output_path": path,
        "output": output,
        "output_redacted": redacted,
        "output_file": file,
        "output_problem": problem,
    }


def _redacted(folder: Folder, output: str) -> tuple[str, list[str]]:
    from anvil_merge.storage.secret_policy import policy_of  # `show` of a task does not pay for the rules

    return policy_of(folder).masked_with_kinds(output)


def _texts(payload: Payload, field: str) -> list[str]:
    values = payload.get(field)
    return list(map(str, values)) if isinstance(values, list) else []


def _event(view: Projection, key: str) -> EventRow | None:
    """Find an event by its id, or else the one that brought in an id which does not count, such as a lost task's."""
    for event in events.select(view, "id = :id", key) or events.select(view, "carrier_id = :id", key):
        return event
    for event in events.select(view, """instr(line, '"' || :id || '"')""", key):
        defined = [definition.get("id") for definition in tasks_defined(parse(_line(view, event)))]
        if key in (event["target_id"], event["payload_json"].get("evidence_id"), *defined):
            return event
    return None


def _line(view: Projection, event: EventRow) -> bytes:
    return str(view.value("SELECT line FROM events WHERE seq = ?", event["seq"])).encode()
