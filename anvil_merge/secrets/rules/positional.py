"""Credentials that are known by their position in a file or in a call, with no name beside them."""

from anvil_merge.secrets.rules.match_checks import (
    credentials,
    password_follows,
    password_may_follow,
    passwords,
    random_tokens,
    token_follows,
    tokens,
)
from anvil_merge.secrets.rules.rule import Rule, Scope

_SPACE = r"[ \t]{0,80}+"
_LINE_BREAK = r"\s{1,120}+"

_FILES = (
    Rule(
        kind="password",
        triggers=["machine ", "default login"],
        pattern=rf"\b(?:machine {_SPACE}\S{{1,200}}+|default)"
        rf"(?:{_LINE_BREAK}login \S{{1,200}}+){_LINE_BREAK}password +",
        scope=Scope.TRIGGER,
        check=password_follows,
        leaks=["machine a.internal\n  login bob\n  password «<a14>»"],
        lookalikes=["machine a.internal\n  login bob\n  password $PASSWORD"],
    ),
    Rule(
        kind="password",
        triggers=[":543", ":643", ":*:"],
        pattern=r"""(?<![^\s"'])[\w.*-]{1,200}+:(?:[56]43\d|\*):(?!\d++:)[\w*-]{1,64}+:[\w.@*-]{1,64}+:(?P<secret>[^\s"']++)""",
        check=passwords,
        leaks=["db.internal:5432:app:bob:«<a14>»"],
        lookalikes=["root:*:0:0:System Administrator:/var/root", "db.internal:5432:app:bob:$PASSWORD"],
    ),
    Rule(
        kind="password-hash",
        triggers=[":$"],
        pattern=r"""(?<![^\s"'])[\w.-]{1,40}+:(?P<secret>\$(?:[156y]|2[abxy]|apr1)\$[\w$./=,]{20,}+)""",
        check=tokens,
        leaks=["bob:«$6$<a16>$<a86>»:19000:0:99999:7:::"],
        lookalikes=["bob:...:19000:0:99999:7:::"],
    ),
    Rule(
        kind="password",
        triggers=["identified ", "password"],
        pattern=r"""(?:IDENTIFIED (?:WITH \w{1,40} )?BY |\bPASSWORD[ (]N?)(?=['"][^\s'"])""",
        check=password_follows,
        leaks=["CREATE USER bob IDENTIFIED BY '«<p4>»';", "ALTER ROLE bob WITH PASSWORD '«<a14>»';"],
        lookalikes=["CREATE USER bob IDENTIFIED BY '$PASSWORD';"],
    ),
    Rule(
        kind="password",
        triggers=["identified by"],
        pattern=r"IDENTIFIED BY (?=\w)",
        check=password_may_follow,
        leaks=["CREATE USER bob IDENTIFIED BY «<a14>»;"],
        lookalikes=["CREATE USER bob IDENTIFIED BY $PASSWORD;"],
    ),
    Rule(
        kind="aws-secret-key",
        triggers=["akia"],
        pattern=r"""AKIA\w{16}[\s,:|/"']{1,20}(?P<secret>[A-Za-z0-9+/]{40})(?![\w+/])""",
        scope=Scope.TRIGGER,
        check=random_tokens,
        leaks=["bob,AKIA<U16>,«<b40>»"],
        lookalikes=["bob,AKIA<U9>EXAMPLE,<b30>EXAMPLEKEY"],
    ),
    Rule(
        kind="twilio-key",
        triggers=['"ac', "'ac"],
        pattern=r"""["'](?-i:AC)[0-9a-f]{32}["']?[,:]\s{0,20}["']?(?P<secret>[0-9a-f]{32})\b""",
        scope=Scope.TRIGGER,
        check=tokens,
        leaks=['Client("AC<h32>", "«<h32>»")'],
        lookalikes=['Client("AC<h32>", "YOUR_TOKEN_GOES_HERE")'],
    ),
    Rule(
        kind="password",
        triggers=["secret 0 ", "password 0 ", "snmp-server"],
        pattern=r"(?:(?:secret|password) 0|snmp-server community) ",
        check=password_may_follow,
        leaks=["username admin password 0 «<p4>»"],
        lookalikes=["username admin password 0 $PASSWORD"],
    ),
    # Elsewhere a secret id names a secret. Vault, Consul and Nomad print it beside an accessor, and there it is one.
    Rule(
        kind="labelled-secret",
        triggers=["accessor"],
        pattern=r"secret[ _]?id[\"':=| \t]{1,40}(?P<secret>[0-9a-f-]{36})\b",
        scope=Scope.NEARBY,
        check=credentials,
        leaks=["AccessorID:   <g1>\nSecretID:     «<g1>»"],
        lookalikes=["secret_id_accessor   <g1>", "Secret ID: <g1>"],
    ),
)

_CODE = (
    Rule(
        kind="password",
        triggers=["auth=", "auth =", "auth(", ".login(", "credential(", "credentials(", ".basic("],
        pattern=r"""(?:auth ?= ?\(|(?:BasicAuth|DigestAuth|\.login|\.auth|Credentials?|\.basic)\()"""
        r"""(?:"[^"\n]{0,80}"|'[^'\n]{0,80}'|\w{1,40}), ?(?=["'])""",
        check=password_follows,
        leaks=['get(url, auth=("bob", "«<a14>»"))'],
        lookalikes=['get(url, auth=("bob", "$PASSWORD"))'],
    ),
    Rule(
        kind="password",
        triggers=["getconnection"],
        pattern=r"""getConnection\([^,\n]{1,200}, ?"[^"\n]{1,80}", ?(?=")""",
        scope=Scope.TRIGGER,
        check=password_follows,
        leaks=['getConnection(url, "bob", "«<a14>»")'],
        lookalikes=['getConnection(url, "bob", "$PASSWORD")'],
    ),
    Rule(
        kind="secret",
        triggers=["jwt.", "fernet(", "hmac.new(", "createhmac("],
        pattern=r"""(?:jwt\.(?:sign|verify|encode|decode)\((?:[\w.]{1,40}|\{[^{}]{0,200}\}), ?|Fernet\(|hmac\.new\("""
        r"""|createHmac\(["']\w{1,10}["'], ?)(?=b?["'])""",
        scope=Scope.TRIGGER,
        check=token_follows,
        leaks=['jwt.sign(claims, "«<a32>»")'],
        lookalikes=['jwt.sign(claims, "YOUR_TOKEN_GOES_HERE")'],
    ),
    Rule(
        kind="password",
        triggers=["credentials", "creds", "login"],
        pattern=r"\b(?:credentials|creds|login)(?::| are| is| with) [\w.@-]{1,60}+(?: / |:(?!/))",
        check=password_may_follow,
        leaks=["Credentials: admin / «<p4>»"],
        lookalikes=["Credentials: admin / $PASSWORD"],
    ),
    Rule(
        kind="labelled-secret",
        triggers=["log in", "logged in", "login", "sign in", "signed in"],
        pattern=r"(?:log(?:ged)? ?in|sign(?:ed)? in)\b[^\n]{0,60}? (?:as|with|using|is) `?[\w.@-]{1,60}+`? ?/ ?",
        scope=Scope.TRIGGER,
        check=password_may_follow,
        leaks=["Logged in to the dashboard as admin / «<p4>» and it works"],
        lookalikes=["Sign in with Google / GitHub", "login with OAuth2/OIDC"],
    ),
)

RULES = _FILES + _CODE
