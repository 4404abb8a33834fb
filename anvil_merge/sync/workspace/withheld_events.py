"""Events that stay on this machine, because a signature or digest binds a secret in them.

They are in the workspace and in its table, and not in the shared log. Each sync tries them again, as the secret may
have been allowed since.
"""

import glob

from anvil_merge import system
from anvil_merge.log.event import Event, parse
from anvil_merge.state.fields import task_named
from anvil_merge.storage.layout import Folder
from anvil_merge.sync.workspace import id_map as tables
from anvil_merge.sync.workspace.from_anvil import Outgoing
from anvil_merge.sync.workspace.id_map import Table


def events(folder: Folder) -> list[Event]:
    return [parse(line.encode()) for path in _tables(folder) for line in tables.load(path).held]


def drop(folder: Folder) -> int:
    """Give them up, and return how many there were. The next sync backs anvil's log up and takes them out of it."""
    count = 0
    for path in _tables(folder):
        with system.locked(folder.private(tables.DIRECTORY)):
            table = tables.load(path)
            count += len(table.held)
            table.held = []
            tables.save(path, table)
    return count


def notes(outgoing: Outgoing, table: Table) -> list[str]:
    """Say what was redacted, and what is held back."""
    held = [parse(line.encode()) for line in table.held]
    held_ids, said = {event.id for event in held}, []
    local_ids = {name: local for local, name in table.ids.items()} if outgoing.redaction.findings else {}
    for found in outgoing.redaction.findings:
        allow = f"`anvil-merge allow {found.fingerprint}` if it is a false alarm"
        if found.event_id in held_ids:
            event = next(event for event in held if event.id == found.event_id)
            said.append(
                f"anvil's {event.action} on {task_named(event) or event.target_id} holds a secret ({found.kind}) in "
                f"{found.field} that cannot be redacted, so it stays on this machine with what rests on it "
                f"({len(held)} in all). Run `anvil-merge scrub --drop` and repeat that step without it, or {allow}."
            )
        else:
            local_id = local_ids.get(outgoing.redaction.renames.get(found.event_id, ""), found.event_id)
            said.append(
                f"anvil's {local_id} holds a secret ({found.kind}) in {found.field}. The shared copy is redacted. "
                f"Before that is published, run {allow}."
            )
    return said


def _tables(folder: Folder) -> list[str]:
    return glob.glob(f"{glob.escape(folder.file(tables.DIRECTORY))}/*.json")
