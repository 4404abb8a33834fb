"""The rule that nobody approves their own work, for a `Project` that has asked for it.

`own` is the names that count as the writer's. It is empty where the rule is off.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from anvil_merge.errors import Refusal
from anvil_merge.state.model import Task
from anvil_merge.state.statuses import TaskStatus
from anvil_merge.storage.transaction import Transaction


def refuse_if_own(work: Transaction, task: Task, own: Sequence[str]) -> None:
    """Refuse to make a task done if its latest claim is the writer's."""
    if (claim := work.state.claims[task.claim_id]) and claim.claimed_by in own:
        raise Refusal(
            f"{work.view.alias(task.id)} is {claim.claimed_by}'s own work, so someone else must approve it: an agent "
            "whose server has another --actor, or a person with `anvil-merge review`."
        )


@contextmanager
def finishing_no_task(work: Transaction) -> Iterator[None]:
    """Take the block's events back if they make a task done. A payload can name any reviewer."""

    def done() -> set[str]:
        return {task.id for task in work.state.tasks.all() if task.status == TaskStatus.DONE}

    before = done()
    with work.savepoint():
        yield
        if done() - before:
            raise Refusal("here `append` cannot make a task done. Use `review` or `close_task`.")
