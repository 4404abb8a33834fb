"""The formats that detect-secrets' own detectors judge.

Importing any detector takes longer than a whole commit hook, and several report only a part of a token, such as `ghp`.
So a rule here marks out a whole word that could be a token, and only then is the detector loaded and asked about it.
The detectors left out flag ids and ordinary words, take quadratic time, or cover less than another rule does.
"""

from functools import cache
from importlib import import_module
from typing import Any

from anvil_merge.secrets.rules.match_checks import random_tokens, tokens
from anvil_merge.secrets.rules.pattern_builders import ALNUM, alnum, prefixed, shaped, urlsafe
from anvil_merge.secrets.rules.rule import Check, Found, Matches, Scope

_LONGEST = 512  # some detectors take quadratic time on a longer word


@cache
def _detector(name: str) -> Any:
    module, _, plugin = name.partition(".")
    return getattr(import_module(f"detect_secrets.plugins.{module}"), plugin)()


def _asks(detector: str, candidates: Check = tokens) -> Check:
    """Make a check that asks a detector. Unlike `analyze_line`, `analyze_string` never calls the vendor."""

    def check(matches: Matches) -> Found:
        for match in matches:
            for start, end, kind in candidates(iter([match])):
                if any(_detector(detector).analyze_string(match["secret"][:_LONGEST])):
                    yield start, end, kind

    return check


RULES = (
    shaped(
        "aws-access-key",
        "AKIA|ASIA|ABIA|ACCA|A3T",
        rf"(?<!{ALNUM})(?P<secret>[A-Z0-9]{{20}})(?!{ALNUM})",
        scope=Scope.TRIGGER,
        check=_asks("aws.AWSKeyDetector"),
        leaks=["AKIA<U16>", "ASIA<U16>"],
        lookalikes=["AKIA<U9>EXAMPLE", "ASIAPACIFICREGION2026"],
    ),
    shaped(
        "discord-token",
        "MT|Mj|Mz|ND|NT|Nj|Nz|OD|OT",  # how a decimal id starts in base64
        rf"(?<![\w-])(?P<secret>[\w-]{{24,26}}\.[\w-]{{6}}\.{urlsafe(27)})",
        scope=Scope.TRIGGER,
        check=_asks("discord.DiscordBotTokenDetector", random_tokens),
        leaks=["MT<a24>.G<a5>.<u38>"],
    ),
    shaped(
        "github-token",
        "ghp_|gho_|ghu_|ghs_|ghr_",
        r"(?P<secret>\w{40,}+)",
        scope=Scope.TRIGGER,
        check=_asks("github_token.GitHubTokenDetector"),
        leaks=["ghp_<a36>", "gho_<a76>"],
    ),
    prefixed(
        "gitlab-token",
        "glpat-|gldt-|glft-|glsoat-|glrt-|glcbt-|glimt-|glptt-|glagent-|gloas-|GR1348941",
        urlsafe(20) + r"(?:\.[0-9a-z]{2}\.[0-9a-z]{9}|\.[0-9a-z]{9}\b)?",
        check=_asks("gitlab_token.GitLabTokenDetector"),
        leaks=["glpat-<u20>", "glrt-<u23>", "glpat-<u34>.01.<l9>", "glptt-<h40>"],
    ),
    shaped(
        "mailchimp-key",
        "-us1|-us2|-us3|-us4|-us5|-us6|-us7|-us8|-us9",
        rf"(?<!{ALNUM})(?P<secret>{ALNUM}{{32}}-us\d\d?)(?!{ALNUM})",
        check=_asks("mailchimp.MailchimpDetector"),
        leaks=["<h32>-us14"],
    ),
    prefixed(
        "pypi-token",
        "pypi-AgE",
        urlsafe(70),
        check=_asks("pypi_token.PypiTokenDetector"),
        leaks=["pypi-AgEIcHlwaS5vcmc<u150>"],
        lookalikes=["pypi-AgE<u150>"],
    ),
    prefixed(
        "sendgrid-key",
        "SG.",
        rf"{urlsafe(16)}\.{urlsafe(32)}",
        check=_asks("sendgrid.SendGridDetector"),
        leaks=["SG.<u22>.<u43>"],
        lookalikes=["SG.<a18>.<a43>"],
    ),
    prefixed(
        "slack-token",
        "xox",
        "[a-z]-" + urlsafe(8),
        check=_asks("slack.SlackDetector"),
        leaks=["xoxb-<d12>-<d13>-<a24>"],
    ),
    prefixed(
        "slack-webhook",
        "https://hooks.slack.com/services/",
        rf"\w++/\w++/{urlsafe(1)}",
        check=_asks("slack.SlackDetector"),
        leaks=["https://hooks.slack.com/services/T<U9>/B<U9>/<a24>"],
    ),
    prefixed(
        "square-token", "sq0csp-", urlsafe(40), check=_asks("square_oauth.SquareOAuthDetector"), leaks=["sq0csp-<u43>"]
    ),
    prefixed(
        "stripe-key",
        "sk_live_|rk_live_",
        alnum(20),
        check=_asks("stripe.StripeDetector"),
        leaks=["sk_live_<a99>", "rk_live_<a24>"],
        lookalikes=["pk_live_<a24>"],
    ),
    shaped(
        "telegram-token",
        ":AA",
        rf"(?<!\d)(?P<secret>\d{{8,10}}:AA{urlsafe(30)})",
        check=_asks("telegram_token.TelegramBotTokenDetector"),
        leaks=["<d10>:AA<u33>"],
    ),
    prefixed(
        "twilio-key",
        "SK",
        rf"[a-z0-9]{{32}}(?!{ALNUM})",
        check=_asks("twilio.TwilioKeyDetector"),
        leaks=["SK<h32>"],
        lookalikes=["Account AC<h32> made pi_<a24> for cus_<a14>"],
    ),
)
