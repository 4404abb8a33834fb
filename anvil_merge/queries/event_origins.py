"""The commits behind a project's events, whether they travel on branches or on the state branch."""

import os
from collections.abc import Collection

from anvil_merge import system
from anvil_merge.errors import Refusal
from anvil_merge.git import signatures
from anvil_merge.git.line_origins import HistoryMissing, LineOrigins
from anvil_merge.git.repo import LOGS, GitRefuses, Repo
from anvil_merge.log.event import Event
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.results import Commit, Provenance
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore

_SEGMENTS = ":(top,glob)events-*.jsonl"


def of_lines(repo: Repo, store: LogStore, lines: Collection[bytes]) -> dict[bytes, list[str]]:
    """Return the commits that brought each line. A line that is in no commit is left out."""
    heads = [commit for commit in map(repo.commit, ("HEAD", "MERGE_HEAD")) if commit]
    found = LineOrigins(repo, heads, LOGS, os.path.join(store.folder.data, "provenance.db")).origins(lines)
    if isinstance(store, SharedStore) and (tip := store.head):
        branch = LineOrigins(repo, [tip], _SEGMENTS, os.path.join(store.folder.data, "provenance-shared.db"))
        for line, commits in branch.origins(lines).items():
            # `share` copies the tracked log into the branch's first commit. That does not make it the sharer's.
            copies = [commit for commit in commits if line in found and not branch.parents[commit]]
            found.setdefault(line, []).extend(commit for commit in commits if commit not in copies)
    return found


def every_event(store: LogStore) -> list[Event]:
    """Return the events of the archives and of the log, pending ones too. Those in carriers are taken out."""
    texts = {path: system.contents(path) for path in store.folder.archives()} | {store.folder.log: store.read().data}
    events = (event for path, text in texts.items() for event in Log.load(text, shown(path)).events)
    return list({event.id: event for event in events}.values())


def committers(store: LogStore, lines: Collection[bytes]) -> dict[bytes, list[str]] | None:
    """Return who committed each line, or None if this clone cannot tell."""
    try:
        repo = Repo.find(store.folder.root)
        if repo is None:
            return {}
        commits_of = of_lines(repo, store, lines)
    except (GitRefuses, HistoryMissing):
        return None
    made = signatures.authorship(repo, {commit for commits in commits_of.values() for commit in commits})
    return {line: [made[commit].committer for commit in commits] for line, commits in commits_of.items()}


def provenance(store: LogStore, line: bytes) -> Provenance:
    """Name the commit that brought a line, or say what keeps git from doing so."""

    try:
        repo = Repo.find(store.folder.root)
        if repo is None:
            return Provenance(commit=None, no_commit="the project is not in git.")
        commits = of_lines(repo, store, [line]).get(line)
        if not commits:
            return Provenance(commit=None, no_commit=f"it is not {store.recorded_as} yet.")
        checked = signatures.signatures(repo, commits)
        chosen = next((commit for commit in commits if checked[commit].verdict == signatures.Verdict.GOOD), commits[0])
        made = signatures.authorship(repo, [chosen])[chosen]
    except Refusal as refusal:
        return Provenance(commit=None, no_commit=str(refusal))
    commit = Commit(
        id=chosen,
        author=made.author,
        committer=made.committer,
        committed_at=made.committed_at,
        signature=checked[chosen].verdict.value,
        signer=checked[chosen].signer,
    )
    return Provenance(commit=commit, no_commit="")
