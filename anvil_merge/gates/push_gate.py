"""What may not be pushed: a secret in any outgoing commit."""

import os
import shlex
from functools import cache, partial
from itertools import chain
from typing import NamedTuple

from anvil_merge.gates import document_secrets
from anvil_merge.gates.commits_on_remote import Destination
from anvil_merge.git import history
from anvil_merge.git.history import FileChange
from anvil_merge.git.repo import Repo
from anvil_merge.secrets import scanner
from anvil_merge.secrets.policy import Policy
from anvil_merge.secrets.scanner import Finding
from anvil_merge.storage.layout import Folder
from anvil_merge.storage.secret_policy import BASELINE, policy_of


class Update(NamedTuple):
    """A line of pre-push's input."""

    ref: str
    sent: str
    remote_ref: str
    replaced: str  # all zeros for a new ref


def updates_in(text: str) -> list[Update]:
    lines = (words for line in text.splitlines() if len(words := line.split()) >= 4)
    return [Update(words[0], *words[-3:]) for words in lines if words[-3].strip("0")]


def check_push(repo: Repo, destination: Destination, updates: list[Update]) -> dict[Update, list[Finding]]:
    """Scan what is sent, less what the remote has. Tell the refs apart only if there is a finding."""
    if not updates:
        return {}
    tips = [update.sent for update in updates]
    has = {update.replaced for update in updates if update.replaced.strip("0")}
    tracked = set().union(*destination.tracked.values())
    has_new_ref = len(has) < len(updates)
    if has_new_ref or history.commits_in(repo, tips, has | tracked) != history.commits_in(repo, tips, has):
        now = {update.remote_ref.removeprefix("refs/heads/"): update.replaced for update in updates}
        has |= destination.probably_has() - destination.out_of_date(now)  # a deleted branch may have held a secret
    has = has or set(destination.advertised)  # asking is quicker than scanning all of history
    if not _check(repo, history.commits_in(repo, tips, has), tips):
        return {}
    has |= destination.advertised  # a refusal is worth a question, as the remote may have more than we knew
    found = {update: _check(repo, history.commits_in(repo, [update.sent], has), [update.sent]) for update in updates}
    return {update: own for update, own in found.items() if own}


def check_commits(repo: Repo, revisions: list[str], tips: list[str]) -> list[Finding]:
    """Scan what each of some commits adds, whether or not a later one removes it.

    The team's rules, and what it allows, are those of the worktree and of the tips together.
    """
    return _check(repo, history.commits_in(repo, revisions), tips)


def _check(repo: Repo, commits: bytes, tips: list[str]) -> list[Finding]:
    return _scan(repo, history.in_commits(repo, commits), tips)


def _scan(repo: Repo, changes: list[FileChange], tips: list[str]) -> list[Finding]:
    added, known = history.lines_added_by(repo, changes)
    by_path: dict[str, list[tuple[bytes, str]]] = {}
    for line, change in added.items():
        if not (held := scanner.cargo_line(line)) or held not in known:
            by_path.setdefault(change.path, []).append((line, f"{change.commit[:12]}:{change.path}"))
    policy = cache(partial(_policy, repo, tips))
    found = []
    for path, lines in by_path.items():
        elsewhere = (line for line, change in added.items() if change.path != path)
        found += scanner.in_lines(lines, policy(Folder.of(repo.top, path).path), chain(known, elsewhere))
    document_secrets.learn(repo, added)
    for folder, change in document_secrets.owned(repo, changes, tips):
        found += document_secrets.scan(repo, change, policy(folder.dot_anvil.path), lambda: chain(added, known))
    return found


def _policy(repo: Repo, tips: list[str], path: str) -> Policy:
    folder = Folder(path)
    policy = policy_of(folder)
    for tip in tips:
        paths = (folder.config, folder.allowed, os.path.join(repo.top, BASELINE))
        config, allowed, baseline = (repo.blob(f"{tip}:{repo.relative(path)}") or b"" for path in paths)
        policy = policy.including(config, allowed, baseline, f"{tip[:12]}:{repo.relative(folder.config)}")
    return policy


def way_out(repo: Repo, update: Update, found: list[Finding]) -> str:
    """Say how to clean one ref, without undoing any commit that a remote holds."""
    leaky = {finding.where.partition(":")[0] for finding in found}
    if any(not repo.ask("rev-list", "-1", commit, "--not", "--remotes") for commit in leaky):
        return "Another remote already has this history. Once the secret is rotated, allow its fingerprint."
    base = repo.commit(repo.ask("merge-base", "--octopus", *leaky) + "~")
    if len(leaky) > 1 or repo.ask("rev-list", "-1", "--merges", f"{base}..{update.sent}" if base else update.sent):
        published = repo.ask("for-each-ref", "--format=%(objectname)", "refs/remotes").split()
        base = repo.ask("merge-base", update.sent, *published)
    steps = [f"git reset --soft {base[:12]}" if base else "git update-ref -d HEAD"]
    steps += ["anvil-merge scrub", "git add -u", "git commit"]
    branch = update.ref.removeprefix("refs/heads/")
    if branch not in (update.ref, repo.ask("branch", "--show-current")):
        steps.insert(0, f"git switch {shlex.quote(branch)}")
    advice = f"Clean the unpushed commits of {branch} with `{' && '.join(steps)}`."
    if not all(finding.event_id for finding in found):
        advice += " First take each secret that is not in an event out of its file."
    if update.ref.startswith("refs/tags/"):
        advice += " Do so on the tag's branch, then make the tag again."
    return advice
