"""Reading the events that snapshots cover."""

from functools import partial

from anvil_merge.errors import Refusal
from anvil_merge.log.event import Event
from anvil_merge.log.log import Log
from anvil_merge.log.paths import shown
from anvil_merge.state.snapshots import Archives
from anvil_merge.storage.layout import Folder


def reader(folder: Folder) -> Archives:
    return partial(_read, folder)


def events(folder: Folder) -> dict[str, Event]:
    logs = (Log.load_file(path) for path in folder.archives())
    return {event.id: event for log in logs for event in log.lines}


def _read(folder: Folder, wanted: set[str]) -> list[Event]:
    return pick(folder, events(folder), wanted)


def complaint(folder: Folder, missing: set[str]) -> str:
    return (
        f"a snapshot covers {len(missing)} events, such as {min(missing)}, that no archive in {shown(folder.path)} "
        "holds. Restore the events-archive files from git, as `anvil-merge repair` does."
    )


def pick(folder: Folder, archived: dict[str, Event], wanted: set[str]) -> list[Event]:
    if missing := wanted - archived.keys():
        raise Refusal(complaint(folder, missing))
    return [event for event in archived.values() if event.id in wanted]
