"""The code that each submission names, as the log records it.

Our own submissions hold all of it. anvil's may hold only a commit and a pull request, so there the rest is in a
progress note, as is a person's word that the code has landed.
"""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from anvil_merge.git.patch_ids import Change
from anvil_merge.log.event import Payload
from anvil_merge.state.statuses import Decision
from anvil_merge.storage.projection import Projection

CODE_PHASE = "code submitted"  # of a note whose `detail` is JSON: an `evidence_id`, and the fields below
LANDED_PHASE = "code landed"  # of a note whose `detail` is an evidence id

_FIELDS = ("branch", "pr_url", "commit_sha", "start_sha", "patch_id", "commit_patch_ids", "uncommitted_files")
_HASH = re.compile("[0-9a-f]{7,64}")


class SubmittedCode(NamedTuple):
    branch: str = ""
    pr: str = ""
    change: Change = Change()
    uncommitted: tuple[str, ...] = ()  # files of the work that its commit lacks

    def fields(self) -> Payload:
        """Return it as the fields of a payload."""
        commit, start, patch_id, parts = self.change
        values = (self.branch, self.pr, commit, start, patch_id, list(parts), list(self.uncommitted))
        return {name: value for name, value in zip(_FIELDS, values, strict=True) if value}


class Submission(NamedTuple):
    id: str
    task_id: str
    claimed_at: str
    is_rejected: bool
    code: SubmittedCode
    is_marked_landed: bool


def of_tasks(view: Projection, task_ids: Collection[str] | None = None) -> dict[str, Submission]:
    """Return the submissions of some tasks, or of all, by id. Those that name no code are left out."""
    noted, marked = {}, set()
    for task_id, (phase, detail) in _notes(view, task_ids):
        if phase == LANDED_PHASE:
            marked.add((task_id, str(detail)))
        elif phase == CODE_PHASE:
            with suppress(ValueError, TypeError, KeyError, RecursionError):
                fields = json.loads(detail)
                noted[task_id, fields["evidence_id"]] = [fields.get(name) for name in _FIELDS]
    query = f"""
        SELECT evidence.id, evidence.task_id, claims.created_at, evidence.decision, {extract("own.line", *_FIELDS)},
            {extract("claimed.line", "branch", "id") if view.state.dialect.anvil else "NULL"}
        FROM evidence JOIN events own ON own.id = evidence.event_id JOIN claims ON claims.id = evidence.claim_id
        {"LEFT JOIN events claimed ON claimed.id = claims.event_id" if view.state.dialect.anvil else ""}
        WHERE {among("evidence.task_id", task_ids)}
    """
    found, rows = {}, view.db.execute(query, arguments(task_ids)).fetchall()
    parsed = json.loads(f"[{','.join(row[4] for row in rows)}]")  # one call is several times as fast as one a row
    for (key, task_id, claimed_at, decision, _, claimed), own in zip(rows, parsed, strict=True):
        values = noted.get((task_id, key)) or own
        if claimed and not values[0]:
            values[0] = json.loads(claimed)[0]
        if any(values):
            is_rejected, is_marked = decision == Decision.REJECTED, (task_id, key) in marked
            found[key] = Submission(key, task_id, claimed_at, is_rejected, _code(*values), is_marked)
    return found


def extract(line: str, *fields: str) -> str:
    """Return SQL for a JSON array of two or more of a payload's fields. It is far quicker than parsing each line."""
    paths = ", ".join(f"'$.payload_json.{field}'" for field in fields)
    return f"json_extract(CASE WHEN json_valid({line}) THEN {line} ELSE '{{}}' END, {paths})"


def among(column: str, task_ids: Collection[str] | None) -> str:
    """Return an SQL condition for some tasks, or for all. It takes `arguments`."""
    return "1" if task_ids is None else f"{column} IN (SELECT value FROM json_each(:tasks))"


def arguments(task_ids: Collection[str] | None) -> dict[str, str]:
    return {"tasks": json.dumps(list(task_ids or ()))}


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def _notes(view: Projection, task_ids: Collection[str] | None) -> Iterator[tuple[str, Any]]:
    query = f"""
        SELECT task_id, {extract("line", "phase", "detail")} FROM events INDEXED BY notes_on_code
        WHERE action = 'progress.noted' AND {among("task_id", task_ids)} AND instr(line, '"code ') ORDER BY seq
    """
    return ((task_id, json.loads(fields)) for task_id, fields in view.db.execute(query, arguments(task_ids)))


def _code(branch: Any, pr: Any, commit: Any, start: Any, patch_id: Any, parts: Any, uncommitted: Any) -> SubmittedCode:
    """Read fields that any writer may have chosen. What goes on to git as a commit must look like one."""
    change = Change(_hash(commit), _hash(start), text(patch_id), _texts(parts))
    return SubmittedCode(text(branch), text(pr), change, _texts(uncommitted))


def _hash(value: object) -> str:
    return value if isinstance(value, str) and _HASH.fullmatch(value) else ""


def _texts(values: object) -> tuple[str, ...]:
    return tuple(map(text, values)) if isinstance(values, list) else ()
