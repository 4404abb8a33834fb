"""The token formats of payment, chat and office services."""

from anvil_merge.secrets.rules.match_checks import random_tokens
from anvil_merge.secrets.rules.pattern_builders import (
    ALNUM,
    HEX,
    UUID,
    alnum,
    base64,
    dotted,
    hexits,
    prefixed,
    shaped,
    urlsafe,
)

_PAYMENTS = (
    prefixed(
        "stripe-key",
        "sk_test_|rk_test_|sk_prod_|rk_prod_|sk_org_",
        "(?:live_|test_)?" + alnum(20),
        leaks=["sk_test_<a24>", "sk_org_live_<a90>"],
    ),
    prefixed("webhook-secret", "whsec_", base64(24), leaks=["whsec_<a32>"]),
    prefixed("api-key", "sk_", "(?:[a-z]{2,8}_)?" + alnum(32), leaks=["sk_<h48>"]),
    prefixed("square-token", "sq0atp-|sq0rsp-", urlsafe(22), leaks=["sq0atp-<u22>"]),
    shaped(
        "access-token",
        "EAA",
        r"(?<![\w+/-])(?<![\w+/]\n)(?P<secret>EAA(?!AAA)[\w-]{57,}+)(?![+/=])",
        leaks=["EAAG<a120>"],
    ),
    prefixed(
        "braintree-token",
        "access_token$",
        rf"(?:production|sandbox)\$\w{{16}}\${hexits(32)}",
        leaks=["access_token$production$<l16>$<h32>"],
    ),
    prefixed("shopify-token", "shpat_|shpca_|shppa_|shpss_", alnum(32), leaks=["shpat_<h32>"]),
    prefixed(
        "plaid-token", "access-production-|access-development-|access-sandbox-", UUID, leaks=["access-production-<g1>"]
    ),
    prefixed(
        "paddle-key", "pdl_live_apikey_|pdl_sdbx_apikey_", r"\w{40,}+", leaks=["pdl_live_apikey_<l26>_<a22>_<a3>"]
    ),
    prefixed("flutterwave-key", "FLWSECK-|FLWSECK_TEST-", alnum(12) + "(?:-X)?", leaks=["FLWSECK-<h32>-X"]),
    prefixed(
        "mercado-pago-token",
        "APP_USR-",
        rf"\d{{8,20}}-\d{{6}}-{HEX}{{32}}-\d++",
        leaks=["APP_USR-<d16>-<d6>-<h32>-<d9>"],
    ),
    prefixed("shipping-token", "shippo_live_|shippo_test_|EZAK|EZTK", alnum(40), leaks=["shippo_live_<h40>"]),
    prefixed("wallet-key", "xprv|yprv|zprv", alnum(100), leaks=["xprv<a107>"]),
)

_CHAT_AND_WORK = (
    prefixed(
        "slack-token",
        "xapp-|xwfp-|xoxe-|xoxe.|xoxc-|xoxd-",
        r"[\w%+/=-]{30,}+",
        leaks=["xapp-1-<U11>-<d13>-<h64>", "xoxe.xoxp-1-<a160>", "xwfp-<d13>-<h32>"],
    ),
    prefixed("mailgun-key", "key-", r"(?<![\w-]key-)[0-9a-z]{32}(?![\w.-])", leaks=["key-<h32>"], check=random_tokens),
    prefixed("brevo-key", "xkeysib-|xsmtpsib-", urlsafe(64), leaks=["xkeysib-<h64>-<a16>"]),
    prefixed("resend-key", "re_", f"{ALNUM}{{8}}_{alnum(20)}", leaks=["re_<a8>_<a24>"], check=random_tokens),
    prefixed("mailersend-token", "mlsn.", hexits(60), leaks=["mlsn.<h64>"]),
    prefixed("notion-token", "ntn_|secret_", alnum(40), leaks=["ntn_<d11><a35>", "secret_<a43>"]),
    prefixed("linear-key", "lin_api_|lin_oauth_", alnum(36), leaks=["lin_api_<a40>"]),
    prefixed("figma-token", "figd_|figu_|figr_", urlsafe(36), leaks=["figd_<u40>"]),
    prefixed("hubspot-token", "pat-na1-|pat-na2-|pat-eu1-", UUID, leaks=["pat-na1-<g1>"]),
    prefixed("trello-token", "ATTA", "[0-9a-fA-F]{64,}+", leaks=["ATTA<h72>"]),
    prefixed("dropbox-token", "sl.", r"(?:u\.)?" + urlsafe(100), leaks=["sl.<u140>"]),
    prefixed("contentful-token", "CFPAT-", urlsafe(40), leaks=["CFPAT-<u43>"]),
    prefixed("typeform-token", "tfp_", r"\w{40,}+", leaks=["tfp_<a44>_<a12>"]),
    prefixed("apify-token", "apify_api_", alnum(30), leaks=["apify_api_<a36>"]),
    prefixed("mapbox-token", "sk.eyJ", dotted(12), leaks=["sk.<j22>"]),
    prefixed("salesforce-token", "00D", rf"{ALNUM}{{12,15}}![\w.]{{60,}}+", leaks=["00D<a12>!AQ<a94>"]),
    shaped(
        "twitter-token",
        "A" * 21,
        r"(?<![\w+/])(?P<secret>A{21}(?!A{3})[A-Za-z0-9%]{70,}+)(?![+/=])",
        leaks=["AAAAAAAAAAAAAAAAAAAAA<a30>%2F<a20>%3D<a40>"],
    ),
)

RULES = _PAYMENTS + _CHAT_AND_WORK
