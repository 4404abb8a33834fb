"""Secrets known by their surroundings: armour, URLs, headers, configuration, code and prose.

A rule with no kind reports the kind that the value's name suggests.
"""

from anvil_merge.secrets.rules.base import anchored, context
from anvil_merge.secrets.rules.structure import KEYWORDS

_ANY_KEYWORD = "|".join(KEYWORDS)
# A name from its keyword on. Searching for the keyword is far faster than trying every word.
_NAME = rf"(?P<name>(?:{_ANY_KEYWORD})[\w.-]{{0,48}}+)"
_SPACE = r"[ \t]{0,80}+"
_LINE_BREAK = r"\s{1,120}+"
_TYPE = r"(?:: ?&?(?:'static )?[\w.\[\]]{1,30}(?: \| None)?| string|\[\d{0,4}\])"
_OPERATOR = rf"(?:{_TYPE}? ?(?<![=!<>])=(?=[ \"'])|=>|<-(?= )|:=|\?=|:-(?=\w)|=(?![=~])|:(?![:?+/]))"
# Members that describe an entry. No other may stand between its name and its value, as it may start the next entry.
_DETAILS = r"""(?:(?:type|sensitive|secret|secure|required|description)(?-i:[^\n,{}]{1,200}+[\s,"']{1,120}+)){0,4}"""
_URL_END = r"""[^\s"'<>\\)\]]"""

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

_KEYS = (
    context("private-key", "private key|static key", "key-block",
            rf"(?P<secret>-{{4,5}} ?BEGIN (?:{_ARMOUR}) ?-{{4,5}}{_KEY_BODY}{_KEY_END})"),
    # Output that is cut to its tail has lost the first line.
    context("private-key", "-----end ", "key-block",
            rf"(?<![\w+/=])(?P<secret>(?:{_KEY_LINE}{{1,76}}+\r?\n){{1,110}}+-----END (?:{_ARMOUR})-----)"),
    context("private-key", "private-lines", "key-block",
            rf"Private-Lines: \d++\s++(?P<secret>{_KEY_LINE}{{16,}}+(?:\r?\n{_KEY_LINE}++(?![\w-]))*)"),
    context("private-key", '"kty"', "credential", r'"(?:d|p|q|dp|dq|qi|k)": ?"(?P<secret>[\w-]{22,}+)"'),
    context("seed-phrase", "mnemonic|phrase", "seed-phrase",
            r"""(?:mnemonic|(?:seed|recovery)[ _-]?phrase)(?: is)?["':= \n]{1,6}"""
            r"(?P<secret>[a-z]{3,8}(?: [a-z]{3,8}\b){11,23})"),
)  # fmt: skip

_URLS = (
    context("url-password", "://", "password",
            r"""://[^\s:/"'\\]{0,128}+:(?!\d{1,5}[/?#,])(?P<secret>[^\s/"\\]{1,4096}|[\w+/=]{16,200})@(?=[\w\[$<{/])"""),
    context("url-token", "://", "credential",
            r"://(?P<secret>[\w-]{20,}+)(?::(?:x-oauth-basic)?)?@(?![\w.-]{0,80}sentry)"),
    context("url-password", "@tcp(|@unix(", "password", r"""\w:(?P<secret>[^\s:"']{1,128})@(?:tcp|unix)\("""),
    context("url-password", "jdbc:oracle", "password", r"jdbc:oracle:\w++:\w++/(?P<secret>[^\s@]{1,128})@"),
    context("url-signature", "sig=|signature=", "credential",
            r"[?&;](?:sig|X-Amz-Signature|X-Goog-Signature|(?-i:Signature))=(?P<secret>[\w%+/=~-]{20,}+)"),
    context("url-token", "code=", "credential", r"azurewebsites\.net/[^\s?]{1,200}\?code=(?P<secret>[\w%+/=-]++)"),
    context("url-token", "infura.io|alchemy.com|quiknode.pro|appid=", "token",
            r"(?:infura\.io/(?:ws/)?v3/|alchemy\.com/v2/|quiknode\.pro/|[?&](?-i:appid)=(?=\w{32}))"
            r"(?P<secret>[\w-]{20,}+)"),
    context("webhook-url", "/hooks/", "random", r"://[\w.:-]{1,100}+/hooks/(?P<secret>[a-z0-9]{26})(?![\w./-])"),
    context("webhook-url", "hook", "random",
            r"discord(?:app)?\.com/api/(?:v\d++/)?webhooks/\d++/(?P<secret>[\w-]{30,}+)",
            r"hooks\.slack\.com/(?:workflows|triggers)/(?P<secret>[\w/]{30,}+)"),
    context("webhook-url", "hook", "token",
            rf"(?:office(?:365)?\.com/webhook(?:b2)?|hooks\.zapier\.com/hooks/catch|/bot/v2/hook)/"
            rf"(?P<secret>{_URL_END}{{12,}}+)"),
)  # fmt: skip

_HEADERS = (
    context("basic-auth", "basic ", "basic", r"\bBasic (?P<secret>[A-Za-z0-9+/]{8,}+={0,2})"),
    context("bearer-token", "bearer", "credential", r"\bBearer[ \t]{1,4}(?P<secret>[\w~+/|:%.-]{12,}(?<![.:])={0,4})"),
    context("authorization", "authorization", "credential",
            r"""Authorization["'\]]{0,2} ?(?:=>|[:=,]) {0,4}["']?(?!AWS4|Digest)[\w-]{2,24} """
            r"""(?P<secret>[\w~+/|:%.-]{12,}(?<![.:])={0,4})(?![\w=]|(?<==)"\w)"""),
    context("session-cookie", "cookie", "cookies", r"""cookies?["']? ?[:=] ?["']?(?P<secret>[^\n]++)"""),
    context("session-cookie", "sess|connect.sid", "credential",
            r"(?:JSESSIONID|PHPSESSID|connect\.sid|_gitlab_session|\b(?-i:sessionid))[=\t](?P<secret>[\w%+/.:-]{16,}+)"),
)  # fmt: skip

_FILES = (
    context("password", "machine |default login", "password-follows",
            rf"\b(?:machine {_SPACE}\S{{1,200}}+|default)(?:{_LINE_BREAK}login \S{{1,200}}+){_LINE_BREAK}password +"),
    context("password", ":543|:643|:*:", "password",
            r"""(?<![^\s"'])[\w.*-]{1,200}+:(?:[56]43\d|\*):[\w*-]{1,64}+:[\w.@*-]{1,64}+:(?P<secret>[^\s"']++)"""),
    context("password-hash", ":$", "token",
            r"""(?<![^\s"'])[\w.-]{1,40}+:(?P<secret>\$(?:[156y]|2[abxy]|apr1)\$[\w$./=,]{20,}+)"""),
    context("password", "identified |password", "password-follows",
            r"""(?:IDENTIFIED (?:WITH \w{1,40} )?BY |\bPASSWORD[ (]N?)(?=['"][^\s'"])"""),
    context("password", "identified by", "password-may-follow", r"IDENTIFIED BY (?=\w)"),
    context("aws-secret-key", "akia", "random", 
            r"""AKIA\w{16}[\s,:|/"']{1,20}(?P<secret>[A-Za-z0-9+/]{40})(?![\w+/])"""),
    context("twilio-key", "\"ac|'ac", "token",
            r"""["'](?-i:AC)[0-9a-f]{32}["']?[,:]\s{0,20}["']?(?P<secret>[0-9a-f]{32})\b"""),
    context("password", "secret 0 |password 0 |snmp-server", "password-may-follow",
            r"(?:(?:secret|password) 0|snmp-server community) "),
)  # fmt: skip

_CODE = (
    context("password", "auth|login|credential|getconnection", "password-follows",
            r"""(?:auth ?= ?\(|(?:BasicAuth|DigestAuth|\.login|\.auth|Credentials?|\.basic)\()"""
            r"""(?:"[^"\n]{0,80}"|'[^'\n]{0,80}'|\w{1,40}), ?(?=["'])""",
            r"""getConnection\([^,\n]{1,200}, ?"[^"\n]{1,80}", ?(?=")"""),
    context("secret", "jwt.|fernet(|hmac", "token-follows",
            r"""(?:jwt\.(?:sign|verify|encode|decode)\((?:[\w.]{1,40}|\{[^{}]{0,200}\}), ?|Fernet\(|hmac\.new\("""
            r"""|createHmac\(["']\w{1,10}["'], ?)(?=b?["'])"""),
    context("password", "credentials|creds|login", "password-may-follow",
            r"\b(?:credentials|creds|login)(?::| are| is| with) [\w.@-]{1,60}+(?: / |:(?!/))"),
)  # fmt: skip

_NAMED = (
    anchored("", _ANY_KEYWORD, "assignment",
             rf"""{_NAME}(?: \d\b)?["'`\]*]{{0,3}}+{_SPACE}{_OPERATOR}(?:\*\* )?{_SPACE}"""),
    anchored("", _ANY_KEYWORD, "labelled",
             rf"{_NAME}(?:"
             r"\"?(?: [^<>\n]{1,60})?>(?:<!\[CDATA\[)?(?=[^<\n]{1,600}+</|[^<\n]{1,200}\]\]>)"  # XML element
             r"""|\((?=["'][^\s"']{1,300}+["']\))"""  # setPassword("value")
             rf"|</key>{_LINE_BREAK}<string>"  # property list
             rf"""|(?-i:[\s"',:={{]{{1,130}}+){_DETAILS}"""  # the value beside its name, or nested under it
             r"""(?P<member>value|default)(?-i:["' ]{0,20}+[:=] ?)"""
             r"""|["'], ?(?=["'])"""  # setenv("NAME", "value")
             rf"|:(?: [|>]-?)?\r?\n{_SPACE}(?:- )?(?=[\w+/=.-]{{16,}}+(?![^\s\"]))"  # value on the next line
             rf"""|" \{{[^{{}}]{{0,200}}?\bdefault{_SPACE}= """  # Terraform variable
             rf"|`?{_SPACE}\| {_SPACE}(?=\S{{1,300}}+ {_SPACE}\|)"  # table row
             r")"),
    anchored("", _ANY_KEYWORD, "spaced",
             rf"{_NAME}(?P<verb>(?:(?: is generated)? (?:for|of|on)(?: [\w@.-]{{1,60}}+){{1,4}}?)?"
             r"(?: (?:is now|is|was|set to|changed to|reset to|to)\b:?|:)|)[ \t]{1,40}+(?=[^\s-]\S{4})"),
)  # fmt: skip

DETECTORS = _KEYS + _URLS + _HEADERS + _FILES + _CODE + _NAMED
