"""Credentials in the arguments of commands, where the flag's name alone does not give them away."""

from anvil_merge.secrets.rules.base import Detector, anchored, context

_GAP = r"(?:[ \t]|\\\r?\n){1,80}"
# The words of one command. Each is read at most this many times, which keeps the search linear.
_WORDS = rf"(?:{_GAP}(?![|&;]|\\\s)\S++(?<!;)){{0,24}}?{_GAP}"
_WORD = r"[^\s|&;]{1,200}"
_ECHO = r"""\b(?:echo|printf)(?: -n| ['"]?%s(?:\\n)?['"]?)? """
_PIPED = r"""(?=(?:"[^"\n]{1,300}"|'[^'\n]{1,300}'|[^\s|"']{1,300}) ?\|[^|\n]{0,160}?"""


def _flag(programs: str, flag: str, check: str = "password-follows", kind: str = "password") -> type[Detector]:
    """Define a flag, in exact case, that takes a credential in the programs whose names start with these."""
    return anchored(kind, programs, check, rf"\b(?:{programs})[\w.-]{{0,20}}+{_WORDS}(?-i:{flag})")


DETECTORS = (
    _flag("curl", r"(?:-[a-zA-Z]{0,5}[uU] ?|--(?:proxy-)?user[ =])", "user-and-password"),
    _flag("curl", r"""(?:-b|--cookie) ["']?(?P<secret>[^"'\n]++)""", "cookies", "session-cookie"),
    _flag("smbclient|rpcclient", "-U ", "user-and-password"),
    _flag("lftp", r"-u [\w.@-]{1,80},"),
    _flag("mysql|mariadb", r"-p(?=\S)"),
    _flag("sshpass", r"(?<=sshpass )-p ?"),
    _flag("mongo|influx|cqlsh|twine", "-p "),
    _flag("redis-cli|valkey-cli", "-a "),
    _flag("sqlcmd|bcp|ipmitool|mosquitto_|zip|unzip", "-P ?"),
    _flag("snmpwalk|snmpget", "-[cAX] "),
    _flag("xfreerdp", "/p:"),
    _flag("ldap", "-w ?"),
    _flag("7z|unrar", r"-p(?=\S)"),
    _flag("ssh-keygen", "-[NP] "),
    _flag("openssl", "(?:-k |-pass(?:in|out|word)? [\"']?pass:)"),
    _flag("-generic-password|-internet-password", "-w "),
    _flag("-keychain", "-p "),
    _flag("nuget", "-k ", "token-follows", "token"),
    _flag("codecov", "-t ", "token-follows", "token"),
    anchored("password", " login", "password-follows", rf"(?<! -\w) login{_WORDS}(?-i:-p)[ =]"),
    context("password", " -a |--auth", "user-and-password", rf"\b(?:https?|xh){_WORDS}(?:-a |--auth[ =])"),
    context("password", "htpasswd", "password-follows",
            rf"htpasswd -\w{{0,4}}b\w{{0,4}}(?: {_WORD}){{1,2}} (?=[^\s>|&])"),
    context("password", "rabbitmqctl", "password-follows", rf"rabbitmqctl (?:add_user|change_password) {_WORD} "),
    context("password", "alias set", "password-follows", rf"\bmc alias set(?: {_WORD}){{3}} "),
    context("password", "sqlplus|expdp|impdp", "password",
            r"(?:sqlplus|[ei][xm]pdp)(?: -\w)? \w++/(?P<secret>[^\s@]++)"),
    context("password", "securestring", "password-follows", r"ConvertTo-SecureString (?:-String )?(?=[\"'])"),
    context("password", "net use", "password-may-follow", rf"\bnet (?:user \w{{1,40}}|use{_WORDS}/user:{_WORD}) "),
    context("password", "chpasswd", "user-and-password", rf"{_ECHO}{_PIPED}chpasswd)"),
    context("password", "stdin|sudo -s|--with-token", "password-follows",
            rf"{_ECHO}{_PIPED}(?:--password-stdin|--stdin|--with-token|sudo (?-i:-S)))"),
    context("token", " login |unseal |authtoken ", "token-follows",
            r"(?:(?:vault|wandb|cargo) login|operator unseal|add-authtoken) "),
    context("", "secret set|secrets set|secret put|secret create", "labelled",
            rf"secrets? (?:set|put|create)(?:{_WORDS}--name)? (?P<name>[\w-]{{1,80}}+){_WORDS}(?:--body|-b|--value) "),
    context("secret", "--secret-string|put-parameter", "token-follows",
            r"--secret-string[ =](?![\"']?\{)",
            r"put-parameter(?=[^\n]{0,300}?SecureString)[^\n]{0,300}? --value[ =]"),
)  # fmt: skip
