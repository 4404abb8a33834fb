"""The versions of a log that git holds, and what each adds.

Most versions only append to the one before. A blob's id and size prove that without inflating it.
"""

import hashlib
import os
import threading
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from anvil_merge.git.repo import LOGS, Repo
from anvil_merge.log import carriers
from anvil_merge.log.event import Event, same_content
from anvil_merge.log.ids import is_sequence_id
from anvil_merge.log.lines import read, salvage, split
from anvil_merge.store.layout import is_log

_RAW = ("--raw", "-z", "--no-abbrev", "--no-renames", "--no-ext-diff")


class Change(NamedTuple):
    commit: str
    path: str
    olds: list[str]  # its blob in each parent that has one
    new: str  # "" if it is deleted


def staged(repo: Repo, *against: str) -> list[Change]:
    return _changes(repo.names("diff", "--cached", "--no-relative", *_RAW, *against, "--", LOGS))


def _changes(fields: list[str]) -> list[Change]:
    changes, commit, pending = [], "", iter(fields)
    for field in pending:
        if not field.startswith(":"):
            commit = field
            continue
        words = field.split()
        *olds, new = (blob if blob.strip("0") else "" for blob in words[len(words) // 2 : -1])
        changes.append(Change(commit, next(pending), list(filter(None, olds)), new))
    return [change for change in changes if is_log(change.path)]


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


class Holdings:
    """The events in some versions of a project's live log and archives, plain or carried."""

    def __init__(self, texts: Iterable[bytes]) -> None:
        readings = [read(text) for text in texts]
        self.damaged = {damage.line for reading in readings for damage in reading.damage}
        self.damaged.update(reading.torn for reading in readings)
        self.lines = [event for reading in readings for event in reading.events]
        self.lines += [event for line in self.damaged for event in salvage(line)]
        held = [carriers.cargo(line) for line in self.lines if line.action == carriers.ACTION]
        self.events = [*self.lines, *filter(None, held)]
        self.by_id = {event.id: event for event in self.events}

    @classmethod
    def at(cls, repo: Repo, commits: Iterable[str], folder: str) -> "Holdings":
        """Read a folder, given from the top of the worktree, in some commits."""
        entries = [entry for commit in commits for entry in repo.names("ls-tree", "-z", commit, "--", f"./{folder}/")]
        blobs = {entry.split()[2] for entry in entries if is_log(entry.partition("\t")[2])}
        return cls(blob(repo, blob_id) for blob_id in sorted(blobs))

    @cached_property
    def _deeds(self) -> set[tuple[object, ...]]:
        return set(map(_deed, self.events))

    @cached_property
    def _spellings(self) -> set[bytes]:
        return {event.line for event in self.events}

    def has_text_of(self, line: Event) -> bool:
        """Tell whether a line, or the one that it carries, is here with the same content."""
        event = carriers.cargo(line) or line
        known = self.by_id.get(event.id)
        return event.line in self._spellings or (known is not None and same_content(known, event))

    def accounts_for(self, line: Event) -> bool:
        """Tell whether an event is here in any form. One with a sequence id may have been given another id."""
        event = carriers.cargo(line) or line
        return _deed(event) in self._deeds if is_sequence_id(event.id) else event.id in self.by_id


def _deed(event: Event) -> tuple[object, ...]:
    return event.instant, event.actor, event.action


def parents(repo: Repo) -> list[str]:
    """Return the parents of the commit that is being made."""
    return list(filter(None, map(repo.commit, ("HEAD", "MERGE_HEAD"))))
