"""What anvil demands of several fields of a payload together. Its models check this in code, so it is not generated.

A rule gets an object whose fields each have the right type. It returns what is wrong, or "".
"""

import base64
import hashlib
from collections.abc import Iterable, Sequence

from anvil_merge.anvil.digest_rebinding import proof_digest
from anvil_merge.anvil.json_shapes import Rule
from anvil_merge.log.event import Payload
from anvil_merge.log.ids import digest
from anvil_merge.state.fields import BATCH, DEFAULT_PRD

_SOURCE_KEYS = ("source_text", "source_sha256", "source_size_bytes", "source_encoding", "source_revision")
_CITATION_KEYS = ("revision", "content_event_id", "source_sha256", "material_sha256")
_PARENT_KEYS = tuple(f"parent_{key}" for key in _CITATION_KEYS)
_LIFECYCLE_KEYS = tuple(f"expected_lifecycle_{key}" for key in _CITATION_KEYS)
_BINDING_KEYS = ("expected_revision", "expected_status", "source_sha256", "material_sha256", "content_event_id")
_ATTESTED_KEYS = (
    *("claim_id", "task_id", "claimed_by", "generation", "kind"),
    *("repository_id", "claim_start_sha", "prd_id", "prd_revision", "task_revision"),
)
_ATTRIBUTION_DEFAULTS = {"schema_version": 1, "repository_id": None, "claim_start_sha": None}
_FALSE_DIGEST = "does not fit its semantic_digest"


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
    if content.get("material_sha256") and not ((title := content.get("title")) and title in content["source_text"]):
        return "has a title that is not its source's"
    if content.get("expected_absent") is True and (lack := _lacking(content, ["material_sha256"])):
        return lack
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
    return _differing(claim, checkout, ("branch", "worktree_path"), "its git_metadata")


def _check_renewal(renewal: Payload) -> str:
    return _partly_lacking(renewal, ("attestation_digest", "attestation_generation", "attestation_trust_mode"))


def _differing(value: Payload, other: Payload, keys: Iterable[str], name: str) -> str:
    """Name the first of some keys that two objects do not agree on."""
    return next((f"has another {key} than {name}" for key in keys if value.get(key) != other.get(key)), "")


def _check_progress(progress: Payload) -> str:
    """Check an attestation against its digest, and against the two other copies of its fields."""
    is_commit, core = progress["kind"] == "commit", {"prior_sha256": None} | progress["evidence_core"]
    if lack := _lacking(progress, ("commit_sha", "changed_paths") if is_commit else ("path", "file_sha256")):
        return lack
    if progress["semantic_digest"] != digest("anvil.progress-attestation.v1", core):
        return _FALSE_DIGEST
    if is_commit and progress["changed_paths"] != [core["path"]]:
        return "has other changed_paths than its evidence_core"
    repeated = (*_ATTESTED_KEYS, *(["commit_sha"] if is_commit else ["path", "file_sha256"]))
    return (
        _differing(progress, core, repeated, "its evidence_core")
        or _differing(core, progress["signed_payload"], core, "its signed_payload")
        or _check_issuer(progress)
    )


def _check_issuer(proof: Payload) -> str:
    if proof["trust_mode"] == "claim_owner_self_attested":
        return "has an issuer, and says that it has none" if proof.get("issuer") or proof.get("issuer_id") else ""
    return _lacking(proof, ("issuer", "issuer_id"))


def _check_command_proof(proof: Payload) -> str:
    if (lack := _partly_lacking(proof, ("attribution", "semantic_digest"))) or not proof.get("attribution"):
        return lack
    captured_at = str(proof["captured_at"]).replace("+00:00", "Z")
    whole = proof | {"attribution": _ATTRIBUTION_DEFAULTS | proof["attribution"], "captured_at": captured_at}
    return "" if proof["semantic_digest"] == proof_digest(whole) else _FALSE_DIGEST


def _check_imported_proof(proof: Payload) -> str:
    core = proof["evidence_core"]
    if proof["semantic_digest"] != proof_digest(proof):
        return _FALSE_DIGEST
    if base64.b64encode(proof["command"].encode()).decode() != core["command_base64"]:
        return "has another command than its evidence_core"
    return _differing(proof, core, ("exit_code", "output_sha256"), "its evidence_core") or _check_issuer(proof)


def _check_submission(submission: Payload) -> str:
    """Check that each proof is for this submission's claim."""
    own = submission | {"claimed_by": submission["submitted_by"]}
    bindings = (proof.get("attribution") or proof.get("evidence_core") for proof in submission.get("proofs") or ())
    faults = (_differing(own, one, ("claim_id", "task_id", "claimed_by"), "a proof") for one in bindings if one)
    return next(filter(None, faults), "")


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
    "evidence.submitted": _check_submission,
    "CommandProof": _check_command_proof,
    "ClaimCommandProof": _check_imported_proof,
}
