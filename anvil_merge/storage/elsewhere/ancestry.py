"""Which branches are still unmerged, and which events a merge of them all would drop.

Say `w1` claims a task, pushes, and then reverts the claim. `origin/w1` still holds it. A merge would drop it, as it is
in the commit that the two have in common and one of them has since removed it. The same is done here for all branches
at once: an event is gone if a commit where history forks has it, and a tip that descends from that commit does not.
"""

import hashlib
import os
from collections import Counter
from typing import NamedTuple

from anvil_merge.git.repo import OFFLINE
from anvil_merge.log.paths import LOG
from anvil_merge.storage.elsewhere.commit_logs import Commits
from anvil_merge.storage.elsewhere.line_cache import CachedLog, LineSet


class Ancestry(NamedTuple):
    unmerged: set[str]  # the tips that HEAD does not contain
    once_here: LineSet  # in an ancestor of HEAD, so what this worktree lacks of it was removed on purpose
    removed_elsewhere: LineSet


def of(commits: Commits, head: str, tips: set[str], worktree_heads: set[str]) -> Ancestry:
    """Work it out, unless no ref has moved since this worktree last asked."""
    cache = commits.cache
    name = hashlib.sha256(os.fsencode(commits.repo.top)).hexdigest()
    stamp = hashlib.sha256(" ".join([head, *sorted(tips), "", *sorted(worktree_heads)]).encode()).hexdigest()
    once_here, removed = cache.version(f"once here {name}", stamp), cache.version(f"removed {name}", stamp)
    if once_here and removed:
        return Ancestry(set((cache.answer(f"unmerged {name}") or "").split()), once_here.lines, removed.lines)
    found = _walk(commits, head, commits.with_log(tips | worktree_heads), worktree_heads)
    cache.keep(f"once here {name}", CachedLog(found.once_here), stamp)
    cache.keep(f"removed {name}", CachedLog(found.removed_elsewhere), stamp)
    cache.keep_answer(f"unmerged {name}", " ".join(found.unmerged))
    return found


def _walk(commits: Commits, head: str, tips: set[str], worktree_heads: set[str]) -> Ancestry:
    parents_of, oldest = _unmerged_history(commits, head, tips)
    children = Counter(parent for parents in parents_of.values() for parent in parents)
    unmerged = tips & parents_of.keys()
    forks = {commit for commit in parents_of if children[commit] > 1}
    # A worktree that is merely behind has nothing unmerged, but its file still holds what was reverted since.
    ancestors = (children.keys() | (worktree_heads & tips)) - parents_of.keys()
    if unmerged and head:
        ancestors |= _before_reverts(commits, head, oldest)
    lines = {commit: version.lines for commit, version in commits.versions(unmerged | forks | ancestors).items()}

    once_here = removed = 0
    for commit in ancestors:
        once_here |= lines[commit]
    ever_held = {commit: lines[commit] for commit in ancestors}
    for commit, parents in parents_of.items():
        ever_held[commit] = lines.get(commit, 0)
        for parent in parents:
            ever_held[commit] |= ever_held[parent]
        # A tip whose log cannot be read has no lines, but it has not removed them.
        if not children[commit] and lines[commit]:
            removed |= ever_held[commit] & ~lines[commit]
    return Ancestry(unmerged, once_here, removed)


def _unmerged_history(commits: Commits, head: str, tips: set[str]) -> tuple[dict[str, list[str]], int]:
    """Return the parents of each commit that HEAD lacks, parents first, and the time of the oldest."""
    revisions = [*tips, f"^{head}"] if head else tips
    options = "--timestamp", "--parents", "--topo-order", "--reverse", "--ignore-missing", "--stdin"
    listing = commits.repo.run("rev-list", *options, stdin="\n".join([*revisions, ""]).encode(), env=OFFLINE)
    rows = [line.split() for line in listing.decode().splitlines()]
    return {commit: parents for _, commit, *parents in rows}, min((int(row[0]) for row in rows), default=0)


def _before_reverts(commits: Commits, head: str, since: int) -> set[str]:
    """Return the commits that came just before reverts.

    A squash merge shares no commit with its branch. So only the revert itself shows that its events were here.
    """
    options = "--parents", f"--max-age={since}", "--grep=^This reverts commit ", head
    log = f":(top,literal){commits.path}/{LOG}"
    listing = commits.repo.run("rev-list", *options, "--", log, env=OFFLINE, check=False)
    return {parent for line in listing.decode().splitlines() for parent in line.split()[1:]}
