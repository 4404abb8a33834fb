"""Secrets in a printed record, where a field's name and its value stand apart.

Debuggers, validators and pretty-printers each have a layout of their own. What they share is that nothing between the
name and the value names something else: there are only wrappers such as `Some(`, and members that describe the field.
"""

import re
from string import ascii_letters, digits

from anvil_merge.secrets import distant_labels, name_roles
from anvil_merge.secrets.name_roles import KEYWORDS, NameRole, wordset
from anvil_merge.secrets.randomness import looks_random
from anvil_merge.secrets.rules.rule import Found, Matches, Rule, Scope

_REACH = 600  # characters
_MOST_LINES = 8

# A member whose name has only these words holds the value of the field that it belongs to.
_VALUE_WORDS = wordset(
    "value values val input inner data raw plain plaintext text string str s content contents default current old new "
    "actual got given found received provided supplied rejected attempted invalid bad was from to before after "
    "previous effective resolved literal parameter secret"
)
# These stand around a value, and say nothing of what it is.
_WRAPPERS = _VALUE_WORDS | wordset(
    "b r u len cap x char const static bytes utf dd dt td th code pre span div label array out"
)
# Members that describe a field. Any other may start the next field.
_DETAILS = _VALUE_WORDS | wordset(
    "type kind msg message reason error code description sensitive secure required origin source scope expected rule "
    "constraint location protected masked encrypted version line column col min max minimum maximum length reg sz"
)
_VALUE = rf"""(?<![^\s`"'(\[<>=:])(?P<secret>{distant_labels.CANDIDATE})(?![^\s`"'),;\]<>}}])"""
_MEMBER = r"""([A-Za-z_][\w-]*)["']?[ \t]*(?:=>?|:(?!:)|[|│])|<([A-Za-z][\w-]*)>"""
_STRING = r"""(?<=[\s:=(\[,])(["'])(?:(?!\1)[^\n ])* (?:(?!\1)[^\n])*\1"""  # a message, whose words are no members
_NAMING = "(?:name|key|field|property|param|parameter|setting|variable|path|loc)"
_IS_NAMED = rf"""(?i)\b([\w-]{{0,30}}?){_NAMING}["']?\s*[=:>|│][\s"'(\[]*[\w./-]+$"""
_SET_OFF = r"""(?:["'`\[<>=:|│] ?|\s\s|(?i:value|got|received|is|was) )$"""
_NAME_CHARACTERS = f"{ascii_letters}{digits}_-"
_MARGIN = " \t|│+~>-"


def _is_made_of(name: str, known: frozenset[str]) -> bool:
    return known.issuperset(word.lower() for word in name_roles.words(name))


def _members(text: str) -> list[str]:
    return [one or other for one, other in re.findall(_MEMBER, text)]


def _depth(line: str) -> int:
    return len(line) - len(line.removeprefix("E ").lstrip(_MARGIN))  # pytest starts each line of an error with E


def _only_wraps(gap: str) -> bool:
    """Tell whether there are only brackets, types and neutral words between a name and a value."""
    if re.search(r"[,;}]|\n\s*\n|\.\s|\b(?:None|null|nil)\b", gap) or not re.search(r"""["'`>]$|\n[ \t]+$""", gap):
        return False
    for word, bracket in re.findall(r"(?<![\w$])([A-Za-z_]\w*)( ?[({<]|::)?", gap):
        is_type = (
            bracket
            and not word.islower()
            and distant_labels.OTHER_THINGS.isdisjoint(map(str.lower, name_roles.words(word)))
        )
        if not is_type and not _is_made_of(word, _WRAPPERS):
            return False
    return True


def _leads_to_its_value(head: str, gap: str) -> bool:
    """Tell whether a gap ends with a member such as `value:`, and stays within the field that `head` names."""
    own = re.search(r"""([A-Za-z_][\w-]*)(?: is| was)?["']?[ \t]*[=:>|│]*[ \t]*b?["'`\[<(]{0,2}$""", gap[-80:])
    # In `name: db_password` the whole record is about one field, so only another name ends it.
    naming = re.search(_IS_NAMED, head[-120:])
    if not own or not _is_made_of(own[1].removeprefix(naming[1] if naming else ""), _VALUE_WORDS):
        return False
    if own[1] in ("to", "from", "s", "new", "old", "was") and not own[0].startswith(":", len(own[1])):
        return False
    if distant_labels.is_other_thing(" ".join(distant_labels.words_of(gap[: -len(own[0])].rpartition("\n")[2]))):
        return False
    first, *lines = re.sub(_STRING, "", gap).split("\n")
    if re.search(r"}|ENC\[|\n\s*\n\s*\n", gap) or re.match(r"""["']?\s*[:=]\s*[^\s{(\[]+,?\s*$""", first):
        return False
    for number, line in enumerate([first, *lines]):
        members = _members(line)
        is_nested = number and _depth(line) > _depth(head)
        if is_nested and number < len(lines) and not line.rstrip().endswith((":", "{", "(", "[")):
            continue
        if any(re.search(f"(?i){_NAMING}$", name) if naming else not _is_made_of(name, _DETAILS) for name in members):
            return False
        if (
            number
            and not is_nested
            and (line.lstrip().startswith("- ") or not (members or _is_made_of(line, _DETAILS)))
        ):
            return False
    return True


def _value_below(text: str, end: int, head: str, name: str, role: NameRole) -> Found:
    if not re.compile(distant_labels.MIXED).search(text, end, end + _REACH):  # which is far quicker to rule out
        return
    for value in re.compile(_VALUE).finditer(text, end, end + _REACH):
        start, secret = value.start(), value["secret"]
        if named := re.match(r"[A-Za-z_]+=(?=[^=])", secret):
            start, secret = start + named.end(), secret[named.end() :]
        gap = text[end:start]
        # Escaped lines are read again once they are decoded.
        if gap.count("\n") > _MOST_LINES or value.end() == end + _REACH or "\\n" in gap:
            return
        is_code = "_" in secret and not looks_random(secret) and not role.is_chosen  # as most candidates are
        if is_code or not re.search(_SET_OFF, gap[-20:]) or not distant_labels.is_value_of(role, secret):
            continue
        # The argument of get_token("tenant") is no token, and what follows a flag in a list is its value.
        is_call = gap.startswith("(") and not name.lower().startswith(("set", "with"))
        gap = gap.replace(",", "", 1) if head.endswith(f"--{name}") else gap
        if (not is_call and _only_wraps(gap)) or _leads_to_its_value(head, gap):
            yield start, value.end(), ""
        elif distant_labels.is_generated(secret, role):
            return


def _value_above(text: str, end: int, role: NameRole) -> Found:
    """Read a record that gives the value first and the name after it."""
    start = max(text.rfind(opening, max(0, end - _REACH), end) for opening in ("{", "- "))
    record = text[start:end] if start >= 0 else ""
    value = re.search(rf"""(?i)\b(?:value|input|received)["']? ?[:=] ?["']?{_VALUE}""", record)
    if value and not re.search(r"}|\\n", record) and distant_labels.is_value_of(role, value["secret"]):
        *members, last = _members(re.sub(_STRING, "", record))
        if re.fullmatch(f"(?i){_NAMING}", last) and all(_is_made_of(name, _DETAILS) for name in members):
            yield start + value.start("secret"), start + value.end("secret"), ""


def _values_apart(matches: Matches) -> Found:
    for match in matches:
        text, end = match.string, match.end()
        head = text[max(0, match.start() - 200) : end].rpartition("\n")[2]
        name = head[len(head.rstrip(_NAME_CHARACTERS)) :]
        if name_roles.role(name) is None:
            continue
        words, following = distant_labels.words_of(head), re.compile(r" ([A-Za-z]+)").match(text, end)
        role = distant_labels.role_at([*words, following[1]] if following else words, len(words) - 1)
        # In a sentence, a plain word such as "token" is seldom the name of a field.
        is_in_sentence = re.search(r"(?:^| )[A-Za-z][a-z]+$", head[-40:]) and (following or len(words) > 4)
        if role and role is not NameRole.MAYBE and not is_in_sentence:
            yield from _value_below(text, end, head, words[-1], role)
            if re.search(_IS_NAMED, text[max(0, end - 80) : end]):
                yield from _value_above(text, end, role)


RULES = (
    Rule(
        kind=distant_labels.KIND,
        triggers=KEYWORDS,
        pattern=rf"(?:{'|'.join(KEYWORDS)})[\w-]{{0,48}}+(?!\.\w|/)",
        scope=Scope.TRIGGER,
        check=_values_apart,
        leaks=[
            "1 validation error for Settings\nbilling_api_key\n  String should have at most 8 characters "
            "[type=string_too_long, input_value='«<a32>»', input_type=str]",
            "E   db.password\nE     Value error, too weak [type=value_error, input_value='«<p4>»', input_type=str]",
            "[{'type': 'too_short', 'loc': ('body', 'api_key'), 'msg': 'Too short: 3', 'input': '«<h32>»'}]",
            '    hmac_key: Some(\n        "«<h64>»",\n    ),',
            '  password: Secret(\n    SecretBox {\n      inner: "«<a20>»",\n    },\n  ),',
            'const signingSecret =\n  "«<a40>»";',
            'API_TOKEN = (\n    "«<a40>»"\n)',
            '  ["db_password"]=>\n  string(16) "«<a16>»"',
            ' APIKey: (string) (len=32) "«<a32>»",',
            "<name>store.secret.key</name>\n<value>«<b40>»</value>",
            "<password>\n  «<p4>»\n</password>",
            '  + name  = "DB_PASSWORD"\n  + type  = "SecureString"\n  + value = "«<a20>»"',
            "name  | webhook_secret\nvalue | «<h32>»",
            'key: "api_token"\nvalue {\n  string_value: "«<a32>»"\n}',
            "Field error on field 'password': rejected value [«<p4>»]; codes [Size]",
            "Setting SMTP_PASSWORD is not valid.\n  Reason: too long\n  Current value: «<a24>»",
            '"OutputKey": "ApiSecret",\n"Export": "a",\n"OutputValue": "«<a32>»"',
            'args = [\n  "--token",\n  "«<a32>»",\n]',
            "{\n  type: 'field',\n  value: '«<p4>»',\n  msg: 'Invalid value',\n  path: 'password'\n}",
            "env:\n- value: «<a32>»\n  name: API_TOKEN",
            "(Pdb) p settings.client_secret\n'«<a32>»'",
            '(gdb) p api_key\n$1 = 0x5555 "«<a32>»"',
        ],
        lookalikes=[
            "api_key\n  Field required [type=missing]\nbuild\n  Too long [type=too_long, input_value='<a32>']",
            "api_key_id\n  Too long [type=string_too_long, input_value='<a32>', input_type=str]",
            '    hmac_key: None,\n    request: Some(\n        "<a32>",\n    ),',
            '    signing_key: Some(\n        KeyId(\n            "<a32>",',
            '    public_key: Some(\n        "<b43>=",\n    ),',
            '    next_page_token: Some(\n        "<a32>",\n    ),',
            'api_token:\n  owner:\n    value: "<a24>"',
            "<name>db.password</name>\n<value/>\n<name>build</name>\n<value><a24></value>",
            'fetch_token(\n    "<a24>",\n)',
            'names = [\n  "password",\n  "<a24>",\n]',
            "- value: <a32>\n- name: API_TOKEN",
            '{"name": "BUILD", "value": "<a32>"}, {"name": "API_TOKEN"}',
            "{ name: BUILD\n  value: <a32>\n  name: API_TOKEN }",
            "The token was refused\n  [input='<a24>']",
        ],
    ),
)
