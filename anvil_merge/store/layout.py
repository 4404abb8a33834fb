"""Where a project keeps its files."""

import os

from anvil_merge.errors import Refusal
from anvil_merge.log import files

FOLDER = ".anvil"
LOG = "events.jsonl"
ARCHIVE_PREFIX = "events-archive-"
BUFFER = ".evidence-buffer"

LOGS = (LOG, f"{ARCHIVE_PREFIX}*.jsonl")
COMMITTED = (*LOGS, "config.yaml", "prd.md", "prds/", "prds/*.md", "id_mapping.json", "allowed-findings", ".git*")
IGNORED = (  # whether we or anvil made it
    *("state.db*", "merge.db*", f"{BUFFER}/", ".local/", "*.tmp"),
    *("audit.jsonl", "packets/", "proofs/", "*.bak", "*.orig", "scan.db", "tmp/"),
)


class Folder:
    """A project's `.anvil` folder."""

    def __init__(self, path: str) -> None:
        self.path = os.path.abspath(path)
        self.root = os.path.dirname(self.path)
        self.log = self.file(LOG)
        self.config = self.file("config.yaml")
        self.id_mapping = self.file("id_mapping.json")
        self.allowed = self.file("allowed-findings")

    @classmethod
    def above(cls, start: str) -> "Folder":
        """Find the project that holds a path, looking no higher than its repository."""
        path = start = os.path.abspath(start)
        while not os.path.exists(os.path.join(path, FOLDER, LOG)):
            if os.path.exists(os.path.join(path, ".git")) or path == os.path.dirname(path):
                raise Refusal(
                    f"there is no {FOLDER}/{LOG} in {start} or above it. Run `anvil-merge init` to start one."
                )
            path = os.path.dirname(path)
        return cls(os.path.join(path, FOLDER))

    @classmethod
    def of(cls, top: str, path: str) -> "Folder":
        """Return the folder that holds a file, given as git names it."""
        return cls(os.path.join(top, path[: path.rindex(f"{FOLDER}/")], FOLDER))

    def file(self, *names: str) -> str:
        return os.path.join(self.path, *names)

    def archives(self) -> list[str]:
        return sorted(self.file(name) for name in os.listdir(self.path) if is_archive(name))

    def logs(self) -> list[str]:
        return [self.log, *self.archives()] if os.path.exists(self.log) else []

    def prds(self) -> list[str]:
        names = os.listdir(self.file("prds")) if os.path.isdir(self.file("prds")) else []
        return list(filter(os.path.isfile, [self.file("prd.md"), *(self.file("prds", name) for name in sorted(names))]))

    def private(self, name: str) -> str:
        """Make a subfolder that only its owner can read, and that ignores itself whatever other rules say."""
        path = self.file(name)
        os.makedirs(path, mode=0o700, exist_ok=True)
        if files.contents(os.path.join(path, ".gitignore")) != b"*\n":
            files.replace(os.path.join(path, ".gitignore"), b"*\n")
        return path


def is_archive(path: str) -> bool:
    name = os.path.basename(path)
    return name.startswith(ARCHIVE_PREFIX) and name.endswith(".jsonl")


def is_log(path: str) -> bool:
    return os.path.basename(path) == LOG or is_archive(path)


def shown(path: str) -> str:
    """Return a path as messages give it."""
    relative = os.path.relpath(path, os.environ.get("GIT_PREFIX") or ".")  # in a hook, from where the user ran git
    return relative if len(relative) < len(path) else path
