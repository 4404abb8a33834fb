"""Keeping anvil's digests true to text that a scrub has changed.

A digest is recomputed only where the same recipe reproduces the old one. Anything else is left alone, as bound.
"""

import base64
import hashlib
import re
from itertools import islice

from anvil_merge.log.event import Payload
from anvil_merge.log.ids import digest


class Bound(Exception):
    """The text cannot change without anvil refusing the log. The message says what binds it."""


def rebind(old: Payload, new: Payload, renames: dict[str, str]) -> None:
    """Mend the digests in an edited line, and note those that later lines may cite."""
    before, after = old.get("payload_json", {}), new.get("payload_json", {})
    if before == after:
        return
    try:
        for pair in zip(before.get("operations") or [], after.get("operations") or [], strict=True):
            rebind(*pair, renames)
        if before.get("source_sha256") and before.get("source_text") != after.get("source_text"):
            _rebind_prd(before, after, renames)
        if old.get("action") == "evidence.submitted":
            for pair in zip(before.get("proofs") or [], after.get("proofs") or [], strict=True):
                _rebind_proof(*pair)
            renames[evidence_digest(old)] = evidence_digest(new)
        if old.get("action") == "progress.attested":
            raise Bound("an attestation's digest")
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Bound("a digest of a form that we do not know") from None


def _rebind_prd(before: Payload, after: Payload, renames: dict[str, str]) -> None:
    old_title, new_title = before.get("title", ""), after.get("title", "")
    old_places = re.finditer(re.escape(old_title), before["source_text"])
    new_places = re.finditer(re.escape(new_title), after["source_text"])
    for old_place, new_place in islice(zip(old_places, new_places, strict=False), 50):
        old = prd_binding(before["source_text"], old_title, old_place.start())
        if all(before.get(key) in (value, None) for key, value in old.items()):
            new = prd_binding(after["source_text"], new_title, new_place.start())
            after.update({key: value for key, value in new.items() if before.get(key) is not None})
            renames.update({old[key]: new[key] for key in old if key.endswith("sha256")})
            return
    raise Bound("the digest of a PRD's source")


def _rebind_proof(before: Payload, after: Payload) -> None:
    if before == after or not before.get("semantic_digest"):
        return
    if before.get("issuer"):
        raise Bound("a signature")
    if before["semantic_digest"] != proof_digest(before):
        raise Bound("a proof's digest")
    if core := after.get("evidence_core"):
        if before["command"] != after["command"]:
            raise Bound("the task's list of required commands")
        output = base64.b64decode(core["output_base64"])
        after["output_sha256"] = core["output_sha256"] = hashlib.sha256(output).hexdigest()
    after["semantic_digest"] = proof_digest(after)


def proof_digest(proof: Payload) -> str:
    if core := proof.get("evidence_core"):
        return digest("anvil.command-proof.v1", {key: value for key, value in core.items() if key != "cwd_relative"})
    keys = ("attribution", "command", "exit_code", "output_sha256", "captured_at")
    return digest("anvil.hook-command-proof.v1", {"schema_version": 1} | {key: proof[key] for key in keys})


def evidence_digest(fields: Payload) -> str:
    """Return the digest by which a rejection cites a submission."""
    payload = fields["payload_json"]
    texts = ("task_id", "claim_id", "submitted_by", "output_excerpt", "pr_url", "commit_sha", "known_limitations")
    evidence = {key: payload.get(key) for key in texts}
    evidence |= {key: payload.get(key) or [] for key in ("commands_run", "files_changed", "screenshots", "proofs")}
    evidence |= {"id": payload.get("evidence_id"), "category": payload.get("category") or "completion"}
    return digest("anvil.task-review-evidence.v1", evidence | {"submitted_at": fields["timestamp"]})


def prd_binding(source: str, title: str, title_at: int) -> Payload:
    """Return the payload fields that bind a source. The material digest leaves the title out."""
    material = (
        f"anvil.prd-material-content.v1\0{source[:title_at]}<ANVIL-PRD-TITLE-V1>{source[title_at + len(title) :]}"
    )
    return {
        "source_sha256": hashlib.sha256(source.encode()).hexdigest(),
        "source_size_bytes": len(source.encode()),
        "material_sha256": hashlib.sha256(material.encode()).hexdigest(),
    }
