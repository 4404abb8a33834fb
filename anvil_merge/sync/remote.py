"""`Remote`: the only use of the network. It fetches and pushes the state branch, through git, within a time limit."""

import math
import os
import re
import time
from contextlib import suppress
from functools import cached_property
from subprocess import CompletedProcess

from anvil_merge import system
from anvil_merge.errors import Code, Refusal
from anvil_merge.git.repo import Repo, TimedOut, reason
from anvil_merge.storage.state_branch import BRANCH, OUR_REF, THIS_CLONE, place, tracking_ref
from anvil_merge.sync.peer import Pushed, PushOutcome

TIMEOUT_VARIABLE = "ANVIL_MERGE_TIMEOUT"
TIMEOUT_SECONDS = 30.0

_THEIR_REF = f"refs/heads/{BRANCH}"
_STAND_IN = "anvil-merge-sync"
_CONNECTION_SETTINGS = ("url", "pushurl", "proxy", "proxyauthmethod", "receivepack", "vcs", "serveroption")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--recurse-submodules=no")
# An empty GIT_ASKPASS also keeps git from core.askPass and SSH_ASKPASS, each of which may open a dialog.
_NO_PROMPTS = {
    "LC_ALL": "C",
    "GIT_TERMINAL_PROMPT": "0",
    "GCM_INTERACTIVE": "never",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
}

# What git and the hosts say, by what it means for trying again.
_WANTS_TO_ASK = re.compile(r"terminal prompts disabled|Permission denied \(|Host key verification failed")
_LOST_RACE = re.compile(
    r"stale info|fetch first|cannot lock ref|failed to (?:lock|update ref)|incorrect old value|already exists|TF401028"
)
_OVERLOADED = re.compile(r"(?i)internal server error|unpacker error|rate limit|try again later|temporarily|timed out")
_NO_ACCESS = re.compile(
    rf"{_WANTS_TO_ASK.pattern}|(?i:authentication failed|denied|not allowed|read.only|repository.* not found)"
    r"|returned error: 40[134]|does not appear to be a git repository"
)


class Unreachable(Refusal):
    """The remote gave no answer, or would not let us in. A push may still have arrived."""

    code = Code.UNREACHABLE

    def __init__(self, message: str, is_final: bool = False) -> None:
        super().__init__(message)
        self.is_final = is_final  # trying again will not help


class NoAnswer(Unreachable):
    """A connection hung until its time was up."""


class Rejected(Refusal):
    """The remote turned a push down."""

    code = Code.REJECTED


def timeout() -> float:
    """Return how many seconds one fetch or push may take."""
    text = os.environ.get(TIMEOUT_VARIABLE) or str(TIMEOUT_SECONDS)
    with suppress(ValueError):
        if math.isfinite(seconds := float(text)) and 0 < seconds <= 86_400:
            return seconds
    raise Refusal(f"{TIMEOUT_VARIABLE} is {text!r}. Set it to a number of seconds, up to 86400.")


def default_remote(repo: Repo) -> str:
    """Choose the remote that the branch was fetched from, else origin, else the only one."""
    names = sorted(repo.ask("remote").splitlines(), key=lambda name: name != "origin")
    for name in names:
        if repo.commit(tracking_ref(name)):
            return name
    if len(names) > 1 and names[0] != "origin":
        raise Refusal(f"the remotes are {', '.join(names)}. Choose one with `anvil-merge share --remote NAME`.")
    return names[0] if names else THIS_CLONE


class Remote:
    """One of the clone's remotes. If `attended`, a person is at the terminal, whom git may ask for a password."""

    def __init__(self, repo: Repo, name: str, attended: bool = False) -> None:
        self.repo = repo
        self.name = name
        self.attended = attended
        self.timeout = timeout()

    def fetch(self) -> str:
        """Return the branch's tip, or "" if the remote has no such branch."""
        self._clear_stale_lock()
        done = self._talk(*_FETCH, "--no-filter", "--refmap=", "--", self.name, f"+{_THEIR_REF}:{OUR_REF}")
        if done.returncode == 0:
            tip = self.repo.commit(OUR_REF)
            self.fetch_files(tip)
            return tip
        if b"couldn't find remote ref" in done.stderr:
            self.repo.run("update-ref", "-d", OUR_REF)
            return ""
        raise _unreachable(f"could not fetch {place(self.name)}", reason(done))

    def fetch_files(self, commit: str) -> None:
        """Get the files of a commit that the user's own fetch brought into a partial clone, all in one request."""
        for _ in ("the tree", "its blobs") if self.repo.is_partial else ():
            objects = self.repo.run("rev-list", "--objects", "--missing=print", "--no-walk", commit).splitlines()
            missing = b"".join(line[1:] + b"\n" for line in objects if line.startswith(b"?"))
            if not missing:
                return
            options = ("-c", "fetch.negotiationAlgorithm=noop", *_FETCH, "--filter=blob:none", "--stdin")
            if (done := self._talk(*options, "--", self.name, stdin=missing)).returncode:
                raise _unreachable(f"could not fetch the files of {place(self.name)}", reason(done))

    def push(self, commit: str, parent: str) -> Pushed:
        """Move the branch from a commit to its child. Of any number of machines that try, git lets one through.

        The lease forces nothing, as this is always a fast-forward. It also stops the push if the branch was deleted or
        rewound since the fetch, where a plain push would bring purged commits back.
        """
        options = ["--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"]
        options.append(f"--force-with-lease={_THEIR_REF}:{parent}")
        try:
            done = self._talk(*self._stand_in, "push", *options, _STAND_IN, f"{commit}:{_THEIR_REF}")
        except Unreachable as problem:
            return Pushed(PushOutcome.INTERRUPTED, problem=problem)
        if not done.returncode:
            return Pushed(PushOutcome.ACCEPTED)
        verdict = " ".join(re.findall(r"(?m)^!.*\t(.*)$", done.stdout.decode(errors="replace")))
        words = f"{verdict} {reason(done)}".strip()
        message = f"could not push {place(self.name)}: {words}"
        if _LOST_RACE.search(words):
            return Pushed(PushOutcome.BEATEN, problem=Rejected(message))
        if _NO_ACCESS.search(words) or ("rejected]" in verdict and not _OVERLOADED.search(words)):
            return Pushed(PushOutcome.REFUSED, problem=Rejected(message))
        return Pushed(PushOutcome.INTERRUPTED, problem=Unreachable(message))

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
            raise NoAnswer(
                f"{self.name} did not answer in {self.timeout:g} seconds ({TIMEOUT_VARIABLE} sets the limit)."
            ) from None
        if done.returncode and self.attended and _WANTS_TO_ASK.search(reason(done)):
            return self.repo.attempt(*args, stdin=stdin, env={"LC_ALL": "C"})
        return done

    def _clear_stale_lock(self) -> None:
        """Remove a lock on our ref that outlasts a second. One sync runs at a time, so a killed git left it."""
        path = os.path.join(self.repo.worktree.common_dir, f"{OUR_REF}.lock")
        deadline = time.monotonic() + 1
        while os.path.exists(path) and time.monotonic() < deadline:
            time.sleep(0.05)
        system.remove(path)


def _unreachable(what: str, words: str) -> Unreachable:
    return Unreachable(f"{what}: {words}", is_final=_NO_ACCESS.search(words) is not None)
