"""The payloads of bundles: tasks that one coordinator claims together."""

from anvil_merge.anvil.schemas.work import CHECKOUT, checkout_agrees
from anvil_merge.anvil.shapes import (
    COUNT,
    FLAG,
    INTEGER,
    NAME,
    ORDINAL,
    TEXT,
    TEXTS,
    TIME,
    between,
    list_of,
    maybe,
    one_of,
    optional,
    record,
    status_change,
)

_STATUS = one_of(
    *("planned", "active", "implemented_unreviewed", "reviewed_unintegrated", "integrated"),
    *("merged", "replan_required", "completed", "superseded"),
)
_BUNDLE = {"bundle_id": TEXT, "creation_event_id": TEXT}
_CLAIM = {"bundle_id": NAME, "bundle_claim_id": NAME}
_LEASE = {"lease_expires_at": TIME, "last_heartbeat_at": TIME}
_CHECKPOINT = record(recorded_at=TIME, recorded_by=TEXT, commit_sha=maybe(TEXT), pr_url=maybe(TEXT))
_OBSERVATION = record(
    **dict.fromkeys(("handle", "runtime", "detail"), maybe(TEXT)),
    id=TEXT,
    status=one_of("active", "completed", "stale", "closed", "missing"),
    observed_at=TIME,
    task_ids=optional(TEXTS),
)
_REVIEW_POLICY = record(
    max_reviews=optional(between(1, 20)),
    max_rereviews=optional(COUNT),
    independent_reviewer_required=optional(FLAG),
    required_angles=optional(TEXTS),
)

PAYLOADS = {
    "bundle.created": record(
        **dict.fromkeys(("id", "prd_id", "coordinator"), TEXT),
        **dict.fromkeys(("created_at", "updated_at"), TIME),
        **dict.fromkeys(("coordinator_input", "branch", "worktree_path"), maybe(TEXT)),
        task_ids=list_of(TEXT, filled=True),
        schema_version=maybe(INTEGER),
        status=optional(_STATUS),
        review_policy=optional(_REVIEW_POLICY),
        throughput_budget=optional(
            record(max_tasks=optional(between(1, 500)), max_serial_stages=optional(between(1, 500)))
        ),
        delegated_agents=optional(list_of(_OBSERVATION)),
        checkpoint=maybe(_CHECKPOINT),
    ),
    "bundle.status_changed": status_change(
        _STATUS,
        _STATUS,
        **_BUNDLE,
        changed_at=TIME,
        schema_version=maybe(INTEGER),
        bundle_claim_id=maybe(TEXT),
        release_claim=optional(FLAG),
        reason=maybe(TEXT),
    ),
    "bundle.agent_observed": record(**_BUNDLE, observation=_OBSERVATION, metadata_only=optional(FLAG)),
    "bundle.review_recorded": record(
        **_BUNDLE,
        **dict.fromkeys(("id", "angle", "reviewed_by"), NAME),
        decision=one_of("approve", "reject", "needs_changes"),
        review_round=ORDINAL,
        created_at=TIME,
        disposition_event_id=maybe(NAME),
        notes=maybe(TEXT),
    ),
    "bundle.plan_acknowledged": record(
        prd_id=NAME, acknowledged_by=NAME, breaches=list_of(TEXT, filled=True), created_at=TIME
    ),
    "bundle.checkpoint_recorded": record(**_BUNDLE, checkpoint=_CHECKPOINT),
    "bundle.superseded": record(**_BUNDLE, replacement_bundle_id=NAME, superseded_by_actor=NAME, superseded_at=TIME),
    "bundle.claimed": record(
        checkout_agrees,
        **_BUNDLE,
        **_LEASE,
        **dict.fromkeys(("branch", "worktree_path", "session_id"), maybe(TEXT)),
        id=NAME,
        claimed_by=NAME,
        created_at=TIME,
        member_claims=list_of(record(id=NAME, task_id=NAME), filled=True),
        expected_files=optional(TEXTS),
        git_metadata=maybe(CHECKOUT),
    ),
    "bundle.progress_noted": record(
        **_BUNDLE | _CLAIM, actor=NAME, phase=NAME, noted_at=TIME, detail=maybe(TEXT), member_task_ids=optional(TEXTS)
    ),
    "bundle.claim_renewed": record(**_CLAIM, **_LEASE, renewed_by=NAME),
    "bundle.claim_released": record(**_CLAIM, released_by=NAME, release_reason=maybe(TEXT), force=optional(FLAG)),
    "bundle.claim_stale": record(**_CLAIM, actor=NAME, detected_at=TIME),
}
