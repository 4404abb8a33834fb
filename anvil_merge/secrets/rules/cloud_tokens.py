"""The token formats of AI services and of cloud platforms."""

from anvil_merge.secrets.rules.match_checks import random_tokens
from anvil_merge.secrets.rules.pattern_builders import (
    ALNUM,
    HEX,
    URLSAFE,
    UUID,
    alnum,
    base64,
    dotted,
    hexits,
    prefixed,
    shaped,
    urlsafe,
)

_AI = (
    prefixed("anthropic-key", "sk-ant-", urlsafe(24), leaks=["sk-ant-api03-<u93>AA", "sk-ant-oat01-<u95>"]),
    prefixed(
        "openai-key",
        "sk-proj-|sk-svcacct-|sk-admin-|sk-None-",
        urlsafe(24),
        leaks=["sk-proj-<u156>", "sk-svcacct-<u120>"],
    ),
    prefixed("openrouter-key", "sk-or-v1-", alnum(32), leaks=["sk-or-v1-<h64>"]),
    prefixed("langfuse-key", "sk-lf-", UUID, leaks=["sk-lf-<g1>"]),
    prefixed("api-key", "sk-", rf"(?:[a-z]{{2,8}}-){{0,2}}{ALNUM}{{20}}{URLSAFE}*+", leaks=["sk-<a48>", "sk-<h32>"]),
    prefixed("huggingface-token", "hf_|api_org_|hf_oauth_", alnum(30), leaks=["hf_<a34>"]),
    prefixed("huggingface-token", "hf_oauth_eyJ|hf_jwt_eyJ", dotted(10), leaks=["hf_oauth_<j86>", "hf_jwt_<j86>"]),
    prefixed("groq-key", "gsk_", alnum(40), leaks=["gsk_<a52>"]),
    prefixed("xai-key", "xai-", alnum(40), leaks=["xai-<a80>"]),
    prefixed("perplexity-key", "pplx-", alnum(40), leaks=["pplx-<a48>"]),
    prefixed("replicate-token", "r8_", alnum(30), leaks=["r8_<a37>"]),
    prefixed("cerebras-key", "csk-", alnum(40), leaks=["csk-<l48>"]),
    prefixed("fireworks-key", "fw_", alnum(22), leaks=["fw_<a24>"], check=random_tokens),
    prefixed("together-key", "tgp_v1_", urlsafe(36), leaks=["tgp_v1_<u43>"]),
    prefixed("nvidia-key", "nvapi-", urlsafe(40), leaks=["nvapi-<u64>"]),
    prefixed("anyscale-key", "esecret_", alnum(20), leaks=["esecret_<l26>"]),
    prefixed("langsmith-key", "lsv2_pt_|lsv2_sk_|ls__", alnum(30), leaks=["lsv2_pt_<h32>_<h10>"]),
    prefixed("llamacloud-key", "llx-", alnum(40), leaks=["llx-<a48>"]),
    prefixed("pinecone-key", "pcsk_|pckey_", r"\w{40,}+", leaks=["pcsk_<a6>_<a63>"]),
    prefixed("tavily-key", "tvly-", "(?:dev-|prod-)?" + alnum(24), leaks=["tvly-dev-<a32>"]),
    prefixed("firecrawl-key", "fc-", rf"(?<![/-]fc-){HEX}{{32}}\b", leaks=["fc-<h32>"]),
    prefixed("jina-key", "jina_", urlsafe(50), leaks=["jina_<u60>"]),
    prefixed("voyage-key", "pa-", rf"{URLSAFE}{{43}}(?![\w-])", leaks=["pa-<u43>"], check=random_tokens),
    prefixed("runpod-key", "rpa_", alnum(40), leaks=["rpa_<U40><l6>"]),
    prefixed("wandb-key", "wandb_v1_", r"\w{40,}+", leaks=["wandb_v1_<a27>_<a49>"]),
    prefixed("bedrock-key", "ABSK|bedrock-api-key-", base64(80), leaks=["ABSK<b120>="]),
)

_CLOUD = (
    prefixed("google-api-key", "AIza|AQ.Ab", urlsafe(30), leaks=["AIza<u35>", "AQ.Ab<u48>"]),
    prefixed("google-oauth-secret", "GOCSPX-", urlsafe(24), leaks=["GOCSPX-<u28>"]),
    prefixed("google-oauth-token", "ya29.", r"(?:[a-z]\.)?" + dotted(24), leaks=["ya29.<u160>", "ya29.c.<u200>"]),
    prefixed("google-oauth-token", "1//0", urlsafe(36), leaks=["1//0<u100>"], check=random_tokens),
    shaped(
        "firebase-key",
        ":APA91b",
        rf"(?<![\w-])(?P<secret>AAAA{URLSAFE}{{7}}:APA91b{urlsafe(100)})",
        leaks=["AAAA<u7>:APA91b<u134>"],
    ),
    prefixed("aws-session-token", "IQoJb3JpZ2lu|FwoGZXIvYXdz|FQoGZXIvYXdz", base64(60), leaks=["IQoJb3JpZ2lu<b300>=="]),
    shaped("azure-client-secret", "Q~", r"(?<![\w~.-])(?P<secret>[\w~.-]{3}\dQ~[\w~.-]{30,}+)", leaks=["<a3>8Q~<u34>"]),
    shaped(
        "azure-key",
        "JQQJ9",
        rf"(?<!{ALNUM})(?P<secret>{ALNUM}{{52}}JQQJ9{alnum(19)}={{0,2}})",
        leaks=["<a52>JQQJ99<a26>"],
    ),
    shaped(
        "azure-key", "AZDO", rf"(?<![\w+/])(?P<secret>{ALNUM}{{76}}AZDO{ALNUM}{{4}})(?![\w+/])", leaks=["<a76>AZDO<a4>"]
    ),
    shaped(
        "azure-key",
        "+ASt|+ABa|+ACR|+ASb|+AEh|AzCa|AzFu|AzSe|ACDb",
        r"(?<![\w+/-])(?<![\w+/]{60}\n)(?P<secret>[\w+/-]{33,76}"
        r"(?:\+A(?:St|Ba|CR|Sb|Eh)|Az(?:Ca|Fu|Se)|ACDb)[\w+/-]{5,6}={0,2})"
        r"(?![\w+/])",
        leaks=["<b76>+ASt<b6>=="],
    ),
    prefixed("alibaba-key", "LTAI", rf"{ALNUM}{{12,20}}\b", leaks=["LTAI<a20>"]),
    prefixed("tencent-key", "AKID", rf"{ALNUM}{{32}}\b", leaks=["AKID<a32>"]),
    prefixed("yandex-key", "AQVN|y0_", urlsafe(35), leaks=["AQVN<u36>"], check=random_tokens),
    prefixed("digitalocean-token", "dop_v1_|doo_v1_|dor_v1_", hexits(40), leaks=["dop_v1_<h64>"]),
    prefixed("cloudflare-token", "cfut_|cfat_|cfk_", alnum(40), leaks=["cfut_<a48>"]),
    prefixed("cloudflare-token", "v1.0-", f"{HEX}{{24}}-{hexits(100)}", leaks=["v1.0-<h24>-<h146>"]),
    prefixed("heroku-token", "HRKU-", urlsafe(36), leaks=["HRKU-<u60>", "HRKU-<g1>"]),
    prefixed("fly-token", "fo1_|fm1a_|fm1r_|fm2_", base64(40), leaks=["fm2_<b200>", "fo1_<u43>"]),
    prefixed(
        "vercel-token",
        "vcp_|vci_|vca_|vcr_|vck_|vercel_blob_rw_",
        r"\w{24,}+",
        leaks=["vcp_<a56>"],
        check=random_tokens,
    ),
    prefixed("netlify-token", "nfp_|nfc_|nfo_|nfu_|nfb_", alnum(30), leaks=["nfp_<a36>"]),
    prefixed("render-key", "rnd_", alnum(24), leaks=["rnd_<a28>"], check=random_tokens),
    prefixed("deno-token", "ddp_|ddo_", alnum(32), leaks=["ddp_<a36>"]),
    prefixed("pulumi-token", "pul-", hexits(40), leaks=["pul-<h40>"]),
    shaped(
        "terraform-token",
        ".atlasv1.",
        rf"(?<!{ALNUM})(?P<secret>{ALNUM}{{14}}\.atlasv1\.{base64(50)})",
        leaks=["<a14>.atlasv1.<a67>"],
    ),
    prefixed("vault-token", "hvs.|hvb.|hvr.", urlsafe(24), leaks=["hvs.<u90>"]),
    prefixed(
        "doppler-token",
        "dp.",
        r"(?:pt|st|ct|sa|said|scim|audit)\.(?:[\w-]{1,35}\.)?" + alnum(36),
        leaks=["dp.st.prd.<a44>", "dp.pt.<a43>"],
    ),
    prefixed("1password-token", "ops_eyJ", base64(60), leaks=["ops_eyJ<a200>"]),
    prefixed(
        "1password-key", "A3-", r"[A-Z0-9]{6}(?:-[A-Z0-9]{5,11}){4,5}", leaks=["A3-<U6>-<U6>-<U5>-<U5>-<U5>-<U5>"]
    ),
    prefixed("tailscale-key", "tskey-", urlsafe(20), leaks=["tskey-auth-<a12>-<a32>"]),
    prefixed("openshift-token", "sha256~", urlsafe(43), leaks=["sha256~<u43>"]),
    shaped(
        "k3s-token",
        "::server:|::node:",
        rf"(?P<secret>K10{HEX}{{64}}::(?:server|node):\w++)",
        leaks=["K10<h64>::server:<h32>"],
    ),
    prefixed("age-key", "AGE-SECRET-KEY-1", "[A-Z0-9]{50,}+", leaks=["AGE-SECRET-KEY-1<U58>"]),
    prefixed("cloudflare-token", "eyJhIjoi", base64(120), leaks=["eyJhIjoi<b172>"]),
)

RULES = _AI + _CLOUD
