"""Whether a task's code has landed on the target branch. git alone tells, and the clone remembers what it found.

Landing decides what is offered, and never which events count.
"""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

from anvil_merge.errors import Refusal
from anvil_merge.git import patch_ids, target
from anvil_merge.git.patch_ids import Change, Query
from anvil_merge.git.repo import Repo
from anvil_merge.git.target import Target
from anvil_merge.queries import submitted_code
from anvil_merge.queries.submitted_code import Submission, SubmittedCode
from anvil_merge.results import TaskCode
from anvil_merge.state.fields import instant
from anvil_merge.state.model import Task
from anvil_merge.state.statuses import TaskStatus
from anvil_merge.storage import team_settings
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.projection import Projection
from anvil_merge.storage.shared_store import SharedStore
from anvil_merge.storage.store import LogStore

_SUBMITTED = (TaskStatus.NEEDS_REVIEW, TaskStatus.DONE)


class Landed(NamedTuple):
    """What is known of a task's code."""

    code: SubmittedCode = SubmittedCode()
    landed: bool | None = None  # None if there is no code to wait for
    found_in: str = ""  # a commit of the target that has it
    is_sure: bool = True  # False if this clone lacks the history that would tell

    def fields(self) -> TaskCode:
        """Return it as results give it. They do not call code unmerged on a guess."""
        landed = self.landed if self.is_sure else None
        return TaskCode(landed=landed, branch=self.code.branch, commit=self.code.change.commit, pr=self.code.pr)


_NO_CODE = Landed()


def target_of(store: LogStore) -> Target:
    """Find the branch that the project's config names, or else the remote's default branch."""
    if not store.folder.worktree:
        return Target()
    repo, home = Repo(store.folder.worktree.top), store.remote if isinstance(store, SharedStore) else ""
    named = team_settings.target_branch(store.folder)
    found = target.find(repo, named, home)
    if not found.branch and (learnt := store.database.get(Fact.DEFAULT_BRANCH)):
        return target.find(repo, learnt, home)
    return found


class Landing:
    """One moment's view of the target. It starts git only if a task that it is asked about names a commit."""

    def __init__(self, store: LogStore, view: Projection, may_fetch: bool = False) -> None:
        self.store, self.view, self.may_fetch = store, view, may_fetch
        self.repo = Repo(store.folder.worktree.top if store.folder.worktree else store.folder.root)
        self._known: dict[str, Landed] = {}

    @cached_property
    def target(self) -> Target:
        return target_of(self.store)

    def of(self, task: Task) -> Landed:
        self.load([task])
        return self._known.get(task.id, _NO_CODE)

    def load(self, tasks: Iterable[Task]) -> dict[str, Landed]:
        """Work out many tasks in one reading of the history. Return all that is known so far, by task."""
        wanted = {task.id: task for task in tasks if task.id not in self._known and task.status in _SUBMITTED}
        if not wanted:
            return self._known
        submissions = submitted_code.of_tasks(self.view, wanted)
        latest = [submissions[task.evidence_id] for task in wanted.values() if task.evidence_id in submissions]
        latest = [one for one in latest if not one.is_rejected]  # as when the task was then closed as done
        self._known |= dict.fromkeys(wanted, _NO_CODE) | {one.task_id: Landed(one.code) for one in latest}
        if in_git := [one for one in latest if one.code.change.commit and not one.is_marked_landed]:
            self._look_for(in_git, submissions.values())
        for one in latest:
            if one.is_marked_landed:
                self._known[one.task_id] = Landed(one.code, True, self.tip)
        return self._known

    def dependencies(self, tasks: Iterable[Task]) -> dict[str, Landed]:
        """Return what is known of the done tasks that some tasks depend on."""
        needed = (self.view.state.tasks[key] for task in tasks for key in task.dependencies)
        done = {task.id: task for task in needed if task and task.status == TaskStatus.DONE}
        known = self.load(done.values())
        return {key: known[key] for key in done}

    def why_not(self, found: Landed) -> str:
        """Say where the code is that has not landed. It completes "T001 is done, but ..."."""
        code = found.code
        name = " ".join(filter(None, (code.branch, code.change.commit[:12], code.pr)))
        if found.is_sure:
            return f"its code ({name}) is not merged into {self.target}"
        return f"{self.doubt()} whether its code ({name}) is merged"

    def doubt(self) -> str:
        """Say why this clone is not sure of some code."""
        if not self.tip:
            return f"this clone has not fetched {self.target}, so it cannot tell"
        lack = "is shallow" if self.repo.is_shallow else "lacks older files"
        return f"this clone {lack}, so it cannot tell from {self.target}"

    @cached_property
    def tip(self) -> str:
        """The newer of the target's tips, or "" if this clone has none."""
        tips = self.target.tips
        if len(tips) < 2:
            return "".join(tips)
        if self._memory.get("tips") == list(tips):
            return str(self._memory["tip"])
        return tips[1] if self.repo.is_ancestor(*tips) else tips[0]

    @cached_property
    def _memory(self) -> dict[str, Any]:
        """The last tip that was searched, and for each change the commit that has it, or how far the search got."""
        return self.store.database.get(Fact.LANDED) or {}

    def _look_for(self, wanted: list[Submission], submissions: Iterable[Submission]) -> None:
        if not self.tip:
            is_ours = isinstance(self.store, SharedStore) and self.target.remote == self.store.remote
            if self.target.branch or (is_ours and self.store.database.get(Fact.DEFAULT_BRANCH) is None):
                self._known |= {one.task_id: Landed(one.code, False, is_sure=False) for one in wanted}
            return
        memory = self._memory
        if memory.get("tips") != list(self.target.tips):
            if not memory or not self.repo.is_ancestor(memory["tip"], self.tip):  # it was rewritten
                memory |= {"found": {}, "sought": {}}
            memory |= {"tips": list(self.target.tips), "tip": self.tip, "is_new": True}
        if unknown := [one for one in wanted if _key(one) not in memory["found"]]:
            self._search(unknown, submissions)
        for one in wanted:
            if found_in := memory["found"].get(_key(one)):
                self._known[one.task_id] = Landed(one.code, True, found_in)
        if memory.pop("is_new", False):
            with suppress(OSError):  # a reader who may not write works it out each time
                self.store.database.set(Fact.LANDED, memory)

    def _search(self, wanted: list[Submission], submissions: Iterable[Submission]) -> None:
        """Look for each submission's change, and failing that for what its branch has become since."""
        by_task = defaultdict(list)
        for one in submissions:
            by_task[one.task_id].append(one)
        # anvil records a commit alone, and so does a clone that lacks the target. The commit gives the rest.
        bare = {one.code.change.commit for one in wanted if not one.code.change.start}
        commits = patch_ids.resolve(self.repo, bare)
        untold = bare - commits.keys() if self.view.state.dialect.anvil else set()
        queries = {}
        for one in wanted:
            code, change = one.code, one.code.change
            is_on_target = code.uncommitted and code.branch == self.target.branch and not change.patch_id
            if is_on_target or change.commit in untold:
                continue
            self._known[one.task_id] = Landed(code, False)
            key = _key(one) + commits.get(change.commit, "")  # so the search starts afresh once the commit is fetched
            if not self._is_current(key):
                if change.commit in commits:
                    with suppress(Refusal):
                        change = patch_ids.describe(self.repo, commits[change.commit], self.tip)
                queries[key] = one, _query(one, change, by_task[one.task_id])
        self._ask(queries)
        if missed := [one for one in wanted if self._known[one.task_id].landed is False and one.code.branch]:
            branches = target.refs(self.repo, ["refs/heads", f"refs/remotes/{self.target.remote}"])
            later = {f"{one.id} {tip}": (one, tip) for one in missed for tip in self._later_tips(one.code, branches)}
            self._ask({key: (at[0], self._following(*at)) for key, at in later.items() if not self._is_current(key)})

    def _ask(self, queries: Mapping[str, tuple[Submission, Query]]) -> None:
        """Search on from where the last search for each change ended, and remember what this one finds."""
        if not queries:
            return
        sought, resumed = self._memory["sought"], {key: query for key, (_, query) in queries.items()}
        for key in resumed.keys() & sought.keys():
            _, since, parts = sought.pop(key)
            resumed[key] = resumed[key]._replace(since=since, parts=parts)
        for key, answer in patch_ids.search(self.repo, self.tip, resumed, self.may_fetch).items():
            submission, _ = queries[key]
            if answer.found_in:
                self._memory["found"][_key(submission)] = answer.found_in
                self._known[submission.task_id] = Landed(submission.code, True, answer.found_in)
            elif answer.is_sure:
                sought[key] = [self.tip, answer.since, answer.parts]
            elif not self._known[submission.task_id].landed:
                self._known[submission.task_id] = Landed(submission.code, False, is_sure=False)
        self._memory["is_new"] = True

    def _is_current(self, key: str) -> bool:
        return key in self._memory["sought"] and self._memory["sought"][key][0] == self.tip

    def _later_tips(self, code: SubmittedCode, branches: Mapping[str, str]) -> Collection[str]:
        """Return the commits that a submission's branch has moved on to."""
        names = (f"refs/remotes/{self.target.remote}/{code.branch}", f"refs/heads/{code.branch}")
        tips = {branches[name] for name in names if name in branches} - {code.change.commit}
        return () if code.branch == self.target.branch else tips

    def _following(self, submission: Submission, tip: str) -> Query:
        """Ask for a later commit of a submission's branch, provided that it carries the submitted work."""
        code, change = submission.code, Change(start=self.tip)
        with suppress(Refusal):
            is_later = self.repo.is_ancestor(code.change.commit, tip)
            if is_later and (not code.uncommitted or self._committed_since(code, tip) & set(code.uncommitted)):
                change = patch_ids.describe(self.repo, tip, self.tip)
        return Query(change.commit, change.patch_id, change.parts, "", frozenset(), change.start, _time(submission))

    def _committed_since(self, code: SubmittedCode, tip: str) -> set[str]:
        """Return the files that a branch's own commits changed after its submission.

        A commit that the target has may have come from there, unless a merge that names the branch brought it in.
        """
        merges = self.repo.ask("rev-list", "--merges", "--parents", "-F", f"--grep={code.branch}", self.tip, f"^{tip}")
        before = next((ids[1] for ids in map(str.split, merges.splitlines()) if tip in ids[2:]), self.tip)
        own = self.repo.run("rev-list", "--no-merges", tip, f"^{code.change.commit}", f"^{before}")
        files = self.repo.run("diff-tree", "--stdin", "-r", "-z", "--name-only", "--no-commit-id", stdin=own)
        return set(os.fsdecode(files).split("\0"))


def _key(submission: Submission) -> str:
    """Name a submission's change. Beside anvil its start is recorded later, and then it is looked for afresh."""
    return f"{submission.id} {submission.code.change.start[:8]}"


def _time(submission: Submission) -> float:
    claimed = instant(submission.claimed_at)
    return claimed.timestamp() if claimed else 0.0


def _query(submission: Submission, change: Change, of_task: list[Submission]) -> Query:
    """Ask for a submission's change. A `Task:` line does not count on a mere part of it, or on another attempt."""
    lookalikes = set(change.parts)
    others = [other.code.change for other in of_task if other is not submission]
    if submission.code.uncommitted:
        others, change = [*others, change], Change(start=change.start)
    for other in others:
        lookalikes |= {other.commit, other.patch_id, *other.parts}
    trailer, others_work = f"task: {submission.task_id}", frozenset(lookalikes - {""})
    return Query(change.commit, change.patch_id, change.parts, trailer, others_work, change.start, _time(submission))
