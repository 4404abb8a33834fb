"""Adding the issues of a task list. Their ids derive from the list, so no clone can add one twice."""

import re
from collections import Counter
from graphlib import CycleError, TopologicalSorter

from anvil_merge.errors import Refusal
from anvil_merge.log.event import Payload
from anvil_merge.log.ids import digest
from anvil_merge.results import Imported
from anvil_merge.state.model import State, key_of
from anvil_merge.state.statuses import TaskStatus
from anvil_merge.storage.transaction import Transaction
from anvil_merge.writes.importing.issues import BadRecord, Issue, TaskList

_JSON = re.compile(r"\s*(\{|\[\s*(\{|\]\s*$))")


def read(source: str) -> TaskList:
    """Read a task list. One reader loads pydantic and the other markdown-it, so only the one in use is imported."""
    source = source.removeprefix("\ufeff")
    if _JSON.match(source):
        from anvil_merge.writes.importing import trackers

        return trackers.read(source)
    from anvil_merge.writes.importing import checklist

    if (found := checklist.read(source)).issues:
        return found
    raise Refusal(
        "this is no task list, so nothing was imported. It must be a Beads issues.jsonl, "
        "the JSON of `gh issue list`, or Markdown with items such as `- [ ] text`."
    )


def add(work: Transaction, listed: TaskList) -> Imported:
    """Add each issue that is new. One that was imported before stays as it is now, even if it has been deleted."""
    work.state.dialect.check_writable("task.created")
    if work.state.dialect.local:
        raise Refusal("a local-mode log cannot import. Run `anvil-merge migrate --git-events` first.")
    issues, left_out = _by_key(listed.issues), listed.left_out.copy()
    dependencies = _dependencies(work.state, issues, left_out)
    new = [issue for issue in issues.values() if not _is_known(work.state, issue)]
    for issue in sorted(new, key=lambda issue: not issue.is_feature):
        kind = "feature" if issue.is_feature else "task"
        payload: Payload = {"id": _id(issue.key, kind), "title": issue.title, "description": issue.description}
        payload |= {"imported_from": listed.format, "old_id": issue.old_id}
        if issue.is_feature:
            left_out["labels and comments of epics"] += len(issue.labels) + len(issue.comments)
        else:
            payload |= _task_fields(work.state, issue, dependencies[issue.key])
        try:
            work.add(f"{kind}.created", kind, payload["id"], payload)
        except Refusal as refusal:
            raise BadRecord(issue.line, f"{issue.old_id} {refusal}".lstrip()) from None
    tasks = [issue for issue in new if not issue.is_feature]
    return Imported(
        format=listed.format,
        tasks=len(tasks),
        done=sum(task.status == TaskStatus.DONE for task in tasks),
        features=len(new) - len(tasks),
        known=len(issues) - len(new),
        left_out=dict(sorted((+left_out).items())),
        redacted=[found for receipt in work.receipts for found in receipt["redacted"]],
        notices=[],
    )


def _id(key: str, kind: str = "task") -> str:
    return f"{kind[0].upper()}-{digest('import', key)[:12]}"


def _is_known(state: State, issue: Issue) -> bool:
    kind = "feature" if issue.is_feature else "task"
    new_id = _id(issue.key, kind)
    return bool(state.tables[f"{kind}s"][new_id] or state.removed[key_of(kind, new_id)])


def _by_key(issues: list[Issue]) -> dict[str, Issue]:
    by_key: dict[str, Issue] = {}
    for issue in issues:
        first = by_key.setdefault(issue.key, issue)
        if first is not issue and first._replace(line=issue.line) != issue:
            raise BadRecord(issue.line, f"{issue.old_id} is also on line {first.line}, and the two differ")
    return by_key


def _task_fields(state: State, issue: Issue, dependencies: list[str]) -> Payload:
    feature = state.features[_id(issue.feature, "feature")] if issue.feature else None
    return {
        "status": issue.status.value,
        "priority": issue.priority,
        "feature_id": feature.id if feature else None,
        "dependencies": list(map(_id, dependencies)),
        "labels": list(dict.fromkeys(label.strip() for label in issue.labels)),
        "comments": list(issue.comments),  # as notes of their own, they would double when two imports are merged
    }


def _dependencies(state: State, issues: dict[str, Issue], left_out: Counter[str]) -> dict[str, list[str]]:
    """Return the keys of the tasks that each task waits for, or refuse a cycle.

    A feature has no dependencies here. So its tasks wait for what it waited for, and stand for it as blockers.
    """
    tasks = [issue for issue in issues.values() if not issue.is_feature]
    members: dict[str, dict[str, Issue]] = {key: {} for key, issue in issues.items() if issue.is_feature}
    for task in tasks:
        for feature in _features_above(task, issues):
            members[feature.key][task.key] = task
    found = {}
    for task in tasks:
        needed = []
        for holder in (task, *_features_above(task, issues)):
            own = members.get(holder.key, {})  # an epic is often said to wait for its own tasks
            for key in holder.blockers if holder is task or holder.status != TaskStatus.DONE else ():
                if members.get(key):
                    is_open = issues[key].status != TaskStatus.DONE and task.key not in members[key]
                    needed += [member for member in members[key] if is_open and member not in own]
                elif key not in members and (key in issues or state.tasks[_id(key)]):
                    needed += [key] if key not in own else []
                else:
                    left_out["dependencies on an empty epic, or on an issue that is not in the list"] += 1
        found[task.key] = list(dict.fromkeys(needed))
    try:
        TopologicalSorter({task.key: found[task.key] for task in tasks if task.status != TaskStatus.DONE}).prepare()
    except CycleError as error:
        cycle = [issues[key] for key in error.args[1]]
        names = " and ".join(one.old_id or f"line {one.line}" for one in cycle[1:6])
        raise BadRecord(cycle[0].line, f"this task would wait for itself, through {names}") from None
    return found


def _features_above(task: Issue, issues: dict[str, Issue]) -> list[Issue]:
    above: list[Issue] = []
    while (feature := issues.get(task.feature)) and feature not in above:
        above.append(task := feature)
    return above
