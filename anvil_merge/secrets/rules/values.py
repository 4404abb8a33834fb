"""Tell a secret value from a placeholder, a reference, code or prose."""

from __future__ import annotations

import re

from anvil_merge.secrets.rules import names
from anvil_merge.secrets.rules.names import words, wordset
from anvil_merge.secrets.rules.randomness import is_filler, looks_random, roughness

# How a value is written: in quotes; where only a literal can stand, as in a URL; where code or prose can stand too;
# or in a sentence.
QUOTED, LITERAL, BARE, SPOKEN = "quoted", "literal", "bare", "spoken"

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
    | \[(?:a-[fz]|A-[FZ]|0-9) | \w\(\)$
"""
_PLACEHOLDER = r"(?ia)example|placeholder|change[-_]?(?:me|this)|replace[-_]?(?:me|with)|redacted|x{6}|not.?a.?real"
_CODE = r"[(\[{!&*@-]*+([A-Za-z_$][\w$]*+(?:(?:\??\.|->|::)[A-Za-z_$][\w$]*+)*+)(!?[(\[<]|[,;)\]}]|$)?"
# Technical terms with a digit, such as 32-byte, UTF-8 and argon2id.
_TERM = r"""(?xi)
    \d+-[a-z]+ | \d+[a-z]{1,5} | [a-z]+-\d{1,3}
  | (?:argon|pbkdf|sha|aes|base|oauth|utf|md|rfc|scram-sha)-?\d[\w-]{0,12} | [vt]\d+
"""
_OPENPGP_ID = r"(?i)(?:0x)?(?:[0-9a-f]{16}|[0-9a-f]{40})!?"
_SYMBOLS = frozenset("!@#$%^&*+~")

# A value with one of these words is a stand-in.
_STAND_INS = wordset("your yours dummy fake sample mock todo tbd fixme insert here xxx xxxx xxxxx hidden masked unset")
# A value made only of these words is a stand-in or a well-known default.
_GENERIC = wordset(
    "my the a some new old wrong bad invalid valid correct other test testing dev local demo default top super very "
    "strong secure insecure long random real actual user username name admin root guest db database pass password "
    "passwd pwd pw passphrase word secret key api token access auth client app value string str foo bar baz abc "
    "postgres postgresql mysql mariadb redis mongo rabbitmq minio minioadmin changeit mypassword mypass mysecret "
    "testpass testpassword testuser mysecretpassword supersecret topsecret secretpassword newpassword rootpassword "
    "passwort yourpassword userpass dbpass x oauth basic ci only not for s sha"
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
    """Tell whether text in a vendor's format is a real token, and not a stand-in or an identifier."""
    count, share = roughness(text)
    generated = (count >= 3 and share >= 0.2) or looks_random(text[-24:]) or text.startswith("AKIA")  # No word does.
    return generated and not is_filler(text[-48:]) and not _is_stand_in(text[:512])


def fits(role: str, value: str, style: str) -> bool:
    """Tell whether a value is a secret, given the role of its name and how it is written."""
    value = value[:512]
    if style in (BARE, SPOKEN) and len(value) < 12 and value.isalpha() and (value.islower() or value.istitle()):
        return False
    if len(value) < 5 or not value.isprintable() or _is_reference(value) or _is_stand_in(value):
        return False
    if role == names.KEY_OR_ID:
        return not re.fullmatch(_OPENPGP_ID, value) and fits(names.TOKEN, value, style)
    chosen = role in (names.PASSWORD, names.PASSPHRASE)
    if " " in value:
        return chosen and style == QUOTED and _is_phrase(value, role)
    if value.isdigit():
        return chosen and style != SPOKEN and len(value) >= 6 and not is_filler(value) and len(set(value)) > 3
    if style == SPOKEN and re.match(r"[a-z_]{3,}=[^=]", value):
        return False
    if is_filler(value) or (style in (BARE, SPOKEN) and _is_code(value)):
        return False
    if looks_random(value) and (chosen or _is_long_enough(role, value, style)):
        return True
    if chosen and _is_scrambled(value):
        return True
    if role in (names.TOKEN, names.ENV_KEY, names.MAYBE) or not value.isascii():
        return chosen and style in (QUOTED, LITERAL) and any(map(str.isdigit, value))
    return _is_chosen(value, style, chosen)


def _is_reference(value: str) -> bool:
    if value[0] == "$" and (variable := re.match(_VARIABLE, value)):
        # A generated password can start like a variable, but does not go on like a path or an expression.
        rest = value[variable.end() :]
        is_expression = variable[0].isupper() or rest.startswith(("/", ".", ":", "[", "->", " "))
        if is_expression or len(rest) < 16 or not looks_random(rest):
            return True
    return bool(re.search(_REFERENCE, value))


def _is_stand_in(value: str) -> bool:
    if re.search(_PLACEHOLDER, value):
        return True
    # Random text spells a short word now and then, but not between separators.
    parts = re.split(r"[-_. /:]", value.lower()) if looks_random(value) else map(str.lower, words(value))
    return not _STAND_INS.isdisjoint(parts) and roughness(value)[0] < 20


def _is_long_enough(role: str, value: str, style: str) -> bool:
    if role == names.MAYBE:  # Cache keys and ids go by such names too.
        longest = max(re.split(r"[-:.]", value), key=len)
        mixed = not longest.islower() and not longest.isupper() and not re.fullmatch("[0-9a-fA-F]+", longest)
        return len(longest) >= 20 and mixed and roughness(value)[1] >= 0.5
    if role == names.ENV_KEY or style == SPOKEN:
        return len(value) >= 20
    return len(value) >= (8 if role == names.SECRET else 12)


def _is_scrambled(value: str) -> bool:
    """Catch the generated passwords that happen to be pronounceable, by capitals where no word starts."""
    parts = words(value)
    if len(value) < 12 or not value.isalnum() or len(parts) < 3:
        return False
    known = (part.lower() in _GENERIC or part.lower() in _PROSE for part in parts if len(part) > 3)
    return not any(known) and (roughness(value)[0] >= 4 or any(len(part) < 3 or part.isupper() for part in parts))


def _is_code(value: str) -> bool:
    match = re.match(_CODE, value)
    if not match or match[2] is None:
        return False
    name = match[1]
    if match[2]:
        count, share = roughness(name)
        closed = value[-1] in ")]>([,;" or (match[2] in "([" and len(value) - match.end() < 4)
        return (share < 0.5 and (count < 5 or "_" in name or "." in name)) or (closed and (name.islower() or count < 5))
    return ("_" in name or "." in name or "::" in name or "->" in name) and roughness(name)[1] < 0.38


def _is_phrase(value: str, role: str) -> bool:
    parts = value.split()
    if not _PROSE.isdisjoint(word.lower() for word in words(value)) and role != names.PASSPHRASE:
        return False
    if value.replace(" ", "").isalpha():
        return len(parts) >= 4 and value.islower() and len(_PROSE.intersection(parts)) <= 1
    plain = all(part.rstrip("!").replace("-", "").isalnum() or looks_random(part) for part in parts)
    return plain and any(map(str.isdigit, value)) and _PROSE.isdisjoint(part.lower() for part in parts)


def _is_chosen(value: str, style: str, is_password: bool) -> bool:
    """Tell whether a value that is not random is one that a person chose as a password."""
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
        is_name = len(parts) > 1 and not symbol and (value.islower() or style != QUOTED) and not value.isalnum()
        is_name = is_name and not (style == LITERAL and len(parts) >= 3 and _NAMING.isdisjoint(parts))
        return bool(digits) and not is_name and len(value) >= 7 and (style in (QUOTED, LITERAL) or symbol)
    if digits:
        return not re.fullmatch(_TERM, value) and (style != SPOKEN or symbol or len(parts) <= 2 or not value.islower())
    if not _PROSE.isdisjoint(parts) and not (symbol and len(parts) > 1):
        return False
    if style in (QUOTED, LITERAL):
        return len(value) >= 8 or style == LITERAL
    return style == BARE and (value.count("-") >= 3 or not _SYMBOLS.isdisjoint(value.strip("*!")))
