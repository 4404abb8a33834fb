"""The patterns that come from detect-secrets' own plugins.

They gain a boundary on the left and run on to the end of the token, as several stop short of it. The plugins left out
flag ids and ordinary words, take quadratic time, or cover less than a rule in `contexts` does.
"""

import re

from detect_secrets.plugins.aws import AWSKeyDetector
from detect_secrets.plugins.base import RegexBasedDetector
from detect_secrets.plugins.discord import DiscordBotTokenDetector
from detect_secrets.plugins.github_token import GitHubTokenDetector
from detect_secrets.plugins.gitlab_token import GitLabTokenDetector
from detect_secrets.plugins.mailchimp import MailchimpDetector
from detect_secrets.plugins.pypi_token import PypiTokenDetector
from detect_secrets.plugins.sendgrid import SendGridDetector
from detect_secrets.plugins.slack import SlackDetector
from detect_secrets.plugins.square_oauth import SquareOAuthDetector
from detect_secrets.plugins.stripe import StripeDetector
from detect_secrets.plugins.telegram_token import TelegramBotTokenDetector
from detect_secrets.plugins.twilio import TwilioKeyDetector

from anvil_merge.secrets.rules.base import Detector, shaped


def _adopt(
    kind: str,
    plugin: RegexBasedDetector,
    triggers: str,
    *,
    only: str = "",
    before: str = r"(?<![A-Za-z0-9])",
    tail: str = r"[\w-]*+",
    check: str = "token",
) -> type[Detector]:
    """Take those patterns of a plugin that contain `only`."""
    sources = [f"(?{_inline_flags(regex)}:{regex.pattern})" for regex in plugin.denylist if only in regex.pattern]
    if not sources:
        raise LookupError(f"this version of detect-secrets has no pattern for {kind}")
    return shaped(kind, triggers, f"{before}(?P<secret>(?:{'|'.join(sources)}){tail})", check=check)


def _inline_flags(regex: re.Pattern[str]) -> str:
    return ("i" if regex.flags & re.IGNORECASE else "") + ("x" if regex.flags & re.VERBOSE else "")


_END = r"(?![A-Za-z0-9])"

DETECTORS = (
    _adopt("aws-access-key", AWSKeyDetector(), "AKIA|ASIA|ABIA|ACCA|A3T", only="AKIA", tail=_END),
    _adopt("discord-token", DiscordBotTokenDetector(), ".", before=r"(?<![\w-])", check="random"),
    _adopt("github-token", GitHubTokenDetector(), "ghp_|gho_|ghu_|ghs_|ghr_", before="", tail=r"\w*+"),
    _adopt(
        "gitlab-token",
        GitLabTokenDetector(),
        "glpat-|gldt-|glft-|glsoat-|glrt-|glcbt-|glimt-|glptt-|glagent-|gloas-|GR1348941",
        tail=r"[\w-]*+(?:\.[0-9a-z]{2}\.[0-9a-z]{9}|\.[0-9a-z]{9}\b)?",
    ),
    _adopt("mailchimp-key", MailchimpDetector(), "-us", tail=_END),
    _adopt("pypi-token", PypiTokenDetector(), "pypi-AgE"),
    _adopt("sendgrid-key", SendGridDetector(), "SG."),
    _adopt("slack-token", SlackDetector(), "xox", only="xox("),
    _adopt("slack-webhook", SlackDetector(), "hooks.slack.com", only="hooks"),
    _adopt("square-token", SquareOAuthDetector(), "sq0csp-"),
    _adopt("stripe-key", StripeDetector(), "k_live_", tail=r"\w*+"),
    _adopt("telegram-token", TelegramBotTokenDetector(), ":AA", before=r"(?<!\d)(?=\d++:AA)"),
    _adopt("twilio-key", TwilioKeyDetector(), "SK", only="SK", tail=_END),
)
