"""A task list in our own terms, whichever tool wrote it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, TypedDict

from anvil_merge.errors import Refusal
from anvil_merge.state.statuses import TaskStatus


class Comment(TypedDict):
    author: str
    text: str
    created_at: str


class Issue(NamedTuple):
    """A task, or with `is_feature` a group of them."""

    key: str  # the same in every copy of the list. The new id derives from it.
    old_id: str  # as people name it, or "" if it has no id
    line: int
    title: str
    description: str = ""
    status: TaskStatus = TaskStatus.READY
    priority: str = "medium"
    labels: Sequence[str] = ()
    comments: Sequence[Comment] = ()
    blockers: Sequence[str] = ()  # keys
    feature: str = ""  # a key
    is_feature: bool = False


@dataclass
class TaskList:
    format: str
    issues: list[Issue] = field(default_factory=list)  # the oldest first
    left_out: Counter[str] = field(default_factory=Counter)  # what has no place here, and how often it occurs


class BadRecord(Refusal):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem.rstrip('.')}. Nothing was imported. Correct it, and import again.")
