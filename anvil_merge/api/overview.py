"""`status`: every task, claim, feature and PRD, in this worktree or in the whole clone."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

from anvil_merge.api import task_rows
from anvil_merge.api.results import ClaimRow, Conflict, FeatureRow, PrdRow, Status
from anvil_merge.log.actors import Actor, Names
from anvil_merge.state import conflicts
from anvil_merge.state.model import State, Task
from anvil_merge.state.statuses import HELD, TaskStatus
from anvil_merge.storage.projection import Projection

if TYPE_CHECKING:
    from anvil_merge.storage.elsewhere.union import Elsewhere


def status(view: Projection, ended_claims: bool, now: datetime) -> Status:
    aliases = dict(view.db.execute("SELECT id, alias FROM aliases JOIN tasks USING (id)"))
    rows = [task_rows.row(view.state, task, aliases.get(task.id, task.id), now) for task in view.state.tasks.all()]
    found = Status(
        tasks=sorted(rows, key=lambda row: (len(row["alias"]), row["alias"])),
        claims=_rows(view, "claims", ClaimRow, "1" if ended_claims else "status = 'active'"),
        features=_rows(view, "features", FeatureRow),
        prds=_rows(view, "prds", PrdRow),
        set_aside=_work_set_aside(view),
        notices=[],
    )
    _tell_holders_apart(view.state, found)
    return found


def status_everywhere(view: Projection, elsewhere: "Elsewhere", ended_claims: bool, now: datetime) -> Status:
    merged = elsewhere.view or view
    found = status(merged, ended_claims, now)
    found["notices"] = elsewhere.notices()
    notes = _last_notes(merged)
    for row in found["tasks"]:
        task = merged.state.tasks[row["id"]]
        assert task
        row["place"] = _place(elsewhere, merged.state, task) or task_rows.HERE
        row["note"] = notes.get(task.id, "")
    return found


def _rows(view: Projection, table: str, row: type, condition: str = "1") -> list[Any]:
    keys = list(row.__annotations__)
    columns = ", ".join("coalesce(alias, id)" if key == "alias" else key for key in keys)
    order = "length(coalesce(alias, id)), coalesce(alias, id)"
    query = f"SELECT {columns} FROM {table} LEFT JOIN aliases USING (id) WHERE {condition} ORDER BY {order}"
    return [dict(zip(keys, values, strict=True)) for values in view.db.execute(query)]


def _tell_holders_apart(state: State, found: Status) -> None:
    holders: dict[str, Actor] = {}
    for row in found["tasks"]:
        if row["holder"] and (task := state.tasks[row["id"]]) and (claim := state.claims[task.claim_id]):
            holders[task.id] = claim.holder
    names = Names(holders.values())
    for row in found["tasks"]:
        if row["holder"]:
            row["holder"] = names.of(holders[row["id"]])


def _work_set_aside(view: Projection) -> list[Conflict]:
    """List the submissions and beaten claims that do not count, on tasks that someone could still do twice."""
    on_open_tasks = view.select(
        view.state.set_aside,
        "action IN ('claim.created', 'evidence.submitted') "
        "AND task_id IN (SELECT id FROM tasks WHERE status != 'done')",
    )
    found = conflicts.explain(view.state, on_open_tasks)
    return [conflict for conflict in found if conflict["winner"] or conflict["action"] == "evidence.submitted"]


def _last_notes(view: Projection) -> dict[str, str]:
    query = """
        SELECT task_id, CAST(json_extract(line, '$.payload_json.notes') AS BLOB) FROM events
        WHERE seq IN (SELECT max(seq) FROM events WHERE action = 'progress.noted' GROUP BY task_id) AND json_valid(line)
    """
    # As bytes, since a lone surrogate in the JSON comes out as text that is not UTF-8.
    return {task_id: note.decode(errors="replace") for task_id, note in view.db.execute(query) if note}


def _place(elsewhere: "Elsewhere", state: State, task: Task) -> str:
    """Name the place of the event that gave a task its status. A note that someone else left does not move it."""
    if task.status in HELD and task.claim_id:
        return elsewhere.place_of(task.claim_id)
    if (
        task.status != TaskStatus.READY
        and elsewhere.place_of(task.id)
        and (evidence := state.evidence[task.evidence_id])
    ):
        return elsewhere.place_of(evidence.review_event_id or evidence.event_id)
    return elsewhere.place_of(task.event_id) or elsewhere.place_of(task.claim_id)
