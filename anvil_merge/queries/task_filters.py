"""Choosing tasks by label, feature, status or text."""

from collections.abc import Sequence
from typing import NamedTuple

from anvil_merge.errors import Refusal, Unknown
from anvil_merge.log.event import parse
from anvil_merge.results import Status, TaskRow
from anvil_merge.state.fields import loose, tasks_defined
from anvil_merge.state.statuses import TaskStatus
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.store import LogStore


class Selection(NamedTuple):
    """The tasks that have all of some labels, and belong to a feature if one is given."""

    labels: frozenset[str] = frozenset()
    feature_id: str = ""

    def fits(self, labels: Sequence[str], feature_id: str) -> bool:
        return self.labels.issubset(labels) and self.feature_id in ("", feature_id)


EVERY_TASK = Selection()


def selected(view: Projection, labels: Sequence[str], feature: str | None) -> Selection:
    """Return the selection that a caller's arguments stand for, or refuse a feature that does not exist."""
    if isinstance(labels, str):
        raise Refusal("labels takes a list, and was given one string. Put it in a list.")
    if feature and not view.state.features[view.resolve(feature)]:
        raise Unknown(feature, "feature")
    return Selection(frozenset(labels), view.resolve(feature) if feature else "")


def narrowed(
    store: LogStore, view: Projection, found: Status, wanted: Selection, statuses: Sequence[str], search: str | None
) -> Status:
    """Return a listing with only the tasks that fit, and with what belongs to those."""
    if isinstance(statuses, str) or not set(statuses) <= set(TaskStatus):
        raise Refusal(f"statuses takes a list of these: {', '.join(TaskStatus)}.")
    rows = [row for row in found["tasks"] if wanted.fits(row["labels"], row["feature_id"])]
    rows = [row for row in rows if not statuses or shown_status(row) in statuses]
    if search:
        with store.with_archives(view) as whole:
            descriptions = _descriptions(whole)
        rows = [row for row in rows if search.casefold() in _text(row, descriptions.get(row["id"], "")).casefold()]
    kept = {row["id"] for row in rows}
    blocking = {key for row in rows for key in row["blocked_by"] + row["awaits_merge"]} - kept
    found["aliases"] = {row["id"]: row["alias"] for row in found["tasks"] if row["id"] in blocking}
    found["tasks"] = rows
    found["needs_you"] = [need for need in found["needs_you"] if need["task_id"] in kept or not need["task_id"]]
    features = {row["feature_id"] for row in rows}
    found["features"] = [feature for feature in found["features"] if feature["id"] in features]
    found["needs_you"] = [need for need in found["needs_you"] if not need["task_id"] or need["task_id"] in kept]
    found["claims"] = [claim for claim in found["claims"] if claim["task_id"] in kept]
    found["set_aside"] = [conflict for conflict in found["set_aside"] if conflict["task_id"] in kept]
    return found


def shown_status(row: TaskRow) -> str:
    """Return a task's status as people read it: one that waits for another, or for its merge, is blocked."""
    waits = row["blocked_by"] or row["awaits_merge"]
    return TaskStatus.BLOCKED.value if row["status"] == TaskStatus.READY and waits else row["status"]


def _text(row: TaskRow, description: str) -> str:
    return "\n".join([row["id"], row["alias"], row["old_id"], row["title"], *row["labels"], description])


def _descriptions(view: Projection) -> dict[str, str]:
    """Return each task's latest description. The state does not hold them, so they are read from the events."""
    found = {}
    query = """
        SELECT line FROM audit WHERE suppressed IS NULL
        AND action IN ('task.created', 'task.edited', 'task.expanded', 'planning.batch_applied') ORDER BY seq
    """
    for (line,) in view.db.execute(query):
        event = parse(line.encode())
        if event.action == "task.edited" and "description" in event.payload:
            found[loose(event.payload, "task_id")] = loose(event.payload, "description")
        found.update((loose(task, "id"), loose(task, "description")) for task in tasks_defined(event))
    return found
