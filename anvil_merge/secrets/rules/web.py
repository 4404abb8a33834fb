"""Credentials in URLs and in HTTP headers."""

from anvil_merge.secrets import value_checks
from anvil_merge.secrets.encodings import from_base64
from anvil_merge.secrets.name_roles import NameRole
from anvil_merge.secrets.rules.match_checks import cookies, credentials, passwords, random_tokens, tokens
from anvil_merge.secrets.rules.rule import Rule, Scope, where
from anvil_merge.secrets.value_checks import Style

_URL_END = r"""[^\s"'<>\\)\]]"""


def _is_basic(text: str) -> bool:
    user, colon, password = (from_base64(text) or "").partition(":")
    if not colon or not (user + password).isprintable():
        return False
    return value_checks.fits(NameRole.PASSWORD, password, Style.LITERAL) or value_checks.fits(
        NameRole.TOKEN, user, Style.LITERAL
    )


_URLS = (
    Rule(
        kind="url-password",
        triggers=["://"],
        pattern=r"""://[^\s:/"'\\]{0,128}+:(?!\d{1,5}[/?#,])(?P<secret>[^\s/"\\]{1,4096}|[\w+/=]{16,200})@(?=[\w\[$<{/])""",
        scope=Scope.TRIGGER,
        check=passwords,
        leaks=[
            "mongodb+srv://app:«<a16>»@cluster0.mongodb.net/db?retryWrites=true",
            "amqp://worker:«<p4>»@mq:5672/",
            "postgres://app:«<a5>@<a8>»@db/app",
            "mysql://app:«<a6>%40<a6>»@db/app",
            "https://oauth2:«<a20>»@git.internal/a.git",
        ],
        lookalikes=[
            "postgres://postgres:postgres@localhost/app",
            "deb https://apt:debian@example.org/debian",
            "https://jo:a%20secret@a.internal",
            "postgres://{user}:{password}@{host}/app",
            "redis://:$REDIS_PASSWORD@cache:6379",
        ],
    ),
    Rule(
        kind="url-token",
        triggers=["://"],
        pattern=r"://(?P<secret>[\w-]{20,}+)(?::(?:x-oauth-basic)?)?@(?![\w.-]{0,80}sentry)",
        scope=Scope.TRIGGER,
        check=credentials,
        leaks=["https://«<h40>»@git.internal/a.git"],
        lookalikes=["https://YOUR_TOKEN_GOES_HERE@git.internal/a.git"],
    ),
    Rule(
        kind="url-password",
        triggers=["@tcp(", "@unix("],
        pattern=r"""\w:(?P<secret>[^\s:"']{1,128})@(?:tcp|unix)\(""",
        check=passwords,
        leaks=["app:«<a14>»@tcp(db:3306)/app"],
        lookalikes=["app:$PASSWORD@tcp(db:3306)/app"],
    ),
    Rule(
        kind="url-password",
        triggers=["jdbc:oracle"],
        pattern=r"jdbc:oracle:\w++:\w++/(?P<secret>[^\s@]{1,128})@",
        check=passwords,
        leaks=["jdbc:oracle:thin:scott/«<a12>»@db:1521/x"],
        lookalikes=["jdbc:oracle:thin:scott/$PASSWORD@db:1521/x"],
    ),
    Rule(
        kind="url-signature",
        triggers=["sig=", "signature="],
        pattern=r"[?&;](?:sig|X-Amz-Signature|X-Goog-Signature|(?-i:Signature))=(?P<secret>[\w%+/=~-]{20,}+)",
        check=credentials,
        leaks=[
            "https://a.blob.core.windows.net/c?sv=2024-11-04&sig=«<a30>%2B<a12>%3D»&sp=r",
            "https://b.s3.amazonaws.com/k?X-Amz-Expires=60&X-Amz-Signature=«<h64>»",
        ],
        lookalikes=["https://a.blob.core.windows.net/c?sv=2024-11-04&sig=YOUR_TOKEN_GOES_HERE&sp=r"],
    ),
    Rule(
        kind="url-token",
        triggers=["code="],
        pattern=r"azurewebsites\.net/[^\s?]{1,200}\?code=(?P<secret>[\w%+/=-]++)",
        check=credentials,
        leaks=["https://f.azurewebsites.net/api/run?code=«<u54>==»"],
        lookalikes=["https://f.azurewebsites.net/api/run?code=YOUR_TOKEN_GOES_HERE"],
    ),
    Rule(
        kind="url-token",
        triggers=["infura.io", "alchemy.com", "quiknode.pro", "appid="],
        pattern=r"(?:infura\.io/(?:ws/)?v3/|alchemy\.com/v2/|quiknode\.pro/|[?&](?-i:appid)=(?=\w{32}))"
        r"(?P<secret>[\w-]{20,}+)",
        check=tokens,
        leaks=["https://mainnet.infura.io/v3/«<h32>»"],
        lookalikes=["https://mainnet.infura.io/v3/YOUR_TOKEN_GOES_HERE"],
    ),
    Rule(
        kind="webhook-url",
        triggers=["/hooks/"],
        pattern=r"://[\w.:-]{1,100}+/hooks/(?P<secret>[a-z0-9]{26})(?![\w./-])",
        check=random_tokens,
        leaks=["https://chat.internal/hooks/«<l26>»"],
        lookalikes=["https://chat.internal/hooks/YOUR_TOKEN_GOES_HERE"],
    ),
    Rule(
        kind="webhook-url",
        triggers=["hook"],
        pattern=r"discord(?:app)?\.com/api/(?:v\d++/)?webhooks/\d++/(?P<secret>[\w-]{30,}+)",
        check=random_tokens,
        leaks=["https://discord.com/api/webhooks/<d18>/«<u68>»"],
        lookalikes=["https://discord.com/api/webhooks/<d18>/YOUR_TOKEN_GOES_HERE"],
    ),
    Rule(
        kind="webhook-url",
        triggers=["hook"],
        pattern=r"hooks\.slack\.com/(?:workflows|triggers)/(?P<secret>[\w/]{30,}+)",
        check=random_tokens,
        leaks=["https://hooks.slack.com/triggers/«T<U9>/<d13>/<h32>»"],
        lookalikes=["https://hooks.slack.com/triggers/YOUR_TOKEN_GOES_HERE"],
    ),
    Rule(
        kind="webhook-url",
        triggers=["hook"],
        pattern=rf"(?:office(?:365)?\.com/webhook(?:b2)?|hooks\.zapier\.com/hooks/catch|/bot/v2/hook)/"
        rf"(?P<secret>{_URL_END}{{12,}}+)",
        check=tokens,
        leaks=["https://a.webhook.office.com/webhookb2/«<g1>@<g1>/IncomingWebhook/<h32>/<g1>»"],
        lookalikes=["https://a.webhook.office.com/webhookb2/YOUR_TOKEN_GOES_HERE"],
    ),
)

_HEADERS = (
    Rule(
        kind="basic-auth",
        triggers=["basic "],
        pattern=r"\bBasic (?P<secret>[A-Za-z0-9+/]{8,}+={0,2})",
        check=where(_is_basic),
        leaks=["Proxy-Authorization: Basic «<B12>»"],
        lookalikes=["Proxy-Authorization: Basic YOUR_TOKEN_GOES_HERE"],
    ),
    Rule(
        kind="bearer-token",
        triggers=["bearer"],
        pattern=r"\bBearer[ \t]{1,4}(?P<secret>[\w~+/|:%.-]{12,}(?<![.:])={0,4})",
        check=credentials,
        leaks=["> Authorization: Bearer «<u40>»"],
        lookalikes=["Authorization: Bearer YOUR_ACCESS_TOKEN"],
    ),
    Rule(
        kind="authorization",
        triggers=["authorization"],
        pattern=r"""Authorization["'\]]{0,2} ?(?:=>|[:=,]) {0,4}["']?(?!AWS4|Digest)[\w-]{2,24} """
        r"""(?P<secret>[\w~+/|:%.-]{12,}(?<![.:])={0,4})(?![\w=]|(?<==)"\w)""",
        check=credentials,
        leaks=["Authorization: Token «<h40>»", '{"Authorization": "ApiKey «<b58>==»"}'],
        lookalikes=["Authorization: Token YOUR_TOKEN_GOES_HERE"],
    ),
    Rule(
        kind="session-cookie",
        triggers=["cookie"],
        pattern=r"""cookies?["']? ?[:=] ?["']?(?P<secret>[^\n]++)""",
        check=cookies,
        leaks=["Cookie: theme=dark; session=«<u40>»; _ga=GA1.2.3", "Set-Cookie: __Host-sid=«<h32>»; Path=/; HttpOnly"],
        lookalikes=["Set-Cookie: _ga=GA1.2.<d9>.<d10>; theme=dark"],
    ),
    Rule(
        kind="session-cookie",
        triggers=["sess", "connect.sid"],
        pattern=r"(?:JSESSIONID|PHPSESSID|connect\.sid|_gitlab_session|\b(?-i:sessionid))[=\t](?P<secret>[\w%+/.:-]{16,}+)",
        check=credentials,
        leaks=["jar has JSESSIONID=«<h32>»", "_gitlab_session=«<h32>»"],
        lookalikes=["jar has JSESSIONID=YOUR_TOKEN_GOES_HERE"],
    ),
)

RULES = _URLS + _HEADERS
