"""The payloads that define a project: its PRDs, features and tasks."""

import hashlib

from anvil_merge.anvil.shapes import (
    ANYTHING,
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
    between,
    chosen_by,
    lacking,
    list_of,
    maybe,
    nullable,
    one_of,
    optional,
    partly_lacking,
    record,
    status_change,
)
from anvil_merge.log.event import ANVIL_MARK, Payload
from anvil_merge.state.fields import BATCH, DEFAULT_PRD

_SOURCE_KEYS = ("source_text", "source_sha256", "source_size_bytes", "source_encoding", "source_revision")
_DIGESTS = {"source_sha256": maybe(DIGEST), "material_sha256": maybe(DIGEST)}
_CITATION = {"revision": maybe(ORDINAL), "content_event_id": maybe(TEXT), **_DIGESTS}
_PARENT = {f"parent_{key}": shape for key, shape in _CITATION.items()}
_LIFECYCLE = {f"expected_lifecycle_{key}": shape for key, shape in _CITATION.items()}
_BINDING_KEYS = ("expected_revision", "expected_status", "source_sha256", "material_sha256", "content_event_id")


def _source_is_bound(content: Payload) -> str:
    if content.get("provenance_state") != "available":
        has_source = content.get("content_available") or any(content.get(key) is not None for key in _SOURCE_KEYS)
        return "has a source, and says that none is available" if has_source else ""
    if lack := lacking(content, _SOURCE_KEYS):
        return lack
    source = content["source_text"].encode()
    stated = [content.get(key) for key in ("source_sha256", "source_size_bytes", "source_revision")]
    if stated != [hashlib.sha256(source).hexdigest(), len(source), content.get("revision", 1)]:
        return "has a digest, size or revision that is not its source's"
    if not content.get("content_available"):
        return "has a source, and says that none is available"
    if content.get("material_sha256") and content.get("title", "") not in content["source_text"]:
        return "has a title that is not its source's"
    if not content.get("lineage_version"):
        return ""
    return lacking(content, [*_PARENT, "material_sha256"]) or partly_lacking(content, list(_LIFECYCLE))


def _judgement_is_bound(judgement: Payload) -> str:
    keys = (*_BINDING_KEYS, "review_event_id") if "approver" in judgement else _BINDING_KEYS
    return lacking(judgement, keys) if judgement.get("binding_version") else ""


def _batch_names_its_prd(batch: Payload) -> str:
    contents = [one for one in batch["operations"] if one["action"] in ("prd.parsed", "prd.revised")]
    if not contents:
        return lacking(batch, ("expected_prd_revision",))
    owners = [content["payload_json"].get("prd_id", DEFAULT_PRD) for content in contents]
    expects_another = batch["expected_prd_revision"] or batch["expected_prd_source_sha256"]
    return "is for more than one text of a PRD" if expects_another or owners != [batch["prd_id"]] else ""


TASK_STATUS = one_of(
    *("proposed", "drafted", "reviewed", "ready", "claimed", "in_progress"),
    *("blocked", "needs_review", "accepted", "done", "rejected"),
)
_REQUIREMENTS = list_of(
    record(
        id=TEXT,
        prd_section=TEXT,
        text=TEXT,
        prd_id=optional(TEXT),
        source_paragraph=maybe(TEXT),
        derived=optional(FLAG),
        revision_introduced=optional(ORDINAL),
        revision_superseded=maybe(INTEGER),
    )
)
_PRD = {"project_id": TEXT, "prd_id": optional(TEXT)}
_CONTENT = {
    **_PRD,
    **_DIGESTS,
    **dict.fromkeys(("title", "summary"), optional(TEXT)),
    **dict.fromkeys(("source_text", "target_version", "target_tag"), maybe(TEXT)),
    **dict.fromkeys(("is_default", "content_available"), optional(FLAG)),
    **dict.fromkeys(("goals", "non_goals", "acceptance_criteria", "risks", "open_questions"), optional(TEXTS)),
    "status": optional(TEXT),
    "assumptions": optional(list_of(record(id=TEXT, statement=TEXT, rationale=TEXT, requirement_ids=optional(TEXTS)))),
    "profile_bindings": maybe(OBJECT),
    "provenance_state": optional(one_of("available", "legacy_unbound")),
    "source_encoding": maybe(one_of("utf-8")),
    "source_revision": maybe(ORDINAL),
    "source_size_bytes": maybe(COUNT),
}
_JUDGEMENT = {
    **_PRD,
    **_DIGESTS,
    "binding_version": maybe(one_of(1)),
    "content_event_id": maybe(TEXT),
    "expected_revision": maybe(ORDINAL),
}
_SCORES = record(
    **dict.fromkeys(("complexity", "parallelizability", "context_load"), maybe(between(1, 5))),
    **dict.fromkeys(("blast_radius", "review_risk", "agent_suitability"), maybe(between(1, 5))),
    **dict.fromkeys(("blast_radius_confirmed", "review_risk_confirmed"), optional(FLAG)),
    explanation=maybe(TEXT),
)
_REQUIRED_PROOF = record(
    **dict.fromkeys(("command", "link_contains", "claim"), maybe(TEXT)),
    kind=one_of("command", "diff", "link", "assertion"),
    label=TEXT,
    passing_exit_codes=optional(list_of(INTEGER)),
)
_VERIFICATION = record(
    **dict.fromkeys(("commands", "manual_steps", "required_evidence"), optional(TEXTS)),
    **dict.fromkeys(("profile", "profile_binding"), maybe(OBJECT)),
    required_proofs=optional(list_of(_REQUIRED_PROOF)),
    artifact_assertions=optional(list_of(OBJECT)),
)
_ASSERTED = one_of("measurement", "data_integrity", "behavioral_validation", "review_verdict", "generic")
_TASK = dict(
    **dict.fromkeys(("id", "feature_id", "title"), TEXT),
    prd_id=optional(TEXT),
    **dict.fromkeys(("dependencies", "conflict_groups", "likely_files"), optional(TEXTS)),
    **dict.fromkeys(("acceptance_criteria", "implementation_notes"), optional(TEXTS)),
    status=optional(TASK_STATUS),
    priority=optional(one_of("critical", "high", "medium", "low")),
    task_type=optional(one_of("feature", "bugfix", "refactor", "modify")),
    scores=maybe(_SCORES),
    verification=maybe(_VERIFICATION),
    claims=maybe(list_of(record(id=TEXT, subject=optional(TEXT), kind=optional(_ASSERTED)))),
)
_SUBTASK = record(**_TASK, description=TEXT, parent_task_id=optional(ANYTHING), created_at=TIME, updated_at=TIME)

_OPERATIONS = {
    "prd.parsed": record(
        _source_is_bound, **_CONTENT, expected_absent=maybe(one_of(True)), requirements=optional(_REQUIREMENTS)
    ),
    "prd.revised": record(
        _source_is_bound,
        **_CONTENT,
        **{f"requirements_{how}": optional(_REQUIREMENTS) for how in ("added", "superseded", "unchanged")},
        **_PARENT,
        **_LIFECYCLE,
        revision=ORDINAL,
        expected_status=maybe(one_of("draft", "reviewed", "approved")),
        lineage_version=maybe(one_of(1)),
    ),
    "prd.reviewed": record(
        _judgement_is_bound, **_JUDGEMENT, reviewer=TEXT, notes=maybe(TEXT), expected_status=maybe(one_of("draft"))
    ),
    "prd.approved": record(
        _judgement_is_bound,
        **_JUDGEMENT,
        approver=TEXT,
        review_event_id=maybe(TEXT),
        expected_status=maybe(one_of("reviewed")),
    ),
    "feature.created": record(
        id=TEXT,
        title=TEXT,
        prd_id=optional(TEXT),
        description=optional(TEXT),
        status=optional(one_of("proposed", "ready", "in_progress", "done")),
        requirements=optional(TEXTS),
        tasks=optional(TEXTS),
    ),
    "feature.deleted": record(feature_id=TEXT, force=optional(FLAG), reason=optional(TEXT)),
    "task.created": record(
        **_TASK,
        description=optional(TEXT),
        parent_task_id=maybe(TEXT),
        created_at=TIME_AS_TEXT,
        updated_at=TIME_AS_TEXT,
    ),
    "task.deleted": record(task_id=TEXT, force=optional(FLAG), reason=optional(TEXT)),
    "task.scored": record(task_id=TEXT, scores=_SCORES, explanation=maybe(TEXT)),
    "task.status_changed": status_change(TEXT, TASK_STATUS, task_id=TEXT, reason=maybe(TEXT)),
    "conflict_group.upserted": record(id=TEXT, name=TEXT, task_ids=optional(TEXTS), reason=optional(TEXT)),
}
_OPERATION = chosen_by(
    "action",
    {
        action: record(action=ANYTHING, target_kind=NAME, target_id=NAME, payload_json=payload)
        for action, payload in _OPERATIONS.items()
    },
)
_DEPENDENCY_EDIT = record(task_id=NAME, feature_id=NAME, expected_dependencies=TEXTS, dependencies=TEXTS)

PAYLOADS = _OPERATIONS | {
    "project.created": record(id=TEXT, name=TEXT, description=TEXT, created_at=TIME_AS_TEXT, updated_at=TIME_AS_TEXT),
    ANVIL_MARK: record(),
    "prd.decision_resolved": record(
        **_PRD,
        **dict.fromkeys(("decision_id", "decision_kind", "prd_ref", "resolution", "resolved_by"), TEXT),
        **dict.fromkeys(("section", "before", "after"), optional(TEXT)),
    ),
    BATCH: record(
        _batch_names_its_prd,
        schema_version=one_of(1),
        prd_id=NAME,
        expected_prd_revision=nullable(ORDINAL),
        expected_prd_source_sha256=nullable(DIGEST),
        operations=list_of(_OPERATION, filled=True),
    ),
    "task.dependencies_batch_edited": record(
        schema_version=one_of(1), prd_id=NAME, edits=list_of(_DEPENDENCY_EDIT, filled=True)
    ),
    "task.expanded": record(parent_task_id=TEXT, subtasks=list_of(_SUBTASK)),
}
