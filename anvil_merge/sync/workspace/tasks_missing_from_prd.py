"""Tasks that outlived their revision of the PRD.

One machine adds T003 and another T004. One revision counts, and both tasks do. But `anvil plan` deletes a task that
the PRD lacks, and anvil refuses every claim if we add it to `prd.md`. So a text with both goes beside that file, and
each sync says how to bring it in. Until then, a plan is shared without that deletion.
"""

import hashlib
import os
import shlex
from collections.abc import Container
from contextlib import suppress
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.anvil.translation import content_in
from anvil_merge.anvil.workspace import Workspace
from anvil_merge.log.event import Event, Payload, encode, exact, parse
from anvil_merge.state.fields import BATCH, DEFAULT_PRD, loose, objects
from anvil_merge.state.model import PrdFact, Task
from anvil_merge.sync.workspace import prd_files, prd_task_copy
from anvil_merge.sync.workspace.id_map import IdMap
from anvil_merge.sync.workspace.shared_log_view import SharedLogView


class Orphan(NamedTuple):
    task: Task
    source: str  # the text that was set aside, or "" if none has the task
    id_in_source: str


class Lack(NamedTuple):
    text: str  # of the revision that counts
    orphans: list[Orphan]  # that it lacks


def survey(shared: SharedLogView, final_texts: dict[str, PrdFact]) -> dict[str, Lack]:
    """Return what each PRD's text lacks, if it lacks anything."""
    state, tasks, lacks = shared.state, _survivors(shared), {}
    for prd_id in final_texts.keys() & {task.prd_id for task in tasks}:
        (text,) = _texts(shared, [final_texts[prd_id]])
        lacking = [task for task in tasks if task.prd_id == prd_id and not prd_task_copy.section(text, task.id)]
        if text and lacking:
            lost = [fact for fact in state.prd_facts.all() if fact.prd_id == prd_id and state.set_aside[fact.id]]
            sources = _texts(shared, sorted(lost, key=lambda fact: -fact.rank))
            lacks[prd_id] = Lack(text, [_with_source(shared, task, sources) for task in lacking])
    return lacks


def spare(lines: list[Event], sent: Container[str], shared: SharedLogView) -> tuple[list[Event], list[Task]]:
    """Take out of anvil's new plans each deletion of a task that no text which counts has ever had.

    Return the lines, and those tasks. Their features stay too. `sent` has the ids of the lines that are not new.
    """
    if not any(map(_deletions, lines)) or not (survivors := _survivors(shared)):
        return lines, []
    state, edited = shared.state, []
    spared: dict[str, Task] = {}
    texts = _texts(shared, [fact for fact in state.prd_facts.all() if not state.set_aside[fact.id]])
    for line in lines:
        texts.append(loose(content_in(line), "source_text"))
        deleted = [task for task in survivors if ("task.deleted", task.id) in _deletions(line) and line.id not in sent]
        if unknown := [task for task in deleted if not any(_has(text, task, task.id) for text in texts)]:
            undone = {("task.deleted", task.id) for task in unknown}
            undone |= {("feature.deleted", task.feature_id) for task in unknown}
            fields = exact(line.line)
            steps = objects(fields["payload_json"], "operations")
            fields["payload_json"]["operations"] = [step for step in steps if _aim(step) not in undone]
            line, spared = parse(encode(fields)), spared | {task.id: task for task in unknown}
        edited.append(line)
    return edited, list(spared.values())


def _survivors(shared: SharedLogView) -> list[Task]:
    plans = {aside.id for aside in shared.state.set_aside.all() if aside.action == BATCH}
    return sorted(task for task in shared.state.tasks.all() if task.event_id in plans) if plans else []


def _deletions(line: Event) -> list[tuple[str, str]]:
    steps = objects(line.payload, "operations") if line.action == BATCH else []
    return [aim for aim in map(_aim, steps) if aim[0] == "task.deleted"]


def _aim(step: Payload) -> tuple[str, str]:
    return loose(step, "action"), loose(step, "target_id")


def _has(text: str, task: Task, id_in_text: str) -> bool:
    return task.title in prd_task_copy.section(text, id_in_text).partition("\n")[0]


def _texts(shared: SharedLogView, facts: list[PrdFact]) -> list[str]:
    return [loose(content_in(event), "source_text") for event in shared.events(fact.id for fact in facts)]


def _with_source(shared: SharedLogView, task: Task, sources: list[str]) -> Orphan:
    old_id = next((one.task_id for one in shared.state.id_collisions.all() if one.new_id == task.id), task.id)
    having = (text for text in sources if _has(text, task, old_id))
    return Orphan(task, next(having, ""), old_id)


def follow(workspace: Workspace, id_map: IdMap, lacks: dict[str, Lack]) -> list[str]:
    """Write or remove each PRD's `.merged` file, and return the notices."""
    notes = []
    for prd_id, digest in id_map.prd_files.items():
        path = prd_files.path_of(workspace, prd_id)
        if prd_id in lacks:
            notes += _offer(path, digest, prd_id, lacks[prd_id])
        else:
            with suppress(FileNotFoundError):
                os.unlink(f"{path}.merged")
    return notes


def _offer(path: str, digest: str, prd_id: str, lack: Lack) -> list[str]:
    """Offer a PRD's file with the tasks that it lacks.

    An unedited file is the better start, as it may have another machine's title, or a secret as it was written.
    """
    own, merged = system.contents(path), f"{path}.merged"
    is_unedited = hashlib.sha256(own).hexdigest() == digest and not os.path.exists(f"{path}.incoming")
    text = own.decode() if is_unedited else lack.text
    for task, source, id_in_source in lack.orphans:
        text = prd_task_copy.with_task(text, task, source, id_in_source)
    if system.contents(merged) != text.encode():
        system.replace(merged, text.encode())

    option = "" if prd_id == DEFAULT_PRD else f" --prd {prd_id}"
    steps = [f"anvil {step}{option}" for step in ("prd parse", "prd review", "prd review --approve", "plan --no-llm")]
    commands = " && ".join([*steps, "anvil-merge sync"])
    if is_unedited:
        remedy = f"run `{shlex.join(['mv', merged, path])} && {commands}`"
    else:
        remedy = f"copy what your edited {path} lacks from {merged}, and run `{commands}`"
    names = ", ".join(f"{orphan.task.id} ({orphan.task.title})" for orphan in lack.orphans)
    verb, pronoun = ("is", "it") if len(lack.orphans) == 1 else ("are", "them")
    notes = [f"{names} {verb} not in the PRD yet. To add {pronoun}, {remedy}."]
    for task, source, _ in lack.orphans:
        if not source:
            notes.append(f"{merged} has only a heading for {task.id}. Fill it in first, from `anvil show {task.id}`.")
    return notes
