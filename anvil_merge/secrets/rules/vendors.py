"""Token formats that identify themselves, and that detect-secrets lacks or matches unsafely.

Lengths are lower bounds, since vendors lengthen tokens and logs truncate them. A body whose class includes its own
prefix must be either the end of the pattern or bounded, or else repeating the prefix takes quadratic time.
"""

from anvil_merge.secrets.rules.base import prefixed, shaped

ALNUM = "[A-Za-z0-9]"
HEX = "[0-9a-f]"
URLSAFE = r"[\w-]"
BASE64 = "[A-Za-z0-9+/]"
UUID = f"{HEX}{{8}}(?:-{HEX}{{4}}){{3}}-{HEX}{{12}}"


def alnum(least: int) -> str:
    return f"{ALNUM}{{{least},}}+"


def hexits(least: int) -> str:
    return f"{HEX}{{{least},}}+"


def urlsafe(least: int) -> str:
    return f"{URLSAFE}{{{least},}}+"


def base64(least: int) -> str:
    return rf"[\w+/-]{{{least},}}+={{0,2}}"


def dotted(least: int) -> str:
    return urlsafe(least) + rf"(?:\.{URLSAFE}{{2,}}+)*"


_AI = (
    prefixed("anthropic-key", "sk-ant-", urlsafe(24)),
    prefixed("openai-key", "sk-proj-|sk-svcacct-|sk-admin-|sk-None-", urlsafe(24)),
    prefixed("openrouter-key", "sk-or-v1-", alnum(32)),
    prefixed("langfuse-key", "sk-lf-", UUID),
    # OpenAI's older keys, DeepSeek, Moonshot, Stability, LiteLLM and others share this prefix.
    prefixed("api-key", "sk-", rf"(?:[a-z]{{2,8}}-){{0,2}}{ALNUM}{{20}}{URLSAFE}*+"),
    prefixed("huggingface-token", "hf_|api_org_|hf_oauth_", alnum(30)),
    prefixed("huggingface-token", "hf_oauth_eyJ|hf_jwt_eyJ", dotted(10)),
    prefixed("groq-key", "gsk_", alnum(40)),
    prefixed("xai-key", "xai-", alnum(40)),
    prefixed("perplexity-key", "pplx-", alnum(40)),
    prefixed("replicate-token", "r8_", alnum(30)),
    prefixed("cerebras-key", "csk-", alnum(40)),
    prefixed("fireworks-key", "fw_", alnum(22), "random"),
    prefixed("together-key", "tgp_v1_", urlsafe(36)),
    prefixed("nvidia-key", "nvapi-", urlsafe(40)),
    prefixed("anyscale-key", "esecret_", alnum(20)),
    prefixed("langsmith-key", "lsv2_pt_|lsv2_sk_|ls__", alnum(30)),
    prefixed("llamacloud-key", "llx-", alnum(40)),
    prefixed("pinecone-key", "pcsk_|pckey_", r"\w{40,}+"),
    prefixed("tavily-key", "tvly-", "(?:dev-|prod-)?" + alnum(24)),
    prefixed("firecrawl-key", "fc-", rf"(?<![/-]fc-){HEX}{{32}}\b"),
    prefixed("jina-key", "jina_", urlsafe(50)),
    prefixed("voyage-key", "pa-", rf"{URLSAFE}{{43}}(?![\w-])", "random"),
    prefixed("runpod-key", "rpa_", alnum(40)),
    prefixed("wandb-key", "wandb_v1_", r"\w{40,}+"),
    prefixed("bedrock-key", "ABSK|bedrock-api-key-", base64(80)),
)

_CLOUD = (
    prefixed("google-api-key", "AIza|AQ.Ab", urlsafe(30)),
    prefixed("google-oauth-secret", "GOCSPX-", urlsafe(24)),
    prefixed("google-oauth-token", "ya29.", r"(?:[a-z]\.)?" + dotted(24)),
    prefixed("google-oauth-token", "1//0", urlsafe(36), "random"),
    shaped("firebase-key", ":APA91b", rf"(?<![\w-])(?P<secret>AAAA{URLSAFE}{{7}}:APA91b{urlsafe(100)})"),
    prefixed("aws-session-token", "IQoJb3JpZ2lu|FwoGZXIvYXdz|FQoGZXIvYXdz", base64(60)),
    shaped("azure-client-secret", "Q~", r"(?<![\w~.-])(?P<secret>[\w~.-]{3}\dQ~[\w~.-]{30,}+)"),
    shaped("azure-key", "JQQJ9", rf"(?<!{ALNUM})(?P<secret>{ALNUM}{{52}}JQQJ9{alnum(19)}={{0,2}})"),
    shaped("azure-key", "AZDO", rf"(?<![\w+/])(?P<secret>{ALNUM}{{76}}AZDO{ALNUM}{{4}})(?![\w+/])"),
    shaped(
        "azure-key",
        "+ASt|+ABa|+ACR|+ASb|+AEh|AzCa|AzFu|AzSe|ACDb",
        r"(?<![\w+/-])(?<![\w+/]{60}\n)(?P<secret>[\w+/-]{33,76}"
        r"(?:\+A(?:St|Ba|CR|Sb|Eh)|Az(?:Ca|Fu|Se)|ACDb)[\w+/-]{5,6}={0,2})"
        r"(?![\w+/])",
    ),
    prefixed("alibaba-key", "LTAI", rf"{ALNUM}{{12,20}}\b"),
    prefixed("tencent-key", "AKID", rf"{ALNUM}{{32}}\b"),
    prefixed("yandex-key", "AQVN|y0_", urlsafe(35), "random"),
    prefixed("digitalocean-token", "dop_v1_|doo_v1_|dor_v1_", hexits(40)),
    prefixed("cloudflare-token", "cfut_|cfat_|cfk_", alnum(40)),
    prefixed("cloudflare-token", "v1.0-", f"{HEX}{{24}}-{hexits(100)}"),
    prefixed("heroku-token", "HRKU-", urlsafe(36)),
    prefixed("fly-token", "fo1_|fm1a_|fm1r_|fm2_", base64(40)),
    prefixed("vercel-token", "vcp_|vci_|vca_|vcr_|vck_|vercel_blob_rw_", r"\w{24,}+", "random"),
    prefixed("netlify-token", "nfp_|nfc_|nfo_|nfu_|nfb_", alnum(30)),
    prefixed("render-key", "rnd_", alnum(24), "random"),
    prefixed("deno-token", "ddp_|ddo_", alnum(32)),
    prefixed("pulumi-token", "pul-", hexits(40)),
    shaped("terraform-token", ".atlasv1.", rf"(?<!{ALNUM})(?P<secret>{ALNUM}{{14}}\.atlasv1\.{base64(50)})"),
    prefixed("vault-token", "hvs.|hvb.|hvr.", urlsafe(24)),
    prefixed("doppler-token", "dp.", r"(?:pt|st|ct|sa|said|scim|audit)\.(?:[\w-]{1,35}\.)?" + alnum(36)),
    prefixed("1password-token", "ops_eyJ", base64(60)),
    prefixed("1password-key", "A3-", r"[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}"),
    prefixed("tailscale-key", "tskey-", urlsafe(20)),
    prefixed("openshift-token", "sha256~", urlsafe(43)),
    shaped("k3s-token", "::server:|::node:", rf"(?P<secret>K10{HEX}{{64}}::(?:server|node):\w++)"),
    prefixed("age-key", "AGE-SECRET-KEY-1", "[A-Z0-9]{50,}+"),
)

_SOURCE_AND_PACKAGES = (
    prefixed("github-token", "github_pat_", r"\w{30,}+"),
    prefixed("github-token", "ghs_", r"\d{1,12}_eyJ" + dotted(10)),
    prefixed("gitlab-token", "glpat-|glrt-|gldt-|glft-", dotted(51)),
    prefixed("gitlab-token", "glffct-|glwt-|glrtr-|glptt-", dotted(20)),
    prefixed("gitlab-token", "glcbt-eyJ", dotted(10)),
    prefixed("atlassian-token", "ATATT3|ATCTT3", r"[\w=-]{40,}+"),
    prefixed("bitbucket-token", "ATBB|BBDC-", base64(28), "random"),
    prefixed("sourcegraph-token", "sgp_", r"\w{40,}+"),
    prefixed("npm-token", "npm_", alnum(32)),
    prefixed("rubygems-key", "rubygems_", hexits(40)),
    prefixed("nuget-key", "oy2", r"[a-z0-9]{43}\b"),
    prefixed("crates-token", "cio", rf"{ALNUM}{{32}}(?![\w+/=-])", "random"),
    prefixed("clojars-token", "CLOJARS_", alnum(50)),
    prefixed("docker-token", "dckr_pat_|dckr_oat_", urlsafe(24)),
    prefixed("artifactory-token", "AKCp|cmVmdGtu", alnum(50)),
    prefixed("circleci-token", "CCIPAT_|CCIPRJ_", r"\w{40,}+"),
    prefixed("buildkite-token", "bkua_|bkct_|bkaa_|bkar_|bkpt_|bkpat_|bkps_", dotted(36)),
    prefixed("buildkite-token", "bkaj_", dotted(12)),
    prefixed("sonar-token", "squ_|sqp_|sqa_", hexits(40)),
    prefixed("snyk-token", "snyk_uat.|snyk_sat.", dotted(8)),
    prefixed("postman-key", "PMAK-", f"{ALNUM}{{24}}-{alnum(30)}"),
    prefixed("prefect-key", "pnu_|pnb_", alnum(36)),
)

_DATA_AND_MONITORING = (
    prefixed("databricks-token", "dapi|dose", rf"{HEX}{{32}}(?:-\d)?"),
    prefixed("supabase-key", "sbp_|sb_secret_", urlsafe(24)),
    prefixed("planetscale-token", "pscale_tkn_|pscale_pw_|pscale_oauth_", dotted(30)),
    prefixed("neon-key", "napi_", alnum(48)),
    prefixed("neon-password", "npg_", alnum(12)),
    prefixed("aiven-password", "AVNS_", urlsafe(16)),
    prefixed("mongodb-key", "mdb_sa_sk_", urlsafe(30)),
    prefixed("astra-token", "AstraCS:", f"{ALNUM}{{20,30}}:{hexits(40)}"),
    prefixed("cockroach-key", "CCDB1_", r"\w{40,}+"),
    prefixed("xata-key", "xau_", alnum(30)),
    prefixed("airtable-token", "pat", rf"{ALNUM}{{14}}\.{hexits(60)}"),
    prefixed("datadog-token", "ddpat_|ddsat_|ddapp_", r"\w{30,}+"),
    prefixed("grafana-token", "glsa_|glc_|eyJrIjoi", base64(32)),
    prefixed("sentry-token", "sntrys_|sntryu_|sntrya_|sntryi_", r"[\w+/=]{40,}+"),
    prefixed("new-relic-key", "NRAK-|NRAA-|NRII-|NRIQ-|NRRA-", urlsafe(24)),
    shaped("new-relic-key", "NRAL", rf"\b(?P<secret>{ALNUM}{{36}}NRAL)\b"),
    prefixed("dynatrace-token", "dt0c01.|dt0s01.|dt0s02.|dt0s16.", rf"{ALNUM}{{8,24}}\.{alnum(60)}"),
    prefixed("honeycomb-key", "hcaik_|hcxik_|hcamk_", alnum(26)),
    prefixed("posthog-key", "phx_|phs_", alnum(36)),
    prefixed("launchdarkly-key", "sdk-|api-", rf"(?<![\w-]....){UUID}(?![\w-])"),
)

_PAYMENTS = (
    prefixed("stripe-key", "sk_test_|rk_test_|sk_prod_|rk_prod_|sk_org_", "(?:live_|test_)?" + alnum(20)),
    prefixed("webhook-secret", "whsec_", base64(24)),
    # ElevenLabs, Clerk, WorkOS, Paystack and others share this prefix.
    prefixed("api-key", "sk_", "(?:[a-z]{2,8}_)?" + alnum(32)),
    prefixed("square-token", "sq0atp-|sq0rsp-", urlsafe(22)),
    shaped("access-token", "EAA", r"(?<![\w+/-])(?<![\w+/]\n)(?P<secret>EAA(?!AAA)[\w-]{57,}+)(?![+/=])"),
    prefixed("braintree-token", "access_token$", rf"(?:production|sandbox)\$\w{{16}}\${hexits(32)}"),
    prefixed("shopify-token", "shpat_|shpca_|shppa_|shpss_", alnum(32)),
    prefixed("plaid-token", "access-production-|access-development-|access-sandbox-", UUID),
    prefixed("paddle-key", "pdl_live_apikey_|pdl_sdbx_apikey_", r"\w{40,}+"),
    prefixed("flutterwave-key", "FLWSECK-|FLWSECK_TEST-", alnum(12) + "(?:-X)?"),
    prefixed("mercado-pago-token", "APP_USR-", rf"\d{{8,20}}-\d{{6}}-{HEX}{{32}}-\d++"),
    prefixed("shipping-token", "shippo_live_|shippo_test_|EZAK|EZTK", alnum(40)),
    prefixed("wallet-key", "xprv|yprv|zprv", alnum(100)),
)

_CHAT_AND_WORK = (
    prefixed("slack-token", "xapp-|xwfp-|xoxe-|xoxe.|xoxc-|xoxd-", r"[\w%+/=-]{30,}+"),
    prefixed("mailgun-key", "key-", r"(?<![\w-]key-)[0-9a-z]{32}(?![\w.-])", "random"),
    prefixed("brevo-key", "xkeysib-|xsmtpsib-", urlsafe(64)),
    prefixed("resend-key", "re_", f"{ALNUM}{{8}}_{alnum(20)}", "random"),
    prefixed("mailersend-token", "mlsn.", hexits(60)),
    prefixed("notion-token", "ntn_|secret_", alnum(40)),
    prefixed("linear-key", "lin_api_|lin_oauth_", alnum(36)),
    prefixed("figma-token", "figd_|figu_|figr_", urlsafe(36)),
    prefixed("hubspot-token", "pat-na1-|pat-na2-|pat-eu1-", UUID),
    prefixed("trello-token", "ATTA", "[0-9a-fA-F]{64,}+"),
    prefixed("dropbox-token", "sl.", r"(?:u\.)?" + urlsafe(100)),
    prefixed("contentful-token", "CFPAT-", urlsafe(40)),
    prefixed("typeform-token", "tfp_", r"\w{40,}+"),
    prefixed("apify-token", "apify_api_", alnum(30)),
    prefixed("mapbox-token", "sk.eyJ", dotted(12)),
    prefixed("salesforce-token", "00D", rf"{ALNUM}{{12,15}}![\w.]{{60,}}+"),
    shaped("twitter-token", "A" * 21, r"(?<![\w+/])(?P<secret>A{21}(?!A{3})[A-Za-z0-9%]{70,}+)(?![+/=])"),
)

_STANDARDS = (
    shaped(
        "jwt",
        "eyJ",
        rf"(?P<secret>eyJ(?<![\w-]eyJ){urlsafe(8)}={{0,2}}\.{URLSAFE}*+={{0,2}}(?:\.{urlsafe(16)}={{0,2}}){{1,3}})",
        check="jwt",
    ),
    prefixed("paseto-token", "v2.local.|v3.local.|v4.local.|v2.public.|v4.public.", dotted(40)),
    prefixed("django-secret-key", "django-insecure-", r"""[^\s"'\\]{40,}+"""),
    shaped(
        "encoded-secret",
        "",
        rf"(?<!{BASE64})(?!{HEX}++(?!{BASE64}))(?P<secret>{BASE64}{{32,}}+={{0,2}})",
        check="encoded",
    ),
)

DETECTORS = _AI + _CLOUD + _SOURCE_AND_PACKAGES + _DATA_AND_MONITORING + _PAYMENTS + _CHAT_AND_WORK + _STANDARDS
