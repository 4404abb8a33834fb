"""Credentials in the arguments of commands, where the flag's name alone does not give them away."""

from collections.abc import Sequence

from anvil_merge.secrets.rules.match_checks import (
    cookies,
    password_follows,
    password_may_follow,
    passwords,
    token_follows,
    user_and_password,
)
from anvil_merge.secrets.rules.named import labelled
from anvil_merge.secrets.rules.rule import Check, Rule, Scope

_GAP = r"(?:[ \t]|\\\r?\n){1,80}"
# The words of one command. Each is read at most this many times, which keeps the search linear.
_WORDS = rf"(?:{_GAP}(?![|&;]|\\\s)\S++(?<!;)){{0,24}}?{_GAP}"
_WORD = r"[^\s|&;]{1,200}"
_ECHO = r"""\b(?:echo|printf)(?: -n| ['"]?%s(?:\\n)?['"]?)? """
_PIPED = r"""(?=(?:"[^"\n]{1,300}"|'[^'\n]{1,300}'|[^\s|"']{1,300}) ?\|[^|\n]{0,160}?"""


def _flag(
    programs: str,
    flag: str,
    *,
    leaks: Sequence[str],
    lookalikes: Sequence[str],
    check: Check = password_follows,
    kind: str = "password",
) -> Rule:
    """Define a flag, in exact case, that takes a credential in the programs whose names start with these."""
    pattern = rf"\b(?:{programs})[\w.-]{{0,20}}+{_WORDS}(?-i:{flag})"
    return Rule(kind, programs.split("|"), pattern, check, leaks, lookalikes, Scope.TRIGGER)


RULES = (
    _flag(
        "curl",
        r"(?:-[a-zA-Z]{0,5}[uU] ?|--(?:proxy-)?user[ =])",
        check=user_and_password,
        leaks=["curl -sSu bob:«<p3>» https://a.internal", "curl https://a.internal --user '«<h32>»:'"],
        lookalikes=["curl -u username:password https://a.internal"],
    ),
    _flag(
        "curl",
        r"""(?:-b|--cookie) ["']?(?P<secret>[^"'\n]++)""",
        check=cookies,
        kind="session-cookie",
        leaks=["curl -b 'auth_session=«<a32>»' https://a.internal"],
        lookalikes=["curl -b 'auth_session=YOUR_TOKEN_GOES_HERE' https://a.internal"],
    ),
    _flag(
        "smbclient|rpcclient",
        "-U ",
        check=user_and_password,
        leaks=["smbclient //fs/share -U bob%«<a12>»"],
        lookalikes=["smbclient //fs/share -U bob%$PASSWORD"],
    ),
    _flag(
        "lftp", r"-u [\w.@-]{1,80},", leaks=["lftp -u bob,«<a12>» files"], lookalikes=["lftp -u bob,$PASSWORD files"]
    ),
    _flag(
        "mysql|mariadb",
        r"-p(?=\S)",
        leaks=["mysql -h db -u root -p«<p4>» app", "mysqldump -uroot -p'«<a12>»' app"],
        lookalikes=['mysql -u root -p"$MYSQL_PWD"'],
    ),
    _flag(
        "sshpass",
        r"(?<=sshpass )-p ?",
        leaks=["sshpass -p '«<p2>»' ssh -p 2222 bob@host"],
        lookalikes=["sshpass -p '$PASSWORD' ssh -p 2222 bob@host"],
    ),
    _flag(
        "mongo|influx|cqlsh|twine",
        "-p ",
        leaks=["mongosh -u app -p «<a14>»"],
        lookalikes=["mongosh -u app -p $PASSWORD"],
    ),
    _flag(
        "redis-cli|valkey-cli",
        "-a ",
        leaks=["redis-cli -h cache -a «<a20>» ping"],
        lookalikes=["redis-cli -h cache -a $PASSWORD ping"],
    ),
    _flag(
        "sqlcmd|bcp|ipmitool|mosquitto_|zip|unzip",
        "-P ?",
        leaks=['sqlcmd -S db -U sa -P "«<p4>»"', "unzip -P «<a12>» out.zip"],
        lookalikes=['sqlcmd -S db -U sa -P "$PASSWORD"'],
    ),
    _flag(
        "snmpwalk|snmpget",
        "-[cAX] ",
        leaks=["snmpwalk -v2c -c «<a12>» switch"],
        lookalikes=["snmpwalk -v2c -c $PASSWORD switch"],
    ),
    _flag(
        "xfreerdp",
        "/p:",
        leaks=["xfreerdp /u:bob /p:«<p4>» /v:desk"],
        lookalikes=["xfreerdp /u:bob /p:$PASSWORD /v:desk"],
    ),
    _flag(
        "ldap",
        "-w ?",
        leaks=["ldapsearch -x -D cn=admin -w «<a12>»"],
        lookalikes=["ldapsearch -x -D cn=admin -w $PASSWORD"],
    ),
    _flag("7z|unrar", r"-p(?=\S)", leaks=["7z a -p«<a12>» out.7z"], lookalikes=["7z a -p$PASSWORD out.7z"]),
    _flag(
        "ssh-keygen",
        "-[NP] ",
        leaks=["ssh-keygen -t ed25519 -N '«<p4>»'"],
        lookalikes=["ssh-keygen -t ed25519 -N '$PASSWORD'"],
    ),
    _flag(
        "openssl",
        "(?:-k |-pass(?:in|out|word)? [\"']?pass:)",
        leaks=["openssl pkcs12 -export -passout pass:«<a12>»"],
        lookalikes=["openssl pkcs12 -export -passout pass:$PASSWORD"],
    ),
    _flag(
        "-generic-password|-internet-password",
        "-w ",
        leaks=["security add-generic-password -a bob -s app -w «<a14>»"],
        lookalikes=["security add-generic-password -a bob -s app -w $PASSWORD"],
    ),
    _flag(
        "-keychain",
        "-p ",
        leaks=["security unlock-keychain -p «<a14>» build"],
        lookalikes=["security unlock-keychain -p $PASSWORD build"],
    ),
    _flag(
        "nuget",
        "-k ",
        check=token_follows,
        kind="token",
        leaks=["dotnet nuget push a.nupkg -k «<g1>»"],
        lookalikes=["dotnet nuget push a.nupkg -k YOUR_TOKEN_GOES_HERE"],
    ),
    _flag(
        "gitlab-runner",
        "-r ",
        check=token_follows,
        kind="token",
        leaks=["gitlab-runner register -r «<a20>»"],
        lookalikes=["gitlab-runner register -r $TOKEN"],
    ),
    _flag(
        "codecov",
        "-t ",
        check=token_follows,
        kind="token",
        leaks=["codecov -t «<g1>»"],
        lookalikes=["codecov -t YOUR_TOKEN_GOES_HERE"],
    ),
    Rule(
        kind="password",
        triggers=[" login"],
        pattern=rf"(?<! -\w) login{_WORDS}(?-i:-p)[ =]",
        scope=Scope.TRIGGER,
        check=password_follows,
        leaks=["docker login -u bob -p «<a24>» registry.internal", "az login --service-principal -u <g1> -p «<a34>»"],
        lookalikes=["docker login -u bob -p $PASSWORD registry.internal"],
    ),
    Rule(
        kind="password",
        triggers=[" -a ", "--auth"],
        pattern=rf"\b(?:https?|xh){_WORDS}(?:-a |--auth[ =])",
        check=user_and_password,
        leaks=["http -a bob:«<a14>» a.internal"],
        lookalikes=["http -a bob:$PASSWORD a.internal"],
    ),
    Rule(
        kind="password",
        triggers=["htpasswd"],
        pattern=rf"htpasswd -\w{{0,4}}b\w{{0,4}}(?: {_WORD}){{1,2}} (?=[^\s>|&])",
        check=password_follows,
        leaks=["htpasswd -bc users bob «<a14>»"],
        lookalikes=["htpasswd -bc users bob $PASSWORD"],
    ),
    Rule(
        kind="password",
        triggers=["rabbitmqctl"],
        pattern=rf"rabbitmqctl (?:add_user|change_password) {_WORD} ",
        check=password_follows,
        leaks=["rabbitmqctl add_user bob «<a14>»"],
        lookalikes=["rabbitmqctl add_user bob $PASSWORD"],
    ),
    Rule(
        kind="password",
        triggers=["alias set"],
        pattern=rf"\bmc alias set(?: {_WORD}){{3}} ",
        check=password_follows,
        leaks=["mc alias set store https://s3.internal bob «<a40>»"],
        lookalikes=["mc alias set store https://s3.internal bob $PASSWORD"],
    ),
    Rule(
        kind="password",
        triggers=["sqlplus", "expdp", "impdp"],
        pattern=r"(?:sqlplus|[ei][xm]pdp)(?: -\w)? \w++/(?P<secret>[^\s@]++)",
        check=passwords,
        leaks=["sqlplus scott/«<a12>»@db"],
        lookalikes=["sqlplus scott/$PASSWORD@db"],
    ),
    Rule(
        kind="password",
        triggers=["securestring"],
        pattern=r"ConvertTo-SecureString (?:-String )?(?=[\"'])",
        check=password_follows,
        leaks=['ConvertTo-SecureString "«<p4>»" -AsPlainText'],
        lookalikes=['ConvertTo-SecureString "$PASSWORD" -AsPlainText'],
    ),
    Rule(
        kind="password",
        triggers=["net use"],
        pattern=rf"\bnet (?:user \w{{1,40}}|use{_WORDS}/user:{_WORD}) ",
        check=password_may_follow,
        leaks=["net use Z: \\\\fs\\share /user:bob «<p4>»"],
        lookalikes=["net use Z: \\\\fs\\share /user:bob $PASSWORD"],
    ),
    Rule(
        kind="password",
        triggers=["chpasswd"],
        pattern=rf"{_ECHO}{_PIPED}chpasswd)",
        check=user_and_password,
        leaks=["echo 'bob:«<a12>»' | chpasswd"],
        lookalikes=["echo 'bob:$PASSWORD' | chpasswd"],
    ),
    Rule(
        kind="password",
        triggers=["stdin", "sudo -s", "--with-token"],
        pattern=rf"{_ECHO}{_PIPED}(?:--password-stdin|(?:passwd|login).{{0,40}} --stdin|--with-token|sudo (?-i:-S)))",
        check=password_follows,
        leaks=['echo "«<a24>»" | docker login -u bob --password-stdin'],
        lookalikes=['echo "$PASSWORD" | docker login -u bob --password-stdin', "echo release | git rev-list --stdin"],
    ),
    Rule(
        kind="token",
        triggers=[" login ", "unseal ", "authtoken "],
        pattern=r"(?:(?:vault|wandb|cargo) login|operator unseal|add-authtoken) ",
        check=token_follows,
        leaks=["cargo login «<a32>»", "vault login «s.<a24>»"],
        lookalikes=["cargo login YOUR_TOKEN_GOES_HERE"],
    ),
    Rule(
        kind="",
        triggers=["secret set", "secrets set", "secret put", "secret create"],
        pattern=rf"secrets? (?:set|put|create)(?:{_WORDS}--name)? (?P<name>[\w-]{{1,80}}+)"
        rf"{_WORDS}(?:--body|-b|--value) ",
        check=labelled,
        leaks=[
            'gh secret set DEPLOY_TOKEN --body "«<a32>»"',
            "az keyvault secret set --vault-name v --name db-password --value «<a16>»",
        ],
        lookalikes=['gh secret set DEPLOY_TOKEN --body "YOUR_TOKEN_GOES_HERE"'],
    ),
    Rule(
        kind="secret",
        triggers=["--secret-string"],
        pattern=r"--secret-string[ =](?![\"']?\{)",
        check=token_follows,
        leaks=["aws secretsmanager create-secret --name a --secret-string «<a24>»"],
        lookalikes=["aws secretsmanager create-secret --name a --secret-string YOUR_TOKEN_GOES_HERE"],
    ),
    Rule(
        kind="secret",
        triggers=["put-parameter"],
        pattern=r"put-parameter(?=[^\n]{0,300}?SecureString)[^\n]{0,300}? --value[ =]",
        check=token_follows,
        leaks=["aws ssm put-parameter --name /a --type SecureString --value «<a24>»"],
        lookalikes=["aws ssm put-parameter --name /a --type SecureString --value YOUR_TOKEN_GOES_HERE"],
    ),
)
