"""The payloads of anvil's own `sync`, which links tasks to an issue tracker."""

from anvil_merge.anvil.schemas.plans import TASK_STATUS
from anvil_merge.anvil.shapes import OBJECT, TEXT, TIME_AS_TEXT, Shape, lacking, maybe, one_of, optional, record

_NOTE = {"audit_note": maybe(TEXT)}
_OUTCOME = {"resolution": maybe(TEXT), **_NOTE}
_FAILURE = {"exception_type": TEXT, "exception_message": TEXT}
_PUSH = {"task_id": TEXT, "direction": optional(one_of("push"))}
_PULL = {"task_id": TEXT, "direction": optional(one_of("pull")), "external_id": TEXT}
_AUDITS: dict[str, dict[str, Shape]] = {
    "sync.batch.started": {**_NOTE, "direction": maybe(TEXT)},
    "sync.batch.completed": _NOTE,
    "sync.push.started": {**_PUSH, "external_id": maybe(TEXT)},
    "sync.push.completed": {**_PUSH, "external_id": TEXT},
    "sync.push.deferred": {**_PUSH, **_OUTCOME, "external_id": maybe(TEXT)},
    "sync.push.failed": _PUSH | _FAILURE,
    "sync.pull.started": _PULL,
    "sync.pull.completed": _PULL | _OUTCOME,
    "sync.pull.deferred": _PULL | _OUTCOME,
    "sync.pull.failed": _PULL | _FAILURE,
    "sync.conflict_detected": _NOTE | dict.fromkeys(("task_id", "external_id", "strategy", "resolution"), TEXT),
    "sync.reconciliation.started": _NOTE,
    "sync.reconciliation.completed": _NOTE,
}

PAYLOADS = {
    **{name: record(**own, action=optional(one_of(name)), provider_id=maybe(TEXT)) for name, own in _AUDITS.items()},
    "sync_mapping.upserted": record(
        lambda link: "" if link.get("entity_kind") == "prd" else lacking(link, ["task_id"]),
        external_system=TEXT,
        external_id=TEXT,
        last_synced_at=TIME_AS_TEXT,
        task_id=maybe(TEXT),
        prd_id=optional(TEXT),
        entity_kind=optional(one_of("task", "prd")),
        external_url=maybe(TEXT),
        provider_metadata=optional(OBJECT),
        sync_state=optional(
            one_of("in_sync", "local_ahead", "remote_ahead", "conflict", "external_deleted", "remote_unknown")
        ),
        conflict_resolution_strategy=optional(one_of("local_wins", "remote_wins", "prompt", "manual_merge")),
    ),
    "sync_mapping.deleted": record(task_id=TEXT, external_system=maybe(TEXT)),
    "task.synced_from_remote": record(
        task_id=TEXT, title=TEXT, description=TEXT, status=TASK_STATUS, actor=maybe(TEXT)
    ),
}
