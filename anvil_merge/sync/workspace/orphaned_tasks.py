"""Tasks that outlived their revision of the PRD.

One machine adds T003 and another T004. One revision counts, and both tasks do. But `anvil plan` deletes a task that
the PRD lacks, and anvil refuses every claim if we add it to `prd.md`. So a text with both goes beside that file, and
each sync says how to bring it in.
"""

import hashlib
import os
import shlex
from contextlib import suppress
from typing import NamedTuple

from anvil_merge import system
from anvil_merge.anvil.translation import content_in
from anvil_merge.anvil.workspace import Workspace
from anvil_merge.state.fields import BATCH, DEFAULT_PRD, loose
from anvil_merge.state.model import PrdFact, Task, key_of
from anvil_merge.sync.workspace import prd_files, prd_text
from anvil_merge.sync.workspace.id_map import IdMap
from anvil_merge.sync.workspace.shared_log_view import SharedLogView


class Orphan(NamedTuple):
    task: Task
    source: str  # the text that was set aside, or "" if none has the task
    id_in_source: str


class Lack(NamedTuple):
    text: str  # of the revision that counts
    orphans: list[Orphan]  # that it lacks


class Orphans(NamedTuple):
    lacks: dict[str, Lack]  # by PRD
    deletions: dict[str, str]  # a note on each orphan that was deleted, by its deletion and its id


def survey(shared: SharedLogView, final_texts: dict[str, PrdFact]) -> Orphans:
    state = shared.state
    plans = {aside.id for aside in state.set_aside.all() if aside.action == BATCH}
    if not plans:
        return Orphans({}, {})
    tasks = sorted(task for task in state.tasks.all() if task.event_id in plans)
    lacks = {}
    for prd_id in final_texts.keys() & {task.prd_id for task in tasks}:
        (text,) = _texts(shared, [final_texts[prd_id]])
        lacking = [task for task in tasks if task.prd_id == prd_id and not prd_text.section(text, task.id)]
        if text and lacking:
            lost = [fact for fact in state.prd_facts.all() if fact.prd_id == prd_id and state.set_aside[fact.id]]
            sources = _texts(shared, sorted(lost, key=lambda fact: -fact.rank))
            lacks[prd_id] = Lack(text, [_with_source(shared, task, sources) for task in lacking])
    return Orphans(lacks, _deletions(shared, plans))


def _texts(shared: SharedLogView, facts: list[PrdFact]) -> list[str]:
    return [loose(content_in(event), "source_text") for event in shared.events(fact.id for fact in facts)]


def _with_source(shared: SharedLogView, task: Task, sources: list[str]) -> Orphan:
    old_id = next((one.task_id for one in shared.state.id_collisions.all() if one.new_id == task.id), task.id)
    having = (text for text in sources if task.title in prd_text.section(text, old_id).partition("\n")[0])
    return Orphan(task, next(having, ""), old_id)


def _deletions(shared: SharedLogView, plans: set[str]) -> dict[str, str]:
    state, notes = shared.state, {}
    for record in state.removed.all():
        kind, _, task_id = record.id.partition(" ")
        deletion = state.removed[key_of("task", task_id)]
        if kind == "definition" and record.members[0] in plans and deletion and not state.tasks[task_id]:
            plan_id, title = record.members
            notes[key_of(deletion.members[0], task_id)] = (
                f"{task_id} ({title}) was deleted, as a plan did not find it in the PRD. It came from a revision that "
                f"was set aside. If it is still wanted, add it to the PRD: `anvil-merge show {plan_id} --json` has it."
            )
    return notes


def follow(workspace: Workspace, id_map: IdMap, found: Orphans) -> list[str]:
    """Write or remove each PRD's `.merged` file, and return the notices."""
    notes = []
    for prd_id, digest in id_map.prd_files.items():
        path = prd_files.path_of(workspace, prd_id)
        if prd_id in found.lacks:
            notes += _offer(path, digest, prd_id, found.lacks[prd_id])
        else:
            with suppress(FileNotFoundError):
                os.unlink(f"{path}.merged")
    return notes


def _offer(path: str, digest: str, prd_id: str, lack: Lack) -> list[str]:
    """An unedited file is the better start, as it may have another machine's title, or a secret as it was written."""
    own, merged = system.contents(path), f"{path}.merged"
    is_unedited = hashlib.sha256(own).hexdigest() == digest and not os.path.exists(f"{path}.incoming")
    text = own.decode() if is_unedited else lack.text
    for task, source, id_in_source in lack.orphans:
        text = prd_text.with_task(text, task, source, id_in_source)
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
    notes = [f"{names} {verb} not in the PRD, so `anvil plan` would delete {pronoun}. To keep {pronoun}, {remedy}."]
    for task, source, _ in lack.orphans:
        if not source:
            notes.append(f"{merged} has only a heading for {task.id}. Fill it in first, from `anvil show {task.id}`.")
    return notes
