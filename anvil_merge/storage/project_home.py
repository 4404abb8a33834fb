"""`Home`: what state.json says of a shared project. That is its id, and the repository and ref that hold its state."""

import json
import posixpath
from contextlib import suppress
from typing import NamedTuple

from anvil_merge.errors import Refusal
from anvil_merge.git.repo import Repo
from anvil_merge.storage.clone_database import CloneDatabase, Fact
from anvil_merge.storage.state_branch import BRANCH, HEADER, HIDDEN_REF, BadBranch

FORMAT = 1
_SIGNPOST_FORMAT = 2  # so that a release which knows no signpost refuses it, and publishes nothing over it
_MOST_HEADER_BYTES = 1 << 16


class Home(NamedTuple):
    """The contents of state.json. A branch that 0.2.0 wrote has only the path."""

    path: str = ""  # from the top of a worktree to the project
    project: str = ""  # the id of its first event
    repository: str = ""  # the last two parts of the repository's path, as aliases and proxies spell the rest
    hidden: bool = False  # the state is on a ref outside refs/heads
    moves: int = 0  # how often the home has moved. Of two that are named, the later is the true one.
    is_signpost: bool = False  # this commit holds no state, and only says where that has gone
    paused: bool = False  # no claim is confirmed: see claim_pause.py

    @property
    def ref(self) -> str:
        """The ref that holds the state on the remote."""
        return HIDDEN_REF if self.hidden else f"refs/heads/{BRANCH}"

    @property
    def location(self) -> str:
        """The repository and the ref, which together tell one home from another."""
        return f"{self.repository} {self.ref}"

    @property
    def text(self) -> bytes:
        keys = {"path": self.path, "id": self.project, "home": self.repository, "hidden": self.hidden}
        kind = {"format": _SIGNPOST_FORMAT, "signpost": True} if self.is_signpost else {"format": FORMAT}
        pause = {"paused": True} if self.paused else {}
        return json.dumps(kind | keys | {"moves": self.moves} | pause).encode() + b"\n"

    def is_other_project(self, other: "Home") -> bool:
        return bool(self.project and other.project) and self.project != other.project


def read(repo: Repo, commit: str) -> Home:
    """Read a commit's state.json, or refuse."""
    if (text := repo.blob(f"{commit}:{HEADER}", _MOST_HEADER_BYTES)) is None:
        raise BadBranch(commit, f"has no {HEADER}")
    try:
        keys = json.loads(text)
        if keys["format"] > (_SIGNPOST_FORMAT if keys.get("signpost") else FORMAT):
            raise Refusal(f"{BRANCH} is in format {keys['format']}. Upgrade anvil-merge to read it.")
        flags = bool(keys.get("hidden")), int(keys.get("moves", 0)), bool(keys.get("signpost"))
        home = Home(keys["path"], keys.get("id", ""), keys.get("home", ""), *flags, bool(keys.get("paused")))
        if not (home.project + home.repository).isprintable():
            raise ValueError
        parts = {part.lower() for part in home.path.split("/")}
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError, RecursionError):
        raise BadBranch(commit, f"has a {HEADER} that cannot be read") from None
    if home.path and (parts & {"", ".", "..", ".git"} or not home.path.isprintable() or posixpath.isabs(home.path)):
        raise BadBranch(commit, f"gives the project the path {home.path!r}")
    return home


def named_by(repo: Repo, commit: str) -> Home | None:
    """Read a commit's state.json, if there is such a commit and it has one that can be read."""
    with suppress(Refusal):
        return read(repo, commit) if commit else None
    return None


def remembered(database: CloneDatabase) -> Home | None:
    stored = database.get(Fact.HOME)
    return Home(**stored) if stored else None
