"""A second set of payloads, written by a model that had not seen the rules.

Every secret-shaped value is drawn at run time from a seeded generator. The `secret` of a leaky case is the random
part of the credential, without the vendor's fixed prefix.
"""

import base64
import json
import random
import string
import uuid
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

Payload = dict[str, Any]

LOWER, UPPER, DIGITS = string.ascii_lowercase, string.ascii_uppercase, string.digits
BASE62 = LOWER + UPPER + DIGITS
BASE64URL = BASE62 + "_-"
HEX = DIGITS + "abcdef"
WORDS = ("Harbor", "Walnut", "Falcon", "Meadow", "Copper", "Glacier", "Lantern", "Orchid", "Thunder", "Pebble")


class Draw:
    """Random values in the shapes that credentials and identifiers take."""

    def __init__(self, seed: int) -> None:
        self.rng = random.Random(f"unseen/{seed}")

    def __call__(self, count: int, alphabet: str = BASE62) -> str:
        return "".join(self.rng.choice(alphabet) for _ in range(count))

    def base64(self, size: int) -> str:
        return encode(self.rng.randbytes(size))

    def uuid(self) -> str:
        return str(uuid.UUID(bytes=self.rng.randbytes(16), version=4))

    def memorable(self) -> str:
        """A password as a person picks it: two words and a number."""
        return "".join(self.rng.sample(WORDS, 2)) + self(2, DIGITS)


def encode(data: bytes | str) -> str:
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


def ran(command: str, output: str = "") -> Payload:
    return {"task_id": "T031", "evidence_id": "EV0A41C7D2", "commands_run": [command], "output_excerpt": output}


def noted(text: str) -> Payload:
    return {"task_id": "T031", "actor": "agent-2", "notes": text}


def described(text: str) -> Payload:
    return {"id": "T032", "feature_id": "F004", "title": "Prepare staging", "description": text}


def leaky(seed: int) -> list[tuple[str, Payload, str]]:
    """Return (kind, payload, secret) for 40 payloads that hold a credential."""
    d = Draw(seed)
    cases: list[tuple[str, Payload, str]] = []

    def add(kind: str, secret: str, build: Callable[[str], Payload]) -> None:
        cases.append((kind, build(secret), secret))

    # Known by the vendor's format.
    add(
        "github_app_in_remote",
        d(36),
        lambda s: ran("git remote -v", f"origin\thttps://x-access-token:ghs_{s}@github.com/orbit/api.git (fetch)\n"),
    )
    add("gh_cli_oauth", d(36), lambda s: ran("gh auth token", f"gho_{s}\n"))
    add("gitlab_runner", d(20, BASE64URL), lambda s: noted(f"Registered the runner as glrt-{s}, tags docker,arm."))
    add("google_access", d(160, BASE64URL), lambda s: ran("gcloud auth print-access-token", f"ya29.a0Af{s}\n"))
    add("google_oauth_client", d(28, BASE64URL), lambda s: described(f"The web client signs in with GOCSPX-{s}."))
    add("groq", d(52), lambda s: ran("python bench.py", f"groq.AuthenticationError: rejected gsk_{s}\n"))
    add("openrouter", d(64, HEX), lambda s: noted(f"Switched the evals over to sk-or-v1-{s} for now."))
    add(
        "stripe_webhook",
        d(64, HEX),
        lambda s: ran("stripe listen", f"> Ready! Your webhook signing secret is whsec_{s} (^C to quit)\n"),
    )
    add("digitalocean", d(64, HEX), lambda s: ran(f"doctl auth init -t dop_v1_{s}"))
    add("docker_hub", d(27, BASE64URL), lambda s: ran(f"echo dckr_pat_{s} | docker login -u orbit --password-stdin"))
    add("vault_service", d(95, BASE64URL), lambda s: ran(f"vault login hvs.CAES{s}"))
    add(
        "telegram_bot_url",
        d(33, BASE64URL),
        lambda s: ran(f"curl https://api.telegram.org/bot7{d(9, DIGITS)}:AA{s}/getUpdates"),
    )
    add(
        "discord_webhook",
        d(68, BASE64URL),
        lambda s: described(f"Post alerts to https://discord.com/api/webhooks/1{d(18, DIGITS)}/{s} on failure."),
    )
    add("supabase_cli", d(40, HEX), lambda s: noted(f"Linked the project after logging in with sbp_{s}"))
    add(
        "age_identity",
        d(58, "QPZRY9X8GF2TVDW0S3JN54KHCE6MUA7L"),
        lambda s: ran("age-keygen", f"# created: 2026-03-02T10:11:12Z\nAGE-SECRET-KEY-1{s}\n"),
    )
    add("databricks", d(32, HEX), lambda s: ran("make job", f"403 Forbidden for dapi{s} on /api/2.1/jobs/run-now\n"))

    # Known only by what stands around them.
    add("mysql_attached_password", d.memorable(), lambda s: ran(f"mysqldump -h db.internal -uroot -p{s} shop"))
    add("pgpassword_prefix", d.memorable(), lambda s: ran(f"PGPASSWORD={s} pg_restore -d shop dump.bin"))
    add("sshpass", d(14), lambda s: ran(f"sshpass -p '{s}' scp build.tgz ops@staging:/srv"))
    add("redis_cli_auth", d(32), lambda s: ran(f"redis-cli -h cache.internal -a {s} info memory"))
    add(
        "sql_create_role",
        d.memorable(),
        lambda s: ran(f"psql -c \"CREATE ROLE report WITH LOGIN PASSWORD '{s}';\"", "CREATE ROLE\n"),
    )
    add(
        "ado_connection_string",
        d(7) + "!" + d(8),
        lambda s: ran("dotnet run", f"Server=tcp:sql.internal,1433;Database=shop;Uid=sa;Pwd={s};Encrypt=True\n"),
    )
    add(
        "netrc", d(36), lambda s: ran("cat ~/.netrc", f"machine api.heroku.com\n  login ci@orbit.dev\n  password {s}\n")
    )
    add(
        "docker_config_auth",
        encode("orbit:" + d(24)),
        lambda s: ran("cat ~/.docker/config.json", json.dumps({"auths": {"quay.io": {"auth": s}}}, indent=2)),
    )
    add(
        "kubernetes_env_pair",
        d(24),
        lambda s: ran("kubectl get deploy api -o yaml", f"env:\n- name: SMTP_PASSWORD\n  value: {s}\n- name: TZ\n"),
    )
    add(
        "kubernetes_secret_data",
        encode(f"postgres://shop:{d(18)}@pg:5432/shop"),
        lambda s: ran("kubectl get secret db -o yaml", f"apiVersion: v1\ndata:\n  DATABASE_URL: {s}\nkind: Secret\n"),
    )
    add(
        "sts_session",
        "IQoJb3JpZ2luX2Vj" + d.base64(300),
        lambda s: ran("aws sts get-session-token", json.dumps({"Credentials": {"SessionToken": s}}, indent=4)),
    )
    add("aws_configure_set", d.base64(30), lambda s: ran(f"aws configure set aws_secret_access_key {s} --profile ci"))
    add(
        "azure_sas_url",
        quote(d.base64(32), safe=""),
        lambda s: ran(f"azcopy cp out.zip 'https://orbit.blob.core.windows.net/drop?sv=2024-11-04&sp=rw&sig={s}'"),
    )
    add(
        "session_cookie",
        d(32, LOWER + DIGITS),
        lambda s: ran("curl -i localhost:8000/login", f"HTTP/1.1 302 Found\r\nSet-Cookie: sessionid={s}; HttpOnly\r\n"),
    )
    add("gh_secret_set", d(40, HEX), lambda s: ran(f'gh secret set DATADOG_KEY --body "{s}"'))
    add(
        "maven_settings",
        d(22),
        lambda s: ran("cat ~/.m2/settings.xml", f"<server>\n  <id>nexus</id>\n  <password>{s}</password>\n</server>\n"),
    )
    add(
        "django_settings_diff",
        d(50, LOWER + DIGITS + "!@#$%^&*(-_=+)"),
        lambda s: ran("git diff", f"@@ -21,2 +21,2 @@\n-SECRET_KEY = ''\n+SECRET_KEY = '{s}'\n DEBUG = False\n"),
    )
    add(
        "getenv_default",
        d(32, HEX),
        lambda s: ran("grep -rn getenv app", f'app/weather.py:9:KEY = os.getenv("WEATHER_API_KEY", "{s}")\n'),
    )
    add(
        "requests_auth_tuple",
        d(20),
        lambda s: ran("pytest -x", f'>       r = requests.get(url, auth=("svc-report", "{s}"))\nE       Timeout\n'),
    )
    add("prose_login", d.memorable(), lambda s: noted(f"Seeded staging. The admin password is {s}, change it later."))
    add("markdown_credentials", d(16), lambda s: described(f"## Access\n\n- **User:** qa\n- **Password:** `{s}`\n"))
    add(
        "wireguard_config",
        d.base64(32),
        lambda s: ran("wg showconf wg0", f"[Interface]\nListenPort = 51820\nPrivateKey = {s}\n"),
    )
    add("keytool_storepass", d(15), lambda s: ran(f"keytool -list -keystore release.jks -storepass {s}"))
    add(
        "terraform_output",
        d(28),
        lambda s: ran("terraform output -json", json.dumps({"db_password": {"sensitive": True, "value": s}}, indent=2)),
    )
    return cases


def clean(seed: int) -> list[tuple[str, Payload]]:
    """Return (kind, payload) for 40 payloads that hold none, though most look as if they might."""
    d = Draw(seed)
    pod = f"token-service-{d(10, HEX)}-{d(5, LOWER + DIGITS)}"
    return [
        (
            "kubectl_listing",
            ran(
                "kubectl get pods,secrets",
                f"pod/{pod}   1/1   Running\nsecret/regcred-{d(5, LOWER)}   Opaque   1   4d\n",
            ),
        ),
        (
            "kubectl_describe_secret",
            ran(
                "kubectl describe secret db",
                "Type:  Opaque\n\nData\n====\npassword:  24 bytes\ntoken:     1180 bytes\n",
            ),
        ),
        (
            "secret_key_ref",
            ran(
                "cat api.yaml",
                "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: pg16\n      key: password\n",
            ),
        ),
        (
            "secrets_manager_arn",
            noted(f"Set DB_SECRET=arn:aws:secretsmanager:us-east-2:{d(12, DIGITS)}:secret:prod/db-{d(6)} on the task."),
        ),
        ("kms_key_id", ran(f"aws kms describe-key --key-id {d.uuid()}", f'{{"KeyId": "{d.uuid()}", "Enabled": true}}')),
        ("pagination_token", ran("python list.py", json.dumps({"items": [], "nextPageToken": d(48, BASE64URL)}))),
        (
            "terraform_plan",
            ran("terraform plan", "  + master_password = (sensitive value)\n  + auth_token = (known after apply)\n"),
        ),
        (
            "terraform_source",
            ran("cat db.tf", "password = random_password.db_v2.result\nclient_secret = var.oauth2_client_secret\n"),
        ),
        (
            "password_manager_reference",
            ran("cat .env.tpl", "STRIPE_SECRET_KEY=op://Engineering/stripe-2026/credential\n"),
        ),
        ("command_substitution", ran('export VAULT_TOKEN=$(vault print token) PGPASSWORD="$(pass show db/prod2)"')),
        (
            "short_p_flags",
            ran("mkdir -p build/x86_64 && docker run -p 5432:5432 -u 1000:1000 postgres:16 && ssh -p2222 ci"),
        ),
        ("mysql_prompt", ran("mysql -u root -p shop_staging2", "Enter password: \nERROR 1045 (using password: YES)\n")),
        ("docker_build_secret", ran("docker build --secret id=npmrc,src=.npmrc --build-arg GITHUB_TOKEN -t api:v2 .")),
        (
            "typescript_types",
            ran(
                "cat auth.ts",
                "interface Keys {\n  privateKey: Uint8Array;\n  accessToken: OAuth2AccessToken | null;\n}\n",
            ),
        ),
        (
            "go_struct",
            ran(
                "cat cfg.go",
                'Password string `json:"password,omitempty"`\nToken: cfg.OAuth2.Token,\nsecret := buf[:32]\n',
            ),
        ),
        (
            "rust_compile_error",
            ran("cargo check", "error[E0308]: mismatched types\n12 | let secret: Hmac<Sha256> = Token::Ident32;\n"),
        ),
        (
            "parser_errors",
            ran(
                "npm run build",
                "SyntaxError: Unexpected token: punc (})\nunexpected token: T_CONSTANT_ENCAPSED_STRING\n",
            ),
        ),
        (
            "name_constants",
            ran("cat keys.py", 'TOKEN_HEADER = "X-Auth-Token"\nACCESS_TOKEN_KEY = "auth.access_token.v2"\n'),
        ),
        (
            "translations",
            ran(
                "cat de.json", json.dumps({"password": "Passwort", "confirmPassword": "Passwort wiederholen"}, indent=2)
            ),
        ),
        (
            "openapi_schema",
            ran(
                "cat api.yml",
                "password:\n  type: string\n  format: password\ntokenUrl: https://id.orbit.dev/oauth2/token\n",
            ),
        ),
        (
            "sql_schema",
            ran(
                "cat up.sql",
                "password VARCHAR(255) NOT NULL,\nUPDATE users SET password = $1, token = :token2 WHERE id = 7;",
            ),
        ),
        (
            "help_text",
            ran(
                "deploy --help", "  --token TOKEN        API token\n  --password TEXT      [env var: DEPLOY_PASSWORD]\n"
            ),
        ),
        (
            "gh_auth_status",
            ran("gh auth status", f"  - Token: gho_{'*' * 36}\n  - Token scopes: 'gist', 'read:org', 'repo'\n"),
        ),
        ("shortened_key", ran("python chat.py", f"Incorrect API key provided: sk-proj-{'*' * 40}{d(4)}.\n")),
        (
            "example_env_file",
            ran(
                "cat .env.example",
                "JWT_SECRET=changeme\nOPENAI_API_KEY=sk-...\nSMTP_PASSWORD=\nSMTP_HOST=mail01.orbit.dev\n",
            ),
        ),
        ("stripe_object_ids", ran("stripe events list", f"evt_{d(24)} pi_3{d(23)} cus_{d(14)} price_1{d(23)}\n")),
        (
            "llm_response_ids",
            ran(
                "python ask.py", json.dumps({"id": "msg_01" + d(22), "tool_use_id": "toolu_01" + d(22), "tokens": 912})
            ),
        ),
        (
            "response_headers",
            ran(
                "curl -I orbit.dev",
                f'etag: W/"{d(27)}"\nx-amz-cf-id: {d.base64(40)}\nwww-authenticate: Bearer realm="v2"\n',
            ),
        ),
        (
            "preference_cookies",
            ran(
                "curl -I orbit.dev",
                f"set-cookie: locale=en-GB; Path=/\nset-cookie: _ga=GA1.2.{d(9, DIGITS)}.{d(10, DIGITS)}\n",
            ),
        ),
        (
            "oauth_authorize_url",
            noted(f"Redirects to https://id.orbit.dev/authorize?client_id={d(32)}&code_challenge={d(43, BASE64URL)}"),
        ),
        (
            "public_jwks",
            ran("curl localhost/jwks", json.dumps({"keys": [{"kty": "RSA", "kid": d(27), "n": d(342, BASE64URL)}]})),
        ),
        (
            "gpg_key_ids",
            ran(f"apt-key adv --recv-keys {d(16, HEX).upper()}", f"user.signingkey={d(40, HEX).upper()}\n"),
        ),
        ("wireguard_peer", ran("wg show", f"  public key: {d.base64(32)}\n  private key: (hidden)\n")),
        ("erc20_address", ran("forge script Deploy", f"token: 0x{d(40, HEX)}\ntx: 0x{d(64, HEX)}\n")),
        (
            "bundle_listing",
            ran("vite build", f"dist/assets/ResetPassword-{d(8)}.js  4.1 kB\ndist/assets/useToken-{d(8)}.js  0.6 kB\n"),
        ),
        (
            "grep_and_coverage",
            ran("rg -n secret; coverage report", "bin/rotate-secret:14:set -eu\nsrc/auth/password.py:88:12: E501\n"),
        ),
        (
            "dependency_versions",
            ran("cat package.json", '"jsonwebtoken": "^9.0.2",\n"@octokit/auth-token": "5.1.1-beta.20240611",\n'),
        ),
        ("s3_object_key", ran(f"aws s3api get-object --bucket logs --key exports/{d.uuid()}.parquet out.parquet")),
        (
            "prose_about_credentials",
            described(
                "The password is bcrypt-hashed, the token is base64url-encoded and the secret is 256-bit random."
            ),
        ),
        (
            "actions_permissions",
            ran(
                "cat ci.yml", f"id-token: write\nsecrets: inherit\nuses: actions/create-github-app-token@{d(40, HEX)}\n"
            ),
        ),
    ]
