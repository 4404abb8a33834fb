"""What a variable, key, flag or header name says about its value."""

from __future__ import annotations

import re
from functools import lru_cache

# Roles, from the one that asks least of a value to the one that asks most.
PASSPHRASE, PASSWORD, SECRET, TOKEN, ENV_KEY, MAYBE = "passphrase", "password", "secret", "token", "env-key", "maybe"
# A token, unless the value is the id of an OpenPGP key.
KEY_OR_ID = "key-or-id"
KINDS = {
    PASSPHRASE: "password", PASSWORD: "password", SECRET: "secret", TOKEN: "token", ENV_KEY: "token", MAYBE: "token",
    KEY_OR_ID: "token",
}  # fmt: skip


def wordset(text: str) -> frozenset[str]:
    return frozenset(text.split())


words = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])").findall

_PASSWORD_ENDINGS = (
    "password", "passwords", "passwd", "passcode", "passwort", "requirepass", "masterauth", "storepass", "keypass",
    "sshpass", "dbpass", "bindpw", "rootpw",
)  # fmt: skip
_SECRET_WORDS = wordset("pass pw pwd psk pepper secrets credential credentials creds")
_SERVICES = wordset("db database mysql pg postgres redis smtp mail email ftp ssh ldap admin root user proxy become")
# As in FORGOT_PASSWORD, which names a route or a message.
_ACTIONS = wordset("forgot reset change invalid wrong bad weak missing show hide enter")
_TOKEN_WORDS = wordset("auth authorization bearer pat tokens apikeys")
_KEY_QUALIFIERS = wordset(
    "api access secret private priv signing encryption encrypt decryption crypto master license licence auth account "
    "app application client subscription shared preshared session hmac jwt aes admin service role deploy write "
    "webhook consumer developer sas ingest integration unseal recovery server functions storage sdk root cookie "
    "openai anthropic gemini claude azure aws google maps stripe mailgun sendgrid algolia datadog pagerduty weather"
)
# Words after the telling one that leave its meaning alone.
_SUFFIXES = wordset(
    "value val str string text plain plaintext raw base b hex data encoded prod production dev development stage "
    "staging test live old new current previous primary secondary backup v confirm confirmation"
)
# Words after the telling one that make the value a fact about a secret.
_FACTS = wordset(
    "id ids name names file files filename path dir url uri endpoint arn ref reference hash hashed digest sha md "
    "checksum fingerprint thumbprint version type kind prefix suffix hint ttl expiry expires expiration at count "
    "length size limit policy pattern regex format field header label env var sid jti uuid guid address accessor "
    "nonce signature sig etag commit revision rev encrypted ciphertext alphabet chars charset identifier key "
    "py js ts tsx go rs rb java md txt json yaml yml toml lock sh c h"
)
# Words before "token", "key" or "secret" that make the value a handle or a public value.
_PUBLIC = wordset(
    "public pub publishable site page next prev continuation pagination cursor sync resume idempotency idempotent "
    "cache cached dedup dedupe deduplication lock fencing lease cancel cancellation csrf xsrf request trace "
    "correlation change hashed encrypted sealed existing verify verifying"
)
_DATA_KEYS = wordset(
    "primary foreign sort partition row range hash object s bucket blob file host ssh gpg pgp group index lookup map "
    "unique routing shard message project issue task event item record entity state restore artifact build kms "
    "socket websocket registry translation node query config result content"
)


def role(name: str) -> str:
    """Return the role of a value with this name, or "" if the name does not suggest a secret."""
    return "" if "REDACTED" in name else _role(name[-80:])


@lru_cache(maxsize=4096)
def _role(name: str) -> str:
    parts = [word.lower() for word in words(name)]
    if parts[-2:] == ["secret", "id"] and ("vault" in parts or "approle" in parts):
        return TOKEN
    while len(parts) > 1 and parts[-1] in _SUFFIXES:
        parts.pop()
    if not parts:
        return ""
    found = _ending(parts, name)
    is_git_setting = name == "signingkey" or name.lower().endswith("user.signingkey")
    if found == TOKEN and (is_git_setting or "gpg" in parts or "pgp" in parts) and parts[-1].endswith("key"):
        return KEY_OR_ID
    if found or parts[-1] in _FACTS:
        return found
    # As in API_KEY_BILLING.
    earlier = (_ending(parts[:end], name) for end in range(max(1, len(parts) - 2), len(parts)))
    if "auth" not in parts and "pass" not in parts and any(other in (PASSWORD, SECRET, TOKEN) for other in earlier):
        return ENV_KEY if name.isupper() else MAYBE
    return ""


def _ending(parts: list[str], name: str) -> str:
    last, before = parts[-1], parts[-2] if len(parts) > 1 else ""
    if before in ("hashed", "encrypted", "no") or "public" in parts[-3:]:
        return ""
    if last.endswith("passphrase"):
        return PASSPHRASE
    if last.endswith(_PASSWORD_ENDINGS) or (last in ("pw", "pwd") and before and name.isupper()):
        return SECRET if before in _ACTIONS else PASSWORD
    if last == "pass" and before in _SERVICES:
        return PASSWORD
    if before in _PUBLIC and not (before == "verify" and last == "token"):
        return ""
    if last.endswith("secret") or last in _SECRET_WORDS or (before == "secret" and last == "key"):
        return SECRET
    if last.endswith("token"):
        if name in ("ClientToken", "clientToken"):  # What AWS calls an idempotency key.
            return MAYBE
        return "" if last[:-5] in _PUBLIC or last.startswith(("csrf", "nextpage")) else TOKEN
    if last in _TOKEN_WORDS:
        return TOKEN if last != "tokens" or before in _KEY_QUALIFIERS else MAYBE
    if last == "salt":
        return ENV_KEY if name.isupper() else ""
    if last.endswith(("key", "keys")):
        qualifier = last.removesuffix("s")[:-3] or before
        if qualifier in _KEY_QUALIFIERS or qualifier.endswith(("api", "secret", "access")):
            return TOKEN
        if qualifier in _DATA_KEYS or qualifier in _PUBLIC or last == "keys":
            return ""
        return ENV_KEY if name.isupper() and qualifier else MAYBE
    return ""
