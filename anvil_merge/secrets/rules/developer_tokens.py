"""The token formats of code hosts, package registries, databases and monitoring, and the standard ones."""

from anvil_merge.secrets import value_checks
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
from anvil_merge.secrets.rules.rule import where


def _is_jwt(text: str) -> bool:
    return not value_checks.is_specimen_jwt(text) and value_checks.is_token(text.rpartition(".")[2])


_SOURCE_AND_PACKAGES = (
    prefixed("github-token", "github_pat_", r"\w{30,}+", leaks=["github_pat_<a22>_<a59>"]),
    prefixed("github-token", "ghs_", r"\d{1,12}_eyJ" + dotted(10), leaks=["ghs_<d6>_<j86>"]),
    prefixed("gitlab-token", "glpat-|glrt-|gldt-|glft-", dotted(51), leaks=["glpat-<u70>.01.<l9>", "glft-<h64>-<d5>"]),
    prefixed(
        "gitlab-token",
        "glffct-|glwt-|glrtr-|glptt-",
        dotted(20),
        leaks=["glptt-<h40>", "glffct-<u20>", "glptt-<u20>", "glrtr-<u20>", "glrtr-<u34>.01.<l9>"],
    ),
    prefixed("gitlab-token", "glcbt-eyJ", dotted(10), leaks=["glcbt-<j86>"]),
    prefixed("atlassian-token", "ATATT3|ATCTT3", r"[\w=-]{40,}+", leaks=["ATATT3<u177>=<U8>"]),
    prefixed("bitbucket-token", "ATBB|BBDC-", base64(28), leaks=["ATBB<a32>"], check=random_tokens),
    prefixed("sourcegraph-token", "sgp_", r"\w{40,}+", leaks=["sgp_<h16>_<h40>"]),
    prefixed("npm-token", "npm_", alnum(32), leaks=["npm_<a36>"]),
    prefixed("rubygems-key", "rubygems_", hexits(40), leaks=["rubygems_<h48>"]),
    prefixed("nuget-key", "oy2", r"[a-z0-9]{43}\b", leaks=["oy2<l43>"]),
    prefixed("crates-token", "cio", rf"{ALNUM}{{32}}(?![\w+/=-])", leaks=["cio<a32>"], check=random_tokens),
    prefixed("clojars-token", "CLOJARS_", alnum(50), leaks=["CLOJARS_<h60>"]),
    prefixed("docker-token", "dckr_pat_|dckr_oat_", urlsafe(24), leaks=["dckr_pat_<u27>"]),
    prefixed("artifactory-token", "AKCp|cmVmdGtu", alnum(50), leaks=["AKCp<a69>", "cmVmdGtu<a56>"]),
    prefixed("circleci-token", "CCIPAT_|CCIPRJ_", r"\w{40,}+", leaks=["CCIPAT_<a22>_<h40>"]),
    prefixed(
        "buildkite-token",
        "bkua_|bkct_|bkaa_|bkar_|bkpt_|bkpat_|bkps_",
        dotted(36),
        leaks=["bkua_<h40>", "bkar_<a73>", "bkpat_<a54>", "bkps_<a64>"],
    ),
    prefixed("buildkite-token", "bkaj_", dotted(12), leaks=["bkaj_<j86>"]),
    prefixed("sonar-token", "squ_|sqp_|sqa_", hexits(40), leaks=["sqp_<h40>"]),
    prefixed("snyk-token", "snyk_uat.|snyk_sat.", dotted(8), leaks=["snyk_uat.<h8>.<j43>"]),
    prefixed("postman-key", "PMAK-", f"{ALNUM}{{24}}-{alnum(30)}", leaks=["PMAK-<h24>-<h34>"]),
    prefixed("prefect-key", "pnu_|pnb_", alnum(36), leaks=["pnu_<a36>"]),
)

_DATA_AND_MONITORING = (
    prefixed("databricks-token", "dapi|dose", rf"{HEX}{{32}}(?:-\d)?", leaks=["dapi<h32>-2"]),
    prefixed("supabase-key", "sbp_|sb_secret_", urlsafe(24), leaks=["sbp_<h40>", "sb_secret_<u31>"]),
    prefixed("planetscale-token", "pscale_tkn_|pscale_pw_|pscale_oauth_", dotted(30), leaks=["pscale_pw_<u43>"]),
    prefixed("neon-key", "napi_", alnum(48), leaks=["napi_<l64>"]),
    prefixed("neon-password", "npg_", alnum(12), leaks=["npg_<a12>"]),
    prefixed("aiven-password", "AVNS_", urlsafe(16), leaks=["AVNS_<u19>"]),
    prefixed("mongodb-key", "mdb_sa_sk_", urlsafe(30), leaks=["mdb_sa_sk_<u40>"]),
    prefixed("astra-token", "AstraCS:", f"{ALNUM}{{20,30}}:{hexits(40)}", leaks=["AstraCS:<a24>:<h64>"]),
    prefixed("cockroach-key", "CCDB1_", r"\w{40,}+", leaks=["CCDB1_<a22>_<a40>"]),
    prefixed("xata-key", "xau_", alnum(30), leaks=["xau_<a33>"]),
    prefixed("airtable-token", "pat", rf"{ALNUM}{{14}}\.{hexits(60)}", leaks=["pat<a14>.<h64>"]),
    prefixed(
        "datadog-token",
        "ddpat_|ddsat_|ddapp_",
        r"\w{30,}+",
        leaks=["ddpat_<a22>_<a40>", "ddsat_<a22>_<a40>", "ddapp_<a34>"],
    ),
    prefixed("grafana-token", "glsa_|glc_|eyJrIjoi", base64(32), leaks=["glsa_<a32>_<h8>", "glc_<b100>=="]),
    prefixed(
        "sentry-token",
        "sntrys_|sntryu_|sntrya_|sntryi_",
        r"[\w+/=]{40,}+",
        leaks=["sntrys_<b120>=_<b43>", "sntryu_<h64>"],
    ),
    prefixed("new-relic-key", "NRAK-|NRAA-|NRII-|NRIQ-|NRRA-", urlsafe(24), leaks=["NRAK-<U27>"]),
    shaped("new-relic-key", "NRAL", rf"\b(?P<secret>{ALNUM}{{36}}NRAL)\b", leaks=["<h32>FFFFNRAL"]),
    prefixed(
        "dynatrace-token",
        "dt0c01.|dt0s01.|dt0s02.|dt0s16.",
        rf"{ALNUM}{{8,24}}\.{alnum(60)}",
        leaks=["dt0c01.<U24>.<U64>"],
    ),
    prefixed("honeycomb-key", "hcaik_|hcxik_|hcamk_", alnum(26), leaks=["hcaik_<l58>"]),
    prefixed("posthog-key", "phx_|phs_", alnum(36), leaks=["phx_<a47>"]),
    prefixed("launchdarkly-key", "sdk-|api-", rf"(?<![\w-]....){UUID}(?![\w-])", leaks=["sdk-<g1>"]),
)

_STANDARDS = (
    shaped(
        "jwt",
        "eyJ",
        rf"(?P<secret>eyJ(?<![\w-]eyJ){urlsafe(8)}={{0,2}}\.{URLSAFE}*+={{0,2}}(?:\.{urlsafe(16)}={{0,2}}){{1,3}})",
        leaks=["<j43>"],
        check=where(_is_jwt),
    ),
    prefixed(
        "paseto-token", "v2.local.|v3.local.|v4.local.|v2.public.|v4.public.", dotted(40), leaks=["v4.local.<u120>"]
    ),
    prefixed(
        "django-secret-key", "django-insecure-", r"""[^\s"'\\]{40,}+""", leaks=["django-insecure-<l20>(#<l12>=%<l14>"]
    ),
)

RULES = _SOURCE_AND_PACKAGES + _DATA_AND_MONITORING + _STANDARDS
