"""Proofs that one workspace can check and another cannot.

anvil checks every proof again when it replays, and will not open a log with one that fails. So a workspace gets such
a proof without the part that it cannot check. The shared log keeps it whole.
"""

import hashlib
import os
from contextlib import suppress

from anvil_merge import system
from anvil_merge.log.event import Payload
from anvil_merge.state.fields import loose, nested, objects

ACTIONS = ("evidence.submitted", "progress.attested")
ADAPTED_KEYS = ("trust_mode", "issuer", "issuer_id", "attribution")


def trusted_issuers() -> set[str]:
    """Read anvil's trust list, whose lines start with a public key or its fingerprint."""
    path = os.path.expanduser(os.environ.get("ANVIL_TRUST_LIST") or "~/.anvil/trust.txt")
    return {words[0] for line in system.contents(path).decode(errors="replace").splitlines() if (words := line.split())}


def without_untrusted_signatures(payload: Payload, trusted: set[str]) -> None:
    """Take the signature off each proof whose issuer this machine does not trust.

    Here such a proof is only the word of the claim's owner.
    """
    for proof in [payload, *objects(payload, "proofs")]:
        key = loose(nested(proof, "issuer"), "public_key")
        if key and trusted.isdisjoint([key, _fingerprint(key)]):
            proof.update(trust_mode="claim_owner_self_attested", issuer=None, issuer_id=None)


def without_attribution(payload: Payload) -> None:
    """Take the attribution and its digest off each proof.

    A bundle member's proof binds a digest of its whole task, which differs where the task was redacted.
    """
    for proof in objects(payload, "proofs"):
        if proof.pop("attribution", None):
            proof.pop("semantic_digest", None)


def _fingerprint(key: str) -> str:
    with suppress(ValueError):
        return hashlib.sha256(bytes.fromhex(key)).hexdigest()[:16]
    return key
