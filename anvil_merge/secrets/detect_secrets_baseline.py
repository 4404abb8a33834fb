"""The values that `detect-secrets audit` has marked as not secret in a `.secrets.baseline`."""

import json
from functools import lru_cache

from detect_secrets.core import baseline
from detect_secrets.core.potential_secret import PotentialSecret
from detect_secrets.core.secrets_collection import SecretsCollection

from anvil_merge.errors import Refusal


def clears(data: bytes, kind: str, secret: str) -> bool:
    spellings = [secret]
    if kind == "jwt":  # detect-secrets records one without its signature
        spellings.append(secret[: secret.rfind(".") + 1])
    hashes = (PotentialSecret.hash_secret(text.encode(errors="replace").decode()) for text in spellings)
    return not _cleared(data).isdisjoint(hashes)


@lru_cache(maxsize=4)
def _cleared(data: bytes) -> frozenset[str]:
    try:
        # Not `baseline.load`, which would import the plugins and filters that the file names.
        entries = [entry for _, entry in SecretsCollection.load_from_baseline(baseline.upgrade(json.loads(data)))]
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise Refusal(".secrets.baseline is not a baseline of detect-secrets. Correct or remove it.") from None
    real = {entry.secret_hash for entry in entries if entry.is_secret}
    return frozenset(entry.secret_hash for entry in entries if entry.is_secret is False) - real
