"""`Folder`: where a project keeps its files."""

import os
from collections.abc import Iterator
from functools import cached_property

from anvil_merge import system
from anvil_merge.git.worktree_folders import Worktree
from anvil_merge.log.paths import FOLDER, LOG, LOGS, is_archive
from anvil_merge.storage.locks import Lock, Locks

BUFFER = ".evidence-buffer"
LOCAL = ".local"

BOARD = "board.html"  # in the clone's data, unless the user names another file
MARKER = "state-moved"  # beside a log that `share` has frozen. It reaches the clones whose fetches leave the state out.

COMMITTED = (
    *LOGS,
    "config.yaml",
    "prd.md",
    "prds/",
    "prds/*.md",
    "id_mapping.json",
    "allowed-findings",
    MARKER,
    ".git*",
)
IGNORED = (  # whether we or anvil made it
    *("state.db*", "merge.db*", f"{BUFFER}/", f"{LOCAL}/", "*.tmp"),
    *("audit.jsonl", "packets/", "proofs/", "*.bak", "*.orig", "scan.db", "tmp/"),
)


class Folder:
    """The folder that holds a project's live log: a worktree's `.anvil`, or the clone's shared one.

    `root` is the project's folder among the code in both cases. git commands are run there.
    """

    def __init__(self, path: str, root: str | None = None) -> None:
        self.path = os.path.abspath(path)
        self.root = root or os.path.dirname(self.path)
        self.log = self.file(LOG)
        self.config = self.file("config.yaml")
        self.id_mapping = self.file("id_mapping.json")
        self.allowed = self.file("allowed-findings")

    @classmethod
    def find(cls, start: str) -> "Folder | None":
        """Find the nearest project at or above a path. Its shared log, if it has one, comes before a tracked one."""
        return next(filter(None, map(cls.live, cls.candidates(start))), None)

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

    @classmethod
    def with_data_in_clone(cls, start: str) -> "Iterator[Folder]":
        """Yield the `.anvil`, which need not exist, of each project that a clone has data of. See `data_in`."""
        worktree = Worktree.holding(start)
        if worktree and os.path.isdir(data := os.path.join(worktree.common_dir, "anvil")):
            for name in sorted(name for name in os.listdir(data) if name.startswith("project")):
                prefix = name.removeprefix("project").removeprefix("-").replace("%2F", "/").replace("%25", "%")
                yield cls(os.path.join(worktree.top, prefix, FOLDER))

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

    def make_data(self) -> str:
        if not self.worktree:
            return self.private(LOCAL, mode=0o777)
        self.worktree.make_folder(os.path.dirname(self.data))
        return system.make_folder(self.data)

    @property
    def dot_anvil(self) -> "Folder":
        """The project's `.anvil` in this worktree, which need not exist."""
        return self._beside(os.path.join(self.root, FOLDER))

    @property
    def path_in_git(self) -> str:
        """The path of that `.anvil` from the top of the worktree."""
        return os.path.join(self.prefix, FOLDER)

    @property
    def shared_location(self) -> str:
        """The path of the folder that holds the project's log once it is shared."""
        return os.path.join(self.data, "shared")

    @property
    def shared(self) -> "Folder":
        """The folder at that path, which need not exist."""
        return self._beside(self.shared_location)

    def _beside(self, path: str) -> "Folder":
        """Name another folder of this project. It is told where the project is, as that is slow to find again."""
        other = Folder(path, self.root)
        other.worktree, other.prefix = self.worktree, self.prefix
        return other

    @property
    def is_frozen(self) -> bool:
        """Whether the project is shared, so that the log in its `.anvil` is to stay as it is."""
        return bool(self.worktree) and os.path.exists(os.path.join(self.shared_location, LOG))

    @property
    def sync_lock(self) -> str:
        return os.path.join(self.data, "syncing")

    @cached_property
    def locks(self) -> Locks:
        folders = {Lock.SYNC: self.sync_lock, Lock.PROJECTION: self.path, Lock.ALIASES: self.data}
        return Locks(folders | ({Lock.CLONE: self.worktree.common_dir} if self.worktree else {}))

    def live(self) -> "Folder | None":
        """Return the folder that has this `.anvil`'s live log: the shared one, or else itself, if it has a log."""
        if self.is_frozen:
            return self.shared
        return self if os.path.exists(self.log) else None

    def settings_folders(self) -> "list[Folder]":
        """List the folders whose settings count: the project's `.anvil`, and its shared folder if it has one."""
        return [self.dot_anvil, self.shared] if self.is_frozen else [self]

    def in_worktree(self, worktree: Worktree) -> "Folder":
        """Name the project's `.anvil` in another worktree, which need not exist."""
        return Folder(os.path.join(worktree.top, self.prefix, FOLDER))

    def with_log_in(self, path: str) -> "Folder":
        """Name a scratch folder with a log, archives and projection of its own, and this project's aliases."""
        scratch = self._beside(path)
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
        system.make_folder(path, mode)
        if system.contents(os.path.join(path, ".gitignore")) != b"*\n":
            system.replace(os.path.join(path, ".gitignore"), b"*\n")
        return path
