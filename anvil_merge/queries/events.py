"""`log`: finding events in the projection."""

from contextlib import nullcontext
from typing import Any

from anvil_merge.errors import Unknown
from anvil_merge.log.event import exact
from anvil_merge.results import EventRow
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.store import LogStore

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
_BY_ACTOR = ":actor IN (actor, actor || ' (' || device_label || ')', actor || ' (' || device || ')')"
_OF_ACTION = "(action = :action OR instr(action, :action || '.') = 1)"
_OPTIONAL_FIELDS: dict[str, Any] = {
    "parent_event_id": None,
    "lamport": None,
    "actor": "",
    "target_kind": "",
    "target_id": "",
    "payload_json": {},
}


def log(
    store: LogStore,
    view: Projection,
    name: str | None,
    actor: str | None,
    action: str | None,
    limit: int | None,
    before: int | None,
) -> list[EventRow]:
    """Return the events of the live log or, given a name, all that were ever written about it."""
    with store.with_archives(view) if name is not None else nullcontext(view) as searched:
        return _matching(searched, name, actor, action, limit, before)


def _matching(
    view: Projection, name: str | None, actor: str | None, action: str | None, limit: int | None, before: int | None
) -> list[EventRow]:
    key = view.resolve(name) if name else ""
    if name and not view.db.execute(f"SELECT 1 FROM events WHERE {_ABOUT} LIMIT 1", {"id": key}).fetchone():
        raise Unknown(name)
    filters = {_ABOUT: name or None, _BY_ACTOR: actor, _OF_ACTION: action, "seq < :before": before}
    where = " AND ".join(condition for condition, value in filters.items() if value is not None)
    return select(view, where or "1", key, limit, actor=actor, action=action, before=before)


def select(view: Projection, where: str, key: str, limit: int | None = None, **values: object) -> list[EventRow]:
    """Return the latest events that meet a condition, oldest first. The condition knows `key` as `:id`."""
    columns = "seq, line, suppressed, carrier_id, device, device_label"
    query = f"SELECT {columns} FROM audit WHERE {where} ORDER BY seq DESC LIMIT :limit"
    rows = view.db.execute(query, {"id": key, "limit": -1 if limit is None else limit, **values}).fetchall()
    return [
        _OPTIONAL_FIELDS
        | exact(line.encode())
        | {"seq": seq, "suppressed": reason, "carrier_id": carrier or None, "device": device, "device_label": label}
        for seq, line, reason, carrier, device, label in reversed(rows)
    ]
