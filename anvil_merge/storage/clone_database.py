"""The clone's database: what a project must remember that is in no log.

That is what is published, the ids of anvil's workspace, how far each journal has been checked, and what has been
reported. It is one SQLite file, so related facts change together.
"""

import errno
import glob
import json
import os
import sqlite3
import weakref
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import StrEnum
from functools import cached_property
from typing import Any

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git.worktree_folders import Worktree
from anvil_merge.storage.layout import Folder

NAME = "clone.db"

_IMPORTED, _READY = 1, 2  # values of user_version: the side files of 0.2.0 are copied in, and then deleted
_SCHEMA = (
    "CREATE TABLE facts (name TEXT, subject TEXT, value TEXT, PRIMARY KEY (name, subject))",
    "CREATE TABLE reported (audience TEXT, subject TEXT, PRIMARY KEY (audience, subject)) WITHOUT ROWID",
)


class Fact(StrEnum):
    """What the database remembers. Each value is JSON, and some facts have one for each of several subjects."""

    REMOTE = "remote"  # the name of the remote that last led to the home, and a digest of its address
    HOME = "home"  # which project this is, and which repository and ref hold its state
    DROPPED = "dropped"  # the ids of the events that `sync --accept` gave up, which no tracked log may bring back
    WORKSPACE = "workspace"  # the path of the workspace of anvil that was last read, and of the clone at that time
    SETTINGS = "settings"  # the shared config.yaml has been merged with the published one
    PUBLISHED = "published"  # the commit of the state branch that was last seen there
    IN_COMMON = "in common"  # the shared log's stamp, and how many of its first bytes are the published log's
    UNPACKED = "unpacked"  # how many commits of the branch were taken in since its objects were packed
    PURGING = "purging"  # the secrets and old commits of a purge, until this clone is clean of them
    RESTORING = "restoring"  # the next push restores the branch, and so pauses claims
    OLD_HOME = "old home"  # the home that a move has left, until that is closed
    PAUSED_FOR_MOVE = "paused for move"  # the new home, while claims there are paused only until the old one is closed
    CLOCK_LEAD = "clock lead"  # the most seconds by which this clock can be ahead of the team's
    LAST_SYNC = "last sync"
    LAST_PUSH = "last push"  # its commit, and until when the next push need not fetch first
    REFUSED_PUSH = "refused push"  # the host's words, until a push is accepted
    FETCHED = "fetched"  # the stamp of git's ref files, and the commit that the user's own fetch last brought
    IMPORTED = "imported"  # for each log that feeds the shared one, its stamp when it was last read
    ASKED_REMOTE = "asked remote"  # when a clone that fetches only one branch last heard that the state is not shared
    LEFT = "left"  # this clone ran `share --off`
    ID_MAP = "id map"  # for each workspace of anvil
    MADE_IN = "made in"  # for each of this device's claims beside anvil, its workspace, or "" if another clone's
    LANDED = "landed"  # which submitted changes the target branch has, and how far it was searched for the others
    DEFAULT_BRANCH = "default branch"  # of the remote, for a clone that had none of its code. "" if it has none.
    BOOKMARK = "bookmark"  # for each worktree's journal


class CloneDatabase:
    """Where the file cannot be opened, as in a sandbox or for another user, it reads as empty and keeps nothing."""

    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self.path = os.path.join(folder.data, NAME)

    def get(self, fact: Fact, subject: str = "") -> Any:
        """Return a fact, or None if it is not known."""
        rows = self.run("SELECT value FROM facts WHERE name = ? AND subject = ?", fact, subject)
        return json.loads(rows[0][0]) if rows else None

    def all(self, fact: Fact) -> dict[str, Any]:
        """Return a fact about each of its subjects."""
        rows = self.run("SELECT subject, value FROM facts WHERE name = ? ORDER BY subject", fact)
        return {subject: json.loads(value) for subject, value in rows}

    def set(self, fact: Fact, value: object, subject: str = "") -> None:
        self.run("REPLACE INTO facts VALUES (?, ?, ?)", fact, subject, json.dumps(value))

    def forget(self, *facts: Fact) -> None:
        self.run("DELETE FROM facts WHERE name IN (SELECT value FROM json_each(?))", json.dumps(facts))

    def unreported(self, audience: str, subjects: Collection[str]) -> list[str]:
        """Return those of some subjects that an audience has not heard of."""
        query = """
            SELECT value FROM json_each(?)
            WHERE NOT EXISTS (SELECT 1 FROM reported WHERE audience = ? AND subject = value)
        """
        return [subject for (subject,) in self.run(query, json.dumps(list(subjects)), audience)]

    def mark_reported(self, audience: str, subjects: Iterable[str]) -> None:
        with self._as_os_error():
            _mark_reported(self._connection, audience, subjects)

    def run(self, statement: str, *values: object) -> list[Any]:
        """Run one statement, and return its rows. A failure, such as a full disk, is raised as OSError."""
        with self._as_os_error():
            return self._connection.execute(statement, values).fetchall()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make several changes, or none if the block raises."""
        with self._as_os_error(), self._connection:
            self.run("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _as_os_error(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise OSError(errno.EIO, str(error), self.path) from None
        except sqlite3.DatabaseError:
            raise Refusal(f"{self.path} is damaged. Delete it, and run `anvil-merge sync`. No event is lost.") from None

    @cached_property
    def _connection(self) -> sqlite3.Connection:
        try:
            self._folder.make_data()
            connection = self._open_file()
        except (OSError, sqlite3.OperationalError):
            connection = self._open(":memory:")
        weakref.finalize(self, connection.close)
        return connection

    def _open_file(self) -> sqlite3.Connection:
        """Open the file, and start a new one if it is damaged. The next sync finds out what it held."""
        try:
            return self._open(system.make_file(self.path, system.PRIVATE))  # a withheld event holds a secret
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode not in (sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_CORRUPT):
                raise
        system.remove(self.path)
        return self._open(system.make_file(self.path, system.PRIVATE))

    def _open(self, path: str) -> sqlite3.Connection:
        db = sqlite3.connect(path, timeout=system.LOCK_WAIT_SECONDS, isolation_level=None, check_same_thread=False)
        db.executescript("PRAGMA synchronous = NORMAL; PRAGMA secure_delete = ON")
        if _version(db) > _READY:
            raise Refusal(f"a newer anvil-merge wrote {self.path}. Upgrade this one.")
        if _version(db) < _READY:
            with db:
                db.execute("BEGIN IMMEDIATE")
                if not _version(db):  # another process may have been first
                    for statement in _SCHEMA:
                        db.execute(statement)
                    _SideFiles(self._folder).copy_into(db)
                    db.execute(f"PRAGMA user_version = {_IMPORTED}")
            with suppress(OSError, sqlite3.OperationalError):  # a reader may have no right to write here
                if path == self.path:
                    _SideFiles(self._folder).delete()
                    db.execute(f"PRAGMA user_version = {_READY}")
        return db


def _version(db: sqlite3.Connection) -> int:
    return int(db.execute("PRAGMA user_version").fetchone()[0])


def _mark_reported(db: sqlite3.Connection, audience: str, subjects: Iterable[str]) -> None:
    statement = "INSERT OR IGNORE INTO reported SELECT ?, value FROM json_each(?)"
    db.execute(statement, (audience, json.dumps(list(subjects))))


class _SideFiles:
    """The files in which version 0.2.0 kept what the database keeps."""

    def __init__(self, folder: Folder) -> None:
        shared = glob.escape(folder.shared_location)
        self.ledger = os.path.join(folder.shared_location, "ledger.json")
        self.memo = os.path.join(folder.shared_location, "memo.json")
        self.caches = [os.path.join(folder.shared_location, "all-published")]
        self.left = os.path.join(folder.data, "left-shared-state")
        self.id_maps = glob.glob(f"{shared}/bridge/*.json")
        git_dirs = folder.worktree.git_dirs() if folder.worktree else []
        homes = {Worktree.identity_of(git_dir): folder.data_in(git_dir) for git_dir in git_dirs} or {"": folder.data}
        self.told = {name: os.path.join(home, "told") for name, home in homes.items()}
        self.bookmarks = {name: os.path.join(home, "pending", "bookmark.json") for name, home in homes.items()}

    def copy_into(self, db: sqlite3.Connection) -> None:
        facts: list[tuple[Fact, str, object]] = [(Fact.LEFT, "", True)] if os.path.exists(self.left) else []
        if ledger := _json_in(self.ledger):
            facts += [(Fact.REMOTE, "", ledger.pop("remote", "")), (Fact.PUBLISHED, "", ledger)]
        if synced_at := _json_in(self.memo).get("synced_at"):
            facts.append((Fact.LAST_SYNC, "", {"at": synced_at}))
        for path in self.id_maps:
            workspace, id_map = os.path.basename(path).removesuffix(".json"), _json_in(path)
            if id_map.pop("format", None):
                _mark_reported(db, workspace, id_map.pop("told", []) + id_map.pop("screened", []))
                facts.append((Fact.ID_MAP, workspace, {"withheld": id_map.pop("held", []), **id_map}))
        facts += [(Fact.BOOKMARK, name, found) for name, path in self.bookmarks.items() if (found := _json_in(path))]
        db.executemany("INSERT INTO facts VALUES (?, ?, ?)", [(*key, json.dumps(value)) for *key, value in facts])
        for name, path in self.told.items():
            with suppress(OSError), open(path, encoding="utf-8", errors="replace") as file:
                _mark_reported(db, name, ["", *file.read().split()])

    def delete(self) -> None:
        """Delete all but the ledger. Without that, 0.2.0 in a container would publish to the wrong remote."""
        for path in (self.memo, self.left, *self.caches, *self.id_maps, *self.told.values(), *self.bookmarks.values()):
            system.remove(path)


def _json_in(path: str) -> dict[str, Any]:
    """Read a side file. One that is missing or damaged is empty, as it was to the release that wrote it."""
    with suppress(OSError, ValueError, TypeError):
        return dict(json.loads(system.contents(path)))
    return {}
