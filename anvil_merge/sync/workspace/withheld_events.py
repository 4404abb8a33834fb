"""Events that stay on this machine, because a signature or digest binds a secret in them.

They are in the workspace and in its id map, and not in the shared log. Each sync tries them again, as the secret may
have been allowed since.
"""

from anvil_merge.log.event import Event, parse
from anvil_merge.state.fields import task_named
from anvil_merge.storage.clone_database import Fact
from anvil_merge.storage.store import LogStore
from anvil_merge.sync.workspace.from_anvil import Outgoing
from anvil_merge.sync.workspace.id_map import IdMap


def events(store: LogStore) -> list[Event]:
    id_maps = store.database.all(Fact.ID_MAP).values()
    return [parse(line.encode()) for stored in id_maps for line in IdMap(**stored).withheld]


def drop(store: LogStore) -> int:
    """Give them up, and return how many there were. The next sync backs anvil's log up and takes them out of it."""
    with store.locked():
        count = len(events(store))
        for key, stored in store.database.all(Fact.ID_MAP).items():
            store.database.set(Fact.ID_MAP, stored | {"withheld": []}, key)
    return count


def notices(outgoing: Outgoing, id_map: IdMap) -> list[str]:
    """Say what was redacted, and what is withheld."""
    withheld = [parse(line.encode()) for line in id_map.withheld]
    withheld_ids, said = {event.id for event in withheld}, []
    local_ids = {name: local for local, name in id_map.ids.items()} if outgoing.redaction.findings else {}
    for found in outgoing.redaction.findings:
        allow = f"`anvil-merge allow {found.fingerprint}` if it is a false alarm"
        if found.event_id in withheld_ids:
            event = next(event for event in withheld if event.id == found.event_id)
            said.append(
                f"anvil's {event.action} on {task_named(event) or event.target_id} holds a secret ({found.kind}) in "
                f"{found.field} that cannot be redacted, so it stays on this machine with what rests on it "
                f"({len(withheld)} in all). Run `anvil-merge scrub --drop` and repeat that step without it, or {allow}."
            )
        else:
            local_id = local_ids.get(outgoing.redaction.renames.get(found.event_id, ""), found.event_id)
            said.append(
                f"anvil's {local_id} holds a secret ({found.kind}) in {found.field}. The shared copy is redacted. "
                f"Run {allow}."
            )
    return said
