"""Running git. Plumbing opens every repository that git can, which no library does."""

import hashlib
import os
import shlex
import subprocess
import sys
import threading
import weakref
from collections.abc import Mapping
from functools import cached_property

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git.worktree_folders import Worktree

LOGS = ":(top,glob)**/.anvil/events*.jsonl"

# A partial clone fetches a missing object when it is read. Older git knows only the second way to forbid that.
OFFLINE = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": "none"}
_PIECE_BYTES = 1 << 16
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX")
# Editors set all but the first, and our patterns would then match nothing, or too much. Under GIT_CONFIG, `git config`
# alone reads another file than the rest of git.
_MISLEADING = ("GIT_CONFIG", *(f"GIT_{mode}_PATHSPECS" for mode in ("LITERAL", "GLOB", "NOGLOB", "ICASE")))


class GitRefuses(Refusal):
    """There is a repository, and git will not open it: another user owns it, or its config is damaged."""


class TimedOut(Refusal):
    """git did not finish in the time that it was given."""


def reason(done: "subprocess.CompletedProcess[bytes]") -> str:
    """Return git's own words for a failure, on one line."""
    return " ".join(done.stderr.decode(errors="replace").split()).removeprefix("fatal: ")


def _refuse_if_killed(command: str, code: int) -> None:
    """Refuse if git was killed, as when memory runs out. Its silence would otherwise pass for a no."""
    if code < 0:
        raise Refusal(f"git {command} was stopped by signal {-code}. Try again.")


def blob_id(text: bytes | memoryview, like: str) -> str:
    """Return the id that git gives some text, in the hash function that another id of the repository shows."""
    digest = hashlib.new("sha1" if len(like) == 40 else "sha256", b"blob %d\0" % len(text), usedforsecurity=False)
    digest.update(text)
    return digest.hexdigest()


class _BlobReader:
    """One `git cat-file --batch`, which answers for as long as its Repo lives."""

    def __init__(self, top: str, environment: Mapping[str, str] | None) -> None:
        self.process = subprocess.Popen(
            ["git", "cat-file", "--batch"],
            cwd=top,
            env=environment,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
        )
        self.close = weakref.finalize(self, _stop, self.process)

    def read(self, name: str, most: int) -> bytes | None:
        """Raise EOFError if git has gone, which is how some versions report an object that they may not fetch."""
        assert self.process.stdin and self.process.stdout
        os.write(self.process.stdin.fileno(), os.fsencode(name) + b"\n")
        header = self.process.stdout.readline().split()
        if not header:
            raise EOFError
        if not header[-1].isdigit():  # "NAME missing"
            return None
        data = self.process.stdout.read(min(int(header[-1]), most))
        unwanted = int(header[-1]) - len(data) + len(b"\n")
        while unwanted:
            if not (piece := self.process.stdout.read(min(unwanted, _PIECE_BYTES))):
                raise EOFError
            unwanted -= len(piece)
        return data if header[1] == b"blob" else None


def _stop(process: "subprocess.Popen[bytes]") -> None:
    with process:  # closes the pipes, and waits
        process.kill()


class Repo:
    """A worktree, given by its top folder.

    In a hook, git's variables name the worktree and the index that it runs for. `inherit=False` leaves them out.
    """

    def __init__(self, top: str, inherit: bool = True) -> None:
        self.top = os.path.abspath(top)
        self._left_out = _MISLEADING if inherit else _MISLEADING + _LOCATING
        self._reader: _BlobReader | None = None
        self._reading = threading.Lock()

    @classmethod
    def find(cls, start: str) -> "Repo | None":
        """Return the worktree that holds a path, if there is one. Raise GitRefuses if git will not open it."""
        if "GIT_DIR" in os.environ:  # as in a hook. git then takes the current folder for the top, wherever it is run.
            start = "."
        try:
            done = cls(start).attempt("rev-parse", "--show-toplevel", env={"LC_ALL": "C"})
        except FileNotFoundError:  # no git, which a project outside a repository does not need
            return None
        if done.returncode == 0:
            return cls(os.fsdecode(done.stdout).removesuffix("\n"))
        if b"not a git repository (or any" in done.stderr or b"must be run in a work tree" in done.stderr:
            return None
        raise GitRefuses(f"git will not open the repository at {os.path.abspath(start)}: {reason(done)}")

    @classmethod
    def require(cls, start: str) -> "Repo":
        if repo := cls.find(start):
            return repo
        raise Refusal(f"{os.path.abspath(start)} is not in a git worktree. Run `git init`, or change to a clone.")

    def environment(self, extra: Mapping[str, str] | None = None) -> dict[str, str] | None:
        """Return git's environment, with some more variables. Return None if it is this process's own."""
        unwanted = [key for key in self._left_out if key in os.environ]
        if not unwanted and not extra:
            return None
        return {**{key: value for key, value in os.environ.items() if key not in unwanted}, **(extra or {})}

    @cached_property
    def worktree(self) -> Worktree:
        worktree = Worktree.holding(self.top)
        assert worktree, "git found this worktree"
        return worktree

    @property
    def is_partial(self) -> bool:
        """Whether this is a partial clone, which fetches some objects only when they are needed."""
        packs = os.path.join(self.common_dir, "objects", "pack")
        return os.path.isdir(packs) and any(name.endswith(".promisor") for name in os.listdir(packs))

    @property
    def is_shallow(self) -> bool:
        return os.path.exists(os.path.join(self.common_dir, "shallow"))

    def worktrees(self) -> "list[Repo]":
        """Return this worktree, and then the clone's others that are still on disk."""
        return [self, *(Repo(other.top, inherit=False) for other in self.worktree.all() if other != self.worktree)]

    def attempt(
        self, *args: str, stdin: bytes = b"", timeout: float | None = None, env: Mapping[str, str] | None = None
    ) -> "subprocess.CompletedProcess[bytes]":
        """Run git, and return its exit code and both outputs. `env` adds to the environment.

        With a time-out, git runs in a session of its own. It then cannot ask for a password at the terminal, and
        the ssh that it started is stopped with it.
        """
        with subprocess.Popen(
            ["git", *args],
            cwd=self.top,
            env=self.environment(env),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=timeout is not None,
        ) as process:
            try:
                stdout, stderr = process.communicate(stdin, timeout)
            except subprocess.TimeoutExpired:
                raise TimedOut(f"git {args[0]} did not finish in {timeout:g} seconds.") from None
            finally:
                if timeout is not None and process.returncode is None:
                    system.stop_session(process.pid)
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def run(
        self,
        *args: str,
        stdin: bytes = b"",
        check: bool = True,
        timeout: float | None = None,
        env: Mapping[str, str] | None = None,
    ) -> bytes:
        """Return what git prints. If it fails, refuse with its reason."""
        done = self.attempt(*args, stdin=stdin, timeout=timeout, env=env)
        _refuse_if_killed(args[0], done.returncode)
        if done.returncode and check:
            raise Refusal(f"git {args[0]} failed: {reason(done)}")
        return done.stdout

    def blob(self, name: str, most: int = sys.maxsize) -> bytes | None:
        """Read a blob, given by its id or as COMMIT:PATH, or its first `most` bytes.

        Return None if this clone lacks it. Never fetch.
        """
        if "\n" in name:  # which would end the request early
            done = self.attempt("cat-file", "blob", name, env=OFFLINE)
            return None if done.returncode else done.stdout[:most]
        with self._reading:
            # The reader is put back only after a whole answer, so an interrupted one never answers the next request.
            reader, self._reader = self._reader, None
            if reader is None or reader.process.poll() is not None:
                reader = _BlobReader(self.top, self.environment(OFFLINE))
            try:
                data = reader.read(name, most)
            except (EOFError, BrokenPipeError):
                code = reader.process.wait()
                reader.close()
                _refuse_if_killed("cat-file", code)
                return None
            self._reader = reader
            return data

    def fetched_blob(self, name: str) -> bytes:
        """Read a blob that must be there. A partial clone fetches it if need be."""
        data = self.blob(name)
        return self.run("cat-file", "blob", name) if data is None else data

    def is_ancestor(self, commit: str, of: str) -> bool:
        """Tell whether a commit is another, or is in its history. A partial clone fetches nothing to find out."""
        return commit == of or not self.attempt("merge-base", "--is-ancestor", commit, of, env=OFFLINE).returncode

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
        """The folder that all of the clone's worktrees share. As for git, an inherited GIT_DIR comes first."""
        named = None if "GIT_DIR" in self._left_out else Worktree.named_by_environment(self.top)
        return (named or self.worktree).common_dir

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

    def why_absent(self, start: str, above: bool = True) -> str:
        """Say why a folder has no working log though git holds one for it, or return "" if git holds none."""
        folder = self.relative(start)
        while True:
            project = os.path.normpath(os.path.join(folder, ".anvil"))
            log = f"{project}/events.jsonl"
            if not os.path.exists(os.path.join(self.top, log)) and (remedy := self._checking_out(project, log)):
                return f"this project has a log in git, but {log} {remedy}` in {self.top}."
            if not above or folder in (".", ""):
                return ""
            folder = os.path.dirname(folder)

    def _checking_out(self, project: str, log: str) -> str:
        entry = self.ask("ls-files", "-t", "--", f":(literal){log}")
        if entry.startswith("S"):
            return f"is outside the sparse checkout. Run `git sparse-checkout add {shlex.quote(project)}"
        if entry:
            return f"was deleted from the worktree. Run `git restore -- {shlex.quote(project)}"
        if self.ask("rev-parse", "--quiet", "--verify", f"HEAD:{log}"):
            return f"is not checked out. Run `git checkout HEAD -- {shlex.quote(project)}"
        return ""
