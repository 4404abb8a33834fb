"""The versions of a log that git holds, and what each adds.

Most versions only append to the one before. A blob's id and size prove that without inflating it.
"""

import hashlib
import os
import threading
from collections.abc import Iterable
from typing import NamedTuple

from anvil_merge.git.repo import LOGS, PRDS, Repo
from anvil_merge.log.lines import split
from anvil_merge.merge.inventory import Inventory
from anvil_merge.store.layout import is_log

_RAW = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff")


class Change(NamedTuple):
    commit: str
    path: str
    olds: list[str]  # its blob in each parent that has one
    new: str  # "" if it is deleted


def staged(repo: Repo, *against: str) -> list[Change]:
    """List the staged changes to logs, and to the PRDs beside them."""
    return _changes(repo.names("diff", "--cached", "--no-relative", *_RAW, *against, "--", LOGS, PRDS))


def _changes(fields: list[str]) -> list[Change]:
    changes, commit, pending = [], "", iter(fields)
    for field in pending:
        if not field.startswith(":"):
            commit = field
            continue
        words = field.split()
        *olds, new = (blob if blob.strip("0") else "" for blob in words[len(words) // 2 : -1])
        changes.append(Change(commit, next(pending), list(filter(None, olds)), new))
    return [change for change in changes if is_log(change.path) or change.path.endswith(".md")]


def blob(repo: Repo, name: str) -> bytes:
    return repo.run("cat-file", "blob", name)


def sizes(repo: Repo, names: Iterable[str]) -> dict[str, int]:
    """Return the size of each object that exists."""
    asked = list(names)
    answers = repo.run("cat-file", "--batch-check=%(objectsize)", stdin="\n".join(asked).encode()).splitlines()
    return {name: int(answer) for name, answer in zip(asked, answers, strict=True) if answer.isdigit()}


def opens(blob_id: str, size: int, data: bytes) -> bool:
    """Tell whether a blob is the first `size` bytes of some data, and ends with a whole line."""
    if data[size - 1 : size] != b"\n":
        return False
    digest = hashlib.new("sha1" if len(blob_id) == 40 else "sha256", b"blob %d\0" % size, usedforsecurity=False)
    digest.update(memoryview(data)[:size])
    return digest.hexdigest() == blob_id


def that_open(data: bytes, size_of: dict[str, int]) -> set[str]:
    """Return those of some blobs that open the data. hashlib frees the interpreter, so two threads share the work."""
    pending, found = list(size_of), set()

    def work(share: list[str]) -> None:
        found.update([blob_id for blob_id in share if opens(blob_id, size_of[blob_id], data)])

    helper = threading.Thread(target=work, args=[pending[1::2]])
    helper.start()
    work(pending[::2])
    helper.join()
    return found


def added_lines(repo: Repo, revisions: list[str]) -> tuple[dict[bytes, Change], set[bytes]]:
    """Return each line that some commits add, with the oldest that holds it, and the lines that they started from."""
    commits = repo.run("rev-list", "--topo-order", "--reverse", *revisions, "--")
    listing = repo.run("diff-tree", "--stdin", "-r", "-c", "--root", *_RAW, "--", LOGS, stdin=commits)
    versions: dict[str, dict[str, Change | None]] = {}  # by path and blob, oldest first; None for a starting point
    for change in _changes(os.fsdecode(listing).split("\0")[:-1]):
        history = versions.setdefault(change.path, {})
        for old in change.olds:
            history.setdefault(old, None)
        if change.new:
            history.setdefault(change.new, change)
    added: dict[bytes, Change] = {}
    known: set[bytes] = set()
    for history in versions.values():
        size_of, pending = sizes(repo, history), list(history)
        while pending:
            data = blob(repo, pending[-1])
            chain = _take_chain(pending, size_of, data)
            for blob_id, older in zip(chain, [*chain[1:], ""], strict=True):
                if origin := history[blob_id]:
                    added.update(dict.fromkeys(split(data[size_of.get(older, 0) : size_of[blob_id]]), origin))
                else:
                    known.update(split(data[: size_of[blob_id]]))
    return {line: change for line, change in added.items() if line and line not in known}, known


def _take_chain(pending: list[str], size_of: dict[str, int], data: bytes) -> list[str]:
    """Pop the last blob, whose text is `data`, and each before it that the next only appended to."""
    chain = [pending.pop()]
    while batch := pending[:-3:-1]:
        opening = that_open(data, {older: size_of[older] for older in batch})
        for older in batch:
            if older not in opening or size_of[older] > size_of[chain[-1]]:
                return chain
            chain.append(pending.pop())
    return chain


def held(repo: Repo, commits: Iterable[str], folders: Iterable[str]) -> Inventory:
    """Read the logs of some folders, given from the top of the worktree, in some commits."""
    paths = [f"./{folder}/" for folder in folders]
    entries = [entry for commit in commits for entry in repo.names("ls-tree", "-z", commit, "--", *paths)]
    blobs = {entry.split()[2] for entry in entries if is_log(entry.partition("\t")[2])}
    return Inventory(blob(repo, blob_id) for blob_id in sorted(blobs))


def committed(repo: Repo, folder: str) -> Inventory:
    """Read what the next commit's parents hold of a project, also under a name that it is being moved from."""
    moved_from = {os.path.dirname(change.path) for change in staged(repo) if is_log(change.path) and not change.new}
    return held(repo, parents(repo), {folder, *moved_from})


def only_in(repo: Repo, commit: str, other: str, folders: Iterable[str]) -> set[str]:
    """Return the ids that one commit holds and another does not."""
    one, two = (held(repo, filter(None, [repo.commit(name)]), folders).by_id for name in (commit, other))
    return one.keys() - two.keys()


def parents(repo: Repo) -> list[str]:
    """Return the parents of the commit that is being made."""
    return list(filter(None, map(repo.commit, ("HEAD", "MERGE_HEAD"))))
