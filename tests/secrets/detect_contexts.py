"""Templates of secrets that only their surroundings give away. See `detect_cases` for the notation."""

BEGIN, END = "-----BEGIN ", "-----END "
KEY = "PRIVATE KEY-----"

KEYS = [
    f"«{BEGIN}EC {KEY}\n<k3>\n<b10>==\n{END}EC {KEY}»\n$ ls",
    f"«{BEGIN}RSA {KEY}\nProc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,<h32>\n\n<k4>\n{END}RSA {KEY}»",
    f"«{BEGIN}PGP PRIVATE KEY BLOCK-----\n\n<k4>\n<b6>==\n=<a4>\n{END}PGP PRIVATE KEY BLOCK-----»",
    f'{{"private_key": "«{BEGIN}{KEY}\\n<b64>\\n<b64>\\n{END}{KEY}»\\n"}}',
    f"key: |\n  «{BEGIN}{KEY}\n  <b64>\n  <b12>\n  {END}{KEY}»\nport: 1",
    f"+«{BEGIN}OPENSSH {KEY}\n+<b70>\n+<b70>\n+{END}OPENSSH {KEY}»",
    f"«{BEGIN}{KEY} <b64> <b64> {END}{KEY}»",
    f"«{BEGIN}{KEY}\n<k3>\n<b9>»",
    f"«<b9>\n<k3>\n{END}RSA {KEY}»\n",
    "Private-Lines: 2\n«<k2>»\nPrivate-MAC: <h40>",
    '{"kty":"EC","crv":"P-256","x":"<u43>","d":"«<u43>»"}',
    "MNEMONIC='«ribbon lunar oyster canyon velvet harbor pigeon mosaic tunnel walnut ember quartz»'",
]

URLS_AND_HEADERS = r"""
mongodb+srv://app:«<a16>»@cluster0.mongodb.net/db?retryWrites=true
amqp://worker:«<p4>»@mq:5672/
postgres://app:«<a5>@<a8>»@db/app
mysql://app:«<a6>%40<a6>»@db/app
https://oauth2:«<a20>»@git.internal/a.git
https://«<h40>»@git.internal/a.git
app:«<a14>»@tcp(db:3306)/app
jdbc:oracle:thin:scott/«<a12>»@db:1521/x
jdbc:sqlserver://db;user=sa;password=«<p4>»;encrypt=true
Server=db;Uid=sa;Pwd=«<a12>»;Initial Catalog=app
Endpoint=sb://a.servicebus.windows.net/;SharedAccessKeyName=Root;SharedAccessKey=«<b43>=»
https://a.blob.core.windows.net/c?sv=2024-11-04&sig=«<a30>%2B<a12>%3D»&sp=r
https://b.s3.amazonaws.com/k?X-Amz-Expires=60&X-Amz-Signature=«<h64>»
https://f.azurewebsites.net/api/run?code=«<u54>==»
https://api.internal/v1?key=«<h32>»&q=1
https://api.internal/v1?auth=1&apikey=«<a24>»
https://a.internal/?next=%2Fx%3Faccess_token%3D«<a24>»%26a%3D1
https://discord.com/api/webhooks/<d18>/«<u68>»
https://a.webhook.office.com/webhookb2/«<g1>@<g1>/IncomingWebhook/<h32>/<g1>»
https://mainnet.infura.io/v3/«<h32>»
https://chat.internal/hooks/«<l26>»
> Authorization: Bearer «<u40>»
Authorization: Token «<h40>»
{"Authorization": "ApiKey «<b58>==»"}
Authorization: «<a32>»
Proxy-Authorization: Basic «<B12>»
PRIVATE-TOKEN: «<a20>»
Ocp-Apim-Subscription-Key: «<h32>»
Cookie: theme=dark; session=«<u40>»; _ga=GA1.2.3
Set-Cookie: __Host-sid=«<h32>»; Path=/; HttpOnly
jar has JSESSIONID=«<h32>»
"""

COMMANDS = r"""
curl -sSu bob:«<p3>» https://a.internal
curl https://a.internal --user '«<h32>»:'
curl -b 'auth_session=«<a32>»' https://a.internal
http -a bob:«<a14>» a.internal
mysql -h db -u root -p«<p4>» app
mysqldump -uroot -p'«<a12>»' app
PGPASSWORD=«hunter<d2>» psql -h db
sshpass -p '«<p2>»' ssh -p 2222 bob@host
redis-cli -h cache -a «<a20>» ping
mongosh -u app -p «<a14>»
sqlcmd -S db -U sa -P "«<p4>»"
sqlplus scott/«<a12>»@db
ldapsearch -x -D cn=admin -w «<a12>»
smbclient //fs/share -U bob%«<a12>»
lftp -u bob,«<a12>» files
docker login -u bob -p «<a24>» registry.internal
echo "«<a24>»" | docker login -u bob --password-stdin
echo 'bob:«<a12>»' | chpasswd
az login --service-principal -u <g1> -p «<a34>»
docker run -e MYSQL_ROOT_PASSWORD=«<a16>» mysql
kubectl create secret generic db --from-literal=password=«<p4>»
helm install a b --set auth.rootPassword=«<a14>»,auth.user=bob
kubeadm join host:6443 --token «<l6>.<l16>»
java -Dspring.datasource.password=«<a14>» -jar a.jar
keytool -list -storepass «<p3>»
openssl pkcs12 -export -passout pass:«<a12>»
gpg --batch --passphrase "«lunar oyster velvet harbor»" -d a.gpg
ssh-keygen -t ed25519 -N '«<p4>»'
7z a -p«<a12>» out.7z
unzip -P «<a12>» out.zip
security add-generic-password -a bob -s app -w «<a14>»
security unlock-keychain -p «<a14>» build
htpasswd -bc users bob «<a14>»
rabbitmqctl add_user bob «<a14>»
mc alias set store https://s3.internal bob «<a40>»
net use Z: \\fs\share /user:bob «<p4>»
ConvertTo-SecureString "«<p4>»" -AsPlainText
dotnet nuget push a.nupkg -k «<g1>»
snmpwalk -v2c -c «<a12>» switch
xfreerdp /u:bob /p:«<p4>» /v:desk
cargo login «<a32>»
skopeo inspect --creds «bob:<a14>» docker://r.internal/a
codecov -t «<g1>»
vault login «s.<a24>»
gh secret set DEPLOY_TOKEN --body "«<a32>»"
az keyvault secret set --vault-name v --name db-password --value «<a16>»
aws configure set aws_secret_access_key «<b40>»
aws secretsmanager create-secret --name a --secret-string «<a24>»
aws ssm put-parameter --name /a --type SecureString --value «<a24>»
$env:API_TOKEN = "«<a32>»"
run(["tool", "--password", "«<a14>»"])
"""

FILES_CODE_AND_PROSE = r"""
MAILGUN_KEY=«<h32>»
HEROKU_API_KEY=«<g1>»
API_KEY_BILLING=«<a32>»
APP_KEY=«base64:<b43>=»
SMTP_PASS=«<l16>»
JWT_SECRET=«<p4>»
DB_PASSWORD=«<a4>$<a3>&(<a3>;<a4>»
PASSWORD=${DB_PASSWORD:-«<a14>»}
ENV API_TOKEN «<a32>»
secret_key_base: «<h128>»
  password: «correct-horse-battery-staple»
  - name: DB_PASSWORD⏎    value: "«<a14>»"
data:⏎  password: «<b22>==»
client-key-data: «<b200>»
api_key: >-⏎  «<a32>»
{"auths": {"r.internal": {"auth": "«<B16>»"}}}
{"SecretAccessKey": "«<b40>»", "Expiration": "2027-01-01"}
{"password": "«<a6>\"<a8>»"}
{\"client_secret\":\"«<a32>»\"}
bob,AKIA<U16>,«<b40>»
<password>«<p4>»</password>
<add key="ApiKey" value="«<a32>»" />
<key>APIToken</key>⏎  <string>«<a32>»</string>
variable "db_password" {⏎  type = string⏎  default = "«<a16>»"⏎}
machine a.internal⏎  login bob⏎  password «<a14>»
db.internal:5432:app:bob:«<a14>»
bob:«$6$<a16>$<a86>»:19000:0:99999:7:::
requirepass «<a20>»
[Interface]⏎PrivateKey = «<b43>=»
psk="«<p4>»"
CREATE USER bob IDENTIFIED BY '«<p4>»';
ALTER ROLE bob WITH PASSWORD '«<a14>»';
CREATE USER bob IDENTIFIED BY «<a14>»;
const apiKey: string = '«<a32>»';
token := "«<h40>»"
'password' => '«<p2>»',
os.environ["SERVICE_TOKEN"] = "«<a32>»"
define('DB_PASSWORD', '«<a14>»');
req.Header.Set("X-Api-Key", "«<h32>»")
connect(host="db", password="«<a14>»")
get(url, auth=("bob", "«<a14>»"))
getConnection(url, "bob", "«<a14>»")
{"api_key": {"value": "«<a32>»"}}
{'password': {'type': 'str', 'default': '«<a20>»'}}
{"name":"DB_PASSWORD","type":"PLAINTEXT","value":"«<a20>»"}
{⏎  "Name": "/prod/db/password",⏎  "Type": "SecureString",⏎  "Value": "«<a20>»"⏎}
db_password:⏎  description: For the reports⏎  sensitive: true⏎  value: «<a20>»
output "db_password" {⏎  value     = "«<a20>»"⏎}
SECRET_KEY = '«$qj)<l20>(<l20>»'
SECRET_KEY = '«%e0bs%<l30>»'
JWT_SIGNING_KEY=«<h40>»
signingkey: «<h64>»
_gitlab_session=«<h32>»
builder.setPassword("«<a14>»")
jwt.sign(claims, "«<a32>»")
Client("AC<h32>", "«<h32>»")
username admin password 0 «<p4>»
Credentials: admin / «<p4>»
PRIVATE_KEY=«0x<h64>»
The staging password is «<p4>» until Friday.
The password for the admin account is «<a16>».
Logged in as bob with password «<p4>»
Your API key is «<a32>».
**API key:** `«<h32>»`
Unseal Key 1: «<b44>»
| Client secret | «<a32>» |
token=«<a32>» # pragma: allowlist secret
"""


def lines(block: str) -> list[str]:
    return [line.replace("⏎", "\n") for line in block.strip("\n").split("\n")]


CONTEXTS = KEYS + lines(URLS_AND_HEADERS) + lines(COMMANDS) + lines(FILES_CODE_AND_PROSE)
