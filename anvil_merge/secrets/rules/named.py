"""Secrets that stand beside a telling name, in configuration, code, flags and prose.

These rules have no kind of their own. They report the one that the name suggests.
"""

import re

from anvil_merge.secrets import distant_labels, name_roles
from anvil_merge.secrets.name_roles import KEYWORDS, NameRole
from anvil_merge.secrets.rules.match_checks import Reading, assigned
from anvil_merge.secrets.rules.rule import Rule, Scope
from anvil_merge.secrets.value_checks import Style

_ANY_KEYWORD = "|".join(KEYWORDS)
# A name from its keyword on. Searching for the keyword is far faster than trying every word.
_NAME = rf"(?P<name>(?:{_ANY_KEYWORD})[\w.-]{{0,48}}+)"
_SPACE = r"[ \t]{0,80}+"
_LINE_BREAK = r"\s{1,120}+"
_TYPE = r"(?:: ?&?(?:'static )?[\w.\[\]]{1,30}(?: \| None)?| string|\[\d{0,4}\])"
_OPERATOR = rf"(?:{_TYPE}? ?(?<![=!<>])=(?=[ \"'])|=>|<-(?= )|:=|\?=|:-(?=\w)|=(?![=~])|:(?![:?+/]))"
# Members that describe an entry. No other may stand between its name and its value, as it may start the next entry.
_DETAILS = r"""(?:(?:type|sensitive|secret|secure|required|description)(?-i:[^\n,{}]{1,200}+[\s,"']{1,120}+)){0,4}"""
_NAME_CHARACTERS = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.-"
_SETTERS = ("ENV ", "ARG ", "env ", "setx ", "set ", "SET ", "-x ", "-gx ", "define ", "config ", "--global ", ":")


def _name_of(match: re.Match[str]) -> tuple[str, str]:
    """Return the whole of a name that was matched from its keyword on, and the text before it."""
    start = match.start("name")
    window = match.string[max(0, start - 80) : start]
    before = window.rstrip(_NAME_CHARACTERS)
    return window[len(before) :] + match["name"], before


def _role_of(name: str, before: str) -> NameRole | None:
    if name.isalpha() and before.endswith(" ") and before[-2:-1].isalnum():  # As in "API key" and "page token".
        previous = before.split()[-1]
        if name.lower() in ("key", "token"):
            return name_roles.role(f"{previous} {name}".lower())
    return name_roles.role(name)


def _is_public_id(match: re.Match[str], name: str, before: str) -> bool:
    """Tell whether the value is a digest, or the id of a commit or of an OpenPGP key."""
    if distant_labels.is_in_digest_column(match.string, match.end()):
        return True
    value = re.compile(r"""["'`]?(?:0x)?([0-9a-fA-F]{7,40})\b(?!-)""").match(match.string, match.end())
    if not value or 16 < len(value[1]) < 40:
        return False
    context = before.rpartition("\n")[2] + name
    if value[1].isupper() and len(value[1]) in (8, 16, 40) and name.lower().endswith("key"):
        return not re.search(r"(?i)api|access|secret|licen[cs]e|app|auth|encrypt|aes", context[-len(name) - 12 :])
    if not name.isalpha() or name.isupper() or "=" in match[0]:
        return False
    has_no_verb = match[0][len(match["name"]) :].isspace() and before.rstrip(" ")[-1:].isalpha()
    if has_no_verb and re.search(
        r"(?i)\b(?:generated|created|issued|new|your|using|with|invalid|got) (?:\w+ )?$", before
    ):
        has_no_verb = False
    about_git = r"(?i)\b(?:commit|revert|merge|cherry|fix|rebase|squash|bump|pick|land|refactor|HEAD)"
    return (has_no_verb and name.lower() != "password") or re.search(about_git, context) is not None


def _assignment(match: re.Match[str]) -> Reading:
    name, before = _name_of(match)
    operator = match.string[match.end("name") : match.end()]
    # Paths, image tags, resource names and test reports, none of which assigns anything.
    if operator[0] == ":" and (before.endswith("/") or name == "PASS" or (operator == ":" and before.endswith(":"))):
        return None, Style.BARE
    if name in ("PWD", "OLDPWD") and not before.endswith(";"):
        return None, Style.BARE
    if _is_public_id(match, name, before):
        return None, Style.BARE
    role = _role_of(name, before)
    in_string = before.endswith((";", "?", "&"))
    if in_string and name.lower() in ("pwd", "pass", "pw"):
        role = NameRole.PASSWORD
    elif before.endswith(("?", "&")) and name == "key":
        role = NameRole.ENV_KEY
    elif name == "key" and operator == "=":  # An attribute or a keyword argument, which names a row or an element.
        role = None
    is_setting = operator == "=" and (name.isupper() or name.startswith("-") or in_string or name.count(".") > 1)
    return role, Style.LITERAL if is_setting and not before.endswith(("(", ", ")) else Style.BARE


def _labelled(match: re.Match[str]) -> Reading:
    name, before = _name_of(match)
    if match[0].endswith("(") and not name.rpartition(".")[2].lower().startswith(("set", "with")):
        return None, Style.BARE
    if match.string.startswith(",", match.end("name") + 1) and match.lastgroup != "member":
        is_pair = before[:-1].endswith(("(", "[", "{")) and not re.search(r"(?i)get\w{0,12}\(.$", before)
        # A list of field names looks like a pair too, so only a flag or a constant vouches for a plain word.
        if not name.startswith("--") and not (is_pair and name.isupper()):
            return _role_of(name, before) if is_pair or name.isupper() else None, Style.SPOKEN
    return _role_of(name, before), Style.BARE


def _spaced(match: re.Match[str]) -> Reading:
    """Describe `name value`, which is a flag, a directive or part of a sentence."""
    name, before = _name_of(match)
    role = _role_of(name, before)
    if not role or match["verb"] == ":" or _is_public_id(match, name, before):
        return None, Style.BARE
    if not match["verb"]:
        if name.startswith("-") or before.endswith(_SETTERS):
            return role, Style.BARE
        is_directive = name.islower() and before.rstrip(" \t")[-1:] in ("", "\n")
        if is_directive and re.compile(r"\S{1,300}+\r?(?:\n|$)").match(match.string, match.end()):
            return role, Style.BARE
    if (
        role == NameRole.MAYBE
        or name.lower() in ("pass", "auth", "pat")
        or name.startswith("test")
        or before.endswith(("/", "$"))
    ):
        return None, Style.BARE
    # With no verb between them, the next word is seldom the secret: "password argon2 hashing".
    return role if match["verb"] or role == NameRole.PASSWORD else NameRole.TOKEN, Style.SPOKEN


labelled = assigned(_labelled)

RULES = (
    Rule(
        kind="",
        triggers=KEYWORDS,
        pattern=rf"""{_NAME}(?: \d\b)?["'`\]*]{{0,3}}+{_SPACE}{_OPERATOR}(?:\*\* )?{_SPACE}""",
        scope=Scope.TRIGGER,
        check=assigned(_assignment),
        leaks=[
            "DB_PASSWORD= API_TOKEN=«<a32>» ./run",
            "API_KEY=«<H40>»",
            "  password: «WINTER-<d4>»",
            "Temporary password: «KXQT-<d4>»",
            "password: «gZzE3=<a10>»",
            "password: «qyFAG" + "fdSqrRUHYv3»",  # ends like a version
            "jdbc:sqlserver://db;user=sa;password=«<p4>»;encrypt=true",
            "Server=db;Uid=sa;Pwd=«<a12>»;Initial Catalog=app",
            "Endpoint=sb://a.servicebus.windows.net/;SharedAccessKeyName=Root;SharedAccessKey=«<b43>=»",
            "https://api.internal/v1?key=«<h32>»&q=1",
            "https://api.internal/v1?auth=1&apikey=«<a24>»",
            "https://a.internal/?next=%2Fx%3Faccess_token%3D«<a24>»%26a%3D1",
            "Authorization: «<a32>»",
            "PRIVATE-TOKEN: «<a20>»",
            "Ocp-Apim-Subscription-Key: «<h32>»",
            "PGPASSWORD=«hunter<d2>» psql -h db",
            "docker run -e MYSQL_ROOT_PASSWORD=«<a16>» mysql",
            "kubectl create secret generic db --from-literal=password=«<p4>»",
            "helm install a b --set auth.rootPassword=«<a14>»,auth.user=bob",
            "java -Dspring.datasource.password=«<a14>» -jar a.jar",
            '$env:API_TOKEN = "«<a32>»"',
            "MAILGUN_KEY=«<h32>»",
            "HEROKU_API_KEY=«<g1>»",
            "API_KEY_BILLING=«<a32>»",
            "APP_KEY=«base64:<b43>=»",
            "SMTP_PASS=«<l16>»",
            "JWT_SECRET=«<p4>»",
            "DB_PASSWORD=«<a4>$<a3>&(<a3>;<a4>»",
            "PASSWORD=${DB_PASSWORD:-«<a14>»}",
            "secret_key_base: «<h128>»",
            "  password: «correct-horse-battery-staple»",
            "data:\n  password: «<b22>==»",
            "client-key-data: «<b200>»",
            '{"auths": {"r.internal": {"auth": "«<B16>»"}}}',
            '{"SecretAccessKey": "«<b40>»", "Expiration": "2027-01-01"}',
            '{"password": "«<a6>\\"<a8>»"}',
            '{\\"client_secret\\":\\"«<a32>»\\"}',
            "[Interface]\nPrivateKey = «<b43>=»",
            'psk="«<p4>»"',
            "const apiKey: string = '«<a32>»';",
            'token := "«<h40>»"',
            "'password' => '«<p2>»',",
            'os.environ["SERVICE_TOKEN"] = "«<a32>»"',
            'connect(host="db", password="«<a14>»")',
            "SECRET_KEY = '«$qj)<l20>(<l20>»'",
            "SECRET_KEY = '«%e0bs%<l30>»'",
            "JWT_SIGNING_KEY=«<h40>»",
            "signingkey: «<h64>»",
            "PRIVATE_KEY=«0x<h64>»",
            "**API key:** `«<h32>»`",
            "Unseal Key 1: «<b44>»",
            "token=«<a32>» # pragma: allowlist secret",
        ],
        lookalikes=[
            "passwd: 1:4.17+dfsg1-2",
            "token: jsonwebtoken@9.0.2",
            "secret := &metav1.Secret{",
            "password: []byte{",
            "private_key: Ed25519PrivateKey",
            "secret: Base64EncodedString",
            "JWT_SECRET=run-openssl-rand-base64-48",
            "DB_PASSWORD=ask_ops_team_2_for_it",
            "DB_PASSWORD= DB_USER=app2026 ./run",
            "encryption_key: AES-256-GCM",
            'password = "PBKDF2WithHmacSHA256"',
            "Signing key: <H16>",
            r'MASTER_SECRET_LABEL_KEY = "\x6d\x61\x73\x74\x65\x72\x20\x6b\x65\x79"',
            "EVP_PKEY *EVP_PKCS82PKEY(const PKCS8_INFO *p8);",
            "RELEASE_KEY=<H40>",
            "Revert the leaked token: <h40>",
            "AWS_KMS_KEY_ID=<g1>",
            '"nextPageToken": "<a40>"',
            "next page token: <a40>",
            "Idempotency-Key: <g1>",
            "X-CSRF-Token: <a32>",
            "cache key: <h40>",
            "CACHE_KEY=<h40>",
            '{"key": "<h32>", "etag": "<h32>"}',
            '"Key": "uploads/2026/<g1>.png"',
            "GPG_KEY=<U40>",
            "signingkey = 0x<d6>",
            "[user]\n  signingkey = <h16>",
            "set PASSWORD=%db_pass2%",
            "GPG_SIGNING_KEY=0x<h16>",
            '{"password": {"type": "string"}, "build": {"value": "<a20>"}}',
            '{"token": {"type": "Identifier", "value": "parseHeader2"}}',
            "password:\n  description: The password\n  required: false\n  default: ${{ github.token }}",
            "password: { value: form.password2, required: true }",
            'password = "$dir/<a20>"',
            'token = "$PREFIX-<g1>"',
            "public_key: <b43>=",
            "PublicKey = <b43>=",
            "STRIPE_PUBLISHABLE_KEY=pk_live_<a24>",
            "RECAPTCHA_SITE_KEY=6L<u38>",
            "token_sha256=<h64> api_key_id=<a20> secret_version=<h32>",
            "password_hash: $2b$12$<a53>",
            "token: 0x<h40>",
            "image: ghcr.io/acme/auth:<h40>",
            "arn:aws:secretsmanager:eu-west-1:<d12>:secret:prod/db-<a6>",
            "secretName: api-token-<l5>",
            "Sec-WebSocket-Key: <b22>==",
            "token_expires_at: 2026-06-10T09:35:26Z",
            '"jsonwebtoken": "^9.0.2", "next-auth": "5.0.0-beta.25", "js-tokens": "npm:js-tokens@4"',
            "password: ${DB_PASSWORD}",
            "password = var.db_password",
            "password = random_password.k8s-db-user2.result",
            "password = data.aws_ssm_parameter.s3-v2[0].value",
            "token = module.k3s-eu1.join_token",
            "Forgot password: AUTH-<d4>",
            "Rotate the staging password: OPS-<d5>, then tell the team",
            "PASSWORD=$(cat /run/secrets/db)",
            "API_TOKEN=%API_TOKEN%",
            "token: !Ref ApiToken2",
            "password: op://prod/db/password",
            "password: ENC[AES256_GCM,data:<b24>,type:str]",
            'password: "{{ .Values.db.password }}"',
            "POSTGRES_PASSWORD: postgres",
            "DB_PASSWORD=changeme",
            "SECRET_KEY=your_secret_key_here",
            "OPENAI_API_KEY=sk-...",
            "ANTHROPIC_API_KEY=sk-ant-api03-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx",
            "Token: ghp_************************************",
            'api_key = "test-api-key-123"',
            "API_KEY=abcdefghijklmnopqrstuvwxyz123456",
            "Authorization: Bearer <access_token>",
            "password = (sensitive value)",
            "PASSWORD=\nUSER=bob2026",
            'password = getpass.getpass("Password: ")',
            "self.password = password2",
            "token = base64.b64encode(os.urandom(32))",
            "const token = jwt.sign(claims, key);",
            "password: z.string().min(8),",
            "password: Optional[SecretStr] = None",
            'password = form.cleaned_data["password1"]',
            "apiKey: process.env.S3_API_KEY_V2,",
            '{"password": "Must be at least 8 characters"}',
            '{"password": "required", "token_type": "Bearer"}',
            'PASSWORD_RE = r"^[a-zA-Z0-9]{8,}$"',
            'password_hasher = "argon2id"',
            "pass: 12, fail: 0",
            "--- PASS: TestTokenRefresh2FA (0.01s)",
            "src/auth/password.py:42:    def check(self):",
            "cat: /etc/passwd: Permission denied",
            "Access denied for user 'root'@'db' (using password: YES)",
            "secret: tls-cert-2026",
            "TLS_SECRET=ingress-tls-cert-2026",
            "FIRST_PASS=enabled SECOND_PASS=optimize",
            '<li key="<a21>">',
            "credentials: 'same-origin'",
            "Author: Bob Keynes <bob2@a.internal>",
            'tokenizer: xlm-roberta-base, eos_token: "<|im_end|>"',
        ],
    ),
    Rule(
        kind="",
        triggers=KEYWORDS,
        pattern=rf"{_NAME}(?:"
        r"\"?(?: [^<>\n]{1,60})?>(?:<!\[CDATA\[)?(?=[^<\n]{1,600}+</|[^<\n]{1,200}\]\]>)"  # XML element
        r"""|\((?=["'][^\s"']{1,300}+["']\))"""  # setPassword("value")
        rf"|</key>{_LINE_BREAK}<string>"  # property list
        rf"""|(?-i:[\s"',:={{]{{1,130}}+){_DETAILS}"""  # the value beside its name, or nested under it
        r"""(?P<member>value|default)(?-i:["' ]{0,20}+[:=] ?)"""
        r"""|["'], ?(?=["'])"""  # setenv("NAME", "value")
        rf"|:(?: [|>]-?)?\r?\n{_SPACE}(?:- )?(?=[\w+/=.-]{{16,}}+(?![^\s\"]))"  # value on the next line
        rf"""|" \{{[^{{}}]{{0,200}}?\bdefault{_SPACE}= """  # Terraform variable
        rf"|`?{_SPACE}\| {_SPACE}(?=\S{{1,300}}+ {_SPACE}\|)"  # table row
        r")",
        scope=Scope.TRIGGER,
        check=labelled,
        leaks=[
            'run(["tool", "--password", "«<a14>»"])',
            '  - name: DB_PASSWORD\n    value: "«<a14>»"',
            "api_key: >-\n  «<a32>»",
            "<password>«<p4>»</password>",
            '<add key="ApiKey" value="«<a32>»" />',
            "<key>APIToken</key>\n  <string>«<a32>»</string>",
            'variable "db_password" {\n  type = string\n  default = "«<a16>»"\n}',
            "define('DB_PASSWORD', '«<a14>»');",
            'req.Header.Set("X-Api-Key", "«<h32>»")',
            '{"api_key": {"value": "«<a32>»"}}',
            "{'password': {'type': 'str', 'default': '«<a20>»'}}",
            '{"name":"DB_PASSWORD","type":"PLAINTEXT","value":"«<a20>»"}',
            '{\n  "Name": "/prod/db/password",\n  "Type": "SecureString",\n  "Value": "«<a20>»"\n}',
            "db_password:\n  description: For the reports\n  sensitive: true\n  value: «<a20>»",
            'output "db_password" {\n  value     = "«<a20>»"\n}',
            'builder.setPassword("«<a14>»")',
            "| Client secret | «<a32>» |",
        ],
        lookalikes=['fields = ["username", "password", "password2"]'],
    ),
    Rule(
        kind="",
        triggers=KEYWORDS,
        pattern=rf"{_NAME}(?P<verb>(?:(?: is generated)? (?:for|of|on)(?: [\w@.-]{{1,60}}+){{1,4}}?)?"
        r"(?: (?:is now|is|was|set to|changed to|reset to|to)\b:?|:)|)[ \t]{1,40}+(?=[^\s-]\S{4})",
        scope=Scope.TRIGGER,
        check=assigned(_spaced),
        leaks=[
            "kubeadm join host:6443 --token «<l6>.<l16>»",
            "keytool -list -storepass «<p3>»",
            'gpg --batch --passphrase "«lunar oyster velvet harbor»" -d a.gpg',
            "skopeo inspect --creds «bob:<a14>» docker://r.internal/a",
            "aws configure set aws_secret_access_key «<b40>»",
            "ENV API_TOKEN «<a32>»",
            "requirepass «<a20>»",
            "The staging password is «<p4>» until Friday.",
            "The password for the admin account is «<a16>».",
            "Logged in as bob with password «<p4>»",
            "Your API key is «<a32>».",
        ],
        lookalikes=[
            "git config --global user.signingKey <h40>!",
            "secret/default-token-<l5> created",
            "Key fingerprint: SHA256:<b43>",
            "using RSA key <U40>",
            "key ending sk-proj-<a4>...<a4>",
            "PASS src/auth/token.test.ts",
            'FATAL: password authentication failed for user "app2"',
            "Enter passphrase for key '/home/bob/.ssh/id_ed25519':",
            "The password is hashed with argon2id; the token is base64url-encoded.",
            "The password is SHA-256 hashed, and the secret is 32-byte.",
            "Password reset T014 is done. Password policy: NIST-800-63B.",
            "Add the --password option and the --token-file flag.",
            "docker login -u bob --password-stdin registry.internal",
        ],
    ),
)
