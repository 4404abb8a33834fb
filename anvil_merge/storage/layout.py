"""Where a project keeps its files."""

import os
from collections.abc import Iterator
from functools import cached_property

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git import git_state
from anvil_merge.git.worktree import Worktree
from anvil_merge.log.paths import FOLDER, LOG, LOGS, is_archive

BUFFER = ".evidence-buffer"
LOCAL = ".local"
JOURNAL = "journal.jsonl"

COMMITTED = (*LOGS, "config.yaml", "prd.md", "prds/", "prds/*.md", "id_mapping.json", "allowed-findings", ".git*")
IGNORED = (  # whether we or anvil made it
    *("state.db*", "merge.db*", f"{BUFFER}/", f"{LOCAL}/", "*.tmp"),
    *("audit.jsonl", "packets/", "proofs/", "*.bak", "*.orig", "scan.db", "tmp/"),
)


class Folder:
    """The folder that holds a project's live log: a worktree's `.anvil`, or the clone's shared one.

    `root` is the project's folder among the code in both cases. git commands are run there.
    """

    def __init__(self, path: str, root: str | None = None, shared: bool = False) -> None:
        self.path = os.path.abspath(path)
        self.shared = shared
        self.root = root or os.path.dirname(self.path)
        self.log = self.file(LOG)
        self.config = self.file("config.yaml")
        self.id_mapping = self.file("id_mapping.json")
        self.allowed = self.file("allowed-findings")

    @classmethod
    def above(cls, start: str) -> "Folder":
        """Find the project that holds a path, or refuse with the reason why there is none."""
        folder = cls.find(start)
        if start == "." and os.environ.get("ANVIL_ROOT") and not (folder and folder.shared):
            folder = cls._named_by_anvil_root() or folder
        if folder:
            return folder
        if worktree := Worktree.holding(start):
            for candidate in cls.candidates(start):  # git may be replacing the log at this very moment
                if os.path.isdir(candidate.path):
                    git_state.wait_until_written(worktree, candidate.log)
        if folder := cls.find(start):
            return folder
        raise Refusal(_why_there_is_none(start))

    @classmethod
    def _named_by_anvil_root(cls) -> "Folder | None":
        from anvil_merge.anvil.workspace import named_root

        if not (root := named_root()):
            return None
        if not os.path.isdir(root):
            raise Refusal(f"ANVIL_ROOT names {root}, which is not a folder. Correct it, or unset it.")
        folder = cls.find(root)
        return folder if folder and folder.root == root else None

    @classmethod
    def find(cls, start: str) -> "Folder | None":
        """Find the nearest project at or above a path. Its shared log, if it has one, comes before a tracked one."""
        for folder in cls.candidates(start):
            if folder.worktree and os.path.exists((shared := folder.as_shared()).log):
                return shared
            if os.path.exists(folder.log):
                return folder
        return None

    @classmethod
    def candidates(cls, start: str) -> "Iterator[Folder]":
        """Yield each `.anvil` that could hold a path's project, nearest first, and none above its repository."""
        path = os.path.abspath(start)
        while True:
            yield cls(os.path.join(path, FOLDER))
            if os.path.exists(os.path.join(path, ".git")) or path == os.path.dirname(path):
                return
            path = os.path.dirname(path)

    @classmethod
    def of(cls, top: str, path: str) -> "Folder":
        """Return the folder that holds a file, given as git names it."""
        return cls(os.path.join(top, path[: path.rindex(f"{FOLDER}/")], FOLDER))

    @cached_property
    def worktree(self) -> Worktree | None:
        return Worktree.holding(self.root)

    @cached_property
    def prefix(self) -> str:
        """The path from the top of the worktree to the project, such as `services/api`. At the top it is empty."""
        prefix = os.path.relpath(os.path.realpath(self.root), self.worktree.top) if self.worktree else "."
        return "" if prefix == "." else prefix

    @cached_property
    def data(self) -> str:
        """Where the project keeps what belongs to the whole clone. Whoever first writes there makes the folder."""
        return self.data_in(self.worktree.common_dir) if self.worktree else self.file(LOCAL)

    def data_in(self, git_dir: str) -> str:
        """Name this project's folder inside one of git's: `anvil/project`, or `anvil/project-services%2Fapi`."""
        escaped = self.prefix.replace("%", "%25").replace("/", "%2F")
        return os.path.join(git_dir, "anvil", f"project-{escaped}" if escaped else "project")

    def pending_in(self, worktree: Worktree) -> str:
        return os.path.join(self.data_in(worktree.git_dir), "pending")

    def make_data(self) -> str:
        if not self.worktree:
            return self.private(LOCAL, mode=0o777)
        os.makedirs(self.data, exist_ok=True)
        return self.data

    def as_shared(self) -> "Folder":
        """Name the project's shared folder. It is in use from the moment that it holds a log."""
        if not self.worktree:
            raise Refusal(f"{self.root} is not in a git worktree. Run `git init`, or change to a clone.")
        return Folder(os.path.join(self.data, "shared"), self.root, shared=True)

    def as_tracked(self) -> "Folder":
        """Name the project's `.anvil` in this worktree, which need not exist."""
        return Folder(os.path.join(self.root, FOLDER))

    def in_worktree(self, worktree: Worktree) -> "Folder":
        """Name the project's `.anvil` in another worktree, which need not exist."""
        return Folder(os.path.join(worktree.top, self.prefix, FOLDER))

    def with_log_in(self, path: str) -> "Folder":
        """Name a scratch folder with a log, archives and projection of its own, and this project's aliases."""
        scratch = Folder(path, self.root)
        scratch.id_mapping = self.id_mapping
        return scratch

    def file(self, *names: str) -> str:
        return os.path.join(self.path, *names)

    def archives(self) -> list[str]:
        return sorted(self.file(name) for name in os.listdir(self.path) if is_archive(name))

    def logs(self) -> list[str]:
        return [self.log, *self.archives()] if os.path.exists(self.log) else []

    def prds(self) -> list[str]:
        names = os.listdir(self.file("prds")) if os.path.isdir(self.file("prds")) else []
        return list(filter(os.path.isfile, [self.file("prd.md"), *(self.file("prds", name) for name in sorted(names))]))

    def private(self, name: str, mode: int = 0o700) -> str:
        """Make a subfolder that ignores itself whatever other rules say. By default only its owner can read it."""
        path = self.file(name)
        os.makedirs(path, mode=mode, exist_ok=True)
        if system.contents(os.path.join(path, ".gitignore")) != b"*\n":
            system.replace(os.path.join(path, ".gitignore"), b"*\n")
        return path


def _why_there_is_none(start: str) -> str:
    from anvil_merge.anvil import advice
    from anvil_merge.git.repo import Repo

    if why := advice.unshared(start):
        return why
    if os.path.isdir(start) and (repo := Repo.find(start)) and (why := repo.why_absent(start)):
        return why
    absence = f"there is no {FOLDER}/{LOG} in {os.path.abspath(start)} or above it."
    for folder in Folder.candidates(start):
        if folder.worktree and system.contents(os.path.join(folder.pending_in(folder.worktree), JOURNAL)):
            return f"{absence} If it was deleted before its first commit, `anvil-merge repair` brings it back."
    return f"{absence} Run `anvil-merge init` to start one."
