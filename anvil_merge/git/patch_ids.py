"""Recognising a change in a branch's history, though it was merged, squashed or rebased.

A patch id is a hash of a diff without its line numbers. Ours have no context lines either, so they survive changes
nearby. They leave out `.anvil`, whose log the merge driver rewrites.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from anvil_merge.errors import Refusal
from anvil_merge.git.repo import OFFLINE, Repo

CODE = (":(top)", ":(top,exclude,glob)**/.anvil/**")  # a pathspec

_DIFF = ("-c", "core.quotePath=true", "diff-tree", "--stdin", "-r", "-p", "-U0", "--no-renames", "--full-index")
_DIFFS_AT_ONCE = 1000
_BATCHES_AT_ONCE = 2
_MOST_PARTS = 100
_TRAILER = re.compile(r"(?m)^[ \t]*([\w-]+):[ \t]*(\S+)[ \t\r]*$")


class Change(NamedTuple):
    """The commits that a branch adds to another, in a form that outlives them."""

    commit: str = ""
    start: str = ""  # where the two branches fork
    patch_id: str = ""  # of the whole change
    parts: tuple[str, ...] = ()  # the patch id of each commit, if there are several


class Query(NamedTuple):
    """What shows that a change is in a history. Any one of the first four is enough."""

    commit: str
    patch_id: str
    parts: Sequence[str]  # all of these
    trailer: str  # a line of a commit message, such as `fixes: 12`, with its key in lower case
    lookalikes: frozenset[str]  # the commits and patch ids of other work with that line
    since: str  # this commit and its ancestors came before the change
    since_time: float  # and so did commits older than this, for a clone that lacks that commit


class Answer(NamedTuple):
    found_in: str = ""  # a commit of the history that has the whole change
    parts: Sequence[str] = ()  # those that were not found
    since: str = ""  # where a later search may start
    is_sure: bool = True  # False if the clone lacks commits or files that would tell


def describe(repo: Repo, commit: str, target: str) -> Change:
    """Describe what a commit adds to a target. If the two share no history here, only the commit is known."""
    start = repo.ask("merge-base", commit, target) if target else ""
    if start in ("", commit):
        return Change(commit, start)
    own = repo.ask("rev-list", "--no-merges", commit, f"^{target}").split()
    parts = tuple(patch_ids(repo, own).values()) if 1 < len(own) <= _MOST_PARTS else ()
    return Change(commit, start, patch_ids(repo, [f"{commit} {start}"]).get(commit, ""), parts)


def patch_ids(repo: Repo, commits: Sequence[str], may_fetch: bool = True) -> dict[str, str]:
    """Return the patch id of each commit that changes code. `COMMIT BASE` compares a commit with another parent."""
    env = {**({} if may_fetch else OFFLINE), "GIT_FLUSH": "0"}  # or git would write to the pipe after each commit

    def listing(batch: Sequence[str]) -> list[str]:
        diffs = repo.run(*_DIFF, "--", *CODE, stdin=_lines(batch), env=env)
        return repo.run("patch-id", "--stable", stdin=diffs, env=env).decode().splitlines()

    batches = [commits[at : at + _DIFFS_AT_ONCE] for at in range(0, len(commits), _DIFFS_AT_ONCE)]
    listings: Iterable[list[str]] = map(listing, batches)
    if len(batches) > 1:
        from concurrent.futures import ThreadPoolExecutor  # slow to import, and seldom needed

        with ThreadPoolExecutor(_BATCHES_AT_ONCE) as pool:
            listings = list(pool.map(listing, batches))
    return {commit: patch_id for lines in listings for patch_id, commit in map(str.split, lines)}


def resolve(repo: Repo, names: Collection[str]) -> dict[str, str]:
    """Return the full id of each commit that this clone has, of some whose ids may be abbreviated."""
    if not names:
        return {}
    asked = _lines(f"{name}^{{commit}}" for name in names)
    answers = repo.run("cat-file", "--batch-check=%(objectname)", stdin=asked, check=False, env=OFFLINE).decode()
    return {name: answer for name, answer in zip(names, answers.split("\n"), strict=False) if answer.isalnum()}


def search(repo: Repo, tip: str, queries: Mapping[str, Query], may_fetch: bool = False) -> dict[str, Answer]:
    """Look for changes in a commit's history. One reading of it, from the oldest start, answers most of them."""
    answers: dict[str, Answer] = {}
    waiting = dict(queries)
    starts = _lines({query.since for query in queries.values() if query.since})
    newest_first = repo.run("rev-list", "--no-walk", "--ignore-missing", "--stdin", stdin=starts, env=OFFLINE)
    for start in reversed(newest_first.decode().split()):
        if any(query.since == start for query in waiting.values()):
            history = _History(repo, tip, f"^{start}", may_fetch)
            for key in [key for key, query in waiting.items() if query.since == start or query.since in history.rank]:
                answers[key] = history.answer(waiting.pop(key))
    if waiting:  # their starts are newer than the tip, beyond a shallow clone's end, or rewritten
        oldest = 0 if repo.is_shallow else min(query.since_time for query in waiting.values())
        history = _History(repo, tip, f"--max-age={max(int(oldest), 0)}", may_fetch)
        answers |= {key: history.answer(query, by_time=True) for key, query in waiting.items()}
    return answers


class _History:
    """The commits from a tip back to a limit, with children before their parents."""

    def __init__(self, repo: Repo, tip: str, limit: str, may_fetch: bool) -> None:
        self.repo, self.tip, self.may_fetch = repo, tip, may_fetch
        self.parents: dict[str, list[str]] = {}
        self.times: dict[str, int] = {}
        self.by_trailer: dict[str, list[str]] = defaultdict(list)
        listing = repo.run("rev-list", "--topo-order", "--format=%ct %P%n%B%x00", tip, limit, "--", env=OFFLINE)
        for entry in listing.decode(errors="replace").split("\0\n")[:-1]:
            heading, facts, message = entry.split("\n", 2)
            commit, (time, *parents) = heading.removeprefix("commit "), facts.split()
            self.parents[commit], self.times[commit] = parents, int(time)
            for key, value in _TRAILER.findall(message):
                self.by_trailer[f"{key.lower()}: {value}"].append(commit)
        self.rank = {commit: rank for rank, commit in enumerate(self.parents)}
        self.reached = {tip, *self.parents, *(parent for parents in self.parents.values() for parent in parents)}
        self.is_cut_short = repo.is_shallow and not all(self.parents.values())

    def answer(self, query: Query, by_time: bool = False) -> Answer:
        def since_start(commits: Iterable[str]) -> list[str]:
            if by_time:
                return [commit for commit in commits if self.times[commit] >= int(query.since_time)]
            return [commit for commit in commits if not self._leads_to(commit, query.since)]

        if query.commit in self.reached:
            return Answer(query.commit)
        named = since_start(self.by_trailer.get(query.trailer, ()))
        if named and not query.lookalikes:
            return Answer(named[0])
        if not (named or query.patch_id or query.parts):
            return self._not_found(query, ())
        if self.patch_ids is None:
            return Answer(is_sure=False)
        if squashed := since_start(self.by_patch_id.get(query.patch_id, ())):
            return Answer(squashed[-1])
        rebased = {commit for part in query.parts for commit in since_start(self.by_patch_id.get(part, ()))}
        missing = Counter(query.parts) - Counter(self.patch_ids[commit] for commit in rebased)
        if rebased and not missing:
            return Answer(min(rebased, key=self.rank.__getitem__))
        for commit in named:
            if query.lookalikes.isdisjoint([commit, self.patch_ids.get(commit, ""), *self.parents[commit][1:]]):
                return Answer(commit)
        return self._not_found(query, list(missing.elements()))

    @cached_property
    def patch_ids(self) -> dict[str, str] | None:
        """Each commit's patch id, or None if a partial clone lacks the files."""
        try:
            return patch_ids(self.repo, list(self.parents), self.may_fetch)
        except Refusal:
            return None

    @cached_property
    def by_patch_id(self) -> dict[str, list[str]]:
        commits = defaultdict(list)
        for commit, patch_id in (self.patch_ids or {}).items():
            commits[patch_id].append(commit)
        return commits

    def _not_found(self, query: Query, missing: Sequence[str]) -> Answer:
        if query.since in self.reached:
            return Answer("", missing, self.tip, query.since in self.rank or not self.is_cut_short)
        return Answer("", query.parts, query.since, not self.is_cut_short)

    def _leads_to(self, commit: str, descendant: str) -> bool:
        """Tell whether a commit is another, or an ancestor of it."""
        if descendant not in self.rank or self.rank[commit] < self.rank[descendant]:
            return False
        seen, stack = set(), [descendant]
        while stack and commit not in seen:
            if (one := stack.pop()) not in seen and one in self.rank and self.rank[one] <= self.rank[commit]:
                seen.add(one)
                stack += self.parents[one]
        return commit in seen


def _lines(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()
