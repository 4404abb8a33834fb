"""`status`: every task, claim, feature and PRD."""

from datetime import datetime
from typing import Any

from anvil_merge.log.actors import Actor, Names, machine_names
from anvil_merge.queries import attempts, needs_you, task_rows
from anvil_merge.queries.landing import Landing
from anvil_merge.results import ClaimRow, Conflict, FeatureRow, PrdRow, Standing, Status, TaskRow
from anvil_merge.state import conflicts
from anvil_merge.state.model import State
from anvil_merge.state.statuses import ENDED, HELD, OPEN_IN_SQL, TaskStatus
from anvil_merge.storage import claim_pause
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import THIS_CLONE
from anvil_merge.storage.store import LogStore
from anvil_merge.wording import count


def status(store: LogStore, view: Projection, ended_claims: bool, now: datetime) -> Status:
    found = tables(store, view, ended_claims, now)
    found["needs_you"] = needs_you.find(view, found, now)
    return found


def tables(store: LogStore, view: Projection, ended_claims: bool, now: datetime) -> Status:
    """Return all of the status but `needs_you`, which is worked out from the rest."""
    aliases = dict(view.db.execute("SELECT id, alias FROM aliases JOIN tasks USING (id)"))
    rows = [task_rows.row(view.state, task, aliases.get(task.id, task.id), now) for task in view.state.tasks.all()]
    found = Status(
        needs_you=[],
        tasks=sorted(rows, key=lambda row: (len(row["alias"]), row["alias"])),
        claims=_rows(view, "claims", ClaimRow, "1" if ended_claims else "status = 'active'"),
        features=_rows(view, "features", FeatureRow),
        prds=_rows(view, "prds", PrdRow),
        set_aside=_work_set_aside(view),
        notices=[],
    )
    _tell_holders_apart(view.state, found)
    _add_code(Landing(store, view), found["tasks"])
    if isinstance(store, SharedStore):
        found["shared"] = standing(store)
    return found


def standing(store: SharedStore) -> Standing:
    return Standing(
        remote=None if store.remote == THIS_CLONE else store.remote,
        unpublished=len(store.unpublished()),
        synced_at=(store.database.get(Fact.LAST_SYNC) or {}).get("at"),
        refused=store.database.get(Fact.REFUSED_PUSH),
        claims_paused=claim_pause.is_on(store.database),
    )


def _rows(view: Projection, table: str, row: type, condition: str = "1") -> list[Any]:
    keys = list(row.__annotations__)
    columns = ", ".join("coalesce(alias, id)" if key == "alias" else key for key in keys)
    order = "length(coalesce(alias, id)), coalesce(alias, id)"
    query = f"SELECT {columns} FROM {table} LEFT JOIN aliases USING (id) WHERE {condition} ORDER BY {order}"
    return [dict(zip(keys, values, strict=True)) for values in view.db.execute(query)]


def _add_code(landing: Landing, rows: list[TaskRow]) -> None:
    submitted = landing.load(landing.view.state.tasks.all())
    of_held = attempts.of_tasks(landing.view, [row["id"] for row in rows if row["status"] in HELD])
    done = {row["id"] for row in rows if row["status"] == TaskStatus.DONE}
    unmerged = {key for key, found in submitted.items() if found.landed is False and key in done}
    for row in rows:
        if isinstance(landing.store, SharedStore) and row["status"] not in ENDED:
            row["awaits_merge"] = [key for key in row["dependencies"] if key in unmerged]
        if found := submitted.get(row["id"]):
            row["landed"] = found.landed if found.is_sure else None
            row["branch"], row["commit"], row["pr"] = found.code.branch, found.code.change.commit, found.code.pr
        for attempt in of_held.get(row["id"], ()):
            if attempt["outcome"] == "active":
                row["branch"] = attempt["branch"]
    if unsure := sum(not found.is_sure for found in submitted.values()):
        landing.store.reporter.say(f"{landing.doubt()} whether the code of {count(unsure, 'task')} is merged.")


def _tell_holders_apart(state: State, found: Status) -> None:
    holders: dict[str, Actor] = {}
    for row in found["tasks"]:
        if row["holder"] and (task := state.tasks[row["id"]]) and (claim := state.claims[task.claim_id]):
            holders[task.id] = claim.holder
    names, machines = Names(holders.values()), machine_names(holders.values())
    for row in found["tasks"]:
        if row["holder"]:
            holder = holders[row["id"]]
            row["holder"], row["machine"] = names.of(holder), machines[holder.device]


def _work_set_aside(view: Projection) -> list[Conflict]:
    """List the submissions and beaten claims that do not count, on tasks that someone could still do twice."""
    on_open_tasks = view.select(
        view.state.set_aside,
        f"action IN ('claim.created', 'evidence.submitted') AND task_id IN (SELECT id FROM tasks WHERE {OPEN_IN_SQL})",
    )
    found = conflicts.explain(view.state, on_open_tasks)
    return [conflict for conflict in found if conflict["winner"] or conflict["action"] == "evidence.submitted"]
