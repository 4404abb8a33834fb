"""Finding the copies of some secrets in files and in git. No secret is ever an argument of a process."""

import base64
import json
import os
import re
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

from anvil_merge import system
from anvil_merge.git.repo import OFFLINE, Repo
from anvil_merge.log.paths import shown
from anvil_merge.secrets.log_purge import KIND, SHORTEST
from anvil_merge.secrets.spans import marker

_MOST_COMMITS_NAMED = 10


class Spellings:
    """The bytes that give some secrets away: as they are, in a JSON string, in a carrier, or within base64."""

    def __init__(self, secrets: Iterable[str]) -> None:
        lines = {line.strip() for secret in secrets for line in secret.splitlines()}
        forms = {form for line in lines if len(line) >= SHORTEST and line[:5] != "-----" for form in _forms(line)}
        self._forms = sorted(forms, key=len, reverse=True)

    def __bool__(self) -> bool:
        return bool(self._forms)

    def are_in(self, data: bytes) -> bool:
        return any(form in data for form in self._forms)

    def are_in_file(self, path: str) -> bool:
        with suppress(OSError):
            if os.path.isfile(path) and not os.path.islink(path):
                data = system.mapped(path)
                return any(data.find(form) >= 0 for form in self._forms)
        return False

    def taken_out_of(self, data: bytes) -> bytes:
        return re.sub(b"|".join(map(re.escape, self._forms)), marker(KIND).encode(), data)

    def blanked_in(self, data: bytes) -> bytes:
        """Overwrite each secret, so that all else stays at its offset."""
        return re.sub(b"|".join(map(re.escape, self._forms)), lambda found: b"*" * len(found[0]), data)


def _forms(secret: str) -> Iterator[bytes]:
    raw = secret.encode(errors="replace")
    yield raw
    for only_ascii in (True, False):
        escaped = json.dumps(secret, ensure_ascii=only_ascii)[1:-1]
        yield escaped.encode(errors="replace")
        yield json.dumps(escaped, ensure_ascii=only_ascii)[1:-1].encode(errors="replace")
    for skipped in range(3):  # base64 spells three bytes at a time, from wherever its text starts
        if len(whole := raw[skipped : skipped + (len(raw) - skipped) // 3 * 3]) >= SHORTEST:
            yield base64.b64encode(whole)


def files_under(folder: str, spellings: Spellings) -> list[str]:
    paths = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return sorted(filter(spellings.are_in_file, paths))


def in_worktrees(repo: Repo, spellings: Spellings) -> list[str]:
    """Name the files that git tracks or would add, and all in an `.anvil`, that hold a secret."""
    paths = set()
    for worktree in repo.worktrees():
        names = worktree.names("ls-files", "-z", "--cached", "--others", "--exclude-standard")
        names += worktree.names("ls-files", "-z", "--others", "--", ":(top,glob)**/.anvil/**")
        paths |= {os.path.join(worktree.top, name) for name in names}
    return [shown(path) for path in sorted(filter(spellings.are_in_file, paths))]


def blobs_with(repo: Repo, spellings: Spellings) -> set[str]:
    """Read every blob of the repository, reachable or not, and return those that hold a secret."""
    listing = (
        repo.run("cat-file", "--batch-all-objects", "--unordered", "--batch-check", env=OFFLINE) if spellings else b""
    )
    blobs = (words[0] for line in listing.decode().splitlines() if (words := line.split())[1] == "blob")
    return {blob for blob in blobs if spellings.are_in(repo.blob(blob) or b"")}


def objects_of(repo: Repo, *revisions: str) -> dict[str, str]:
    """Return the path of each object that some revisions reach, by its id."""
    listing = repo.run("rev-list", "--objects", "--missing=allow-any", "--ignore-missing", *revisions, env=OFFLINE)
    return {name: path for name, _, path in (line.partition(" ") for line in os.fsdecode(listing).split("\n")) if name}


def reachable(repo: Repo) -> dict[str, str]:
    return objects_of(repo, "--all", "--reflog", "--indexed-objects")


def in_commits(repo: Repo, blobs: Collection[str], paths: dict[str, str], spellings: Spellings) -> list[str]:
    """Name each file that has a secret in a commit, with the commits that changed it and the refs that keep them."""
    by_path: dict[str, list[str]] = {}
    for blob in blobs:
        by_path.setdefault(paths[blob], []).append(f"--find-object={blob}")
    places = []
    for path, options in sorted(by_path.items()):
        search = ("log", "--all", "--reflog", "--source", "--reverse", "--no-patch", "-m", "--format=%h (%S)", *options)
        commits = list(dict.fromkeys(os.fsdecode(repo.run(*search, check=False, env=OFFLINE)).splitlines()))
        more = f" and {len(commits) - _MOST_COMMITS_NAMED:,} more" if len(commits) > _MOST_COMMITS_NAMED else ""
        named = ", ".join(commits[:_MOST_COMMITS_NAMED]).replace(" ()", "")
        places.append(f"{path} in the commits {named}{more}" if commits else f"{path} in the index")
    for entry in repo.run("log", "--all", "-z", "--format=%h %B", check=False).split(b"\0") if spellings else ():
        if spellings.are_in(entry):
            places.append(f"the message of the commit {entry.partition(b' ')[0].decode()}")
    return places


def names_commits(place: str) -> bool:
    """Tell whether a place is in commits, as `in_commits` words it."""
    return re.search(r"( in the commits|^the message of the commit) [0-9a-f]{4}", place) is not None
