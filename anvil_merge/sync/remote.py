"""The only use of the network: fetching and pushing the state branch, through git, within a time limit."""

import math
import os
import re
import time
from contextlib import suppress
from functools import cached_property
from subprocess import CompletedProcess

from anvil_merge.errors import Refusal
from anvil_merge.git.repo import Repo, TimedOut, reason
from anvil_merge.git.worktree import Worktree
from anvil_merge.sync import BRANCH
from anvil_merge.sync.ledger import THIS_CLONE, place, tracking_ref

# A sync keeps a ref of its own. If it moved origin/anvil-state while the user's `git pull` did, the pull would fail.
OUR_REF = "refs/anvil/state"
TIMEOUT_VARIABLE = "ANVIL_MERGE_TIMEOUT"
TIMEOUT_SECONDS = 30.0

_THEIR_REF = f"refs/heads/{BRANCH}"
_STAND_IN = "anvil-merge-sync"
_CONNECTION_SETTINGS = ("url", "pushurl", "proxy", "proxyauthmethod", "receivepack", "vcs", "serveroption")
_NO_PROMPTS = {"LC_ALL": "C", "GIT_TERMINAL_PROMPT": "0", "GCM_INTERACTIVE": "never"}
_WANTS_TO_ASK = re.compile(rb"terminal prompts disabled|Permission denied \(|Host key verification failed")
_CROWDED = re.compile(r"stale info|cannot lock ref|failed to (?:lock|update ref)|incorrect old value|already exists")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--recurse-submodules=no")


class Unreachable(Refusal):
    """The remote gave no answer. A push may still have arrived."""


class Rejected(Refusal):
    """A push failed. Only the next fetch shows whether another machine was first, or the answer alone was lost."""

    def __init__(self, message: str, crowded: bool) -> None:
        super().__init__(message)
        self.crowded = crowded  # git's words point to another push under way


def timeout() -> float:
    text = os.environ.get(TIMEOUT_VARIABLE) or str(TIMEOUT_SECONDS)
    with suppress(ValueError):
        if math.isfinite(seconds := float(text)) and 0 < seconds <= 86_400:
            return seconds
    raise Refusal(f"{TIMEOUT_VARIABLE} is {text!r}. Set it to a number of seconds, up to 86400.")


def default_remote(worktree: Worktree) -> str:
    """Choose the remote that the branch was fetched from, else origin, else the only one."""
    repo = Repo(worktree.top)
    names = sorted(repo.ask("remote").splitlines(), key=lambda name: name != "origin")
    for name in names:
        if repo.commit(tracking_ref(name)):
            return name
    if len(names) > 1 and names[0] != "origin":
        raise Refusal(f"the remotes are {', '.join(names)}. Choose one with `anvil-merge share --remote NAME`.")
    return names[0] if names else THIS_CLONE


class Remote:
    """`attended` means that a person is at the terminal, whom git may ask for a password."""

    def __init__(self, worktree: Worktree, name: str, attended: bool = False) -> None:
        self.repo = Repo(worktree.top)
        self.name = name
        self.attended = attended
        self.timeout = timeout()
        self._common_dir = worktree.common_dir

    def fetch(self) -> str:
        """Return the branch's tip, or "" if the remote has no such branch."""
        self._clear_stale_lock()
        done = self._talk(*_FETCH, "--no-filter", "--refmap=", "--", self.name, f"+{_THEIR_REF}:{OUR_REF}")
        if done.returncode == 0:
            return self.repo.commit(OUR_REF)
        if b"couldn't find remote ref" in done.stderr:
            self.repo.run("update-ref", "-d", OUR_REF)
            return ""
        raise Unreachable(f"could not fetch {place(self.name)}: {reason(done)}")

    def complete(self, commit: str) -> None:
        """The user's own fetch into a partial clone brings a commit without its files. Get them all in one request."""
        packs = os.path.join(self._common_dir, "objects", "pack")
        if not os.path.isdir(packs) or not any(name.endswith(".promisor") for name in os.listdir(packs)):
            return
        for _ in ("the tree", "its blobs"):
            objects = self.repo.run("rev-list", "--objects", "--missing=print", "--no-walk", commit).splitlines()
            missing = b"".join(line[1:] + b"\n" for line in objects if line.startswith(b"?"))
            if not missing:
                return
            options = ("-c", "fetch.negotiationAlgorithm=noop", *_FETCH, "--filter=blob:none", "--stdin")
            if (done := self._talk(*options, "--", self.name, stdin=missing)).returncode:
                raise Unreachable(f"could not fetch the files of {place(self.name)}: {reason(done)}")

    def push(self, commit: str, parent: str) -> None:
        """Move the branch from a commit to its child. Of any number of machines that try, git lets one through.

        The lease forces nothing, as this is always a fast-forward. It also stops the push if the branch was deleted or
        rewound since the fetch, where a plain push would bring purged commits back.
        """
        options = ["--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"]
        options.append(f"--force-with-lease={_THEIR_REF}:{parent}")
        done = self._talk(*self._stand_in, "push", *options, _STAND_IN, f"{commit}:{_THEIR_REF}")
        if done.returncode:
            verdicts = re.findall(r"(?m)^!.*\t(.*)$", done.stdout.decode(errors="replace"))
            words = " ".join([*verdicts, reason(done)])
            raise Rejected(f"could not push {place(self.name)}: {words}", _CROWDED.search(words) is not None)

    @cached_property
    def _stand_in(self) -> list[str]:
        """Define a copy of the remote for one command. A push to it moves our ref, and not origin/anvil-state."""
        settings = [("url", THIS_CLONE)] if self.name == THIS_CLONE else []
        for entry in self.repo.ask("config", "-z", "--get-regexp", "^remote[.]").split("\0")[:-1]:
            key, _, value = entry.partition("\n")
            section, _, name = key.rpartition(".")
            if section == f"remote.{self.name}" and name in _CONNECTION_SETTINGS:
                settings.append((name, value))
        settings.append(("fetch", f"+{_THEIR_REF}:{OUR_REF}"))
        return [word for name, value in settings for word in ("-c", f"remote.{_STAND_IN}.{name}={value}")]

    def _talk(self, *args: str, stdin: bytes = b"") -> "CompletedProcess[bytes]":
        try:
            done = self.repo.attempt(*args, stdin=stdin, timeout=self.timeout, env=_NO_PROMPTS)
        except TimedOut:
            raise Unreachable(
                f"{self.name} did not answer in {self.timeout:g} seconds ({TIMEOUT_VARIABLE} sets the limit)."
            ) from None
        if done.returncode and self.attended and _WANTS_TO_ASK.search(done.stderr):
            return self.repo.attempt(*args, stdin=stdin, env={"LC_ALL": "C"})
        return done

    def _clear_stale_lock(self) -> None:
        """One sync runs at a time, so a lock on our ref that outlasts a second was left by a git that was killed."""
        path = os.path.join(self._common_dir, f"{OUR_REF}.lock")
        deadline = time.monotonic() + 1
        while os.path.exists(path) and time.monotonic() < deadline:
            time.sleep(0.05)
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)
