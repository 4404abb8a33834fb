"""Secrets in the report of a failed test, which prints the values on other lines than the expression."""

import re

from anvil_merge.secrets import distant_labels, name_roles
from anvil_merge.secrets.name_roles import NameRole
from anvil_merge.secrets.rules.rule import Found, Matches, Rule

_TRIGGERS = ("assert", "expect", "received", "actual", "but was", "got:", "got ", "want", "where ", "left:", "right:")
_AROUND = 500  # characters on either side of the value, in which the expression is looked for
_ASSERTION = r"(?i)assert|expect|require\.|should|\bwhere\b|\bwant\b|\bgot\b"
_DERIVED = r"(?i)hash|digest|sha\d|md5|fingerprint|[_.]id\b"
_TITLE = r"(?i)FAIL|●|✕|\btest_|\bTest[A-Z]|panicked"


def _role_in(line: str) -> NameRole | None:
    """Return the role of what a line compares, unless that is a digest or an id of it."""
    words = [word for word in distant_labels.words_of(line) if not word.lower().startswith("test")]
    if any(map(distant_labels.is_other_thing, words[-1:])) or re.search(_DERIVED, line):
        return None
    roles = [
        role
        for word in words
        if word.lower() != "auth" and (role := name_roles.role(word)) not in (None, NameRole.MAYBE)
    ]
    return roles[-1] if roles else None


def _is_compared_secret(match: re.Match[str]) -> bool:
    value, text = match["secret"], match.string
    before = text[max(0, match.start() - _AROUND) : match.start()].split("\n")
    after = text[match.end() : match.end() + _AROUND].split("\n")
    own = f"{before.pop()} {after.pop(0)}"
    # A test's source has its made-up values beside the name. Only a report prints the name's real value.
    if re.match(r"\s*(?:self\.)?(?:assert\b|assert[A-Z_.]|expect\()(?!ion)", own) and not re.search("(?i)error", own):
        return False
    nearest_first = sorted([*enumerate(reversed(before)), *enumerate(after)], key=lambda entry: entry[0])
    for line in [own, *(line for _, line in nearest_first)]:
        if re.search(_ASSERTION, line) and (role := _role_in(line)):
            return distant_labels.is_value_of(role, value)
    if distant_labels.is_id(value) or re.fullmatch("[0-9a-fA-F]+", value):
        return False
    titles = (re.sub("_|(?<=[a-z])(?=[A-Z])", " ", line) for line in [own, *before, *after] if re.search(_TITLE, line))
    found = (distant_labels.last_label(distant_labels.words_of(title)) for title in titles)
    return any(
        label and label[1] is not NameRole.MAYBE and distant_labels.is_generated(value, NameRole.ENV_KEY)
        for label in found
    )


def _compared_secrets(matches: Matches) -> Found:
    return ((*match.span("secret"), "") for match in matches if _is_compared_secret(match))


RULES = (
    Rule(
        kind=distant_labels.KIND,
        triggers=_TRIGGERS,
        pattern=rf"""(?:["'<\[]|got:? |actual *: |received: )(?P<secret>{distant_labels.CANDIDATE})(?=["'>\],]|\s*$)""",
        check=_compared_secrets,
        leaks=[
            ">       assert settings.api_key == 'test'\nE       AssertionError: assert '«<h32>»' == 'test'",
            "E   assert '«<p4>»' is None\nE    +  where '<p4>' = Config().db_password",
            'Expected: "test"\nReceived: "«<a32>»"\n\n> 12 |   expect(config.clientSecret).toBe("test");',
            '--- FAIL: TestLoadAPIToken (0.00s)\n    expected: ""\n    actual  : "«<a32>»"',
            "AssertionFailedError: apiToken ==> expected: <test> but was: <«<h40>»>",
            'config_test.go:31: cfg.APIKey = "«<a32>»", want ""',
        ],
        lookalikes=[
            ">       assert hash_token(token) == stored\nE       AssertionError: assert '<h64>' == '<h64>'",
            ">       assert token.id == wanted\nE       AssertionError: assert '<g1>' == '<g1>'",
            "FAILED test_token_refresh - AssertionError: assert '<h40>' == '<h40>'",
            ">       assert order.number == wanted\nE       AssertionError: assert '<a24>' == '<a24>'",
        ],
    ),
)
