"""Starting a project, adding features and tasks, and editing tasks."""

import os
from collections.abc import Sequence
from typing import NamedTuple

from anvil_merge.errors import Refusal, Unknown
from anvil_merge.log.event import Payload, timestamp_of
from anvil_merge.results import Receipt
from anvil_merge.storage.transaction import Transaction
from anvil_merge.writes import lookup


class Fields(NamedTuple):
    """What a caller says of a task. None leaves a field as it is."""

    title: str | None
    description: str | None
    priority: str | None
    files: Sequence[str] | None
    dependencies: Sequence[str] | None


def start_project(work: Transaction, name: str) -> Receipt:
    now = timestamp_of(work.clock())
    payload = {"id": name, "name": name, "description": "", "created_at": now, "updated_at": now}
    return work.add("project.created", "project", name, payload)


def add_feature(work: Transaction, title: str, description: str) -> Receipt:
    payload = {"id": work.new_id("F"), "title": title, "description": description}
    return work.add("feature.created", "feature", payload["id"], payload)


def add_task(work: Transaction, fields: Fields, feature: str | None) -> Receipt:
    work.state.dialect.check_writable("task.created")
    if feature and not work.state.features[work.view.resolve(feature)]:
        raise Unknown(feature, "feature")
    task_id = work.new_id("T")
    payload = {"id": task_id, "feature_id": work.view.resolve(feature) if feature else None, "status": "ready"}
    return work.add("task.created", "task", task_id, payload | _payload(work, fields))


def edit_task(work: Transaction, task: str, fields: Fields) -> Receipt:
    work.state.dialect.check_writable("task.edited")
    edited = lookup.task(work, task)
    if not (changes := {field: value for field, value in _payload(work, fields).items() if value is not None}):
        raise Refusal(f"nothing to change in {task}. Give a title, description, priority, file or dependency.")
    return work.add("task.edited", "task", edited.id, {"task_id": edited.id, **changes})


def _payload(work: Transaction, fields: Fields) -> Payload:
    return {
        "title": fields.title,
        "description": fields.description,
        "priority": fields.priority,
        "dependencies": None if fields.dependencies is None else _task_ids(work, fields.dependencies),
        "likely_files": None if fields.files is None else _paths(fields.files),
    }


def _task_ids(work: Transaction, names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(lookup.task(work, name).id for name in lookup.listed(names, "dependencies")))


def _paths(files: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(os.path.normpath(path) if path else path for path in lookup.listed(files, "files")))
