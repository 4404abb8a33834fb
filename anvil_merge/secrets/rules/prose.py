"""Secrets that words announce: earlier or later in a sentence, or on a line above."""

import re

from anvil_merge.secrets import distant_labels
from anvil_merge.secrets.name_roles import KEYWORDS, NameRole, wordset
from anvil_merge.secrets.randomness import looks_random
from anvil_merge.secrets.rules.rule import Found, Matches, Rule, Scope

# A clause of only these words still speaks of the secret: "...; the new one is X".
_SAME_SUBJECT = wordset(
    "the a an new old current fresh replacement temporary one it its s value which that this here is was are now set "
    "to use using try with it's i we you changed rotated updated reset generated got copy paste please as follows "
    "be will should just instead right correct working actual real for reference again also so then"
)
_LINKS = wordset("is was are now to as use using try with s be reads")
_PREPOSITIONS = wordset("for of on in from at to that which we i you they used with")
_ANNOUNCING = r"(?i)\b(?:following|below|shown|again|copy|save|store|generated|created|here is|here's)\b"
_CLAUSE_END = r"[;,.!—]\s|\s(?:-+|and|but)\s|[(—]"
_FRAME = r"[ \t|│┃║>*#`\"'=-]"


def _introduced_role(before: str) -> tuple[NameRole, bool] | None:
    """Return the role that a sentence gives the value that follows, and whether they share a clause."""
    before = before.rstrip("`\"'* ")
    *earlier, last = re.split(_CLAUSE_END, before + " ")
    words = distant_labels.words_of(last)
    has_link = before.endswith((":", "->", "→")) or (bool(words) and words[-1].lower() in _LINKS)
    if label := distant_labels.last_label(words):
        rest = [word.lower() for word in words[label[0] + 1 :]]
        goes_on = not rest or rest[0] in _PREPOSITIONS or rest[0] in _SAME_SUBJECT or rest[0] in ("has", "had")
        # In "the token for the build user is X" a preposition keeps the build and the user from being the subject.
        has_other_subject = any(map(distant_labels.is_other_thing, rest[-2:])) and rest[0] not in _PREPOSITIONS
        is_plain = re.search(r"[=(){}\[\]]", last[last.rfind(words[label[0]]) :]) is None
        is_named = bool(rest) and distant_labels.is_other_thing(rest[-1])
        if has_link and goes_on and is_plain and len(rest) <= 10 and not has_other_subject and not is_named:
            return label[1], True
        return None
    if not earlier or not _SAME_SUBJECT.issuperset(word.lower() for word in words) or (words and not has_link):
        return None
    previous = distant_labels.words_of(" ".join(earlier[-2:]))
    label = distant_labels.last_label(previous)
    if label is None or any(map(distant_labels.is_other_thing, previous[label[0] + 1 :])):
        return None
    is_aside = not words and label[0] == len(previous) - 1 and len(previous) > 2  # "the new API key (X)"
    return (label[1], False) if words or is_aside else None


def _role_that_follows(after: str) -> NameRole | None:
    """Read "X as the password" and "X is the new API key"."""
    phrase = re.match(r"[`\"'*]* (?:is|as) (?:the|your|our|my|its|an?)((?: [\w-]+){1,5})", after)
    words = phrase[1].split() if phrase else []
    label = distant_labels.last_label(words)
    if label and _PREPOSITIONS.isdisjoint(words[: label[0]]):
        rest = words[label[0] + 1 :]
        if not rest or rest[0] in _PREPOSITIONS or rest[0] in ("and", "when", "until"):
            return label[1]
    return None


def _speaks_for_itself(value: str, before: str) -> bool:
    """Tell whether a value is a secret by its look and a label a few words earlier, whatever the grammar.

    That is enough for a value that hardly anything else looks like.
    """
    words = distant_labels.words_of(before)[-8:]
    label = distant_labels.last_label(words)
    if label is None or label[1] is NameRole.MAYBE or any(map(distant_labels.is_other_thing, words[label[0] :])):
        return False
    if re.search(r'[={}\[\]]|\w\(|", ?"|\w\. ', before[before.rfind(words[label[0]]) :]) or distant_labels.is_id(value):
        return False  # the next value in code has a name of its own, and the next sentence a subject
    if label[1].is_chosen and re.fullmatch(r"(?=.*[a-z])(?=.*[A-Z])(?=.*\d)\w+[!@#$%^&*][\w!@#$%^&*]*", value):
        return distant_labels.is_value_of(label[1], value)
    return distant_labels.is_generated(value, NameRole.MAYBE)


def _is_spoken_secret(match: re.Match[str]) -> bool:
    value = match["secret"]
    if value.islower() and not looks_random(value):  # most candidates are such names as utf8_decode
        return False
    before = match.string[max(0, match.start() - 200) : match.start()].rpartition("\n")[2]
    if " " not in before.strip() and not match.string.startswith((" is ", "` is ", " as ", "` as "), match.end()):
        return False
    role, is_close = _introduced_role(before) or (None, False)
    if role is None and not any(map(distant_labels.is_other_thing, distant_labels.words_of(before)[-1:])):
        role, is_close = _role_that_follows(match.string[match.end() : match.end() + 100]), True
    if role is None:
        return _speaks_for_itself(value, before)
    if re.fullmatch("[0-9a-f]{7,12}|[0-9a-f]{40}", value):  # a commit, unless the sentence can mean nothing else
        return (
            len(value) == 40 and bool(re.search(r"\b(?:is|is now)[ :`\"']+$", before)) and "fix" not in before.lower()
        )
    if role.is_chosen and not value.islower():
        return distant_labels.is_value_of(role, value)
    return distant_labels.is_generated(value, role) and (
        is_close or role is not NameRole.MAYBE or not distant_labels.is_id(value)
    )


def _spoken_secrets(matches: Matches) -> Found:
    return ((*match.span("secret"), "") for match in matches if _is_spoken_secret(match))


def _is_announced_secret(match: re.Match[str]) -> bool:
    line, value = match["label"].strip(" \t\r|│┃║*#[]=-"), match["secret"]
    words, between = distant_labels.words_of(line), distant_labels.words_of(match["between"])
    label = distant_labels.last_label(words)
    if label is None or re.search(r"[={}]|\w\(|^[$+]|[A-Za-z0-9+/]{48}", line):  # code, a command or base64
        return False
    index, role = label
    # Whatever is named last before the value is what the value is.
    if any(map(distant_labels.is_other_thing, (words[index + 1 :] + between)[-3:])) or "BEGIN" in between:
        return False
    is_heading = index == len(words) - 1 and len(words) <= 4
    is_announced = line.endswith(":") or re.search(_ANNOUNCING, line + match["between"]) is not None
    if len(between) > 1 and not re.search(_ANNOUNCING, match["between"]):
        return False
    if re.match(r"[\w.-]{3,}[=:][^=]", value) and not value.startswith("base64:"):  # it has a name of its own
        return False
    is_about_it = "fix" not in line.lower() and not any(map(distant_labels.is_other_thing, words[:1]))
    is_about_it = is_about_it and (index >= len(words) - 1 or words[index + 1].lower() in _PREPOSITIONS | _LINKS)
    if distant_labels.is_id(value) and not (is_about_it and (line.endswith(":") or is_heading)):
        return False
    if role.is_chosen and line.endswith(":") and not value.islower():
        return distant_labels.is_value_of(role, value)
    return (is_heading or is_announced) and distant_labels.is_generated(value, role)


def _announced_secrets(matches: Matches) -> Found:
    return ((*match.span("secret"), "") for match in matches if _is_announced_secret(match))


RULES = (
    Rule(
        kind=distant_labels.KIND,
        triggers=KEYWORDS,
        pattern=rf"""(?<![^\s`"'(*])(?P<secret>{distant_labels.CANDIDATE})(?![^\s`"'),;.*])""",
        check=_spoken_secrets,
        leaks=[
            "Replaced the search API key; the new one is `«<a32>»`. Told the team.",
            "The token that we use for the staging cluster is «<h32>».",
            "I reset the admin password. It is now «<p4>»",
            "Use «<a24>» as the client secret.",
            "«<a32>» is the new deploy token",
            "Client secret .................. «<a40>»",
            "The old password failed, so I had to use «<p4>» instead.",
            "Made a new API key («<a32>») for the importer",
            "Here is the webhook secret you asked for: «<h64>»",
        ],
        lookalikes=[
            "Fixed the token refresh in <h40>",
            "Rotated the API key; the deployment is dpl_<a24>",
            "The API key's id is <a24>",
            "Rotated the signing key; its fingerprint is <h64>",
            "Fix a typo in the update-passwd manual. Closes: Bug#<d5>",
            "Moved the token check to <h40>",
            "<h40> is the token fix",
            "Reworked the password reset (<h12>)",
            "The public key for the runner is <b43>=",
        ],
    ),
    Rule(
        kind=distant_labels.KIND,
        triggers=KEYWORDS,
        pattern=r"(?P<label>[^\n]{3,300}+)\n(?P<between>(?:[^\n]{0,200}+\n){0,4}?)"
        rf"{_FRAME}{{0,80}}+(?P<secret>{distant_labels.CANDIDATE}){_FRAME}{{0,80}}+\r?(?![^\n])",
        scope=Scope.LINE_START,
        check=_announced_secrets,
        leaks=[
            "Sign in with the following password to finish the set-up:\n\n«<h32>»\n\nIt is also in a file.",
            "Your new API token:\n```\n«<a40>»\n```",
            "Created an access token.\nCopy it now, as it will not be shown again.\n\n    «<a32>»\n",
            "Client secret\n-------------\n«<u40>»",
            "│ Temporary password: │\n│ «<p4>» │",
        ],
        lookalikes=[
            "Created the token. Its id:\n<a24>",
            "<b30>+key/<b30>\n<b64>",
            "Your public key:\n<b43>=",
            "Fix the token refresh\n\n<h40>",
            "The key fingerprint is:\nSHA256:<b43>",
            "secrets:\n  - db-password-<l5>",
        ],
    ),
)
