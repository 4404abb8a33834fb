"""The target: the branch that finished work is merged into."""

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
    if home not in ("", "origin"):
        target = _on_remote(repo, home, branch)
        if target.tips and repo.ask("merge-base", "HEAD", target.tips[-1]):
            return target
    if (target := _on_remote(repo, "origin", branch)).tips:
        return target
    if remotes := repo.ask("remote").split():
        return target if "origin" in remotes else _on_remote(repo, home if home in remotes else remotes[0], branch)
    names = [branch] if branch else _USUAL_NAMES
    local = refs(repo, (f"refs/heads/{name}" for name in names))
    return next((Target("", name, (tip,)) for name in names if (tip := local.get(f"refs/heads/{name}"))), Target())


def refs(repo: Repo, patterns: Iterable[str]) -> dict[str, str]:
    """Return the commit of each ref that matches a pattern. A symbolic ref is listed as the one that it names."""
    form = "--format=%(if)%(symref)%(then)%(symref)%(else)%(refname)%(end) %(objectname)"
    return dict(line.split(" ") for line in repo.ask("for-each-ref", form, *patterns).split("\n") if line)


def _on_remote(repo: Repo, remote: str, branch: str) -> Target:
    theirs, ours = f"refs/remotes/{remote}/", f"{_OUR_REFS}/{remote}/"
    names = [branch] if branch else ["HEAD", *_USUAL_NAMES]
    listing = repo.ask(
        "for-each-ref", "--format=%(refname) %(objectname) %(symref)", ours, *(theirs + n for n in names)
    )
    rows = [line.split(" ") for line in listing.split("\n") if line]
    tips = {ref: commit for ref, commit, _ in rows}
    for ref, commit, default in rows:
        if ref == f"{theirs}HEAD" and default.startswith(theirs):
            names, tips[default] = [default.removeprefix(theirs)], commit
    for name in names:
        if found := [tips[ref] for ref in (ours + name, theirs + name) if ref in tips and name != "HEAD"]:
            return Target(remote, name, tuple(dict.fromkeys(found)))
    return Target(remote, branch)
