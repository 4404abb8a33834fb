"""Running git. Plumbing opens every repository that git can, which no library does."""

import os
import subprocess
from functools import cached_property

from anvil_merge.errors import Refusal

LOGS = ":(top,glob)**/.anvil/events*.jsonl"
PRDS = ":(top,glob)**/.anvil/**/*.md"


class Repo:
    def __init__(self, top: str) -> None:
        self.top = os.path.abspath(top)

    @classmethod
    def find(cls, start: str) -> "Repo | None":
        """Return the worktree that holds a path, if there is one."""
        if "GIT_DIR" in os.environ:  # as in a hook. git then takes the current folder for the top, wherever it is run.
            start = "."
        top = cls(start).ask("rev-parse", "--show-toplevel")
        return cls(top) if top else None

    @classmethod
    def require(cls, start: str) -> "Repo":
        if repo := cls.find(start):
            return repo
        raise Refusal(f"{os.path.abspath(start)} is not in a git worktree. Run `git init`, or change to a clone.")

    def run(self, *args: str, stdin: bytes = b"", check: bool = True) -> bytes:
        # Editors set GIT_LITERAL_PATHSPECS, under which our patterns would match nothing.
        environment = {key: value for key, value in os.environ.items() if not key.endswith("_PATHSPECS")}
        done = subprocess.run(["git", *args], cwd=self.top, env=environment, input=stdin, capture_output=True)
        if done.returncode and check:
            raise Refusal(f"git {args[0]} failed: {done.stderr.decode(errors='replace').strip()}")
        return done.stdout

    def ask(self, *args: str) -> str:
        """Return git's answer, or "" where it has none."""
        try:
            return os.fsdecode(self.run(*args, check=False)).removesuffix("\n")
        except FileNotFoundError:  # no git, which a project outside a repository does not need
            return ""

    def names(self, *args: str) -> list[str]:
        """Return the names from a command that was given -z."""
        return os.fsdecode(self.run(*args)).split("\0")[:-1]

    def logs(self, *which: str) -> list[str]:
        """Return the live logs in the worktree that `git ls-files` lists under these options."""
        names = dict.fromkeys(self.names("ls-files", "-z", *which, "--", ":(top,glob)**/.anvil/events.jsonl"))
        return list(filter(os.path.isfile, (os.path.join(self.top, name) for name in names)))

    def git_path(self, name: str) -> str:
        return os.path.normpath(os.path.join(self.top, self.ask("rev-parse", "--git-path", name)))

    @cached_property
    def common_dir(self) -> str:
        return os.path.normpath(os.path.join(self.top, self.ask("rev-parse", "--git-common-dir")))

    def relative(self, path: str) -> str:
        return os.path.relpath(os.path.realpath(path), os.path.realpath(self.top))

    def commit(self, revision: str) -> str:
        """Return the commit that a revision names, or "" if there is none."""
        return self.ask("rev-parse", "--quiet", "--verify", "--end-of-options", f"{revision}^{{commit}}")

    def ignoring(self, path: str) -> tuple[str, int, str] | None:
        """Return the file, line and pattern that ignore a path, if any do."""
        answer = self.run("check-ignore", "-vz", "--no-index", "--stdin", stdin=os.fsencode(path), check=False)
        source, line, pattern, *_ = os.fsdecode(answer).split("\0") + [""] * 2
        return (os.path.join(self.top, source), int(line), pattern) if pattern and pattern[0] != "!" else None
