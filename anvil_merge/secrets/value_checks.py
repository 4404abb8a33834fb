"""Tell a secret value from a placeholder, a reference, code or prose."""

from __future__ import annotations

import re
from enum import Enum, auto

from anvil_merge.secrets.encodings import from_base64
from anvil_merge.secrets.name_roles import NameRole, words, wordset
from anvil_merge.secrets.randomness import is_filler, looks_random, roughness


class Style(Enum):
    """How a value is written."""

    QUOTED = auto()
    LITERAL = auto()  # where only a literal can stand, as in a URL
    BARE = auto()  # where code or prose can stand too
    SPOKEN = auto()  # in a sentence


# Patterns are left for `re` to compile on first use, as most runs need few of them.
_VARIABLE = r"""(?xa)
    \$(?:[A-Z_][A-Z0-9_]*|[a-z_][a-z_]*\d?|\d|(?:[a-z]+|[A-Z][a-z]+)(?:[A-Z][a-z]+)*|env:\w+)(?![\w!@\#%^&*$])
"""
_REFERENCE = r"""(?xa)
      ^(?:\$\{|\$\(|\{\{|\{%|<%|\#\{|%\(\w+\)|%[sdrvq]$|@\w+@$|__\w+__$|[:@*&][A-Za-z_]+$|![A-Za-z]+$)
    | ^%(?:[A-Z_][A-Z0-9_]+%|\w+%(?![^\\/:%._-]))
    | \$\{\w+\} | \{\{[ .\w]+\}\} | \{[a-z_][a-z_.]*(?:!r|\(\))?\} | \{\d?\} | [-_:/]\$[A-Z_]{3,}
    | ^<[^<>]+>$ | <[A-Za-z_ -]{3,}> | ^<[A-Za-z_-]+$ | ^<< | ^\[[^][]*\]$ | ^\{[^{}]*\}$ | ^\([A-Za-z ]+\)?$
    | ^[a-z][a-z0-9+]*:// | ^(?:arn|vault|env|file|ref|secret|secretref|ssm|kms|keyring|sha\d+|md5|SHA256|urn)[:+]
    | ^ENC[\[(] | ^\$(?:ANSIBLE_VAULT|2[abxy]\$|argon2|[156y]\$|apr1\$|scrypt|pbkdf2) | ^(?:pbkdf2|scrypt|SCRAM-)
    | ^\{[A-Za-z0-9]{3,8}\} | ^@Microsoft\. | ^sha\d+- | ^projects/ | ^alias/ | ^-----
    | ^(?:~|\.\.?)/ | ^[A-Za-z]:[\\/] | ^/(?:home|run|etc|var|tmp|usr|opt|Users|mnt|srv|root|app|dev|private)/
    | \.(?:pem|key|json|txt|ya?ml|toml|env|p12|pfx|jks|crt|pub|gpg|py|[jt]sx?|go|rs|rb|java|md|sh|html|png)(?::\d+)*$
    | \*{3} | \.{3} | […•●] | ^(?:pk_(?:live|test)_|pk\.eyJ|phc_|age1|ssh-|ecdsa-|sb_publishable_|AAAA[BC]3Nza)
    | ^0x[0-9a-fA-F]{40}$ | ^\d{4}-\d\d-\d\d | ^[~^=<>v]*\d+(?:\.\d+)+ | ^[\w.+-]+@[a-z0-9.-]+\.(?:com|org|net|io)$
    | ^\d{1,2}:\d+[.\d] | [+~](?:deb|dfsg|ubuntu|bpo|git)\d | \dubuntu\d | ^[A-Za-z@][A-Za-z_/@.-]*=*\d+\.\d+\.\d
    | ^(?:(?:data\.)?[a-z][a-z\d]+(?:_[a-z\d]+)+|module|local|var)\.[a-z][a-z\d_-]*(?:\[[^]]*\])?(?:\.[a-z][a-z\d_]*)+$
    | \[(?:a-[fz]|A-[FZ]|0-9) | \w\(\)$ | ^(?:\\x(?:[67][0-9a-f]|20)){4} | ^\*?[A-Z]+_[A-Z\d]+(?:_\w+)?\(
"""
_PLACEHOLDER = r"(?ia)example|placeholder|change[-_]?(?:me|this)|replace[-_]?(?:me|with)|redacted|x{6}|not.?a.?real"
_CODE = r"[(\[\]{!&*@-]*+([A-Za-z_$][\w$]*+(?:(?:\??\.|->|::)[A-Za-z_$][\w$]*+)*+)(!?[(\[<{]|[,;)\]}]|$)?"
# Technical terms with a digit, such as 32-byte, UTF-8 and argon2id.
_TERM = r"""(?xi)
    \d+-[a-z]+ | \d+[a-z]{1,5} | [a-z]+-\d{1,3}
  | (?:argon|pbkdf|sha|aes|base|oauth|utf|md|rfc|scram-sha)-?\d[\w-]{0,12} | [vt]\d+
"""
# The parts with digits in the names of algorithms and types, such as Ed25519PrivateKey and AES-256-GCM.
_TECHNICAL = r"""(?xi)
    (?:ed|x|cv|curve)(?:25519|448) | x\.?509 | (?:nist|sec|prime|brainpool)?p-?(?:256|384|521)(?:[rkv]1)? | prime256v1
  | (?:sha|sha3-|shake|aes|rsa|[hrep]s|a|blake2[bs]|camellia|dilithium|kyber|ml-?kem|ml-?dsa)
    [-_]?(?:128|192|224|256|384|512|768|[1-4]0\d\d)
  | sha-?[123] | md[45] | 3des | x?(?:chacha|salsa)20 | poly1305 | argon2 | pbkdf2 | blake[23] | pkcs[-#]?\d\d? | oauth2
  | base(?:32|58|64) | utf-?(?:8|16) | (?:int|float)(?:8|16|32|64) | (?:bytes|char)\(?\d{2,3}
  | krb5 | (?:\b|(?<=core|meta))v\d(?:(?:alpha|beta)\d)?
"""
_OPENPGP_ID = r"(?i)(?:0x)?(?:[0-9a-f]{16}|[0-9a-f]{40})!?"
_SYMBOLS = frozenset("!@#$%^&*+~")

# A value with one of these words is a placeholder.
_PLACEHOLDER_WORDS = wordset(
    "your yours dummy fake sample mock todo tbd fixme insert here xxx xxxx xxxxx hidden masked unset"
)
# A value that starts with one of these and goes on in words tells the reader what to put there.
_ORDERS = wordset(
    "generate generated run use set get ask paste put enter copy see replace fill add provide create obtain choose "
    "pick change supply specify define request contact fetch read load must please to from do leave make type "
    "at min minimum any some stored provided"
)
# A value made only of these words is a placeholder or a well-known default.
_GENERIC = wordset(
    "my the a some new old wrong bad invalid valid correct other test testing dev local demo default top super very "
    "strong secure insecure long random real actual user username name admin root guest db database pass password "
    "passwd pwd pw passphrase word secret key api token access auth client app value string str foo bar baz abc "
    "postgres postgresql mysql mariadb redis mongo rabbitmq minio minioadmin changeit mypassword mypass mysecret "
    "testpass testpassword testuser mysecretpassword supersecret topsecret secretpassword newpassword rootpassword "
    "passwort yourpassword userpass dbpass x oauth basic ci only not for s sha"
)
# Passwords that manuals use, and the starts of the specimen tokens in RFC 6749, 6750 and 7009, which libraries quote.
_SPECIMENS = wordset("hunter2 qwerty letmein opensesame swordfish secr3t s3cr3t p4ssw0rd anoncvs pserver:anoncvs")
_RFC_SPECIMENS = tuple(wordset("2YotnFZF tGzv3JOk mF_9.B5f gX1fBat3 czZCaGRS 7Fjfp0ZB 45ghiukl 8xLOxBtZ SlAV32hk"))
# Manuals quote JWTs that expired years ago. The date is fixed, so that every scan of a log gives the same result.
_START_OF_2022 = 1_640_995_200
_TOY_CLAIMS = r'\{"\w+": ?"(?:value|payload|bar|world|data)"\}'
_ACRONYMS = wordset(
    "id d i u ec ecdsa eddsa ecdh ecdhe dsa rsa aes sha hmac hkdf kdf gcm cbc ctr cfb ecb siv xts kw pss oaep mgf pem "
    "der jwk jwt jws ssh tls ssl pgp gpg pkcs api url std str vec crypto bcrypt scrypt scram"
)
_NAMING = wordset("secret secrets tls cert creds credentials key token prod production staging dev test app db v")
# Words of messages, labels and settings, which a chosen password seldom has.
_PROSE = wordset(
    "the a an is are was be been must should can cannot not no none null nil true false yes to of in on at for or and "
    "with from by if this that it as please enter required optional missing empty invalid incorrect expired reset "
    "password passwords passphrase passwd pass secret token key field prompt input string text type enabled disabled "
    "undefined unknown changed updated failed error confirm forgot name value env file stdin auth authentication "
    "credentials include omit always never hash hashed encrypted plain plaintext protected provided characters "
    "boolean number variable option argument parameter sensitive filtered removed unchanged generated"
)


def is_token(text: str) -> bool:
    """Tell whether text in a vendor's format is a real token, and not a placeholder or an identifier."""
    count, share = roughness(text)
    generated = (count >= 3 and share >= 0.2) or looks_random(text[-24:]) or text.startswith("AKIA")  # No word does.
    return generated and not is_filler(text[-48:]) and not _is_placeholder(text[:512])


def is_specimen_jwt(text: str) -> bool:
    if not text.startswith("eyJ") or text.count(".") != 2:
        return False
    claims = from_base64(text.split(".")[1].replace("-", "+").replace("_", "/")) or ""
    if expiry := re.search(r'"exp": ?(\d{10})\b', claims):
        return int(expiry[1]) < _START_OF_2022
    return ('"John Doe"' in claims and '"1234567890"' in claims) or re.fullmatch(_TOY_CLAIMS, claims) is not None


def fits(role: NameRole, value: str, style: Style) -> bool:
    """Tell whether a value is a secret, given the role of its name and how it is written."""
    if is_specimen_jwt(value):
        return False
    value = value[:512]
    if (
        style in (Style.BARE, Style.SPOKEN)
        and len(value) < 12
        and value.isalpha()
        and (value.islower() or value.istitle())
    ):
        return False
    if len(value) < 5 or not value.isprintable() or _is_reference(value) or _is_placeholder(value):
        return False
    if _is_instruction(value) or _is_technical(value):
        return False
    if role is NameRole.KEY_OR_ID:
        return not re.fullmatch(_OPENPGP_ID, value) and fits(NameRole.TOKEN, value, style)
    chosen = role.is_chosen
    if " " in value:
        return chosen and style is Style.QUOTED and _is_phrase(value, role)
    if value.isdigit():
        is_quantity = value.endswith("000") or len(value) < 6 or len(set(value)) <= 3
        return chosen and style is not Style.SPOKEN and not is_quantity and not is_filler(value)
    if style is Style.SPOKEN and re.match(r"[a-z_]{3,}=[^=]", value):
        return False
    if is_filler(value) or (style in (Style.BARE, Style.SPOKEN) and _is_code(value)):
        return False
    if not chosen and _is_resource(value):
        return False
    if looks_random(value) and (chosen or _is_long_enough(role, value, style)):
        return True
    if chosen and _is_scrambled(value):
        return True
    if role in (NameRole.TOKEN, NameRole.ENV_KEY, NameRole.MAYBE) or not value.isascii():
        return chosen and style in (Style.QUOTED, Style.LITERAL) and any(map(str.isdigit, value))
    return _is_chosen(value, style, chosen)


def _is_reference(value: str) -> bool:
    if value[0] == "$" and (variable := re.match(_VARIABLE, value)):
        # A generated password can start like a variable, but does not go on like a path or an expression.
        rest = value[variable.end() :]
        is_expression = variable[0].isupper() or rest.startswith(("/", ".", ":", "[", "->", " "))
        if is_expression or len(rest) < 16 or not looks_random(rest):
            return True
    return bool(re.search(_REFERENCE, value))


def _is_placeholder(value: str) -> bool:
    if re.search(_PLACEHOLDER, value) or value in _SPECIMENS or value.startswith(_RFC_SPECIMENS):
        return True
    # Random text spells a short word now and then, but not between separators.
    parts = re.split(r"[-_. /:]", value.lower()) if looks_random(value) else map(str.lower, words(value))
    return not _PLACEHOLDER_WORDS.isdisjoint(parts) and roughness(value)[0] < 20


def _is_instruction(value: str) -> bool:
    parts = re.split(r"[-_ ]+", value.lower().strip("<>[]()"))
    is_plain = all(re.fullmatch(r"[a-z]{1,14}|\d{1,4}|base64|1password|\d+[a-z]{1,5}", part) for part in parts)
    return len(parts) >= 3 and parts[0] in _ORDERS and is_plain


def _is_resource(value: str) -> bool:
    """Tell a name with a generated suffix, such as `db-password-x7k2p`."""
    name = re.fullmatch(r"((?:[a-z]{2,12}-){2,})[a-z0-9]{5,6}", value)
    return name is not None and not _NAMING.isdisjoint(name[1].split("-"))


def _is_technical(value: str) -> bool:
    """Tell whether a value names an algorithm or a type: without its terms, only plain words are left."""
    rest, terms = re.subn(_TECHNICAL, " ", value)
    if not terms or not re.fullmatch(r"[A-Za-z /_.:+<>()-]*", rest):
        return False
    plain = [word for word in words(rest) if word.lower() not in _ACRONYMS]
    return all(len(word) >= 3 and roughness(word)[0] <= len(word) // 4 for word in plain)


def _is_long_enough(role: NameRole, value: str, style: Style) -> bool:
    if role is NameRole.MAYBE:  # Cache keys and ids go by such names too.
        longest = max(re.split(r"[-:.]", value), key=len)
        mixed = not longest.islower() and not longest.isupper() and not re.fullmatch("[0-9a-fA-F]+", longest)
        return len(longest) >= 20 and mixed and roughness(value)[1] >= 0.5
    if role is NameRole.ENV_KEY or style is Style.SPOKEN:
        return len(value) >= 20
    return len(value) >= (8 if role is NameRole.SECRET else 12)


def _is_scrambled(value: str) -> bool:
    """Catch the generated passwords that happen to be pronounceable, by capitals where no word starts."""
    parts = words(value)
    if len(value) < 12 or len(parts) < 3:
        return False
    if not value.isalnum():  # Symbols part the neighbours by which randomness is measured.
        is_mixed = not value.islower() and not value.isupper() and not _SYMBOLS.isdisjoint(value)
        is_choppy = sum(len(part) < 3 for part in parts) >= 2
        return is_mixed and is_choppy and re.fullmatch(r"[\w!@#$%^&*+~=-]+", value) is not None
    known = (part.lower() in _GENERIC or part.lower() in _PROSE for part in parts if len(part) > 3)
    return not any(known) and (roughness(value)[0] >= 4 or any(len(part) < 3 or part.isupper() for part in parts))


def _is_code(value: str) -> bool:
    match = re.match(_CODE, value)
    if not match or match[2] is None:
        return False
    name = match[1]
    if match[2]:
        count, share = roughness(name)
        closed = value[-1] in ")]}>([{,;" or (match[2] in "([" and len(value) - match.end() < 4)
        return (share < 0.5 and (count < 5 or "_" in name or "." in name)) or (closed and (name.islower() or count < 5))
    return ("_" in name or "." in name or "::" in name or "->" in name) and roughness(name)[1] < 0.38


def _is_phrase(value: str, role: NameRole) -> bool:
    parts = value.split()
    if not _PROSE.isdisjoint(word.lower() for word in words(value)) and role is not NameRole.PASSPHRASE:
        return False
    if value.replace(" ", "").isalpha():
        return len(parts) >= 4 and value.islower() and len(_PROSE.intersection(parts)) <= 1
    plain = all(part.rstrip("!").replace("-", "").isalnum() or looks_random(part) for part in parts)
    return plain and any(map(str.isdigit, value)) and _PROSE.isdisjoint(part.lower() for part in parts)


def _is_chosen(value: str, style: Style, is_password: bool) -> bool:
    """Tell whether a value that is not random is one that a person chose as a password."""
    value = re.sub("%20|%2[Ff]", "/", value)  # how a URL spells a space or a slash
    parts = [word.lower() for word in words(value)]
    digits = "".join(filter(str.isdigit, value))
    symbol = not _SYMBOLS.isdisjoint(value)
    if not parts or value[0] in "-/\\,=|" or len(value) < 6:
        return False
    if _GENERIC.issuperset(parts) and not symbol and digits in "1234567890":
        return False
    if "\\" in value or "](" in value or ("/" in value and not symbol) or re.fullmatch(r"[A-Z]+(_[A-Z0-9]+)+", value):
        return False
    if not is_password:  # The names of secrets look like `tls-cert-2026`.
        is_name = (
            len(parts) > 1 and not symbol and (value.islower() or style is not Style.QUOTED) and not value.isalnum()
        )
        is_name = is_name and not (style is Style.LITERAL and len(parts) >= 3 and _NAMING.isdisjoint(parts))
        return bool(digits) and not is_name and len(value) >= 7 and (style in (Style.QUOTED, Style.LITERAL) or symbol)
    if digits:
        return not re.fullmatch(_TERM, value) and (
            style is not Style.SPOKEN or symbol or len(parts) <= 2 or not value.islower()
        )
    if not _PROSE.isdisjoint(parts) and not (symbol and len(parts) > 1):
        return False
    if style in (Style.QUOTED, Style.LITERAL):
        return len(value) >= 8 or style is Style.LITERAL
    return style is Style.BARE and (value.count("-") >= 3 or not _SYMBOLS.isdisjoint(value.strip("*!")))
