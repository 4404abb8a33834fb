"""The checks that several rules share. A check decides which matches are secrets, and where each starts and ends."""

import re
from collections.abc import Callable

from anvil_merge.secrets import value_checks
from anvil_merge.secrets.name_roles import NameRole
from anvil_merge.secrets.randomness import looks_random, roughness
from anvil_merge.secrets.rules.rule import Check, Found, Matches, where
from anvil_merge.secrets.value_checks import Style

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
_NEXT_VARIABLE = r"-{0,2}([A-Z][A-Z_]{2,60}\d?|[A-Z\d]{2,9}_[A-Z\d_]{3,60}|[a-z][a-z_.-]{2,30})(?:=(?![=\s]|$)|: )"
_OPENERS = {")": "(", "]": "[", "}": "{", ">": "<"}
_SESSION_COOKIE = r"(?i)sess|sid$|auth|token|jwt|login|remember|secret|identity|aspnetcore\.cookies"


# The role that a name gives the value after it, if any, and how that value is written if it has no quotes.
Reading = tuple[NameRole | None, Style]


def tokens(matches: Matches) -> Found:
    """Check token formats, skipping the prefixes that a long stretch of base64 spells by chance."""
    for match in matches:
        start, end = match.span("secret")
        before = match.string[max(0, start - 64) : start + 8]
        in_blob = len(before) == 72 and before.replace("+", "").replace("/", "").isalnum() and before[63] in "+/"
        if value_checks.is_token(match["secret"]) and not (
            in_blob and looks_random(before) and before[:64].count("/") < 8
        ):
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
    if value[0] == "(" and text[end - 1] == ")" and value[1:].partition(")")[0].isalnum() and len(value) > 20:
        return start + 1, end - 1, False
    return start, end, False


def _is_from_a_manual(text: str, start: int, end: int) -> bool:
    """Tell whether a password is one plain word for a host such as example.org, which cannot exist."""
    word = text[start:end]
    is_plain = len(word) < 12 and word.isalpha() and word.islower()
    return is_plain and re.search(r"example\W{1,3}(?:com|org|net)", text[max(0, start - 60) : end + 40]) is not None


def passwords(matches: Matches) -> Found:
    for match in matches:
        start, end = match.span("secret")
        if value_checks.fits(NameRole.PASSWORD, match["secret"], Style.LITERAL) and not _is_from_a_manual(
            match.string, start, end
        ):
            yield start, end, ""


def _is_next_variable(text: str, start: int) -> bool:
    """Tell whether a name was given no value, as in `PASSWORD= USER=bob` and `token: retries:3`."""
    if not text.endswith((" ", "\t"), 0, start):
        return False
    name = re.compile(_NEXT_VARIABLE).match(text, start)
    # A generated password can have an equals sign too, but seldom a word before it.
    return name is not None and (len(name[1]) >= 7 or roughness(name[1])[0] == 0)


def assigned(describe: Callable[[re.Match[str]], Reading]) -> Check:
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
            if not quoted and _is_next_variable(text, start):
                continue
            if not quoted:
                done = end
            if quoted and style != Style.SPOKEN:
                style = Style.QUOTED
            if value_checks.fits(role, text[start:end], style) and not _is_from_a_manual(text, start, end):
                yield start, end, role.kind

    return check


def user_and_password(matches: Matches) -> Found:
    """Check `user:password`, or `key:` where an API takes its key as the user name."""
    done = 0
    for match in matches:
        if match.end() < done:
            continue
        start, done, _ = _read_value(match.string, match.end())
        user, colon, password = match.string[start:done].replace("%", ":", match[0].endswith("-U ")).partition(":")
        if colon and not password.isdigit() and value_checks.fits(NameRole.PASSWORD, password, Style.LITERAL):
            yield done - len(password), done, ""
        elif match.string.startswith(":", start + len(user)) and value_checks.fits(
            NameRole.ENV_KEY, user, Style.LITERAL
        ):
            yield start, start + len(user), ""


def cookies(matches: Matches) -> Found:
    for match in matches:
        for cookie in re.finditer(r"""(?<![\w.-])([\w.-]++)="?([^\s;"'\\]++)""", match["secret"]):
            is_session = re.search(_SESSION_COOKIE, cookie[1][:80]) and not re.search("(?i)[cx]srf", cookie[1])
            if is_session and value_checks.fits(NameRole.TOKEN, cookie[2], Style.LITERAL):
                yield match.start("secret") + cookie.start(2), match.start("secret") + cookie.end(2), ""


random_tokens = where(lambda text: value_checks.is_token(text) and roughness(text)[1] >= 0.45)
credentials = where(lambda text: value_checks.fits(NameRole.TOKEN, text, Style.LITERAL))
password_follows = assigned(lambda _: (NameRole.PASSWORD, Style.LITERAL))
password_may_follow = assigned(lambda _: (NameRole.PASSWORD, Style.BARE))
token_follows = assigned(lambda _: (NameRole.TOKEN, Style.LITERAL))
