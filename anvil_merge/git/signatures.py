"""Who made a commit, and whether git trusts its signature. We have no keys and no trust settings of our own."""

import re
from collections.abc import Collection
from enum import StrEnum
from typing import NamedTuple

from anvil_merge.git.repo import Repo


class Verdict(StrEnum):
    GOOD = "good"
    UNSIGNED = "unsigned"
    UNTRUSTED = "untrusted"  # it fits the commit, but its key is not one that this clone trusts
    EXPIRED = "expired"
    REVOKED = "revoked"
    BAD = "bad"
    UNCHECKED = "unchecked"  # git lacks the key or the settings to check it with


class Signature(NamedTuple):
    verdict: Verdict
    signer: str = ""  # if it is good: the principal in the allowed-signers file, or the OpenPGP key


class Authorship(NamedTuple):
    """What a commit says of itself. Whoever made it could have written anything here."""

    author: str
    committer: str
    committed_at: str


_FAILURES = {"B": Verdict.BAD, "X": Verdict.EXPIRED, "Y": Verdict.EXPIRED, "R": Verdict.REVOKED}


def authorship(repo: Repo, commits: Collection[str]) -> dict[str, Authorship]:
    rows = _fields(repo, commits, "%an <%ae>", "%cn <%ce>", "%cI")
    return {commit: Authorship(*fields) for commit, fields in rows.items()}


def signatures(repo: Repo, commits: Collection[str]) -> dict[str, Signature]:
    signed = _signed(repo, commits)
    found = dict.fromkeys(commits, Signature(Verdict.UNSIGNED))
    trusted: dict[tuple[str, str], bool] = {}
    for commit, (mark, name, key, primary_key) in _fields(repo, signed, "%G?", "%GS", "%GF", "%GP").items():
        if mark not in ("G", "U"):
            found[commit] = Signature(_FAILURES.get(mark, Verdict.UNCHECKED))
            continue
        # The mark ignores gpg.minTrustLevel. `verify-commit` obeys it, and gives one answer for a key and a mark.
        if (mark, key) not in trusted:
            trusted[mark, key] = repo.attempt("verify-commit", commit).returncode == 0
        if trusted[mark, key]:
            found[commit] = Signature(Verdict.GOOD, _signer(name, key, primary_key))
        else:
            found[commit] = Signature(Verdict.UNTRUSTED)
    return found


def _signer(name: str, key: str, primary_key: str) -> str:
    """Name who made a signature.

    A person with two SSH keys is one signer. An OpenPGP key names itself, and `*@example.com` names nobody.
    """
    if primary_key or not name or "*" in name or "?" in name:
        return primary_key or key
    return name


def _signed(repo: Repo, commits: Collection[str]) -> list[str]:
    """Return those of some commits that have a signature.

    git marks a commit that it cannot check as it marks an unsigned one. The headers tell them apart.
    """
    raw = _log(repo, commits, "--format=raw", "--no-decorate", "--no-abbrev-commit", "--no-color")
    return re.findall(r"(?m)^commit ([0-9a-f]+).*\n(?:.+\n)*?gpgsig", raw)


def _fields(repo: Repo, commits: Collection[str], *placeholders: str) -> dict[str, list[str]]:
    fields = _log(repo, commits, "-z", f"--format={'%x00'.join(['%H', *placeholders])}").split("\0")[:-1]
    width = len(placeholders) + 1
    return {fields[start]: fields[start + 1 : start + width] for start in range(0, len(fields), width)}


def _log(repo: Repo, commits: Collection[str], *options: str) -> str:
    if not commits:  # git would show HEAD
        return ""
    plain = ("--no-walk", "--stdin", "--no-show-signature", "--no-notes", "--encoding=UTF-8")
    return repo.run("log", *plain, *options, stdin="\n".join(commits).encode()).decode(errors="replace")
