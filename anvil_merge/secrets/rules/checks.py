"""Decide which of a rule's matches are secrets, and where each secret starts and ends."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from anvil_merge.secrets.rules import names, values
from anvil_merge.secrets.rules.encodings import from_base64
from anvil_merge.secrets.rules.randomness import is_filler, looks_random, roughness

Matches = Iterator[re.Match[str]]
# Start, end, and the kind to report if the rule has none of its own.
Found = Iterator[tuple[int, int, str]]

_VALUE = r"""(?x)
    (?:[bru@]?)(?:\"\"\"|'''(?=\w))?(?P<quote>["'`])(?P<quoted>(?:\\.|(?!(?P=quote))[^\\\n])*)(?P=quote)(?!\w)
  | ["'`]{0,3}(?P<bare>(?:
        [^\s"'`\\;&,<]
      | [;&,](?![\w.-]{1,40}(?:\ \w{1,20})?=|[a-z]{3,40}:|amp;|[\s&"'\\]|$)
      | \\(?![nrtux"'\\\s])
      | <(?!/|br)
      | (?<=\w)["'](?=\w)
    )+)
"""
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
_SETTERS = ("ENV ", "ARG ", "env ", "setx ", "set ", "SET ", "-x ", "-gx ", "define ", "config ", "--global ", ":")
_OPENERS = {")": "(", "]": "[", "}": "{", ">": "<"}
_SESSION_COOKIE = r"(?i)sess|sid$|auth|token|jwt|login|remember|secret|identity|aspnetcore\.cookies"


def _where(test: Callable[[str], bool]) -> Callable[[Matches], Found]:
    """Make a check of a test on the group `secret`."""
    return lambda matches: ((*match.span("secret"), "") for match in matches if test(match["secret"]))


def _tokens(matches: Matches) -> Found:
    """Check token formats, skipping the prefixes that a long stretch of base64 spells by chance."""
    for match in matches:
        start, end = match.span("secret")
        before = match.string[max(0, start - 64) : start + 8]
        in_blob = len(before) == 72 and before.replace("+", "").replace("/", "").isalnum() and before[63] in "+/"
        if values.is_token(match["secret"]) and not (in_blob and looks_random(before) and before[:64].count("/") < 8):
            yield start, end, ""


def _read_value(text: str, position: int) -> tuple[int, int, bool]:
    """Return the start and end of the value at a position, and whether it is in quotes."""
    match = re.compile(_VALUE).match(text, position)
    if not match:
        return position, position, False
    if match["quote"]:
        return *match.span("quoted"), True
    start, end = match.span("bare")
    value = match["bare"]
    for _ in range(4):  # Punctuation of the sentence or the code around the value.
        last = text[end - 1]
        if end > start and (last in ".:" or (last in _OPENERS and _OPENERS[last] not in value)):
            end -= 1
    return start, end, False


def _assigned(describe: Callable[[re.Match[str]], tuple[str, str]]) -> Callable[[Matches], Found]:
    """Make a check for patterns that end where a value starts. `describe` gives its role and its style if bare."""

    def check(matches: Matches) -> Found:
        done = 0
        for match in matches:
            text = match.string
            # Reading each bare value only once keeps `token=token=token=...` linear.
            if match.end() < done or text.startswith("${", match.end()):
                continue
            role, style = describe(match)
            if not role:
                continue
            start, end, quoted = _read_value(text, match.end())
            if not quoted:
                done = end
            if quoted and style != values.SPOKEN:
                style = values.QUOTED
            if values.fits(role, text[start:end], style):
                yield start, end, names.KINDS[role]

    return check


def _name_of(match: re.Match[str]) -> tuple[str, str]:
    """Return the whole of a name that was matched from its keyword on, and the text before it."""
    start = match.start("name")
    window = match.string[max(0, start - 80) : start]
    before = window.rstrip(_NAME_CHARACTERS)
    return window[len(before) :] + match["name"], before


def _role_of(name: str, before: str) -> str:
    if name.isalpha() and before.endswith(" ") and before[-2:-1].isalnum():  # As in "API key" and "page token".
        previous = before.split()[-1]
        if name.lower() in ("key", "token"):
            return names.role(f"{previous} {name}".lower())
    return names.role(name)


def _assignment(match: re.Match[str]) -> tuple[str, str]:
    name, before = _name_of(match)
    operator = match.string[match.end("name") : match.end()]
    # Paths, image tags, resource names and test reports, none of which assigns anything.
    if operator[0] == ":" and (before.endswith("/") or name == "PASS" or (operator == ":" and before.endswith(":"))):
        return "", ""
    if name in ("PWD", "OLDPWD") and not before.endswith(";"):
        return "", ""
    role = _role_of(name, before)
    in_string = before.endswith((";", "?", "&"))
    if in_string and name.lower() in ("pwd", "pass", "pw"):
        role = names.PASSWORD
    elif before.endswith(("?", "&")) and name == "key":
        role = names.ENV_KEY
    elif name == "key" and operator == "=":  # An attribute or a keyword argument, which names a row or an element.
        role = ""
    is_setting = operator == "=" and (name.isupper() or name.startswith("-") or in_string or name.count(".") > 1)
    return role, values.LITERAL if is_setting and not before.endswith(("(", ", ")) else values.BARE


def _labelled(match: re.Match[str]) -> tuple[str, str]:
    name, before = _name_of(match)
    if match[0].endswith("(") and not name.rpartition(".")[2].lower().startswith(("set", "with")):
        return "", ""
    if match.string.startswith(",", match.end("name") + 1) and match.lastgroup != "member":
        is_pair = before[:-1].endswith(("(", "[", "{")) and not re.search(r"(?i)get\w{0,12}\(.$", before)
        # A list of field names looks like a pair too, so only a flag or a constant vouches for a plain word.
        if not name.startswith("--") and not (is_pair and name.isupper()):
            return _role_of(name, before) if is_pair or name.isupper() else "", values.SPOKEN
    return _role_of(name, before), values.BARE


def _spaced(match: re.Match[str]) -> tuple[str, str]:
    """Describe `name value`, which is a flag, a directive or part of a sentence."""
    name, before = _name_of(match)
    role = _role_of(name, before)
    if not role or match["verb"] == ":":
        return "", ""
    if not match["verb"]:
        if name.startswith("-") or before.endswith(_SETTERS):
            return role, values.BARE
        is_directive = name.islower() and before.rstrip(" \t")[-1:] in ("", "\n")
        if is_directive and re.compile(r"\S{1,300}+\r?(?:\n|$)").match(match.string, match.end()):
            return role, values.BARE
    if role == names.MAYBE or name.lower() in ("pass", "auth", "pat") or name.startswith("test") or before[-1:] == "/":
        return "", ""
    # With no verb between them, the next word is seldom the secret: "password argon2 hashing".
    return role if match["verb"] or role == names.PASSWORD else names.TOKEN, values.SPOKEN


def _user_and_password(matches: Matches) -> Found:
    """Check `user:password`, or `key:` where an API takes its key as the user name."""
    done = 0
    for match in matches:
        if match.end() < done:
            continue
        start, done, _ = _read_value(match.string, match.end())
        user, colon, password = match.string[start:done].replace("%", ":", match[0].endswith("-U ")).partition(":")
        if colon and not password.isdigit() and values.fits(names.PASSWORD, password, values.LITERAL):
            yield done - len(password), done, ""
        elif match.string.startswith(":", start + len(user)) and values.fits(names.ENV_KEY, user, values.LITERAL):
            yield start, start + len(user), ""


def _cookies(matches: Matches) -> Found:
    for match in matches:
        for cookie in re.finditer(r"""(?<![\w.-])([\w.-]++)="?([^\s;"'\\]++)""", match["secret"]):
            is_session = re.search(_SESSION_COOKIE, cookie[1][:80]) and not re.search("(?i)[cx]srf", cookie[1])
            if is_session and values.fits(names.TOKEN, cookie[2], values.LITERAL):
                yield match.start("secret") + cookie.start(2), match.start("secret") + cookie.end(2), ""


def _is_basic(text: str) -> bool:
    user, colon, password = (from_base64(text) or "").partition(":")
    if not colon or not (user + password).isprintable():
        return False
    return values.fits(names.PASSWORD, password, values.LITERAL) or values.fits(names.TOKEN, user, values.LITERAL)


def _is_key_block(text: str) -> bool:
    """Tell a key, even a truncated one, from armour around a stand-in."""
    lines = re.findall(r"[A-Za-z0-9+/]{20,}", text[:4096])
    return any(looks_random(line) and not is_filler(line) for line in lines)


def _is_jwt(text: str) -> bool:
    claims = from_base64(text.split(".")[1].replace("-", "+").replace("_", "/")) or ""
    is_specimen = '"John Doe"' in claims and '"1234567890"' in claims
    return not is_specimen and values.is_token(text.rpartition(".")[2])


def _hides_secret(text: str) -> bool:
    from anvil_merge.secrets.detect import scan

    body = text.rstrip("=")
    decoded = from_base64(body[:-1] if len(body) % 4 == 1 else body) or ""
    return decoded[:24].isascii() and bool(scan(decoded))


def _is_seed_phrase(text: str) -> bool:
    parts = text.split()
    return len(set(parts)) >= 11 and not {"the", "and", "for", "are", "with", "your", "from", "not"} & set(parts)


CHECKS: dict[str, Callable[[Matches], Found]] = {
    "token": _tokens,
    "random": _where(lambda text: values.is_token(text) and roughness(text)[1] >= 0.45),
    "credential": _where(lambda text: values.fits(names.TOKEN, text, values.LITERAL)),
    "password": _where(lambda text: values.fits(names.PASSWORD, text, values.LITERAL)),
    "basic": _where(_is_basic),
    "key-block": _where(_is_key_block),
    "jwt": _where(_is_jwt),
    "encoded": _where(_hides_secret),
    "seed-phrase": _where(_is_seed_phrase),
    "cookies": _cookies,
    "user-and-password": _user_and_password,
    "assignment": _assigned(_assignment),
    "labelled": _assigned(_labelled),
    "spaced": _assigned(_spaced),
    "password-follows": _assigned(lambda _: (names.PASSWORD, values.LITERAL)),
    "password-may-follow": _assigned(lambda _: (names.PASSWORD, values.BARE)),
    "token-follows": _assigned(lambda _: (names.TOKEN, values.LITERAL)),
}
