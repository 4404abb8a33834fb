"""Which commit brought an event into git.

A commit brings a line if it holds it and no commit before it did. So compacting a log, merging it, or moving a line
into a carrier brings nothing, and the event stays its first committer's. Lines are compared and not ids, as an id does
not cover the lamport, and the lamport decides who wins.
"""

import hashlib
import os
import sqlite3
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import lru_cache
from itertools import groupby

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git import history
from anvil_merge.git.history import FileChange
from anvil_merge.git.repo import Repo
from anvil_merge.log import carriers
from anvil_merge.log.event import Unreadable, parse
from anvil_merge.log.lines import common_size, split

_DIGEST_BYTES = 16
_CARRIER = carriers.ACTION.encode()


class HistoryMissing(Refusal):
    """A shallow or partial clone cannot tell who brought an event."""


class LineOrigins:
    """The commits up to some tips, and the log files in them.

    Finding what a commit adds means reading two versions of the log, so the answers are kept in `cache`. That file
    is for one pathspec. It holds digests only, and may be deleted at any time.
    """

    def __init__(self, repo: Repo, tips: Sequence[str], pathspec: str, cache: str) -> None:
        self.repo, self.pathspec, self.cache = repo, pathspec, cache
        listing = repo.run("rev-list", "--topo-order", "--reverse", "--parents", *tips, "--") if tips else b""
        self.parents = {commit: rest for commit, *rest in map(str.split, listing.decode().splitlines())}
        self._cut_off = set(system.contents(repo.git_path("shallow")).decode().split())
        self._blob = lru_cache(maxsize=4)(self._read_blob)  # one commit's new version is the next one's old
        self.ancestors = lru_cache(maxsize=16)(self._ancestors)

    def origins(self, lines: Iterable[bytes]) -> dict[bytes, list[str]]:
        """Return the commits that brought each line, oldest first. A cherry-pick makes that more than one."""
        wanted = {_digest(line): line for line in lines}
        found: dict[bytes, list[str]] = defaultdict(list)
        for commit, digests in self._additions():
            added = (digests[start : start + _DIGEST_BYTES] for start in range(0, len(digests), _DIGEST_BYTES))
            for digest in wanted.keys() & added:
                if commit in self._cut_off:  # it seems to add all that it holds
                    raise HistoryMissing("this clone is shallow. Run `git fetch --unshallow`.")
                earlier = found[wanted[digest]]
                if not earlier or self.ancestors(commit).isdisjoint(earlier):
                    earlier.append(commit)
        return dict(found)

    def _ancestors(self, commit: str) -> set[str]:
        found, pending = {commit}, [commit]
        while pending:
            unseen = set(self.parents[pending.pop()]) - found
            found |= unseen
            pending += unseen
        return found

    def _additions(self) -> Iterator[tuple[str, bytes]]:
        """Yield each commit, oldest first, with the joined digests of the lines that it adds."""
        known = _recall(self.cache)
        new = dict.fromkeys((commit for commit in self.parents if commit not in known), b"")
        asked = "".join(f"{commit}\n" for commit in new).encode()
        changes = history.in_commits(self.repo, asked, [self.pathspec], fetch=False) if new else []
        for commit, edits in groupby(changes, lambda change: change.commit):
            new[commit] = b"".join(map(_digest, self._added(edits)))
        _remember(self.cache, list(new.items()))
        known |= new
        return ((commit, known[commit]) for commit in self.parents)

    def _added(self, edits: Iterable[FileChange]) -> set[bytes]:
        before: set[bytes] = set()
        after: set[bytes] = set()
        for _, _, old_blobs, new_blob in edits:
            olds = [self._blob(blob) for blob in old_blobs]
            new = self._blob(new_blob) if new_blob else b""
            shared = min((common_size(old, new, len(old)) for old in olds), default=0)  # most commits only append
            after.update(_with_cargo(new[shared:]))
            for old in olds:
                before.update(_with_cargo(old[shared:]))
        return after - before

    def _read_blob(self, blob: str) -> bytes:
        data = self.repo.blob(blob)
        if data is None:
            raise HistoryMissing("this clone lacks old versions of the log. Clone again without `--filter`.")
        return data


def _with_cargo(data: bytes) -> Iterator[bytes]:
    """Yield each line, and the line inside each carrier."""
    for line in filter(None, split(data)):
        yield line
        if _CARRIER in line:
            with suppress(Unreadable):
                if held := carriers.cargo(parse(line)):
                    yield held.line


def _digest(line: bytes) -> bytes:
    return hashlib.sha256(line).digest()[:_DIGEST_BYTES]


def _recall(cache: str) -> dict[str, bytes]:
    if not os.path.exists(cache):
        return {}
    try:
        with closing(sqlite3.connect(cache)) as db:
            return dict(db.execute("SELECT id, digests FROM commits"))
    except sqlite3.OperationalError:  # busy, or not ours to read
        return {}
    except sqlite3.DatabaseError:
        with suppress(OSError):
            os.unlink(cache)
        return {}


def _remember(cache: str, additions: list[tuple[str, bytes]]) -> None:
    """Cache what some commits add, if we may.

    A clone that we may not write to still gives its answers, only more slowly.
    """
    if not additions:
        return
    with suppress(OSError, sqlite3.Error):
        system.make_file(cache)
        with closing(sqlite3.connect(cache)) as db, db:
            db.execute("CREATE TABLE IF NOT EXISTS commits (id TEXT PRIMARY KEY, digests BLOB)")
            db.executemany("INSERT OR IGNORE INTO commits VALUES (?, ?)", additions)
