"""Questions put to the projection."""

from typing import Any

from anvil_merge.api.lookup import Unknown
from anvil_merge.api.results import ClaimRow, EventRow, FeatureRow, PrdRow, Status, TaskRow
from anvil_merge.log.event import exact
from anvil_merge.store.projection import Projection
from anvil_merge.store.tables import names_in

# The events about an id. For a task, those about its claims too.
_ABOUT = """(
    :id IN (id, carrier_id, target_id, task_id)
    OR target_id IN (SELECT id FROM claims WHERE task_id = :id)
    OR id IN (
        SELECT event_id FROM tasks WHERE id = :id UNION SELECT event_id FROM features WHERE id = :id
        UNION SELECT event_id FROM claims WHERE :id IN (id, task_id)
        UNION SELECT event_id FROM evidence WHERE :id IN (id, claim_id)
        UNION SELECT id FROM suppressed WHERE claim_id = :id UNION SELECT id FROM prd_facts WHERE prd_id = :id
    )
)"""

_KINDS = {
    "task": "tasks",
    "claim": "claims",
    "feature": "features",
    "prd": "prds",
    "bundle": "bundles",
    "evidence": "evidence",
}


def status(view: Projection, ended_claims: bool) -> Status:
    tasks = _rows(view, "tasks", TaskRow)
    for task in tasks:
        task["dependencies"], task["files"] = list(names_in(task["dependencies"])), list(names_in(task["files"]))
    return Status(
        tasks=tasks,
        claims=_rows(view, "claims", ClaimRow, "1" if ended_claims else "status = 'active'"),
        features=_rows(view, "features", FeatureRow),
        prds=_rows(view, "prds", PrdRow),
    )


def _rows(view: Projection, table: str, row: type, condition: str = "1") -> list[Any]:
    keys = list(row.__annotations__)
    columns = ", ".join("coalesce(alias, id)" if key == "alias" else key for key in keys)
    order = "length(coalesce(alias, id)), coalesce(alias, id)"
    query = f"SELECT {columns} FROM {table} LEFT JOIN aliases USING (id) WHERE {condition} ORDER BY {order}"
    return [dict(zip(keys, values, strict=True)) for values in view.db.execute(query)]


def show(view: Projection, name: str) -> dict[str, Any]:
    state, key = view.state, view.resolve(name)
    for kind, table in _KINDS.items():
        if record := state.tables[table][key]:
            shown = {"kind": kind, "id": key, "alias": view.alias(key), **record._asdict()}
            if kind == "task":
                shown["claims"] = [claim._asdict() for claim in view.select(state.claims, "task_id = ?", key)]
                shown["evidence"] = [item._asdict() for item in view.select(state.evidence, "task_id = ?", key)]
            return {field: list(value) if type(value) is tuple else value for field, value in shown.items()}
    for event in _events(view, "id = :id", key) or _events(view, "carrier_id = :id", key):
        return {"kind": "event", **event}
    raise Unknown(name)


def log(view: Projection, name: str | None, actor: str | None, action: str | None, limit: int | None) -> list[EventRow]:
    conditions = [
        "(:actor IS NULL OR actor = :actor)",
        "(:action IS NULL OR action = :action OR instr(action, :action || '.') = 1)",
    ]
    key = view.resolve(name) if name else ""
    if name:
        if not view.db.execute(f"SELECT 1 FROM events WHERE {_ABOUT} LIMIT 1", {"id": key}).fetchone():
            raise Unknown(name)
        conditions.append(_ABOUT)
    return _events(view, " AND ".join(conditions), key, actor, action, limit)


def _events(
    view: Projection,
    where: str,
    key: str,
    actor: str | None = None,
    action: str | None = None,
    limit: int | None = None,
) -> list[EventRow]:
    query = f"SELECT seq, line, suppressed, carrier_id FROM audit WHERE {where} ORDER BY seq DESC LIMIT :limit"
    values = {"id": key, "actor": actor, "action": action, "limit": -1 if limit is None else limit}
    absent: dict[str, Any] = {
        "parent_event_id": None,
        "lamport": None,
        "actor": "",
        "target_kind": "",
        "target_id": "",
        "payload_json": {},
    }
    return [
        absent | exact(line.encode()) | {"seq": seq, "suppressed": suppressed, "carrier_id": carrier_id or None}
        for seq, line, suppressed, carrier_id in reversed(view.db.execute(query, values).fetchall())
    ]
