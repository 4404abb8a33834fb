"""The commits behind a project's events, whether they travel on branches or on the state branch."""

import os
from collections.abc import Collection

from anvil_merge import system
from anvil_merge.git import signatures
from anvil_merge.git.provenance import History, HistoryMissing
from anvil_merge.git.repo import LOGS, GitRefuses, Repo
from anvil_merge.log.event import Event
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.storage import logfile
from anvil_merge.storage.layout import Folder
from anvil_merge.sync import ledger

_SEGMENTS = ":(top,glob)events-*.jsonl"


def of_lines(repo: Repo, folder: Folder, lines: Collection[bytes]) -> dict[bytes, list[str]]:
    """Return the commits that brought each line. A line that is in no commit is left out."""
    heads = [commit for commit in map(repo.commit, ("HEAD", "MERGE_HEAD")) if commit]
    found = History(repo, heads, LOGS, os.path.join(folder.data, "provenance.db")).origins(lines)
    if folder.shared and (tip := ledger.load(folder).tip):
        branch = History(repo, [tip], _SEGMENTS, os.path.join(folder.data, "provenance-shared.db"))
        for line, commits in branch.origins(lines).items():
            # `share` copies the tracked log into the branch's first commit. That does not make it the sharer's.
            copies = [commit for commit in commits if line in found and not branch.parents[commit]]
            found.setdefault(line, []).extend(commit for commit in commits if commit not in copies)
    return found


def every_event(folder: Folder) -> list[Event]:
    """Return the events of the archives and of the log, pending ones too. Those in carriers are taken out."""
    texts = {path: system.contents(path) for path in folder.archives()} | {folder.log: logfile.contents(folder)}
    events = (event for path, text in texts.items() for event in Log.load(text, shown(path)).events)
    return list({event.id: event for event in events}.values())


def committers(folder: Folder, lines: Collection[bytes]) -> dict[bytes, list[str]] | None:
    """Return who committed each line, or None if this clone cannot tell."""
    try:
        repo = Repo.find(folder.root)
        if repo is None:
            return {}
        commits_of = of_lines(repo, folder, lines)
    except (GitRefuses, HistoryMissing):
        return None
    made = signatures.authorship(repo, {commit for commits in commits_of.values() for commit in commits})
    return {line: [made[commit].committer for commit in commits] for line, commits in commits_of.items()}
