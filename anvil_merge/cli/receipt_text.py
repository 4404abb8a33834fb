"""What a write did, in a sentence for a terminal."""

from anvil_merge.results import Receipt
from anvil_merge.state.statuses import TaskStatus

# `task` is the alias with the title. A receipt for a claim has the claim's alias, so those give the `title` alone.
_SENTENCES = {
    "feature.created": "Added the feature {task}",
    "task.created": "Added {task}",
    "task.edited": "Changed {task}",
    "task.closed": "Closed {task}",
    "task.reopened": "Reopened {task}",
    "task.deleted": "Deleted {title}",
    "progress.noted": "Added a note to {task}",
    "claim.renewed": "Renewed your claim on {title}",
    "claim.released": "Released {title}",
    "evidence.submitted": "Submitted {task} for review",
    "task.applied": "Rejected {task}",
    "prd.parsed": "Recorded the PRD {alias}",
    "prd.revised": "Revised the PRD {alias}",
    "prd.reviewed": "Marked the PRD {alias} as reviewed",
    "prd.approved": "Approved the PRD {alias}",
}
_IF_DONE = {"task.applied": "Approved {task}", "task.closed": "Closed {task} as done"}


def sentence(receipt: Receipt) -> str:
    alias, action = receipt["alias"], receipt["action"]
    if action == "claim.created" and (task := receipt.get("task")):
        said = f'Claimed {task["alias"]} "{task["title"]}" ({task["id"]})'
    else:
        title = f'"{receipt["title"]}"' if "title" in receipt else alias
        named = f"{alias} {title}" if "title" in receipt else alias
        forms = _SENTENCES | _IF_DONE if receipt.get("status") == TaskStatus.DONE else _SENTENCES
        form = forms.get(action, "Wrote {action} about {task}")
        said = form.format(task=named, title=title, alias=alias, action=action)
    return f"{said}, unconfirmed." if receipt.get("confirmed") is False else f"{said}."
