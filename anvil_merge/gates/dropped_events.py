"""Events that a commit or a merge leaves out of the log, and that nobody meant to."""

import os
from itertools import combinations

from anvil_merge.git import history
from anvil_merge.git.repo import LOGS, Repo
from anvil_merge.log.event import Event
from anvil_merge.log.log import Log


def by_next_commit(repo: Repo, folders: set[str], parents: list[str], before: Log, after: Log) -> list[Event]:
    gone = _missing(before, after)
    if gone:
        gone = _less_removed_by_a_side(repo, folders, [*parents, *history.squashing(repo)], gone)
    # A revert drops its commit's events. Picking a revert, alone or in a rebase, drops them again.
    undoings = [("REVERT_HEAD", "REVERT_HEAD^"), *((f"{pick}^", pick) for pick in ("CHERRY_PICK_HEAD", "REBASE_HEAD"))]
    for older, newer in undoings:
        meant = history.only_in(repo, older, newer, folders) if gone else set()
        gone = [event for event in gone if event.id not in meant]
    return gone


def by_last_merge(repo: Repo) -> list[Event]:
    """Return what the merge that was just made left out, as `git merge -s ours` does with the other side's events."""
    parents = repo.ask("rev-parse", "HEAD^@").split()
    if len(parents) < 2 or parents[0] != repo.commit("ORIG_HEAD"):
        return []
    # Only a log that stayed as it was, though another side changed it, can have passed by the driver.
    theirs = {path for other in parents[1:] for path in _changed_logs(repo, f"{parents[0]}...{other}")}
    folders = {os.path.dirname(path) for path in theirs - _changed_logs(repo, f"{parents[0]}..HEAD")}
    gone = _missing(history.logs_in(repo, parents, folders), history.logs_in(repo, ["HEAD"], folders))
    return _less_removed_by_a_side(repo, folders, parents, gone) if gone else []


def _changed_logs(repo: Repo, revisions: str) -> set[str]:
    """Return the logs that some revisions change.

    Branches with no common history have no base, and git then names nothing.
    """
    names = repo.ask("diff", "--no-relative", "--no-renames", "--name-only", "-z", revisions, "--", LOGS)
    return set(names.split("\0")[:-1])


def _missing(before: Log, after: Log) -> list[Event]:
    return list({event.id: event for event in before.recoverable if not after.accounts_for(event)}.values())


def _less_removed_by_a_side(repo: Repo, folders: set[str], sides: list[str], gone: list[Event]) -> list[Event]:
    """Leave out of the missing events those that a side removed.

    A merge rightly drops an event that two sides shared, and that one of them then removed.
    """
    if len(sides) < 2:
        return gone
    held = {side: history.logs_in(repo, [side], folders) for side in sides}
    for one, other in combinations(sides, 2):
        base = history.logs_in(repo, repo.ask("merge-base", "--all", one, other).split(), folders)
        kept_by_both = [held[one].accounts_for, held[other].accounts_for]
        gone = [event for event in gone if not base.accounts_for(event) or all(has(event) for has in kept_by_both)]
    return gone
