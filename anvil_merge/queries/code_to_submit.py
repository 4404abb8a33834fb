"""The branch, commit and change that a claim or a submission records, as git has them now."""

import os
import re
import shlex
from collections.abc import Collection, Sequence
from datetime import datetime

from anvil_merge.errors import Refusal
from anvil_merge.git import patch_ids
from anvil_merge.git.patch_ids import Change
from anvil_merge.git.repo import Repo
from anvil_merge.git.target import Target
from anvil_merge.queries.landing import Landing, target_of
from anvil_merge.queries.submitted_code import SubmittedCode
from anvil_merge.storage.store import LogStore

_MOST_FILES = 20


def current_branch(repo: Repo) -> str:
    return repo.ask("symbolic-ref", "--quiet", "HEAD").removeprefix("refs/heads/")


def work_branch(store: LogStore) -> str:
    """Return this worktree's branch, unless that is the target."""
    branch = current_branch(Repo(store.folder.worktree.top)) if store.folder.worktree else ""
    return branch if branch and branch.isprintable() and branch != target_of(store).branch else ""


def to_submit(
    landing: Landing, branch: str, commit: str, pr: str, files: Sequence[str]
) -> tuple[SubmittedCode, list[str]]:
    """Describe the work on a branch, by default this worktree's. Also return what its author should be told."""
    if pr and not re.fullmatch(r"https?://\S+", pr):
        raise Refusal("the pull request must be given as its URL, which starts with https://.")
    if not landing.store.folder.worktree:
        if branch or commit:
            raise Refusal("this project is not in a git repository, so a submission can name no branch or commit.")
        return SubmittedCode(pr=pr), []
    repo, goal = landing.repo, landing.target
    current = current_branch(repo)
    if branch and not repo.commit(f"refs/heads/{branch}"):
        branch = branch.removeprefix(f"{goal.remote}/")
    is_here = not commit and branch in ("", current)
    tip = repo.commit("HEAD") if is_here else _named_commit(repo, goal, branch, commit)
    if not tip:
        return SubmittedCode(current, pr), []
    if not branch and (is_here or tip == repo.commit("HEAD")):
        branch = current
    change = patch_ids.describe(repo, tip, landing.tip)
    uncommitted = _uncommitted(repo, landing.store.folder.prefix, files, bool(change.patch_id)) if is_here else ()
    if not (commit or uncommitted or branch == goal.branch) and _adds_nothing(landing, change):
        nothing = f"{branch or 'this worktree'} has no commit that {goal} lacks"
        if not is_here:
            raise Refusal(f"{nothing}. Wait for the work and fetch it. If it is merged already, give --commit.")
        return SubmittedCode(branch, pr), [f"{nothing}, so no task will wait for its code."]
    code = SubmittedCode(branch, pr, change, uncommitted)
    return code, _warnings(repo, goal, code)


def completed(landing: Landing, code: SubmittedCode) -> SubmittedCode | None:
    """Describe the change of a submission that names only a branch or commit. Return None if there is none to add."""
    repo, commit = landing.repo, code.change.commit
    if code.change.start or not (commit or code.branch):
        return None
    tip = repo.commit(commit) if commit else branch_tip(repo, landing.target, code.branch)
    change = patch_ids.describe(repo, tip, landing.tip) if tip else Change()
    if not change.start:
        return None
    if commit or not _adds_nothing(landing, change):
        return code._replace(change=change)
    checkouts = [other for other in repo.worktrees() if current_branch(other) == code.branch]
    uncommitted = _uncommitted(checkouts[0], "", (), has_commits=False) if checkouts else ()
    return code._replace(change=change, uncommitted=uncommitted) if uncommitted else None


def branch_tip(repo: Repo, goal: Target, branch: str) -> str:
    """Return the tip of a local branch, or of the remote's if that is ahead or the only one."""
    names = f"refs/heads/{branch}", f"refs/remotes/{goal.remote}/{branch}"
    ours, theirs = (repo.commit(name) if branch.isprintable() else "" for name in names)
    return theirs if theirs and (not ours or repo.is_ancestor(ours, theirs)) else ours


def branch_named_for(landing: Landing, task_id: str, but: Collection[str], until: datetime | None) -> str:
    """Return the latest branch with a task's id in its name and with unmerged work, or "".

    Those in `but` are passed over, and so is any with a commit after the time `until`.
    """
    prefixes = ("refs/heads/", f"refs/remotes/{landing.target.remote}/")
    named = re.compile(rf"(?i)\b{re.escape(task_id)}\b")
    options = ["--sort=-committerdate", "--format=%(committerdate:unix) %(refname)"]
    unmerged = [f"--no-merged={landing.tip}"] if landing.tip else []
    for line in landing.repo.ask("for-each-ref", *options, *unmerged, *prefixes).splitlines():
        committed, _, ref = line.partition(" ")
        name = ref.removeprefix(prefixes[0]).removeprefix(prefixes[1])
        if named.search(name) and name not in but and not (until and int(committed or 0) > until.timestamp()):
            return name
    return ""


def _named_commit(repo: Repo, goal: Target, branch: str, commit: str) -> str:
    if found := repo.commit(commit) if commit else branch_tip(repo, goal, branch):
        return found
    fetch = shlex.join(["git", "fetch", *filter(None, [goal.remote])])
    raise Refusal(f"this clone has no {f'commit {commit}' if commit else f'branch {branch}'}. Run `{fetch}` first.")


def _adds_nothing(landing: Landing, change: Change) -> bool:
    """Tell whether a commit is just one of the target's own, and not the tip of a branch that was merged into it."""
    if change.commit != change.start:
        return False
    first_parents = landing.repo.ask("rev-list", "--first-parent", "--parents", landing.tip, f"^{change.commit}")
    return not first_parents or first_parents.split("\n")[-1].split()[1:2] == [change.commit]


def _uncommitted(repo: Repo, prefix: str, files: Sequence[str], has_commits: bool) -> tuple[str, ...]:
    """List the changed files that seem to be part of the work. An untracked one may be only a test's output."""
    status = ("--no-optional-locks", "status", "--porcelain", "-z", "--no-renames", "--untracked-files=all")
    entries = repo.names(*status, "--", *patch_ids.CODE)
    named = {os.path.normpath(path) for name in files for path in (name, os.path.join(prefix, name))}
    take_all = not (has_commits or files)
    changed = (entry[3:] for entry in entries if take_all or entry[:2] != "??" or entry[3:] in named)
    return tuple(filter(str.isprintable, changed))[:_MOST_FILES]


def _warnings(repo: Repo, goal: Target, code: SubmittedCode) -> list[str]:
    if code.uncommitted:
        files = ", ".join(code.uncommitted[:3]) + (", ..." if code.uncommitted[3:] else "")
        return [f"some of the work is not committed ({files}). Commit it with a `Task: ID` line, and push it."]
    if not goal.remote or code.change.commit == code.change.start:
        return []
    if repo.ask("rev-list", "-1", code.change.commit, "--not", "--remotes"):
        push = shlex.join(["git", "push", goal.remote, code.branch or f"{code.change.commit[:12]}:refs/heads/NAME"])
        return [f"commit {code.change.commit[:12]} is on no remote yet, so a reviewer cannot see it. Run `{push}`."]
    return []
