"""Telling an agent that its worktree lacks the code that its task builds on."""

from anvil_merge.git import target
from anvil_merge.queries.code_to_submit import current_branch
from anvil_merge.queries.landing import Landing
from anvil_merge.state.model import Task


def lacking(landing: Landing, task: Task, branch: str = "") -> tuple[str, str] | None:
    """If a worktree lacks code that a task builds on, return a notice and the command that gets the code.

    The worktree is that of `branch` if this clone has one, and otherwise the caller's.
    """
    repo, seen, tasks, missing = landing.repo, {task.id}, [task], []
    head = f"refs/heads/{branch}" if branch and target.refs(repo, [f"refs/heads/{branch}"]) else "HEAD"
    while tasks:
        needed = {key: found for key, found in landing.dependencies(tasks).items() if key not in seen}
        seen |= needed.keys()
        for key, found in needed.items():
            own = "" if found.code.uncommitted else found.code.change.commit
            commits = filter(None, (found.found_in, own))
            if found.found_in and not any(repo.is_ancestor(commit, head) for commit in commits):
                missing.append(landing.view.alias(key))
        # A task with no code of its own says nothing about the code below it.
        tasks = [one for key in needed if needed[key].landed is None and (one := landing.view.state.tasks[key])]
    if not missing:
        return None
    places = [other.top for other in repo.worktrees()[1:] if head != "HEAD" and current_branch(other) == branch]
    command = landing.target.update_command(*places[:1])
    behind = f"your worktree is behind {landing.target}, which has the code of {', '.join(missing)}"
    return f"{behind}. Before you start, run `{command}`.", command
