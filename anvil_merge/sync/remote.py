"""`Remote`: the only use of the network. It fetches and pushes the state branch, through git, within a time limit.

It talks to one URL, that of the project's home, and follows the branch when that says that the home has moved.
"""

import math
import os
import re
import time
from contextlib import suppress
from subprocess import CompletedProcess

from anvil_merge import system
from anvil_merge.errors import Code, Refusal
from anvil_merge.git.repo import TimedOut, reason
from anvil_merge.git.target import Target, refs
from anvil_merge.storage import home_route
from anvil_merge.storage import project_home as homes
from anvil_merge.storage.clone_database import CloneDatabase
from anvil_merge.storage.home_route import Address, Remotes, Route
from anvil_merge.storage.project_home import Home
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.state_branch import BRANCH, HIDDEN_REF, OUR_REF, THIS_CLONE, place
from anvil_merge.sync.peer import Pushed, PushOutcome

TIMEOUT_VARIABLE = "ANVIL_MERGE_TIMEOUT"
TIMEOUT_SECONDS = 30.0

_OTHER_KIND = "refs/anvil/other"  # our copy of the hidden ref if the state is on the branch, and the other way round
_STAND_IN = "anvil-merge-sync"
_CONNECTION_SETTINGS = ("proxy", "proxyauthmethod", "receivepack", "uploadpack", "vcs", "serveroption")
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
        self.is_final = is_final


class NoAnswer(Unreachable):
    """A connection hung until its time was up."""


class NoRoute(Unreachable):
    """None of the clone's remotes is the project's home."""

    def __init__(self, home: Home) -> None:
        super().__init__(
            f"could not fetch {BRANCH}: its home is {home.repository}, and no remote of this clone leads there. A copy "
            "elsewhere, as on a fork, confirms nothing. Run `git remote add home URL` with the home's URL. "
            "If the project itself has moved, `anvil-merge share --remote NAME` declares that."
            if home.repository
            else f"could not fetch {BRANCH}: this clone has lost track of its home. "
            "Name it with `anvil-merge share --remote NAME`.",
            is_final=True,
        )


class Rejected(Refusal):
    """The remote turned a push down."""

    code = Code.REJECTED


class Beaten(Rejected):
    """A push found the branch moved or locked."""

    def __init__(self, message: str, remote: str, onto: str) -> None:
        super().__init__(message)
        self.remote, self.onto = remote, onto


class NoCodeYet(Rejected):
    """The code's remote is empty, and a host makes the first branch that it gets the default one."""

    def __init__(self, name: str) -> None:
        super().__init__(
            f"{name} has no branch yet, so {BRANCH} would become its default one. Push the code first. "
            f"If {name} is only for the state, run `anvil-merge share --remote {name}`."
        )


def timeout() -> float:
    """Return how many seconds one fetch or push may take."""
    text = os.environ.get(TIMEOUT_VARIABLE) or str(TIMEOUT_SECONDS)
    with suppress(ValueError):
        if math.isfinite(seconds := float(text)) and 0 < seconds <= 86_400:
            return seconds
    raise Refusal(f"{TIMEOUT_VARIABLE} is {text!r}. Set it to a number of seconds, up to 86400.")


class Remote:
    """The repository that a route leads to. If `attended`, git may ask the person at the terminal for a password."""

    def __init__(self, remotes: Remotes, route: Route, attended: bool = False) -> None:
        self.repo, self.remotes, self.route = remotes.repo, remotes, route
        self.attended = attended
        self.timeout = timeout()
        self.was_named = False  # a person chose it with --remote, so it may be empty
        self.target: Target | None = None  # a branch of the code, which each fetch brings too if it is on this remote
        self._database: CloneDatabase | None = None

    @classmethod
    def of(cls, store: SharedStore, attended: bool = False) -> "Remote":
        """Return the home of a clone that has joined. If no remote leads there, `fetch` and `push` say so."""
        remotes = Remotes(store.repo)
        remote = cls(remotes, home_route.route_of(store.database, remotes), attended)
        with suppress(OSError):  # a reader may not write
            remote.remember_in(store.database)
        return remote

    @property
    def name(self) -> str:
        return self.route.name

    @property
    def home(self) -> Home:
        return self.route.home

    @property
    def is_fetched_by_user(self) -> bool:
        """Whether `git fetch` of this remote reads the home's own repository."""
        return bool(self.route.url) and Address.of(self.remotes.fetch_url(self.name), self.repo.top).leads_to(self.home)

    def remember_in(self, database: CloneDatabase) -> None:
        """Make this the clone's remote, now and wherever it is redirected later."""
        self._database = database
        self.redirect(self.route)

    def redirect(self, route: Route) -> None:
        self.route = route
        if not self._database:
            return
        home_route.remember(self._database, route)
        # A pattern, as the user's `git pull` would fail on a plain name once that ref is gone.
        refspec, refspecs = f"+{HIDDEN_REF}*:{route.tracking_ref}*", self.remotes.setting(route.name, "fetch")
        if route.home.hidden and route.url and refspecs and refspec not in refspecs:
            self.repo.attempt("config", "--replace-all", f"remote.{route.name}.fetch", refspec, re.escape(HIDDEN_REF))

    def fetch(self) -> str:
        """Return the tip of the state at its home, or "" if that has none. Follow each move that is declared."""
        if self._database and (stored := homes.remembered(self._database)) and stored.moves > self.home.moves:
            self.remotes = Remotes(self.repo)  # another process has moved the state, while this one waited for its turn
            self.route = home_route.route_of(self._database, self.remotes)
        passed: list[Route] = []
        while True:
            tip, named = self.look()
            if not named or self.home.is_other_project(named) or named.moves < self.home.moves:
                return tip
            home = named._replace(project=self.home.project, is_signpost=False)
            is_here = self.name == THIS_CLONE or self.route.address.leads_to(home)
            if is_here and home.hidden == self.home.hidden and not named.is_signpost:
                self.redirect(self.route._replace(home=home))
                return tip
            passed.append(self.route)
            dead_ends = [route.address for route in passed if route.home.hidden == home.hidden]
            self.redirect(self.remotes.to(home, self.name, self.route.address.digest, dead_ends))

    def look(self) -> tuple[str, Home | None]:
        """Fetch from this very repository. Return the tip, and the latest home that either kind of ref names."""
        if not self.route.url:
            raise NoRoute(self.home)
        self._clear_stale_locks()
        other_kind = self.home._replace(hidden=not self.home.hidden).ref
        refspecs = [f"+{self.home.ref}:{OUR_REF}", f"+{other_kind}*:{_OTHER_KIND}*"]
        if self.target and self.target.remote == self.name:
            refspecs.append(self.target.refspec)
        done = self._fetch(*refspecs)
        if is_absent := done.returncode and b"couldn't find remote ref" in done.stderr:
            done = self._fetch(refspecs[1])
        if done.returncode:
            raise _unreachable(f"could not fetch {place(self.name)}", _reason(done))
        tips = refs(self.repo, [OUR_REF, _OTHER_KIND])
        tip, other = "" if is_absent else tips[OUR_REF], tips.get(_OTHER_KIND, "")
        for commit in filter(None, (tip, other)):
            self.fetch_files(commit)
        ours, theirs = homes.named_by(self.repo, tip), homes.named_by(self.repo, other)
        named = [home for home in (ours, theirs and theirs._replace(is_signpost=False)) if home and home.repository]
        return tip, max(named, key=lambda home: (home.moves, home.hidden), default=None)

    def fetch_target(self, target: Target, *options: str) -> None:
        """Fetch a branch of the code alone, as when more of its history is needed."""
        if (done := self._fetch(target.refspec, extra=options)).returncode:
            raise _unreachable(f"could not fetch more of {target}", _reason(done))

    def default_branch(self) -> str:
        """Ask which branch is the default one. Return "" if there is none."""
        if (done := self._talk(*self._stand_in(), "ls-remote", "--symref", _STAND_IN, "HEAD")).returncode:
            raise _unreachable(f"could not ask {self.name} for its default branch", _reason(done))
        return "".join(re.findall(r"(?m)^ref: refs/heads/(\S+)\tHEAD$", os.fsdecode(done.stdout)))

    def _fetch(self, *refspecs: str, extra: tuple[str, ...] = ()) -> "CompletedProcess[bytes]":
        # Under its own name where that leads to the same URL, as a partial clone trusts only that remote.
        is_own = self.route.url == self.remotes.fetch_url(self.name)
        settings, name = ([], self.name) if is_own else (self._stand_in(), _STAND_IN)
        options = "--no-filter", "--prune", "--no-prune-tags", "--refmap="
        return self._talk(*settings, *_FETCH, *options, *extra, "--", name, *refspecs)

    def fetch_files(self, commit: str) -> None:
        """Get the files of a commit that the user's own fetch brought into a partial clone, all in one request."""
        for _ in ("the tree", "its blobs") if self.repo.is_partial else ():
            objects = self.repo.run("rev-list", "--objects", "--missing=print", "--no-walk", commit).splitlines()
            missing = b"".join(line[1:] + b"\n" for line in objects if line.startswith(b"?"))
            if not missing:
                return
            options = ("-c", "fetch.negotiationAlgorithm=noop", *_FETCH, "--filter=blob:none", "--stdin")
            if (done := self._talk(*options, "--", self.name, stdin=missing)).returncode:
                raise _unreachable(f"could not fetch the files of {place(self.name)}", _reason(done))

    def push(self, commit: str, parent: str) -> Pushed:
        """Move the branch from a commit to its child. Of any number of machines that try, git lets one through.

        The lease forces nothing, as this is always a fast-forward. It also stops the push if the branch was deleted or
        rewound since the fetch, where a plain push would bring purged commits back.
        """
        options = ["--porcelain", "--no-verify", "--no-follow-tags", "--recurse-submodules=no"]
        options.append(f"--force-with-lease={self.home.ref}:{parent}")
        try:
            if not self.route.url:
                raise NoRoute(self.home)
            if not parent and self._would_be_first_branch():
                return Pushed(PushOutcome.REFUSED, problem=NoCodeYet(self.name))
            done = self._talk(*self._stand_in(), "push", *options, _STAND_IN, f"{commit}:{self.home.ref}")
        except Unreachable as problem:
            return Pushed(PushOutcome.INTERRUPTED, problem=problem)
        if not done.returncode:
            return Pushed(PushOutcome.ACCEPTED)
        verdict = " ".join(re.findall(r"(?m)^!.*\t(.*)$", done.stdout.decode(errors="replace")))
        words = f"{verdict} {_reason(done)}".strip()
        message = f"could not push {place(self.name)}: {words}"
        if _LOST_RACE.search(words):
            return Pushed(PushOutcome.BEATEN, problem=Beaten(message, self.name, parent))
        if _NO_ACCESS.search(words) or ("rejected]" in verdict and not _OVERLOADED.search(words)):
            if "rejected]" in verdict and not self.home.hidden:
                message += (
                    ". If a rule on branches is the cause, the team can avoid it with `anvil-merge share --hidden`."
                )
            return Pushed(PushOutcome.REFUSED, problem=Rejected(message))
        return Pushed(PushOutcome.INTERRUPTED, problem=Unreachable(message))

    def _would_be_first_branch(self) -> bool:
        if self.home.hidden or self.was_named or [self.name] != self.remotes.names[:1]:
            return False
        done = self._talk(*self._stand_in(), "ls-remote", "--heads", _STAND_IN)
        if done.returncode:
            raise _unreachable(f"could not push {place(self.name)}", _reason(done))
        return not done.stdout

    def _stand_in(self) -> list[str]:
        """Define a copy of the remote for one command, with one URL and none of the user's push options.

        A push to it moves our ref, and not origin/anvil-state.
        """
        url, settings = self.route.url, ["push.pushOption="]
        if self.remotes.rewritten(url):  # git would rewrite it a second time, and rewrites an alias only once
            settings.append(f"url.{url}.insteadOf={_STAND_IN}:")
            url = f"{_STAND_IN}:"
        own = [(key, value) for key in _CONNECTION_SETTINGS for value in self.remotes.setting(self.name, key)]
        own += [("url", url), ("pushurl", url), ("fetch", f"+{self.home.ref}:{OUR_REF}")]
        settings += [f"remote.{_STAND_IN}.{key}={value}" for key, value in own]
        return [word for setting in settings for word in ("-c", setting)]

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

    def _clear_stale_locks(self) -> None:
        """Remove a lock on our refs that outlasts a second. One sync runs at a time, so a killed git left it."""
        deadline = time.monotonic() + 1
        for ref in (OUR_REF, _OTHER_KIND, *([self.target.our_ref] if self.target else [])):
            path = os.path.join(self.repo.common_dir, f"{ref}.lock")
            while os.path.exists(path) and time.monotonic() < deadline:
                time.sleep(0.05)
            system.remove(path)


def _reason(done: "CompletedProcess[bytes]") -> str:
    return home_route.without_credentials(reason(done))


def _unreachable(what: str, words: str) -> Unreachable:
    return Unreachable(f"{what}: {words}", is_final=_NO_ACCESS.search(words) is not None)
