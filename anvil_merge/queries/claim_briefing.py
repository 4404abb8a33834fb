"""What an agent is told as it takes a task: the earlier attempts, and the code that its worktree lacks."""

from anvil_merge.queries import attempts, code_to_submit, missing_code
from anvil_merge.queries.landing import Landing
from anvil_merge.results import Attempt, Holding, Receipt
from anvil_merge.state.fields import instant, loose
from anvil_merge.state.model import Task

_MOST_TOLD = 3


def add_to_receipt(landing: Landing, receipt: Receipt) -> None:
    if task := landing.view.state.tasks[receipt["task"]["id"]]:
        receipt["attempts"], receipt["update_command"] = _tell(landing, task, receipt["id"])


def add_to_holding(landing: Landing, holding: Holding) -> None:
    """Do the same for a claim that anvil made. anvil does not wait for code, so the answer may become "not yet"."""
    view = landing.view
    task = view.state.tasks[holding["task_id"]]
    claim = view.state.claims[task.claim_id] if task else None
    if not (task and claim and holding["held"] and view.state.dialect.anvil and (made := view.event(claim.event_id))):
        return
    for key, found in landing.dependencies([task]).items():
        if found.landed is False and not made.payload.get("force"):
            holding["held"] = False
            holding["message"] = (
                f"{task.id} depends on {key}, which is done, but {landing.why_not(found)}. Do not start. "
                f"Run `anvil-merge sync {task.id}` again later, or give it up with `anvil release {claim.id}`."
            )
            return
    _tell(landing, task, claim.id, loose(made.payload, "branch"))


def with_branches(landing: Landing, task_id: str) -> list[Attempt]:
    """List a task's attempts. If the last unsubmitted one recorded no branch, look for one named after the task."""
    found = attempts.of_task(landing.view, task_id)
    ended = [at for at, attempt in enumerate(found) if attempt["outcome"] in ("released", "forced", "expired")]
    if ended and not found[last := ended[-1]]["branch"] and landing.store.folder.worktree:
        taken = {attempt["branch"] for attempt in found}
        next_began = instant(found[last + 1]["started_at"]) if found[last + 1 :] else None
        found[last]["branch"] = code_to_submit.branch_named_for(landing, task_id, but=taken, until=next_began)
    return found


def _tell(landing: Landing, task: Task, claim_id: str, branch: str = "") -> tuple[list[Attempt], str]:
    """Give the notices. Return the attempts before a claim, and the command that updates the worktree or ""."""
    earlier = [attempt for attempt in with_branches(landing, task.id) if attempt["claim_id"] != claim_id]
    landing.store.reporter.say(*map(_in_words, earlier[-_MOST_TOLD:]))
    notice, command = missing_code.lacking(landing, task, branch) or ("", "")
    if notice:
        landing.store.reporter.say(notice)
    return earlier, command


def _in_words(attempt: Attempt) -> str:
    where = f" on branch {attempt['branch']}" if attempt["branch"] else ""
    note = f" Its last note: {attempt['note']}" if attempt["note"] else ""
    ending = attempts.ending_in_words(attempt).removesuffix(".")
    return f"an earlier attempt, by {attempt['actor']}{where}, was {ending}.{note}"
