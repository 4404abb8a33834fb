"""The target: the branch that finished work is merged into."""

import os
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from anvil_merge.git.repo import Repo

_OUR_REFS = "refs/anvil/target"  # what a sync fetches goes here, so that none of the user's refs moves
_USUAL_NAMES = ("main", "master")


class Target(NamedTuple):
    remote: str = ""  # "" in a clone that has none
    branch: str = ""  # "" if this clone cannot tell which it is
    tips: tuple[str, ...] = ()  # as our last fetch and then the user's found it

    def __str__(self) -> str:
        return "/".join(filter(None, (self.remote, self.branch))) if self.branch else "the default branch"

    @property
    def our_ref(self) -> str:
        return f"{_OUR_REFS}/{self.remote}/{self.branch}"

    @property
    def refspec(self) -> str:
        """What fetches it. git fails on a name that the remote lacks, so it is a pattern that little else matches."""
        return "+" + ":".join(f"{ref[:-1]}*{ref[-1]}" for ref in (f"refs/heads/{self.branch}", self.our_ref))

    def update_command(self, worktree: str = "") -> str:
        """Return the command that merges it into a worktree."""
        verb = ["pull", "--no-rebase", "--no-edit", self.remote] if self.remote else ["merge", "--no-edit"]
        return shlex.join(["git", *(["-C", worktree] if worktree else []), *verb, self.branch])


def find(repo: Repo, branch: str = "", home: str = "") -> Target:
    """Find a branch, or else the default one, on the remote `home` if that has this code, and otherwise on origin."""
    names = [branch] if branch else _USUAL_NAMES
    places = (f"{folder}/{name}" for folder in ("refs/remotes/*", "refs/heads") for name in ("HEAD", *names))
    listing = repo.ask("for-each-ref", "--format=%(refname) %(objectname) %(symref)", _OUR_REFS, *places)
    rows = [line.split(" ") for line in listing.split("\n") if line]
    tips = {name: commit for ref, commit, points_to in rows for name in (ref, points_to)}
    defaults = {ref: points_to for ref, _, points_to in rows}

    def on(remote: str) -> Target:
        theirs = f"refs/remotes/{remote}/"
        default = defaults.get(f"{theirs}HEAD", "").removeprefix(theirs)
        for name in [default] if default and not branch else names:
            found = [tips[ref] for ref in (Target(remote, name).our_ref, theirs + name) if ref in tips]
            if found:
                return Target(remote, name, tuple(dict.fromkeys(found)))
        return Target(remote, branch)

    if home != "origin" and (at_home := on(home)).tips and repo.ask("merge-base", "HEAD", at_home.tips[-1]):
        return at_home
    if on("origin").tips:
        return on("origin")
    if remotes := repo.ask("remote").split():
        return on(next(name for name in ("origin", home, remotes[0]) if name in remotes))
    return next((Target("", name, (tip,)) for name in names if (tip := tips.get(f"refs/heads/{name}"))), Target())


def is_known(repo: Repo, branch: str) -> bool:
    """Tell whether this clone has a branch, as its own or as a remote's."""
    names = {f"refs/heads/{branch}", *(f"refs/remotes/{remote}/{branch}" for remote in repo.ask("remote").split())}
    return not names.isdisjoint(refs(repo, ["refs/heads", "refs/remotes"]))


def refs(repo: Repo, patterns: Iterable[str]) -> dict[str, str]:
    """Return the commit of each ref that matches a pattern."""
    listing = os.fsdecode(repo.run("for-each-ref", "--format=%(refname) %(objectname)", *patterns))
    return dict(line.split(" ") for line in listing.split("\n") if line)
