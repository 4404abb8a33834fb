"""`status --all`: the state of the whole clone, with the place of each task and its last note."""

from datetime import datetime

from anvil_merge.queries import needs_you, task_rows
from anvil_merge.queries import project_status as listing
from anvil_merge.results import Status
from anvil_merge.state.model import State, Task
from anvil_merge.state.statuses import HELD, TaskStatus
from anvil_merge.storage.elsewhere import merged_view
from anvil_merge.storage.elsewhere.merged_view import Elsewhere
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.store import LogStore


def status(store: LogStore, view: Projection, ended_claims: bool, now: datetime) -> Status:
    with merged_view.look(store) as elsewhere:
        return with_places(store, view, elsewhere, ended_claims, now)


def with_places(store: LogStore, view: Projection, elsewhere: Elsewhere, ended_claims: bool, now: datetime) -> Status:
    merged = elsewhere.view or view
    found = listing.tables(store, merged, ended_claims, now)
    found["notices"] = elsewhere.notices()
    notes = _last_notes(merged)
    for row in found["tasks"]:
        task = merged.state.tasks[row["id"]]
        assert task
        row["place"] = _place(elsewhere, merged.state, task) or task_rows.HERE
        row["note"] = notes.get(task.id, "")
    branches = {str(place): place.branch or place.commit for place in elsewhere.adds}
    found["needs_you"] = needs_you.find(merged, found, now, branches)
    return found


def _last_notes(view: Projection) -> dict[str, str]:
    query = """
        SELECT task_id, CAST(json_extract(line, '$.payload_json.notes') AS BLOB) FROM events
        WHERE json_valid(line) AND seq IN (
            SELECT (SELECT seq FROM events WHERE task_id = tasks.id AND action = 'progress.noted' ORDER BY seq DESC)
            FROM tasks
        )
    """
    # As bytes, since a lone surrogate in the JSON comes out as text that is not UTF-8.
    return {task_id: note.decode(errors="replace") for task_id, note in view.db.execute(query) if note}


def _place(elsewhere: Elsewhere, state: State, task: Task) -> str:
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
