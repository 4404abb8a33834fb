"""The payloads of work on one task: its claim, progress, submission and review."""

from anvil_merge.anvil.shapes import (
    ANYTHING,
    COMMIT,
    COUNT,
    DIGEST,
    FLAG,
    INTEGER,
    NAME,
    OBJECT,
    ORDINAL,
    TEXT,
    TEXTS,
    TIME,
    TIME_AS_TEXT,
    chosen_by,
    lacking,
    list_of,
    maybe,
    one_of,
    optional,
    partly_lacking,
    record,
)
from anvil_merge.log.event import Payload


def checkout_agrees(claim: Payload) -> str:
    checkout = claim.get("git_metadata") or claim
    differing = (key for key in ("branch", "worktree_path") if claim.get(key) != checkout.get(key))
    return next((f"has another {key} than its git_metadata" for key in differing), "")


def _attestation_is_whole(renewal: Payload) -> str:
    return partly_lacking(renewal, ("attestation_digest", "attestation_generation", "attestation_trust_mode"))


def _progress_is_named(progress: Payload) -> str:
    return lacking(
        progress, ("commit_sha", "changed_paths") if progress["kind"] == "commit" else ("path", "file_sha256")
    )


def _run_is_attributed(proof: Payload) -> str:
    return partly_lacking(proof, ("attribution", "semantic_digest"))


def _review_fits_decision(review: Payload) -> str:
    needed, barred = "review_attempt_id", "rejection"
    if review["decision"] == "rejected":
        needed, barred = barred, needed
    if review.get(barred) is not None:
        return f"has {barred}, which does not go with its decision"
    return partly_lacking(review, ("schema_version", needed))


CHECKOUT = record(
    **dict.fromkeys(("canonical_root", "selected_default_base_ref", "claim_start_ref", "branch", "target_path"), NAME),
    **dict.fromkeys(("selected_default_base_sha", "claim_start_sha"), COMMIT),
    schema_version=optional(one_of(1)),
    mode=one_of("isolated", "shared"),
    worktree_path=maybe(NAME),
)
_TRUST = one_of("claim_owner_self_attested", "configured_issuer_verified")
_BASIS = {"prd_id": NAME, "prd_revision": ORDINAL, "task_revision": NAME}
_START = {"repository_id": NAME, "claim_start_sha": COMMIT}
_CLAIM = {"claim_id": NAME, "claimed_by": NAME, "task_id": NAME, "generation": ORDINAL, **_BASIS}
_ISSUER = {"issuer_id": maybe(TEXT), "issuer": maybe(OBJECT), "trust_mode": _TRUST}
_ATTRIBUTION = record(
    **_CLAIM,
    project_id=NAME,
    schema_version=optional(one_of(1)),
    repository_id=maybe(DIGEST),
    claim_start_sha=maybe(COMMIT),
)
_CORE = {**_CLAIM, **_START, "project_id": NAME, "schema_version": one_of(1)}
_RUN = {"kind": ANYTHING, "command": TEXT, "exit_code": INTEGER, "output_sha256": DIGEST, "captured_at": TIME}
_IMPORTED_RUN = record(
    **_CORE,
    **dict.fromkeys(("cwd_relative", "command_base64", "output_base64"), TEXT),
    **dict.fromkeys(("cwd_identity", "output_sha256"), DIGEST),
    **dict.fromkeys(("started_at", "ended_at"), TIME_AS_TEXT),
    exit_code=INTEGER,
)
_PROOF = chosen_by(
    "kind",
    {
        "command": record(_run_is_attributed, **_RUN, attribution=maybe(_ATTRIBUTION), semantic_digest=maybe(DIGEST)),
        "claim_command": record(**_RUN, **_ISSUER, evidence_core=_IMPORTED_RUN, semantic_digest=DIGEST),
        "diff": record(
            kind=ANYTHING,
            diff_sha256=DIGEST,
            files_changed=optional(TEXTS),
            insertions=optional(COUNT),
            deletions=optional(COUNT),
        ),
        "link": record(kind=ANYTHING, url=TEXT, label=maybe(TEXT)),
        "assertion": record(kind=ANYTHING, statement=TEXT, attested_by=TEXT),
    },
)
_PROGRESS = {
    **_CORE,
    "kind": one_of("commit", "file"),
    "commit_sha": COMMIT,
    "path": NAME,
    "file_sha256": DIGEST,
    "prior_sha256": maybe(DIGEST),
}
_REJECTION = record(
    category=one_of("quality", "evidence_resubmission", "process"),
    reason_code=one_of(
        *("unspecified_quality", "quality_findings", "evidence_incomplete"),
        *("claim_stale", "claim_force_released", "bundle_review_required"),
    ),
    schema_version=optional(one_of(1)),
    claim_id=NAME,
    review_attempt_id=NAME,
    supporting_evidence_digest=DIGEST,
    counts_toward_accept_rate=FLAG,
    quality_findings=optional(list_of(OBJECT)),
    matched_process_predicate=maybe(one_of("claim_status_stale", "claim_status_force_released", "bundle_member_claim")),
)

PAYLOADS = {
    "claim.created": record(
        checkout_agrees,
        **dict.fromkeys(("id", "task_id", "claimed_by"), TEXT),
        **dict.fromkeys(("created_at", "lease_expires_at", "last_heartbeat_at"), TIME_AS_TEXT),
        **dict.fromkeys(("branch", "worktree_path", "session_id", "actor_input"), maybe(TEXT)),
        **dict.fromkeys(("bundle_claim_id", "release_reason"), maybe(TEXT)),
        claim_type=one_of("task", "feature", "file_scope", "exploratory"),
        status=one_of("active", "released", "stale", "force_released"),
        released_at=maybe(TEXT),
        expected_files=optional(TEXTS),
        force=optional(FLAG),
        generation=maybe(ORDINAL),
        git_metadata=maybe(CHECKOUT),
        root_set=maybe(OBJECT),
        attestation_context=maybe(
            record(
                **_BASIS, **_START, expected_paths=optional(list_of(record(path=NAME, baseline_sha256=maybe(DIGEST))))
            )
        ),
    ),
    "claim.released": record(
        claim_id=TEXT, released_by=TEXT, release_reason=maybe(TEXT), released_at=maybe(TEXT), force=optional(FLAG)
    ),
    "claim.renewed": record(
        _attestation_is_whole,
        claim_id=TEXT,
        lease_expires_at=TIME_AS_TEXT,
        last_heartbeat_at=TIME_AS_TEXT,
        renewed_by=maybe(TEXT),
        attestation_digest=maybe(DIGEST),
        attestation_generation=maybe(ORDINAL),
        attestation_trust_mode=maybe(_TRUST),
    ),
    "claim.stale": record(
        **dict.fromkeys(("claim_id", "detected_at", "reason"), TEXT),
        **dict.fromkeys(("task_id", "expired_at", "actor"), maybe(TEXT)),
    ),
    "evidence.submitted": record(
        **dict.fromkeys(("task_id", "claim_id", "submitted_by", "evidence_id"), TEXT),
        **dict.fromkeys(("commands_run", "files_changed", "screenshots"), optional(TEXTS)),
        **dict.fromkeys(("output_excerpt", "pr_url", "commit_sha", "known_limitations"), maybe(TEXT)),
        category=maybe(one_of("completion", "diagnostic", "blocked", "advisory", "promotion_quality")),
        proofs=optional(list_of(_PROOF)),
        root_set_evidence=maybe(OBJECT),
    ),
    "task.applied": record(
        _review_fits_decision,
        task_id=TEXT,
        reviewer=TEXT,
        decision=one_of("accepted", "rejected"),
        notes=maybe(TEXT),
        schema_version=maybe(one_of(1)),
        review_attempt_id=maybe(TEXT),
        rejection=maybe(_REJECTION),
        invalidation=maybe(OBJECT),  # a workspace never gets this part
    ),
    "file_changed": record(
        **dict.fromkeys(("file", "tool", "actor", "changed_at", "entity_type", "entity_id", "source"), maybe(TEXT))
    ),
    "progress.noted": record(
        **dict.fromkeys(("task_id", "actor", "notes", "noted_at"), TEXT),
        **dict.fromkeys(("phase", "detail"), maybe(TEXT)),
        timing=maybe(OBJECT),
    ),
    "progress.attested": record(
        _progress_is_named,
        **_CLAIM,
        **_START,
        **_ISSUER,
        **dict.fromkeys(("attested_at", "recorded_at"), TIME_AS_TEXT),
        kind=one_of("commit", "file"),
        semantic_digest=DIGEST,
        envelope_id=maybe(TEXT),
        commit_sha=maybe(COMMIT),
        changed_paths=optional(TEXTS),
        path=maybe(NAME),
        file_sha256=maybe(DIGEST),
        evidence_core=record(**_PROGRESS),
        signed_payload=record(**_PROGRESS, issued_at=TIME_AS_TEXT),
    ),
}
