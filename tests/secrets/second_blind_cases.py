"""Blind evaluation set for a secret scanner: model-written and model-labelled."""

import base64
import json
import random
import string
import textwrap
import uuid
from urllib.parse import quote

_R = random.Random(738291)
_ALNUM = string.ascii_letters + string.digits
_URL = _ALNUM + "-_"
_UPPER = string.ascii_uppercase + string.digits
_B32 = string.ascii_uppercase + "234567"
_WORDS = [
    "otter",
    "maple",
    "harbor",
    "velvet",
    "copper",
    "lantern",
    "pickle",
    "glacier",
    "walnut",
    "falcon",
    "meadow",
    "biscuit",
    "tundra",
]


def _s(n, alphabet=_ALNUM):
    return "".join(_R.choices(alphabet, k=n))


def _hex(n):
    return _s(n, "0123456789abcdef")


def _num(n):
    return _s(1, "123456789") + _s(n - 1, string.digits)


def _enc(data):
    return base64.b64encode(data).decode()


def _b64(n):
    return _enc(_R.randbytes(n))


def _uuid():
    return str(uuid.UUID(int=_R.getrandbits(128), version=4))


def _cat(*pieces):
    return "".join(pieces)


def _human():
    return _R.choice(_WORDS).title() + _R.choice(_WORDS) + _num(2) + _R.choice("!#%")


def _jwt():
    claims = {"sub": _uuid(), "role": "admin", "exp": 1924992000}
    parts = [json.dumps(p, separators=(",", ":")).encode() for p in ({"alg": "HS256", "typ": "JWT"}, claims)]
    return ".".join(base64.urlsafe_b64encode(p).decode().rstrip("=") for p in [*parts, _R.randbytes(32)])


def _body(n, head=b"", width=64):
    return "\n".join(textwrap.wrap(_enc(head + _R.randbytes(n)), width))


def _pem(label, body):
    bar = "-" * 5
    return f"{bar}BEGIN {label}{bar}\n{body}\n{bar}END {label}{bar}\n"


def _leak(name, template, secret):
    return name, template.replace("<<S>>", secret), secret


_PRIVATE = _cat("PRIV", "ATE", " KEY")
_SSH_BODY = _body(280, b"openssh-key-v1\0\0\0\0\4none\0\0\0\4none", 70)
_GCP_BODY = _body(1190, bytes([48, 130, 4, 189, 2, 1, 0]))
_GCP_JSON = json.dumps(
    {"type": "service_account", "project_id": "ledger-prod", "private_key": _pem(_PRIVATE, _GCP_BODY)}, indent=2
)

LEAKS = [
    _leak(
        "github_remote",
        "$ git remote -v\norigin\thttps://<<S>>@github.com/tarnlabs/ledger.git (fetch)",
        _cat("gh", "p_", _s(36)),
    ),
    _leak(
        "gitlab_curl",
        "Ran: curl -s -H 'PRIVATE-TOKEN: <<S>>' https://git.tarn.io/api/v4/projects/41/pipelines",
        _cat("gl", "pat", "-", _s(20, _URL)),
    ),
    _leak("aws_configure", "aws configure set aws_secret_access_key <<S>> --profile deploy && aws s3 ls", _b64(30)),
    _leak(
        "anthropic_pytest_locals",
        "self = <Client object at 0x7f3c2a1b9d50>\nkey = '<<S>>'\n\n>       assert resp.ok\nE       assert False",
        _cat("sk", "-an", "t-api", "03-", _s(93, _URL), "AA"),
    ),
    _leak(
        "openai_prose",
        "Old one hit its quota, use <<S>> for the embedding backfill until Monday.",
        _cat("sk", "-pr", "oj-", _s(120, _URL)),
    ),
    _leak("stripe_rails_console", 'irb(main):003:0> Stripe.api_key\n=> "<<S>>"', _cat("sk", "_li", "ve_51", _s(97))),
    _leak(
        "slack_webhook",
        "Deploy alerts now go to https://hooks.slack" + ".com/services/<<S>> (#ops channel)",
        f"T0{_s(8, _UPPER)}/B0{_s(9, _UPPER)}/{_s(24)}",
    ),
    _leak(
        "telegram_trace",
        "httpx.ConnectTimeout: POST https://api.telegram.org/bot<<S>>/sendMessage timed out",
        _cat(_num(10), ":", "A", "A", _s(33, _URL)),
    ),
    _leak("npmrc", "$ cat ~/.npmrc\nfund=false\n//registry.npmjs.org/:_authToken=<<S>>", _cat("np", "m_", _s(36))),
    _leak(
        "vault_login",
        "Success! You are now authenticated.\n\nKey                Value\n---                -----\n"
        "token              <<S>>\ntoken_duration     768h",
        _cat("hv", "s.", _s(91, _URL)),
    ),
    _leak(
        "huggingface_notebook",
        "Cell 2 fails offline:\nfrom huggingface_hub import login\nlogin('<<S>>')",
        _cat("h", "f_", _s(34, string.ascii_letters)),
    ),
    _leak(
        "datadog_header",
        'curl -X POST https://api.datadoghq.eu/api/v2/series -H "DD-API-KEY: <<S>>" -d @m.json',
        _hex(32),
    ),
    _leak(
        "postgres_url",
        "Error: could not connect to postgresql://billing:<<S>>@pg-main.tarn.io:5432/billing",
        quote(_human(), safe=""),
    ),
    _leak("redis_url", "[worker] transport: rediss://:<<S>>@cache-01.tarn.io:6380/0\n[worker] ready.", _s(32)),
    _leak(
        "go_mysql_dsn",
        'level=error msg="ping failed" dsn="orders:<<S>>@tcp(10.4.2.19:3306)/orders?parseTime=true"',
        _s(18),
    ),
    _leak(
        "dotnet_connection", "Login timed out with Server=tcp:sql01,1433;Database=Crm;Uid=crm_app;Pwd=<<S>>;", _human()
    ),
    _leak(
        "azure_storage",
        "$ az storage account show-connection-string -n tarnlogs -o tsv\n"
        "DefaultEndpointsProtocol=https;AccountName=tarnlogs;AccountKey=<<S>>",
        _b64(64),
    ),
    _leak("sqlplus", "Reproduced with: sqlplus hr_app/<<S>>@//ora-prod:1521/HRPDB @fix_salaries.sql", _s(14)),
    _leak("mysqldump", "mysqldump -h db2.tarn.io -u root -p<<S>> --single-transaction shop > shop.sql", _s(16)),
    _leak("sshpass", "sshpass -p '<<S>>' scp build/firmware.bin pi@10.0.3.44:/opt/fw/", _human()),
    _leak("curl_user", "curl -k -u elastic:<<S>> 'https://es.tarn.io:9200/_cat/indices?v'", _s(20)),
    _leak("keytool", "keytool -list -v -keystore android/release.jks -alias upload -storepass <<S>>", _human()),
    _leak(
        "docker_login_trace",
        "+ echo <<S>>\n+ docker login registry.tarn.io -u ci --password-stdin\nLogin Succeeded",
        _s(28),
    ),
    ("openssh_key", "$ cat deploy_key\n" + _pem("OPENSSH " + _PRIVATE, _SSH_BODY), _SSH_BODY),
    ("gcp_service_account", "The mounted file looks fine to me:\n" + _GCP_JSON, _GCP_BODY.replace("\n", "\\n")),
    _leak("wireguard", "[Interface]\nAddress = 10.8.0.7/32\nPrivateKey = <<S>>\nDNS = 10.8.0.1", _b64(32)),
    _leak(
        "foundry_key", "forge script Deploy.s.sol --rpc-url mainnet --broadcast --private-key <<S>>", "0x" + _hex(64)
    ),
    _leak(
        "django_cookie",
        "< HTTP/2 302\n< location: /admin/\n< set-cookie: sessionid=<<S>>; HttpOnly; Path=/",
        _s(32, string.ascii_lowercase + string.digits),
    ),
    _leak(
        "copied_curl_cookie",
        "curl 'https://crm.tarn.io/api/me' \\\n  -b 'lang=en; PHPSESSID=<<S>>' --compressed",
        _hex(32),
    ),
    _leak(
        "basic_header",
        "http-outgoing-0 >> GET /rest/api/2/myself HTTP/1.1\nhttp-outgoing-0 >> Authorization: Basic <<S>>",
        _enc(f"jira-bot:{_human()}".encode()),
    ),
    _leak(
        "axios_bearer",
        "AxiosError: Request failed with status code 502\n  headers: Object [AxiosHeaders] {\n"
        "    Accept: 'application/json',\n    Authorization: 'Bearer <<S>>'\n  }",
        _s(43, _URL),
    ),
    _leak("websocket_jwt", "WebSocket connection to 'wss://live.tarn.io/socket?t=<<S>>' failed: code 1006", _jwt()),
    _leak(
        "oauth_form", "send: b'grant_type=client_credentials&client_id=reports&client_secret=<<S>>&scope=read'", _s(32)
    ),
    _leak(
        "sas_url",
        "Backup is at https://tarnbak.blob.core.windows.net/db/full.bak"
        "?sp=r&se=2031-01-01T00:00:00Z&sv=2022-11-02&sr=b&sig=<<S>>",
        quote(_b64(32), safe=""),
    ),
    _leak("printenv", "$ printenv | sort\nHOME=/app\nNODE_ENV=production\nSMTP_PASS=<<S>>\nSMTP_PORT=587", _s(19)),
    _leak(
        "docker_inspect", '"Env": [\n    "PATH=/usr/local/bin:/usr/bin",\n    "RAILS_MASTER_KEY=<<S>>"\n],', _hex(32)
    ),
    _leak(
        "k8s_env",
        "    env:\n    - name: DB_USER\n      value: ledger\n    - name: DB_PASSWORD\n      value: <<S>>",
        _s(22),
    ),
    _leak(
        "k8s_secret",
        "apiVersion: v1\ndata:\n  broker-url: <<S>>\nkind: Secret\ntype: Opaque",
        _enc(f"amqp://jobs:{_s(16)}@rabbit:5672/".encode()),
    ),
    _leak("go_struct", "config loaded: {Host:mq.tarn.io Port:5671 User:ingest Password:<<S>> TLS:true}", _s(15)),
    _leak(
        "rust_debug",
        '[src/main.rs:41:5] &cfg = Config {\n    port: 8080,\n    signing_key: Some("<<S>>"),\n}',
        _hex(48),
    ),
    _leak(
        "php_var_dump",
        'array(2) {\n  ["username"]=>\n  string(4) "shop"\n  ["password"]=>\n  string(16) "<<S>>"\n}',
        _s(16),
    ),
    _leak("elixir_repo", '** (exit) Repo.start_link([hostname: "db", username: "app", password: "<<S>>"])', _human()),
    _leak(
        "maven_settings",
        "<server>\n  <id>nexus</id>\n  <username>deployer</username>\n  <password><<S>></password>\n</server>",
        _human(),
    ),
    _leak("sql_role", "Ran on the primary: ALTER ROLE metabase WITH LOGIN PASSWORD '<<S>>';", _s(20)),
    _leak("pgpass", "$ cat ~/.pgpass\nwarehouse.tarn.io:5432:analytics:etl:<<S>>", _s(17)),
    _leak("terraform_output", 'Apply complete! Resources: 3 added.\n\nOutputs:\n\nheroku_api_key = "<<S>>"', _uuid()),
    _leak(
        "prose_password",
        "I reset the Grafana admin account; the password is now <<S>> if you need the panels.",
        _human(),
    ),
    _leak(
        "prose_login_pair",
        "To reproduce, log in to the back office as marta@tarn.io / <<S>> and open Refunds.",
        _human(),
    ),
    _leak(
        "prose_german",
        "Zugang zum Kunden-SFTP: Benutzer tarn_export, Passwort: <<S>> (bitte nicht weitergeben)",
        _human(),
    ),
    _leak(
        "totp_uri",
        "QR for the release account decodes to otpauth://totp/Tarn:release?secret=<<S>>&issuer=Tarn",
        _s(32, _B32),
    ),
]

_SSH_PUBLIC = _enc(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + _R.randbytes(32))

LOOKALIKES = [
    ("git_commit", f"Bisected the token refresh bug to {_hex(40)}; reverting it fixes login."),
    ("image_digest", f"Pulled registry.tarn.io/auth-service@sha256:{_hex(64)}"),
    ("npm_integrity", f'"node_modules/jsonwebtoken": {{\n  "integrity": "sha512-{_b64(64)}"\n}}'),
    ("go_sum", f"verifying golang.org/x/oauth2@v0.21.0: checksum mismatch\n\tdownloaded: h1:{_b64(32)}"),
    ("request_ids", f"< HTTP/1.1 403 Forbidden\n< x-amz-request-id: {_s(16, _UPPER)}\n< x-amz-id-2: {_b64(56)}"),
    ("traceparent", f"traceparent: 00-{_hex(32)}-{_hex(16)}-01"),
    ("idempotency_key", f"Both retries sent Idempotency-Key: {_uuid()}, yet we made two orders."),
    ("cache_key", f"Cache restored from key: Linux-cargo-{_hex(64)}"),
    ("s3_object_key", json.dumps({"Key": f"uploads/{_uuid()}.pdf", "ETag": _hex(32), "Size": 48211})),
    ("stripe_object_ids", f"Refund failed for cus_{_s(14)}, payment pi_{_s(24)}, event evt_{_s(24)}."),
    ("ssh_public", f"Please add my key to the bastion: ssh-ed25519 {_SSH_PUBLIC} marta@laptop"),
    ("ssh_fingerprint", f"ED25519 key fingerprint is SHA256:{_b64(32).rstrip('=')}.\nHost key verification failed."),
    ("certificate", "Server presents:\n" + _pem("CERTIFICATE", _body(600, bytes([48, 130, 2, 88])))),
    ("wireguard_peer", f"[Peer]\nPublicKey = {_b64(32)}\nAllowedIPs = 10.8.0.0/24"),
    ("gpg_key_id", f"git config user.signingkey {_hex(16).upper()}"),
    ("kms_arn", f'kms_key_id = "arn:aws:kms:eu-west-1:{_num(12)}:key/{_uuid()}"'),
    ("secret_arn", f"DB_SECRET_ARN=arn:aws:secretsmanager:eu-west-1:{_num(12)}:secret:prod/db-{_s(6)}"),
    ("oauth_client_id", f"AZURE_CLIENT_ID={_uuid()}\nAZURE_TENANT_ID={_uuid()}\nAZURE_CLIENT_SECRET="),
    ("chain_transaction", f"Token transfer confirmed: tx 0x{_hex(64)}, contract 0x{_hex(40)}"),
    ("actions_reference", "env:\n  NPM_TOKEN: ${{ secrets.NPM_TOKEN }}\n  DB_PASSWORD: ${{ secrets.DB_PASSWORD }}"),
    ("shell_reference", 'curl -H "Authorization: Bearer $DEPLOY_TOKEN" -u "$CI_USER:$CI_PASS" "$API/releases"'),
    ("url_reference", "DATABASE_URL=postgres://app:${POSTGRES_PASSWORD}@db:5432/app"),
    ("command_substitution", "export PGPASSWORD=$(op read op://infra/warehouse/password) && psql -h warehouse"),
    ("python_reference", "client = Client(api_key=settings.BILLING_API_KEY, password=os.environ['DB_PASSWORD'])"),
    ("js_expression", "const accessToken = await refreshAccessToken(session.refreshToken);"),
    ("type_declaration", "pub struct Login {\n    pub password: SecretString,\n    pub token: Option<String>,\n}"),
    ("helm_template", "password: {{ .Values.postgresql.auth.password | b64enc | quote }}"),
    ("k8s_reference", "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      name: ledger-db\n      key: pass"),
    ("secret_file_path", "POSTGRES_PASSWORD_FILE=/run/secrets/pg_password\nTLS_PRIVATE_KEY=/etc/ssl/private/api.pem"),
    ("readme_placeholder", "Copy .env.sample and set API_KEY=your-api-key-here and SMTP_PASSWORD=<app password>."),
    ("x_placeholder", "The docs should show the format: GITHUB_TOKEN=" + _cat("gh", "p_", "x" * 36)),
    ("masked_ci", "Run docker/login-action@v3\n  with:\n    username: ci\n    password: ***\n    logout: true"),
    ("rails_filtered", 'Parameters: {"authenticity_token"=>"[FILTERED]", "password"=>"[FILTERED]"}'),
    ("terraform_sensitive", "  ~ master_password = (sensitive value)\n  + auth_token      = (known after apply)"),
    ("masked_url", "Engine(postgresql+psycopg://billing:***@pg-main.tarn.io:5432/billing)"),
    ("password_policy", "Rejected: the password is hashed with MD5 and the reset token is valid forever. Use scrypt."),
    ("password_location", "The staging password is in 1Password under Infra/Staging; ask Marta for access."),
    ("auth_error", "ERROR 1045 (28000): Access denied for user 'shop'@'10.0.3.7' (using password: YES)"),
    ("validation_errors", '{"errors": {"password": "must be at least 12 characters", "token": "expired"}}'),
    ("llm_usage", "usage: input_tokens=184223 output_tokens=4096 max_tokens=200000 eos_token='<|endoftext|>'"),
    ("parser_token", "SyntaxError: unexpected token: RIGHT_PAREN at 14:22 (previous token: StringLiteral)"),
    (
        "test_names",
        "tests/test_auth.py::test_password_reset_token_expires_after_24h PASSED\n"
        "--- FAIL: TestAPIKeyRotation/secret=empty (0.02s)",
    ),
    ("auth_settings", "PasswordAuthentication no\nTOKEN_TTL_SECONDS=86400\nPASSWORD_HASHER=pbkdf2_sha256"),
    ("p_flags", "mkdir -p build/out && docker run -u 1000:1000 -p 5432:5432 postgres:16 && mysql -u root -p shop"),
    ("pwd_variable", "PWD=/home/runner/work/ledger2/ledger2\nOLDPWD=/home/runner\nSSH_AUTH_SOCK=/tmp/agent.4121"),
    ("pod_listing", f"external-secrets-{_hex(10)}-{_hex(5)}   1/1   Running   0   3d\nsecret/api-token configured"),
    ("data_uri", f'<img alt="key" src="data:image/png;base64,{_enc(bytes([137]) + b"PNG" + _R.randbytes(110))}">'),
    ("prefix_talk", "Mask anything starting with " + _cat("gh", "p_ or ", "AK", "IA") + " before we upload the logs."),
    ("spanish_prose", "La contraseña es obligatoria y el token caduca en 15 minutos; falta validarlo."),
    ("challenge_header", 'WWW-Authenticate: Bearer realm="api", error="invalid_token"\nSet-Cookie: theme=dark; Path=/'),
]
