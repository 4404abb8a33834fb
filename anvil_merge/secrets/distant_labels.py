"""Reading a label that stands apart from its value: in a sentence, a command, or the header of a table.

A name beside a value vouches for it. A label further off may be about something else, so more is asked of the value.
"""

import re
from collections.abc import Sequence

from anvil_merge.secrets import name_roles, value_checks
from anvil_merge.secrets.name_roles import NameRole, wordset
from anvil_merge.secrets.randomness import looks_random, roughness
from anvil_merge.secrets.value_checks import Style

KIND = "labelled-secret"

# A word that could be a generated value or a chosen password: it has a digit, or capitals where no word starts.
MIXED = r"(?:\d|(?-i:[a-z][A-Z]{2}))"
CANDIDATE = rf"(?=[^\s]{{0,64}}?{MIXED})[\w+/$][\w+/=.~!@#$%^&*|:?-]{{6,}}[\w+/=!#*$%]"

# In "the token's commit is X", X is not the token.
OTHER_THINGS = wordset(
    "id ids uid uuid guid sid kid jti name names arn url uri path file hash hashed digest sha checksum fingerprint "
    "thumbprint signature sig version revision rev commit commits branch tag etag nonce prefix accessor serial "
    "request trace correlation job run build deployment container image cert certificate crt public pub pubkey "
    "publishable encrypted ciphertext username user email host integrity cursor address refs"
)
# These name a secret in code, but in prose they are ordinary words.
_EVERYDAY = wordset("pass auth authorization bearer pat salt pepper tokens keys secrets pwd")
_DIGEST_HEADER = r"(?i)\b(?:name|key|secret)[\s|│]{1,80}+(?:digest|sha-?256|hash|checksum|fingerprint)\b"
_UUID = r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
# Commit ids, digests, UUIDs, ULIDs, and the ids of API objects, such as req_... and dpl_...
_ID = (
    rf"{_UUID}|[0-9a-f]{{7,16}}|[0-9a-f]{{40}}|[0-9a-f]{{64}}|(?-i:0[0-9A-Z]{{25}}|[a-z]{{1,8}}[_-][A-Za-z0-9]{{8,32}})"
)


def words_of(text: str) -> list[str]:
    return re.findall(r"[A-Za-z][\w-]*", text)


def role_at(words: Sequence[str], index: int) -> NameRole | None:
    """Return the role of a word among its neighbours: "API key" has one, and "page token" and "token id" have none."""
    word = words[index]
    lower = word.lower()
    if not name_roles.has_keyword(lower) or lower in _EVERYDAY:
        return None
    if index + 1 < len(words) and is_other_thing(words[index + 1]):
        return None
    if index and word.isalpha() and (word.islower() or word.istitle() or words[index - 1].isupper()):
        return name_roles.role(f"{words[index - 1]} {word}".lower())
    return name_roles.role(word)


def last_label(words: Sequence[str]) -> tuple[int, NameRole] | None:
    """Return the position and the role of the last word that names a secret."""
    for index in reversed(range(len(words))):
        if role := role_at(words, index):
            return index, role
    return None


def role_of_heading(text: str) -> NameRole | None:
    """Return the role of a short label such as `Client secret` or `DB_PASSWORD`."""
    if (
        len(text) > 200
        or not name_roles.has_keyword(text.lower())
        or not re.fullmatch(r"[\w./-]{2,80}(?: [\w()-]{1,30}){0,3}", text)
    ):
        return None
    return name_roles.role(re.sub(r" \(.*", "", text).lower() if " " in text else text)


def is_other_thing(name: str) -> bool:
    """Tell whether a name says that its value is an id, a digest or something else that is safe to show."""
    parts = [part.lower() for part in name_roles.words(name)]
    return bool(parts) and (parts[-1] in OTHER_THINGS or name_roles.is_public(parts))


def is_in_digest_column(text: str, start: int) -> bool:
    """Tell whether a value is hexadecimal and in a table of digests, such as `fly secrets list` prints."""
    if not re.compile(r"[0-9a-f]{12,64}\b(?!-)").match(text, start):
        return False
    table = text[max(0, start - 4000) : start].rpartition("\n\n")[2]
    return re.search(_DIGEST_HEADER, table) is not None


def is_id(value: str) -> bool:
    """Tell whether a value has a shape that ids have more often than secrets do."""
    return re.fullmatch(_ID, value) is not None


def is_generated(value: str, role: NameRole) -> bool:
    """Tell whether a value is random throughout, and not a path, a file name or a resource with a random suffix."""
    if len(value) < (10 if role.is_chosen else 16) or not looks_random(value):
        return False
    if re.fullmatch("(?:0x)?(?:[0-9A-F]{16}|[0-9A-F]{40})", value):  # the id of an OpenPGP key
        return False
    longest = max(re.split(r"[-_/.:]", value), key=len)
    is_hex = re.fullmatch(f"{_UUID}|[0-9a-f]+", value)
    if not is_hex and (len(longest) < 8 or roughness(value)[1] < 0.45 or re.search(r"\.[a-z]{2,4}$", value)):
        return False
    return value_checks.fits(role, value, Style.LITERAL)


def is_value_of(role: NameRole, value: str) -> bool:
    """Tell whether a value is a secret, where the label can hardly be about anything else."""
    if is_generated(value, role):
        return True
    # A plain word is more likely a status or a name than a password.
    is_unusual = re.search(r"\d|[!@#$%^&*]", value) and re.search("[A-Za-z]{2}", value) and len(value) >= 8
    is_name = re.fullmatch(r"[a-z0-9]+(?:[-_./:][a-z0-9]+)+|[0-9a-f]{7,12}", value)
    style = Style.BARE if role.is_chosen else Style.LITERAL
    return bool(is_unusual) and not is_name and value_checks.fits(role, value, style)
