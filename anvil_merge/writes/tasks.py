"""Starting a project, and adding and editing its features, tasks and notes."""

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
    labels: Sequence[str] | None
    feature: str | None


def start_project(work: Transaction, name: str) -> Receipt:
    now = timestamp_of(work.clock())
    payload = {"id": name, "name": name, "description": "", "created_at": now, "updated_at": now}
    return work.add("project.created", "project", name, payload)


def add_feature(work: Transaction, title: str, description: str) -> Receipt:
    payload = {"id": work.new_id("F"), "title": title, "description": description}
    return work.add("feature.created", "feature", payload["id"], payload)


def add_task(work: Transaction, fields: Fields) -> Receipt:
    work.state.dialect.check_writable("task.created")
    task_id = work.new_id("T")
    payload = {"id": task_id, "status": "ready"} | _payload(work, fields._replace(feature=fields.feature or None))
    if not payload["labels"]:
        del payload["labels"]
    return work.add("task.created", "task", task_id, payload)


def edit_task(work: Transaction, task: str, fields: Fields) -> Receipt:
    work.state.dialect.check_writable("task.edited")
    edited = lookup.task(work, task)
    if not (changes := {field: value for field, value in _payload(work, fields).items() if value is not None}):
        raise Refusal(
            f"nothing to change in {task}. Give a title, description, priority, label, feature, file or dependency."
        )
    return work.add("task.edited", "task", edited.id, {"task_id": edited.id, **changes})


def note(work: Transaction, task: str, text: str) -> Receipt:
    noted = lookup.task(work, task)
    if not text.strip():
        raise Refusal("the note is blank, so nothing was written.")
    payload = {"task_id": noted.id, "actor": work.actor, "noted_at": timestamp_of(work.clock()), "notes": text}
    return work.add("progress.noted", "task", noted.id, payload)


def _payload(work: Transaction, fields: Fields) -> Payload:
    return {
        "title": fields.title,
        "description": fields.description,
        "priority": fields.priority,
        "dependencies": None if fields.dependencies is None else _task_ids(work, fields.dependencies),
        "likely_files": None if fields.files is None else _paths(fields.files),
        "labels": None if fields.labels is None else _labels(fields.labels),
        "feature_id": fields.feature and _feature_id(work, fields.feature),
    }


def _feature_id(work: Transaction, name: str) -> str:
    if feature := work.state.features[work.view.resolve(name)]:
        return feature.id
    raise Unknown(name, "feature")


def _labels(labels: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(label.strip() for label in lookup.listed(labels, "labels")))


def _task_ids(work: Transaction, names: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(lookup.task(work, name).id for name in lookup.listed(names, "dependencies")))


def _paths(files: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(os.path.normpath(path) if path else path for path in lookup.listed(files, "files")))
