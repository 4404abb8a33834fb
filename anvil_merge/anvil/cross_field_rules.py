"""What anvil demands of several fields of a payload together. Its models check this in code, so it is not generated.

A rule gets an object whose fields each have the right type. It returns what is wrong, or "".
"""

import hashlib
from collections.abc import Iterable, Sequence

from anvil_merge.anvil.json_shapes import Rule
from anvil_merge.log.event import Payload
from anvil_merge.state.fields import BATCH, DEFAULT_PRD

_SOURCE_KEYS = ("source_text", "source_sha256", "source_size_bytes", "source_encoding", "source_revision")
_CITATION_KEYS = ("revision", "content_event_id", "source_sha256", "material_sha256")
_PARENT_KEYS = tuple(f"parent_{key}" for key in _CITATION_KEYS)
_LIFECYCLE_KEYS = tuple(f"expected_lifecycle_{key}" for key in _CITATION_KEYS)
_BINDING_KEYS = ("expected_revision", "expected_status", "source_sha256", "material_sha256", "content_event_id")


def _lacking(value: Payload, keys: Iterable[str]) -> str:
    """Name the first of some keys that is missing or null."""
    return next((f"lacks {key}" for key in keys if value.get(key) is None), "")


def _partly_lacking(value: Payload, keys: Sequence[str]) -> str:
    """Name the first missing one of some keys that go together or not at all."""
    return _lacking(value, keys) if any(value.get(key) is not None for key in keys) else ""


def _check_prd_source(content: Payload) -> str:
    """Check that a PRD's source text, its digests and its lineage agree."""
    if content.get("provenance_state") != "available":
        has_source = content.get("content_available") or any(content.get(key) is not None for key in _SOURCE_KEYS)
        return "has a source, and says that none is available" if has_source else ""
    if lack := _lacking(content, _SOURCE_KEYS):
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
    return _lacking(content, [*_PARENT_KEYS, "material_sha256"]) or _partly_lacking(content, _LIFECYCLE_KEYS)


def _check_prd_review(judgement: Payload) -> str:
    """Check that a bound review or approval says which content it judges."""
    keys = (*_BINDING_KEYS, "review_event_id") if "approver" in judgement else _BINDING_KEYS
    return _lacking(judgement, keys) if judgement.get("binding_version") else ""


def _check_batch(batch: Payload) -> str:
    """Check that a planning batch either brings one text of its PRD or expects a revision."""
    contents = [one for one in batch["operations"] if one["action"] in ("prd.parsed", "prd.revised")]
    if not contents:
        return _lacking(batch, ("expected_prd_revision",))
    owners = [content["payload_json"].get("prd_id", DEFAULT_PRD) for content in contents]
    expects_another = batch["expected_prd_revision"] or batch["expected_prd_source_sha256"]
    return "is for more than one text of a PRD" if expects_another or owners != [batch["prd_id"]] else ""


def _check_checkout(claim: Payload) -> str:
    checkout = claim.get("git_metadata") or claim
    differing = (key for key in ("branch", "worktree_path") if claim.get(key) != checkout.get(key))
    return next((f"has another {key} than its git_metadata" for key in differing), "")


def _check_renewal(renewal: Payload) -> str:
    return _partly_lacking(renewal, ("attestation_digest", "attestation_generation", "attestation_trust_mode"))


def _check_progress(progress: Payload) -> str:
    return _lacking(
        progress, ("commit_sha", "changed_paths") if progress["kind"] == "commit" else ("path", "file_sha256")
    )


def _check_command_proof(proof: Payload) -> str:
    return _partly_lacking(proof, ("attribution", "semantic_digest"))


def _check_task_review(review: Payload) -> str:
    needed, barred = "review_attempt_id", "rejection"
    if review["decision"] == "rejected":
        needed, barred = barred, needed
    if review.get(barred) is not None:
        return f"has {barred}, which does not go with its decision"
    return _partly_lacking(review, ("schema_version", needed))


def _check_tracker_link(link: Payload) -> str:
    return "" if link.get("entity_kind") == "prd" else _lacking(link, ["task_id"])


# By the name of a payload or a record in schemas.json.
RULES: dict[str, Rule] = {
    "prd.parsed": _check_prd_source,
    "prd.revised": _check_prd_source,
    "prd.reviewed": _check_prd_review,
    "prd.approved": _check_prd_review,
    BATCH: _check_batch,
    "claim.created": _check_checkout,
    "bundle.claimed": _check_checkout,
    "claim.renewed": _check_renewal,
    "progress.attested": _check_progress,
    "task.applied": _check_task_review,
    "sync_mapping.upserted": _check_tracker_link,
    "CommandProof": _check_command_proof,
}
