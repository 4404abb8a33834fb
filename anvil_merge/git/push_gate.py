"""What may not be pushed: a secret in any outgoing commit."""

import os
import shlex
from typing import NamedTuple

from anvil_merge.git import versions
from anvil_merge.git.repo import Repo
from anvil_merge.secrets import findings
from anvil_merge.secrets.findings import Finding
from anvil_merge.store import originals
from anvil_merge.store.layout import Folder


class Update(NamedTuple):
    """A line of pre-push's input."""

    ref: str
    sent: str
    replaced: str  # all zeros for a new ref


def updates_in(text: str) -> list[Update]:
    lines = (words for line in text.splitlines() if len(words := line.split()) >= 4)
    return [Update(words[0], words[-3], words[-1]) for words in lines if words[-3].strip("0")]


def check_push(repo: Repo, remote: str, updates: list[Update]) -> dict[Update, list[Finding]]:
    """Scan what is sent, less what the remote is known to have. Tell the refs apart only if there is a finding."""
    known = ["--not", *(update.replaced for update in updates if update.replaced.strip("0")), f"--remotes={remote}"]

    def scan(chosen: list[Update]) -> list[Finding]:
        tips = [update.sent for update in chosen]
        return check_commits(repo, ["--ignore-missing", *tips, *known], tips)

    if not updates or not (found := scan(updates)):
        return {}
    return {updates[0]: found} if len(updates) == 1 else {u: own for u in updates if (own := scan([u]))}


def check_commits(repo: Repo, revisions: list[str], tips: list[str]) -> list[Finding]:
    """Scan what each of some commits adds, whether or not a later one removes it.

    A finding passes if the worktree or one of the tips allows it.
    """
    added, known = versions.added_lines(repo, revisions)
    new = [
        (line, f"{change.commit[:12]}:{change.path}")
        for line, change in added.items()
        if not (held := findings.cargo_line(line)) or held not in known
    ]
    found = findings.in_lines(new, (), known)
    allowed: set[str] = set()
    for path in {finding.where.partition(":")[2] for finding in found}:
        folder = Folder.of(repo.top, path)
        allowed |= originals.allowed(folder)
        for tip in tips:
            allowed |= findings.allowed_in(
                os.fsencode(repo.ask("cat-file", "blob", f"{tip}:{repo.relative(folder.allowed)}"))
            )
    return [finding for finding in found if finding.fingerprint not in allowed]


def way_out(repo: Repo, update: Update, found: list[Finding]) -> str:
    """Say how to clean one ref, without undoing any commit that a remote holds."""
    leaky = {finding.where.partition(":")[0] for finding in found}
    if any(not repo.ask("rev-list", "-1", commit, "--not", "--remotes") for commit in leaky):
        return "Another remote already has this history. Once the secret is rotated, allow its fingerprint."
    base = repo.commit(repo.ask("merge-base", "--octopus", *leaky) + "~")
    if len(leaky) > 1 or repo.ask("rev-list", "-1", "--merges", update.sent, *[f"^{base}"] * bool(base)):
        published = repo.ask("for-each-ref", "--format=%(objectname)", "refs/remotes").split()
        base = repo.ask("merge-base", update.sent, *published)
    steps = [f"git reset --soft {base[:12]}" if base else "git update-ref -d HEAD"]
    steps += ["anvil-merge scrub", "git add -u", "git commit"]
    branch = update.ref.removeprefix("refs/heads/")
    if branch not in (update.ref, repo.ask("branch", "--show-current")):
        steps.insert(0, f"git switch {shlex.quote(branch)}")
    note = " Do so on the tag's branch, then make the tag again." * update.ref.startswith("refs/tags/")
    return f"Clean the unpushed commits of {branch} with `{' && '.join(steps)}`.{note}"
