"""Stubs: what an archive keeps of a snapshot that a later one has replaced.

The snapshot held the whole state, so archiving it would add that much with every compaction. Its content can be
derived from the events that it covered. Only its place in the chain is needed, as later events name it as parent.
"""

from anvil_merge.log.event import Event, encode, exact, parse
from anvil_merge.state import snapshots

_PAYLOAD = {"superseded": True}


def for_archive(line: Event) -> Event:
    """Return a line as an archive holds it: a stub for a snapshot's, and any other as it is."""
    if line.action != snapshots.ACTION or "covers" not in line.payload:
        return line
    return parse(encode(exact(line.line) | {"payload_json": _PAYLOAD}))


def is_stub(event: Event) -> bool:
    """Tell whether an event is a snapshot's stub.

    A stub keeps the id of the line that it stands for, so its id is not its hash.
    """
    return event.action == snapshots.ACTION and event.payload == _PAYLOAD
