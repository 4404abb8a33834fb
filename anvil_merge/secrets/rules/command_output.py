"""Secrets that a command prints because it was asked to, so that the only label is in the command.

    $ printenv DEPLOY_TOKEN
    <the token>

An event keeps the command and its output in separate fields. `lead_for` puts them back in this form.
"""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from typing import NamedTuple

from anvil_merge.secrets import distant_labels, name_roles, value_checks
from anvil_merge.secrets.name_roles import KEYWORDS, NameRole, wordset
from anvil_merge.secrets.rules.rule import Found, Matches, Rule, Scope
from anvil_merge.secrets.value_checks import Style

_STORE_TRIGGERS = (
    "op read",
    "op item",
    "bw get",
    "vault ",
    "sops ",
    "chamber ",
    "get-parameter",
    "config:get",
    "-for-rbac",
    ".cookie",
)
_TRIGGERS = (*KEYWORDS, *_STORE_TRIGGERS)
_PROGRAMS = (
    "printenv|echo|cat|sudo|aws|az|gcloud|kubectl|oc|vault|op|bw|gh|glab|heroku|doppler|terraform|tofu|pulumi|docker"
    "|security|sops|gopass|argocd|fly|flyctl|wg"
)
_PROMPT = r"(?:\([\w.-]{1,40}\) )?(?:\$|[❯➜%]|\+{1,3}|>>>|PS [^>\n]{0,100}>|[\w\[][\w@:~/.\] -]{2,80}?[\w~/\]][$#>]) "  # noqa: RUF001
_COMMAND = (
    rf"[ \t]{{0,8}}(?:{_PROMPT}|(?:[#>] |Run )?(?=(?-i:{_PROGRAMS}) ))(?P<command>(?:\\\r?\n|[^\n]){{1,4000}}+)\n"
)

# Commands whose job is to print a stored secret, whatever it is called.
_STORES = r"""(?x)\b(?:
    op\ (?:read|item\ get) | (?:go|l)pass\ | ^pass\ (?!ls|list|git|init|find) | bw\ get | keyring\ get
  | secret-tool\ lookup | find-(?:generic|internet)-password | vault\ (?:kv\ get|read|view|decrypt) | chamber\ read
  | secrets?\ (?:versions?\ access|get|show|view|read|reveal|access|download) | get\ secrets?[\ /] | get-secret-value
  | get-parameters?\b.*--with-decryption | sops\ .*(?:-d|decrypt)\b | creds\ decrypt | credentials?[\ :](?:show|fill)
  | ^az\ .*(?:keys?\ (?:list|show|renew|regenerate)|list-keys|credential\ (?:list|reset)) | get-key-string
  | wg\ gen(?:key|psk) | (?:rails|rake|phx\.gen)[\ .]secret | key:generate | \ keygen$
  | create-for-rbac | erlang\.cookie
)"""
# With one of these, a command that names a secret prints it.
_PRINTING = wordset(
    "printenv echo printf print cat type head tail less get getenv show read view output reveal decrypt access "
    "create generate gen new issue rotate reset regenerate auth grep jq yq select"
)
# A pipeline that ends in these prints what its earlier part does, or a piece of it.
_FILTERS = wordset("base64 tr cut head tail tee awk sed grep jq yq xargs cat sort")
_SELECTOR = r"""(?:\b[jy]q(?: -\S+)* |--query[ =]|jsonpath=|-fields?[ =]|--format[ =]["']?value|--extract )(\S+)"""
# Arguments that hand a secret to the command, which says nothing about its output.
_INPUTS = (
    r"""(?:-H|--header|-u|-d|-e|--env) (?:"[^"]*"|'[^']*'|\S+)|\b[A-Z_]+=\S*|--(?:password|token|api-key)[ =]\S+"""
)
_PRINTS_IDS = r"\bgit (?!config|credential)|sha\d*sum|\bmd5|\bdocker (?:run|create|build|ps)|\buuidgen"
# These print an id or a public key.
_NO_SECRET = r"secrets? create|create[ -]secret|\.git/|(?i:pub(?:lic|key|out)?\b)"
_LONE_VALUE = r"""[ \t]*+(?:\d\) )?["']?(?P<secret>[^\s"']{6,4096}?)["']?[,%]?\s*"""
_MOST_LINES = 60


class _Printed(NamedTuple):
    role: NameRole
    is_store: bool = False  # then other lines than a bare value can hold it too
    is_guess: bool = False  # the command only mentions a secret, so the value must speak for itself


def lead_for(commands: Sequence[str]) -> str:
    """Return the line to put before the output of some commands, or "" if none of them prints a secret."""
    telling = [command for command in commands if _prints(command[:2000])]
    if not telling:
        return ""
    others = [command for command in commands if re.search(_PRINTS_IDS, command)]
    line = " ; ".join(" ".join(command[:2000].replace("\\\n", " ").split()) for command in telling[:8] + others[:1])
    return f"$ {line[:4000]}\n"


@lru_cache(maxsize=1024)
def _prints(line: str) -> _Printed | None:
    """Say what secret a command line prints, if any. Of several, the one that asks least of a value is taken."""
    if not any(map(line.lower().__contains__, _TRIGGERS)):
        return None
    found = [printed for pipeline in re.split(r";|&&|\|\||(?<!\\)\n", line) if (printed := _pipeline_prints(pipeline))]
    return min(found, key=lambda printed: printed.role.value, default=None)


def _pipeline_prints(pipeline: str) -> _Printed | None:
    stages = [stage.strip() for stage in re.sub(_INPUTS, "", pipeline).split("|")]
    sources = [index for index, stage in enumerate(stages) if stage.partition(" ")[0] not in _FILTERS]
    command = " | ".join(stages[max(sources, default=0) :])
    if re.search(_PRINTS_IDS, command):
        return None
    is_store = re.search(_STORES, command) is not None
    selected = [
        word for selector in re.findall(_SELECTOR, command)[-1:] for word in distant_labels.words_of(selector)[-1:]
    ]
    if selected and distant_labels.is_other_thing(selected[0]):
        return None
    words = re.findall(r"[A-Za-z][\w.-]*", command)
    roles = [role for word in words if word != "auth" and (role := name_roles.role(word.removesuffix(".txt")))]
    named = [role for role in roles if role is not NameRole.MAYBE]
    if is_store:
        return _Printed(min([NameRole.SECRET, *named], key=lambda role: role.value), is_store=True)
    if re.search(_NO_SECRET, command):
        return None
    verbs = {part.lower() for word in words for part in name_roles.words(word)}
    if named and not _PRINTING.isdisjoint(verbs):
        return _Printed(named[-1])
    return _Printed(min(named or [NameRole.TOKEN], key=lambda role: role.value), is_guess=True) if roles else None


def _output(text: str, start: int) -> Iterator[tuple[int, str]]:
    """Yield each line up to the next prompt, with its offset."""
    for _ in range(_MOST_LINES):
        end = text.find("\n", start) + 1 or len(text)
        if start == end or re.compile(_PROMPT).match(text, start):
            return
        yield start, text[start:end]
        start = end


def _is_the_secret(value: str, printed: _Printed, is_first: bool) -> bool:
    """Judge a value that has a line to itself. Most is expected of the first line of the output."""
    if re.match(r"[A-Za-z_.-]{3,}=[^=]", value):  # a variable, which its own name speaks for
        return False
    if printed.is_guess:
        return is_first and distant_labels.is_generated(value, printed.role) and not distant_labels.is_id(value)
    if not is_first:
        return distant_labels.is_generated(value, printed.role)
    if (printed.role.is_chosen or printed.is_store) and re.fullmatch("[A-Za-z]+(?:-[A-Za-z]+){3,}", value):
        return value_checks.fits(NameRole.PASSWORD, value, Style.BARE)
    return distant_labels.is_value_of(printed.role, value)


def _in_line(line: str, printed: _Printed, is_first: bool) -> Iterator[tuple[int, int]]:
    if lone := re.fullmatch(_LONE_VALUE, line):
        if _is_the_secret(lone["secret"], printed, is_first):
            yield lone.span("secret")
        return
    if printed.is_guess:
        return
    for word in re.finditer(rf"""(?<![^\s"'|│]){distant_labels.CANDIDATE}(?![^\s"',|│])""", line[:8192]):
        label = "".join(distant_labels.words_of(line[max(0, word.start() - 60) : word.start()])[-1:])
        if label.lower() in ("value", "data", "plaintext"):
            if distant_labels.is_value_of(printed.role, word[0]):
                yield word.span()
        elif printed.is_store and not distant_labels.is_other_thing(label) and _is_unmistakable(word[0]):
            yield word.span()


def _is_unmistakable(value: str) -> bool:
    return not distant_labels.is_id(value) and distant_labels.is_generated(value, NameRole.ENV_KEY)


def _printed_secrets(matches: Matches) -> Found:
    done = 0
    for match in matches:
        printed = _prints(match["command"])
        if printed is None or match.end() < done:
            continue
        has_ids = re.search(_PRINTS_IDS, match["command"]) is not None
        for offset, line in _output(match.string, match.end()):
            done = offset
            for start, end in _in_line(line, printed, is_first=offset == match.end()):
                if not (has_ids and distant_labels.is_id(line[start:end])):
                    yield offset + start, offset + end, ""


RULES = (
    Rule(
        kind="printed-secret",
        triggers=_TRIGGERS,
        pattern=_COMMAND,
        scope=Scope.LINE_START,
        check=_printed_secrets,
        leaks=[
            "$ printenv PAGER_AUTH_TOKEN\n«<h32>»",
            'dev@box:~/app$ echo "$DB_PASSWORD"\n«<p4>»\ndev@box:~/app$ ',
            "PS C:\\app> echo $env:SEARCH_API_KEY\r\n«<a32>»\r\n",
            "$ gcloud secrets versions access 3 \\\n    --secret=billing\n«<a32>»",
            "$ kubectl get secret db -o jsonpath='{.data.password}' | base64 -d\n«<a14>»%",
            "$ kubectl get secret db -o yaml\ndata:\n  signing: «<b43>=»\nmetadata:\n  uid: <g1>",
            "$ argocd admin initial-password\n«<a16>»\n\nUse it for the first login only.",
            "$ op read op://prod/mail/field\n«<a24>»",
            "$ pass show mail/ops\n«lunar-oyster-velvet-harbor»\n",
            "+ terraform output -raw admin_password\n«<a16>»",
            "# cat /run/secrets/db_password\n«<a20>»\n",
            "$ heroku auth:token\nWarning: it expires in a year\n«<g1>»",
            "$ curl -s https://a.internal/login | jq -r .access_token\n«<h40>»",
            '$ az keyvault secret show -n mail\n{\n  "id": "https://v.internal/<h32>",\n  "value": "«<p4>»"\n}',
            "$ az storage account keys list -o table\nKeyName  Permissions  Value\nkey1  FULL  «<b86>==»",
            '127.0.0.1:6379> config get requirepass\n1) "requirepass"\n2) "«<a24>»"',
        ],
        lookalikes=[
            "$ printenv DEPLOY_TOKEN | sha256sum | cut -c1-64\n<h64>",
            "$ printenv DEPLOY_TOKEN\n$ git rev-parse HEAD\n<h40>",
            "$ printenv DEPLOY_TOKEN; git rev-parse HEAD\n<h40>",
            "$ docker run -d -e DB_PASSWORD db\n<h64>",
            "$ docker secret create db_password -\n<l25>",
            "$ aws secretsmanager get-secret-value --secret-id db --query VersionId\n<g1>",
            '$ curl -H "Authorization: Bearer $API_TOKEN" https://a.internal | jq -r .sha\n<h40>',
            "$ kubectl get secrets -o name\nsecret/default-token-<l5>\nsecret/db-password-v2",
            "$ wg genkey | wg pubkey\n<b43>=",
            "$ printenv TOKEN_ID\n<a24>",
        ],
    ),
)
