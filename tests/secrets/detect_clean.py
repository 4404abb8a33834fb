"""Templates of texts that resemble secrets and are not. See `detect_cases` for the notation."""

from detect_contexts import BEGIN, END, KEY, lines

IDS = r"""
commit <h40> (HEAD -> fix/token-refresh)
<h64>  dist/secrets-1.0.tar.gz
session_id=<g1> request_id=req_<a24> trace_id=<h32>
client_id: <a32>
AWS_KMS_KEY_ID=<g1>
"nextPageToken": "<a40>"
next page token: <a40>
Idempotency-Key: <g1>
X-CSRF-Token: <a32>
cache key: <h40>
CACHE_KEY=<h40>
{"key": "<h32>", "etag": "<h32>"}
"Key": "uploads/2026/<g1>.png"
GPG_KEY=<U40>
signingkey = 0x<d6>
[user]⏎  signingkey = <h16>
git config --global user.signingKey <h40>!
set PASSWORD=%db_pass2%
GPG_SIGNING_KEY=0x<h16>
- name: DB_PASSWORD⏎  type: string⏎- name: BUILD⏎  value: <a20>
{"password": {"type": "string"}, "build": {"value": "<a20>"}}
{"token": {"type": "Identifier", "value": "parseHeader2"}}
password:⏎  description: The password⏎  required: false⏎  default: ${{ github.token }}
password: { value: form.password2, required: true }
password = "$dir/<a20>"
token = "$PREFIX-<g1>"
public_key: <b43>=
PublicKey = <b43>=
STRIPE_PUBLISHABLE_KEY=pk_live_<a24>
RECAPTCHA_SITE_KEY=6L<u38>
token_sha256=<h64> api_key_id=<a20> secret_version=<h32>
password_hash: $2b$12$<a53>
token: 0x<h40>
Account AC<h32> made pi_<a24> for cus_<a14>
msg_01<a22> toolu_01<a22> chatcmpl-<a29>
image: ghcr.io/acme/auth:<h40>
arn:aws:secretsmanager:eu-west-1:<d12>:secret:prod/db-<a6>
pod/token-service-<h10>-<l5>   1/1   Running
secret/default-token-<l5> created
secretName: api-token-<l5>
"integrity": "sha512-<b86>=="
Sec-WebSocket-Key: <b22>==
Set-Cookie: _ga=GA1.2.<d9>.<d10>; theme=dark
ssh-rsa AAAAB3NzaC1yc2E<b350> bob@host
data:image/png;base64,<b200>+AIza<a40>/<b200>
Key fingerprint: SHA256:<b43>
using RSA key <U40>
X-Hub-Signature-256: sha256=<h64>
https://docs.internal/d/<u44>/edit?usp=sharing
dist/assets/password-<u8>.js  1.2 kB
token_expires_at: 2026-06-10T09:35:26Z
"jsonwebtoken": "^9.0.2", "next-auth": "5.0.0-beta.25", "js-tokens": "npm:js-tokens@4"
"""

STAND_INS = r"""
password: ${DB_PASSWORD}
password = var.db_password
PASSWORD=$(cat /run/secrets/db)
API_TOKEN=%API_TOKEN%
token: !Ref ApiToken2
password: op://prod/db/password
password: ENC[AES256_GCM,data:<b24>,type:str]
password: "{{ .Values.db.password }}"
: ${DB_PASSWORD:?must-be-set-first}
POSTGRES_PASSWORD: postgres
DB_PASSWORD=changeme
SECRET_KEY=your_secret_key_here
OPENAI_API_KEY=sk-...
ANTHROPIC_API_KEY=sk-ant-api03-xxxxxxxxxxxxxxxxxxxxxxxxxxxxxxxx
Token: ghp_************************************
key ending sk-proj-<a4>...<a4>
api_key = "test-api-key-123"
API_KEY=abcdefghijklmnopqrstuvwxyz123456
Authorization: Bearer YOUR_ACCESS_TOKEN
Authorization: Bearer <access_token>
postgres://postgres:postgres@localhost/app
postgres://{user}:{password}@{host}/app
redis://:$REDIS_PASSWORD@cache:6379
curl -u username:password https://a.internal
mysql -u root -p app_production2
mysql -u root -p"$MYSQL_PWD"
password = (sensitive value)
PASSWORD=⏎USER=bob2026
"""

CODE_AND_PROSE = r"""
password = getpass.getpass("Password: ")
self.password = password2
token = base64.b64encode(os.urandom(32))
const token = jwt.sign(claims, key);
password: z.string().min(8),
password: Optional[SecretStr] = None
password = form.cleaned_data["password1"]
apiKey: process.env.S3_API_KEY_V2,
if password == confirm2:
fields = ["username", "password", "password2"]
{"password": "Must be at least 8 characters"}
{"password": "required", "token_type": "Bearer"}
PASSWORD_RE = r"^[a-zA-Z0-9]{8,}$"
password_hasher = "argon2id"
pass: 12, fail: 0
--- PASS: TestTokenRefresh2FA (0.01s)
PASS src/auth/token.test.ts
src/auth/password.py:42:    def check(self):
tests/test_token.py::test_refresh[<h8>] PASSED
cat: /etc/passwd: Permission denied
FATAL: password authentication failed for user "app2"
Access denied for user 'root'@'db' (using password: YES)
Enter passphrase for key '/home/bob/.ssh/id_ed25519':
The password is hashed with argon2id; the token is base64url-encoded.
The password is SHA-256 hashed, and the secret is 32-byte.
Password reset T014 is done. Password policy: NIST-800-63B.
Add the --password option and the --token-file flag.
Use sk-learn-compatible-estimator-wrappers and the task-management-dashboard-v2.
docker run -u 1000:1000 -p 8080:80 app && mkdir -p build2/out && ssh -p 2222 host
docker login -u bob --password-stdin registry.internal
http://localhost:8080/users/@bob and https://host:443/a@b
git@github.com:acme/secret-scanner.git
secret: tls-cert-2026
TLS_SECRET=ingress-tls-cert-2026
FIRST_PASS=enabled SECOND_PASS=optimize
<li key="<a21>">
pytest -k login -p xdist.plugin
credentials: 'same-origin'
Author: Bob Keynes <bob2@a.internal>
tokenizer: xlm-roberta-base, eos_token: "<|im_end|>"
"""

CLEAN = [
    *lines(IDS),
    *lines(STAND_INS),
    *lines(CODE_AND_PROSE),
    f"{BEGIN}CERTIFICATE-----\n<k8>\n{END}CERTIFICATE-----",
    f"{BEGIN}RSA {KEY}\n...\n{END}RSA {KEY}",
    f'if text.startswith("{BEGIN}{KEY}"):\n    load_private_key(text)',
]
