"""The versions of a project's files that git holds, and what each adds."""

import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.git import appends
from anvil_merge.git.repo import LOGS, Repo
from anvil_merge.log.lines import split
from anvil_merge.log.log import Log
from anvil_merge.log.paths import FOLDER, is_log

_ALL = (":/",)  # a PRD may have any name
_RAW = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff", "--ignore-submodules")


class Change(NamedTuple):
    commit: str  # "" for the index
    path: str
    olds: list[str]  # its blob in each parent that has one
    new: str  # "" if it is deleted

    @property
    def is_in_project(self) -> bool:
        return f"/{FOLDER}/" in f"/{self.path}"

    @property
    def is_log(self) -> bool:
        return is_log(self.path) and os.path.basename(os.path.dirname(self.path)) == FOLDER


def staged(repo: Repo, *against: str, paths: Sequence[str] = _ALL) -> list[Change]:
    """List the staged changes."""
    return _changes(repo.names("diff", "--cached", "--no-relative", *_RAW, *against, "--", *paths))


def commits_in(repo: Repo, revisions: list[str], but_not: Iterable[str] = ()) -> bytes:
    """List some commits, oldest first, less the history of others, which this clone need not have."""
    excluded = "".join(f"^{tip}\n" for tip in but_not).encode()
    options = ["--ignore-missing", "--stdin"] if excluded else []
    return repo.run("rev-list", "--topo-order", "--reverse", *options, *revisions, "--", stdin=excluded)


def in_commits(repo: Repo, commits: bytes, paths: Sequence[str] = _ALL) -> list[Change]:
    """List what each commit changes. A merge changes only what differs from all its parents."""
    listing = repo.run("diff-tree", "--stdin", "-r", "-c", "--root", *_RAW, "--", *paths, stdin=commits)
    return _changes(os.fsdecode(listing).split("\0")[:-1])


def in_index(repo: Repo, paths: Sequence[str] = _ALL) -> list[Change]:
    """List the files of the index, as though they were all new. A submodule is no file."""
    entries = (entry.partition("\t") for entry in repo.names("ls-files", "-z", "--stage", "--", *paths))
    return [Change("", path, [], fields.split()[1]) for fields, _, path in entries if not fields.startswith("160000")]


def in_tree(repo: Repo, revision: str, paths: Sequence[str] = _ALL) -> list[Change]:
    """List the files of one commit, as though it had added them all."""
    empty = repo.ask("hash-object", "-t", "tree", "--stdin")
    return _changes([revision, *repo.names("diff-tree", "-r", *_RAW, empty, revision, "--", *paths)])


def _changes(fields: list[str]) -> list[Change]:
    """Read git's raw format: `:MODE MODE OLD NEW STATUS` and a path, with a further mode and blob for each parent."""
    changes, commit, pending = [], "", iter(fields)
    for field in pending:
        if not field.startswith(":"):
            commit = field
            continue
        words = field.split()
        *olds, new = (blob if blob.strip("0") else "" for blob in words[len(words) // 2 : -1])
        changes.append(Change(commit, next(pending), list(filter(None, olds)), new))
    return changes


def sizes(repo: Repo, names: Iterable[str]) -> dict[str, int]:
    """Return the size of each object that exists."""
    asked = list(names)
    answers = repo.run("cat-file", "--batch-check=%(objectsize)", stdin="\n".join(asked).encode()).splitlines()
    return {name: int(answer) for name, answer in zip(asked, answers, strict=True) if answer.isdigit()}


def added_lines(repo: Repo, revisions: list[str]) -> tuple[dict[bytes, Change], set[bytes]]:
    """Return each line that some commits add to a log, with the oldest that holds it, and the lines they began with."""
    return lines_added_by(repo, in_commits(repo, commits_in(repo, revisions), [LOGS]))


def lines_added_by(repo: Repo, changes: list[Change]) -> tuple[dict[bytes, Change], set[bytes]]:
    versions: dict[str, dict[str, Change | None]] = {}  # by path and blob, oldest first; None for a starting point
    for change in (change for change in changes if change.is_log):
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
            data = repo.fetched_blob(pending[-1])
            chain = _take_chain(repo, pending, size_of, data)
            for blob_id, older in zip(chain, [*chain[1:], ""], strict=True):
                if origin := history[blob_id]:
                    added.update(dict.fromkeys(split(data[size_of.get(older, 0) : size_of[blob_id]]), origin))
                else:
                    known.update(split(data[: size_of[blob_id]]))
    return {line: change for line, change in added.items() if line and line not in known}, known


def _take_chain(repo: Repo, pending: list[str], size_of: dict[str, int], data: bytes) -> list[str]:
    """Pop the last blob, whose text is `data`, and each before it that the next only appended to."""
    chain = [pending.pop()]
    prefixes = appends.prefixes_by_checksum(repo.objects, {older: size_of[older] for older in pending}, data)
    while pending and size_of[pending[-1]] <= size_of[chain[-1]]:
        if pending[-1] not in prefixes:
            prefixes |= appends.prefixes_among({older: size_of[older] for older in pending[-2:]}, data)
        if pending[-1] not in prefixes:
            break
        chain.append(pending.pop())
    return chain


def held(repo: Repo, commits: Iterable[str], folders: Iterable[str]) -> Log:
    """Read the logs of some folders, given from the top of the worktree, in some commits."""
    paths = [f"./{folder}/" for folder in folders]
    entries = [entry for commit in commits if paths for entry in repo.names("ls-tree", "-z", commit, "--", *paths)]
    blobs = {entry.split()[2] for entry in entries if is_log(entry.partition("\t")[2])}
    return Log(*map(repo.fetched_blob, sorted(blobs)))


def committed(repo: Repo, folder: str) -> Log:
    """Read what the next commit's parents hold of a project, also under a name that it is being moved from."""
    moved_from = {os.path.dirname(change.path) for change in staged(repo) if change.is_log and not change.new}
    return held(repo, parents(repo), {folder, *moved_from})


def only_in(repo: Repo, commit: str, other: str, folders: Iterable[str]) -> set[str]:
    """Return the ids that one commit holds and another does not."""
    one, two = (held(repo, filter(None, [repo.commit(name)]), folders).by_id for name in (commit, other))
    return one.keys() - two.keys()


def parents(repo: Repo) -> list[str]:
    """Return the parents of the commit that is being made."""
    return [*filter(None, [repo.commit("HEAD")]), *merging(repo)]


def merging(repo: Repo) -> list[str]:
    """Return the commits that are being merged. In an octopus merge there are several."""
    return system.contents(repo.git_path("MERGE_HEAD")).decode().split()


def squashing(repo: Repo) -> list[str]:
    """Return the tips that `merge --squash` has staged. git records them only in the message that it prepares."""
    listed = re.findall(rb"(?m)^commit ([0-9a-f]{40,64})\b", system.contents(repo.git_path("SQUASH_MSG")))
    if not listed:
        return []
    family = repo.run("rev-list", "--no-walk", "--parents", "--ignore-missing", "--stdin", stdin=b"\n".join(listed))
    rows = [line.split() for line in family.decode().splitlines()]
    return sorted({row[0] for row in rows} - {parent for row in rows for parent in row[1:]})
