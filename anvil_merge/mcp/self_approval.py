"""Over MCP nobody approves their own submission, by any tool."""

from contextlib import suppress
from typing import Any

from anvil_merge.api.project import Project
from anvil_merge.errors import Refusal, Unknown
from anvil_merge.mcp.paging import as_text

_MAY_FINISH_A_TASK = ("task.applied", "task.status_changed", "task.synced_from_remote", "planning.batch_applied")


def refuse_own(project: Project, tool: str, arguments: dict[str, Any], servers_actor: str | None) -> None:
    """Refuse a call that would make the caller's own work done.

    The server's actor counts as the caller too. Otherwise an agent would only have to give another `actor`.
    """
    if tool == "append" and arguments["action"] in _MAY_FINISH_A_TASK:
        if any(word in as_text(arguments.get("payload")) for word in ('"accepted"', '"done"')):
            raise Refusal("over MCP, `append` cannot make a task done. Use `review` or `close_task`.")
    elif arguments.get("approve") or (tool == "close_task" and arguments.get("done")):
        own_names = {project.actor, Project(project.folder.root, servers_actor).actor}
        for name in arguments["tasks"] if "tasks" in arguments else [arguments["task"]]:
            if (worker := _last_worker(project, name)) in own_names:
                raise Refusal(
                    f"{name} is {worker}'s own work, so someone else must approve it: an agent whose server has "
                    "another --actor, or a person with `anvil-merge review`."
                )


def _last_worker(project: Project, name: str) -> str:
    """Return who made a task's latest claim, or ""."""
    with suppress(Unknown):  # the tool itself refuses the name, once it has fetched
        task = project.show(name)
        if task["kind"] == "task":
            return next((claim["claimed_by"] for claim in task["claims"] if claim["id"] == task["claim_id"]), "")
    return ""
