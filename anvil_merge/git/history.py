"""The history of a project's files: the versions that git holds, and what each adds."""

import os
import re
import threading
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.git.repo import LOGS, OFFLINE, Repo, blob_id
from anvil_merge.log.lines import split
from anvil_merge.log.log import Log
from anvil_merge.log.paths import FOLDER, LOG, is_log

_ALL = (":/",)  # a PRD may have any name
_RAW = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff", "--ignore-submodules")


class FileChange(NamedTuple):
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


def staged(repo: Repo, *against: str, paths: Sequence[str] = _ALL) -> list[FileChange]:
    """List the staged changes."""
    return _changes(repo.names("diff", "--cached", "--no-relative", *_RAW, *against, "--", *paths))


def commits_in(repo: Repo, revisions: list[str], but_not: Iterable[str] = ()) -> bytes:
    """List some commits, oldest first, less the history of others, which this clone need not have."""
    excluded = "".join(f"^{tip}\n" for tip in but_not).encode()
    options = ["--ignore-missing", "--stdin"] if excluded else []
    return repo.run("rev-list", "--topo-order", "--reverse", *options, *revisions, "--", stdin=excluded)


def in_commits(repo: Repo, commits: bytes, paths: Sequence[str] = _ALL, fetch: bool = True) -> list[FileChange]:
    """List what each commit changes. A merge changes only what differs from all its parents."""
    listing = repo.run(
        "diff-tree", "--stdin", "-r", "-c", "--root", *_RAW, "--", *paths, stdin=commits, env=None if fetch else OFFLINE
    )
    return _changes(os.fsdecode(listing).split("\0")[:-1])


def in_index(repo: Repo, paths: Sequence[str] = _ALL) -> list[FileChange]:
    """List the files of the index, as though they were all new. A submodule is no file."""
    entries = (entry.partition("\t") for entry in repo.names("ls-files", "-z", "--stage", "--", *paths))
    return [
        FileChange("", path, [], fields.split()[1]) for fields, _, path in entries if not fields.startswith("160000")
    ]


def in_tree(repo: Repo, revision: str, paths: Sequence[str] = _ALL) -> list[FileChange]:
    """List the files of one commit, as though it had added them all."""
    empty = repo.ask("hash-object", "-t", "tree", "--stdin")
    return _changes([revision, *repo.names("diff-tree", "-r", *_RAW, empty, revision, "--", *paths)])


def _changes(fields: list[str]) -> list[FileChange]:
    """Read git's raw format: `:MODE MODE OLD NEW STATUS` and a path, with a further mode and blob for each parent."""
    changes, commit, pending = [], "", iter(fields)
    for field in pending:
        if not field.startswith(":"):
            commit = field
            continue
        words = field.split()
        *olds, new = (blob if blob.strip("0") else "" for blob in words[len(words) // 2 : -1])
        changes.append(FileChange(commit, next(pending), list(filter(None, olds)), new))
    return changes


def sizes(repo: Repo, names: Iterable[str]) -> dict[str, int]:
    """Return the size of each object that exists."""
    asked = list(names)
    answers = repo.run("cat-file", "--batch-check=%(objectsize)", stdin="\n".join(asked).encode()).splitlines()
    return {name: int(answer) for name, answer in zip(asked, answers, strict=True) if answer.isdigit()}


def added_lines(repo: Repo, revisions: list[str]) -> tuple[dict[bytes, FileChange], set[bytes]]:
    """Return each line that some commits add to a log, with the oldest that holds it, and the lines they began with."""
    return lines_added_by(repo, in_commits(repo, commits_in(repo, revisions), [LOGS]))


def lines_added_by(repo: Repo, changes: list[FileChange]) -> tuple[dict[bytes, FileChange], set[bytes]]:
    versions: dict[str, dict[str, FileChange | None]] = {}  # by path and blob, oldest first; None for a starting point
    for change in (change for change in changes if change.is_log):
        history = versions.setdefault(change.path, {})
        for old in change.olds:
            history.setdefault(old, None)
        if change.new:
            history.setdefault(change.new, change)
    added: dict[bytes, FileChange] = {}
    known: set[bytes] = set()
    for history in versions.values():
        size_of, pending = sizes(repo, history), list(history)
        while pending:
            data = repo.fetched_blob(pending[-1])
            chain = _take_chain(pending, size_of, data)
            for blob, older in zip(chain, [*chain[1:], ""], strict=True):
                if origin := history[blob]:
                    added.update(dict.fromkeys(split(data[size_of.get(older, 0) : size_of[blob]]), origin))
                else:
                    known.update(split(data[: size_of[blob]]))
    return {line: change for line, change in added.items() if line and line not in known}, known


def _take_chain(pending: list[str], size_of: dict[str, int], data: bytes) -> list[str]:
    """Pop the last blob, whose text is `data`, and each before it that the next only appended to."""
    chain, prefixes = [pending.pop()], set[str]()
    while pending and size_of[pending[-1]] <= size_of[chain[-1]]:
        if pending[-1] not in prefixes:
            prefixes |= prefixes_among({older: size_of[older] for older in pending[-2:]}, data)
        if pending[-1] not in prefixes:
            break
        chain.append(pending.pop())
    return chain


def prefixes_among(size_of: dict[str, int], data: bytes) -> set[str]:
    """Return those of some blobs that are whole lines at the start of some data, without inflating them.

    A blob's id and size are enough: hash that many bytes, and compare. Two threads share the work.
    """
    blobs, found = list(size_of), set()

    def work(share: list[str]) -> None:
        for blob in share:
            start = memoryview(data)[: size_of[blob]]
            if bytes(start[-1:]) == b"\n" and blob_id(start, like=blob) == blob:
                found.add(blob)

    helper = threading.Thread(target=work, args=[blobs[1::2]])
    helper.start()
    work(blobs[::2])
    helper.join()
    return found


def log_blobs(repo: Repo, commit: str, folders: Iterable[str], fetch: bool = True) -> dict[str, str]:
    """Return the blob of each log in some folders of a commit, by path. Folders are given from the top."""
    paths = [f"{folder}/" for folder in folders]
    if not commit or not paths:
        return {}
    listing = repo.run("ls-tree", "-z", "--full-tree", commit, "--", *paths, env=None if fetch else OFFLINE)
    entries = (entry.partition("\t") for entry in os.fsdecode(listing).split("\0")[:-1])
    return {path: about.split()[2] for about, _, path in entries if about.startswith("100") and is_log(path)}


def logs_at(repo: Repo, commit: str, folder: str) -> list[bytes]:
    """Return a commit's live log and then its archives. A commit from before the project holds an empty log."""
    blobs = log_blobs(repo, commit, [folder])
    live = blobs.pop(f"{folder}/{LOG}", "")
    return [repo.fetched_blob(live) if live else b"", *map(repo.fetched_blob, blobs.values())]


def logs_in(repo: Repo, commits: Iterable[str], folders: Collection[str]) -> Log:
    """Read all the logs that some commits have in some folders, as one."""
    blobs = {blob for commit in commits for blob in log_blobs(repo, commit, folders).values()}
    return Log(*map(repo.fetched_blob, sorted(blobs)))


def every_version(repo: Repo, pathspec: str, tips: Iterable[str] = ()) -> Iterator[bytes]:
    """Yield each version of some logs in any commit that git still has, or in the history of `tips`, newest first."""
    commits = ("--all", "--reflog", "--ignore-missing", "--stdin", "--full-history")
    changes = ("-m", "--root", "--raw", "--no-abbrev", "--no-renames", "--diff-filter=AM", "--no-show-signature")
    asked = "".join(f"{tip}\n" for tip in tips).encode()
    listed = repo.run("log", "--format=", *commits, *changes, "--", pathspec, stdin=asked, check=False, env=OFFLINE)
    blobs = dict.fromkeys(line.split()[3].decode() for line in listed.splitlines() if line.startswith(b":"))
    yield from filter(None, map(repo.blob, blobs))


def committed(repo: Repo, folder: str) -> Log:
    """Read what the next commit's parents hold of a project, also under a name that it is being moved from."""
    moved_from = {os.path.dirname(change.path) for change in staged(repo) if change.is_log and not change.new}
    return logs_in(repo, parents(repo), {folder, *moved_from})


def only_in(repo: Repo, commit: str, other: str, folders: Collection[str]) -> set[str]:
    """Return the ids that one commit holds and another does not."""
    one, two = (logs_in(repo, filter(None, [repo.commit(name)]), folders).by_id for name in (commit, other))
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
