"""Private keys and seed phrases, also when indented, in a diff, or cut at either end."""

import re

from anvil_merge.secrets.randomness import is_filler, looks_random
from anvil_merge.secrets.rules.match_checks import credentials
from anvil_merge.secrets.rules.rule import Rule, Scope, where

# The samples are put together from these, so that other scanners do not take this file for a key.
_BEGIN, _END = "-----BEGIN ", "-----END "

_ARMOUR = r"(?:[A-Z0-9]{1,12} ){0,3}PRIVATE KEY(?: BLOCK)?|OpenVPN Static key V1"
# What stands between the lines of a key in source code, a diff, a quotation or a numbered listing.
_BETWEEN = r"""(?:[\s"',>#*|:.+-]|\\[nr]|\\(?=\s)|\d{1,6}(?![\w+/=]))"""
_KEY_LINE = r"[A-Za-z0-9+/=]"
_KEY_BODY = (
    rf"(?:{_BETWEEN}{{1,120}}(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{{0,100}}+){{0,4}}"
    rf"(?:{_BETWEEN}{{0,120}}?{_KEY_LINE}{{16,}}+)+"
)
_KEY_END = (
    rf"(?:(?:{_BETWEEN}{{1,120}}?{_KEY_LINE}{{1,15}}+){{0,2}}?{_BETWEEN}{{0,120}}?-{{4,5}} ?END (?:{_ARMOUR}) ?-{{4,5}}"
    rf"|\r?\n{_KEY_LINE}{{1,15}}+(?=\s*+\Z|\.\.\.|\"))?"
)


def _is_key_block(text: str) -> bool:
    """Tell a key, even a truncated one, from armour around a placeholder."""
    lines = re.findall(r"[A-Za-z0-9+/]{20,}", text[:4096])
    return any(looks_random(line) and not is_filler(line) for line in lines)


def _is_seed_phrase(text: str) -> bool:
    parts = text.split()
    return len(set(parts)) >= 11 and not {"the", "and", "for", "are", "with", "your", "from", "not"} & set(parts)


RULES = (
    Rule(
        kind="private-key",
        triggers=["-----begin", "----begin", "----- begin", "---- begin"],
        pattern=rf"(?P<secret>-{{4,5}} ?BEGIN (?:{_ARMOUR}) ?-{{4,5}}{_KEY_BODY}{_KEY_END})",
        scope=Scope.TRIGGER,
        check=where(_is_key_block),
        leaks=[
            f"«{_BEGIN}EC PRIVATE KEY-----\n<k3>\n<b10>==\n{_END}EC PRIVATE KEY-----»\n$ ls",
            f"«{_BEGIN}RSA PRIVATE KEY-----\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,<h32>\n\n"
            f"<k4>\n{_END}RSA PRIVATE KEY-----»",
            f"«{_BEGIN}PGP PRIVATE KEY BLOCK-----\n\n<k4>\n<b6>==\n=<a4>\n{_END}PGP PRIVATE KEY BLOCK-----»",
            f'{{"private_key": "«{_BEGIN}PRIVATE KEY-----\\n<b64>\\n<b64>\\n{_END}PRIVATE KEY-----»\\n"}}',
            f"key: |\n  «{_BEGIN}PRIVATE KEY-----\n  <b64>\n  <b12>\n  {_END}PRIVATE KEY-----»\nport: 1",
            f"+«{_BEGIN}OPENSSH PRIVATE KEY-----\n+<b70>\n+<b70>\n+{_END}OPENSSH PRIVATE KEY-----»",
            f"«{_BEGIN}PRIVATE KEY----- <b64> <b64> {_END}PRIVATE KEY-----»",
            f"«{_BEGIN}PRIVATE KEY-----\n<k3>\n<b9>»",
        ],
        lookalikes=[
            f"{_BEGIN}RSA PRIVATE KEY-----\n...\n{_END}RSA PRIVATE KEY-----",
            f'if text.startswith("{_BEGIN}PRIVATE KEY-----"):\n    load_private_key(text)',
        ],
    ),
    # Output that is cut to its tail has lost the first line.
    Rule(
        kind="private-key",
        triggers=["-----end "],
        pattern=rf"(?<![\w+/=])(?P<secret>(?:{_KEY_LINE}{{1,76}}+\r?\n){{1,110}}+-----END (?:{_ARMOUR})-----)",
        scope=Scope.NEARBY,
        check=where(_is_key_block),
        leaks=[f"«<b9>\n<k3>\n{_END}RSA PRIVATE KEY-----»\n"],
        lookalikes=[f"{_BEGIN}CERTIFICATE-----\n<k8>\n{_END}CERTIFICATE-----"],
    ),
    Rule(
        kind="private-key",
        triggers=["private-lines"],
        pattern=rf"Private-Lines: \d++\s++(?P<secret>{_KEY_LINE}{{16,}}+(?:\r?\n{_KEY_LINE}++(?![\w-]))*)",
        scope=Scope.TRIGGER,
        check=where(_is_key_block),
        leaks=["Private-Lines: 2\n«<k2>»\nPrivate-MAC: <h40>"],
        lookalikes=["Private-Lines: 2\n...\nPrivate-MAC: <h40>"],
    ),
    Rule(
        kind="private-key",
        triggers=['"kty"'],
        pattern=r'"(?:d|p|q|dp|dq|qi|k)": ?"(?P<secret>[\w-]{22,}+)"',
        scope=Scope.NEARBY,
        check=credentials,
        leaks=['{"kty":"EC","crv":"P-256","x":"<u43>","d":"«<u43>»"}'],
        lookalikes=['{"kty":"EC","crv":"P-256","x":"<u43>","d":"..."}'],
    ),
    Rule(
        kind="seed-phrase",
        triggers=["mnemonic", "seed", "recovery"],
        pattern=r"""(?:mnemonic|(?:seed|recovery)[ _-]?phrase)(?: is)?["':= \n]{1,6}"""
        r"(?P<secret>[a-z]{3,8}(?: [a-z]{3,8}\b){11,23})",
        scope=Scope.TRIGGER,
        check=where(_is_seed_phrase),
        leaks=["MNEMONIC='«ribbon lunar oyster canyon velvet harbor pigeon mosaic tunnel walnut ember quartz»'"],
        lookalikes=["MNEMONIC='...'"],
    ),
)
