"""What a variable, key, flag or header name says about its value."""

from __future__ import annotations

import re
from enum import Enum, auto
from functools import lru_cache

# One of these is in every name that has a role.
KEYWORDS = ("pass", "pw", "secret", "token", "key", "auth", "cred", "bearer", "psk", "pepper", "salt", "_pat")


class NameRole(Enum):
    """What a name says that its value is, from the role that asks least of the value to the one that asks most."""

    PASSPHRASE = auto()
    PASSWORD = auto()
    SECRET = auto()
    TOKEN = auto()
    KEY_OR_ID = auto()  # a token, unless the value is the id of an OpenPGP key
    ENV_KEY = auto()  # MAILGUN_KEY
    MAYBE = auto()  # a plain `key`

    @property
    def is_chosen(self) -> bool:
        """Tell whether a person may have made the value up, so that it need not look random."""
        return self in (NameRole.PASSPHRASE, NameRole.PASSWORD)

    @property
    def kind(self) -> str:
        if self.is_chosen:
            return "password"
        return "secret" if self is NameRole.SECRET else "token"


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


@lru_cache(maxsize=4096)
def has_keyword(lower: str) -> bool:
    return any(map(lower.__contains__, KEYWORDS))


def is_public(parts: list[str]) -> bool:
    """Tell whether the words of a name make it a handle or a public value, as in `next_page_token`."""
    return len(parts) > 1 and parts[-2] in _PUBLIC and parts[-1] in ("key", "token", "secret")


def role(name: str) -> NameRole | None:
    """Return the role of a value with this name, or None if the name does not suggest a secret."""
    return None if "REDACTED" in name else _role(name[-80:])


@lru_cache(maxsize=4096)
def _role(name: str) -> NameRole | None:
    parts = [word.lower() for word in words(name)]
    if parts[-2:] == ["secret", "id"] and ("vault" in parts or "approle" in parts):
        return NameRole.TOKEN
    while len(parts) > 1 and parts[-1] in _SUFFIXES:
        parts.pop()
    if not parts:
        return None
    found = _ending(parts, name)
    is_git_setting = name == "signingkey" or name.lower().endswith("user.signingkey")
    if found == NameRole.TOKEN and (is_git_setting or "gpg" in parts or "pgp" in parts) and parts[-1].endswith("key"):
        return NameRole.KEY_OR_ID
    if found or parts[-1] in _FACTS:
        return found
    # As in API_KEY_BILLING.
    earlier = (_ending(parts[:end], name) for end in range(max(1, len(parts) - 2), len(parts)))
    if (
        "auth" not in parts
        and "pass" not in parts
        and any(other in (NameRole.PASSWORD, NameRole.SECRET, NameRole.TOKEN) for other in earlier)
    ):
        return NameRole.ENV_KEY if name.isupper() else NameRole.MAYBE
    return None


def _ending(parts: list[str], name: str) -> NameRole | None:
    last, before = parts[-1], parts[-2] if len(parts) > 1 else ""
    if before in ("hashed", "encrypted", "no") or "public" in parts[-3:]:
        return None
    if last.endswith("passphrase"):
        return NameRole.PASSPHRASE
    if last.endswith(_PASSWORD_ENDINGS) or (last in ("pw", "pwd") and before and name.isupper()):
        return NameRole.SECRET if before in _ACTIONS else NameRole.PASSWORD
    if last == "pass" and before in _SERVICES:
        return NameRole.PASSWORD
    if before in _PUBLIC and not (before == "verify" and last == "token"):
        return None
    if last.endswith("secret") or last in _SECRET_WORDS or (before == "secret" and last == "key"):
        return NameRole.SECRET
    if last.endswith("token"):
        if name in ("ClientToken", "clientToken"):  # What AWS calls an idempotency key.
            return NameRole.MAYBE
        return None if last[:-5] in _PUBLIC or last.startswith(("csrf", "nextpage")) else NameRole.TOKEN
    if last in _TOKEN_WORDS:
        return NameRole.TOKEN if last != "tokens" or before in _KEY_QUALIFIERS else NameRole.MAYBE
    if last == "salt":
        return NameRole.ENV_KEY if name.isupper() else None
    if last.endswith(("key", "keys")):
        qualifier = last.removesuffix("s")[:-3] or before
        if qualifier in _KEY_QUALIFIERS or qualifier.endswith(("api", "secret", "access")):
            return NameRole.TOKEN
        if qualifier in _DATA_KEYS or qualifier in _PUBLIC or last == "keys":
            return None
        return NameRole.ENV_KEY if name.isupper() and qualifier else NameRole.MAYBE
    return None
