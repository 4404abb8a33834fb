"""A blind set of leaks and lookalikes for the secret scanner.

The cases are synthetic, model-written and model-labelled without sight of the rules. The layouts are
recalled, not captured from the tools. Every credential and random value is built from the seed.
"""

import base64
import json
import random
import string
import uuid

ALNUM = string.ascii_letters + string.digits
LOWER = string.ascii_lowercase + string.digits
UPPER = string.ascii_uppercase + string.digits
URLSAFE = ALNUM + "-_"
WORDS = ("harbor", "maple", "otter", "velvet", "comet", "pickle", "tundra", "walnut", "falcon", "biscuit")


class _Values:
    """Made-up values, all drawn from one seeded generator."""

    def __init__(self, seed):
        self.rng = random.Random(seed)

    def text(self, length, alphabet=ALNUM):
        return "".join(self.rng.choices(alphabet, k=length))

    def hex(self, length):
        return self.text(length, "0123456789abcdef")

    def digits(self, length):
        return self.text(1, "123456789") + self.text(length - 1, string.digits)

    def b64(self, size):
        return _b64(self.rng.randbytes(size))

    def uuid(self):
        return str(uuid.UUID(int=self.rng.getrandbits(128), version=4))

    def chosen(self, tail=""):
        """A password of the sort that a person thinks up."""
        first, second = self.rng.sample(WORDS, 2)
        return first.title() + second + self.digits(2) + tail

    def phrase(self):
        return "-".join(self.rng.sample(WORDS, 4))


def _b64(data):
    return base64.b64encode(data).decode()


def _segment(value):
    return base64.urlsafe_b64encode(json.dumps(value, separators=(",", ":")).encode()).decode().rstrip("=")


def _join(*parts):
    return "".join(parts)


def _armour(edge, kind):
    return "-" * 5 + f"{edge} {kind}" + "-" * 5


def _run(command, *lines):
    return {"commands_run": [command], "output_excerpt": "\n".join(lines)}


def _note(*lines):
    return {"notes": "\n".join(lines)}


def leaks(seed) -> list[tuple[str, dict, str]]:
    """Sixty of (name, payload, the random part of the credential in the payload)."""
    v = _Values(seed)
    cases = []

    def add(name, secret, payload):
        cases.append((name, payload, secret))

    # Cloud CLIs.
    s = v.b64(30)
    key_id = _join("AK", "IA", v.text(16, string.ascii_uppercase + "234567"))
    add(
        "aws_create_key_text",
        s,
        _run(
            "aws iam create-access-key --user-name deploy --output text",
            f"ACCESSKEY\t{key_id}\t2025-03-04T10:12:44+00:00\t{s}\tActive\tdeploy",
        ),
    )
    s = v.text(28)
    add(
        "aws_ssm_parameter",
        s,
        _run(
            "aws ssm get-parameter --name /prod/db/password --with-decryption",
            "{",
            '    "Parameter": {',
            '        "Name": "/prod/db/password",',
            '        "Type": "SecureString",',
            f'        "Value": "{s}",',
            '        "Version": 3',
            "    }",
            "}",
        ),
    )
    s = v.chosen("!")
    body = {"Name": "prod/orders", "SecretString": json.dumps({"username": "orders", "password": s})}
    add(
        "aws_secret_string",
        s,
        _run("aws secretsmanager get-secret-value --secret-id prod/orders", json.dumps(body, indent=4)),
    )
    s = v.b64(64)
    add(
        "az_storage_keys_table",
        s,
        _run(
            "az storage account keys list -n assetsprod -o table",
            "CreationTime                      KeyName    Permissions    Value",
            "--------------------------------  ---------  -------------  " + "-" * 88,
            f"2025-01-14T08:21:09.512345+00:00  key1       FULL           {s}",
        ),
    )
    s = v.text(3) + "8Q" + "~" + v.text(34, URLSAFE)
    add(
        "az_service_principal",
        s,
        _run(
            "az ad sp create-for-rbac --name deployer",
            json.dumps({"appId": v.uuid(), "displayName": "deployer", "password": s, "tenant": v.uuid()}, indent=2),
        ),
    )
    s = v.text(160, URLSAFE)
    add("gcloud_access_token", s, _run("gcloud auth print-access-token", _join("ya", "29.", "a0", s)))
    s = v.text(32)
    add("gcloud_secret_access", s, _run("gcloud secrets versions access latest --secret=billing-db", s))
    s = v.hex(64)
    add(
        "heroku_config",
        s,
        _run(
            "heroku config -a shop-web",
            "=== shop-web Config Vars",
            "",
            "RACK_ENV:        production",
            f"SECRET_KEY_BASE: {s}",
            "WEB_CONCURRENCY: 2",
        ),
    )
    s = v.b64(32).replace("+", "%2B").replace("/", "%2F").replace("=", "%3D")
    add(
        "azcopy_sas",
        s,
        _run(
            "azcopy copy dump.tar 'https://backups.blob.core.windows.net/db/dump.tar"
            f"?sv=2022-11-02&se=2027-01-01&sr=c&sp=rw&sig={s}'",
            "Final Job Status: Completed",
        ),
    )

    # Secret stores.
    s = v.chosen("#")
    add(
        "vault_kv_table",
        s,
        _run(
            "vault kv get secret/reporting",
            "====== Data ======",
            "Key         Value",
            "---         -----",
            f"password    {s}",
            "username    reporter",
        ),
    )
    s = v.b64(33)
    add(
        "vault_unseal_key", s, _run("vault operator init | head -2", f"Unseal Key 1: {s}", f"Unseal Key 2: {v.b64(33)}")
    )
    s = v.uuid()
    add(
        "vault_approle",
        s,
        _run(
            "vault write -f auth/approle/role/ci/secret-id",
            "Key                   Value",
            "---                   -----",
            f"secret_id             {s}",
            f"secret_id_accessor    {v.uuid()}",
        ),
    )
    s = v.phrase()
    add("pass_show", s, _run("pass show infra/grafana", s, "login: admin"))
    s = v.text(20)
    add("op_read", s, _run("op read op://Production/Postgres/password", s))
    s = v.text(40)
    add(
        "doppler_table",
        s,
        _run(
            "doppler secrets",
            "│ NAME            │ VALUE │ NOTE │",
            "│ DOPPLER_CONFIG  │ prd │      │",
            f"│ MAILER_API_KEY  │ {s} │      │",
        ),
    )
    s = v.text(58, "QPZRY9X8GF2TVDW0" + "S3JN54KHCE6MUA7L")
    add(
        "age_identity",
        s,
        _run(
            "cat ~/.config/sops/age/keys.txt", "# created: 2025-02-11T09:30:00Z", _join("AGE-SEC", "RET-KEY", "-1", s)
        ),
    )

    # Databases.
    s = v.chosen()
    add("mysql_attached_flag", s, _run(f"mysql -h db.internal -u root -p{s} -e 'select 1'", "1", "1"))
    s = v.chosen("!")
    add("postgres_alter_role", s, _run(f"psql -c \"ALTER ROLE app WITH LOGIN PASSWORD '{s}'\"", "ALTER ROLE"))
    s = v.text(18)
    add("pgpass", s, _run("cat ~/.pgpass", f"warehouse.internal:5432:analytics:etl:{s}"))
    s = v.text(24)
    add("redis_config_get", s, _run("redis-cli CONFIG GET requirepass", '1) "requirepass"', f'2) "{s}"'))
    s = v.text(16)
    add(
        "mongo_uri", s, _run(f"mongosh 'mongodb+srv://svc:{s}@cluster0.acme.mongodb.net/shop'", "Using MongoDB: 7.0.12")
    )
    s = v.hex(40)
    add(
        "psql_token_column",
        s,
        _run(
            "psql -c 'select id, name, api_token from integrations'",
            " id |  name   |                api_token",
            "----+---------+" + "-" * 42,
            f"  7 | billing | {s}",
            "(1 row)",
        ),
    )
    s = v.text(20)
    add(
        "elastic_reset",
        s,
        _run(
            "bin/elasticsearch-reset-password -u elastic -b",
            "Password for the [elastic] user successfully reset.",
            f"New value: {s}",
        ),
    )
    s = v.chosen("$")
    add(
        "ado_connection_string",
        s,
        _run(
            "grep Default appsettings.Production.json",
            f'    "Default": "Server=sql01;Database=Crm;User Id=sa;Pwd={s};Encrypt=True"',
        ),
    )

    # Containers and infrastructure.
    s = _b64(v.text(18).encode())
    add(
        "kubectl_secret_yaml",
        s,
        _run(
            "kubectl get secret broker -o yaml",
            "apiVersion: v1",
            "data:",
            f"  erlang-cookie: {s}",
            "kind: Secret",
            "metadata:",
            "  name: broker",
            "type: Opaque",
        ),
    )
    s = v.text(16)
    add(
        "argocd_jsonpath",
        s,
        _run("kubectl -n argocd get secret argocd-initial-admin-secret -o jsonpath='{.data.password}' | base64 -d", s),
    )
    s = v.chosen()
    add(
        "deployment_env_pair",
        s,
        _run(
            "kubectl get deploy api -o yaml",
            "      - env:",
            "        - name: SMTP_PASSWORD",
            f"          value: {s}",
            "        image: acme/api:2.4.1",
        ),
    )
    s = _b64(f"builder:{v.text(22)}".encode())
    add(
        "docker_config_auth",
        s,
        _run("cat ~/.docker/config.json", json.dumps({"auths": {"registry.acme.dev": {"auth": s}}}, indent=2)),
    )
    s = v.text(24)
    add(
        "docker_login_stdin",
        s,
        _run(f"echo {s} | docker login -u ci --password-stdin registry.acme.dev", "Login Succeeded"),
    )
    s = v.text(6, LOWER) + "." + v.text(16, LOWER)
    add(
        "kubeadm_join",
        s,
        _run(
            "kubeadm token create --print-join-command",
            f"kubeadm join 10.0.4.2:6443 --token {s} --discovery-token-ca-cert-hash sha256:{v.hex(64)}",
        ),
    )
    s = v.text(24)
    add("terraform_output_raw", s, _run("terraform output -raw rds_master_password", s))
    s = v.b64(32)
    add("wireguard_conf", s, _run("wg showconf wg0", "[Interface]", "ListenPort = 51820", f"PrivateKey = {s}"))

    # CI and package managers.
    s = v.text(36)
    add(
        "github_remote",
        s,
        _run("git remote -v", f"origin\thttps://{_join('gh', 'p_', s)}@github.com/acme/shop.git (fetch)"),
    )
    s = v.text(20, URLSAFE)
    add(
        "gitlab_runner_toml",
        s,
        _run(
            "cat /etc/gitlab-runner/config.toml",
            "[[runners]]",
            '  name = "builder"',
            f'  token = "{_join("gl", "rt-", s)}"',
            '  executor = "docker"',
        ),
    )
    s = v.hex(32)
    add(
        "jenkins_initial_password",
        s,
        _run(
            "docker logs jenkins",
            "Jenkins initial setup is required. An admin user has been created and a password generated.",
            "Please use the following password to proceed to installation:",
            "",
            s,
            "",
        ),
    )
    s = v.hex(40)
    add(
        "gh_secret_set",
        s,
        _run(f"gh secret set SONAR_TOKEN --body {s}", "✓ Set Actions secret SONAR_TOKEN for acme/shop"),
    )
    s = v.uuid()
    add("codecov_trace", s, _run("bash -x ci/upload.sh", f"+ ./codecov -t {s} -f coverage.xml"))
    s = v.text(36)
    add("npmrc", s, _run("cat ~/.npmrc", "//registry.npmjs.org/:_authToken=" + _join("np", "m_", s)))
    s = v.text(26)
    add(
        "pip_index_url",
        s,
        _run(
            "pip install acme-core",
            f"  Running command pip download --index-url https://deploy:{s}@pypi.acme.dev/simple acme-base",
        ),
    )
    s = v.chosen("!")
    add(
        "maven_settings",
        s,
        _run(
            "cat ~/.m2/settings.xml",
            "<server>",
            "  <id>nexus</id>",
            "  <username>release</username>",
            f"  <password>{s}</password>",
            "</server>",
        ),
    )

    # Test runners.
    s = v.text(32)
    add(
        "pytest_assertion",
        s,
        _run(
            "pytest tests/test_settings.py -q",
            '>       assert settings.api_key == "test"',
            f"E       AssertionError: assert '{s}' == 'test'",
            "1 failed in 0.21s",
        ),
    )
    s = v.hex(48)
    add(
        "jest_received",
        s,
        _run(
            "npx jest config",
            "  ● config \u203a has no client secret by default",
            "",
            "    expect(received).toBeUndefined()",
            "",
            f'    Received: "{s}"',
            "",
            "    > 14 |   expect(config.clientSecret).toBeUndefined();",
        ),
    )
    s = v.text(22)
    add(
        "go_struct_dump",
        s,
        _run(
            "go test ./store",
            "--- FAIL: TestConnect (0.02s)",
            f"    store_test.go:31: dial failed with {{Host:db.internal Port:5432 User:app Password:{s} SSL:true}}",
        ),
    )

    # HTTP clients and application logs.
    s = v.text(43, URLSAFE)
    jwt = ".".join([_segment({"alg": "HS256", "typ": "JWT"}), _segment({"sub": v.uuid(), "role": "admin"}), s])
    add(
        "curl_verbose_jwt",
        s,
        _run(
            "curl -v -K api.curlrc https://api.acme.dev/me",
            "> GET /me HTTP/2",
            f"> authorization: Bearer {jwt}",
            "< HTTP/2 200",
        ),
    )
    s = v.hex(32)
    add(
        "twilio_basic_pair",
        s,
        _run(
            f"curl -u {_join('A', 'C', v.hex(32))}:{s} https://api.twilio.com/2010-04-01/Accounts.json",
            '{"page": 0, "page_size": 50}',
        ),
    )
    s = v.text(32, LOWER)
    add(
        "httpie_session_cookie",
        s,
        _run(
            "http -h --form POST https://admin.acme.dev/login/ < login.form",
            "HTTP/1.1 302 Found",
            f"Set-Cookie: sessionid={s}; HttpOnly; Max-Age=1209600; Path=/; Secure",
        ),
    )
    s = v.hex(32)
    add(
        "requests_error_query",
        s,
        _run(
            "python fetch_weather.py",
            "requests.exceptions.HTTPError: 429 Client Error: Too Many Requests for url: "
            f"https://api.openweathermap.org/data/2.5/weather?q=Oslo&appid={s}",
        ),
    )
    s = v.text(24)
    hook = _join("https://hooks.", "slack.com/services/", f"T{v.text(10, UPPER)}/B{v.text(10, UPPER)}/", s)
    add("slack_webhook", s, _run(f"curl -d @message.json {hook}", "ok"))
    s = v.text(33, URLSAFE)
    add(
        "telegram_log",
        s,
        _run(
            "tail -1 bot.log",
            "INFO:httpx:HTTP Request: POST "
            f'https://api.telegram.org/bot{v.digits(10)}:AA{s}/getUpdates "HTTP/1.1 200 OK"',
        ),
    )
    s = v.text(12)
    add(
        "mysql_temporary_password",
        s,
        _run(
            "head -20 /var/log/mysqld.log",
            f"[Note] [MY-010454] [Server] A temporary password is generated for root@localhost: {s}",
        ),
    )

    # Configuration files.
    s = v.text(64)
    add("stripe_dotenv", s, _run("cat .env", "PORT=3000", "STRIPE=" + _join("sk", "_li", "ve_", s)))
    s = v.b64(48)
    kind = _join("RSA PRI", "VATE KEY")
    add("pem_first_lines", s, _run("head -3 tls/server.key", _armour("BEGIN", kind), "MII" + v.b64(48)[3:], s))
    s = v.text(20)
    add("netrc", s, _run("cat ~/.netrc", "machine artifacts.acme.dev", "  login builder", f"  password {s}"))
    s = v.chosen("@")
    add(
        "wordpress_define",
        s,
        _run("grep DB_ wp-config.php", "define( 'DB_USER', 'blog' );", f"define( 'DB_PASSWORD', '{s}' );"),
    )
    s = v.chosen()
    add("sshpass", s, _run(f"sshpass -p '{s}' ssh ops@10.2.0.14 uptime", " 10:02:11 up 41 days,  1 user"))

    # Notes.
    s = v.chosen("!")
    add("note_password_sentence", s, _note(f"The password for the staging admin account is {s} until Friday."))
    s = v.chosen()
    add("note_login_pair", s, _note(f"Grafana is up on port 3000. Log in with admin / {s} to see the dashboards."))
    s = v.hex(32)
    add("note_rotated_key", s, _note(f"Rotated the Datadog API key; the new one is `{s}`. Metrics flow again."))
    s = v.chosen("%")
    add(
        "note_markdown_table",
        s,
        _note("| Service | User | Password |", "|---|---|---|", f"| RabbitMQ | worker | {s} |"),
    )
    s = v.text(34, string.ascii_letters)
    add("note_vendor_token", s, _note(f"The gated download only works with {_join('h', 'f_', s)}, so use that."))
    return cases


def lookalikes(seed) -> list[tuple[str, dict]]:
    """Sixty of (name, payload), none of which holds a credential."""
    v = _Values(seed)
    ssh_public = _b64(b"\0\0\0\x0bssh-ed25519\0\0\0\x20" + v.rng.randbytes(32))
    cases = {
        # Ids, digests and versions.
        "git_log": _run("git log --oneline -2", f"{v.hex(7)} Rotate the API token", f"{v.hex(7)} Fix password reset"),
        "git_rev_parse": _run("git rev-parse fix/token-refresh", v.hex(40)),
        "sha256sum": _run("sha256sum secrets.py token.py", f"{v.hex(64)}  secrets.py", f"{v.hex(64)}  token.py"),
        "docker_pull": _run(
            "docker pull hashicorp/vault:1.17", f"{v.hex(12)}: Pull complete", f"Digest: sha256:{v.hex(64)}"
        ),
        "docker_run_id": _run("docker run -d -e POSTGRES_PASSWORD_FILE=/run/secrets/db postgres:16", v.hex(64)),
        "docker_secret_ls": _run(
            "docker secret ls",
            "ID                          NAME          CREATED",
            f"{v.text(25, LOWER)}   db_password   2 days ago",
        ),
        "npm_integrity": _run(
            "grep -A2 js-tokens package-lock.json",
            '"node_modules/js-tokens": {',
            '  "version": "4.0.0",',
            f'  "integrity": "sha512-{v.b64(64)}",',
        ),
        "go_sum": _run("grep oauth2 go.sum", f"golang.org/x/oauth2 v0.21.0 h1:{v.b64(32)}"),
        "pip_freeze": _run("pip freeze", "keyring==25.2.1", "SecretStorage==3.3.3", "tiktoken==0.7.0"),
        "cargo_test_binary": _run(
            "cargo test token",
            f"     Running unittests src/lib.rs (target/debug/deps/auth_token-{v.hex(16)})",
            "test token::rejects_expired ... ok",
        ),
        "vite_assets": _run("npm run build", f"dist/assets/ResetPassword-{v.text(8)}.js   4.12 kB │ gzip: 1.70 kB"),
        "actions_cache_key": _run("gh run view --log", f"Cache restored from key: Linux-pip-{v.hex(64)}"),
        "aws_identity": _run(
            "aws sts get-caller-identity",
            json.dumps({"UserId": _join("AI", "DA", v.text(17, UPPER)), "Account": v.digits(12)}, indent=4),
        ),
        "aws_describe_secret": _run(
            "aws secretsmanager create-secret --name prod/db --secret-string file://db.json",
            json.dumps(
                {
                    "ARN": f"arn:aws:secretsmanager:eu-west-1:{v.digits(12)}:secret:prod/db-{v.text(6)}",
                    "Name": "prod/db",
                    "VersionId": v.uuid(),
                },
                indent=4,
            ),
        ),
        "aws_kms_keys": _run("aws kms list-keys", json.dumps({"Keys": [{"KeyId": v.uuid()}]}, indent=4)),
        "s3_listing": _run(
            "aws s3api list-objects-v2 --bucket exports",
            json.dumps({"Contents": [{"Key": f"runs/{v.uuid()}.parquet", "ETag": f'"{v.hex(32)}"'}]}, indent=4),
        ),
        "api_page_token": _run(
            "curl -s https://api.acme.dev/public/events", json.dumps({"items": [], "nextPageToken": v.text(28)})
        ),
        "gcloud_key_ids": _run(
            "gcloud iam service-accounts keys list --iam-account $SA",
            "KEY_ID                                    CREATED_AT",
            f"{v.hex(40)}  2025-01-09T12:00:41Z",
        ),
        "az_secret_id": _run(
            "az keyvault secret show --vault-name prod --name db-password --query id -o tsv",
            f"https://prod.vault.azure.net/secrets/db-password/{v.hex(32)}",
        ),
        "vault_status": _run(
            "vault status",
            "Key             Value",
            "---             -----",
            "Seal Type       shamir",
            "Sealed          false",
            f"Cluster ID      {v.uuid()}",
        ),
        "op_item_list": _run(
            "op item list",
            "ID                            TITLE             VAULT",
            f"{v.text(26, LOWER)}    Stripe API key    Production",
        ),
        "kubectl_secret_list": _run(
            "kubectl get secrets",
            "NAME                  TYPE      DATA   AGE",
            f"api-token-{v.text(10, LOWER)}  Opaque    1      12d",
        ),
        "http_request_ids": _run(
            "curl -I https://api.acme.dev/me",
            "HTTP/2 401",
            'www-authenticate: Bearer realm="api", error="invalid_token"',
            f"x-request-id: {v.uuid()}",
        ),
        "log_trace_id": _run(
            "tail -1 auth.log", f'level=info msg="token refreshed" trace_id={v.hex(32)} span_id={v.hex(16)}'
        ),
        "stripe_object_ids": _run(
            "stripe customers list --limit 1",
            json.dumps({"id": f"cus_{v.text(14)}", "default_source": f"card_{v.text(24)}"}, indent=2),
        ),
        "alembic_upgrade": _run(
            "alembic upgrade head",
            f"INFO  [alembic.runtime.migration] Running upgrade {v.hex(12)} -> {v.hex(12)}, add api_key column",
        ),
        # Public keys and algorithm names.
        "ssh_public_key": _run("cat ~/.ssh/id_ed25519.pub", f"ssh-ed25519 {ssh_public} deploy@build"),
        "ssh_fingerprint": _run(
            "ssh -v build true",
            f"debug1: Server host key: ssh-ed25519 SHA256:{v.b64(32).rstrip('=')}",
            "debug1: Authentications that can continue: publickey,password",
        ),
        "gpg_secret_listing": _run(
            "gpg --list-secret-keys",
            "sec   ed25519 2024-05-02 [SC]",
            f"      {v.hex(40).upper()}",
            "uid           [ultimate] Release Bot <release@example.com>",
        ),
        "wireguard_show": _run("wg show", "interface: wg0", f"  public key: {v.b64(32)}", "  private key: (hidden)"),
        "pem_public_key": _run(
            "openssl pkey -in private.pem -pubout",
            _armour("BEGIN", "PUBLIC KEY"),
            v.b64(44),
            _armour("END", "PUBLIC KEY"),
        ),
        "jwks": _run(
            "curl -s https://login.acme.dev/.well-known/jwks.json",
            json.dumps({"keys": [{"kty": "OKP", "crv": "Ed25519", "kid": v.hex(16), "x": v.text(43, URLSAFE)}]}),
        ),
        "tls_handshake": _run(
            "openssl s_client -brief -connect acme.dev:443",
            "Ciphersuite: TLS_AES_256_GCM_SHA384",
            "Server Temp Key: X25519, 253 bits",
        ),
        "postgres_password_encryption": _run(
            "psql -c 'show password_encryption'",
            " password_encryption",
            "---------------------",
            " scram-sha-256",
            "(1 row)",
        ),
        # Masked values, placeholders and references.
        "gh_auth_status": _run(
            "gh auth status", "  - Token: " + _join("gh", "o_", "*" * 36), "  - Token scopes: 'read:org', 'repo'"
        ),
        "aws_configure_list": _run("aws configure list", f"secret_key     {'*' * 16}{v.text(4)} env"),
        "terraform_plan": _run(
            "terraform plan", "      + password   = (sensitive value)", "      + kms_key_id = (known after apply)"
        ),
        "kubectl_describe_secret": _run("kubectl describe secret db", "Data", "====", "password:  24 bytes"),
        "kubectl_config_view": _run(
            "kubectl config view", "  user:", "    client-key-data: DATA+OMITTED", "    token: REDACTED"
        ),
        "dotenv_example": _run(
            "cat .env.example",
            "API_KEY=your-api-key-here",
            "JWT_SECRET=",
            "DATABASE_URL=postgres://app:<password>@localhost:5432/app",
        ),
        "workflow_reference": _run(
            "grep -i token .github/workflows/release.yml",
            "      id-token: write",
            "          NODE_AUTH_TOKEN: ${{ secrets.NPM_TOKEN }}",
        ),
        "curl_variable": _run(
            'curl -H "Authorization: Bearer $API_TOKEN" https://api.acme.dev/version',
            json.dumps({"version": "3.2.0", "commit": v.hex(40)}),
        ),
        "helm_existing_secret": _run(
            "helm get values db",
            "auth:",
            "  existingSecret: orders-postgres-v2",
            "  secretKeys:",
            "    adminPasswordKey: postgres-password",
        ),
        "rails_filtered": _run(
            "tail -1 log/production.log", '  Parameters: {"authenticity_token"=>"[FILTERED]", "password"=>"[FILTERED]"}'
        ),
        # Code, types and errors.
        "python_types": _run(
            "grep -n -i -E 'password|key' app/settings.py",
            "12:    password: SecretStr",
            "13:    private_key: Ed25519PrivateKey",
            '21:api_key = os.environ["SERVICE_API_KEY"]',
        ),
        "typescript_error": _run(
            "npx tsc --noEmit",
            "src/auth.ts(8,3): error TS2741: Property 'expiry' is missing "
            "in type '{ token: OAuth2AccessToken; }' but required in type 'Credentials'.",
        ),
        "mysql_describe": _run(
            "mysql -t -e 'describe users'",
            "| Field     | Type         | Null |",
            "| password  | varchar(255) | NO   |",
            "| api_token | char(64)     | YES  |",
        ),
        "mysql_denied": _run(
            "mysql -u app -p",
            "Enter password:",
            "ERROR 1045 (28000): Access denied for user 'app'@'localhost' (using password: YES)",
        ),
        "pytest_names": _run(
            "pytest -v tests/test_auth.py",
            "tests/test_auth.py::test_password_hash[argon2id-v19] PASSED",
            "tests/test_auth.py::test_token_signature[RS256-2048] PASSED",
        ),
        "pytest_digest_assertion": _run(
            "pytest -q tests/test_cache.py",
            ">       assert cache_key(a) == cache_key(b)",
            f"E       AssertionError: assert '{v.hex(32)}' == '{v.hex(32)}'",
        ),
        "llm_usage": _run(
            "python summarize.py",
            json.dumps({"id": f"chatcmpl-{v.text(29)}", "usage": {"prompt_tokens": 18422, "completion_tokens": 512}}),
        ),
        "tokenizer_config": _run(
            "cat tokenizer_config.json", '  "eos_token": "<|endoftext|>",', '  "tokenizer_class": "GPT2TokenizerFast"'
        ),
        # Notes.
        "note_fix_commit": _note(f"The bug that logged the access token was fixed in {v.hex(12)}."),
        "note_secret_location": _note("The database password is in Vault at secret/prod/orders-db2; ask ops."),
        "note_algorithms": _note("Passwords are hashed with PBKDF2-HMAC-SHA256, and the signing key is RSA-4096."),
        "note_key_id": _note(f"Revoked the old signing key (key id {v.hex(16).upper()}) and told the packagers."),
        "note_idempotency": _note(f"Both retries sent Idempotency-Key: {v.uuid()}, so only one charge was made."),
        "note_token_format": _note(f"Personal tokens start with {_join('gh', 'p_')} and are 40 characters long."),
        "note_rotation_table": _note(
            "| Secret | Owner | Rotated |",
            "|---|---|---|",
            "| STRIPE_API_KEY | payments | 2025-02-03 |",
            "| DB_PASSWORD | platform | 2025-01-17 |",
        ),
        "note_client_id": _note(f"The OAuth client id is {v.uuid()}; the client secret is injected at deploy time."),
    }
    return list(cases.items())
