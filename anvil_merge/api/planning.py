"""Adding features and tasks, and editing tasks."""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING

from anvil_merge.api import lookup
from anvil_merge.api.results import Receipt
from anvil_merge.api.writer import Writer, again_after_rebuild
from anvil_merge.errors import Refusal
from anvil_merge.log.event import Payload

if TYPE_CHECKING:
    from anvil_merge.api.transaction import Transaction


class Planning(Writer):
    @again_after_rebuild
    def add_feature(self, title: str, description: str = "") -> Receipt:
        """Add a feature, under which tasks can be grouped."""
        with self._writing() as work:
            payload = {"id": work.new_id("F", self.actor), "title": title, "description": description}
            return work.add(self.actor, "feature.created", "feature", payload["id"], payload)

    @again_after_rebuild
    def add_task(
        self,
        title: str,
        feature: str | None = None,
        dependencies: Sequence[str] = (),
        files: Sequence[str] = (),
        description: str = "",
        priority: str = "medium",
    ) -> Receipt:
        """Add a task, ready to be claimed once its dependencies are done. `files` are those it is likely to change.

        `priority` is critical, high, medium or low.
        """
        with self._writing() as work:
            work.state.dialect.check_writable("task.created")
            if feature and not work.state.features[work.view.resolve(feature)]:
                raise lookup.Unknown(feature, "feature")
            task_id = work.new_id("T", self.actor)
            payload = {
                "id": task_id,
                "feature_id": work.view.resolve(feature) if feature else None,
                "title": title,
                "description": description,
                "status": "ready",
                "priority": priority,
                "dependencies": _task_ids(work, dependencies),
                "likely_files": _paths(files),
            }
            return work.add(self.actor, "task.created", "task", task_id, payload)

    @again_after_rebuild
    def edit_task(
        self,
        task: str,
        title: str | None = None,
        description: str | None = None,
        priority: str | None = None,
        files: Sequence[str] | None = None,
        dependencies: Sequence[str] | None = None,
    ) -> Receipt:
        """Change the given fields of a task, and leave the others. A list replaces the whole list."""
        with self._writing() as work:
            work.state.dialect.check_writable("task.edited")
            edited = lookup.task(work, task)
            given: Payload = {
                "title": title,
                "description": description,
                "priority": priority,
                "likely_files": None if files is None else _paths(files),
                "dependencies": None if dependencies is None else _task_ids(work, dependencies),
            }
            changes = {field: value for field, value in given.items() if value is not None}
            if not changes:
                raise Refusal(f"nothing to change in {task}. Give a title, description, priority, file or dependency.")
            return work.add(self.actor, "task.edited", "task", edited.id, {"task_id": edited.id, **changes})


def _task_ids(work: "Transaction", names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(lookup.task(work, name).id for name in lookup.listed(names, "dependencies")))


def _paths(files: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(os.path.normpath(path) if path else path for path in lookup.listed(files, "files")))
